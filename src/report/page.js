// Rows of one kernel that have the same `data-line` came from one line of Rust.
for (const kernel of document.querySelectorAll("section")) {
  const kin = (row, within) => (row ? within.querySelectorAll(`[data-line="${row.dataset.line}"]`) : []);
  const mark = (row, name) => {
    kernel.querySelectorAll(`.${name}`).forEach((other) => other.classList.remove(name));
    kin(row, kernel).forEach((other) => other.classList.add(name));
  };
  // Choosing the same row again goes on to the next place where its line became code.
  let last = null;
  let turn = 0;
  const choose = (row, still) => {
    turn = row === last ? turn + 1 : 0;
    last = row;
    mark(row, "chosen");
    for (const pane of kernel.querySelectorAll(".pane")) {
      const starts = [...kin(row, pane)].filter((it) => it.previousElementSibling?.dataset.line !== it.dataset.line);
      if (starts.length > 0 && pane !== still) {
        pane.scrollTop = starts[turn % starts.length].offsetTop - pane.clientHeight / 3;
      }
    }
  };
  kernel.addEventListener("mouseover", (event) => mark(event.target.closest("[data-line]"), "pointed"));
  kernel.addEventListener("mouseleave", () => mark(null, "pointed"));
  kernel.addEventListener("click", (event) => {
    const row = event.target.closest("[data-line]");
    if (row && getSelection().isCollapsed) choose(row, row.closest(".pane"));
  });
  choose(kernel.querySelector(`[data-line="${kernel.dataset.costliest}"]`));
  last = null;
}

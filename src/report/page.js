// Rows of one kernel that have the same `data-line` came from one line of Rust.
for (const kernel of document.querySelectorAll("section")) {
  const linkedRows = (row, within) => (row ? within.querySelectorAll(`[data-line="${row.dataset.line}"]`) : []);
  const mark = (row, name) => {
    kernel.querySelectorAll(`.${name}`).forEach((other) => other.classList.remove(name));
    linkedRows(row, kernel).forEach((other) => other.classList.add(name));
  };
  // Clicking the same row again scrolls the other panes to the next group of rows from its line.
  let last = null;
  let occurrence = 0;
  const choose = (row, clickedPane) => {
    occurrence = row === last ? occurrence + 1 : 0;
    last = row;
    mark(row, "chosen");
    for (const pane of kernel.querySelectorAll(".pane")) {
      const starts = [...linkedRows(row, pane)].filter((it) => it.previousElementSibling?.dataset.line !== it.dataset.line);
      if (starts.length > 0 && pane !== clickedPane) {
        pane.scrollTop = starts[occurrence % starts.length].offsetTop - pane.clientHeight / 3;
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

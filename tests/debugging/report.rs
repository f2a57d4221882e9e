//! Compares the figures in the HTML report with values derived from the kernels' source.
//!
//! The trailing comments in the kernels are markers, by which the tests find a line's row in the report.

use pitchstone::ErrorKind;
use pitchstone::prelude::*;
use pitchstone::report::Report;
use pitchstone_codegen::toolchain::nvcc_for_test;

use crate::{assert_has, marked};

/// Returns the text between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split(close).next().unwrap())
}

/// Returns the text of each cell in a table row.
fn cells(row: &str) -> Vec<&str> {
    let cells = between(row, "<td", "</td>").chain(between(row, "<th", "</th>"));
    cells.map(|cell| cell.split_once('>').unwrap().1).collect()
}

/// The section of a report that describes one kernel. Its panes are the Rust (0), the CUDA C (1) and the PTX
/// (2).
struct Section<'a>(&'a str);

impl<'a> Section<'a> {
    fn all(page: &'a str) -> Vec<Section<'a>> {
        between(page, "<section", "</section>").map(Section).collect()
    }

    fn rows(&self, pane: usize) -> Vec<&'a str> {
        between(between(self.0, "<div class=\"pane\"", "</div>").nth(pane).unwrap(), "<tr", "</tr>").collect()
    }

    /// Returns the row of the Rust pane for the line marked `marker`.
    fn row(&self, marker: &str) -> &'a str {
        let number = marked(include_str!("report.rs"), marker).0;
        self.rows(0).into_iter().find(|row| row.contains(&format!("\"number\">{number}<"))).expect(marker)
    }

    fn figure(&self, marker: &str, name: &str) -> u64 {
        let column = cells(self.rows(0)[0]).iter().position(|head| *head == name);
        column.map_or(0, |column| {
            format!("0{}", cells(self.row(marker))[column]).replace(',', "").parse().unwrap()
        })
    }

    /// Returns the rows of `pane` that are linked to the Rust line marked `marker`.
    fn linked(&self, marker: &str, pane: usize) -> String {
        let link = self.row(marker).split_inclusive('>').next().unwrap();
        assert!(link.contains("data-line"), "{link}");
        self.rows(pane).into_iter().filter(|row| row.starts_with(link)).collect()
    }
}

#[kernel]
fn red3(xs: Pull<u32>) -> u32 {
    let (low, high) = xs.halve();
    if xs.len() == 2 { xs[0] + xs[1] } else { red3(low.zip_with(high, |a, b| a + b).compute()) }
}

#[kernel]
fn runs_first(xs: Pull<u32>, #[comptime] strided: bool) -> Push<u32> {
    xs.split_up(256).per_block(|chunk| {
        let runs = if strided { chunk.coalesce(8) } else { chunk.split_up(8) };
        let sums = runs.map(|run| run.fold(0, |a, b| a + b)); // loads
        red3(sums.compute())
    })
}

#[test]
fn it_shows_why_red5_beats_red4() {
    const LEN: usize = 1 << 14;
    let report = Report::of(|cuda| {
        let xs = cuda.filled(LEN, 1)?;
        for (name, strided) in [("red4", false), ("red5", true)] {
            let capture = Capture::new(kernel_fn!(|xs: Pull<u32>| runs_first(xs, strided)));
            capture.name(name).threads(64).load(cuda)?.call((&xs,))?;
        }
        Ok(())
    });
    let (report, once) = (report.unwrap(), LEN as u64 * 4 / 32);
    let page = report.html();
    let [red4, red5] = &Section::all(&page)[..] else { panic!("there are two kernels") };
    // A thread's run fills a sector, and one load covers at most half of it, so red4 requests each sector
    // twice.
    assert_eq!([red4, red5].map(|it| it.figure("loads", "sectors")), [2 * once, once]);
    assert_eq!([red4, red5].map(|it| it.figure("loads", "needed")), [once, once]);
    assert_eq!([red4, red5].map(|it| it.row("loads").contains("waste")), [true, false]);
    assert_has(&red5.linked("loads", 1), &["xs["]);

    // Each block also stores one number.
    let table = report.to_string();
    let totals: Vec<Vec<&str>> =
        table.lines().skip(1).map(|row| row.split_whitespace().take(2).collect()).collect();
    assert_eq!(
        totals,
        [["red4_kernel", &(2 * once + 64).to_string()], ["red5_kernel", &(once + 64).to_string()]]
    );
}

#[kernel]
fn lookup(table: Pull<u32>, keys: Pull<u32>) -> Push<u32> {
    let stored = |_| table.resize(1024, 0).compute_mut(); // store
    keys.split_up(32).per_block(|keys| {
        let tile = stored(());
        keys.per_thread(|key| {
            let found = tile[key as usize]; // lookup
            found / (key + 1) // division
        })
    })
}

fn lookups() -> String {
    // These keys cause a four-way conflict in each of eight banks.
    let keys: Vec<u32> = (0..32).map(|lane| lane % 8 + lane / 8 * 32).collect();
    let report = Report::of(|cuda| {
        let (kernel, table, keys) = (cuda.capture(32, lookup)?, cuda.filled(1024, 1)?, cuda.copy_in(&keys)?);
        (0..5).try_for_each(|_| kernel.call((&table, &keys)).map(drop))
    });
    report.unwrap().html()
}

#[test]
fn it_shows_conflicts_checks_and_shared_memory() {
    let page = lookups();
    let [kernel] = &Section::all(&page)[..] else { panic!("there is one kernel") };
    let figures = |marker| ["conflicts", "bounds", "checks"].map(|name| kernel.figure(marker, name));
    assert_eq!(["store", "lookup", "division"].map(figures), [[0, 0, 0], [5 * 3, 1, 0], [0, 0, 1]]);
    assert_has(
        kernel.0,
        &["5 launches, 5 blocks of 32 threads", "4,096 bytes of", "[u32; 1024]</td><td>0..4096"],
    );
}

#[kernel]
fn tally(keys: Pull<u32>, totals: Mutable<u32>) {
    keys.split_up(32).for_each_warp(|keys| {
        let own = Mutable::filled(2, 0u32);
        _ = simt::lanes(|lane| {
            let key = keys[lane.index()];
            let share = 1_000_000 / key; // by data
            let tenth = key / 10; // by a constant
            let mut rest = key;
            #[rustfmt::skip]
            while rest % 3 == 0 { rest /= 3 } // uneven loop
            own.atomic_add(lane.index() % 2, share + tenth + rest); // shared atomic
        });
        totals.atomic_add(0, own[0] + own[1]); // global atomic
    })
}

#[test]
fn it_shows_divisions_divergence_and_atomics() {
    // In the first two warps, lanes leave the loop after 0, 1, 2 or 3 iterations. In the third, all leave
    // after 2.
    let keys: Vec<u32> = (0..96).map(|i| if i < 64 { 3u32.pow(i % 4) } else { 9 }).collect();
    let report =
        Report::of(|cuda| cuda.capture(32, tally)?.exec((&cuda.copy_in(&keys)?, &mut cuda.vector(1)?)));
    let report = report.unwrap();
    let page = report.html();
    let kernel = &Section::all(&page)[0];
    let figures = |marker| ["divisions", "divergent", "atomics"].map(|name| kernel.figure(marker, name));
    assert_eq!(
        ["by data", "by a constant", "uneven loop"].map(figures),
        [[3, 0, 0], [0, 0, 0], [0, 2 * 3, 0]]
    );
    // Every lane updates its warp's array, and one lane of each warp updates the total.
    assert_eq!(["shared atomic", "global atomic"].map(|marker| kernel.figure(marker, "atomics")), [96, 3]);
    let table = report.to_string();
    assert!(table.contains("divisions  divergent branches  atomics\n") && table.ends_with(" 99"), "{table}");
}

/// `Report::of` takes its compiler from the environment, so the test reruns itself with
/// `PITCHSTONE_COMPILER=nvcc`.
#[test]
fn with_a_compiler_it_shows_ptx_and_occupancy() {
    if std::env::var("PITCHSTONE_COMPILER").as_deref() != Ok("nvcc") {
        let Some(_) = nvcc_for_test() else { return };
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.env("PITCHSTONE_COMPILER", "nvcc").arg("report::").output().unwrap();
        return assert_has(&String::from_utf8_lossy(&output.stdout), &["occupancy ... ok", " 0 failed"]);
    }
    let page = lookups();
    let kernel = &Section::all(&page)[0];
    assert_has(&kernel.linked("lookup", 2), &["ld.shared"]);
    assert_has(&kernel.linked("division", 2), &["setp.eq"]);
    let registers = Cuda::simulator().unwrap().capture(32, lookup).unwrap().resources().unwrap().registers;
    assert!(registers <= 64, "more would leave room for fewer than 32 warps");
    // An H100's multiprocessor holds at most 32 blocks and 64 warps.
    assert_has(kernel.0, &[&format!("a thread {registers} registers"), "Occupancy is 50%: 32 blocks"]);
}

#[test]
fn source_text_stays_text() {
    let report = Report::of(|cuda| {
        let kernel = kernel_fn!(|xs: Pull<u32>| {
            xs.map(|x| x << 1 & 6).push() // </td></table><script>alert("&lt;'")</script><img src=x> <!--
        });
        Capture::new(kernel).name("<b>").load(cuda)?.call((&cuda.copy_in(&[1])?,))
    });
    let page = report.unwrap().html();
    let comment = "&lt;/td&gt;&lt;/table&gt;&lt;script&gt;alert(&quot;&amp;lt;&#39;&quot;)&lt;/script&gt;";
    assert_has(&page, &["x &lt;&lt; 1 &amp; 6", comment]);
    assert_eq!(["<script", "<img", "<!--", "<b>", "://"].map(|it| page.matches(it).count()), [1, 0, 0, 0, 0]);
}

#[test]
fn a_report_on_nothing_or_on_a_failure_is_an_error() {
    let error = Report::of(|cuda| cuda.vector::<u8>(9)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_has(&error.to_string(), &["nothing to report"]);

    let failed =
        Report::of(|cuda| cuda.capture(32, lookup)?.call((&cuda.vector(1)?, &cuda.filled(32, 1024)?)));
    assert_has(&failed.unwrap_err().to_string(), &["index out of bounds"]);
}

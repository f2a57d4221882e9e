//! Renders the report as one self-contained HTML page. All text that does not come from this crate must go
//! through [`Escaped`].

use std::fmt::{self, Display, Write};

use pitchstone_simulator::{SourceLine, device};
use pulldown_cmark_escape::{FmtWriter, escape_html};

use super::kernel::{KernelReport, Occupancy};
use super::listing::{self, Row};
use super::metrics::{Cost, METRICS, Metric};

/// Displays text with HTML escapes, for use between tags or in a quoted attribute.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        escape_html(FmtWriter(f), self.0)
    }
}

/// Displays a count with thousands separators.
struct Count(u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            count @ ..1000 => write!(f, "{count}"),
            count => write!(f, "{},{:03}", Count(count / 1000), count % 1000),
        }
    }
}

/// Displays the `data-line` attribute, by which `page.js` links all rows that came from one Rust line.
struct Link<'a>(&'a KernelReport, Option<&'a SourceLine>);

impl Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.1.and_then(|line| self.0.lines.keys().position(|known| known == line));
        key.map_or(Ok(()), |key| write!(f, " data-line=\"{key}\""))
    }
}

pub fn page(kernels: &[KernelReport]) -> String {
    let mut page = String::new();
    write_page(&mut page, kernels).expect("a `String` takes any text");
    page
}

fn write_page(out: &mut String, kernels: &[KernelReport]) -> fmt::Result {
    let names: Vec<&str> = kernels.iter().map(KernelReport::name).collect();
    writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(out, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
    writeln!(out, "<title>{}: kernel report</title>", Escaped(&names.join(", ")))?;
    writeln!(out, "<style>\n{}</style>\n<h1>Kernel report</h1>", include_str!("page.css"))?;
    summary(out, kernels)?;
    for (index, kernel) in kernels.iter().enumerate() {
        writeln!(out, "<section id=\"kernel-{index}\" data-costliest=\"{}\">", kernel.costliest())?;
        writeln!(out, "<h2>{}</h2>", Escaped(kernel.name()))?;
        resources(out, kernel)?;
        writeln!(out, "<div class=\"panes\">")?;
        // A metric that is zero for the whole kernel is left out, to give the source more width.
        let metrics: Vec<&Metric> = METRICS.iter().filter(|metric| (metric.of)(&kernel.total) > 0).collect();
        let language = if kernel.module.kernel.is_some() { "Rust" } else { "Source" };
        pane(out, kernel, language, &metrics, Ok(listing::rust(kernel)))?;
        pane(
            out,
            kernel,
            "CUDA C",
            &[],
            listing::cuda(kernel).ok_or("Pitchstone did not make this kernel."),
        )?;
        let missing = "There is no PTX, since neither nvcc nor NVRTC was used.";
        pane(out, kernel, "PTX", &[], listing::ptx(kernel).ok_or(missing))?;
        writeln!(out, "</div>")?;
        shared_memory(out, kernel)?;
        writeln!(out, "</section>")?;
    }
    writeln!(out, "<h2>The figures</h2>\n<dl>")?;
    for Metric { name, meaning, .. } in &METRICS {
        writeln!(out, "<dt>{name}</dt><dd>{meaning}</dd>")?;
    }
    writeln!(out, "</dl>\n<script>\n{}</script>\n</html>", include_str!("page.js"))
}

/// Writes the cell for one metric. A count of zero is shown as the text `zero`.
fn figure(out: &mut String, metric: &Metric, cost: &Cost, zero: &str) -> fmt::Result {
    let class = if (metric.is_waste)(cost) { "figure waste" } else { "figure" };
    match (metric.of)(cost) {
        0 => write!(out, "<td class=\"figure\">{zero}</td>"),
        count => write!(out, "<td class=\"{class}\">{}</td>", Count(count)),
    }
}

/// Writes the table of totals, with a row for each kernel.
fn summary(out: &mut String, kernels: &[KernelReport]) -> fmt::Result {
    write!(out, "<table class=\"summary\">\n<tr><th>kernel</th>")?;
    for Metric { name, meaning, .. } in &METRICS {
        write!(out, "<th class=\"figure\" title=\"{meaning}\">{name}</th>")?;
    }
    writeln!(out, "<th class=\"figure\">registers</th><th class=\"figure\">occupancy</th></tr>")?;
    for (index, kernel) in kernels.iter().enumerate() {
        write!(out, "<tr><td><a href=\"#kernel-{index}\">{}</a></td>", Escaped(kernel.name()))?;
        METRICS.iter().try_for_each(|metric| figure(out, metric, &kernel.total, "0"))?;
        let registers = kernel.module.resources.map(|used| used.registers.to_string());
        for known in [registers, kernel.occupancy().map(|occupancy| format!("{}%", occupancy.percent))] {
            write!(out, "<td class=\"figure\">{}</td>", known.as_deref().unwrap_or("unknown"))?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(
        out,
        "</table>\n<p class=\"note\">Counted on the simulator, which has the limits of an H100 ({}). Counts show \
         work, not time. Click a line to find it in the other two texts.</p>",
        device::ARCH
    )
}

/// Writes the paragraph on a kernel's launches, shared memory, registers and occupancy.
fn resources(out: &mut String, kernel: &KernelReport) -> fmt::Result {
    let plural = |count: u64, one: &str, many: &str| {
        format!("{} {}", Count(count), if count == 1 { one } else { many })
    };
    let (launches, blocks) =
        (plural(kernel.launches, "launch", "launches"), plural(kernel.blocks, "block", "blocks"));
    write!(out, "<p>{launches}, {blocks} of {} threads. ", kernel.threads)?;
    write!(out, "A block has {} bytes of shared memory", Count(kernel.shared_bytes().into()))?;
    if let (Some(used), Some(Occupancy { blocks, percent, limit })) =
        (kernel.module.resources, kernel.occupancy())
    {
        write!(out, ", and a thread {} registers", used.registers)?;
        if used.spill_store_bytes > 0 {
            write!(out, " (<span class=\"waste\">{} bytes spill</span>)", used.spill_store_bytes)?;
        }
        let blocks = plural(blocks.into(), "block", "blocks");
        write!(out, ". Occupancy is {percent}%: {blocks} to a multiprocessor, limited by {limit}")?;
    }
    writeln!(out, ".</p>")
}

/// Writes one listing, with the given metrics beside its lines. If `rows` is an `Err`, it writes that reason
/// instead.
fn pane(
    out: &mut String,
    kernel: &KernelReport,
    title: &str,
    metrics: &[&Metric],
    rows: Result<Vec<Row>, &str>,
) -> fmt::Result {
    write!(
        out,
        "<div class=\"pane\" role=\"region\" aria-label=\"{title}\" tabindex=\"0\"><table>\n<thead><tr>"
    )?;
    for Metric { short, meaning, .. } in metrics {
        write!(out, "<th class=\"figure\" title=\"{meaning}\">{short}</th>")?;
    }
    writeln!(out, "<th></th><th class=\"text\">{title}</th></tr></thead>")?;
    let (before, nothing) = ("<td></td>".repeat(metrics.len() + 1), Cost::default());
    for row in rows.unwrap_or_else(|why| vec![Row::File(why.into())]) {
        match row {
            Row::File(name) => writeln!(out, "<tr>{before}<td class=\"note\">{}</td></tr>", Escaped(&name))?,
            Row::Gap => writeln!(out, "<tr>{before}<td class=\"note\">…</td></tr>")?,
            Row::Line { number, text, origin } => {
                write!(out, "<tr{}>", Link(kernel, origin.as_ref()))?;
                let cost = origin.as_ref().and_then(|line| kernel.lines.get(line)).unwrap_or(&nothing);
                metrics.iter().try_for_each(|metric| figure(out, metric, cost, ""))?;
                writeln!(
                    out,
                    "<td class=\"number\">{number}</td><td class=\"text\">{}</td></tr>",
                    Escaped(&text)
                )?;
            }
        }
    }
    writeln!(out, "</table></div>")
}

/// Writes the table of shared arrays, with a bar that shows where each lies in the block's shared memory.
fn shared_memory(out: &mut String, kernel: &KernelReport) -> fmt::Result {
    let (arrays, total) = (kernel.shared_arrays(), f64::from(kernel.shared_bytes().max(1)));
    if arrays.is_empty() {
        return Ok(());
    }
    writeln!(out, "<table class=\"shared\">")?;
    writeln!(
        out,
        "<tr><th>shared memory</th><th>type</th><th>bytes</th><th>first written at</th><th></th></tr>"
    )?;
    for array in arrays {
        let (name, bytes) = (array.name.unwrap_or("(unnamed)"), &array.bytes);
        write!(out, "<tr{}><td>{}</td>", Link(kernel, Some(&array.line)), Escaped(name))?;
        write!(out, "<td>[{}; {}]</td><td>{bytes:?}</td>", array.element, array.len)?;
        let [left, width] =
            [bytes.start, bytes.end - bytes.start].map(|bytes| 100.0 * f64::from(bytes) / total);
        writeln!(
            out,
            "<td>{}</td><td class=\"map\"><div><div style=\"margin-left: {left:.2}%; width: {width:.2}%\"></div>\
             </div></td></tr>",
            Escaped(&array.line.to_string())
        )?;
    }
    writeln!(out, "</table>")
}

//! The page. All text that does not come from this module goes through [`Text`].

use std::fmt::{self, Display, Write};

use pitchstone_simulator::{SourceLine, device};

use super::facts::{COLUMNS, Column, Cost, Facts, Occupancy};
use super::listing::{self, Row};

/// Text that stays text, between tags or in a quoted attribute.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(c),
        })
    }
}

/// A count, with commas between its thousands.
struct Count(u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            count @ ..1000 => write!(f, "{count}"),
            count => write!(f, "{},{:03}", Count(count / 1000), count % 1000),
        }
    }
}

/// The attribute that links all that came from one line of Rust.
struct Link<'a>(&'a Facts, Option<&'a SourceLine>);

impl Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.1.and_then(|line| self.0.lines.keys().position(|known| known == line));
        key.map_or(Ok(()), |key| write!(f, " data-line=\"{key}\""))
    }
}

pub fn page(kernels: &[Facts]) -> String {
    let mut page = String::new();
    write_page(&mut page, kernels).expect("a `String` takes any text");
    page
}

fn write_page(out: &mut String, kernels: &[Facts]) -> fmt::Result {
    let names: Vec<&str> = kernels.iter().map(Facts::name).collect();
    writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(out, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
    writeln!(out, "<title>{}: kernel report</title>", Text(&names.join(", ")))?;
    writeln!(out, "<style>\n{}</style>\n<h1>Kernel report</h1>", include_str!("page.css"))?;
    summary(out, kernels)?;
    for (index, kernel) in kernels.iter().enumerate() {
        writeln!(out, "<section id=\"kernel-{index}\" data-costliest=\"{}\">", kernel.costliest())?;
        writeln!(out, "<h2>{}</h2>", Text(kernel.name()))?;
        resources(out, kernel)?;
        writeln!(out, "<div class=\"panes\">")?;
        // A figure that is zero throughout would only take room from the source.
        let columns: Vec<&Column> = COLUMNS.iter().filter(|column| (column.of)(&kernel.total) > 0).collect();
        let language = if kernel.module.kernel.is_some() { "Rust" } else { "Source" };
        pane(out, kernel, language, &columns, Ok(listing::rust(kernel)))?;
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
    for Column { name, meaning, .. } in &COLUMNS {
        writeln!(out, "<dt>{name}</dt><dd>{meaning}</dd>")?;
    }
    writeln!(out, "</dl>\n<script>\n{}</script>\n</html>", include_str!("page.js"))
}

fn figure(out: &mut String, column: &Column, cost: &Cost, zero: &str) -> fmt::Result {
    let class = if (column.is_waste)(cost) { "figure waste" } else { "figure" };
    match (column.of)(cost) {
        0 => write!(out, "<td class=\"figure\">{zero}</td>"),
        count => write!(out, "<td class=\"{class}\">{}</td>", Count(count)),
    }
}

fn summary(out: &mut String, kernels: &[Facts]) -> fmt::Result {
    write!(out, "<table class=\"summary\">\n<tr><th>kernel</th>")?;
    for Column { name, meaning, .. } in &COLUMNS {
        write!(out, "<th class=\"figure\" title=\"{meaning}\">{name}</th>")?;
    }
    writeln!(out, "<th class=\"figure\">registers</th><th class=\"figure\">occupancy</th></tr>")?;
    for (index, kernel) in kernels.iter().enumerate() {
        write!(out, "<tr><td><a href=\"#kernel-{index}\">{}</a></td>", Text(kernel.name()))?;
        COLUMNS.iter().try_for_each(|column| figure(out, column, &kernel.total, "0"))?;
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

fn resources(out: &mut String, kernel: &Facts) -> fmt::Result {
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

fn pane(
    out: &mut String,
    kernel: &Facts,
    title: &str,
    columns: &[&Column],
    rows: Result<Vec<Row>, &str>,
) -> fmt::Result {
    write!(
        out,
        "<div class=\"pane\" role=\"region\" aria-label=\"{title}\" tabindex=\"0\"><table>\n<thead><tr>"
    )?;
    for Column { short, meaning, .. } in columns {
        write!(out, "<th class=\"figure\" title=\"{meaning}\">{short}</th>")?;
    }
    writeln!(out, "<th></th><th class=\"text\">{title}</th></tr></thead>")?;
    let (before, nothing) = ("<td></td>".repeat(columns.len() + 1), Cost::default());
    for row in rows.unwrap_or_else(|why| vec![Row::File(why.into())]) {
        match row {
            Row::File(name) => writeln!(out, "<tr>{before}<td class=\"note\">{}</td></tr>", Text(&name))?,
            Row::Gap => writeln!(out, "<tr>{before}<td class=\"note\">…</td></tr>")?,
            Row::Line { number, text, origin } => {
                write!(out, "<tr{}>", Link(kernel, origin.as_ref()))?;
                let cost = origin.as_ref().and_then(|line| kernel.lines.get(line)).unwrap_or(&nothing);
                columns.iter().try_for_each(|column| figure(out, column, cost, ""))?;
                writeln!(
                    out,
                    "<td class=\"number\">{number}</td><td class=\"text\">{}</td></tr>",
                    Text(&text)
                )?;
            }
        }
    }
    writeln!(out, "</table></div>")
}

/// A bar for each array, where it lies in the block's bytes.
fn shared_memory(out: &mut String, kernel: &Facts) -> fmt::Result {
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
        write!(out, "<tr{}><td>{}</td>", Link(kernel, Some(&array.line)), Text(name))?;
        write!(out, "<td>[{}; {}]</td><td>{bytes:?}</td>", array.element, array.len)?;
        let [left, width] =
            [bytes.start, bytes.end - bytes.start].map(|bytes| 100.0 * f64::from(bytes) / total);
        writeln!(
            out,
            "<td>{}</td><td class=\"map\"><div><div style=\"margin-left: {left:.2}%; width: {width:.2}%\"></div>\
             </div></td></tr>",
            Text(&array.line.to_string())
        )?;
    }
    writeln!(out, "</table>")
}

//! Collects the benchmark's figures, and writes them as a table and as JSON.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

/// One contender's figures for one job.
pub struct Row {
    pub job: &'static str,
    pub len: usize,
    pub contender: String,
    /// Whether the result was checked. A wrong result gets no row, so `false` means that there was nothing to
    /// compare it with.
    pub is_checked: bool,
    pub figures: Vec<Figure>,
}

/// One measured or counted number: a cell of the table.
#[derive(Clone, Copy)]
pub struct Figure {
    /// The figure's key in the JSON.
    pub key: &'static str,
    /// The heading of the figure's column in the table.
    pub head: &'static str,
    pub value: f64,
    pub decimals: usize,
    /// Whether to show the ratio of our figure to a baseline's.
    pub compared: bool,
}

impl Figure {
    pub fn new(key: &'static str, head: &'static str, value: f64, decimals: usize) -> Figure {
        Figure { key, head, value, decimals, compared: false }
    }

    pub fn microseconds(time: Duration) -> Figure {
        Figure::new("microseconds", "microseconds", time.as_secs_f64() * 1e6, 2).compared()
    }

    pub fn bandwidth(bytes: usize, time: Duration) -> Figure {
        Figure::new("gigabytes_per_second", "GB/s", bytes as f64 / time.as_secs_f64() / 1e9, 1).compared()
    }

    pub fn compared(self) -> Figure {
        Figure { compared: true, ..self }
    }
}

pub const OURS: &str = "Pitchstone";

/// All the results of a run. Within a job, our row comes before the baselines' rows.
#[derive(Default)]
pub struct Report {
    /// The device, the compiler and the like.
    pub setting: Vec<(&'static str, String)>,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
    /// The reason for each contender that failed. A failure does not stop the others, since GPU time is
    /// scarce.
    pub failures: Vec<String>,
    /// Where [`Report::save`] writes.
    pub path: Option<PathBuf>,
}

impl Report {
    /// Returns the figure in the job's first row divided by `figure`, if `row` is a later row and the figure
    /// is one to compare.
    fn ratio(&self, row: &Row, figure: &Figure) -> Option<f64> {
        let first = self.rows.iter().find(|first| (first.job, first.len) == (row.job, row.len))?;
        let ours = first.figures.iter().find(|ours| ours.key == figure.key)?;
        (figure.compared && !std::ptr::eq(first, row) && figure.value > 0.0)
            .then(|| ours.value / figure.value)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn fail(&mut self, why: String) {
        eprintln!("FAILED: {why}");
        self.failures.push(why);
    }

    /// Adds a contender's row, replacing any earlier one. It also saves, so that an interrupted run keeps the
    /// row.
    pub fn add(
        &mut self,
        job: &'static str,
        len: usize,
        contender: &str,
        figures: Vec<Figure>,
    ) -> Result<()> {
        self.add_row(Row { job, len, contender: contender.into(), is_checked: true, figures })
    }

    pub fn add_row(&mut self, row: Row) -> Result<()> {
        self.rows.retain(|old| (old.job, old.len, &old.contender) != (row.job, row.len, &row.contender));
        self.rows.push(row);
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        // A regular file is replaced by a rename, since the run may be stopped at any moment.
        let unfinished = path.with_added_extension("unfinished");
        let written = match path.symlink_metadata() {
            Ok(existing) if !existing.is_file() => std::fs::write(path, self.json()),
            _ => std::fs::write(&unfinished, self.json()).and_then(|()| std::fs::rename(&unfinished, path)),
        };
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    fn json(&self) -> String {
        let row = |row: &Row| {
            let mut all = json!({ "job": row.job, "elements": row.len, "contender": row.contender });
            all["checked"] = row.is_checked.into();
            for figure in &row.figures {
                all[figure.key] = figure.value.into();
                if let Some(ratio) = self.ratio(row, figure) {
                    all["ours_over_this"][figure.key] = ratio.into();
                }
            }
            all
        };
        let mut all: Map<_, _> =
            self.setting.iter().map(|(key, text)| (key.to_string(), json!(text))).collect();
        all.insert("results".into(), self.rows.iter().map(row).collect());
        all.insert("notes".into(), json!(self.notes));
        all.insert("failures".into(), json!(self.failures));
        format!("{:#}\n", Value::Object(all))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.setting.iter().try_for_each(|(key, text)| writeln!(f, "{key}: {text}"))?;
        let mut heads: Vec<&str> = Vec::new();
        for figure in self.rows.iter().flat_map(|row| &row.figures) {
            if !heads.contains(&figure.head) {
                heads.push(figure.head);
            }
        }
        let cells = |row: &Row| {
            let cell = |head: &&str| {
                let Some(figure) = row.figures.iter().find(|figure| figure.head == *head) else {
                    return String::new();
                };
                let ratio = self.ratio(row, figure).map(|ratio| format!(" ({ratio:.2})")).unwrap_or_default();
                format!("{:.*}{ratio}", figure.decimals, figure.value)
            };
            let size = if row.len.is_power_of_two() {
                format!("2^{}", row.len.ilog2())
            } else {
                row.len.to_string()
            };
            let start = [
                row.job.into(),
                size,
                row.contender.clone(),
                if row.is_checked { "right" } else { "unchecked" }.into(),
            ];
            start.into_iter().chain(heads.iter().map(cell)).collect()
        };
        let top =
            ["job", "size", "contender", "result"].iter().chain(&heads).map(|&head| head.into()).collect();
        let table: Vec<Vec<String>> = [top].into_iter().chain(self.rows.iter().map(cells)).collect();
        for line in &table {
            let width = |column: usize| table.iter().map(|line| line[column].len()).max().unwrap_or(0);
            let cells = line.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
            write!(f, "\n{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        writeln!(f, "\n\nIn brackets is the figure of the job's first row over this one.")?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}

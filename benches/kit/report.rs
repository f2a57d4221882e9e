//! Timing contenders against each other, and showing the outcome.

use std::fmt;
use std::time::Duration;

use pitchstone::Result;
use pitchstone::prelude::*;
use serde_json::json;

const WARM_UPS: usize = 3;
const ROUNDS: usize = 21;

/// One way to do a job.
pub struct Contender<'a> {
    pub name: &'static str,
    /// What it must read and write.
    pub bytes: usize,
    /// Queues the job.
    pub queue: Box<dyn FnMut() -> Result<()> + 'a>,
}

pub struct Row {
    name: &'static str,
    bytes: usize,
    median: Option<Duration>,
}

/// Runs each contender: once, or if `timed` in turns, so that all see the same clocks and temperature.
pub fn race(cuda: &Cuda, mut contenders: Vec<Contender<'_>>, timed: bool) -> Result<Vec<Row>> {
    let stream = cuda.default_stream();
    let mut events = vec![stream.event()?];
    // Nothing waits between the turns, so a long job hides the time that the host takes to queue the next.
    for _ in 0..if timed { WARM_UPS + ROUNDS } else { 1 } {
        for contender in &mut contenders {
            (contender.queue)()?;
            events.push(stream.event()?);
        }
    }
    let spans = events.windows(2).map(|pair| pair[1].duration_since(&pair[0])).collect::<Result<Vec<_>>>()?;
    let row = |(index, contender): (usize, &Contender<'_>)| {
        let mut own: Vec<_> =
            spans.iter().skip(index).step_by(contenders.len()).skip(WARM_UPS).copied().collect();
        own.sort();
        Row { name: contender.name, bytes: contender.bytes, median: own.get(own.len() / 2).copied() }
    };
    Ok(contenders.iter().enumerate().map(row).collect())
}

impl Row {
    fn gigabytes_per_second(&self) -> Option<f64> {
        Some(self.bytes as f64 / self.median?.as_secs_f64() / 1e9)
    }
}

/// The first row is ours. Every result has been checked.
pub struct Report {
    pub device: String,
    pub compiler: String,
    pub memory: PoolKind,
    pub len: usize,
    pub rows: Vec<Row>,
}

impl Report {
    /// Our bandwidth over that of `row`.
    fn ratio(&self, row: &Row) -> Option<f64> {
        Some(self.rows.first()?.gigabytes_per_second()? / row.gigabytes_per_second()?)
    }

    pub fn json(&self) -> String {
        let row = |row: &Row| {
            json!({
                "name": row.name,
                "bytes": row.bytes,
                "median_seconds": row.median.map(|time| time.as_secs_f64()),
                "gigabytes_per_second": row.gigabytes_per_second(),
                "our_bandwidth_over_this": self.ratio(row),
            })
        };
        let report = json!({
            "device": self.device,
            "compiler": self.compiler,
            "memory": self.memory.to_string(),
            "elements": self.len,
            "results": self.rows.iter().map(row).collect::<Vec<_>>(),
        });
        format!("{report:#}\n")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { device, compiler, memory, len, rows } = self;
        writeln!(f, "{device}; {compiler}; {len} elements in {memory} memory")?;
        for row in rows {
            write!(f, "  {:<28} right", row.name)?;
            match (row.median, row.gigabytes_per_second(), self.ratio(row)) {
                (Some(time), Some(speed), Some(ratio)) => {
                    let micros = time.as_secs_f64() * 1e6;
                    writeln!(
                        f,
                        "{micros:>11.1} us {speed:>8.1} GB/s   ours has {ratio:.3} of this bandwidth"
                    )?
                }
                _ => writeln!(f, "; not timed, since this is no GPU")?,
            }
        }
        Ok(())
    }
}

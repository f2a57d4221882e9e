//! Shows why red5 beats red4, in a kernel report: `cargo run --example report --features report [PATH]`.
//!
//! Both reductions are from `reduce.rs`. Without a path, the page goes to the temporary folder.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use pitchstone::prelude::*;
use pitchstone::report::Report;

#[kernel]
fn red3(xs: Pull<u32>) -> u32 {
    let (low, high) = xs.halve();
    let sums = low.zip_with(high, |a, b| a + b);
    if xs.len() == 2 { sums[0] } else { red3(sums.compute()) }
}

/// Not coalesced: a thread takes eight neighbours.
#[kernel]
fn red4(xs: Pull<u32>) -> Push<u32> {
    xs.split_up(256).per_block(|chunk| {
        let runs = chunk.split_up(8);
        let sums = runs.map(|run| run.fold(0, |a, b| a + b));
        red3(sums.compute())
    })
}

/// Coalesced: a thread takes a strided run.
#[kernel]
fn red5(xs: Pull<u32>) -> Push<u32> {
    xs.split_up(256).per_block(|chunk| {
        let runs = chunk.coalesce(8);
        let sums = runs.map(|run| run.fold(0, |a, b| a + b));
        red3(sums.compute())
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let report = Report::of(|cuda| {
        let xs = cuda.filled(1 << 16, 1)?;
        for sums in [cuda.capture(64, red4)?, cuda.capture(64, red5)?] {
            assert_eq!(sums.call((&xs,))?.copy_out()?, [256; 256]);
        }
        Ok(())
    })?;

    let path = env::args_os().nth(1).map_or_else(|| env::temp_dir().join("report.html"), PathBuf::from);
    fs::write(&path, report.html())
        .map_err(|error| format!("could not write {}: {error}", path.display()))?;
    println!("{report}\nwrote {}", path.display());
    Ok(())
}

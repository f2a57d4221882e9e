//! Solves the heat equation on several GPUs. Each rank owns some rows of a plate. In each step one stream
//! exchanges the halo rows with the neighbouring ranks, while another updates the inner rows. The result has
//! the same bits on any number of ranks.
//!
//! The example uses GPUs if there are enough, and otherwise simulators.

use std::thread;

use pitchstone::Result;
use pitchstone::collective::Communicator;
use pitchstone::prelude::*;

const ROWS: usize = 23;
const COLS: usize = 40;
const STEPS: usize = 25;

#[kernel(host)]
fn relax(centre: f32, above: f32, below: f32, left: f32, right: f32) -> f32 {
    centre + 0.2 * (above + below + left + right - 4.0 * centre)
}

/// Computes one time step for some whole rows. `above` and `below` hold the row above and the row below each
/// of `rows`. The temperature outside the plate is zero.
#[kernel]
fn step(above: Pull<f32>, rows: Pull<f32>, below: Pull<f32>) -> Push<f32> {
    let cell = |(i, (centre, (above, below))): (usize, (f32, (f32, f32)))| {
        let left = if i % COLS > 0 { rows[i - 1] } else { 0.0 };
        let right = if i % COLS + 1 < COLS { rows.get_or(i + 1, 0.0) } else { 0.0 };
        relax(centre, above, below, left, right)
    };
    rows.zip(above.zip(below)).enumerate().map(cell).push()
}

/// Runs all the steps on one rank, and returns that rank's rows. A rank must have at least two rows.
fn solve(group: Communicator, plate: &[f32]) -> Result<Vec<f32>> {
    let (cuda, rank, size) = (group.cuda(), group.rank(), group.size());
    let (step, halos) = (cuda.capture(128, step)?, cuda.stream()?);
    let mut now = cuda.copy_in(&plate[rank * ROWS / size * COLS..(rank + 1) * ROWS / size * COLS])?;
    let (mut next, mut above, mut below) = (cuda.vector(now.len())?, cuda.vector(COLS)?, cuda.vector(COLS)?);
    let last = now.len() - COLS;

    for _ in 0..STEPS {
        let (top, bottom) = (now.slice(..COLS)?, now.slice(last..)?);
        let mut exchange = group.exchange();
        if rank > 0 {
            exchange = exchange.send(&top, rank - 1).recv(&mut above, rank - 1);
        }
        if rank + 1 < size {
            exchange = exchange.send(&bottom, rank + 1).recv(&mut below, rank + 1);
        }
        halos.run(|| exchange.run())?;

        // The inner rows use no halo, so they do not wait for the exchange. The two edges do.
        let inner = (now.slice(..last - COLS)?, now.slice(COLS..last)?, now.slice(2 * COLS..)?);
        step.launch(inner, &mut next.slice_mut(COLS..last)?)?;
        step.launch((&above, top, now.slice(COLS..2 * COLS)?), &mut next.slice_mut(..COLS)?)?;
        step.launch((now.slice(last - COLS..last)?, bottom, &below), &mut next.slice_mut(last..)?)?;
        (now, next) = (next, now);
    }
    now.copy_out()
}

fn in_plain_rust(plate: &[f32]) -> Vec<f32> {
    (0..STEPS).fold(plate.to_vec(), |now, _| {
        let at = |row: usize, col: usize| if row < ROWS && col < COLS { now[row * COLS + col] } else { 0.0 };
        let cell = |(r, c): (usize, usize)| {
            relax(at(r, c), at(r.wrapping_sub(1), c), at(r + 1, c), at(r, c.wrapping_sub(1)), at(r, c + 1))
        };
        (0..ROWS * COLS).map(|i| cell((i / COLS, i % COLS))).collect()
    })
}

fn main() -> Result<()> {
    let plate = random_vec::<f32>(ROWS * COLS);
    let bits = |cells: Vec<f32>| cells.into_iter().map(f32::to_bits).collect::<Vec<_>>();
    let expected = bits(in_plain_rust(&plate));
    for size in [1, 2, 5] {
        let on_gpus = size > 1 && devices()?.len() >= size as usize;
        let open = |rank| if on_gpus { Cuda::device(rank) } else { Cuda::simulator() };
        let devices = (0..size).map(open).collect::<Result<Vec<_>>>()?;
        let (groups, plate) = (Communicator::local(&devices)?, &plate);
        let parts = thread::scope(|scope| {
            let threads: Vec<_> =
                groups.into_iter().map(|group| scope.spawn(move || solve(group, plate))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("no rank panics"))
                .collect::<Result<Vec<_>>>()
        })?;
        assert!(bits(parts.concat()) == expected, "{size} ranks differ from plain Rust");
        println!("{size} x {}: the same bits as plain Rust", devices[0].properties().name);
    }
    Ok(())
}

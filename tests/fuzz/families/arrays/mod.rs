//! Fuzzes the array library: pipelines of views, stored arrays, reductions, scans and sorts, at every level
//! from thread to grid. The mapped functions are random `u32` code with branches and loops.

mod device;
mod generate;
mod host;
mod scalar;

use pitchstone::prelude::*;

use crate::bits::to_bits;
use crate::case::{Case, Launch, Output};
use crate::dice::{Dice, leak};
use crate::model::prelude::require;
use crate::program::ARGS;
use generate::{Generator, Top};

#[kernel]
fn on_device(
    #[comptime] top: &'static Top,
    xs: Pull<u32>,
    _ys: Pull<u32>,
    bins: Mutable<u32>,
    args: [u32; ARGS],
) -> Push<u32> {
    device::top(comptime!(*top), xs, args[0], bins)
}

fn on_host(top: Top, launch: &Launch) -> Output {
    let xs: Vec<u32> = crate::bits::from_bits(&launch.xs);
    let results = host::top(top, &xs, launch.args[0] as u32);
    require(results.is_some());
    let (out, bins) = results.unwrap_or_default();
    Output { out: to_bits(&out), cells: to_bits(&bins) }
}

pub fn case(dice: &mut Dice) -> Case {
    let mut generator = Generator(&mut dice.0);
    let (top, longest) = generator.top();
    let launches = [(); 3].map(|()| generator.launch(longest));
    let threads = generator.pick(&[32, 64, 96, 128, 256]);
    let mut case = Case::of_kernel(leak(top), threads, on_device, move |launch| on_host(top, launch));
    case.trials = launches.into_iter().filter_map(|launch| case.trial(launch)).collect();
    case
}

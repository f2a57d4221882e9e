//! Fuzzes the ordering of surface writes: each block or warp writes one row of an image in several phases,
//! and the last write to each texel must win.

use std::sync::Arc;

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone_codegen::Program as Lowered;
use pitchstone_codegen::toolchain::Compiled;

use crate::bits::{self, from_bits, to_bits};
use crate::case::{Case, Launch, Output, lowering};
use crate::dice::{Dice, leak};
use crate::launch::{self, Launcher};
use crate::model;
use crate::program::evaluate::{on_device, on_host};
use crate::program::*;

/// The image's width. A [`Launch`] encodes it as the length of `xs`, and holds the texels in `cells`.
const WIDTH: Expr = XS_LEN;

/// One parallel write to the item's row. In step `i`, each thread `j` below `count` writes texel `x`, with a
/// value that identifies the step, the phase and the thread.
#[derive(Debug)]
struct Phase {
    count: Expr,
    x: Expr,
    /// Whether the whole block or warp writes once, with `j` zero, instead of once for each thread.
    once: bool,
}

#[derive(Debug)]
struct Painting {
    by_warps: bool,
    steps: Expr,
    phases: Vec<Phase>,
}

#[kernel]
fn paint_row(#[comptime] painting: &'static Painting, image: Surface<u32>, vars: [usize; VARS], r: usize) {
    use on_device::{bind, size};
    for i in 0..size(comptime!(&painting.steps), &vars) {
        #[unroll]
        for number in 0..comptime!(painting.phases.len()) {
            let write = |j: usize| {
                let vars = bind(bind(vars, comptime!(I), i), comptime!(J), j);
                image.write(
                    size(comptime!(&painting.phases[number].x), &vars),
                    r,
                    (i << 24 | number << 16 | j) as u32,
                );
            };
            if comptime!(painting.phases[number].once) {
                write(0);
            } else {
                Pull::indices(size(comptime!(&painting.phases[number].count), &vars)).for_each(write);
            }
        }
    }
}

#[kernel]
fn paint(#[comptime] painting: &'static Painting, image: Surface<u32>, args: [usize; ARGS]) {
    let vars = on_device::start(args, image.width(), 0);
    let (rows, paint) = (Pull::indices(args[0]), |r: usize| paint_row(painting, image, vars, r));
    if comptime!(painting.by_warps) { rows.for_each_warp(paint) } else { rows.for_each_block(paint) }
}

fn reference(painting: &Painting, launch: &Launch) -> Output {
    use model::prelude::{require, set, spend};
    use on_host::{bind, size, start};
    let (width, texels) = (launch.xs.len(), model::Mutable::<u32>::input(2, &launch.cells));
    if width == 0 || texels.len() == 0 || !texels.len().is_multiple_of(width) {
        model::abandon();
    }
    let vars = start(launch.args, width, 0);
    model::Pull::indices(vars[0]).for_each(|r| {
        for i in 0..size(&painting.steps, &vars) {
            spend(1);
            for (number, Phase { count, x, once }) in painting.phases.iter().enumerate() {
                model::Pull::indices(if *once { 1 } else { size(count, &vars) }).for_each(|j| {
                    let x = size(x, &bind(bind(vars, I, i), J, j));
                    require(x < width);
                    set(
                        texels,
                        if x < width { r * width + x } else { usize::MAX },
                        (i << 24 | number << 16 | j) as u32,
                    );
                });
            }
        }
    });
    Output { out: Vec::new(), cells: to_bits(&texels.contents()) }
}

fn load(cuda: &Cuda, program: &Arc<Lowered>, image: Option<&Compiled>) -> Result<Launcher> {
    // SAFETY: a case loads only the programs that it lowered itself.
    let kernel = unsafe { launch::kernel::<fn(Surface<u32>, [usize; ARGS])>(cuda, program, image) }?;
    Ok(Box::new(move |launch, placement, _| {
        let (width, texels) = (launch.xs.len(), from_bits::<u32>(&launch.cells));
        let mut image = kernel.cuda().texture_2d(width, texels.len() / width, &texels, Sampler::new())?;
        kernel.with_blocks(placement.blocks).exec((&mut image, launch.args.map(|arg| arg as usize)))?;
        kernel.cuda().sync()?;
        Ok(Output { out: Vec::new(), cells: to_bits(&image.copy_out()?) })
    }))
}

fn phase(dice: &mut Dice) -> Phase {
    let known = lit(dice.pick(&[32, 64]));
    let count = dice.pick(&[WIDTH, WIDTH, D, known, WIDTH / 2]);
    let x = dice.pick(&[
        J,
        J,
        count - 1 - J,
        WIDTH - 1 - J,
        (J + C) % WIDTH,
        (J + I * 32 + 1) % WIDTH,
        J + C / 2,
    ]);
    Phase { count, x, once: dice.chance(15) }
}

pub fn case(dice: &mut Dice) -> Case {
    let (threads, steps) = (dice.pick(&[64, 96, 128]), dice.pick(&[lit(1), lit(1), lit(2), K]));
    let phases = (0..2 + dice.below(2)).map(|_| phase(dice)).collect();
    let painting = leak(Painting { by_warps: dice.chance(30), steps, phases });
    let kernel = kernel_fn!(|image: Surface<u32>, args: [usize; ARGS]| paint(painting, image, args));
    let case = Case {
        program: painting,
        signature: "(cells: Surface<u32>, args: [usize; 6]), with the width of xs".to_owned(),
        threads,
        lower: lowering(kernel, threads),
        load,
        reference: Box::new(|launch| reference(painting, launch)),
        rounds_differently: false,
        trials: Vec::new(),
    };
    case.with_launches(dice, |_, dice| {
        let (height, width) = (dice.within(1..4), dice.pick(&[64, 65, 96, 128, 150]));
        let args = [height, dice.within(0..4), dice.pick(&[0, 1, 1, 32]), width, 0, 0];
        let cells = bits::random::<u32>(dice, (height * width) as usize);
        Launch { args, xs: vec![0; width as usize], cells, ..Launch::default() }
    })
}

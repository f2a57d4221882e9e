//! The plain two-line saxpy, beside `float4` CUDA C and a device-to-device copy.

use std::error::Error;

use pitchstone::__private::{Foreign, Word};
use pitchstone::ErrorKind;
use pitchstone::prelude::*;

use crate::report::{Contender, Row, race};

const A: f32 = 2.5;
const THREADS: u32 = 256;

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

fn check(
    name: &str,
    got: &CUDAVector<f32>,
    is_right: impl Fn(usize, f32) -> bool,
) -> Result<(), Box<dyn Error>> {
    match got.copy_out()?.into_iter().enumerate().find(|&(i, value)| !is_right(i, value)) {
        Some((i, value)) => Err(format!("{name} gave {value} at element {i}, which is wrong").into()),
        None => Ok(()),
    }
}

/// `len` is a multiple of four.
pub fn run(cuda: &Cuda, len: usize, timed: bool) -> Result<Vec<Row>, Box<dyn Error>> {
    let ours = cuda.capture(THREADS, saxpy)?;
    let by_hand = match Foreign::compile(cuda, "saxpy_float4", include_str!("saxpy.cu"), THREADS) {
        Err(error) if error.kind() == ErrorKind::Compiler && cuda.compiler()?.starts_with("none") => {
            println!("left out: the hand-written kernel needs a CUDA compiler");
            None
        }
        compiled => Some(compiled?),
    };
    let (x, y) = (random_vec::<f32>(len), random_vec::<f32>(len));
    let (xs, ys) = (cuda.copy_in(&x)?, cuda.copy_in(&y)?);
    let (mut from_ours, mut from_hand, mut copied) =
        (cuda.vector(len)?, cuda.vector(len)?, cuda.vector(len)?);

    let queue = Box::new(|| launch!(from_ours <== ours <> A <> xs <> ys));
    let mut contenders = vec![Contender { name: "saxpy", bytes: 12 * len, queue }];
    if let Some(by_hand) = &by_hand {
        let queue = Box::new(|| {
            let (a, quads) = (Word::bits(A.to_bits().into()), len as u64 / 4);
            let args = [a, Word::read(&xs), Word::read(&ys), Word::write(&mut from_hand), Word::bits(quads)];
            // SAFETY: these are its parameters, and each vector is aligned and holds `quads` `float4`s.
            unsafe { by_hand.launch(quads.div_ceil(THREADS.into()) as u32, &args) }
        });
        contenders.push(Contender { name: "saxpy, float4 by hand", bytes: 12 * len, queue });
    }
    contenders.push(Contender {
        name: "copy",
        bytes: 8 * len,
        queue: Box::new(|| copied.copy_from_async(&xs)),
    });
    let rows = race(cuda, contenders, timed)?;

    check("saxpy", &from_ours, |i, got| got == A * x[i] + y[i])?;
    if by_hand.is_some() {
        // nvcc is free to fuse it.
        check("the hand-written saxpy", &from_hand, |i, got| {
            got == A * x[i] + y[i] || got == A.mul_add(x[i], y[i])
        })?;
    }
    check("the copy", &copied, |i, got| got == x[i])?;
    Ok(rows)
}

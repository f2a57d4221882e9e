//! Launches a kernel on slices of any alignment. Guard elements surround each slice, to detect stray writes.

use std::sync::Arc;

use pitchstone::prelude::*;
use pitchstone::{Error, Result};
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::Compiled;

use crate::bits::{Bits, from_bits, to_bits};
use crate::case::{Launch, Output};
use crate::dice::Dice;
use crate::program::ARGS;

/// A function that runs one launch. Its last argument is the expected length of the output, or `None` if
/// plain Rust panics.
pub type Launcher = Box<dyn Fn(&Launch, Placement, Option<usize>) -> Result<Output>>;

/// The alignment and grid size of a launch. Results must not depend on either.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// Where `xs`, `ys`, `cells` and the output start in their allocations, in elements.
    pub offsets: [usize; 4],
    pub blocks: usize,
}

impl Placement {
    pub fn aligned(dice: &mut Dice) -> Placement {
        Placement { offsets: [16; 4], blocks: dice.pick(&[1, 1, 2, 3]) }
    }

    pub fn any(dice: &mut Dice) -> Placement {
        let mut offsets = [(); 4].map(|()| dice.pick(&[0, 1, 1, 2, 3, 4, 5, 7, 8, 15, 16]));
        match dice.below(6) {
            0 => offsets = [offsets[0]; 4],
            1 | 2 => {
                let misaligned = dice.below(4);
                offsets = std::array::from_fn(|n| if n == misaligned { offsets[n] } else { 16 });
            }
            _ => {}
        }
        Placement { offsets, blocks: dice.pick(&[1, 2, 3, 5]) }
    }
}

/// An operand that is a slice of a longer vector. A launch must not change the guard elements around the
/// slice.
pub struct Guarded<T> {
    vector: CUDAVector<T>,
    inside: std::ops::Range<usize>,
}

const GUARD: u128 = u128::from_ne_bytes([0xA5; 16]);

impl<T: Bits> Guarded<T> {
    pub fn new(cuda: &Cuda, elements: &[u128], offset: usize) -> Result<Guarded<T>> {
        let all = [&[GUARD; 16][..offset], elements, &[GUARD; 16]].concat();
        Ok(Guarded { vector: cuda.copy_in(&from_bits::<T>(&all))?, inside: offset..offset + elements.len() })
    }

    /// Creates an input in which billions of uninitialised elements surround `elements`, and which has no
    /// guards. Untouched memory costs the simulator little.
    fn padded(
        cuda: &Cuda,
        elements: &[u128],
        (before, after): (usize, usize),
        offset: usize,
    ) -> Result<Guarded<T>> {
        let first = offset + before;
        let pool = cuda.managed_pool(ManagedPoolOptions::new().oversubscribe(true))?;
        let mut vector = pool.unfilled(first + elements.len() + after)?;
        vector.slice_mut(first..first + elements.len())?.copy_from(&from_bits::<T>(elements))?;
        Ok(Guarded { inside: offset..vector.len(), vector })
    }

    /// Creates an output filled with the guard value, so that an element that is never written shows up.
    pub fn blank(cuda: &Cuda, len: usize, offset: usize) -> Result<Guarded<T>> {
        Guarded::new(cuda, &vec![GUARD; len], offset)
    }

    pub fn slice(&self) -> Result<CUDASlice<'_, T>> {
        self.vector.slice(self.inside.clone())
    }

    pub fn slice_mut(&mut self) -> Result<CUDASliceMut<'_, T>> {
        self.vector.slice_mut(self.inside.clone())
    }

    /// Returns the operand's elements. Fails if a guard element has been overwritten.
    pub fn contents(&self) -> Result<Vec<u128>> {
        let (all, guard) = (to_bits(&self.vector.copy_out()?), T::from_bits(GUARD).to_bits());
        match (0..all.len()).find(|i| !self.inside.contains(i) && all[*i] != guard) {
            Some(i) => Err(Error::other(format!("element {i} was written, outside {:?}", self.inside))),
            None => Ok(all[self.inside.clone()].to_vec()),
        }
    }
}

/// Loads `program` as a kernel: from the PTX in `image` if there is one, and otherwise from its IR.
///
/// # Safety
///
/// `program` must have the signature `S`, and `image` must have been compiled from its source.
pub unsafe fn kernel<S>(cuda: &Cuda, program: &Arc<Program>, image: Option<&Compiled>) -> Result<Kernel<S>> {
    // SAFETY: this function has the same contract as `load_program`.
    unsafe { pitchstone::__private::load_program(cuda, program.clone(), image) }
}

/// Loads a kernel that has the signature of [`Case::new`](crate::case::Case::new), and returns its launcher.
pub fn load<X: Bits, Y: Bits, Z: Bits, A: Bits>(
    cuda: &Cuda,
    program: &Arc<Program>,
    image: Option<&Compiled>,
) -> Result<Launcher> {
    type Signature<X, Y, Z, A> = fn(Pull<X>, Pull<Y>, Mutable<Z>, [A; ARGS]) -> Push<Z>;
    // SAFETY: a case loads only the programs that it lowered itself.
    let kernel = unsafe { kernel::<Signature<X, Y, Z, A>>(cuda, program, image) }?;
    Ok(Box::new(move |launch, Placement { offsets, blocks }, len| {
        let (cuda, kernel) = (kernel.cuda(), kernel.with_blocks(blocks));
        let xs = match launch.padding {
            (0, 0) => Guarded::<X>::new(cuda, &launch.xs, offsets[0])?,
            padding => Guarded::padded(cuda, &launch.xs, padding, offsets[0])?,
        };
        let ys = Guarded::<Y>::new(cuda, &launch.ys, offsets[1])?;
        let mut cells = Guarded::<Z>::new(cuda, &launch.cells, offsets[2])?;
        let args = launch.args.map(|arg| A::from_bits(arg.into()));
        let mut launch_with = |len| {
            let mut out = Guarded::<Z>::blank(cuda, len, offsets[3])?;
            kernel.launch((xs.slice()?, ys.slice()?, cells.slice_mut()?, args), out.slice_mut()?)?;
            Ok::<_, Error>(out)
        };
        let out = match launch_with(len.unwrap_or(0)) {
            // Plain Rust panics, so the output's length is unknown. An error about a wrong output length must
            // not pass for the expected panic, so an error counts only if a second length produces the same
            // one. Otherwise `call` finds the right length. It is the last resort because it allocates the
            // output, which may be huge, before it checks shapes.
            Err(first) if len.is_none() => match launch_with(1) {
                Err(second) if second.to_string() != first.to_string() => {
                    let out = kernel.call((xs.slice()?, ys.slice()?, cells.slice_mut()?, args))?;
                    Guarded { inside: 0..out.len(), vector: out }
                }
                outcome => outcome?,
            },
            outcome => outcome?,
        };
        cuda.sync()?;
        Ok(Output { out: out.contents()?, cells: cells.contents()? })
    }))
}

//! Loads an everyday kernel and its reference kernel on one device, with the same inputs, and compares their
//! results.

use std::fmt::Debug;

use anyhow::{bail, ensure};
use pitchstone::Result;
use pitchstone::interop::{Foreign, ForeignKernel};
use pitchstone::prelude::*;

/// The block size of all our everyday kernels.
pub const THREADS: u32 = 256;

/// The size of the inputs.
#[derive(Clone, Copy)]
pub enum Scale {
    /// Small enough to count on the simulator in about a second.
    Counted,
    /// Large enough to fill an H100's multiprocessors, and to overflow its 50 MB of L2 cache if memory is the
    /// limit.
    #[allow(dead_code, reason = "the tests never time")]
    Timed,
}

/// The device, the reference kernels and the scale, with helpers that make random inputs.
pub struct Setup<'a> {
    pub cuda: &'a Cuda,
    references: &'a [u8],
    scale: Scale,
}

impl<'a> Setup<'a> {
    pub fn new(cuda: &'a Cuda, references: &'a [u8], scale: Scale) -> Setup<'a> {
        Setup { cuda, references, scale }
    }

    /// Returns `counted` or `timed`, according to the scale.
    pub fn size<T>(&self, counted: T, timed: T) -> T {
        match self.scale {
            Scale::Counted => counted,
            Scale::Timed => timed,
        }
    }

    pub fn random<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        self.cuda.copy_in(&random_vec(len))
    }

    /// Returns a vector of random `T`s, each mapped by `convert`.
    pub fn converted<T: Element, U: Element>(
        &self,
        len: usize,
        convert: impl Fn(T) -> U,
    ) -> Result<CUDAVector<U>> {
        self.cuda.copy_in(&random_vec(len).into_iter().map(convert).collect::<Vec<_>>())
    }

    /// Returns `len` random indices into an array of `below` elements.
    pub fn indices(&self, len: usize, below: usize) -> Result<CUDAVector<u32>> {
        self.converted(len, |x: u32| x % below as u32)
    }

    pub fn references(&self) -> Foreign {
        Foreign::binary(self.references)
    }
}

/// Returns a reference kernel's grid and block sizes, for one thread for each of `len` items.
pub fn flat(len: usize) -> (usize, usize) {
    (len.div_ceil(256), 256)
}

/// Returns a reference kernel's grid and block sizes, for one thread for each cell of each plane. A block
/// covers 8 rows and 32 columns.
pub fn tiled(rows: usize, cols: usize, planes: usize) -> ((usize, usize, usize), (usize, usize)) {
    ((cols.div_ceil(32), rows.div_ceil(8), planes), (32, 8))
}

/// Makes a [`KernelPair`], as in `pair!(setup, kernel, (blocks, threads), arguments)`. The blocks and threads
/// are the reference kernel's. The macro must be used in a child of the module that defines the kernel.
///
/// With `in_place data,` before the arguments, the kernel has no output. Its first parameter is then a
/// `Mutable`, which starts as a copy of `data`.
macro_rules! pair {
    ($setup:ident, $name:ident, $shape:expr, in_place $data:expr, ($($arg:expr),*)) => {{
        let ((kernel, reference), data) = (pair!(@load $setup, $name, $shape), $data);
        let outputs = [$setup.cuda.copy_in(&data)?, $setup.cuda.copy_in(&data)?];
        Ok(KernelPair::new(kernel.resources(), outputs, move |contender, out| match contender {
            $crate::everyday::pair::Contender::Ours => kernel.exec((out, $($arg),*)),
            $crate::everyday::pair::Contender::Reference => reference.as_ref().map_err(Clone::clone)?.exec((out, $($arg),*)),
        }))
    }};
    ($setup:ident, $name:ident, $shape:expr, $args:expr) => {{
        let (kernel, reference) = pair!(@load $setup, $name, $shape);
        let len = kernel.call($args)?.len();
        let outputs = [$setup.cuda.vector(len)?, $setup.cuda.vector(len)?];
        Ok(KernelPair::new(kernel.resources(), outputs, move |contender, out| match contender {
            $crate::everyday::pair::Contender::Ours => kernel.launch($args, out),
            $crate::everyday::pair::Contender::Reference => reference.as_ref().map_err(Clone::clone)?.launch($args, out),
        }))
    }};
    (@load $setup:ident, $name:ident, $shape:expr) => {{
        let (kernel, (blocks, threads)) = ($setup.cuda.capture_once((), $crate::everyday::pair::THREADS, super::$name)?, $shape);
        // SAFETY: each reference kernel has the signature of our kernel of the same name, and stays within
        // its operands for the grid and the sizes that are given here. Only this pair can launch it.
        let reference = unsafe { $setup.references().threads(threads).load($setup.cuda, stringify!($name)) };
        // If the reference kernel does not load, only its own launches fail.
        let reference = reference.map(|reference| $crate::everyday::pair::with_signature_of(&kernel, reference).with_blocks(blocks));
        (kernel, reference)
    }};
}
pub(super) use pair;

/// Lets rustc infer a reference kernel's signature from our kernel's.
pub fn with_signature_of<S>(_: &Kernel<S>, reference: ForeignKernel<S>) -> ForeignKernel<S> {
    reference
}

#[derive(Clone, Copy)]
pub enum Contender {
    Ours,
    Reference,
}

/// Our kernel and its reference kernel, ready to launch. They share their inputs, and each has its own
/// output.
pub struct KernelPair {
    /// The registers and spills of our kernel.
    pub resources: Option<Resources>,
    /// The length of each output.
    pub len: usize,
    launches: Box<dyn Launches>,
}

impl KernelPair {
    /// Makes a pair from our output and then the reference kernel's. `launch` queues one contender on its
    /// output.
    pub fn new<T: OutputElement>(
        resources: Option<Resources>,
        outputs: [CUDAVector<T>; 2],
        launch: impl Fn(Contender, &mut CUDAVector<T>) -> Result<()> + 'static,
    ) -> KernelPair {
        KernelPair { resources, len: outputs[0].len(), launches: Box::new(Typed { outputs, launch }) }
    }

    /// Queues one launch.
    pub fn launch(&mut self, contender: Contender) -> Result<()> {
        self.launches.launch(contender)
    }

    /// Launches both kernels, compares their results, and returns their profiles with ours first.
    #[allow(dead_code, reason = "the benchmark saves our figures in between")]
    pub fn check(&mut self, cuda: &Cuda) -> anyhow::Result<[Profile; 2]> {
        let ours = cuda.profile(|| self.launch(Contender::Ours))?.1;
        Ok([ours, self.check_reference(cuda)?])
    }

    /// Launches the reference kernel, compares its result with ours, and returns its profile. Our kernel must
    /// have been launched exactly once, since some kernels work in place.
    pub fn check_reference(&mut self, cuda: &Cuda) -> anyhow::Result<Profile> {
        let reference = cuda.profile(|| self.launch(Contender::Reference))?.1;
        self.launches.compare().map(|()| reference)
    }
}

/// Erases the type parameters of [`Typed`].
trait Launches {
    fn launch(&mut self, contender: Contender) -> Result<()>;

    fn compare(&self) -> anyhow::Result<()>;
}

struct Typed<T, F> {
    outputs: [CUDAVector<T>; 2],
    launch: F,
}

impl<T: OutputElement, F: Fn(Contender, &mut CUDAVector<T>) -> Result<()>> Launches for Typed<T, F> {
    fn launch(&mut self, contender: Contender) -> Result<()> {
        (self.launch)(contender, &mut self.outputs[contender as usize])
    }

    fn compare(&self) -> anyhow::Result<()> {
        let (ours, reference) = (self.outputs[0].copy_out()?, self.outputs[1].copy_out()?);
        ensure!(
            reference.iter().any(|x| *x != reference[0]),
            "the reference kernel's results are all alike, so they prove nothing"
        );
        match ours.iter().zip(&reference).position(|(ours, reference)| !ours.agrees_with(*reference)) {
            Some(at) => {
                bail!("element {at} is {:?}, and the reference kernel's is {:?}", ours[at], reference[at])
            }
            None => Ok(()),
        }
    }
}

/// An element of an output, which can be compared with the reference kernel's.
pub trait OutputElement: Element + Debug + PartialEq {
    fn agrees_with(self, reference: Self) -> bool {
        self == reference
    }
}

impl OutputElement for u8 {}

impl OutputElement for u32 {}

/// A reference kernel fuses multiplications with additions, and adds in another order. The tolerance is two
/// units in the last place of an `f16`.
impl OutputElement for f32 {
    fn agrees_with(self, reference: f32) -> bool {
        (self - reference).abs() <= 2e-3 * reference.abs() + 1e-5
    }
}

impl OutputElement for f16 {
    fn agrees_with(self, reference: f16) -> bool {
        self.to_f32().agrees_with(reference.to_f32())
    }
}

impl<T: OutputElement, const N: usize> OutputElement for [T; N] {
    fn agrees_with(self, reference: Self) -> bool {
        self.into_iter().zip(reference).all(|(ours, reference)| ours.agrees_with(reference))
    }
}

//! A kernel and its twin, loaded on one device with the same inputs.

use std::fmt::Debug;

use anyhow::{bail, ensure};
use pitchstone::Result;
use pitchstone::interop::{Foreign, ForeignKernel};
use pitchstone::prelude::*;

/// The threads in each block of all our kernels.
pub const THREADS: u32 = 256;

#[derive(Clone, Copy)]
pub enum Scale {
    /// Small enough to count on the simulator in about a second.
    Counted,
    /// Large enough to fill an H100's multiprocessors, and to overflow its 50 MB of L2 cache if memory is the limit.
    #[allow(dead_code, reason = "the tests never time")]
    Timed,
}

/// What is needed to set up a race.
pub struct Track<'a> {
    pub cuda: &'a Cuda,
    twins: &'a [u8],
    scale: Scale,
}

impl<'a> Track<'a> {
    pub fn new(cuda: &'a Cuda, twins: &'a [u8], scale: Scale) -> Track<'a> {
        Track { cuda, twins, scale }
    }

    /// The size for this scale.
    pub fn size<T>(&self, counted: T, timed: T) -> T {
        match self.scale {
            Scale::Counted => counted,
            Scale::Timed => timed,
        }
    }

    pub fn random<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        self.cuda.copy_in(&random_vec(len))
    }

    /// Random elements, each put through `convert`.
    pub fn converted<T: Element, U: Element>(
        &self,
        len: usize,
        convert: impl Fn(T) -> U,
    ) -> Result<CUDAVector<U>> {
        self.cuda.copy_in(&random_vec(len).into_iter().map(convert).collect::<Vec<_>>())
    }

    /// Random indices into an array of `below` elements.
    pub fn indices(&self, len: usize, below: usize) -> Result<CUDAVector<u32>> {
        self.converted(len, |x: u32| x % below as u32)
    }

    pub fn twins(&self) -> Foreign {
        Foreign::binary(self.twins)
    }
}

/// A twin's blocks and threads, with a thread for each of `len` items.
pub fn flat(len: usize) -> (usize, usize) {
    (len.div_ceil(256), 256)
}

/// A twin's blocks and threads, with a thread for each cell of each plane, in tiles of 8 rows and 32 columns.
pub fn tiled(rows: usize, cols: usize, planes: usize) -> ((usize, usize, usize), (usize, usize)) {
    ((cols.div_ceil(32), rows.div_ceil(8), planes), (32, 8))
}

/// `race!(track, kernel, (the twin's blocks, its threads), arguments)`, in a module just inside the kernel's.
///
/// With `in_place data,` before the arguments, the kernel has no output, and first takes a `Mutable` that starts as `data`.
macro_rules! race {
    ($track:ident, $name:ident, $shape:expr, in_place $data:expr, ($($arg:expr),*)) => {{
        let ((kernel, twin), data) = (race!(@load $track, $name, $shape), $data);
        let outputs = [$track.cuda.copy_in(&data)?, $track.cuda.copy_in(&data)?];
        Ok(Race::new(kernel.resources(), outputs, move |contender, out| match contender {
            $crate::everyday::race::Contender::Ours => kernel.exec((out, $($arg),*)),
            $crate::everyday::race::Contender::Twin => twin.as_ref().map_err(Clone::clone)?.exec((out, $($arg),*)),
        }))
    }};
    ($track:ident, $name:ident, $shape:expr, $args:expr) => {{
        let (kernel, twin) = race!(@load $track, $name, $shape);
        let len = kernel.call($args)?.len();
        let outputs = [$track.cuda.vector(len)?, $track.cuda.vector(len)?];
        Ok(Race::new(kernel.resources(), outputs, move |contender, out| match contender {
            $crate::everyday::race::Contender::Ours => kernel.launch($args, out),
            $crate::everyday::race::Contender::Twin => twin.as_ref().map_err(Clone::clone)?.launch($args, out),
        }))
    }};
    (@load $track:ident, $name:ident, $shape:expr) => {{
        let (kernel, (blocks, threads)) = ($track.cuda.capture_once((), $crate::everyday::race::THREADS, super::$name)?, $shape);
        // SAFETY: each twin has its kernel's signature, and stays within its operands for the grid and the sizes
        // that its race gives it. The race is all that can launch it.
        let twin = unsafe { $track.twins().threads(threads).load($track.cuda, stringify!($name)) };
        // A twin that does not load fails only its own launches.
        let twin = twin.map(|twin| $crate::everyday::race::with_signature_of(&kernel, twin).with_blocks(blocks));
        (kernel, twin)
    }};
}
pub(super) use race;

/// Lets rustc infer a twin's signature from its kernel's.
pub fn with_signature_of<S>(_: &Kernel<S>, twin: ForeignKernel<S>) -> ForeignKernel<S> {
    twin
}

#[derive(Clone, Copy)]
pub enum Contender {
    Ours,
    Twin,
}

pub struct Race {
    /// Those of our kernel.
    pub resources: Option<Resources>,
    /// The elements of each result.
    pub len: usize,
    launches: Box<dyn Launches>,
}

impl Race {
    /// `outputs` has ours and then the twin's, and `launch` queues one contender on its own.
    pub fn new<T: Outcome>(
        resources: Option<Resources>,
        outputs: [CUDAVector<T>; 2],
        launch: impl Fn(Contender, &mut CUDAVector<T>) -> Result<()> + 'static,
    ) -> Race {
        Race { resources, len: outputs[0].len(), launches: Box::new(Typed { outputs, launch }) }
    }

    /// Queues one launch.
    pub fn launch(&mut self, contender: Contender) -> Result<()> {
        self.launches.launch(contender)
    }

    /// Launches ours and then the twin, compares their results, and gives the profile of each.
    #[allow(dead_code, reason = "the benchmark saves our figures in between")]
    pub fn check(&mut self, cuda: &Cuda) -> anyhow::Result<[Profile; 2]> {
        let ours = cuda.profile(|| self.launch(Contender::Ours))?.1;
        Ok([ours, self.check_twin(cuda)?])
    }

    /// The second half of [`check`](Self::check), after one launch of ours.
    pub fn check_twin(&mut self, cuda: &Cuda) -> anyhow::Result<Profile> {
        let twin = cuda.profile(|| self.launch(Contender::Twin))?.1;
        self.launches.compare().map(|()| twin)
    }
}

/// [`Typed`] without its types.
trait Launches {
    fn launch(&mut self, contender: Contender) -> Result<()>;

    fn compare(&self) -> anyhow::Result<()>;
}

struct Typed<T, F> {
    outputs: [CUDAVector<T>; 2],
    launch: F,
}

impl<T: Outcome, F: Fn(Contender, &mut CUDAVector<T>) -> Result<()>> Launches for Typed<T, F> {
    fn launch(&mut self, contender: Contender) -> Result<()> {
        (self.launch)(contender, &mut self.outputs[contender as usize])
    }

    fn compare(&self) -> anyhow::Result<()> {
        let (ours, twin) = (self.outputs[0].copy_out()?, self.outputs[1].copy_out()?);
        ensure!(
            twin.iter().any(|x| *x != twin[0]),
            "the twin's results are all alike, so they prove nothing"
        );
        match ours.iter().zip(&twin).position(|(ours, twin)| !ours.agrees_with(*twin)) {
            Some(at) => bail!("element {at} is {:?}, and the twin's is {:?}", ours[at], twin[at]),
            None => Ok(()),
        }
    }
}

/// An element of a result.
pub trait Outcome: Element + Debug + PartialEq {
    fn agrees_with(self, twin: Self) -> bool {
        self == twin
    }
}

impl Outcome for u8 {}

impl Outcome for u32 {}

/// A twin fuses products with sums, and adds in another order. The tolerance is two units in the last place of an `f16`.
impl Outcome for f32 {
    fn agrees_with(self, twin: f32) -> bool {
        (self - twin).abs() <= 2e-3 * twin.abs() + 1e-5
    }
}

impl Outcome for f16 {
    fn agrees_with(self, twin: f16) -> bool {
        self.to_f32().agrees_with(twin.to_f32())
    }
}

impl<T: Outcome, const N: usize> Outcome for [T; N] {
    fn agrees_with(self, twin: Self) -> bool {
        self.into_iter().zip(twin).all(|(ours, twin)| ours.agrees_with(twin))
    }
}

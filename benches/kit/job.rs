//! Defines a *job*: one algorithm at one size, with its inputs, our code, its baselines and the expected
//! result.
//!
//! A *baseline* is another library's code for the job, such as CUB's. Our code and each baseline are the
//! job's *contenders*. Baselines have a C interface, so inputs and results are compared as bytes.

use std::rc::Rc;

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Input;

/// An element that can be converted to the bytes that a baseline reads or writes.
pub trait AsBytes: Element {
    fn bytes(xs: &[Self]) -> Vec<u8>;
}

macro_rules! as_bytes {
    ($($T:ty),*) => {$(
        impl AsBytes for $T {
            fn bytes(xs: &[$T]) -> Vec<u8> {
                bytemuck::cast_slice(xs).to_vec()
            }
        }
    )*};
}

as_bytes!(bool, u8, u32, u64, usize, f16, f32, f64, [u32; 2]);

impl AsBytes for () {
    fn bytes(_: &[()]) -> Vec<u8> {
        Vec::new()
    }
}

/// An argmin's or argmax's result is laid out as the index and then the value.
impl AsBytes for Option<(usize, f32)> {
    fn bytes(xs: &[Self]) -> Vec<u8> {
        xs.iter().flatten().flat_map(|(at, x)| [&at.to_le_bytes()[..], &x.to_le_bytes()].concat()).collect()
    }
}

/// A job's vectors on the device: the inputs `a` and `b`, the outputs `x` and `y`, and the `count` of
/// results. Most jobs use only some of them.
pub struct Vectors<A, B, X, Y> {
    pub a: CUDAVector<A>,
    pub b: CUDAVector<B>,
    pub x: CUDAVector<X>,
    pub y: CUDAVector<Y>,
    pub count: CUDAVector<usize>,
}

/// A contender's results: the bytes of both whole outputs, and the count, which is zero if the job has none.
pub type Outcome = ([Vec<u8>; 2], usize);

/// Our code for a job, together with its own copy of the data on the device.
pub trait Ours {
    fn queue(&mut self) -> Result<()>;
    fn outcome(&self) -> Result<Outcome>;
}

impl<A, B, X: AsBytes, Y: AsBytes, F: Fn(&mut Vectors<A, B, X, Y>) -> Result<()>> Ours
    for (Vectors<A, B, X, Y>, Rc<F>)
{
    fn queue(&mut self) -> Result<()> {
        (self.1)(&mut self.0)
    }

    fn outcome(&self) -> Result<Outcome> {
        let Vectors { x, y, count, .. } = &self.0;
        Ok(([X::bytes(&x.copy_out()?), Y::bytes(&y.copy_out()?)], count.copy_out()?[0]))
    }
}

/// Another library's code for a job, to compare ours with.
#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    /// A call of CUB, by the name of its function in the cudart stand-in's `cuda/rivals`.
    Cub(&'static str),
    /// A saxpy in CUDA C that uses `float4`.
    Float4,
    /// cuBLAS's product of square `f32` matrices with this side.
    Cublas(usize),
    /// cuBLAS's product of `f16` matrices with this `[m, n, k]`.
    CublasHalf([usize; 3]),
}

impl Baseline {
    pub fn name(self) -> &'static str {
        match self {
            Baseline::Cub(_) => "CUB",
            Baseline::Float4 => "float4 by hand",
            Baseline::Cublas(_) | Baseline::CublasHalf(_) => "cuBLAS",
        }
    }

    /// Returns the name of the baseline's function in `cuda/rivals`, or `None` for cuBLAS.
    pub fn function(self) -> Option<&'static str> {
        match self {
            Baseline::Cub(name) => Some(name),
            Baseline::Float4 => Some("float4_saxpy"),
            Baseline::Cublas(_) | Baseline::CublasHalf(_) => None,
        }
    }
}

type Upload = Box<dyn Fn(&Cuda) -> Result<Box<dyn Ours>>>;
type Validator = Box<dyn Fn(&[u8]) -> bool>;

pub struct Job {
    /// The number of elements that the figures are divided by.
    pub len: usize,
    pub inputs: [Input; 2],
    /// The size of each output, in bytes.
    pub output_bytes: [usize; 2],
    /// Copies the inputs to a device, and returns our code bound to those copies.
    pub upload: Upload,
    pub baselines: Vec<Baseline>,
    expected: Outcome,
    /// Checks the first output, for a job whose result need not equal the expected bytes exactly.
    validator: Option<Validator>,
}

impl Job {
    /// Makes a job whose outputs must equal `x` and `y`.
    pub fn new<A: AsBytes, B: AsBytes, X: AsBytes, Y: AsBytes>(
        inputs: (Vec<A>, Vec<B>),
        (x, y): (Vec<X>, Vec<Y>),
        ours: impl Fn(&mut Vectors<A, B, X, Y>) -> Result<()> + 'static,
    ) -> Job {
        let bytes = [X::bytes(&x), Y::bytes(&y)];
        Job::with_outputs(inputs, ([x.len(), y.len()], bytes.each_ref().map(Vec::len)), (bytes, 0), ours)
    }

    /// Makes a job that must also count its results, as a filter does. Its outputs are as long as its first
    /// input.
    pub fn counted<A: AsBytes, B: AsBytes, X: AsBytes, Y: AsBytes>(
        inputs: (Vec<A>, Vec<B>),
        (x, y): (Vec<X>, Vec<Y>),
        ours: impl Fn(&mut Vectors<A, B, X, Y>) -> Result<()> + 'static,
    ) -> Job {
        let len = inputs.0.len();
        let output_bytes = ([len; 2], [len * size_of::<X>(), len * size_of::<Y>()]);
        Job::with_outputs(inputs, output_bytes, ([X::bytes(&x), Y::bytes(&y)], x.len()), ours)
    }

    /// Makes a job with one input and one output.
    pub fn unary<A: AsBytes, X: AsBytes>(
        xs: Vec<A>,
        expected: Vec<X>,
        ours: impl Fn(&CUDAVector<A>, &mut CUDAVector<X>) -> Result<()> + 'static,
    ) -> Job {
        Job::new::<A, (), X, ()>((xs, vec![]), (expected, vec![]), move |v| ours(&v.a, &mut v.x))
    }

    fn with_outputs<A: AsBytes, B: AsBytes, X: AsBytes, Y: AsBytes>(
        (a, b): (Vec<A>, Vec<B>),
        (lens, output_bytes): ([usize; 2], [usize; 2]),
        expected: Outcome,
        ours: impl Fn(&mut Vectors<A, B, X, Y>) -> Result<()> + 'static,
    ) -> Job {
        let inputs =
            [Input { bytes: A::bytes(&a), len: a.len() }, Input { bytes: B::bytes(&b), len: b.len() }];
        let (len, ours) = (a.len(), Rc::new(ours));
        let upload: Upload = Box::new(move |cuda| {
            let (a, b, count) = (cuda.copy_in(&a)?, cuda.copy_in(&b)?, cuda.vector(1)?);
            Ok(Box::new((
                Vectors { a, b, x: cuda.vector(lens[0])?, y: cuda.vector(lens[1])?, count },
                ours.clone(),
            )))
        });
        Job { len, inputs, output_bytes, upload, baselines: Vec::new(), expected, validator: None }
    }

    /// Requires the job to report `count` results.
    pub fn with_count(mut self, count: usize) -> Job {
        self.expected.1 = count;
        self
    }

    /// Replaces the exact comparison of the first output, which holds `f32`s, with a predicate.
    pub fn validated_by(self, validator: impl Fn(&[f32]) -> bool + 'static) -> Job {
        self.validated_as(validator)
    }

    /// Replaces the exact comparison of the first output, which holds `X`s, with a predicate.
    pub fn validated_as<X: bytemuck::Pod>(self, validator: impl Fn(&[X]) -> bool + 'static) -> Job {
        Job {
            validator: Some(Box::new(move |bytes| validator(&bytemuck::pod_collect_to_vec(bytes)))),
            ..self
        }
    }

    pub fn is_right(&self, (outputs, count): &Outcome) -> bool {
        let agrees = |n: usize| outputs[n].starts_with(&self.expected.0[n]);
        *count == self.expected.1
            && agrees(1)
            && self.validator.as_ref().map_or_else(|| agrees(0), |validator| validator(&outputs[0]))
    }

    /// Returns the bytes of the inputs and the results, which is the least that any contender must move.
    pub fn least_bytes(&self) -> usize {
        self.inputs.iter().map(|input| &input.bytes).chain(&self.expected.0).map(Vec::len).sum()
    }
}

//! What a job is: its input, our code, its rivals, and what plain Rust says of a result.

use std::rc::Rc;

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Input;

/// An element that a rival can be given, or can give, as bytes.
pub trait Plain: Element {
    fn bytes(xs: &[Self]) -> Vec<u8>;
}

macro_rules! plain {
    ($($T:ty),*) => {$(
        impl Plain for $T {
            fn bytes(xs: &[$T]) -> Vec<u8> {
                bytemuck::cast_slice(xs).to_vec()
            }
        }
    )*};
}

plain!(bool, u8, u32, u64, usize, f16, f32, f64, [u32; 2]);

impl Plain for () {
    fn bytes(_: &[()]) -> Vec<u8> {
        Vec::new()
    }
}

/// The index and then the value.
impl Plain for Option<(usize, f32)> {
    fn bytes(xs: &[Self]) -> Vec<u8> {
        xs.iter().flatten().flat_map(|(at, x)| [&at.to_le_bytes()[..], &x.to_le_bytes()].concat()).collect()
    }
}

/// A job's vectors on the device: two inputs, two results, and how many elements those have. Most jobs use only some.
pub struct Vectors<A, B, X, Y> {
    pub a: CUDAVector<A>,
    pub b: CUDAVector<B>,
    pub x: CUDAVector<X>,
    pub y: CUDAVector<Y>,
    pub count: CUDAVector<usize>,
}

/// What a contender wrote: all the room for its results, and their count or zero.
pub type Outcome = ([Vec<u8>; 2], usize);

/// Our code for a job, with data of its own.
pub trait Ours {
    fn queue(&mut self) -> Result<()>;
    fn outcome(&self) -> Result<Outcome>;
}

impl<A, B, X: Plain, Y: Plain, F: Fn(&mut Vectors<A, B, X, Y>) -> Result<()>> Ours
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

#[derive(Clone, Copy, PartialEq)]
pub enum Rival {
    /// A function of `cuda/rivals`, by its name.
    Cub(&'static str),
    /// saxpy, written by hand.
    Float4,
    /// The product of square matrices with this side.
    Cublas(usize),
    /// The product of `f16` matrices with these rows, columns and depth.
    CublasHalf([usize; 3]),
}

impl Rival {
    pub fn name(self) -> &'static str {
        match self {
            Rival::Cub(_) => "CUB",
            Rival::Float4 => "float4 by hand",
            Rival::Cublas(_) | Rival::CublasHalf(_) => "cuBLAS",
        }
    }

    /// Its function in `cuda/rivals`.
    pub fn function(self) -> Option<&'static str> {
        match self {
            Rival::Cub(name) => Some(name),
            Rival::Float4 => Some("float4_saxpy"),
            Rival::Cublas(_) | Rival::CublasHalf(_) => None,
        }
    }
}

type Upload = Box<dyn Fn(&Cuda) -> Result<Box<dyn Ours>>>;
type Judge = Box<dyn Fn(&[u8]) -> bool>;

pub struct Job {
    /// The size that its figures are for.
    pub len: usize,
    pub inputs: [Input; 2],
    /// The bytes that each result has room for.
    pub room: [usize; 2],
    pub upload: Upload,
    pub rivals: Vec<Rival>,
    expected: Outcome,
    /// Judges the first result, where that need not have exactly the expected bytes.
    judge: Option<Judge>,
}

impl Job {
    /// A job whose results must be `x` and `y`.
    pub fn new<A: Plain, B: Plain, X: Plain, Y: Plain>(
        inputs: (Vec<A>, Vec<B>),
        (x, y): (Vec<X>, Vec<Y>),
        ours: impl Fn(&mut Vectors<A, B, X, Y>) -> Result<()> + 'static,
    ) -> Job {
        let bytes = [X::bytes(&x), Y::bytes(&y)];
        Job::with_room(inputs, ([x.len(), y.len()], bytes.each_ref().map(Vec::len)), (bytes, 0), ours)
    }

    /// A job that must also count its results, and has room for as many as it has elements.
    pub fn counted<A: Plain, B: Plain, X: Plain, Y: Plain>(
        inputs: (Vec<A>, Vec<B>),
        (x, y): (Vec<X>, Vec<Y>),
        ours: impl Fn(&mut Vectors<A, B, X, Y>) -> Result<()> + 'static,
    ) -> Job {
        let len = inputs.0.len();
        let room = ([len; 2], [len * size_of::<X>(), len * size_of::<Y>()]);
        Job::with_room(inputs, room, ([X::bytes(&x), Y::bytes(&y)], x.len()), ours)
    }

    /// A job from one vector to another.
    pub fn unary<A: Plain, X: Plain>(
        xs: Vec<A>,
        expected: Vec<X>,
        ours: impl Fn(&CUDAVector<A>, &mut CUDAVector<X>) -> Result<()> + 'static,
    ) -> Job {
        Job::new::<A, (), X, ()>((xs, vec![]), (expected, vec![]), move |v| ours(&v.a, &mut v.x))
    }

    fn with_room<A: Plain, B: Plain, X: Plain, Y: Plain>(
        (a, b): (Vec<A>, Vec<B>),
        (lens, room): ([usize; 2], [usize; 2]),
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
        Job { len, inputs, room, upload, rivals: Vec::new(), expected, judge: None }
    }

    /// The same job, which must also give this count.
    pub fn with_count(mut self, count: usize) -> Job {
        self.expected.1 = count;
        self
    }

    /// The same job, whose `f32` result need only satisfy `judge`.
    pub fn judged_by(self, judge: impl Fn(&[f32]) -> bool + 'static) -> Job {
        self.judged_as(judge)
    }

    /// The same, for a result of any type.
    pub fn judged_as<X: bytemuck::Pod>(self, judge: impl Fn(&[X]) -> bool + 'static) -> Job {
        Job { judge: Some(Box::new(move |bytes| judge(&bytemuck::pod_collect_to_vec(bytes)))), ..self }
    }

    pub fn is_right(&self, (outputs, count): &Outcome) -> bool {
        let agrees = |n: usize| outputs[n].starts_with(&self.expected.0[n]);
        *count == self.expected.1
            && agrees(1)
            && self.judge.as_ref().map_or_else(|| agrees(0), |judge| judge(&outputs[0]))
    }

    /// The bytes of its inputs and its results.
    pub fn least_bytes(&self) -> usize {
        self.inputs.iter().map(|input| &input.bytes).chain(&self.expected.0).map(Vec::len).sum()
    }
}

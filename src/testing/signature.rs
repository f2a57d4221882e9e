//! What each parameter and result of a kernel is to plain Rust, and how it gets to the device and back.
//!
//! Users cannot name these traits. Each `K` tells the kinds of parameter apart, since rustc will not assume that a
//! `Pull` is never an `Element`.

use std::any::TypeId;
use std::fmt::Debug;

use pitchstone_dsl::{Element, Mutable, Pull, Push};
use pitchstone_runtime::debugging::{Arg, Args, Signature};
use pitchstone_runtime::{
    CUDASlice, CUDASliceMut, CUDAVector, Cuda, Kernel, Sampler, Surface, Texel, Texture, Uniform,
};

use super::cases::Shape;
use super::compare::{Comparison, shown};
use super::image::Image;
use super::values::{Column, Ranges, Role};
use crate::Result;

/// How the kernel's result differs from plain Rust's, if it does.
type Difference = Result<Option<String>>;

/// What one launch is made with.
pub struct Trial<'a, S> {
    pub kernel: &'a Kernel<S>,
    pub shape: Shape,
    pub sampler: Sampler,
    pub comparison: Comparison,
}

/// An array that starts some way into a vector.
pub struct Placed<T>(CUDAVector<T>, usize);

impl<T: Element + Debug> Placed<T> {
    fn new(cuda: &Cuda, elements: &[T], offset: usize) -> Result<Placed<T>> {
        let mut placed = Placed::blank(cuda, elements.len(), offset)?;
        placed.slice_mut()?.copy_from(elements)?;
        Ok(placed)
    }

    /// One whose contents no kernel is likely to compute.
    fn blank(cuda: &Cuda, len: usize, offset: usize) -> Result<Placed<T>> {
        let stranger = T::__from_scalars(0, &mut |field| 0x5b5b_5b5b_5b5b_5b5b & field.ty.mask());
        Ok(Placed(cuda.filled(offset + len, stranger)?, offset))
    }

    fn slice_mut(&mut self) -> Result<CUDASliceMut<'_, T>> {
        self.0.slice_mut(self.1..)
    }

    fn difference(&self, name: &str, wanted: &[T], comparison: Comparison) -> Difference {
        Ok(comparison.difference(name, &self.0.peek(self.1..)?, wanted))
    }
}

/// A kernel's parameter.
#[diagnostic::on_unimplemented(
    message = "`check` cannot make an argument of type `{Self}`",
    note = "it makes elements, `Pull`s, `Mutable`s, `Uniform`s, `Texture`s and `Surface`s, whose elements must be `Debug`"
)]
pub trait Param<K>: Sized {
    type Owned: Clone + Debug + 'static;
    /// What plain Rust takes.
    type Lent<'a>;
    type Uploaded;
    /// What a launch takes.
    type Passed<'a>: Arg<Self>;

    fn column(ranges: &Ranges) -> Result<Column, String>;
    fn owned(column: &Column) -> Self::Owned;
    fn lend(owned: &mut Self::Owned) -> Self::Lent<'_>;
    fn upload(cuda: &Cuda, owned: &Self::Owned, offset: usize, _: Sampler) -> Result<Self::Uploaded>;
    fn pass(uploaded: &mut Self::Uploaded) -> Result<Self::Passed<'_>>;

    fn shown(owned: &Self::Owned) -> String {
        format!("{owned:?}")
    }

    /// Compares it after the launch, if a kernel can change it.
    fn difference(_: &Self::Uploaded, _wanted: &Self::Owned, _position: usize, _: Comparison) -> Difference {
        Ok(None)
    }
}

pub struct ByValue;
pub struct OnDevice;

macro_rules! one_element {
    () => {
        type Owned = T;
        type Lent<'a> = T;

        fn column(ranges: &Ranges) -> Result<Column, String> {
            let is_size = TypeId::of::<T>() == TypeId::of::<usize>();
            Column::of::<T>(if is_size { Role::Size } else { Role::Value }, ranges)
        }

        fn owned(column: &Column) -> T {
            column.elements()[0]
        }

        fn lend(owned: &mut T) -> T {
            *owned
        }
    };
}

macro_rules! many_elements {
    () => {
        type Owned = Vec<T>;
        type Uploaded = Placed<T>;

        fn column(ranges: &Ranges) -> Result<Column, String> {
            Column::of::<T>(Role::Array, ranges)
        }

        fn owned(column: &Column) -> Vec<T> {
            column.elements()
        }

        fn lend(owned: &mut Vec<T>) -> Self::Lent<'_> {
            owned
        }

        fn upload(cuda: &Cuda, owned: &Vec<T>, offset: usize, _: Sampler) -> Result<Placed<T>> {
            Placed::new(cuda, owned, offset)
        }

        fn shown(owned: &Vec<T>) -> String {
            shown(owned)
        }
    };
}

impl<T: Element + Debug> Param<ByValue> for T {
    one_element!();
    type Uploaded = T;
    type Passed<'a> = T;

    fn upload(_: &Cuda, owned: &T, _: usize, _: Sampler) -> Result<T> {
        Ok(*owned)
    }

    fn pass(uploaded: &mut T) -> Result<T> {
        Ok(*uploaded)
    }
}

impl<T: Element + Debug> Param<OnDevice> for Uniform<T> {
    one_element!();
    type Uploaded = Uniform<T>;
    type Passed<'a> = &'a Uniform<T>;

    fn upload(cuda: &Cuda, owned: &T, _: usize, _: Sampler) -> Result<Uniform<T>> {
        cuda.uniform(*owned)
    }

    fn pass(uploaded: &mut Uniform<T>) -> Result<&Uniform<T>> {
        Ok(uploaded)
    }
}

impl<T: Element + Debug> Param<OnDevice> for Pull<T> {
    many_elements!();
    type Lent<'a> = &'a [T];
    type Passed<'a> = CUDASlice<'a, T>;

    fn pass(Placed(vector, offset): &mut Placed<T>) -> Result<CUDASlice<'_, T>> {
        vector.slice(*offset..)
    }
}

impl<T: Element + Debug> Param<OnDevice> for Mutable<T> {
    many_elements!();
    type Lent<'a> = &'a mut [T];
    type Passed<'a> = CUDASliceMut<'a, T>;

    fn pass(uploaded: &mut Placed<T>) -> Result<CUDASliceMut<'_, T>> {
        uploaded.slice_mut()
    }

    fn difference(got: &Placed<T>, wanted: &Vec<T>, position: usize, comparison: Comparison) -> Difference {
        got.difference(&format!("argument {}", position + 1), wanted, comparison)
    }
}

macro_rules! image {
    () => {
        type Owned = Image<T>;
        type Uploaded = Texture<T>;

        fn column(ranges: &Ranges) -> Result<Column, String> {
            Ok(Column { least: 1, ..Column::of::<T>(Role::Array, ranges)? })
        }

        fn owned(column: &Column) -> Image<T> {
            Image::of(column.elements())
        }

        fn lend(owned: &mut Image<T>) -> Self::Lent<'_> {
            owned
        }

        fn upload(cuda: &Cuda, owned: &Image<T>, _: usize, sampler: Sampler) -> Result<Texture<T>> {
            cuda.texture_2d(owned.width, owned.height, &owned.texels, sampler)
        }

        fn pass(uploaded: &mut Texture<T>) -> Result<Self::Passed<'_>> {
            Ok(uploaded)
        }

        fn shown(owned: &Image<T>) -> String {
            format!("{} x {}, {}", owned.width, owned.height, shown(&owned.texels))
        }
    };
}

impl<T: Texel + Debug> Param<OnDevice> for Texture<T> {
    image!();
    type Lent<'a> = &'a Image<T>;
    type Passed<'a> = &'a Texture<T>;
}

impl<T: Texel + Debug> Param<OnDevice> for Surface<T> {
    image!();
    type Lent<'a> = &'a mut Image<T>;
    type Passed<'a> = &'a mut Texture<T>;

    fn difference(
        got: &Texture<T>,
        wanted: &Image<T>,
        position: usize,
        comparison: Comparison,
    ) -> Difference {
        let in_order = Comparison { in_any_order: false, ..comparison };
        Ok(in_order.difference(&format!("argument {}", position + 1), &got.copy_out()?, &wanted.texels))
    }
}

/// What a kernel returns.
#[diagnostic::on_unimplemented(message = "`check` cannot compare a `{Self}`; its elements must be `Debug`")]
pub trait Results: Sized {
    /// What plain Rust returns.
    type Host;

    /// Launches, waits and compares.
    fn launch<S: Signature<Output = Self>>(
        trial: &Trial<'_, S>,
        args: impl Args<S::Params>,
        wanted: &Self::Host,
    ) -> Difference;
}

/// The position of the first output, for [`Shape::offset`].
const OUTPUTS: usize = 12;

/// Calls a method of the kernel, with the trial's block count.
macro_rules! launch {
    ($trial:ident.$method:ident($($argument:expr),*)) => {
        match $trial.shape.blocks {
            Some(blocks) => $trial.kernel.with_blocks(blocks).$method($($argument),*),
            None => $trial.kernel.$method($($argument),*),
        }
    };
}

impl Results for () {
    type Host = ();

    fn launch<S: Signature<Output = ()>>(
        trial: &Trial<'_, S>,
        args: impl Args<S::Params>,
        _: &(),
    ) -> Difference {
        launch!(trial.exec(args))?;
        trial.kernel.cuda().sync().map(|()| None)
    }
}

/// `$pack` is the way in which a value for each output is put together.
macro_rules! results {
    ($pack:ident $($T:ident $out:ident $wanted:ident $i:literal $name:expr),*) => {
        impl<$($T: Element + Debug),*> Results for $pack!($(Push<$T>),*) {
            type Host = $pack!($(Vec<$T>),*);

            fn launch<S: Signature<Output = Self>>(
                trial: &Trial<'_, S>,
                args: impl Args<S::Params>,
                $pack!($($wanted),*): &Self::Host,
            ) -> Difference {
                let (cuda, shape) = (trial.kernel.cuda(), trial.shape);
                let ($($out,)*) = if shape.offsets == 0 {
                    let $pack!($($out),*) = launch!(trial.call(args))?;
                    ($(Placed($out, 0),)*)
                } else {
                    $(let mut $out = Placed::blank(cuda, $wanted.len(), shape.offset(OUTPUTS + $i))?;)*
                    launch!(trial.launch(args, $pack!($($out.slice_mut()?),*)))?;
                    ($($out,)*)
                };
                cuda.sync()?;
                Ok(None$(.or($out.difference($name, $wanted, trial.comparison)?))*)
            }
        }
    };
}

macro_rules! alone {
    ($($only:tt)*) => { $($only)* };
}

macro_rules! together {
    ($($all:tt)*) => { ($($all)*,) };
}

results!(alone T out wanted 0 "the output");

/// A kernel's signature, whose arguments can be made and whose results can be compared.
#[diagnostic::on_unimplemented(
    message = "`check` cannot test a kernel of type `{Self}`",
    note = "it makes up to 12 elements, `Pull`s, `Mutable`s, `Uniform`s, `Texture`s and `Surface`s, whose elements must be `Debug`"
)]
pub trait Testable<K>: Signature + Sized {
    /// A tuple, with each argument as the host owns it.
    type Inputs: Clone + Debug + 'static;
    /// What plain Rust returns.
    type Returned;

    fn columns(ranges: &Ranges) -> Result<Vec<Column>, String>;
    fn inputs(columns: &[Column]) -> Self::Inputs;
    fn shown(inputs: &Self::Inputs) -> Vec<String>;

    /// Launches on the inputs as they were `before` plain Rust ran, and compares with what that left and gave.
    fn launch(
        trial: &Trial<'_, Self>,
        before: &Self::Inputs,
        after: &(Self::Inputs, Self::Returned),
    ) -> Difference;
}

/// A signature for which the closure `F` can be the plain Rust.
pub trait Reference<F, K>: Testable<K> {
    fn call(reference: &mut F, inputs: &mut Self::Inputs) -> Self::Returned;
}

/// A signature whose inputs the closure `F` can change.
pub trait Prepares<F, K>: Testable<K> {
    fn prepare(step: &F, inputs: &mut Self::Inputs);
}

macro_rules! tuple {
    ($(($P:ident $K:ident $x:ident $y:ident $i:tt $name:literal))*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<R: Results, $($K, $P: Param<$K>),*> Testable<($($K,)*)> for fn($($P),*) -> R {
            type Inputs = ($($P::Owned,)*);
            type Returned = R::Host;

            fn columns(ranges: &Ranges) -> Result<Vec<Column>, String> {
                Ok(vec![$($P::column(ranges)?),*])
            }

            fn inputs(columns: &[Column]) -> Self::Inputs {
                ($($P::owned(&columns[$i]),)*)
            }

            fn shown(inputs: &Self::Inputs) -> Vec<String> {
                vec![$($P::shown(&inputs.$i)),*]
            }

            fn launch(
                trial: &Trial<'_, Self>,
                before: &Self::Inputs,
                (after, returned): &(Self::Inputs, R::Host),
            ) -> Difference {
                $(let mut $x = $P::upload(trial.kernel.cuda(), &before.$i, trial.shape.offset($i), trial.sampler)?;)*
                let found = R::launch(trial, ($($P::pass(&mut $x)?,)*), returned)?;
                Ok(found$(.or($P::difference(&$x, &after.$i, $i, trial.comparison)?))*)
            }
        }

        impl<F, R: Results, $($K, $P: Param<$K>),*> Reference<F, ($($K,)*)> for fn($($P),*) -> R
        where
            F: for<'a> FnMut($($P::Lent<'a>),*) -> R::Host,
        {
            fn call(reference: &mut F, ($($x,)*): &mut Self::Inputs) -> R::Host {
                reference($($P::lend($x)),*)
            }
        }

        impl<F, R: Results, $($K, $P: Param<$K>),*> Prepares<F, ($($K,)*)> for fn($($P),*) -> R
        where
            F: Fn($(&mut $P::Owned),*),
        {
            fn prepare(step: &F, ($($x,)*): &mut Self::Inputs) {
                step($($x),*)
            }
        }
    };
}

/// Implements the traits for every start of the list.
macro_rules! tuples {
    ([$($done:tt)*]) => {
        tuple!($($done)*);
    };
    ([$(($P:ident $K:ident $x:ident $y:ident $i:tt $name:literal))*]
     ($P2:ident $K2:ident $x2:ident $y2:ident $i2:tt $name2:literal) $($rest:tt)*) => {
        tuple!($(($P $K $x $y $i $name))*);
        results!(together $($P $x $y $i $name,)* $P2 $x2 $y2 $i2 $name2);
        tuples!([$(($P $K $x $y $i $name))* ($P2 $K2 $x2 $y2 $i2 $name2)] $($rest)*);
    };
}

tuples! {
    []
    (P1 K1 x1 y1 0 "output 1") (P2 K2 x2 y2 1 "output 2") (P3 K3 x3 y3 2 "output 3") (P4 K4 x4 y4 3 "output 4")
    (P5 K5 x5 y5 4 "output 5") (P6 K6 x6 y6 5 "output 6") (P7 K7 x7 y7 6 "output 7") (P8 K8 x8 y8 7 "output 8")
    (P9 K9 x9 y9 8 "output 9") (P10 K10 x10 y10 9 "output 10") (P11 K11 x11 y11 10 "output 11")
    (P12 K12 x12 y12 11 "output 12")
}

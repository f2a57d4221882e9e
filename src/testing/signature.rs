//! The traits that map a kernel's signature to the reference's, and move each argument to the device and
//! back.
//!
//! Users cannot name these traits. The marker parameter `K` keeps the implementations for elements and for
//! arrays from overlapping, since rustc will not assume that a `Pull` is never an `Element`.

use std::any::TypeId;
use std::fmt::Debug;

use pitchstone_dsl::{Element, Mutable, Pull, Push};
use pitchstone_runtime::debugging::{Arg, Args, Signature};
use pitchstone_runtime::{
    CUDASlice, CUDASliceMut, CUDAVector, Cuda, Kernel, Sampler, Surface, Texel, Texture, Uniform,
};

use super::cases::LaunchConfig;
use super::compare::{Comparison, display};
use super::image::Image;
use super::values::{Ranges, RawArg, Role};
use crate::Result;

/// The outcome of a comparison: an error from the device, a description of a difference, or `None` if the
/// results agree.
type Difference = Result<Option<String>>;

/// Everything that one launch needs apart from its inputs.
pub struct TestLaunch<'a, S> {
    pub kernel: &'a Kernel<S>,
    pub config: LaunchConfig,
    pub sampler: Sampler,
    pub comparison: Comparison,
}

/// A vector and an offset. The array under test starts at that offset, which misaligns it.
pub struct OffsetVector<T>(CUDAVector<T>, usize);

impl<T: Element + Debug> OffsetVector<T> {
    fn new(cuda: &Cuda, elements: &[T], offset: usize) -> Result<OffsetVector<T>> {
        let mut vector = OffsetVector::poisoned(cuda, elements.len(), offset)?;
        vector.slice_mut()?.copy_from(elements)?;
        Ok(vector)
    }

    /// Creates an array filled with a pattern that no kernel is likely to compute, so that an unwritten
    /// element shows.
    fn poisoned(cuda: &Cuda, len: usize, offset: usize) -> Result<OffsetVector<T>> {
        let sentinel = T::__from_scalars(0, &mut |field| 0x5b5b_5b5b_5b5b_5b5b & field.ty.mask());
        Ok(OffsetVector(cuda.filled(offset + len, sentinel)?, offset))
    }

    fn slice_mut(&mut self) -> Result<CUDASliceMut<'_, T>> {
        self.0.slice_mut(self.1..)
    }

    fn difference(&self, name: &str, expected: &[T], comparison: Comparison) -> Difference {
        Ok(comparison.difference(name, &self.0.peek(self.1..)?, expected))
    }
}

/// A type of kernel parameter that `check` can generate.
#[diagnostic::on_unimplemented(
    message = "`check` cannot make an argument of type `{Self}`",
    note = "it makes elements, `Pull`s, `Mutable`s, `Uniform`s, `Texture`s and `Surface`s, whose elements must be `Debug`"
)]
pub trait Param<K>: Sized {
    /// The argument as the host stores it.
    type Owned: Clone + Debug + 'static;
    /// The argument as the reference receives it.
    type Borrowed<'a>;
    /// The argument on the device.
    type Uploaded;
    /// The argument as a launch receives it.
    type Passed<'a>: Arg<Self>;

    /// Returns an empty [`RawArg`] for this parameter.
    fn raw_arg(ranges: &Ranges) -> Result<RawArg, String>;
    fn owned(raw_arg: &RawArg) -> Self::Owned;
    fn borrow(owned: &mut Self::Owned) -> Self::Borrowed<'_>;
    fn upload(cuda: &Cuda, owned: &Self::Owned, offset: usize, _: Sampler) -> Result<Self::Uploaded>;
    fn pass(uploaded: &mut Self::Uploaded) -> Result<Self::Passed<'_>>;

    fn display(owned: &Self::Owned) -> String {
        format!("{owned:?}")
    }

    /// Compares the argument after the launch with what the reference left in it. Only parameters that a
    /// kernel can write override this.
    fn difference(_: &Self::Uploaded, _wanted: &Self::Owned, _position: usize, _: Comparison) -> Difference {
        Ok(None)
    }
}

pub struct ByValue;
pub struct OnDevice;

macro_rules! one_element {
    () => {
        type Owned = T;
        type Borrowed<'a> = T;

        fn raw_arg(ranges: &Ranges) -> Result<RawArg, String> {
            let is_size = TypeId::of::<T>() == TypeId::of::<usize>();
            RawArg::of::<T>(if is_size { Role::Size } else { Role::Value }, ranges)
        }

        fn owned(raw_arg: &RawArg) -> T {
            raw_arg.elements()[0]
        }

        fn borrow(owned: &mut T) -> T {
            *owned
        }
    };
}

macro_rules! many_elements {
    () => {
        type Owned = Vec<T>;
        type Uploaded = OffsetVector<T>;

        fn raw_arg(ranges: &Ranges) -> Result<RawArg, String> {
            RawArg::of::<T>(Role::Array, ranges)
        }

        fn owned(raw_arg: &RawArg) -> Vec<T> {
            raw_arg.elements()
        }

        fn borrow(owned: &mut Vec<T>) -> Self::Borrowed<'_> {
            owned
        }

        fn upload(cuda: &Cuda, owned: &Vec<T>, offset: usize, _: Sampler) -> Result<OffsetVector<T>> {
            OffsetVector::new(cuda, owned, offset)
        }

        fn display(owned: &Vec<T>) -> String {
            display(owned)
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
    type Borrowed<'a> = &'a [T];
    type Passed<'a> = CUDASlice<'a, T>;

    fn pass(OffsetVector(vector, offset): &mut OffsetVector<T>) -> Result<CUDASlice<'_, T>> {
        vector.slice(*offset..)
    }
}

impl<T: Element + Debug> Param<OnDevice> for Mutable<T> {
    many_elements!();
    type Borrowed<'a> = &'a mut [T];
    type Passed<'a> = CUDASliceMut<'a, T>;

    fn pass(uploaded: &mut OffsetVector<T>) -> Result<CUDASliceMut<'_, T>> {
        uploaded.slice_mut()
    }

    fn difference(
        got: &OffsetVector<T>,
        expected: &Vec<T>,
        position: usize,
        comparison: Comparison,
    ) -> Difference {
        got.difference(&format!("argument {}", position + 1), expected, comparison)
    }
}

macro_rules! image {
    () => {
        type Owned = Image<T>;
        type Uploaded = Texture<T>;

        fn raw_arg(ranges: &Ranges) -> Result<RawArg, String> {
            Ok(RawArg { min_len: 1, ..RawArg::of::<T>(Role::Array, ranges)? })
        }

        fn owned(raw_arg: &RawArg) -> Image<T> {
            Image::of(raw_arg.elements())
        }

        fn borrow(owned: &mut Image<T>) -> Self::Borrowed<'_> {
            owned
        }

        fn upload(cuda: &Cuda, owned: &Image<T>, _: usize, sampler: Sampler) -> Result<Texture<T>> {
            cuda.texture_2d(owned.width, owned.height, &owned.texels, sampler)
        }

        fn pass(uploaded: &mut Texture<T>) -> Result<Self::Passed<'_>> {
            Ok(uploaded)
        }

        fn display(owned: &Image<T>) -> String {
            format!("{} x {}, {}", owned.width, owned.height, display(&owned.texels))
        }
    };
}

impl<T: Texel + Debug> Param<OnDevice> for Texture<T> {
    image!();
    type Borrowed<'a> = &'a Image<T>;
    type Passed<'a> = &'a Texture<T>;
}

impl<T: Texel + Debug> Param<OnDevice> for Surface<T> {
    image!();
    type Borrowed<'a> = &'a mut Image<T>;
    type Passed<'a> = &'a mut Texture<T>;

    fn difference(
        got: &Texture<T>,
        expected: &Image<T>,
        position: usize,
        comparison: Comparison,
    ) -> Difference {
        let in_order = Comparison { in_any_order: false, ..comparison };
        Ok(in_order.difference(&format!("argument {}", position + 1), &got.copy_out()?, &expected.texels))
    }
}

/// A kernel's return type: `()`, a `Push`, or a tuple of `Push`es.
#[diagnostic::on_unimplemented(message = "`check` cannot compare a `{Self}`; its elements must be `Debug`")]
pub trait Results: Sized {
    /// The reference's return type.
    type Host;

    /// Launches the kernel, waits for it, and compares its outputs with `expected`.
    fn launch<S: Signature<Output = Self>>(
        test: &TestLaunch<'_, S>,
        args: impl Args<S::Params>,
        expected: &Self::Host,
    ) -> Difference;
}

/// The position of the first output for [`LaunchConfig::offset`], after those of up to 12 arguments.
const OUTPUTS: usize = 12;

/// Calls a launching method of the kernel, with the block count of the launch configuration.
macro_rules! launch {
    ($test:ident.$method:ident($($argument:expr),*)) => {
        match $test.config.blocks {
            Some(blocks) => $test.kernel.with_blocks(blocks).$method($($argument),*),
            None => $test.kernel.$method($($argument),*),
        }
    };
}

impl Results for () {
    type Host = ();

    fn launch<S: Signature<Output = ()>>(
        test: &TestLaunch<'_, S>,
        args: impl Args<S::Params>,
        _: &(),
    ) -> Difference {
        launch!(test.exec(args))?;
        test.kernel.cuda().sync().map(|()| None)
    }
}

/// Implements [`Results`]. `$pack` is `alone` for a single output, and `together` for a tuple.
macro_rules! results {
    ($pack:ident $($T:ident $out:ident $expected:ident $i:literal $name:expr),*) => {
        impl<$($T: Element + Debug),*> Results for $pack!($(Push<$T>),*) {
            type Host = $pack!($(Vec<$T>),*);

            fn launch<S: Signature<Output = Self>>(
                test: &TestLaunch<'_, S>,
                args: impl Args<S::Params>,
                $pack!($($expected),*): &Self::Host,
            ) -> Difference {
                let (cuda, config) = (test.kernel.cuda(), test.config);
                let ($($out,)*) = if config.offsets == 0 {
                    let $pack!($($out),*) = launch!(test.call(args))?;
                    ($(OffsetVector($out, 0),)*)
                } else {
                    $(let mut $out = OffsetVector::poisoned(cuda, $expected.len(), config.offset(OUTPUTS + $i))?;)*
                    launch!(test.launch(args, $pack!($($out.slice_mut()?),*)))?;
                    ($($out,)*)
                };
                cuda.sync()?;
                Ok(None$(.or($out.difference($name, $expected, test.comparison)?))*)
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

results!(alone T out expected 0 "the output");

/// A kernel signature whose arguments `check` can generate, and whose results it can compare.
///
/// Use it as a bound, as with the traits in [`bounds`](crate::bounds). Make `K` a type parameter, which is always inferred.
#[diagnostic::on_unimplemented(
    message = "`check` cannot test a kernel of type `{Self}`",
    note = "it makes up to 12 elements, `Pull`s, `Mutable`s, `Uniform`s, `Texture`s and `Surface`s, whose elements must be `Debug`"
)]
pub trait Testable<K>: Signature + Sized {
    /// A tuple of the arguments, as the host stores them.
    type Inputs: Clone + Debug + 'static;
    /// The reference's return type.
    type Returned;

    #[doc(hidden)]
    fn raw_args(ranges: &Ranges) -> Result<Vec<RawArg>, String>;
    #[doc(hidden)]
    fn inputs(raw_args: &[RawArg]) -> Self::Inputs;
    #[doc(hidden)]
    fn display(inputs: &Self::Inputs) -> Vec<String>;

    /// Launches the kernel on `before`, the inputs as they were before the reference ran. Compares with
    /// `after`, which holds the inputs as the reference left them, and its result.
    #[doc(hidden)]
    fn launch(
        test: &TestLaunch<'_, Self>,
        before: &Self::Inputs,
        after: &(Self::Inputs, Self::Returned),
    ) -> Difference;
}

/// A signature for which the closure `F` can be the reference.
pub trait Reference<F, K>: Testable<K> {
    #[doc(hidden)]
    fn call(reference: &mut F, inputs: &mut Self::Inputs) -> Self::Returned;
}

/// A signature whose inputs the closure `F` can adjust, for `Check::prepare`.
pub trait Prepares<F, K>: Testable<K> {
    #[doc(hidden)]
    fn prepare(step: &F, inputs: &mut Self::Inputs);
}

macro_rules! tuple {
    ($(($P:ident $K:ident $x:ident $y:ident $i:tt $name:literal))*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<R: Results, $($K, $P: Param<$K>),*> Testable<($($K,)*)> for fn($($P),*) -> R {
            type Inputs = ($($P::Owned,)*);
            type Returned = R::Host;

            fn raw_args(ranges: &Ranges) -> Result<Vec<RawArg>, String> {
                Ok(vec![$($P::raw_arg(ranges)?),*])
            }

            fn inputs(raw_args: &[RawArg]) -> Self::Inputs {
                ($($P::owned(&raw_args[$i]),)*)
            }

            fn display(inputs: &Self::Inputs) -> Vec<String> {
                vec![$($P::display(&inputs.$i)),*]
            }

            fn launch(
                test: &TestLaunch<'_, Self>,
                before: &Self::Inputs,
                (after, returned): &(Self::Inputs, R::Host),
            ) -> Difference {
                $(let mut $x = $P::upload(test.kernel.cuda(), &before.$i, test.config.offset($i), test.sampler)?;)*
                let found = R::launch(test, ($($P::pass(&mut $x)?,)*), returned)?;
                Ok(found$(.or($P::difference(&$x, &after.$i, $i, test.comparison)?))*)
            }
        }

        impl<F, R: Results, $($K, $P: Param<$K>),*> Reference<F, ($($K,)*)> for fn($($P),*) -> R
        where
            F: for<'a> FnMut($($P::Borrowed<'a>),*) -> R::Host,
        {
            fn call(reference: &mut F, ($($x,)*): &mut Self::Inputs) -> R::Host {
                reference($($P::borrow($x)),*)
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

/// Implements the traits for every prefix of the list, and so for 0 to 12 parameters.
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

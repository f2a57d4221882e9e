//! The staged types of [`Uniform`] and [`Texture`]: the values that a kernel's body sees for those
//! parameters, whose methods record IR.
//!
//! The orphan rule forces these types to be in the same crate as their host types. The IR that they record is
//! built in `pitchstone_dsl::texture`.

use std::marker::PhantomData;

use pitchstone_dsl::__private::{blank, lit};
use pitchstone_dsl::texture::{Image, declare_uniform};
use pitchstone_dsl::{Element, Exp, Leaf, Parameter, Parts, Stage, Value};

use crate::{Texel, Texture, Uniform};

/// A [`Uniform<T>`] parameter, as a kernel's body sees it.
pub struct UniformExp<T: Element>(T::Exp, PhantomData<T>);

/// A [`Texture<T>`] parameter, as a kernel's body sees it.
pub struct TextureExp<T>(Image, PhantomData<T>);

/// Makes `$Staged<T>` the staged type of `$Host<T>`. `$declare` declares a kernel parameter of the type, and
/// `$blank` is a placeholder value.
macro_rules! staged_type {
    ($Host:ident, $Staged:ident<T: $Bound:ident>, $blank:expr, $declare:expr) => {
        impl<T: $Bound> Clone for $Staged<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: $Bound> Copy for $Staged<T> {}

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Stage for $Host<T> {
            type Exp = $Staged<T>;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Value for $Staged<T> {
            type Host = $Host<T>;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Parts for $Staged<T> {
            pitchstone_dsl::__written_as!($Host<T>);

            fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
                self.0.__leaves(f);
            }

            fn __blank() -> Self {
                $Staged($blank, PhantomData)
            }
        }

        impl<T: $Bound> Parameter for $Host<T> {
            #[track_caller]
            fn declare(arg: usize) -> $Staged<T> {
                $Staged($declare(arg), PhantomData)
            }
        }
    };
}

staged_type!(Uniform, UniformExp<T: Element>, blank(), declare_uniform::<T>);
staged_type!(Texture, TextureExp<T: Texel>, Image::blank(), Image::declare);

impl<T: Element> UniformExp<T> {
    /// Returns the value that the host last set before this launch.
    pub fn get(self) -> T::Exp {
        self.0
    }
}

impl<T: Texel> TextureExp<T> {
    /// Returns the number of texels in each row.
    pub fn width(self) -> Exp<usize> {
        self.0.width
    }

    /// Returns the number of rows.
    pub fn height(self) -> Exp<usize> {
        self.0.height
    }

    /// Samples the texture at a point, with its [`Sampler`](crate::Sampler). The point may lie outside the
    /// texture.
    #[track_caller]
    pub fn sample(self, x: Exp<f32>, y: Exp<f32>) -> <T::Sample as Stage>::Exp {
        self.0.sample::<T>(x, y)
    }

    /// Samples a texture of one row at `x`.
    #[track_caller]
    pub fn sample_1d(self, x: Exp<f32>) -> <T::Sample as Stage>::Exp {
        // This is the centre of the only row, whether or not coordinates are normalized.
        self.sample(x, lit(0.5))
    }
}

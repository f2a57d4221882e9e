//! What stands for a [`Uniform`] or a [`Texture`] inside a kernel.
//!
//! The orphan rule keeps these types beside their host types. All that they record is in `pitchstone_dsl::texture`.

use std::marker::PhantomData;

use pitchstone_dsl::__private::{blank, lit};
use pitchstone_dsl::texture::{Image, declare_uniform};
use pitchstone_dsl::{Element, Exp, Leaf, Parameter, Parts, Stage, Value};

use crate::{Texel, Texture, Uniform};

/// What a [`Uniform<T>`] is inside a kernel.
pub struct UniformExp<T: Element>(T::Exp, PhantomData<T>);

/// What a [`Texture<T>`] is inside a kernel.
pub struct TextureExp<T>(Image, PhantomData<T>);

/// Makes `$Twin<T>` what stands for a `$Host<T>`, with the parts that `$declare` gives it.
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
    /// The value that the host last set before this launch.
    pub fn get(self) -> T::Exp {
        self.0
    }
}

impl<T: Texel> TextureExp<T> {
    /// The texels in each row.
    pub fn width(self) -> Exp<usize> {
        self.0.width
    }

    /// How many rows it has.
    pub fn height(self) -> Exp<usize> {
        self.0.height
    }

    /// The value at a point, by the texture's [`Sampler`](crate::Sampler). Any point is allowed.
    #[track_caller]
    pub fn sample(self, x: Exp<f32>, y: Exp<f32>) -> <T::Sample as Stage>::Exp {
        self.0.sample::<T>(x, y)
    }

    /// The value at a point of a texture that has one row.
    #[track_caller]
    pub fn sample_1d(self, x: Exp<f32>) -> <T::Sample as Stage>::Exp {
        // This is the centre of the only row, whether or not coordinates are normalized.
        self.sample(x, lit(0.5))
    }
}

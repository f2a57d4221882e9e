//! Uniforms, textures and surfaces as a kernel sees them.

use std::marker::PhantomData;

use pitchstone_codegen::ir::{self, CheckKind, Op, Type};
use pitchstone_dsl::__private::{blank, lit, lt};
use pitchstone_dsl::recorder::{build, check, effect, fail, here};
use pitchstone_dsl::{Element, Exp, Leaf, Parameter, Pull, Stage, Value};

use crate::{Texel, Texture, Uniform};

/// What a [`Uniform<T>`] is inside a kernel.
pub struct UniformExp<T: Element>(T::Exp, PhantomData<T>);

/// What a [`Texture<T>`] is inside a kernel.
pub struct TextureExp<T>(Image, PhantomData<T>);

/// A kernel's parameter for writing to a [`Texture<T>`], which the host passes as `&mut texture` or `<:> texture`.
pub struct Surface<T>(Image, PhantomData<T>);

/// A texture or surface object, its width and its height.
type Image = (Exp<u64>, Exp<usize>, Exp<usize>);

/// Makes `$Twin<T>` what stands for a `$Host<T>`, with the parts that `$declare` gives it.
macro_rules! twin {
    ($Host:ident, $Twin:ident<T: $Bound:ident>, $declare:expr) => {
        impl<T: $Bound> Clone for $Twin<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: $Bound> Copy for $Twin<T> {}

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Stage for $Host<T> {
            type Exp = $Twin<T>;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Value for $Twin<T> {
            type Host = $Host<T>;

            fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
                self.0.__leaves(f);
            }

            fn __blank() -> Self {
                $Twin(blank(), PhantomData)
            }
        }

        impl<T: $Bound> Parameter for $Host<T> {
            #[track_caller]
            fn declare(arg: usize) -> $Twin<T> {
                $Twin($declare(arg), PhantomData)
            }
        }
    };
}

twin!(Uniform, UniformExp<T: Element>, load_uniform::<T>);
twin!(Texture, TextureExp<T: Texel>, <(u64, usize, usize)>::declare);
twin!(Surface, Surface<T: Texel>, <(u64, usize, usize)>::declare);

/// It is an array of one. Read at the start, its bounds check moves to the launch, and unused loads go.
#[track_caller]
fn load_uniform<T: Element>(arg: usize) -> T::Exp {
    Pull::<T>::declare(arg).first()
}

fn scalars(mut value: impl Value) -> Vec<ir::Value> {
    let mut scalars = Vec::new();
    value
        .__leaves(&mut |leaf| scalars.extend(if let Leaf::Scalar(word) = leaf { Some(*word) } else { None }));
    scalars
}

fn word(value: impl Value) -> ir::Value {
    scalars(value)[0]
}

/// The object of an image. One merged from several paths could be no object at all, which would end the context.
fn object((object, ..): Image) -> ir::Value {
    let object = word(object);
    let is_it = |param: &ir::Param| param.temp().map(ir::Value::from) == Some(object);
    if !build(|builder| builder.kernel.params.iter().any(is_it)) {
        fail("which texture this is depends on a run-time condition; use each texture in its own branch");
    }
    object
}

impl<T: Element> UniformExp<T> {
    /// The value that the host last set before this launch.
    pub fn get(self) -> T::Exp {
        self.0
    }
}

impl<T: Texel> TextureExp<T> {
    /// The texels in each row.
    pub fn width(self) -> Exp<usize> {
        self.0.1
    }

    /// How many rows it has.
    pub fn height(self) -> Exp<usize> {
        self.0.2
    }

    /// The value at a point, by the texture's [`Sampler`](crate::Sampler). Any point is allowed.
    #[track_caller]
    pub fn sample(self, x: Exp<f32>, y: Exp<f32>) -> <T::Sample as Stage>::Exp {
        here();
        let (texture, x, y) = (object(self.0), word(x), Some(word(y)));
        let (mut sample, mut to) = (blank::<<T::Sample as Stage>::Exp>(), smallvec::SmallVec::new());
        sample.__leaves(&mut |leaf| {
            if let Leaf::Scalar(channel) = leaf {
                let temp = build(|builder| builder.temp(channel.ty()));
                to.push(temp);
                *channel = temp.into();
            }
        });
        build(|builder| builder.push(Op::Sample { to, texture, x, y }));
        sample
    }

    /// The value at a point of a texture that has one row.
    #[track_caller]
    pub fn sample_1d(self, x: Exp<f32>) -> <T::Sample as Stage>::Exp {
        // This is the centre of the only row, whether or not coordinates are normalized.
        self.sample(x, lit(0.5))
    }
}

impl<T: Texel> Surface<T> {
    /// The texels in each row.
    pub fn width(self) -> Exp<usize> {
        self.0.1
    }

    /// How many rows it has.
    pub fn height(self) -> Exp<usize> {
        self.0.2
    }

    /// Replaces the texel in column `x` of row `y`. It panics if there is none.
    #[track_caller]
    pub fn write(self, x: Exp<usize>, y: Exp<usize>, texel: T::Exp) {
        here();
        effect();
        let inside = lt(x, self.width()) & lt(y, self.height());
        check(CheckKind::Bounds, inside, [x, y], "({0}, {1}) is outside the texture");
        let (surface, x, y, values, guard) =
            (object(self.0), word(x), word(y), scalars(texel).into(), word(inside));
        build(|builder| {
            let (x, y) = (builder.cast(x, Type::U32), Some(builder.cast(y, Type::U32)));
            builder.push(Op::StoreTexel { surface, x, y, values, guard });
        });
    }
}

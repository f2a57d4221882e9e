//! Textures, surfaces and uniforms as a kernel sees them.
//!
//! The runtime owns the host's `Texture` and `Uniform`, so it also declares the types that stand for them in a
//! kernel. Those only forward to this module.

mod surface;
mod texel;

use pitchstone_codegen::ir::{self, Op};
pub use surface::Surface;
pub use texel::Texel;

use crate::array::Pull;
use crate::capture::entry::Parameter;
use crate::capture::recorder::{build, fail, here};
use crate::value::element::{Element, layout};
use crate::value::number::Exp;
use crate::value::{Leaf, Parts, Staged, blank, from_leaves};

/// Adds the parameters of the `Uniform<T>` at position `arg`, and gives its value.
///
/// It is an array of one. Read at the start, its bounds check moves to the launch, and unused loads go.
#[track_caller]
pub fn declare_uniform<T: Element>(arg: usize) -> T::Exp {
    Pull::<T>::declare(arg).first()
}

/// A texture object or a surface object, with its size.
#[derive(Clone, Copy)]
pub struct Image {
    object: Exp<u64>,
    /// The texels in each row.
    pub width: Exp<usize>,
    /// How many rows it has.
    pub height: Exp<usize>,
}

impl Image {
    /// Adds the parameters of the image at position `arg`.
    pub fn declare(arg: usize) -> Image {
        let (object, width, height) = <(u64, usize, usize)>::declare(arg);
        Image { object, width, height }
    }

    /// An image for a path that never uses it, as [`Parts::__blank`] gives.
    pub fn blank() -> Image {
        Image { object: blank(), width: blank(), height: blank() }
    }

    /// Visits its scalars, as [`Parts::__leaves`] does.
    pub fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.object.__leaves(f);
        self.width.__leaves(f);
        self.height.__leaves(f);
    }

    /// The object, which must be a parameter. One merged from several paths could be no object at all, and using
    /// that would end the context.
    fn object(self) -> ir::Value {
        let object = self.object.word();
        let is_it = |param: &ir::Param| param.temp().map(ir::Value::from) == Some(object);
        if !build(|builder| builder.kernel.params.iter().any(is_it)) {
            fail("which texture this is depends on a run-time condition; use each texture in its own branch");
        }
        object
    }

    /// The value at a point of a texture of `T`s.
    #[track_caller]
    pub fn sample<T: Texel>(self, x: Exp<f32>, y: Exp<f32>) -> Staged<T::Sample> {
        here();
        let (texture, channels) = (self.object(), layout::<T::Sample>().fields);
        let to: Vec<ir::Temp> =
            build(|builder| channels.iter().map(|channel| builder.temp(channel.ty)).collect());
        build(|builder| {
            builder.push(Op::Sample { to: to[..].into(), texture, x: x.word(), y: Some(y.word()) })
        });
        from_leaves(to.into_iter().map(|temp| Leaf::Scalar(temp.into())))
    }
}

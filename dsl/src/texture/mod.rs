//! The kernel side of textures, surfaces and uniforms.
//!
//! The runtime crate defines the host's `Texture` and `Uniform`, so it must also define their staged types.
//! Those only forward to this module, which records the IR.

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

/// Declares the kernel parameters for the `Uniform<T>` at argument position `arg`, and returns its value.
///
/// A uniform is passed as an array of one element. That is read at the start of the kernel, so its bounds
/// check moves to the launch, and the loads of unused fields are removed.
#[track_caller]
pub fn declare_uniform<T: Element>(arg: usize) -> T::Exp {
    Pull::<T>::declare(arg).first()
}

/// A CUDA texture object or surface object in a kernel, with its size.
#[derive(Clone, Copy)]
pub struct Image {
    object: Exp<u64>,
    /// The number of texels in each row.
    pub width: Exp<usize>,
    /// The number of rows.
    pub height: Exp<usize>,
}

impl Image {
    /// Declares the kernel parameters for the image at argument position `arg`: its object, width and height.
    pub fn declare(arg: usize) -> Image {
        let (object, width, height) = <(u64, usize, usize)>::declare(arg);
        Image { object, width, height }
    }

    /// Returns a placeholder for a path that never uses the image. It implements [`Parts::__blank`].
    pub fn blank() -> Image {
        Image { object: blank(), width: blank(), height: blank() }
    }

    /// Calls `f` on each of the image's scalars. It implements [`Parts::__leaves`].
    pub fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.object.__leaves(f);
        self.width.__leaves(f);
        self.height.__leaves(f);
    }

    /// Returns the object's handle. Refuses the kernel unless that is directly a kernel parameter: a handle
    /// that was merged from several paths might be a placeholder, and using an invalid handle destroys the
    /// CUDA context.
    fn object(self) -> ir::Value {
        let object = self.object.word();
        let is_it = |param: &ir::Param| param.temp().map(ir::Value::from) == Some(object);
        if !build(|builder| builder.kernel.params.iter().any(is_it)) {
            fail("which texture this is depends on a run-time condition; use each texture in its own branch");
        }
        object
    }

    /// Samples a texture of `T`s at the coordinates `x` and `y`, like `tex2D`.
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

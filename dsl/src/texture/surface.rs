//! [`Surface`]: writing to a texture from a kernel.

use std::marker::PhantomData;

use pitchstone_codegen::ir::{CheckKind, Op, Type};

use super::{Image, Texel};
use crate::capture::entry::Parameter;
use crate::capture::recorder::{build, check, effect, here};
use crate::value::element::declared::{Operand, Passing, Taken};
use crate::value::number::{Exp, lt};
use crate::value::{Leaf, Parts, Stage, Value, words};

/// A kernel parameter through which the kernel writes to a `Texture<T>`. It cannot be read.
///
/// The host passes the texture as `&mut texture`, or as `<:> texture` in a launch macro.
pub struct Surface<T>(Image, PhantomData<T>);

impl<T: Texel> Clone for Surface<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Texel> Copy for Surface<T> {}

#[diagnostic::do_not_recommend]
impl<T: Texel> Stage for Surface<T> {
    type Exp = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Texel> Value for Surface<T> {
    type Host = Self;
}

#[diagnostic::do_not_recommend]
impl<T: Texel> Parts for Surface<T> {
    crate::__written_as!(Self);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.__leaves(f);
    }

    fn __blank() -> Self {
        Surface(Image::blank(), PhantomData)
    }
}

impl<T: Texel> Parameter for Surface<T> {
    fn declare(arg: usize) -> Self {
        Surface(Image::declare(arg), PhantomData)
    }
}

impl<T: Texel> Taken for Surface<T> {
    fn operand() -> Operand {
        Operand::of::<T>(Passing::Image)
    }
}

impl<T: Texel> Surface<T> {
    /// Returns the number of texels in each row.
    pub fn width(self) -> Exp<usize> {
        self.0.width
    }

    /// Returns the number of rows.
    pub fn height(self) -> Exp<usize> {
        self.0.height
    }

    /// Writes the texel in column `x` of row `y`. Panics if that is outside the texture.
    ///
    /// It works at any level, but capture fails in the closure of a view. Statements at the grid level run in
    /// no order, so two of them must not write the same texel; capture does not check that.
    #[track_caller]
    pub fn write(self, x: Exp<usize>, y: Exp<usize>, texel: T::Exp) {
        here();
        effect();
        // Unlike a `Mutable`, a surface is left out of the grid's conflict check. A kernel cannot read it, so
        // the only conflict is between two writes, and the check could not tell whether their texels differ.
        let inside = lt(x, self.width()) & lt(y, self.height());
        check(CheckKind::Bounds, inside, [x, y], "({0}, {1}) is outside the texture");
        let (surface, values) = (self.0.object(), words(texel).into_iter().collect());
        build(|builder| {
            let (x, y) = (builder.cast(x.word(), Type::U32), Some(builder.cast(y.word(), Type::U32)));
            builder.push(Op::StoreTexel { surface, x, y, values, guard: inside.word() });
        });
    }
}

//! The staged type of `FpCategory`, which a float's `classify` returns.

use std::num::FpCategory::{self, Infinite, Nan, Normal, Subnormal, Zero};

use pitchstone_codegen::ir::{Field, Scalar};

use crate::value::element::Element;
use crate::value::element::declared::Shape;
use crate::value::element::placement::{Extent, Placement};
use crate::value::number::{Equal, Exp};
use crate::value::{Leaf, Parts, Stage, Value};

const ALL: [FpCategory; 5] = [Nan, Infinite, Zero, Subnormal, Normal];

/// The staged type of `FpCategory`. It holds the variant's position in `ALL`.
#[derive(Clone, Copy)]
pub struct CategoryExp(Exp<u8>);

#[diagnostic::do_not_recommend]
impl Equal for CategoryExp {}

#[diagnostic::do_not_recommend]
impl Parts for CategoryExp {
    crate::__written_as!(FpCategory);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.__leaves(f);
    }

    fn __blank() -> Self {
        CategoryExp(Exp::default())
    }
}

#[diagnostic::do_not_recommend]
impl Value for CategoryExp {
    type Host = FpCategory;
}

#[diagnostic::do_not_recommend]
impl Stage for FpCategory {
    type Exp = CategoryExp;
}

#[diagnostic::do_not_recommend]
impl Element for FpCategory {
    const __EXTENT: Extent = Placement::in_order([u8::__EXTENT]).extent;

    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        (ALL.iter().take_while(|&other| other != self).count() as u8).__scalars(at, put);
    }

    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
        ALL[usize::from(u8::__from_scalars(at, get)) % ALL.len()]
    }

    fn __shape() -> Shape {
        Shape::record::<Self>(false, &[])
    }
}

//! The methods of `PartialEq`, `PartialOrd` and `Ord`.

use pitchstone_codegen::ir::CheckKind;

use super::Methods;
use crate::capture::recorder::here;
use crate::value::number::operators::require;
use crate::value::number::{Exp, Prim};

#[allow(clippy::should_implement_trait)]
impl<T: Prim> Methods<T> {
    methods! { PartialEq;
        fn eq(x, y: &Exp<T>) -> Exp<bool> { x.equals(*y) }
        fn ne(x, y: &Exp<T>) -> Exp<bool> { !x.equals(*y) }
    }

    methods! { PartialOrd;
        fn lt(x, y: &Exp<T>) -> Exp<bool> { x.below(*y) }
        fn le(x, y: &Exp<T>) -> Exp<bool> { x.at_most(*y) }
        fn gt(x, y: &Exp<T>) -> Exp<bool> { y.below(x) }
        fn ge(x, y: &Exp<T>) -> Exp<bool> { y.at_most(x) }
    }
}

macro_rules! clamp {
    ($($T:ident)*) => {$(
        impl Methods<$T> {
            methods! { Ord;
                fn clamp(x, min: Exp<$T>, max: Exp<$T>) -> Exp<$T> {
                    here();
                    require(CheckKind::Domain, min.at_most(max), "`clamp` needs min <= max");
                    x.max(min).min(max)
                }
            }
        }
    )*};
}

clamp!(bool char);

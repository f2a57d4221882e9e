//! The methods of `PartialEq`, `PartialOrd` and `Ord` on numbers, and `then` and `then_some` on `bool`.

use pitchstone_codegen::ir::CheckKind;

use super::Methods;
use crate::capture::recorder::here;
use crate::control::provided;
use crate::value::Parts;
use crate::value::enums::{OptionExp, OrderingExp};
use crate::value::number::operators::require;
use crate::value::number::{Exp, Float, Prim, partial_cmp, total_cmp};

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
        fn partial_cmp(x, y: &Exp<T>) -> OptionExp<OrderingExp> { partial_cmp(x, *y) }
    }
}

#[allow(clippy::should_implement_trait)]
impl<T: Prim + Ord> Methods<T> {
    methods! { Ord; fn cmp(x, y: &Exp<T>) -> OrderingExp { total_cmp(x, *y) } }
}

impl<T: Float> Methods<T> {
    methods! { f32; fn total_cmp(x, y: &Exp<T>) -> OrderingExp { total_cmp(x, *y) } }
}

impl Methods<bool> {
    /// Returns `Some(value)` if this is true, and otherwise `None`, like [`bool::then_some`].
    pub fn then_some<V>(self, value: V) -> OptionExp<V> {
        OptionExp::when(Exp(self), value)
    }

    /// Returns `Some(f())` if this is true, and otherwise `None` without running `f`, like [`bool::then`].
    pub fn then<V: Parts>(self, f: impl FnOnce() -> V) -> OptionExp<V> {
        self.then_some(provided(Exp(self), f))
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

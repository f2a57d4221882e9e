//! Integer expressions and conditions, and the operators that build them.

use std::ops;

use crate::dice::leak;

/// The number of scalar kernel arguments. They are the first variables.
pub const ARGS: usize = 6;
pub const VARS: usize = 16;

pub const NAMES: [&str; VARS] =
    ["n", "k", "c", "d", "p", "q", "r", "s", "i", "j", "l", "t", "u", "acc", "xs.len()", "ys.len()"];

// The kernel's scalar arguments.
pub const N: Expr = Expr::Var(0);
pub const K: Expr = Expr::Var(1);
pub const C: Expr = Expr::Var(2);
pub const D: Expr = Expr::Var(3);
pub const P: Expr = Expr::Var(4);
pub const Q: Expr = Expr::Var(5);
// The item's row and column.
pub const R: Expr = Expr::Var(6);
pub const S: Expr = Expr::Var(7);
// Loop counters.
pub const I: Expr = Expr::Var(8);
pub const J: Expr = Expr::Var(9);
pub const L: Expr = Expr::Var(10);
// Temporaries, which `Stmt::Let` and `Stmt::Read` bind.
pub const T: Expr = Expr::Var(11);
pub const U: Expr = Expr::Var(12);
/// The item's running result. It is the only variable that statements assign.
pub const ACC: Expr = Expr::Var(13);
pub const XS_LEN: Expr = Expr::Var(14);
pub const YS_LEN: Expr = Expr::Var(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ty {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    Usize,
    Isize,
}

pub const TYPES: [Ty; 10] =
    [Ty::U8, Ty::I8, Ty::U16, Ty::I16, Ty::U32, Ty::I32, Ty::U64, Ty::I64, Ty::Usize, Ty::Isize];

#[derive(Clone, Copy, PartialEq)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Min,
    Max,
    SaturatingAdd,
    SaturatingSub,
    SaturatingMul,
}

/// An integer expression. It has no type of its own: it is evaluated in the type that its context requires,
/// which is `usize` by default. Every variable and constant in it is first cast to that type.
#[derive(Clone, Copy, PartialEq)]
pub enum Expr {
    Var(usize),
    Const(u64),
    Binary(Op, &'static Expr, &'static Expr),
    /// Evaluates the inner expression in the given type, and casts the result to the context's type.
    In(Ty, &'static Expr),
    If(&'static Cond, &'static Expr, &'static Expr),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cond {
    Compare(Relation, Ty, Expr, Expr),
    And(&'static Cond, &'static Cond),
    Or(&'static Cond, &'static Cond),
    Not(&'static Cond),
}

pub fn lit(value: u64) -> Expr {
    Expr::Const(value)
}

impl From<u64> for Expr {
    fn from(value: u64) -> Expr {
        lit(value)
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $op:ident),*) => {$(
        impl<Right: Into<Expr>> ops::$Trait<Right> for Expr {
            type Output = Expr;

            fn $method(self, right: Right) -> Expr {
                self.with(Op::$op, right)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And, BitXor bitxor Xor);

macro_rules! relations {
    ($($method:ident $relation:ident),*) => {$(
        pub fn $method(self, right: impl Into<Expr>) -> Cond {
            Cond::Compare(Relation::$relation, Ty::Usize, self, right.into())
        }
    )*};
}

impl Expr {
    relations!(lt Lt, le Le, gt Gt, ge Ge, equals Eq, differs Ne);

    pub fn with(self, op: Op, right: impl Into<Expr>) -> Expr {
        Expr::Binary(op, leak(self), leak(right.into()))
    }

    pub fn min(self, right: impl Into<Expr>) -> Expr {
        self.with(Op::Min, right)
    }

    pub fn computed_in(self, ty: Ty) -> Expr {
        Expr::In(ty, leak(self))
    }

    /// Returns the number of this variable. Panics if the expression is not a variable.
    pub fn number(self) -> usize {
        let Expr::Var(number) = self else { panic!("{self:?} is not a variable") };
        number
    }
}

impl Cond {
    pub fn and(self, other: Cond) -> Cond {
        Cond::And(leak(self), leak(other))
    }

    pub fn or(self, other: Cond) -> Cond {
        Cond::Or(leak(self), leak(other))
    }

    pub fn negated(self) -> Cond {
        Cond::Not(leak(self))
    }

    pub fn choose(self, then: Expr, otherwise: Expr) -> Expr {
        Expr::If(leak(self), leak(then), leak(otherwise))
    }

    /// Returns this condition with every comparison evaluated in `ty`.
    pub fn computed_in(self, ty: Ty) -> Cond {
        match self {
            Cond::Compare(relation, _, a, b) => Cond::Compare(relation, ty, a, b),
            Cond::And(a, b) => a.computed_in(ty).and(b.computed_in(ty)),
            Cond::Or(a, b) => a.computed_in(ty).or(b.computed_in(ty)),
            Cond::Not(a) => a.computed_in(ty).negated(),
        }
    }
}

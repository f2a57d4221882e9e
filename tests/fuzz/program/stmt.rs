//! Statements, and the programs that run them once for each item.

use super::execute::{on_device, on_host};
use super::{Cond, Expr, T, Ty};
use crate::case::Case;
use crate::dice::leak;

/// An array that a statement can access. `xs` and `cells` hold `u32`s, and `ys` holds `i32`s.
#[derive(Clone, Copy, PartialEq)]
pub enum Array {
    Xs,
    Ys,
    Cells,
    // The item's local arrays, of `u8`, `u16`, `u32` and `u64`.
    Bytes,
    Halves,
    Words,
    Longs,
}

pub const LOCALS: [Array; 4] = [Array::Bytes, Array::Halves, Array::Words, Array::Longs];

#[derive(Clone, Copy)]
pub enum Stmt {
    Nothing,
    Then(&'static Stmt, &'static Stmt),
    /// Hashes a value into `acc`.
    Mix(Expr),
    /// Replaces `acc`.
    Set(Expr),
    /// `Let(var, value, body)` runs `body` with `var` bound to `value`.
    Let(Expr, Expr, &'static Stmt),
    /// `Read(var, array, index, body)` runs `body` with `var` bound to `array[index]`.
    Read(Expr, Array, Expr, &'static Stmt),
    /// `Write(array, index, value)` assigns `array[index] = value`.
    Write(Array, Expr, Expr),
    /// `AtomicAdd(index, value)` calls `cells.atomic_add(index, value)`.
    AtomicAdd(Expr, Expr),
    Assert(Cond),
    If(Cond, &'static Stmt, &'static Stmt),
    For(&'static Loop),
    /// `Each(var, count, body)` runs `body` in parallel for each `var` below `count`. Every instance has its
    /// own copy of `acc`, which is then discarded.
    Each(Expr, Expr, &'static Stmt),
    /// `Sum(var, count, body)` runs a `body` that writes no array in parallel for each `var` below `count`,
    /// and hashes the sum of the resulting `acc`s into `acc`.
    Sum(Expr, Expr, &'static Stmt),
}

/// How a loop's counter goes from `from` to `to`.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Up,
    Inclusive,
    Rev,
    StepBy(Expr),
    StepByRev(Expr),
    /// `while i < to`, with a step that may wrap.
    While(Expr),
}

#[derive(Clone, Copy)]
pub enum Exit {
    Never,
    Break(Cond),
    Continue(Cond),
}

#[derive(Clone, Copy)]
pub struct Loop {
    pub counter: Expr,
    pub ty: Ty,
    pub from: Expr,
    pub to: Expr,
    pub form: Form,
    /// The first part of the body. `exit` runs next, and then `rest`.
    pub first: Stmt,
    pub exit: Exit,
    pub rest: Stmt,
}

/// The items of a program's parallel loop. Each item has a row `r`, and a column `s` that is zero in one
/// dimension.
#[derive(Clone, Copy, Debug)]
pub enum Items {
    Indices(Expr),
    /// `len` consecutive indices from `start`, which may be huge.
    Window {
        start: Expr,
        len: Expr,
    },
    Indices2d(Expr, Expr),
    /// The items of `Indices2d`, but built as an array of rows and then flattened.
    Nested(Expr, Expr),
}

/// The unit of execution that runs one item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    /// The item runs in the closure of a `map`, so it cannot write to `cells`.
    View,
    Thread,
    Warp,
    Block,
}

/// A parallel loop that runs `body` for each item. The output holds each item's final `acc`.
pub struct Program {
    pub items: Items,
    pub level: Level,
    /// The lengths of the [`LOCALS`].
    pub locals: [usize; 4],
    pub body: Stmt,
}

impl Program {
    pub fn new(items: Items, level: Level, body: Stmt) -> Program {
        Program { items, level, locals: [0; 4], body }
    }

    /// Returns a case, with no trials yet, whose scalar arguments have the type `args`.
    pub fn case(self, args: Ty, threads: usize) -> Case {
        macro_rules! by_type {
            ($($ty:ident $A:ident)*) => {
                match args {
                    $(Ty::$ty => Case::new(leak(self), threads, on_device::top::<$A>, on_host::top::<$A>),)*
                }
            };
        }
        by_type!(U8 u8 I8 i8 U16 u16 I16 i16 U32 u32 I32 i32 U64 u64 I64 i64 Usize usize Isize isize)
    }
}

impl Stmt {
    pub fn then(self, next: Stmt) -> Stmt {
        match (self, next) {
            (Stmt::Nothing, only) | (only, Stmt::Nothing) => only,
            _ => Stmt::Then(leak(self), leak(next)),
        }
    }

    pub fn only_if(self, cond: Cond) -> Stmt {
        Stmt::If(cond, leak(self), &Stmt::Nothing)
    }

    /// Returns a statement that binds `var` to `array[index]`, and then runs `self`.
    pub fn reading(self, var: Expr, array: Array, index: Expr) -> Stmt {
        Stmt::Read(var, array, index, leak(self))
    }

    /// Returns a statement that hashes `array[index]` into `acc`.
    pub fn mix_in(array: Array, index: Expr) -> Stmt {
        Stmt::Mix(T).reading(T, array, index)
    }
}

impl FromIterator<Stmt> for Stmt {
    fn from_iter<I: IntoIterator<Item = Stmt>>(stmts: I) -> Stmt {
        stmts.into_iter().fold(Stmt::Nothing, Stmt::then)
    }
}

impl Loop {
    /// Returns the loop `for counter in from..to { body }`.
    pub fn new(counter: Expr, ty: Ty, from: Expr, to: Expr, body: Stmt) -> Loop {
        Loop { counter, ty, from, to, form: Form::Up, first: body, exit: Exit::Never, rest: Stmt::Nothing }
    }

    pub fn stmt(self) -> Stmt {
        Stmt::For(leak(self))
    }
}

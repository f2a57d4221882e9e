//! The `addresses` pass: rewrites each index into the form that is cheapest to turn into an address. It does
//! address-mode selection and strength reduction.
//!
//! An index's constant term moves into the instruction's byte offset, so that neighbouring accesses share one
//! address register. The rest is computed in 32 bits if the array is small:
//!
//! ```text
//! // before                   // after
//! %i: u64 = cast %thread      %x: u32 = load @xs[%thread]+4
//! %1: u64 = add %i, 1
//! %x: u32 = load @xs[%1]
//! ```
//!
//! In an innermost loop, a global index that is affine in the induction variable becomes a *cursor*: a
//! variable that advances by the stride, and that is printed as a pointer. nvcc sometimes does this itself,
//! but a small change to a kernel can stop it.
//!
//! ```text
//! // before                                 // after
//! '1: for %r: u64 in 0..%rows step 1 {      $at = %col
//!   %1: u64 = mul %r, 64                    '1: for %r: u64 in 0..%rows step 1 {
//!   %2: u64 = add %1, %col                    %1: u64 = $at
//!   %x: u32 = load @xs[%2]                    %x: u32 = load @xs[%1]
//! }                                           %2: u64 = add %1, 64
//!                                             $at = %2
//!                                           }
//! ```
//!
//! # Soundness
//!
//! An access is in bounds whenever its guard is true. If the array has fewer than 2^31 elements, the low 32
//! bits of the index therefore determine it, even if the arithmetic wrapped on the way. Without its constant
//! term the index may be slightly negative, so it is read as an `i32`. When the guard is false the address is
//! not used.

use super::limit::SMALL;
use crate::analysis::affine::Poly;
use crate::builder::{Bounds, Builder, Rewrite};
use crate::ir::{self, Block, BufferId, LoopHint, Op, Place, Space, Stmt, Temp, Type, Value, Var};
use crate::passes::Context;

/// The limit on an instruction's constant offset, in bytes, in either direction.
const MOST_OFFSET: i128 = 1 << 22;

/// An index with more terms than this is left as the kernel computes it.
const MOST_TERMS: usize = 10;

/// The most cursors in one loop. Each takes two registers.
const MOST_CURSORS: usize = 8;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    Addresses { b: &mut cx.b, small: cx.small, innermost: None }.run(&body)
}

struct Addresses<'a> {
    b: &'a mut Builder,
    small: bool,
    /// The enclosing loop, if it is an innermost one that may get cursors.
    innermost: Option<Stepping>,
}

/// An innermost loop whose body is being copied, with the cursors that it has so far.
struct Stepping {
    /// The new induction variable.
    counter: Temp,
    cursors: Vec<Cursor>,
    /// Whether the current statement is outside any branch, so that the first iteration reaches it unless it
    /// breaks.
    is_reached: bool,
}

/// A variable that holds the index `stride * counter + rest` into `buffer`.
struct Cursor {
    var: Var,
    buffer: BufferId,
    stride: Poly,
    rest: Poly,
    /// Whether the first iteration accesses memory at the cursor, so that its initial value is in bounds.
    starts_inside: bool,
}

impl Addresses<'_> {
    /// Returns the byte offset of `place` after `elements` move into it from the index, if an instruction can
    /// hold that.
    fn moved(&self, place: Place, elements: i128) -> Option<i32> {
        let bytes = elements.checked_mul(self.b.kernel.buffer(place.buffer).layout.size.into())?;
        (bytes.abs() < MOST_OFFSET).then(|| place.offset + bytes as i32)
    }

    /// Returns the cheapest form of the new address `place`, which is accessed under `guard`.
    fn place(&mut self, place: Place, guard: Value) -> Place {
        if matches!(self.b.kernel.buffer(place.buffer).space, Space::Global(_))
            && self.small
            && let Some(rebuilt) = self.rebuilt(place, guard)
        {
            return rebuilt;
        }
        let (base, elements) = self.b.split(place.index);
        let moves = base.known().is_none() && elements > 0 && self.b.bounds(base).high < i64::MAX.into();
        let place = match self.moved(place, elements.into()).filter(|_| moves) {
            Some(offset) => Place { index: base, offset, ..place },
            None => place,
        };
        let on_chip = !matches!(self.b.kernel.buffer(place.buffer).space, Space::Global(_));
        if on_chip || self.b.bounds(place.index).fits(Type::U32) {
            return Place { index: self.b.cast(place.index, Type::U32), ..place };
        }
        place
    }

    /// Rebuilds an index into a small global array from its polynomial, as a cursor or in 32 bits. Returns
    /// `None` if the array may be large, or if nothing would be gained.
    fn rebuilt(&mut self, place: Place, guard: Value) -> Option<Place> {
        let b = &*self.b;
        b.len_of(place.buffer)
            .filter(|&len| b.bounds(len).high <= SMALL.into() && !b.is_launch_constant(place.index))?;
        let whole = Poly::modular(b, place.index);
        // An index that is computed in 64 bits anyway would only have to be widened again.
        if whole.as_atom().is_some_and(|atom| !b.bounds(atom.into()).fits(Type::U32) && atom.ty.size() == 8) {
            return None;
        }
        let varying =
            |monomial: &[Temp]| monomial.iter().filter(|&&atom| !b.is_launch_constant(atom.into())).count();
        if whole.terms().count() > MOST_TERMS || whole.terms().any(|(monomial, _)| varying(monomial) > 1) {
            return Some(Place { index: self.b.cast(place.index, Type::U32), ..place });
        }
        let (poly, offset) = match self.moved(place, whole.constant_term()) {
            Some(offset) => (whole.filtered(|monomial| !monomial.is_empty()), offset),
            None => (whole, place.offset),
        };
        let index = self.cursor(place.buffer, &poly, guard).unwrap_or_else(|| self.in_32_bits(&poly));
        Some(Place { index, offset, ..place })
    }

    /// Emits a read of the cursor for `index`, which is created if need be. Returns `None` unless the index
    /// is affine in the innermost loop's counter, with all else invariant, and the loop can take the cursor.
    fn cursor(&mut self, buffer: BufferId, index: &Poly, guard: Value) -> Option<Value> {
        let Stepping { counter, cursors, is_reached } = self.innermost.as_mut()?;
        let (stride, rest) = index.split(*counter).filter(|_| index.newest(self.b) == Some(*counter))?;
        let found =
            cursors.iter().position(|it| (it.buffer, &it.stride, &it.rest) == (buffer, &stride, &rest));
        if found.is_none() {
            (cursors.len() < MOST_CURSORS).then_some(())?;
            let var = self.b.kernel.new_var(Type::U64, Some("at"));
            self.b.kernel.cursors.insert(var, buffer);
            cursors.push(Cursor { var, buffer, stride, rest, starts_inside: false });
        }
        let at = found.unwrap_or(cursors.len() - 1);
        cursors[at].starts_inside |= *is_reached && guard == Value::TRUE;
        Some(self.b.get(cursors[at].var))
    }

    /// Copies an innermost loop. Its cursors are initialised before it, and advanced at the end of its body.
    fn stepping(&mut self, stmt: &Stmt) {
        let Op::For { label, index: old, start, end, step, hint, ref body } = stmt.op else { return };
        let [start, end, step] = [start, end, step].map(|value| self.b.renamed(value));
        let (label, mark) = (self.b.relabel(label), self.b.mark());
        let index = self.b.index(start, end, step);
        self.b.bind(old, index.into());
        self.innermost = Some(Stepping { counter: index, cursors: Vec::new(), is_reached: true });
        self.stmts(body);
        let cursors = self.innermost.take().map_or_else(Vec::new, |stepping| stepping.cursors);
        self.b.at = stmt.at;
        for cursor in if self.b.has_left() { &[] } else { &cursors[..] } {
            let (stride, step) = (cursor.stride.emit(self.b, Type::U64), self.b.cast(step, Type::U64));
            let (here, distance) = (self.b.get(cursor.var), self.b.mul(stride, step));
            let next = self.b.add(here, distance);
            self.b.push(Op::Set(cursor.var, next));
        }
        let body = self.b.close(mark);
        cursors.iter().for_each(|cursor| self.start(cursor, start));
        self.b.push(Op::For { label, index, start, end, step, hint, body });
    }

    /// Initialises a cursor for the loop's first value of `counter`, in 32 bits if the index is known to fit.
    fn start(&mut self, Cursor { var, stride, rest, starts_inside, .. }: &Cursor, counter: Value) {
        let first = stride.times(&Poly::exact(self.b, counter)).and_then(|skipped| skipped.plus(1, rest));
        let fits = |(low, high)| Bounds { low, high, zeros: 0 }.fits(Type::I32);
        let first = match first.filter(|first| *starts_inside || fits(first.interval(self.b))) {
            Some(first) => self.in_32_bits(&first),
            None => {
                let [stride, rest] = [stride, rest].map(|poly| poly.emit(self.b, Type::U64));
                let counter = self.b.cast(counter, Type::U64);
                let skipped = self.b.mul(counter, stride);
                self.b.add(rest, skipped)
            }
        };
        let first = self.b.cast(first, Type::U64);
        self.b.push(Op::Set(*var, first));
    }

    /// Emits an index in 32 bits. The launch-constant terms are summed apart, so that the host can precompute
    /// them.
    fn in_32_bits(&mut self, poly: &Poly) -> Value {
        // A single non-negative atom stays a `U32`. Anything else may be negative, and becomes an `I32`.
        let is_lone = poly.as_atom().is_some_and(|atom| self.b.bounds(atom.into()).fits(Type::U32));
        let varies = |monomial: &[Temp]| monomial.iter().any(|&atom| !self.b.is_launch_constant(atom.into()));
        let parts = [poly.filtered(varies), poly.filtered(|monomial| !varies(monomial))];
        let [varying, constant] = parts.map(|part| part.emit(self.b, Type::U32));
        let sum = self.b.add(varying, constant);
        if is_lone { sum } else { self.b.cast(sum, Type::I32) }
    }
}

impl Rewrite for Addresses<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            ref op if op.effects().is_loop() => {
                let outer = self.innermost.take();
                let is_innermost = !op.blocks().any(|body| ir::any(body, &|op| op.effects().is_loop()));
                match op {
                    Op::For { hint: LoopHint::None | LoopHint::Gathers | LoopHint::Pipelined(_), .. }
                        if is_innermost =>
                    {
                        self.stepping(stmt)
                    }
                    _ => self.copy(stmt),
                }
                self.innermost = outer;
            }
            ref op if op.is_structured() => {
                let was_reached = self.innermost.as_mut().map(|it| std::mem::take(&mut it.is_reached));
                self.copy(stmt);
                self.innermost.iter_mut().for_each(|it| it.is_reached = was_reached == Some(true));
            }
            // An asynchronous copy has two accesses. The last is its source, which is the one in global
            // memory and has the guard.
            ref op if let Some((_, access)) = op.places().last() => {
                let (guard, mut op) = (self.b.renamed(access.guard), self.b.renamed_op(op));
                op.places_mut().for_each(|place| *place = self.place(*place, guard));
                self.b.push(op);
            }
            _ => self.copy(stmt),
        }
    }
}

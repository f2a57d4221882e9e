//! Writes each index in the form that is cheapest to turn into an address.
//!
//! An access is in range whenever it happens. So if its array is small, the low 32 bits of its index are enough, whatever
//! the arithmetic before did. The index's constant term moves into the instruction, so that neighbours share an address.
//!
//! An index that is affine in the counter of its loop becomes a *cursor*: a variable that steps by the stride, and that
//! prints as a pointer. nvcc sometimes does that for itself, but a small change to a kernel can stop it.
//!
//! ```text
//! load @xs[(%row - 1) * %cols + %col + 1]        load @xs[i32 (%row * %cols + %col - %cols)]+4
//!
//! for %i in 0..%k {                              $at = %col
//!   load @b[%i * %n + %col]                      for %i in 0..%k { load @b[$at]; $at += %n }
//! }
//! ```

use super::limit::SMALL;
use crate::analysis::affine::Poly;
use crate::builder::{Bounds, Builder, Rewrite};
use crate::ir::{self, Block, BufferId, LoopHint, Op, Place, Space, Stmt, Temp, Type, Value, Var};
use crate::passes::Context;

/// The most bytes that an instruction can add to an address, or take from it.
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
    /// The innermost loop, if nvcc may unroll that.
    innermost: Option<Stepping>,
}

/// A loop whose body is being copied.
struct Stepping {
    /// Its new index.
    counter: Temp,
    cursors: Vec<Cursor>,
    /// Whether the first iteration is certain to get to this point, unless it leaves the loop.
    is_reached: bool,
}

struct Cursor {
    var: Var,
    buffer: BufferId,
    /// The index, as `stride * counter + rest`.
    stride: Poly,
    rest: Poly,
    /// Whether the first iteration makes an access there, so that the first index is in range.
    starts_inside: bool,
}

impl Addresses<'_> {
    /// `place` with `elements` moved from its index to its offset, if an instruction can hold that.
    fn moved(&self, place: Place, elements: i128) -> Option<i32> {
        let bytes = elements.checked_mul(self.b.kernel.buffer(place.buffer).layout.size.into())?;
        (bytes.abs() < MOST_OFFSET).then(|| place.offset + bytes as i32)
    }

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

    /// Reads the cursor for an index, if that is affine in the counter of the innermost loop.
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

    /// Copies a loop, and makes its cursors start ahead of it and step at the end of its body.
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

    fn in_32_bits(&mut self, poly: &Poly) -> Value {
        // An index that is one unsigned atom needs no sign.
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
            // The last access of a copy is its source, which alone is in global memory.
            ref op if let Some((_, access)) = op.places().last() => {
                let (guard, mut op) = (self.b.renamed(access.guard), self.b.renamed_op(op));
                op.places_mut().for_each(|place| *place = self.place(*place, guard));
                self.b.push(op);
            }
            _ => self.copy(stmt),
        }
    }
}

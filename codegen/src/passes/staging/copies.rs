//! Recognises a *tile load*, which is a `Par` that only copies from an input to a stored array, and emits it
//! with vector accesses or asynchronous copies.
//!
//! The source may be any view that leaves the elements unchanged: it may be sliced, transposed, gathered or
//! padded.
//!
//! ```text
//! // before                       // after
//! par thread %i < 256 {           lanes %2 {
//!   %1: u64 = add %start, %i        %i: u64 = mul %thread, 4
//!   %x: u32 = load @xs[%1]          %1: u64 = add %start, %i
//!   store %x to @tile[%i]           copy 16 bytes to @tile[%i] from @xs[%1]
//! }                               }
//! ```
//!
//! A thread copies a run of items at once only if [`Neighbours`] proves that they are contiguous and aligned
//! at both ends, and agree on their guards.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{CHUNK_BYTES, rank, team_size};
use crate::analysis::facts::Literal;
use crate::analysis::neighbours::Neighbours;
use crate::analysis::sectors::Needs;
use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, BufferId, Expr, Level, LoopHint, Op, Place, Role, Space, Stmt, Temp, Type, Value};

/// The fewest bytes that an asynchronous copy moves.
const LEAST_ASYNC_BYTES: u32 = 4;

/// The most accesses that a thread makes without a loop.
const MOST_UNROLLED: u64 = 16;

/// The most selects between a load and its store. Padding a view adds one.
const MOST_SELECTS: u32 = 8;

/// How many bytes a thread copies at once.
pub(in crate::passes) enum Width {
    /// One scalar.
    Narrow,
    /// 16 bytes.
    Wide,
    /// 16 bytes if the launch has this alignment, which the kernel tests at run time, and otherwise one
    /// scalar.
    Tested(Needs),
}

/// One scalar that each item of a tile load copies. All values are old.
struct Transfer {
    to: Place,
    from: Place,
    ty: Type,
    /// The store's guard. If it is false, nothing is stored.
    guard: Value,
    /// The conditions under which the element lies inside the source. If one is false, `pad` is stored.
    inside: Vec<Literal>,
    pad: Option<Value>,
    /// The conditions under which the source is read. If one is false, zero is stored, which an asynchronous
    /// copy can do by itself.
    reads: Vec<Literal>,
}

/// A `Par` that stores what it loads from inputs, and has no other effect except its checks.
pub(in crate::passes) struct TileLoad<'a> {
    pub stmt: &'a Stmt,
    /// The level of the threads that share the destination.
    pub level: Level,
    index: Temp,
    len: Value,
    pub body: &'a [Stmt],
    transfers: Vec<Transfer>,
}

/// Emits the conjunction of old literals, without repeats.
fn all(b: &mut Builder, literals: &[Literal]) -> Value {
    let mut parts = Vec::new();
    for &(cond, holds) in literals {
        let cond = b.renamed(cond);
        let cond = if holds { cond } else { b.not(cond) };
        parts.extend(b.conjuncts(cond));
    }
    let is_new = |&(at, part): &(usize, &Value)| !parts[..at].contains(part);
    parts.iter().enumerate().filter(is_new).fold(Value::TRUE, |all, (_, &part)| b.and(all, part))
}

impl Transfer {
    /// Describes a store of `value` to `to`. Returns `None` unless the value is one of `loads`, or a select
    /// between such a value and padding.
    fn of(
        b: &Builder,
        to: Place,
        value: Value,
        loads: &FxHashMap<Value, (Place, Value)>,
        depth: u32,
    ) -> Option<Transfer> {
        if let Some(&(from, guard)) = loads.get(&value) {
            let (ty, reads) = (value.ty(), vec![(guard, true)]);
            return Some(Transfer { to, from, ty, guard: Value::TRUE, inside: Vec::new(), pad: None, reads });
        }
        let Some(Expr::Select(cond, x, y)) = b.def(value).filter(|_| depth > 0) else { return None };
        [(x, y, true), (y, x, false)].into_iter().find_map(|(data, pad, holds)| {
            let mut transfer =
                Transfer::of(b, to, data, loads, depth - 1).filter(|_| !loads.contains_key(&pad))?;
            match transfer.pad {
                None if pad.known() == Some(0) => transfer.reads.push((cond, holds)),
                Some(inner) if inner != pad => return None,
                _ => {
                    transfer.inside.push((cond, holds));
                    transfer.pad = Some(pad);
                }
            }
            Some(transfer)
        })
    }

    /// Emits the copy of `run` neighbouring items to the new address `to`.
    fn emit(&self, b: &mut Builder, to: Place, run: u32, asynchronous: bool) {
        let (from, bytes) = (Place { index: b.renamed(self.from.index), ..self.from }, run * self.ty.size());
        let (guard, inside, reads) = (b.renamed(self.guard), all(b, &self.inside), all(b, &self.reads));
        let word = if self.ty.size() < 4 && run > 1 { Type::U32 } else { self.ty };
        let words = (bytes / word.size()) as usize;
        if let Some(pad) = self.pad {
            let mut pad = b.renamed(pad);
            if word != self.ty {
                let bits = b.to_bits(pad, word);
                // Multiplying by 0x01010101 or 0x00010001 repeats the padding across the word.
                pad = b.mul(bits, Value::u32(u32::MAX / self.ty.mask() as u32));
            }
            let outside = b.not(inside);
            let guard = b.and(guard, outside);
            b.push(Op::Store { to, values: SmallVec::from_elem(pad, words), guard });
        }
        let guard = b.and(guard, inside);
        if asynchronous && bytes >= LEAST_ASYNC_BYTES {
            return under(b, guard, |b| b.push(Op::CopyAsync { to, from, bytes, guard: reads }));
        }
        let loaded: SmallVec<[Temp; 1]> = (0..words).map(|_| b.temp(word)).collect();
        let values = loaded.iter().map(|&temp| temp.into()).collect();
        b.push(Op::Load { to: loaded, from, guard: reads });
        b.push(Op::Store { to, values, guard });
    }
}

/// Emits the code that `emit` builds under `if cond`, or in line if `cond` is the constant `true`.
fn under(b: &mut Builder, cond: Value, emit: impl FnOnce(&mut Builder)) {
    if cond == Value::TRUE { emit(b) } else { b.when(cond, emit) }
}

impl<'a> TileLoad<'a> {
    /// Recognises `stmt` as a tile load.
    pub fn of(b: &Builder, stmt: &'a Stmt) -> Option<TileLoad<'a>> {
        let Op::Par { level: Level::Thread, index, len, ref body } = stmt.op else { return None };
        let (mut loads, mut transfers, mut team) = (FxHashMap::default(), Vec::new(), None);
        for Stmt { op, .. } in body {
            match (op, op.places().next().map(|(place, _)| &b.kernel.buffer(place.buffer).space)) {
                (Op::Let(..) | Op::Check { .. }, _) => {}
                (&Op::Load { ref to, from, guard }, Some(Space::Global(Role::Input(_)))) => {
                    // A `bool` cannot be copied as raw bytes, since a load turns any non-zero byte into 1.
                    loads.extend((to[0].ty != Type::Bool).then_some((Value::from(to[0]), (from, guard))));
                }
                (
                    &Op::Store { to, ref values, guard },
                    Some(&Space::Group { level, len: 1.., in_registers: None, .. }),
                ) => {
                    transfers
                        .push(Transfer { guard, ..Transfer::of(b, to, values[0], &loads, MOST_SELECTS)? });
                    team = Some(level);
                }
                _ => return None,
            }
        }
        let level = team.filter(|&level| level > Level::Thread && b.bounds(len).high <= u32::MAX.into())?;
        Some(TileLoad { stmt, level, index, len, body, transfers })
    }

    /// Returns the destination buffer of each store.
    pub fn targets(&self) -> impl Iterator<Item = BufferId> {
        self.transfers.iter().map(|transfer| transfer.to.buffer)
    }

    /// Returns whether the load can use asynchronous copies at this width, in at least some launches.
    pub fn can_be_asynchronous(&self, width: &Width) -> bool {
        !matches!(width, Width::Narrow)
            || self.transfers.iter().any(|transfer| transfer.ty.size() >= LEAST_ASYNC_BYTES)
    }

    /// Returns the number of items in one access of 16 bytes.
    fn run(&self) -> u32 {
        CHUNK_BYTES / self.transfers[0].ty.size()
    }

    /// Returns the alignment that a launch needs for accesses of 16 bytes, or `None` if no alignment would
    /// allow them.
    pub(super) fn needs(&self, b: &Builder) -> Option<Needs> {
        let mut runs = Neighbours::new(b, self.index, self.body, self.run());
        let is_wide = |transfer: &Transfer| {
            let conditions = transfer.inside.iter().chain(&transfer.reads).map(|literal| literal.0);
            transfer.ty.size() * self.run() == CHUNK_BYTES
                && [transfer.from, transfer.to].into_iter().all(|place| runs.is_one_access(place))
                && conditions
                    .chain([transfer.guard])
                    .chain(transfer.pad)
                    .all(|value| runs.is_run_invariant(value))
        };
        (self.transfers.iter().all(is_wide) && runs.is_run_boundary(self.len)).then(|| runs.needs())?
    }

    /// Emits one thread's share of the load, without its checks. `place` maps each destination to its stage
    /// and swizzle.
    pub fn emit(
        &self,
        b: &mut Builder,
        width: &Width,
        asynchronous: bool,
        place: &dyn Fn(&mut Builder, Place) -> Place,
    ) {
        b.at = self.stmt.at;
        let in_runs = |b: &mut Builder, run| self.in_runs(b, run, asynchronous, place);
        let needs = match width {
            Width::Narrow => return in_runs(b, 1),
            Width::Wide => return in_runs(b, self.run()),
            Width::Tested(needs) => needs,
        };
        let mut tested: Vec<_> =
            needs.multiples.iter().map(|&(value, zeros)| (b.renamed(value), zeros)).collect();
        tested.extend(needs.addresses.iter().map(|&(buffer, zeros)| (b.expr(Expr::Address(buffer)), zeros)));
        let misalignment = tested.into_iter().fold(Value::u32(0), |misalignment, (value, zeros)| {
            let low = b.cast(value, Type::U32);
            let low = b.and(low, Value::u32((1 << zeros) - 1));
            b.binary(Binary::Or, misalignment, low)
        });
        let cond = b.eq(misalignment, Value::u32(0));
        let [then, otherwise] = [self.run(), 1].map(|run| b.nested(|b| in_runs(b, run)));
        b.push(Op::If { cond, then, otherwise });
    }

    /// Emits one thread's share of the load, with `run` items in each access.
    fn in_runs(
        &self,
        b: &mut Builder,
        run: u32,
        asynchronous: bool,
        place: &dyn Fn(&mut Builder, Place) -> Place,
    ) {
        let (len, rank) = (b.renamed(self.len), rank(b, self.level));
        let (own, step) = (b.mul(rank, Value::u64(run.into())), u64::from(team_size(b, self.level) * run));
        let copy = |b: &mut Builder, first: Value| {
            b.bind(self.index, first);
            // Copy the statements that compute addresses and guards. The scalar loads among them become dead
            // code.
            self.body.iter().filter(|stmt| !stmt.op.results().is_empty()).for_each(|stmt| b.copy(stmt));
            for transfer in &self.transfers {
                let index = b.renamed(transfer.to.index);
                let to = place(b, Place { index, ..transfer.to });
                transfer.emit(b, to, run, asynchronous);
            }
        };
        let passes = (b.bounds(self.len).high as u64).div_ceil(step);
        if passes > MOST_UNROLLED || run == 1 && !asynchronous {
            return b.for_loop([own, len, Value::u64(step)], LoopHint::None, copy);
        }
        for pass in 0..passes {
            let first = b.add(own, Value::u64(pass * step));
            let exists = b.lt(first, len);
            under(b, exists, |b| copy(b, first));
        }
    }

    /// Emits only the load's checks, so that they fail at the same point as they would have without
    /// prefetching.
    pub fn emit_checks(&self, b: &mut Builder) {
        if self.body.iter().any(|stmt| matches!(stmt.op, Op::Check { .. })) {
            let body =
                self.body.iter().filter(|stmt| !matches!(stmt.op, Op::Store { .. })).cloned().collect();
            let op = Op::Par { level: Level::Thread, index: self.index, len: self.len, body };
            b.copy(&Stmt { op, at: self.stmt.at });
        }
    }
}

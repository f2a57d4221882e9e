//! The `arrays` pass: lowers `Pick` and `Put`, the dynamically indexed reads and writes of a long `[T; N]`,
//! to loads and stores.
//!
//! The recorder keeps a Rust array as one value or variable for each element. Registers cannot be indexed, so
//! an array with a run-time index must go to memory, in one of two ways.
//!
//! If all its elements were loaded from one element of an input, such as a `Uniform`, the array is read in
//! place: the `Pick` becomes a load from that input.
//!
//! Any other array gets a buffer in the thread's local memory, called its *mirror*:
//!
//! ```text
//! // before                                    // after
//! %a, %b, .. = put %x at %i of [0, 0, ..]      store 0 to @array[0]
//! %y: u8 = pick %j of [%a, %b, ..]             ..
//!                                              store 0 to @array[8]
//!                                              store %x to @array[%i]
//!                                              %y: u8 = load @array[%j]
//! ```
//!
//! A naive lowering would store every element before each access, and reload every element after a `Put`. To
//! avoid the stores, a forward dataflow analysis tracks which values and variables each *cell* of a mirror is
//! known to equal, and only the cells that differ are stored. The reloads are emitted, and a variable whose
//! cell is up to date is read from that cell. Most such loads are never used, so dead code elimination
//! removes them, and the variables with them. A loop that updates one element in each iteration is left with
//! one store.
//!
//! # Soundness
//!
//! Before each `Pick` or `Put`, every cell that is not known to hold the right element is stored. Knowledge
//! is intersected where paths join, and a loop keeps only what its body preserves or restores. Losing
//! knowledge, or choosing a poor mirror, only costs stores.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::builder::{Builder, Rewrite};
use crate::ir::{
    self, Block, Buffer, BufferId, Label, Layout, Level, Op, Place, Role, Space, Stmt, Temp, Type, Value, Var,
};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    if !ir::any(&body, &|op| matches!(op, Op::Pick { .. } | Op::Put { .. })) {
        return body;
    }
    let mut placement = Placement::default();
    ir::walk(&body, &mut |stmt| placement.stmt(&mut cx.b, &stmt.op));
    let (views, exits) = Default::default();
    let mut pass = Arrays { b: &mut cx.b, placement: &placement, views, cells: Cells::new(), exits };
    pass.b.renames = Default::default();
    pass.nested(|pass| {
        placement.buffers.iter().for_each(|&buffer| pass.b.push(Op::Alloc(buffer)));
        pass.stmts(&body);
    })
}

/// One element of a mirror: the buffer and the index.
type Cell = (BufferId, u32);

/// A value or variable that a cell may equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Value(Value),
    Var(Var),
}

/// The values and variables that each cell is known to equal at some point.
type Cells = BTreeMap<Cell, SmallVec<[Holder; 2]>>;

/// The address of a scalar in an input: `offset` bytes, plus `index * bytes` for each of `terms`.
#[derive(Clone, PartialEq)]
struct InPlace {
    buffer: BufferId,
    guard: Value,
    terms: Vec<(Value, i64)>,
    offset: i64,
}

/// The result of a first walk over the old body, which decides where each array will live.
#[derive(Default)]
struct Placement {
    /// The address of each value that is loaded from an input, or that a `Pick` can load from there.
    in_place: FxHashMap<Temp, InPlace>,
    /// The mirror for each of the other `Pick`s and `Put`s, by its first result.
    of_site: FxHashMap<Temp, BufferId>,
    /// The preferred cell of each value and variable: the one in which it is likeliest to be needed.
    cells: FxHashMap<Holder, Cell>,
    /// The variable from which each value was read.
    read_from: FxHashMap<Temp, Var>,
    /// All the mirrors.
    buffers: Vec<BufferId>,
}

impl Placement {
    fn stmt(&mut self, b: &mut Builder, op: &Op) {
        match *op {
            Op::Load { ref to, from, guard }
                if let Buffer { space: Space::Global(Role::Input(_)), layout, .. } =
                    b.kernel.buffer(from.buffer) =>
            {
                let terms = vec![(from.index, layout.size.into())];
                self.in_place
                    .insert(to[0], InPlace { buffer: from.buffer, guard, terms, offset: from.offset.into() });
            }
            Op::Pick { to, index, ref values } if let Some(place) = self.picked_in_place(index, values) => {
                self.in_place.insert(to, place);
            }
            Op::Pick { ref values, .. } | Op::Put { ref values, .. } => {
                let buffer = self.mirror_for(b, values);
                self.of_site.insert(op.results()[0], buffer);
                for (&value, at) in values.iter().zip(0..) {
                    let var = value.temp().and_then(|temp| self.read_from.get(&temp).copied());
                    value
                        .temp()
                        .into_iter()
                        .for_each(|temp| self.prefer(Holder::Value(temp.into()), (buffer, at)));
                    var.into_iter().for_each(|var| self.prefer(Holder::Var(var), (buffer, at)));
                }
                if let Op::Put { to, .. } = op {
                    to.iter()
                        .zip(0..)
                        .for_each(|(&temp, at)| self.prefer(Holder::Value(temp.into()), (buffer, at)));
                }
            }
            Op::Get(to, var) => {
                self.read_from.insert(to, var);
                self.copy_preference(Holder::Var(var), Holder::Value(to.into()));
            }
            Op::Set(var, value) => self.copy_preference(Holder::Value(value), Holder::Var(var)),
            _ => {}
        }
    }

    /// Makes `cell` the preferred cell of `holder`, unless that has one already.
    fn prefer(&mut self, holder: Holder, cell: Cell) {
        self.cells.entry(holder).or_insert(cell);
    }

    /// Gives `to` the preferred cell of `from`, if that has one.
    fn copy_preference(&mut self, from: Holder, to: Holder) {
        self.cells.get(&from).copied().into_iter().for_each(|cell| self.prefer(to, cell));
    }

    /// Returns the address of `values[index]`, if the values were loaded from one input at evenly spaced
    /// addresses.
    fn picked_in_place(&self, index: Value, values: &[Value]) -> Option<InPlace> {
        let places: Vec<&InPlace> =
            values.iter().map(|value| self.in_place.get(&value.temp()?)).collect::<Option<_>>()?;
        let (first, step) = (places[0], places.get(1)?.offset - places[0].offset);
        let is_next = |(place, n): (&&InPlace, i64)| {
            (place.buffer, place.guard, &place.terms, place.offset)
                == (first.buffer, first.guard, &first.terms, first.offset + n * step)
        };
        let terms = first.terms.iter().copied().chain([(index, step)]).collect();
        places.iter().zip(0..).all(is_next).then(|| InPlace { terms, ..first.clone() })
    }

    /// Returns the mirror in which most of `values` already have their preferred cell, or else creates one.
    fn mirror_for(&mut self, b: &mut Builder, values: &[Value]) -> BufferId {
        let (ty, len) = (values[0].ty(), values.len() as u32);
        let space = Space::Group { level: Level::Thread, len, launch_len: None, in_registers: None };
        let mut votes = BTreeMap::<BufferId, u32>::new();
        for (&value, at) in values.iter().zip(0..) {
            let var = value.temp().and_then(|temp| self.read_from.get(&temp));
            let preferred =
                self.cells.get(&Holder::Value(value)).or_else(|| self.cells.get(&Holder::Var(*var?)));
            preferred
                .filter(|preferred| preferred.1 == at)
                .into_iter()
                .for_each(|preferred| *votes.entry(preferred.0).or_default() += 1);
        }
        let varying = values.iter().filter(|value| value.known().is_none()).count() as u32;
        let suits =
            |&(id, count): &(BufferId, u32)| 2 * count > varying && b.kernel.buffer(id).space == space;
        votes.into_iter().find(suits).map(|found| found.0).unwrap_or_else(|| {
            let name =
                values.iter().find_map(|value| b.kernel.temps[value.temp()?.id as usize]).or(Some("array"));
            self.buffers.push(b.kernel.new_buffer(Buffer { name, layout: Layout::scalar(ty), space }));
            self.buffers[self.buffers.len() - 1]
        })
    }
}

struct Arrays<'a> {
    b: &'a mut Builder,
    placement: &'a Placement,
    /// For each input that is read in place, and each scalar type, a buffer that views the input as an array
    /// of that type.
    views: FxHashMap<(BufferId, Type), BufferId>,
    /// The contents of the cells at the current point, in terms of new values.
    cells: Cells,
    /// The contents of the cells at the `Break`s to each label so far, intersected.
    exits: FxHashMap<Label, Cells>,
}

fn place((buffer, at): Cell) -> Place {
    Place { buffer, index: Value::u64(at.into()), offset: 0 }
}

/// Intersects the knowledge from two paths that join. `None` stands for a path that is never taken.
fn meet(first: Option<Cells>, second: Option<Cells>) -> Option<Cells> {
    let (mut first, second) = match (first, second) {
        (Some(first), Some(second)) => (first, second),
        (first, second) => return first.or(second),
    };
    for (cell, holders) in &mut first {
        holders.retain(|holder| second.get(cell).is_some_and(|theirs| theirs.contains(holder)));
    }
    Some(first)
}

impl Arrays<'_> {
    fn holds(&self, cell: Cell, holder: Holder) -> bool {
        self.cells.get(&cell).is_some_and(|holders| holders.contains(&holder))
    }

    /// Stores `value` to a cell, unless the cell is known to hold it.
    fn write(&mut self, cell: Cell, value: Value) {
        if !self.holds(cell, Holder::Value(value)) {
            self.b.store(place(cell), value, Value::TRUE);
            self.cells.insert(cell, smallvec![Holder::Value(value)]);
        }
    }

    fn read(&mut self, cell: Cell, ty: Type) -> Value {
        let value = self.b.load(ty, place(cell), Value::TRUE);
        self.cells.entry(cell).or_default().push(Holder::Value(value));
        value
    }

    /// Brings the mirror `buffer` up to date with the old values `old`.
    fn mirror(&mut self, buffer: BufferId, old: &[Value]) {
        for (value, at) in self.b.all_renamed(old).into_iter().zip(0..) {
            self.write((buffer, at), value);
        }
    }

    fn read_in_place(&mut self, to: Temp, from: &InPlace) {
        let (b, size) = (&mut *self.b, i64::from(to.ty.size()));
        let buffer = *self.views.entry((from.buffer, to.ty)).or_insert_with(|| {
            let whole = b.kernel.buffer(from.buffer).clone();
            b.kernel.new_buffer(Buffer { layout: Layout::scalar(to.ty), ..whole })
        });
        let index =
            from.terms.iter().fold(Value::u64((from.offset / size) as u64), |sum, &(index, bytes)| {
                let index = b.renamed(index);
                let term = b.mul(index, Value::u64((bytes / size) as u64));
                b.add(sum, term)
            });
        let guard = b.renamed(from.guard);
        let value = b.load(to.ty, Place { buffer, index, offset: 0 }, guard);
        b.bind(to, value);
    }

    /// Takes the contents of the cells at the end of the block that was just emitted. Returns `None` if the
    /// block ends in a `Break`.
    fn at_end(&mut self) -> Option<Cells> {
        (!self.b.has_left()).then(|| std::mem::take(&mut self.cells))
    }

    /// Establishes the invariant for a loop that is about to be emitted.
    ///
    /// A mirror that the loop only reads is filled now. For a mirror that the loop changes, a cell is only
    /// taken to equal a variable that the loop assigns, which [`Arrays::restore`] makes true again after each
    /// iteration.
    fn enter_loop(&mut self, body: &[Stmt]) {
        let (mut inner, mut assigned) = (FxHashSet::default(), FxHashSet::default());
        // For each mirror that the loop uses, the one loop-invariant array that it reads there, or `None` if
        // it may change the mirror.
        let mut uses = BTreeMap::<BufferId, Option<&[Value]>>::new();
        ir::walk(body, &mut |Stmt { op, .. }| {
            if let Some(&buffer) = op.results().first().and_then(|first| self.placement.of_site.get(first)) {
                let is_outer = |value: &Value| value.temp().is_none_or(|temp| !inner.contains(&temp));
                let read = if let Op::Pick { values, .. } = op { Some(&values[..]) } else { None };
                let read = read.filter(|values| values.iter().all(is_outer));
                uses.entry(buffer).and_modify(|only| *only = only.filter(|_| *only == read)).or_insert(read);
            }
            for var in op.assigned() {
                assigned.insert(Holder::Var(var));
                uses.extend(self.placement.cells.get(&Holder::Var(var)).map(|cell| (cell.0, None)));
            }
            inner.extend(op.results());
            inner.extend(
                if let Op::For { index, .. } | Op::Par { index, .. } | Op::Lanes { index, .. } = op {
                    Some(*index)
                } else {
                    None
                },
            );
        });
        for (buffer, read) in uses {
            match read {
                Some(values) => self.mirror(buffer, values),
                None => self.cells.range_mut((buffer, 0)..=(buffer, u32::MAX)).for_each(|(_, holders)| {
                    *holders = holders
                        .iter()
                        .rev()
                        .copied()
                        .filter(|holder| assigned.contains(holder))
                        .take(1)
                        .collect();
                }),
            }
        }
    }

    /// Re-establishes the loop's `invariant` at the end of its body.
    fn restore(&mut self, invariant: &Cells) {
        for (&cell, holders) in invariant {
            if let [holder @ Holder::Var(var)] = holders[..]
                && !self.holds(cell, holder)
            {
                let value = self.b.get(var);
                self.write(cell, value);
            }
        }
    }

    /// Copies a statement that has nested blocks, and carries the contents of the cells through it.
    fn structured(&mut self, stmt: &Stmt) {
        let repeats = stmt.op.effects().is_loop();
        if repeats {
            // The loop's own index counts as defined inside.
            self.enter_loop(std::slice::from_ref(stmt));
        }
        let (before, mut after) = (self.cells.clone(), None);
        let mut op = stmt.op.clone();
        op.map_operands(|operand| self.b.renamed(operand));
        // Each block is copied only once, so its label can stay.
        let index = if let Op::For { index, .. } | Op::Par { index, .. } | Op::Lanes { index, .. } = &mut op {
            Some(index)
        } else {
            None
        };
        let old_index = index.as_deref().copied();
        let mut new_index = None;
        let mut blocks = Vec::new();
        for block in stmt.op.blocks() {
            self.cells = before.clone();
            blocks.push(self.nested(|pass| {
                new_index = old_index.map(|old| pass.b.like(old));
                old_index.into_iter().zip(new_index).for_each(|(old, new)| pass.b.bind(old, new.into()));
                pass.stmts(block);
                if repeats && !pass.b.has_left() {
                    pass.restore(&before);
                } else {
                    after = meet(after.take(), pass.at_end());
                }
            }));
        }
        index.into_iter().zip(new_index).for_each(|(slot, new)| *slot = new);
        op.blocks_mut().zip(blocks).for_each(|(slot, block)| *slot = block);
        let counted = (repeats && !matches!(op, Op::Loop { .. })).then_some(before);
        let broken = op.label().and_then(|label| self.exits.remove(&label));
        self.cells = meet(meet(after, counted), broken).unwrap_or_default();
        self.b.push(op);
    }
}

impl Rewrite for Arrays<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let preferred = |var| self.placement.cells.get(&Holder::Var(var)).copied();
        match stmt.op {
            Op::Pick { to, .. } if let Some(from) = self.placement.in_place.get(&to) => {
                self.read_in_place(to, from)
            }
            Op::Pick { to, index, ref values } => {
                let buffer = self.placement.of_site[&to];
                self.mirror(buffer, values);
                let index = self.b.renamed(index);
                let value = self.b.load(to.ty, Place { buffer, index, offset: 0 }, Value::TRUE);
                self.b.bind(to, value);
            }
            Op::Put { ref to, index, value, ref values } => {
                let buffer = self.placement.of_site[&to[0]];
                self.mirror(buffer, values);
                let (index, value) = (self.b.renamed(index), self.b.renamed(value));
                self.b.store(Place { buffer, index, offset: 0 }, value, Value::TRUE);
                for (&temp, at) in to.iter().zip(0..) {
                    self.cells.remove(&(buffer, at));
                    let value = self.read((buffer, at), temp.ty);
                    self.b.bind(temp, value);
                }
            }
            Op::Get(to, var)
                if let Some(cell) = preferred(var).filter(|&cell| self.holds(cell, Holder::Var(var))) =>
            {
                let value = self.read(cell, to.ty);
                self.b.bind(to, value);
            }
            Op::Set(var, value) if let Some(cell) = preferred(var) => {
                let value = self.b.renamed(value);
                self.b.push(Op::Set(var, value));
                self.write(cell, value);
                let holders = self.cells.entry(cell).or_default();
                holders.retain(|holder| *holder != Holder::Var(var));
                holders.push(Holder::Var(var));
            }
            Op::Break(label) => {
                let met = meet(self.exits.remove(&label), Some(self.cells.clone()));
                self.exits.extend(met.map(|cells| (label, cells)));
                self.copy(stmt);
            }
            ref op if op.is_structured() => self.structured(stmt),
            _ => self.copy(stmt),
        }
    }
}

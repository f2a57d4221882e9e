//! Lowers the `Par`s that hold the user's closures over tiles.
//!
//! There are three kinds. A *map* stores one element of a new tile in each item. An *epilogue* reads a tile's
//! elements for some effect, such as a store to an output. A *reduction* has the operator that combines two
//! elements of a row as its body. The body of a map or an epilogue is copied once for each slot, and that of
//! a reduction once for each combination.

use std::rc::Rc;

use super::Tiles;
use crate::analysis::neighbours::Neighbours;
use crate::builder::Rewrite;
use crate::ir::{
    self, Binary, Buffer, BufferId, Collective, Expr, Layout, Op, Place, Space, Stmt, Temp, TileKind, TileOp,
    TileShape, Value, Var, WARP,
};
use crate::passes::staging::{in_each_thread, require};

/// A `Par` over the elements or the rows of a tile.
#[derive(Clone, Copy)]
pub(super) struct TileLoop<'a> {
    index: Temp,
    body: &'a [Stmt],
    /// The shape of the items, as rows and columns.
    shape: TileShape,
    /// The placeholder buffer of the tile that the `Par` makes, or `None` for an epilogue.
    target: Option<BufferId>,
    /// The tile whose rows the `Par` reduces, if it is a reduction.
    reduces: Option<(Value, TileShape)>,
}

/// The state while a `Par`'s body is copied for one slot.
#[derive(Clone, Copy)]
pub(super) struct Item {
    /// The `Par`'s old index.
    index: Temp,
    cols: u64,
    /// The element's row and column in the tile.
    position: (Value, Value),
    /// The slot's row and column among the thread's slots.
    slot: (usize, usize),
    /// The operands of a reduction's operator.
    pair: [Value; 2],
    /// The variable that receives the body's result.
    var: Option<Var>,
    /// The result, once the body has stored it.
    result: Option<Value>,
}

/// The slots of a tile that a `Par` has computed, and that a `Collect` has yet to read.
pub(super) struct Computed {
    /// The variables that hold the slots.
    pub vars: Vec<Var>,
    /// The values of those variables, or nothing if they were computed inside `Lanes` and are out of scope.
    pub values: Vec<Value>,
}

/// Returns whether a `Par`'s body only computes a tile's element, with no branch and no other effect. It can
/// then be emitted straight into the block's code, where its values stay in scope.
fn only_computes(items: &TileLoop<'_>) -> bool {
    items.body.iter().all(|stmt| match stmt.op {
        Op::Store { to, .. } => Some(to.buffer) == items.target,
        ref op => op.effects().is_pure(),
    })
}

impl Tiles<'_> {
    /// Recognises a thread-level `Par` that reads or makes a tile.
    pub(super) fn items_of<'a>(&self, stmt: &'a Stmt) -> Option<TileLoop<'a>> {
        let Op::Par { level: ir::Level::Thread, index, len, ref body } = stmt.op else { return None };
        let (mut shape, mut target, mut reduces) = (None, None, None);
        ir::walk(body, &mut |stmt| match stmt.op {
            Op::Store { to, .. } if let Some(&computed) = self.targets.get(&to.buffer) => {
                (shape, target) = (Some(computed), Some(to.buffer));
            }
            Op::Tile(ref tile) => {
                shape = shape.or(Some(tile.shape));
                reduces = reduces.or((tile.kind == TileKind::Pair).then(|| (tile.tiles[0], tile.shape)));
            }
            _ => {}
        });
        let shape =
            shape.map(|shape| TileShape { cols: self.b.bounds(len).high as u32 / shape.rows, ..shape })?;
        Some(TileLoop { index, body, shape, target, reduces })
    }

    /// Emits the body for one slot, and returns the element that it stores to the new tile, if any. `pair`
    /// holds the operands if the body is a reduction's operator.
    fn item(
        &mut self,
        items: &TileLoop<'_>,
        slot: (usize, usize),
        pair: [Value; 2],
        var: Option<Var>,
    ) -> Option<Value> {
        let (position, cols) =
            (self.grids.of(items.shape).position(self.b, items.shape, slot), items.shape.cols.into());
        let start = self.b.mul(position.0, Value::u64(cols));
        let index = self.b.add(start, position.1);
        self.b.bind(items.index, index);
        self.item = Some(Item { index: items.index, cols, position, slot, pair, var, result: None });
        let at = self.b.at;
        self.stmts(items.body);
        self.b.at = at;
        let result = self.item.take()?.result;
        if only_computes(items) { result } else { Some(self.b.get(var?)) }
    }

    /// Emits `op` for the current slot if it is one of the operations that depend on the slot, and returns
    /// whether it was.
    pub(super) fn in_item(&mut self, item: Item, op: &Op) -> bool {
        match *op {
            Op::Let(to, Expr::Binary(op @ (Binary::Div | Binary::Rem), x, cols))
                if x == item.index.into() && cols.known() == Some(item.cols) =>
            {
                self.b.bind(to, if op == Binary::Div { item.position.0 } else { item.position.1 });
            }
            Op::Tile(TileOp { kind: TileKind::Pair, ref to, .. }) => {
                to.iter().zip(item.pair).for_each(|(&to, value)| self.b.bind(to, value));
            }
            Op::Tile(TileOp { shape, ref to, ref tiles, .. }) => {
                let (_, cols) = self.grids.of(shape).slots(shape);
                let element = self.slots(tiles[0], shape)[item.slot.0 * cols + item.slot.1 % cols];
                self.b.bind(to[0], element);
            }
            Op::Store { to, ref values, .. }
                if let Some(var) = item.var.filter(|_| self.targets.contains_key(&to.buffer)) =>
            {
                let value = self.b.renamed(values[0]);
                self.b.push(Op::Set(var, value));
                self.item = Some(Item { result: Some(value), ..item });
            }
            _ => return false,
        }
        true
    }

    /// Lowers a `Par` over a tile, and records the slots of the tile that it makes.
    pub(super) fn items(&mut self, items: &TileLoop<'_>) {
        let grid = self.grids.of(items.shape);
        let (rows, cols) = grid.slots(items.shape);
        let count = if items.target.is_some() { rows * cols } else { 0 };
        let vars: Vec<Var> = (0..count).map(|_| self.b.kernel.new_var(items.shape.ty, None)).collect();
        self.align_pairs(items);
        let values = match items.reduces {
            Some((tile, shape)) if cols == 1 => self.reduce(items, self.slots(tile, shape), &vars),
            Some((tile, shape)) => self.in_threads(items, |pass| {
                let slots = pass.slots(tile, shape);
                let partial = |(slot, &var): (usize, &Var)| {
                    let row = slots.chunks(slots.len() / rows).nth(slot / cols).unwrap_or_default();
                    let own: Vec<Value> = row.iter().copied().skip(slot % cols).step_by(cols).collect();
                    pass.combine(items, slot / cols, &own, var)
                };
                vars.iter().enumerate().map(partial).collect()
            }),
            None => self.in_threads(items, |pass| {
                let each = |pass: &mut Self| {
                    let slots =
                        (0..rows * cols).map(|slot| ((slot / cols, slot % cols), vars.get(slot).copied()));
                    slots.filter_map(|(slot, var)| pass.item(items, slot, [Value::FALSE; 2], var)).collect()
                };
                if items.target.is_some() || items.shape.cols > 1 {
                    return each(pass);
                }
                // In a tile with one column several threads hold each element, but an effect must happen only
                // once.
                let (lane, warp) = (grid.digit(pass.b, 1, 4), grid.digit(pass.b, WARP, grid.across));
                let other = pass.b.or(lane, warp);
                let is_first = pass.b.eq(other, Value::u64(0));
                pass.when(is_first, |pass| drop(each(pass)));
                Vec::new()
            }),
        };
        self.computed.extend(items.target.map(|buffer| (buffer, Computed { vars, values })));
    }

    /// Runs `emit`, which copies the body, inside `Lanes` unless the body only computes. Returns its values
    /// if they stay in scope, and otherwise nothing.
    fn in_threads(&mut self, items: &TileLoop<'_>, emit: impl FnOnce(&mut Self) -> Vec<Value>) -> Vec<Value> {
        if only_computes(items) {
            return emit(self);
        }
        let body = self.nested(|pass| drop(emit(pass)));
        in_each_thread(self.b, body);
        Vec::new()
    }

    /// Requires the alignment that lets `vectorise` merge a thread's global accesses in pairs. A thread's
    /// slots come in pairs of neighbouring columns.
    fn align_pairs(&mut self, items: &TileLoop<'_>) {
        let (b, mut wanted) = (&*self.b, Vec::new());
        let body = if self.staging.is_aligned_version() && items.shape.cols > 1 { items.body } else { &[] };
        for (place, access) in body.iter().flat_map(|stmt| stmt.op.places()) {
            let mut pairs = Neighbours::new(b, items.index, body, 2);
            let is_global = matches!(b.kernel.buffer(place.buffer).space, Space::Global(_));
            if is_global && !access.atomic && pairs.is_one_access(place) {
                // This is called for the alignment that it adds. If the guard may still split a pair, that
                // alignment does no harm.
                pairs.is_run_invariant(access.guard);
                wanted.extend(pairs.needs());
            }
        }
        wanted.iter().for_each(|needs| _ = require(self.b, needs));
    }

    /// Combines `values` in a balanced tree with the reduction's operator. Each combination also assigns its
    /// result to `var`.
    fn combine(&mut self, items: &TileLoop<'_>, row: usize, values: &[Value], var: Var) -> Value {
        if let [only] = *values {
            return only;
        }
        let (first, second) = values.split_at(values.len() / 2);
        let pair = [first, second].map(|half| self.combine(items, row, half, var));
        self.item(items, (row, 0), pair, Some(var)).expect("an operator stores its result")
    }

    /// Reduces each row to one element: first within each thread, then across the four lanes that share the
    /// row, and then across warps. The results are left in `vars`, and are also returned if they are in
    /// scope.
    fn reduce(&mut self, items: &TileLoop<'_>, slots: Rc<[Value]>, vars: &[Var]) -> Vec<Value> {
        let in_warps = self.in_threads(items, |pass| {
            let in_warp = |(row, own): (usize, &[Value])| {
                let mut total = pass.combine(items, row, own, vars[row]);
                for distance in [1, 2] {
                    let theirs = pass.b.shuffle(Collective::ShuffleXor(distance), total);
                    total = pass.combine(items, row, &[total, theirs], vars[row]);
                }
                total
            };
            slots.chunks(slots.len() / vars.len()).enumerate().map(in_warp).collect()
        });
        if self.grids.of(items.shape).across == 1 {
            return in_warps;
        }
        self.reduce_across_warps(items, vars);
        Vec::new()
    }

    /// Combines the partial results in `vars` of the warps that share each row. One lane of each warp stores
    /// its result to shared memory, and then every thread combines those of its own rows.
    fn reduce_across_warps(&mut self, items: &TileLoop<'_>, vars: &[Var]) {
        let (shape, grid) = (items.shape, self.grids.of(items.shape));
        let space = Space::Group {
            level: shape.level,
            len: grid.across * shape.rows,
            launch_len: None,
            in_registers: None,
        };
        let buffer = self.b.kernel.new_buffer(Buffer {
            name: Some("partials"),
            layout: Layout::scalar(shape.ty),
            space,
        });
        let place = |pass: &mut Self, warp: Value, row: usize| {
            let (start, (row, _)) =
                (pass.b.mul(warp, Value::u64(shape.rows.into())), grid.position(pass.b, shape, (row, 0)));
            Place { buffer, index: pass.b.add(start, row), offset: 0 }
        };
        self.b.push(Op::Alloc(buffer));
        let share = self.nested(|pass| {
            let (lane, warp) = (grid.digit(pass.b, 1, 4), grid.digit(pass.b, WARP, grid.across));
            let is_first = pass.b.eq(lane, Value::u64(0));
            for (row, &var) in vars.iter().enumerate() {
                let (to, total) = (place(pass, warp, row), pass.b.get(var));
                pass.b.store(to, total, is_first);
            }
        });
        in_each_thread(self.b, share);
        let gather = self.nested(|pass| {
            for (row, &var) in vars.iter().enumerate() {
                let places: Vec<Place> =
                    (0..grid.across).map(|warp| place(pass, Value::u64(warp.into()), row)).collect();
                let totals: Vec<Value> =
                    places.into_iter().map(|from| pass.b.load(shape.ty, from, Value::TRUE)).collect();
                pass.combine(items, row, &totals, var);
            }
        });
        in_each_thread(self.b, gather);
    }
}

//! The `tiles` pass: lowers operations on [tiles](crate::ir::TileOp) to scalar values and tensor-core
//! instructions. No other pass knows how `mma` lays out its fragments.
//!
//! Before this pass a tile is one opaque value. After it, each thread holds its share of the elements as
//! ordinary values, called its *slots*. [`warp_grid`] defines which elements those are. The pass rewrites
//! each use of a tile:
//!
//! - A variable or a select becomes one variable or select for each slot.
//! - A `Par` over a tile's elements, which holds a user's closure, becomes a copy of its body for each slot
//!   ([`items`]).
//! - A product becomes `ldmatrix` and `mma` instructions ([`products`]).
//! - A store to a factor in shared memory gets a swizzled index, and a plain load of a factor gets vector
//!   accesses ([`staging`](crate::passes::staging)).
//!
//! One warp holds a tile of 16 by 8 in four slots of each lane:
//!
//! ```text
//! // before
//! %new: u32 = tile 16x8 product %old, @left[0], @right[0]
//! par thread %i < 128 {
//!   %x: f32 = tile 16x8 element %new
//!   store %x to @out[%i]
//! }
//!
//! // after
//! %a0, %a1, %a2, %a3: u32 = load matrices @left[..]
//! %b0, %b1: u32 = load transposed matrices @right[..]
//! %d0, %d1, %d2, %d3: f32 = mma.f16 %a0, %a1, %a2, %a3, %b0, %b1, %c0, %c1, %c2, %c3
//! lanes %1 {
//!   store %d0 to @out[%own]           own = lane / 4 * 8 + lane % 4 * 2
//!   store %d1 to @out[..]             own + 1
//!   store %d2 to @out[..]             own + 64
//!   store %d3 to @out[..]             own + 65
//! }
//! ```
//!
//! # Soundness
//!
//! The items of a `Par` may run on any thread, so each runs on the thread that holds its element. All tiles
//! with the same level and number of rows use the same grid of warps, so corresponding elements of two tiles
//! are in the same slot of the same thread.
//!
//! Later passes assume that control flow in a block's code is uniform. Slots are the only values there that
//! differ from thread to thread, and nothing there branches on them: a closure that branches or has effects
//! is wrapped in `Lanes`.
//!
//! The pass refuses a tile that the warps cannot share evenly, one whose shape differs between paths, and one
//! that is chosen from a long array at run time.

mod items;
mod products;
mod shapes;
mod warp_grid;

use std::rc::Rc;

use items::{Computed, Item};
use products::Left;
use rustc_hash::FxHashMap;
use shapes::Holder;
use warp_grid::WarpGrids;

use crate::builder::{Builder, Rewrite};
use crate::ir::{
    self, Block, BufferId, Expr, Fault, Level, Op, Stmt, Temp, TileKind, TileOp, TileShape, Value, Var,
};
use crate::passes::Context;
use crate::passes::staging::{Staging, TileLoad, Width, in_each_thread};

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Result<Block, Fault> {
    if !ir::any(&body, &|op| matches!(op, Op::Tile(_))) {
        return Ok(body);
    }
    let mut targets = FxHashMap::default();
    ir::walk(&body, &mut |stmt| {
        if let Op::Tile(TileOp { kind: TileKind::Collect, shape, staged, .. }) = &stmt.op {
            targets.insert(staged[0].place.buffer, *shape);
        }
    });
    let (staging, shapes, grids) =
        (Staging::new(cx, &body), shapes::find(&body)?, WarpGrids::choose(&cx.b, &body)?);
    let (values, vars, computed, item, refused) = Default::default();
    let mut pass = Tiles {
        b: &mut cx.b,
        staging,
        shapes,
        grids,
        targets,
        values,
        vars,
        computed,
        item,
        in_lanes: false,
        refused,
    };
    let body = pass.run(&body);
    pass.refused.map_or(Ok(body), Err)
}

struct Tiles<'a> {
    b: &'a mut Builder,
    staging: Staging,
    /// The shape of each old value and variable that holds a tile.
    shapes: FxHashMap<Holder, TileShape>,
    grids: WarpGrids,
    /// The placeholder buffers to which a `Par` stores a new tile's elements, each with that tile's shape.
    targets: FxHashMap<BufferId, TileShape>,
    /// The slots of each old value.
    values: FxHashMap<Temp, Rc<[Value]>>,
    /// The variables for the slots of each old variable.
    vars: FxHashMap<Var, Vec<Var>>,
    /// The slots of each tile that has been computed but not yet collected, by its placeholder buffer.
    computed: FxHashMap<BufferId, Computed>,
    /// The slot for which a `Par`'s body is being copied, if any.
    item: Option<Item>,
    /// Whether the current statement is inside `Lanes`. A store to a factor there comes from `pipeline`,
    /// which has swizzled it already.
    in_lanes: bool,
    refused: Option<Fault>,
}

impl Tiles<'_> {
    /// Returns how many slots each thread has in a tile of this shape.
    fn count(&self, shape: TileShape) -> usize {
        let (rows, cols) = self.grids.of(shape).slots(shape);
        rows * cols
    }

    /// Returns the slots of an old tile. A tile that has no value yet is all zeros.
    fn slots(&self, tile: Value, shape: TileShape) -> Rc<[Value]> {
        let known = tile.temp().and_then(|temp| self.values.get(&temp));
        known.cloned().unwrap_or_else(|| vec![Value::int(shape.ty, 0); self.count(shape)].into())
    }

    /// Returns the variables for the slots of an old variable, and creates them on first use.
    fn vars(&mut self, old: Var, shape: TileShape) -> Vec<Var> {
        let (count, kernel) = (self.count(shape), &mut self.b.kernel);
        let new = || (0..count).map(|_| kernel.new_var(shape.ty, kernel.vars[old.id as usize])).collect();
        self.vars.entry(old).or_insert_with(new).clone()
    }

    /// Emits a statement that defines a tile, and returns the tile's slots.
    fn define(&mut self, stmt: &Stmt, shape: TileShape) -> Vec<Value> {
        let grid = self.grids.of(shape);
        match stmt.op {
            Op::Get(_, var) => self.vars(var, shape).into_iter().map(|var| self.b.get(var)).collect(),
            Op::Let(_, Expr::Select(cond, a, b)) => {
                let (cond, a, b) = (self.b.renamed(cond), self.slots(a, shape), self.slots(b, shape));
                a.iter().zip(&*b).map(|(&a, &b)| self.b.select(cond, a, b)).collect()
            }
            Op::Tile(TileOp { kind: TileKind::Collect, ref staged, .. }) => {
                match self.computed.remove(&staged[0].place.buffer) {
                    Some(Computed { values, .. })
                        if !values.is_empty() && values.iter().all(|&it| self.b.is_visible(it)) =>
                    {
                        values
                    }
                    Some(Computed { vars, .. }) => vars.into_iter().map(|var| self.b.get(var)).collect(),
                    None => self.slots(Value::FALSE, shape).to_vec(),
                }
            }
            Op::Tile(ref tile) => {
                let mut staged = tile.staged.clone();
                staged.iter_mut().for_each(|staged| staged.place.index = self.b.renamed(staged.place.index));
                let TileKind::Product { factors, depth } = tile.kind else {
                    return products::load_tile(self.b, grid, shape, &staged[0]);
                };
                let held = tile.operand_shapes().nth(1).map(|(left, shape)| (self.slots(left, shape), shape));
                let left = match &held {
                    Some((slots, shape)) => Left::of_tile(self.b, grid, *shape, slots),
                    None => Left::Staged(staged[0]),
                };
                let (mut sums, right) =
                    (self.slots(tile.tiles[0], shape).to_vec(), &staged[staged.len() - 1]);
                products::add_product(self.b, (grid, shape), &mut sums, (left, right), (factors, depth));
                sums
            }
            _ => {
                let message = "a tile lives in registers, so it cannot be chosen from a long array by an index that is not \
                               known at capture; mark the loop `#[unroll]`";
                self.refused.get_or_insert(Fault { at: stmt.at, message: message.to_owned() });
                self.slots(Value::FALSE, shape).to_vec()
            }
        }
    }

    /// Emits `stmt` with vector accesses, if it is a tile load of a factor that allows them. Returns whether
    /// it did.
    fn load_factor(&mut self, stmt: &Stmt) -> bool {
        let is_factor =
            |load: &TileLoad<'_>| load.targets().all(|buffer| self.staging.swizzles.contains_key(&buffer));
        let Some(load) = TileLoad::of(self.b, stmt).filter(is_factor) else { return false };
        let width @ (Width::Wide | Width::Tested(_)) = self.staging.width(self.b, &load) else {
            return false;
        };
        load.emit_checks(self.b);
        let body = self.b.block(|b| load.emit(b, &width, false, &|b, place| self.staging.laid_out(b, place)));
        in_each_thread(self.b, body);
        true
    }
}

impl Rewrite for Tiles<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if self.item.is_some_and(|item| self.in_item(item, &stmt.op)) {
            return;
        }
        match stmt.op {
            ref op
                if let Some((to, shape)) =
                    op.results().iter().find_map(|&to| Some((to, *self.shapes.get(&Holder::Temp(to))?))) =>
            {
                let slots = self.define(stmt, shape);
                self.values.insert(to, slots.into());
            }
            Op::Set(var, tile) if let Some(&shape) = self.shapes.get(&Holder::Var(var)) => {
                for (var, &value) in self.vars(var, shape).into_iter().zip(&*self.slots(tile, shape)) {
                    self.b.push(Op::Set(var, value));
                }
            }
            Op::Par { level: Level::Thread, .. } if let Some(items) = self.items_of(stmt) => {
                self.items(&items)
            }
            Op::Par { level: Level::Thread, .. } => {
                if !self.load_factor(stmt) {
                    self.copy(stmt);
                }
            }
            Op::Lanes { .. } => {
                self.in_lanes = true;
                self.copy(stmt);
                self.in_lanes = false;
            }
            Op::Store { to, .. } if !self.in_lanes && self.staging.swizzles.contains_key(&to.buffer) => {
                let mut op = self.b.renamed_op(&stmt.op);
                op.places_mut().for_each(|place| *place = self.staging.laid_out(self.b, *place));
                self.b.push(op);
            }
            _ => self.copy(stmt),
        }
    }
}

//! Gives each thread its share of every [tile](crate::ir::TileOp), as ordinary values.
//!
//! A tile becomes a list of *slots*, and a variable that holds one becomes a variable for each. A `Par` over its elements is
//! copied for each slot, and a product becomes `ldmatrix` and `mma`. For one warp and 16 by 8 sums:
//!
//! ```text
//! %new = tile 16x8 product %old, @a[0], @b[0]      %a0, %a1, %a2, %a3 = load matrices @a[..]
//!                                                  %b0, %b1 = load transposed matrices @b[..]
//!                                                  %d0, %d1, %d2, %d3 = mma.f16 %a0, .., %b1, %c0, .., %c3
//! ```
//!
//! Slots are the only values in a block's code that differ from thread to thread. Nothing there branches on them: a closure
//! that does more than compute is wrapped in `Lanes`.

mod items;
mod products;
mod shapes;
mod spread;

use std::rc::Rc;

use items::{Item, Made};
use products::Left;
use rustc_hash::FxHashMap;
use shapes::Holder;
use spread::Spreads;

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
    let (staging, shapes, spreads) =
        (Staging::new(cx, &body), shapes::find(&body)?, Spreads::choose(&cx.b, &body)?);
    let (values, vars, made, item, refused) = Default::default();
    let mut pass = Tiles {
        b: &mut cx.b,
        staging,
        shapes,
        spreads,
        targets,
        values,
        vars,
        made,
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
    shapes: FxHashMap<Holder, TileShape>,
    spreads: Spreads,
    /// The buffers that only stand for a tile that is being made.
    targets: FxHashMap<BufferId, TileShape>,
    /// The slots of each old value and variable.
    values: FxHashMap<Temp, Rc<[Value]>>,
    vars: FxHashMap<Var, Vec<Var>>,
    made: FxHashMap<BufferId, Made>,
    item: Option<Item>,
    /// Whether this is in `Lanes`. A store to a factor there is a pipeline's, and has its layout already.
    in_lanes: bool,
    refused: Option<Fault>,
}

impl Tiles<'_> {
    fn count(&self, shape: TileShape) -> usize {
        let (rows, cols) = self.spreads.of(shape).slots(shape);
        rows * cols
    }

    /// The slots of an old value. One that has none yet is all zeros.
    fn slots(&self, tile: Value, shape: TileShape) -> Rc<[Value]> {
        let known = tile.temp().and_then(|temp| self.values.get(&temp));
        known.cloned().unwrap_or_else(|| vec![Value::int(shape.ty, 0); self.count(shape)].into())
    }

    fn vars(&mut self, old: Var, shape: TileShape) -> Vec<Var> {
        let (count, kernel) = (self.count(shape), &mut self.b.kernel);
        let new = || (0..count).map(|_| kernel.new_var(shape.ty, kernel.vars[old.id as usize])).collect();
        self.vars.entry(old).or_insert_with(new).clone()
    }

    /// The slots of the tile that a statement defines.
    fn define(&mut self, stmt: &Stmt, shape: TileShape) -> Vec<Value> {
        let spread = self.spreads.of(shape);
        match stmt.op {
            Op::Get(_, var) => self.vars(var, shape).into_iter().map(|var| self.b.get(var)).collect(),
            Op::Let(_, Expr::Select(cond, a, b)) => {
                let (cond, a, b) = (self.b.renamed(cond), self.slots(a, shape), self.slots(b, shape));
                a.iter().zip(&*b).map(|(&a, &b)| self.b.select(cond, a, b)).collect()
            }
            Op::Tile(TileOp { kind: TileKind::Collect, ref staged, .. }) => {
                match self.made.remove(&staged[0].place.buffer) {
                    Some(Made { values, .. })
                        if !values.is_empty() && values.iter().all(|&it| self.b.is_visible(it)) =>
                    {
                        values
                    }
                    Some(Made { vars, .. }) => vars.into_iter().map(|var| self.b.get(var)).collect(),
                    None => self.slots(Value::FALSE, shape).to_vec(),
                }
            }
            Op::Tile(ref tile) => {
                let mut staged = tile.staged.clone();
                staged.iter_mut().for_each(|staged| staged.place.index = self.b.renamed(staged.place.index));
                let TileKind::Product { factors, depth } = tile.kind else {
                    return products::load_tile(self.b, spread, shape, &staged[0]);
                };
                let held = tile.operand_shapes().nth(1).map(|(left, shape)| (self.slots(left, shape), shape));
                let left = match &held {
                    Some((slots, shape)) => Left::of_tile(self.b, spread, *shape, slots),
                    None => Left::Staged(staged[0]),
                };
                let (mut sums, right) =
                    (self.slots(tile.tiles[0], shape).to_vec(), &staged[staged.len() - 1]);
                products::add_product(self.b, (spread, shape), &mut sums, (left, right), (factors, depth));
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

    /// Emits a load of a factor that no pipeline has taken, and says whether it did.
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

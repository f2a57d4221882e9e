//! Tracks the shapes of tiles during recording. A tile is an opaque `U32` in the IR, so its type does not
//! give its shape.

use rustc_hash::FxHashMap;

use super::Builder;
use crate::analysis::affine::Poly;
use crate::ir::{Expr, Op, Staged, Temp, TileKind, TileOp, TileShape, Type, Value, Var};

/// The shapes of the values and variables that hold tiles. If a variable is assigned tiles of different
/// shapes, the last one is kept here, and the `tiles` pass refuses the kernel.
#[derive(Default)]
pub(super) struct Shapes {
    of_temp: FxHashMap<Temp, TileShape>,
    of_var: FxHashMap<Var, TileShape>,
}

impl Builder {
    /// Emits an operation whose result is a tile.
    pub fn tile(
        &mut self,
        kind: TileKind,
        shape: TileShape,
        tiles: Vec<Value>,
        staged: Vec<Staged>,
    ) -> Value {
        let to = self.temp(Type::U32);
        self.shapes.of_temp.insert(to, shape);
        self.push(Op::Tile(TileOp { kind, shape, to: vec![to], tiles, staged }));
        to.into()
    }

    /// Returns the shape of `tile`, or `None` if it is not a tile or has no value yet.
    pub fn tile_shape(&self, tile: Value) -> Option<TileShape> {
        self.shapes.of_temp.get(&tile.temp()?).copied()
    }

    /// Records that `var` has the shape of `value`, if that is a tile.
    pub fn note_assignment(&mut self, var: Var, value: Value) {
        let shape = self.tile_shape(value);
        self.shapes.of_var.extend(shape.map(|shape| (var, shape)));
    }

    /// Propagates the shapes of tiles through a variable's read or write, or through a select.
    pub(super) fn follow_shapes(&mut self, op: &Op) {
        let (to, shape) = match *op {
            _ if self.shapes.of_temp.is_empty() => return,
            Op::Set(var, value) => return self.note_assignment(var, value),
            Op::Get(to, var) => (to, self.shapes.of_var.get(&var).copied()),
            Op::Let(to, Expr::Select(_, a, b)) => (to, self.tile_shape(a).or(self.tile_shape(b))),
            _ => return,
        };
        self.shapes.of_temp.extend(shape.map(|shape| (to, shape)));
    }

    /// Returns whether `index` has stride 1 in `minor` and also depends on `major`, like
    /// `major * width + minor`.
    pub fn is_contiguous_in(&self, index: Value, [major, minor]: [Temp; 2]) -> bool {
        let poly = Poly::modular(self, index);
        poly.atoms().any(|atom| atom == major)
            && poly.split(minor).is_some_and(|(step, _)| step.known() == Some(1))
    }
}

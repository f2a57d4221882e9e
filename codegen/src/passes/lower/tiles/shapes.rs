//! Infers which values and variables hold tiles, and their shapes. In the IR they are all just `U32`s.
//!
//! Tile operations state the shapes of their operands and results. Those shapes are propagated through
//! variables and selects, to a fixed point.

use rustc_hash::FxHashMap;

use crate::ir::{self, Expr, Fault, Op, Stmt, Temp, TileShape, Value, Var};

/// A value or variable that may hold a tile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Temp(Temp),
    Var(Var),
}

/// Returns an operation's constraints. Each is a set of holders that must have the same shape, and that shape
/// if the operation states it.
fn claims(op: &Op) -> Vec<(Vec<Holder>, Option<TileShape>)> {
    let temps = |values: &[Value]| {
        values.iter().filter_map(|value| value.temp().map(Holder::Temp)).collect::<Vec<_>>()
    };
    match *op {
        Op::Tile(ref tile) => {
            let result = tile.gives_tile().then(|| (tile.to[0].into(), tile.shape));
            tile.operand_shapes().chain(result).map(|(value, shape)| (temps(&[value]), Some(shape))).collect()
        }
        Op::Get(to, var) => vec![(vec![Holder::Temp(to), Holder::Var(var)], None)],
        Op::Set(var, Value::Temp(from)) => vec![(vec![Holder::Temp(from), Holder::Var(var)], None)],
        Op::Let(to, Expr::Select(_, a, b)) => vec![(temps(&[to.into(), a, b]), None)],
        _ => Vec::new(),
    }
}

/// Returns the shape of everything that holds a tile. Fails if one holder would have two shapes.
pub(super) fn find(body: &[Stmt]) -> Result<FxHashMap<Holder, TileShape>, Fault> {
    let (mut all, mut shapes) = (Vec::new(), FxHashMap::default());
    ir::walk(body, &mut |stmt| all.extend(claims(&stmt.op).into_iter().map(|claim| (claim, stmt.at))));
    loop {
        let known = shapes.len();
        for ((holders, stated), at) in &all {
            let Some(shape) =
                stated.or_else(|| holders.iter().find_map(|holder| shapes.get(holder).copied()))
            else {
                continue;
            };
            if let Some(other) =
                holders.iter().map(|&holder| *shapes.entry(holder).or_insert(shape)).find(|&it| it != shape)
            {
                let message = format!(
                    "a tile keeps one shape through an `if` or a loop, but this is {} by {} on one path and {} by {} on another",
                    shape.rows, shape.cols, other.rows, other.cols
                );
                return Err(Fault { at, message });
            }
        }
        if shapes.len() == known {
            return Ok(shapes);
        }
    }
}

//! Visitors for the operands, results and nested blocks of expressions and statements. No `match` here has a
//! wildcard, so a new operation cannot be left out.
#![deny(clippy::wildcard_enum_match_arm)]

use std::slice;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::{AtomicOp, Block, Collective, Expr, Label, Op, Place, Staged, Stmt, Temp, TileOp, Type, Value};

impl Value {
    /// Returns the temporary, or `None` for a constant.
    pub fn temp(self) -> Option<Temp> {
        match self {
            Value::Const(_) => None,
            Value::Temp(temp) => Some(temp),
        }
    }
}

impl Expr {
    /// Returns the type of the result.
    pub fn ty(self) -> Type {
        match self {
            Expr::Unary(op, a) => op.result(a.ty()),
            Expr::Binary(op, a, _) => op.result(a.ty()),
            Expr::MulAdd(a, ..) | Expr::Dot4(a, ..) | Expr::Select(_, a, _) => a.ty(),
            Expr::Cast(_, ty) | Expr::Bitcast(_, ty) | Expr::Lookup(_, ty, _) => ty,
            Expr::Blocked(_) => Type::Bool,
            Expr::Packed(..) | Expr::NarrowPair(..) | Expr::Opaque(_) => Type::U32,
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount => Type::U32,
            Expr::Address(_) => Type::U64,
        }
    }

    /// Returns whether the host can evaluate the expression from its operands, and get the same bits as the
    /// device.
    pub fn is_exact(self) -> bool {
        match self {
            Expr::Unary(op, _) => op.is_exact(),
            Expr::Binary(op, ..) => op.is_exact(),
            Expr::MulAdd(..) | Expr::Select(..) | Expr::Cast(..) | Expr::Bitcast(..) => true,
            Expr::Packed(..) | Expr::NarrowPair(..) | Expr::Dot4(..) => true,
            Expr::Lookup(..) | Expr::Blocked(_) | Expr::Opaque(_) => false,
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => false,
        }
    }

    /// Returns the expression with `f` applied to each operand.
    #[inline]
    pub fn map(self, mut f: impl FnMut(Value) -> Value) -> Expr {
        match self {
            Expr::Unary(op, a) => Expr::Unary(op, f(a)),
            Expr::Binary(op, a, b) => Expr::Binary(op, f(a), f(b)),
            Expr::MulAdd(a, b, c) => Expr::MulAdd(f(a), f(b), f(c)),
            Expr::Dot4(a, b, c) => Expr::Dot4(f(a), f(b), f(c)),
            Expr::Select(a, b, c) => Expr::Select(f(a), f(b), f(c)),
            Expr::Cast(a, ty) => Expr::Cast(f(a), ty),
            Expr::Bitcast(a, ty) => Expr::Bitcast(f(a), ty),
            Expr::Packed(op, ty, a, b) => Expr::Packed(op, ty, f(a), f(b)),
            Expr::NarrowPair(ty, a, b) => Expr::NarrowPair(ty, f(a), f(b)),
            Expr::Lookup(table, ty, index) => Expr::Lookup(table, ty, f(index)),
            Expr::Blocked(enough) => Expr::Blocked(f(enough)),
            Expr::Opaque(a) => Expr::Opaque(f(a)),
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => self,
        }
    }

    /// Returns the operands, in order.
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let operands = match self {
            Expr::Unary(_, a) | Expr::Cast(a, _) | Expr::Bitcast(a, _) => [Some(a), None, None],
            Expr::Lookup(.., a) | Expr::Blocked(a) | Expr::Opaque(a) => [Some(a), None, None],
            Expr::Binary(_, a, b) | Expr::Packed(.., a, b) | Expr::NarrowPair(_, a, b) => {
                [Some(a), Some(b), None]
            }
            Expr::MulAdd(a, b, c) | Expr::Dot4(a, b, c) | Expr::Select(a, b, c) => {
                [Some(a), Some(b), Some(c)]
            }
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => [None; 3],
        };
        operands.into_iter().flatten()
    }

    /// Evaluates the expression, with `value` supplying its operands. Returns `None` if the operands do not
    /// determine the result, as for `ThreadIndex` or a table lookup.
    #[inline]
    pub fn eval(self, mut value: impl FnMut(Value) -> super::Scalar) -> Option<super::Scalar> {
        Some(match self {
            Expr::Unary(op, a) => op.eval(value(a)),
            Expr::Binary(op, a, b) => op.eval(value(a), value(b)),
            Expr::MulAdd(a, b, c) => super::mul_add(value(a), value(b), value(c)),
            Expr::Dot4(a, b, c) => super::dot4(value(a).bits(), value(b).bits(), value(c).bits()),
            Expr::Select(a, b, c) => {
                let chosen = if value(a).bits() != 0 { b } else { c };
                value(chosen)
            }
            Expr::Cast(a, ty) => super::cast(value(a), ty),
            Expr::Bitcast(a, ty) => super::Scalar::new(ty, value(a).bits()),
            Expr::Packed(op, ty, a, b) => super::packed(op, ty, value(a).bits(), value(b).bits()),
            Expr::NarrowPair(ty, a, b) => super::narrow_pair(ty, value(a).bits(), value(b).bits()),
            Expr::Lookup(..) | Expr::Blocked(_) | Expr::Opaque(_) => return None,
            Expr::ThreadIndex | Expr::BlockIndex | Expr::BlockCount | Expr::Address(_) => return None,
        })
    }
}

/// The pattern for the operations that only define values, or only change a variable.
macro_rules! on_values {
    () => {
        Op::Let(..)
            | Op::Get(..)
            | Op::Set(..)
            | Op::Pick { .. }
            | Op::Put { .. }
            | Op::Sample { .. }
            | Op::Faulted(_)
            | Op::Collective { .. }
            | Op::Mma { .. }
    };
}

/// The pattern for the operations that have a [`Place`].
macro_rules! on_memory {
    () => {
        Op::Load { .. }
            | Op::Store { .. }
            | Op::Atomic { .. }
            | Op::CopyAsync { .. }
            | Op::LoadMatrices { .. }
            | Op::Tile(_)
    };
}

/// The pattern for the operations that have no result, guard or nested block.
macro_rules! without_results {
    () => {
        Op::Check { .. }
            | Op::Break(_)
            | Op::Barrier(_)
            | Op::Fence(_)
            | Op::Sleep(_)
            | Op::Boundary(..)
            | Op::Alloc(_)
            | Op::CommitCopies
            | Op::AwaitCopies(_)
    };
}

/// The pattern for the operations that have a nested block.
macro_rules! structured {
    () => {
        Op::If { .. }
            | Op::Scope { .. }
            | Op::Loop { .. }
            | Op::For { .. }
            | Op::Par { .. }
            | Op::Lanes { .. }
            | Op::Region { .. }
    };
}

/// Calls `$f` on each operand of `$op`, which may be a shared or a mutable reference. The caller handles
/// `Let`.
macro_rules! each_operand {
    ($op:expr, $f:ident) => {
        match $op {
            Op::Set(_, value) | Op::If { cond: value, .. } | Op::Par { len: value, .. } => $f(value),
            Op::Load { from: Place { index, .. }, guard, .. } => [index, guard].into_iter().for_each($f),
            Op::Store { to: Place { index, .. }, values, guard } => {
                [index, guard].into_iter().chain(values).for_each($f)
            }
            Op::Atomic { op, place: Place { index, .. }, operand, guard, .. } => {
                let expected = if let AtomicOp::CompareExchange(value) = op { Some(value) } else { None };
                [index, operand, guard].into_iter().chain(expected).for_each($f)
            }
            Op::CopyAsync { to: Place { index: to, .. }, from: Place { index: from, .. }, guard, .. } => {
                [to, from, guard].into_iter().for_each($f)
            }
            Op::LoadMatrices { from: Place { index, .. }, .. } => $f(index),
            Op::Mma { operands, .. } => operands.into_iter().for_each($f),
            Op::Tile(TileOp { tiles, staged, .. }) => {
                let indices = staged.into_iter().map(|Staged { place: Place { index, .. }, .. }| index);
                tiles.into_iter().chain(indices).for_each($f)
            }
            Op::CommitCopies | Op::AwaitCopies(_) => {}
            Op::Sample { texture, x, y, .. } => [texture, x].into_iter().chain(y).for_each($f),
            Op::StoreTexel { surface, x, y, values, guard } => {
                [surface, x, guard].into_iter().chain(y).chain(values).for_each($f)
            }
            Op::Check { ok, details, .. } => [ok].into_iter().chain(details).for_each($f),
            Op::For { start, end, step, .. } => [start, end, step].into_iter().for_each($f),
            Op::Collective { op, operand, .. } => {
                let lane = if let Collective::Shuffle(lane) = op { Some(lane) } else { None };
                [operand].into_iter().chain(lane).for_each($f)
            }
            Op::Pick { index, values, .. } => [index].into_iter().chain(values).for_each($f),
            Op::Put { index, value, values, .. } => [index, value].into_iter().chain(values).for_each($f),
            Op::Let(..)
            | Op::Get(..)
            | Op::Faulted(_)
            | Op::Alloc(_)
            | Op::Barrier(_)
            | Op::Fence(_)
            | Op::Sleep(_)
            | Op::Boundary(..) => {}
            Op::Break(_) | Op::Scope { .. } | Op::Loop { .. } | Op::Lanes { .. } | Op::Region { .. } => {}
        }
    };
}

/// Iterates over the nested blocks of `$op`, which may be a shared or a mutable reference.
macro_rules! blocks {
    ($op:expr) => {
        match $op {
            Op::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Op::Scope { body, .. }
            | Op::Loop { body, .. }
            | Op::For { body, .. }
            | Op::Par { body, .. }
            | Op::Lanes { body, .. }
            | Op::Region { body, .. } => [Some(body), None],
            on_values!() | on_memory!() | Op::StoreTexel { .. } | without_results!() => [None, None],
        }
        .into_iter()
        .flatten()
    };
}

impl Op {
    /// Calls `f` on each operand, without entering nested blocks.
    pub fn operands(&self, mut f: impl FnMut(Value)) {
        if let Op::Let(_, expr) = self {
            return expr.operands().for_each(f);
        }
        let mut read = |value: &Value| f(*value);
        each_operand!(self, read);
    }

    /// Replaces each operand by the result of `f`, without entering nested blocks.
    pub fn map_operands(&mut self, mut f: impl FnMut(Value) -> Value) {
        if let Op::Let(_, expr) = self {
            return *expr = expr.map(f);
        }
        let mut replace = |value: &mut Value| *value = f(*value);
        each_operand!(self, replace);
    }

    /// Returns the values that the operation defines for later statements. A loop's index is not among them.
    pub fn results(&self) -> &[Temp] {
        match self {
            Op::Let(to, _) | Op::Get(to, _) | Op::Faulted(to) | Op::Collective { to, .. } => {
                slice::from_ref(to)
            }
            Op::Load { to, .. } | Op::Sample { to, .. } => to,
            Op::Atomic { old, .. } => old.as_slice(),
            Op::Pick { to, .. } => slice::from_ref(to),
            Op::Put { to, .. } | Op::LoadMatrices { to, .. } | Op::Tile(TileOp { to, .. }) => to,
            Op::Mma { to, .. } => to,
            Op::Set(..)
            | Op::Store { .. }
            | Op::CopyAsync { .. }
            | Op::StoreTexel { .. }
            | without_results!()
            | structured!() => &[],
        }
    }

    /// Returns the values that the operation defines, for renaming.
    pub fn results_mut(&mut self) -> &mut [Temp] {
        match self {
            Op::Let(to, _) | Op::Get(to, _) | Op::Faulted(to) | Op::Collective { to, .. } => {
                slice::from_mut(to)
            }
            Op::Load { to, .. } | Op::Sample { to, .. } => to,
            Op::Atomic { old, .. } => old.as_mut_slice(),
            Op::Pick { to, .. } => slice::from_mut(to),
            Op::Put { to, .. } | Op::LoadMatrices { to, .. } | Op::Tile(TileOp { to, .. }) => to,
            Op::Mma { to, .. } => to,
            Op::Set(..)
            | Op::Store { .. }
            | Op::CopyAsync { .. }
            | Op::StoreTexel { .. }
            | without_results!()
            | structured!() => &mut [],
        }
    }

    /// Returns the nested blocks.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        blocks!(self)
    }

    /// Returns the nested blocks, for editing.
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        blocks!(self)
    }

    /// Returns whether the operation has a nested block.
    pub fn is_structured(&self) -> bool {
        self.blocks().next().is_some()
    }

    /// Returns the operation's label, if a `Break` can leave it.
    pub fn label(&self) -> Option<Label> {
        match *self {
            Op::Scope { label, .. } | Op::Loop { label, .. } | Op::For { label, .. } => Some(label),
            Op::If { .. } | Op::Par { .. } | Op::Lanes { .. } | Op::Region { .. } => None,
            on_values!() | on_memory!() | Op::StoreTexel { .. } | without_results!() => None,
        }
    }

    /// Returns the addresses that the operation accesses, for editing, in the order of [`Op::places`].
    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        let places: SmallVec<[&mut Place; 2]> = match self {
            Op::Load { from: place, .. } | Op::Store { to: place, .. } | Op::Atomic { place, .. } => {
                smallvec![place]
            }
            Op::CopyAsync { to, from, .. } => smallvec![to, from],
            Op::LoadMatrices { from, .. } => smallvec![from],
            Op::Tile(tile) => tile.staged.iter_mut().map(|staged| &mut staged.place).collect(),
            on_values!() | Op::StoreTexel { .. } | without_results!() | structured!() => smallvec![],
        };
        places.into_iter()
    }

    /// Returns the guard, if a false guard makes the whole operation do nothing. An asynchronous copy has no
    /// such guard, since it still writes zeros.
    pub fn guard_mut(&mut self) -> Option<&mut Value> {
        match self {
            Op::Load { guard, .. }
            | Op::Store { guard, .. }
            | Op::Atomic { guard, .. }
            | Op::StoreTexel { guard, .. } => Some(guard),
            Op::CopyAsync { .. } | Op::LoadMatrices { .. } | Op::Tile(_) => None,
            on_values!() | without_results!() | structured!() => None,
        }
    }
}

/// Calls `f` on every statement at any depth, in pre-order.
pub fn walk<'a>(block: &'a [Stmt], f: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        f(stmt);
        stmt.op.blocks().for_each(|inner| walk(inner, f));
    }
}

/// Calls `f` on every statement at any depth, in pre-order, and lets it edit them.
pub fn walk_mut(block: &mut [Stmt], f: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        f(stmt);
        stmt.op.blocks_mut().for_each(|inner| walk_mut(inner, f));
    }
}

/// Returns whether any operation at any depth passes `test`.
pub fn any(block: &[Stmt], test: &impl Fn(&Op) -> bool) -> bool {
    block.iter().any(|stmt| test(&stmt.op) || stmt.op.blocks().any(|inner| any(inner, test)))
}

/// Counts the statements at all depths.
pub fn size(block: &[Stmt]) -> usize {
    let mut count = 0;
    walk(block, &mut |_| count += 1);
    count
}

/// Returns whether `body` holds a `Break` to a label outside it.
pub fn can_leave(body: &[Stmt]) -> bool {
    let (mut inner, mut leaves) = (FxHashSet::default(), false);
    walk(body, &mut |stmt| {
        inner.extend(stmt.op.label());
        if let Op::Break(label) = stmt.op {
            leaves |= !inner.contains(&label);
        }
    });
    leaves
}

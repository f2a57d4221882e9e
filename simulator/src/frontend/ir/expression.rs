//! Translates the IR's pure expressions.

use pitchstone_codegen::ir::{self, Binary, Expr, Type};

use super::{Loader, Refusal, ops, require};
use crate::lanes::Compute;
use crate::program::{Op, Preset};

impl Loader<'_> {
    /// Type-checks `expr`, and emits the instruction that computes it into `temp`.
    pub(super) fn expression(&mut self, temp: ir::Temp, expr: Expr) -> Refusal {
        let typed = |holds: bool| require(holds, || format!("{expr:?} is ill-typed as a {:?}", temp.ty));
        let mut name = |preset: Preset| {
            let reg = self.code.preset(preset);
            self.temps.insert(temp.id, reg);
            Ok(())
        };
        let (op, operands) = match expr {
            Expr::ThreadIndex => return name(Preset::Thread(0)),
            Expr::BlockIndex => return name(Preset::Block(0)),
            Expr::BlockCount => return name(Preset::Blocks(0)),
            Expr::Address(id) => {
                let base = self.code.program.buffers[self.buffer(id)?.index as usize].base;
                let reg = self.code.preset(base);
                self.temps.insert(temp.id, reg);
                return Ok(());
            }
            Expr::Unary(op, a) => {
                typed(op.accepts(a.ty()) && op.result(a.ty()) == temp.ty)?;
                (Op::Compute(ops::unary(op, a.ty())), vec![a])
            }
            Expr::Binary(op, a, b) => {
                let second = if matches!(op, Binary::Shl | Binary::Shr) { Type::U32 } else { a.ty() };
                typed(op.accepts(a.ty()) && b.ty() == second && op.result(a.ty()) == temp.ty)?;
                self.code.divides =
                    matches!(op, Binary::Div | Binary::Rem) && a.ty().is_int() && b.known().is_none();
                (Op::Compute(ops::binary(op, a.ty())), vec![a, b])
            }
            Expr::Packed(op, ty, a, b) => {
                typed(ty.is_half() && op.accepts(ty) && [a.ty(), b.ty(), temp.ty] == [Type::U32; 3])?;
                (Op::Compute(Compute::scalar(move |[a, b, ..]| ir::packed(op, ty, a, b).bits())), vec![a, b])
            }
            Expr::NarrowPair(ty, a, b) => {
                typed(ty.is_half() && [a.ty(), b.ty(), temp.ty] == [Type::F32, Type::F32, Type::U32])?;
                (Op::Compute(Compute::scalar(move |[a, b, ..]| ir::narrow_pair(ty, a, b).bits())), vec![a, b])
            }
            Expr::Lookup(table, ty, index) => {
                let entries =
                    self.kernel.tables.get(table.0 as usize).ok_or("a table does not exist")?.clone();
                typed(ty == temp.ty && index.ty().is_unsigned())?;
                let entry =
                    move |[index, ..]: [u64; 4]| entries.get(index as usize).map_or(0, |entry| entry.bits());
                (Op::Compute(Compute::scalar(entry)), vec![index])
            }
            Expr::Blocked(_) => return Err("it still has a choice of layout: lower it".into()),
            Expr::MulAdd(a, b, c) => {
                typed(matches!(temp.ty, Type::F32 | Type::F64) && [a.ty(), b.ty(), c.ty()] == [temp.ty; 3])?;
                (Op::Compute(ops::mul_add(temp.ty)), vec![a, b, c])
            }
            Expr::Dot4(a, b, c) => {
                typed([a.ty(), b.ty(), c.ty(), temp.ty] == [Type::I32; 4])?;
                (Op::Compute(Compute::scalar(|[a, b, c, _]| ir::dot4(a, b, c).bits())), vec![a, b, c])
            }
            Expr::Select(cond, a, b) => {
                typed([cond.ty(), a.ty(), b.ty()] == [Type::Bool, temp.ty, temp.ty])?;
                (Op::Compute(Compute::select()), vec![cond, a, b])
            }
            Expr::Cast(a, to) => {
                typed(to == temp.ty)?;
                (Op::Compute(ops::cast(a.ty(), to)), vec![a])
            }
            Expr::Opaque(a) => (Op::Move, vec![a]),
            Expr::Bitcast(a, to) => {
                typed(to == temp.ty && a.ty().bits() == to.bits())?;
                (Op::Move, vec![a])
            }
        };
        let (src, to) = (self.values(&operands)?, self.define(temp));
        self.code.emit(op, &[to], &src);
        Ok(())
    }
}

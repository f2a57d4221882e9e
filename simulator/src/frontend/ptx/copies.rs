//! Translates `cp.async`, its commits and waits, and `cp.async.bulk`.

use super::form::{Form, Refusal, require};
use super::memory::{HINTS, mbarrier_update};
use super::syntax::{Literal, Operand, Type};
use super::translate::Translator;
use crate::lanes::Compute;
use crate::program::{Access, CopyGroups, Op, Order, Reg, Space};

impl<'u> Translator<'_, 'u> {
    /// Computes the address in a bracketed operand, including its offset, into one register.
    pub fn pointer(&mut self, operand: &Operand<'u>, space: Space) -> Refusal<Reg> {
        let mut access = Access::new(space, 1, 1);
        let base = self.address(operand, &mut access)?;
        // A variable's name is an address in its own space, so a generic address needs that space's window
        // added.
        let window = if space == Space::Generic { access.space.window() } else { 0 };
        let Access { offset, address_mask, .. } = access;
        Ok(self
            .code
            .value(Compute::scalar(move |[a, ..]| a.wrapping_add(offset) & address_mask | window), &[base]))
    }

    pub fn copy_async(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("async", ())])?;
        if form.take("mbarrier") {
            return self.arrive_after_copies(form);
        }
        let is_bulk = form.take("bulk");
        let steps: &[CopyGroups] = match (form.take_if(group_word), form.operands) {
            (None, _) => return self.start_copy(form, is_bulk),
            (Some("commit_group"), []) => &[CopyGroups::Commit],
            (Some("wait_all"), []) => &[CopyGroups::Commit, CopyGroups::Wait(0)],
            (Some("wait_group"), &[Operand::Literal(Literal::Int(left))]) => {
                &[CopyGroups::Wait(left.try_into().unwrap_or(u32::MAX))]
            }
            _ => return Err("it has the wrong operands".into()),
        };
        // Only copies to global memory join a bulk group, and the simulator does not support those.
        steps.iter().for_each(|&step| {
            self.code.emit(if is_bulk { Op::Nothing } else { Op::CopyGroups(step) }, &[], &[])
        });
        Ok(())
    }

    fn start_copy(&mut self, form: &mut Form<'u, 'u>, is_bulk: bool) -> Refusal {
        let spaces = [form.space(), form.space()];
        require(
            spaces == [Some(Space::Shared), Some(Space::Global)],
            "the simulator copies only from global to shared",
        )?;
        // A cache policy is the last operand.
        let policies = usize::from(form.take("L2::cache_hint"));
        let operands = &form.operands[..form.operands.len().saturating_sub(policies)];
        if is_bulk {
            form.need(&[("mbarrier::complete_tx::bytes", ())])?;
            return self.bulk_copy(operands);
        }
        let [to, from, Operand::Literal(Literal::Int(bytes @ (4 | 8 | 16))), rest @ ..] = operands else {
            return Err("it copies 4, 8 or 16 bytes".into());
        };
        let bytes = *bytes;
        require(bytes == 16 || !form.take("cg"), "with `.cg` it copies 16 bytes")?;
        form.ignore(&HINTS);
        let read = match rest {
            [] => self.code.constant(bytes),
            [ignore] if self.is_predicate(ignore) => {
                let ignore = self.source(ignore, Type::PREDICATE)?;
                self.code.value(Compute::scalar(move |[ignore, ..]| (!ignore & 1) * bytes), &[ignore])
            }
            [size] => self.source(size, Type::U32)?,
            _ => return Err("it has too many operands".into()),
        };
        let mut accesses =
            [Space::Shared, Space::Global].map(|space| Access::new(space, 4, bytes as usize / 4));
        let (to, from) = (self.address(to, &mut accesses[0])?, self.address(from, &mut accesses[1])?);
        self.code.emit(Op::CopyAsync(Box::new(accesses)), &[], &[to, Reg::ZERO, from, read]);
        Ok(())
    }

    fn is_predicate(&mut self, operand: &Operand<'u>) -> bool {
        match *operand {
            Operand::Name(name, 0) => self.register(name).is_ok_and(|(_, bits)| bits == 1),
            _ => matches!(operand, Operand::Not(_)),
        }
    }

    fn bulk_copy(&mut self, operands: &[Operand<'u>]) -> Refusal {
        let [to, from, bytes, mbarrier] = operands else { return Err("it takes 4 operands".into()) };
        let (to, from) = (self.pointer(to, Space::Shared)?, self.pointer(from, Space::Global)?);
        let bytes = self.source(bytes, Type::U32)?;
        let order = Order { release: true, ..Order::RELAXED };
        let mut access = Access { order, metered: false, ..Access::new(Space::Shared, 8, 1) };
        let base = self.address(mbarrier, &mut access)?;
        self.code.emit(Op::BulkCopy, &[], &[to, Reg::ZERO, from, bytes]);
        self.code.emit(Op::Atomic(access, mbarrier_update(-1)), &[], &[base, Reg::ZERO, Reg::ZERO, bytes]);
        Ok(())
    }

    /// Translates `cp.async.mbarrier.arrive`. Without `.noinc`, the instruction increments the pending count
    /// before it arrives, so the count is unchanged and its only effect is to release the copies.
    fn arrive_after_copies(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("arrive", ())])?;
        let arrivals = self.code.constant(form.take("noinc").into());
        let (mut access, _) = form.access(Order { release: true, ..Order::RELAXED })?;
        require(access.bytes() == 8 && access.count == 1, "an mbarrier is one `.b64`")?;
        access.metered = false;
        let base = self.address(&form.exactly::<1>()?[0], &mut access)?;
        self.code.emit(Op::CopyGroups(CopyGroups::Arrive), &[], &[]);
        self.code.emit(Op::Atomic(access, mbarrier_update(0)), &[], &[base, Reg::ZERO, arrivals, Reg::ZERO]);
        Ok(())
    }
}

fn group_word(word: &str) -> Option<&'static str> {
    ["commit_group", "wait_all", "wait_group"].into_iter().find(|known| *known == word)
}

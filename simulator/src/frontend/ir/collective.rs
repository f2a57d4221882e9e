//! Translates the statements in which threads cooperate: barriers, warp collectives and item boundaries.

use pitchstone_codegen::ir::{self, Level, Value};

use super::{Loader, Refusal};
use crate::program::{Barrier, Collective, Op, ReduceOp, Reg, Shuffle};

impl Loader<'_> {
    /// Emits the boundary of an item or a parallel statement. The item's threads synchronise on both sides of
    /// it, so that they agree on which accesses came before it.
    pub(super) fn boundary(&mut self, level: Level, boundary: ir::Boundary) {
        if boundary == ir::Boundary::Item {
            self.level = level;
        }
        self.synchronise(level);
        self.code.emit(Op::Boundary(level, boundary), &[], &[]);
        self.synchronise(level);
    }

    /// Emits the barrier for `level`: nothing for a thread, a warp sync, or a block-wide barrier.
    pub(super) fn synchronise(&mut self, level: Level) {
        match level {
            Level::Thread => {}
            Level::Warp => self.exchange(Collective::Sync, Reg::SINK, [Reg::ZERO; 3]),
            Level::Block | Level::Grid => self.barrier(None, Reg::SINK, Reg::ZERO),
        }
    }

    fn barrier(&mut self, fold: Option<ReduceOp>, to: Reg, operand: Reg) {
        let barrier = Barrier { waits: true, aligned: true, fold };
        self.code.emit(Op::Barrier(barrier), &[to], &[Reg::ZERO, Reg::ZERO, operand]);
    }

    /// Emits a collective of the whole warp.
    fn exchange(&mut self, op: Collective, to: Reg, [value, b, c]: [Reg; 3]) {
        let everyone = self.code.constant(u32::MAX.into());
        self.code.emit(Op::Collective(op), &[to], &[everyone, value, b, c]);
    }

    pub(super) fn collective(&mut self, to: ir::Temp, op: ir::Collective, operand: Value) -> Refusal {
        let (op, lane, bound) = match op {
            ir::Collective::Shuffle(lane) => (Collective::Shuffle(Shuffle::Index), lane, 31),
            // The machine uses only five bits of a shuffle's distance. At 32 or more, every lane keeps its
            // own value.
            ir::Collective::ShuffleDown(32..) | ir::Collective::ShuffleUp(32..) => {
                (Collective::Shuffle(Shuffle::Up), Value::FALSE, 0)
            }
            ir::Collective::ShuffleDown(by) => (Collective::Shuffle(Shuffle::Down), Value::u32(by), 31),
            ir::Collective::ShuffleUp(by) => (Collective::Shuffle(Shuffle::Up), Value::u32(by), 0),
            ir::Collective::ShuffleXor(bits) => {
                (Collective::Shuffle(Shuffle::Butterfly), Value::u32(bits), 31)
            }
            ir::Collective::Ballot => (Collective::Ballot, Value::FALSE, 0),
            ir::Collective::MatchAny => (Collective::MatchAny(operand.ty().mask()), Value::FALSE, 0),
            ir::Collective::BlockAny => {
                let (operand, to) = (self.value(operand)?, self.define(to));
                self.barrier(Some(ReduceOp::Or), to, operand);
                return Ok(());
            }
        };
        let src = [self.value(operand)?, self.value(lane)?, self.code.constant(bound)];
        let to = self.define(to);
        self.exchange(op, to, src);
        Ok(())
    }
}

//! Translates the IR statements that feed and use tensor cores: asynchronous copies, `ldmatrix` and `mma`.

use pitchstone_codegen::ir::{Place, Temp, Type, Value};

use super::{Loader, Refusal, require};
use crate::lanes::Compute;
use crate::program::{Generation, Matrices, MatrixFormat, Mma, Op, Reg, Space};

impl Loader<'_> {
    /// Emits a `cp.async`. Where `guard` is false it reads nothing, and fills the target with zeros.
    pub(super) fn copy_async(&mut self, to: Place, from: Place, bytes: u32, guard: Value) -> Refusal {
        let words = bytes as usize / 4;
        let ((target, mut src), (source, address)) =
            (self.access(to, Type::U32, words)?, self.access(from, Type::U32, words)?);
        require(
            [4, 8, 16].contains(&bytes) && (target.space, source.space) == (Space::Shared, Space::Global),
            || "a copy moves 4, 8 or 16 bytes from global to shared memory".into(),
        )?;
        let guard = self.value(guard)?;
        let read =
            self.code.value(Compute::simd(move |[guard, ..]| (guard & 1) * u64::from(bytes)), &[guard]);
        src.extend([address[0], read]);
        self.code.emit(Op::CopyAsync(Box::new([target, source])), &[], &src);
        Ok(())
    }

    pub(super) fn load_matrices(&mut self, to: &[Temp], from: Place, transposed: bool) -> Refusal {
        require([1, 2, 4].contains(&to.len()), || "a warp loads 1, 2 or 4 matrices".into())?;
        let (access, src) = self.access(from, Type::U32, 4)?;
        let dst: Vec<Reg> = to.iter().map(|&temp| self.define(temp)).collect();
        self.code.converge();
        self.code.emit(
            Op::Matrices(Matrices { access, count: to.len(), transposed, stores: false }),
            &dst,
            &src,
        );
        Ok(())
    }

    /// Emits an `mma`, which rounds as an H100 does, since that is the simulated device.
    pub(super) fn mma(&mut self, to: &[Temp; 4], factors: Type, operands: &[Value]) -> Refusal {
        require(operands.len() == 10, || "a product has 10 operands".into())?;
        let (factor, sum) = match factors {
            Type::F16 => (MatrixFormat::F16, MatrixFormat::F32),
            Type::BF16 => (MatrixFormat::BF16, MatrixFormat::F32),
            Type::I8 => (MatrixFormat::S8, MatrixFormat::S32),
            _ => return Err(format!("tensor cores do not multiply {factors:?}")),
        };
        let (depth, generation) = (32 / factor.bytes(), Generation::Hopper);
        let mma = Mma { factors: [factor; 2], sums: [sum; 2], depth, saturates: false, generation };
        let (src, dst) = (self.values(operands)?, to.map(|temp| self.define(temp)));
        self.code.converge();
        self.code.emit(Op::Mma(mma), &dst, &src);
        Ok(())
    }
}

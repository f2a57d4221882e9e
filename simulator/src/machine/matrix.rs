//! Executes the warp-wide matrix instructions: `ldmatrix`, `stmatrix` and `mma`.

use super::tensor_core::Number;
use super::{Executor, Request, Step};
use crate::FaultKind;
use crate::lanes::{LANES, Mask, Row, each, first};
use crate::program::{Fragment, Inst, Matrices, MatrixFormat, Mma, Reg, Space};
use crate::sanitizer::Taint;

/// The greatest dimension K of one `mma`.
const MAX_DEPTH: usize = 32;

/// Locates a lane's element number `index`. Returns its register within the fragment, its shift, and its
/// mask.
fn slot(format: MatrixFormat, index: usize) -> (usize, u32, u64) {
    let bits = 8 * format.bytes() as u32;
    (index / format.packing(), (index % format.packing()) as u32 * bits, u64::MAX >> (64 - bits))
}

/// An uninitialised element of an `mma`'s operand, and the results that it taints.
struct TaintedInput {
    /// The row of the results, or `None` for all rows.
    row: Option<usize>,
    /// The column of the results, or `None` for all columns.
    col: Option<usize>,
    taint: Taint,
}

impl Executor<'_, '_> {
    fn require_whole_warp(&self, pc: usize, on: Mask) -> Step {
        if on == Mask::MAX {
            return Ok(());
        }
        let why = format!("a matrix instruction needs all 32 lanes of its warp, but has only {on:#010x}");
        Err(self.fault(FaultKind::DivergentBarrier, why, pc, first(on), "reaches it"))
    }

    /// Adds `bits` to the taint of a lane's register, and attributes the taint to `cause`.
    fn add_taint(&mut self, reg: Reg, lane: usize, bits: u64, cause: Taint) {
        let earlier = self.warp.taints.get(reg, lane).map_or(0, |taint| taint.bits);
        self.warp.taints.set(reg, lane, Some(Taint { bits: earlier | bits, ..cause }));
    }

    /// Executes an `ldmatrix` or `stmatrix`. The race detector attributes each row's access to the lane that
    /// supplied its address.
    pub fn move_matrices(&mut self, pc: usize, inst: &Inst, matrices: &Matrices, on: Mask) -> Step {
        self.require_whole_warp(pc, on)?;
        let rows = Mask::MAX >> (LANES - 8 * matrices.count);
        self.machine.epoch += u64::from(matrices.stores);
        self.access(pc, (inst, &matrices.access), matrices.stores, rows, |executor, request| {
            if request.space != Space::Shared || request.lanes != rows {
                let why = "the rows of a matrix must be in shared memory".into();
                return Err(executor.fault(
                    FaultKind::StrayAccess,
                    why,
                    pc,
                    first(request.lanes),
                    "names one",
                ));
            }
            match matrices.stores {
                true => executor.store_matrices(request, inst, matrices),
                false => executor.load_matrices(request, inst, matrices),
            }
            Ok(())
        })
    }

    fn load_matrices(&mut self, request: &Request, inst: &Inst, matrices: &Matrices) {
        let (mut columns, mut unwritten) = ([Row::ZERO; 8], [0; LANES]);
        columns.iter_mut().enumerate().for_each(|(column, to)| request.gather(2, column, to));
        for row in each(if self.machine.sanitize { request.lanes } else { 0 }) {
            unwritten[row] = self.unwritten(request, row, inst.src[1]);
        }
        for (register, &to) in inst.dst[..matrices.count].iter().enumerate() {
            let half = |lane, half| {
                let (row, column) = matrices.position(register, lane, half);
                columns[column][row]
            };
            self.warp.write(
                to,
                &Row(std::array::from_fn(|lane| half(lane, 0) | half(lane, 1) << 16)),
                Mask::MAX,
            );
            for at in 0..if unwritten == [0; LANES] { 0 } else { 2 * LANES } {
                let (row, column) = matrices.position(register, at / 2, at % 2);
                if let Some(taint) = self.taint_of(request, row, unwritten[row], 2 * column, 2) {
                    self.add_taint(to, at / 2, taint.bits << (at % 2 * 16), taint);
                }
            }
        }
    }

    fn store_matrices(&mut self, request: &Request, inst: &Inst, matrices: &Matrices) {
        let (mut columns, mut unwritten) = ([Row::ZERO; 8], [0; LANES]);
        for (register, &from) in inst.src[2..][..matrices.count].iter().enumerate() {
            for (lane, half) in (0..2 * LANES).map(|at| (at / 2, at % 2)) {
                let (row, column) = matrices.position(register, lane, half);
                columns[column][row] = self.warp.row(from)[lane] >> (16 * half);
                let is_tainted = self.warp.taints.find(from, 1 << lane, 0xffff << (16 * half)).is_some();
                unwritten[row] |= if is_tainted { 0b11 << (2 * column) } else { 0 };
            }
        }
        columns.iter().enumerate().for_each(|(column, from)| request.scatter(2, column, from));
        for row in each(if self.machine.sanitize { request.lanes } else { 0 }) {
            self.mark(request, row, inst.src[1], unwritten[row]);
        }
    }

    /// Calls `f` with the coordinates, the value and the taint of each element of a matrix held in `regs`.
    #[inline(always)]
    fn each_element(
        &self,
        (fragment, format, depth): (Fragment, MatrixFormat, usize),
        regs: &[Reg],
        mut f: impl FnMut((usize, usize), Number, Option<Taint>),
    ) {
        for index in 0..fragment.elements(depth) {
            let (register, shift, mask) = slot(format, index);
            let (row, tainted) = (self.warp.row(regs[register]), self.warp.taints.lanes(regs[register]));
            for lane in 0..LANES {
                let taint =
                    (tainted != 0).then(|| self.warp.taints.find(regs[register], 1 << lane, mask << shift));
                let number = Number::decode(format, (row[lane] >> shift) as u32);
                f(fragment.position(format, lane, index), number, taint.flatten().map(|found| found.1));
            }
        }
    }

    /// Executes an `mma`.
    pub fn multiply(&mut self, pc: usize, inst: &Inst, mma: &Mma, on: Mask) -> Step {
        self.require_whole_warp(pc, on)?;
        let &Mma { factors, sums: [addend, result], depth, .. } = mma;
        let mut a = [[Number::default(); MAX_DEPTH]; Mma::ROWS];
        let mut b = [[Number::default(); MAX_DEPTH]; Mma::COLUMNS];
        let mut c = [[Number::default(); Mma::COLUMNS]; Mma::ROWS];
        // An uninitialised element taints only the sums in its own row or column, so a tile's padding may be
        // uninitialised.
        let mut tainted_inputs: Vec<TaintedInput> = Vec::new();
        self.each_element((Fragment::A, factors[0], depth), &inst.src[Mma::A..], |(row, k), x, taint| {
            a[row][k] = x;
            tainted_inputs.extend(taint.map(|taint| TaintedInput { row: Some(row), col: None, taint }));
        });
        self.each_element((Fragment::B, factors[1], depth), &inst.src[Mma::B..], |(col, k), x, taint| {
            b[col][k] = x;
            tainted_inputs.extend(taint.map(|taint| TaintedInput { row: None, col: Some(col), taint }));
        });
        self.each_element((Fragment::Sums, addend, depth), &inst.src[Mma::C..], |(row, col), x, taint| {
            c[row][col] = x;
            tainted_inputs.extend(taint.map(|taint| TaintedInput { row: Some(row), col: Some(col), taint }));
        });

        let sum = |(row, col): (usize, usize)| {
            let (a, b, c) = (&a[row][..depth], &b[col][..depth], c[row][col]);
            if result != MatrixFormat::S32 {
                return mma.generation.dot(factors[0], a, b, c, result);
            }
            let exact = a.iter().zip(b).fold(c.value, |sum, (a, b)| sum + a.value * b.value);
            if mma.saturates { exact as i32 as u32 } else { exact as i64 as u32 }
        };
        let mut d = [Row::ZERO; 4];
        for index in 0..4 {
            let (register, shift, _) = slot(result, index);
            for (lane, word) in d[register].0.iter_mut().enumerate() {
                *word |= u64::from(sum(Fragment::Sums.position(result, lane, index))) << shift;
            }
        }
        inst.dst.iter().zip(&d).for_each(|(&to, row)| self.warp.write(to, row, Mask::MAX));

        for (lane, index) in
            (0..if tainted_inputs.is_empty() { 0 } else { 4 * LANES }).map(|at| (at / 4, at % 4))
        {
            let ((row, col), (register, shift, mask)) =
                (Fragment::Sums.position(result, lane, index), slot(result, index));
            let cause = tainted_inputs
                .iter()
                .find(|it| it.row.is_none_or(|it| it == row) && it.col.is_none_or(|it| it == col));
            if let Some(&TaintedInput { taint, .. }) = cause {
                self.add_taint(inst.dst[register], lane, mask << shift, taint);
            }
        }
        Ok(())
    }
}

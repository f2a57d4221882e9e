//! Translates `wmma` to ordinary loads and stores, and to two `mma`s for each product.
//!
//! PTX leaves the layout of `wmma` fragments unspecified, so a program may not rely on it. Here each fragment
//! is the concatenation of the fragments of its `mma`s. A product of 8 rows by 32 columns is computed as its
//! transpose.

use super::form::{Form, Refusal, require};
use super::syntax::{Operand, Type};
use super::translate::Translator;
use crate::lanes::Compute;
use crate::program::{Access, Fragment, MatrixFormat, Mma, Op, Preset, Reg, Space};

/// How a `wmma` product is divided into 16 by 8 `mma`s.
#[derive(Clone, Copy)]
struct Tiling {
    /// The instruction's own M, N and K.
    shape: [usize; 3],
    /// Whether A and B are swapped, to compute the transpose.
    transposed: bool,
    /// The number of `mma`s along M.
    down: usize,
    /// The number of `mma`s along N.
    across: usize,
}

impl Tiling {
    fn of(shape: [usize; 3]) -> Refusal<Tiling> {
        let (transposed, down, across) = match shape {
            [16, 16, 8 | 16] => (false, 1, 2),
            [32, 8, 16] => (false, 2, 1),
            [8, 32, 16] => (true, 2, 1),
            _ => return Err("the simulator does not know this shape".into()),
        };
        Ok(Tiling { shape, transposed, down, across })
    }

    /// Returns the role that `matrix` has in the `mma`s, and how many of their fragments it consists of.
    fn parts(self, matrix: Fragment) -> (Fragment, usize) {
        match (matrix, self.transposed) {
            (Fragment::Sums, _) => (Fragment::Sums, 2),
            (Fragment::A, false) | (Fragment::B, true) => (Fragment::A, self.down),
            _ => (Fragment::B, self.across),
        }
    }

    /// Returns how many registers `matrix` needs, and how many the instruction names. An `f16` factor always
    /// names 8, which may repeat its elements.
    fn registers(self, matrix: Fragment, format: MatrixFormat) -> (usize, usize) {
        let (fragment, parts) = self.parts(matrix);
        let needed = parts * fragment.elements(self.shape[2]) / format.packing();
        (needed, if format == MatrixFormat::F16 && matrix != Fragment::Sums { 8 } else { needed })
    }

    /// Returns the row and column of a lane's element in the instruction's own, untransposed matrix.
    fn position(self, matrix: Fragment, format: MatrixFormat, lane: usize, index: usize) -> (usize, usize) {
        let (fragment, _) = self.parts(matrix);
        let each = fragment.elements(self.shape[2]);
        let (part, (line, along)) = (index / each, fragment.position(format, lane, index % each));
        let (line, along) = match fragment {
            Fragment::B => (line + part * Mma::COLUMNS, along),
            Fragment::Sums if self.across > 1 => (line, along + part * Mma::COLUMNS),
            _ => (line + part * Mma::ROWS, along),
        };
        let is_column = matrix == Fragment::B || matrix == Fragment::Sums && self.transposed;
        if is_column { (along, line) } else { (line, along) }
    }
}

impl<'u> Translator<'_, 'u> {
    pub fn wmma(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.ignore(&["sync", "aligned"]);
        let (tiling, before) = (Tiling::of(form.shape()?)?, self.code.program.code.len());
        self.code.converge();
        match form.need(&[("mma", None), ("load", Some(false)), ("store", Some(true))])? {
            None => self.wide_product(form, tiling)?,
            Some(stores) => self.move_fragment(form, tiling, stores)?,
        }
        self.count_statements(self.code.program.code.len() - before).map_err(|error| error.to_string())
    }

    fn wide_product(&mut self, form: &mut Form<'u, 'u>, tiling: Tiling) -> Refusal {
        form.ignore(&["row", "col"]);
        let (saturates, result, second) = (form.take("satfinite"), form.format()?, form.format()?);
        // With two types, the factors are `f16`.
        let (mut factors, addend) = match form.format() {
            Ok(right) => ([second, right], form.format()?),
            Err(_) => ([MatrixFormat::F16; 2], second),
        };
        let [d, a, b, c] = form.exactly()?;
        let mut read = |operand, matrix, format| {
            let (needed, named) = tiling.registers(matrix, format);
            let mut regs = self.fragment(operand, format, named)?;
            regs.truncate(needed);
            Ok::<_, String>(regs)
        };
        let mut operands = [read(a, Fragment::A, factors[0])?, read(b, Fragment::B, factors[1])?];
        let (c, d) =
            (read(c, Fragment::Sums, addend)?, self.results(d, tiling.registers(Fragment::Sums, result).0)?);
        if tiling.transposed {
            operands.reverse();
            factors.reverse();
        }
        let mma = self.product(factors, [addend, result], tiling.shape[2], saturates)?;
        // Compute into fresh registers, since D may overlap the operands of the second `mma`.
        let held: Vec<Reg> = d.iter().map(|_| self.code.register()).collect();
        let part = |regs: &[Reg], parts: usize, at: usize| {
            regs[at % parts * regs.len() / parts..][..regs.len() / parts].to_vec()
        };
        for at in 0..2 {
            let (a, b) = (part(&operands[0], tiling.down, at), part(&operands[1], tiling.across, at));
            self.emit_mma(mma, &part(&held, 2, at), [&a, &b, &part(&c, 2, at)]);
        }
        d.into_iter().zip(held).for_each(|(to, from)| self.code.copy(to, from));
        Ok(())
    }

    /// Translates `wmma.load` or `wmma.store`, as one access for each element.
    fn move_fragment(&mut self, form: &mut Form<'u, 'u>, tiling: Tiling, stores: bool) -> Refusal {
        let matrix = match stores {
            true => form.need(&[("d", Fragment::Sums)])?,
            false => form.need(&[("a", Fragment::A), ("b", Fragment::B), ("c", Fragment::Sums)])?,
        };
        let (by_rows, format, space) =
            (form.is_row_major()?, form.format()?, form.space().unwrap_or(Space::Generic));
        let is_sum = matches!(format, MatrixFormat::F32 | MatrixFormat::S32);
        require(
            format == MatrixFormat::F16 || is_sum == (matrix == Fragment::Sums),
            "this matrix cannot have this type",
        )?;
        require(
            (tiling.shape[2] == 8) == (format == MatrixFormat::TF32) || format == MatrixFormat::F32,
            "the shape is not this type's",
        )?;
        let (address, registers, stride): (_, _, &[Operand<'u>]) = match form.operands {
            [first, second, stride @ ..] if stride.len() <= 1 && stores => (first, second, stride),
            [first, second, stride @ ..] if stride.len() <= 1 => (second, first, stride),
            _ => return Err("it takes 2 or 3 operands".into()),
        };
        let [m, n, k] = tiling.shape;
        let (rows, cols) = match matrix {
            Fragment::A => (m, k),
            Fragment::B => (k, n),
            Fragment::Sums => (m, n),
        };
        let stride = match stride {
            [stride] => self.source(stride, Type::U32)?,
            _ => self.code.constant(if by_rows { cols } else { rows } as u64),
        };
        let (base, lane) = (self.pointer(address, space)?, self.code.preset(Preset::Lane));
        let ((needed, named), (bytes, packing)) =
            (tiling.registers(matrix, format), (format.bytes(), format.packing()));
        let addresses: Vec<Reg> = (0..needed * packing)
            .map(|index| {
                let address = move |[base, stride, lane, _]: [u64; 4]| {
                    let (row, col) = tiling.position(matrix, format, lane as usize, index);
                    let (major, minor) = if by_rows { (row, col) } else { (col, row) };
                    base.wrapping_add((major as u64 * u64::from(stride as u32) + minor as u64) * bytes as u64)
                };
                self.code.value(Compute::scalar(address), &[base, stride, lane])
            })
            .collect();
        let (access, bits) = (Access::new(space, bytes as u32, 1), 8 * bytes);
        if stores {
            let regs = self.fragment(registers, format, named)?;
            for (index, &address) in addresses.iter().enumerate() {
                let element = Compute::simd(move |[word, ..]| word >> (index % packing * bits)).bitwise();
                let element = self.code.value(element, &[regs[index / packing]]);
                self.code.emit(Op::Store(access), &[], &[address, Reg::ZERO, element]);
            }
            return Ok(());
        }
        let regs = self.results(registers, named)?;
        for (register, addresses) in addresses.chunks(packing).enumerate() {
            let parts: Vec<Reg> = addresses.iter().map(|_| self.code.register()).collect();
            parts.iter().zip(addresses).for_each(|(&to, &at)| self.code.emit(Op::Load(access), &[to], &[at]));
            let pack =
                move |parts: [u64; 4]| (0..packing).fold(0, |word, at| word | parts[at] << (at * bits));
            let word = self.code.value(Compute::scalar(pack).bitwise(), &parts);
            regs.iter().skip(register).step_by(needed).for_each(|&to| self.code.copy(to, word));
        }
        Ok(())
    }
}

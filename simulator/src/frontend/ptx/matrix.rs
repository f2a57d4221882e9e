//! Translates `mma`, `ldmatrix` and `stmatrix`.

use super::form::{Form, Refusal, require};
use super::operand::elements;
use super::syntax::{Operand, Type};
use super::translate::Translator;
use crate::program::{Access, Fragment, Generation, Matrices, MatrixFormat, Mma, Op, Reg, Space};

const FORMATS: [(&str, MatrixFormat); 7] = [
    ("f16", MatrixFormat::F16),
    ("bf16", MatrixFormat::BF16),
    ("tf32", MatrixFormat::TF32),
    ("f32", MatrixFormat::F32),
    ("s8", MatrixFormat::S8),
    ("u8", MatrixFormat::U8),
    ("s32", MatrixFormat::S32),
];

impl Form<'_, '_> {
    /// Takes the first modifier that is a matrix's element type.
    pub fn format(&mut self) -> Refusal<MatrixFormat> {
        self.need(&FORMATS)
    }

    /// Takes a shape such as `.m16n8k16`.
    pub fn shape(&mut self) -> Refusal<[usize; 3]> {
        let shape = self.take_if(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        });
        shape.ok_or_else(|| "it needs a shape".into())
    }

    /// Takes the first `.row` or `.col`, and returns whether it is `.row`.
    pub fn is_row_major(&mut self) -> Refusal<bool> {
        self.need(&[("row", true), ("col", false)])
    }
}

impl<'u> Translator<'_, 'u> {
    /// Validates the types and depth of an `mma`, and describes it. It rounds as the module's target
    /// architecture does.
    pub fn product(
        &self,
        factors: [MatrixFormat; 2],
        sums: [MatrixFormat; 2],
        depth: usize,
        saturates: bool,
    ) -> Refusal<Mma> {
        use MatrixFormat::*;
        let exists = match (factors, sums) {
            ([F16, F16], [F16 | F32, F16 | F32]) | ([BF16, BF16] | [TF32, TF32], [F32, F32]) => !saturates,
            ([S8 | U8, S8 | U8], [S32, S32]) => true,
            _ => false,
        };
        let fits = [16, 32].contains(&depth.saturating_mul(factors[0].bytes()));
        require(exists && fits, "the simulator does not know it for these types and this shape")?;
        let is_older = self.module.unit.target.is_some_and(|target| target < 90);
        let generation = if is_older { Generation::Ampere } else { Generation::Hopper };
        Ok(Mma { factors, sums, depth, saturates, generation })
    }

    /// Emits one `mma`. Source slots that a fragment does not fill read as zero.
    pub fn emit_mma(&mut self, mma: Mma, d: &[Reg], [a, b, c]: [&[Reg]; 3]) {
        let mut src = [Reg::ZERO; 10];
        for (start, regs) in [(Mma::A, a), (Mma::B, b), (Mma::C, c)] {
            src[start..][..regs.len()].copy_from_slice(regs);
        }
        self.code.emit(Op::Mma(mma), d, &src);
    }

    /// Returns the `count` source registers of a fragment operand.
    pub fn fragment(
        &mut self,
        operand: &'u Operand<'u>,
        format: MatrixFormat,
        count: usize,
    ) -> Refusal<Vec<Reg>> {
        self.sources(
            elements(operand, count)?,
            if format == MatrixFormat::F32 { Type::F32 } else { Type::U32 },
        )
    }

    /// Returns the `count` destination registers of a fragment operand.
    pub fn results(&mut self, operand: &'u Operand<'u>, count: usize) -> Refusal<Vec<Reg>> {
        elements(operand, count)?.iter().map(|element| self.target(element)).collect()
    }

    pub fn mma(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.ignore(&["sync", "aligned"]);
        let ([rows, cols, depth], saturates) = (form.shape()?, form.take("satfinite"));
        require(form.is_row_major()? && !form.is_row_major()?, "the simulator knows only `.row.col`")?;
        let [result, left, right, addend] = [form.format()?, form.format()?, form.format()?, form.format()?];
        let mma = self.product([left, right], [addend, result], depth, saturates)?;
        let is_half_height = (rows, depth, result) == (8, 16, MatrixFormat::S32);
        require(
            cols == Mma::COLUMNS && (rows == Mma::ROWS || is_half_height),
            "the simulator does not know this shape",
        )?;
        let count = |fragment: Fragment, format: MatrixFormat| fragment.elements(depth) / format.packing();
        let [d, a, b, c] = form.exactly()?;
        let a = self.fragment(a, left, count(Fragment::A, left) * rows / Mma::ROWS)?;
        let b = self.fragment(b, right, count(Fragment::B, right))?;
        let c = self.fragment(c, addend, count(Fragment::Sums, addend) * rows / Mma::ROWS)?;
        let d = self.results(d, count(Fragment::Sums, result) * rows / Mma::ROWS)?;
        self.code.converge();
        self.emit_mma(mma, &d, [&a, &b, &c]);
        Ok(())
    }

    pub fn move_matrices(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.ignore(&["sync", "aligned"]);
        form.need(&[("m8n8", ())])?;
        form.need(&[("b16", ())])?;
        let (count, stores) = (form.need(&[("x1", 1), ("x2", 2), ("x4", 4)])?, form.name == "stmatrix");
        let (transposed, mut access) =
            (form.take("trans"), Access::new(form.space().unwrap_or(Space::Generic), 4, 4));
        let [address, registers] = form.exactly().map(|[a, b]| if stores { [a, b] } else { [b, a] })?;
        let (mut dst, mut src) = (Vec::new(), vec![self.address(address, &mut access)?, Reg::ZERO]);
        match stores {
            true => src.extend(self.fragment(registers, MatrixFormat::F16, count)?),
            false => dst = self.results(registers, count)?,
        }
        self.code.converge();
        self.code.emit(Op::Matrices(Matrices { access, count, transposed, stores }), &dst, &src);
        Ok(())
    }
}

//! What the host works out before each launch: lengths, the checks that need no data, the grid, and the parameters that
//! spare each thread the same arithmetic.

mod planner;

pub(crate) use planner::Planner;
use smallvec::SmallVec;

use crate::ir::{Binary, Expr, Fault, Scalar, Site, Temp, Type, Value};

/// A small program over a launch's parameters.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Exact operations on parameters and earlier steps.
    pub steps: Vec<Expr>,
    /// What must be true, and the site and details to report if it is not.
    pub checks: Vec<(Value, Site, [Value; 2])>,
    /// See [`Shape::lens`].
    pub lens: Vec<Value>,
    /// For each statement at the grid: whether the launch runs the version that it belongs to, its items, and how many of
    /// them one block takes.
    pub work: Vec<(Value, Value, u64)>,
    /// The position and the value of each [`Param::Planned`](crate::ir::Param::Planned).
    pub params: Vec<(usize, Value)>,
    /// See [`Shape::shared_bytes`].
    pub shared_bytes: Option<Value>,
}

/// What one launch needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// How many blocks would have work. If none, the launch does nothing; else any count gives the same result.
    pub blocks: u64,
    /// The length of each buffer of [`Kernel::lens`](crate::ir::Kernel::lens).
    pub lens: SmallVec<[u64; 8]>,
    /// All the shared memory that each block needs, if that depends on the launch.
    pub shared_bytes: Option<u64>,
}

impl Plan {
    /// A value with a lower number is that parameter. The plan's own steps count from here.
    pub const FIRST_STEP: u32 = 1 << 16;

    /// Runs it on one word for each of the kernel's parameters. It reads only scalars and lengths, and writes the
    /// planned ones.
    #[inline(always)]
    pub fn run(&self, words: &mut [u64]) -> Result<Shape, Fault> {
        let params = &*words;
        let word = |steps: &[u64], value: Value| match value {
            Value::Const(scalar) => scalar.bits(),
            Value::Temp(Temp { id, .. }) if id >= Plan::FIRST_STEP => steps[(id - Plan::FIRST_STEP) as usize],
            Value::Temp(Temp { id, ty: Type::U64 }) => params[id as usize],
            Value::Temp(Temp { id, ty }) => params[id as usize] & ty.mask(),
        };
        let mut steps = SmallVec::<[u64; 256]>::new();
        for step in &self.steps {
            let result = match *step {
                // Nearly all steps are on lengths, and are much quicker with their type known.
                Expr::Binary(op, a, b) if a.ty() == Type::U64 && b.ty() == Type::U64 => {
                    on_lengths(op, word(&steps, a), word(&steps, b))
                }
                Expr::Binary(Binary::And, a, b) => Some(word(&steps, a) & word(&steps, b)),
                Expr::Cast(a, to) if a.ty().is_unsigned() && to.is_int() => Some(word(&steps, a) & to.mask()),
                _ => None,
            };
            steps.push(result.unwrap_or_else(|| in_general(step, &|operand| word(&steps, operand))));
        }
        let steps = &steps[..];
        let shared_bytes = self.shared_bytes.map(|bytes| word(steps, bytes));
        let mut shape = Shape { blocks: 0, lens: SmallVec::new(), shared_bytes };
        for (ok, site, details) in &self.checks {
            if word(steps, *ok) == 0 {
                return Err(site.fault(details.map(|detail| word(steps, detail))));
            }
        }
        for &len in &self.lens {
            shape.lens.push(word(steps, len));
        }
        for &(counts, items, each) in &self.work {
            let items = word(steps, counts) * word(steps, items);
            let blocks = match each.is_power_of_two() {
                true => (items >> each.trailing_zeros()) + u64::from(items & (each - 1) != 0),
                false => items.div_ceil(each),
            };
            shape.blocks = shape.blocks.max(blocks);
        }
        for &(position, value) in &self.params {
            let Value::Temp(Temp { id, ty }) = value else { continue };
            words[position] = match id.checked_sub(Plan::FIRST_STEP) {
                Some(step) => steps[step as usize],
                None => words[id as usize] & ty.mask(),
            };
        }
        Ok(shape)
    }

    /// How many checks run before the launch.
    pub fn checks(&self) -> usize {
        self.checks.len()
    }
}

/// [`Binary::eval`] on `U64`s, for the commonest operations.
#[inline(always)]
fn on_lengths(op: Binary, a: u64, b: u64) -> Option<u64> {
    match op {
        Binary::Eq => Some((a == b).into()),
        Binary::Le => Some((a <= b).into()),
        Binary::Lt => Some((a < b).into()),
        Binary::And => Some(a & b),
        Binary::Min => Some(a.min(b)),
        Binary::Sub => Some(a.wrapping_sub(b)),
        Binary::Add => Some(a.wrapping_add(b)),
        Binary::Mul => Some(a.wrapping_mul(b)),
        Binary::Div => a.checked_div(b),
        Binary::Rem => a.checked_rem(b),
        _ => None,
    }
}

#[inline(never)]
fn in_general(step: &Expr, word: &dyn Fn(Value) -> u64) -> u64 {
    step.eval(|operand| Scalar::new(operand.ty(), word(operand))).map_or(0, Scalar::bits)
}

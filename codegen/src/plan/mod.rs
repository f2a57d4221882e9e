//! The launch plan: a small straight-line program that the host runs before each launch.
//!
//! From the scalar arguments and the lengths of the array arguments, the plan:
//!
//! - runs the checks that `prove` moved out of the kernel, and refuses the launch if one fails;
//! - computes the lengths of outputs and scratch memory, the number of blocks, and the size of shared memory;
//! - computes the *planned parameters*, such as a reciprocal or the choice of version, which every thread
//!   would otherwise compute for itself.
//!
//! A plan reuses the IR's [`Expr`] and [`Value`], but numbers its values in its own way: see
//! [`Plan::FIRST_STEP`].

mod planner;

pub(crate) use planner::Planner;
use smallvec::SmallVec;

use crate::ir::{Binary, Expr, Fault, Scalar, Site, Temp, Type, Value};

/// The program that the host runs on a kernel's arguments before each launch.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The expressions to evaluate, in order. Their operands are parameters, constants and earlier steps.
    pub steps: Vec<Expr>,
    /// The checks: each is a condition that must hold, with the site and details to report if it does not.
    pub checks: Vec<(Value, Site, [Value; 2])>,
    /// The length of each output and scratch buffer.
    pub lens: Vec<Value>,
    /// The work of each grid-level statement, as `(runs, items, items_per_block)`. `runs` says whether the
    /// launch takes the version that the statement belongs to. The grid gets enough blocks for the largest.
    pub work: Vec<(Value, Value, u64)>,
    /// The position and the value of each [`Param::Planned`](crate::ir::Param::Planned).
    pub params: Vec<(usize, Value)>,
    /// The bytes of shared memory for each block, if that depends on the arguments.
    pub shared_bytes: Option<Value>,
}

/// The sizes that a [`Plan`] computes for one launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// How many blocks would have work. Zero means that the launch does nothing. Otherwise any number of
    /// blocks gives the same result.
    pub blocks: u64,
    /// The length of each buffer of [`Kernel::lens`](crate::ir::Kernel::lens).
    pub lens: SmallVec<[u64; 8]>,
    /// All the shared memory that each block needs, if that depends on the launch.
    pub shared_bytes: Option<u64>,
}

impl Plan {
    /// The id of the plan's first step. A value with a lower id is the kernel's parameter at that position.
    pub const FIRST_STEP: u32 = 1 << 16;

    /// Runs the plan, and fails if one of its checks does.
    ///
    /// `words` has one word for each of the kernel's parameters. The plan reads the scalars and lengths, and
    /// writes the planned parameters.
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
                // Nearly all steps work on `U64` lengths, and this path is much quicker than the general
                // evaluator.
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

    /// Returns how many checks the plan runs.
    pub fn checks(&self) -> usize {
        self.checks.len()
    }
}

/// Evaluates the commonest operations on `U64`s as [`Binary::eval`] does. Returns `None` for the others.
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

/// Evaluates any step. It is out of line to keep the loop in [`Plan::run`] small.
#[inline(never)]
fn in_general(step: &Expr, word: &dyn Fn(Value) -> u64) -> u64 {
    step.eval(|operand| Scalar::new(operand.ty(), word(operand))).map_or(0, Scalar::bits)
}

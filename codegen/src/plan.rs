//! What the host works out before each launch: lengths, the checks that need no data, and the grid.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::build::Builder;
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
    /// The items of each statement at the grid, and how many of them one block takes.
    pub work: Vec<(Value, u64)>,
}

/// What one launch needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// How many blocks would have work. If none, the launch does nothing; else any count gives the same result.
    pub blocks: u64,
    /// The length of each buffer of [`Kernel::lens`](crate::ir::Kernel::lens).
    pub lens: SmallVec<[u64; 8]>,
}

impl Plan {
    /// A value with a lower number is that parameter. The plan's own steps count from here.
    pub const FIRST_STEP: u32 = 1 << 16;

    /// Runs it on one word for each of the kernel's parameters. Only scalars and lengths are read.
    #[inline(always)]
    pub fn run(&self, params: &[u64]) -> Result<Shape, Fault> {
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
                _ => None,
            };
            steps.push(result.unwrap_or_else(|| in_general(step, &|operand| word(&steps, operand))));
        }
        let (steps, mut shape) = (&steps[..], Shape { blocks: 0, lens: SmallVec::new() });
        for (ok, site, details) in &self.checks {
            if word(steps, *ok) == 0 {
                return Err(site.fault(details.map(|detail| word(steps, detail))));
            }
        }
        for &len in &self.lens {
            shape.lens.push(word(steps, len));
        }
        for &(items, each) in &self.work {
            let items = word(steps, items);
            let blocks = match each.is_power_of_two() {
                true => (items >> each.trailing_zeros()) + u64::from(items & (each - 1) != 0),
                false => items.div_ceil(each),
            };
            shape.blocks = shape.blocks.max(blocks);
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

/// Builds a [`Plan`] from a kernel's fixed values.
#[derive(Default)]
pub(crate) struct Planner {
    pub plan: Plan,
    imported: FxHashMap<Temp, Value>,
    shared: FxHashMap<Expr, u32>,
}

impl Planner {
    pub fn check(&mut self, b: &Builder, ok: Value, site: Site, details: [Value; 2]) {
        if ok != Value::TRUE {
            let check = (self.import(b, ok), site, details.map(|detail| self.import(b, detail)));
            self.plan.checks.push(check);
        }
    }

    pub fn len(&mut self, b: &Builder, len: Value) {
        let len = self.import(b, len);
        self.plan.lens.push(len);
    }

    pub fn work(&mut self, b: &Builder, items: Value, each: u64) {
        let work = (self.import(b, items), each);
        if !self.plan.work.contains(&work) {
            self.plan.work.push(work);
        }
    }

    fn import(&mut self, b: &Builder, value: Value) -> Value {
        let Value::Temp(temp) = value else { return value };
        if let Some(&known) = self.imported.get(&temp) {
            return known;
        }
        let params = &b.kernel.params;
        let id = match b.def(value) {
            Some(def) => {
                let step = def.map(|operand| self.import(b, operand));
                *self.shared.entry(step).or_insert_with(|| {
                    self.plan.steps.push(step);
                    Plan::FIRST_STEP + self.plan.steps.len() as u32 - 1
                })
            }
            None => {
                let position = params.iter().position(|param| param.temp() == Some(temp));
                position.expect("a fixed value is a parameter or an expression of them") as u32
            }
        };
        let imported = Temp { id, ty: temp.ty }.into();
        self.imported.insert(temp, imported);
        imported
    }
}

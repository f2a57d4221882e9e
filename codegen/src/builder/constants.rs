//! Launch constants, and the assumptions that a version of the kernel makes about them.
//!
//! A *launch constant* is a value that the host can compute from the arguments, such as `len / width`. A pass
//! may *require* something of one, such as that it is below 2^31 or a multiple of 4. The requirement joins
//! the condition under which the current version runs, and from then on the builder uses it as a fact.
//!
//! Each pass gives every value a new temporary, so such a fact cannot be keyed by temporary. Launch constants
//! are value-numbered instead: equal expressions get the same number in every pass, and facts are keyed by
//! that number.

use rustc_hash::FxHashMap;

use super::{Bounds, Builder};
use crate::ir::{Binary, BufferId, Expr, Temp, Type, Value};

/// The assumptions of one version of a kernel. A launch runs that version only if all of them hold.
#[derive(Clone, Default)]
pub(crate) struct Assumed {
    /// Launch-constant conditions, which the host evaluates.
    pub conditions: Vec<Value>,
    /// Global buffers, each with the number of low address bits that must be zero. The device tests these.
    pub aligned: Vec<(BufferId, u32)>,
    /// The bounds that follow from `conditions`, by value number.
    bounds: FxHashMap<u32, Bounds>,
}

impl Assumed {
    /// Returns `bounds`, intersected with the assumed bounds of the launch constant with this value number.
    pub(super) fn tightened(&self, constant: Option<u32>, bounds: Bounds) -> Bounds {
        constant.and_then(|number| self.bounds.get(&number)).map_or(bounds, |&known| bounds.meet(known))
    }

    /// Records the bounds of the launch constant with this value number.
    pub(super) fn bound(&mut self, constant: Option<u32>, bounds: Bounds) {
        self.bounds.extend(constant.map(|number| (number, bounds)));
    }

    /// Returns the number of assumptions.
    pub fn count(&self) -> usize {
        self.conditions.len() + self.aligned.len()
    }
}

impl Builder {
    /// Returns the value number of `expr` if it is a launch constant, and assigns one if the expression is
    /// new.
    pub(super) fn number_constant(&mut self, expr: Expr) -> Option<u32> {
        if !expr.is_exact() || !expr.operands().all(|operand| self.is_launch_constant(operand)) {
            return None;
        }
        let numbered = expr.map(|operand| match self.constant_number(operand) {
            Some(id) => Temp { id, ty: operand.ty() }.into(),
            None => operand,
        });
        // A parameter's value number is its temporary's id, so expressions are numbered from the top down.
        let next = u32::MAX - self.constants.len() as u32;
        Some(*self.constants.entry(numbered).or_insert(next))
    }

    /// Returns the value number of a launch-constant temporary.
    pub(crate) fn constant_number(&self, value: Value) -> Option<u32> {
        self.info[value.temp()?.id as usize].constant
    }

    /// Adds a launch-constant `Bool` to the condition under which the current version runs.
    pub(crate) fn require(&mut self, condition: Value) {
        debug_assert!(self.is_launch_constant(condition));
        if condition != Value::TRUE {
            self.launch.conditions.push(condition);
        }
    }

    /// Requires a launch-constant integer to lie within `wanted`, and tightens its bounds to match. Does
    /// nothing if the integer is already known to lie within them, or if it never can.
    pub(crate) fn require_bounds(&mut self, value: Value, wanted: Bounds) {
        let (ty, known) = (value.ty(), self.bounds(value));
        let both = known.meet(wanted);
        let Some(number) = self.constant_number(value).filter(|_| both != known && both.low <= both.high)
        else {
            return;
        };
        let (mark, mut condition) = (self.mark(), Value::TRUE);
        let mut also = |b: &mut Builder, op, x, y| {
            let part = b.binary(op, x, y);
            condition = b.and(condition, part);
        };
        also(self, Binary::Le, Value::int(ty, both.low as u64), value);
        also(self, Binary::Le, value, Value::int(ty, both.high as u64));
        if both.zeros > known.zeros {
            let low_bits = self.and(value, Value::int(ty, (1 << both.zeros) - 1));
            also(self, Binary::Eq, low_bits, Value::int(ty, 0));
        }
        self.close(mark);
        if condition != Value::FALSE {
            self.require(condition);
            self.launch.bound(Some(number), both);
        }
    }

    /// Requires a launch-constant integer to be a multiple of `1 << zeros`.
    pub(crate) fn require_multiple(&mut self, value: Value, zeros: u32) {
        self.require_bounds(value, Bounds { zeros, ..Bounds::of(value.ty()) });
    }

    /// Requires the address of a global buffer to be a multiple of `1 << zeros`.
    pub(crate) fn require_aligned(&mut self, buffer: BufferId, zeros: u32) {
        if self.address_zeros(buffer) < zeros {
            let pointer = self.kernel.pointer_of(buffer);
            self.launch.aligned.retain(|known| known.0 != pointer);
            self.launch.aligned.push((pointer, zeros));
        }
    }

    /// Returns how many low bits of a global buffer's address are known to be zero.
    pub(crate) fn address_zeros(&self, buffer: BufferId) -> u32 {
        let pointer = self.kernel.pointer_of(buffer);
        let assumed = self.launch.aligned.iter().find(|known| known.0 == pointer);
        assumed.map_or(self.kernel.buffer(pointer).layout.alignment().ilog2(), |known| known.1)
    }

    /// Returns the length of a global buffer: an array argument, an output or scratch memory.
    pub(crate) fn len_of(&self, buffer: BufferId) -> Option<Value> {
        let planned = self.kernel.lens.iter().find(|len| len.0 == buffer).map(|len| len.1);
        let mut pairs = self.kernel.params.windows(2);
        let len = planned.or_else(|| {
            pairs.find_map(|pair| match *pair {
                [crate::ir::Param::Pointer(id), crate::ir::Param::Len { temp, .. }] if id == buffer => {
                    Some(temp.into())
                }
                _ => None,
            })
        });
        len.filter(|len| len.ty() == Type::U64)
    }
}

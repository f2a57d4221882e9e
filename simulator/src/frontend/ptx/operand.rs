//! Translates operands to registers. A *source* is an operand that is read, and a *target* is one that is
//! written.

use super::form::{Form, Refusal};
use super::syntax::{Operand, Type};
use super::translate::{Symbol, Translator};
use crate::device;
use crate::lanes::Compute;
use crate::program::{Access, Label, Op, Preset, Reg, Space};

/// Returns the preset for a special register such as `%tid.x`.
fn special(name: &str) -> Option<Preset> {
    let (name, axis) = name.split_once('.').unwrap_or((name, ""));
    Some(match (name, ["x", "y", "z", ""].iter().position(|known| *known == axis)?) {
        ("%tid", axis @ 0..3) => Preset::Thread(axis),
        ("%ntid", axis @ 0..3) => Preset::Threads(axis),
        ("%ctaid", axis @ 0..3) => Preset::Block(axis),
        ("%nctaid", axis @ 0..3) => Preset::Blocks(axis),
        ("%laneid", 3) => Preset::Lane,
        ("%warpid", 3) => Preset::Warp,
        ("%smid", 3) => Preset::Multiprocessor,
        ("%nsmid", 3) => Preset::Constant(device::MULTIPROCESSORS.into()),
        ("%nwarpid", 3) => {
            Preset::Constant((device::MAX_THREADS_PER_MULTIPROCESSOR / device::WARP_SIZE).into())
        }
        ("WARP_SZ", 3) => Preset::Constant(device::WARP_SIZE.into()),
        ("%dynamic_smem_size", 3) => Preset::DynamicSharedBytes,
        ("%lanemask_lt", 3) => Preset::LaneMask([true, false, false]),
        ("%lanemask_le", 3) => Preset::LaneMask([true, true, false]),
        ("%lanemask_eq", 3) => Preset::LaneMask([false, true, false]),
        ("%lanemask_ge", 3) => Preset::LaneMask([false, true, true]),
        ("%lanemask_gt", 3) => Preset::LaneMask([false, false, true]),
        _ => return None,
    })
}

/// Returns the elements of a vector operand, or a scalar operand as one element. Fails unless there are
/// `count`.
pub fn elements<'u>(operand: &'u Operand<'u>, count: usize) -> Refusal<&'u [Operand<'u>]> {
    let elements =
        if let Operand::Vector(elements) = operand { elements } else { std::slice::from_ref(operand) };
    if elements.len() == count {
        Ok(elements)
    } else {
        Err(format!("an operand should have {count} elements"))
    }
}

impl<'u> Translator<'_, 'u> {
    /// Looks up a declared register, and returns it with its width in bits.
    pub fn register(&mut self, name: &'u str) -> Refusal<(Reg, u32)> {
        match self.lookup(name)? {
            Some(Symbol::Register(reg, bits)) => Ok((reg, bits)),
            _ => Err(format!("`{name}` is no register")),
        }
    }

    pub fn label(&mut self, name: &'u str) -> Refusal<Label> {
        match self.lookup(name)? {
            Some(Symbol::Label(label)) => Ok(label),
            _ => Err(format!("`{name}` is no label")),
        }
    }

    /// Returns the register of a destination operand, with its width in bits.
    pub fn sized_target(&mut self, operand: &Operand<'u>) -> Refusal<(Reg, u32)> {
        match operand {
            Operand::Name("_", 0) => Ok((Reg::SINK, 64)),
            Operand::Name(name, 0) => self.register(name),
            &Operand::Element(name, lane) => self.element(name, lane),
            _ => Err("a result must go to a register".into()),
        }
    }

    pub fn target(&mut self, operand: &Operand<'u>) -> Refusal<Reg> {
        Ok(self.sized_target(operand)?.0)
    }

    /// Returns both registers of a destination `d` or `d|p`. A missing `p` is the sink.
    pub fn targets(&mut self, operand: &Operand<'u>) -> Refusal<[Reg; 2]> {
        match operand {
            Operand::Pair(a, b) => {
                Ok([self.target(&Operand::Name(a, 0))?, self.target(&Operand::Name(b, 0))?])
            }
            _ => Ok([self.target(operand)?, Reg::SINK]),
        }
    }

    /// Returns a register that holds a source operand of type `ty`, emitting instructions to compute it if
    /// necessary.
    pub fn source(&mut self, operand: &Operand<'u>, ty: Type) -> Refusal<Reg> {
        let (name, offset) = match *operand {
            Operand::Literal(literal) => return Ok(self.code.constant(literal.bits(ty) & ty.mask())),
            Operand::Not(name) => {
                let (reg, _) = self.register(name)?;
                return Ok(self.code.value(Compute::simd(|[p, ..]| !p & 1).bitwise(), &[reg]));
            }
            Operand::Element(name, lane) => return Ok(self.element(name, lane)?.0),
            Operand::Name(name, offset) => (name, offset),
            _ => return Err("an operand should be a register or a number".into()),
        };
        let reg = match self.lookup(name)? {
            Some(Symbol::Memory(_, address)) => return Ok(self.code.constant(address.wrapping_add(offset))),
            Some(Symbol::Register(reg, _)) => reg,
            Some(Symbol::DynamicShared) => self.code.preset(Preset::DynamicShared),
            None if let Some(preset) = special(name) => self.code.preset(preset),
            None if ["%clock", "%clock64", "%globaltimer"].contains(&name) => {
                let time = self.code.register();
                self.code.emit(Op::Clock, &[time], &[]);
                time
            }
            _ => return Err(format!("`{name}` is no register or variable that the simulator knows")),
        };
        Ok(match offset {
            0 => reg,
            _ => self.code.value(Compute::simd(move |[a, ..]| a.wrapping_add(offset)), &[reg]),
        })
    }

    pub fn sources(&mut self, operands: &[Operand<'u>], ty: Type) -> Refusal<Vec<Reg>> {
        operands.iter().map(|operand| self.source(operand, ty)).collect()
    }

    /// Emits `f` for an instruction whose operands are one destination, followed by sources of these `types`.
    pub fn emit_pure(&mut self, form: &Form<'u, 'u>, types: &[Type], f: Compute) -> Refusal {
        let (to, from) = self.signature(form, types)?;
        self.code.compute(f, to, &from);
        Ok(())
    }

    /// Returns the registers of an instruction's destination, and of its sources, which have these `types`.
    pub fn signature(&mut self, form: &Form<'u, 'u>, types: &[Type]) -> Refusal<(Reg, Vec<Reg>)> {
        let Some((to, from)) = form.operands.split_first().filter(|(_, from)| from.len() == types.len())
        else {
            return Err(format!("it takes {} operands, not {}", types.len() + 1, form.operands.len()));
        };
        let from = from.iter().zip(types).map(|(operand, &ty)| self.source(operand, ty));
        let from = from.collect::<Refusal<_>>()?;
        Ok((self.target(to)?, from))
    }

    /// Sets the offset, mask and state space of `access` from the bracketed address `operand`, and returns
    /// the base register.
    pub fn address(&mut self, operand: &Operand<'u>, access: &mut Access) -> Refusal<Reg> {
        let (name, offset) = match operand {
            Operand::Address(parts) if let [Operand::Name(name, offset)] = parts[..] => (name, offset),
            Operand::Address(parts) if let [Operand::Literal(literal)] = parts[..] => {
                access.offset = literal.bits(Type::U64);
                return Ok(Reg::ZERO);
            }
            _ => return Err("an operand should be an address in brackets".into()),
        };
        let (space, base, address) = match self.lookup(name)? {
            Some(Symbol::Register(reg, bits)) => {
                // A device function's parameters are in local memory.
                if access.space == Space::Param && self.return_label().is_some() {
                    access.space = Space::Local;
                }
                (access.offset, access.address_mask) = (offset, u64::MAX >> (64 - bits));
                return Ok(reg);
            }
            Some(Symbol::Memory(space, address)) => (space, Reg::ZERO, address),
            Some(Symbol::DynamicShared) => (Space::Shared, self.code.preset(Preset::DynamicShared), 0),
            _ => return Err(format!("`{name}` is no register or variable")),
        };
        let allowed = [space, Space::Generic, if space == Space::Local { Space::Param } else { space }];
        if !allowed.contains(&access.space) {
            return Err(format!("`{name}` is in another state space"));
        }
        (access.space, access.offset) = (space, address.wrapping_add(offset));
        Ok(base)
    }
}

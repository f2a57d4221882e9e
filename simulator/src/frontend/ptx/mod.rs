//! The loader for PTX. What each instruction means comes from NVIDIA's PTX manual, never from our IR.

mod compare;
mod control;
mod convert;
mod float;
mod form;
mod image;
mod integer;
mod lex;
mod logic;
mod memory;
mod operand;
mod parse;
mod real;
mod syntax;
mod translate;

use std::collections::HashMap;

pub use image::ptx_of;
use syntax::{Operand, Storage, Unit};

use crate::memory::{Variable, reserve_addresses};
use crate::program::Program;
use crate::{Error, Result};

fn refuse(line: u32, message: impl Into<String>) -> Error {
    Error::InvalidPtx { line, message: message.into() }
}

/// The kernels of a module, and its variables in global and constant memory.
pub fn load(text: &str) -> Result<(Vec<Program>, Vec<Variable>)> {
    let unit = parse::parse(text)?;
    let variables = global_variables(&unit)?;
    let mut module = translate::Module::new(&unit, &variables);
    let programs = unit.entries.iter().map(|entry| translate::kernel(&mut module, entry));
    Ok((programs.collect::<Result<_>>()?, variables))
}

fn global_variables(unit: &Unit) -> Result<Vec<Variable>> {
    let declared = || unit.variables.iter().filter(|variable| variable.storage == Storage::Global);
    let place = |variable: &syntax::Variable| {
        let stated = variable.bytes.map(u64::from);
        let bytes = stated.unwrap_or(variable.initial.len() as u64 * u64::from(variable.ty.bits / 8));
        Variable { name: variable.name.into(), address: reserve_addresses(bytes), bytes, initial: Vec::new() }
    };
    let mut placed: Vec<Variable> = declared().map(place).collect();
    let addresses: HashMap<&str, u64> = declared().zip(&placed).map(|(v, at)| (v.name, at.address)).collect();
    for (variable, placed) in declared().zip(&mut placed) {
        let refusal = |why: &str| refuse(variable.line, format!("`{}` {why}", variable.name));
        for element in &variable.initial {
            let bits = match element {
                Operand::Literal(literal) => Some(literal.bits(variable.ty)),
                Operand::Name(name, offset) => {
                    addresses.get(name).map(|address| address.wrapping_add(*offset))
                }
                _ => None,
            };
            let bits = bits.ok_or_else(|| refusal("starts as something that the simulator does not know"))?;
            placed.initial.extend(&bits.to_le_bytes()[..variable.ty.bits as usize / 8]);
        }
        if placed.bytes < placed.initial.len().max(1) as u64 {
            return Err(refusal("is empty, or too short for its initial values"));
        }
    }
    Ok(placed)
}

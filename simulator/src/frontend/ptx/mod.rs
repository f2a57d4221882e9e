//! The front end for PTX.
//!
//! The text is split into tokens ([`lex`]), parsed into a syntax tree ([`parse`], [`syntax`]), and translated
//! one kernel at a time ([`translate`]). Most other modules translate one family of instructions.
//!
//! What each instruction means comes from NVIDIA's PTX manual, never from Pitchstone's IR. So running nvcc's
//! output is an independent check of the generated CUDA C.

mod call;
mod compare;
mod control;
mod convert;
mod copies;
mod float;
mod form;
#[cfg(feature = "test-hooks")]
mod image;
mod integer;
mod lex;
mod logic;
mod matrix;
mod memory;
mod operand;
mod packed;
mod parse;
mod real;
mod syntax;
mod translate;
mod wmma;

use std::collections::{BTreeMap, HashMap};

#[cfg(feature = "test-hooks")]
pub use image::ptx_of;
use syntax::{Operand, Storage, Unit};

use crate::memory::{Variable, reserve_addresses};
use crate::program::Program;
use crate::{Error, Result};

fn refuse(line: u32, message: impl Into<String>) -> Error {
    Error::InvalidPtx { line, message: message.into() }
}

/// The contents of a PTX module. An unsupported kernel or variable leaves the others usable.
pub struct LoadedModule {
    pub kernels: Vec<(String, Result<Program>)>,
    /// The variables in global and constant memory.
    pub variables: Vec<Variable>,
}

/// Parses a module, and translates the kernels that are `wanted`.
pub fn load(text: &str, wanted: impl Fn(&str) -> bool) -> Result<LoadedModule> {
    let mut unit = parse::parse(text)?;
    let variables = global_variables(&mut unit);
    let module = translate::Module::new(&unit, &variables);
    let kernels = unit.entries.iter().filter(|(name, _)| wanted(name)).map(|(name, entry)| {
        let program =
            entry.as_ref().map_err(Error::clone).and_then(|entry| translate::kernel(&module, entry));
        (name.to_string(), program)
    });
    Ok(LoadedModule { kernels: kernels.collect(), variables })
}

/// Assigns addresses and initial values to the global variables. One that cannot be initialised goes into
/// `unit.unknown`.
fn global_variables(unit: &mut Unit) -> Vec<Variable> {
    let bytes = |variable: &syntax::Variable| {
        variable.bytes.map_or(variable.initial.len() as u64 * u64::from(variable.ty.bits / 8), u64::from)
    };
    // A definition replaces an earlier declaration of the same name.
    let globals = unit.variables.iter().filter(|variable| variable.storage == Storage::Global);
    let declared: BTreeMap<&str, _> = globals.map(|variable| (variable.name, variable)).collect();
    let addresses: HashMap<&str, u64> =
        declared.values().map(|variable| (variable.name, reserve_addresses(bytes(variable)))).collect();
    let mut placed = Vec::new();
    for variable in declared.into_values() {
        let (name, bytes) = (variable.name, bytes(variable));
        match initial_bytes(variable, bytes, &addresses) {
            Ok(initial) => {
                placed.push(Variable { name: name.into(), address: addresses[name], bytes, initial })
            }
            Err(why) => _ = unit.unknown.insert(name, refuse(variable.line, format!("`{name}` {why}"))),
        }
    }
    placed
}

fn initial_bytes(
    variable: &syntax::Variable,
    capacity: u64,
    addresses: &HashMap<&str, u64>,
) -> Result<Vec<u8>, &'static str> {
    let mut bytes = Vec::new();
    for element in &variable.initial {
        let bits = match element {
            Operand::Literal(literal) => Some(literal.bits(variable.ty)),
            Operand::Name(name, offset) => addresses.get(name).map(|address| address.wrapping_add(*offset)),
            _ => None,
        };
        let bits = bits.ok_or("starts as something that the simulator does not know")?;
        bytes.extend(&bits.to_le_bytes()[..variable.ty.bits as usize / 8]);
    }
    if capacity < bytes.len().max(1) as u64 {
        Err("is empty, or too short for its initial values")
    } else {
        Ok(bytes)
    }
}

//! Translates `call`, by inlining the callee or by emulating a function that the driver provides.

use super::form::Refusal;
use super::operand::elements;
use super::syntax::{Function, Operand, Storage, Variable};
use super::translate::{Symbol, Translator};
use crate::program::{Access, Op, Reg, Space};
use crate::{Error, Result};

/// The limit on nested calls, which also stops the inlining of a recursive function.
const MAX_CALL_DEPTH: usize = 24;

/// Describes an access to a whole `.param` variable, which lives in local memory.
fn slot(offset: u64, width: u32, lanes: usize) -> Access {
    Access { offset, ..Access::new(Space::Local, width, lanes) }
}

impl<'u> Translator<'_, 'u> {
    /// Translates a direct call. `refusal` turns a reason into an error for the call's line.
    pub fn call(
        &mut self,
        guard: Option<(Reg, bool)>,
        operands: &'u [Operand<'u>],
        refusal: &dyn Fn(String) -> Error,
    ) -> Result<()> {
        let (results, name, arguments): (&[_], _, &[_]) = match operands {
            [Operand::List(results), Operand::Name(name, 0), Operand::List(arguments)] => {
                (results, name, arguments)
            }
            [Operand::List(results), Operand::Name(name, 0)] => (results, name, &[]),
            [Operand::Name(name, 0), Operand::List(arguments)] => (&[], name, arguments),
            [Operand::Name(name, 0)] => (&[], name, &[]),
            _ => return Err(refusal("the simulator knows only direct calls".into())),
        };
        self.count_statements(results.len() + arguments.len())?;
        let skipped = self.code.label();
        match guard {
            Some((reg, wanted)) => self.code.guarded(Some((reg, !wanted)), |code| code.branch(skipped)),
            None => self.code.emit(Op::Nothing, &[], &[]),
        }
        match self.module.unit.functions.get(name) {
            Some(Ok(callee)) => self.call_function(callee, results, arguments, refusal)?,
            Some(Err(error)) => return Err(error.clone()),
            None => self.system_call(name, results.iter().chain(arguments)).map_err(refusal)?,
        }
        self.code.place(skipped);
        Ok(())
    }

    /// Inlines `callee`, with copies of its arguments before the body and of its results after it.
    fn call_function(
        &mut self,
        callee: &'u Function<'u>,
        results: &'u [Operand<'u>],
        arguments: &'u [Operand<'u>],
        refusal: &dyn Fn(String) -> Error,
    ) -> Result<()> {
        let name = callee.name;
        if (callee.results.len(), callee.params.len()) != (results.len(), arguments.len()) {
            return Err(refusal(format!("`{name}` has other parameters")));
        }
        if self.depth() >= MAX_CALL_DEPTH {
            return Err(refusal(format!("`{name}` is recursive, or more than {MAX_CALL_DEPTH} calls deep")));
        }
        let (results, params) = (callee.results.iter().zip(results), callee.params.iter().zip(arguments));
        let storages = results
            .clone()
            .chain(params.clone())
            .map(|(formal, actual)| Ok((formal.name, self.callee_storage(formal, actual)?)));
        let storages: Vec<_> = storages.collect::<Refusal<_>>().map_err(refusal)?;
        for ((formal, actual), &(_, storage)) in params.zip(&storages[results.len()..]) {
            self.pass(formal, storage, actual, false).map_err(refusal)?;
        }
        let end = self.code.label();
        self.inline(&callee.body, storages.iter().copied().collect(), end)?;
        self.code.place(end);
        for ((formal, actual), &(_, storage)) in results.zip(&storages) {
            self.pass(formal, storage, actual, true).map_err(refusal)?;
        }
        Ok(())
    }

    /// Returns the local address of `operand`, if it is a `.param` variable.
    fn slot_of(&mut self, operand: &Operand<'u>) -> Refusal<Option<u64>> {
        Ok(match operand {
            Operand::Name(name, 0) if let Some(Symbol::Memory(Space::Local, at)) = self.lookup(name)? => {
                Some(at)
            }
            _ => None,
        })
    }

    /// Chooses where the callee keeps a parameter or result. If the caller and the callee both use a `.param`
    /// variable, they share the caller's.
    fn callee_storage(&mut self, formal: &Variable<'u>, actual: &Operand<'u>) -> Refusal<Symbol<'u>> {
        match (formal.storage, self.slot_of(actual)?) {
            (Storage::Register, _) => Ok(Symbol::register(&mut self.code, formal.ty.bits, formal.lanes)),
            (_, Some(at)) => Ok(Symbol::Memory(Space::Local, at)),
            (_, None) => self.place_local(formal),
        }
    }

    /// Copies an argument from the caller to the callee's `storage`, or a result from there to the caller.
    fn pass(
        &mut self,
        formal: &Variable<'u>,
        storage: Symbol<'u>,
        actual: &'u Operand<'u>,
        is_result: bool,
    ) -> Refusal {
        let (ty, lanes) = (formal.ty, formal.lanes as usize);
        let (in_memory, registers) = match (storage, self.slot_of(actual)?) {
            (Symbol::Register(first, _) | Symbol::Vector { first, .. }, at) => {
                (at, (first.0..).take(lanes).map(Reg).collect())
            }
            (Symbol::Memory(_, at), None) => (Some(at), Vec::new()),
            _ => return Ok(()),
        };
        let mut theirs = || {
            let register = |operand| if is_result { self.target(operand) } else { self.source(operand, ty) };
            elements(actual, lanes)?.iter().map(register).collect::<Refusal<Vec<Reg>>>()
        };
        let (at, registers, loads) = match in_memory {
            Some(at) if registers.is_empty() => (at, theirs()?, is_result),
            Some(at) => (at, registers, !is_result),
            None => {
                for (theirs, ours) in theirs()?.into_iter().zip(registers) {
                    if is_result { self.code.copy(theirs, ours) } else { self.code.copy(ours, theirs) }
                }
                return Ok(());
            }
        };
        let bytes = formal.lanes * ty.bits / 8;
        if !(1..=16).contains(&bytes) || ty.bits < 8 || formal.bytes.is_some_and(|whole| whole != bytes) {
            return Err(format!("`{}` cannot pass between a register and a `.param` variable", formal.name));
        }
        match (slot(at, ty.bits / 8, lanes), loads) {
            (access, true) => self.code.emit(Op::Load(access), &registers, &[]),
            (access, false) => {
                self.code.emit(Op::Store(access), &[], &[&[Reg::ZERO; 2], &registers[..]].concat())
            }
        }
        Ok(())
    }

    /// Emulates a function that the driver provides. `operands` are its results, followed by its arguments.
    fn system_call(&mut self, name: &str, operands: impl Iterator<Item = &'u Operand<'u>>) -> Refusal {
        let slots: Vec<_> = operands.map(|operand| self.slot_of(operand)).collect::<Refusal<_>>()?;
        match (name, &slots[..]) {
            ("__assertfail", _) => self.code.emit(Op::Trap("a device-side assertion failed"), &[], &[]),
            ("vprintf", &[Some(result), Some(format), Some(arguments)]) => {
                let [text, list, count] = [(); 3].map(|()| self.code.register());
                self.code.emit(Op::Load(slot(format, 8, 1)), &[text], &[]);
                self.code.emit(Op::Load(slot(arguments, 8, 1)), &[list], &[]);
                self.code.emit(Op::Print, &[count], &[text, Reg::ZERO, list]);
                self.code.emit(Op::Store(slot(result, 4, 1)), &[], &[Reg::ZERO, Reg::ZERO, count]);
            }
            _ => return Err(format!("`{name}` is not in the module, and the simulator does not provide it")),
        }
        Ok(())
    }
}

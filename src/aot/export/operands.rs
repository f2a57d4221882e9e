//! Turns a kernel's arguments and outputs into the parameters of its C functions.

use pitchstone_codegen::ir::{Kernel, Param, Role, Space};
use pitchstone_dsl::element::declared::{Operand, Passing, Shape};

use super::names::{Scope, literal};
use super::types::{Types, measure, scalar};

/// One parameter of a C function.
#[derive(Clone)]
pub struct Parameter {
    /// The declaration in the header, which has the user's name.
    pub declared: String,
    /// The declaration in the function's definition, which has a generated name so that it cannot clash there.
    pub defined: String,
    /// The generated name.
    pub name: String,
}

/// An argument or an output, with its C parameters. In a definition those of operand 2 are `x2`, `x2_len` and so on.
pub struct Described {
    operand: Operand,
    /// The operand's name in the header and in messages.
    pub name: String,
    /// The parameter for the operand's address, if the operand is in device memory.
    pub pointer: Option<Parameter>,
    /// The parameters that the plan may read: the operand's value, or its length or dimensions.
    pub values: Vec<Parameter>,
}

/// Returns the name that the argument at `position` has in the kernel's Rust source.
fn name_of(kernel: &Kernel, position: usize) -> Option<&'static str> {
    kernel.params.iter().find_map(|param| match *param {
        Param::Field { temp, arg, .. } if arg == position => kernel.temps[temp.id as usize],
        Param::Pointer(id) => match kernel.buffer(id).space {
            Space::Global(Role::Input(arg) | Role::Mutable(arg)) if arg == position => kernel.buffer(id).name,
            _ => None,
        },
        _ => None,
    })
}

/// Describes the arguments, and then the outputs. The error says why one of them has no form in C.
pub fn describe(
    kernel: &Kernel,
    [arguments, outputs]: [Vec<Operand>; 2],
    types: &mut Types,
) -> Result<Vec<Described>, String> {
    let mut scope = Scope::default();
    ["stream", "error"].into_iter().for_each(|name| drop(scope.fresh(name)));
    let (count, is_alone) = (arguments.len(), outputs.len() == 1);
    let describe = |(position, operand): (usize, Operand)| {
        if let Some(record) = operand.shape.unfixed() {
            return Err(format!(
                "`{}` has no layout that C can rely on; use a `#[repr(C)]` struct of numbers",
                record.name
            ));
        }
        if operand.layout.size == 0 {
            return Err("C has no type without a size; leave that operand out".to_owned());
        }
        let name = scope.fresh(&match position.checked_sub(count) {
            None => {
                name_of(kernel, position).map_or_else(|| format!("argument{}", position + 1), str::to_owned)
            }
            Some(_) if is_alone => "out".to_owned(),
            Some(output) => format!("out{}", output + 1),
        });
        let mut parameter = |suffix: &str, declare: &mut dyn FnMut(&str) -> String| {
            let theirs =
                if suffix.is_empty() { name.clone() } else { scope.fresh(&format!("{name}{suffix}")) };
            let ours = format!("x{position}{suffix}");
            Parameter { declared: declare(&theirs), defined: declare(&ours), name: ours }
        };
        let size = &mut |name: &str| format!("size_t {name}");
        let (passing, shape) = (operand.passing, &operand.shape);
        let is_array = matches!(shape, Shape::Array(..));
        let constant = if passing == Passing::SliceMut || passing == Passing::Value && !is_array {
            ""
        } else {
            "const "
        };
        let star = if passing == Passing::Value { "" } else { "*" };
        let own = &mut |name: &str| format!("{constant}{}", types.declare(shape, &format!("{star}{name}")));
        let (pointer, values) = match passing {
            Passing::Value => (None, vec![parameter("", own)]),
            Passing::Slice | Passing::SliceMut => (Some(parameter("", own)), vec![parameter("_len", size)]),
            Passing::Uniform | Passing::Pointer => (Some(parameter("", own)), vec![]),
            Passing::Image => {
                let object = parameter("", &mut |name| format!("unsigned long long {name}"));
                (None, vec![object, parameter("_width", size), parameter("_height", size)])
            }
        };
        Ok(Described { operand, name, pointer, values })
    };
    arguments.into_iter().chain(outputs).enumerate().map(describe).collect()
}

impl Described {
    pub fn len(&self) -> &str {
        self.values.first().map_or("1", |len| &len.name)
    }

    /// Returns an initialiser of the support code's `Vector` for this operand, if the operand is in device memory.
    pub fn vector(&self) -> Option<String> {
        let (pointer, (size, align)) = (&self.pointer.as_ref()?.name, measure(&self.operand.shape));
        let is_written = self.operand.passing == Passing::SliceMut;
        Some(format!("{{{}, {pointer}, {}, {size}, {align}, {is_written}}}", literal(&self.name), self.len()))
    }
}

/// Returns the definition of the variable `p{position}`, if the kernel's parameter there is a scalar or a length.
pub fn define_scalar(kernel: &Kernel, position: usize, operands: &[Described]) -> Option<String> {
    let (ty, value) = match kernel.params[position] {
        Param::Len { temp, arg } => (scalar(temp.ty), operands[arg].len().to_owned()),
        Param::Field { temp, arg, offset } => {
            let (ty, Described { operand, values, .. }) = (scalar(temp.ty), &operands[arg]);
            let is_its = |param: &&Param| matches!(param, Param::Field { arg: of, .. } if *of == arg);
            let value = match (operand.passing, &operand.shape) {
                (Passing::Value, Shape::Record(_)) => format!("read<{ty}>(&{}, {offset})", values[0].name),
                (Passing::Value, Shape::Array(..)) => format!("read<{ty}>({}, {offset})", values[0].name),
                _ => values[kernel.params[..position].iter().filter(is_its).count()].name.clone(),
            };
            (ty, value)
        }
        _ => return None,
    };
    Some(format!("{ty} p{position} = {value};"))
}

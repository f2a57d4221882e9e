//! Prints the steps of a launch plan as C++ for the host, for kernels that are exported to C projects.
//!
//! The expressions are those that a kernel would have. The CUDA intrinsics that they call exist only on the device, so
//! `host.cuh` defines a host function of the same name for each. The results must equal those of `ir::ops` bit for bit,
//! since a kernel trusts the lengths that its plan computed.

use std::collections::BTreeSet;

use super::expr::{Code, PrintExpr, call, constant};
use super::helpers::{Helper, TYPES};
use super::matrix::Instruction;
use super::type_name;
use crate::Plan;
use crate::ir::{Binary, BufferId, Expr, TableId, Temp, Type, Value};

/// Returns the C++ that must precede what a [`HostPrinter`] prints, in the same namespace or an enclosing one. That
/// must not be the global namespace, where CUDA declares the device's intrinsics.
pub fn host_intrinsics() -> String {
    format!("{TYPES}\n{}", include_str!("host.cuh"))
}

/// Prints the values of one [`Plan`]. Step `n` is named `tn`, and the kernel's parameter at position `n` is `pn`.
#[derive(Default)]
pub struct HostPrinter {
    params: BTreeSet<usize>,
    helpers: BTreeSet<Helper>,
}

impl HostPrinter {
    /// Returns the statement that defines the plan's step at `index`.
    pub fn step(&mut self, index: usize, step: Expr) -> String {
        let code = match step {
            // Every step runs, even one under a condition that is false, so no division may trap.
            Expr::Binary(op @ (Binary::Div | Binary::Rem), a, b) if a.ty().is_int() => {
                call(if op == Binary::Div { "divide" } else { "modulo" }, [a, b].map(|x| self.value(x)))
            }
            _ => self.expr(step),
        };
        format!("const {} t{index} = {code};", type_name(step.ty()))
    }

    /// Returns a value of the plan as an expression that may follow a cast or a `!`.
    pub fn operand(&mut self, value: Value) -> String {
        self.value(value).to_string()
    }

    /// Returns the positions of the parameters that the printed code reads. The caller defines those.
    pub fn params(&self) -> impl Iterator<Item = usize> {
        self.params.iter().copied()
    }

    /// Returns the definitions of the helper functions that the printed code calls.
    pub fn helper_definitions(&self) -> String {
        self.helpers.iter().map(|&helper| definition(helper)).collect()
    }

    /// Returns whether those definitions need `cuda_fp16.h` and `cuda_bf16.h`.
    pub fn needs_half_headers(&self) -> bool {
        self.helpers
            .iter()
            .any(|it| matches!(it, Helper::Convert(from, to) if from.is_half() || to.is_half()))
    }
}

impl PrintExpr for HostPrinter {
    fn value(&mut self, value: Value) -> Code {
        match value {
            Value::Const(scalar) => constant(scalar),
            Value::Temp(Temp { id, .. }) if id >= Plan::FIRST_STEP => {
                Code::atom(format!("t{}", id - Plan::FIRST_STEP))
            }
            Value::Temp(Temp { id, ty }) => {
                self.params.insert(id as usize);
                // The parameter may be a `uint64_t`, which overloading tells from our `u64`.
                Code::atom(format!("p{id}")).cast(ty)
            }
        }
    }

    fn helper(&mut self, helper: Helper) -> String {
        if let Helper::Halves(_, ty, _) | Helper::Matrix(Instruction::NarrowPair(ty)) = helper {
            self.helpers.extend([Helper::Convert(ty, Type::F32), Helper::Convert(Type::F32, ty)]);
        }
        self.helpers.insert(helper);
        helper.name()
    }

    fn table(&mut self, _: TableId) -> String {
        unreachable!("a plan has only exact operations, and a table is in device memory")
    }

    fn buffer(&mut self, _: BufferId) -> String {
        unreachable!("a plan has only exact operations, and an address is not one")
    }
}

/// Returns the host's version of a helper function, whose version for the device is inline PTX.
fn definition(helper: Helper) -> String {
    let convert = |from, to| Helper::Convert(from, to).name();
    let (result, params, body) = match helper {
        Helper::Convert(from, to) => {
            let body = match (from, to) {
                (Type::F16, _) => "__half2float(__ushort_as_half(x))".to_owned(),
                (Type::BF16, _) => "__bfloat162float(__ushort_as_bfloat16(x))".to_owned(),
                (_, Type::F16) => "__half_as_ushort(__double2half(x))".to_owned(),
                (_, Type::BF16) => "__bfloat16_as_ushort(__double2bfloat16(x))".to_owned(),
                _ if from.is_float() => format!("saturate<{}>(x)", type_name(to)),
                _ => "x".to_owned(),
            };
            (type_name(to), format!("{} x", type_name(from)), body)
        }
        // An `f32` has more than twice the precision of either 16-bit float, so rounding twice gives the right result.
        Helper::Halves(operator, ty, lanes) => {
            let (widen, narrow) = (convert(ty, Type::F32), convert(Type::F32, ty));
            let lane =
                |at| format!("(u32){narrow}({widen}(a >> {at}) {operator} {widen}(b >> {at})) << {at}");
            let word = if lanes == 1 { "u16" } else { "u32" };
            (
                word,
                format!("{word} a, {word} b"),
                Vec::from_iter([0, 16][..lanes].iter().map(lane)).join(" | "),
            )
        }
        Helper::Matrix(Instruction::NarrowPair(ty)) => {
            let narrow = convert(Type::F32, ty);
            ("u32", "float low, float high".to_owned(), format!("{narrow}(low) | (u32){narrow}(high) << 16"))
        }
        Helper::Dot4 => {
            let products = [0, 8, 16, 24].map(|at| format!("(i8)(a >> {at}) * (i8)(b >> {at})"));
            ("i32", "i32 a, i32 b, i32 c".to_owned(), format!("(i32)((i64)c + {})", products.join(" + ")))
        }
        _ => unreachable!("no exact operation calls {}", helper.name()),
    };
    format!("static {result} {}({params}) {{ return {body}; }}\n", helper.name())
}

//! The launch plan as C++ for the host. It must compute just what `ir::ops` does, since a kernel trusts its lengths.

use std::collections::BTreeSet;
use std::fmt::Write;

use pitchstone_codegen::Plan;
use pitchstone_codegen::ir::{Binary, Expr, Temp, Type, Unary, Value};

use super::message;
use super::types::scalar;

/// The statements of a function that sets `blocks`, `lens`, the `planned` parameters and any shared memory, or fails its `call`.
pub struct Printed {
    pub text: String,
    /// The parameters that it reads, each as `p` and its position.
    pub params: BTreeSet<usize>,
    /// Whether it needs CUDA's headers for 16-bit floats.
    pub has_halves: bool,
}

pub fn print(plan: &Plan) -> Printed {
    let mut to = Printed { text: String::new(), params: BTreeSet::new(), has_halves: false };
    for (index, &step) in plan.steps.iter().enumerate() {
        // Otherwise the host's compiler may fuse a product with a sum, and round once.
        let (ty, kept) = (scalar(step.ty()), if step.ty().is_float() { " volatile" } else { "" });
        let expr = to.expr(step);
        let _ = writeln!(to.text, "    const{kept} {ty} t{index} = ({ty})({expr});");
    }
    for (ok, site, details) in &plan.checks {
        let (ok, [a, b]) = (to.value(*ok), details.map(|detail| to.value(detail)));
        let pieces = message::list(site, [&a, &b]);
        let _ = writeln!(
            to.text,
            "    if (!{ok})\n        return call.fail(PITCHSTONE_INVALID_INPUT, {pieces});"
        );
    }
    for (index, &len) in plan.lens.iter().enumerate() {
        let len = to.value(len);
        let _ = writeln!(to.text, "    lens[{index}] = {len};");
    }
    if let Some(bytes) = plan.shared_bytes {
        let bytes = to.value(bytes);
        let _ = writeln!(to.text, "    call.shared_bytes = {bytes};");
    }
    for &(counts, items, each) in &plan.work {
        let (counts, items) = (to.value(counts), to.value(items));
        let _ = writeln!(to.text, "    if ({counts}) blocks = blocksFor(blocks, {items}, {each});");
    }
    for &(position, value) in &plan.params {
        let value = to.value(value);
        let _ = writeln!(to.text, "    planned[{position}] = (uint64_t){value};");
    }
    to
}

impl Printed {
    fn value(&mut self, value: Value) -> String {
        match value {
            Value::Const(x) if x.ty() == Type::F32 => format!("bitcast<float>((uint32_t){:#x}u)", x.bits()),
            Value::Const(x) if x.ty() == Type::F64 => format!("bitcast<double>({:#x}ull)", x.bits()),
            Value::Const(x) => format!("({}){}ull", scalar(x.ty()), x.int() as u64),
            Value::Temp(Temp { id, .. }) => match id.checked_sub(Plan::FIRST_STEP) {
                Some(step) => format!("t{step}"),
                None => {
                    self.params.insert(id as usize);
                    format!("p{id}")
                }
            },
        }
    }

    /// It may have a wider type than the step, which is then cut to size.
    fn expr(&mut self, expr: Expr) -> String {
        match expr {
            Expr::Unary(op, a) => unary(op, a.ty(), &self.value(a)),
            Expr::Binary(op, a, b) => binary(op, a.ty(), &self.value(a), &self.value(b)),
            Expr::MulAdd(a, b, c) => {
                let function = if a.ty() == Type::F32 { "fmaf" } else { "fma" };
                format!("{function}({}, {}, {})", self.value(a), self.value(b), self.value(c))
            }
            Expr::Dot4(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|x| self.value(x));
                let products =
                    [0, 8, 16, 24].map(|at| format!("(int8_t)({a} >> {at}) * (int8_t)({b} >> {at})"));
                format!("(int64_t){c} + {}", products.join(" + "))
            }
            Expr::Select(cond, a, b) => {
                format!("{} ? {} : {}", self.value(cond), self.value(a), self.value(b))
            }
            Expr::Bitcast(a, to) => format!("bitcast<{}>({})", scalar(to), self.value(a)),
            Expr::Cast(a, to) => {
                let (from, x) = (a.ty(), self.value(a));
                self.has_halves |= from.is_half() || to.is_half();
                match (from, to) {
                    (Type::F16, _) => format!("__half2float(__ushort_as_half({x}))"),
                    (Type::BF16, _) => format!("__bfloat162float(__ushort_as_bfloat16({x}))"),
                    (_, Type::F16) => format!("__half_as_ushort(__double2half({x}))"),
                    (_, Type::BF16) => format!("__bfloat16_as_ushort(__double2bfloat16({x}))"),
                    _ if from.is_float() && !to.is_float() => format!("saturate<{}>({x})", scalar(to)),
                    _ => x,
                }
            }
            _ => unreachable!("a plan has no {expr:?}, which only the device knows"),
        }
    }
}

/// Floats go through `double`, which has more than twice the precision of `float`, so rounding again is still right.
fn unary(op: Unary, ty: Type, x: &str) -> String {
    let function = match op {
        Unary::Neg if ty.is_float() => return format!("-{x}"),
        Unary::Neg => return format!("0 - (uint64_t){x}"),
        Unary::Not if ty == Type::Bool => return format!("!{x}"),
        Unary::Not => return format!("~(uint64_t){x}"),
        Unary::Abs => "fabs",
        Unary::Sqrt => "sqrt",
        Unary::Floor => "floor",
        Unary::Ceil => "ceil",
        Unary::Trunc => "trunc",
        Unary::Round => "round",
        Unary::RoundEven => "rint",
        Unary::CountOnes => "countOnes",
        Unary::LeadingZeros => "leadingZeros",
        Unary::TrailingZeros => "trailingZeros",
        Unary::ReverseBits => "reverseBits",
        _ => unreachable!("a plan has no {op:?}, which is not exact"),
    };
    format!("{function}({}{x})", if ty.is_float() { "(double)" } else { "" })
}

fn binary(op: Binary, ty: Type, x: &str, y: &str) -> String {
    let wide = if ty.is_float() { "double" } else { "uint64_t" };
    let widened = |operator: &str| format!("({wide}){x} {operator} ({wide}){y}");
    let library = |function: &str| format!("{function}((double){x}, (double){y})");
    match op {
        Binary::Add => widened("+"),
        Binary::Sub => widened("-"),
        Binary::Mul => widened("*"),
        Binary::And => widened("&"),
        Binary::Or => widened("|"),
        Binary::Xor => widened("^"),
        Binary::Div if ty.is_float() => widened("/"),
        Binary::Rem if ty.is_float() => library("fmod"),
        Binary::Min if ty.is_float() => library("fmin"),
        Binary::Max if ty.is_float() => library("fmax"),
        Binary::CopySign => library("copysign"),
        Binary::Div => format!("divide({x}, {y})"),
        Binary::Rem => format!("modulo({x}, {y})"),
        Binary::MulHigh => format!("mulHigh({x}, {y})"),
        Binary::Min => format!("{x} < {y} ? {x} : {y}"),
        Binary::Max => format!("{x} < {y} ? {y} : {x}"),
        Binary::Shl => format!("(uint64_t){x} << ({y} & {})", ty.bits() - 1),
        Binary::Shr => format!("{x} >> ({y} & {})", ty.bits() - 1),
        Binary::Eq => format!("{x} == {y}"),
        Binary::Ne => format!("{x} != {y}"),
        Binary::Lt => format!("{x} < {y}"),
        Binary::Le => format!("{x} <= {y}"),
        _ => unreachable!("a plan has no {op:?}, which is not exact"),
    }
}

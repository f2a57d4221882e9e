//! Prints the IR's operations as C expressions.
//!
//! Each expression has exactly the C type of its IR type, so that C's implicit conversions never change a result, and
//! none has undefined behaviour. For example, signed overflow is undefined in C and wraps in the IR, so the sum of two
//! `i32`s is printed as `(i32)((u32)a + (u32)b)`. The one exception is integer division: the pass `safe_division` has
//! already guarded it in a kernel, and the plan's printer guards it on the host.

use std::fmt;

use super::helpers::Helper;

use super::matrix::Instruction;
use super::type_name;
use crate::ir::{Binary, BufferId, Expr, Math, Scalar, TableId, Type, Unary, Value};

/// The text of a C expression, and how tightly it binds.
pub(super) struct Code {
    text: String,
    binding: Binding,
}

/// The precedence of an expression's outermost operator. All operators below `+` count as `Loose`, and get brackets
/// whenever they are operands, so that a reader need not remember their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Loose,
    Sum,
    Product,
    Prefix,
    Atom,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Code {
    pub fn atom(text: String) -> Code {
        Code { text, binding: Binding::Atom }
    }

    /// Returns the text, in brackets if it binds less tightly than `binding`.
    fn at_least(self, binding: Binding) -> String {
        if self.binding >= binding { self.text } else { format!("({})", self.text) }
    }

    /// Returns the text in a form that is safe as an operand of `+`, `<` or `?:`.
    pub fn operand(self) -> String {
        self.at_least(Binding::Product)
    }

    fn prefixed(self, prefix: &str) -> Code {
        let binding = if prefix == "-" { Binding::Atom } else { Binding::Prefix };
        Code { text: prefix.to_owned() + &self.at_least(binding), binding: Binding::Prefix }
    }

    pub fn negated(self) -> Code {
        self.prefixed("!")
    }

    pub fn cast(self, to: Type) -> Code {
        self.prefixed(&format!("({})", type_name(to)))
    }

    /// Casts an expression of type `from` to `to`, unless both have the same C type.
    fn retyped(self, from: Type, to: Type) -> Code {
        if type_name(from) == type_name(to) { self } else { self.cast(to) }
    }

    fn infix(self, operator: &str, right: Code) -> Code {
        let (binding, left_needs, right_needs) = match operator {
            "*" | "/" | "%" => (Binding::Product, Binding::Product, Binding::Prefix),
            "+" | "-" => (Binding::Sum, Binding::Sum, Binding::Product),
            "<<" | ">>" | "&" | "|" | "^" => (Binding::Loose, Binding::Prefix, Binding::Prefix),
            _ => (Binding::Loose, Binding::Sum, Binding::Sum),
        };
        Code {
            text: format!("{} {operator} {}", self.at_least(left_needs), right.at_least(right_needs)),
            binding,
        }
    }
}

pub(super) fn call<const N: usize>(function: &str, arguments: [Code; N]) -> Code {
    Code::atom(format!("{function}({})", arguments.map(|argument| argument.text).join(", ")))
}

/// Prints a literal. Infinities and NaNs have none in C, so they are printed as bits.
pub(super) fn constant(scalar: Scalar) -> Code {
    let (ty, bits, number) = (scalar.ty(), scalar.bits(), scalar.int());
    let suffix = match ty {
        Type::U32 => "u",
        Type::U64 => "ull",
        Type::I64 => "ll",
        _ => "",
    };
    let text = match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::F32 if scalar.float().is_finite() => format!("{:?}f", scalar.float() as f32),
        Type::F64 if scalar.float().is_finite() => format!("{:?}", scalar.float()),
        Type::F32 => format!("__uint_as_float({bits:#x}u)"),
        Type::F64 => format!("__longlong_as_double((i64){bits:#x}ull)"),
        Type::I32 | Type::I64 if number == ty.limits().0 => format!("({}{suffix} - 1)", number + 1),
        _ if ty.size() < 4 => format!("({}){number}", type_name(ty)),
        _ if ty.is_unsigned() && bits >= 1 << 24 => format!("{bits:#x}{suffix}"),
        _ => format!("{number}{suffix}"),
    };
    Code { binding: if text.starts_with(['-', '(']) { Binding::Prefix } else { Binding::Atom }, text }
}

/// Returns the unsigned type in which arithmetic on `ty` wraps without promotion to `int`.
fn wrapping(ty: Type) -> Type {
    if ty.size() == 8 { Type::U64 } else { Type::U32 }
}

/// Returns the name of a function of C's math library for `ty`, such as `floorf`.
fn library(name: &str, ty: Type) -> String {
    if ty == Type::F32 { format!("{name}f") } else { name.to_owned() }
}

/// Returns the name of an intrinsic that rounds to nearest, such as `__fmul_rn`. ptxas never fuses these into an FMA.
fn rounded(name: &str, ty: Type) -> String {
    format!("__{}{name}_rn", if ty == Type::F32 { 'f' } else { 'd' })
}

fn math_name(function: Math) -> String {
    match function {
        Math::Ln => "log".to_owned(),
        Math::Ln1p => "log1p".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// Prints operations as C, given a way to print their operands.
///
/// The kernel's printer and the launch plan's printer both implement this, so the host and the device evaluate the
/// same text for an operation.
pub(super) trait PrintExpr {
    /// Prints an operand.
    fn value(&mut self, value: Value) -> Code;

    /// Notes that the code calls `helper`, so that its definition gets printed, and returns its name.
    fn helper(&mut self, helper: Helper) -> String;

    /// Returns the name of the array that holds a constant table.
    fn table(&mut self, table: TableId) -> String;

    /// Returns the name of the pointer to a buffer.
    fn buffer(&mut self, buffer: BufferId) -> String;

    /// Prints an operation.
    fn expr(&mut self, expr: Expr) -> Code {
        match expr {
            Expr::Unary(op, a) => self.unary(op, a),
            Expr::Binary(op, a, b) if a.ty().is_half() => {
                call(&self.helper(Helper::Halves(operator(op), a.ty(), 1)), [a, b].map(|x| self.value(x)))
            }
            Expr::Packed(op, ty, a, b) => {
                call(&self.helper(Helper::Halves(operator(op), ty, 2)), [a, b].map(|x| self.value(x)))
            }
            Expr::Lookup(table, ty, index) => {
                let name = self.table(table);
                let bits = Code::atom(format!("{name}[{}]", self.value(index)));
                if ty == Type::Bool { bits.cast(ty) } else { bitcast(bits, ty.unsigned(), ty) }
            }
            Expr::Blocked(_) => unreachable!("the verifier allows no choice of layout in final IR"),
            Expr::Binary(op, a, b) if a.ty().is_float() => self.float_binary(op, a, b),
            Expr::Binary(op, a, b) => self.int_binary(op, a, b),
            Expr::MulAdd(a, b, c) => call(
                if a.ty() == Type::F32 { "__fmaf_rn" } else { "__fma_rn" },
                [a, b, c].map(|x| self.value(x)),
            ),
            Expr::NarrowPair(ty, a, b) => {
                call(&self.helper(Helper::Matrix(Instruction::NarrowPair(ty))), [a, b].map(|x| self.value(x)))
            }
            Expr::Opaque(a) => call(&self.helper(Helper::Opaque), [self.value(a)]),
            Expr::Dot4(a, b, c) => call(&self.helper(Helper::Dot4), [a, b, c].map(|x| self.value(x))),
            Expr::Select(cond, a, b) => {
                let [cond, a, b] = [cond, a, b].map(|x| self.value(x).at_least(Binding::Sum));
                Code { text: format!("{cond} ? {a} : {b}"), binding: Binding::Loose }
            }
            Expr::Cast(a, to) => self.convert(a, to),
            Expr::Bitcast(a, to) => bitcast(self.value(a), a.ty(), to),
            Expr::ThreadIndex => Code::atom("threadIdx.x".to_owned()),
            Expr::BlockIndex => Code::atom("blockIdx.x".to_owned()),
            Expr::BlockCount => Code::atom("gridDim.x".to_owned()),
            Expr::Address(buffer) => Code::atom(self.buffer(buffer)).cast(Type::U64),
        }
    }

    /// Prints Rust's `as`. From a float to an integer that saturates, and turns NaN into zero.
    fn convert(&mut self, a: Value, to: Type) -> Code {
        let (from, x) = (a.ty(), self.value(a));
        if from == Type::I32 && to.is_int() && to.size() == 8 {
            // In C, nvcc 13.0 may compute `(i64)(x + 2)` as `(i64)(x + 1) + 1`, though the sum is unsigned and can wrap.
            return call(&self.helper(Helper::Convert(from, Type::I64)), [x]).retyped(Type::I64, to);
        }
        if from.is_half() || to.is_half() {
            return call(&self.helper(Helper::Convert(from, to)), [x]);
        }
        if !from.is_float() || to.is_float() {
            return x.cast(to);
        }
        let wide = if to.size() < 4 { Type::I32 } else { to };
        let converted = call(&self.helper(Helper::Convert(from, wide)), [x]);
        if wide == to {
            return converted;
        }
        let [least, greatest] =
            <[i128; 2]>::from(to.limits()).map(|limit| constant(Scalar::new(wide, limit as u64)));
        call("min", [call("max", [converted, least]), greatest]).cast(to)
    }

    fn unary(&mut self, op: Unary, a: Value) -> Code {
        let (ty, x) = (a.ty(), self.value(a));
        let (wide, long) = (wrapping(ty), if ty.size() == 8 { "ll" } else { "" });
        let bits = |x: Code| x.retyped(ty, ty.unsigned());
        let spare = constant(Scalar::new(Type::U32, (wide.bits() - ty.bits()).into()));
        let narrow = ty.size() < 4;
        match op {
            Unary::Not if ty == Type::Bool => x.negated(),
            Unary::Not => x.retyped(ty, wide).prefixed("~").retyped(wide, ty),
            Unary::Neg if ty.is_float() => x.prefixed("-"),
            Unary::Neg => constant(Scalar::new(wide, 0)).infix("-", x.retyped(ty, wide)).retyped(wide, ty),
            Unary::Sqrt => call(&rounded("sqrt", ty), [x]),
            Unary::Abs => call(&library("fabs", ty), [x]),
            Unary::Floor => call(&library("floor", ty), [x]),
            Unary::Ceil => call(&library("ceil", ty), [x]),
            Unary::Trunc => call(&library("trunc", ty), [x]),
            Unary::Round => call(&library("round", ty), [x]),
            Unary::RoundEven => call(&library("rint", ty), [x]),
            Unary::CountOnes => call(&format!("__popc{long}"), [bits(x)]).cast(Type::U32),
            Unary::LeadingZeros => {
                let zeros = call(&format!("__clz{long}"), [bits(x)]).cast(Type::U32);
                if narrow { zeros.infix("-", spare) } else { zeros }
            }
            Unary::TrailingZeros => {
                let stopped =
                    if narrow { bits(x).infix("|", constant(Scalar::new(wide, 1 << ty.bits()))) } else { x };
                call(&format!("__clz{long}"), [call(&format!("__brev{long}"), [stopped])]).cast(Type::U32)
            }
            Unary::ReverseBits => {
                let reversed = call(&format!("__brev{long}"), [bits(x)]);
                if narrow { reversed.infix(">>", spare).cast(ty) } else { reversed.retyped(wide, ty) }
            }
            Unary::Fast(Math::Exp2) => call(&self.helper(Helper::Approximate("ex2")), [x]),
            Unary::Fast(Math::Rsqrt) => call(&self.helper(Helper::Approximate("rsqrt")), [x]),
            Unary::Fast(Math::Tanh) => call(&self.helper(Helper::FastTanh), [x]),
            Unary::Fast(
                f @ (Math::Exp | Math::Ln | Math::Log2 | Math::Log10 | Math::Sin | Math::Cos | Math::Tan),
            ) => call(&format!("__{}f", math_name(f)), [x]),
            Unary::Math(function) | Unary::Fast(function) => call(&library(&math_name(function), ty), [x]),
        }
    }

    fn float_binary(&mut self, op: Binary, a: Value, b: Value) -> Code {
        let (ty, x, y) = (a.ty(), self.value(a), self.value(b));
        let function = match op {
            Binary::Add => rounded("add", ty),
            Binary::Sub => rounded("sub", ty),
            Binary::Mul => rounded("mul", ty),
            Binary::Div => rounded("div", ty),
            Binary::Rem => library("fmod", ty),
            Binary::Min => library("fmin", ty),
            Binary::Max => library("fmax", ty),
            Binary::CopySign => library("copysign", ty),
            Binary::Pow => library("pow", ty),
            Binary::Atan2 => library("atan2", ty),
            Binary::Hypot => library("hypot", ty),
            Binary::FastDiv => "__fdividef".to_owned(),
            comparison => return x.infix(operator(comparison), y),
        };
        call(&function, [x, y])
    }

    fn int_binary(&mut self, op: Binary, a: Value, b: Value) -> Code {
        let (ty, wide) = (a.ty(), wrapping(a.ty()));
        // C promotes 8- and 16-bit operands to `int`, so the result must be cast back.
        let narrowed = |code: Code| if ty.size() < 4 { code.cast(ty) } else { code };
        let widened = |printer: &mut Self, value: Value| match value {
            Value::Const(scalar) => constant(Scalar::new(wide, scalar.int() as u64)),
            _ => printer.value(value).retyped(ty, wide),
        };
        // A sum with a small negative constant reads better as a difference.
        let negative = b
            .known()
            .filter(|bits| bits >> (ty.bits() - 1) == 1 && bits.wrapping_neg() & ty.mask() < 1 << 24);
        match op {
            Binary::And | Binary::Or | Binary::Xor if ty == Type::Bool => {
                let logical = match op {
                    Binary::And => "&&",
                    Binary::Or => "||",
                    _ => "!=",
                };
                self.value(a).infix(logical, self.value(b))
            }
            Binary::Add if let Some(bits) = negative => {
                let magnitude = constant(Scalar::new(wide, bits.wrapping_neg() & ty.mask()));
                widened(self, a).infix("-", magnitude).retyped(wide, ty)
            }
            Binary::Add | Binary::Sub | Binary::Mul => {
                widened(self, a).infix(operator(op), widened(self, b)).retyped(wide, ty)
            }
            Binary::Shl | Binary::Shr => {
                let mask = u64::from(ty.bits() - 1);
                let count = match b.known() {
                    Some(count) => constant(Scalar::new(Type::I32, count & mask)),
                    None => self.value(b).infix("&", constant(Scalar::new(Type::U32, mask))),
                };
                match op {
                    Binary::Shl => widened(self, a).infix("<<", count).retyped(wide, ty),
                    _ => narrowed(self.value(a).infix(">>", count)),
                }
            }
            Binary::MulHigh => {
                let function = match ty {
                    Type::U32 => "__umulhi",
                    Type::I32 => "__mulhi",
                    Type::U64 => "__umul64hi",
                    Type::I64 => "__mul64hi",
                    _ => {
                        let product = widened(self, a).infix("*", widened(self, b));
                        return product
                            .infix(">>", constant(Scalar::new(Type::I32, ty.bits().into())))
                            .cast(ty);
                    }
                };
                call(function, [a, b].map(|x| self.value(x)))
            }
            Binary::Min | Binary::Max => {
                let operands =
                    [a, b].map(|x| if ty.size() < 4 { self.value(x).cast(Type::I32) } else { self.value(x) });
                narrowed(call(if op == Binary::Min { "min" } else { "max" }, operands))
            }
            _ if op.is_comparison() => self.value(a).infix(operator(op), self.value(b)),
            _ => narrowed(self.value(a).infix(operator(op), self.value(b))),
        }
    }
}

fn operator(op: Binary) -> &'static str {
    match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Eq => "==",
        Binary::Ne => "!=",
        Binary::Lt => "<",
        Binary::Le => "<=",
        _ => unreachable!("C has no operator for {op:?}"),
    }
}

/// Reinterprets the bits of `x`, which has type `from`, as type `to`.
pub(super) fn bitcast(x: Code, from: Type, to: Type) -> Code {
    match (from, to) {
        _ if from == to => x,
        (Type::F32, _) => call("__float_as_uint", [x]).retyped(Type::U32, to),
        (Type::F64, _) => call("__double_as_longlong", [x]).retyped(Type::I64, to),
        (_, Type::F32) => call("__uint_as_float", [x.retyped(from, Type::U32)]),
        (_, Type::F64) => call("__longlong_as_double", [x.retyped(from, Type::I64)]),
        _ => x.retyped(from, to),
    }
}

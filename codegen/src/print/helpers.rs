//! The helper functions that generated code may call, mostly wrappers of inline PTX. Each is printed only if it is used.
//!
//! Their names have capitals and users' names are printed in lower case, so the two never clash.

use super::matrix::Instruction;
use super::memory::{LANES, vector_type};
use super::narrow_atomics::Update;
use super::type_name;
use crate::ir::{Ordering, Type};

pub(super) const TYPES: &str = "\
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Helper {
    /// The struct in which a launch records its first panic, and the function that writes it.
    Fault,
    /// Rust's `as` from one type to another, where C's cast differs, does not exist, or is compiled wrongly.
    Convert(Type, Type),
    /// An atomic load, and whether it acquires.
    Load(Type, bool),
    /// An atomic store, and whether it releases.
    Store(Type, bool),
    /// An atomic read-modify-write on 1 or 2 bytes.
    NarrowAtomic(Update, Type),
    /// A vector store of this many scalars. nvcc often splits such a store if it is written in C.
    StoreWide(Target, Type, usize),
    /// A load of this many words from memory that is declared with another type, which C++ does not allow.
    LoadWide(Target, Type, usize),
    /// `+`, `-` or `*` on 16-bit floats, with the number of lanes: one, or two that are packed in a word.
    Halves(&'static str, Type, usize),
    /// The `.approx` form of this PTX instruction, which CUDA C has no intrinsic for.
    Approximate(&'static str),
    /// `tanh.approx`, which came with Turing.
    FastTanh,
    /// `dp4a`, which came with the later Pascal GPUs.
    Dot4,
    /// `__match_any_sync` on a byte, done with a ballot for each bit, which CUB found faster for so few bits. It is PTX
    /// because nvcc tests each bit twice if it is written in C.
    MatchByte,
    /// A read of `threadIdx` that nvcc cannot hoist out of a loop, in a block of this many threads.
    ThreadIndex(u32),
    /// See [`Expr::Opaque`](crate::ir::Expr::Opaque).
    Opaque,
    /// One of the instructions that feed and use tensor cores.
    Matrix(Instruction),
}

/// The memory that a vector load or store accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    /// Global memory that the kernel never reads, so that nvcc may move loads past the store.
    Output,
    Global,
    Shared,
}

/// Returns the constraint letter of an `asm` operand of this type.
fn constraint(ty: Type) -> char {
    match (ty, ty.size()) {
        (Type::F32, _) => 'f',
        (Type::F64, _) => 'd',
        (_, 8) => 'l',
        (_, 4) => 'r',
        _ => 'h',
    }
}

fn ptx_type(ty: Type) -> String {
    let kind = if ty.is_float() {
        'f'
    } else if ty.is_signed() {
        's'
    } else {
        'u'
    };
    format!("{kind}{}", ty.bits())
}

/// Returns the statement of the fence that an ordering needs.
pub(super) fn fence(ordering: Ordering) -> &'static str {
    match ordering {
        Ordering::SeqCst => "__threadfence();",
        _ => r#"asm volatile("fence.acq_rel.gpu;" ::: "memory");"#,
    }
}

fn mnemonic(operator: &str) -> &'static str {
    match operator {
        "+" => "add",
        "-" => "sub",
        _ => "mul",
    }
}

impl Target {
    /// Returns the PTX state space, the `asm` operand for the address `at`, and what the statement clobbers.
    fn assembly(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Target::Output => ("global", r#""l"(__cvta_generic_to_global(at))"#, ""),
            Target::Global => ("global", r#""l"(__cvta_generic_to_global(at))"#, r#" : "memory""#),
            Target::Shared => ("shared", r#""r"((u32)__cvta_generic_to_shared(at))"#, r#" : "memory""#),
        }
    }
}

/// Returns the type suffix and the registers of a PTX access of `lanes` scalars, such as `v2.f32` and `{%1, %2}`. The
/// registers are the `asm` operands from `first` on.
fn vector(ty: Type, lanes: usize, first: usize) -> (String, String) {
    let registers: Vec<String> = (first..first + lanes).map(|n| format!("%{n}")).collect();
    match lanes {
        1 => (ptx_type(ty), registers.concat()),
        _ => (format!("v{lanes}.{}", ptx_type(ty)), format!("{{{}}}", registers.join(", "))),
    }
}

impl Helper {
    /// Returns the helpers that this one calls. They sort before it, so their definitions are printed first.
    pub fn needs(self) -> Vec<Helper> {
        match self {
            Helper::Halves(_, Type::BF16, _) | Helper::NarrowAtomic(Update::Add, Type::BF16) => {
                vec![Helper::Convert(Type::BF16, Type::F32), Helper::Convert(Type::F32, Type::BF16)]
            }
            Helper::Matrix(instruction) => instruction.needs(),
            _ => Vec::new(),
        }
    }

    pub fn name(self) -> String {
        match self {
            Helper::Fault => "reportFault".to_owned(),
            Helper::Convert(from, to) => format!("{}To{to:?}", format!("{from:?}").to_lowercase()),
            Helper::Load(_, acquires) => if acquires { "loadAcquire" } else { "loadRelaxed" }.to_owned(),
            Helper::Store(_, releases) => if releases { "storeRelease" } else { "storeRelaxed" }.to_owned(),
            Helper::NarrowAtomic(update, ty) => format!("atomic{update:?}{ty:?}"),
            Helper::StoreWide(target, ..) => format!("store{target:?}"),
            Helper::LoadWide(target, ty, lanes) => format!("load{target:?}{ty:?}x{lanes}"),
            Helper::Halves(operator, ty, lanes) => format!("{}{ty:?}x{lanes}", mnemonic(operator)),
            Helper::Approximate(instruction) => format!("{instruction}Approx"),
            Helper::FastTanh => "tanhApprox".to_owned(),
            Helper::Dot4 => "dotBytes".to_owned(),
            Helper::ThreadIndex(_) => "readThreadIdx".to_owned(),
            Helper::MatchByte => "matchByte".to_owned(),
            Helper::Opaque => "keepInRegister".to_owned(),
            Helper::Matrix(instruction) => instruction.name(),
        }
    }

    /// Returns the helper's definition in CUDA C.
    pub fn source(self) -> String {
        let name = self.name();
        let function = |result: &str, params: &str, lines: &[&str]| {
            format!(
                "static __device__ __forceinline__ {result} {name}({params}) {{\n    {}\n}}\n",
                lines.join("\n    ")
            )
        };
        let assembly = |to: Type, from: Type, instruction: &str| {
            format!(r#"asm("{instruction} %0, %1;" : "={}"(y) : "{}"(x));"#, constraint(to), constraint(from))
        };
        match self {
            Helper::Fault => {
                let claim = "if (atomicCAS(&fault->site, 0ull, site) == 0) { fault->details[0] = a; \
                             fault->details[1] = b; }";
                let record = "// The first panic of a launch. The kernel goes on, and skips the access that failed.\n\
                              struct Fault { u64 site, details[2]; };\n";
                record.to_owned() + &function("void", "Fault* fault, u64 site, u64 a, u64 b", &[claim])
            }
            Helper::Convert(from, to) => {
                let (result, param) = (type_name(to), format!("{} x", type_name(from)));
                let types = format!("{}.{}", ptx_type(to), ptx_type(from));
                let through = |instruction: &str, value: &str| {
                    function(
                        result,
                        &param,
                        &[&format!("{result} y;"), &assembly(to, from, instruction), value],
                    )
                };
                let rounded = "return x != x ? 0x7fc0 : (u16)((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);";
                match (from, to) {
                    (Type::BF16, _) => function(result, &param, &["return __uint_as_float((u32)x << 16);"]),
                    (Type::F32, Type::BF16) => {
                        let native = assembly(to, from, "cvt.rn.bf16.f32");
                        let bits = "u32 bits = __float_as_uint(x);";
                        let lines = [
                            "#if __CUDA_ARCH__ >= 800",
                            "u16 y;",
                            &native,
                            "return y;",
                            "#else",
                            bits,
                            rounded,
                            "#endif",
                        ];
                        function(result, &param, &lines)
                    }
                    (_, Type::BF16) => {
                        // Round to odd: setting the last bit of an inexact result makes the second rounding right.
                        let odd = "u32 bits = __float_as_uint(y) | ((double)y != x);";
                        function(result, &param, &["float y = __double2float_rz(x);", odd, rounded])
                    }
                    (Type::F16, _) | (Type::I32, Type::I64) => through(&format!("cvt.{types}"), "return y;"),
                    (_, Type::F16) => through(&format!("cvt.rn.{types}"), "return y;"),
                    // The instruction always saturates, but it turns NaN into zero only for these types.
                    (Type::F32, Type::I32 | Type::U32) => through(&format!("cvt.rzi.{types}"), "return y;"),
                    _ => through(&format!("cvt.rzi.{types}"), "return x != x ? 0 : y;"),
                }
            }
            Helper::Load(ty, acquires) => {
                let (c, order) = (type_name(ty), if acquires { "acquire" } else { "relaxed" });
                let load = format!(
                    r#"asm volatile("ld.{order}.gpu.{} %0, [%1];" : "={}"(x) : "l"(at) : "memory");"#,
                    ptx_type(ty),
                    constraint(ty)
                );
                let register = if ty.size() == 1 { "u16" } else { c };
                function(c, &format!("const {c}* at"), &[&format!("{register} x;"), &load, "return x;"])
            }
            Helper::Store(ty, releases) => {
                let (c, order) = (type_name(ty), if releases { "release" } else { "relaxed" });
                let store = format!(
                    r#"asm volatile("st.{order}.gpu.{} [%0], %1;" :: "l"(at), "{}"({}) : "memory");"#,
                    ptx_type(ty),
                    constraint(ty),
                    if ty.size() == 1 { "(u16)x" } else { "x" }
                );
                function("void", &format!("{c}* at, {c} x"), &[&store])
            }
            Helper::NarrowAtomic(update, ty) => {
                function(type_name(ty), &update.params(ty), &[&update.lines(ty).join("\n    ")])
            }
            Helper::StoreWide(target, ty, lanes) => {
                let list =
                    |item: &dyn Fn(usize) -> String| (1..=lanes).map(item).collect::<Vec<_>>().join(", ");
                let ((space, address, clobbers), (suffix, registers)) =
                    (target.assembly(), vector(ty, lanes, 1));
                let store = format!(r#"asm volatile("st.{space}.{suffix} [%0], {registers};""#);
                let operands = list(&|n| format!(r#""{}"(x{n})"#, constraint(ty)));
                let params = list(&|n| format!("{} x{n}", type_name(ty)));
                function(
                    "void",
                    &format!("void* at, {params}"),
                    &[&store, &format!("    :: {address}, {operands}{clobbers});")],
                )
            }
            Helper::LoadWide(target, ty, lanes) => {
                let ((space, address, clobbers), (suffix, registers)) =
                    (target.assembly(), vector(ty, lanes, 0));
                let result = |lane| {
                    format!(
                        r#""={}"(x{})"#,
                        constraint(ty),
                        if lanes == 1 { String::new() } else { format!(".{lane}") }
                    )
                };
                let results: Vec<String> = LANES[..lanes].iter().map(result).collect();
                let (whole, results) = (vector_type(ty, lanes), results.join(", "));
                let load = format!(r#"asm volatile("ld.{space}.{suffix} {registers}, [%{lanes}];""#);
                let operands = format!("    : {results} : {address}{clobbers});");
                function(&whole, "const void* at", &[&format!("{whole} x;"), &load, &operands, "return x;"])
            }
            Helper::Halves(operator, ty, lanes) => {
                let (word, pair) = if lanes == 1 { (Type::U16, "") } else { (Type::U32, "x2") };
                let (c, letter, kind) = (type_name(word), constraint(word), format!("{ty:?}").to_lowercase());
                let instruction = format!("{}.rn.{kind}{pair} %0, %1, %2;", mnemonic(operator));
                let native = format!(
                    r#"{c} y; asm("{instruction}" : "={letter}"(y) : "{letter}"(a), "{letter}"(b)); return y;"#
                );
                let half = |shift| {
                    format!(
                        "(u32)f32ToBF16(bf16ToF32(a >> {shift}) {operator} bf16ToF32(b >> {shift})) << {shift}"
                    )
                };
                let by_f32 =
                    format!("return {};", [0, 16][..lanes].iter().map(half).collect::<Vec<_>>().join(" | "));
                let newer = format!("#if __CUDA_ARCH__ >= {}0", crate::Target::BF16_ARITHMETIC);
                let lines: &[&str] =
                    if ty == Type::F16 { &[&native] } else { &[&newer, &native, "#else", &by_f32, "#endif"] };
                function(c, &format!("{c} a, {c} b"), lines)
            }
            Helper::ThreadIndex(threads) => {
                let read = r#"asm volatile("mov.u32 %0, %%tid.x;" : "=r"(x));"#;
                let range = format!("__builtin_assume(x < {threads});");
                "// Keeps nvcc from holding all that follows from `threadIdx` in registers for a whole loop.\n".to_owned()
                    + &function("uint3", "", &["u32 x;", read, &range, "return {x, 0, 0};"])
            }
            Helper::MatchByte => function(
                "u32",
                "u32 x",
                &[
                    "u32 alike[8];",
                    "#pragma unroll",
                    "for (u32 bit = 0; bit < 8; ++bit) {",
                    r#"    asm volatile("{ .reg .pred clear; setp.eq.u32 clear, %1, 0; ""#,
                    r#"        "vote.sync.ballot.b32 %0, !clear, -1; @clear not.b32 %0, %0; }""#,
                    r#"        : "=r"(alike[bit]) : "r"(x & 1u << bit));"#,
                    "}",
                    "// ptxas would join the masks one at a time, where an instruction can join three.",
                    "u32 peers = alike[0] & alike[1];",
                    "#pragma unroll",
                    "for (u32 bit = 2; bit < 8; bit += 2) {",
                    r#"    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(peers) : "r"(alike[bit]), "r"(alike[bit + 1]));"#,
                    "}",
                    "return peers;",
                ],
            ),
            Helper::Opaque => function("u32", "u32 x", &[r#"asm volatile("" : "+r"(x));"#, "return x;"]),
            Helper::Matrix(instruction) => instruction.source(),
            Helper::FastTanh => {
                let native =
                    format!("float y; {} return y;", assembly(Type::F32, Type::F32, "tanh.approx.f32"));
                function(
                    "float",
                    "float x",
                    &["#if __CUDA_ARCH__ >= 750", &native, "#else", "return tanhf(x);", "#endif"],
                )
            }
            Helper::Dot4 => function(
                "i32",
                "i32 a, i32 b, i32 c",
                &[
                    "#if __CUDA_ARCH__ >= 610",
                    "return __dp4a(a, b, c);",
                    "#else",
                    "for (int at = 0; at < 32; at += 8) c = (i32)((u32)c + (u32)((i8)(a >> at) * (i8)(b >> at)));",
                    "return c;",
                    "#endif",
                ],
            ),
            Helper::Approximate(instruction) => {
                let line = assembly(Type::F32, Type::F32, &format!("{instruction}.approx.ftz.f32"));
                function("float", "float x", &["float y;", &line, "return y;"])
            }
        }
    }
}

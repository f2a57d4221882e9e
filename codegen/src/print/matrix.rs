//! Prints asynchronous copies (`cp.async`) and the tensor cores' instructions (`ldmatrix` and `mma`). They came with
//! sm_80, so each helper function also has ordinary code for older GPUs.
//!
//! The constant part of an address is a template argument, which puts it in the instruction.

use super::expr::PrintExpr;
use super::helpers::Helper;
use super::memory::{LANES, vector_type};
use super::{Printer, type_name};
use crate::Target;
use crate::ir::{Place, Temp, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Instruction {
    /// A `cp.async` of this many bytes.
    CopyAsync(u32),
    CommitCopies,
    AwaitCopies,
    /// An `ldmatrix` of this many 8x8 matrices, and whether it transposes them.
    LoadMatrices(usize, bool),
    /// An `mma` whose factors have this type.
    Mma(Type),
    /// A conversion of two `f32`s to this 16-bit type, packed in one word.
    NarrowPair(Type),
}

/// The parts of a helper's source.
struct Function {
    template: &'static str,
    result: String,
    params: String,
    /// The body for sm_80 and later.
    native: String,
    /// The body for older GPUs.
    older: String,
}

const SHARED_AT: &str = "(u32)__cvta_generic_to_shared(at)";

/// Joins `item(0)` to `item(count - 1)` with commas.
fn listed(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

fn copy_async(bytes: u32) -> Function {
    // Only the widest copy can bypass the L1 cache. A generic address of global memory is also its global address.
    let (cache, words) = (if bytes == 16 { "cg" } else { "ca" }, bytes as usize / 4);
    let native = format!(
        r#"asm volatile("cp.async.{cache}.shared.global.L2::128B [%0+%1], [%2+%3], {bytes}, %4;"
        :: "r"({SHARED_AT}), "n"(TO), "l"(from), "n"(FROM), "r"(reads ? {bytes} : 0) : "memory");"#
    );
    let vector = if words == 1 { String::new() } else { format!(".v{words}") };
    let (registers, values) = (listed(words, |n| format!("%{}", n + 1)), vector_type(Type::U32, words));
    let operands =
        listed(
            words,
            |n| if words == 1 { r#""r"(x)"#.to_owned() } else { format!(r#""r"(x.{})"#, LANES[n]) },
        );
    let older = format!(
        r#"const {values} x = reads ? __ldg((const {values}*)((const char*)from + FROM)) : {values}();
    asm volatile("st.shared{vector}.u32 [%0], {{{registers}}};" :: "r"({SHARED_AT} + TO), {operands} : "memory");"#
    );
    let (result, params) = ("void".to_owned(), "void* at, const void* from, bool reads".to_owned());
    Function { template: "int TO, int FROM", result, params, native, older }
}

fn load_matrices(count: usize, transposed: bool) -> Function {
    let (registers, results) =
        (listed(count, |n| format!("%{n}")), listed(count, |n| format!(r#""=r"(x[{n}])"#)));
    let (trans, all) = (if transposed { ".trans" } else { "" }, listed(count, |n| format!("x[{n}]")));
    let native = format!(
        r#"u32 x[{count}];
    asm volatile("ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 {{{registers}}}, [%{count}+%{}];"
        : {results} : "r"({SHARED_AT}), "n"(FROM) : "memory");
    return {{{all}}};"#,
        count + 1
    );
    let (quad, along) = ("threadIdx.x % 32 / 4", "threadIdx.x % 4 * 2 + n % 2");
    let (row, col) = if transposed { (along, quad) } else { (quad, along) };
    let older = format!(
        r#"u32 x[{count}] = {{}};
    #pragma unroll
    for (u32 n = 0; n < 2 * {count}; ++n) {{
        const u32 row = __shfl_sync(~0u, {SHARED_AT} + FROM, n / 2 * 8 + {row});
        u16 part;
        asm volatile("ld.shared.u16 %0, [%1];" : "=h"(part) : "r"(row + 2 * ({col})) : "memory");
        x[n / 2] |= (u32)part << n % 2 * 16;
    }}
    return {{{all}}};"#
    );
    Function {
        template: "int FROM",
        result: vector_type(Type::U32, count),
        params: "const void* at".to_owned(),
        native,
        older,
    }
}

fn mma(factors: Type) -> Function {
    let (sum, letter, form) = match factors {
        Type::F16 => (Type::F32, 'f', "k16.row.col.f32.f16.f16.f32"),
        Type::BF16 => (Type::F32, 'f', "k16.row.col.f32.bf16.bf16.f32"),
        _ => (Type::I32, 'r', "k32.row.col.s32.s8.s8.s32"),
    };
    let (result, c) = (vector_type(sum, 4), type_name(sum));
    let params =
        format!("u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, {}", listed(4, |n| format!("{c} c{n}")));
    let native = format!(
        r#"{result} d;
    asm volatile("mma.sync.aligned.m16n8{form} {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%10, %11, %12, %13}};"
        : {}
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1), {});
    return d;"#,
        listed(4, |n| format!(r#""={letter}"(d.{})"#, LANES[n])),
        listed(4, |n| format!(r#""{letter}"(c{n})"#))
    );
    let dot = |n: usize| {
        let (a, b, widen) =
            (["top", "bottom"][n / 2], ["left", "right"][n % 2], Helper::Convert(factors, sum).name());
        match factors {
            Type::I8 => format!("c{n} = {}({a}, {b}, c{n});", Helper::Dot4.name()),
            _ => format!(
                "c{n} = fmaf({widen}({a} >> 16), {widen}({b} >> 16), fmaf({widen}({a}), {widen}({b}), c{n}));"
            ),
        }
    };
    let older = format!(
        "#pragma unroll 1
    for (u32 step = 0; step < 8; ++step) {{
        const u32 row = threadIdx.x % 32 / 4 * 4 + step % 4, col = threadIdx.x % 4 * 8 + step % 4, b = step < 4 ? b0 : b1;
        const u32 top = __shfl_sync(~0u, step < 4 ? a0 : a2, row), bottom = __shfl_sync(~0u, step < 4 ? a1 : a3, row);
        const u32 left = __shfl_sync(~0u, b, col), right = __shfl_sync(~0u, b, col + 4);
        {}
    }}
    return {{c0, c1, c2, c3}};",
        [0, 1, 2, 3].map(dot).join("\n        ")
    );
    Function { template: "", result, params, native, older }
}

impl Instruction {
    pub fn needs(self) -> Vec<Helper> {
        match self {
            Instruction::Mma(Type::I8) => vec![Helper::Dot4],
            Instruction::Mma(factors) => vec![Helper::Convert(factors, Type::F32)],
            Instruction::NarrowPair(ty) => vec![Helper::Convert(Type::F32, ty)],
            _ => Vec::new(),
        }
    }

    pub fn name(self) -> String {
        match self {
            Instruction::CopyAsync(bytes) => format!("copyAsync{bytes}"),
            Instruction::CommitCopies => "commitCopies".to_owned(),
            Instruction::AwaitCopies => "awaitCopies".to_owned(),
            Instruction::LoadMatrices(count, transposed) => {
                format!("load{}{count}", if transposed { "Transposed" } else { "Matrices" })
            }
            Instruction::Mma(factors) => format!("mma{factors:?}"),
            Instruction::NarrowPair(ty) => format!("f32To{ty:?}x2"),
        }
    }

    pub fn source(self) -> String {
        let statement = |template, native: &str| {
            let (params, older) = Default::default();
            Function { template, result: "void".to_owned(), params, native: native.to_owned(), older }
        };
        let Function { template, result, params, native, older } = match self {
            Instruction::CopyAsync(bytes) => copy_async(bytes),
            Instruction::CommitCopies => {
                statement("", r#"asm volatile("cp.async.commit_group;" ::: "memory");"#)
            }
            Instruction::AwaitCopies => {
                statement("int LEFT", r#"asm volatile("cp.async.wait_group %0;" :: "n"(LEFT) : "memory");"#)
            }
            Instruction::LoadMatrices(count, transposed) => load_matrices(count, transposed),
            Instruction::Mma(factors) => mma(factors),
            Instruction::NarrowPair(ty) => {
                let (kind, narrow) =
                    (format!("{ty:?}").to_lowercase(), Helper::Convert(Type::F32, ty).name());
                Function {
                    template: "",
                    result: "u32".to_owned(),
                    params: "float low, float high".to_owned(),
                    native: format!(
                        r#"u32 y; asm("cvt.rn.{kind}x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)); return y;"#
                    ),
                    older: format!("return {narrow}(low) | (u32){narrow}(high) << 16;"),
                }
            }
        };
        // Only the older code calls its helpers, and nvcc warns of a function that nothing names.
        let native =
            self.needs().iter().fold(native, |rest, helper| format!("(void){};\n    {rest}", helper.name()));
        let template = if template.is_empty() { String::new() } else { format!("template <{template}>\n") };
        let older = if older.is_empty() { older } else { format!("    #else\n    {older}\n") };
        format!(
            "{template}static __device__ __forceinline__ {result} {}({params}) {{\n    #if __CUDA_ARCH__ >= {}0\n    {native}\n{older}    #endif\n}}\n",
            self.name(),
            Target::TENSOR_CORES
        )
    }
}

impl Printer<'_> {
    /// Returns a pointer to the element that `place` indexes, without the place's constant offset.
    fn element_pointer(&mut self, place: Place) -> String {
        self.pointer(place.buffer, place.index)
            .unwrap_or_else(|| format!("&{}[{}]", self.names.buffer(place.buffer), self.value(place.index)))
    }

    pub(super) fn copy_async(&mut self, to: Place, from: Place, bytes: u32, guard: Value) {
        let (copy, offsets) =
            (self.helper(Helper::Matrix(Instruction::CopyAsync(bytes))), [to.offset, from.offset]);
        let (to, from, guard) = (self.element_pointer(to), self.element_pointer(from), self.value(guard));
        self.emit(&format!("{copy}<{}, {}>({to}, {from}, {guard});", offsets[0], offsets[1]));
    }

    pub(super) fn commit_copies(&mut self) {
        let commit = self.helper(Helper::Matrix(Instruction::CommitCopies));
        self.emit(&format!("{commit}();"));
    }

    pub(super) fn await_copies(&mut self, left: u32) {
        let wait = self.helper(Helper::Matrix(Instruction::AwaitCopies));
        self.emit(&format!("{wait}<{left}>();"));
    }

    pub(super) fn load_matrices(&mut self, to: &[Temp], from: Place, transposed: bool) {
        let load = self.helper(Helper::Matrix(Instruction::LoadMatrices(to.len(), transposed)));
        let source = format!("{load}<{}>({})", from.offset, self.element_pointer(from));
        self.define(to, source, Value::TRUE);
    }

    pub(super) fn mma(&mut self, to: &[Temp], factors: Type, operands: &[Value]) {
        let source =
            format!("{}({})", self.helper(Helper::Matrix(Instruction::Mma(factors))), self.list(operands));
        self.define(to, source, Value::TRUE);
    }
}

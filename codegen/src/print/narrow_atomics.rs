//! Prints atomics on 8 and 16 bits, which CUDA C lacks. Each is a compare-and-swap loop, except for the addition of
//! 16-bit floats on GPUs that have an instruction for it.
//!
//! The narrowest compare-and-swap has 16 bits, so a byte is changed through the aligned word that holds it. That word lies
//! in the byte's own page, and its other bytes are only ever replaced by what they hold. The register `onlyByte` tells the
//! simulator which byte is meant, so that its sanitizer does not count the others as accessed.

use super::type_name;
use crate::ir::{AtomicOp, Type};

/// An [`AtomicOp`] that both reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Update {
    Exch,
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Cas,
}

impl Update {
    pub fn of(op: AtomicOp) -> Option<Update> {
        Some(match op {
            AtomicOp::Load | AtomicOp::Store => return None,
            AtomicOp::Swap => Update::Exch,
            AtomicOp::Add => Update::Add,
            AtomicOp::Min => Update::Min,
            AtomicOp::Max => Update::Max,
            AtomicOp::And => Update::And,
            AtomicOp::Or => Update::Or,
            AtomicOp::Xor => Update::Xor,
            AtomicOp::CompareExchange(_) => Update::Cas,
        })
    }

    /// Returns the parameter list of the atomic's helper function.
    pub fn params(self, ty: Type) -> String {
        let c = type_name(ty);
        if self == Update::Cas { format!("{c}* at, {c} expected, {c} x") } else { format!("{c}* at, {c} x") }
    }

    /// Returns the body of the atomic's helper function, which returns the old value.
    pub fn lines(self, ty: Type) -> Vec<String> {
        let native = format!(
            r#"u16 old; asm volatile("atom.add.noftz.{} %0, [%1], %2;" : "=h"(old) : "l"(at), "h"(x) : "memory"); return old;"#,
            format!("{ty:?}").to_lowercase()
        );
        match (self, ty) {
            (Update::Add, Type::F16) => vec![native],
            (Update::Add, Type::BF16) => {
                let newer = format!("#if __CUDA_ARCH__ >= {}0", crate::Target::BF16_ARITHMETIC);
                let older = retried(ty, "f32ToBF16(bf16ToF32(old) + bf16ToF32(x))");
                [vec![newer, native, "#else".to_owned()], older, vec!["#endif".to_owned()]].concat()
            }
            (Update::Exch, _) => retried(ty, "x"),
            (Update::Add, _) => retried(ty, "old + x"),
            (Update::Min, _) => retried(ty, "old < x ? old : x"),
            (Update::Max, _) => retried(ty, "old < x ? x : old"),
            (Update::And, _) => retried(ty, "old & x"),
            (Update::Or, _) => retried(ty, "old | x"),
            (Update::Xor, _) => retried(ty, "old ^ x"),
            (Update::Cas, _) => retried(ty, "old == expected ? x : old"),
        }
    }
}

/// Returns a compare-and-swap loop that replaces `old` by the expression `new`. The loop first guesses that memory
/// holds zero, and takes each later guess from the swap that failed.
fn retried(ty: Type, new: &str) -> Vec<String> {
    let c = type_name(ty);
    let lines: &[&str] = match ty.size() {
        1 => &[
            "const u32 shift = 8 * ((u32)(u64)at & 3);",
            "for (u32 seen = 0;;) {",
            &format!("    const {c} old = ({c})(seen >> shift);"),
            &format!(
                "    const u32 guess = seen, next = guess & ~(0xffu << shift) | (u32)(u8)({new}) << shift;"
            ),
            r#"    asm volatile("{ .reg .b64 onlyByte, word; mov.b64 onlyByte, %1; and.b64 word, onlyByte, -4; ""#,
            r#"        "atom.cas.b32 %0, [word], %2, %3; }" : "=r"(seen) : "l"(at), "r"(guess), "r"(next) : "memory");"#,
            "    if (seen == guess) return old;",
            "}",
        ],
        _ => &[
            &format!("for ({c} seen = 0;;) {{"),
            &format!("    const {c} old = seen, next = ({c})({new});"),
            r#"    asm volatile("atom.cas.b16 %0, [%1], %2, %3;" : "=h"(seen) : "l"(at), "h"(old), "h"(next) : "memory");"#,
            "    if (seen == old) return old;",
            "}",
        ],
    };
    lines.iter().map(|&line| line.to_owned()).collect()
}

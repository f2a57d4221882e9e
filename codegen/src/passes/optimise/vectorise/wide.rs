//! Emits the vector access that replaces a run of scalar accesses, and the test that it is aligned.
//!
//! A vector has up to four *words* of the type [`Run::word`]. A member that is smaller than a word is
//! extracted from it, or packed into it, with shifts.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::analysis::runs::Run;
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Op, Place, Space, Stmt, Temp, Type, Value};
use crate::passes::optimise::halves;

/// Returns whether `run` is aligned in every launch of this version, so that it needs no test.
pub(super) fn is_aligned(b: &Builder, run: &Run) -> bool {
    let is_global = matches!(b.kernel.buffer(run.buffer).space, Space::Global(_));
    !is_global || run.follows_buffer && b.address_zeros(run.buffer) >= run.bytes.ilog2()
}

/// Emits a test of whether all of `runs` are aligned in this thread. It folds to `true` if the version has
/// required that.
pub(super) fn alignment_test<'r>(b: &mut Builder, runs: impl IntoIterator<Item = &'r Run>) -> Value {
    let (mut tested, mut misalignment) = (FxHashSet::default(), Value::u32(0));
    for run in runs {
        let buffer = b.kernel.buffer(run.buffer);
        let (size, global) = (buffer.layout.size, matches!(buffer.space, Space::Global(_)));
        let tested_offset =
            (!run.follows_buffer).then_some((run.base, run.offset.rem_euclid(run.bytes.into())));
        if !global || !tested.insert((run.buffer, run.bytes, tested_offset)) {
            continue;
        }
        let mut address = b.expr(Expr::Address(run.buffer));
        if let Some((base, offset)) = tested_offset {
            let base = b.renamed(base);
            let bytes = b.mul(base, Value::u64(size.into()));
            let bytes = b.add(bytes, Value::u64(offset as u64));
            address = b.add(address, bytes);
        }
        let address = b.cast(address, Type::U32);
        let low_bits = b.and(address, Value::u32(run.bytes - 1));
        misalignment = b.or(misalignment, low_bits);
    }
    let aligned = b.eq(misalignment, Value::u32(0));
    b.name(aligned, Some("aligned"));
    aligned
}

/// One scalar access of a run, and its place in the vector.
struct Member<'a> {
    op: &'a Op,
    /// The position of its word in the vector.
    word: usize,
    /// The position of its lowest bit in that word, as a `U32` constant.
    shift: Value,
}

/// Emits the vector access for `run`, whose members are among the old `stmts`, under the old `guard`.
pub(super) fn emit(b: &mut Builder, stmts: &[Stmt], run: &Run, guard: Value) {
    let size = i64::from(b.kernel.buffer(run.buffer).layout.size);
    let (base, guard) = (b.renamed(run.base), b.renamed(guard));
    let index = b.add(base, Value::int(base.ty(), run.offset.div_euclid(size) as u64));
    let place = Place { buffer: run.buffer, index, offset: run.offset.rem_euclid(size) as i32 };
    let member = |&(position, within): &(usize, u32)| Member {
        op: &stmts[position].op,
        word: (within / run.word.size()) as usize,
        shift: Value::u32(within % run.word.size() * 8),
    };
    let members: Vec<Member<'_>> = run.members.iter().map(member).collect();
    let count = (run.bytes / run.word.size()) as usize;
    if let Op::Load { .. } = members[0].op {
        let words: SmallVec<[Temp; 1]> = (0..count).map(|_| b.temp(run.word)).collect();
        b.push(Op::Load { to: words.clone(), from: place, guard });
        unpack(b, &words, &members);
    } else {
        let values = pack(b, run.word, count, &members);
        b.push(Op::Store { to: place, values, guard });
    }
}

/// Binds the result of each load in `members` to its bits in the loaded `words`.
fn unpack(b: &mut Builder, words: &[Temp], members: &[Member<'_>]) {
    for member in members {
        let (to, mut value) = (member.op.results()[0], Value::from(words[member.word]));
        if to.ty != value.ty() {
            value = b.binary(Binary::Shr, value, member.shift);
            value = b.with_bits(value, to.ty);
        }
        b.bind(to, value);
    }
}

/// Emits the `count` words of type `ty` that hold the values of the stores in `members`.
fn pack(b: &mut Builder, ty: Type, count: usize, members: &[Member<'_>]) -> SmallVec<[Value; 1]> {
    let stored = |member: &Member<'_>| match member.op {
        Op::Store { values, .. } => b.renamed(values[0]),
        _ => unreachable!("a run is all loads or all stores"),
    };
    let parts: Vec<(&Member<'_>, Value)> = members.iter().zip(members.iter().map(stored)).collect();
    let mut words = SmallVec::from_elem(Value::int(ty, 0), count);
    for parts in parts.chunk_by(|(first, _), (second, _)| first.word == second.word) {
        words[parts[0].0.word] = match *parts {
            [(_, only)] if only.ty() == ty => only,
            [(_, low), (_, high)] if ty == Type::U32 && low.ty().is_half() && low.ty() == high.ty() => {
                halves::pack(b, low, high)
            }
            _ => parts.iter().fold(Value::int(ty, 0), |so_far, &(member, value)| {
                let bits = b.to_bits(value, ty);
                let shifted = b.binary(Binary::Shl, bits, member.shift);
                b.or(so_far, shifted)
            }),
        };
    }
    words
}

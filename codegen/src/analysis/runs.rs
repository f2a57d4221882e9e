//! Finds the accesses in straight-line code that one vector access can replace, as an SLP vectoriser does.
//!
//! Each index is split into a base and a constant. Loads, or stores, with the same buffer, base and guard
//! form a *family*. A [`Run`] is a part of a family that fills 2, 4, 8 or 16 consecutive bytes:
//!
//! ```text
//! %i: u64 = mul %thread, 2
//! %1: u64 = add %i, 1
//! %a: u32 = load @xs[%i]        one run of 8 bytes with base `%i`, aligned if `@xs` is
//! %b: u32 = load @xs[%1]
//! ```
//!
//! # Soundness
//!
//! Merging moves a run's loads up to the first of them, and its stores down to the last. So a family is
//! closed by any access to its buffer that they could not move past: a store closes the other families, a
//! load closes the families of stores, and any other access closes them all. Accesses to other buffers do not
//! interfere. A run need not be known to be aligned: [`Run::follows_buffer`] tells the caller what it must
//! test.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::affine::{Poly, term_zeros};
use super::sectors::VECTOR_BYTES;
use super::threads::Threads;
use crate::builder::Builder;
use crate::ir::{self, Binary, BufferId, Expr, Level, Op, Place, Role, Space, Stmt, Type, Value, WARP};

/// Scalar loads, or scalar stores, that together cover `bytes` consecutive bytes.
pub(crate) struct Run {
    pub buffer: BufferId,
    /// The index that the members share. The run starts `offset` bytes after that element.
    pub base: Value,
    pub offset: i64,
    pub bytes: u32,
    /// Whether the run is aligned to `bytes` whenever the buffer's address is. If not, its alignment depends
    /// on `base`, and each thread must test its own address.
    pub follows_buffer: bool,
    /// For each access, its position among the statements and its byte offset within the run.
    pub members: Vec<(usize, u32)>,
    /// The type of each component of the vector access. Smaller scalars are packed into it.
    pub word: Type,
}

/// What decides whether a run is aligned.
#[derive(PartialEq, Eq)]
enum RunAlignment {
    /// The buffer's address alone.
    FollowsBuffer,
    /// The index too, so each thread must test its own address.
    DependsOnIndex,
}

/// Loads, or stores, with one buffer, base and guard, and with no conflicting access between them.
struct Family {
    buffer: BufferId,
    base: Value,
    is_guarded: bool,
    /// The position and type of the access at each byte offset from `base`.
    by_offset: BTreeMap<i64, (usize, Type)>,
}

/// Returns the runs in `stmts`. `guard_of` returns the conjuncts of a guard that matter, and accesses are
/// merged only if they agree on those.
pub(crate) fn find(b: &Builder, stmts: &[Stmt], guard_of: impl Fn(Value) -> Vec<Value>) -> Vec<Run> {
    families(b, stmts, guard_of).iter().flat_map(|family| family.runs(b)).collect()
}

/// Returns the runs that a warp could access together with coalesced scalar accesses, whatever their
/// alignment.
///
/// These are unguarded runs of 2 or 4 whole elements of an input or output, where each lane's run appears to
/// start at the end of the previous lane's. That is only a guess, which the kernel must test at run time.
pub(crate) fn find_across_lanes(
    b: &Builder,
    stmts: &[Stmt],
    guard_of: impl Fn(Value) -> Vec<Value>,
) -> Vec<Run> {
    let mut threads = Threads::guessing(WARP);
    families(b, stmts, guard_of).iter().flat_map(|family| family.across_lanes(b, &mut threads)).collect()
}

/// Groups the scalar loads and stores in `stmts` into families.
fn families(b: &Builder, stmts: &[Stmt], guard_of: impl Fn(Value) -> Vec<Value>) -> Vec<Family> {
    let mut families: Vec<Family> = Vec::new();
    // The families that may still grow, by buffer and then by base, guard and whether they store.
    let mut open = FxHashMap::<BufferId, FxHashMap<(Value, Vec<Value>, bool), usize>>::default();
    for (position, Stmt { op, .. }) in stmts.iter().enumerate() {
        let (Place { buffer, index, offset }, guard, ty, stores) = match *op {
            Op::Load { ref to, from, guard } if to.len() == 1 => (from, guard, to[0].ty, false),
            Op::Store { to, ref values, guard } if values.len() == 1 => (to, guard, values[0].ty(), true),
            _ => {
                op.places().for_each(|(place, _)| drop(open.remove(&place.buffer)));
                continue;
            }
        };
        let open = open.entry(buffer).or_default();
        let (base, elements) = b.split(index);
        let bytes = elements.checked_mul(b.kernel.buffer(buffer).layout.size.into());
        let Some(offset) =
            bytes.filter(|bytes| bytes.unsigned_abs() < 1 << 40).map(|bytes| bytes + i64::from(offset))
        else {
            open.clear();
            continue;
        };
        let key = (base, guard_of(guard), stores);
        let repeats = open.get(&key).is_some_and(|&at| families[at].by_offset.contains_key(&offset));
        // A store, or a load after a store, closes the buffer's other families. A second store to one address
        // closes its own family too.
        if stores || open.keys().next().is_some_and(|other| other.2) {
            open.retain(|other, _| *other == key && !repeats);
        }
        let is_guarded = key.1.iter().any(|&part| part != Value::TRUE);
        let at = *open.entry(key).or_insert_with(|| {
            families.push(Family { buffer, base, is_guarded, by_offset: BTreeMap::new() });
            families.len() - 1
        });
        families[at].by_offset.entry(offset).or_insert((position, ty));
    }
    families
}

impl Family {
    /// Returns the distance in elements between the bases of neighbouring lanes, if that appears to be 2 or
    /// 4.
    fn lane_stride(&self, b: &Builder, threads: &mut Threads) -> Option<u32> {
        let bases = threads.values(b, self.base)?;
        [2, 4]
            .into_iter()
            .find(|&len| bases.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == len.into()))
    }

    /// Returns this family's runs for [`find_across_lanes`].
    fn across_lanes(&self, b: &Builder, threads: &mut Threads) -> Vec<Run> {
        let (buffer, base, mut runs) = (self.buffer, self.base, Vec::<Run>::new());
        let ir::Buffer { layout, space, .. } = b.kernel.buffer(buffer);
        // A lane will access other lanes' elements. That is safe only in a buffer that is only read or only
        // written, and so not in a `Mutable`.
        let is_one_way = matches!(space, Space::Global(Role::Input(_) | Role::Output { .. }));
        let may_have = is_one_way && !self.is_guarded && self.by_offset.len() > 1;
        let Some(len) = may_have.then(|| self.lane_stride(b, threads)).flatten() else { return runs };
        let (size, bytes) = (i64::from(layout.size), layout.size.saturating_mul(len));
        if bytes > VECTOR_BYTES {
            return runs;
        }
        let fields = |start: i64| {
            self.by_offset.range(start..start + size).map(move |(at, &(_, ty))| (at - start, ty))
        };
        for (&offset, &(_, word)) in &self.by_offset {
            let is_new = runs.last().is_none_or(|last| last.offset + i64::from(bytes) <= offset);
            let is_whole =
                offset % size == 0 && fields(offset).map(|(_, ty)| ty.size()).sum::<u32>() == layout.size;
            if is_new && is_whole && (1..len).all(|n| fields(offset + i64::from(n) * size).eq(fields(offset)))
            {
                let accesses = self.by_offset.range(offset..offset + i64::from(bytes));
                let members = accesses.map(|(at, &(position, _))| (position, (at - offset) as u32)).collect();
                runs.push(Run { buffer, base, offset, bytes, follows_buffer: false, members, word });
            }
        }
        runs
    }

    /// Covers the family greedily with runs, from the lowest offset up and the widest first.
    fn runs(&self, b: &Builder) -> Vec<Run> {
        let (mut runs, mut covered) = (Vec::new(), i64::MIN);
        if self.by_offset.len() < 2 {
            return runs;
        }
        let size = b.kernel.buffer(self.buffer).layout.size;
        let start = Poly::modular(b, self.base).scaled(size.into()).unwrap_or_default();
        for &offset in self.by_offset.keys() {
            let widths = [VECTOR_BYTES, 8, 4, 2].into_iter().filter(|_| offset >= covered);
            if let Some(run) = widths.into_iter().find_map(|bytes| self.run(b, &start, offset, bytes)) {
                covered = offset + i64::from(run.bytes);
                runs.push(run);
            }
        }
        runs
    }

    /// Returns what decides whether an access of `bytes` bytes at `offset` is aligned, or `None` if it is
    /// misaligned or not worth a test. `start` is the base in bytes.
    fn alignment(&self, b: &Builder, start: &Poly, offset: i64, bytes: u32) -> Option<RunAlignment> {
        let buffer = b.kernel.buffer(self.buffer);
        let phase = if b.bounds(self.base).zeros + buffer.layout.size.trailing_zeros() >= bytes.ilog2() {
            Some(0)
        } else {
            (start.zeros(b) >= bytes.ilog2()).then(|| start.constant_term())
        };
        if let Some(phase) = phase {
            return ((phase + i128::from(offset)) % i128::from(bytes) == 0)
                .then_some(RunAlignment::FollowsBuffer);
        }
        // Testing each thread's address pays only for the widest access, and only if a warp's lanes are
        // likely to agree. They are if the alignment depends on a width, or on where a chunk ends.
        let is_shape = |&atom: &ir::Temp| {
            b.is_launch_constant(atom.into())
                || matches!(b.def(atom.into()), Some(Expr::Binary(Binary::Min, ..) | Expr::Select(..)))
        };
        let is_testable = |(monomial, factor): (&[ir::Temp], i128)| {
            monomial.is_empty()
                || term_zeros(b, monomial, factor) >= bytes.ilog2()
                || monomial.iter().any(is_shape)
        };
        let is_global = matches!(buffer.space, Space::Global(_));
        (is_global && bytes == VECTOR_BYTES && start.terms().all(is_testable))
            .then_some(RunAlignment::DependsOnIndex)
    }

    /// Returns the run of `bytes` bytes at `offset`, if the family fills it and it may be aligned. `start` is
    /// the base in bytes.
    fn run(&self, b: &Builder, start: &Poly, offset: i64, bytes: u32) -> Option<Run> {
        let follows_buffer = self.alignment(b, start, offset, bytes)? == RunAlignment::FollowsBuffer;
        if matches!(b.kernel.buffer(self.buffer).space, Space::Group { level: Level::Thread, .. }) {
            return None;
        }
        let (mut members, mut types, mut filled) = (Vec::new(), Vec::new(), 0);
        while filled < bytes {
            let &(position, ty) = self.by_offset.get(&(offset + i64::from(filled)))?;
            members.push((position, filled));
            types.push(ty);
            filled += ty.size();
        }
        let natural = members.iter().zip(&types).all(|(&(_, within), ty)| within % ty.size() == 0);
        let word = if types.iter().all(|&ty| ty == types[0]) && types[0].size() >= 4 {
            types[0]
        } else {
            match (types.iter().any(|ty| ty.size() == 8), bytes) {
                (true, _) => Type::U64,
                (false, 2) => Type::U16,
                (false, _) => Type::U32,
            }
        };
        let (buffer, base) = (self.buffer, self.base);
        (filled == bytes && natural && members.len() > 1).then_some(Run {
            buffer,
            base,
            offset,
            bytes,
            follows_buffer,
            members,
            word,
        })
    }
}

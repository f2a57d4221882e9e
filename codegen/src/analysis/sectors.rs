//! A cost model for coalescing: estimates how many 32-byte memory sectors a warp requests, under each of two
//! layouts of items.
//!
//! - In the *striped* layout, neighbouring lanes take neighbouring items. Each access is one scalar wide, and
//!   is coalesced across the warp.
//! - In the *blocked* layout, each lane takes a *run* of neighbouring items. Their accesses can merge into
//!   vectors of up to 16 bytes, which takes fewer instructions. But an access that does not merge has its
//!   lanes a whole run apart, and requests each sector several times.
//!
//! For 4 items in each lane of a warp:
//!
//! ```text
//! par thread %i < %n {
//!   %x: f32 = load @xs[%i]
//! }
//!
//! striped                       4 loads of 4 sectors each: 16
//! blocked, merged               1 load of 16 sectors: 16, if `@xs` is aligned to 16 bytes
//! blocked, if it cannot merge   4 loads of 16 sectors each: 64
//! ```
//!
//! [`mapping`](super::mapping) compares the estimates to choose a layout. Both layouts compute the same
//! results, so a wrong estimate costs only speed.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::affine::Poly;
use super::stride::{Alignment, Strides};
use crate::builder::Builder;
use crate::ir::{AccessKind, BufferId, LoopHint, Op, Space, Stmt, Value};

/// The widest access to memory, in bytes.
pub(crate) const VECTOR_BYTES: u32 = 16;

/// The most bytes of one array that a lane accesses in one run.
const MOST_RUN_BYTES: u64 = 64;

const SECTOR_BYTES: u64 = 32;

/// Constant offsets are clamped to this, so that arithmetic on them cannot overflow.
const MOST_DISTANCE: i128 = 1 << 40;

/// The loads, or the stores, of one global buffer whose addresses differ by constants.
struct AccessGroup {
    buffer: BufferId,
    /// The address in bytes from the start of the buffer, without its constant term.
    base: Poly,
    /// The bytes from one item's address to the next's, or `None` if that is not a constant, as in a gather.
    stride: Option<i64>,
    /// The constant offset and the size of each access, in bytes.
    members: BTreeSet<(i64, u32)>,
    /// Whether the items of a run all make these accesses together, so that they can merge if they are
    /// aligned.
    mergeable: bool,
}

/// The global memory accesses of one item of a parallel loop.
pub(crate) struct Traffic<'a> {
    pub strides: Strides<'a>,
    groups: Vec<AccessGroup>,
    /// The position in `groups` of each buffer, base and kind of access.
    by_key: FxHashMap<(BufferId, Poly, AccessKind), usize>,
    b: &'a Builder,
}

/// The alignment that a launch must have for some accesses to be vectorised.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    /// Buffers, each with the number of low bits of its address that must be zero.
    pub addresses: Vec<(BufferId, u32)>,
    /// Launch constants, each with the number of its low bits that must be zero.
    pub multiples: Vec<(Value, u32)>,
}

/// The estimated cost of a layout.
#[derive(Default)]
pub(crate) struct Estimate {
    /// The sectors that a warp requests.
    pub sectors: u64,
    /// The bytes that one lane accesses.
    pub bytes: u64,
    /// The alignment that the estimate assumes.
    pub needs: Needs,
}

impl<'a> Traffic<'a> {
    pub fn new(b: &'a Builder, strides: Strides<'a>, body: &[Stmt]) -> Traffic<'a> {
        let mut traffic = Traffic { strides, groups: Vec::new(), by_key: FxHashMap::default(), b };
        traffic.block(body, true);
        traffic
    }

    /// Collects the accesses in `block`. `run_invariant` says whether the items of a run all reach it or all
    /// skip it.
    fn block(&mut self, block: &[Stmt], run_invariant: bool) {
        for Stmt { op, .. } in block {
            for (place, access) in op.places() {
                let buffer = self.b.kernel.buffer(place.buffer);
                let (size, Space::Global(_)) = (buffer.layout.size, &buffer.space) else { continue };
                let address = Poly::modular(self.b, place.index).scaled(size.into()).unwrap_or_default();
                let (base, offset) = (address.filtered(|atoms| !atoms.is_empty()), address.constant_term());
                let stride = self.strides.of(place.index).and_then(|stride| stride.checked_mul(size.into()));
                if access.atomic && stride.is_none() {
                    continue;
                }
                let next = self.groups.len();
                let at = *self.by_key.entry((place.buffer, base.clone(), access.kind)).or_insert(next);
                if at == next {
                    let (buffer, members) = (place.buffer, BTreeSet::new());
                    self.groups.push(AccessGroup { buffer, base, stride, members, mergeable: true });
                }
                let group = &mut self.groups[at];
                let offset = offset.clamp(-MOST_DISTANCE, MOST_DISTANCE) as i64 + i64::from(place.offset);
                group.members.insert((offset, access.bytes));
                group.mergeable &=
                    run_invariant && !access.atomic && self.strides.is_run_invariant(access.guard);
            }
            if op.is_structured() && !matches!(op, Op::For { hint: LoopHint::Cold, .. }) {
                let mut run_invariant = run_invariant;
                op.operands(|operand| run_invariant &= self.strides.of(operand) == Some(0));
                op.blocks().for_each(|inner| self.block(inner, run_invariant));
            }
        }
    }

    /// Returns the groups whose address changes from item to item. The others cost the same in both
    /// layouts.
    fn moving(&self) -> impl Iterator<Item = &AccessGroup> {
        self.groups.iter().filter(|group| group.stride != Some(0))
    }

    /// Returns how many of an item's loads and stores have an address that changes from item to item.
    pub fn accesses(&self) -> u64 {
        self.moving().map(|group| group.members.len() as u64).sum()
    }

    /// Returns the size of the widest access whose address changes from item to item.
    pub fn widest_access(&self) -> u32 {
        self.moving().flat_map(|group| &group.members).map(|member| member.1).max().unwrap_or(0)
    }

    /// Returns the longest run that is worth trying: the shortest in which some array's elements fill whole
    /// 16-byte vectors, within the limit on a lane's bytes.
    pub fn longest_run(&self) -> u64 {
        let fitting = |stride: u64| {
            let run = u64::from(VECTOR_BYTES) >> stride.trailing_zeros().min(VECTOR_BYTES.ilog2());
            run.min(1 << (MOST_RUN_BYTES / stride).max(1).ilog2())
        };
        self.moving().filter_map(|group| Some(fitting(group.stride?.unsigned_abs()))).min().unwrap_or(1)
    }

    /// Estimates the cost of `run` items for each lane, in the striped layout.
    pub fn striped(&self, run: u64) -> Estimate {
        let mut estimate = Estimate::default();
        for group in self.moving() {
            for &(offset, size) in &group.members {
                // A gather is assumed to have some locality, so that the blocked layout is charged for
                // spreading its lanes out.
                let stride = group.stride.map_or(size.into(), i64::unsigned_abs);
                let straddles =
                    group.stride.is_some() && offset % SECTOR_BYTES as i64 >= stride as i64 || offset < 0;
                estimate.sectors += run * (stride + u64::from(straddles)).min(SECTOR_BYTES);
                estimate.bytes += run * u64::from(size);
            }
        }
        estimate
    }

    /// Estimates the cost of `run` items for each lane, in the blocked layout. Returns `None` if no accesses
    /// would merge.
    pub fn blocked(&mut self, run: u64) -> Option<Estimate> {
        let (mut estimate, mut merges) = (Estimate::default(), false);
        let rows_fit = self.rows_fit(run, &mut estimate.needs);
        for group in self.groups.iter().filter(|group| group.stride != Some(0)) {
            let sizes = group.members.iter().map(|member| u64::from(member.1));
            let Some(stride) = group.stride.filter(|stride| stride.unsigned_abs() < 1 << 20 && rows_fit)
            else {
                // With `run == 1` the body is the blocked arm of a `Lanes`, and already holds a lane's whole
                // run. Its lanes are far apart.
                let spread = if run == 1 { SECTOR_BYTES } else { run };
                estimate.sectors +=
                    sizes.clone().map(|size| run * (spread * size).min(SECTOR_BYTES)).sum::<u64>();
                estimate.bytes += run * sizes.sum::<u64>();
                continue;
            };
            let in_run =
                |&(offset, size): &(i64, u32)| (0..run as i64).map(move |n| (offset + n * stride, size));
            let members: BTreeSet<(i64, u32)> = group.members.iter().flat_map(in_run).collect();
            let lane_stride = run * stride.unsigned_abs();
            let zeros = lane_stride.trailing_zeros().min(VECTOR_BYTES.ilog2());
            let mut accesses = members.len() as u64;
            if group.mergeable
                && let merged = merged_accesses(&members, 1 << zeros)
                && merged < accesses
                && let Alignment::Given { needs, .. } =
                    self.strides.alignment(&group.base, zeros, run.ilog2())
            {
                estimate.needs.addresses.push((group.buffer, zeros));
                estimate.needs.multiples.extend(needs);
                (accesses, merges) = (merged, true);
            }
            estimate.sectors += accesses * lane_stride.min(SECTOR_BYTES);
            estimate.bytes += run * sizes.sum::<u64>();
        }
        merges.then_some(estimate)
    }

    /// Returns whether it can be ensured that no run crosses the end of a row, and adds to `needs` what that
    /// takes.
    fn rows_fit(&mut self, run: u64, needs: &mut Needs) -> bool {
        let zeros = run.ilog2();
        let Strides { divisions, thresholds, .. } = &self.strides;
        if divisions.iter().any(|&(_, divisor)| self.b.bounds(divisor).low <= 0) {
            return false;
        }
        [&divisions[..], thresholds].concat().into_iter().all(|(index, end)| {
            [index, end].into_iter().all(|value| {
                if value.known().is_none() && self.b.is_launch_constant(value) {
                    needs.multiples.push((value, zeros));
                    return true;
                }
                let poly = Poly::modular(self.b, value);
                match self.strides.alignment(&poly, zeros, zeros) {
                    Alignment::Given { needs: more, certain: true } => needs.multiples.extend(more),
                    _ => return false,
                }
                poly.constant_term() % i128::from(run) == 0
            })
        })
    }
}

/// Returns how many accesses remain when neighbouring `members` merge into aligned accesses of up to `widest`
/// bytes.
fn merged_accesses(members: &BTreeSet<(i64, u32)>, widest: i64) -> u64 {
    let bytes: BTreeSet<i64> =
        members.iter().flat_map(|&(offset, size)| offset..offset + i64::from(size)).collect();
    let (mut count, mut covered) = (0, i64::MIN);
    for &(offset, size) in members {
        if offset >= covered {
            let is_full = |&width: &i64| {
                width <= widest
                    && offset % width == 0
                    && bytes.range(offset..offset + width).count() as i64 == width
            };
            covered = offset + [16, 8, 4, 2].into_iter().find(is_full).unwrap_or(0).max(size.into());
            count += 1;
        }
    }
    count
}

/// Returns whether an operation stalls its thread: it is a load from global memory, or a check, which waits
/// for its condition.
pub(crate) fn waits(b: &Builder, op: &Op) -> bool {
    let loads = |(place, access): (crate::ir::Place, crate::ir::Access)| {
        access.kind == AccessKind::Read && matches!(b.kernel.buffer(place.buffer).space, Space::Global(_))
    };
    matches!(op, Op::Check { .. }) || op.places().any(loads)
}

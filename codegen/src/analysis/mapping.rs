//! Chooses which thread runs which items of each thread-level `Par`. `distribute` then emits that choice.
//!
//! A [`Mapping`] has two numbers. A thread takes `run` neighbouring items at a time, so item `i` goes to
//! thread `i / run % threads`. It takes `runs` such runs in one iteration, to have several loads in flight.
//! With 64 threads:
//!
//! ```text
//! par thread %i < 512 {
//!   %x: f32 = load @xs[%i]
//!   store %x to @row[%i]
//! }
//!
//! striped, run = 1, runs = 8:   thread 0 takes items 0, 64, .., 448, with 8 scalar loads
//! blocked, run = 4, runs = 2:   thread 0 takes items 0..4 and 256..260, with 2 vector loads
//! ```
//!
//! The choice is made in three steps:
//!
//! 1. Each loop is examined alone. It *prefers* the longest run for which [`sectors`](super::sectors) finds
//!    that accesses merge and coalescing does not suffer, and otherwise a run of 1.
//! 2. Loops that access the same stored array agree on one run. Each element then belongs to the same thread
//!    in all of them, so `registers` can keep the array out of shared memory. A `Lanes` has fixed its own
//!    indices, so it *requires* the run that matches its stride.
//! 3. Each loop is unrolled as far as its cost and the version's [`Effort`] allow.
//!
//! # Soundness
//!
//! The items of a `Par` are unordered, so every mapping is correct. A poor choice costs only speed, or an
//! `in_registers` array that cannot be honoured. The one condition is on interleaving the statements of a
//! thread's items, which [`can_interleave`] decides.

use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::Poly;
use super::sectors::{Estimate, Needs, Traffic, waits};
use super::stride::Strides;
use crate::builder::Builder;
use crate::ir::{self, AccessKind, Binary, BufferId, Expr, Level, Op, Space, Stmt, Temp, Unary, Value, WARP};

/// The most estimated instructions to which unrolling may grow one loop's body.
const BUDGET: u64 = 1200;

/// The most items that one thread runs fully unrolled so that an array can stay in registers.
const MOST_UNROLLED: u64 = 64;

/// The cost from which an item counts as expensive. In the blocked layout a short row leaves lanes idle, so
/// for expensive items that layout requires rows that fill a warp.
const COSTLY: u64 = 30;

/// How much code size a version of a kernel may spend on speed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// The optional passes are off. Loops are unrolled only for arrays that are marked `in_registers`.
    None,
    /// Little code and few registers, for a version that seldom runs.
    Lean,
    /// Several items for each thread, but only in the striped layout.
    Striped,
    /// The blocked layout too, where its accesses can be vectorised.
    Blocked,
}

/// The assignment of one loop's items to threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mapping {
    /// How many neighbouring items a thread takes.
    pub run: u64,
    /// How many runs a thread takes in one iteration.
    pub runs: u64,
    /// Whether one iteration covers every item, so that no loop is needed.
    pub whole: bool,
    /// Whether the items of one thread may be interleaved, statement by statement.
    pub interleave: bool,
}

/// The choices for one version of a kernel.
#[derive(Default)]
pub(crate) struct Mappings {
    /// The mapping of each thread-level `Par`, by its index.
    pub of_loop: FxHashMap<Temp, Mapping>,
    /// The `If`s on [`Expr::Blocked`] that take their blocked arm, by their address.
    pub blocked_arms: FxHashSet<*const Stmt>,
    /// The alignment that a launch must have for these choices to be good ones.
    pub needs: Needs,
    /// The launch-constant conditions that the blocked arms have enough elements.
    pub long_rows: Vec<Value>,
    /// The lengths of the rows that should fill a warp, each with the least length that does.
    pub row_lengths: Vec<(Value, u64)>,
}

/// What is known about one thread-level `Par` or `Lanes`.
struct ThreadLoop {
    index: Temp,
    /// The level of the code that holds the loop.
    level: Level,
    /// The number of items, or `None` for `Lanes`.
    len: Option<Value>,
    /// How many threads of one block share the items.
    threads: u64,
    /// An upper bound on the number of items.
    longest: u64,
    /// The estimated instructions for one item.
    cost: u64,
    /// Whether its items may be interleaved.
    interleave: bool,
    /// How many items a thread should have in flight, in the striped layout.
    in_flight: u64,
    /// The run that suits the loop's global accesses.
    preferred: u64,
    /// The alignment that the preferred run relies on.
    needs: Needs,
    /// Whether a run of more than one would spoil the coalescing of its global accesses.
    must_stripe: bool,
    /// For `Lanes`, the run that other loops must have to match the way in which it indexes its arrays.
    required: Option<u64>,
    /// Whether the body has an arm for each layout, so that another version can do without the required run.
    has_both_layouts: bool,
    /// The stored arrays that might stay in registers, each with the stride of an access from item to item.
    buffers: Vec<(BufferId, i64)>,
}

/// Chooses the mapping of every thread-level loop in `body`.
pub(crate) fn choose(b: &Builder, body: &[Stmt], effort: Effort) -> Mappings {
    let (shared, in_runs, unchosen, chosen) = Default::default();
    let mut finder = LoopFinder { b, effort, loops: Vec::new(), shared, in_runs, unchosen, chosen };
    finder.block(body, Level::Grid);
    finder.keep_register_candidates();
    let LoopFinder { loops, mut chosen, .. } = finder;
    for (found, group) in loops.iter().zip(agree_on_runs(&loops)) {
        let mapping = found.mapping(group.run(), effort);
        // If every version will have this run, requiring alignment would add a version and gain nothing.
        let is_forced = group.required_in_all_versions && mapping.whole;
        if mapping.run > 1 && found.preferred > 1 && !is_forced {
            chosen.require_for_blocked(found, mapping.run);
        }
        chosen.of_loop.insert(found.index, mapping);
    }
    chosen
}

impl Mappings {
    /// Adds what a launch must satisfy for the blocked layout of `found` to pay off.
    fn require_for_blocked(&mut self, found: &ThreadLoop, run: u64) {
        self.needs.addresses.extend(&found.needs.addresses);
        self.needs.multiples.extend(&found.needs.multiples);
        if let Some(len) = found.len
            && len.known().is_none()
            && found.level != Level::Grid
            && found.cost >= COSTLY
        {
            self.row_lengths.push((len, run * u64::from(WARP)));
        }
    }
}

impl ThreadLoop {
    /// Returns the loop's mapping, given the `run` that its group has agreed on.
    ///
    /// A short loop below grid level is fully unrolled with that run. Any other loop remains a loop, so its
    /// arrays cannot stay in registers, and it takes its own preferred run.
    fn mapping(&self, run: u64, effort: Effort) -> Mapping {
        let passes = self.longest.div_ceil(self.threads * run).max(1);
        let items = passes.saturating_mul(run);
        let affordable = |items: u64| effort > Effort::Lean && self.interleave && items * self.cost <= BUDGET;
        let for_registers = !self.buffers.is_empty() && items <= MOST_UNROLLED;
        if self.level != Level::Grid && (items == 1 || for_registers || items <= 16 && affordable(items)) {
            let interleave = effort != Effort::None && self.interleave;
            return Mapping { run, runs: passes, whole: true, interleave };
        }
        let wanted = if self.preferred > 1 { self.in_flight.div_ceil(2).min(2) } else { self.in_flight };
        let runs = [8, 4, 2].into_iter().find(|&runs| runs <= wanted && affordable(runs * self.preferred));
        Mapping { run: self.preferred, runs: runs.unwrap_or(1), whole: false, interleave: self.interleave }
    }
}

/// The combined constraints of the loops that are linked by the arrays that they access.
#[derive(Clone, Copy)]
struct LoopGroup {
    /// The longest run that a member requires.
    required: Option<u64>,
    /// Whether some member requires its run in every version of the kernel.
    required_in_all_versions: bool,
    /// The longest run that a member prefers.
    preferred: u64,
    /// Whether some member's accesses are coalesced only with a run of 1.
    must_stripe: bool,
}

impl LoopGroup {
    const EMPTY: LoopGroup =
        LoopGroup { required: None, required_in_all_versions: false, preferred: 1, must_stripe: false };

    fn add(&mut self, member: &ThreadLoop) {
        let required = member.required.filter(|&run| run <= MOST_UNROLLED);
        self.required = self.required.max(required);
        self.required_in_all_versions |= required.is_some() && !member.has_both_layouts;
        self.preferred = self.preferred.max(member.preferred);
        self.must_stripe |= member.must_stripe;
    }

    /// Returns the run for all members. A requirement comes first, then coalescing, then preference.
    fn run(self) -> u64 {
        self.required.unwrap_or(if self.must_stripe { 1 } else { self.preferred })
    }
}

/// Returns the group of each loop. Two loops that access the same array are in one group, by union-find.
fn agree_on_runs(loops: &[ThreadLoop]) -> Vec<LoopGroup> {
    fn root(parents: &mut [usize], mut at: usize) -> usize {
        while parents[at] != at {
            parents[at] = parents[parents[at]];
            at = parents[at];
        }
        at
    }
    let mut parents: Vec<usize> = (0..loops.len()).collect();
    let mut first_user = FxHashMap::default();
    for (at, found) in loops.iter().enumerate() {
        for (buffer, _) in &found.buffers {
            let other = root(&mut parents, *first_user.entry(*buffer).or_insert(at));
            let own = root(&mut parents, at);
            parents[own] = other;
        }
    }
    let mut groups = vec![LoopGroup::EMPTY; loops.len()];
    for (at, found) in loops.iter().enumerate() {
        groups[root(&mut parents, at)].add(found);
    }
    (0..loops.len()).map(|at| groups[root(&mut parents, at)]).collect()
}

/// The walk that finds and examines each thread-level loop.
struct LoopFinder<'a> {
    b: &'a Builder,
    effort: Effort,
    loops: Vec<ThreadLoop>,
    /// The arrays whose elements several threads access under any mapping, so that they cannot stay in
    /// registers.
    shared: FxHashSet<BufferId>,
    /// The arrays that an earlier loop is likely to access in the blocked layout.
    in_runs: FxHashSet<BufferId>,
    /// The statements in the arms of [`Expr::Blocked`] that were not chosen, by their address.
    unchosen: FxHashSet<*const Stmt>,
    chosen: Mappings,
}

impl LoopFinder<'_> {
    /// Finds the loops in `block`, which is code of `level`.
    fn block(&mut self, block: &[Stmt], level: Level) {
        for Stmt { op, .. } in block {
            match *op {
                Op::Par { level: Level::Thread, index, len, ref body } => {
                    self.add_loop(index, Some(len), level, body)
                }
                Op::Lanes { index, ref body } => {
                    self.choose_arms(index, body);
                    self.add_loop(index, None, level, body);
                }
                Op::Par { level, ref body, .. } => self.block(body, level),
                // Above thread level, an access is made on behalf of all threads.
                _ => {
                    self.shared.extend(op.places().map(|(place, _)| place.buffer));
                    op.blocks().for_each(|inner| self.block(inner, level));
                }
            }
        }
    }

    /// Chooses an arm for each `If` on [`Expr::Blocked`] in the body of a `Lanes` with the index `lane`.
    fn choose_arms(&mut self, lane: Temp, body: &[Stmt]) {
        let b = self.b;
        ir::walk(body, &mut |stmt| {
            let Op::If { cond, then, otherwise } = &stmt.op else { return };
            let Some(Expr::Blocked(enough)) = b.def(*cond) else { return };
            let may_block = self.effort == Effort::Blocked && enough != Value::FALSE;
            let needs = may_block.then(|| self.needs_of_blocked_arm(lane, then, otherwise)).flatten();
            let unchosen = if needs.is_some() { otherwise } else { then };
            ir::walk(unchosen, &mut |stmt| _ = self.unchosen.insert(stmt));
            if let Some(needs) = needs {
                self.chosen.blocked_arms.insert(stmt);
                self.chosen.needs.addresses.extend(needs.addresses);
                self.chosen.needs.multiples.extend(needs.multiples);
                self.chosen.long_rows.extend(Some(enough).filter(|&enough| b.is_launch_constant(enough)));
            }
        });
    }

    /// Returns the alignment that the `blocked` arm relies on, or `None` if the `striped` arm is better. An
    /// arm with no global access takes the layout of the arrays that it accesses.
    fn needs_of_blocked_arm(&self, lane: Temp, blocked: &[Stmt], striped: &[Stmt]) -> Option<Needs> {
        let traffic = |arm| Traffic::new(self.b, Strides::new(self.b, lane, arm), arm);
        let mut own = traffic(blocked);
        if own.accesses() == 0 {
            let reads_runs = |op: &Op| op.places().any(|(place, _)| self.in_runs.contains(&place.buffer));
            return ir::any(blocked, &reads_runs).then(Needs::default);
        }
        own.blocked(1).filter(|own| is_no_worse(own, &traffic(striped).striped(1))).map(|own| own.needs)
    }

    /// Examines a thread-level `Par` of `len` items, or a `Lanes` if `len` is `None`, in code of `level`.
    fn add_loop(&mut self, index: Temp, len: Option<Value>, level: Level, body: &[Stmt]) {
        let b = self.b;
        let threads = u64::from(if level == Level::Warp { WARP } else { b.kernel.threads });
        let longest = len.map_or(threads, |len| b.bounds(len).high as u64);
        let mut traffic = Traffic::new(b, Strides::new(b, index, body), body);
        let buffers = self.strided_buffers(&mut traffic.strides, body, len.is_some());
        let (cost, interleave) = (cost_of(body), !ir::any(body, &|op| !can_interleave(b, op)));

        let may_block = self.effort == Effort::Blocked && interleave && len.is_some();
        let blocked =
            best_run(&mut traffic, |run| may_block && run * cost <= BUDGET && run * threads <= longest);
        let must_stripe = blocked.is_none() && traffic.accesses() > 0 && traffic.widest_access() < 16;
        let (preferred, needs) = blocked.unwrap_or((1, Needs::default()));
        if preferred > 1 || !must_stripe && buffers.iter().any(|(buffer, _)| self.in_runs.contains(buffer)) {
            self.in_runs.extend(buffers.iter().map(|&(buffer, _)| buffer));
        }
        self.loops.push(ThreadLoop {
            index,
            level,
            len,
            threads,
            longest,
            cost,
            interleave,
            in_flight: items_in_flight(b, body, &traffic, preferred),
            preferred,
            needs,
            must_stripe,
            required: len.is_none().then_some(1),
            has_both_layouts: ir::any(body, &|op| is_choice_of_layout(b, op)),
            buffers,
        });
    }

    /// Returns the stored arrays that `body` indexes with a constant, non-zero stride, each with that stride.
    /// Any array that it accesses in another way is marked as shared.
    fn strided_buffers(
        &mut self,
        strides: &mut Strides<'_>,
        body: &[Stmt],
        is_par: bool,
    ) -> Vec<(BufferId, i64)> {
        let (mut buffers, mut loop_indices) = (Vec::new(), Vec::new());
        ir::walk(body, &mut |stmt @ Stmt { op, .. }| {
            if self.unchosen.contains(&std::ptr::from_ref(stmt)) {
                return;
            }
            loop_indices.extend(if let Op::For { index, .. } = op { Some(*index) } else { None });
            for (place, access) in op.places() {
                let Space::Group { level: Level::Warp | Level::Block, in_registers, .. } =
                    self.b.kernel.buffer(place.buffer).space
                else {
                    continue;
                };
                let in_loop =
                    Poly::modular(self.b, place.index).atoms().any(|atom| loop_indices.contains(&atom));
                let stride =
                    strides.of(place.index).filter(|&stride| stride != 0 && !access.atomic && !in_loop);
                match stride.filter(|_| !is_par || in_registers.is_some() || !strides.is_by_rows(place.index))
                {
                    Some(stride) => buffers.push((place.buffer, stride)),
                    None => drop(self.shared.insert(place.buffer)),
                }
            }
        });
        buffers
    }

    /// Once all loops are found, leaves in each only the arrays that could stay in registers, and derives the
    /// run that each `Lanes` requires from those.
    fn keep_register_candidates(&mut self) {
        // If two `Par`s stride differently through an array, no one run gives an element to the same thread
        // in both.
        let mut strides = FxHashMap::default();
        let pars = self.loops.iter().filter(|found| found.len.is_some());
        for &(buffer, stride) in pars.flat_map(|found| &found.buffers) {
            if *strides.entry(buffer).or_insert(stride.abs()) != stride.abs() {
                self.shared.insert(buffer);
            }
        }
        let is_candidate = |buffer: BufferId| {
            let marked =
                matches!(self.b.kernel.buffer(buffer).space, Space::Group { in_registers: Some(_), .. });
            !self.shared.contains(&buffer) && (self.effort != Effort::None || marked)
        };
        for found in &mut self.loops {
            found.buffers.retain(|&(buffer, _)| is_candidate(buffer));
            if found.required.is_some() {
                found.required = found.buffers.iter().map(|&(_, stride)| stride.unsigned_abs().max(1)).max();
            }
        }
    }
}

/// Returns the longest run above 1 that `is_allowed`, whose accesses merge and are no worse coalesced than
/// striped ones, with the alignment that it relies on.
fn best_run(traffic: &mut Traffic<'_>, is_allowed: impl Fn(u64) -> bool) -> Option<(u64, Needs)> {
    let runs = (1..=traffic.longest_run().ilog2()).rev().map(|zeros| 1u64 << zeros);
    runs.filter(|&run| is_allowed(run)).find_map(|run| {
        let blocked = traffic.blocked(run).filter(|blocked| is_no_worse(blocked, &traffic.striped(run)))?;
        Some((run, blocked.needs))
    })
}

/// Returns whether a blocked layout requests at most a sixteenth more sectors for each byte than the striped
/// one.
fn is_no_worse(blocked: &Estimate, striped: &Estimate) -> bool {
    16 * blocked.sectors * striped.bytes <= 17 * striped.sectors * blocked.bytes
}

/// Returns how many items a thread should work on at once. Overlapping their loads hides latency, but each
/// load in flight holds a register, so a body with more accesses gets fewer items.
fn items_in_flight(b: &Builder, body: &[Stmt], traffic: &Traffic<'_>, preferred_run: u64) -> u64 {
    match traffic.accesses() {
        _ if !ir::any(body, &|op| waits(b, op)) && preferred_run > 1 => 1,
        ..=3 if traffic.widest_access() <= 2 => 8,
        ..=4 => 4,
        5..=12 => 2,
        _ => 1,
    }
}

fn is_choice_of_layout(b: &Builder, op: &Op) -> bool {
    matches!(op, Op::If { cond, .. } if matches!(b.def(*cond), Some(Expr::Blocked(_))))
}

/// Estimates how many instructions `body` takes, with each nested block counted once.
fn cost_of(body: &[Stmt]) -> u64 {
    let mut cost = 0;
    ir::walk(body, &mut |stmt| cost += weight(&stmt.op));
    cost
}

/// Returns whether one item's copy of an operation may run between the statements of another item.
///
/// A thread's items share its private arrays, so a write to one rules that out. So do loops, barriers and
/// collectives.
fn can_interleave(b: &Builder, op: &Op) -> bool {
    let effects = op.effects();
    let writes_private = op.places().any(|(place, access)| {
        access.kind != AccessKind::Read
            && matches!(b.kernel.buffer(place.buffer).space, Space::Group { level: Level::Thread, .. })
    });
    let is_branch = matches!(effects.control, ir::Control::Branches | ir::Control::Jumps);
    (effects.is_straight() || is_branch) && !writes_private
}

/// Estimates how many instructions an operation takes.
pub(crate) fn weight(op: &Op) -> u64 {
    match op {
        Op::Let(_, Expr::Unary(Unary::Math(_), _) | Expr::Binary(Binary::Pow | Binary::Atan2, ..)) => 40,
        Op::Let(_, Expr::Binary(Binary::Div | Binary::Rem, _, Value::Temp(_))) | Op::Check { .. } => 10,
        _ => 1,
    }
}

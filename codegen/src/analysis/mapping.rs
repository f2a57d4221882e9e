//! Chooses which thread runs which items of each thread-level `Par`.
//!
//! With `run` items to a run, item `i` goes to thread `i / run % threads`. A run of more than one is chosen only if
//! [`sectors`](super::sectors) finds that its accesses can be merged. Loops that share a buffer get one `run`, so that the
//! buffer can stay in registers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::sectors::{Estimate, Needs, Traffic, waits};
use super::stride::Strides;
use crate::builder::Builder;
use crate::ir::{self, AccessKind, Binary, BufferId, Expr, Level, Op, Space, Stmt, Temp, Unary, Value, WARP};

/// About how many statements one loop may grow to by unrolling.
const BUDGET: u64 = 1200;

/// The most items that a thread runs without a loop, for the sake of registers.
const MOST_UNROLLED: u64 = 64;

/// From this cost on, an item is too dear for a short row to leave lanes idle.
const COSTLY: u64 = 30;

/// How hard to try.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// Only what the user insists on.
    None,
    /// Little code and few registers, for a version that seldom runs.
    Lean,
    /// Several items for each thread, but no runs of neighbours.
    Striped,
    /// Runs of neighbours too, where their accesses can be wide.
    Blocked,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mapping {
    /// How many neighbouring items a thread takes.
    pub run: u64,
    /// How many runs a thread takes in one pass.
    pub runs: u64,
    /// Whether one pass covers every item, so that there is no loop.
    pub whole: bool,
    /// Whether the items of one thread may be interleaved, statement by statement.
    pub interleave: bool,
}

/// The choices for one version of a kernel.
#[derive(Default)]
pub(crate) struct Mappings {
    /// The mapping of each thread-level `Par`, by its index.
    pub of_loop: FxHashMap<Temp, Mapping>,
    /// The `If`s on [`Expr::Blocked`] that take their first arm, by their address.
    pub blocked_arms: FxHashSet<*const Stmt>,
    /// What a launch must satisfy for these choices to be good ones.
    pub needs: Needs,
    /// Launch-constant conditions for the same: that rows are long enough.
    pub long_rows: Vec<Value>,
    /// The lengths of the rows that must fill a warp, with the items that this takes.
    pub row_lengths: Vec<(Value, u64)>,
}

/// What one thread-level `Par` or `Lanes` does.
struct Loop {
    index: Temp,
    level: Level,
    len: Option<Value>,
    /// How many threads share it, within a block.
    threads: u64,
    longest: u64,
    cost: u64,
    interleave: bool,
    /// How many items a thread should have in flight, if it takes them one at a time.
    in_flight: u64,
    /// The run that suits its global accesses, and what that relies on.
    preferred: u64,
    needs: Needs,
    /// Whether a run of more than one would spread its global accesses out.
    must_stripe: bool,
    /// The run that it cannot do without.
    required: Option<u64>,
    /// Whether it has a form for each layout, so that another version can do without that run.
    has_both_layouts: bool,
    /// The group buffers that it steps through, and by how much from thread to thread.
    buffers: Vec<(BufferId, i64)>,
}

pub(crate) fn choose(b: &Builder, body: &[Stmt], effort: Effort) -> Mappings {
    let (shared, in_runs, unchosen, chosen) = Default::default();
    let mut survey = Survey { b, effort, loops: Vec::new(), shared, in_runs, unchosen, chosen };
    survey.block(body, Level::Grid);
    let Survey { mut loops, mut shared, mut chosen, .. } = survey;
    // If one loop takes a buffer by elements and another by rows, no one run would give an element to one thread in both.
    let mut strides = FxHashMap::default();
    for &(buffer, stride) in loops.iter().filter(|found| found.len.is_some()).flat_map(|found| &found.buffers)
    {
        if *strides.entry(buffer).or_insert(stride.abs()) != stride.abs() {
            shared.insert(buffer);
        }
    }
    let optimise = effort != Effort::None;
    let insisted =
        |buffer| matches!(b.kernel.buffer(buffer).space, Space::Group { in_registers: Some(_), .. });
    for found in &mut loops {
        found.buffers.retain(|&(buffer, _)| !shared.contains(&buffer) && (optimise || insisted(buffer)));
        if found.required.is_some() {
            found.required = found.buffers.iter().map(|&(_, stride)| stride.unsigned_abs().max(1)).max();
        }
    }
    for (found, (run, required)) in loops.iter().zip(agreed_runs(&loops)) {
        let mapping = found.mapping(run, effort);
        if mapping.run > 1 && found.preferred > 1 && !(required && mapping.whole) {
            chosen.needs.addresses.extend(&found.needs.addresses);
            chosen.needs.multiples.extend(&found.needs.multiples);
            let is_row =
                |len: &Value| found.level != Level::Grid && found.cost >= COSTLY && len.known().is_none();
            chosen
                .row_lengths
                .extend(found.len.filter(is_row).map(|len| (len, mapping.run * u64::from(WARP))));
        }
        chosen.of_loop.insert(found.index, mapping);
    }
    chosen
}

impl Loop {
    /// Its mapping, given the `run` of the loops that it shares buffers with.
    fn mapping(&self, run: u64, effort: Effort) -> Mapping {
        let passes = self.longest.div_ceil(self.threads * run).max(1);
        let items = passes.saturating_mul(run);
        let affordable = |items: u64| effort > Effort::Lean && self.interleave && items * self.cost <= BUDGET;
        let for_registers = !self.buffers.is_empty() && items <= MOST_UNROLLED;
        if self.level != Level::Grid && (items == 1 || for_registers || items <= 16 && affordable(items)) {
            return Mapping {
                run,
                runs: passes,
                whole: true,
                interleave: effort != Effort::None && self.interleave,
            };
        }
        let wanted = if self.preferred > 1 { self.in_flight.div_ceil(2).min(2) } else { self.in_flight };
        let runs = [8, 4, 2].into_iter().find(|&runs| runs <= wanted && affordable(runs * self.preferred));
        Mapping { run: self.preferred, runs: runs.unwrap_or(1), whole: false, interleave: self.interleave }
    }
}

/// For each loop, the run of all the loops that it is linked to by buffers, and whether one of them requires it in
/// every version.
fn agreed_runs(loops: &[Loop]) -> Vec<(u64, bool)> {
    fn root(links: &mut [usize], mut at: usize) -> usize {
        while links[at] != at {
            links[at] = links[links[at]];
            at = links[at];
        }
        at
    }
    let mut links: Vec<usize> = (0..loops.len()).collect();
    let mut first_user = FxHashMap::default();
    for (at, found) in loops.iter().enumerate() {
        for (buffer, _) in &found.buffers {
            let other = root(&mut links, *first_user.entry(*buffer).or_insert(at));
            let own = root(&mut links, at);
            links[own] = other;
        }
    }
    let mut runs = vec![(None, false, 1, false); loops.len()];
    for (at, found) in loops.iter().enumerate() {
        let (required, always, preferred, must_stripe) = &mut runs[root(&mut links, at)];
        let own = found.required.filter(|&run| run <= MOST_UNROLLED);
        (*required, *always) = (own.max(*required), *always || own.is_some() && !found.has_both_layouts);
        (*preferred, *must_stripe) = (found.preferred.max(*preferred), found.must_stripe || *must_stripe);
    }
    let agreed = |(required, always, preferred, must_stripe): (Option<u64>, bool, u64, bool)| {
        (required.unwrap_or(if must_stripe { 1 } else { preferred }), always)
    };
    (0..loops.len()).map(|at| agreed(runs[root(&mut links, at)])).collect()
}

struct Survey<'a> {
    b: &'a Builder,
    effort: Effort,
    loops: Vec<Loop>,
    /// Group buffers that several threads plainly share.
    shared: FxHashSet<BufferId>,
    /// Group buffers that an earlier loop would fill in runs of neighbours.
    in_runs: FxHashSet<BufferId>,
    /// The statements of the layouts that were not chosen, by their address.
    unchosen: FxHashSet<*const Stmt>,
    chosen: Mappings,
}

/// Whether a blocked layout asks for no more sectors a byte than the striped one, to within a sixteenth.
fn is_no_worse(blocked: &Estimate, striped: &Estimate) -> bool {
    16 * blocked.sectors * striped.bytes <= 17 * striped.sectors * blocked.bytes
}

impl Survey<'_> {
    fn block(&mut self, block: &[Stmt], level: Level) {
        for Stmt { op, .. } in block {
            match *op {
                Op::Par { level: Level::Thread, index, len, ref body } => {
                    self.threads(index, Some(len), level, body)
                }
                Op::Lanes { index, ref body } => {
                    self.choose_arms(index, body);
                    self.threads(index, None, level, body);
                }
                Op::Par { level, ref body, .. } => self.block(body, level),
                _ => {
                    self.shared.extend(op.places().map(|(place, _)| place.buffer));
                    op.blocks().for_each(|inner| self.block(inner, level));
                }
            }
        }
    }

    /// Settles each `If` on [`Expr::Blocked`] in the body of `Lanes`.
    fn choose_arms(&mut self, lane: Temp, body: &[Stmt]) {
        let b = self.b;
        ir::walk(body, &mut |stmt| {
            let Op::If { cond, then, otherwise } = &stmt.op else { return };
            let Some(Expr::Blocked(enough)) = b.def(*cond) else { return };
            let may_block = self.effort == Effort::Blocked && enough != Value::FALSE;
            let needs = may_block.then(|| self.needs_of_blocked_arm(lane, then, otherwise)).flatten();
            ir::walk(if needs.is_some() { otherwise } else { then }, &mut |stmt| {
                _ = self.unchosen.insert(stmt)
            });
            if let Some(needs) = needs {
                self.chosen.blocked_arms.insert(stmt);
                self.chosen.needs.addresses.extend(needs.addresses);
                self.chosen.needs.multiples.extend(needs.multiples);
                self.chosen.long_rows.extend(Some(enough).filter(|&enough| b.is_launch_constant(enough)));
            }
        });
    }

    /// What the `blocked` arm relies on, if it is the better one. With no global access, it follows the arrays that it reads.
    fn needs_of_blocked_arm(&self, lane: Temp, blocked: &[Stmt], striped: &[Stmt]) -> Option<Needs> {
        let traffic = |arm| Traffic::new(self.b, Strides::new(self.b, lane, arm), arm);
        let mut own = traffic(blocked);
        if own.accesses() == 0 {
            let reads_runs = |op: &Op| op.places().any(|(place, _)| self.in_runs.contains(&place.buffer));
            return ir::any(blocked, &reads_runs).then(Needs::default);
        }
        own.blocked(1).filter(|own| is_no_worse(own, &traffic(striped).striped(1))).map(|own| own.needs)
    }

    fn threads(&mut self, index: Temp, len: Option<Value>, level: Level, body: &[Stmt]) {
        let b = self.b;
        let threads = u64::from(if level == Level::Warp { WARP } else { b.kernel.threads });
        let longest = len.map_or(threads, |len| b.bounds(len).high as u64);
        let mut traffic = Traffic::new(b, Strides::new(b, index, body), body);
        let buffers = self.stepped_buffers(&mut traffic.strides, body, len.is_some());
        let (mut cost, interleave) = (0, !ir::any(body, &|op| !can_interleave(b, op)));
        ir::walk(body, &mut |stmt| cost += weight(&stmt.op));

        let may_block = self.effort == Effort::Blocked && interleave && len.is_some();
        let runs = (1..=traffic.longest_run().ilog2()).rev().map(|zeros| 1u64 << zeros);
        let mut runs = runs.filter(|run| may_block && run * cost <= BUDGET && run * threads <= longest);
        let wide = runs.find_map(|run| {
            let blocked =
                traffic.blocked(run).filter(|blocked| is_no_worse(blocked, &traffic.striped(run)))?;
            Some((run, blocked.needs))
        });
        let must_stripe = wide.is_none() && traffic.accesses() > 0 && traffic.widest_access() < 16;
        let (preferred, needs) = wide.unwrap_or((1, Needs::default()));
        // Several loads in flight hide the latency of each, but each holds a register.
        let in_flight = match traffic.accesses() {
            _ if !ir::any(body, &|op| waits(b, op)) && preferred > 1 => 1,
            ..=3 if traffic.widest_access() <= 2 => 8,
            ..=4 => 4,
            5..=12 => 2,
            _ => 1,
        };
        let required = len.is_none().then_some(1);
        if preferred > 1 || !must_stripe && buffers.iter().any(|(buffer, _)| self.in_runs.contains(buffer)) {
            self.in_runs.extend(buffers.iter().map(|&(buffer, _)| buffer));
        }
        self.loops.push(Loop {
            index,
            level,
            len,
            threads,
            longest,
            cost,
            interleave,
            in_flight,
            preferred,
            needs,
            must_stripe,
            required,
            has_both_layouts: ir::any(
                body,
                &|op| matches!(op, Op::If { cond, .. } if matches!(b.def(*cond), Some(Expr::Blocked(_)))),
            ),
            buffers,
        });
    }

    /// The group buffers in which each thread keeps to its own elements, with their strides. Others are noted as shared.
    fn stepped_buffers(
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
                let in_loop = super::affine::Poly::modular(self.b, place.index)
                    .atoms()
                    .any(|atom| loop_indices.contains(&atom));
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
}

/// Whether one item's copy of an operation may run between the statements of another item.
fn can_interleave(b: &Builder, op: &Op) -> bool {
    let effects = op.effects();
    let writes_private = op.places().any(|(place, access)| {
        access.kind != AccessKind::Read
            && matches!(b.kernel.buffer(place.buffer).space, Space::Group { level: Level::Thread, .. })
    });
    let is_branch = matches!(effects.control, ir::Control::Branches | ir::Control::Jumps);
    (effects.is_straight() || is_branch) && !writes_private
}

/// Roughly how many instructions it takes.
pub(crate) fn weight(op: &Op) -> u64 {
    match op {
        Op::Let(_, Expr::Unary(Unary::Math(_), _) | Expr::Binary(Binary::Pow | Binary::Atan2, ..)) => 40,
        Op::Let(_, Expr::Binary(Binary::Div | Binary::Rem, _, Value::Temp(_))) | Op::Check { .. } => 10,
        _ => 1,
    }
}

//! Chooses which thread runs which items of each thread-level `Par`.
//!
//! With `run` items to a run, item `i` goes to thread `i / run % threads`. Neighbouring items of one thread make
//! 16-byte accesses. Loops that share a buffer get one `run`, so that the buffer can stay in registers.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::Builder;
use crate::ir::{self, Binary, BufferId, Expr, Level, Op, Ordering, Space, Stmt, Temp, Unary, Value, WARP};

/// The widest access to memory, in bytes.
pub(super) const VECTOR_BYTES: u32 = 16;

/// About how many statements one loop may grow to by unrolling.
const BUDGET: u64 = 1200;

/// The most items that a thread runs without a loop, for the sake of registers.
const MOST_UNROLLED: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Mapping {
    /// How many neighbouring items a thread takes.
    pub run: u64,
    /// How many runs a thread takes in one pass.
    pub runs: u64,
    /// Whether one pass covers every item, so that there is no loop.
    pub whole: bool,
    /// Whether the items of one thread may be interleaved, statement by statement.
    pub interleave: bool,
}

/// What one thread-level `Par` or `Lanes` does.
struct Loop {
    index: Temp,
    level: Level,
    /// How many threads share it, within a block.
    threads: u64,
    longest: u64,
    cost: u64,
    interleave: bool,
    /// Whether an item waits for global memory, or for what a check depends on.
    waits: bool,
    /// The run that suits its global accesses.
    wish: u64,
    /// The run that it cannot do without.
    demand: Option<u64>,
    /// The group buffers that it steps through, and by how much from thread to thread.
    buffers: Vec<(BufferId, i64)>,
}

/// The mapping of each thread-level `Par`, by its index.
pub(super) fn choose(b: &Builder, body: &[Stmt], optimise: bool) -> FxHashMap<Temp, Mapping> {
    let mut survey =
        Survey { b, loops: Vec::new(), shared: FxHashSet::default(), unaligned: unaligned(b, body) };
    survey.block(body, Level::Grid);
    let Survey { mut loops, shared, .. } = survey;
    let insisted =
        |buffer| matches!(b.kernel.buffer(buffer).space, Space::Group { in_registers: Some(_), .. });
    for found in &mut loops {
        found.buffers.retain(|&(buffer, _)| !shared.contains(&buffer) && (optimise || insisted(buffer)));
        if found.demand.is_some() {
            found.demand = found.buffers.iter().map(|&(_, stride)| stride.unsigned_abs().max(1)).max();
        }
        if !optimise {
            found.wish = 1;
        }
    }
    let runs = agreed_runs(&loops);
    let mappings = loops.iter().zip(runs).map(|(found, run)| {
        let passes = found.longest.div_ceil(found.threads * run).max(1);
        let items = passes.saturating_mul(run);
        let affordable = |items: u64| optimise && found.interleave && items * found.cost <= BUDGET;
        let for_registers = !found.buffers.is_empty() && items <= MOST_UNROLLED;
        let mapping = if found.level != Level::Grid
            && (items == 1 || for_registers || items <= 16 && affordable(items))
        {
            Mapping { run, runs: passes, whole: true, interleave: optimise && found.interleave }
        } else {
            // Several loads in flight hide the latency of each.
            let wanted = if !found.waits {
                1
            } else if found.wish > 1 {
                2
            } else {
                4
            };
            let runs = [wanted, 2].into_iter().find(|&runs| runs <= wanted && affordable(runs * found.wish));
            Mapping { run: found.wish, runs: runs.unwrap_or(1), whole: false, interleave: found.interleave }
        };
        (found.index, mapping)
    });
    mappings.collect()
}

/// The values whose low bits come from data, such as an offset that was counted. As an index, one is seldom aligned.
fn unaligned(b: &Builder, body: &[Stmt]) -> FxHashSet<Value> {
    let mut found = FxHashSet::default();
    ir::walk(body, &mut |Stmt { op, .. }| {
        let from_data = match *op {
            // A row of a matrix, whose width is usually round.
            Op::Let(_, Expr::Binary(Binary::Mul, ..) | Expr::Select(..)) => false,
            Op::Let(_, expr) => expr.operands().any(|operand| found.contains(&operand)),
            _ => matches!(op, Op::Load { .. } | Op::Atomic { .. }),
        };
        let results = op.results().iter().map(|&temp| Value::from(temp));
        found.extend(results.filter(|&value| from_data && b.bounds(value).zeros < 2));
    });
    found
}

/// For each loop, the run of all the loops that it is linked to by buffers.
fn agreed_runs(loops: &[Loop]) -> Vec<u64> {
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
    let mut runs = vec![(None, 1); loops.len()];
    for (at, found) in loops.iter().enumerate() {
        let (demand, wish) = &mut runs[root(&mut links, at)];
        (*demand, *wish) = (found.demand.max(*demand), found.wish.max(*wish));
    }
    let agreed =
        |(demand, wish): (Option<u64>, u64)| demand.filter(|&run| run <= MOST_UNROLLED).unwrap_or(wish);
    (0..loops.len()).map(|at| agreed(runs[root(&mut links, at)])).collect()
}

struct Survey<'a> {
    b: &'a Builder,
    loops: Vec<Loop>,
    /// Group buffers that several threads plainly share.
    shared: FxHashSet<BufferId>,
    unaligned: FxHashSet<Value>,
}

impl Survey<'_> {
    fn block(&mut self, block: &[Stmt], level: Level) {
        for Stmt { op, .. } in block {
            match *op {
                Op::Par { level: Level::Thread, index, len, ref body } => {
                    self.threads(index, Some(len), level, body)
                }
                Op::Lanes { index, ref body } => self.threads(index, None, level, body),
                Op::Par { level, ref body, .. } => self.block(body, level),
                _ => {
                    self.shared.extend(op.access().map(|(place, _)| place.buffer));
                    op.blocks().for_each(|inner| self.block(inner, level));
                }
            }
        }
    }

    fn threads(&mut self, index: Temp, len: Option<Value>, level: Level, body: &[Stmt]) {
        let b = self.b;
        let threads = u64::from(if level == Level::Warp { WARP } else { b.kernel.threads });
        let longest = len.map_or(threads, |len| b.bounds(len).high as u64);
        let (mut cost, mut interleave, mut waits, mut scattered) = (0, true, false, false);
        let (mut buffers, mut widest) = (Vec::new(), 0);
        // The values that are a row or a column of the index. Their strides hold only within a row.
        let mut by_rows = FxHashSet::default();
        let mut strides = FxHashMap::from_iter([(index, Some(1))]);
        ir::walk(body, &mut |Stmt { op, .. }| {
            cost += weight(op);
            interleave &= match op {
                Op::Loop { .. } | Op::For { .. } | Op::Alloc(_) | Op::Fence(_) => false,
                Op::Atomic { ordering, .. } => *ordering == Ordering::Relaxed,
                _ => true,
            };
            waits |= matches!(op, Op::Check { .. });
            let stride = result_stride(op, &strides);
            if let (Op::Let(temp, expr), Some(_)) = (op, len) {
                let splits = matches!(*expr, Expr::Binary(Binary::Div | Binary::Rem, x, _) if stride_of(x, &strides) != Some(0));
                if splits || expr.operands().any(|operand| by_rows.contains(&operand)) {
                    by_rows.insert(Value::from(*temp));
                }
            }
            strides.extend(op.results().iter().map(|&temp| (temp, stride)));
            if let Op::For { index, .. } = op {
                strides.insert(*index, None);
            }
            let Some((place, _)) = op.access() else { return };
            let (buffer, stride) = (b.kernel.buffer(place.buffer), stride_of(place.index, &strides));
            match (&buffer.space, stride, op) {
                (Space::Group { level: Level::Thread, .. }, ..) => {}
                (Space::Group { .. }, None | Some(0), _) | (Space::Group { .. }, _, Op::Atomic { .. }) => {
                    self.shared.insert(place.buffer);
                }
                (Space::Group { in_registers: None, .. }, ..) if by_rows.contains(&place.index) => {
                    self.shared.insert(place.buffer);
                }
                (Space::Group { .. }, Some(stride), _) => buffers.push((place.buffer, stride)),
                (Space::Global(_), _, Op::Atomic { .. }) | (Space::Global(_), Some(0), _) => {}
                (Space::Global(_), Some(1 | -1), _) if self.unaligned.contains(&place.index) => {
                    scattered = true
                }
                (Space::Global(_), Some(1 | -1), _) => widest = widest.max(buffer.layout.size),
                // Longer runs would spread a warp's access over more sectors.
                (Space::Global(_), Some(_), _) | (Space::Global(_), None, Op::Store { .. }) => {
                    scattered = true
                }
                _ => {}
            }
            waits |= matches!((&buffer.space, op), (Space::Global(_), Op::Load { .. }));
        });
        let mut wish = u64::from(VECTOR_BYTES >> widest.trailing_zeros().min(VECTOR_BYTES.ilog2()));
        while wish > 1 && (scattered || !interleave || wish * cost > BUDGET || wish * threads > longest) {
            wish /= 2;
        }
        let demand = len.is_none().then_some(1);
        self.loops.push(Loop {
            index,
            level,
            threads,
            longest,
            cost,
            interleave,
            waits,
            wish,
            demand,
            buffers,
        });
    }
}

/// Roughly how many instructions it takes.
fn weight(op: &Op) -> u64 {
    match op {
        Op::Let(_, Expr::Unary(Unary::Math(_), _) | Expr::Binary(Binary::Pow | Binary::Atan2, ..)) => 40,
        Op::Let(_, Expr::Binary(Binary::Div | Binary::Rem, _, Value::Temp(_))) | Op::Check { .. } => 10,
        _ => 1,
    }
}

/// How much a value grows from one item to the next; `None` if that depends on data.
fn stride_of(value: Value, strides: &FxHashMap<Temp, Option<i64>>) -> Option<i64> {
    value.temp().and_then(|temp| strides.get(&temp).copied()).unwrap_or(Some(0))
}

fn result_stride(op: &Op, strides: &FxHashMap<Temp, Option<i64>>) -> Option<i64> {
    let of = |value| stride_of(value, strides);
    match *op {
        Op::Let(_, Expr::Binary(Binary::Add, x, y)) => of(x)?.checked_add(of(y)?),
        Op::Let(_, Expr::Binary(Binary::Sub, x, y)) => of(x)?.checked_sub(of(y)?),
        Op::Let(_, Expr::Binary(Binary::Mul, x, Value::Const(n))) => of(x)?.checked_mul(n.bits() as i64),
        // A row and a column, seen from within one row.
        Op::Let(_, Expr::Binary(Binary::Div, x, Value::Const(n))) if n.bits() % 4 == 0 && of(x)? == 1 => {
            Some(0)
        }
        Op::Let(_, Expr::Binary(Binary::Rem, x, Value::Const(n))) if n.bits() % 4 == 0 => of(x),
        Op::Let(..) | Op::Load { .. } => {
            let mut steady = true;
            op.operands(|operand| steady &= of(operand) == Some(0));
            steady.then_some(0)
        }
        _ => None,
    }
}

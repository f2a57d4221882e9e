//! The part of `vectorise` that coalesces misaligned runs, by exchanging elements between the lanes of a
//! warp.
//!
//! A scan needs each lane to hold a run of neighbouring elements. If the slice is misaligned, the run cannot
//! be one vector access. Each element is then a scalar access whose lanes are a run apart, and the warp
//! requests each sector several times. Instead, the warp accesses 32 consecutive elements at a time, and
//! shuffles move the elements to or from the lanes that own them.
//!
//! With runs of `n` elements, the warp is divided into `n` *teams* of consecutive lanes, and access `j`
//! covers the runs of team `j`. In that access, lane `m` of team `q` takes element `q ^ j` of the run of lane
//! `m` of team `j`. So element `r` of every run travels between teams whose numbers differ by `r` under XOR,
//! which is one shuffle. For `n = 4` a run costs 3 shuffles and 8 selects.
//!
//! With runs of 2, lane `l` owns the elements `2l` and `2l + 1`, and the lanes access these elements:
//!
//! ```text
//!            lane 0   1  ..  15  |  16  17  ..  31
//! access 0        0   2      30  |   1   3      31      the runs of lanes 0 to 15
//! access 1       33  35      63  |  32  34      62      the runs of lanes 16 to 31
//! ```
//!
//! Each lane then has its even element, and gets its odd one from the lane 16 away.
//!
//! The warp accesses exactly the elements that its lanes would have, provided that all lanes are present, all
//! runs are in range, and each run starts where the previous lane's ends. [`Convergence`] establishes the
//! first at compile time, and [`vote`] tests the others at run time.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::runs::Run;
use crate::builder::Builder;
use crate::ir::{self, Binary, BufferId, Collective, Expr, Level, Op, Place, Stmt, Value, WARP};

/// Which threads are known to reach a piece of code together.
pub(super) enum Convergence {
    /// The code is at grid level.
    Grid,
    /// The code is at the level of a block or a warp.
    Group,
    /// The code is at thread level, and all lanes of a warp reach it, so it may use shuffles. The map counts
    /// the accesses to each buffer in the whole enclosing region.
    Lanes(FxHashMap<BufferId, usize>),
    /// Some lanes may be elsewhere, or the kernel must not get shuffles.
    Unknown,
}

impl Convergence {
    /// Returns the convergence at the top of a kernel.
    ///
    /// Only a kernel that already has a warp collective may get shuffles. In a kernel without any, they would
    /// keep `group_checks` from letting a thread exit at a failed check.
    pub fn of_kernel(body: &[Stmt]) -> Convergence {
        let has_warp_collective = ir::any(body, &|op| op.effects().team == Some(Level::Warp));
        if has_warp_collective { Convergence::Grid } else { Convergence::Unknown }
    }

    /// Returns the convergence inside the nested blocks of `op`, given the convergence at `op`.
    pub fn inside(&self, op: &Op) -> Convergence {
        match (self, op) {
            (
                Convergence::Grid | Convergence::Group,
                Op::Region { level: Level::Warp | Level::Block, .. },
            ) => Convergence::Group,
            (Convergence::Group, Op::Region { body, .. }) => {
                let mut accesses = FxHashMap::default();
                ir::walk(body, &mut |stmt| {
                    stmt.op.places().for_each(|(place, _)| *accesses.entry(place.buffer).or_default() += 1)
                });
                Convergence::Lanes(accesses)
            }
            (_, Op::Region { .. }) | (Convergence::Lanes(_) | Convergence::Unknown, _) => {
                Convergence::Unknown
            }
            (Convergence::Grid, _) => Convergence::Grid,
            (Convergence::Group, _) => Convergence::Group,
        }
    }
}

/// The exchange of one run among the lanes of a warp.
#[derive(Clone, Copy)]
struct Exchange<'a> {
    run: &'a Run,
    /// The number of elements in the run, which is also the number of teams.
    len: u32,
    /// The number of lanes in a team.
    team_size: u32,
    lane: Value,
    /// The run's base in lane 0, as computed from this lane's base on the assumption that the lanes' runs are
    /// contiguous.
    origin: Value,
}

impl<'a> Exchange<'a> {
    fn new(b: &mut Builder, run: &'a Run) -> Exchange<'a> {
        let (len, thread) = (run.bytes / b.kernel.buffer(run.buffer).layout.size, b.expr(Expr::ThreadIndex));
        let lane = b.rem(thread, Value::u32(WARP));
        let (base, skipped) = (b.renamed(run.base), b.mul(lane, Value::u32(len)));
        let skipped = b.cast(skipped, base.ty());
        Exchange { run, len, team_size: WARP / len, lane, origin: b.sub(base, skipped) }
    }

    fn team(&self, b: &mut Builder) -> Value {
        b.div(self.lane, Value::u32(self.team_size))
    }

    /// Returns this lane's address in access `nth`, for the field that lies `within` bytes into an element.
    fn place(&self, b: &mut Builder, nth: u32, within: u32) -> Place {
        let (team, member) = (self.team(b), b.rem(self.lane, Value::u32(self.team_size)));
        let (run, element) =
            (b.mul(member, Value::u32(self.len)), b.binary(Binary::Xor, team, Value::u32(nth)));
        let own = b.add(run, element);
        let own = b.cast(own, self.origin.ty());
        let size = i64::from(b.kernel.buffer(self.run.buffer).layout.size);
        let bytes = self.run.offset + i64::from(within);
        let (index, further) = (b.add(self.origin, own), bytes.div_euclid(size) + i64::from(nth * WARP));
        let index = b.add(index, Value::int(index.ty(), further as u64));
        Place { buffer: self.run.buffer, index, offset: bytes.rem_euclid(size) as i32 }
    }

    /// Permutes a lane's own values with selects, so that the value at position `p` moves to position
    /// `p ^ team`.
    fn permuted(&self, b: &mut Builder, mut values: Vec<Value>) -> Vec<Value> {
        for bit in (0..self.len.ilog2()).map(|level| 1 << level) {
            let masked = b.and(self.lane, Value::u32(bit as u32 * self.team_size));
            let stays = b.eq(masked, Value::u32(0));
            values = (0..values.len()).map(|at| b.select(stays, values[at], values[at ^ bit])).collect();
        }
        values
    }

    /// Exchanges the value at each position `p` with the corresponding lane of team `team ^ p`, by a shuffle.
    fn swapped(&self, b: &mut Builder, mut values: Vec<Value>) -> Vec<Value> {
        for (position, value) in (0..).zip(&mut values).skip(1) {
            let partner = b.binary(Binary::Xor, self.lane, Value::u32(position * self.team_size));
            *value = b.shuffle(Collective::Shuffle(partner), *value);
        }
        values
    }
}

/// Removes from `runs` the runs of stores that an exchange might reorder with another store. `accesses`
/// counts the accesses to each buffer in the region that holds `stmts`.
///
/// Two stores by one item to one element stay in order only if the same lane makes both. No such pair exists
/// if all the region's stores to the buffer are in `stmts`, at distinct offsets from one base.
pub(super) fn keep_unordered(
    b: &Builder,
    runs: &mut Vec<Run>,
    stmts: &[Stmt],
    accesses: &FxHashMap<BufferId, usize>,
) {
    let mut distances = FxHashMap::<_, FxHashSet<_>>::default();
    for (place, _) in stmts.iter().flat_map(|stmt| stmt.op.places()) {
        let (base, elements) = b.split(place.index);
        distances.entry((place.buffer, base)).or_default().insert((elements, place.offset));
    }
    runs.retain(|run| {
        matches!(stmts[run.members[0].0].op, Op::Load { .. })
            || distances[&(run.buffer, run.base)].len() == accesses[&run.buffer]
    });
}

/// Emits a vote on whether the warp may exchange `runs`: `holds` must be true in all lanes, and each lane's
/// runs must start where the previous lane's end.
pub(super) fn vote(b: &mut Builder, runs: &[Run], mut holds: Value) -> Value {
    let mut origins: Vec<Value> = runs.iter().map(|run| Exchange::new(b, run).origin).collect();
    origins.dedup();
    for origin in origins {
        let first = b.shuffle(Collective::Shuffle(Value::u32(0)), origin);
        let follows = b.eq(first, origin);
        holds = b.and(holds, follows);
    }
    in_all_lanes(b, holds)
}

/// Emits a vote on whether `holds` is true in all lanes of the warp.
pub(super) fn in_all_lanes(b: &mut Builder, holds: Value) -> Value {
    let lanes = b.collective(Collective::Ballot, holds);
    b.eq(lanes, Value::u32(u32::MAX))
}

/// Emits the coalesced accesses and shuffles that replace `runs`, whose members are among `stmts`. The warp
/// must have passed [`vote`].
pub(super) fn emit(b: &mut Builder, runs: &[Run], stmts: &[Stmt]) {
    let mut in_flight = Vec::new();
    for run in runs {
        let exchange = Exchange::new(b, run);
        let fields = run.members.len() / exchange.len as usize;
        for (field, &(first, within)) in run.members[..fields].iter().enumerate() {
            let members =
                run.members[field..].iter().step_by(fields).map(|&(position, _)| &stmts[position].op);
            let places: Vec<Place> = (0..exchange.len).map(|nth| exchange.place(b, nth, within)).collect();
            if let Op::Load { to, .. } = &stmts[first].op {
                let loaded = places.into_iter().map(|place| b.load(to[0].ty, place, Value::TRUE)).collect();
                in_flight.push((exchange, members, loaded));
                continue;
            }
            let own = members.map(|member| match member {
                Op::Store { values, .. } => b.renamed(values[0]),
                _ => unreachable!("a run is all loads or all stores"),
            });
            let own = own.collect();
            let received = exchange.swapped(b, own);
            for (place, value) in places.into_iter().zip(exchange.permuted(b, received)) {
                b.store(place, value, Value::TRUE);
            }
        }
    }
    // A shuffle waits for its load, so all loads are issued before the first shuffle.
    for (exchange, members, loaded) in in_flight {
        let sent = exchange.permuted(b, loaded);
        members.zip(exchange.swapped(b, sent)).for_each(|(load, own)| b.bind(load.results()[0], own));
    }
}

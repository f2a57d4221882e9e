//! The happens-before relation: which earlier accesses are ordered before a thread's current one.
//!
//! Each block has a logical time, which ticks at every synchronisation, and each access is stamped with it.
//! An earlier access can be ordered in two ways.
//!
//! **By a horizon.** Block-wide barriers and whole-warp syncs are nearly all the synchronisation there is,
//! and each orders everything that its threads did before some time. So one number for the block and one for
//! each warp, their *horizons*, answer most queries with a comparison.
//!
//! **By a vector clock.** All other order comes from release and acquire, named barriers and partial warp
//! syncs, and is kept in [`Clock`]s. A clock has keys for threads, for warps and for blocks, and the entry
//! `key: t` says that all their accesses before time `t` are ordered. So a release publishes a whole block's
//! work in one entry:
//!
//! ```text
//! block A, time 1   all threads write data
//!                   barrier                 A's horizon becomes 2
//!         thread 0  flag.store(Release)     the flag's clock gets {block A: 2, thread 0: 3, ..}
//! block B thread 0  flag.load(Acquire)      this thread's clock joins the flag's
//!                   barrier                 B's clock joins those of its threads
//!                   all threads read data   fine: 1 is before the entry for block A
//! ```

use std::collections::HashMap;

use pitchstone_codegen::ir::{Boundary, Level};

use super::clock::Clock;
use super::items::EarlierItems;
use crate::lanes::{LANES, Mask, each};
use crate::program::Order;

/// The thread, instruction and logical time of an access. The default stamp means no access, and is ordered
/// before everything.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// The block's serial number: how many blocks started before it.
    pub serial: u32,
    time: u32,
    /// `pc << 10 | thread`.
    site: u32,
}

impl Stamp {
    #[inline]
    pub fn is_none(self) -> bool {
        self.time == 0
    }

    #[inline]
    pub fn thread(self) -> u32 {
        self.site % 1024
    }

    /// Converts lane 0's stamp to that of another lane of the same warp.
    #[inline(always)]
    pub fn in_lane(self, lane: usize) -> Stamp {
        Stamp { site: self.site | lane as u32, ..self }
    }

    pub fn pc(self) -> usize {
        self.site as usize / 1024
    }

    /// Returns how far apart two stamps' threads are: 0 for the same thread, 1 for the same warp, 2 for the
    /// same block, and 3 otherwise.
    #[inline]
    pub fn distance(self, other: Stamp) -> u32 {
        let threads = self.thread() ^ other.thread();
        if self.serial != other.serial { 3 } else { u32::from(threads != 0) + u32::from(threads >= 32) }
    }
}

/// Returns a thread's three keys in a [`Clock`]: for the thread itself, for its warp and for its block.
fn keys(serial: u32, thread: u32) -> [u64; 3] {
    [thread, 1024 + thread / 32, 2047].map(|slot| u64::from(serial) << 11 | u64::from(slot))
}

/// For each generic address, the clock that has been released there, which an acquiring read joins.
pub type Releases = HashMap<u64, Clock>;

/// A block's part of the happens-before state.
#[derive(Default)]
pub struct BlockOrder {
    serial: u32,
    /// The block's logical time.
    now: u32,
    /// The block's horizon: the time of its last block-wide barrier. All its accesses before this are
    /// ordered.
    barrier: u32,
    /// The clock that all the block's threads have acquired.
    known: Clock,
    /// Releases that only this block can acquire.
    releases: Releases,
    /// For each named barrier with a thread count, the join of the clocks of the warps that have arrived.
    arrivals: [Clock; 16],
}

/// A warp's part of the happens-before state.
#[derive(Default)]
pub struct WarpOrder {
    first_thread: u32,
    /// The warp's horizon: the time of its last whole-warp sync. All its accesses before this are ordered.
    synced: u32,
    /// The state of each lane. It is empty until a lane acquires or fences.
    lanes: Vec<LaneOrder>,
    /// The lanes whose own `known` clock is not empty.
    lanes_with_clock: Mask,
    /// Each lane's earlier items. It is empty in a kernel that does not mark its items.
    items: Vec<EarlierItems>,
}

/// One thread's part of the happens-before state.
#[derive(Clone, Default)]
struct LaneOrder {
    /// The clock that the thread has acquired, beyond [`BlockOrder::known`].
    known: Clock,
    /// The clocks released at addresses that the thread has read with relaxed order. Its next fence acquires
    /// them.
    seen: Clock,
    /// The thread's past at its last release fence of device scope, and of block scope. A later relaxed write
    /// releases these.
    fenced: [Option<Past>; 2],
    /// Whether the thread has executed a `__threadfence`.
    fenced_totally: bool,
}

/// Everything that happens before a point in a thread. It is turned into a clock only if it is released,
/// which keeps fences cheap.
#[derive(Clone)]
struct Past {
    known: Clock,
    /// The times for the thread's three [`keys`].
    times: [u32; 3],
}

/// A thread that is making an access, with what is needed to ask which earlier accesses happen before it.
#[derive(Clone, Copy)]
pub struct Accessor<'a> {
    pub stamp: Stamp,
    /// Indexed by [`Stamp::distance`], the time before which accesses are ordered without consulting a clock.
    horizons: [u32; 4],
    /// Whether a clock or the item records could order more than `horizons` does.
    has_clock: bool,
    /// The level of the code that allocated the accessed array.
    owner: Level,
    block: &'a BlockOrder,
    warp: &'a WarpOrder,
}

impl Accessor<'_> {
    /// Converts lane 0's accessor to that of another lane of the same warp.
    #[inline(always)]
    pub fn in_lane(mut self, lane: usize) -> Self {
        self.stamp = self.stamp.in_lane(lane);
        self
    }

    /// Returns whether `earlier` happens before this access.
    #[inline(always)]
    pub fn follows(&self, earlier: Stamp) -> bool {
        self.follows_by_horizon(earlier) || (self.has_clock && self.follows_by_clock(earlier))
    }

    /// Returns whether `earlier` is ordered before this access by program order, a block-wide barrier or a
    /// whole-warp sync.
    #[inline(always)]
    pub fn follows_by_horizon(&self, earlier: Stamp) -> bool {
        // Nearly every stamp is empty, or from before the block's last barrier.
        earlier.time < if earlier.serial == self.stamp.serial { self.horizons[2] } else { 1 }
            || earlier.time < self.horizons[self.stamp.distance(earlier) as usize]
    }

    /// The slow path of [`Accessor::follows`], which consults the item records and the vector clocks.
    #[inline(never)]
    fn follows_by_clock(self, earlier: Stamp) -> bool {
        let (lane, distance) = (self.stamp.thread() as usize % LANES, self.stamp.distance(earlier));
        if let Some(items) = self.warp.items.get(lane)
            && earlier.time < self.warp.horizons(self.block)[distance as usize]
            && !items.include(earlier.time, distance, self.owner)
        {
            return true;
        }
        let own = self.warp.lanes.get(lane).map(|lane| &lane.known);
        let orders = |clock: &Clock| {
            keys(earlier.serial, earlier.thread()).iter().any(|&k| earlier.time < clock.get(k))
        };
        orders(&self.block.known) || own.is_some_and(orders)
    }
}

impl BlockOrder {
    pub fn new(serial: u32) -> BlockOrder {
        BlockOrder { serial, now: 1, barrier: 1, ..BlockOrder::default() }
    }

    /// Advances the block's logical time, and returns the new time.
    fn tick(&mut self) -> u32 {
        self.now = (self.now + 1).min(u32::MAX - 1);
        self.now
    }

    /// Completes a block-wide barrier: advances the block's horizon, and shares each thread's clock with the
    /// block.
    pub fn barrier<'a>(&mut self, warps: impl Iterator<Item = &'a mut WarpOrder>) {
        self.barrier = self.tick();
        for warp in warps {
            for lane in each(std::mem::take(&mut warp.lanes_with_clock)) {
                self.known.join(&std::mem::take(&mut warp.lanes[lane].known));
            }
        }
    }

    /// Records that a warp arrives at barrier `id`, which has a thread count. The warp releases its past to
    /// the barrier.
    pub fn arrive(&mut self, id: usize, warp: &mut WarpOrder) {
        let mut sync = Synchroniser { block: self, warp };
        sync.warp_sync(Mask::MAX, true);
        let past = sync.clock_now(0);
        self.arrivals[id].join(&past);
    }

    /// Completes barrier `id`, which has a thread count. The `warps` that waited acquire the past of all that
    /// arrived.
    pub fn depart<'a>(&mut self, id: usize, warps: impl Iterator<Item = &'a mut WarpOrder>) {
        let arrivals = std::mem::take(&mut self.arrivals[id]);
        warps.for_each(|warp| (0..LANES).for_each(|lane| warp.acquire(lane, &arrivals)));
    }
}

impl WarpOrder {
    pub fn new(first_thread: u32) -> WarpOrder {
        WarpOrder { first_thread, ..WarpOrder::default() }
    }

    fn lane(&mut self, lane: usize) -> &mut LaneOrder {
        self.lanes.resize_with(LANES, LaneOrder::default);
        &mut self.lanes[lane]
    }

    /// Joins `clock` into a lane's own.
    fn acquire(&mut self, lane: usize, clock: &Clock) {
        if !clock.is_empty() {
            self.lane(lane).known.join(clock);
            self.lanes_with_clock |= 1 << lane;
        }
    }

    /// Returns, for each [`Stamp::distance`], the time before which program order and barriers have ordered
    /// accesses.
    #[inline]
    fn horizons(&self, block: &BlockOrder) -> [u32; 4] {
        [u32::MAX, self.synced.max(block.barrier), block.barrier, 1]
    }

    pub fn has_items(&self) -> bool {
        !self.items.is_empty()
    }

    /// Returns lane 0's accessor for the instruction at `pc`. `owner` is the level of the code that allocated
    /// the accessed array.
    #[inline]
    pub fn accessor<'a>(&'a self, block: &'a BlockOrder, pc: usize, owner: Level) -> Accessor<'a> {
        Accessor {
            stamp: Stamp {
                serial: block.serial,
                time: block.now,
                site: (pc as u32) << 10 | self.first_thread,
            },
            // With items marked, a horizon alone orders nothing, since the access may be another item's.
            horizons: if self.has_items() { [1; 4] } else { self.horizons(block) },
            has_clock: self.lanes_with_clock != 0 || !block.known.is_empty() || self.has_items(),
            owner,
            block,
            warp: self,
        }
    }
}

/// Applies one warp's synchronising operations to the happens-before state.
pub struct Synchroniser<'a> {
    pub block: &'a mut BlockOrder,
    pub warp: &'a mut WarpOrder,
}

impl Synchroniser<'_> {
    /// Captures everything that happens before a lane's current point. It ticks the time, so that later
    /// accesses are excluded.
    fn past(&mut self, lane: usize) -> Past {
        let mut known = self.block.known.clone();
        if let Some(own) = self.warp.lanes.get(lane) {
            known.join(&own.known);
        }
        Past { known, times: [self.block.tick(), self.warp.synced, self.block.barrier] }
    }

    /// Converts a lane's past to a vector clock.
    fn clock(&self, lane: usize, Past { mut known, times }: Past) -> Clock {
        let keys = keys(self.block.serial, self.warp.first_thread + lane as u32);
        keys.into_iter().zip(times).for_each(|(key, time)| known.raise(key, time));
        known
    }

    fn clock_now(&mut self, lane: usize) -> Clock {
        let past = self.past(lane);
        self.clock(lane, past)
    }

    /// Orders the `members` of a `__syncwarp` with each other. `whole` says that they are all the warp's live
    /// lanes.
    pub fn warp_sync(&mut self, members: Mask, whole: bool) {
        let (now, mut all) = (self.block.tick(), Clock::default());
        each(members & self.warp.lanes_with_clock).for_each(|lane| all.join(&self.warp.lanes[lane].known));
        if whole {
            self.warp.synced = now;
        } else {
            let key = |lane: usize| keys(self.block.serial, self.warp.first_thread + lane as u32)[0];
            each(members).for_each(|lane| all.raise(key(lane), now));
        }
        if !all.is_empty() {
            each(members).for_each(|lane| self.warp.lane(lane).known = all.clone());
            self.warp.lanes_with_clock |= members;
        }
    }

    /// Records that `lanes` pass the boundary of an item or of a parallel statement.
    pub fn pass_boundary(&mut self, lanes: Mask, level: Level, boundary: Boundary) {
        let now = self.block.tick();
        self.warp.items.resize_with(LANES, EarlierItems::default);
        each(lanes).for_each(|lane| self.warp.items[lane].pass_boundary(level, boundary, now));
    }

    /// Applies a fence: acquires what the lane's relaxed reads have seen, and saves its past for later writes
    /// to release.
    pub fn fence(&mut self, lane: usize, order: Order) {
        if order.acquire {
            let seen = std::mem::take(&mut self.warp.lane(lane).seen);
            self.warp.acquire(lane, &seen);
        }
        if order.release {
            let past = self.past(lane);
            let own = self.warp.lane(lane);
            own.fenced[usize::from(order.block_only)] = Some(past);
            own.fenced_totally |= order.total && !order.block_only;
        }
    }

    /// Returns whether a strong access with this `order` could acquire or release anything. Most programs
    /// never release, and skip the work.
    #[inline]
    pub fn may_synchronise(&self, device: &Releases, order: Order) -> bool {
        order.release || !(device.is_empty() && self.block.releases.is_empty() && self.warp.lanes.is_empty())
    }

    /// Applies a strong read of a generic address. `updates` says that the read is part of a
    /// read-modify-write.
    pub fn read(&mut self, device: &Releases, lane: usize, address: u64, order: Order, updates: bool) {
        for released in [device.get(&address), self.block.releases.get(&address)].into_iter().flatten() {
            // CUDA's "last block" idiom has a `__threadfence` before its atomic, and none after.
            if order.acquire || (updates && self.warp.lane(lane).fenced_totally) {
                self.warp.acquire(lane, released);
            } else {
                self.warp.lane(lane).seen.join(released);
            }
        }
    }

    /// Applies a strong write to a generic address. A read-modify-write (`updates`) continues the address's
    /// release sequence, and a store ends it.
    ///
    /// `device` is `None` for shared memory, whose addresses mean nothing to other blocks.
    pub fn write(
        &mut self,
        mut device: Option<&mut Releases>,
        lane: usize,
        address: u64,
        order: Order,
        updates: bool,
    ) {
        if !updates {
            self.block.releases.remove(&address);
            device.as_mut().map(|releases| releases.remove(&address));
        }
        let mut pasts = self.warp.lanes.get(lane).map(|own| own.fenced.clone()).unwrap_or_default();
        if order.release {
            pasts[usize::from(order.block_only)] = Some(self.past(lane));
        }
        for (past, for_device) in pasts.into_iter().zip([true, false]) {
            let Some(clock) = past.map(|past| self.clock(lane, past)) else { continue };
            let releases = match &mut device {
                Some(releases) if for_device && !order.block_only => &mut **releases,
                _ => &mut self.block.releases,
            };
            releases.entry(address).or_default().join(&clock);
        }
    }
}

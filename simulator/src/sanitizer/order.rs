//! Happens-before: which earlier accesses a thread is ordered after.
//!
//! Each block has a time that ticks at every synchronisation, and an access is stamped with it. Barriers and
//! whole-warp syncs, which are nearly all there is, order everything before a time. Whatever else a thread
//! learns, by acquiring what another released, it keeps in a [`Clock`].

use std::collections::HashMap;

use pitchstone_codegen::ir::{Boundary, Level};

use super::clock::Clock;
use super::items::EarlierItems;
use crate::lanes::{LANES, Mask, each};
use crate::program::Order;

/// Who made an access, where and when. The default stands for none, and is ordered before everything.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// How many blocks had started before its own.
    pub serial: u32,
    time: u32,
    /// The instruction's index, above ten bits of the thread's.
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

    /// Lane 0's stamp, as that of another lane of its warp.
    #[inline(always)]
    pub fn in_lane(self, lane: usize) -> Stamp {
        Stamp { site: self.site | lane as u32, ..self }
    }

    pub fn pc(self) -> usize {
        self.site as usize / 1024
    }

    /// 0 within a thread, 1 within a warp, 2 within a block, else 3.
    #[inline]
    pub fn distance(self, other: Stamp) -> u32 {
        let threads = self.thread() ^ other.thread();
        if self.serial != other.serial { 3 } else { u32::from(threads != 0) + u32::from(threads >= 32) }
    }
}

/// A thread's keys in a clock: for its own accesses, its warp's and its block's.
fn keys(serial: u32, thread: u32) -> [u64; 3] {
    [thread, 1024 + thread / 32, 2047].map(|slot| u64::from(serial) << 11 | u64::from(slot))
}

/// What each address has released.
pub type Releases = HashMap<u64, Clock>;

#[derive(Default)]
pub struct BlockOrder {
    serial: u32,
    now: u32,
    /// The whole block's accesses before this time are ordered.
    barrier: u32,
    /// What all its threads know.
    known: Clock,
    /// Releases that only this block can acquire.
    releases: Releases,
    /// What has arrived at each barrier that only some warps use.
    arrivals: [Clock; 16],
}

#[derive(Default)]
pub struct WarpOrder {
    first_thread: u32,
    /// The whole warp's accesses before this time are ordered.
    synced: u32,
    /// Empty until a lane acquires or fences.
    lanes: Vec<LaneOrder>,
    /// The lanes whose `known` holds something.
    knowing: Mask,
    /// One for each lane, or none in a kernel that does not mark its items.
    items: Vec<EarlierItems>,
}

#[derive(Clone, Default)]
struct LaneOrder {
    known: Clock,
    /// What its relaxed reads have seen, which its next fence acquires.
    seen: Clock,
    /// Its past at the last fence for the device, and for the block. Its relaxed writes release that.
    fenced: [Option<Past>; 2],
    /// Whether it has passed a `__threadfence`.
    fenced_totally: bool,
}

/// All that is ordered before a point in a thread. It becomes a clock only if it is published.
#[derive(Clone)]
struct Past {
    known: Clock,
    /// For the three [`keys`].
    times: [u32; 3],
}

/// A thread at one access.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub stamp: Stamp,
    /// By [`Stamp::distance`], the time before which accesses are ordered.
    horizons: [u32; 4],
    /// Whether any clock could order more than that.
    knowing: bool,
    /// The level of the code that made the array.
    owner: Level,
    block: &'a BlockOrder,
    warp: &'a WarpOrder,
}

impl Viewer<'_> {
    /// Lane 0's view, as that of another lane of its warp.
    #[inline(always)]
    pub fn in_lane(mut self, lane: usize) -> Self {
        self.stamp = self.stamp.in_lane(lane);
        self
    }

    /// Whether `earlier` happens before this access.
    #[inline(always)]
    pub fn follows(&self, earlier: Stamp) -> bool {
        self.plainly_follows(earlier) || (self.knowing && self.knows(earlier))
    }

    /// Whether it does so within one thread, or by a barrier or a whole warp's sync.
    #[inline(always)]
    pub fn plainly_follows(&self, earlier: Stamp) -> bool {
        // Nearly every record is empty, or from before the block's last barrier.
        earlier.time < if earlier.serial == self.stamp.serial { self.horizons[2] } else { 1 }
            || earlier.time < self.horizons[self.stamp.distance(earlier) as usize]
    }

    #[inline(never)]
    fn knows(self, earlier: Stamp) -> bool {
        let (lane, distance) = (self.stamp.thread() as usize % LANES, self.stamp.distance(earlier));
        if let Some(items) = self.warp.items.get(lane)
            && earlier.time < self.warp.horizons(self.block)[distance as usize]
            && !items.include(earlier.time, distance, self.owner)
        {
            return true;
        }
        let own = self.warp.lanes.get(lane).map(|lane| &lane.known);
        let knows = |clock: &Clock| {
            keys(earlier.serial, earlier.thread()).iter().any(|&k| earlier.time < clock.get(k))
        };
        knows(&self.block.known) || own.is_some_and(knows)
    }
}

impl BlockOrder {
    pub fn new(serial: u32) -> BlockOrder {
        BlockOrder { serial, now: 1, barrier: 1, ..BlockOrder::default() }
    }

    fn tick(&mut self) -> u32 {
        self.now = (self.now + 1).min(u32::MAX - 1);
        self.now
    }

    /// A barrier of the whole block completes.
    pub fn barrier<'a>(&mut self, warps: impl Iterator<Item = &'a mut WarpOrder>) {
        self.barrier = self.tick();
        for warp in warps {
            for lane in each(std::mem::take(&mut warp.knowing)) {
                self.known.join(&std::mem::take(&mut warp.lanes[lane].known));
            }
        }
    }

    /// A warp arrives at a barrier that only some warps use.
    pub fn arrive(&mut self, id: usize, warp: &mut WarpOrder) {
        let mut sync = Synchroniser { block: self, warp };
        sync.warp_sync(Mask::MAX, true);
        let past = sync.clock_now(0);
        self.arrivals[id].join(&past);
    }

    /// That barrier completes, for the warps that waited.
    pub fn depart<'a>(&mut self, id: usize, warps: impl Iterator<Item = &'a mut WarpOrder>) {
        let arrivals = std::mem::take(&mut self.arrivals[id]);
        warps.for_each(|warp| (0..LANES).for_each(|lane| warp.learn(lane, &arrivals)));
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

    fn learn(&mut self, lane: usize, clock: &Clock) {
        if !clock.is_empty() {
            self.lane(lane).known.join(clock);
            self.knowing |= 1 << lane;
        }
    }

    /// By [`Stamp::distance`], the time before which barriers have ordered accesses.
    #[inline]
    fn horizons(&self, block: &BlockOrder) -> [u32; 4] {
        [u32::MAX, self.synced.max(block.barrier), block.barrier, 1]
    }

    pub fn has_items(&self) -> bool {
        !self.items.is_empty()
    }

    /// Lane 0's view from the instruction at `pc`, of an array that code of the level `owner` made.
    #[inline]
    pub fn viewer<'a>(&'a self, block: &'a BlockOrder, pc: usize, owner: Level) -> Viewer<'a> {
        Viewer {
            stamp: Stamp {
                serial: block.serial,
                time: block.now,
                site: (pc as u32) << 10 | self.first_thread,
            },
            // Among items nothing plainly follows, and `knows` decides.
            horizons: if self.has_items() { [1; 4] } else { self.horizons(block) },
            knowing: self.knowing != 0 || !block.known.is_empty() || self.has_items(),
            owner,
            block,
            warp: self,
        }
    }
}

/// The synchronising operations of one warp.
pub struct Synchroniser<'a> {
    pub block: &'a mut BlockOrder,
    pub warp: &'a mut WarpOrder,
}

impl Synchroniser<'_> {
    fn past(&mut self, lane: usize) -> Past {
        let mut known = self.block.known.clone();
        if let Some(own) = self.warp.lanes.get(lane) {
            known.join(&own.known);
        }
        Past { known, times: [self.block.tick(), self.warp.synced, self.block.barrier] }
    }

    fn clock(&self, lane: usize, Past { mut known, times }: Past) -> Clock {
        let keys = keys(self.block.serial, self.warp.first_thread + lane as u32);
        keys.into_iter().zip(times).for_each(|(key, time)| known.raise(key, time));
        known
    }

    fn clock_now(&mut self, lane: usize) -> Clock {
        let past = self.past(lane);
        self.clock(lane, past)
    }

    /// `members` meet at a `__syncwarp`. `whole` says that no other lane is alive.
    pub fn warp_sync(&mut self, members: Mask, whole: bool) {
        let (now, mut all) = (self.block.tick(), Clock::default());
        each(members & self.warp.knowing).for_each(|lane| all.join(&self.warp.lanes[lane].known));
        if whole {
            self.warp.synced = now;
        } else {
            let key = |lane: usize| keys(self.block.serial, self.warp.first_thread + lane as u32)[0];
            each(members).for_each(|lane| all.raise(key(lane), now));
        }
        if !all.is_empty() {
            each(members).for_each(|lane| self.warp.lane(lane).known = all.clone());
            self.warp.knowing |= members;
        }
    }

    /// `lanes` pass the mark of an item or of its statement.
    pub fn pass(&mut self, lanes: Mask, level: Level, boundary: Boundary) {
        let now = self.block.tick();
        self.warp.items.resize_with(LANES, EarlierItems::default);
        each(lanes).for_each(|lane| self.warp.items[lane].pass(level, boundary, now));
    }

    pub fn fence(&mut self, lane: usize, order: Order) {
        if order.acquire {
            let seen = std::mem::take(&mut self.warp.lane(lane).seen);
            self.warp.learn(lane, &seen);
        }
        if order.release {
            let past = self.past(lane);
            let own = self.warp.lane(lane);
            own.fenced[usize::from(order.block_only)] = Some(past);
            own.fenced_totally |= order.total && !order.block_only;
        }
    }

    /// Whether strong accesses with this order could pass anything on. Most programs never release.
    #[inline]
    pub fn matters(&self, device: &Releases, order: Order) -> bool {
        order.release || !(device.is_empty() && self.block.releases.is_empty() && self.warp.lanes.is_empty())
    }

    /// A strong read of a generic address. `updates` says that it is half of a read-modify-write.
    pub fn read(&mut self, device: &Releases, lane: usize, address: u64, order: Order, updates: bool) {
        for released in [device.get(&address), self.block.releases.get(&address)].into_iter().flatten() {
            // CUDA's "last block" idiom has a `__threadfence` before its atomic, and none after.
            if order.acquire || (updates && self.warp.lane(lane).fenced_totally) {
                self.warp.learn(lane, released);
            } else {
                self.warp.lane(lane).seen.join(released);
            }
        }
    }

    /// A strong write. A read-modify-write carries on what the address had released, and a store ends that.
    /// `device` is absent for shared memory, whose addresses mean nothing to other blocks.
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

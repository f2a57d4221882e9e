//! Spreads a shared buffer out where that removes bank conflicts, which it counts for the first warp.

use rustc_hash::FxHashMap;

use crate::analysis::threads::{Active, PerThread, Threads};
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Block, BufferId, Level, Op, Place, Space, Stmt, Value, WARP};
use crate::passes::Context;

const BANKS: u64 = 32;
const BANK_BYTES: u64 = 4;

/// A larger buffer is left alone, since padding might keep it from fitting.
const MOST_PADDED_BYTES: u64 = 48 << 10;

/// `gap` unused elements after every `period`.
#[derive(Clone, Copy)]
struct Padding {
    period: u64,
    gap: u64,
}

impl Padding {
    const NONE: Padding = Padding { period: 1, gap: 0 };

    fn apply(self, index: u64) -> u64 {
        index.wrapping_add((index / self.period).wrapping_mul(self.gap))
    }

    /// Whether a vector of this many elements would lose its alignment.
    fn splits(self, lanes: u64) -> bool {
        !self.gap.is_multiple_of(lanes)
    }
}

struct Access {
    indices: PerThread,
    active: Active,
    lanes: u64,
    /// Whether it moves several elements in one word, and so cannot be split.
    packed: bool,
}

impl Access {
    /// How many passes over the banks it takes.
    fn wavefronts(&self, padding: Padding, size: u64) -> usize {
        if self.packed && padding.splits(self.lanes) {
            return usize::MAX >> 24;
        }
        let (pieces, bytes) =
            if padding.splits(self.lanes) { (self.lanes, size) } else { (1, self.lanes * size) };
        let together = (BANKS * BANK_BYTES / bytes.max(BANK_BYTES)) as usize;
        let phases = self.indices.chunks(together).zip(self.active.chunks(together));
        let one_piece = phases.map(|(indices, active)| {
            let starts = indices.iter().zip(active).filter(|lane| *lane.1).map(|lane| padding.apply(*lane.0));
            let mut words: Vec<u64> = starts.map(|index| index.wrapping_mul(size) / BANK_BYTES).collect();
            words.sort_unstable();
            words.dedup();
            let mut banks = [0; BANKS as usize];
            words.iter().for_each(|word| banks[(word % BANKS) as usize] += 1);
            banks.into_iter().max().unwrap_or(0)
        });
        one_piece.sum::<usize>() * pieces as usize
    }
}

/// Only the fast paths of `vectorise` count, so their conditions are taken to hold.
pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let (b, body) = (&mut cx.b, &body);
    let mut accesses = FxHashMap::<BufferId, Vec<Access>>::default();
    let (mut guess, mut exact) = (Threads::guessing(WARP), Threads::exact(WARP));
    cx.fast_paths.iter().for_each(|&cond| exact.assume(cond));
    exact.walk(b, body, &exact.everyone(), &mut |_, Stmt { op, .. }, active| {
        for (place, access) in op.places() {
            if let buffer = b.kernel.buffer(place.buffer)
                && let Space::Group { level: Level::Warp | Level::Block, .. } = buffer.space
                && let Some(indices) = guess.values(b, place.index)
            {
                let lanes = (access.bytes / buffer.layout.size).into();
                let packed = lanes > 1 && buffer.layout.size < 4;
                accesses.entry(place.buffer).or_default().push(Access {
                    indices,
                    active: active.clone(),
                    lanes,
                    packed,
                });
            }
        }
    });

    // Asynchronous copies and tensor cores need whole rows of 16 bytes, and their factors have a swizzle instead.
    ir::walk(body, &mut |Stmt { op, .. }| {
        if let Op::CopyAsync { to: place, .. } | Op::LoadMatrices { from: place, .. } = op {
            accesses.remove(&place.buffer);
        }
    });

    let mut paddings = FxHashMap::default();
    for (id, accesses) in accesses {
        let buffer = &mut b.kernel.buffers[id.0 as usize];
        let size = u64::from(buffer.layout.size);
        let cost = |padding| accesses.iter().map(|access| access.wavefronts(padding, size)).sum::<usize>();
        let candidates = [16, BANK_BYTES.max(size)].into_iter().flat_map(|gap| {
            [4, 2, 1].map(|rows| Padding { period: rows * BANKS * BANK_BYTES / size, gap: gap / size })
        });
        // Padding costs arithmetic on every index, so a small gain is none.
        if let Some(best) = candidates.min_by_key(|&padding| cost(padding))
            && 4 * cost(best) <= 3 * cost(Padding::NONE)
            && let Space::Group { len: len @ 1.., .. } = &mut buffer.space
            && u64::from(*len) * size <= MOST_PADDED_BYTES
        {
            *len = best.apply(u64::from(*len) - 1) as u32 + 1;
            paddings.insert(id, best);
        }
    }
    Pad { b, paddings }.run(body)
}

struct Pad<'a> {
    b: &'a mut Builder,
    paddings: FxHashMap<BufferId, Padding>,
}

impl Rewrite for Pad<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let padded =
            stmt.op.places().find_map(|(place, _)| Some((place, *self.paddings.get(&place.buffer)?)));
        let Some((old, padding)) = padded else { return self.copy(stmt) };
        let b = &mut *self.b;
        let index = b.renamed(old.index);
        let periods = b.div(index, Value::u64(padding.period));
        let gaps = b.mul(periods, Value::u64(padding.gap));
        let place = Place { index: b.add(index, gaps), ..old };
        let lane =
            |b: &mut Builder, n: usize| Place { index: b.add(place.index, Value::u64(n as u64)), ..place };
        match b.renamed_op(&stmt.op) {
            Op::Load { to, guard, .. } if padding.splits(to.len() as u64) => {
                for (n, temp) in to.into_iter().enumerate() {
                    let from = lane(b, n);
                    b.push(Op::Load { to: [temp].into(), from, guard });
                }
            }
            Op::Store { values, guard, .. } if padding.splits(values.len() as u64) => {
                for (n, value) in values.into_iter().enumerate() {
                    let to = lane(b, n);
                    b.store(to, value, guard);
                }
            }
            mut op => {
                op.places_mut().filter(|slot| slot.buffer == old.buffer).for_each(|slot| *slot = place);
                b.push(op);
            }
        }
    }
}

//! Reductions and scans of runs of equal keys, in one pass.
//!
//! A *head* is the first element of a run. A tile goes through shared memory, so that each thread gets neighbours from
//! coalesced loads. Any stretch of elements is summed up as the number of its heads, and the total of its values from the last
//! head on. That summary is associative, so a scan across the threads and a look-back across the tiles carry it.

use pitchstone::prelude::*;

use super::super::tiles::{staged, write_out};

/// The summary of two neighbouring stretches.
#[kernel]
fn joined<N: Int, V: Element>(a: (N, V), b: (N, V), op: impl Fn(V, V) -> V) -> (N, V) {
    (a.0 + b.0, if b.0 > N::ZERO { b.1 } else { op(a.1, b.1) })
}

/// [`joined`], where it matters only whether a stretch has a head.
#[kernel]
pub fn restarted<N: Int, V: Element>(a: (N, V), b: (N, V), op: impl Fn(V, V) -> V) -> (N, V) {
    (a.0 | b.0, if b.0 > N::ZERO { b.1 } else { op(a.1, b.1) })
}

/// For a block: given each thread's summary, the total that is carried into each thread, from this tile and earlier ones.
#[kernel]
pub fn carried_in<V: Element>(
    summaries: Pull<(u32, V)>,
    tile: simt::Tile<(u8, V)>,
    identity: V,
    op: impl Fn(V, V) -> V,
) -> Pull<V> {
    let earlier = summaries.exclusive_scan((0, identity), |a, b| restarted::<u32, V>(a, b, op));
    let own = Mutable::filled(1, (0u32, identity));
    earlier.zip(summaries).enumerate().for_each(|(thread, (earlier, summary))| {
        if thread == simt::threads() - 1 {
            own[0] = restarted::<u32, V>(earlier, summary, op);
        }
    });
    let before =
        tile.look_back(((own[0].0 > 0) as u8, own[0].1), (0, identity), |a, b| restarted::<u8, V>(a, b, op));
    earlier.map(|earlier| restarted::<u32, V>((0, before.1), earlier, op).1)
}

/// For a block: each thread's `items` neighbours from `start` on, which must exist, in its registers, and whether each is a head.
/// What lies past the end has the identity, and is no head.
#[kernel]
fn load<K: Element + PartialEq, V: Element>(
    pairs: Pull<(K, V)>,
    (start, items): (usize, usize),
    identity: V,
) -> Pull<Pull<(bool, K, V)>> {
    let (len, previous) = (simt::threads() * items, pairs[start.saturating_sub(1)].0);
    let tile = pairs.skip(start).take(len);
    let (staged, count) = (staged(tile, len, (previous, identity)), tile.len());
    let rows = Pull::indices(simt::threads()).per_thread(|thread| {
        Pull::from_fn(items, |n| {
            let (at, (key, value)) = (thread * items + n, staged[thread * items + n]);
            let differs = if at == 0 { start == 0 || key != previous } else { key != staged[at - 1].0 };
            (differs & (at < count), key, value)
        })
    });
    rows.compute().in_registers().split_up(items)
}

/// The last tile gives the last run its total, and counts the runs.
#[kernel]
fn finish<V: Element>((runs, total): (usize, V), totals: Mutable<V>, count: Writer<usize>) {
    if runs > 0 {
        totals[runs - 1] = total;
    }
    count.write(0, runs);
}

#[kernel]
fn check_room(runs: usize, room: usize) {
    assert!(runs <= room, "there are more runs than the {room} that there is room for");
}

/// Writes the first key of each run to `keys`, and its total to `totals`. The result is how many runs there are.
#[kernel]
pub fn reduce_runs<K: Element + PartialEq, V: Element>(
    (pairs, items): (Pull<(K, V)>, usize),
    identity: V,
    op: impl Fn(V, V) -> V,
    (keys, totals): (Mutable<K>, Mutable<V>),
) -> Push<usize> {
    let (len, room) = (simt::threads() * items, keys.len().min(totals.len()));
    let tiles = pairs.len().div_ceil(len);
    Push::from_fn(1, |count| {
        Pull::indices(pairs.is_empty() as usize).for_each(|_| count.write(0, 0));
        simt::for_each_tile(tiles, |tile: simt::Tile<(usize, V)>| {
            let rows = load(pairs, (tile.index().min(tiles - 1) * len, items), identity);
            let summaries = rows.per_thread(|row| {
                row.fold((0u32, identity), |so_far, (is_head, _, value)| {
                    joined::<u32, V>(so_far, (is_head as u32, value), op)
                })
            });
            let summaries = summaries.compute();
            let earlier = summaries.exclusive_scan((0, identity), |a, b| joined::<u32, V>(a, b, op));

            // Each head packs its key, and the total that ends before it.
            let ending = Mutable::filled(1, (0u32, identity));
            let packed = Push::<(K, V)>::from_fn(len, |out| {
                rows.zip(earlier).enumerate().for_each(|(thread, (row, earlier))| {
                    let through = row.fold(earlier, |(heads, total), (is_head, key, value)| {
                        if is_head {
                            out.write((heads as usize).min(len - 1), (key, total));
                        }
                        joined::<u32, V>((heads, total), (is_head as u32, value), op)
                    });
                    if thread == simt::threads() - 1 {
                        ending[0] = through;
                    }
                });
            });
            let (packed, own) = (packed.compute(), (ending[0].0 as usize, ending[0].1));
            let before = tile.look_back(own, (0, identity), |a, b| joined::<usize, V>(a, b, op));

            let (first, packed) = (before.0.min(pairs.len()), packed.take(own.0));
            check_room(first + packed.len(), room);
            if first + packed.len() <= room {
                let (keys, ended) = (keys[first..first + packed.len()], totals[first..first + packed.len()]);
                packed.enumerate().for_each(|(i, (key, total))| {
                    keys[i] = key;
                    if i > 0 {
                        ended[i - 1] = total;
                    } else if first > 0 {
                        totals[first - 1] = op(before.1, total);
                    }
                });
                if tile.index() == tiles - 1 {
                    finish(joined::<usize, V>(before, own, op), totals, count);
                }
            }
        });
    })
}

/// Each value combined with those before it in its run.
#[kernel]
pub fn scan_runs<K: Element + PartialEq, V: Element>(
    (pairs, items): (Pull<(K, V)>, usize),
    identity: V,
    op: impl Fn(V, V) -> V,
) -> Push<V> {
    let (len, tiles) = (simt::threads() * items, pairs.len().div_ceil(simt::threads() * items));
    Push::from_fn(pairs.len(), |out| {
        simt::for_each_tile(tiles, |tile: simt::Tile<(u8, V)>| {
            let start = (tile.index() * len).min(pairs.len());
            let rows = load(pairs, (start, items), identity);
            let summaries = rows.per_thread(|row| {
                row.fold((0u32, identity), |so_far, (is_head, _, value)| {
                    restarted::<u32, V>(so_far, (is_head as u32, value), op)
                })
            });
            let scanned =
                rows.zip(carried_in(summaries.compute(), tile, identity, op)).per_thread(|(row, carry)| {
                    row.scan_with(carry, |total, (is_head, _, value)| {
                        let total = if is_head { value } else { op(total, value) };
                        (total, total)
                    })
                });
            write_out(scanned.compute(), out, start);
        });
    })
}

/// The summary of a stretch that has elements: its first and last keys, its runs, and the total of the last run.
#[kernel]
fn linked<K: Element + PartialEq, V: Element>(
    a: Option<(K, K, usize, V)>,
    b: Option<(K, K, usize, V)>,
    op: impl Fn(V, V) -> V,
) -> Option<(K, K, usize, V)> {
    let (Some((first, left, a_runs, a_total)), Some((right, last, b_runs, b_total))) = (a, b) else {
        return a.or(b);
    };
    let total = if left == right && b_runs == 1 { op(a_total, b_total) } else { b_total };
    Some((first, last, a_runs + b_runs - (left == right) as usize, total))
}

/// [`reduce_runs`] of the pairs that are there. Whether one is a head depends on a key that may lie many tiles back, so here the
/// summaries carry keys too.
#[kernel]
pub fn reduce_sparse_runs<K: Element + PartialEq, V: Element>(
    (pairs, items): (Pull<Option<(K, V)>>, usize),
    identity: V,
    op: impl Fn(V, V) -> V,
    (keys, totals): (Mutable<K>, Mutable<V>),
) -> Push<usize> {
    let (len, room) = (simt::threads() * items, keys.len().min(totals.len()));
    let tiles = pairs.len().div_ceil(len).max(1);
    Push::from_fn(1, |count| {
        simt::for_each_tile(tiles, |tile: simt::Tile<Option<(K, K, usize, V)>>| {
            let rows = staged(pairs.skip(tile.index() * len), len, None).split_up(items);
            let step = |so_far: Option<(K, K, usize, V)>, pair: Option<(K, V)>| {
                linked::<K, V>(so_far, pair.map(|(key, value)| (key, key, 1, value)), op)
            };
            let summaries = rows.per_thread(|row| row.fold(None, step)).compute();
            let earlier = summaries.exclusive_scan(None, |a, b| linked::<K, V>(a, b, op));
            let own = linked::<K, V>(earlier.last(), summaries.last(), op);
            let before = tile.look_back(own, None, |a, b| linked::<K, V>(a, b, op));
            let open = |so_far: Option<(K, K, usize, V)>| {
                so_far.map_or((0, identity), |(_, _, runs, total)| (runs, total))
            };
            let through = open(linked::<K, V>(before, own, op));
            check_room(through.0, room);
            if through.0 <= room {
                rows.zip(earlier).for_each(|(row, earlier)| {
                    row.fold(linked::<K, V>(before, earlier, op), |so_far, pair| {
                        let ((runs, total), next) = (open(so_far), step(so_far, pair));
                        if let Some((key, _)) = pair
                            && open(next).0 > runs
                        {
                            keys[runs] = key;
                            if runs > 0 {
                                totals[runs - 1] = total;
                            }
                        }
                        next
                    });
                });
                if tile.index() == tiles - 1 {
                    finish(through, totals, count);
                }
            }
        });
    })
}

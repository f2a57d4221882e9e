//! Reduce-by-key and scan-by-key, as a single-pass segmented scan with decoupled look-back.
//!
//! A *run* is a maximal sequence of adjacent equal keys, and a *head* is the first element of a run. The
//! *summary* of a range of elements is the number of heads in it, and the total of its values from the last
//! head on:
//!
//! ```text
//! keys   a a | b b b | c      summary of the first three elements: (2, 5)
//! values 1 2 | 5 1 1 | 4      summary of the last three:           (1, 4)
//! ```
//!
//! Summaries combine associatively. Each thread folds its consecutive elements into one, a block scan carries
//! them across the threads, and a look-back carries them across the tiles. The summary of all that precedes a
//! head then gives both its run's index and the total of the previous run.
//!
//! A tile goes through shared memory, so that the global loads are coalesced although each thread takes
//! consecutive elements.

use pitchstone::prelude::*;

use super::super::tiles::{load_tile, store_tile};

/// Combines the summaries of two adjacent ranges. A head in the second range restarts the total.
#[kernel]
fn combine_counted<N: Int, V: Element>(a: (N, V), b: (N, V), op: impl Fn(V, V) -> V) -> (N, V) {
    (a.0 + b.0, if b.0 > N::ZERO { b.1 } else { op(a.1, b.1) })
}

/// Combines two summaries whose first field is only a flag, non-zero if the range has a head. A head in the
/// second range restarts the total.
#[kernel]
pub fn combine_flagged<N: Int, V: Element>(a: (N, V), b: (N, V), op: impl Fn(V, V) -> V) -> (N, V) {
    (a.0 | b.0, if b.0 > N::ZERO { b.1 } else { op(a.1, b.1) })
}

/// Block level: given each thread's flagged summary, returns the total of the open run just before each
/// thread's first element. It does the tile's look-back, so the total includes earlier tiles.
#[kernel]
pub fn carry_in<V: Element>(
    summaries: Pull<(u32, V)>,
    tile: simt::Tile<(u8, V)>,
    identity: V,
    op: impl Fn(V, V) -> V,
) -> Pull<V> {
    let earlier = summaries.exclusive_scan((0, identity), |a, b| combine_flagged::<u32, V>(a, b, op));
    let own = Mutable::filled(1, (0u32, identity));
    earlier.zip(summaries).enumerate().for_each(|(thread, (earlier, summary))| {
        if thread == simt::threads() - 1 {
            own[0] = combine_flagged::<u32, V>(earlier, summary, op);
        }
    });
    let before = tile.look_back(((own[0].0 > 0) as u8, own[0].1), (0, identity), |a, b| {
        combine_flagged::<u8, V>(a, b, op)
    });
    earlier.map(|earlier| combine_flagged::<u32, V>((0, before.1), earlier, op).1)
}

/// Block level: loads the tile at `start` into registers, as a row of `items` consecutive
/// `(is_head, key, value)` for each thread. `start` must be within `pairs`. Elements past the end have the
/// identity as their value, and are not heads.
#[kernel]
fn load_with_heads<K: Element + PartialEq, V: Element>(
    pairs: Pull<(K, V)>,
    (start, items): (usize, usize),
    identity: V,
) -> Pull<Pull<(bool, K, V)>> {
    let (len, previous) = (simt::threads() * items, pairs[start.saturating_sub(1)].0);
    let tile = pairs.skip(start).take(len);
    let (staged, count) = (load_tile(tile, len, (previous, identity)), tile.len());
    let rows = Pull::indices(simt::threads()).per_thread(|thread| {
        Pull::from_fn(items, |n| {
            let (at, (key, value)) = (thread * items + n, staged[thread * items + n]);
            let differs = if at == 0 { start == 0 || key != previous } else { key != staged[at - 1].0 };
            (differs & (at < count), key, value)
        })
    });
    rows.compute().in_registers().split_up(items)
}

/// Writes the total of the last run, which no head follows, and the number of runs. The last tile calls it.
#[kernel]
fn finish<V: Element>((runs, total): (usize, V), totals: Mutable<V>, count: Writer<usize>) {
    if runs > 0 {
        totals[runs - 1] = total;
    }
    count.write(0, runs);
}

#[kernel]
fn check_capacity(runs: usize, capacity: usize) {
    assert!(runs <= capacity, "there are more runs than the {capacity} that there is room for");
}

/// Grid level: writes the first key of each run to `keys`, and the run's total to `totals`. Returns the
/// number of runs.
#[kernel]
pub fn reduce_runs<K: Element + PartialEq, V: Element>(
    (pairs, items): (Pull<(K, V)>, usize),
    identity: V,
    op: impl Fn(V, V) -> V,
    (keys, totals): (Mutable<K>, Mutable<V>),
) -> Push<usize> {
    let (len, capacity) = (simt::threads() * items, keys.len().min(totals.len()));
    let tiles = pairs.len().div_ceil(len);
    Push::from_fn(1, |count| {
        Pull::indices(pairs.is_empty() as usize).for_each(|_| count.write(0, 0));
        simt::for_each_tile(tiles, |tile: simt::Tile<(usize, V)>| {
            let rows = load_with_heads(pairs, (tile.index().min(tiles - 1) * len, items), identity);
            let summaries = rows.per_thread(|row| {
                row.fold((0u32, identity), |so_far, (is_head, _, value)| {
                    combine_counted::<u32, V>(so_far, (is_head as u32, value), op)
                })
            });
            let summaries = summaries.compute();
            let earlier = summaries.exclusive_scan((0, identity), |a, b| combine_counted::<u32, V>(a, b, op));

            // Each head packs its own key and the total of the run before it into shared memory, for
            // coalesced stores.
            let tile_summary = Mutable::filled(1, (0u32, identity));
            let packed = Push::<(K, V)>::from_fn(len, |out| {
                rows.zip(earlier).enumerate().for_each(|(thread, (row, earlier))| {
                    let inclusive = row.fold(earlier, |(heads, total), (is_head, key, value)| {
                        if is_head {
                            out.write((heads as usize).min(len - 1), (key, total));
                        }
                        combine_counted::<u32, V>((heads, total), (is_head as u32, value), op)
                    });
                    if thread == simt::threads() - 1 {
                        tile_summary[0] = inclusive;
                    }
                });
            });
            let (packed, own) = (packed.compute(), (tile_summary[0].0 as usize, tile_summary[0].1));
            let before = tile.look_back(own, (0, identity), |a, b| combine_counted::<usize, V>(a, b, op));

            let (first, packed) = (before.0.min(pairs.len()), packed.take(own.0));
            check_capacity(first + packed.len(), capacity);
            if first + packed.len() <= capacity {
                let (keys, ended) = (keys[first..first + packed.len()], totals[first..first + packed.len()]);
                packed.enumerate().for_each(|(i, (key, total))| {
                    keys[i] = key;
                    if i > 0 {
                        ended[i - 1] = total;
                    } else if first > 0 {
                        // The run that ends at the tile's first head may have started in an earlier tile.
                        totals[first - 1] = op(before.1, total);
                    }
                });
                if tile.index() == tiles - 1 {
                    finish(combine_counted::<usize, V>(before, own, op), totals, count);
                }
            }
        });
    })
}

/// Grid level: returns the inclusive scan of the values, restarted at each head.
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
            let rows = load_with_heads(pairs, (start, items), identity);
            let summaries = rows.per_thread(|row| {
                row.fold((0u32, identity), |so_far, (is_head, _, value)| {
                    combine_flagged::<u32, V>(so_far, (is_head as u32, value), op)
                })
            });
            let scanned =
                rows.zip(carry_in(summaries.compute(), tile, identity, op)).per_thread(|(row, carry)| {
                    row.scan_with(carry, |total, (is_head, _, value)| {
                        let total = if is_head { value } else { op(total, value) };
                        (total, total)
                    })
                });
            store_tile(scanned.compute(), out, start);
        });
    })
}

/// Combines two summaries of the form `(first key, last key, runs, total of the last run)`. `None` is the
/// summary of a range with no elements.
#[kernel]
fn combine_keyed<K: Element + PartialEq, V: Element>(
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

/// Grid level: does what [`reduce_runs`] does, for only the pairs that are `Some`.
///
/// Whether a pair is a head depends on the previous key that is present, which may lie many tiles back. So
/// these summaries also carry the first and last keys of their range, and heads are decided after the
/// look-back.
#[kernel]
pub fn reduce_sparse_runs<K: Element + PartialEq, V: Element>(
    (pairs, items): (Pull<Option<(K, V)>>, usize),
    identity: V,
    op: impl Fn(V, V) -> V,
    (keys, totals): (Mutable<K>, Mutable<V>),
) -> Push<usize> {
    let (len, capacity) = (simt::threads() * items, keys.len().min(totals.len()));
    let tiles = pairs.len().div_ceil(len).max(1);
    Push::from_fn(1, |count| {
        simt::for_each_tile(tiles, |tile: simt::Tile<Option<(K, K, usize, V)>>| {
            let rows = load_tile(pairs.skip(tile.index() * len), len, None).split_up(items);
            let step = |so_far: Option<(K, K, usize, V)>, pair: Option<(K, V)>| {
                combine_keyed::<K, V>(so_far, pair.map(|(key, value)| (key, key, 1, value)), op)
            };
            let summaries = rows.per_thread(|row| row.fold(None, step)).compute();
            let earlier = summaries.exclusive_scan(None, |a, b| combine_keyed::<K, V>(a, b, op));
            let own = combine_keyed::<K, V>(earlier.last(), summaries.last(), op);
            let before = tile.look_back(own, None, |a, b| combine_keyed::<K, V>(a, b, op));
            let runs_and_total = |so_far: Option<(K, K, usize, V)>| {
                so_far.map_or((0, identity), |(_, _, runs, total)| (runs, total))
            };
            let inclusive = runs_and_total(combine_keyed::<K, V>(before, own, op));
            check_capacity(inclusive.0, capacity);
            if inclusive.0 <= capacity {
                rows.zip(earlier).for_each(|(row, earlier)| {
                    row.fold(combine_keyed::<K, V>(before, earlier, op), |so_far, pair| {
                        let ((runs, total), next) = (runs_and_total(so_far), step(so_far, pair));
                        if let Some((key, _)) = pair
                            && runs_and_total(next).0 > runs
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
                    finish(inclusive, totals, count);
                }
            }
        });
    })
}

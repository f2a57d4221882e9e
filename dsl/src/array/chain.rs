//! Concatenation: `chain` on a [`Pull`] and on a [`Push`].
//!
//! Nested chains are flattened into one list of pieces when they are used. Otherwise, in
//! `a.chain(b).chain(c)..` of `n` arrays, a read of `a` would be recorded under `n` conditions and offsets,
//! and capture would take quadratic time.

use std::marker::PhantomData;

use super::views::{common_run_len, joined_len};
use super::{Entry, Pull, Push};
use crate::capture::recorder::here;
use crate::control::predicated;
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Stage, select};

/// The most pieces that one chain is flattened into. Chaining an array to itself repeatedly makes
/// exponentially many, so beyond this limit a piece stays a chain, and is flattened in turn when it is read.
const MOST_PIECES: usize = 4096;

/// Flattens the chain of the two arrays `halves`. Returns the start index and the id of each piece, in order.
fn pieces(halves: [Option<u32>; 2]) -> Vec<(Exp<usize>, Option<u32>)> {
    let (mut pieces, mut start) = (Vec::new(), lit(0));
    let mut pending = vec![halves[1], halves[0]];
    while let Some(id) = pending.pop() {
        let entry = Entry::of(id);
        match entry.halves {
            Some([first, second]) if pieces.len() + pending.len() < MOST_PIECES => {
                pending.extend([second, first]);
            }
            _ => {
                pieces.push((start, id));
                start += entry.len;
            }
        }
    }
    pieces
}

/// Reads element `i` of a flattened chain, finding its piece by binary search. The chosen piece starts at or
/// before `i` and ends after it, so the read is in bounds even if the sum of the lengths overflowed.
fn read<T: Stage>(pieces: &[(Exp<usize>, Option<u32>)], i: Exp<usize>) -> T::Exp {
    if let [(start, id)] = *pieces {
        return Pull::<T>(id, PhantomData).at(i - start);
    }
    let (early, late) = pieces.split_at(pieces.len() / 2);
    let is_early = i.below(late[0].0);
    match is_early.known() {
        Some(is_early) => read::<T>(if is_early { early } else { late }, i),
        None => select(
            is_early,
            predicated(is_early, || read::<T>(early, i)),
            predicated(!is_early, || read::<T>(late, i)),
        ),
    }
}

impl<T: Stage> Pull<T> {
    /// Returns a view of this array followed by `other`.
    ///
    /// Each read tests which of the two arrays its index falls in; [`Push::chain`] avoids that test. Panics
    /// if the total length overflows a `usize`.
    #[track_caller]
    #[doc(alias = "append", alias = "conc")]
    pub fn chain(self, other: Pull<T>) -> Pull<T> {
        here();
        let (halves, (len, _)) = ([self.0, other.0], joined_len(self.len(), other.len()));
        let whole = Pull::<T>::make(len, common_run_len(self.run_len(), other.run_len()), move |i| {
            read::<T>(&pieces(halves), i)
        });
        Pull::of(Entry { halves: Some(halves), ..whole.entry() })
    }
}

impl<T: Element> Push<T> {
    /// Returns this array followed by `other`.
    ///
    /// Each of the two is written by its own loop, so no thread tests which array an element is from. Panics
    /// if the total length overflows a `usize`.
    #[track_caller]
    #[doc(alias = "append", alias = "concP")]
    pub fn chain(self, other: Push<T>) -> Push<T> {
        here();
        let (halves, (len, _)) = ([self.0, other.0], joined_len(self.len(), other.len()));
        let whole = Push::<T>::make(len, self.may_have_holes() || other.may_have_holes(), move |sink| {
            let parts = pieces(halves).into_iter().map(|(start, id)| (start, Push::<T>(id, PhantomData)));
            let fits = |all: Exp<bool>, (start, part): (Exp<usize>, Push<T>)| {
                all & start.at_most(lit(usize::MAX) - part.len())
            };
            let ok = parts.clone().fold(lit(true), fits);
            for (start, part) in parts {
                let sink = sink.clone();
                predicated(ok, || part.run(move |i, x| sink(i + start, x)));
            }
        });
        let shares_pass = self.shares_pass() || other.shares_pass();
        Push::of(Entry { halves: Some(halves), shares_pass, ..whole.entry() })
    }
}

//! What is known about the length of an array that goes round a loop, when that length is a variable.
//!
//! Storing an array needs a launch constant that bounds its length. The bound is found by induction. Assume that the length
//! never exceeds what it was before the loop, record the body, and see whether each edge keeps that true. If one does not,
//! raise the bound to that edge's and record again; if that fails too, there is no bound. So `v = v.skip(1).compute()` is
//! bounded, and `v = v.chain(v).compute()` is not.
//!
//! Laying results end to end needs the length itself. Often the body gives the length that it got, but spelt another way, such
//! as `n * n / n` for `n`. If a second iteration would not change the length that the first gives, that is the expected
//! length after the loop. The code that relies on it checks it at run time.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{Binary, Value};
use rustc_hash::FxHashMap;

use crate::capture::recorder::{build, with};

#[derive(Clone, Copy, Default)]
enum Bound {
    /// The bound of the length before the loop.
    #[default]
    First,
    /// The greater of that and this launch constant.
    Raised(Value),
    Unbounded,
}

#[derive(Default)]
pub(super) struct Length {
    bound: Bound,
    /// The value of the bound that this recording of the body assumes.
    assumed: Option<Value>,
    /// The length that the body last handed to the next iteration.
    next: Option<Value>,
}

impl Length {
    /// Starts a recording of the body, for an array that enters the loop with `len` elements.
    pub fn enter(&mut self, len: Value) {
        self.next = None;
        self.assumed = build(|builder| {
            let first = builder.upper_bound(len);
            match self.bound {
                Bound::First => Some(first),
                Bound::Raised(other) => {
                    let other = builder.upper_bound(other);
                    Some(builder.binary(Binary::Max, first, other))
                }
                Bound::Unbounded => None,
            }
        });
    }

    /// Notes that `len` was read from the variable.
    pub fn read(&self, len: Value) {
        self.assumed.into_iter().for_each(|bound| build(|builder| builder.declare_upper_bound(len, bound)));
    }

    /// Control leaves the body with a new length. Returns false if that breaks what the recording assumed.
    pub fn edge(&mut self, len: Value, goes_round: bool) -> bool {
        self.next = goes_round.then_some(len).or(self.next);
        let Some(assumed) = self.assumed else { return true };
        let bound = build(|builder| builder.upper_bound(len));
        if build(|builder| builder.is_at_most(bound, assumed)) {
            return true;
        }
        let is_useful = bound.known().is_none_or(|known| known <= u32::MAX.into());
        self.bound = match self.bound {
            Bound::First if is_useful => Bound::Raised(bound),
            _ => Bound::Unbounded,
        };
        // The other edges of this recording no longer matter.
        self.assumed = None;
        false
    }

    /// Tells the recorder which length to expect `after` the loop, if the body settles on one.
    pub fn expect(&self, [before, at_top, after]: [Value; 3]) {
        let settled = build(|builder| {
            let (next, at_top) = (self.next?, at_top.temp()?);
            let mut iterate = |len| {
                builder.recompute(next, &mut FxHashMap::from_iter([(at_top, len)]), Builder::is_visible)
            };
            let once = iterate(before)?;
            let twice = iterate(once)?;
            (builder.is_at_most(once, twice) && builder.is_at_most(twice, once)).then_some(once)
        });
        with(|recorder| recorder.expected_lengths.extend(after.temp().zip(settled)));
    }
}

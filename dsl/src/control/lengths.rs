//! Bounds and predicts the length of a loop-carried array, when that length changes from iteration to
//! iteration.
//!
//! To store an array, the recorder needs a launch constant that bounds its length. The bound is found by
//! induction: assume that the length never exceeds its bound before the loop, record the body, and check that
//! each edge preserves this. If an edge does not, raise the bound to that edge's and record again. If that
//! fails too, there is no bound. So `v = v.skip(1).compute()` is bounded, and `v = v.chain(v).compute()` is
//! not.
//!
//! To concatenate the results of several blocks or threads, the recorder needs the length itself. Often the
//! body returns the length that it was given, written another way, such as `n * n / n` for `n`. If a second
//! iteration would not change the length that the first produces, that is the *expected* length after the
//! loop. Code that relies on an expected length checks it at run time.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{Binary, Value};
use rustc_hash::FxHashMap;

use crate::capture::recorder::{build, with};

/// The induction hypothesis about a length.
#[derive(Clone, Copy, Default)]
enum Bound {
    /// The length stays within its bound before the loop.
    #[default]
    First,
    /// The length stays within the greater of that bound and this launch constant.
    Raised(Value),
    Unbounded,
}

/// What the recordings of a loop's body have shown about the length of one array.
#[derive(Default)]
pub(super) struct Length {
    bound: Bound,
    /// The value of the bound that the current recording assumes.
    assumed: Option<Value>,
    /// The length on the most recent back edge.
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

    /// Tells the builder that `len`, which was read from the length's IR variable, is within the assumed
    /// bound.
    pub fn read(&self, len: Value) {
        self.assumed.into_iter().for_each(|bound| build(|builder| builder.declare_upper_bound(len, bound)));
    }

    /// Notes an edge out of the body on which the length is `len`. Returns false if `len` may exceed the
    /// assumed bound.
    pub fn edge(&mut self, len: Value, is_back_edge: bool) -> bool {
        self.next = is_back_edge.then_some(len).or(self.next);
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
        // This recording will be discarded, so its other edges need no check.
        self.assumed = None;
        false
    }

    /// Registers the expected value of `after`, the length after the loop, if one iteration reaches a fixed
    /// point. `before` is the length on entry, and `at_top` the length at the top of the body.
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

//! For experts: code that each lane of a warp runs for itself, tiles that wait for earlier ones, and occupancy.

use std::sync::atomic::Ordering;

use pitchstone_codegen::ir::{Collective, Level, Op, Type};

use crate::array::{Pull, Storage, ordering};
use crate::capture::recorder::{self, build, context, escape, fail, here, with};
use crate::control;
pub use crate::cooperative::{Tile, count_before, for_each_tile, publish_count};
use crate::cooperative::{WARP, ballot, from_lane};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts, Stage, Value, normal_words};

/// One of the 32 threads inside [`lanes`].
///
/// All lanes must reach each of its collectives together. One under a condition that may differ between lanes is
/// refused at capture.
#[derive(Clone, Copy)]
pub struct Lane(Exp<usize>);

#[diagnostic::do_not_recommend]
impl Stage for Lane {
    type Exp = Lane;
}

#[diagnostic::do_not_recommend]
impl Value for Lane {
    type Host = Lane;
}

#[diagnostic::do_not_recommend]
impl Parts for Lane {
    crate::__written_as!(Lane);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.__leaves(f);
    }

    fn __blank() -> Lane {
        Lane(lit(0))
    }
}

/// Runs `f` in all 32 lanes of the current warp at once, and gives each lane's result.
#[track_caller]
pub fn lanes<V: Value<Host: Element>>(f: impl Fn(Lane) -> V + Sync) -> Pull<V::Host> {
    here();
    if context().level != Level::Warp {
        fail("`simt::lanes` runs only in the code of one warp; put it inside `per_warp` or `for_each_warp`");
    }
    let results = Storage::<V::Host>::here(lit(WARP), "simt::lanes");
    control::lanes(WARP, |rank| results.store(rank, f(Lane(rank))));
    results.pull_in_runs(lit(WARP), 1)
}

/// The threads in each block, known at capture.
pub fn threads() -> Exp<usize> {
    lit(recorder::threads())
}

/// A setting of the whole kernel.
#[track_caller]
fn setting(name: &str, value: Exp<u32>) -> u32 {
    here();
    value.known().unwrap_or_else(|| fail(format!("`simt::{name}` takes a number that is known at capture")))
}

/// Makes the compiler use so few registers that `blocks` blocks of this kernel fit on a multiprocessor at once. It spills
/// what does not fit. This is the second number of `__launch_bounds__`, and a GPU that cannot hold that many threads ignores it.
#[track_caller]
#[doc(alias = "launch_bounds", alias = "occupancy")]
pub fn min_blocks(blocks: Exp<u32>) {
    let blocks = setting("min_blocks", blocks);
    build(|builder| builder.kernel.min_blocks = blocks);
}

/// Sets how long this kernel's look-backs sleep before they read an empty status again. The default is 350 ns, and zero
/// never sleeps. Call it first in the entry point.
#[track_caller]
#[doc(alias = "nanosleep", alias = "backoff")]
pub fn poll_delay(nanoseconds: Exp<u32>) {
    let delay = setting("poll_delay", nanoseconds);
    with(|recorder| recorder.poll_delay = Some(delay));
}

/// Orders the memory accesses before it and after it, across the device, as `std::sync::atomic::fence` does.
#[track_caller]
pub fn fence(order: Ordering) {
    here();
    if order == Ordering::Relaxed {
        fail("a relaxed fence orders nothing; use `Acquire`, `Release`, `AcqRel` or `SeqCst`");
    }
    build(|builder| builder.push(Op::Fence(ordering(order))));
}

impl Lane {
    #[track_caller]
    fn enter(self) {
        here();
        if !build(|builder| builder.is_visible(self.0.word())) {
            escape();
        }
    }

    /// Its number, from 0 to 31.
    pub fn index(self) -> Exp<usize> {
        self.0
    }

    /// The `value` of the lane numbered `source`, modulo 32.
    #[track_caller]
    pub fn shuffle<V: Value<Host: Element>>(self, value: V, source: Exp<usize>) -> V {
        self.enter();
        from_lane(value, source)
    }

    /// A bit for each lane, set if its `vote` is true. The result is the same in all lanes.
    #[track_caller]
    pub fn ballot(self, vote: Exp<bool>) -> Exp<u32> {
        self.enter();
        ballot(vote)
    }

    /// A bit for each lane, set if its `value` has the same bits as this lane's.
    #[track_caller]
    pub fn match_any<V: Value<Host: Element>>(self, value: V) -> Exp<u32> {
        self.enter();
        normal_words(value).into_iter().fold(lit(u32::MAX), |peers, word| {
            peers
                & Exp::new(build(|builder| {
                    let holds = |ty: Type| {
                        word.ty().size() <= ty.size() || word.ty().is_int() && builder.bounds(word).fits(ty)
                    };
                    let narrowest = [Type::U8, Type::U32].into_iter().find(|&ty| holds(ty));
                    let bits = builder.to_bits(word, narrowest.unwrap_or(Type::U64));
                    builder.collective(Collective::MatchAny, bits)
                }))
        })
    }

    /// Waits for all lanes, and orders their memory accesses.
    #[track_caller]
    pub fn sync(self) {
        self.enter();
        build(|builder| builder.push(Op::Barrier(Level::Warp)));
    }
}

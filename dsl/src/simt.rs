//! Low-level CUDA features: warp intrinsics, memory fences, decoupled look-back and launch bounds.
//!
//! [`lanes`] runs SIMT code, in which each lane of a warp has its own values and can shuffle and vote.
//! [`for_each_tile`] runs blocks that can wait for earlier ones. [`min_blocks`] trades registers for
//! occupancy.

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

/// One of the 32 threads of a warp, inside [`lanes`].
///
/// All lanes must reach each shuffle, vote and `sync` together. Capture fails if one of those is under a
/// condition that may differ between lanes.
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

/// Runs `f` in all 32 lanes of the current warp at once, and returns an array of the 32 results.
///
/// The compiler places no barriers inside `f`, so use [`Lane::sync`] where lanes communicate through memory.
/// Capture fails outside warp code.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn rotate(xs: Pull<u32>) -> Push<u32> {
///     xs.split_up(32).per_warp(|row| simt::lanes(|lane| lane.shuffle(row[lane.index()], lane.index() + 1)))
/// }
///
/// # let cuda = Cuda::new()?;
/// let xs: Vec<u32> = (0..32).collect();
/// let rotated = cuda.capture(64, rotate)?.call((&cuda.copy_in(&xs)?,))?.copy_out()?;
/// assert_eq!((rotated[0], rotated[31]), (1, 0));
/// # Ok::<(), pitchstone::Error>(())
/// ```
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

/// Returns the number of threads in each block, like `blockDim.x`. It is known at capture.
pub fn threads() -> Exp<usize> {
    lit(recorder::threads())
}

/// Returns the argument of the kernel-wide setting `name`. Refuses the kernel unless it is known at capture.
#[track_caller]
fn setting(name: &str, value: Exp<u32>) -> u32 {
    here();
    value.known().unwrap_or_else(|| fail(format!("`simt::{name}` takes a number that is known at capture")))
}

/// Limits the kernel's registers so that `blocks` blocks fit on a multiprocessor at once. Values that do not
/// fit are spilled.
///
/// This is the second argument of `__launch_bounds__`, and a GPU that cannot hold that many threads ignores
/// it. Capture fails unless `blocks` is known at capture.
#[track_caller]
#[doc(alias = "launch_bounds", alias = "occupancy")]
pub fn min_blocks(blocks: Exp<u32>) {
    let blocks = setting("min_blocks", blocks);
    build(|builder| builder.kernel.min_blocks = blocks);
}

/// Sets how long this kernel's look-backs sleep before they poll an empty status again. The default is 350
/// ns, and zero means no sleep.
///
/// It applies to the look-backs that are recorded after it, so call it first in the entry point. Capture
/// fails unless `nanoseconds` is known at capture.
#[track_caller]
#[doc(alias = "nanosleep", alias = "backoff")]
pub fn poll_delay(nanoseconds: Exp<u32>) {
    let delay = setting("poll_delay", nanoseconds);
    with(|recorder| recorder.poll_delay = Some(delay));
}

/// Issues a memory fence at device scope, with the meaning of `std::sync::atomic::fence`. It is the
/// counterpart of `__threadfence()`. Capture fails if `order` is `Relaxed`.
#[track_caller]
pub fn fence(order: Ordering) {
    here();
    if order == Ordering::Relaxed {
        fail("a relaxed fence orders nothing; use `Acquire`, `Release`, `AcqRel` or `SeqCst`");
    }
    build(|builder| builder.push(Op::Fence(ordering(order))));
}

impl Lane {
    /// Sets the current source line. Refuses the kernel if this `Lane` has escaped from its `lanes` closure.
    #[track_caller]
    fn enter(self) {
        here();
        if !build(|builder| builder.is_visible(self.0.word())) {
            escape();
        }
    }

    /// Returns the lane's number, from 0 to 31.
    pub fn index(self) -> Exp<usize> {
        self.0
    }

    /// Returns `value` as the lane numbered `source % 32` has it, like `__shfl_sync`. The value may be any
    /// element.
    #[track_caller]
    pub fn shuffle<V: Value<Host: Element>>(self, value: V, source: Exp<usize>) -> V {
        self.enter();
        from_lane(value, source)
    }

    /// Returns a mask in which bit `n` is set if the `vote` of lane `n` is true, like `__ballot_sync`. All
    /// lanes get the same mask.
    #[track_caller]
    pub fn ballot(self, vote: Exp<bool>) -> Exp<u32> {
        self.enter();
        ballot(vote)
    }

    /// Returns a mask in which bit `n` is set if the `value` of lane `n` has the same bits as this lane's,
    /// like `__match_any_sync`. The value may be any element.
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

    /// Waits for all lanes of the warp and orders their memory accesses, like `__syncwarp()`.
    #[track_caller]
    pub fn sync(self) {
        self.enter();
        build(|builder| builder.push(Op::Barrier(Level::Warp)));
    }
}

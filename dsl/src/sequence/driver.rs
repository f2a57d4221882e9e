//! Records an iterator's loops round a body, which is that of a `for` or of a consumer such as `sum`.
//!
//! The caller drives the recording, since the body must stay inline in the user's function for `break` and
//! `return` to work. In outline:
//!
//! ```text
//! let mut looping = For::new(items, unroll);
//! while looping.next(state) {         // once for each copy of the body that must be recorded
//!     let item = looping.item();
//!     ..                              // the body, which calls `leave` for a `break`
//!     looping.again(state);
//! }
//! looping.finish(state);
//! ```

use std::collections::VecDeque;
use std::rc::Rc;

use pitchstone_codegen::ir::{Binary, Level, LoopHint};

use super::{CountedLoop, Iter, Iterate, Next, offset_index};
use crate::capture::recorder::{build, context, fail, with};
use crate::control::{Ambient, Branch, Join, Loop, State};
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts};

/// The jumps by which an adapter can leave an iteration. Each method returns `None` if the jump is known at
/// capture to be taken, so that the rest of the iteration is unreachable.
pub(super) trait Jumps {
    /// Records `if cond { continue }`.
    fn skip_if(&mut self, cond: Exp<bool>) -> Option<()>;

    /// Records `if cond { has_ended = true; break }`.
    fn end_if(&mut self, cond: Exp<bool>, has_ended: &Ambient) -> Option<()>;
}

/// The [`Jumps`] for computing an item of a dense iterator outside a loop. Such an item never jumps.
pub(super) struct NoJumps;

impl Jumps for NoJumps {
    fn skip_if(&mut self, _: Exp<bool>) -> Option<()> {
        unreachable!("a dense iterator skips nothing")
    }

    fn end_if(&mut self, _: Exp<bool>, _: &Ambient) -> Option<()> {
        unreachable!("a dense iterator does not end early")
    }
}

/// Records `if cond { jump }`. Returns `None` if the code after it is unreachable.
fn jump_if(cond: Exp<bool>, state: State<'_, '_>, jump: impl FnOnce(State<'_, '_>)) -> Option<()> {
    let mut branch = Branch::<()>::new(cond, state);
    if branch.then() {
        jump(state);
    }
    if branch.otherwise(state) {
        branch.edge((), state);
    }
    branch.finish(state)
}

impl Jumps for (&mut Loop<()>, State<'_, '_>) {
    fn skip_if(&mut self, cond: Exp<bool>) -> Option<()> {
        jump_if(cond, self.1, |state| self.0.again(state))
    }

    fn end_if(&mut self, cond: Exp<bool>, has_ended: &Ambient) -> Option<()> {
        jump_if(cond, self.1, |state| {
            has_ended.set(lit(true));
            self.0.leave((), state);
        })
    }
}

/// One level of a loop nest: the loops of one iterator. A `flat_map` adds a level for its inner iterator.
struct LoopLevel<'a, V> {
    /// The loops that have not been recorded yet.
    waiting: VecDeque<CountedLoop<'a, V>>,
    /// The loop that is being recorded.
    open: Option<(CountedLoop<'a, V>, Loop<()>)>,
}

/// A `for` loop that is being recorded. Its body is recorded once for each of the iterator's innermost loops,
/// or once for each item if it is unrolled.
pub struct For<'a, V> {
    /// The open levels of the loop nest, outermost first.
    levels: Vec<LoopLevel<'a, V>>,
    /// The target of `break`, if there are several loops to leave.
    exit: Option<Join<()>>,
    unroll: bool,
    hint: LoopHint,
    item: Option<V>,
    /// Whether the code after the loop that ended last is reachable.
    falls_through: bool,
}

impl<'a, V> For<'a, V> {
    /// Starts recording a loop over `items`. `unroll` is true for an `#[unroll]` loop.
    pub fn new<I: Iterate<Item = V> + 'a>(items: I, unroll: bool) -> Self {
        let Iter { loops, properties, .. } = items.__iter();
        let exit = (loops.len() > 1 || properties.is_nested).then(Join::new);
        For {
            levels: vec![LoopLevel { waiting: loops.into(), open: None }],
            exit,
            unroll,
            hint: LoopHint::None,
            item: None,
            falls_through: true,
        }
    }

    /// Applies `#[pipeline(stages)]`. Refuses the kernel unless this is a single counted loop in block or
    /// warp code.
    pub fn pipelined(self, stages: Exp<usize>) -> Self {
        let stages = match stages.known() {
            Some(stages @ 1..) => stages.try_into().unwrap_or(u32::MAX),
            _ => fail("`#[pipeline(..)]` needs a number of stages that is known at capture, and at least 1"),
        };
        if !matches!(context().level, Level::Warp | Level::Block) {
            fail(
                "a pipeline fills the shared memory of a block or a warp; put this loop inside `per_block` or `per_warp`",
            );
        }
        if self.exit.is_some() {
            fail(
                "a pipeline needs one counted loop, but a `chain` or a `flat_map` makes several; write each as a `for`",
            );
        }
        For { hint: if stages > 1 { LoopHint::Pipelined(stages) } else { LoopHint::None }, ..self }
    }

    /// Advances to the next copy of the body, closing and opening loops on the way. Returns false when no
    /// more copies are needed.
    pub fn next(&mut self, state: State<'_, '_>) -> bool {
        while let Some(level) = self.levels.last_mut() {
            let Some((counted, looping)) = &mut level.open else {
                match level.waiting.pop_front().filter(|_| self.falls_through) {
                    Some(counted) => {
                        let (_, looping) =
                            level.open.insert((counted.clone(), counted.start_loop(self.unroll)));
                        looping.hint = self.hint;
                    }
                    None => {
                        self.levels.pop();
                        if self.falls_through && !self.levels.is_empty() {
                            self.again(state);
                        }
                    }
                }
                continue;
            };
            if !looping.next(state) {
                self.falls_through =
                    level.open.take().and_then(|(_, looping)| looping.finish(state)).is_some();
                continue;
            }
            self.falls_through = true;
            match counted.enter(looping, state) {
                Some(Next::Item(item)) => {
                    self.item = Some(item);
                    return true;
                }
                Some(Next::Inner(inner)) => {
                    self.levels.push(LoopLevel { waiting: inner.loops.into(), open: None })
                }
                None => {}
            }
        }
        false
    }

    /// Takes the item for the copy of the body that [`For::next`] has just started.
    pub fn item(&mut self) -> V {
        self.item.take().expect("an iteration has just started")
    }

    fn innermost(&mut self) -> &mut Loop<()> {
        let open = self.levels.last_mut().and_then(|level| level.open.as_mut());
        &mut open.expect("an iteration is open").1
    }

    /// Records a `continue`, or the end of the body.
    pub fn again(&mut self, state: State<'_, '_>) {
        self.innermost().again(state);
    }

    /// Records a `break`.
    pub fn leave(&mut self, result: (), state: State<'_, '_>) {
        match &mut self.exit {
            Some(exit) => exit.leave(result, state),
            None => self.innermost().leave(result, state),
        }
    }

    /// Ends the loop. Returns `None` if the code after it is unreachable.
    pub fn finish(self, state: State<'_, '_>) -> Option<()> {
        let Some(mut exit) = self.exit else { return self.falls_through.then_some(()) };
        if self.falls_through {
            exit.leave((), state);
        }
        exit.finish(state)
    }
}

impl<'a, V> CountedLoop<'a, V> {
    /// Opens the IR loop. It has no iterations if an adapter has already ended, as `take_while` may have in
    /// the first half of a `chain`.
    fn start_loop(&self, unroll: bool) -> Loop<()> {
        let flags = self.end_flags.iter().filter(|end_flag| !end_flag.is_polled);
        let has_ended = flags.fold(lit(false), |any, end_flag| any | end_flag.has_ended.get()).word();
        Loop::over([self.start, build(|builder| builder.select(has_ended, self.start, self.end))], unroll)
    }

    /// Records the start of an iteration: the tests of the end flags, and then the code that computes the
    /// item. Returns `None` if the body is unreachable.
    fn enter(&self, looping: &mut Loop<()>, state: State<'_, '_>) -> Option<Next<'a, V>> {
        let (index, mut jumps) = (looping.index(), (looping, state));
        for end_flag in self.end_flags.iter().filter(|end_flag| end_flag.is_polled) {
            jumps.end_if(end_flag.has_ended.get(), &end_flag.has_ended)?;
        }
        (self.step)(index, &mut jumps)
    }
}

/// The outcome of one step of a fold that may end early. The result is kept apart from the next state, so
/// that a search assigns its result only on the path that leaves the loop.
pub(super) struct FoldStep<S> {
    /// The final result, if the fold ends at this item.
    pub last: OptionExp<S>,
    /// The state for the next item, if the fold goes on.
    pub next: S,
}

impl<'a, V: 'a> Iter<'a, V> {
    /// Records a fold over all items, which ends early when `f` returns a final result.
    pub(super) fn fold_until<S: Parts>(self, mut state: S, f: impl Fn(S, V) -> FoldStep<S>) -> S {
        let mut looping = For::new(self, false);
        while looping.next(&mut [&mut state]) {
            let FoldStep { mut last, next } = f(state, looping.item());
            let falls_through = jump_if(last.is_some, &mut [], |_| looping.leave((), &mut [&mut last.value]));
            state = next;
            if falls_through.is_some() {
                looping.again(&mut [&mut state]);
            }
        }
        looping.finish(&mut [&mut state]);
        state
    }

    /// Records a fold like [`Iter::fold_until`], and leaves this iterator positioned after the last item that
    /// was taken, so that it can be resumed.
    pub(super) fn search<S: Parts>(&mut self, state: S, f: impl Fn(S, V) -> FoldStep<S>) -> S {
        let mut items = self.copy();
        // The position inside an inner loop cannot be saved, so any later use of this iterator is refused.
        if self.properties.is_nested {
            if with(|recorder| recorder.effects.loops) > self.properties.loop_depth {
                refuse_resuming();
            }
            self.loops.iter_mut().for_each(|counted| counted.step = Rc::new(|_, _| refuse_resuming()));
            return items.fold_until(state, f);
        }
        let cursors: Vec<_> =
            self.loops.iter().map(|counted| Ambient::of_parts(vec![Leaf::Scalar(counted.start)])).collect();
        for (counted, cursor) in items.loops.iter_mut().zip(cursors.clone()) {
            let step = counted.step.clone();
            counted.step = Rc::new(move |index, jumps| {
                cursor.set_parts(vec![Leaf::Scalar(offset_index(Binary::Add, index, lit(1)))]);
                step(index, jumps)
            });
        }
        let result = items.fold_until(state, f);
        for (counted, cursor) in self.loops.iter_mut().zip(cursors) {
            if let [Leaf::Scalar(start)] = cursor.parts()[..] {
                counted.start = start;
            }
        }
        result
    }
}

fn refuse_resuming() -> ! {
    fail(
        "a kernel can consume a `flat_map` or a `flatten` only in one go, so it cannot be the argument of `zip`, or be \
         used again after `next` or `find`; write nested loops",
    )
}

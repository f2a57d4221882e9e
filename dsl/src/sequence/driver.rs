//! Records the loops of an iterator round a body: that of a `for`, or of a method such as `sum`.

use std::collections::VecDeque;
use std::rc::Rc;

use pitchstone_codegen::ir::{Binary, Level as Team, LoopHint};

use super::{Iter, Iterate, Leg, Next, moved};
use crate::capture::recorder::{build, context, fail, with};
use crate::control::{Ambient, Branch, Join, Loop, State};
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts};

/// The ways in which an adapter can leave an iteration. Each gives `None` if it is certain to.
pub(super) trait Jumps {
    /// `if cond { continue }`.
    fn skip_if(&mut self, cond: Exp<bool>) -> Option<()>;

    /// `if cond { has_ended = true; break }`.
    fn end_if(&mut self, cond: Exp<bool>, has_ended: &Ambient) -> Option<()>;
}

/// For the items of a dense iterator.
pub(super) struct NoJumps;

impl Jumps for NoJumps {
    fn skip_if(&mut self, _: Exp<bool>) -> Option<()> {
        unreachable!("a dense iterator skips nothing")
    }

    fn end_if(&mut self, _: Exp<bool>, _: &Ambient) -> Option<()> {
        unreachable!("a dense iterator does not end early")
    }
}

/// `if cond { jump }`. It gives `None` if control never comes past.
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

/// The loops of one iterator. Those of a `flat_map`'s result are inside those of its source.
struct Level<'a, V> {
    waiting: VecDeque<Leg<'a, V>>,
    open: Option<(Leg<'a, V>, Loop<()>)>,
}

/// A `for`. Its body is recorded once for each of the iterator's innermost loops.
pub struct For<'a, V> {
    levels: Vec<Level<'a, V>>,
    /// Where `break` goes, if there are several loops.
    exit: Option<Join<()>>,
    unroll: bool,
    hint: LoopHint,
    item: Option<V>,
    /// Whether control comes past the loop that ended last.
    goes_on: bool,
}

impl<'a, V> For<'a, V> {
    pub fn new<I: Iterate<Item = V> + 'a>(items: I, unroll: bool) -> Self {
        let Iter { legs, traits, .. } = items.__iter();
        let exit = (legs.len() > 1 || traits.is_nested).then(Join::new);
        For {
            levels: vec![Level { waiting: legs.into(), open: None }],
            exit,
            unroll,
            hint: LoopHint::None,
            item: None,
            goes_on: true,
        }
    }

    /// `#[pipeline(stages)]`.
    pub fn pipelined(self, stages: Exp<usize>) -> Self {
        let stages = match stages.known() {
            Some(stages @ 1..) => stages.try_into().unwrap_or(u32::MAX),
            _ => fail("`#[pipeline(..)]` needs a number of stages that is known at capture, and at least 1"),
        };
        if !matches!(context().level, Team::Warp | Team::Block) {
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

    /// Ends the iteration that was being recorded, if any, and says whether to record the body again.
    pub fn next(&mut self, state: State<'_, '_>) -> bool {
        while let Some(level) = self.levels.last_mut() {
            let Some((leg, looping)) = &mut level.open else {
                match level.waiting.pop_front().filter(|_| self.goes_on) {
                    Some(leg) => {
                        let (_, looping) = level.open.insert((leg.clone(), leg.start_loop(self.unroll)));
                        looping.hint = self.hint;
                    }
                    None => {
                        self.levels.pop();
                        if self.goes_on && !self.levels.is_empty() {
                            self.again(state);
                        }
                    }
                }
                continue;
            };
            if !looping.next(state) {
                self.goes_on = level.open.take().and_then(|(_, looping)| looping.finish(state)).is_some();
                continue;
            }
            self.goes_on = true;
            match leg.enter(looping, state) {
                Some(Next::Item(item)) => {
                    self.item = Some(item);
                    return true;
                }
                Some(Next::Inner(inner)) => {
                    self.levels.push(Level { waiting: inner.legs.into(), open: None })
                }
                None => {}
            }
        }
        false
    }

    /// The item of this iteration.
    pub fn item(&mut self) -> V {
        self.item.take().expect("an iteration has just started")
    }

    fn innermost(&mut self) -> &mut Loop<()> {
        let open = self.levels.last_mut().and_then(|level| level.open.as_mut());
        &mut open.expect("an iteration is open").1
    }

    /// `continue`, or the end of the body.
    pub fn again(&mut self, state: State<'_, '_>) {
        self.innermost().again(state);
    }

    /// `break`.
    pub fn leave(&mut self, result: (), state: State<'_, '_>) {
        match &mut self.exit {
            Some(exit) => exit.leave(result, state),
            None => self.innermost().leave(result, state),
        }
    }

    /// `None` if control never comes past the loop.
    pub fn finish(self, state: State<'_, '_>) -> Option<()> {
        let Some(mut exit) = self.exit else { return self.goes_on.then_some(()) };
        if self.goes_on {
            exit.leave((), state);
        }
        exit.finish(state)
    }
}

impl<'a, V> Leg<'a, V> {
    fn start_loop(&self, unroll: bool) -> Loop<()> {
        let flags = self.endings.iter().filter(|ending| !ending.is_polled);
        let has_ended = flags.fold(lit(false), |any, ending| any | ending.has_ended.get()).word();
        Loop::over([self.start, build(|builder| builder.select(has_ended, self.start, self.end))], unroll)
    }

    /// Records the start of an iteration, up to its item.
    fn enter(&self, looping: &mut Loop<()>, state: State<'_, '_>) -> Option<Next<'a, V>> {
        let (index, mut jumps) = (looping.index(), (looping, state));
        for ending in self.endings.iter().filter(|ending| ending.is_polled) {
            jumps.end_if(ending.has_ended.get(), &ending.has_ended)?;
        }
        (self.step)(index, &mut jumps)
    }
}

/// What one item makes of a fold's state. With the two apart, a search assigns its result only on the way out.
pub(super) struct Turn<S> {
    /// The result, if the fold ends here.
    pub last: OptionExp<S>,
    /// The state for the next item otherwise.
    pub next: S,
}

impl<'a, V: 'a> Iter<'a, V> {
    /// Folds the items until `f` gives the result.
    pub(super) fn fold_until<S: Parts>(self, mut state: S, f: impl Fn(S, V) -> Turn<S>) -> S {
        let mut looping = For::new(self, false);
        while looping.next(&mut [&mut state]) {
            let Turn { mut last, next } = f(state, looping.item());
            let goes_on = jump_if(last.is_some, &mut [], |_| looping.leave((), &mut [&mut last.value]));
            state = next;
            if goes_on.is_some() {
                looping.again(&mut [&mut state]);
            }
        }
        looping.finish(&mut [&mut state]);
        state
    }

    /// [`Iter::fold_until`], which leaves the items that it did not take.
    pub(super) fn search<S: Parts>(&mut self, state: S, f: impl Fn(S, V) -> Turn<S>) -> S {
        let mut items = self.copy();
        if self.traits.is_nested {
            if with(|recorder| recorder.effects.loops) > self.traits.loops {
                refuse_resuming();
            }
            self.legs.iter_mut().for_each(|leg| leg.step = Rc::new(|_, _| refuse_resuming()));
            return items.fold_until(state, f);
        }
        let cursors: Vec<_> =
            self.legs.iter().map(|leg| Ambient::of_parts(vec![Leaf::Scalar(leg.start)])).collect();
        for (leg, cursor) in items.legs.iter_mut().zip(cursors.clone()) {
            let step = leg.step.clone();
            leg.step = Rc::new(move |index, jumps| {
                cursor.set_parts(vec![Leaf::Scalar(moved(Binary::Add, index, lit(1)))]);
                step(index, jumps)
            });
        }
        let result = items.fold_until(state, f);
        for (leg, cursor) in self.legs.iter_mut().zip(cursors) {
            if let [Leaf::Scalar(start)] = cursor.parts()[..] {
                leg.start = start;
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

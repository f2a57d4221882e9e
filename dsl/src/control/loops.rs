//! `loop`, `while` and `for`. A rolled loop's body is recorded once, unless its state has an array, and an unrolled one's once
//! per iteration.

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{self, Label, Level, LoopHint, Op, Temp, Var};

use super::arrays::{Leaving, LoopArrays, among, replaced};
use super::{Ambients, Join, State, close, count_loop, open, restore, snapshot};
use crate::capture::recorder::{build, context, fail, line, with};
use crate::value::{Leaf, Parts, from_leaves, leaves};

/// One loop that gives a `V`.
pub struct Loop<V> {
    /// The start and end of the index, for a `for`.
    range: Option<[ir::Value; 2]>,
    at: ir::Location,
    stage: Stage<V>,
    pub(crate) hint: LoopHint,
}

#[allow(clippy::large_enum_variant)]
enum Stage<V> {
    Ready,
    Rolled(Box<Rolled>),
    Unrolled { exit: Join<V>, iteration: Option<Join<()>> },
}

struct Rolled {
    label: Label,
    /// The scope that `continue` leaves.
    rest: Label,
    nesting: u32,
    /// How many arms had ended in a jump before the loop.
    left_arms: usize,
    /// The starts of the body and of that scope, until they are closed.
    marks: Option<[Mark; 2]>,
    index: Option<Temp>,
    carried: Vec<Carried>,
    arrays: LoopArrays,
    ambients: Ambients,
    result: Option<(Vec<Carried>, Vec<Leaving>)>,
}

/// One part of the state or the result. A scalar travels in a variable; arrays are left to [`LoopArrays`] and
/// [`Leaving`].
struct Carried {
    outside: Leaf,
    /// The variable, and its value at the top of the body.
    var: Option<(Var, Option<ir::Value>)>,
    changed: bool,
    /// Whether the body is recorded on the assumption that it does not change this part.
    is_assumed_fixed: bool,
}

impl Carried {
    /// The parts of a loop's state. A size in a struct, next to an array that the loop replaces, must stay a launch
    /// constant if it can. So such a size is assumed to be fixed until a recording of the body changes it.
    fn all(state: &[Leaf]) -> Vec<Carried> {
        let has_arrays = !among(state).is_empty();
        let is_size = |leaf: Leaf| {
            matches!(leaf, Leaf::Scalar(word @ ir::Value::Temp(_))
                if word.ty() == ir::Type::U64 && build(|builder| builder.is_launch_constant(word)))
        };
        let part =
            |&leaf: &Leaf| Carried { is_assumed_fixed: has_arrays && is_size(leaf), ..Carried::new(leaf) };
        state.iter().map(part).collect()
    }

    fn new(outside: Leaf) -> Carried {
        let var = if let Leaf::Scalar(word) = outside {
            Some((build(|builder| builder.var_for(word)), None))
        } else {
            None
        };
        Carried { outside, var, changed: false, is_assumed_fixed: false }
    }

    fn assign(&mut self, leaf: Leaf) {
        if let (Leaf::Scalar(word), Some((var, at_top))) = (leaf, self.var)
            && at_top != Some(word)
        {
            build(|builder| builder.push(Op::Set(var, word)));
            self.changed = true;
        }
    }

    fn is_stale(&self) -> bool {
        self.is_assumed_fixed && self.changed
    }

    fn read(&self) -> Leaf {
        self.var
            .filter(|_| self.changed)
            .map_or(self.outside, |(var, _)| Leaf::Scalar(build(|builder| builder.get(var))))
    }
}

impl<V: Parts> Loop<V> {
    /// A `loop` or `while`.
    pub fn new(unroll: bool) -> Self {
        let stage =
            if unroll { Stage::Unrolled { exit: Join::new(), iteration: None } } else { Stage::Ready };
        Loop { range: None, at: line(), stage, hint: LoopHint::None }
    }

    /// A `for`, whose index goes from the first of these to just before the second.
    pub(crate) fn over(range: [ir::Value; 2], unroll: bool) -> Self {
        if unroll && range.iter().any(|bound| bound.known().is_none()) {
            fail(
                "`#[unroll]` needs a number of iterations that is known at capture; remove it, or loop to a constant",
            );
        }
        let empty = build(|builder| builder.lt(range[0], range[1])) == ir::Value::FALSE;
        Loop { range: Some(if empty { [ir::Value::u64(0); 2] } else { range }), ..Loop::new(unroll || empty) }
    }

    /// Ends the iteration that was being recorded, if any, and says whether to record another.
    pub fn next(&mut self, state: State<'_, '_>) -> bool {
        build(|builder| (builder.at, builder.steps) = (self.at, builder.steps + 1));
        match &mut self.stage {
            Stage::Ready => {
                let ambients = Ambients::here();
                let before = snapshot((), state, &ambients);
                let (carried, arrays) = (Carried::all(&before), LoopArrays::new(&before));
                self.stage = Stage::Rolled(Rolled::start(self.range, carried, arrays, ambients, state));
                true
            }
            Stage::Rolled(rolled)
                if rolled.arrays.is_stale || rolled.carried.iter().any(Carried::is_stale) =>
            {
                let (carried, arrays) = rolled.discard();
                *rolled = Rolled::start(self.range, carried, arrays, rolled.ambients.clone(), state);
                true
            }
            Stage::Rolled(rolled) => {
                rolled.end(self.range, self.hint);
                false
            }
            Stage::Unrolled { exit, iteration } => {
                if let Some(ended) = iteration.take() {
                    if ended.finish(state).is_none() {
                        return false;
                    }
                    if let Some([index, _]) = &mut self.range {
                        *index = build(|builder| builder.add(*index, ir::Value::int(index.ty(), 1)));
                    }
                }
                if self
                    .range
                    .is_some_and(|[index, end]| build(|builder| builder.lt(index, end)) == ir::Value::FALSE)
                {
                    exit.leave(V::__blank(), state);
                    return false;
                }
                *iteration = Some(Join::new());
                true
            }
        }
    }

    /// The index of a `for` in this iteration.
    pub(crate) fn index(&self) -> ir::Value {
        match (&self.stage, self.range) {
            (Stage::Rolled(rolled), _) if let Some(index) = rolled.index => index.into(),
            (_, Some([index, _])) => index,
            _ => unreachable!("only a `for` has an index"),
        }
    }

    /// `continue`, or the end of the body.
    pub fn again(&mut self, state: State<'_, '_>) {
        match &mut self.stage {
            Stage::Rolled(rolled) => {
                rolled.assign(state, true);
                // More code may follow under a condition, or after a jump to a label inside the body.
                let (nesting, rest) = (rolled.nesting, rolled.rest.0);
                if with(|recorder| {
                    recorder.nesting != nesting || recorder.awaited.iter().any(|label| label.0 > rest)
                }) {
                    build(|builder| builder.push(Op::Break(rolled.rest)));
                }
            }
            Stage::Unrolled { iteration: Some(iteration), .. } => iteration.leave((), state),
            _ => unreachable!("no iteration is open"),
        }
    }

    /// `break`.
    pub fn leave(&mut self, result: V, state: State<'_, '_>) {
        match &mut self.stage {
            Stage::Rolled(rolled) => {
                rolled.assign(state, false);
                let parts = leaves(result);
                let (carried, arrays) = rolled.result.get_or_insert_with(|| {
                    let arrays = among(&parts).iter().map(|_| Leaving::default()).collect();
                    (parts.iter().copied().map(Carried::new).collect(), arrays)
                });
                arrays.iter_mut().zip(among(&parts)).for_each(|(array, id)| array.edge(id));
                carried.iter_mut().zip(parts).for_each(|(carried, leaf)| carried.assign(leaf));
                build(|builder| builder.push(Op::Break(rolled.label)));
            }
            Stage::Unrolled { exit, .. } => exit.leave(result, state),
            Stage::Ready => unreachable!("no iteration is open"),
        }
    }

    /// The result, unless control never comes past the loop.
    pub fn finish(self, state: State<'_, '_>) -> Option<V> {
        match self.stage {
            Stage::Rolled(rolled) => {
                let Rolled { carried, arrays, ambients, result, .. } = *rolled;
                let (result, leaving) = result.or(self.range.map(|_| Default::default()))?;
                let arrays = arrays.after(self.range.is_some());
                restore::<()>(
                    &replaced(carried.iter().map(Carried::read).collect(), arrays),
                    state,
                    &ambients,
                );
                let scalars = result.iter().map(Carried::read).collect();
                Some(from_leaves(replaced(scalars, leaving.iter().map(Leaving::read).collect())))
            }
            Stage::Unrolled { exit, .. } => exit.finish(state),
            Stage::Ready => unreachable!("the loop was never started"),
        }
    }
}

impl Rolled {
    fn start(
        range: Option<[ir::Value; 2]>,
        mut carried: Vec<Carried>,
        mut arrays: LoopArrays,
        ambients: Ambients,
        state: State<'_, '_>,
    ) -> Box<Rolled> {
        arrays.enter();
        for carried in carried.iter_mut().filter(|carried| !carried.is_assumed_fixed) {
            carried.assign(carried.outside);
        }
        count_rolled_loop(1);
        let body = open();
        let index = range
            .map(|[start, end]| build(|builder| builder.index(start, end, ir::Value::int(start.ty(), 1))));
        let at_top: Vec<Leaf> = carried.iter().map(Carried::read).collect();
        for (carried, leaf) in carried.iter_mut().zip(&at_top) {
            if let (Some((_, top)), Leaf::Scalar(word)) = (&mut carried.var, leaf) {
                (*top, carried.changed) = (Some(*word), false);
            }
        }
        restore::<()>(&replaced(at_top, arrays.at_top()), state, &ambients);
        let (label, rest, scope) =
            build(|builder| (builder.kernel.new_label(), builder.kernel.new_label(), builder.mark()));
        let nesting = with(|recorder| recorder.nesting);
        Box::new(Rolled {
            label,
            rest,
            nesting,
            left_arms: with(|recorder| recorder.grid.left_arms()),
            marks: Some([body, scope]),
            index,
            carried,
            arrays,
            ambients,
            result: None,
        })
    }

    fn assign(&mut self, state: State<'_, '_>, goes_round: bool) {
        let parts = snapshot((), state, &self.ambients);
        self.arrays.edge(&parts, goes_round);
        self.carried.iter_mut().zip(parts).for_each(|(carried, leaf)| carried.assign(leaf));
    }

    /// Throws the body away. It gives the state before the loop, and what has been learnt about its arrays.
    fn discard(&mut self) -> (Vec<Carried>, LoopArrays) {
        self.marks.take().into_iter().for_each(|[body, _]| drop(close(body)));
        with(|recorder| recorder.grid.rejoin(self.left_arms));
        count_rolled_loop(-1);
        self.arrays.discard();
        let before: Vec<Leaf> = self.carried.iter().map(|carried| carried.outside).collect();
        let learnt = std::mem::replace(&mut self.arrays, LoopArrays::new(&[]));
        // The shapes of the arrays may have come from a size that was wrongly taken to be fixed.
        let arrays =
            if self.carried.iter().any(Carried::is_stale) { LoopArrays::new(&before) } else { learnt };
        let again = |old: &Carried| Carried {
            is_assumed_fixed: old.is_assumed_fixed && !old.changed,
            ..Carried::new(old.outside)
        };
        (self.carried.iter().map(again).collect(), arrays)
    }

    fn end(&mut self, range: Option<[ir::Value; 2]>, hint: LoopHint) {
        let Some([body, scope]) = self.marks.take() else { return };
        build(|builder| {
            let body = builder.close(scope);
            builder.push(Op::Scope { label: self.rest, body });
        });
        let (label, body) = (self.label, close(body));
        with(|recorder| recorder.grid.rejoin(self.left_arms));
        count_rolled_loop(-1);
        let op = match (self.index, range) {
            (Some(index), Some([start, end])) => {
                Op::For { label, index, start, end, step: ir::Value::int(index.ty, 1), hint, body }
            }
            _ => Op::Loop { label, body },
        };
        build(|builder| builder.push(op));
    }
}

fn count_rolled_loop(change: i32) {
    count_loop(change);
    if context().level == Level::Grid {
        with(|recorder| recorder.grid.loops += change);
    }
}

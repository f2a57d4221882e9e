//! Records `loop`, `while` and `for`.
//!
//! The macro turns a loop into a host loop that runs the body as many times as the recorder asks:
//!
//! ```text
//! let mut looping = Loop::new(unroll);
//! while looping.next(state) { body; looping.again(state); }   // `break` is `looping.leave(..)`
//! looping.finish(state)
//! ```
//!
//! An *unrolled* loop runs its body once for each iteration. A *rolled* loop becomes a loop of the IR, with
//! an IR variable for each scalar of its state. Its body is recorded once, unless the state has an array,
//! which may need several recordings (see `arrays`).

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{self, Label, Level, LoopHint, Op, Temp, Var};

use super::arrays::{ExitArray, LoopArrays, among, replaced};
use super::{Ambients, Join, State, close, count_loop, open, restore, snapshot};
use crate::capture::recorder::{build, context, fail, line, with};
use crate::value::{Leaf, Parts, from_leaves, leaves};

/// One loop whose `break` value has the staged type `V`.
pub struct Loop<V> {
    /// The start and end of the induction variable, for a `for`. In an unrolled loop the start advances.
    range: Option<[ir::Value; 2]>,
    at: ir::Location,
    phase: Phase<V>,
    pub(crate) hint: LoopHint,
}

/// How far the recording of a loop has come.
#[allow(clippy::large_enum_variant)]
enum Phase<V> {
    /// A rolled loop whose body has not been started.
    Ready,
    Rolled(Box<Rolled>),
    /// `exit` is the target of `break`, and `iteration` the target of `continue` in the current iteration.
    Unrolled {
        exit: Join<V>,
        iteration: Option<Join<()>>,
    },
}

/// The current recording of a rolled loop's body.
struct Rolled {
    /// The label that `break` leaves.
    label: Label,
    /// The label of the scope around the body, which `continue` leaves.
    rest: Label,
    /// How many run-time conditions and loops are open at the top of the body.
    nesting: u32,
    /// How many `if` arms had ended in a jump before the loop.
    left_arms: usize,
    /// The starts of the loop's block and of the scope `rest`, until they are closed.
    marks: Option<[Mark; 2]>,
    index: Option<Temp>,
    carried: Vec<CarriedLeaf>,
    arrays: LoopArrays,
    ambients: Ambients,
    /// The leaves and the arrays of the `break` value, once a `break` has been recorded.
    result: Option<(Vec<CarriedLeaf>, Vec<ExitArray>)>,
}

/// One leaf of a loop's state or result. A scalar is carried in an IR variable. Arrays are left to
/// [`LoopArrays`] and [`ExitArray`].
struct CarriedLeaf {
    /// The leaf's value before the loop.
    outside: Leaf,
    /// The IR variable, and its value at the top of the body.
    var: Option<(Var, Option<ir::Value>)>,
    /// Whether the variable has been assigned: before the loop at first, and then within the body.
    changed: bool,
    /// Whether the body is recorded on the assumption that this leaf is loop-invariant.
    is_assumed_invariant: bool,
}

impl CarriedLeaf {
    /// Prepares each leaf of a loop's state.
    ///
    /// A struct may hold a size next to an array that the loop replaces. Reading the size from an IR variable
    /// would stop it from being a launch constant, which allocation needs. So such a size is assumed to be
    /// loop-invariant until a recording of the body changes it.
    fn all(state: &[Leaf]) -> Vec<CarriedLeaf> {
        let has_arrays = !among(state).is_empty();
        let is_size = |leaf: Leaf| {
            matches!(leaf, Leaf::Scalar(word @ ir::Value::Temp(_))
                if word.ty() == ir::Type::U64 && build(|builder| builder.is_launch_constant(word)))
        };
        let part = |&leaf: &Leaf| CarriedLeaf {
            is_assumed_invariant: has_arrays && is_size(leaf),
            ..CarriedLeaf::new(leaf)
        };
        state.iter().map(part).collect()
    }

    fn new(outside: Leaf) -> CarriedLeaf {
        let var = if let Leaf::Scalar(word) = outside {
            Some((build(|builder| builder.var_for(word)), None))
        } else {
            None
        };
        CarriedLeaf { outside, var, changed: false, is_assumed_invariant: false }
    }

    /// Assigns `leaf` to the IR variable, unless it is the value from the top of the body.
    fn assign(&mut self, leaf: Leaf) {
        if let (Leaf::Scalar(word), Some((var, at_top))) = (leaf, self.var)
            && at_top != Some(word)
        {
            build(|builder| builder.push(Op::Set(var, word)));
            self.changed = true;
        }
    }

    /// Returns whether the body has changed a leaf that was assumed to be loop-invariant.
    fn is_stale(&self) -> bool {
        self.is_assumed_invariant && self.changed
    }

    fn read(&self) -> Leaf {
        self.var
            .filter(|_| self.changed)
            .map_or(self.outside, |(var, _)| Leaf::Scalar(build(|builder| builder.get(var))))
    }
}

impl<V: Parts> Loop<V> {
    /// Creates a `loop` or a `while`.
    pub fn new(unroll: bool) -> Self {
        let phase =
            if unroll { Phase::Unrolled { exit: Join::new(), iteration: None } } else { Phase::Ready };
        Loop { range: None, at: line(), phase, hint: LoopHint::None }
    }

    /// Creates a `for` over the half-open range `range[0]..range[1]`.
    pub(crate) fn over(range: [ir::Value; 2], unroll: bool) -> Self {
        if unroll && range.iter().any(|bound| bound.known().is_none()) {
            fail(
                "`#[unroll]` needs a number of iterations that is known at capture; remove it, or loop to a constant",
            );
        }
        let empty = build(|builder| builder.lt(range[0], range[1])) == ir::Value::FALSE;
        Loop { range: Some(if empty { [ir::Value::u64(0); 2] } else { range }), ..Loop::new(unroll || empty) }
    }

    /// Ends the current recording of the body, if any. Returns whether the caller must run the body again.
    pub fn next(&mut self, state: State<'_, '_>) -> bool {
        build(|builder| (builder.at, builder.steps) = (self.at, builder.steps + 1));
        match &mut self.phase {
            Phase::Ready => {
                let ambients = Ambients::here();
                let before = snapshot((), state, &ambients);
                let (carried, arrays) = (CarriedLeaf::all(&before), LoopArrays::new(&before));
                self.phase = Phase::Rolled(Rolled::start(self.range, carried, arrays, ambients, state));
                true
            }
            Phase::Rolled(rolled)
                if rolled.arrays.is_stale || rolled.carried.iter().any(CarriedLeaf::is_stale) =>
            {
                let (carried, arrays) = rolled.discard();
                *rolled = Rolled::start(self.range, carried, arrays, rolled.ambients.clone(), state);
                true
            }
            Phase::Rolled(rolled) => {
                rolled.end(self.range, self.hint);
                false
            }
            Phase::Unrolled { exit, iteration } => {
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

    /// Returns the induction variable of a `for` in the current iteration.
    pub(crate) fn index(&self) -> ir::Value {
        match (&self.phase, self.range) {
            (Phase::Rolled(rolled), _) if let Some(index) = rolled.index => index.into(),
            (_, Some([index, _])) => index,
            _ => unreachable!("only a `for` has an index"),
        }
    }

    /// Records a back edge: a `continue`, or the end of the body.
    pub fn again(&mut self, state: State<'_, '_>) {
        match &mut self.phase {
            Phase::Rolled(rolled) => {
                rolled.assign(state, true);
                // At the end of the body no jump is needed. It is needed under a condition, or if a path has
                // jumped to a label inside the body, since more code may then follow.
                let (nesting, rest) = (rolled.nesting, rolled.rest.0);
                if with(|recorder| {
                    recorder.nesting != nesting || recorder.awaited.iter().any(|label| label.0 > rest)
                }) {
                    build(|builder| builder.push(Op::Break(rolled.rest)));
                }
            }
            Phase::Unrolled { iteration: Some(iteration), .. } => iteration.leave((), state),
            _ => unreachable!("no iteration is open"),
        }
    }

    /// Records a `break` with the value `result`.
    pub fn leave(&mut self, result: V, state: State<'_, '_>) {
        match &mut self.phase {
            Phase::Rolled(rolled) => {
                rolled.assign(state, false);
                let parts = leaves(result);
                let (carried, arrays) = rolled.result.get_or_insert_with(|| {
                    let arrays = among(&parts).iter().map(|_| ExitArray::default()).collect();
                    (parts.iter().copied().map(CarriedLeaf::new).collect(), arrays)
                });
                arrays.iter_mut().zip(among(&parts)).for_each(|(array, id)| array.edge(id));
                carried.iter_mut().zip(parts).for_each(|(carried, leaf)| carried.assign(leaf));
                build(|builder| builder.push(Op::Break(rolled.label)));
            }
            Phase::Unrolled { exit, .. } => exit.leave(result, state),
            Phase::Ready => unreachable!("no iteration is open"),
        }
    }

    /// Sets `state` to the state after the loop. Returns the loop's value, or `None` if the loop never exits.
    pub fn finish(self, state: State<'_, '_>) -> Option<V> {
        match self.phase {
            Phase::Rolled(rolled) => {
                let Rolled { carried, arrays, ambients, result, .. } = *rolled;
                let (result, leaving) = result.or(self.range.map(|_| Default::default()))?;
                let arrays = arrays.after(self.range.is_some());
                restore::<()>(
                    &replaced(carried.iter().map(CarriedLeaf::read).collect(), arrays),
                    state,
                    &ambients,
                );
                let scalars = result.iter().map(CarriedLeaf::read).collect();
                Some(from_leaves(replaced(scalars, leaving.iter().map(ExitArray::read).collect())))
            }
            Phase::Unrolled { exit, .. } => exit.finish(state),
            Phase::Ready => unreachable!("the loop was never started"),
        }
    }
}

impl Rolled {
    /// Initialises the IR variables, opens the body, and sets `state` to the values at the top of the body.
    fn start(
        range: Option<[ir::Value; 2]>,
        mut carried: Vec<CarriedLeaf>,
        mut arrays: LoopArrays,
        ambients: Ambients,
        state: State<'_, '_>,
    ) -> Box<Rolled> {
        arrays.enter();
        for carried in carried.iter_mut().filter(|carried| !carried.is_assumed_invariant) {
            carried.assign(carried.outside);
        }
        count_rolled_loop(1);
        let body = open();
        let index = range
            .map(|[start, end]| build(|builder| builder.index(start, end, ir::Value::int(start.ty(), 1))));
        let at_top: Vec<Leaf> = carried.iter().map(CarriedLeaf::read).collect();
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

    /// Assigns the current state to the loop's IR variables, on an edge out of the body.
    fn assign(&mut self, state: State<'_, '_>, is_back_edge: bool) {
        let parts = snapshot((), state, &self.ambients);
        self.arrays.edge(&parts, is_back_edge);
        self.carried.iter_mut().zip(parts).for_each(|(carried, leaf)| carried.assign(leaf));
    }

    /// Discards a stale recording of the body. Returns the leaves and the arrays to start the next recording
    /// with.
    fn discard(&mut self) -> (Vec<CarriedLeaf>, LoopArrays) {
        self.marks.take().into_iter().for_each(|[body, _]| drop(close(body)));
        with(|recorder| recorder.grid.rejoin(self.left_arms));
        count_rolled_loop(-1);
        self.arrays.discard();
        let before: Vec<Leaf> = self.carried.iter().map(|carried| carried.outside).collect();
        let learnt = std::mem::replace(&mut self.arrays, LoopArrays::new(&[]));
        // If a size was wrongly assumed to be loop-invariant, the arrays' shapes may depend on it, so start
        // afresh.
        let arrays =
            if self.carried.iter().any(CarriedLeaf::is_stale) { LoopArrays::new(&before) } else { learnt };
        let again = |old: &CarriedLeaf| CarriedLeaf {
            is_assumed_invariant: old.is_assumed_invariant && !old.changed,
            ..CarriedLeaf::new(old.outside)
        };
        (self.carried.iter().map(again).collect(), arrays)
    }

    /// Closes the body, and emits the loop.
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

/// Adds `change` to the counts of open loops: 1 on opening a rolled loop, and -1 on closing it.
fn count_rolled_loop(change: i32) {
    count_loop(change);
    if context().level == Level::Grid {
        with(|recorder| recorder.grid.loops += change);
    }
}

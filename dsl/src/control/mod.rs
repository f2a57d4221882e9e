//! Records control flow: `if`, `match`, loops and jumps.
//!
//! A staged value is a list of *leaves*, each an IR scalar or an array handle. Assigning to a local only
//! replaces its leaves on the host, and emits nothing. So where paths merge, the recorder must find out what
//! each path assigned, much as SSA construction does.
//!
//! The macro passes each construct its *state*: a `&mut` to every local that the construct may change. Each
//! path out of the construct is an *edge*, which holds the leaves of the result and of the state. A leaf that
//! is the same on all edges is kept. For a leaf that differs, each edge assigns an IR variable, which takes
//! the place of a phi node:
//!
//! ```text
//! let (mut a, mut b) = (x, y);          if c { ..; v = x + 1 } else { v = x }
//! if c { ..; a += 1; b = y; }      =>   // afterwards `a` is a read of `v`, and `b` is still `y`
//! ```
//!
//! This file also has the control flow that the library's own code uses, such as [`choose`], [`repeat`] and
//! [`par`].

mod ambient;
mod arrays;
mod branch;
mod join;
mod lengths;
mod loops;
mod matching;

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{self, Block, Level, LoopHint, Op, Stmt, Type};

use ambient::Ambients;
pub(crate) use ambient::{Ambient, AmbientRegistry, WeakAmbient, refuse_change, sealed};
pub use branch::Branch;
pub use join::Join;
pub(crate) use join::JumpAssignments;
pub use loops::Loop;

use crate::array::{self, Slice, one_array, statement};
use crate::capture::recorder::{build, context, escape, fail, nest, with, within};
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Leaves, Parts, from_leaves, leaves};

/// The locals that a construct may change.
pub type State<'a, 'b> = &'a mut [&'b mut dyn Leaves];

/// The most iterations that [`repeat`] unrolls.
const MOST_UNROLLED: usize = 32;
/// The most operations that the iterations which [`repeat`] unrolls may take in all.
const UNROLLING_BUDGET: usize = 4096;

/// Returns the leaves of `result`, of the state and of the ambient variables, in that order. Refuses the
/// kernel if a scalar among them is out of scope.
fn snapshot(result: impl Parts, state: State<'_, '_>, ambients: &Ambients) -> Vec<Leaf> {
    let mut all = leaves(result);
    state.iter_mut().for_each(|local| local.visit(&mut |leaf| all.push(*leaf)));
    ambients.visit(&mut |leaf| all.push(*leaf));
    if !build(|builder| {
        all.iter().all(|leaf| !matches!(*leaf, Leaf::Scalar(word) if !builder.is_visible(word)))
    }) {
        escape();
    }
    all
}

/// Writes the leaves from a [`snapshot`] back to the state and the ambient variables, and returns the result.
fn restore<V: Parts>(all: &[Leaf], state: State<'_, '_>, ambients: &Ambients) -> V {
    let mut all = all.iter().copied();
    let result = from_leaves(&mut all);
    state.iter_mut().for_each(|local| local.visit(&mut |leaf| *leaf = all.next().unwrap_or(*leaf)));
    ambients.visit(&mut |leaf| *leaf = all.next().unwrap_or(*leaf));
    result
}

/// Merges the leaves of several edges, whose blocks must be closed already. `first_array` is the number of
/// the first array that the construct may have created.
///
/// Returns the assignments to append to each edge, and a closure that returns the merged leaves. The closure
/// reads IR variables, so call it only after emitting the construct.
fn merge(edges: &[&[Leaf]], first_array: u32) -> (Vec<Block>, impl FnOnce() -> Vec<Leaf> + use<>) {
    enum Merged {
        Scalar(Word),
        Same(Option<u32>),
        Slice(Vec<u32>, [Word; 4]),
    }
    enum Word {
        /// Every edge has this value, and it is in scope.
        Same(ir::Value),
        /// Each edge assigns this variable.
        Assigned(ir::Var),
    }

    let mut assignments = vec![Block::new(); edges.len()];
    let mut scalar = |column: Vec<ir::Value>| {
        build(|builder| {
            if builder.is_visible(column[0]) && column.iter().all(|&word| word == column[0]) {
                return Word::Same(column[0]);
            }
            let var = builder.var_for(column[0]);
            for (block, word) in assignments.iter_mut().zip(column) {
                builder.note_assignment(var, word);
                block.push(Stmt { op: Op::Set(var, word), at: builder.at });
            }
            Word::Assigned(var)
        })
    };
    let mut parts = Vec::new();
    for position in 0..edges[0].len() {
        let column: Vec<Leaf> = edges.iter().map(|edge| edge[position]).collect();
        let ids = arrays::among(&column);
        parts.push(if ids.is_empty() {
            let word = |leaf| if let Leaf::Scalar(word) = leaf { Some(word) } else { None };
            Merged::Scalar(scalar(column.into_iter().filter_map(word).collect()))
        } else if let Some(same) = one_array(&ids)
            && arrays::is_in_scope(same)
            && !array::is_new_on_some(&ids, first_array)
        {
            Merged::Same(same)
        } else {
            let (bases, words) = arrays::on_each_edge(&ids);
            Merged::Slice(
                bases,
                std::array::from_fn(|at| scalar(words.iter().map(|edge| edge[at]).collect())),
            )
        });
    }
    let read = |word: Word| match word {
        Word::Same(value) => value,
        Word::Assigned(var) => build(|builder| builder.get(var)),
    };
    let part = move |part| match part {
        Merged::Scalar(word) => Leaf::Scalar(read(word)),
        Merged::Same(id) => Leaf::Array(id),
        Merged::Slice(bases, words) => Leaf::Array(Slice::from_words(bases, words.map(read)).array()),
    };
    (assignments, move || parts.into_iter().map(part).collect())
}

/// Refuses the kernel because no path reaches the end of a function.
pub fn never_ends() -> ! {
    fail("this never ends; a `loop` in a kernel needs a `break` or a `return` that can be reached")
}

/// Opens an IR block that runs under a run-time condition or in a loop.
fn open() -> Mark {
    nest(1);
    build(|builder| builder.mark())
}

/// Closes the block that [`open`] opened, and returns its statements.
fn close(mark: Mark) -> Block {
    nest(-1);
    build(|builder| builder.close(mark))
}

/// Adds `change` to the count of open constructs that may run their code more than once.
fn count_loop(change: i32) {
    with(|recorder| recorder.effects.loops = recorder.effects.loops.wrapping_add_signed(change));
}

/// Records `f` without a branch, with its memory accesses and checks predicated on `cond`. If `cond` is
/// false, the result is arbitrary but safe to use.
pub(crate) fn predicated<V: Parts>(cond: Exp<bool>, f: impl FnOnce() -> V) -> V {
    if cond.known() == Some(true) {
        return sealed(f);
    }
    let mark = build(|builder| builder.mark());
    let mut result = within(|context| (context.may_defer, context.seals) = (false, context.seals + 1), f);
    build(|builder| {
        let block = builder.close(mark);
        builder.splice(block, cond.word());
    });
    result.__leaves(&mut |leaf| {
        if let Leaf::Array(Some(id)) = leaf {
            *id = array::guarded(*id, cond);
        }
    });
    result
}

/// Records `if cond { then() } else { otherwise() }`.
pub(crate) fn choose<V: Parts>(
    cond: Exp<bool>,
    then: impl FnOnce() -> V,
    otherwise: impl FnOnce() -> V,
) -> V {
    let mut branch = Branch::<V>::new(cond, &mut []);
    if branch.then() {
        branch.edge(then(), &mut []);
    }
    if branch.otherwise(&mut []) {
        branch.edge(otherwise(), &mut []);
    }
    branch.finish(&mut []).expect("both arms reach their ends")
}

/// Records `if cond { f() }`, and returns a result that is arbitrary unless `cond` holds.
///
/// Prefer this to [`predicated`] for a user's closure: it branches around costly code, and records nothing if
/// `cond` is constantly false.
pub(crate) fn provided<V: Parts>(cond: Exp<bool>, f: impl FnOnce() -> V) -> V {
    let mut branch = Branch::<V>::new(cond, &mut []);
    if branch.then() {
        branch.edge(f(), &mut []);
    }
    if branch.otherwise(&mut []) {
        branch.edge_without_result(&mut []);
    }
    branch.finish(&mut []).expect("both arms reach their ends")
}

/// Records `if cond { f() }`.
pub(crate) fn when(cond: Exp<bool>, f: impl FnOnce()) {
    choose(cond, f, || ())
}

/// Records a do-while loop. `step` maps the state to the next state, and to a condition that ends the loop.
pub(crate) fn until<V: Parts>(mut state: V, step: impl FnOnce(V) -> (V, Exp<bool>)) -> V {
    let mut looping = Loop::<()>::new(false);
    looping.next(&mut [&mut state]);
    let done;
    (state, done) = step(state);
    let mark = open();
    looping.leave((), &mut [&mut state]);
    let then = close(mark);
    build(|builder| builder.push(Op::If { cond: done.word(), then, otherwise: Vec::new() }));
    looping.again(&mut [&mut state]);
    looping.next(&mut [&mut state]);
    looping.finish(&mut [&mut state]);
    state
}

/// Records a rolled loop that folds `step` over the indices `start..end`.
pub(crate) fn rolled<V: Parts>(
    start: Exp<usize>,
    end: Exp<usize>,
    hint: LoopHint,
    mut state: V,
    step: impl Fn(Exp<usize>, V) -> V,
) -> V {
    let mut looping = Loop::<()>::over([start.word(), end.word()], false);
    looping.hint = hint;
    while looping.next(&mut [&mut state]) {
        state = step(Exp::new(looping.index()), state);
        looping.again(&mut [&mut state]);
    }
    looping.finish(&mut [&mut state]);
    state
}

/// Folds `step` over the indices `0..count`. A short loop with a constant count is unrolled, which lets small
/// arrays stay in registers.
pub(crate) fn repeat<V: Parts>(count: Exp<usize>, state: V, step: impl Fn(Exp<usize>, V) -> V) -> V {
    repeat_with(count, LoopHint::None, state, step)
}

/// Folds as [`repeat`] does, and gives the loop `hint` if it is not unrolled.
pub(crate) fn repeat_with<V: Parts>(
    count: Exp<usize>,
    hint: LoopHint,
    mut state: V,
    step: impl Fn(Exp<usize>, V) -> V,
) -> V {
    let (mut done, steps) = (0, || build(|builder| builder.steps));
    if let Some(count @ ..=MOST_UNROLLED) = count.known() {
        let before = steps();
        // The first iteration measures the body. If it is too large, the other iterations go in a rolled
        // loop.
        while done < count && (done != 1 || (steps() - before) * count <= UNROLLING_BUDGET) {
            state = step(lit(done), state);
            done += 1;
        }
    }
    rolled(lit(done), count, hint, state, step)
}

/// Records a parallel loop: `item` runs for each index below `len`, in no particular order, each in one
/// thread, warp or block as `level` says. Inside a single thread the loop is sequential. Refuses the kernel
/// if `level` is not otherwise below the current level.
pub(crate) fn par(level: Level, len: Exp<usize>, item: impl Fn(Exp<usize>)) {
    let outer = context().level;
    if (level, outer) == (Level::Thread, Level::Thread) {
        return repeat(len, (), |index, ()| item(index));
    }
    if level >= outer {
        let [inner, outer] = [level, outer].map(|level| format!("{level:?}").to_lowercase());
        fail(format!(
            "this runs once for each {inner}, but it stands in code that one {outer} runs, and code can only step \
             down, from the grid to blocks, warps and threads; move it out, or use a form for a lower level"
        ));
    }
    parallel(level, len, item);
}

/// Emits a `Par` statement at `level`, without checking that against the level of the user's code.
pub(crate) fn parallel(level: Level, len: Exp<usize>, item: impl FnOnce(Exp<usize>)) {
    let (mark, repeats) = (open(), i32::from(len.known().is_none_or(|len| len > 1)));
    count_loop(repeats);
    let index = build(|builder| builder.index(ir::Value::u64(0), len.word(), ir::Value::u64(1)));
    statement(|| {
        within(
            |context| (context.level, context.running) = (level, level),
            || sealed(|| item(Exp::new(index.into()))),
        )
    });
    count_loop(-repeats);
    let body = close(mark);
    build(|builder| builder.push(Op::Par { level, index, len: len.word(), body }));
}

/// Records `f` as SIMT code: all `size` threads of the current warp or block run it together, each with its
/// own rank. The result must be uniform across those threads.
pub(crate) fn lanes<V: Parts>(size: usize, f: impl FnOnce(Exp<usize>) -> V) -> V {
    let mark = open();
    let index = build(|builder| builder.temp(Type::U64));
    let rank = Exp::new(index.into()) % lit(size);
    count_loop(1);
    let result = within(
        |context| (context.level, context.running) = (Level::Thread, Level::Thread),
        || sealed(|| f(rank)),
    );
    count_loop(-1);
    let edge = snapshot(result, &mut [], &Ambients::default());
    let mut body = close(mark);
    let (assignments, merged) = merge(&[&edge], array::count());
    body.extend(assignments.into_iter().flatten());
    build(|builder| builder.push(Op::Lanes { index, body }));
    from_leaves(merged())
}

//! Arrays that differ between control-flow paths, or from one iteration of a loop to the next.
//!
//! IR variables hold only scalars. So such an array is carried as the four words of its [`Slice`]: `which`
//! *base* (underlying array) it lies in, its start, its length, and a guard that says whether it exists. An
//! access goes to every possible base, predicated on `which`. Thus double buffering copies nothing, and
//! barrier insertion sees every buffer that may be touched:
//!
//! ```text
//! for _ in 0..n { step(a, b); (a, b) = (b, a); }   // swaps two `which` variables
//! ```
//!
//! A loop's body must be recorded for all the bases that can reach its top, but only recording the body shows
//! which those are. So the body is recorded repeatedly, to a fixed point. A recording that finds something it
//! did not allow for is *stale*, and is discarded. A loop that changes no array is recorded once.
//!
//! An array that the body creates cannot stay in its own memory, which the next iteration overwrites. On the
//! back edge it is copied to a [`Home`]: a buffer that was allocated before the loop, and that no other array
//! of the state occupies at that moment.
//!
//! A local may have no array before the loop, because it is `None` or not yet assigned. Once a recording
//! shows that it gets one, it starts as an *inert* array, whose guard is false, and is carried like the
//! others. If the array that it gets cannot be kept across the back edge, the local is [`LOST`] at the top of
//! the body. That is an error only if the body reads the local before assigning it.

use std::collections::BTreeSet;

use pitchstone_codegen::ir::{self, Op, Var};

use super::lengths::Length;
use super::{predicated, when};
use crate::array::{self, Home, LOST, Shape, Slice};
use crate::capture::recorder::build;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, select};

/// Returns the arrays among `parts`, in order.
pub(super) fn among(parts: &[Leaf]) -> Vec<Option<u32>> {
    parts.iter().filter_map(|&leaf| if let Leaf::Array(id) = leaf { Some(id) } else { None }).collect()
}

/// Returns `parts` with its arrays replaced by `arrays`, in order.
pub(super) fn replaced(mut parts: Vec<Leaf>, arrays: Vec<Option<u32>>) -> Vec<Leaf> {
    let slots = parts.iter_mut().filter(|leaf| matches!(leaf, Leaf::Array(_)));
    slots.zip(arrays).for_each(|(slot, id)| *slot = Leaf::Array(id));
    parts
}

/// Returns whether the words that describe `array` are all in scope at the current point.
pub(super) fn is_in_scope(array: Option<u32>) -> bool {
    array.is_none_or(|id| id == LOST)
        || Slice::of(array).words().into_iter().all(|word| build(|builder| builder.is_visible(word)))
}

/// Describes the arrays that meet at a merge point. Returns all their bases, and the four words of each
/// edge's array. An edge without an array gets a false guard.
pub(super) fn on_each_edge(arrays: &[Option<u32>]) -> (Vec<u32>, Vec<[ir::Value; 4]>) {
    let slices: Vec<Option<Slice>> = arrays.iter().map(|id| id.is_some().then(|| Slice::of(*id))).collect();
    let words: Vec<_> = slices.iter().map(|slice| slice.as_ref().map(Slice::outer_words)).collect();
    let or_zero = |word: ir::Value| match build(|builder| builder.is_visible(word)) {
        true => word,
        false => ir::Value::int(word.ty(), 0),
    };
    let [which, start, len, _] = words.iter().flatten().next().expect("some edge has an array").map(or_zero);
    let bases = slices.iter().flatten().flat_map(|slice| slice.bases.iter().copied()).collect();
    (bases, words.into_iter().map(|words| words.unwrap_or([which, start, len, ir::Value::FALSE])).collect())
}

fn set(var: Var, word: ir::Value) {
    build(|builder| builder.push(Op::Set(var, word)));
}

/// An array that is carried only on a loop's exit edges: a part of the loop's result, or a local that is lost
/// at the top of the body.
#[derive(Default)]
pub(super) struct ExitArray {
    /// The IR variables for the slice's four words, created at the first exit.
    vars: Option<[Var; 4]>,
    /// The array on each exit edge that has one.
    edges: Vec<(u32, Slice)>,
    /// Whether some exit edge has no array, or a lost one.
    has_gap: bool,
    /// Whether some exit edge has a lost array.
    is_lost: bool,
}

impl ExitArray {
    /// Records an exit edge on which the array is `id`.
    pub fn edge(&mut self, id: Option<u32>) {
        self.is_lost |= id == Some(LOST);
        let edge = id.filter(|&id| id != LOST).map(|id| (id, Slice::of(Some(id))));
        let inert = [ir::Value::u32(0), ir::Value::u64(0), ir::Value::u64(0), ir::Value::FALSE];
        let words = edge.as_ref().map_or(inert, |(_, slice)| slice.words());
        let vars = self.vars.get_or_insert_with(|| words.map(|word| build(|builder| builder.var_for(word))));
        vars.iter().zip(words).for_each(|(&var, word)| set(var, word));
        self.has_gap |= edge.is_none();
        self.edges.extend(edge);
    }

    /// Returns the array after the loop. A word that is the same on every exit edge is used directly, so that
    /// it can stay a launch constant.
    pub fn read(&self) -> Option<u32> {
        if self.is_lost {
            return Some(LOST);
        }
        let (vars, edges) = (self.vars?, self.edges.iter().filter(|(id, _)| !array::is_discarded(*id)));
        let (first, slice) = edges.clone().next()?;
        let is_visible = |word| build(|builder| builder.is_visible(word));
        if !self.has_gap
            && edges.clone().all(|(id, _)| id == first)
            && slice.words().into_iter().all(is_visible)
        {
            return Some(*first);
        }
        let word = |at: usize| {
            let word = slice.outer_words()[at];
            let is_common =
                is_visible(word) && edges.clone().all(|(_, other)| other.outer_words()[at] == word);
            let is_guard = at == 3;
            if is_common && !(is_guard && self.has_gap) {
                word
            } else {
                build(|builder| builder.get(vars[at]))
            }
        };
        let bases = edges.clone().flat_map(|(_, slice)| slice.bases.iter().copied());
        Slice::from_words(bases, std::array::from_fn(word)).array()
    }
}

/// The position of the length among a slice's words.
const LEN: usize = 2;

/// One array of a loop's state, and what the recordings of the body have shown about it.
#[derive(Default)]
struct CarriedArray {
    /// The array before the loop.
    before: Option<u32>,
    /// The bases that the array may have at the top of the body.
    bases: BTreeSet<u32>,
    /// Which of the slice's four words the body changes.
    changes: [bool; 4],
    length: Length,
    /// The array on entry to the loop: `before`, or a copy of it in a [`Home`].
    entering: Option<u32>,
    /// The array at the top of the body.
    at_top: Option<u32>,
    /// The IR variable for each word that changes.
    vars: [Option<Var>; 4],
    /// The bases that the array may have on the loop's exit edges.
    last_bases: BTreeSet<u32>,
    /// The first array that the body assigned, if the local has none before the loop.
    first_seen: Option<u32>,
    /// Set if the array is lost at the top of the body. The other fields are then unused.
    lost: Option<ExitArray>,
}

impl CarriedArray {
    /// Returns the array that the IR variables describe at the current point. It may also lie in
    /// `more_bases`.
    fn read(&self, more_bases: &BTreeSet<u32>) -> Option<u32> {
        if self.changes == [false; 4] {
            return self.entering;
        }
        let words = Slice::of(self.entering).words();
        let word = |at: usize| self.vars[at].map_or(words[at], |var| build(|builder| builder.get(var)));
        let now: [ir::Value; 4] = std::array::from_fn(word);
        if self.changes[LEN] {
            self.length.read(now[LEN]);
        }
        Slice::from_words(self.bases.union(more_bases).copied(), now).array().or(self.entering)
    }

    fn lost() -> CarriedArray {
        CarriedArray { lost: Some(ExitArray::default()), ..CarriedArray::default() }
    }
}

/// The arrays of a rolled loop's state, and what the recordings of its body have shown so far.
pub(super) struct LoopArrays {
    arrays: Vec<CarriedArray>,
    /// The buffers that outlive an iteration, each with the positions of the arrays that it was allocated
    /// for.
    homes: Vec<(Home, Vec<usize>)>,
    /// The buffers to allocate before the next recording, in the same form.
    wanted: Vec<(Shape, Vec<usize>)>,
    /// The number of the first array that the current recording of the body created.
    first_inner: u32,
    /// Whether the current recording has found something that it did not allow for, and so must be repeated.
    pub is_stale: bool,
}

impl LoopArrays {
    pub fn new(state: &[Leaf]) -> LoopArrays {
        let carried = |before| match before {
            Some(LOST) => CarriedArray::lost(),
            _ => CarriedArray { before, ..CarriedArray::default() },
        };
        let arrays = among(state).into_iter().map(carried).collect();
        LoopArrays { arrays, homes: Vec::new(), wanted: Vec::new(), first_inner: 0, is_stale: false }
    }

    /// Starts a recording: emits the code before the loop, which allocates buffers and initialises the IR
    /// variables.
    pub fn enter(&mut self) {
        let has_new_homes = !self.wanted.is_empty();
        for (shape, users) in std::mem::take(&mut self.wanted) {
            self.homes.push((Home::new(shape), users));
        }
        for array in self.arrays.iter_mut().filter(|array| array.before.is_none()) {
            match array.first_seen.map(array::inert) {
                Some(None) => *array = CarriedArray::lost(),
                inert => array.before = inert.flatten(),
            }
        }
        for (position, array) in
            self.arrays.iter_mut().enumerate().filter(|(_, array)| array.before.is_some())
        {
            if has_new_homes {
                // An array that is copied to its buffer before the loop has one base fewer, so forget the
                // bases found so far.
                let CarriedArray { before, entering, first_seen, .. } = *array;
                *array = CarriedArray { before, entering, first_seen, ..CarriedArray::default() };
                let own = self.homes.iter().find(|(_, users)| users[0] == position);
                if array.entering == array.before
                    && let Some((home, _)) = own
                {
                    array.entering = copied_to_home(array.before, home);
                }
            }
            array.entering = array.entering.or(array.before);
            let slice = Slice::of(array.entering);
            array.bases.extend(slice.bases.iter());
            array.length.enter(slice.len.word());
            for (at, word) in slice.words().into_iter().enumerate().filter(|&(at, _)| array.changes[at]) {
                set(*array.vars[at].insert(build(|builder| builder.var_for(word))), word);
            }
        }
        (self.first_inner, self.is_stale) = (array::count(), false);
    }

    /// Returns the arrays at the top of the body.
    pub fn at_top(&mut self) -> Vec<Option<u32>> {
        let at_top = |array: &mut CarriedArray| {
            array.last_bases.clear();
            if array.lost.is_some() {
                *array = CarriedArray::lost();
                return Some(LOST);
            }
            array.at_top = array.read(&BTreeSet::new());
            array.at_top
        };
        self.arrays.iter_mut().map(at_top).collect()
    }

    /// Returns the arrays after the loop. `ends_at_top` is true for a `for`, which also exits from its
    /// header.
    pub fn after(&self, ends_at_top: bool) -> Vec<Option<u32>> {
        let after = |array: &CarriedArray| match &array.lost {
            Some(_) if ends_at_top => Some(LOST),
            Some(leaving) => leaving.read(),
            None => {
                let after = array.read(&array.last_bases);
                if array.changes[LEN] {
                    array
                        .length
                        .expect([array.entering, array.at_top, after].map(|id| Slice::of(id).len.word()));
                }
                after
            }
        };
        self.arrays.iter().map(after).collect()
    }

    /// Discards the arrays that a stale recording created.
    pub fn discard(&self) {
        array::discard_from(self.first_inner);
    }

    /// Records an edge out of the body with this `state`: a back edge, or else an exit from the loop.
    pub fn edge(&mut self, state: &[Leaf], is_back_edge: bool) {
        let mut slices = Vec::new();
        for (array, id) in self.arrays.iter_mut().zip(among(state)) {
            let can_be_carried = |&base: &u32| base < self.first_inner || Shape::of(base).is_some();
            if let Some(leaving) = &mut array.lost {
                if !is_back_edge {
                    leaving.edge(id);
                }
            } else if id.is_some() && (array.before.is_none() || array.first_seen.is_some()) {
                if id == Some(LOST) || is_back_edge && !Slice::of(id).bases.iter().all(can_be_carried) {
                    (*array, self.is_stale) = (CarriedArray::lost(), true);
                } else if array.first_seen.is_none() {
                    (array.first_seen, self.is_stale) = (id, true);
                }
            }
            slices.push(array.at_top.map(|at_top| Slice::of(id.or(Some(at_top)))));
        }
        if is_back_edge {
            self.copy_to_homes(&mut slices);
        }
        for (array, slice) in self.arrays.iter_mut().zip(slices) {
            let Some(slice) = slice else { continue };
            let words = slice.words().into_iter().zip(Slice::of(array.at_top).words()).enumerate();
            for (at, (word, _)) in words.filter(|(_, (word, at_top))| word != at_top) {
                self.is_stale |= at == LEN && !array.length.edge(word, is_back_edge);
                match array.vars[at] {
                    Some(var) => set(var, word),
                    None => (array.changes[at], self.is_stale) = (true, true),
                }
            }
            for &base in slice.bases.iter() {
                match is_back_edge {
                    true => self.is_stale |= array.bases.insert(base),
                    false => _ = array.last_bases.insert(base),
                }
            }
        }
    }

    /// On a back edge, copies each base that the body created to a buffer that outlives the iteration, and
    /// points `slices` at the copies. If no such buffer is free, requests one and marks the recording stale.
    fn copy_to_homes(&mut self, slices: &mut [Option<Slice>]) {
        let all = slices.iter().flatten().flat_map(|slice| slice.bases.iter().copied());
        let inner: BTreeSet<u32> = all.filter(|&base| base >= self.first_inner).collect();
        let mut leaving = Vec::new();
        for base in inner {
            let shape = Shape::of(base).unwrap_or_else(|| array::refuse_lost());
            let held = slices.iter().flatten().fold(lit(false), |any, slice| any | slice.is_in(base));
            // A view that reads one of these buffers is copied to a temporary first, before any of them is
            // overwritten.
            let source = self.homes.iter().any(|(home, _)| shape.reads(home)).then(|| {
                let copy = Home::new(shape.clone());
                predicated(held, || copy.fill(base));
                copy.base
            });
            leaving.push((base, source.unwrap_or(base), shape, held));
        }
        for (base, source, shape, held) in leaving {
            let has_base = |at: &usize| slices[*at].as_ref().is_some_and(|slice| slice.bases.contains(&base));
            let users: Vec<usize> = (0..slices.len()).filter(has_base).collect();
            let choices = self.free_home(&shape, slices, &users);
            for &(is_chosen, home) in &choices {
                when(held & is_chosen, || home.fill(source));
            }
            let homes: Vec<_> = choices.iter().map(|&(is_chosen, home)| (is_chosen, home.base)).collect();
            let which = homes.iter().rev().map(|&(cond, base)| (cond, lit(base)));
            let which = which.reduce(|(_, later), (cond, base)| (cond, select(cond, base, later)));
            for slice in slices.iter_mut().flatten().filter(|slice| slice.bases.contains(&base)) {
                let mut words = slice.words();
                words[0] =
                    which.map_or(slice.which, |which| select(slice.is_in(base), which.1, slice.which)).word();
                let others = slice.bases.iter().copied().filter(|&other| other != base);
                *slice = Slice::from_words(others.chain(homes.iter().map(|home| home.1)), words);
            }
            if homes.is_empty() {
                self.is_stale = true;
                if !self.wanted.iter().any(|(other, theirs)| other.matches(&shape) && *theirs == users) {
                    self.wanted.push((shape, users));
                }
            }
        }
    }

    /// Chooses the buffer to copy a base to, given the positions `users` of the slices that lie in that base.
    /// Returns the possible buffers, each with the run-time condition under which it is chosen, or none if
    /// another must be allocated.
    fn free_home(&self, shape: &Shape, slices: &[Option<Slice>], users: &[usize]) -> Vec<(Exp<bool>, &Home)> {
        let mut homes: Vec<_> = self.homes.iter().filter(|(home, _)| home.shape.matches(shape)).collect();
        homes.sort_by_key(|(_, theirs)| theirs != users);
        let homes: Vec<&Home> = homes.into_iter().map(|(home, _)| home).collect();
        // A sole user occupies no buffer whenever the copy happens, since it then lies in the base.
        let others: Vec<&Slice> = (0..slices.len())
            .filter(|&at| users != [at])
            .filter_map(|at| slices[at].as_ref())
            .filter(|slice| homes.iter().any(|home| slice.bases.contains(&home.base)))
            .collect();
        if let Some(home) =
            homes.iter().find(|home| others.iter().all(|slice| !slice.bases.contains(&home.base)))
        {
            return vec![(lit(true), home)];
        } else if homes.len() <= others.len() {
            return Vec::new();
        }
        // There are more buffers than arrays that can occupy them, so at run time one is free. Take the
        // first.
        let mut is_open = lit(true);
        let first_free = |home| {
            let home: &Home = home;
            let is_taken = others.iter().fold(lit(false), |any, slice| any | slice.is_in(home.base));
            let is_chosen = is_open & !is_taken;
            is_open &= is_taken;
            (is_chosen, home)
        };
        homes.into_iter().map(first_free).collect()
    }
}

/// Copies `array` to `home` and returns the copy, so that the loop reads from one base only. Returns `array`
/// itself if the copy could be observed, or does not fit.
fn copied_to_home(array: Option<u32>, home: &Home) -> Option<u32> {
    let slice = Slice::of(array);
    match slice.bases[..] {
        [base]
            if !home.shape.is_mutable()
                && Shape::of(base).is_some_and(|shape| shape.matches(&home.shape)) =>
        {
            predicated(slice.guard, || home.fill(base));
            Slice::from_words([home.base], slice.words()).array()
        }
        _ => array,
    }
}

//! `m[i][j]` on a `Mutable` of arrays, which must touch only the words that it names.
//!
//! Indexing gives a copy of the whole element, and another index then chooses among the copy's parts. But other
//! threads may be using the parts that are not chosen. So the steps of one place share a [`Trail`], which says
//! where in memory each word of the copy lives. A later index reads and writes those places directly, each under
//! the condition that it is the chosen one. Nothing then uses the loads of the whole element, so they are dropped.

use std::cell::RefCell;

use pitchstone_codegen::ir::{self, Place};
use rustc_hash::FxHashMap;

use super::index::Slot;
use crate::capture::recorder::build;
use crate::value::number::{Exp, lit};
use crate::value::{Value, map_words, words};

/// The places where a word may live, each with its condition. At most one of the conditions holds.
type Homes = Vec<(Exp<bool>, Place)>;

/// The words of one place expression that came from a `Mutable`.
#[derive(Default)]
pub struct Trail(RefCell<FxHashMap<ir::Value, Homes>>);

impl Trail {
    /// Notes that the words of `element` were loaded from `places`, if `guard` holds.
    pub(crate) fn start(&self, element: impl Value, places: impl Iterator<Item = Place>, guard: Exp<bool>) {
        for (word, place) in words(element).into_iter().zip(places) {
            self.0.borrow_mut().entry(word).or_default().push((guard, place));
        }
    }

    /// `array[index]` as a place in memory, unless the array is not from there or the index is known.
    pub(super) fn follow<V: Value>(&self, array: &[V], index: Exp<usize>) -> Option<Slot<'static, V>> {
        if index.known().is_some() || self.0.borrow().is_empty() {
            return None;
        }
        let mut homes = vec![Homes::new(); words(*array.first()?).len()];
        for (position, &element) in array.iter().enumerate() {
            let chosen = index.equals(lit(position));
            for (homes, word) in homes.iter_mut().zip(words(element)) {
                homes.extend(
                    self.0.borrow().get(&word)?.iter().map(|&(guard, place)| (guard & chosen, place)),
                );
            }
        }
        let mut next = homes.iter();
        let old = map_words(array[0], |like| load(like.ty(), next.next().expect("each word has its homes")));
        self.0.borrow_mut().extend(words(old).into_iter().zip(homes.clone()));
        Some(Slot::new(old, move |new| {
            for ((old, new), homes) in words(old).into_iter().zip(words(new)).zip(&homes) {
                for &(guard, place) in homes.iter().filter(|_| new != old) {
                    build(|builder| builder.store(place, new, guard.word()));
                }
            }
        }))
    }
}

fn load(ty: ir::Type, homes: &Homes) -> ir::Value {
    build(|builder| {
        homes.iter().fold(ir::Value::int(ty, 0), |others, &(guard, place)| {
            let word = builder.load(ty, place, guard.word());
            builder.select(guard.word(), word, others)
        })
    })
}

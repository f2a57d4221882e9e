//! Makes `m[i][j]` on a `Mutable` of arrays touch only the words that it names.
//!
//! Indexing returns a copy of the whole element `m[i]`, and `[j]` then selects within the copy. But other
//! threads may be using the rest of the element, so loading or storing all of it would be a data race. The
//! indices of one place expression therefore share a [`Trail`], which records the address of each word of the
//! copy:
//!
//! ```text
//! m[i][j] = x   =>   let trail = Trail::default();
//!                    (*m.__slot(i, &trail)).__set(j, x, &trail)
//! ```
//!
//! The second index loads and stores those addresses directly, each predicated on being the one that `j`
//! selects. The loads of the whole element are then unused, and dead code elimination removes them. No
//! question is put to rustc here: the trail is filled in at capture.

use std::cell::RefCell;

use pitchstone_codegen::ir::{self, Place};
use rustc_hash::FxHashMap;

use super::index::Slot;
use crate::capture::recorder::build;
use crate::value::number::{Exp, lit};
use crate::value::{Value, map_words, words};

/// The addresses that a word may have been loaded from, each with its condition. At most one of the
/// conditions holds.
type Addresses = Vec<(Exp<bool>, Place)>;

/// The addresses of the words that one place expression has loaded from a `Mutable`.
#[derive(Default)]
pub struct Trail(RefCell<FxHashMap<ir::Value, Addresses>>);

impl Trail {
    /// Notes that the words of `element` were loaded from `places`, under the predicate `guard`.
    pub(crate) fn start(&self, element: impl Value, places: impl Iterator<Item = Place>, guard: Exp<bool>) {
        for (word, place) in words(element).into_iter().zip(places) {
            self.0.borrow_mut().entry(word).or_default().push((guard, place));
        }
    }

    /// Returns a slot that accesses `array[index]` directly in memory. Returns `None` if the array was not
    /// loaded from a `Mutable`, or if the index is a constant.
    pub(super) fn follow<V: Value>(&self, array: &[V], index: Exp<usize>) -> Option<Slot<'static, V>> {
        if index.known().is_some() || self.0.borrow().is_empty() {
            return None;
        }
        let mut addresses = vec![Addresses::new(); words(*array.first()?).len()];
        for (position, &element) in array.iter().enumerate() {
            let chosen = index.equals(lit(position));
            for (addresses, word) in addresses.iter_mut().zip(words(element)) {
                addresses.extend(
                    self.0.borrow().get(&word)?.iter().map(|&(guard, place)| (guard & chosen, place)),
                );
            }
        }
        let mut next = addresses.iter();
        let old =
            map_words(array[0], |like| load(like.ty(), next.next().expect("each word has its addresses")));
        self.0.borrow_mut().extend(words(old).into_iter().zip(addresses.clone()));
        Some(Slot::new(old, move |new| {
            for ((old, new), addresses) in words(old).into_iter().zip(words(new)).zip(&addresses) {
                for &(guard, place) in addresses.iter().filter(|_| new != old) {
                    build(|builder| builder.store(place, new, guard.word()));
                }
            }
        }))
    }
}

/// Records a predicated load from each address, and returns the word whose condition holds.
fn load(ty: ir::Type, addresses: &Addresses) -> ir::Value {
    build(|builder| {
        addresses.iter().fold(ir::Value::int(ty, 0), |others, &(guard, place)| {
            let word = builder.load(ty, place, guard.word());
            builder.select(guard.word(), word, others)
        })
    })
}

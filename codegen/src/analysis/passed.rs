//! The checks that are known to have passed, so that the accesses which they guard need no guard.
//!
//! A check in a short `if` is recorded as `!cond || ok`, and its access is guarded by `cond && ok`. Once the check is known
//! to hold, the guard is just `cond`.

use rustc_hash::FxHashMap;

use super::facts::{Literal, comparison, literals};
use crate::builder::Builder;
use crate::ir::{Binary, Op, Value};

/// A literal in one form for all ways of writing it.
type Key = (Binary, Value, Value);

fn key(b: &Builder, literal: Literal) -> Key {
    comparison(b, literal).unwrap_or((Binary::Eq, literal.0, Value::Const(literal.1.into())))
}

#[derive(Default)]
pub(crate) struct Passed {
    /// For each conclusion, the sets of premises under which it holds.
    premises: FxHashMap<Key, Vec<Vec<Key>>>,
    log: Vec<Key>,
}

/// The condition of a check, as the premises under which it runs and what it then asserts.
pub(crate) fn implication(b: &mut Builder, ok: Value) -> (Vec<Literal>, Value) {
    let mut premises = literals(b, ok, false);
    let conclusion = match premises.pop() {
        Some((negated, true)) => b.not(negated),
        Some((asserted, false)) => asserted,
        None => Value::FALSE,
    };
    (premises, conclusion)
}

impl Passed {
    /// How much has been noted, for [`Passed::forget_since`].
    pub fn count(&self) -> usize {
        self.log.len()
    }

    pub fn forget_since(&mut self, count: usize) {
        self.log.drain(count..).for_each(|key| drop(self.premises.entry(key).or_default().pop()));
    }

    /// From here to the end of the current block, `ok` is true.
    pub fn note(&mut self, b: &mut Builder, ok: Value) {
        let (premises, conclusion) = implication(b, ok);
        let premises: Vec<Key> = premises.into_iter().map(|literal| key(b, literal)).collect();
        for literal in literals(b, conclusion, true) {
            self.premises.entry(key(b, literal)).or_default().push(premises.clone());
            self.log.push(key(b, literal));
            if premises.is_empty() {
                b.assume(literal.0, Value::Const(literal.1.into()));
            }
        }
    }

    /// `literals` without those that follow from the others.
    pub fn needed(&self, b: &Builder, mut literals: Vec<Literal>) -> Vec<Literal> {
        for at in (0..literals.len()).rev() {
            let literal = literals.remove(at);
            let holds = |premise: &Key| literals.iter().any(|&other| key(b, other) == *premise);
            let mut known = self.premises.get(&key(b, literal)).into_iter().flatten().rev().take(8);
            if !known.any(|premises| premises.iter().all(holds)) {
                literals.insert(at, literal);
            }
        }
        literals
    }

    /// Drops from the guard of an operation what the checks have settled.
    pub fn unguard(&self, b: &mut Builder, op: &mut Op) {
        let Some(guard) = op.guard_mut() else { return };
        let all = literals(b, *guard, true);
        let needed = self.needed(b, all.clone());
        if needed.len() < all.len() {
            *guard = needed.into_iter().fold(Value::TRUE, |so_far, (part, holds)| {
                let part = if holds { part } else { b.not(part) };
                b.and(so_far, part)
            });
        }
    }
}

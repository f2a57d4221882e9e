//! Tracks the checks that are known to have passed, and removes the guards that they make redundant.
//!
//! The recorder if-converts a short `if`. A check inside it becomes the implication `!cond || ok`, and the
//! access that it protects gets the guard `cond && ok`. Once the check is known to pass, `cond` implies `ok`,
//! so the guard can be just `cond`:
//!
//! ```text
//! // before                          // after
//! %1: bool = or %not_cond, %ok       %x: u32 = load @xs[%i] if %cond
//! check %1 else site0(%len, %i)
//! %2: bool = and %cond, %ok
//! %x: u32 = load @xs[%i] if %2
//! ```
//!
//! # Soundness
//!
//! A failed check does not normally stop a thread, so a check that has merely been executed tells nothing. A
//! pass may call [`PassedChecks::note`] only for a check that it has proved, has hoisted into a test that
//! guards this code, or has followed by an exit on failure.

use rustc_hash::FxHashMap;

use super::facts::{Literal, comparison, literals};
use crate::builder::Builder;
use crate::ir::{Binary, Op, Value};

/// A literal in a normal form, so that `a < b` and `!(b <= a)` are equal.
type Key = (Binary, Value, Value);

fn key(b: &Builder, literal: Literal) -> Key {
    comparison(b, literal).unwrap_or((Binary::Eq, literal.0, Value::Const(literal.1.into())))
}

/// A stack of implications that are known to hold.
#[derive(Default)]
pub(crate) struct PassedChecks {
    /// For each conclusion, the sets of premises that each imply it.
    premises: FxHashMap<Key, Vec<Vec<Key>>>,
    /// The conclusions in the order of their addition, for undoing.
    log: Vec<Key>,
}

/// Splits a check's condition `!p1 || !p2 || .. || conclusion` into the premises and the conclusion.
pub(crate) fn implication(b: &mut Builder, ok: Value) -> (Vec<Literal>, Value) {
    let mut premises = literals(b, ok, false);
    let conclusion = match premises.pop() {
        Some((negated, true)) => b.not(negated),
        Some((asserted, false)) => asserted,
        None => Value::FALSE,
    };
    (premises, conclusion)
}

impl PassedChecks {
    /// Returns the number of implications, as a checkpoint for [`PassedChecks::forget_since`].
    pub fn count(&self) -> usize {
        self.log.len()
    }

    /// Removes the implications that were added since [`PassedChecks::count`] returned `count`.
    pub fn forget_since(&mut self, count: usize) {
        self.log.drain(count..).for_each(|key| drop(self.premises.entry(key).or_default().pop()));
    }

    /// Records that a check's condition `ok` is true from here to the end of the current block.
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

    /// Returns `literals` without each one that the others imply, given the checks that have passed.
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

    /// Removes from the guard of `op` each conjunct that the passed checks make redundant.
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

//! Shrinking a failing input. Elements are removed from all arrays at once, so that their lengths stay equal.
//!
//! Every attempt costs a launch. So, as in delta debugging, whole ranges are removed or zeroed before any
//! single number is reduced.

use std::ops::Range;

use super::cases::Lengths;
use super::values::{RawArg, Role};

/// The most non-zero scalars of one argument that are reduced one by one.
const MAX_SIMPLIFIED: usize = 32;

/// A range of a given length is removed at up to this many evenly spaced positions, besides the start.
const MAX_POSITIONS: usize = 8;

/// The state of shrinking.
struct Shrinker<'a> {
    /// The smallest input that is known to fail.
    input: Vec<RawArg>,
    fails: &'a mut dyn FnMut(&[RawArg]) -> bool,
}

/// Calls `fails` on ever smaller inputs. The last input for which it returns true is the smallest.
pub fn shrink(input: &[RawArg], lengths: &Lengths, fails: &mut dyn FnMut(&[RawArg]) -> bool) {
    let mut shrinker = Shrinker { input: input.to_vec(), fails };
    loop {
        while shrinker.shorten(lengths) {}
        for arg in 0..input.len() {
            shrinker.simplify(arg);
        }
        // With smaller numbers, a shorter input may fail too.
        if !shrinker.shorten(lengths) {
            break;
        }
    }
}

impl Shrinker<'_> {
    /// Applies `change`, and keeps it if the input still fails. Returns whether it was kept.
    fn attempt(&mut self, change: impl FnOnce(&mut [RawArg])) -> bool {
        let mut changed = self.input.clone();
        change(&mut changed);
        let is_same =
            changed.iter().zip(&self.input).all(|(new, old)| new.len == old.len && new.bits == old.bits);
        let fails = is_same || (self.fails)(&changed);
        if fails {
            self.input = changed;
        }
        fails
    }

    /// Removes the longest range of elements that it can, and returns whether it found one.
    fn shorten(&mut self, lengths: &Lengths) -> bool {
        let Some(len) = self.input.iter().find(|it| it.role == Role::Array).map(|array| array.len) else {
            return false;
        };
        lengths.below(len).into_iter().any(|kept| {
            let positions = kept.div_ceil(len - kept).clamp(1, MAX_POSITIONS);
            let mut starts: Vec<usize> =
                (0..=positions).rev().map(|position| kept * position / positions).collect();
            starts.dedup();
            starts.into_iter().any(|start| self.attempt(|input| remove(input, start..start + len - kept)))
        })
    }

    /// Zeroes as many scalars of argument `arg` as it can, and moves each of the others towards zero by
    /// binary search.
    fn simplify(&mut self, arg: usize) {
        let mut needed = Vec::new();
        self.clear(arg, 0..self.input[arg].bits.len(), &mut needed);
        for at in needed {
            let RawArg { fields, bits, .. } = &self.input[arg];
            let (field, start) = (fields[at % fields.len()].clone(), bits[at]);
            let mut set = |number: i128| self.attempt(|input| input[arg].bits[at] = field.nearest(number));
            let mut failing = field.whole_part(start);
            if set(1) || set(-1) || !set(failing) {
                continue;
            }
            let mut passing = 0;
            while passing + (failing - passing) / 2 != passing {
                let middle = passing + (failing - passing) / 2;
                *(if set(middle) { &mut failing } else { &mut passing }) = middle;
            }
        }
    }

    /// Zeroes as many of the given scalars as it can, by bisection, and adds to `needed` those that the
    /// failure depends on.
    fn clear(&mut self, arg: usize, scalars: Range<usize>, needed: &mut Vec<usize>) {
        let zero = |input: &mut [RawArg]| {
            let RawArg { fields, bits, .. } = &mut input[arg];
            scalars.clone().for_each(|at| bits[at] = fields[at % fields.len()].nearest(0));
        };
        if needed.len() == MAX_SIMPLIFIED || self.attempt(zero) {
            return;
        }
        if scalars.len() == 1 {
            return needed.push(scalars.start);
        }
        let middle = scalars.start.midpoint(scalars.end);
        self.clear(arg, scalars.start..middle, needed);
        self.clear(arg, middle..scalars.end, needed);
    }
}

/// Removes a range of elements from every array, and keeps sizes within the new length.
fn remove(input: &mut [RawArg], elements: Range<usize>) {
    let len = input.iter().find(|it| it.role == Role::Array).map_or(0, |array| array.len - elements.len());
    for raw_arg in input {
        let width = raw_arg.fields.len();
        match raw_arg.role {
            Role::Array => {
                raw_arg.bits.drain(elements.start * width..elements.end * width);
                raw_arg.len = len;
            }
            Role::Size => raw_arg.bits[0] = raw_arg.bits[0].min(len as u64),
            Role::Value => {}
        }
    }
}

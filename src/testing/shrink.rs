//! Making a failing input smaller. Elements go from all arrays at once, so their lengths stay equal.
//!
//! Every try is a launch, so whole stretches are removed or zeroed before any one number is looked at.

use std::ops::Range;

use super::cases::Lengths;
use super::values::{Column, Role};

/// Only this many numbers that matter are made smaller one by one.
const MOST_SIMPLIFIED: usize = 32;

/// How many places are tried for a stretch to remove.
const PLACES: usize = 8;

/// The smallest input that is known to fail.
struct Shrinker<'a> {
    input: Vec<Column>,
    fails: &'a mut dyn FnMut(&[Column]) -> bool,
}

/// Tries ever smaller inputs. The last for which `fails` holds is the smallest.
pub fn shrink(input: &[Column], lengths: &Lengths, fails: &mut dyn FnMut(&[Column]) -> bool) {
    let mut shrinker = Shrinker { input: input.to_vec(), fails };
    loop {
        while shrinker.shorten(lengths) {}
        for column in 0..input.len() {
            shrinker.simplify(column);
        }
        // With smaller numbers, a shorter input may fail too.
        if !shrinker.shorten(lengths) {
            break;
        }
    }
}

impl Shrinker<'_> {
    /// Keeps a change if the input still fails.
    fn attempt(&mut self, change: impl FnOnce(&mut [Column])) -> bool {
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

    /// Removes one stretch, as long as it can be.
    fn shorten(&mut self, lengths: &Lengths) -> bool {
        let Some(len) = self.input.iter().find(|it| it.role == Role::Array).map(|array| array.len) else {
            return false;
        };
        lengths.below(len).into_iter().any(|kept| {
            let places = kept.div_ceil(len - kept).clamp(1, PLACES);
            let mut starts: Vec<usize> = (0..=places).rev().map(|place| kept * place / places).collect();
            starts.dedup();
            starts.into_iter().any(|start| self.attempt(|input| remove(input, start..start + len - kept)))
        })
    }

    fn simplify(&mut self, column: usize) {
        let mut needed = Vec::new();
        self.clear(column, 0..self.input[column].bits.len(), &mut needed);
        for at in needed {
            let Column { fields, bits, .. } = &self.input[column];
            let (field, start) = (fields[at % fields.len()].clone(), bits[at]);
            let mut set = |number: i128| self.attempt(|input| input[column].bits[at] = field.nearest(number));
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

    /// Zeroes what it can of these scalars, and notes the others.
    fn clear(&mut self, column: usize, scalars: Range<usize>, needed: &mut Vec<usize>) {
        let zero = |input: &mut [Column]| {
            let Column { fields, bits, .. } = &mut input[column];
            scalars.clone().for_each(|at| bits[at] = fields[at % fields.len()].nearest(0));
        };
        if needed.len() == MOST_SIMPLIFIED || self.attempt(zero) {
            return;
        }
        if scalars.len() == 1 {
            return needed.push(scalars.start);
        }
        let middle = scalars.start.midpoint(scalars.end);
        self.clear(column, scalars.start..middle, needed);
        self.clear(column, middle..scalars.end, needed);
    }
}

fn remove(input: &mut [Column], elements: Range<usize>) {
    let len = input.iter().find(|it| it.role == Role::Array).map_or(0, |array| array.len - elements.len());
    for column in input {
        let width = column.fields.len();
        match column.role {
            Role::Array => {
                column.bits.drain(elements.start * width..elements.end * width);
                column.len = len;
            }
            Role::Size => column.bits[0] = column.bits[0].min(len as u64),
            Role::Value => {}
        }
    }
}

//! Comparing an array from the kernel with the reference's, and describing how they differ.

use std::fmt::Debug;

use pitchstone_codegen::ir::Scalar;
use pitchstone_dsl::Element;

use crate::tolerance::{Tolerance, ordinal};

/// The most entries of an array that a message shows.
const MAX_DISPLAYED: usize = 40;

/// The rules by which two arrays count as equal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    pub tolerance: Tolerance,
    pub in_any_order: bool,
}

fn scalars<T: Element>(element: &T) -> Vec<Scalar> {
    let mut scalars = Vec::new();
    element.__scalars(0, &mut |_, scalar| scalars.push(scalar));
    scalars
}

/// Returns a key for matching elements in any order. Equal elements have equal keys. Integer fields come
/// first, so that elements that differ only by rounding sort close together.
fn sort_key<T: Element>(element: &T) -> Vec<i128> {
    let mut scalars = scalars(element);
    scalars.sort_by_key(|scalar| scalar.ty().is_float());
    scalars
        .into_iter()
        .map(|x| if x.ty().is_float() && x.float().is_nan() { i128::MAX } else { ordinal(x) })
        .collect()
}

impl Comparison {
    fn agree<T: Element>(self, got: &T, expected: &T) -> bool {
        scalars(got).into_iter().zip(scalars(expected)).all(|(x, y)| self.tolerance.allows(x, y))
    }

    /// Describes how the kernel's array `got`, which the message calls `name`, differs from the reference's.
    /// Returns `None` if they agree.
    pub fn difference<T: Element + Debug>(self, name: &str, got: &[T], expected: &[T]) -> Option<String> {
        if T::__bytes(got).is_some_and(|bytes| Some(bytes) == T::__bytes(expected))
            && got.len() == expected.len()
        {
            return None;
        }
        let len = got.len();
        let how = if len != expected.len() {
            format!("{name} has {len} elements, but plain Rust gives {}", expected.len())
        } else if self.in_any_order {
            let (extra, missing) = self.unpaired(got, expected);
            let (x, y, count) = (extra.first()?, missing.first()?, extra.len());
            format!("{name} has {x:?} where plain Rust has {y:?}, in any order; {count} of {len} differ")
        } else {
            let mut differing = (0..len).filter(|&index| !self.agree(&got[index], &expected[index]));
            let first = differing.next()?;
            let (count, x, y) = (1 + differing.count(), got[first], expected[first]);
            format!("element {first} of {name} is {x:?}, but plain Rust gives {y:?}; {count} of {len} differ")
        };
        Some(format!("{how}\n  kernel:     {}\n  plain Rust: {}", display(got), display(expected)))
    }

    /// Matches the two arrays as multisets. Returns the unmatched elements of `got`, and those of `expected`.
    fn unpaired<T: Element>(self, got: &[T], expected: &[T]) -> (Vec<T>, Vec<T>) {
        let [got, expected] = [got, expected].map(|elements| {
            let mut sorted: Vec<_> = elements.iter().map(|element| (sort_key(element), *element)).collect();
            sorted.sort_by(|a, b| a.0.cmp(&b.0));
            sorted
        });
        let (mut got, mut expected) = (got.into_iter().peekable(), expected.into_iter().peekable());
        let (mut extra, mut missing) = (Vec::new(), Vec::new());
        while let (Some(x), Some(y)) = (got.peek(), expected.peek()) {
            if self.agree(&x.1, &y.1) {
                _ = (got.next(), expected.next());
            } else if x.0 < y.0 {
                extra.extend(got.next().map(|x| x.1));
            } else {
                missing.extend(expected.next().map(|y| y.1));
            }
        }
        extra.extend(got.map(|x| x.1));
        missing.extend(expected.map(|y| y.1));
        // Rounding can sort two elements differently in the two arrays, so the leftovers are matched by
        // search. The first with no partner proves a failure, so the search stops there.
        while self.tolerance != Tolerance::default()
            && let Some(x) = extra.first()
            && let Some(partner) = missing.iter().position(|y| self.agree(x, y))
        {
            _ = (extra.remove(0), missing.remove(partner));
        }
        (extra, missing)
    }
}

/// Formats an array like `Debug`, but abbreviates runs of one value, and leaves out the middle of a long
/// array.
pub fn display<T: Debug>(elements: &[T]) -> String {
    let texts: Vec<String> = elements.iter().map(|element| format!("{element:?}")).collect();
    let run = |same: &[String]| match same.len() {
        ..=4 => same.to_vec(),
        count => vec![format!("{} ({count} times)", same[0])],
    };
    let mut parts: Vec<String> = texts.chunk_by(|a, b| a == b).flat_map(run).collect();
    if parts.len() > MAX_DISPLAYED {
        parts.splice(MAX_DISPLAYED - 8..parts.len() - 8, ["..".to_owned()]);
    }
    let count = if elements.len() > 8 { format!(" ({} elements)", elements.len()) } else { String::new() };
    format!("[{}]{count}", parts.join(", "))
}

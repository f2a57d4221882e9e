//! Whether two results agree, and words for how they do not.

use std::fmt::Debug;

use pitchstone_codegen::ir::Scalar;
use pitchstone_dsl::Element;

use super::values::{least_normal, rank};

/// An array is printed whole up to this length.
const MOST_SHOWN: usize = 40;

/// By default, none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    pub ulps: u64,
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    fn allows(self, got: Scalar, wanted: Scalar) -> bool {
        if got == wanted || !got.ty().is_float() {
            return got == wanted;
        }
        let (x, y) = (got.float(), wanted.float());
        if !x.is_finite() || !y.is_finite() {
            return x.is_nan() && y.is_nan();
        }
        rank(got).abs_diff(rank(wanted)) <= self.ulps.into()
            || (x - y).abs() <= self.absolute.max(self.relative * y.abs().max(least_normal(got.ty()).float()))
    }
}

/// When two arrays count as the same.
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

/// Elements that are equal have one key, and those whose exact parts are equal lie together.
fn sort_key<T: Element>(element: &T) -> Vec<i128> {
    let mut scalars = scalars(element);
    scalars.sort_by_key(|scalar| scalar.ty().is_float());
    scalars
        .into_iter()
        .map(|x| if x.ty().is_float() && x.float().is_nan() { i128::MAX } else { rank(x) })
        .collect()
}

impl Comparison {
    fn agree<T: Element>(self, got: &T, wanted: &T) -> bool {
        scalars(got).into_iter().zip(scalars(wanted)).all(|(x, y)| self.tolerance.allows(x, y))
    }

    /// How the kernel's `name` differs from plain Rust's, if it does.
    pub fn difference<T: Element + Debug>(self, name: &str, got: &[T], wanted: &[T]) -> Option<String> {
        if T::__bytes(got).is_some_and(|bytes| Some(bytes) == T::__bytes(wanted)) && got.len() == wanted.len()
        {
            return None;
        }
        let (len, expected) = (got.len(), wanted.len());
        let how = if len != expected {
            format!("{name} has {len} elements, but plain Rust gives {expected}")
        } else if self.in_any_order {
            let (extra, missing) = self.unpaired(got, wanted);
            let (x, y, count) = (extra.first()?, missing.first()?, extra.len());
            format!("{name} has {x:?} where plain Rust has {y:?}, in any order; {count} of {len} differ")
        } else {
            let mut differing = (0..len).filter(|&index| !self.agree(&got[index], &wanted[index]));
            let first = differing.next()?;
            let (count, x, y) = (1 + differing.count(), got[first], wanted[first]);
            format!("element {first} of {name} is {x:?}, but plain Rust gives {y:?}; {count} of {len} differ")
        };
        Some(format!("{how}\n  kernel:     {}\n  plain Rust: {}", shown(got), shown(wanted)))
    }

    /// The elements of each array that find no partner in the other.
    fn unpaired<T: Element>(self, got: &[T], wanted: &[T]) -> (Vec<T>, Vec<T>) {
        let [got, wanted] = [got, wanted].map(|elements| {
            let mut sorted: Vec<_> = elements.iter().map(|element| (sort_key(element), *element)).collect();
            sorted.sort_by(|a, b| a.0.cmp(&b.0));
            sorted
        });
        let (mut got, mut wanted) = (got.into_iter().peekable(), wanted.into_iter().peekable());
        let (mut extra, mut missing) = (Vec::new(), Vec::new());
        while let (Some(x), Some(y)) = (got.peek(), wanted.peek()) {
            if self.agree(&x.1, &y.1) {
                _ = (got.next(), wanted.next());
            } else if x.0 < y.0 {
                extra.extend(got.next().map(|x| x.1));
            } else {
                missing.extend(wanted.next().map(|y| y.1));
            }
        }
        extra.extend(got.map(|x| x.1));
        missing.extend(wanted.map(|y| y.1));
        // Rounding in one float can have sorted two elements the other way round. One with no partner settles it.
        while self.tolerance != Tolerance::default()
            && let Some(x) = extra.first()
            && let Some(partner) = missing.iter().position(|y| self.agree(x, y))
        {
            _ = (extra.remove(0), missing.remove(partner));
        }
        (extra, missing)
    }
}

/// An array as Rust would write it, but with runs of one value counted, and the middle of a long one left out.
pub fn shown<T: Debug>(elements: &[T]) -> String {
    let texts: Vec<String> = elements.iter().map(|element| format!("{element:?}")).collect();
    let run = |same: &[String]| match same.len() {
        ..=4 => same.to_vec(),
        count => vec![format!("{} ({count} times)", same[0])],
    };
    let mut parts: Vec<String> = texts.chunk_by(|a, b| a == b).flat_map(run).collect();
    if parts.len() > MOST_SHOWN {
        parts.splice(MOST_SHOWN - 8..parts.len() - 8, ["..".to_owned()]);
    }
    let count = if elements.len() > 8 { format!(" ({} elements)", elements.len()) } else { String::new() };
    format!("[{}]{count}", parts.join(", "))
}

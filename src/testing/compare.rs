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

/// How the kernel's `name` differs from plain Rust's, if it does.
pub fn difference<T: Element + Debug>(
    name: &str,
    got: &[T],
    wanted: &[T],
    within: Tolerance,
) -> Option<String> {
    if T::__bytes(got).is_some_and(|bytes| Some(bytes) == T::__bytes(wanted)) && got.len() == wanted.len() {
        return None;
    }
    let mut scalars = Vec::new();
    let mut differs = |&index: &usize| {
        scalars.clear();
        got[index].__scalars(0, &mut |_, scalar| scalars.push(scalar));
        let (mut theirs, mut agrees) = (scalars.iter(), true);
        wanted[index].__scalars(0, &mut |_, y| agrees &= theirs.next().is_some_and(|&x| within.allows(x, y)));
        !agrees
    };
    let (len, expected) = (got.len(), wanted.len());
    let how = if len == expected {
        let first = (0..len).find(&mut differs)?;
        let (count, x, y) = ((first..len).filter(differs).count(), got[first], wanted[first]);
        format!("element {first} of {name} is {x:?}, but plain Rust gives {y:?}; {count} of {len} differ")
    } else {
        format!("{name} has {len} elements, but plain Rust gives {expected}")
    };
    Some(format!("{how}\n  kernel:     {}\n  plain Rust: {}", shown(got), shown(wanted)))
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

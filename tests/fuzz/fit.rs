//! Resizes a launch's arrays to the range of elements that its program accesses, so that the accesses are
//! only just in bounds. A near miss of the launch then goes out of bounds.

use crate::case::{Case, Launch};
use crate::dice::Dice;
use crate::model;

/// The most accessed elements that an array is resized to hold.
const LONGEST: usize = 3000;

/// How [`fit`] may adjust one of `xs`, `ys` and `cells`.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// Leave the array alone, since the program depends on its length.
    Keep,
    /// Resize the array to end at the last element that is accessed.
    End,
    /// Resize the array, and also adjust the argument with this number, which is added to every index, so
    /// that the lowest index accessed is zero.
    BothEnds(usize),
}

/// Runs the model to find which elements `launch` accesses, and adjusts each array as `fits` says, sometimes
/// with some slack at the end. `element` generates a new element for the operand with a given number.
pub fn fit(
    case: &Case,
    mut launch: Launch,
    fits: [Fit; 3],
    dice: &mut Dice,
    element: impl Fn(usize, &mut Dice) -> u128,
) -> Launch {
    let spans = model::spans(fits.map(|fit| fit != Fit::Keep), || (case.reference)(&launch));
    for (which, array) in [&mut launch.xs, &mut launch.ys, &mut launch.cells].into_iter().enumerate() {
        let (first, last) = match (fits[which], spans[which]) {
            (Fit::Keep, _) => continue,
            (_, Some(span)) => span,
            // An array that is never accessed may be empty. `last + 1` wraps to zero.
            (_, None) => (0, usize::MAX),
        };
        let mut len = last + 1;
        if let Fit::BothEnds(arg) = fits[which] {
            launch.args[arg] -= first as u64;
            len -= first;
        }
        array.resize_with(len.min(LONGEST) + dice.pick(&[0, 0, 0, 0, 1, 40]), || element(which, dice));
    }
    launch
}

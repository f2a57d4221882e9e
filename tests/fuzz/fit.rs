//! Cuts a launch's arrays to exactly the elements that its program touches, so that every access is just in range.

use crate::case::{Case, Launch};
use crate::dice::Dice;
use crate::model;

/// Arrays are never made longer than this.
const LONGEST: usize = 3000;

/// What may change about one of `xs`, `ys` and `cells`.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// Nothing, since the program uses its length.
    Keep,
    /// Its length, so that the last element is touched.
    End,
    /// Also this argument, which is a term of every index, so that the first element is touched.
    BothEnds(usize),
}

/// `element` makes the elements that an array gains.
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
            // An array that is never touched may be empty.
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

//! Approximate comparison of scalars, which the modules `tune` and `testing` share.
//!
//! Integers must be equal. A NaN matches any NaN and nothing else, and an infinity matches only itself. Two
//! finite floats match if they are within any one of the bounds of a [`Tolerance`], and the two zeros always
//! match.

use pitchstone_codegen::ir::{Scalar, Type, cast};

/// A bound on `|got - expected|` as a fraction of some magnitude. The variant says which magnitude.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relative {
    /// `fraction * max(|expected|, MIN_POSITIVE)`, for when `expected` is known to be right. `MIN_POSITIVE`
    /// is the type's least normal number, below which floats lose relative precision.
    ToReference(f64),
    /// `fraction * max(|got|, |expected|)`, which is symmetric, for when neither value is more trusted.
    ToLarger(f64),
}

impl Relative {
    pub fn fraction(self) -> f64 {
        let (Relative::ToReference(fraction) | Relative::ToLarger(fraction)) = self;
        fraction
    }

    /// Returns the greatest allowed difference between two finite floats.
    fn bound(self, got: Scalar, expected: Scalar) -> f64 {
        let other = match self {
            Relative::ToReference(_) => least_normal(expected.ty()),
            Relative::ToLarger(_) => got,
        };
        self.fraction() * expected.float().abs().max(other.float().abs())
    }
}

/// How far two finite floats may differ. Meeting any one of the bounds is enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The greatest distance in units in the last place: the number of steps from one float to the next.
    pub ulps: u64,
    pub relative: Relative,
    pub absolute: f64,
}

impl Tolerance {
    /// Allows no difference.
    pub const EXACT: Tolerance = Tolerance { ulps: 0, relative: Relative::ToReference(0.0), absolute: 0.0 };

    /// Returns whether `got` matches `expected`, which must have the same type.
    pub fn allows(self, got: Scalar, expected: Scalar) -> bool {
        if got == expected || !got.ty().is_float() {
            return got == expected;
        }
        let (x, y) = (got.float(), expected.float());
        if !x.is_finite() || !y.is_finite() {
            return x.is_nan() && y.is_nan();
        }
        ordinal(got).abs_diff(ordinal(expected)) <= self.ulps.into()
            || (x - y).abs() <= self.absolute.max(self.relative.bound(got, expected))
    }
}

impl Default for Tolerance {
    fn default() -> Tolerance {
        Tolerance::EXACT
    }
}

/// Returns a number's position among the values of its type, so that adjacent values differ by one. An
/// integer is its own ordinal, and both zeros of a float have the ordinal 0.
pub fn ordinal(x: Scalar) -> i128 {
    if !x.ty().is_float() {
        return x.int();
    }
    let magnitude = x.bits() & (x.ty().mask() >> 1);
    if magnitude == x.bits() { magnitude.into() } else { -i128::from(magnitude) }
}

/// Returns the least positive normal number of a float type, which has only the lowest bit of the exponent
/// set.
pub fn least_normal(ty: Type) -> Scalar {
    Scalar::new(ty, 1 << cast(f64::INFINITY.into(), ty).bits().trailing_zeros())
}

#[cfg(test)]
mod tests {
    use super::Relative::{ToLarger, ToReference};
    use super::*;

    fn allows(tolerance: Tolerance, got: f32, expected: f32) -> bool {
        let [got, expected] = [got, expected].map(|x| Scalar::new(Type::F32, x.to_bits().into()));
        tolerance.allows(got, expected)
    }

    fn within(relative: Relative) -> Tolerance {
        Tolerance { relative, ..Tolerance::EXACT }
    }

    #[test]
    fn the_two_scales_differ_when_the_result_exceeds_the_reference() {
        // (got, expected, within half of the reference, within half of the larger)
        for (got, expected, to_reference, to_larger) in [
            (1.5, 1.0, true, true),
            (2.0, 1.0, false, true),
            (-2.0, -1.0, false, true),
            (1.0, 2.0, true, true),
            (2.5, 1.0, false, false),
            (1.0, 2.5, false, false),
        ] {
            assert_eq!(allows(within(ToReference(0.5)), got, expected), to_reference, "{got}, {expected}");
            assert_eq!(allows(within(ToLarger(0.5)), got, expected), to_larger, "{got}, {expected}");
        }
    }

    #[test]
    fn only_the_reference_scale_has_a_floor_at_the_least_normal_number() {
        let subnormal = f32::MIN_POSITIVE / 2.0;
        assert!(allows(within(ToReference(0.5)), subnormal, 0.0));
        assert!(!allows(within(ToReference(0.5)), subnormal.next_up(), 0.0));
        assert!(!allows(within(ToLarger(0.5)), subnormal, 0.0));
    }

    #[test]
    fn any_one_bound_suffices_and_they_do_not_add_up() {
        let tolerance = Tolerance { ulps: 2, relative: ToReference(0.25), absolute: 1.0 };
        assert!(allows(tolerance, 2.0, 1.0) && allows(tolerance, 10.0, 8.0));
        assert!(!allows(tolerance, 2.25, 1.0) && !allows(tolerance, 11.0, 8.0));

        let (two_ulps, least) = (Tolerance { ulps: 2, ..Tolerance::EXACT }, 0f32.next_up());
        assert!(allows(two_ulps, least, -least) && !allows(two_ulps, least.next_up(), -least));
    }

    #[test]
    fn no_bound_applies_to_nans_infinities_or_integers() {
        let widest = Tolerance { ulps: u64::MAX, relative: ToLarger(f64::INFINITY), absolute: f64::INFINITY };
        for tolerance in [Tolerance::EXACT, widest] {
            for (x, y) in [(f32::NAN, -f32::NAN), (f32::INFINITY, f32::INFINITY), (0.0, -0.0)] {
                assert!(allows(tolerance, x, y), "{x}, {y}");
            }
            for (x, y) in [(f32::NAN, 1.0), (f32::INFINITY, f32::MAX), (f32::INFINITY, f32::NEG_INFINITY)] {
                assert!(!allows(tolerance, x, y) && !allows(tolerance, y, x), "{x}, {y}");
            }
            assert!(!tolerance.allows(Scalar::new(Type::U32, 1), Scalar::new(Type::U32, 2)));
        }
    }
}

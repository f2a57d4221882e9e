//! Generating random inputs for any element type.
//!
//! An element is handled as the list of its scalar fields, each as raw bits, so the same code generates and
//! shrinks numbers, structs and enums. A [`Domain`] describes the values of one scalar, and a [`RawArg`]
//! holds the scalars of one argument. Ranges are in terms of a number's [`ordinal`], so that they mean the
//! same for integers and floats.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::RangeInclusive;

use pitchstone_codegen::ir::{Scalar, Type, cast};
use pitchstone_dsl::Element;
use pitchstone_dsl::element::declared::{Meaning, meanings};
use proptest::sample::select;
use proptest::strategy::{BoxedStrategy, Strategy, Union};
use rand::{Rng, RngExt};

use super::constants::Constants;
use crate::tolerance::{least_normal, ordinal};

/// The greatest `usize` argument that is tried, unless the user gives a range of integers.
pub const MAX_SIZE: usize = 300;

/// The first and last characters of the ASCII classes and of each encoded length in UTF-8 and UTF-16, and a
/// few letters beyond ASCII.
const EDGE_CHARS: &str =
    "\0\t\n\r\x1f /09:@AZ[`az{~\x7f\u{80}\u{a0}Éß\u{7ff}\u{800}\u{d7ff}\u{e000}\u{ffff}\u{10000}\u{10ffff}";

/// The user's limits on numbers, from `Check::integers` and `Check::floats`.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    pub integers: Option<RangeInclusive<i128>>,
    pub floats: Option<RangeInclusive<f64>>,
}

/// Returns the value of type `ty` that has the given [`ordinal`].
fn from_ordinal(ty: Type, ordinal: i128) -> Scalar {
    let negative = ty.is_float() && ordinal < 0;
    Scalar::new(ty, if negative { -ordinal as u64 | 1 << (ty.bits() - 1) } else { ordinal as u64 })
}

/// Builds an element from the bits of its scalars.
pub fn element<T: Element>(bits: &[u64]) -> T {
    let mut next = 0;
    T::__from_scalars(0, &mut |_| {
        next += 1;
        bits[next - 1]
    })
}

/// The values that one scalar may have.
#[derive(Clone, Debug)]
pub struct Domain {
    pub ty: Type,
    /// The least [`ordinal`].
    low: i128,
    /// The greatest [`ordinal`].
    high: i128,
    /// The bits of the edge values, such as the limits, zero, powers of two and NaN.
    edges: Vec<u64>,
    meaning: Meaning,
    /// If this is the high half of a 128-bit integer, the user's range for the whole integer.
    wide_range: Option<RangeInclusive<i128>>,
}

impl Domain {
    /// Returns the domain of each scalar of a `T`. `ranges` apply to numbers, but not to enum tags or
    /// `char`s.
    pub fn all_of<T: Element>(ranges: &Ranges) -> Result<Vec<Domain>, String> {
        let (mut domains, mut scalars) = (Vec::new(), meanings::<T>().into_iter());
        while let Some((field, meaning)) = scalars.next() {
            let listed =
                |high: i128, edges| Domain { ty: field.ty, low: 0, high, edges, meaning, wide_range: None };
            match meaning {
                Meaning::Char => domains
                    .push(listed(u32::from(char::MAX).into(), EDGE_CHARS.chars().map(u64::from).collect())),
                Meaning::Tag(variants) => {
                    domains.push(listed(variants.count as i128 - 1, (0..variants.count as u64).collect()))
                }
                Meaning::High if let Some(range) = &ranges.integers => {
                    domains.extend(Domain::wide_halves(field.ty, range)?);
                    scalars.next();
                }
                Meaning::High | Meaning::Plain => domains.push(Domain::new(field.ty, ranges)?),
            }
        }
        Ok(domains)
    }

    /// Returns the domains of the high and low halves of a 128-bit integer in `range`. If the range fits an
    /// `i64`, the low half is an `i64` that holds the whole value, and [`RawArg::elements`] sign-extends it.
    fn wide_halves(ty: Type, range: &RangeInclusive<i128>) -> Result<[Domain; 2], String> {
        let (low, high) = (if ty.is_signed() { *range.start() } else { 0.max(*range.start()) }, *range.end());
        let word = |ty, range| Domain::new(ty, &Ranges { integers: Some(range), floats: None });
        let (upper, lower) = if low > high {
            return Err("no u128 lies in the range given to `integers`".to_owned());
        } else if i64::try_from(low).is_ok() && i64::try_from(high).is_ok() {
            (word(ty, 0..=0)?, word(Type::I64, low..=high)?)
        } else if low >> 64 == high >> 64 {
            (word(ty, low >> 64..=low >> 64)?, word(Type::U64, (low as u64).into()..=(high as u64).into())?)
        } else {
            (word(ty, low >> 64..=high >> 64)?, word(Type::U64, 0..=u64::MAX.into())?)
        };
        Ok([Domain { wide_range: Some(low..=high), ..upper }, lower])
    }

    /// Returns the domain of a plain number. Fails if no value of the type is in the user's range.
    fn new(ty: Type, ranges: &Ranges) -> Result<Domain, String> {
        let of = |x: f64| cast(x.into(), ty);
        let (low, high, ordinals);
        let mut edges = Vec::new();
        if ty.is_float() {
            let (from, to) =
                ranges.floats.clone().map_or((-f64::INFINITY, f64::INFINITY), |it| it.into_inner());
            // If rounding an end to `ty` leaves the range, step back inside.
            low = ordinal(of(from)) + i128::from(of(from).float() < from);
            high = ordinal(of(to)) - i128::from(of(to).float() > to);
            let (one, normal, infinity) =
                (ordinal(of(1.0)), ordinal(least_normal(ty)), ordinal(of(f64::INFINITY)));
            ordinals =
                vec![1, normal - 1, normal, ordinal(of(0.5)), one - 1, one, one + 1, infinity - 1, infinity];
            edges.extend((low < 0 && high >= 0).then(|| of(-0.0).bits()));
            edges.extend(ranges.floats.is_none().then(|| of(f64::NAN).bits()));
        } else {
            let (least, greatest) = ty.limits();
            let range = ranges.integers.clone().filter(|_| ty != Type::Bool).unwrap_or(least..=greatest);
            (low, high) = (least.max(*range.start()), greatest.min(*range.end()));
            let powers = [5, 7, 8, 16, 24, 31, 32, 63].into_iter().flat_map(|n| [(1 << n) - 1, 1 << n]);
            ordinals = powers.chain([1, 2]).collect();
        }
        if low > high {
            let (name, method) = (format!("{ty:?}"), if ty.is_float() { "floats" } else { "integers" });
            return Err(format!("no {} lies in the range given to `{method}`", name.to_lowercase()));
        }
        // Zero and the two ends are listed twice, so that they are drawn more often.
        let ordinals =
            ordinals.into_iter().flat_map(|x| [x, -x]).chain([0, 0, low, low, low + 1, high - 1, high, high]);
        edges.extend(ordinals.filter(|x| (low..=high).contains(x)).map(|x| from_ordinal(ty, x).bits()));
        Ok(Domain { ty, low, high, edges, meaning: Meaning::Plain, wide_range: None })
    }

    /// Returns the bits of the value in the domain whose ordinal is nearest to `ordinal`.
    fn clamped(&self, ordinal: i128) -> u64 {
        from_ordinal(self.ty, ordinal.clamp(self.low, self.high)).bits()
    }

    /// Returns the bits of the value in the domain that is nearest to the integer `number`.
    pub fn nearest(&self, number: i128) -> u64 {
        self.clamped(if self.ty.is_float() { ordinal(cast((number as f64).into(), self.ty)) } else { number })
    }

    /// Returns a value truncated to an integer. A float saturates, as with `as i64`.
    pub fn whole_part(&self, bits: u64) -> i128 {
        let x = Scalar::new(self.ty, bits);
        if self.ty.is_float() { (x.float() as i64).into() } else { x.int() }
    }

    /// Returns the range that [`Style::Uniform`] draws floats from. It is the user's range, unless that is
    /// unbounded or huge, and then the part within 8 of the value nearest zero.
    fn typical_range(&self) -> (f64, f64) {
        let [low, high] = [self.low, self.high].map(|end| from_ordinal(self.ty, end).float());
        if high - low < 1e18 {
            return (low, high);
        }
        let centre = 0f64.clamp(low, high);
        (low.max(centre - 8.0), high.min(centre + 8.0))
    }

    /// Returns the bits of a random value.
    fn draw(&self, style: Style, rng: &mut impl Rng) -> u64 {
        // Modulo bias does not matter here, and `%` is much faster than `random_range` in a debug build.
        let word = rng.next_u64();
        match style {
            Style::Edges => self.edges[word as usize % self.edges.len()],
            // Most text is ASCII, and most `u32`s are no character at all.
            Style::Uniform if self.meaning == Meaning::Char => word % 128,
            Style::Small if self.meaning == Meaning::Char => b"ab A0.\n"[word as usize % 7].into(),
            Style::Small => self.nearest(i128::from(word % 7) - 2),
            Style::Uniform if self.ty.is_float() => {
                let ((low, high), along) = (self.typical_range(), (word >> 11) as f64 / (1u64 << 53) as f64);
                self.clamped(ordinal(cast((low * (1.0 - along) + high * along).into(), self.ty)))
            }
            Style::Uniform | Style::Bits => {
                self.clamped(self.low + i128::from(word) % (self.high - self.low + 1))
            }
        }
    }

    /// Returns the distinct values of the domain that are at or next to a constant.
    fn around(&self, constants: &Constants) -> Vec<u64> {
        let (mut seen, sign) = (HashSet::new(), 1 << (self.ty.bits() - 1));
        let centres = constants.all().filter(|x| !x.ty().is_float() || !x.float().is_nan()).flat_map(|x| {
            // The kernel may cast between signed and unsigned, so a constant's bits are also tried as this
            // type.
            let recast = (x.ty().is_int() && x.ty().bits() == self.ty.bits() && x.bits() & sign != 0)
                .then(|| ordinal(Scalar::new(self.ty, x.bits())));
            let same = if self.ty.is_float() {
                ordinal(cast(cast(x, Type::F64), self.ty))
            } else if x.ty().is_float() {
                x.float() as i128
            } else {
                x.int()
            };
            recast.into_iter().chain([same])
        });
        let ordinals = centres.flat_map(|centre| [0, -1, 1].map(|step| centre.saturating_add(step)));
        ordinals
            .filter(|&ordinal| (self.low..=self.high).contains(&ordinal) && seen.insert(ordinal))
            .map(|ordinal| self.clamped(ordinal))
            .collect()
    }

    /// Returns a proptest strategy for the bits of a value, which shrinks towards zero.
    pub fn strategy(self) -> BoxedStrategy<u64> {
        let (small, any) = (self.clone(), self.clone());
        let small = (-8i128..=8).prop_map(move |number| small.nearest(number)).boxed();
        let any = (self.low..=self.high).prop_map(move |ordinal| any.clamped(ordinal)).boxed();
        Union::new_weighted(vec![(1, small), (1, select(self.edges).boxed()), (2, any)]).boxed()
    }
}

/// A distribution of random values.
#[derive(Clone, Copy)]
enum Style {
    /// Uniform over the numeric range.
    Uniform,
    /// Uniform over the bit patterns, so that floats have every exponent.
    Bits,
    /// Small integers, with many repeats.
    Small,
    /// The domain's edge values.
    Edges,
}

/// The kind of a kernel's argument, which decides how it is generated and shrunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A single element.
    Value,
    /// A `usize`, which is treated as a size and kept within the arrays' length.
    Size,
    Array,
}

/// One argument of one test input, as the bits of its scalars.
#[derive(Clone, Debug)]
pub struct RawArg {
    pub role: Role,
    /// The domain of each scalar of an element.
    pub fields: Vec<Domain>,
    /// The fewest elements that the argument may have.
    pub min_len: usize,
    /// The number of elements.
    pub len: usize,
    /// The scalars of all elements, element by element.
    pub bits: Vec<u64>,
}

impl RawArg {
    /// Creates an argument with elements of type `T`, and none of them yet.
    pub fn of<T: Element>(role: Role, ranges: &Ranges) -> Result<RawArg, String> {
        let fields = Domain::all_of::<T>(ranges)?;
        let role = if role == Role::Size && ranges.integers.is_some() { Role::Value } else { role };
        Ok(RawArg { role, fields, min_len: 0, len: 0, bits: Vec::new() })
    }

    /// Builds the typed elements. A 128-bit integer is clamped to its range here, since its halves are drawn
    /// separately.
    pub fn elements<T: Element>(&self) -> Vec<T> {
        let (width, mut bits) = (self.fields.len(), Cow::Borrowed(&self.bits[..]));
        for (position, field) in self.fields.iter().enumerate() {
            let Some(range) = &field.wide_range else { continue };
            let is_short = self.fields[position + 1].ty == Type::I64;
            for words in bits.to_mut().chunks_mut(width).map(|element| &mut element[position..]) {
                let (high, low) = (i128::from(words[0] as i64), words[1]);
                let whole = if is_short { (low as i64).into() } else { high << 64 | i128::from(low) };
                let whole = whole.clamp(*range.start(), *range.end());
                (words[0], words[1]) = ((whole >> 64) as u64, whole as u64);
            }
        }
        (0..self.len).map(|index| element(&bits[index * width..])).collect()
    }

    /// Returns, for each scalar of an element, its values at or next to the constants.
    pub fn around(&self, constants: &Constants) -> Vec<Vec<u64>> {
        let mut values: Vec<_> = self.fields.iter().map(|field| field.around(constants)).collect();
        if self.role == Role::Size {
            values[0].retain(|&size| size <= MAX_SIZE as u64);
        }
        values
    }

    /// Fills the argument from the `values` that [`around`](RawArg::around) returned. In each element, one
    /// scalar takes the next of its values in order, and the others take theirs at random. Over successive
    /// values of `case`, every scalar thus takes every value.
    pub fn fill_from(&mut self, values: &[Vec<u64>], case: usize, len: usize, rng: &mut impl Rng) {
        self.fill(len, rng);
        let width = self.fields.len();
        for (at, bits) in self.bits.iter_mut().enumerate().filter(|(at, _)| !values[at % width].is_empty()) {
            let (values, step) = (&values[at % width], case * self.len + at / width);
            let is_in_order = step % width == at % width;
            let value = values
                [if is_in_order { step / width % values.len() } else { rng.random_range(0..values.len()) }];
            if self.role != Role::Size || value <= len as u64 {
                *bits = value;
            }
        }
    }

    /// Fills the argument with random contents, for an input whose arrays have `len` elements.
    pub fn fill(&mut self, len: usize, rng: &mut impl Rng) {
        self.len = if self.role == Role::Array { len } else { 1 };
        if self.role == Role::Size {
            let most = len.min(MAX_SIZE) as u64;
            self.bits = vec![[1.min(most), most, rng.random_range(0..=most)][rng.random_range(0..4).min(2)]];
            return;
        }
        // One edge value, such as NaN, can hide errors in a whole sum, so half of the arrays have none.
        // `odds` is the chance in 64 that a scalar is replaced by one.
        let (style, odds) = match rng.random_range(0..8) {
            0..3 => (Style::Uniform, 0),
            3 => (Style::Small, 0),
            4 => (Style::Uniform, 1),
            5 => (Style::Bits, 8),
            6 => (Style::Uniform, 32),
            _ => (Style::Edges, 0),
        };
        self.bits.clear();
        for _ in 0..self.len {
            for field in &self.fields {
                let is_edge = odds > 0 && rng.next_u64() % 64 < odds;
                self.bits.push(field.draw(if is_edge { Style::Edges } else { style }, rng));
            }
        }
    }
}

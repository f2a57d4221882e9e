//! Random inputs, as the bits of their scalars.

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

/// The greatest `usize` argument that is tried, unless a range is given.
pub const LARGEST_SIZE: usize = 300;

/// The characters at which a class or a length in UTF-8 or UTF-16 begins or ends, and a few letters beyond ASCII.
const EDGE_CHARS: &str =
    "\0\t\n\r\x1f /09:@AZ[`az{~\x7f\u{80}\u{a0}Éß\u{7ff}\u{800}\u{d7ff}\u{e000}\u{ffff}\u{10000}\u{10ffff}";

/// The user's limits on numbers.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    pub integers: Option<RangeInclusive<i128>>,
    pub floats: Option<RangeInclusive<f64>>,
}

/// A number's place among those of its type. An integer is its own, and both zeros of a float have 0.
pub fn rank(x: Scalar) -> i128 {
    if !x.ty().is_float() {
        return x.int();
    }
    let magnitude = x.bits() & (x.ty().mask() >> 1);
    if magnitude == x.bits() { magnitude.into() } else { -i128::from(magnitude) }
}

fn with_rank(ty: Type, rank: i128) -> Scalar {
    let negative = ty.is_float() && rank < 0;
    Scalar::new(ty, if negative { -rank as u64 | 1 << (ty.bits() - 1) } else { rank as u64 })
}

pub fn least_normal(ty: Type) -> Scalar {
    Scalar::new(ty, 1 << cast(f64::INFINITY.into(), ty).bits().trailing_zeros())
}

/// The element with these scalars.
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
    /// The least and the greatest [`rank`].
    low: i128,
    high: i128,
    edges: Vec<u64>,
    meaning: Meaning,
    /// For the high word of a 128-bit integer, the user's range for both words together.
    joint: Option<RangeInclusive<i128>>,
}

impl Domain {
    /// One for each scalar of a `T`. The user's ranges are for numbers, and not for tags or `char`s.
    pub fn all_of<T: Element>(ranges: &Ranges) -> Result<Vec<Domain>, String> {
        let (mut domains, mut scalars) = (Vec::new(), meanings::<T>().into_iter());
        while let Some((field, meaning)) = scalars.next() {
            let listed =
                |high: i128, edges| Domain { ty: field.ty, low: 0, high, edges, meaning, joint: None };
            match meaning {
                Meaning::Char => domains
                    .push(listed(u32::from(char::MAX).into(), EDGE_CHARS.chars().map(u64::from).collect())),
                Meaning::Tag(variants) => {
                    domains.push(listed(variants.count as i128 - 1, (0..variants.count as u64).collect()))
                }
                Meaning::High if let Some(range) = &ranges.integers => {
                    domains.extend(Domain::words(field.ty, range)?);
                    scalars.next();
                }
                Meaning::High | Meaning::Plain => domains.push(Domain::new(field.ty, ranges)?),
            }
        }
        Ok(domains)
    }

    /// The two words of a 128-bit integer in `range`. Where an `i64` holds that, the low word is one, and stands for the whole.
    fn words(ty: Type, range: &RangeInclusive<i128>) -> Result<[Domain; 2], String> {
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
        Ok([Domain { joint: Some(low..=high), ..upper }, lower])
    }

    fn new(ty: Type, ranges: &Ranges) -> Result<Domain, String> {
        let of = |x: f64| cast(x.into(), ty);
        let (low, high, ranks);
        let mut edges = Vec::new();
        if ty.is_float() {
            let (from, to) =
                ranges.floats.clone().map_or((-f64::INFINITY, f64::INFINITY), |it| it.into_inner());
            // Rounding must not leave the range.
            low = rank(of(from)) + i128::from(of(from).float() < from);
            high = rank(of(to)) - i128::from(of(to).float() > to);
            let (one, normal, infinity) = (rank(of(1.0)), rank(least_normal(ty)), rank(of(f64::INFINITY)));
            ranks = vec![1, normal - 1, normal, rank(of(0.5)), one - 1, one, one + 1, infinity - 1, infinity];
            edges.extend((low < 0 && high >= 0).then(|| of(-0.0).bits()));
            edges.extend(ranges.floats.is_none().then(|| of(f64::NAN).bits()));
        } else {
            let (least, greatest) = ty.limits();
            let range = ranges.integers.clone().filter(|_| ty != Type::Bool).unwrap_or(least..=greatest);
            (low, high) = (least.max(*range.start()), greatest.min(*range.end()));
            let powers = [5, 7, 8, 16, 24, 31, 32, 63].into_iter().flat_map(|n| [(1 << n) - 1, 1 << n]);
            ranks = powers.chain([1, 2]).collect();
        }
        if low > high {
            let (name, method) = (format!("{ty:?}"), if ty.is_float() { "floats" } else { "integers" });
            return Err(format!("no {} lies in the range given to `{method}`", name.to_lowercase()));
        }
        // The ends count twice.
        let ranks =
            ranks.into_iter().flat_map(|x| [x, -x]).chain([0, 0, low, low, low + 1, high - 1, high, high]);
        edges.extend(ranks.filter(|x| (low..=high).contains(x)).map(|x| with_rank(ty, x).bits()));
        Ok(Domain { ty, low, high, edges, meaning: Meaning::Plain, joint: None })
    }

    fn clamped(&self, rank: i128) -> u64 {
        with_rank(self.ty, rank.clamp(self.low, self.high)).bits()
    }

    /// The value nearest to a whole number.
    pub fn nearest(&self, number: i128) -> u64 {
        self.clamped(if self.ty.is_float() { rank(cast((number as f64).into(), self.ty)) } else { number })
    }

    /// A value without its fraction. A float saturates, as with `as i64`.
    pub fn whole_part(&self, bits: u64) -> i128 {
        let x = Scalar::new(self.ty, bits);
        if self.ty.is_float() { (x.float() as i64).into() } else { x.int() }
    }

    /// The range that ordinary floats come from: all of the user's, unless it has no end or is vast.
    fn ordinary(&self) -> (f64, f64) {
        let [low, high] = [self.low, self.high].map(|end| with_rank(self.ty, end).float());
        if high - low < 1e18 {
            return (low, high);
        }
        let centre = 0f64.clamp(low, high);
        (low.max(centre - 8.0), high.min(centre + 8.0))
    }

    fn draw(&self, style: Style, rng: &mut impl Rng) -> u64 {
        // The remainder's bias does not matter here, and a debug build is much quicker for it.
        let word = rng.next_u64();
        match style {
            Style::Edges => self.edges[word as usize % self.edges.len()],
            // Most text is ASCII, and most `u32`s are no character at all.
            Style::Even if self.meaning == Meaning::Char => word % 128,
            Style::Few if self.meaning == Meaning::Char => b"ab A0.\n"[word as usize % 7].into(),
            Style::Few => self.nearest(i128::from(word % 7) - 2),
            Style::Even if self.ty.is_float() => {
                let ((low, high), along) = (self.ordinary(), (word >> 11) as f64 / (1u64 << 53) as f64);
                self.clamped(rank(cast((low * (1.0 - along) + high * along).into(), self.ty)))
            }
            Style::Even | Style::Bits => {
                self.clamped(self.low + i128::from(word) % (self.high - self.low + 1))
            }
        }
    }

    /// Its values at and next to the constants, each once.
    fn around(&self, constants: &Constants) -> Vec<u64> {
        let (mut seen, sign) = (HashSet::new(), 1 << (self.ty.bits() - 1));
        let centres = constants.all().filter(|x| !x.ty().is_float() || !x.float().is_nan()).flat_map(|x| {
            // An integer may also be the bits of this one, after a cast.
            let recast = (x.ty().is_int() && x.ty().bits() == self.ty.bits() && x.bits() & sign != 0)
                .then(|| rank(Scalar::new(self.ty, x.bits())));
            let same = if self.ty.is_float() {
                rank(cast(cast(x, Type::F64), self.ty))
            } else if x.ty().is_float() {
                x.float() as i128
            } else {
                x.int()
            };
            recast.into_iter().chain([same])
        });
        let ranks = centres.flat_map(|centre| [0, -1, 1].map(|step| centre.saturating_add(step)));
        ranks
            .filter(|&rank| (self.low..=self.high).contains(&rank) && seen.insert(rank))
            .map(|rank| self.clamped(rank))
            .collect()
    }

    /// Its values shrink towards zero.
    pub fn strategy(self) -> BoxedStrategy<u64> {
        let (small, any) = (self.clone(), self.clone());
        let small = (-8i128..=8).prop_map(move |number| small.nearest(number)).boxed();
        let any = (self.low..=self.high).prop_map(move |rank| any.clamped(rank)).boxed();
        Union::new_weighted(vec![(1, small), (1, select(self.edges).boxed()), (2, any)]).boxed()
    }
}

#[derive(Clone, Copy)]
enum Style {
    /// Evenly spread, as numbers.
    Even,
    /// Evenly spread, as bits. Such floats have every exponent.
    Bits,
    /// Small whole numbers, with many repeats.
    Few,
    Edges,
}

/// What kind of argument a [`Column`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    /// A `usize`.
    Size,
    Array,
}

/// One argument of one input.
#[derive(Clone, Debug)]
pub struct Column {
    pub role: Role,
    /// One for each scalar of an element.
    pub fields: Vec<Domain>,
    /// The fewest elements that it may have.
    pub least: usize,
    /// How many elements it has.
    pub len: usize,
    /// The scalars of one element after another.
    pub bits: Vec<u64>,
}

impl Column {
    /// One with no elements yet.
    pub fn of<T: Element>(role: Role, ranges: &Ranges) -> Result<Column, String> {
        let fields = Domain::all_of::<T>(ranges)?;
        let role = if role == Role::Size && ranges.integers.is_some() { Role::Value } else { role };
        Ok(Column { role, fields, least: 0, len: 0, bits: Vec::new() })
    }

    pub fn elements<T: Element>(&self) -> Vec<T> {
        let (width, mut bits) = (self.fields.len(), Cow::Borrowed(&self.bits[..]));
        for (position, field) in self.fields.iter().enumerate() {
            let Some(range) = &field.joint else { continue };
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

    /// For each scalar of an element, its values at and next to the constants.
    pub fn around(&self, constants: &Constants) -> Vec<Vec<u64>> {
        let mut values: Vec<_> = self.fields.iter().map(|field| field.around(constants)).collect();
        if self.role == Role::Size {
            values[0].retain(|&size| size <= LARGEST_SIZE as u64);
        }
        values
    }

    /// Like [`fill`](Column::fill), but from the `values` of [`around`](Column::around). Over the turns, one scalar of
    /// each element goes through all of its values in order, and the others take theirs at random.
    pub fn fill_from(&mut self, values: &[Vec<u64>], turn: usize, len: usize, rng: &mut impl Rng) {
        self.fill(len, rng);
        let width = self.fields.len();
        for (at, bits) in self.bits.iter_mut().enumerate().filter(|(at, _)| !values[at % width].is_empty()) {
            let (values, step) = (&values[at % width], turn * self.len + at / width);
            let is_in_order = step % width == at % width;
            let value = values
                [if is_in_order { step / width % values.len() } else { rng.random_range(0..values.len()) }];
            if self.role != Role::Size || value <= len as u64 {
                *bits = value;
            }
        }
    }

    /// Gives it random contents, for arrays of this length.
    pub fn fill(&mut self, len: usize, rng: &mut impl Rng) {
        self.len = if self.role == Role::Array { len } else { 1 };
        if self.role == Role::Size {
            let most = len.min(LARGEST_SIZE) as u64;
            self.bits = vec![[1.min(most), most, rng.random_range(0..=most)][rng.random_range(0..4).min(2)]];
            return;
        }
        // One edge value can spoil a whole sum, so most arrays have none. The odds are in 64ths.
        let (style, odds) = match rng.random_range(0..8) {
            0..3 => (Style::Even, 0),
            3 => (Style::Few, 0),
            4 => (Style::Even, 1),
            5 => (Style::Bits, 8),
            6 => (Style::Even, 32),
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

//! Normalises an integer expression to a polynomial, on which the other analyses do their algebra.
//!
//! The polynomial's variables are called *atoms*. An atom is any value that is not expanded further: a
//! parameter, a loop index, a load, a quotient, a `min`. Sums, differences, products, left shifts by a
//! constant and casts are expanded. An index is typically affine in the loop and thread indices, with launch
//! constants as coefficients, and that is why products of atoms are allowed:
//!
//! ```text
//! %1: u64 = add %row, -1
//! %2: u64 = mul %1, %cols
//! %3: u64 = add %2, %col          Poly::modular(%3) = cols·row + col - cols
//! ```
//!
//! From that form one can read that `%3` has stride `cols` in `%row` and stride 1 in `%col`, and that it
//! differs from `row * cols + col` by a launch constant.
//!
//! # Soundness
//!
//! Machine integers wrap and polynomials do not, so there are two conversions:
//!
//! - [`Poly::modular`] expands every operation. Wrapping arithmetic is arithmetic modulo 2^bits, so the
//!   result equals the value modulo 2^bits. That is enough for strides, alignments and addresses.
//! - [`Poly::exact`] expands an operation only if the [intervals](super::bounds) of its operands show that it
//!   cannot wrap, and otherwise keeps it as an atom. The result equals the value as an integer, which
//!   inequalities need. In the example it matches the modular form if `%row` is known to be at least 1 and
//!   the sizes are small. If `%row` may be 0, `%1` may wrap, and the exact form of `%3` is just the atom
//!   `%3`.
//!
//! Keeping a value as an atom is always correct, so the limits on size below cost only precision.

use smallvec::{SmallVec, smallvec};

use super::bounds::{Bounds, Interval, binary_interval, product};
use crate::builder::Builder;
use crate::ir::{Binary, Expr, Temp, Type, Value};

/// The most values that one conversion visits. This and the next three limits keep capture time linear.
const MOST_OPENED: u32 = 48;
/// The deepest nesting of operations that is expanded.
const MOST_NESTED: u32 = 16;
/// The most terms in a polynomial.
const MOST_TERMS: usize = 24;
/// The most atoms in a monomial.
const MOST_FACTORS: usize = 6;

/// A product of atoms, sorted. The empty product is 1.
pub(crate) type Monomial = SmallVec<[Temp; 2]>;

/// A polynomial with integer coefficients. Its terms are sorted by monomial and no coefficient is zero, so
/// equal polynomials compare equal.
///
/// Arithmetic returns `None` if a coefficient overflows or the result exceeds the limits on size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Poly(Vec<(Monomial, i128)>);

impl Poly {
    pub fn constant(value: i128) -> Poly {
        Poly(if value == 0 { Vec::new() } else { vec![(Monomial::new(), value)] })
    }

    pub fn atom(temp: Temp) -> Poly {
        Poly(vec![(smallvec![temp], 1)])
    }

    /// Returns a polynomial that equals `value` as an integer. Operations that might wrap stay atoms.
    pub fn exact(b: &Builder, value: Value) -> Poly {
        Reader { b, fuel: MOST_OPENED, depth: 0, wraps: false }.read(value)
    }

    /// Returns a polynomial that equals `value` modulo 2^bits of its type. The coefficients are reduced to
    /// the signed range of that type.
    pub fn modular(b: &Builder, value: Value) -> Poly {
        Reader { b, fuel: MOST_OPENED, depth: 0, wraps: true }.read(value).reduced(value.ty())
    }

    /// Returns `high - low - gap`, which is non-negative exactly if `low + gap <= high`.
    pub fn slack(b: &Builder, low: Value, gap: i128, high: Value) -> Option<Poly> {
        Poly::exact(b, high).minus(&Poly::exact(b, low))?.offset(-gap)
    }

    /// Expands the operation that defines `atom` as if that one operation could not wrap.
    pub fn unwrapped(b: &Builder, atom: Temp) -> Option<Poly> {
        Reader { b, fuel: MOST_OPENED, depth: 0, wraps: false }.operation(b.def(atom.into())?)
    }

    /// Returns each term as its monomial and its coefficient.
    pub fn terms(&self) -> impl Iterator<Item = (&[Temp], i128)> {
        self.0.iter().map(|(monomial, factor)| (&monomial[..], *factor))
    }

    /// Returns the atoms of all terms, with repeats.
    pub fn atoms(&self) -> impl Iterator<Item = Temp> {
        self.0.iter().flat_map(|term| term.0.iter().copied())
    }

    /// Returns the coefficient of the term that has no atom.
    pub fn constant_term(&self) -> i128 {
        self.0.first().filter(|term| term.0.is_empty()).map_or(0, |term| term.1)
    }

    /// Returns the polynomial's value if it is a constant.
    pub fn known(&self) -> Option<i128> {
        self.atoms().next().is_none().then(|| self.constant_term())
    }

    /// Returns the atom, if the polynomial is exactly one atom.
    pub fn as_atom(&self) -> Option<Temp> {
        self.atoms().next().filter(|&atom| *self == Poly::atom(atom))
    }

    /// Returns the atom with the greatest [age](Builder::age), which is the last to be defined.
    pub fn newest(&self, b: &Builder) -> Option<Temp> {
        self.atoms().max_by_key(|&atom| (b.age(atom.into()), atom.id))
    }

    /// Returns the sum of the terms whose monomials pass `keep`.
    pub fn filtered(&self, keep: impl Fn(&[Temp]) -> bool) -> Poly {
        Poly(self.0.iter().filter(|term| keep(&term.0)).cloned().collect())
    }

    fn add_term(&mut self, monomial: Monomial, factor: i128) -> Option<()> {
        match self.0.binary_search_by(|term| term.0.cmp(&monomial)) {
            Ok(at) => match self.0[at].1.checked_add(factor)? {
                0 => _ = self.0.remove(at),
                sum => self.0[at].1 = sum,
            },
            Err(_) if factor == 0 => {}
            Err(at) => self.0.insert(at, (monomial, factor)),
        }
        (self.0.len() <= MOST_TERMS).then_some(())
    }

    /// Returns `self + factor * other`.
    pub fn plus(mut self, factor: i128, other: &Poly) -> Option<Poly> {
        other
            .0
            .iter()
            .try_for_each(|(monomial, own)| self.add_term(monomial.clone(), own.checked_mul(factor)?))?;
        Some(self)
    }

    pub fn minus(self, other: &Poly) -> Option<Poly> {
        self.plus(-1, other)
    }

    pub fn offset(self, by: i128) -> Option<Poly> {
        self.plus(1, &Poly::constant(by))
    }

    pub fn scaled(&self, factor: i128) -> Option<Poly> {
        Poly::default().plus(factor, self)
    }

    pub fn times(&self, other: &Poly) -> Option<Poly> {
        let mut result = Poly::default();
        for ((left, x), (right, y)) in
            self.0.iter().flat_map(|left| other.0.iter().map(move |right| (left, right)))
        {
            let mut monomial: Monomial = left.iter().chain(right).copied().collect();
            monomial.sort_unstable();
            (monomial.len() <= MOST_FACTORS).then_some(())?;
            result.add_term(monomial, x.checked_mul(*y)?)?;
        }
        Some(result)
    }

    /// Returns `(coefficient, rest)` such that `self = coefficient * atom + rest`, or `None` if `self` is not
    /// linear in `atom`.
    pub fn split(&self, atom: Temp) -> Option<(Poly, Poly)> {
        let mut coefficient = Poly::default();
        for (monomial, factor) in self.0.iter().filter(|term| term.0.contains(&atom)) {
            let others: Monomial = monomial.iter().copied().filter(|&other| other != atom).collect();
            (others.len() + 1 == monomial.len()).then_some(())?;
            coefficient.add_term(others, *factor)?;
        }
        Some((coefficient, self.filtered(|monomial| !monomial.contains(&atom))))
    }

    /// Substitutes `by` for `atom`. Returns `None` if `self` is not linear in `atom`.
    pub fn substituted(&self, atom: Temp, by: &Poly) -> Option<Poly> {
        let (coefficient, rest) = self.split(atom)?;
        rest.plus(1, &coefficient.times(by)?)
    }

    /// Returns `self / divisor`, if the divisor is a single term that divides every term of `self`.
    pub fn divided(&self, divisor: &Poly) -> Option<Poly> {
        let [(atoms, by)] = &divisor.0[..] else { return None };
        let mut quotient = Poly::default();
        for (monomial, factor) in &self.0 {
            let mut rest = monomial.clone();
            for atom in atoms {
                rest.remove(rest.iter().position(|other| other == atom)?);
            }
            quotient.add_term(rest, (factor % by == 0).then(|| factor / by)?)?;
        }
        Some(quotient)
    }

    /// Reduces the coefficients modulo 2^bits of `ty`, into the signed range.
    fn reduced(mut self, ty: Type) -> Poly {
        let spare = i128::BITS - ty.bits();
        self.0.iter_mut().for_each(|term| term.1 = term.1 << spare >> spare);
        self.0.retain(|term| term.1 != 0);
        self
    }

    /// Returns a lower and an upper bound on the polynomial, by interval arithmetic on its atoms. A bound
    /// that overflows saturates.
    pub fn interval(&self, b: &Builder) -> Interval {
        self.0.iter().fold((0, 0), |(low, high): Interval, (monomial, factor)| {
            let non_negative = monomial.iter().all(|&atom| b.bounds(atom.into()).low >= 0);
            let start = Some((*factor, *factor));
            let term = monomial.iter().fold(start, |so_far, &atom| {
                so_far.and_then(|(low, high)| product(Bounds { low, high, zeros: 0 }, b.bounds(atom.into())))
            });
            let (least, most) = term.unwrap_or(match (non_negative, *factor > 0) {
                (true, true) => (0, i128::MAX),
                (true, false) => (i128::MIN, 0),
                (false, _) => (i128::MIN, i128::MAX),
            });
            let add =
                |x: i128, y: i128, end: i128| if x == end || y == end { end } else { x.saturating_add(y) };
            (add(low, least, i128::MIN), add(high, most, i128::MAX))
        })
    }

    /// Returns a number `n` such that every non-constant term is a multiple of 2^n. The polynomial is then
    /// congruent to its constant term modulo 2^n.
    pub fn zeros(&self, b: &Builder) -> u32 {
        let varying = self.terms().filter(|term| !term.0.is_empty());
        varying.map(|(monomial, factor)| term_zeros(b, monomial, factor)).min().unwrap_or(64).min(64)
    }

    /// Emits IR that computes the polynomial in `ty`, with wrapping arithmetic.
    ///
    /// The sum is built from the oldest atom to the newest. Loop-invariant parts are thus subexpressions,
    /// which neighbouring indices share, and the launch constants that multiply one atom form a single
    /// coefficient.
    pub fn emit(&self, b: &mut Builder, ty: Type) -> Value {
        let Some(newest) = self.newest(b) else { return Value::int(ty, self.constant_term() as u64) };
        if b.is_launch_constant(newest.into()) && ty != Type::U64 && self.as_atom().is_none() {
            let whole = self.emit(b, Type::U64);
            return b.cast(whole, ty);
        }
        let mut coefficient = Poly::default();
        for (monomial, factor) in self.0.iter().filter(|term| term.0.contains(&newest)) {
            let mut others = monomial.clone();
            others.remove(others.iter().position(|&atom| atom == newest).unwrap_or(0));
            coefficient.0.push((others, *factor));
        }
        coefficient.0.sort_unstable();
        let (rest, atom) =
            (self.filtered(|monomial| !monomial.contains(&newest)).emit(b, ty), b.in_scope(newest.into()));
        let atom = b.cast(atom, ty);
        if coefficient.known() == Some(-1) {
            return b.sub(rest, atom);
        }
        let coefficient = coefficient.emit(b, ty);
        let term = b.mul(atom, coefficient);
        b.add(rest, term)
    }
}

/// Returns how many low bits of `factor * monomial` are known to be zero.
pub(crate) fn term_zeros(b: &Builder, monomial: &[Temp], factor: i128) -> u32 {
    factor.trailing_zeros() + monomial.iter().map(|&atom| b.bounds(atom.into()).zeros).sum::<u32>()
}

/// Converts one IR value to a polynomial.
struct Reader<'a> {
    b: &'a Builder,
    /// How many more values may be visited.
    fuel: u32,
    depth: u32,
    /// Whether the result need only be correct modulo 2^bits.
    wraps: bool,
}

impl Reader<'_> {
    fn read(&mut self, value: Value) -> Poly {
        let temp = match value {
            Value::Const(constant) => return Poly::constant(constant.int()),
            Value::Temp(temp) => temp,
        };
        let may_open = self.fuel > 0 && self.depth < MOST_NESTED;
        let def = self.b.def(value).filter(|&def| may_open && (self.wraps || self.cannot_wrap(def)));
        self.fuel = self.fuel.saturating_sub(1);
        self.depth += 1;
        let opened = def.and_then(|def| self.operation(def));
        self.depth -= 1;
        opened.map_or_else(|| Poly::atom(temp), |poly| if self.wraps { poly.reduced(temp.ty) } else { poly })
    }

    /// Returns a constant operand of an addition as a signed number, since the builder writes `x - c` as
    /// `x + (2^bits - c)`.
    fn addend(&self, value: Value) -> Option<i128> {
        let spare = 64 - value.ty().bits();
        value.known().map(|bits| i128::from((bits << spare) as i64 >> spare))
    }

    fn cannot_wrap(&self, def: Expr) -> bool {
        let interval = match def {
            Expr::Cast(x, _) => Some((self.b.bounds(x).low, self.b.bounds(x).high)),
            Expr::Binary(Binary::Add, x, y) if let Some(addend) = self.addend(y) => {
                Some((self.b.bounds(x).low + addend, self.b.bounds(x).high + addend))
            }
            Expr::Binary(op, x, y) => binary_interval(op, x.ty(), self.b.bounds(x), self.b.bounds(y)),
            _ => None,
        };
        interval.is_some_and(|(low, high)| Bounds { low, high, zeros: 0 }.fits(def.ty()))
    }

    /// Expands one operation, or returns `None` if it is not polynomial.
    fn operation(&mut self, def: Expr) -> Option<Poly> {
        if !def.ty().is_int() || def.operands().any(|operand| !operand.ty().is_int()) {
            return None;
        }
        match def {
            // A narrow value that is correct modulo its own type is not correct modulo a wider one.
            Expr::Cast(x, to) if self.wraps && to.bits() > x.ty().bits() => Some(Poly::exact(self.b, x)),
            Expr::Cast(x, _) => Some(self.read(x)),
            Expr::Binary(Binary::Add, x, y) if let Some(addend) = self.addend(y) => {
                self.read(x).offset(addend)
            }
            Expr::Binary(Binary::Add, x, y) => self.read(x).plus(1, &self.read(y)),
            Expr::Binary(Binary::Sub, x, y) => self.read(x).minus(&self.read(y)),
            Expr::Binary(Binary::Mul, x, y) => self.read(x).times(&self.read(y)),
            Expr::Binary(Binary::Shl, x, Value::Const(count)) => {
                self.read(x).scaled(1 << (count.bits() as u32 % x.ty().bits()))
            }
            Expr::Unary(crate::ir::Unary::Neg, x) => self.read(x).scaled(-1),
            _ => None,
        }
    }
}

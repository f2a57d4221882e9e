//! `num_complex::Complex` as an element, with its arithmetic and methods in kernels.
//!
//! Each operation is the same sequence of roundings as in num-complex, so `+`, `-`, `*` and `/` give the same
//! bits as on the host.

use std::any::type_name;
use std::ops;

use num_complex::Complex;
use pitchstone_macros::{foreign_element, kernel};

use crate::array::Cells;
use crate::capture::staging::{Key, StagedVersion, name_key, not_marked};
use crate::cooperative::sum::Summand;
use crate::sequence::{Adapters, Consumers, Product, Sequence, Sum};
use crate::value::number::lit;
use crate::{Exp, Float, Num, Parts};

foreign_element! {
    #[repr(C)]
    pub struct Complex<T: Num> { pub re: T, pub im: T }
}

fn complex<T: Num>(re: Exp<T>, im: Exp<T>) -> ComplexExp<T> {
    ComplexExp { re, im }
}

fn polar<T: Float>(length: Exp<T>, angle: Exp<T>) -> ComplexExp<T> {
    complex(length * angle.cos(), length * angle.sin())
}

/// Implements each operator from three bodies: for two complex numbers `z` and `w`, for `z` and a real `x`,
/// and for `x` and `z`.
macro_rules! operators {
    ($z:ident $w:ident $x:ident: $($Op:ident $op:ident $Assign:ident $assign:ident $both:block $right:block $left:block)*) => {$(
        operators!(@one $Op $op ($z: ComplexExp<T>, $w: ComplexExp<T>) $both);
        operators!(@one $Op $op ($z: ComplexExp<T>, $x: Exp<T>) $right);
        operators!(@one $Op $op ($x: Exp<T>, $z: ComplexExp<T>) $left);
        operators!(@one $Op $op ($z: &ComplexExp<T>, $w: ComplexExp<T>) { ops::$Op::$op(*$z, $w) });
        operators!(@one $Op $op ($z: &ComplexExp<T>, $x: Exp<T>) { ops::$Op::$op(*$z, $x) });
        operators!(@one $Op $op ($z: ComplexExp<T>, $w: &ComplexExp<T>) { ops::$Op::$op($z, *$w) });
        operators!(@one $Op $op ($z: &ComplexExp<T>, $w: &ComplexExp<T>) { ops::$Op::$op(*$z, *$w) });

        impl<T: Num, Other> ops::$Assign<Other> for ComplexExp<T>
        where
            Self: ops::$Op<Other, Output = Self>,
        {
            #[track_caller]
            fn $assign(&mut self, other: Other) {
                *self = ops::$Op::$op(*self, other);
            }
        }
    )*};
    (@one $Op:ident $op:ident ($a:ident: $A:ty, $b:ident: $B:ty) $body:block) => {
        impl<T: Num> ops::$Op<$B> for $A {
            type Output = ComplexExp<T>;

            #[track_caller]
            fn $op(self, $b: $B) -> ComplexExp<T> {
                let $a = self;
                $body
            }
        }
    };
}

// A real number on the left has an imaginary part of zero, which is subtracted from and not negated. That
// decides the sign of a zero result.
operators! {
    z w x:
    Add add AddAssign add_assign
        { complex(z.re + w.re, z.im + w.im) }
        { complex(z.re + x, z.im) }
        { complex(x + z.re, z.im) }
    Sub sub SubAssign sub_assign
        { complex(z.re - w.re, z.im - w.im) }
        { complex(z.re - x, z.im) }
        { complex(x - z.re, lit(T::ZERO) - z.im) }
    Mul mul MulAssign mul_assign
        { complex(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re) }
        { complex(z.re * x, z.im * x) }
        { z * x }
    Div div DivAssign div_assign
        { complex(z.re * w.re + z.im * w.im, z.im * w.re - z.re * w.im) / w.norm_sqr() }
        { complex(z.re / x, z.im / x) }
        { complex(x * z.re / z.norm_sqr(), lit(T::ZERO) - x * z.im / z.norm_sqr()) }
}

impl<T: Num> ops::Neg for ComplexExp<T> {
    type Output = Self;

    fn neg(self) -> Self {
        complex(-self.re, -self.im)
    }
}

/// Each method has the meaning of num-complex's method with the same name.
impl<T: Num> ComplexExp<T> {
    pub fn norm_sqr(&self) -> Exp<T> {
        self.re * self.re + self.im * self.im
    }

    pub fn scale(&self, factor: Exp<T>) -> Self {
        self * factor
    }

    #[track_caller]
    pub fn unscale(&self, divisor: Exp<T>) -> Self {
        self / divisor
    }

    pub fn conj(&self) -> Self {
        complex(self.re, -self.im)
    }

    #[track_caller]
    pub fn inv(&self) -> Self {
        self.conj() / self.norm_sqr()
    }
}

#[kernel]
impl<T: Num> Complex<T> {
    /// Raises the number to an integer power, by repeated squaring. The first factor is not multiplied by
    /// one, because that would turn an infinite part into a NaN.
    pub fn powu(&self, mut exponent: u32) -> Self {
        let (mut square, mut product) = (*self, None);
        while exponent > 0 {
            if exponent & 1 == 1 {
                product = Some(product.map_or(square, |earlier: Self| earlier * square));
            }
            (square, exponent) = (square * square, exponent >> 1);
        }
        product.unwrap_or(complex(T::ONE, T::ZERO))
    }

    pub fn powi(&self, exponent: i32) -> Self {
        (if exponent < 0 { self.inv() } else { *self }).powu(exponent.unsigned_abs())
    }
}

#[kernel]
impl<T: Float> Complex<T> {
    pub fn l1_norm(&self) -> T {
        self.re.abs() + self.im.abs()
    }

    pub fn norm(self) -> T {
        self.re.hypot(self.im)
    }

    pub fn arg(self) -> T {
        self.im.atan2(self.re)
    }

    pub fn to_polar(self) -> (T, T) {
        (self.norm(), self.arg())
    }

    pub fn is_nan(self) -> bool {
        self.re.is_nan() || self.im.is_nan()
    }

    pub fn is_finite(self) -> bool {
        self.re.is_finite() && self.im.is_finite()
    }

    /// Returns `e` to the power of this number. The first three branches are the special cases of C's `cexp`,
    /// in which the polar form would give a NaN by multiplying zero and infinity.
    pub fn exp(self) -> Self {
        if self.re == T::NEG_INFINITY && !self.im.is_finite() {
            complex(T::ZERO, T::ZERO)
        } else if self.re == T::INFINITY && !self.im.is_finite() {
            complex(self.re, T::NAN)
        } else if self.im == T::ZERO && (self.re == T::INFINITY || self.re.is_nan()) {
            self
        } else {
            polar(self.re.exp(), self.im)
        }
    }

    pub fn ln(self) -> Self {
        complex(self.norm().ln(), self.arg())
    }

    /// Returns the principal square root. Numbers on the two axes avoid the polar form, so that exact roots
    /// stay exact. The imaginary part keeps its sign.
    pub fn sqrt(self) -> Self {
        let two = T::ONE + T::ONE;
        let (re, im) = if self.im == T::ZERO {
            let root = self.re.abs().sqrt();
            if self.re.is_sign_positive() { (root, T::ZERO) } else { (T::ZERO, root) }
        } else if self.re == T::ZERO {
            let root = (self.im.abs() / two).sqrt();
            (root, root)
        } else {
            return polar(self.norm().sqrt(), self.arg() / two);
        };
        complex(re, im.copysign(self.im))
    }

    pub fn powf(self, exponent: T) -> Self {
        if exponent == T::ZERO {
            complex(T::ONE, T::ZERO)
        } else {
            polar(self.norm().powf(exponent), self.arg() * exponent)
        }
    }

    pub fn powc(self, exponent: Self) -> Self {
        let is_zero = exponent.re == T::ZERO && exponent.im == T::ZERO;
        if is_zero { complex(T::ONE, T::ZERO) } else { (exponent * self.ln()).exp() }
    }

    pub fn sin(self) -> Self {
        complex(self.re.sin() * self.im.cosh(), self.re.cos() * self.im.sinh())
    }

    pub fn cos(self) -> Self {
        complex(self.re.cos() * self.im.cosh(), -self.re.sin() * self.im.sinh())
    }
}

/// Makes constructors of num-complex callable in kernels, as `#[kernel(host)]` would. Each is registered
/// under the type name `Complex`, and under the key 0, which a call through a type alias looks up.
macro_rules! constructors {
    ($($name:ident <T: $Bound:ident> ($($argument:ident: $T:ident),*) $body:block)*) => {$(
        const _: () = {
            pub struct Marker<T>(T);
            constructors!(@for 0, $name <T: $Bound> ($($argument: $T),*) $body);
            constructors!(@for name_key("Complex"), $name <T: $Bound> ($($argument: $T),*) $body);
        };
    )*};
    (@for $owner:expr, $name:ident <T: $Bound:ident> ($($argument:ident: $T:ident),*) $body:block) => {
        impl<T: $Bound, F: Fn($($T),*) -> Complex<T>> StagedVersion<Marker<T>, F> for Key<{ $owner }, { name_key(stringify!($name)) }> {
            type Function = fn($(Exp<$T>),*) -> ComplexExp<T>;

            fn staged_version() -> Self::Function {
                // A function of the user's may have the same name and signature.
                if !type_name::<F>().starts_with("num_complex::") {
                    not_marked::<F>();
                }
                |$($argument),*| $body
            }
        }
    };
}

constructors! {
    new<T: Num>(re: T, im: T) { complex(re, im) }
    i<T: Num>() { complex(lit(T::ZERO), lit(T::ONE)) }
    from_polar<T: Float>(length: T, angle: T) { polar(length, angle) }
    cis<T: Float>(angle: T) { complex(angle.cos(), angle.sin()) }
}

impl<T: Num> ComplexExp<T> {
    fn of_parts([re, im]: [Exp<T>; 2]) -> Self {
        complex(re, im)
    }
}

/// A complex number is summed as the array `[re, im]` is.
#[diagnostic::do_not_recommend]
impl<T: Num> Summand for Complex<T> {
    type Wide = <[T; 2] as Summand>::Wide;
    const HAS_HALVES: bool = T::HAS_HALVES;

    fn __zero() -> ComplexExp<T> {
        ComplexExp::of_parts(<[T; 2]>::__zero())
    }

    fn __add(a: ComplexExp<T>, b: ComplexExp<T>) -> ComplexExp<T> {
        a + b
    }

    fn __widen(z: ComplexExp<T>) -> [(Exp<T>, Exp<f32>); 2] {
        <[T; 2]>::__widen([z.re, z.im])
    }

    fn __narrow(total: [(Exp<T>, Exp<f32>); 2]) -> ComplexExp<T> {
        ComplexExp::of_parts(<[T; 2]>::__narrow(total))
    }

    fn __atomic_add(cells: &mut Cells, z: ComplexExp<T>) -> ComplexExp<T> {
        ComplexExp::of_parts(<[T; 2]>::__atomic_add(cells, [z.re, z.im]))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Num, A: Parts<Peeled = Self>> Sum<A> for ComplexExp<T> {
    fn sum<I: Sequence<Item = A>>(items: I) -> Self {
        items.copied().fold(complex(lit(T::ZERO), lit(T::ZERO)), |sum, z| sum + z)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Num, A: Parts<Peeled = Self>> Product<A> for ComplexExp<T> {
    fn product<I: Sequence<Item = A>>(items: I) -> Self {
        items.copied().fold(complex(lit(T::ONE), lit(T::ZERO)), |product, z| product * z)
    }
}

//! Tests of references as operands, 16-bit float literals, methods named by path, and trait methods that
//! share a name with a built-in one.
#![allow(clippy::op_ref)]

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Point {
    x: i32,
    y: i32,
}

both! {
    impl std::ops::Mul<&i32> for Point {
        type Output = Point;

        fn mul(self, factor: &i32) -> Point {
            Point { x: self.x * factor, y: factor * self.y }
        }
    }

    impl std::ops::Sub<&Point> for &Point {
        type Output = i32;

        fn sub(self, other: &Point) -> i32 {
            self.x - other.y
        }
    }

    pub fn references((a, b): (i32, i32)) -> [i32; 10] {
        let (r, pair, mut sum, mut counts) = (&b, (&a, &b), a, [1, 2]);
        sum += &b;
        sum <<= r;
        sum /= &(b | 1).abs().max(3);
        counts[a as usize & 1] ^= pair.0;
        let minus = |p, q| p - q;
        let point = Point { x: a, y: b } * r;
        [&a * &b, a + r, r - a, 3 * r, -r, !pair.0, a >> &3u8, sum, counts[0] % &7, minus(&point, &point)]
    }

    pub fn paths((a, b): (u32, u32)) -> (u32, bool, bool, u32, usize) {
        let (divide, is_digit, less) = (u32::saturating_div, u8::is_ascii_digit, u32::lt);
        let size = size_of::<u128>() + size_of::<(char, f16)>() + std::mem::size_of::<Point>();
        (divide(a, b | 1), is_digit(&(a as u8)), less(&a, &b), <u32>::carrying_mul(a, b, 7).1, size)
    }
}

#[test]
fn operators_take_references() {
    agree(host::references, device::references, &random_vec(100));
}

#[test]
fn a_path_names_a_method() {
    agree(host::paths, device::paths, &random_vec(100));
}

#[test]
#[cfg(not(feature = "num-complex"))] // There the right operand may also be a `Complex`.
fn an_operator_still_decides_the_type_of_its_right_operand() {
    let device = kernel_fn!(|x: f32| {
        let halved = |y| 0.5 * y * (1.0 + y.abs());
        halved(x) + Default::default()
    });
    agree(|x: f32| 0.5 * x * (1.0 + x.abs()), device, &[-3.0, 0.25]);
}

#[test]
fn a_float_literal_may_be_a_16_bit_float() {
    let device = kernel_fn!(|(x, y): (f16, bf16)| {
        let mut sum: bf16 = -0.1;
        sum += y * 3.3;
        let (single, unconstrained) = (x.to_f32() * 0.1, 0.1);
        (if x > 0.5 { 0.1 * x } else { x.max(-1.0) }, sum, single, size_of_val(&unconstrained))
    });
    let (half, brain) = (f16::from_f64, bf16::from_f64);
    let host = |(x, y): (f16, bf16)| {
        (
            if x > half(0.5) { half(0.1) * x } else { x.max(half(-1.0)) },
            brain(-0.1) + y * brain(3.3),
            x.to_f32() * 0.1,
            8,
        )
    };
    agree(host, device, &[-7.0, 0.5, 0.7, 300.0].map(|x| (half(x), brain(x))));
}

mod own {
    use super::*;

    #[kernel]
    trait Own {
        fn erf(self) -> Self;
        fn checked_add(&self, other: Self) -> (Self, bool);
        fn next_up(self) -> Self;
    }

    #[kernel]
    impl Own for f32 {
        fn erf(self) -> f32 {
            self * 2.0
        }

        fn checked_add(&self, other: f32) -> (f32, bool) {
            (*self - other, true)
        }

        fn next_up(self) -> f32 {
            f32::next_up(self.next_up())
        }
    }

    #[kernel]
    fn generic<T: Float + Own>(x: T) -> T {
        T::checked_add(&x.erf(), T::ONE).0
    }

    #[test]
    fn a_traits_method_comes_before_one_of_the_same_name() {
        let device = kernel_fn!(|x: f32| {
            let by_path = f32::erf;
            [x.erf(), by_path(x), generic(x), x.checked_add(3.0).0, Own::next_up(x)]
        });
        agree(|x: f32| [x * 2.0, x * 2.0, x * 2.0 - 1.0, x - 3.0, x.next_up().next_up()], device, &[0.5]);
    }
}

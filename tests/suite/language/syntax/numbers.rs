//! The methods of numbers that return an `Option`, a `Result` or an `Ordering`.

use std::cmp::Ordering;
use std::num::FpCategory;

use super::*;

/// Defines a test of every `checked_` method of an unsigned type and its signed counterpart, on all pairs of
/// values near their limits.
macro_rules! checked {
    ($name:ident, $U:ident, $I:ident) => {
        #[test]
        fn $name() {
            #[kernel(host)]
            fn unsigned((x, y): ($U, $U)) -> ([Option<$U>; 15], [Option<u32>; 3], Option<$I>) {
                let results = [
                    x.checked_add(y),
                    x.checked_sub(y),
                    x.checked_mul(y),
                    x.checked_div(y),
                    x.checked_rem(y),
                    x.checked_div_euclid(y),
                    x.checked_rem_euclid(y),
                    x.checked_neg(),
                    x.checked_shl(y as u32),
                    x.checked_shr(y as u32),
                    x.checked_pow(y as u32 % 70),
                    x.checked_add_signed(y as $I),
                    x.checked_sub_signed(y as $I),
                    x.checked_next_power_of_two(),
                    x.checked_next_multiple_of(y),
                ];
                (
                    results,
                    [x.checked_ilog(y), x.checked_ilog2(), x.checked_ilog10()],
                    x.checked_signed_diff(y),
                )
            }
            #[kernel(host)]
            fn signed(
                (x, y): ($I, $I),
            ) -> ([Option<$I>; 13], [Option<u32>; 3], (Option<u8>, Option<i32>, Option<u64>)) {
                let results = [
                    x.checked_add(y),
                    x.checked_sub(y),
                    x.checked_mul(y),
                    x.checked_div(y),
                    x.checked_rem(y),
                    x.checked_div_euclid(y),
                    x.checked_rem_euclid(y),
                    x.checked_neg(),
                    x.checked_abs(),
                    x.checked_isqrt(),
                    x.checked_pow(y as u32 % 70),
                    x.checked_add_unsigned(y as $U),
                    x.checked_sub_unsigned(y as $U),
                ];
                let converted = (u8::try_from(x).ok(), i32::try_from(x as $U).ok(), x.try_into().ok());
                (results, [x.checked_ilog(y), x.checked_ilog2(), x.checked_ilog10()], converted)
            }
            #[kernel(host)]
            fn both(
                (x, y): ($U, $U),
            ) -> (
                ([Option<$U>; 15], [Option<u32>; 3], Option<$I>),
                ([Option<$I>; 13], [Option<u32>; 3], (Option<u8>, Option<i32>, Option<u64>)),
            ) {
                (unsigned((x, y)), signed((x as $I, y as $I)))
            }
            let near = [0, 10, 100, $U::MAX / 2]
                .into_iter()
                .flat_map(|at| (-2..=3).map(move |by| at.wrapping_add_signed(by)));
            let pairs: Vec<_> = near.clone().flat_map(|x| near.clone().map(move |y| (x, y))).collect();
            agree(both, kernel_fn!(|pair: ($U, $U)| both(pair)), &pairs);
        }
    };
}

checked!(checked_methods_of_8_bits, u8, i8);
checked!(checked_methods_of_64_bits, u64, i64);

#[test]
fn floats_compare_and_classify() {
    #[kernel(host)]
    fn f((x, y): (f32, f32)) -> (Ordering, [Option<Ordering>; 2], FpCategory, bool) {
        let is_tiny = matches!(x.classify(), FpCategory::Zero | FpCategory::Subnormal);
        (x.total_cmp(&y), [x.partial_cmp(&y), (x, 1).partial_cmp(&(y, 2))], x.classify(), is_tiny)
    }
    let values = [0.0, -0.0, 1e-40, 1.5, -2.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -f32::NAN];
    let pairs: Vec<_> = values.iter().flat_map(|&x| values.map(|y| (x, y))).collect();
    agree(f, kernel_fn!(|pair: (f32, f32)| f(pair)), &pairs);
}

same!(orders_and_characters:
    pub fn f(x: i32) -> ([std::cmp::Ordering; 3], (i32, i32), [Option<char>; 3], Option<u32>, u8) {
        let letter = (x + 72) as u8 as char;
        let kind = match letter {
            '0'..='9' => 1,
            'A' | 'a' => 2,
            other if b"XYZ".contains(&(other as u8)) => 3,
            _ => 4,
        };
        (
            [x.cmp(&3), (x % 3, x).cmp(&(1, 7)), Some(x).cmp(&(x > 0).then_some(5))],
            (x % 2, x).max((0, 9)),
            [char::from_u32((x * 0x800) as u32), char::from_digit(x as u32, 16), char::try_from(x as u32 ^ 0xD800).ok()],
            letter.to_digit(20),
            kind,
        )
    }
);

//! Users' own `macro_rules!` macros inside kernels.

use super::*;

macro_rules! quarter_round {
    ($s:ident, $a:expr, $b:expr, $by:literal) => {
        $s[$a] = $s[$a].wrapping_add($s[$b]);
        $s[$b] = ($s[$b] ^ $s[$a]).rotate_left($by);
    };
}

macro_rules! largest {
    ($only:expr $(,)?) => { $only };
    ($first:expr, $($rest:expr),+ $(,)?) => {{
        let a = $first;
        let b = largest!($($rest),+);
        if a > b { a } else { b }
    }};
}

macro_rules! scaled {
    ($x:expr) => {
        scale(2 * $x)
    };
}

same!(macros_of_the_file:
    fn scale(x: i32) -> i32 {
        x * 10
    }
    pub fn f(x: i32) -> ([u32; 3], i32, i32) {
        let (mut state, a, b, scale) = ([x as u32, 7, 9], x % 7, 3, 5);
        for i in 0..2 {
            quarter_round!(state, i, i + 1, 7);
        }
        (state, largest!(b, a, -x, a + b,), scaled!(x + scale))
    }
);

#[test]
fn macros_of_the_body_keep_their_own_names() {
    #[kernel(host)]
    pub fn f(x: i32) -> (i32, i32, i32) {
        let (mut total, step) = (0, x % 3);
        macro_rules! add {
            ($($name:ident => $value:expr);*) => {
                $(let $name = { let step_twice = 2 * step; total += $value + step_twice; total };)*
            };
        }
        macro_rules! until {
            ($cond:expr, $body:block) => {
                'again: loop {
                    if $cond {
                        break 'again;
                    }
                    $body
                }
            };
        }
        let step_twice = 100;
        add!(first => x; second => step_twice);
        'again: for _ in 0..2 {
            until!(total % 7 == 0, {
                total += 1;
                if total % 5 == 0 {
                    break 'again;
                }
            });
            total += 3;
        }
        (first, second, total)
    }
    let device = kernel_fn!(|x: i32| f(x));
    check(f, device);
}

#[test]
fn the_definition_in_scope_is_the_one_expanded() {
    mod inner {
        #[allow(unused_macros)]
        macro_rules! scaled {
            ($x:expr) => {
                0
            };
        }
    }
    macro_rules! largest {
        ($x:expr) => {
            $x + 1
        };
    }
    #[kernel(host)]
    fn scale(x: i32) -> i32 {
        x * 3
    }
    check(|x| largest!(scaled!(x)), kernel_fn!(|x: i32| largest!(scaled!(x))));
}

#[test]
fn a_macro_matches_a_lower_case_constant_by_its_path() {
    #[kernel(host)]
    fn is_at_floor(x: i32) -> bool {
        macro_rules! at_floor {
            ($x:expr) => {
                matches!($x, self::floor)
            };
        }
        at_floor!(x)
    }
    check(is_at_floor, kernel_fn!(|x: i32| is_at_floor(x)));
}

#[allow(non_upper_case_globals)]
const floor: i32 = 1;

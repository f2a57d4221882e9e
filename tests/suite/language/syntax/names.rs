//! Name resolution: a name in a kernel means what rustc resolves it to, whatever its capitalisation.

use pitchstone::prelude::*;

use super::super::mapped;
use super::check;

same! {
    a_name_in_a_pattern_binds_unless_it_is_a_constant {
        #[derive(Clone, Copy, PartialEq, Element)]
        struct Point { x: i32, y: i32 }

        #[allow(non_upper_case_globals)]
        const limit: i32 = 7;
        const ORIGIN: Point = Point { x: 0, y: 0 };

        struct Rgb;

        #[allow(non_upper_case_globals)]
        impl Rgb {
            const R: i32 = 2;
            const Green: i32 = 3;
        }
    }:

    #[allow(non_snake_case, non_upper_case_globals)]
    pub fn f(x: i32) -> [i32; 5] {
        let N = 5;
        let shadowing = match x {
            0 => N,
            N => N,
        };
        let fresh = match (x % 2, x) {
            (0, Even) if Even > 9 => Even,
            (_, limit) => limit * [1; limit as usize].len() as i32,
            (ODD, _) => ODD,
        };
        let channel = |n| match n {
            Rgb::R => 1,
            Rgb::Green => 2,
            other => other,
        };
        let place = match (Point { x: x % 2, y: x % 3 }) {
            ORIGIN => -1,
            Point { x: Rgb::R, .. } => -2,
            Point { y: Y, .. } => Y,
        };
        let (limit, M) = (x % 8, x) else { return [shadowing, fresh, channel(x), place, 0] };
        [shadowing, fresh, channel(x), place, M + limit]
    }
}

#[test]
fn a_variant_may_be_spelled_as_a_constant() {
    #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
    #[derive(Clone, Copy)]
    enum Op {
        NEG,
        keep,
        ADD(i32),
    }

    use Op::keep;

    #[kernel]
    fn apply(x: i32, #[comptime] op: Op) -> i32 {
        let copy = op;
        let sign = match copy {
            Op::NEG => -1,
            keep => 1,
            _ => 2,
        };
        match op {
            Op::ADD(n) => sign * x + n,
            _ => sign * x,
        }
    }

    let add = Op::ADD(3);
    check(|x| (-x, x, 2 * x + 3), kernel_fn!(|x: i32| (apply(x, Op::NEG), apply(x, keep), apply(x, add))));
}

same! {
    types_and_functions_may_have_any_name {
        #[derive(Clone, Copy, Element)]
        struct Lane { speed: i32 }

        #[derive(Clone, Copy, Element)]
        struct Ordering(i32);

        #[derive(Clone, Copy, Element)]
        struct Vec<const N: usize>([i32; N]);

        type Real = f32;
        type Word = u32;
    }:

    trait Speed {
        fn speed(self) -> i32;
    }

    impl Speed for Lane {
        fn speed(self) -> i32 {
            self.speed
        }
    }

    impl Ordering {
        fn rank(self) -> i32 {
            self.0
        }
    }

    impl<const N: usize> Vec<N> {
        #[allow(non_snake_case)]
        fn Last(self) -> i32 {
            Self::At(self, N - 1)
        }

        #[allow(non_snake_case)]
        fn At(all: Self, index: usize) -> i32 {
            all.0[index]
        }
    }

    #[allow(non_snake_case)]
    fn Phi(lane: Lane, order: Ordering, all: &Vec<3>) -> i32 {
        lane.speed() + order.rank() * all.Last()
    }

    pub fn f(x: i32) -> (i32, Real, Real, [Word; 2]) {
        let bytes = [x as u8, 1, 2, 3];
        (
            Phi(Lane { speed: x }, Ordering(2), &Vec([0, 1, x])),
            Real::from_bits(0x4000_0000 + x.unsigned_abs()),
            Real::from(x as i16),
            [Word::from_le_bytes(bytes), Word::from_be_bytes(bytes)],
        )
    }
}

#[test]
fn a_host_function_is_not_taken_for_its_namesake() {
    #[derive(Clone, Copy, Debug, Element)]
    struct Metres(i32);

    #[allow(non_snake_case)]
    fn Kilometres(n: i32) -> Metres {
        Metres(1000 * n)
    }

    struct Code;

    impl Code {
        fn from_bits(bits: u32) -> f32 {
            bits as f32
        }
    }

    let error = mapped::<i32, Metres>(kernel_fn!(|x: i32| Kilometres(x)), &[1]).unwrap_err();
    assert!(error.to_string().contains("Kilometres` is a host function"), "{error}");
    let error = mapped::<u32, f32>(kernel_fn!(|x: u32| Code::from_bits(x)), &[1]).unwrap_err();
    assert!(error.to_string().contains("from_bits` is a host function"), "{error}");
}

#[test]
fn a_generic_parameter_is_inferred_in_entry_points_and_helpers_alike() {
    type Out<T> = Push<T>;

    #[kernel]
    fn three<T: Element>(x: T) -> Push<T> {
        Pull::repeat(x, 3).push()
    }

    #[kernel]
    fn six<T: Element>(x: T) -> Out<T> {
        three(x).chain(three::<T>(x))
    }

    let cuda = super::super::cuda();
    assert_eq!(cuda.capture(32, six::<u8>).unwrap().call((7,)).unwrap().copy_out().unwrap(), [7; 6]);
}

same! {
    a_type_has_the_size_and_the_name_that_it_is_written_with {
        use std::any::{type_name, type_name_of_val};

        #[derive(Clone, Copy, Element)]
        struct Rgb(u8, u8, u8);

        const fn bytes<T>() -> usize {
            size_of::<T>()
        }
    }:

    trait Packed<Extra>: Copy {
        type Word;
        const OWN: usize;

        fn measures(self) -> [usize; 4] {
            [bytes::<Self::Word>(), align_of::<Extra>(), type_name::<Self::Word>().len(), Self::OWN]
        }
    }

    impl Packed<u16> for Rgb {
        type Word = u32;
        const OWN: usize = size_of::<Self>() + 10 * size_of::<Self::Word>();
    }

    impl Rgb {
        fn own(self) -> usize {
            10 * [0u8; size_of::<Self>()].len() + const { size_of::<Self>() }
        }
    }

    fn word<P: Packed<u16>>(_: P) -> usize {
        size_of::<P::Word>()
    }

    pub fn f(x: i32) -> ([usize; 4], [usize; 6]) {
        let rgb = Rgb(x as u8, 0, 0);
        let of_values = (size_of_val(&rgb), std::mem::align_of_val(&[x; 2]), type_name_of_val(&x).len());
        (rgb.measures(), [rgb.own(), word(rgb), of_values.0, of_values.1, of_values.2, size_of_val("host")])
    }
}

same! {
    a_cast_gives_a_literal_its_type_and_takes_a_host_enum {
        #[derive(Clone, Copy)]
        #[repr(i64)]
        enum Level { Low = -3, High = 1 << 40 }

        type Wide = u64;
    }:

    #[allow(unused_braces, clippy::unnecessary_cast)]
    pub fn f(x: i32) -> [u64; 7] {
        let level = Level::Low;
        let late = {
            let _ = x;
            0xFFFF_FFFF_FFFF
        } as u64;
        [!0xFFFF_FFFF as u64, !{ 1 } as Wide, Level::High as u64, level as u64, level as u8 as u64, 'é' as Wide, late]
    }
}

same! {
    a_trait_may_share_a_name_with_a_method_that_does_not_hide_it:

    trait Sign: Copy {
        fn is_negative(self) -> bool;
    }

    impl Sign for u64 {
        fn is_negative(self) -> bool {
            self >> 63 == 1
        }
    }

    impl Sign for i32 {
        fn is_negative(self) -> bool {
            self < -5
        }
    }

    impl Sign for f32 {
        fn is_negative(self) -> bool {
            self < -7.0
        }
    }

    fn generic<T: Sign>(x: T) -> bool {
        x.is_negative()
    }

    pub fn f(x: i32) -> [bool; 5] {
        [Sign::is_negative(x as u64), generic(x as u64), generic(x), x.is_negative(), (x as f32).is_negative()]
    }
}

#[test]
fn labels_that_only_hygiene_keeps_apart_are_different() {
    macro_rules! with_own_label {
        ($outer:tt) => {
            kernel_fn!(|x: i32| $outer: {
                let inner = 'exit: {
                    if x < 0 {
                        break $outer 1;
                    }
                    if x == 0 {
                        break 'exit 2;
                    }
                    3
                };
                10 * inner
            })
        };
    }
    check(|x| if x < 0 { 1 } else { 20 + 10 * x.signum() }, with_own_label!('exit));
}

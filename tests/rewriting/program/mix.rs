// The trait `Mix`, which hashes a value of any type to a `u32`. Generated functions build their results with
// it.

macro_rules! mix {
    ($(#[$mark:meta])?) => {
        // A `#[kernel] impl` cannot name `Result` directly, so it goes through an alias and its staged type.
        type Parsed = Result<u32, u8>;
        type ParsedExp = pitchstone::__private::ResultExp<Exp<u32>, Exp<u8>>;

        $(#[$mark])?
        pub trait Mix: Copy {
            type Part;
            const SALT: u32;

            fn mix(self) -> u32;

            fn onto(self, sum: u32) -> u32 {
                sum * 31 + self.mix()
            }

            fn salted(self, by: u32) -> u32 {
                self.mix() + by + Self::SALT + (size_of::<Self>() + 3 * size_of::<Self::Part>()) as u32
            }
        }

        mixes! { $(#[$mark])? {
            u32: u8 = 1, |v| v;
            u8: u16 = 2, |v| v as u32;
            i64: u32 = 3, |v| (v ^ v >> 32) as u32;
            bool: bool = 4, |v| v as u32;
            Point: u32 = 5, |v| v.x * 17 + v.y;
            Pair: (u8, u32) = 6, |v| v.0 * 19 + v.1 as u32;
            Nest: Point = 7, |v| v.point.mix() * 23 + v.cells.mix() * 2 + v.flag as u32;
            Two<u32>: u64 = 8, |v| v.a * 29 + v.b;
            (u32, u32): u8 = 9, |v| v.0 * 37 + v.1;
            (u8, Point, u32): u8 = 10, |v| v.0 as u32 + v.1.mix() * 41 + v.2 * 7;
            [u32; 2]: u8 = 11, |v| v[0] * 43 + v[1];
            [u32; 3]: u8 = 12, |v| v[0] * 47 + v[1] * 5 + v[2];
            [Point; 2]: u8 = 13, |v| v[0].mix() * 53 + v[1].mix();
            [[u32; 2]; 2]: u8 = 14, |v| v[0].mix() * 59 + v[1].mix();
            [u32; 5]: u8 = 15, |v| v[0] * 61 + v[1] * 11 + v[2] * 7 + v[3] * 3 + v[4];
            usize: u8 = 16, |v| (v as i64).mix();
            u128: char = 17, |v| (v as i64).mix() + ((v >> 64) as i64).mix() * 67;
            i128: u128 = 18, |v| (v as u128).mix();
            char: u8 = 19, |v| v as u32;
            (u32, bool): u8 = 20, |v| v.0 * 3 + v.1 as u32;
            Ring: u8 = 21, |v| v.cells.mix();
            Bag: u8 = 22, |v| v.cells.mix() * 71 + v.scale;
            Slot: Suit = 23, |v| v.key.mix() * 73 + v.suit.mix() + v.count * 9;
            Suit: u8 = 24, |v| v as u32;
            Option<u32>: Shape = 26, |v| match v { Some(n) => n * 3 + 1, None => 77 };
            Option<Point>: u8 = 27, |v| match v { Some(point) => point.mix(), None => 78 };
            [Option<u32>; 2]: u8 = 28, |v| v[0].mix() * 79 + v[1].mix();
            Parsed: u8 = 29, |v| match v { Ok(n) => n * 5, Err(n) => n as u32 * 5 + 1 };
            Either<u32, Pair>: u8 = 30, |v| match v { Left(n) => n * 7, Right(pair) => pair.mix() * 7 + 1 };
            Shape: u8 = 31, |v| match v {
                Shape::Dot => 83,
                Shape::Line(n) => n * 5 + 1,
                Shape::Rect { w, h } => (w * 89 + h as u32) * 5 + 2,
                Shape::At(point, n) => (point.mix() * 97 + n.mix()) * 5 + 3,
            };
        }}

        /// `Mix` for `Ordering`. It is a separate trait because rustc would consider a `#[kernel] impl Mix
        /// for Ordering` to overlap with the other impls.
        $(#[$mark])?
        pub trait MixOrder {
            fn mix(self) -> u32;

            fn onto(self, sum: u32) -> u32;
        }

        $(#[$mark])?
        impl MixOrder for Ordering {
            fn mix(self) -> u32 {
                self as u32
            }

            fn onto(self, sum: u32) -> u32 {
                sum * 31 + self as u32
            }
        }

        $(#[$mark])?
        pub fn weigh<T: Mix>(a: T, b: impl Mix) -> u32 {
            a.salted(T::SALT) ^ b.mix()
        }
    };
}

macro_rules! mixes {
    ($(#[$mark:meta])? {}) => {};
    ($(#[$mark:meta])? { $T:ty: $Part:ty = $salt:literal, |$v:ident| $mix:expr; $($rest:tt)* }) => {
        $(#[$mark])?
        impl Mix for $T {
            type Part = $Part;
            const SALT: u32 = $salt;

            fn mix(self) -> u32 {
                let $v = self;
                $mix
            }
        }

        mixes! { $(#[$mark])? { $($rest)* } }
    };
}

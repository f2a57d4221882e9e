//! The size of a grid or of a block, in up to three dimensions.

use crate::kernel::count;

/// A grid or block size: a count, `(x, y)` or `(x, y, z)`. Users cannot name this trait.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a count, `(x, y)` or `(x, y, z)`")]
pub trait Extent {
    fn sizes(self) -> [i64; 3];
}

macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Extent for $type {
            fn sizes(self) -> [i64; 3] {
                [count(self), 1, 1]
            }
        }
    )*};
}

counts!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<X: TryInto<i64>, Y: TryInto<i64>> Extent for (X, Y) {
    fn sizes(self) -> [i64; 3] {
        [count(self.0), count(self.1), 1]
    }
}

impl<X: TryInto<i64>, Y: TryInto<i64>, Z: TryInto<i64>> Extent for (X, Y, Z) {
    fn sizes(self) -> [i64; 3] {
        [count(self.0), count(self.1), count(self.2)]
    }
}

/// Returns `sizes` as `u32`s, if each is from 1 to its limit in `most`.
pub fn within(sizes: [i64; 3], most: [u32; 3]) -> Option<[u32; 3]> {
    (0..3).all(|axis| (1..=most[axis].into()).contains(&sizes[axis])).then(|| sizes.map(|size| size as u32))
}

pub fn describe(sizes: [i64; 3]) -> String {
    match sizes {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x} x {y}"),
        [x, y, z] => format!("{x} x {y} x {z}"),
    }
}

use pitchstone::prelude::*;

#[kernel]
trait Sign: Copy {
    fn is_negative(self) -> bool;
}

#[kernel]
impl Sign for u64 {
    fn is_negative(self) -> bool {
        self >> 63 == 1
    }
}

#[kernel]
fn signs(x: u64) -> [bool; 3] {
    [x.is_negative(), (x + 1).is_negative(), u64::is_negative(x)]
}

fn main() {}

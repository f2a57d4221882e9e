use pitchstone::prelude::*;

#[allow(non_upper_case_globals)]
const floor: u32 = 1;

#[kernel]
fn is_at_floor(x: u32) -> bool {
    macro_rules! at_floor {
        ($x:expr) => {
            match $x {
                floor => true,
                _ => false,
            }
        };
    }
    at_floor!(x)
}

fn main() {}

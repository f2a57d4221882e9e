use pitchstone::prelude::*;

mod cmp {
    #[pitchstone::prelude::kernel]
    pub fn min(a: i32, b: i32) -> i32 {
        if a.abs() < b.abs() { a } else { b }
    }
}

#[kernel]
fn nearer(a: i32, b: i32) -> i32 {
    cmp::min(a, b)
}

fn main() {}

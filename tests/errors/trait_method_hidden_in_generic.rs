use pitchstone::prelude::*;

#[kernel]
trait Lattice: Copy {
    fn max(self, other: Self) -> Self;
}

#[kernel]
fn join<T: Num + Lattice>(a: T, b: T) -> T {
    a.max(b)
}

fn main() {}

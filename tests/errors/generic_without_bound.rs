use pitchstone::prelude::*;

#[kernel]
fn double<T: Element>(xs: Pull<T>) -> Pull<T> {
    xs.map(|x| x + x)
}

fn main() {}

use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
struct Counter {
    count: u32,
}

#[kernel]
impl Counter {
    fn bump(&mut self) {
        self.count += 1;
    }
}

#[kernel]
fn count(xs: Pull<u32>) -> u32 {
    let mut counter = Counter { count: 0 };
    xs.for_each(|_| counter.bump());
    counter.count
}

fn main() {}

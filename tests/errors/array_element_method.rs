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
fn tally(i: usize) -> u32 {
    let mut counters = [Counter { count: 0 }; 4];
    counters[i].bump();
    counters[0].count
}

fn main() {}

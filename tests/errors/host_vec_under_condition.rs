use pitchstone::prelude::*;

#[kernel]
fn positives(x: i32) -> usize {
    let mut found = Vec::new();
    if x > 0 {
        found.push(x);
    }
    found.len()
}

fn main() {}

use pitchstone::prelude::*;

#[kernel]
fn search(xs: Pull<u32>) {
    loop {
        xs.for_each(|x| {
            if x == 0 {
                break;
            }
        });
    }
}

fn main() {}

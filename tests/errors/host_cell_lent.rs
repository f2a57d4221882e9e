use std::cell::Cell;

use pitchstone::prelude::*;

fn raise(flag: &Cell<Exp<bool>>) {
    flag.set(!Exp::default());
}

#[kernel]
fn negative(x: i32) -> bool {
    let flag = Cell::new(false);
    if x < 0 {
        raise(&flag);
    }
    flag.get()
}

fn main() {}

//! Compares every algorithm with its `std` equivalent, on elements of 1 to 16 bytes and under several of the
//! simulator's schedules. `cargo xtask full algorithms` runs this test.

#[path = "suite/algorithms/catalogue.rs"]
mod catalogue;

use pitchstone::prelude::*;

fn under_schedules(check: fn(&Cuda)) {
    check(&Cuda::simulator().unwrap());
    for seed in ["1", "2"] {
        check(&Cuda::builder().simulator().setting("PITCHSTONE_SCHEDULE", seed).build().unwrap());
    }
}

macro_rules! of_types {
    ($($module:ident $T:ty,)*) => {$(
        mod $module {
            use crate::catalogue::catalogue;

            catalogue!($T, crate::under_schedules);
        }
    )*};
}

of_types!(of_u8 u8, of_i16 i16, of_u32 u32, of_i64 i64, of_u128 u128,);

//! Random kernels against plain Rust: on the IR and on nvcc's PTX, with the optional passes on and off.
//!
//! A seed gives one kernel and a few launches of it. The seed also decides the kernel's family, and each family is
//! a test, which runs its share of the seeds. A failure prints the seed, the program and the arguments.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `PITCHSTONE_FUZZ=17..18` | the seeds |
//! | `PITCHSTONE_FUZZ_PTX=0` | how many of them, from the first, also run on PTX; with chosen seeds, 1,000 by default |
//! | `PITCHSTONE_FUZZ_SHOW=1` | prints every program, with its launches and its CUDA C |

#[macro_use]
mod twice;

mod batch;
mod bits;
mod case;
mod compare;
mod dice;
mod families;
mod fit;
mod launch;
mod model;
mod program;

use batch::Family;

macro_rules! families {
    ($($(#[$attribute:meta])* $name:ident: share $share:literal, panics $panics:expr;)*) => {
        const FAMILIES: &[Family] = &[$(
            Family { name: stringify!($name), share: $share, panics: $panics, case: families::$name::case },
        )*];

        $(
            #[test]
            $(#[$attribute])*
            fn $name() {
                batch::run_family(stringify!($name));
            }
        )*
    };
}

// Each family's share of the seeds, and the percentage of its launches that must panic.
families! {
    arrays: share 2, panics 2..45;
    divisions: share 2, panics 5..45;
    elements: share 3, panics 5..45;
    integers: share 2, panics 4..45;
    loops: share 4, panics 10..45;
    shared: share 2, panics 4..45;
    stencils: share 2, panics 10..45;
    sums: share 1, panics 5..45;
    surfaces: share 1, panics 3..45;
    tables: share 1, panics 5..45;
    views: share 2, panics 3..45;
}

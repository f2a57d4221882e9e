//! The compiler's fuzzer: runs random kernels on the simulator, and compares their results with plain Rust's.
//!
//! Each kernel is built with the optional passes on and off, and runs from its IR. Some kernels also run from
//! nvcc's PTX. A kernel must return plain Rust's result, or an error exactly when plain Rust panics.
//!
//! # Design
//!
//! The fuzzer generates no source text, so it never waits for rustc. A random program is a tree of enums, and
//! an interpreter runs that tree. Most interpreters are written once, and `twice!` compiles each twice:
//!
//! - As `#[kernel]` code, in a module `on_device`. The program is a `#[comptime]` parameter, so every `match`
//!   on it is resolved during capture. The interpreter disappears, and the captured kernel holds only the
//!   operations of that one program.
//! - As plain Rust, in a module `on_host`. This side uses the [`model`]: a single-threaded implementation of
//!   `Pull`, `Push` and `Mutable`, whose logic is independent of Pitchstone's. It computes the expected
//!   result.
//!
//! These terms are used throughout:
//!
//! - A **family** is a generator of programs aimed at one part of the compiler, such as the removal of bounds
//!   checks from loops, or the placement of barriers. Each family is one test.
//! - A **case** is one random program with a few **trials**. A trial is a launch's arguments and its expected
//!   result.
//! - A **near miss** is a copy of a launch with one small change, such as an array that is one element
//!   shorter. Many families size their arrays so that every access is just in bounds. A near miss then
//!   usually has to panic, which exposes a bounds check that the compiler wrongly removed.
//!
//! A seed determines both the family and the case. A failure prints the seed, the program and the arguments.
//!
//! # Adding a case
//!
//! To cover a new shape of program, add it to the choices of the closest generator in [`families`]. If it
//! needs a new operation, add a variant to the program's enum and an arm to its interpreter, and add any new
//! array method to the model. To add a family, write a module with a function `case(&mut Dice) -> Case`, and
//! list it in the table at the end of this file. `families/sums.rs` is a short example. Changing a generator
//! or the table changes the program that a seed produces, so keep a bug that the fuzzer finds as an ordinary
//! test.
//!
//! # Environment variables
//!
//! | Variable | Meaning |
//! |---|---|
//! | `PITCHSTONE_FUZZ=17..18` | the range of seeds to run |
//! | `PITCHSTONE_FUZZ_PTX=0` | how many of the first seeds also run on PTX (1,000 if a range is given) |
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

/// Defines `FAMILIES`, and one test for each family.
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

// `share` is the family's relative share of the seeds. `panics` is the range in which its percentage of
// panicking launches must lie, so that both results and panics are tested.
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

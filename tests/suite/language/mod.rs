//! Tests of the kernel language. Most compare a kernel's results with those of the same code in plain Rust.

use std::fmt::Debug;

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

/// Compiles the same items twice: as plain Rust in a module `host`, and with `#[kernel]` in a module
/// `device`.
macro_rules! both {
    ($($item:item)*) => {
        #[allow(clippy::all, arithmetic_overflow, unconditional_panic)]
        mod host {
            #[allow(unused_imports)]
            use {super::*, pitchstone::prelude::*};
            $($item)*
        }

        #[allow(clippy::all)]
        mod device {
            #[allow(unused_imports)]
            use {super::*, pitchstone::prelude::*};
            $(#[kernel] $item)*
        }
    };
}

mod applications;
mod arrays;
mod both_sides;
mod carried;
mod carried_lengths;
mod cases;
mod cliffs;
mod cooperative;
mod ending;
mod enums;
mod fields;
mod floats;
mod generated;
mod integers;
mod limits;
mod memory;
mod numbers;
mod outputs;
mod parts;
mod refusals;
mod sized_at_launch;
mod staging;
mod sums;
mod syntax;

fn cuda() -> Cuda {
    Cuda::new().expect("a device")
}

type Mapping<A, B> = Kernel<fn(Pull<A>) -> Push<B>>;

/// Runs a kernel that has one input and one output on `input`, and returns the output.
fn run<A: Element, B: Element>(kernel: &Mapping<A, B>, cuda: &Cuda, input: &[A]) -> Result<Vec<B>> {
    kernel.call((&cuda.copy_in(input)?,))?.copy_out()
}

/// Applies a kernel function to each input on the device.
fn mapped<A: Element, B: Element>(
    f: impl Fn(A::Exp) -> B::Exp + Send + Sync + 'static,
    input: &[A],
) -> Result<Vec<B>> {
    let cuda = cuda();
    run(&cuda.capture(64, move |xs: Pull<A>| xs.map(f).push())?, &cuda, input)
}

/// Asserts that the kernel function `device` and the plain function `host` agree on each input.
#[track_caller]
fn agree<A: Element + Debug, B: Element + Debug + PartialEq>(
    host: impl Fn(A) -> B,
    device: impl Fn(A::Exp) -> B::Exp + Send + Sync + 'static,
    input: &[A],
) {
    for (&x, got) in input.iter().zip(mapped::<A, B>(device, input).unwrap()) {
        assert_eq!(got, host(x), "for {x:?}");
    }
}

/// Asserts that `outcome` is a kernel panic or a rejected launch, whose message contains `words`.
#[track_caller]
fn assert_panics<T: Debug>(outcome: Result<T>, words: &str) {
    let error = outcome.expect_err(words);
    assert!(matches!(error.kind(), ErrorKind::Panic | ErrorKind::InvalidInput), "{error}");
    let text = error.to_string();
    assert!(text.contains(words) && !text.contains("did not end"), "{error}");
}

/// An operator for testing reductions and scans. `then` composes two affine maps `x -> a * x + b` on 16 bits,
/// each packed as `a << 16 | b`. Composition is associative but not commutative, so it detects any
/// reordering.
mod affine {
    pub const IDENTITY: u32 = 1 << 16;

    both! {
        pub fn then(f: u32, g: u32) -> u32 {
            ((f >> 16) * (g >> 16)) << 16 | ((f & 0xFFFF) * (g >> 16) + g) & 0xFFFF
        }
    }

    pub use {device::then, host::then as then_on_host};

    /// Returns random invertible maps, so that a long composition still depends on its first operands.
    pub fn random(len: usize) -> Vec<u32> {
        pitchstone::prelude::random_vec::<u32>(len).into_iter().map(|f| f | IDENTITY).collect()
    }
}

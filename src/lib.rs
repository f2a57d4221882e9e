//! CUDA kernels written inline in stable Rust.
//!
//! Everything is in the [`prelude`]. Start at [`Cuda`](prelude::Cuda) for the host, and at
//! [`Pull`](prelude::Pull) and [`Push`](prelude::Push) for kernels.

mod random;

#[doc(inline)]
pub use pitchstone_runtime::{Error, ErrorKind, Result};

/// All that kernels and their hosts need.
pub mod prelude {
    #[doc(inline)]
    pub use pitchstone_dsl::prelude::*;
    #[doc(inline)]
    pub use pitchstone_macros::{Element, comptime, exec, kernel, kernel_fn, launch};
    #[doc(inline)]
    pub use pitchstone_runtime::prelude::*;

    pub use crate::random::{random_seed, random_vec};
}

/// What only the macros, and Pitchstone's own tests and benchmarks, use. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use pitchstone_dsl::__private::*;
    pub use pitchstone_runtime::__private::*;
}

// The root of the support crate, which every batch links with. It is built once for each run of the fuzzer.

pub mod compare;
#[macro_use]
mod library;
#[macro_use]
mod mix;

pub mod plain {
    library! { [] [] [] }
    mix! {}
}

pub mod staged {
    library! { [#[kernel]] [#[kernel(host)]] [#[kernel]] Element }
    mix! { #[kernel] }
}

/// The library for functions marked `#[kernel(host)]`, which can call only functions that have the same
/// attribute.
pub mod shared {
    library! { [#[kernel(host)]] [#[kernel(host)]] [#[kernel]] Element }

    // `Mix` uses features that a `#[kernel(host)]` trait does not support, so each side has its own trait.
    pub use self::in_kernel::{Mix as _, MixOrder as _};
    pub use self::on_host::{Mix as _, MixOrder as _};

    mod on_host {
        use super::*;
        mix! {}
    }

    mod in_kernel {
        use super::*;
        mix! { #[kernel] }
    }
}

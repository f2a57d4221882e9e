// The crate that every batch links with. It is built once for a run.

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

/// For functions that are marked `#[kernel(host)]`, and so may call nothing else.
pub mod shared {
    library! { [#[kernel(host)]] [#[kernel(host)]] [#[kernel]] Element }

    // `Mix` needs more than a `#[kernel(host)]` trait can do, so each side has its own.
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

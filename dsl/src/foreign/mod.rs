//! Implementations of `Element` for other crates' types. Rust's orphan rule stops users from writing these,
//! so each crate has a Cargo feature here.

#[cfg(feature = "num-complex")]
mod complex;
#[cfg(feature = "mint")]
mod mint;

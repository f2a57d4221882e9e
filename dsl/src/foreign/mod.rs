//! Other crates' types as elements. Rust's orphan rule keeps users from adding them, so each is a feature here.

#[cfg(feature = "num-complex")]
mod complex;
#[cfg(feature = "mint")]
mod mint;

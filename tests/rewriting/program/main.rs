// The `main` of a batch's program. The fuzzer generates `plain.rs`, `staged.rs` and `functions.rs` beside it.

mod plain;

#[cfg(staged)]
mod staged;

fn main() {
    #[cfg(staged)]
    support::compare::all(&include!("functions.rs"));
}

// A batch's program. The fuzzer writes the files that it names.

mod plain;

#[cfg(staged)]
mod staged;

fn main() {
    #[cfg(staged)]
    support::compare::all(&include!("functions.rs"));
}

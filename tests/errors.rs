//! Compile-fail tests. Each file in `tests/errors` holds one misuse, and its `.stderr` file holds rustc's
//! message.
//!
//! After changing a message, run this test with `TRYBUILD=overwrite` and read the diff as a newcomer would.
//! The error should point at the user's token, say what to write instead, and cause no follow-on errors.

#[test]
fn each_misuse_gets_its_message() {
    // If no case is expected to pass, trybuild checks all of them in a single run of Cargo.
    trybuild::TestCases::new().compile_fail("tests/errors/*.rs");
}

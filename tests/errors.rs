//! Misuses that rustc refuses, one to a file, each with the message that the user sees.
//!
//! After a change to a message, run this with `TRYBUILD=overwrite` and read the difference as a newcomer
//! would: the error should point at the user's token, say what to write instead, and bring no others with it.

#[test]
fn each_misuse_gets_its_message() {
    // With no case that should pass, trybuild checks them all in one run of cargo.
    trybuild::TestCases::new().compile_fail("tests/errors/*.rs");
}

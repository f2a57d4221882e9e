//! The steps for the sanitizer, `testing` and the report.

use crate::workspace::Step;

pub const TEST: &[Step] = &[];

pub const FULL: &[Step] = &[];

//! The steps for what a new user does: packages, the command and the tutorial.

use crate::workspace::Step;

pub const TEST: &[Step] = &[];

pub const FULL: &[Step] = &[];

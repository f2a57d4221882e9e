//! The steps for other CUDA code and ahead-of-time builds.

use crate::workspace::Step;

pub const TEST: &[Step] = &[];

pub const FULL: &[Step] = &[];

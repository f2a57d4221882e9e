//! The optional passes, which make code faster and never change a result.

pub(super) mod addresses;
pub(super) mod conditions;
pub(super) mod dead;
mod division;

pub(super) mod group_checks;
pub(super) mod halves;
pub(super) mod limit;
pub(super) mod narrow;
pub(super) mod pad;
pub(super) mod pin;
pub(super) mod pipeline;
pub(super) mod precompute;
pub(super) mod ranges;
pub(super) mod registers;
pub(super) mod shortcuts;
pub(super) mod simplify;
pub(super) mod unroll;
pub(super) mod variables;
pub(super) mod vectorise;

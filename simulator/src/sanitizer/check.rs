//! What the sanitizer's checks have in common: how a finding ends a launch, and which memory is exempt.

use crate::machine::{Executor, Request, Step};
use crate::program::Space;
use crate::{Fault, FaultKind};

impl Executor<'_, '_> {
    /// Fails the launch with a sanitizer report, or defers the report.
    ///
    /// If the kernel can panic, the finding may only be a consequence of a panic. So the report is deferred
    /// while the launch continues with the sanitizer off, and is dropped if a panic is recorded. A use of
    /// uninitialised data before any panic is reported at once, since a later panic would be its consequence.
    pub(super) fn report(&mut self, fault: Box<Fault>) -> Step {
        let is_cause = fault.kind == FaultKind::Uninitialized && !self.machine.recorded_fault();
        if is_cause || self.machine.options.fault_record.is_none() {
            return Err(fault);
        }
        self.machine.deferred_report.get_or_insert(fault);
        self.machine.sanitize = false;
        Ok(())
    }

    /// Returns whether a lane accesses the driver's reserved shared memory, which the sanitizer ignores.
    #[inline]
    pub(super) fn is_reserved(&self, request: &Request, lane: usize) -> bool {
        let reserved = &self.machine.program.reserved_shared;
        request.space == Space::Shared && reserved.contains(&(request.addresses[lane] as u32))
    }
}

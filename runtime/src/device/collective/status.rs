//! The status that travels with each leg of a collective on NCCL.
//!
//! When a collective is queued, the host does not yet know whether the launches behind its input panicked. So
//! a small *status kernel* reads their fault records on the device, and writes two words to the leg's own
//! record. NCCL sends those words with the data, or in an all-rank collective sums them. The receiver's
//! record then stands for the sender's launches, both for the host and for the status kernel of a later
//! collective. No host has to wait.
//!
//! | Word | Each rank writes | The sum over all ranks is |
//! |---|---|---|
//! | 0 | zero, or after a panic `1 + (rank << 32)` | the number of ranks that panicked and, if only one did, its rank |
//! | 1 | a hash of its call, the *signature* | a known value, unless the calls differ |
//!
//! The kernel is written in PTX, so that a program with a bundle and no compiler can use collectives too.

use std::sync::Arc;

use pitchstone_codegen::ir::FaultRecord;
use pitchstone_codegen::toolchain::Compiled;

use super::health::Health;
use super::{Collective, Endpoint, Site, hash};
use crate::device::faults::RecordSet;
use crate::device::table::{PAGE_RECORDS, RECORD_BYTES, Table};
use crate::driver::{Code, Driver, Grid, Handle, Launch, Object};
use crate::{Error, ErrorKind, Result};

const PTX: &str = include_str!("status.ptx");
const NAME: &str = "pitchstone_status";
pub const WORDS: usize = 2;

// status.ptx hard-codes these values.
const _: () = assert!(RECORD_BYTES == 24 && PAGE_RECORDS == 1024);

/// The status kernel, loaded for one rank.
pub struct StatusKernel {
    pub module: Handle,
    function: Handle,
    /// The device address of the word that is nonzero once the communicator has failed.
    halted: u64,
}

/// Everything that can make a leg's outgoing data invalid: the inputs of the status kernel.
pub struct FaultInputs<'a> {
    pub table: &'a Table,
    pub unread: &'a RecordSet,
    /// Whether the host already knows that the data is invalid.
    pub is_poisoned: bool,
    /// The address of another status word, which is nonzero after a failure; or 0 if there is none.
    pub earlier: u64,
}

impl StatusKernel {
    pub fn load(driver: &(dyn Driver + 'static), halted: u64) -> Result<StatusKernel> {
        let compiled = Compiled::prebuilt(PTX.into(), Some(PTX.into()), String::new());
        let module = driver.load_module(Code {
            symbol: NAME,
            compiled: Some(&compiled),
            program: None,
            sanitized: false,
        })?;
        // SAFETY: the module is new.
        let function = unsafe { driver.or_discard(driver.function(module, NAME), Object::Module(module))? };
        Ok(StatusKernel { module, function, halted })
    }

    /// Writes a status to the record at `to`. Calls `launch` once for each page of the table that has unread
    /// records, and at least once. Each launch takes the previous one's result as `earlier`.
    pub fn write(
        &self,
        (to, rank, signature): (u64, usize, u64),
        FaultInputs { table, unread, is_poisoned, mut earlier }: FaultInputs<'_>,
        mut launch: impl FnMut(&Launch<'_>) -> Result<()>,
    ) -> Result<()> {
        let marker = 1 + ((rank as u64) << 32);
        let none = unread.pages().next().is_none().then_some((0, &[][..]));
        for (page, bits) in unread.pages().chain(none) {
            let mut words = [0; 7 + PAGE_RECORDS / 64];
            let first = table.address(page * PAGE_RECORDS);
            words[..7].copy_from_slice(&[
                to,
                marker,
                signature,
                is_poisoned.into(),
                earlier,
                self.halted,
                first,
            ]);
            words[7..][..bits.len()].copy_from_slice(bits);
            let (function, threads) = (self.function, 64 * bits.len().max(1) as u32);
            let grid = Grid {
                function,
                blocks: 1,
                blocks_yz: [1; 2],
                threads,
                threads_yz: [1; 2],
                dynamic_shared_bytes: 0,
            };
            launch(&Launch { grid, words: &words, starts: &[0, 1, 2, 3, 4, 5, 6, 7], lens: &[] })?;
            earlier = to;
        }
        Ok(())
    }
}

/// The hashes with which one leg checks that the ranks' calls match.
#[derive(Clone, Copy)]
pub struct Signatures {
    /// The signature to write in the outgoing status. `None` if the leg only receives.
    pub sent: Option<u64>,
    /// The signature that the incoming status must hold. `None` if the leg only sends.
    pub expected: Option<u64>,
}

/// Returns the signatures of each leg. `sequence` distinguishes an all-rank collective from earlier ones with
/// the same arguments.
pub fn signatures(collective: &Collective, sequence: u64) -> Vec<Signatures> {
    let (Endpoint { rank, size, .. }, pattern) = (&*collective.endpoint, &collective.pattern);
    let (sends, receives) = pattern.messages();
    let sends = sends.iter().map(|message| message.signature(*rank, message.peer));
    let receives = receives.iter().map(|message| message.signature(message.peer, *rank));
    if !pattern.is_for_all() {
        let sends = sends.map(|it| Signatures { sent: Some(it), expected: None });
        return sends.chain(receives.map(|it| Signatures { sent: None, expected: Some(it) })).collect();
    }
    // The sender adds each message's signature and the receiver subtracts it, so matching messages cancel in
    // the sum.
    let common = hash([pattern.signature(), sequence]);
    let own = receives.fold(sends.fold(common, u64::wrapping_add), u64::wrapping_sub);
    vec![Signatures { sent: Some(own), expected: Some(common.wrapping_mul(*size as u64)) }]
}

/// Decodes the fault record of one leg on the host.
pub struct StatusReader {
    pub health: Arc<Health>,
    pub member: usize,
    pub site: Site,
    /// The signature that the leg must receive. `None` for a send.
    pub expected: Option<u64>,
}

impl StatusReader {
    /// Returns the number of the rank's latest call. Call it while this leg's collective is that call.
    pub fn call_number(&self) -> u64 {
        self.health.members[self.member].issued()
    }

    /// Returns the error, if any, of the finished call `call_number` that left `record`. A signature mismatch
    /// also fails the communicator.
    pub fn error_in(&self, call_number: u64, record: FaultRecord) -> Option<Error> {
        let (site, rank) = (self.site, self.health.members[self.member].rank);
        if let Some(error) = self.health.failure_of(self.member, call_number) {
            return Some(error);
        }
        if record.details[0] != self.expected? {
            let message = format!(
                "rank {rank}'s {site} does not match the other ranks' calls in kind, length, type or root, or one of them \
                 has failed; on simulators the error names both calls"
            );
            return Some(self.health.fail(Error::new(ErrorKind::Collective, message)));
        }
        let senders = match record.site as u32 {
            0 => return None,
            1 => format!("rank {}", record.site >> 32),
            count => format!("{count} ranks"),
        };
        let message =
            format!("{site} took data that came from {senders}, where a kernel panicked or a call failed");
        Some(Error::new(ErrorKind::Panic, message))
    }
}

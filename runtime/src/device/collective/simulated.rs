//! Collectives between simulators. Each rank downloads its inputs, swaps them with the other ranks through a
//! matcher, computes its results on the host, and uploads them.

use std::sync::Arc;

use half::{bf16, f16};
use pitchstone_codegen::ir::{FaultRecord, Type};

use super::matching::{Payload, Request};
use super::{Buffer, Collective, Leg, Pattern, Reducer, Reduction, Transport, sources, uses};
use crate::device::{Mark, Queue, State, table};
use crate::driver::Transfer;
use crate::{Error, Result};

impl Collective {
    /// Runs the collective between simulators, blocking until the other ranks have made their calls. The
    /// caller has called `begin`.
    pub(in crate::device) fn run_simulated(self: &Arc<Self>, queue: &mut Queue<'_>) -> Result<()> {
        let Transport::Simulated(simulated_rank) = &self.endpoint.transport else {
            unreachable!("the caller has checked the transport")
        };
        let (rank, pattern) = (self.endpoint.rank, &self.pattern);
        let (sends, receives) = pattern.messages();
        let inputs = match *pattern {
            Pattern::AllReduce(from, _)
            | Pattern::ReduceScatter { from, .. }
            | Pattern::AllGather { from, .. } => vec![from],
            Pattern::Broadcast { buffer, root } if root == rank => vec![buffer],
            _ => sends.iter().map(|message| message.buffer).collect(),
        };
        let mut payloads = Vec::new();
        for (index, buffer) in inputs.into_iter().enumerate() {
            let panic = queue.poison_of(&self.legs[if pattern.is_for_all() { 0 } else { index }])?;
            payloads.push(Arc::new(Payload { rank, bytes: queue.download(buffer)?, panic }));
        }
        self.count();
        let taken = simulated_rank.submit(Request { site: self.site, pattern: pattern.clone(), payloads })?;

        let parts = taken.iter().map(|payload| &payload.bytes[..]);
        match *pattern {
            Pattern::AllReduce(to, reducer) => queue.upload(to, &reduce(reducer, parts))?,
            Pattern::ReduceScatter { to, reducer, .. } => queue
                .upload(to, &reduce(reducer, parts.map(|all| &all[rank * to.bytes()..][..to.bytes()])))?,
            Pattern::Broadcast { root, .. } if root == rank => {}
            Pattern::Broadcast { buffer: to, .. } | Pattern::AllGather { to, .. } => {
                queue.upload(to, &parts.collect::<Vec<_>>().concat())?
            }
            _ => receives
                .iter()
                .zip(parts)
                .try_for_each(|(message, part)| queue.upload(message.buffer, part))?,
        }
        for (index, leg) in self.legs.iter().enumerate() {
            let taken = match index.checked_sub(sends.len()) {
                _ if pattern.is_for_all() => &taken[..],
                Some(receive) => &taken[receive..=receive],
                None => &[],
            };
            let panic = taken
                .iter()
                .find_map(|payload| Some(payload.panic.clone()?.received(self.site, payload.rank)));
            queue.track_faults(uses(leg), None, panic);
        }
        Ok(())
    }
}

/// These copies need no wait, because the simulator runs all work synchronously.
impl Queue<'_> {
    fn download(&self, buffer: Buffer) -> Result<Vec<u8>> {
        let mut bytes = vec![0; buffer.bytes()];
        if !bytes.is_empty() {
            let to = bytes.as_mut_ptr().expose_provenance() as u64;
            // SAFETY: source and destination have the same length, and the buffer lies in a resource of the
            // current work.
            unsafe {
                self.driver().transfer(
                    Transfer::Download { to, from: buffer.address, bytes: bytes.len() },
                    self.handle(),
                )?
            };
        }
        Ok(bytes)
    }

    fn upload(&self, buffer: Buffer, bytes: &[u8]) -> Result<()> {
        assert_eq!(buffer.bytes(), bytes.len(), "the matcher has compared the lengths");
        let from = bytes.as_ptr().expose_provenance() as u64;
        let transfer =
            (!bytes.is_empty()).then_some(Transfer::Upload { to: buffer.address, from, bytes: bytes.len() });
        // SAFETY: source and destination have the same length, and the buffer lies in a resource of the
        // current work.
        transfer.map_or(Ok(()), |transfer| unsafe { self.driver().transfer(transfer, self.handle()) })
    }

    /// Returns the earliest panic behind the data that `leg` sends. Every simulated launch has finished, so
    /// the fault records can be read under the lock.
    fn poison_of(&mut self, leg: &Leg) -> Result<Option<Error>> {
        while let Some(stream) = sources(leg).find_map(|id| self.state.faults.stream_to_wait_for(id)) {
            for records in table::by_page(self.state.faults.pending_before(Mark::all(stream))) {
                let first = self.state.faults.table.address(records.start);
                let bytes = self.download(Buffer::new::<[u64; 3]>(first, records.len()))?;
                let read =
                    bytes.chunks_exact(table::RECORD_BYTES).map(bytemuck::pod_read_unaligned::<[u64; 3]>);
                let read = read.map(|[site, details @ ..]| FaultRecord { site, details });
                let State { faults, streams, .. } = &mut *self.state;
                faults.resolve(Mark::all(stream), records.zip(read), streams);
            }
        }
        Ok(self.state.faults.taint_of(sources(leg)).poison().cloned())
    }
}

/// Reduces the ranks' arrays element by element, in rank order.
fn reduce<'a>(Reducer { reduction, number }: Reducer, parts: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    fn fold<'a, T: bytemuck::Pod>(mut parts: impl Iterator<Item = &'a [u8]>, op: fn(T, T) -> T) -> Vec<u8> {
        let mut totals = parts.next().unwrap_or_default().to_vec();
        for part in parts {
            for (total, x) in totals.chunks_exact_mut(size_of::<T>()).zip(part.chunks_exact(size_of::<T>())) {
                let combined = op(bytemuck::pod_read_unaligned(total), bytemuck::pod_read_unaligned(x));
                total.copy_from_slice(bytemuck::bytes_of(&combined));
            }
        }
        totals
    }
    macro_rules! by_type {
        ($($($Type:ident $T:ident),*: $add:ident $mul:ident;)*) => {
            match number {
                $($(Type::$Type => fold::<$T>(parts, match reduction {
                    Reduction::Sum => $T::$add,
                    Reduction::Product => $T::$mul,
                    Reduction::Max => $T::max,
                    Reduction::Min => $T::min,
                }),)*)*
                _ => unreachable!("the communicator has checked the type"),
            }
        };
    }
    use std::ops::{Add, Mul};
    by_type! {
        I8 i8, U8 u8, I32 i32, U32 u32, I64 i64, U64 u64: wrapping_add wrapping_mul;
        F16 f16, BF16 bf16, F32 f32, F64 f64: add mul;
    }
}

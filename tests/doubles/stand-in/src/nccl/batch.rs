//! Runs the operations of one NCCL group, when their stream reaches them.
//!
//! Each rank writes its part of an operation to a file. It then reads the other ranks' files once they have
//! appeared, and computes its own result on the host.

use std::sync::Arc;

use half::{bf16, f16};

use super::State;
use super::mailbox::Mailbox;
use crate::driver::{Driver, Handle};
use crate::entry;
use crate::status::{Result, require};

/// The size of each `ncclDataType_t`, with its name.
pub const TYPES: [(u64, &str); 10] = [
    (1, "ncclInt8"),
    (1, "ncclUint8"),
    (4, "ncclInt32"),
    (4, "ncclUint32"),
    (8, "ncclInt64"),
    (8, "ncclUint64"),
    (2, "ncclFloat16"),
    (4, "ncclFloat32"),
    (8, "ncclFloat64"),
    (2, "ncclBfloat16"),
];

/// The name of each `ncclRedOp_t`.
pub const REDUCTIONS: [&str; 4] = ["ncclSum", "ncclProd", "ncclMax", "ncclMin"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OperationKind {
    AllReduce(&'static str),
    ReduceScatter(&'static str),
    Broadcast { root: usize },
    AllGather,
    Send { peer: usize },
    Recv { peer: usize },
}

pub struct Operation {
    pub kind: OperationKind,
    pub count: u64,
    pub ty: (u64, &'static str),
    /// The send buffer's address and size. The size is zero if there is none.
    pub from: (u64, u64),
    /// The receive buffer's address and size. The size is zero if there is none.
    pub to: (u64, u64),
}

/// The operations of one group on one communicator, which are queued as one piece of work.
pub struct Batch {
    pub communicator: Handle,
    pub operations: Vec<Operation>,
    /// If the batch was captured into a graph, a clone of
    /// [`Communicator::captured`](super::Communicator::captured).
    pub graph: Option<Arc<()>>,
}

/// The progress of the batch that a communicator has started.
pub struct Running {
    stream: Handle,
    /// The index of each unfinished operation, with the name of its files.
    open: Vec<(usize, String)>,
}

impl Batch {
    /// Describes an operation in one line, on which all ranks must agree. Each file starts with this line.
    fn signature(&self, Operation { kind, count, ty, .. }: &Operation) -> String {
        let kind = if matches!(kind, OperationKind::Send { .. } | OperationKind::Recv { .. }) {
            "a message".into()
        } else {
            format!("{kind:?}")
        };
        format!("{kind} of {count} {}{}\n", ty.1, if self.graph.is_some() { " in a graph" } else { "" })
    }
}

impl Driver {
    /// Runs the batch at the head of `stream` as far as the other ranks allow, and returns whether it has
    /// finished.
    pub fn advance(&mut self, batch: &Batch, stream: Handle) -> bool {
        self.lock_out_host(false);
        self.try_advance(batch, stream).unwrap_or_else(|error| {
            error.violation.iter().for_each(|why| entry::log_violation("NCCL's work", why));
            // The batch then hangs until the communicator is aborted.
            self.nccl
                .communicators
                .find(batch.communicator)
                .into_iter()
                .for_each(|it| it.state = State::Failed(error.code));
            false
        })
    }

    fn try_advance(&mut self, batch: &Batch, stream: Handle) -> Result<bool> {
        let communicator = self.nccl.communicators.find(batch.communicator).filter(|_| self.sticky.is_none());
        let Some(communicator) = communicator.filter(|it| !matches!(it.state, State::Aborted)) else {
            return Ok(true);
        };
        if matches!(communicator.state, State::Failed(_))
            || communicator.running.as_ref().is_some_and(|it| it.stream != stream)
        {
            return Ok(false);
        }
        let (mailbox, memory) = (&mut communicator.mailbox, &self.memory);
        let mut open = match communicator.running.take() {
            Some(running) => running.open,
            None => {
                let mut open = Vec::new();
                for (index, operation) in batch.operations.iter().enumerate() {
                    let mut data = vec![0; operation.from.1 as usize];
                    if !data.is_empty() {
                        memory.read(operation.from.0, &mut data)?;
                    }
                    open.push((
                        index,
                        post(
                            mailbox,
                            operation.kind,
                            &[batch.signature(operation).as_bytes(), &data].concat(),
                        )?,
                    ));
                }
                open
            }
        };
        for (index, name) in std::mem::take(&mut open) {
            let operation = &batch.operations[index];
            match collect(mailbox, operation, &name, &batch.signature(operation))? {
                Some(result) if result.is_empty() => {}
                Some(result) => memory.write(operation.to.0, &result)?,
                None => open.push((index, name)),
            }
        }
        communicator.running = (!open.is_empty()).then_some(Running { stream, open });
        Ok(communicator.running.is_none())
    }
}

/// Writes this rank's part of an operation, and returns the name of the operation's files.
fn post(mailbox: &mut Mailbox, kind: OperationKind, contents: &[u8]) -> Result<String> {
    let rank = mailbox.rank;
    match kind {
        OperationKind::Send { peer } => {
            let name = mailbox.next(format!("send {rank} to {peer}"));
            mailbox.write(&name, contents).map(|()| name)
        }
        // A rank numbers its sends and its receives separately, even those to itself.
        OperationKind::Recv { peer } => {
            Ok(mailbox.next(format!("recv {peer} to {rank}")).replacen("recv", "send", 1))
        }
        _ => {
            let name = mailbox.next("all".into());
            mailbox.share(&name, contents).map(|()| name)
        }
    }
}

/// Returns an operation's result, or `None` until the other ranks have done their part.
fn collect(mailbox: &Mailbox, operation: &Operation, name: &str, signature: &str) -> Result<Option<Vec<u8>>> {
    let files = match operation.kind {
        OperationKind::Send { .. } => return Ok((!mailbox.has(name)).then(Vec::new)),
        OperationKind::Recv { .. } => mailbox.take(name).map(|file| vec![file]),
        _ => mailbox.gather(name),
    };
    let Some(files) = files else { return Ok(None) };
    for file in &files {
        let theirs = String::from_utf8_lossy(file.split(|&byte| byte == b'\n').next().unwrap_or_default());
        require!(
            theirs == signature.trim_end(),
            NCCL_INVALID_USAGE,
            "the ranks' calls differ: {} and {theirs}",
            signature.trim_end()
        );
    }
    let (parts, bytes): (Vec<_>, _) =
        (files.iter().map(|file| &file[signature.len()..]).collect(), operation.to.1 as usize);
    Ok(Some(match operation.kind {
        OperationKind::AllReduce(reduction) => reduce(&parts, operation.ty, reduction),
        OperationKind::ReduceScatter(reduction) => {
            reduce(&parts, operation.ty, reduction)[mailbox.rank * bytes..][..bytes].to_vec()
        }
        _ => parts.concat(),
    }))
}

/// Reduces the ranks' buffers element by element. As in a ring algorithm, the rank at which the reduction
/// starts depends on the element.
fn reduce(parts: &[&[u8]], (size, ty): (u64, &str), reduction: &str) -> Vec<u8> {
    let size = size as usize;
    let element = |index: usize| {
        let ring = parts.iter().rev().cycle().skip(index % parts.len()).take(parts.len());
        let words = ring.map(|part| {
            part[index * size..][..size].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
        });
        words
            .reduce(|a, b| combine(a, b, (size, ty), reduction))
            .unwrap_or(0)
            .to_le_bytes()
            .into_iter()
            .take(size)
    };
    (0..parts[0].len() / size).flat_map(element).collect()
}

/// Applies a reduction to the bits of two numbers of the given type.
fn combine(a: u64, b: u64, (size, ty): (usize, &str), reduction: &str) -> u64 {
    type Conversions = (fn(u64) -> f64, fn(f64) -> u64);
    let which = REDUCTIONS.iter().position(|name| *name == reduction).unwrap_or(0);
    let (widen, narrow): Conversions = match ty {
        "ncclFloat16" => (|x| f16::from_bits(x as u16).into(), |x| f16::from_f64(x).to_bits().into()),
        "ncclBfloat16" => (|x| bf16::from_bits(x as u16).into(), |x| bf16::from_f64(x).to_bits().into()),
        "ncclFloat32" => (|x| f32::from_bits(x as u32).into(), |x| (x as f32).to_bits().into()),
        "ncclFloat64" => (f64::from_bits, f64::to_bits),
        _ => {
            let unused = if ty.starts_with("ncclInt") { 128 - 8 * size } else { 0 };
            let [a, b] = [a, b].map(|x| i128::from(x) << unused >> unused);
            return [a + b, a.wrapping_mul(b), a.max(b), a.min(b)][which] as u64;
        }
    };
    let (a, b) = (widen(a), widen(b));
    narrow([a + b, a * b, a.max(b), a.min(b)][which])
}

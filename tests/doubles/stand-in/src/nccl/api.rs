//! NCCL's entry points. Each has the name and the parameters that `nccl.h` gives it.

use std::ffi::c_char;
use std::sync::Arc;

use super::batch::{Operation, OperationKind, REDUCTIONS, TYPES};
use super::mailbox::{Id, Mailbox};
use super::{Communicator, POLL, Request, State, run_in_background};
use crate::driver::{Driver, Handle};
use crate::entry::{self, In, Needs, Out, exports};
use crate::status::{self, Code, Result, require, violation};

pub const VERSION: i32 = 2_32_07;
pub const MAGIC: u32 = 0xcafe_beef;

/// The start of `ncclConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    pub size: usize,
    pub magic: u32,
    pub version: u32,
    pub blocking: i32,
}

/// An operation's arguments: `((send buffer, receive buffer), count, data type, communicator, stream)`.
type Arguments = ((u64, u64), u64, u32, Handle, Handle);

fn reduction(op: u32) -> Result<&'static str> {
    let Some(name) = REDUCTIONS.get(op as usize) else {
        violation!(NCCL_INVALID_ARGUMENT, "{op} is no reduction")
    };
    Ok(name)
}

fn rank(driver: &mut Driver, communicator: Handle, rank: i32) -> Result<usize> {
    let size = driver.communicator(communicator)?.mailbox.size;
    require!((rank as usize) < size, NCCL_INVALID_ARGUMENT, "there is no rank {rank}");
    Ok(rank as usize)
}

/// Validates an operation's type, stream and buffers, and adds it to this thread's group.
fn operation(
    driver: &mut Driver,
    kind: OperationKind,
    ((from, to), count, ty, communicator, stream): Arguments,
) -> Result {
    let Some(&ty) = TYPES.get(ty as usize) else { violation!(NCCL_INVALID_ARGUMENT, "{ty} is no type") };
    let Communicator { device, mailbox, .. } = driver.ready(communicator)?;
    let (device, rank, size, part) =
        (*device, mailbox.rank as u64, mailbox.size as u64, count.saturating_mul(ty.0));
    let stream = driver.stream(stream)?;
    require!(driver.streams[&stream].device == device, NCCL_INVALID_USAGE, "the stream is of another device");
    // The sizes of the send and receive buffers, and the offset from the second to the first in an in-place
    // call.
    let (read, written, in_place) = match kind {
        OperationKind::AllReduce(_) => (part, part, 0),
        OperationKind::ReduceScatter(_) => {
            (part.saturating_mul(size), part, rank.wrapping_mul(part).wrapping_neg())
        }
        OperationKind::AllGather => (part, part.saturating_mul(size), rank.wrapping_mul(part)),
        OperationKind::Broadcast { root } => (if root as u64 == rank { part } else { 0 }, part, 0),
        OperationKind::Send { .. } => (part, 0, 0),
        OperationKind::Recv { .. } => (0, part, 0),
    };
    let buffers = [(from, read), (to, written)].into_iter().filter(|(_, bytes)| *bytes > 0);
    let uses = buffers
        .clone()
        .map(|(address, bytes)| driver.check_access(stream, address, bytes))
        .collect::<Result<Vec<_>>>()?;
    require!(
        buffers.into_iter().all(|(address, _)| address % ty.0 == 0),
        NCCL_INVALID_ARGUMENT,
        "a buffer is misaligned"
    );
    let is_apart = uses.len() < 2 || from + read <= to || to + written <= from;
    require!(
        is_apart || from.wrapping_sub(to) == in_place,
        NCCL_INVALID_ARGUMENT,
        "the buffers overlap, but not in place"
    );
    let operation = Operation { kind, count, ty, from: (from, read), to: (to, written) };
    driver.request(communicator, Request::Operation(operation, stream, uses))
}

exports!(
    fn ncclGetVersion(_: Nothing, out: Out<i32>) {
        out.set(VERSION)
    }

    fn ncclGetUniqueId(_: Nothing, out: Out<Id>) {
        out.set(Id::new()?)
    }

    fn ncclCommInitRankConfig(
        driver: Context,
        out: Out<Handle>,
        size: i32,
        id: Id,
        rank: i32,
        config: In<Config>,
    ) {
        let Config { size: bytes, magic, version, blocking } = config.get()?;
        let is_initialised = bytes >= size_of::<Config>() && magic == MAGIC && version >= 2_14_00;
        require!(
            is_initialised,
            NCCL_INVALID_ARGUMENT,
            "the configuration is not from NCCL_CONFIG_INITIALIZER"
        );
        require!(blocking == 0, NOT_SUPPORTED, "the stand-in has no blocking communicators");
        require!((0..size).contains(&rank), NCCL_INVALID_ARGUMENT, "there is no rank {rank} of {size}");
        let (device, mailbox) = (driver.current()?, Mailbox::new(id, rank as usize, size as usize)?);
        let communicator =
            Communicator { device, mailbox, state: State::Joining, running: None, captured: Arc::new(()) };
        let handle = driver.nccl.communicators.add(None, communicator);
        std::thread::spawn(move || run_in_background(handle));
        out.set(handle)?;
        driver.request(handle, Request::Join)
    }

    fn ncclCommGetAsyncError(driver: Nothing, communicator: Handle, out: Out<Code>) {
        out.set(driver.poll(communicator)?)
    }

    fn ncclCommFinalize(driver: Nothing, communicator: Handle) {
        driver.ready(communicator)?;
        driver.request(communicator, Request::Finalize)
    }

    fn ncclGroupStart(driver: Nothing) {
        driver.nccl.groups.entry(entry::thread()).or_default().depth += 1;
        Ok(())
    }

    fn ncclAllReduce(
        driver: Nothing,
        from: u64,
        to: u64,
        count: u64,
        ty: u32,
        op: u32,
        comm: Handle,
        stream: Handle,
    ) {
        operation(driver, OperationKind::AllReduce(reduction(op)?), ((from, to), count, ty, comm, stream))
    }

    fn ncclReduceScatter(
        driver: Nothing,
        from: u64,
        to: u64,
        count: u64,
        ty: u32,
        op: u32,
        comm: Handle,
        stream: Handle,
    ) {
        operation(driver, OperationKind::ReduceScatter(reduction(op)?), ((from, to), count, ty, comm, stream))
    }

    fn ncclBroadcast(
        driver: Nothing,
        from: u64,
        to: u64,
        count: u64,
        ty: u32,
        root: i32,
        comm: Handle,
        stream: Handle,
    ) {
        let root = rank(driver, comm, root)?;
        operation(driver, OperationKind::Broadcast { root }, ((from, to), count, ty, comm, stream))
    }

    fn ncclAllGather(driver: Nothing, from: u64, to: u64, count: u64, ty: u32, comm: Handle, stream: Handle) {
        operation(driver, OperationKind::AllGather, ((from, to), count, ty, comm, stream))
    }

    fn ncclSend(driver: Nothing, from: u64, count: u64, ty: u32, peer: i32, comm: Handle, stream: Handle) {
        let peer = rank(driver, comm, peer)?;
        operation(driver, OperationKind::Send { peer }, ((from, 0), count, ty, comm, stream))
    }

    fn ncclRecv(driver: Nothing, to: u64, count: u64, ty: u32, peer: i32, comm: Handle, stream: Handle) {
        let peer = rank(driver, comm, peer)?;
        operation(driver, OperationKind::Recv { peer }, ((0, to), count, ty, comm, stream))
    }
);

// The next three entry points take effect even when a failure is injected, as NCCL's do when they fail.

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> Code {
    let injected = entry::enter("ncclGroupEnd", Needs::Nothing, |_| Ok(()));
    entry::perform("ncclGroupEnd", |driver| {
        let Some(mut group) = driver.nccl.groups.remove(&entry::thread()) else {
            violation!(NCCL_INVALID_USAGE, "this thread has started no group");
        };
        group.depth -= 1;
        if injected != 0 {
            let failed = group.requests.iter().map(|(communicator, _)| *communicator);
            failed.for_each(|it| {
                driver
                    .nccl
                    .communicators
                    .find(it)
                    .into_iter()
                    .for_each(|it| it.state = State::Failed(injected))
            });
            return status::fail(injected);
        } else if group.depth == 0 {
            return driver.start(group.requests);
        }
        driver.nccl.groups.insert(entry::thread(), group);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(handle: Handle) -> Code {
    let injected = entry::enter("ncclCommDestroy", Needs::Nothing, |_| Ok(()));
    injected.max(entry::perform("ncclCommDestroy", |driver| {
        let Communicator { state, captured, .. } = driver.communicator(handle)?;
        require!(
            matches!(state, State::Finalized),
            NCCL_INVALID_USAGE,
            "it may block, unless it has been finalized"
        );
        require!(
            Arc::strong_count(captured) == 1,
            NCCL_INVALID_USAGE,
            "it would wait for a graph that has its work"
        );
        driver.nccl.communicators.remove(handle).map(drop)
    }))
}

/// Cancels the communicator's work at once, but returns only when no graph holds any of it.
#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(handle: Handle) -> Code {
    let (injected, mut captured) = (entry::enter("ncclCommAbort", Needs::Nothing, |_| Ok(())), None);
    let code = entry::perform("ncclCommAbort", |driver| {
        let communicator = driver.communicator(handle)?;
        (communicator.state, captured) = (State::Aborted, Some(communicator.captured.clone()));
        Ok(())
    });
    let Some(captured) = captured else { return code };
    while Arc::strong_count(&captured) > 2 {
        std::thread::sleep(POLL);
    }
    injected.max(entry::perform("ncclCommAbort", |driver| driver.nccl.communicators.remove(handle).map(drop)))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: Code) -> *const c_char {
    match code {
        status::NCCL_SYSTEM_ERROR => c"unhandled system error",
        status::NCCL_INVALID_ARGUMENT => c"invalid argument",
        status::NCCL_INVALID_USAGE => c"invalid usage",
        _ => c"unknown result code",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_: Handle) -> *const c_char {
    c"".as_ptr()
}

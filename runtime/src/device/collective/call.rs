//! Plain values that describe one rank's call of a collective.

use std::fmt;
use std::panic::Location;

use pitchstone_codegen::ir::Type;
use pitchstone_dsl::{Element, element};

/// How a reduction combines the ranks' elements. Integers wrap.
///
/// The order in which floats are combined is NCCL's choice, and so is the result of `Min` and `Max` with a
/// NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
// The variants are in the order of `ncclRedOp_t`.
pub enum Reduction {
    /// The sum of the elements.
    Sum,
    /// The product of the elements.
    Product,
    /// The greatest element.
    Max,
    /// The least element.
    Min,
}

/// Counts of one rank's calls and bytes, from
/// [`Communicator::traffic`](crate::collective::Communicator::traffic).
///
/// The bytes are those of the calls' vectors. NCCL's rings and trees may carry them over several links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The number of calls that the rank has made, including those in each replay of a graph.
    pub calls: u64,
    /// The bytes of the rank's inputs that were sent to other ranks. Each byte counts once, however many
    /// ranks received it.
    pub bytes_sent: u64,
    /// The bytes of the rank's outputs that depend on other ranks.
    pub bytes_received: u64,
}

/// The name and source location of a user's call, for error messages.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub name: &'static str,
    pub at: &'static Location<'static>,
}

impl Site {
    #[track_caller]
    pub fn new(name: &'static str) -> Site {
        Site { name, at: Location::caller() }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at {}:{}", self.name, self.at.file(), self.at.line())
    }
}

/// An array of elements in device memory, with enough of its type to compare it with another rank's.
#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    pub address: u64,
    pub len: usize,
    type_name: &'static str,
    element_bytes: usize,
    /// A hash of the element's size and of its fields' offsets and types. Unlike `type_name`, it is the same
    /// in every program.
    layout: u64,
}

impl Buffer {
    pub fn new<T: Element>(address: u64, len: usize) -> Buffer {
        let mut layout = T::__SIZE as u64;
        element::fields::<T>(|field| layout = hash([layout, field.offset.into(), field.ty as u64]));
        Buffer { address, len, type_name: std::any::type_name::<T>(), element_bytes: T::__SIZE, layout }
    }

    pub fn bytes(self) -> usize {
        self.len * self.element_bytes
    }

    /// Splits the buffer into consecutive parts of lengths `lens`. Part `i` is the message for rank `i`.
    pub fn parts(self, lens: impl IntoIterator<Item = usize>) -> Vec<Message> {
        let mut address = self.address;
        let part = |(peer, len)| {
            let buffer = Buffer { address, len, ..self };
            address += buffer.bytes() as u64;
            Message { peer, buffer }
        };
        lens.into_iter().enumerate().map(part).collect()
    }

    /// Returns whether both buffers have the same length and element type.
    pub fn matches(self, other: Buffer) -> bool {
        (self.len, self.type_name) == (other.len, other.type_name)
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.len, self.type_name)
    }
}

/// A buffer that is sent to `peer`, or received from it.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub peer: usize,
    pub buffer: Buffer,
}

impl Message {
    /// Returns a hash that is equal on the sender and the receiver if their buffers match.
    pub fn signature(self, from: usize, to: usize) -> u64 {
        hash([from as u64, to as u64, self.buffer.len as u64, self.buffer.layout])
    }
}

/// A reduction operator, and the NCCL number type that it is applied to.
#[derive(Clone, Copy)]
pub(crate) struct Reducer {
    pub reduction: Reduction,
    pub number: Type,
}

/// The kind of a collective, with its buffers.
#[derive(Clone)]
pub(crate) enum Pattern {
    Barrier,
    AllReduce(Buffer, Reducer),
    ReduceScatter {
        from: Buffer,
        to: Buffer,
        reducer: Reducer,
    },
    Broadcast {
        buffer: Buffer,
        root: usize,
    },
    AllGather {
        from: Buffer,
        to: Buffer,
    },
    /// Each list has one message for every rank, in rank order.
    AllToAll {
        sends: Vec<Message>,
        receives: Vec<Message>,
    },
    /// Point-to-point messages. This is the only pattern in which not all ranks take part.
    Exchange {
        sends: Vec<Message>,
        receives: Vec<Message>,
    },
}

impl Pattern {
    /// Returns whether every rank of the communicator must make this call.
    pub fn is_for_all(&self) -> bool {
        !matches!(self, Pattern::Exchange { .. })
    }

    /// Returns the sends and the receives. Both are empty unless this is an all-to-all or an exchange.
    pub fn messages(&self) -> (&[Message], &[Message]) {
        match self {
            Pattern::AllToAll { sends, receives } | Pattern::Exchange { sends, receives } => {
                (sends, receives)
            }
            _ => (&[], &[]),
        }
    }

    /// Describes the arguments that all ranks must agree on, as text to follow the call's name, such as " of
    /// 4 `u32` by `Sum`".
    pub fn terms(&self) -> String {
        match self {
            Pattern::AllReduce(from, reducer) | Pattern::ReduceScatter { from, reducer, .. } => {
                format!(" of {from} by `{:?}`", reducer.reduction)
            }
            Pattern::Broadcast { buffer, root } => format!(" of {buffer} from root {root}"),
            Pattern::AllGather { from, .. } => format!(" of {from}"),
            _ => String::new(),
        }
    }

    /// Returns a hash of the kind of collective and of the arguments that all ranks must agree on.
    pub fn signature(&self) -> u64 {
        let of = |kind, buffer: &Buffer, more| hash([kind, buffer.len as u64, buffer.layout, more]);
        match self {
            Pattern::Barrier => hash([0]),
            Pattern::AllReduce(buffer, reducer) => of(1, buffer, reducer.reduction as u64),
            Pattern::ReduceScatter { from, reducer, .. } => of(2, from, reducer.reduction as u64),
            Pattern::Broadcast { buffer, root } => of(3, buffer, *root as u64),
            Pattern::AllGather { from, .. } => of(4, from, 0),
            Pattern::AllToAll { .. } | Pattern::Exchange { .. } => hash([5]),
        }
    }

    /// Returns the bytes that `rank` sends to other ranks, and the bytes that it receives from them.
    pub fn bytes(&self, rank: usize, size: usize) -> (usize, usize) {
        let remote = |messages: &[Message]| {
            messages.iter().filter(|message| message.peer != rank).map(|message| message.buffer.bytes()).sum()
        };
        match self {
            _ if size == 1 => (0, 0),
            Pattern::AllReduce(buffer, _) => (buffer.bytes(), buffer.bytes()),
            Pattern::ReduceScatter { from, to, .. } => (from.bytes() - to.bytes(), to.bytes()),
            Pattern::Broadcast { buffer, root } if *root == rank => (buffer.bytes(), 0),
            Pattern::Broadcast { buffer, .. } => (0, buffer.bytes()),
            Pattern::AllGather { from, to } => (from.bytes(), to.bytes() - from.bytes()),
            _ => (remote(self.messages().0), remote(self.messages().1)),
        }
    }
}

/// Hashes `words` with SplitMix64's finaliser. Ranks compare the results, so the function must not depend on
/// the version of Rust, as std's hashers do.
pub(crate) fn hash<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0, |state, word| {
        let z = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    })
}

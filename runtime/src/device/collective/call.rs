//! One rank's part in a collective, as plain values.

use std::fmt;
use std::panic::Location;

use pitchstone_codegen::ir::Type;
use pitchstone_dsl::{Element, element};

/// How a reduction combines the ranks' elements. Integers wrap.
///
/// The order in which floats are combined is NCCL's choice, and so is the result of `Min` and `Max` with a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
// The variants are in the order of `ncclRedOp_t`.
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their product.
    Product,
    /// The greatest of them.
    Max,
    /// The least of them.
    Min,
}

/// What a rank has exchanged with the others, from [`Communicator::traffic`](crate::collective::Communicator::traffic).
///
/// The bytes are those of the calls' vectors. NCCL's rings and trees may carry them over several links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// How many calls it has made, those of each replay of a graph included.
    pub calls: u64,
    /// The bytes of its inputs that other ranks took. Each counts once, however many took it.
    pub bytes_sent: u64,
    /// The bytes of its outputs that depend on other ranks.
    pub bytes_received: u64,
}

/// A call in the user's source.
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

/// Elements in a device's memory.
#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    pub address: u64,
    pub len: usize,
    type_name: &'static str,
    element_bytes: usize,
    /// A hash of the element's scalars, which unlike its name is the same in every program.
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

    /// Its parts of these lengths, one for each rank in turn.
    pub fn parts(self, lens: impl IntoIterator<Item = usize>) -> Vec<Message> {
        let mut address = self.address;
        let part = |(peer, len)| {
            let buffer = Buffer { address, len, ..self };
            address += buffer.bytes() as u64;
            Message { peer, buffer }
        };
        lens.into_iter().enumerate().map(part).collect()
    }

    /// Whether it can receive what `other` sends.
    pub fn matches(self, other: Buffer) -> bool {
        (self.len, self.type_name) == (other.len, other.type_name)
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.len, self.type_name)
    }
}

/// A buffer that goes to one rank, or comes from one.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub peer: usize,
    pub buffer: Buffer,
}

impl Message {
    /// A hash on which its two ends agree.
    pub fn signature(self, from: usize, to: usize) -> u64 {
        hash([from as u64, to as u64, self.buffer.len as u64, self.buffer.layout])
    }
}

/// A reduction of numbers of one of NCCL's types.
#[derive(Clone, Copy)]
pub(crate) struct Reducer {
    pub reduction: Reduction,
    pub number: Type,
}

/// Who sends what to whom.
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
    /// Each list has a message for every rank, in order.
    AllToAll {
        sends: Vec<Message>,
        receives: Vec<Message>,
    },
    /// The one pattern in which only the ranks that are named take part.
    Exchange {
        sends: Vec<Message>,
        receives: Vec<Message>,
    },
}

impl Pattern {
    pub fn is_for_all(&self) -> bool {
        !matches!(self, Pattern::Exchange { .. })
    }

    /// Its sends and its receives, if it is made of those.
    pub fn messages(&self) -> (&[Message], &[Message]) {
        match self {
            Pattern::AllToAll { sends, receives } | Pattern::Exchange { sends, receives } => {
                (sends, receives)
            }
            _ => (&[], &[]),
        }
    }

    /// For a pattern that all ranks take part in, what they must agree on, in words that follow the call's name.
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

    /// A hash of its kind and its [`terms`](Pattern::terms).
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

    /// The bytes that `rank` sends to the others, and those that it receives from them.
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

/// Mixes words by SplitMix64's finaliser. Ranks compare the results, so it must not depend on the version of Rust.
pub(crate) fn hash<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0, |state, word| {
        let z = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    })
}

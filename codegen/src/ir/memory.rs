//! Buffers, and places in them.

use super::{Level, Type, Value};

/// How an element lies in memory: as it does on the host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Bytes from one element to the next. It may be zero.
    pub size: u32,
    /// Its scalars, in the order of declaration. Bytes that none covers are padding.
    pub fields: Vec<Field>,
}

/// One scalar of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Bytes from the start of the element; a multiple of the type's size.
    pub offset: u32,
    /// Its type.
    pub ty: Type,
}

impl Layout {
    /// The layout of a lone scalar.
    pub fn scalar(ty: Type) -> Layout {
        Layout { size: ty.size(), fields: vec![Field { offset: 0, ty }] }
    }

    /// The alignment in bytes that every element has at least.
    pub fn alignment(&self) -> u32 {
        self.fields.iter().map(|field| field.ty.size()).max().unwrap_or(1)
    }

    /// The type of its only scalar, if that fills it.
    pub fn as_scalar(&self) -> Option<Type> {
        match self.fields[..] {
            [Field { ty, .. }] if ty.size() == self.size => Some(ty),
            _ => None,
        }
    }
}

/// An index into [`Kernel::buffers`](super::Kernel::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

/// An index into [`Kernel::tables`](super::Kernel::tables).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableId(pub u32);

/// An array in memory.
#[derive(Clone, Debug, Hash)]
pub struct Buffer {
    /// What the user calls it.
    pub name: Option<&'static str>,
    /// Its element.
    pub layout: Layout,
    /// Where it lives.
    pub space: Space,
}

/// Where a buffer lives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Global memory, behind a pointer parameter.
    Global(Role),
    /// One array of scalars for each item of a level. It becomes variables, `Shared`, `SizedAtLaunch` or `Local`.
    Group {
        /// Any but `Grid`.
        level: Level,
        /// In elements. Zero if it has a `launch_len`.
        len: u32,
        /// A `U64` launch constant, if its length is known only then.
        launch_len: Option<Value>,
        /// Whether the user insists on registers, and where.
        in_registers: Option<super::Location>,
    },
    /// Part of the block's shared memory. Buffers that are not live together may overlap.
    Shared {
        /// Bytes from the start of shared memory.
        offset: u32,
        /// In elements.
        len: u32,
    },
    /// Part of the block's shared memory, after every `Shared` buffer. Two of these overlap only if they have one `start`.
    SizedAtLaunch {
        /// Bytes from the start of shared memory: a `U32` constant or planned parameter, and a multiple of 16.
        start: Value,
    },
    /// Private to each thread.
    Local {
        /// In elements.
        len: u32,
    },
}

/// What a global buffer is to the host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The `Pull` parameter at this position. Never written.
    Input(usize),
    /// The `Mutable` parameter at this position.
    Mutable(usize),
    /// A returned `Push`. Never read.
    Output {
        /// Its position among the results.
        index: usize,
        /// Whether some element may be left unwritten.
        may_have_holes: bool,
    },
    /// Memory that the runtime lends for one launch.
    Scratch(Contents),
    /// [`LOG_WORDS`](super::LOG_WORDS) `U64`s that receive what the kernel prints. A launch expects the first
    /// to be zero, and [`Kernel::printed`](super::Kernel::printed) reads them afterwards.
    Log,
}

/// What a launch expects to find in scratch memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    /// Anything: it writes before it reads.
    Any,
    /// These bytes in every element.
    Filled(Vec<u8>),
    /// Zeros. A launch that records no fault leaves zeros behind, so the next needs no fill.
    SelfResetting,
}

/// The address `buffer + index * buffer.layout.size + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The buffer.
    pub buffer: BufferId,
    /// `U32`, `I32` or `U64`, in elements.
    pub index: Value,
    /// In bytes. It may reach before or past the element, so only the sum need lie in the buffer.
    pub offset: i32,
}

/// What an atomic does to the value in memory. Its type is an integer, or for `Load`, `Store`, `Swap` and `Add` also a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AtomicOp {
    Load,
    Store,
    Swap,
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Stores the operand if memory holds this.
    CompareExchange(Value),
}

/// A memory ordering, at the scope of the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

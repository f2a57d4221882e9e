//! Buffers, their memory spaces, and addresses within them.

use super::{Level, Type, Value};

/// The layout of an array's element in memory, as a size and a list of scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Bytes from one element to the next. It may be zero.
    pub size: u32,
    /// The element's scalars, in the order of declaration. Bytes that no field covers are padding.
    pub fields: Vec<Field>,
}

/// One scalar of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Bytes from the start of the element; a multiple of the type's size.
    pub offset: u32,
    /// The scalar's type.
    pub ty: Type,
}

impl Layout {
    /// Returns the layout of an element that is one scalar.
    pub fn scalar(ty: Type) -> Layout {
        Layout { size: ty.size(), fields: vec![Field { offset: 0, ty }] }
    }

    /// Returns the alignment of an element in bytes, which is the size of its largest scalar.
    pub fn alignment(&self) -> u32 {
        self.fields.iter().map(|field| field.ty.size()).max().unwrap_or(1)
    }

    /// Returns the element's type if it is one scalar without padding.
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
    /// The user's name for the array, for dumps and the CUDA C.
    pub name: Option<&'static str>,
    /// The layout of one element.
    pub layout: Layout,
    /// The memory space that holds the buffer.
    pub space: Space,
}

/// The memory space of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Global memory, behind a pointer parameter.
    Global(Role),
    /// A stored array that the compiler has not placed yet. Each block, warp or thread has its own copy.
    ///
    /// The `registers` pass turns it into variables, or else `allocate` makes it `Shared`, `SizedAtLaunch` or
    /// `Local`.
    Group {
        /// The level whose threads share one copy. It is never `Grid`.
        level: Level,
        /// The length in elements, or zero if there is a `launch_len`.
        len: u32,
        /// The length as a `U64` launch constant, if it is not known at capture.
        launch_len: Option<Value>,
        /// The location of the user's call of `in_registers`, which makes it an error to put the array in
        /// memory.
        in_registers: Option<super::Location>,
    },
    /// Part of the block's shared memory. Buffers whose live ranges are disjoint may overlap.
    Shared {
        /// Bytes from the start of shared memory.
        offset: u32,
        /// The length in elements.
        len: u32,
    },
    /// Shared memory whose size the launch plan computes. It follows every `Shared` buffer. Two such buffers
    /// overlap only if they have the same `start`.
    SizedAtLaunch {
        /// Bytes from the start of shared memory: a `U32` constant or planned parameter, and a multiple of
        /// 16.
        start: Value,
    },
    /// CUDA's local memory, which is private to each thread.
    Local {
        /// The length in elements.
        len: u32,
    },
}

/// The purpose of a global buffer, which tells the host what memory to pass for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The `Pull` parameter at this position. Never written.
    Input(usize),
    /// The `Mutable` parameter at this position.
    Mutable(usize),
    /// A returned `Push`. Never read.
    Output {
        /// The output's position among the kernel's results.
        index: usize,
        /// Whether some element may be left unwritten.
        may_have_holes: bool,
    },
    /// Temporary memory that the runtime provides for one launch.
    Scratch(Contents),
    /// [`LOG_WORDS`](super::LOG_WORDS) `U64`s that receive what the kernel prints. A launch expects the first
    /// to be zero, and [`Kernel::printed`](super::Kernel::printed) reads them afterwards.
    Log,
}

/// The initial contents that a launch needs in its scratch memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    /// No initial value is needed, since the kernel writes before it reads.
    Any,
    /// Every element must hold these bytes.
    Filled(Vec<u8>),
    /// All zeros. A launch that records no fault restores the zeros itself, so the next launch needs no fill.
    SelfResetting,
}

/// The address `buffer + index * buffer.layout.size + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The buffer.
    pub buffer: BufferId,
    /// The index in elements: a `U32`, `I32` or `U64`.
    pub index: Value,
    /// A constant offset in bytes. It may reach before or past the element, so only the whole address need
    /// lie in the buffer.
    pub offset: i32,
}

/// An atomic operation. All work on integers, and `Load`, `Store`, `Swap` and `Add` also work on floats.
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
    /// Stores the operand if memory holds this expected value.
    CompareExchange(Value),
}

/// A memory ordering, as in `std::sync::atomic`, with device scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

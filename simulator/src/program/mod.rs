//! The machine's own instructions, which both loaders produce.
//!
//! Every operand is a register: constants, parameters and special registers are registers that a warp finds
//! filled in. Calls are inlined, so there is no stack.

mod builder;
mod matrix;
mod recycle;

use std::ops::Range;
use std::sync::Arc;

pub use builder::{Builder, Label};
pub use matrix::{Format, Fragment, Generation, Matrices, Mma};

use pitchstone_codegen::ir::{Boundary, Level};

use crate::lanes::Compute;
use crate::{Param, SourceLine};

/// A program has fewer instructions than this, so that the sanitizer can pack one's index with a thread's.
pub const MOST_INSTRUCTIONS: usize = 1 << 22;

/// An index into a warp's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// Reads as zero. It stands for every absent source.
    pub const ZERO: Reg = Reg(0);
    /// Is never read. It stands for every absent destination.
    pub const SINK: Reg = Reg(1);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a register holds before the first instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    /// Up to 8 of the parameter bytes.
    Param {
        offset: u32,
        size: u32,
    },
    /// Where dynamic shared memory starts.
    DynamicShared,
    DynamicSharedBytes,
    /// Each has an axis.
    Thread(usize),
    Threads(usize),
    Block(usize),
    Blocks(usize),
    Lane,
    Warp,
    Multiprocessor,
    /// A bit for each lane that is below, at or above this one, as the three flags choose.
    LaneMask([bool; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Param,
    /// Any of the others, by its [`Space::window`].
    Generic,
}

impl Space {
    /// Where it lies among generic addresses.
    pub const fn window(self) -> u64 {
        match self {
            Space::Global | Space::Generic => 0,
            Space::Shared => 0x71 << 56,
            Space::Local => 0x72 << 56,
            Space::Param => 0x73 << 56,
        }
    }

    /// The space of a generic address.
    #[inline]
    pub fn of(address: u64) -> Space {
        let holds = |space: &Space| address >> 32 == space.window() >> 32;
        [Space::Shared, Space::Local, Space::Param].into_iter().find(holds).unwrap_or(Space::Global)
    }
}

/// How an access or a fence orders memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// Whether it is volatile or atomic. Two such accesses never race.
    pub strong: bool,
    pub acquire: bool,
    pub release: bool,
    /// Whether it is sequentially consistent, as `__threadfence` is.
    pub total: bool,
    /// Whether its scope is the block rather than the device.
    pub block_only: bool,
}

impl Order {
    pub const PLAIN: Order =
        Order { strong: false, acquire: false, release: false, total: false, block_only: false };
    pub const RELAXED: Order = Order { strong: true, ..Order::PLAIN };
}

/// An access at `(src[0] * scale + offset) & address_mask`, within a buffer.
///
/// `src[1]` tags what is written to shared and local memory: bytes with another tag count as never written.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub space: Space,
    /// An index into [`Program::buffers`].
    pub buffer: u32,
    pub scale: u32,
    pub offset: u64,
    pub address_mask: u64,
    /// The bytes of one element: 1, 2, 4 or 8.
    pub width: u8,
    /// 1, 2 or 4 elements, of 16 bytes at most.
    pub count: u8,
    /// Whether a load extends the sign.
    pub signed: bool,
    pub order: Order,
    /// Whether the counters see it. An mbarrier's accesses are synchronisation, not traffic.
    pub metered: bool,
}

impl Access {
    /// A plain access to `count` elements at the address in `src[0]`.
    pub fn new(space: Space, width: u32, count: usize) -> Access {
        let (width, count, order) = (width as u8, count as u8, Order::PLAIN);
        Access {
            space,
            buffer: 0,
            scale: 1,
            offset: 0,
            address_mask: !0,
            width,
            count,
            signed: false,
            order,
            metered: true,
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        usize::from(self.width) * usize::from(self.count)
    }
}

/// A read-modify-write.
#[derive(Clone)]
pub struct Update {
    /// The new value, from the old one, two operands and the space.
    pub apply: Arc<dyn Fn(u64, [u64; 2], Space) -> u64 + Send + Sync>,
    pub kind: UpdateKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateKind {
    Arithmetic,
    /// The old value has no part in the new one.
    Swap,
    CompareAndSwap,
}

impl Update {
    pub fn new(kind: UpdateKind, f: impl Fn(u64, [u64; 2], Space) -> u64 + Send + Sync + 'static) -> Update {
        Update { apply: Arc::new(f), kind }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// A way to make one value of many lanes' or threads'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Add,
    And,
    Or,
    Xor,
    Min { signed: bool },
    Max { signed: bool },
}

impl Fold {
    pub fn apply(self, a: u32, b: u32) -> u32 {
        let key = |signed: bool| move |x: &u32| x ^ u32::from(signed) << 31;
        match self {
            Fold::Add => a.wrapping_add(b),
            Fold::And => a & b,
            Fold::Or => a | b,
            Fold::Xor => a ^ b,
            Fold::Min { signed } => std::cmp::min_by_key(a, b, key(signed)),
            Fold::Max { signed } => std::cmp::max_by_key(a, b, key(signed)),
        }
    }
}

/// What the lanes in `src[0]` do together with the values in `src[1]`, once all have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// The only one that orders memory.
    Sync,
    /// Only brings the lanes together, for an instruction of the whole warp.
    Converge,
    /// `src[2]` and `src[3]` are PTX's `b` and `c`. `dst[1]` is whether the source lane was in range.
    Shuffle(Shuffle),
    Ballot,
    /// Of 32-bit values or predicates.
    Reduce(Fold),
    /// Compares the bits in this mask.
    MatchAny(u64),
    /// The members if they agree, else zero. `dst[1]` is whether they do.
    MatchAll(u64),
    /// The lowest member. `dst[1]` is whether that is this lane.
    Elect,
}

/// Barrier number `src[0]`, for `src[1]` threads, or for all if that is zero.
#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    /// If not, the warp arrives and goes on.
    pub waits: bool,
    /// Whether a warp's lanes must all be at the same instruction.
    pub aligned: bool,
    /// Folds the predicates in `src[2]`.
    pub fold: Option<Fold>,
}

/// A read of the texture `src[0]` at `src[1]` and, with two dimensions, `src[2]`.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub two_dimensions: bool,
    pub integer_coordinates: bool,
    pub gives_floats: bool,
}

/// What a surface access outside the image does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    Trap,
    Clamp,
    Zero,
}

/// An access to the surface `src[0]` at byte `src[1]` of row `src[6]`. It stores `src[2..6]`.
#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub stores: bool,
    pub width: u32,
    pub count: usize,
    pub outside: Outside,
}

/// What a thread does about the asynchronous copies that it has issued.
#[derive(Clone, Copy, Debug)]
pub enum CopyGroups {
    /// Closes a group, which may be empty.
    Commit,
    /// Waits for all but this many of the latest groups.
    Wait(u32),
    /// Hands them all to the mbarrier that the next instruction updates.
    Arrive,
}

#[derive(Clone)]
pub enum Op {
    /// `dst[0]` from `src[0..4]`.
    Compute(Compute),
    /// `dst[0]` from `src[0]`.
    Move,
    Load(Access),
    /// Stores `src[2..]`.
    Store(Access),
    /// Its operands are `src[2]` and `src[3]`.
    Atomic(Access, Update),
    /// Copies `src[3]` bytes from the global address `src[2]` to the shared address `src[0]`. The next instruction
    /// updates its mbarrier.
    BulkCopy,
    /// Starts to copy to the first access from the second, whose address is in `src[2]`. Only `src[3]` bytes are read,
    /// and zeros follow them.
    CopyAsync(Box<[Access; 2]>),
    CopyGroups(CopyGroups),
    Matrices(Matrices),
    Mma(Mma),
    Fence(Order),
    /// Tells the sanitizer where items lie.
    Boundary(Level, Boundary),
    /// Holds a [`Label`] until the program is finished, and then an instruction's index.
    Branch(u32),
    /// Branches to entry `src[0]`.
    Switch(Box<[u32]>),
    Exit,
    Trap(&'static str),
    Barrier(Barrier),
    Collective(Collective),
    Sample(Sample),
    Surface(Surface),
    /// C's `vprintf`, with the format at `src[0]` and the arguments at `src[2]`.
    Print,
    ActiveMask,
    Clock,
    /// Lets others run, as a poll does.
    Sleep,
    Nothing,
}

#[derive(Clone)]
pub struct Inst {
    pub op: Op,
    /// The predicate that enables a lane, and the value that it must have.
    pub guard: Option<(Reg, bool)>,
    /// False for all but one of the instructions that a loader made of a single one.
    pub counted: bool,
    /// Whether it counts as an integer division. One by a constant does not, since a GPU multiplies instead.
    pub divides: bool,
    pub dst: [Reg; 4],
    pub src: [Reg; 10],
}

/// Where an instruction came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub source: Option<SourceLine>,
    pub ptx_line: Option<u32>,
}

/// A named range of one space.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub space: Space,
    /// A constant or a parameter.
    pub base: Preset,
    pub bytes: u64,
    /// The size of an element, or zero if that is unknown.
    pub element: u32,
    /// In a kernel that marks its items, the level of the code that made it.
    pub owner: Level,
}

impl Buffer {
    /// A buffer whose elements are unknown.
    pub fn new(name: String, space: Space, base: Preset, bytes: u64) -> Buffer {
        Buffer { name, space, base, bytes, element: 0, owner: Level::Grid }
    }
}

pub struct Program {
    pub name: String,
    /// It ends with an exit.
    pub code: Vec<Inst>,
    /// One for each instruction.
    pub origins: Vec<Origin>,
    pub registers: usize,
    pub presets: Vec<(Reg, Preset)>,
    /// The registers that count the lives of buffers for the sanitizer, and steer nothing.
    pub tags: Vec<Reg>,
    /// The first is every address.
    pub buffers: Vec<Buffer>,
    pub params: Vec<Param>,
    pub shared_bytes: u32,
    /// The part of those that is the driver's. It counts against no limit, and the sanitizer leaves it alone: NVIDIA's
    /// headers, which alone use it, rely there on more than PTX promises.
    pub reserved_shared: Range<u32>,
    /// A power of two.
    pub dynamic_shared_alignment: u32,
    pub local_bytes: u32,
    pub max_threads: u32,
    /// The only block that it can run as.
    pub required_threads: Option<[u32; 3]>,
    /// Whether the IR's rules hold, which are stricter than PTX's: every thread meets at the same barrier or
    /// collective, and blocks may start in any order.
    pub from_ir: bool,
}

impl Program {
    /// The shared memory that the kernel itself declares.
    pub fn static_shared_bytes(&self) -> u32 {
        self.shared_bytes - self.reserved_shared.len() as u32
    }

    pub fn dynamic_shared_start(&self) -> u32 {
        self.shared_bytes.next_multiple_of(self.dynamic_shared_alignment)
    }
}

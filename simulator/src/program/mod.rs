//! The simulator's own instruction set, which both front ends produce and the machine executes.
//!
//! A [`Program`] is a flat list of predicated instructions over 64-bit registers. Each [`Inst`] has fixed
//! arrays of source and destination registers, `src` and `dst`, and each [`Op`] says which slots it uses.
//!
//! Every operand is a register. Constants, parameters and special registers such as `%tid.x` are [`Preset`]s:
//! registers that are filled in before the warp starts. Calls are inlined, so there is no stack.

mod builder;
mod matrix;
mod regalloc;

use std::ops::Range;
use std::sync::Arc;

pub use builder::{Builder, Label};
pub use matrix::{Fragment, Generation, Matrices, MatrixFormat, Mma};

use pitchstone_codegen::ir::{Boundary, Level};

use crate::lanes::Compute;
use crate::{Param, SourceLine};

/// The limit on a program's length, so that the sanitizer can pack an instruction's index and a thread's
/// index into 32 bits.
pub const MAX_INSTRUCTIONS: usize = 1 << 22;

/// A register: an index into a warp's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// Reads as zero, and fills every unused source slot.
    pub const ZERO: Reg = Reg(0);
    /// Is never read, and fills every unused destination slot.
    pub const SINK: Reg = Reg(1);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The value of a read-only register that is filled in before the first instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    /// Up to 8 of the parameter bytes.
    Param {
        offset: u32,
        size: u32,
    },
    /// The address at which dynamic shared memory starts.
    DynamicShared,
    DynamicSharedBytes,
    /// `threadIdx` along an axis.
    Thread(usize),
    /// `blockDim` along an axis.
    Threads(usize),
    /// `blockIdx` along an axis.
    Block(usize),
    /// `gridDim` along an axis.
    Blocks(usize),
    Lane,
    Warp,
    Multiprocessor,
    /// `%lanemask_*`. The three flags include the lanes below this one, this lane, and the lanes above it.
    LaneMask([bool; 3]),
}

/// A state space, in PTX's terms. Constant memory is treated as global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Param,
    /// Any of the other spaces, decided for each address by [`Space::of`].
    Generic,
}

impl Space {
    /// Returns the generic address at which this space starts.
    pub const fn window(self) -> u64 {
        match self {
            Space::Global | Space::Generic => 0,
            Space::Shared => 0x71 << 56,
            Space::Local => 0x72 << 56,
            Space::Param => 0x73 << 56,
        }
    }

    /// Returns the space that a generic address points into.
    #[inline]
    pub fn of(address: u64) -> Space {
        let holds = |space: &Space| address >> 32 == space.window() >> 32;
        [Space::Shared, Space::Local, Space::Param].into_iter().find(holds).unwrap_or(Space::Global)
    }
}

/// The memory ordering and scope of an access or a fence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// Whether the access is volatile or atomic, which PTX calls *strong*. Two strong accesses never race.
    pub strong: bool,
    pub acquire: bool,
    pub release: bool,
    /// Whether the ordering is sequentially consistent, as `__threadfence` is.
    pub total: bool,
    /// Whether the scope is the block rather than the device.
    pub block_only: bool,
}

impl Order {
    pub const PLAIN: Order =
        Order { strong: false, acquire: false, release: false, total: false, block_only: false };
    pub const RELAXED: Order = Order { strong: true, ..Order::PLAIN };
}

/// A memory access at the address `(src[0] * scale + offset) & address_mask`, relative to the start of
/// `buffer`.
///
/// For shared and local memory, `src[1]` holds the buffer's *lifetime tag*. Each byte remembers the tag that
/// it was written with, and reads as uninitialised under any other. That catches reads of data left by an
/// earlier array at the same address.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub space: Space,
    /// An index into [`Program::buffers`]. Zero means a plain address, with no bounds of its own.
    pub buffer: u32,
    pub scale: u32,
    pub offset: u64,
    pub address_mask: u64,
    /// The bytes of one element: 1, 2, 4 or 8.
    pub width: u8,
    /// The number of elements: 1, 2 or 4, of at most 16 bytes in all.
    pub count: u8,
    /// Whether a load sign-extends its result.
    pub signed: bool,
    pub order: Order,
    /// Whether the counters see the access. It is false only for an mbarrier's accesses, which are
    /// synchronisation rather than traffic, and the machine also recognises them by this.
    pub metered: bool,
}

impl Access {
    /// Creates a plain (non-atomic) access to `count` elements of `width` bytes at the address in `src[0]`.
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

/// The operation of an atomic read-modify-write.
#[derive(Clone)]
pub struct Update {
    /// Computes the new value from the old value, the two operands and the state space.
    pub apply: Arc<dyn Fn(u64, [u64; 2], Space) -> u64 + Send + Sync>,
    pub kind: UpdateKind,
}

/// How an atomic's new value depends on the old one, for taint tracking and for recognising spin loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateKind {
    Arithmetic,
    /// The new value does not depend on the old one.
    Swap,
    CompareAndSwap,
}

impl Update {
    pub fn new(kind: UpdateKind, f: impl Fn(u64, [u64; 2], Space) -> u64 + Send + Sync + 'static) -> Update {
        Update { apply: Arc::new(f), kind }
    }
}

/// The mode of a `shfl` instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// The operator of a reduction across lanes or threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReduceOp {
    Add,
    And,
    Or,
    Xor,
    Min { signed: bool },
    Max { signed: bool },
}

impl ReduceOp {
    pub fn apply(self, a: u32, b: u32) -> u32 {
        let key = |signed: bool| move |x: &u32| x ^ u32::from(signed) << 31;
        match self {
            ReduceOp::Add => a.wrapping_add(b),
            ReduceOp::And => a & b,
            ReduceOp::Or => a | b,
            ReduceOp::Xor => a ^ b,
            ReduceOp::Min { signed } => std::cmp::min_by_key(a, b, key(signed)),
            ReduceOp::Max { signed } => std::cmp::max_by_key(a, b, key(signed)),
        }
    }
}

/// A warp collective. `src[0]` is the member mask and `src[1]` is each lane's value. The operation runs once
/// all members have arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// `__syncwarp`, the only collective that orders memory.
    Sync,
    /// Reconverges the lanes and does nothing else. It precedes an instruction that needs the whole warp.
    Converge,
    /// `src[2]` and `src[3]` are PTX's `b` and `c`. `dst[1]` is whether the source lane was in range.
    Shuffle(Shuffle),
    Ballot,
    /// Reduces 32-bit values or predicates.
    Reduce(ReduceOp),
    /// Returns the members whose value equals this lane's, comparing only the bits in the given mask.
    MatchAny(u64),
    /// Returns the member mask if all members agree in the given bits, else zero. `dst[1]` is whether they
    /// agree.
    MatchAll(u64),
    /// Returns the lowest member. `dst[1]` is whether this lane is that member.
    Elect,
}

/// A barrier among a block's warps. `src[0]` is its number, and `src[1]` is its thread count, or zero for the
/// whole block.
#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    /// Whether the warp waits (`bar.sync`), or only arrives and continues (`bar.arrive`).
    pub waits: bool,
    /// Whether a warp's lanes must all be at the same instruction.
    pub aligned: bool,
    /// The reduction of a `bar.red`, which is applied to the predicates in `src[2]`.
    pub fold: Option<ReduceOp>,
}

/// A texture fetch. `src[0]` is the texture object, `src[1]` is x, and `src[2]` is y in two dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub two_dimensions: bool,
    pub integer_coordinates: bool,
    pub returns_floats: bool,
}

/// What a surface access outside the image does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfBounds {
    Trap,
    Clamp,
    Zero,
}

/// A surface load or store. `src[0]` is the surface object, `src[1]` is x in bytes, and `src[6]` is y. A
/// store's values are `src[2..6]`.
#[derive(Clone, Copy, Debug)]
pub struct Surface {
    pub stores: bool,
    pub width: u32,
    pub count: usize,
    pub outside: OutOfBounds,
}

/// An operation on the asynchronous copies that a thread has issued.
#[derive(Clone, Copy, Debug)]
pub enum CopyGroups {
    /// `cp.async.commit_group`: closes the current group of copies, which may be empty.
    Commit,
    /// `cp.async.wait_group`: waits until at most this many of the latest groups are pending.
    Wait(u32),
    /// `cp.async.mbarrier.arrive`: makes the mbarrier that the next instruction updates track all the copies.
    Arrive,
}

/// What an instruction does. `src` and `dst` are the register slots of its [`Inst`].
#[derive(Clone)]
pub enum Op {
    /// Computes `dst[0]` from `src[0..4]`.
    Compute(Compute),
    /// Copies `src[0]` to `dst[0]`.
    Move,
    Load(Access),
    /// Stores `src[2..]`.
    Store(Access),
    /// An atomic read-modify-write with the operands `src[2]` and `src[3]`. `dst[0]` gets the old value.
    Atomic(Access, Update),
    /// `cp.async.bulk`: copies `src[3]` bytes from the global address `src[2]` to the shared address
    /// `src[0]`. The next instruction updates the copy's mbarrier.
    BulkCopy,
    /// `cp.async`, with the accesses `[target, source]`. The source's address is in `src[2]`. Only `src[3]`
    /// bytes are read, and the rest of the target is filled with zeros.
    CopyAsync(Box<[Access; 2]>),
    CopyGroups(CopyGroups),
    Matrices(Matrices),
    Mma(Mma),
    Fence(Order),
    /// Marks the start of an item, or the start or end of a parallel statement, for the sanitizer.
    Boundary(Level, Boundary),
    /// Branches to an instruction's index. Until [`Builder::finish`], the number is a [`Label`].
    Branch(u32),
    /// Branches to entry number `src[0]` of the table.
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
    /// `nanosleep`. The scheduler treats it as a poll, and lets other lanes and warps run.
    Sleep,
    Nothing,
}

/// One instruction.
#[derive(Clone)]
pub struct Inst {
    pub op: Op,
    /// The predicate register, and the value that it must have for a lane to execute the instruction.
    pub guard: Option<(Reg, bool)>,
    /// Whether the instruction counters see it. When one PTX instruction or IR statement becomes several
    /// instructions, only one of them is counted.
    pub counted: bool,
    /// Whether it counts as an integer division. Division by a constant does not, since a GPU multiplies
    /// instead.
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

/// A named range of one state space, used for bounds checks and for naming addresses in reports.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub space: Space,
    /// The start address, which is a constant or a parameter.
    pub base: Preset,
    pub bytes: u64,
    /// The size of an element, or zero if that is unknown.
    pub element: u32,
    /// In a kernel that marks its items, the level of the code that allocated the buffer.
    pub owner: Level,
}

impl Buffer {
    /// Creates a buffer whose element size is unknown.
    pub fn new(name: String, space: Space, base: Preset, bytes: u64) -> Buffer {
        Buffer { name, space, base, bytes, element: 0, owner: Level::Grid }
    }
}

/// One kernel, ready for the machine to run.
pub struct Program {
    pub name: String,
    /// The instructions. The last is an exit.
    pub code: Vec<Inst>,
    /// The source position of each instruction.
    pub origins: Vec<Origin>,
    /// The number of registers, and so of rows in each warp.
    pub registers: usize,
    pub presets: Vec<(Reg, Preset)>,
    /// The registers that hold lifetime tags (see [`Access`]). They never affect results or control flow.
    pub tags: Vec<Reg>,
    /// The named buffers. Entry zero spans all addresses.
    pub buffers: Vec<Buffer>,
    pub params: Vec<Param>,
    /// The size of static shared memory, including `reserved_shared`.
    pub shared_bytes: u32,
    /// The part of static shared memory that the driver reserves. It counts against no limit, and the
    /// sanitizer ignores it: only NVIDIA's headers use it, and they rely there on more than PTX promises.
    pub reserved_shared: Range<u32>,
    /// The alignment of dynamic shared memory, a power of two.
    pub dynamic_shared_alignment: u32,
    pub local_bytes: u32,
    pub max_threads: u32,
    /// The block shape that a launch must have, if the kernel requires one.
    pub required_threads: Option<[u32; 3]>,
    /// Whether the kernel came from the IR, whose rules are stricter than PTX's: all threads must meet at the
    /// same barrier or collective instruction, and blocks may start in any order.
    pub from_ir: bool,
}

impl Program {
    /// Returns the bytes of shared memory that the kernel itself declares.
    pub fn static_shared_bytes(&self) -> u32 {
        self.shared_bytes - self.reserved_shared.len() as u32
    }

    pub fn dynamic_shared_start(&self) -> u32 {
        self.shared_bytes.next_multiple_of(self.dynamic_shared_alignment)
    }
}

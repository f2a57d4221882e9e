//! Values, expressions and statements.

use smallvec::SmallVec;

use super::{AtomicOp, Binary, BufferId, Ordering, Place, Scalar, SiteId, TableId, TileOp, Type, Unary};

/// A line of the user's Rust.
pub type Location = &'static std::panic::Location<'static>;

/// Who runs a piece of code, once for each of its items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Level {
    Thread,
    Warp,
    Block,
    Grid,
}

/// An immutable value, defined once and visible to the end of the block that defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Temp {
    /// An index into [`Kernel::temps`](super::Kernel::temps).
    pub id: u32,
    /// Its type.
    pub ty: Type,
}

/// A thread's variable, which carries values out of branches and round loops. It starts as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var {
    /// An index into [`Kernel::vars`](super::Kernel::vars).
    pub id: u32,
    /// Its type.
    pub ty: Type,
}

/// Names a `Scope`, `Loop` or `For`, uniquely in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// Known at capture.
    Const(Scalar),
    /// Known when the kernel runs.
    Temp(Temp),
}

impl Value {
    /// `true`.
    pub const TRUE: Value = Value::int(Type::Bool, 1);
    /// `false`.
    pub const FALSE: Value = Value::int(Type::Bool, 0);

    /// The constant of type `ty` with the low bits of `bits`.
    pub const fn int(ty: Type, bits: u64) -> Value {
        Value::Const(Scalar::new(ty, bits))
    }

    /// A `U32` constant.
    pub const fn u32(x: u32) -> Value {
        Value::int(Type::U32, x as u64)
    }

    /// A `U64` constant.
    pub const fn u64(x: u64) -> Value {
        Value::int(Type::U64, x)
    }

    /// Its type.
    pub const fn ty(self) -> Type {
        match self {
            Value::Const(scalar) => scalar.ty(),
            Value::Temp(temp) => temp.ty,
        }
    }

    /// Its bits, if it is a constant.
    pub const fn known(self) -> Option<u64> {
        match self {
            Value::Const(scalar) => Some(scalar.bits()),
            Value::Temp(_) => None,
        }
    }
}

impl From<Temp> for Value {
    fn from(temp: Temp) -> Value {
        Value::Temp(temp)
    }
}

/// A function of its operands alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// See [`Unary`].
    Unary(Unary, Value),
    /// See [`Binary`].
    Binary(Binary, Value, Value),
    /// `a * b + c`, rounded once.
    MulAdd(Value, Value, Value),
    /// `c` plus the products of the four signed bytes of `a` with those of `b`. All are `I32`.
    Dot4(Value, Value, Value),
    /// `if a { b } else { c }`.
    Select(Value, Value, Value),
    /// Rust's `as`.
    Cast(Value, Type),
    /// The same bits as another type of the same width.
    Bitcast(Value, Type),
    /// An operation on both halves of two `U32`s, each of which holds two 16-bit floats of this type.
    Packed(Binary, Type, Value, Value),
    /// Two `F32`s rounded to this type of 16-bit float, as a `U32` with the first in its low half.
    NarrowPair(Type, Value, Value),
    /// An element of a constant table of this type. The index is below the table's length.
    Lookup(TableId, Type, Value),
    /// The condition of an `If` whose arms give the same results. The first arm has each thread read neighbouring
    /// elements, and the second has neighbouring threads read them. The compiler takes the first if its accesses can be
    /// wide and the operand, which says whether there are enough elements, may be true. Lowered away.
    Blocked(Value),
    /// Its `U32` operand. nvcc cannot see that, so it keeps the value in a register and does not compute it again.
    Opaque(Value),
    /// `threadIdx.x`, a `U32`.
    ThreadIndex,
    /// `blockIdx.x`, a `U32`.
    BlockIndex,
    /// `gridDim.x`, a `U32`.
    BlockCount,
    /// The address of a global buffer, a `U64`.
    Address(BufferId),
}

/// An exchange in which every thread of the warp, or for `BlockAny` of the block, takes part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// The `U32` operand of the lane that this `U32` names, modulo 32.
    Shuffle(Value),
    /// The `U32` operand of the lane this many above, or the thread's own if there is none.
    ShuffleDown(u32),
    /// The `U32` operand of the lane this many below, or the thread's own if there is none.
    ShuffleUp(u32),
    /// The `U32` operand of the lane whose number differs in these bits, which are below 32.
    ShuffleXor(u32),
    /// A `U32` with a bit set for each lane whose `Bool` operand is true.
    Ballot,
    /// A `U32` with a bit set for each lane whose `U8`, `U32` or `U64` operand equals this lane's.
    MatchAny,
    /// A block-wide barrier that gives whether any thread's `Bool` operand is true.
    BlockAny,
}

/// What is known about how often a `For` goes round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LoopHint {
    /// Nothing. nvcc may unroll it.
    None,
    /// Each iteration waits for one load and then for another, so nvcc is to start several iterations together.
    Gathers,
    /// It hands out the grid's work to blocks, so each block usually goes round once.
    Grid,
    /// It has been unrolled already, or goes round only a few times.
    Rolled,
    /// It is a fallback that seldom runs, so unrolling it would only cost code and registers.
    Cold,
    /// The user asks for its tile loads to run ahead, in this many stages.
    Pipelined(u32),
}

/// What an [`Op::Boundary`] marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    /// The start or the end of a `Par`.
    Statement,
    /// The start of one of its items.
    Item,
}

/// Statements in order.
pub type Block = Vec<Stmt>;

/// An operation, and the line that it came from.
#[derive(Clone, Debug, Hash)]
pub struct Stmt {
    /// What it does.
    pub op: Op,
    /// The user's line.
    pub at: Location,
}

/// What a statement does. An access whose `guard` is false touches no memory, and reads zeros.
#[derive(Clone, Debug, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// Defines a value.
    Let(Temp, Expr),
    /// Reads a variable.
    Get(Temp, Var),
    /// Writes a variable.
    Set(Var, Value),
    /// `values[index]`, for a `U64` index in range. Lowered away.
    Pick { to: Temp, index: Value, values: Vec<Value> },
    /// Defines a copy of `values` that has `value` at `index`, a `U64` in range. Lowered away.
    Put { to: Vec<Temp>, index: Value, value: Value, values: Vec<Value> },
    /// Reads 1, 2 or 4 neighbouring scalars of one type. The address is a multiple of their total size.
    Load { to: SmallVec<[Temp; 1]>, from: Place, guard: Value },
    /// Writes 1, 2 or 4 neighbouring scalars of one type. The address is a multiple of their total size.
    Store { to: Place, values: SmallVec<[Value; 1]>, guard: Value },
    /// An atomic access of `operand`'s type to global or shared memory. `old` is what was there before.
    Atomic { old: Option<Temp>, op: AtomicOp, place: Place, operand: Value, ordering: Ordering, guard: Value },
    /// Starts to copy 4, 8 or 16 bytes from an input to shared memory. Both addresses are multiples of that. Unless `guard`
    /// it writes zeros. Nothing may touch the target until an `AwaitCopies` has covered it.
    CopyAsync { to: Place, from: Place, bytes: u32, guard: Value },
    /// Makes a group of the thread's copies since the last one.
    CommitCopies,
    /// Waits for all the thread's groups of copies but this many of the latest.
    AwaitCopies(u32),
    /// PTX's `ldmatrix`: a warp reads 2 or 4 matrices of 8 rows of 16 bytes, each into one `U32` of every lane. Lane
    /// `8 * j + r` names row `r` of matrix `j`.
    LoadMatrices { to: Vec<Temp>, from: Place, transposed: bool },
    /// PTX's `mma` with 16 rows, 8 columns and a depth of 32 bytes. The operands are 4 `U32`s of A, 2 of B, and 4 sums.
    Mma { to: [Temp; 4], factors: Type, operands: Vec<Value> },
    /// An operation on tiles. Lowered away.
    Tile(TileOp),
    /// Samples the texture object `texture`, a `U64`, at `F32` coordinates. It reads the first 1, 2 or 4
    /// channels as `F32`, `U32` or `I32`.
    Sample { to: SmallVec<[Temp; 1]>, texture: Value, x: Value, y: Option<Value> },
    /// Writes the 1, 2 or 4 channels of one texel of the surface object `surface`, a `U64`. The coordinates
    /// are `U32` and count texels.
    StoreTexel { surface: Value, x: Value, y: Option<Value>, values: SmallVec<[Value; 1]>, guard: Value },
    /// Unless `ok`, claims the [`FaultRecord`](super::FaultRecord) if it is still free. Execution goes on.
    /// The details are `U64`.
    Check { ok: Value, site: SiteId, details: [Value; 2] },
    /// Whether the fault record has been claimed: a volatile read that defines a `Bool`.
    Faulted(Temp),
    /// Runs one of two blocks.
    If { cond: Value, then: Block, otherwise: Block },
    /// Runs `body` once.
    Scope { label: Label, body: Block },
    /// Runs `body` again and again.
    Loop { label: Label, body: Block },
    /// `for (index = start; index < end; index += step)`, all of one integer type.
    For { label: Label, index: Temp, start: Value, end: Value, step: Value, hint: LoopHint, body: Block },
    /// Goes to the statement after the enclosing one with this label. It ends its block.
    Break(Label),
    /// Waits for the whole `Block` or `Warp`, and orders its memory accesses.
    Barrier(Level),
    /// Orders this thread's memory accesses.
    Fence(Ordering),
    /// Suspends the thread for about this many nanoseconds.
    Sleep(u32),
    /// Tells the sanitizer where the items of this level lie. Only the form of a kernel that it tries has these.
    Boundary(Level, Boundary),
    /// Defines a value from the operands of several threads.
    Collective { to: Temp, op: Collective, operand: Value },
    /// Starts the life of a buffer that is not global; it ends with the block. The contents are unspecified.
    Alloc(BufferId),
    /// Runs `body` at a lower level for each `index` below `len`, in no order. Both are `U64`. Lowered away.
    Par { level: Level, index: Temp, len: Value, body: Block },
    /// Runs `body` in every thread of the current level at once, with its `U64` rank in `index`. Barriers and
    /// collectives may stand in it. Lowered away.
    Lanes { index: Temp, body: Block },
    /// Marks the code that a `Par` or `Lanes` became, until barriers are placed. All threads that enter take
    /// the same path inside only if they belong to one item of `level`. Lowered away.
    Region { level: Level, body: Block },
}

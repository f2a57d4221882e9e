//! Values, expressions and statements.

use smallvec::SmallVec;

use super::{AtomicOp, Binary, BufferId, Ordering, Place, Scalar, SiteId, TableId, TileOp, Type, Unary};

/// A line of the user's Rust.
pub type Location = &'static std::panic::Location<'static>;

/// A level of CUDA's hierarchy. Code *at* a level runs once for each thread, warp or block, or once for the
/// grid.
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
    /// The value's type.
    pub ty: Type,
}

/// A mutable variable of one thread, which starts as zero. Variables carry values out of branches and from
/// one iteration to the next, as phi nodes do in SSA form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var {
    /// An index into [`Kernel::vars`](super::Kernel::vars).
    pub id: u32,
    /// The variable's type.
    pub ty: Type,
}

/// The name of a `Scope`, `Loop` or `For`, by which a `Break` leaves it. It is unique in its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A constant, known at capture.
    Const(Scalar),
    /// A value that a statement or a parameter defines.
    Temp(Temp),
}

impl Value {
    /// `true`.
    pub const TRUE: Value = Value::int(Type::Bool, 1);
    /// `false`.
    pub const FALSE: Value = Value::int(Type::Bool, 0);

    /// Returns the constant of type `ty` with the low bits of `bits`.
    pub const fn int(ty: Type, bits: u64) -> Value {
        Value::Const(Scalar::new(ty, bits))
    }

    /// Returns a `U32` constant.
    pub const fn u32(x: u32) -> Value {
        Value::int(Type::U32, x as u64)
    }

    /// Returns a `U64` constant.
    pub const fn u64(x: u64) -> Value {
        Value::int(Type::U64, x)
    }

    /// Returns the value's type.
    pub const fn ty(self) -> Type {
        match self {
            Value::Const(scalar) => scalar.ty(),
            Value::Temp(temp) => temp.ty,
        }
    }

    /// Returns the value's bits if it is a constant.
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

/// A pure expression, which reads no memory and has no side effect.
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
    /// Reinterprets a value's bits as another type of the same width.
    Bitcast(Value, Type),
    /// An operation on both halves of two `U32`s, each of which holds two 16-bit floats of this type.
    Packed(Binary, Type, Value, Value),
    /// Two `F32`s rounded to this type of 16-bit float, as a `U32` with the first in its low half.
    NarrowPair(Type, Value, Value),
    /// An element of a constant table of this type. The index is below the table's length.
    Lookup(TableId, Type, Value),
    /// A choice of layout that is left to the compiler. It is the condition of an `If` whose arms compute the
    /// same results: in the first (*blocked*) arm each thread reads neighbouring elements, and in the second
    /// (*striped*) arm neighbouring threads do.
    ///
    /// The `Bool` operand says whether there are enough elements for the blocked arm. `distribute` takes that
    /// arm if the operand may be true and the arm's accesses can be vectorised, and removes the expression.
    Blocked(Value),
    /// The identity on a `U32`, hidden from nvcc's optimiser. nvcc must keep the result in a register, and
    /// cannot rematerialise it.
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

/// An operation that every thread of the warp (for `BlockAny`, of the block) must execute together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// `__shfl_sync`: returns the `U32` operand of the lane with this number, modulo 32.
    Shuffle(Value),
    /// `__shfl_down_sync`: returns the `U32` operand of the lane this many above, or the thread's own if
    /// there is no such lane.
    ShuffleDown(u32),
    /// `__shfl_up_sync`: returns the `U32` operand of the lane this many below, or the thread's own if there
    /// is no such lane.
    ShuffleUp(u32),
    /// `__shfl_xor_sync`: returns the `U32` operand of lane `lane ^ mask`. The mask is below 32.
    ShuffleXor(u32),
    /// `__ballot_sync`: returns a `U32` with a bit set for each lane whose `Bool` operand is true.
    Ballot,
    /// `__match_any_sync`: returns a `U32` with a bit set for each lane whose `U8`, `U32` or `U64` operand
    /// equals this lane's.
    MatchAny,
    /// `__syncthreads_or`: a block barrier that returns whether any thread's `Bool` operand is true.
    BlockAny,
}

/// A hint about a `For` loop, which chiefly decides its `#pragma unroll`. It never changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LoopHint {
    /// No hint. nvcc may unroll the loop as it sees fit.
    None,
    /// Each iteration has a load that depends on another load. nvcc is asked to unroll the loop, so that the
    /// latencies of several iterations overlap.
    Gathers,
    /// A grid-stride loop. Each block usually runs one iteration, so the loop is not unrolled.
    Grid,
    /// The loop has been unrolled already, or has few iterations, so nvcc must not unroll it.
    Rolled,
    /// The loop is a fallback that seldom runs, so unrolling it would only cost code and registers.
    Cold,
    /// The user wrote `#[pipeline(n)]`, which asks for the loop's tile loads to be prefetched in this many
    /// stages.
    Pipelined(u32),
}

/// The point that an [`Op::Boundary`] marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    /// The start or the end of a `Par`.
    Statement,
    /// The start of one item of a `Par`.
    Item,
}

/// Statements in order.
pub type Block = Vec<Stmt>;

/// An operation, and the line that it came from.
#[derive(Clone, Debug, Hash)]
pub struct Stmt {
    /// The operation.
    pub op: Op,
    /// The line of the user's Rust that recorded the operation.
    pub at: Location,
}

/// The operation of a statement.
///
/// An access whose `guard` is false touches no memory, and a load then returns zeros.
#[derive(Clone, Debug, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// Defines a value.
    Let(Temp, Expr),
    /// Reads a variable.
    Get(Temp, Var),
    /// Writes a variable.
    Set(Var, Value),
    /// Reads `values[index]`, for a `U64` index that is in range. The `arrays` pass removes it.
    Pick { to: Temp, index: Value, values: Vec<Value> },
    /// Defines a copy of `values` with `value` at `index`, a `U64` that is in range. The `arrays` pass
    /// removes it.
    Put { to: Vec<Temp>, index: Value, value: Value, values: Vec<Value> },
    /// Reads 1, 2 or 4 neighbouring scalars of one type. The address is a multiple of their total size.
    Load { to: SmallVec<[Temp; 1]>, from: Place, guard: Value },
    /// Writes 1, 2 or 4 neighbouring scalars of one type. The address is a multiple of their total size.
    Store { to: Place, values: SmallVec<[Value; 1]>, guard: Value },
    /// An atomic access of `operand`'s type to global or shared memory. `old` receives the previous value.
    Atomic { old: Option<Temp>, op: AtomicOp, place: Place, operand: Value, ordering: Ordering, guard: Value },
    /// `cp.async`: starts to copy 4, 8 or 16 bytes from an input to shared memory, or to write zeros if
    /// `guard` is false. Both addresses are multiples of `bytes`. Nothing may access the destination until an
    /// `AwaitCopies` has waited for the copy.
    CopyAsync { to: Place, from: Place, bytes: u32, guard: Value },
    /// `cp.async.commit_group`: makes a group of the copies that the thread has started since its last
    /// commit.
    CommitCopies,
    /// `cp.async.wait_group`: waits until at most this many of the thread's latest groups of copies are
    /// pending.
    AwaitCopies(u32),
    /// PTX's `ldmatrix`: a warp reads 2 or 4 matrices of 8 rows of 16 bytes, each into one `U32` of every
    /// lane. Lane `8 * j + r` supplies the address of row `r` of matrix `j`.
    LoadMatrices { to: Vec<Temp>, from: Place, transposed: bool },
    /// PTX's `mma` with 16 rows, 8 columns and a depth of 32 bytes. The operands are 4 `U32`s of A, 2 of B,
    /// and 4 accumulators.
    Mma { to: [Temp; 4], factors: Type, operands: Vec<Value> },
    /// An operation on tiles. The `tiles` pass removes it.
    Tile(TileOp),
    /// Samples the texture object `texture`, a `U64`, at `F32` coordinates. It reads the first 1, 2 or 4
    /// channels as `F32`, `U32` or `I32`.
    Sample { to: SmallVec<[Temp; 1]>, texture: Value, x: Value, y: Option<Value> },
    /// Writes the 1, 2 or 4 channels of one texel of the surface object `surface`, a `U64`. The coordinates
    /// are `U32` and count texels.
    StoreTexel { surface: Value, x: Value, y: Option<Value>, values: SmallVec<[Value; 1]>, guard: Value },
    /// If `ok` is false, writes `site` and the `U64` details to the [`FaultRecord`](super::FaultRecord),
    /// unless an earlier fault is there. Execution continues either way.
    Check { ok: Value, site: SiteId, details: [Value; 2] },
    /// Defines a `Bool` that says whether any check of the launch has failed, by a volatile read of the fault
    /// record.
    Faulted(Temp),
    /// Runs one of two blocks.
    If { cond: Value, then: Block, otherwise: Block },
    /// Runs `body` once. A `Break` can leave it early, like a labelled block in Rust.
    Scope { label: Label, body: Block },
    /// Repeats `body` until a `Break` leaves it.
    Loop { label: Label, body: Block },
    /// `for (index = start; index < end; index += step)`, all of one integer type.
    For { label: Label, index: Temp, start: Value, end: Value, step: Value, hint: LoopHint, body: Block },
    /// Jumps to just after the enclosing statement with this label. It must be the last statement of its
    /// block.
    Break(Label),
    /// `__syncthreads` for a `Block`, or `__syncwarp` for a `Warp`.
    Barrier(Level),
    /// Orders this thread's memory accesses.
    Fence(Ordering),
    /// Suspends the thread for about this many nanoseconds.
    Sleep(u32),
    /// Tells the sanitizer where a `Par` of this level, or one of its items, starts. It appears only in the
    /// result of [`Program::with_items_marked`](crate::Program::with_items_marked).
    Boundary(Level, Boundary),
    /// Defines a value from the operands of several threads.
    Collective { to: Temp, op: Collective, operand: Value },
    /// Creates a buffer that is not global, with unspecified contents. The buffer lives to the end of the
    /// enclosing block.
    Alloc(BufferId),
    /// A parallel loop: runs `body` on one block, warp or thread for each `index` below `len`, in no order.
    /// Both are `U64`. The `distribute` pass removes it.
    Par { level: Level, index: Temp, len: Value, body: Block },
    /// Runs `body` in every thread of the current warp or block at once, with the thread's `U64` rank there
    /// in `index`. Unlike a `Par`, it may hold barriers and collectives. The `distribute` pass removes it.
    Lanes { index: Temp, body: Block },
    /// Marks the code that `distribute` made of a `Par` or `Lanes`. Control flow directly inside is uniform
    /// only among the threads of one `level` (one block or warp), which tells `synchronise` where a barrier
    /// may stand. That pass then removes the marker.
    ///
    /// In a `Par` of blocks or warps, each item has a region of its own too, inside the one for the loop.
    Region { level: Level, body: Block },
}

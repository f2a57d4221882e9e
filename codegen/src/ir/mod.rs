//! The intermediate representation (IR): typed and structured, with a source location on every statement.
//!
//! A [`Kernel`]'s body is a list of statements, some of which hold nested blocks. There is no control-flow
//! graph. A [`Temp`] (printed `%x`) is an immutable value, defined once as in SSA form. A [`Var`] (`$x`) is a
//! mutable variable, which takes the place of a phi node. A [`Buffer`] (`@x`) is an array in memory.
//!
//! ```text
//! par thread %i < %n {
//!   %key: u32 = load @keys[%i]
//!   %1: u64 = cast %key
//!   %2: bool = lt %1, %len
//!   check %2 else site0(%len, %1)
//!   %3: f32 = load @table[%1] if %2
//!   store %3 to @out[%i]
//! }
//! ```
//!
//! # Levels
//!
//! As recorded, a kernel has [levels](Level). The body runs once for the whole grid, and an [`Op::Par`] is a
//! parallel loop whose iterations, called *items*, each run on one block, warp or thread.
//!
//! After the passes the IR is *thread-level*, like CUDA C: every thread runs the whole body, and no `Par`,
//! `Lanes`, `Region`, `Pick`, `Put`, `Tile` or [`Space::Group`] remains. The printer and the simulator accept
//! only that form. [`Form`] names the steps between the two.
//!
//! # Memory safety
//!
//! Every access has a *guard*, the predicate after `if` above, and is in bounds whenever its guard is true.
//! The array library guarantees that, as `std` does for slices. An [`Op::Check`] only reports a failure, and
//! does not protect the access. A kernel therefore stays memory-safe when it runs on after a failed check.

mod display;
mod effects;
mod fault;
mod fingerprint;
mod log;
mod memory;
mod ops;
mod scalar;
mod stmt;
mod tile;
mod verify;
mod walk;

pub use display::display;
pub use effects::{Access, AccessKind, Control, Effects, Target};
pub use fault::{CheckKind, Fault, FaultRecord, Message, Piece, Site, SiteId};
pub use log::{Format, LOG_WORDS, Print};
pub use memory::{
    AtomicOp, Buffer, BufferId, Contents, Field, Layout, Ordering, Place, Role, Space, TableId,
};
pub use ops::{Binary, Math, Unary, cast, dot4, mul_add, narrow_pair, packed};
pub use scalar::{Scalar, Type};
pub use stmt::{
    Block, Boundary, Collective, Expr, Label, Level, Location, LoopHint, Op, Stmt, Temp, Value, Var,
};
pub use tile::{Staged, TileKind, TileOp, TileShape};
pub use verify::{Form, verify};
pub use walk::{any, can_leave, size, walk, walk_mut};

/// The threads in a warp.
pub const WARP: u32 = 32;

/// One parameter of the CUDA function. Each is aligned to its size, which is 8 bytes for an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Param {
    /// One scalar of an element argument.
    Field {
        /// The value that holds the scalar.
        temp: Temp,
        /// The argument's position in the Rust signature.
        arg: usize,
        /// Where the scalar lies in the argument, in bytes.
        offset: u32,
    },
    /// The length of a `Pull` or `Mutable` argument.
    Len {
        /// The `U64` value that holds the length.
        temp: Temp,
        /// The argument's position in the Rust signature.
        arg: usize,
    },
    /// A value that the launch plan computes on the host from the arguments.
    Planned(Temp),
    /// The address of a global buffer. The buffer's [`Role`] says what the host passes. The address is only
    /// known to be aligned for one element.
    Pointer(BufferId),
    /// The address of the [`FaultRecord`]. Only a kernel that still has a check takes it.
    Fault,
}

impl Param {
    /// Returns the value that the parameter defines, unless it is an address.
    pub fn temp(self) -> Option<Temp> {
        match self {
            Param::Field { temp, .. } | Param::Len { temp, .. } | Param::Planned(temp) => Some(temp),
            Param::Pointer(_) | Param::Fault => None,
        }
    }

    /// Returns the buffer that the parameter points to, if it is a `Pointer`.
    pub fn buffer(self) -> Option<BufferId> {
        if let Param::Pointer(buffer) = self { Some(buffer) } else { None }
    }

    /// Returns the parameter's size in bytes.
    pub fn size(self) -> u32 {
        self.temp().map_or(8, |temp| temp.ty.size())
    }
}

/// A kernel, launched on a one-dimensional grid of any number of blocks.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// The kernel's name. After lowering, this is the symbol of the CUDA function.
    pub name: String,
    /// Threads in each block, a multiple of [`WARP`].
    pub threads: u32,
    /// The second argument of `__launch_bounds__`: how many blocks must fit on a multiprocessor at once,
    /// which limits the registers. Zero leaves the choice to ptxas.
    pub min_blocks: u32,
    /// The CUDA function's parameters, in order.
    pub params: Vec<Param>,
    /// The buffers, indexed by [`BufferId`]. One that is not global and has no [`Op::Alloc`] is unused.
    pub buffers: Vec<Buffer>,
    /// The `U64` length of each output and scratch buffer. After lowering, the launch plan computes these.
    pub lens: Vec<(BufferId, Value)>,
    /// The user's name for each [`Temp`].
    pub temps: Vec<Option<&'static str>>,
    /// The user's name for each [`Var`].
    pub vars: Vec<Option<&'static str>>,
    /// The *cursors*: `U64` variables that index one buffer and advance in a loop. The printer makes pointers
    /// of them.
    pub cursors: std::collections::BTreeMap<Var, BufferId>,
    /// How many labels have been made.
    pub labels: u32,
    /// The location and message of each check, indexed by [`SiteId`].
    pub sites: Vec<Site>,
    /// The format of each `print!` and `println!`.
    pub prints: Vec<Print>,
    /// The bytes of shared memory that each block needs, without the buffers whose size the plan computes.
    /// All of it is dynamic shared memory, which the launch requests.
    pub shared_bytes: u32,
    /// The constant tables that [`Expr::Lookup`] reads.
    pub tables: Vec<std::sync::Arc<[Scalar]>>,
    /// Specialised versions of the body, in the order in which a launch tries them.
    pub versions: Vec<Version>,
    /// The general version of the body. A launch runs it unless one of `versions` applies.
    pub body: Block,
}

/// A specialised body that is correct only for some launches, such as those with aligned pointers.
#[derive(Clone, Debug)]
pub struct Version {
    /// The statements that compute `applies`.
    pub test: Block,
    /// Whether the current launch may run this version. The value is the same in all threads.
    pub applies: Value,
    /// The statements that run if `applies` is true.
    pub body: Block,
}

impl Kernel {
    /// Returns the buffer with this id.
    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }

    /// Returns whether the kernel accesses shared memory whose size the launch plan computes.
    pub fn has_buffers_sized_at_launch(&self) -> bool {
        let is_sized = |id: BufferId| matches!(self.buffer(id).space, Space::SizedAtLaunch { .. });
        self.bodies().any(|body| any(body, &|op| op.places().any(|(place, _)| is_sized(place.buffer))))
    }

    /// Returns the body of each version, the fastest first.
    pub fn bodies(&self) -> impl Iterator<Item = &Block> {
        self.versions.iter().map(|version| &version.body).chain([&self.body])
    }

    /// Returns the fastest version's body, which a launch of ordinary sizes on whole vectors runs.
    pub fn usual_body(&self) -> &Block {
        self.versions.first().map_or(&self.body, |version| &version.body)
    }

    /// Returns all versions as one block: a chain of `If`s that runs the first version that applies.
    pub fn all_versions(&self) -> Block {
        self.versions.iter().rev().fold(self.body.clone(), |otherwise, version| {
            let first = version.body.iter().chain(&otherwise).next();
            let at = first.map_or(std::panic::Location::caller(), |stmt| stmt.at);
            let choice = Op::If { cond: version.applies, then: version.body.clone(), otherwise };
            version
                .test
                .iter()
                .map(|stmt| stmt.op.clone())
                .chain([choice])
                .map(|op| Stmt { op, at })
                .collect()
        })
    }

    /// Returns the buffer whose pointer parameter holds the address of the global buffer `id`.
    ///
    /// The result is `id` itself, unless `id` is a view that the `arrays` pass made, to read an input of
    /// structs as an array of scalars. Such a view has no parameter of its own.
    pub fn pointer_of(&self, id: BufferId) -> BufferId {
        let mut pointers = self.params.iter().filter_map(|param| param.buffer());
        match &self.buffer(id).space {
            space @ Space::Global(Role::Input(_)) => {
                pointers.find(|&other| self.buffer(other).space == *space).unwrap_or(id)
            }
            _ => id,
        }
    }

    /// Decodes a fault record that this kernel wrote. Returns `None` if no check failed.
    pub fn fault(&self, record: FaultRecord) -> Option<Fault> {
        let site = usize::try_from(record.site.checked_sub(1)?).ok()?;
        Some(self.sites.get(site)?.fault(record.details))
    }

    /// Creates a value.
    pub fn new_temp(&mut self, ty: Type, name: Option<&'static str>) -> Temp {
        self.temps.push(name);
        Temp { id: self.temps.len() as u32 - 1, ty }
    }

    /// Creates a variable.
    pub fn new_var(&mut self, ty: Type, name: Option<&'static str>) -> Var {
        self.vars.push(name);
        Var { id: self.vars.len() as u32 - 1, ty }
    }

    /// Creates a label.
    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// Adds a buffer.
    pub fn new_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.buffers.push(buffer);
        BufferId(self.buffers.len() as u32 - 1)
    }
}

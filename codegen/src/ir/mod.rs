//! The IR: typed and structured, with a source location on every statement.
//!
//! # Two forms
//!
//! As recorded, a kernel has levels. Its body runs once for the grid, and [`Op::Par`] steps down. After the
//! passes it is thread-level: every thread runs the whole body, and there is no `Par`, `Lanes`, `Region`, `Pick`, `Put`, `Tile`
//! or [`Space::Group`]. The printer and the simulator take only that form.
//!
//! # Memory safety
//!
//! An access is in bounds whenever its guard is true. The array library guarantees that, as `std` does for
//! slices; a [`Op::Check`] only reports.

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
        /// The value that it defines.
        temp: Temp,
        /// The argument's position in the Rust signature.
        arg: usize,
        /// Where the scalar lies in the argument, in bytes.
        offset: u32,
    },
    /// The length of a `Pull` or `Mutable` argument.
    Len {
        /// The `U64` that it defines.
        temp: Temp,
        /// The argument's position in the Rust signature.
        arg: usize,
    },
    /// A value that the launch plan computes on the host from the arguments.
    Planned(Temp),
    /// The address of a global buffer, whose [`Role`] says which. It is aligned for the element only.
    Pointer(BufferId),
    /// The address of the [`FaultRecord`]. Only a kernel that still has a check takes it.
    Fault,
}

impl Param {
    /// The value that it defines.
    pub fn temp(self) -> Option<Temp> {
        match self {
            Param::Field { temp, .. } | Param::Len { temp, .. } | Param::Planned(temp) => Some(temp),
            Param::Pointer(_) | Param::Fault => None,
        }
    }

    /// The buffer that it points to.
    pub fn buffer(self) -> Option<BufferId> {
        if let Param::Pointer(buffer) = self { Some(buffer) } else { None }
    }

    /// Its size in bytes.
    pub fn size(self) -> u32 {
        self.temp().map_or(8, |temp| temp.ty.size())
    }
}

/// A kernel, launched on a one-dimensional grid of any number of blocks.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// Its name. After lowering, the symbol of the CUDA function.
    pub name: String,
    /// Threads in each block, a multiple of [`WARP`].
    pub threads: u32,
    /// How many blocks must fit on a multiprocessor at once, which limits the registers. Zero leaves that to ptxas.
    pub min_blocks: u32,
    /// The CUDA function's parameters, in order.
    pub params: Vec<Param>,
    /// Every buffer. Those that are not global and have no [`Op::Alloc`] are unused.
    pub buffers: Vec<Buffer>,
    /// The `U64` length of each output and scratch buffer. Once lowered, the plan computes them instead.
    pub lens: Vec<(BufferId, Value)>,
    /// The user's name for each [`Temp`].
    pub temps: Vec<Option<&'static str>>,
    /// The user's name for each [`Var`].
    pub vars: Vec<Option<&'static str>>,
    /// The `U64` variables that step through a buffer as its index. They print as pointers.
    pub cursors: std::collections::BTreeMap<Var, BufferId>,
    /// How many labels have been made.
    pub labels: u32,
    /// Every check.
    pub sites: Vec<Site>,
    /// Every `println!`.
    pub prints: Vec<Print>,
    /// The shared memory that each block needs, without the buffers that the plan sizes. All of it is asked for at the
    /// launch.
    pub shared_bytes: u32,
    /// The constant tables that [`Expr::Lookup`] reads.
    pub tables: Vec<std::sync::Arc<[Scalar]>>,
    /// Faster forms of the body, in the order in which a launch tries them.
    pub versions: Vec<Version>,
    /// What it does. A launch runs this unless one of the `versions` applies.
    pub body: Block,
}

/// A form of a kernel's body that is right only for some launches, such as those whose pointers are aligned.
#[derive(Clone, Debug)]
pub struct Version {
    /// Computes `applies`.
    pub test: Block,
    /// Whether this launch may run this version. It is the same in all threads.
    pub applies: Value,
    /// What such a launch does.
    pub body: Block,
}

impl Kernel {
    /// The buffer with this id.
    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }

    /// Whether the plan sizes some of its shared memory.
    pub fn has_buffers_sized_at_launch(&self) -> bool {
        let is_sized = |id: BufferId| matches!(self.buffer(id).space, Space::SizedAtLaunch { .. });
        self.bodies().any(|body| any(body, &|op| op.places().any(|(place, _)| is_sized(place.buffer))))
    }

    /// The body of each version, the fastest first.
    pub fn bodies(&self) -> impl Iterator<Item = &Block> {
        self.versions.iter().map(|version| &version.body).chain([&self.body])
    }

    /// The body that a launch of ordinary sizes on whole vectors runs.
    pub fn usual_body(&self) -> &Block {
        self.versions.first().map_or(&self.body, |version| &version.body)
    }

    /// All versions as one block, which chooses among them.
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

    /// The parameter through which a global buffer is reached. That is its own, unless it is an input that is seen as
    /// an array of one of its scalar types.
    pub fn pointer_of(&self, id: BufferId) -> BufferId {
        let mut pointers = self.params.iter().filter_map(|param| param.buffer());
        match &self.buffer(id).space {
            space @ Space::Global(Role::Input(_)) => {
                pointers.find(|&other| self.buffer(other).space == *space).unwrap_or(id)
            }
            _ => id,
        }
    }

    /// The fault in a record that this kernel wrote, if there is one.
    pub fn fault(&self, record: FaultRecord) -> Option<Fault> {
        let site = usize::try_from(record.site.checked_sub(1)?).ok()?;
        Some(self.sites.get(site)?.fault(record.details))
    }

    /// A fresh value.
    pub fn new_temp(&mut self, ty: Type, name: Option<&'static str>) -> Temp {
        self.temps.push(name);
        Temp { id: self.temps.len() as u32 - 1, ty }
    }

    /// A fresh variable.
    pub fn new_var(&mut self, ty: Type, name: Option<&'static str>) -> Var {
        self.vars.push(name);
        Var { id: self.vars.len() as u32 - 1, ty }
    }

    /// A fresh label.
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

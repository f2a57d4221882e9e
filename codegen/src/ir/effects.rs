//! The side effects of each operation.
//!
//! Passes decide what they may remove, reorder, duplicate or leave unsynchronised by asking [`Op::effects`].
//! Its `match` has no wildcard, so a new operation does not compile until it is described here.
#![deny(clippy::wildcard_enum_match_arm)]

use smallvec::{SmallVec, smallvec};

use super::{AtomicOp, BufferId, Collective, Level, Op, Ordering, Place, Temp, Value, Var};

/// The effects of one operation, without those of its nested blocks.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// The state that the operation reads or writes.
    pub accesses: SmallVec<[Access; 1]>,
    /// The *team* of a barrier or collective: the `Warp` or `Block` whose threads must all execute it
    /// together.
    pub team: Option<Level>,
    /// Whether the operation orders memory, like a fence, so that no access may move past it.
    pub orders: bool,
    /// Whether the operation starts, commits or awaits asynchronous copies.
    pub is_asynchronous: bool,
    /// How the operation affects control flow.
    pub control: Control,
}

/// One read or write.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The state that is accessed.
    pub target: Target,
    /// Whether the access reads, adds or writes.
    pub kind: AccessKind,
    /// Whether the access is atomic, so that other threads may access the target at the same time.
    pub atomic: bool,
    /// The predicate: the access happens only if this is true.
    pub guard: Value,
    /// How many bytes of memory the access covers.
    pub bytes: u32,
}

/// State that an operation can access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Part of a buffer.
    Memory(Place),
    /// The whole of a buffer that an `Alloc` creates. Its contents are unspecified afterwards.
    Fresh(BufferId),
    /// The texture or surface whose CUDA object this value holds.
    Image(Value),
    /// A variable of the thread.
    Variable(Var),
    /// The launch's fault record.
    FaultRecord,
}

/// How an access affects its target. Two reads commute, and so do two additions. Any other pair conflicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// Changes nothing.
    Read,
    /// An atomic addition whose old value is not used.
    Add,
    /// Any other change, which may also read.
    Write,
}

/// What an operation does to control flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    /// Control falls through to the next statement.
    #[default]
    Straight,
    /// The operation runs each of its nested blocks at most once.
    Branches,
    /// The operation is a counted loop: the trip count is known on entry.
    Counts,
    /// The operation loops until a `Break`, and might never end.
    Repeats,
    /// The operation jumps out of an enclosing statement.
    Jumps,
}

impl Op {
    /// Returns the effects of this operation alone, without those of its nested blocks.
    pub fn effects(&self) -> Effects {
        use AccessKind::{Add, Read, Write};
        let only = |target, kind, atomic, guard, bytes| Effects {
            accesses: smallvec![Access { target, kind, atomic, guard, bytes }],
            ..Effects::default()
        };
        let plain = |place, kind, guard, bytes| Access {
            target: Target::Memory(place),
            kind,
            atomic: false,
            guard,
            bytes,
        };
        let control = |control| Effects { control, ..Effects::default() };
        let together = |level, orders| Effects { team: Some(level), orders, ..Effects::default() };
        let loaded = |temps: &[Temp]| temps.iter().map(|temp| temp.ty.size()).sum();
        let stored = |values: &[Value]| values.iter().map(|value| value.ty().size()).sum();
        match *self {
            Op::Let(..) | Op::Pick { .. } | Op::Put { .. } => Effects::default(),
            Op::Get(_, var) => only(Target::Variable(var), Read, false, Value::TRUE, 0),
            Op::Set(var, _) => only(Target::Variable(var), Write, false, Value::TRUE, 0),
            Op::Load { ref to, from, guard } => only(Target::Memory(from), Read, false, guard, loaded(to)),
            Op::Store { to, ref values, guard } => {
                only(Target::Memory(to), Write, false, guard, stored(values))
            }
            Op::Atomic { old, op, place, operand, ordering, guard } => {
                let adds = op == AtomicOp::Add && old.is_none();
                let kind = if op == AtomicOp::Load {
                    Read
                } else if adds {
                    Add
                } else {
                    Write
                };
                let effects = only(Target::Memory(place), kind, true, guard, operand.ty().size());
                Effects { orders: ordering != Ordering::Relaxed, ..effects }
            }
            Op::CopyAsync { to, from, bytes, guard } => Effects {
                accesses: smallvec![plain(to, Write, Value::TRUE, bytes), plain(from, Read, guard, bytes)],
                is_asynchronous: true,
                ..Effects::default()
            },
            Op::CommitCopies | Op::AwaitCopies(_) => Effects { is_asynchronous: true, ..Effects::default() },
            Op::LoadMatrices { from, .. } => Effects {
                accesses: smallvec![plain(from, Read, Value::TRUE, 16)],
                ..together(Level::Warp, false)
            },
            Op::Mma { .. } => together(Level::Warp, false),
            // The bytes that a tile operation reads are not known until it is lowered, so only the buffer is
            // meaningful here.
            Op::Tile(ref tile) => Effects {
                accesses: tile
                    .staged
                    .iter()
                    .map(|staged| plain(staged.place, Read, Value::TRUE, 0))
                    .collect(),
                team: tile.gives_tile().then_some(tile.shape.level),
                ..Effects::default()
            },
            Op::Sample { ref to, texture, .. } => {
                only(Target::Image(texture), Read, false, Value::TRUE, loaded(to))
            }
            Op::StoreTexel { surface, ref values, guard, .. } => {
                only(Target::Image(surface), Write, false, guard, stored(values))
            }
            Op::Check { .. } => only(Target::FaultRecord, Write, true, Value::TRUE, 0),
            Op::Faulted(_) => only(Target::FaultRecord, Read, true, Value::TRUE, 0),
            Op::Alloc(buffer) => only(Target::Fresh(buffer), Write, false, Value::TRUE, 0),
            Op::Barrier(level) => together(level, true),
            Op::Fence(_) | Op::Sleep(_) | Op::Boundary(..) => Effects { orders: true, ..Effects::default() },
            Op::Collective { op: Collective::BlockAny, .. } => together(Level::Block, false),
            Op::Collective { .. } => together(Level::Warp, false),
            Op::If { .. } | Op::Scope { .. } | Op::Lanes { .. } | Op::Region { .. } => {
                control(Control::Branches)
            }
            Op::For { .. } | Op::Par { .. } => control(Control::Counts),
            Op::Loop { .. } => control(Control::Repeats),
            Op::Break(_) => control(Control::Jumps),
        }
    }

    /// Returns the operation's accesses to buffers, each with its address.
    pub fn places(&self) -> impl Iterator<Item = (Place, Access)> + use<> {
        self.effects().accesses.into_iter().filter_map(|access| {
            if let Target::Memory(place) = access.target { Some((place, access)) } else { None }
        })
    }

    /// Returns the variables that the operation assigns.
    pub fn assigned(&self) -> impl Iterator<Item = Var> + use<> {
        self.effects().accesses.into_iter().filter_map(|access| {
            if let (Target::Variable(var), AccessKind::Write) = (access.target, access.kind) {
                Some(var)
            } else {
                None
            }
        })
    }
}

impl Effects {
    /// Returns whether the operation only computes values from its operands.
    pub fn is_pure(&self) -> bool {
        self.accesses.is_empty() && self.is_straight()
    }

    /// Returns whether the operation is straight-line code that a thread can run alone: it is not control
    /// flow, a barrier, a fence, a collective, an asynchronous copy or an `Alloc`.
    ///
    /// Such an operation may be duplicated into both arms of a divergent branch.
    pub fn is_straight(&self) -> bool {
        let starts_buffer = self.accesses.iter().any(|access| matches!(access.target, Target::Fresh(_)));
        let is_alone = self.team.is_none() && !self.orders && !self.is_asynchronous;
        self.control == Control::Straight && is_alone && !starts_buffer
    }

    /// Returns whether the operation is straight-line and has no effect but non-atomic reads, so that it may
    /// be skipped, repeated or delayed.
    pub fn only_reads(&self) -> bool {
        self.is_straight()
            && self.accesses.iter().all(|access| access.kind == AccessKind::Read && !access.atomic)
    }

    /// Returns whether the operation is a `Loop`, a `For` or a `Par`.
    pub fn is_loop(&self) -> bool {
        matches!(self.control, Control::Counts | Control::Repeats)
    }
}

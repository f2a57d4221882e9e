//! Kernels written directly in the thread-level IR.

mod faults;
mod results;
mod sanitizer;

use std::panic::Location;

use pitchstone_codegen::ir::*;
use pitchstone_simulator::{Function, Grid, LaunchOptions, Memory, Profile, Result, launch};
use smallvec::smallvec;

use crate::host::{download, upload};

/// Writes a kernel whose arrays all hold `u32`. Each statement has its caller's line.
pub struct Writer {
    pub kernel: Kernel,
    pub thread: Value,
    pub block: Value,
    /// The thread's index in the grid.
    pub global: Value,
    /// For each pointer parameter, its contents; `None` leaves it never written.
    arrays: Vec<(usize, Option<Vec<u32>>)>,
}

/// What a launch leaves behind.
pub struct Outcome {
    /// In the order in which they were declared.
    pub arrays: Vec<Vec<u32>>,
    pub record: FaultRecord,
    pub profile: Profile,
}

pub fn u(x: u32) -> Value {
    Value::u32(x)
}

pub fn at(buffer: BufferId, index: Value) -> Place {
    Place { buffer, index, offset: 0 }
}

impl Writer {
    pub fn new(threads: u32) -> Writer {
        let kernel = Kernel { name: "test".into(), threads, params: vec![Param::Fault], ..Kernel::default() };
        let mut w = Writer { kernel, thread: u(0), block: u(0), global: u(0), arrays: Vec::new() };
        (w.thread, w.block) = (w.expr(Type::U32, Expr::ThreadIndex), w.expr(Type::U32, Expr::BlockIndex));
        let start = w.binary(Binary::Mul, w.block, u(threads));
        w.global = w.binary(Binary::Add, start, w.thread);
        w
    }

    fn buffer(&mut self, name: &'static str, space: Space) -> BufferId {
        self.kernel.new_buffer(Buffer { name: Some(name), layout: Layout::scalar(Type::U32), space })
    }

    fn array(&mut self, name: &'static str, role: Role, len: usize, data: Option<Vec<u32>>) -> BufferId {
        let id = self.buffer(name, Space::Global(role));
        self.kernel.params.push(Param::Pointer(id));
        self.kernel.lens.push((id, Value::u64(len as u64)));
        self.arrays.push((len, data));
        id
    }

    pub fn scratch(&mut self, name: &'static str, data: Vec<u32>) -> BufferId {
        self.array(name, Role::Scratch(Contents::Any), data.len(), Some(data))
    }

    pub fn unwritten(&mut self, name: &'static str, len: usize) -> BufferId {
        self.array(name, Role::Scratch(Contents::Any), len, None)
    }

    pub fn output(&mut self, len: usize, may_have_holes: bool) -> BufferId {
        self.array("out", Role::Output { index: 0, may_have_holes }, len, None)
    }

    pub fn shared(&mut self, name: &'static str, offset: u32, len: u32) -> BufferId {
        self.kernel.shared_bytes = self.kernel.shared_bytes.max(offset + 4 * len);
        self.allocate(name, Space::Shared { offset, len })
    }

    pub fn allocate(&mut self, name: &'static str, space: Space) -> BufferId {
        let id = self.buffer(name, space);
        self.push(Op::Alloc(id));
        id
    }

    #[track_caller]
    pub fn push(&mut self, op: Op) {
        self.kernel.body.push(Stmt { op, at: Location::caller() });
    }

    #[track_caller]
    pub fn define(&mut self, ty: Type, op: impl FnOnce(Temp) -> Op) -> Value {
        let temp = self.kernel.new_temp(ty, None);
        self.push(op(temp));
        temp.into()
    }

    #[track_caller]
    pub fn expr(&mut self, ty: Type, expr: Expr) -> Value {
        self.define(ty, |temp| Op::Let(temp, expr))
    }

    #[track_caller]
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.expr(op.result(a.ty()), Expr::Binary(op, a, b))
    }

    #[track_caller]
    pub fn load(&mut self, buffer: BufferId, index: Value) -> Value {
        self.define(Type::U32, |to| Op::Load {
            to: smallvec![to],
            from: at(buffer, index),
            guard: Value::TRUE,
        })
    }

    #[track_caller]
    pub fn store(&mut self, buffer: BufferId, index: Value, value: Value) {
        self.push(Op::Store { to: at(buffer, index), values: smallvec![value], guard: Value::TRUE });
    }

    #[track_caller]
    pub fn atomic(&mut self, op: AtomicOp, place: Place, operand: Value, ordering: Ordering) -> Value {
        let old = (op != AtomicOp::Store).then(|| self.kernel.new_temp(operand.ty(), None));
        self.push(Op::Atomic { old, op, place, operand, ordering, guard: Value::TRUE });
        old.map_or(operand, Value::from)
    }

    #[track_caller]
    pub fn collective(&mut self, ty: Type, op: Collective, operand: Value) -> Value {
        self.define(ty, |to| Op::Collective { to, op, operand })
    }

    pub fn nested(&mut self, body: impl FnOnce(&mut Writer)) -> Block {
        let outer = std::mem::take(&mut self.kernel.body);
        body(self);
        std::mem::replace(&mut self.kernel.body, outer)
    }

    /// `if a op b { then }`.
    #[track_caller]
    pub fn when(&mut self, (a, op, b): (Value, Binary, Value), then: impl FnOnce(&mut Writer)) {
        let (cond, then) = (self.binary(op, a, b), self.nested(then));
        self.push(Op::If { cond, then, otherwise: Vec::new() });
    }

    /// Runs `body` until the comparison that it gives holds.
    #[track_caller]
    pub fn until(&mut self, body: impl FnOnce(&mut Writer) -> (Value, Binary, Value)) {
        let label = self.kernel.new_label();
        let body = self.nested(|w| {
            let done = body(w);
            w.when(done, |w| w.push(Op::Break(label)));
        });
        self.push(Op::Loop { label, body });
    }

    #[track_caller]
    pub fn repeat(&mut self, end: Value, body: impl FnOnce(&mut Writer, Value)) {
        let (label, index) = (self.kernel.new_label(), self.kernel.new_temp(Type::U32, None));
        let body = self.nested(|w| body(w, index.into()));
        self.push(Op::For { label, index, start: u(0), end, step: u(1), hint: LoopHint::None, body });
    }

    pub fn run(&self, blocks: u32) -> Result<Outcome> {
        self.run_with(blocks, LaunchOptions::default())
    }

    pub fn run_with(&self, blocks: u32, options: LaunchOptions) -> Result<Outcome> {
        self.run_on(&Memory::new(), blocks, options)
    }

    pub fn run_on(&self, memory: &Memory, blocks: u32, mut options: LaunchOptions) -> Result<Outcome> {
        let allocate = |(len, data): &(usize, Option<Vec<u32>>)| match data {
            Some(data) => upload(memory, data),
            None => memory.allocate(4 * *len as u64).unwrap(),
        };
        let words: Vec<u64> =
            [upload(memory, &[0u64; 3])].into_iter().chain(self.arrays.iter().map(allocate)).collect();
        let lens: Vec<u64> = self.arrays.iter().map(|(len, _)| *len as u64).collect();
        options.describe(&self.kernel, &words, &lens);
        let function = Function::from_ir(&self.kernel)?;
        let dynamic_shared_bytes = self.kernel.shared_bytes;
        let grid = Grid { dynamic_shared_bytes, ..Grid::linear(blocks, self.kernel.threads) };
        let profile = launch(memory, &function, grid, &function.pack(&words)?, &options)?;
        let arrays =
            words[1..].iter().zip(lens).map(|(&address, len)| download(memory, address, len as usize));
        let record = download::<u64>(memory, words[0], 3);
        let record = FaultRecord { site: record[0], details: [record[1], record[2]] };
        Ok(Outcome { arrays: arrays.collect(), record, profile })
    }
}

/// Thread 0 of each block waits for block `ticket - 1`'s running total, and publishes its own. The ticket is
/// the block's index unless it is `drawn`. The last array holds the totals.
pub fn chain(blocks: u32, drawn: bool, [publish, observe]: [Ordering; 2]) -> Writer {
    let mut w = Writer::new(64);
    let (tickets, flags) = (w.scratch("tickets", vec![0]), w.scratch("flags", vec![0; blocks as usize]));
    let totals = w.scratch("totals", vec![0; blocks as usize]);
    w.when((w.thread, Binary::Eq, u(0)), |w| {
        let ticket =
            if drawn { w.atomic(AtomicOp::Add, at(tickets, u(0)), u(1), Ordering::Relaxed) } else { w.block };
        w.when((ticket, Binary::Ne, u(0)), |w| {
            let previous = w.binary(Binary::Sub, ticket, u(1));
            w.until(|w| (w.atomic(AtomicOp::Load, at(flags, previous), u(0), observe), Binary::Ne, u(0)));
            let before = w.load(totals, previous);
            let total = w.binary(Binary::Add, before, ticket);
            w.store(totals, ticket, total);
        });
        w.atomic(AtomicOp::Store, at(flags, ticket), u(1), publish);
    });
    w
}

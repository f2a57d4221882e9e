//! The `pipeline` pass: software-pipelines a `#[pipeline(n)]` loop, so that its tile loads run `n - 1`
//! iterations ahead as asynchronous copies.
//!
//! A *tile load* is a `Par` that copies from an input to a stored array ([`TileLoad`]). Each array that one
//! fills is enlarged to `n` *stages*, which are used as a ring buffer. An iteration computes on one stage
//! while copies fill the others, which hides the latency of global memory. A prologue fills the first `n - 1`
//! stages. With 3 stages:
//!
//! ```text
//! // before
//! '1: pipelined(3) for %k: u64 in 0..%rows step 1 {
//!   alloc @tile
//!   par thread %i < 256 {
//!     %x: u32 = load @xs[..]
//!     store %x to @tile[%i]
//!   }
//!   %y: u32 = load @tile[0]
//! }
//!
//! // after
//! alloc @tile
//! lanes %1 {
//!   copy 16 bytes to @tile[..] from @xs[..]       iteration 0 into stage 0, if 0 < rows
//!   commit copies
//! }
//! lanes %2 {
//!   copy 16 bytes to @tile[..] from @xs[..]       iteration 1 into stage 1, if 1 < rows
//!   commit copies
//! }
//! '1: pipelined(3) for %k: u64 in 0..%rows step 1 {
//!   await copies but 1
//!   barrier block
//!   lanes %3 {
//!     copy 16 bytes to @tile[..] from @xs[..]     iteration k + 2 into stage (k + 2) % 3, if k + 2 < rows
//!     commit copies
//!   }
//!   %4: u64 = mul %stage, 256                     stage k % 3
//!   %y: u32 = load @tile[%4]
//! }
//! ```
//!
//! # Soundness
//!
//! A load may run early because it reads only inputs, which never change, at addresses that depend only on
//! the loop's index, on loop-invariant values and on other inputs. Each access is in bounds whenever its
//! guard holds. A load after a `break` or `continue` is not moved, since its guard may rely on that exit. A
//! load's checks stay in their own iteration, so a panic is reported as before. An array gets stages only if
//! it is allocated inside the loop and nothing but these loads writes it.
//!
//! Every iteration commits exactly one group of copies, even an empty one. So when at most `n - 2` groups are
//! pending, the current stage's group has completed. The barrier then does two jobs: it makes the other
//! threads' copies visible, and it ends the previous iteration's reads of the stage that is filled next. A
//! `break` out of the loop first waits for all pending copies.
//!
//! The pass refuses a loop that has no such load, or whose stages do not fit in shared memory.

use std::collections::BTreeMap;
use std::{ptr, slice};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Target;
use crate::analysis::bounds::Bounds;
use crate::builder::{Builder, Rewrite};
use crate::ir::{
    self, AccessKind, Block, BufferId, Fault, Label, Level, LoopHint, Op, Place, Role, Space, Stmt, Temp,
    Type, Value,
};
use crate::passes::Context;
use crate::passes::staging::{CHUNK_BYTES, Staging, TileLoad, Width, in_each_thread, team_size};

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Result<Block, Fault> {
    if !ir::any(&body, &|op| matches!(op, Op::For { hint: LoopHint::Pipelined(_), .. })) {
        return Ok(body);
    }
    let (staging, target) = (Staging::new(cx, &body), cx.options.target);
    let mut pass = Pipelines { b: &mut cx.b, staging, target, open: Vec::new(), refused: None };
    let body = pass.run(&body);
    pass.refused.map_or(Ok(body), Err)
}

/// The parts of a loop's body that can run for a later iteration.
struct Prefetchable<'a> {
    /// The pure statements and loads of inputs that depend only on the loop's index, on each other and on
    /// values from outside the loop.
    inputs: Vec<&'a Stmt>,
    /// The tile loads that depend only on those.
    loads: Vec<TileLoad<'a>>,
}

/// Returns the statements that every iteration executes: those before the first one that may break or
/// continue.
fn leading(body: &[Stmt]) -> Vec<&Stmt> {
    let mut found = Vec::new();
    for (at, stmt) in body.iter().enumerate() {
        let alone = slice::from_ref(stmt);
        match &stmt.op {
            Op::Scope { body: rest, .. } if at + 1 == body.len() => found.extend(leading(rest)),
            // The poll of `exit_on_panic` may break too, but no guard relies on it.
            Op::If { then, .. } if then.iter().any(|stmt| matches!(stmt.op, Op::Faulted(_))) => {}
            _ if ir::can_leave(alone) => break,
            _ => found.push(stmt),
        }
    }
    found
}

impl<'a> Prefetchable<'a> {
    fn of(b: &Builder, body: &'a [Stmt]) -> Prefetchable<'a> {
        let (mut early, mut late, mut own) =
            (Prefetchable { inputs: Vec::new(), loads: Vec::new() }, FxHashSet::default(), Vec::new());
        for stmt in leading(body) {
            let mut is_early = true;
            ir::walk(slice::from_ref(stmt), &mut |stmt| {
                stmt.op.operands(|operand| is_early &= !late.contains(&operand))
            });
            let is_input =
                |place: Place| matches!(b.kernel.buffer(place.buffer).space, Space::Global(Role::Input(_)));
            match stmt.op {
                Op::Let(..) if is_early => early.inputs.push(stmt),
                Op::Load { from, .. } if is_early && is_input(from) => early.inputs.push(stmt),
                Op::Alloc(buffer) => own.push(buffer),
                Op::Par { .. } if is_early => early.loads.extend(TileLoad::of(b, stmt)),
                _ => late.extend(stmt.op.results().iter().map(|&temp| Value::from(temp))),
            }
        }
        let mut writes = FxHashMap::<BufferId, usize>::default();
        ir::walk(body, &mut |stmt| {
            let written =
                stmt.op.places().filter(|(_, access)| access.atomic || access.kind != AccessKind::Read);
            written.for_each(|(place, _)| *writes.entry(place.buffer).or_default() += 1);
        });
        // A buffer can have stages only if it is allocated in the loop, and prefetched loads alone write it.
        // Dropping one load may disqualify another's buffer, so repeat until nothing changes.
        loop {
            let targets: Vec<BufferId> = early.loads.iter().flat_map(TileLoad::targets).collect();
            let is_free =
                |id| own.contains(&id) && targets.iter().filter(|&&other| other == id).count() == writes[&id];
            if early.loads.extract_if(.., |load| !load.targets().all(is_free)).count() == 0 {
                return early;
            }
        }
    }
}

/// A pipelined loop whose body is being copied.
struct OpenPipeline {
    level: Level,
    /// The labels inside the loop. A `Break` to any other label leaves the loop.
    labels: FxHashSet<Label>,
    /// The old statements of the loads that are prefetched, by address.
    loads: Vec<*const Stmt>,
    /// The index at which the current stage starts, in each buffer.
    starts: FxHashMap<BufferId, Value>,
}

struct Pipelines<'a> {
    b: &'a mut Builder,
    staging: Staging,
    target: Target,
    /// The enclosing pipelined loops, the outermost first.
    open: Vec<OpenPipeline>,
    refused: Option<Fault>,
}

/// Emits the copies that fill one stage of a loop's buffers.
struct Prefetcher<'a> {
    /// The loop's old index.
    index: Temp,
    early: Prefetchable<'a>,
    /// The width of each load's copies.
    widths: Vec<Width>,
    /// The number of elements in one stage of each buffer.
    lens: BTreeMap<BufferId, u32>,
}

impl Prefetcher<'_> {
    /// Emits the index at which `stage` starts in `buffer`.
    fn start_of(&self, b: &mut Builder, buffer: BufferId, stage: Value) -> Value {
        let stage = b.cast(stage, Type::U64);
        b.mul(stage, Value::u64(self.lens[&buffer].into()))
    }

    /// Emits the copies that fill `stage` for iteration `index + ahead`, if that is below `end`. A group is
    /// committed in either case.
    fn fill(&self, b: &mut Builder, staging: &Staging, stage: Value, [index, end]: [Value; 2], ahead: u32) {
        let body = b.nested(|b| {
            let later = b.add(index, Value::int(index.ty(), ahead.into()));
            let exists = if b.bounds(index).high + i128::from(ahead) <= Bounds::of(index.ty()).high {
                b.lt(later, end)
            } else {
                // `index + ahead` might wrap, so compare the number of iterations that are left instead.
                let (left, entered) = (b.sub(end, index), b.lt(index, end));
                let left = b.cast(left, end.ty().unsigned());
                let remains = b.lt(Value::int(left.ty(), ahead.into()), left);
                b.and(entered, remains)
            };
            b.when(exists, |b| {
                b.bind(self.index, later);
                self.early.inputs.iter().for_each(|stmt| b.copy(stmt));
                let place = |b: &mut Builder, place: Place| {
                    let (place, start) = (staging.laid_out(b, place), self.start_of(b, place.buffer, stage));
                    Place { index: b.add(start, place.index), ..place }
                };
                self.early
                    .loads
                    .iter()
                    .zip(&self.widths)
                    .for_each(|(load, width)| load.emit(b, width, true, &place));
            });
            b.push(Op::CommitCopies);
        });
        in_each_thread(b, body);
    }
}

impl Pipelines<'_> {
    /// Plans the prefetching of a loop. Returns `None` if no copy could be asynchronous in this version, and
    /// an error message if the loop cannot be pipelined at all.
    fn prefetcher<'a>(
        &mut self,
        index: Temp,
        body: &'a [Stmt],
        stages: u32,
    ) -> Result<Option<Prefetcher<'a>>, String> {
        let (early, b) = (Prefetchable::of(self.b, body), &mut *self.b);
        let Some(level) = early.loads.first().map(|load| load.level) else {
            return Err("this loop has no load that a pipeline could start early. Such a load is a `compute()` or a factor \
                        of `add_product` whose elements come unchanged from a `Pull` parameter, at indices that follow \
                        from the loop's own, and that stands before any `break` or `continue` and under no `if`"
                .to_owned());
        };
        let (mut lens, mut bytes) = (BTreeMap::new(), 0);
        for id in early.loads.iter().flat_map(TileLoad::targets) {
            let ir::Buffer { space: Space::Group { len, .. }, ref layout, .. } = *b.kernel.buffer(id) else {
                continue;
            };
            let len = len.next_multiple_of(CHUNK_BYTES / layout.size);
            bytes += if lens.insert(id, len).is_none() { u64::from(len) * u64::from(layout.size) } else { 0 };
        }
        let (bytes, capacity) =
            (bytes * u64::from(b.kernel.threads / team_size(b, level)), self.target.shared_bytes());
        if bytes * u64::from(stages) > capacity {
            let remedy = match capacity / bytes {
                fitting @ 2.. => format!("at most {fitting} stages fit"),
                _ => {
                    format!("two stages fit if each has at most {} bytes, so use smaller tiles", capacity / 2)
                }
            };
            return Err(format!(
                "{stages} stages of {bytes} bytes need more than the {capacity} bytes of shared memory that a block can have; {remedy}"
            ));
        }
        let widths: Vec<Width> = early.loads.iter().map(|load| self.staging.width(b, load)).collect();
        let pays = early.loads.iter().zip(&widths).any(|(load, width)| load.can_be_asynchronous(width));
        Ok(pays.then_some(Prefetcher { index, early, widths, lens }))
    }

    /// Emits the pipelined form of the loop `stmt`.
    fn pipeline(&mut self, stmt: &Stmt, prefetcher: &Prefetcher<'_>, stages: u32) {
        let Op::For { label, index: old, start, end, step, hint, ref body } = stmt.op else { return };
        let (b, level) = (&mut *self.b, prefetcher.early.loads[0].level);
        let [start, end, step] = [start, end, step].map(|value| b.renamed(value));
        for (&id, &one_stage) in &prefetcher.lens {
            if let Space::Group { len, .. } = &mut b.kernel.buffers[id.0 as usize].space {
                *len = one_stage * stages;
            }
            b.push(Op::Alloc(id));
        }
        // The prologue fills all stages but one.
        (0..stages - 1)
            .for_each(|stage| prefetcher.fill(b, &self.staging, Value::u32(stage), [start, end], stage));
        // `current` is the stage that an iteration reads. `spare` is the one that the previous iteration
        // read, and this one fills.
        let [current, spare] = ["stage", "spare"].map(|name| b.kernel.new_var(Type::U32, Some(name)));
        b.at = stmt.at;
        b.push(Op::Set(current, Value::u32(0)));
        b.push(Op::Set(spare, Value::u32(stages - 1)));

        let (label, mark) = (b.relabel(label), b.mark());
        let index = b.index(start, end, step);
        let (stage, entered) = (b.get(current), b.lt(index.into(), end));
        let (free, next) = if stages == 2 {
            let other = b.binary(ir::Binary::Xor, stage, Value::u32(1));
            (other, other)
        } else {
            let (is_last, next) = (b.eq(stage, Value::u32(stages - 1)), b.add(stage, Value::u32(1)));
            (b.get(spare), b.select(is_last, Value::u32(0), next))
        };
        b.assume(entered, Value::TRUE);
        b.push(Op::AwaitCopies(stages - 2));
        b.push(Op::Barrier(level));
        prefetcher.fill(b, &self.staging, free, [index.into(), end], stages - 1);
        b.at = stmt.at;
        b.push(Op::Set(spare, stage));
        b.push(Op::Set(current, next));
        b.bind(old, index.into());

        // The old body follows, without the prefetched loads, and with its accesses offset to the current
        // stage.
        let mut labels = FxHashSet::default();
        ir::walk(body, &mut |stmt| labels.extend(stmt.op.label()));
        let starts = prefetcher.lens.keys().map(|&id| (id, prefetcher.start_of(b, id, stage))).collect();
        let loads = prefetcher.early.loads.iter().map(|load| ptr::from_ref(load.stmt)).collect();
        self.open.push(OpenPipeline { level, labels, loads, starts });
        self.stmts(body);
        self.open.pop();
        let body = self.b.close(mark);
        self.b.at = stmt.at;
        self.b.push(Op::For { label, index, start, end, step, hint, body });
    }

    /// Returns the start of the current stage of `buffer`, if an enclosing pipeline gave it stages.
    fn start_of(&self, buffer: BufferId) -> Option<Value> {
        self.open.iter().find_map(|open| open.starts.get(&buffer).copied())
    }
}

impl Rewrite for Pipelines<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::For { index, hint: LoopHint::Pipelined(stages), ref body, .. } => {
                match self.prefetcher(index, body, stages) {
                    Ok(Some(prefetcher)) => self.pipeline(stmt, &prefetcher, stages),
                    Ok(None) => self.copy(stmt),
                    Err(message) => {
                        self.refused.get_or_insert(Fault { at: stmt.at, message });
                        self.copy(stmt);
                    }
                }
            }
            Op::Par { .. } if self.open.iter().any(|open| open.loads.contains(&ptr::from_ref(stmt))) => {
                TileLoad::of(self.b, stmt).into_iter().for_each(|load| load.emit_checks(self.b));
            }
            Op::Alloc(buffer) if self.start_of(buffer).is_some() => {}
            Op::Break(label) => {
                if let Some(left) = self.open.iter().find(|open| !open.labels.contains(&label)) {
                    self.b.push(Op::AwaitCopies(0));
                    self.b.push(Op::Barrier(left.level));
                }
                self.copy(stmt);
            }
            ref op if op.places().any(|(place, _)| self.start_of(place.buffer).is_some()) => {
                let mut op = self.b.renamed_op(op);
                for place in op.places_mut() {
                    place.index = self
                        .start_of(place.buffer)
                        .map_or(place.index, |start| self.b.add(start, place.index));
                }
                self.b.push(op);
            }
            _ => self.copy(stmt),
        }
    }
}

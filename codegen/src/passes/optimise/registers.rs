//! The `registers` pass: promotes a stored array to variables if no element is accessed by more than one
//! thread. This is scalar replacement of aggregates, across the threads of a block.
//!
//! The pass [evaluates](Threads) each access's index in every thread. Each distinct *pattern* of indices,
//! such as "thread `t` accesses element `t`", becomes one variable, which nvcc keeps in a register:
//!
//! ```text
//! // before                        // after
//! @row: u32 in each block[64]      region thread {
//! region thread {                    $row = %x
//!   store %x to @row[%t]           }
//! }                                region thread {
//! region thread {                    %y: u32 = $row
//!   %y: u32 = load @row[%t]        }
//! }
//! ```
//!
//! # Soundness
//!
//! An array is promoted only if all its accesses are plain loads and stores whose indices depend on the
//! thread alone, and if each element is reached by just one thread through just one pattern. Each element
//! then corresponds to exactly one variable of one thread. A guarded access becomes a select.
//!
//! The pass also runs when the optional passes are off, but then promotes only the arrays that the user
//! marked `in_registers`. It refuses the kernel if such an array cannot be promoted.

use rustc_hash::FxHashMap;

use crate::analysis::threads::{Active, PerThread, Threads};
use crate::analysis::use_guards::UseGuards;
use crate::builder::{Builder, Rewrite};
use crate::ir::{Block, BufferId, Fault, Level, Location, Op, Space, Stmt, Value, Var, WARP};
use crate::passes::Context;

/// The most registers that one array may take in each thread, unless it is marked `in_registers`.
const MOST_SLOTS: usize = 64;

/// The assignment of one array's accesses to *slots*, each of which becomes a variable.
#[derive(Default)]
struct Slots {
    /// The slot for each distinct pattern of indices.
    patterns: FxHashMap<PerThread, usize>,
    /// The slot for each index value.
    by_index: FxHashMap<Value, usize>,
    /// The `(thread, slot)` that holds each `(copy, element)` of the array.
    holders: FxHashMap<(usize, u64), (usize, usize)>,
    /// The first access that keeps the array in memory.
    obstacle: Option<Location>,
}

impl Slots {
    /// Assigns an access to the slot for its pattern. Returns `false` if it reaches an element that another
    /// thread or slot holds. `sharers` is the number of threads that share one copy of the array.
    fn try_assign(&mut self, index: Value, pattern: PerThread, active: &Active, sharers: usize) -> bool {
        let next = self.patterns.len();
        let slot = *self.patterns.entry(pattern.clone()).or_insert(next);
        self.by_index.insert(index, slot);
        (0..active.len()).filter(|&thread| active[thread]).all(|thread| {
            *self.holders.entry((thread / sharers, pattern[thread])).or_insert((thread, slot))
                == (thread, slot)
        })
    }
}

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Result<Block, Fault> {
    let b = &mut cx.b;
    let slots = assign_slots(b, &body);
    let registers = promote(b, slots, cx.options.optimise)?;
    let use_guards = UseGuards::of(b, if registers.is_empty() { &[] } else { &body });
    Ok(Registers { b, registers, use_guards }.run(&body))
}

/// Assigns the accesses of each stored array to slots, as far as its first obstacle.
fn assign_slots(b: &Builder, body: &[Stmt]) -> FxHashMap<BufferId, Slots> {
    let mut found = FxHashMap::<BufferId, Slots>::default();
    let mut threads = Threads::exact(b.kernel.threads);
    threads.walk(b, body, &threads.everyone(), &mut |threads, stmt, active| {
        for (place, access) in stmt.op.places() {
            let sharers = match b.kernel.buffer(place.buffer).space {
                Space::Group { level: Level::Thread, .. } => 1,
                Space::Group { level: Level::Warp, .. } => WARP,
                Space::Group { .. } => b.kernel.threads,
                _ => continue,
            };
            let slots = found.entry(place.buffer).or_default();
            if slots.obstacle.is_none() {
                let is_plain = !access.atomic && matches!(stmt.op, Op::Load { .. } | Op::Store { .. });
                let pattern = threads.values(b, place.index).filter(|_| is_plain);
                if !pattern
                    .is_some_and(|pattern| slots.try_assign(place.index, pattern, active, sharers as usize))
                {
                    slots.obstacle = Some(stmt.at);
                }
            }
        }
    });
    found
}

/// Creates the variables of each array that can and should stay in registers, and returns the variable for
/// each access. Fails if an array that is marked `in_registers` has an obstacle.
fn promote(
    b: &mut Builder,
    mut found: FxHashMap<BufferId, Slots>,
    optimise: bool,
) -> Result<FxHashMap<(BufferId, Value), Var>, Fault> {
    let mut registers = FxHashMap::default();
    for id in (0..b.kernel.buffers.len() as u32).map(BufferId) {
        let buffer = b.kernel.buffer(id).clone();
        let (Space::Group { in_registers, .. }, Some(slots)) = (buffer.space, found.remove(&id)) else {
            continue;
        };
        if let (Some(at), Some(obstacle)) = (in_registers, slots.obstacle) {
            let message = format!(
                "this array cannot stay in registers, because the access at {obstacle} is atomic, reaches another \
                 thread's element, or has an index that is not known at capture; use `#[unroll]` there, or drop \
                 `in_registers`"
            );
            return Err(Fault { at, message });
        }
        let wanted = in_registers.is_some() || optimise && slots.patterns.len() <= MOST_SLOTS;
        if wanted && slots.obstacle.is_none() {
            let ty = buffer.layout.fields[0].ty;
            let vars: Vec<Var> = slots.patterns.iter().map(|_| b.kernel.new_var(ty, buffer.name)).collect();
            registers.extend(slots.by_index.into_iter().map(|(index, slot)| ((id, index), vars[slot])));
        }
    }
    Ok(registers)
}

struct Registers<'a> {
    b: &'a mut Builder,
    /// The variable that replaces each access, by its buffer and its old index.
    registers: FxHashMap<(BufferId, Value), Var>,
    use_guards: UseGuards,
}

impl Rewrite for Registers<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let register = stmt.op.places().find_map(|(place, access)| {
            Some((*self.registers.get(&(place.buffer, place.index))?, access.guard))
        });
        let Some((var, guard)) = register else { return self.copy(stmt) };
        // A load whose guard is false returns zero. If nothing can observe that zero, the select would only
        // cost a register.
        let is_unobserved = |&to| self.use_guards.is_only_under(self.b, to, guard);
        let guard = if stmt.op.results().first().is_some_and(is_unobserved) { Value::TRUE } else { guard };
        let (guard, held) = (self.b.renamed(guard), self.b.get(var));
        match &stmt.op {
            Op::Load { to, .. } => {
                let value = self.b.select(guard, held, Value::int(var.ty, 0));
                self.b.bind(to[0], value);
            }
            Op::Store { values, .. } => {
                let value = self.b.renamed(values[0]);
                let value = self.b.select(guard, value, held);
                self.b.push(Op::Set(var, value));
            }
            _ => unreachable!("a buffer with any other access stays in memory"),
        }
    }
}

//! Keeps a buffer in registers when each of its elements is only ever touched by one thread.

use rustc_hash::FxHashMap;

use crate::analysis::demand::Demand;
use crate::analysis::threads::{Active, PerThread, Threads};
use crate::builder::{Builder, Rewrite};
use crate::ir::{Block, BufferId, Fault, Level, Location, Op, Space, Stmt, Value, Var, WARP};
use crate::passes::Context;

/// The most registers that one buffer takes in each thread, unless the user insists.
const MOST_SLOTS: usize = 64;

/// Each distinct pattern of indices is one register, as long as no two patterns share an element.
#[derive(Default)]
struct Slots {
    patterns: FxHashMap<PerThread, usize>,
    by_index: FxHashMap<Value, usize>,
    /// The thread and the slot that hold each element of each copy of the buffer.
    holders: FxHashMap<(usize, u64), (usize, usize)>,
    /// An access that rules registers out.
    obstacle: Option<Location>,
}

impl Slots {
    /// `sharers` is how many threads share one copy of the buffer.
    fn admit(&mut self, index: Value, pattern: PerThread, active: &Active, sharers: usize) -> bool {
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
    let (b, options, body) = (&mut cx.b, cx.options, &body);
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
                if !pattern.is_some_and(|pattern| slots.admit(place.index, pattern, active, sharers as usize))
                {
                    slots.obstacle = Some(stmt.at);
                }
            }
        }
    });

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
        let wanted = in_registers.is_some() || options.optimise && slots.patterns.len() <= MOST_SLOTS;
        if wanted && slots.obstacle.is_none() {
            let ty = buffer.layout.fields[0].ty;
            let vars: Vec<Var> = slots.patterns.iter().map(|_| b.kernel.new_var(ty, buffer.name)).collect();
            registers.extend(slots.by_index.into_iter().map(|(index, slot)| ((id, index), vars[slot])));
        }
    }
    let demand = Demand::of(b, if registers.is_empty() { &[] } else { body });
    Ok(Registers { b, registers, demand }.run(body))
}

struct Registers<'a> {
    b: &'a mut Builder,
    registers: FxHashMap<(BufferId, Value), Var>,
    demand: Demand,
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
        // A load whose guard is false gives zero. Where nothing can see that, the select would only take a register.
        let is_unseen = |&to| self.demand.is_only_under(self.b, to, guard);
        let guard = if stmt.op.results().first().is_some_and(is_unseen) { Value::TRUE } else { guard };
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

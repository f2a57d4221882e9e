//! Register allocation: maps virtual registers to rows, so that a warp's working set stays in the host's
//! cache.
//!
//! This is a linear scan. A register's live range runs from its first mention to its last. The range is
//! *short* if it starts with an unpredicated write and no branch enters it from outside. No lane can then
//! need the value anywhere else, so the row can be reused after the range ends. Every other register keeps a
//! row to itself.

use super::{Op, Program, Reg};

/// A live range with more incoming branches than this is assumed not to be short, which keeps the pass
/// linear.
const MOST_BRANCHES: usize = 64;

/// The instructions from a register's first mention to its last.
#[derive(Clone, Copy)]
struct Life {
    first: usize,
    last: usize,
    /// Whether the register's row may be shared with others outside this range.
    short: bool,
}

/// Returns the live range of each register, or `None` for one that is never mentioned.
fn lives(program: &Program) -> Vec<Option<Life>> {
    let mut lives: Vec<Option<Life>> = vec![None; program.registers];
    let mut branches = Vec::new();
    for (pc, inst) in program.code.iter().enumerate() {
        match &inst.op {
            Op::Branch(target) => branches.push((*target as usize, pc)),
            Op::Switch(targets) => branches.extend(targets.iter().map(|&target| (target as usize, pc))),
            _ => {}
        }
        let reads = inst.src.iter().chain(inst.guard.iter().map(|(reg, _)| reg)).map(|reg| (reg, false));
        for (reg, short) in reads.chain(inst.dst.iter().map(|reg| (reg, inst.guard.is_none()))) {
            lives[reg.index()].get_or_insert(Life { first: pc, last: pc, short }).last = pc;
        }
    }
    branches.sort_unstable();
    for life in lives.iter_mut().flatten() {
        let [from, to] =
            [life.first, life.last].map(|pc| branches.partition_point(|&(target, _)| target <= pc));
        let inside = |(_, source): &(usize, usize)| (life.first..=life.last).contains(source);
        life.short &= to - from <= MOST_BRANCHES && branches[from..to].iter().all(inside);
    }
    for tag in &program.tags {
        lives[tag.index()].iter_mut().for_each(|life| life.short = false);
    }
    lives
}

/// Renumbers the program's registers so that those with disjoint short live ranges share a row.
pub fn recycle(program: &mut Program) {
    let lives = lives(program);
    let mut rows: Vec<Option<Reg>> = vec![None; program.registers];
    (rows[Reg::ZERO.index()], rows[Reg::SINK.index()]) = (Some(Reg::ZERO), Some(Reg::SINK));
    let (mut free, mut ending, mut count) = (Vec::new(), Vec::new(), 2);
    for (pc, inst) in program.code.iter_mut().enumerate() {
        for reg in inst.src.iter_mut().chain(inst.guard.iter_mut().map(|(reg, _)| reg)).chain(&mut inst.dst) {
            let short = lives[reg.index()].filter(|life| life.short && *reg != Reg::SINK);
            *reg = *rows[reg.index()].get_or_insert_with(|| {
                short.and_then(|_| free.pop()).unwrap_or_else(|| {
                    count += 1;
                    Reg(count - 1)
                })
            });
            if short.is_some_and(|life| life.last == pc) && !ending.contains(reg) {
                ending.push(*reg);
            }
        }
        free.append(&mut ending);
    }
    program.presets.retain_mut(|(reg, _)| rows[reg.index()].map(|row| *reg = row).is_some());
    program.tags = program.tags.iter().filter_map(|tag| rows[tag.index()]).collect();
    program.registers = count as usize;
}

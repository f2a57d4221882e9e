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
const MAX_BRANCHES: usize = 64;

/// The instructions from a register's first mention to its last.
#[derive(Clone, Copy)]
struct LiveRange {
    first: usize,
    last: usize,
    /// Whether the register's row may be shared with others outside this range.
    short: bool,
}

/// Returns the live range of each register, or `None` for one that is never mentioned.
fn live_ranges(program: &Program) -> Vec<Option<LiveRange>> {
    let mut live_ranges: Vec<Option<LiveRange>> = vec![None; program.registers];
    let mut branches = Vec::new();
    for (pc, inst) in program.code.iter().enumerate() {
        match &inst.op {
            Op::Branch(target) => branches.push((*target as usize, pc)),
            Op::Switch(targets) => branches.extend(targets.iter().map(|&target| (target as usize, pc))),
            _ => {}
        }
        let reads = inst.src.iter().chain(inst.guard.iter().map(|(reg, _)| reg)).map(|reg| (reg, false));
        for (reg, short) in reads.chain(inst.dst.iter().map(|reg| (reg, inst.guard.is_none()))) {
            live_ranges[reg.index()].get_or_insert(LiveRange { first: pc, last: pc, short }).last = pc;
        }
    }
    branches.sort_unstable();
    for range in live_ranges.iter_mut().flatten() {
        let [from, to] =
            [range.first, range.last].map(|pc| branches.partition_point(|&(target, _)| target <= pc));
        let inside = |(_, source): &(usize, usize)| (range.first..=range.last).contains(source);
        range.short &= to - from <= MAX_BRANCHES && branches[from..to].iter().all(inside);
    }
    for tag in &program.tags {
        live_ranges[tag.index()].iter_mut().for_each(|range| range.short = false);
    }
    live_ranges
}

/// Renumbers the program's registers so that those with disjoint short live ranges share a row.
pub fn allocate_rows(program: &mut Program) {
    let live_ranges = live_ranges(program);
    let mut rows: Vec<Option<Reg>> = vec![None; program.registers];
    (rows[Reg::ZERO.index()], rows[Reg::SINK.index()]) = (Some(Reg::ZERO), Some(Reg::SINK));
    let (mut free, mut ending, mut count) = (Vec::new(), Vec::new(), 2);
    for (pc, inst) in program.code.iter_mut().enumerate() {
        for reg in inst.src.iter_mut().chain(inst.guard.iter_mut().map(|(reg, _)| reg)).chain(&mut inst.dst) {
            let short = live_ranges[reg.index()].filter(|range| range.short && *reg != Reg::SINK);
            *reg = *rows[reg.index()].get_or_insert_with(|| {
                short.and_then(|_| free.pop()).unwrap_or_else(|| {
                    count += 1;
                    Reg(count - 1)
                })
            });
            if short.is_some_and(|range| range.last == pc) && !ending.contains(reg) {
                ending.push(*reg);
            }
        }
        free.append(&mut ending);
    }
    program.presets.retain_mut(|(reg, _)| rows[reg.index()].map(|row| *reg = row).is_some());
    program.tags = program.tags.iter().filter_map(|tag| rows[tag.index()]).collect();
    program.registers = count as usize;
}

//! The data of the report for one kernel: its costs by source line, its shared arrays and its occupancy.
//!
//! Static figures, such as the remaining checks, come from the kernel's IR. Dynamic ones are the simulator's
//! counters, summed over the kernel's launches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use pitchstone_codegen::ir::{self, CheckKind, Op, Space};
use pitchstone_runtime::debugging::{Launched, Module};
use pitchstone_simulator::{SourceLine, device};

use super::metrics::Cost;

/// An array in shared memory.
pub struct SharedArray {
    pub name: Option<&'static str>,
    pub element: String,
    pub len: u32,
    /// The array's position in the block's shared memory.
    pub bytes: Range<u32>,
    /// The line that first writes the array.
    pub line: SourceLine,
}

/// How much of a multiprocessor a kernel can fill.
pub struct Occupancy {
    /// The number of resident blocks.
    pub blocks: u32,
    /// The resident threads, as a percentage of the most that a multiprocessor holds.
    pub percent: u32,
    /// The resource that prevents one more block from being resident.
    pub limit: &'static str,
}

/// One kernel's figures, summed over its launches.
#[derive(Clone)]
pub struct KernelReport {
    pub module: Arc<Module>,
    pub threads: u32,
    pub launches: u64,
    /// The number of blocks in all launches together.
    pub blocks: u64,
    /// The most dynamic shared memory that any launch asked for.
    dynamic_shared_bytes: u32,
    pub total: Cost,
    /// The cost of every source line that the code came from, whether or not it ran.
    pub lines: BTreeMap<SourceLine, Cost>,
    /// The kernel's source files, as rustc names them. PTX has their absolute paths instead.
    files: BTreeSet<&'static str>,
}

pub fn line_of(at: ir::Location) -> SourceLine {
    SourceLine { file: at.file().into(), line: at.line() }
}

impl KernelReport {
    /// Groups launches by kernel, in the order of each kernel's first launch.
    pub fn gather<'a>(launches: impl Iterator<Item = &'a Launched>) -> Vec<KernelReport> {
        let mut all: Vec<KernelReport> = Vec::new();
        for launched in launches {
            let known = all.iter().position(|report| Arc::ptr_eq(&report.module, &launched.module));
            let index = known.unwrap_or_else(|| {
                all.push(KernelReport::new(launched));
                all.len() - 1
            });
            all[index].add(launched);
        }
        all
    }

    /// Collects a kernel's static figures, with no launch added yet.
    fn new(Launched { module, threads, .. }: &Launched) -> KernelReport {
        let (mut total, mut lines, mut files) = (Cost::default(), BTreeMap::new(), BTreeSet::new());
        if let Some(kernel) = &module.kernel {
            // Unrolling copies a check, but it is still one check of the source.
            let mut sites = BTreeSet::new();
            ir::walk(&kernel.all_versions(), &mut |stmt| {
                files.insert(stmt.at.file());
                lines.entry(line_of(stmt.at)).or_insert_with(Cost::default);
            });
            ir::walk(kernel.usual_body(), &mut |stmt| {
                if let Op::Check { site, .. } = stmt.op {
                    sites.insert(site.0 as usize);
                }
            });
            for site in sites.into_iter().map(|index| &kernel.sites[index]) {
                let is_bounds = site.kind == CheckKind::Bounds;
                for cost in [&mut total, lines.entry(line_of(site.at)).or_default()] {
                    cost.checks += 1;
                    cost.bounds_checks += u64::from(is_bounds);
                }
            }
        }
        let (module, threads) = (module.clone(), *threads);
        KernelReport { module, threads, launches: 0, blocks: 0, dynamic_shared_bytes: 0, total, lines, files }
    }

    /// Adds the counters of one launch.
    fn add(&mut self, Launched { blocks, dynamic_shared_bytes, profile, .. }: &Launched) {
        self.dynamic_shared_bytes = self.dynamic_shared_bytes.max(*dynamic_shared_bytes);
        self.launches += 1;
        self.blocks += u64::from(*blocks);
        self.total.counters += profile.total;
        for (line, counters) in &profile.lines {
            if let Some(line) = self.to_rust_line(line) {
                self.lines.entry(line).or_default().counters += *counters;
            }
        }
    }

    /// Translates a line as the simulator names it into a key of `lines`. Returns `None` for a line of one of
    /// our kernels that is not in its Rust source. A foreign kernel's lines are returned unchanged.
    pub fn to_rust_line(&self, line: &SourceLine) -> Option<SourceLine> {
        if self.module.kernel.is_none() {
            return Some(line.clone());
        }
        // A line directive cannot hold a quote, so the path has `?` in place of each.
        let matches = |file: &&&str| std::path::Path::new(&*line.file).ends_with(file.replace('"', "?"));
        let known = self.files.iter().filter(matches).max_by_key(|file| file.len());
        known.map(|&file| SourceLine { file: file.into(), line: line.line })
    }

    pub fn name(&self) -> &str {
        self.module.function.name()
    }

    /// Returns the position in `lines` of the line with the most memory traffic, which the page selects
    /// first.
    pub fn costliest(&self) -> usize {
        let weight = |cost: &Cost| (cost.sectors() + cost.counters.wavefronts, cost.counters.instructions);
        self.lines
            .values()
            .enumerate()
            .max_by_key(|(_, cost)| weight(cost))
            .map_or(0, |(position, _)| position)
    }

    pub fn shared_bytes(&self) -> u32 {
        self.module.function.static_shared_bytes() + self.dynamic_shared_bytes
    }

    /// Returns the arrays in shared memory, in the order in which the code first accesses them.
    pub fn shared_arrays(&self) -> Vec<SharedArray> {
        let Some(kernel) = &self.module.kernel else { return Vec::new() };
        let (mut arrays, mut seen) = (Vec::new(), BTreeSet::new());
        ir::walk(kernel.usual_body(), &mut |stmt| {
            let Some((place, _)) = stmt.op.places().find(|(place, _)| seen.insert(place.buffer)) else {
                return;
            };
            if let ir::Buffer { name, layout, space: Space::Shared { offset, len } } =
                kernel.buffer(place.buffer)
            {
                arrays.push(SharedArray {
                    name: *name,
                    element: layout
                        .as_scalar()
                        .map(|ty| format!("{ty:?}").to_lowercase())
                        .unwrap_or_default(),
                    len: *len,
                    bytes: *offset..offset + len * layout.size,
                    line: line_of(stmt.at),
                });
            }
        });
        arrays
    }

    /// Returns the theoretical occupancy on the simulated device, or `None` if no compiler has reported the
    /// register count.
    pub fn occupancy(&self) -> Option<Occupancy> {
        let fit = |registers, shared| device::blocks_per_multiprocessor(self.threads, registers, shared);
        let registers = self.module.resources?.registers;
        let blocks = fit(registers, self.shared_bytes());
        let limit = if blocks < fit(0, 0) {
            if blocks == fit(registers, 0) { "registers" } else { "shared memory" }
        } else if blocks == device::MAX_BLOCKS_PER_MULTIPROCESSOR {
            "the most blocks that it can hold"
        } else {
            "the most threads that it can hold"
        };
        let threads = blocks * self.threads.next_multiple_of(device::WARP_SIZE);
        Some(Occupancy { blocks, percent: 100 * threads / device::MAX_THREADS_PER_MULTIPROCESSOR, limit })
    }
}

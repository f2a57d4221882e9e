//! What is known about one kernel, by line of source.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use pitchstone_codegen::ir::{self, CheckKind, Op, Space};
use pitchstone_runtime::debugging::{Launched, Module};
use pitchstone_simulator::{Counters, SourceLine, device};

/// What a line, or a whole kernel, costs.
#[derive(Clone, Default)]
pub struct Cost {
    pub counters: Counters,
    /// The checks that are still in its code, and how many of those are of an index.
    pub checks: u64,
    pub bounds_checks: u64,
}

/// One figure of a [`Cost`].
pub struct Column {
    pub name: &'static str,
    /// Its name beside the source, where there is little room.
    pub short: &'static str,
    pub meaning: &'static str,
    pub of: fn(&Cost) -> u64,
    /// Whether it is more than a kernel with this cost needs.
    pub is_waste: fn(&Cost) -> bool,
}

pub const COLUMNS: [Column; 10] = [
    Column {
        name: "sectors",
        short: "sectors",
        meaning: "32-byte pieces of global memory, counted for each load or store of a warp",
        of: |cost| cost.sectors(),
        is_waste: |cost| 2 * cost.sectors() > 3 * cost.counters.fewest_sectors,
    },
    Column {
        name: "sectors needed",
        short: "needed",
        meaning: "the sectors that the same loads and stores would take, if the bytes of each lay side by side",
        of: |cost| cost.counters.fewest_sectors,
        is_waste: |_| false,
    },
    Column {
        name: "bank conflicts",
        short: "conflicts",
        meaning: "passes over the banks of shared memory, beyond the fewest possible",
        of: |cost| cost.bank_conflicts(),
        is_waste: |cost| cost.bank_conflicts() > 0,
    },
    Column {
        name: "bounds checks",
        short: "bounds",
        meaning: "checks of an index that are left in the code, since they could not be proved or moved to the launch",
        of: |cost| cost.bounds_checks,
        is_waste: |cost| cost.bounds_checks > 0,
    },
    Column {
        name: "other checks",
        short: "checks",
        meaning: "other checks that are left in the code: of lengths, divisors and assertions",
        of: |cost| cost.checks - cost.bounds_checks,
        is_waste: |_| false,
    },
    Column {
        name: "barriers",
        short: "barriers",
        meaning: "barriers that whole blocks passed",
        of: |cost| cost.counters.barriers,
        is_waste: |_| false,
    },
    Column {
        name: "instructions",
        short: "instr.",
        meaning: "instructions that warps issued: those of the PTX, or without it the statements of Pitchstone's IR",
        of: |cost| cost.counters.instructions,
        is_waste: |_| false,
    },
    Column {
        name: "divisions",
        short: "divisions",
        meaning: "integer divisions and remainders that warps issued, each a long sequence on a GPU; one by a constant is a multiplication, and is not counted",
        of: |cost| cost.counters.divisions,
        is_waste: |_| false,
    },
    Column {
        name: "divergent branches",
        short: "divergent",
        meaning: "branches at which the lanes of a warp went different ways, which the warp then runs one after the other",
        of: |cost| cost.counters.divergent_branches,
        is_waste: |_| false,
    },
    Column {
        name: "atomics",
        short: "atomics",
        meaning: "atomic updates of global and shared memory, counted for each lane",
        of: |cost| cost.counters.global_atomics + cost.counters.shared_atomics,
        is_waste: |_| false,
    },
];

impl Cost {
    fn sectors(&self) -> u64 {
        self.counters.load_sectors + self.counters.store_sectors
    }

    fn bank_conflicts(&self) -> u64 {
        self.counters.wavefronts - self.counters.conflict_free_wavefronts
    }
}

/// An array in shared memory.
pub struct SharedArray {
    pub name: Option<&'static str>,
    pub element: String,
    pub len: u32,
    pub bytes: Range<u32>,
    /// Where it is first written.
    pub line: SourceLine,
}

/// How much of a multiprocessor a kernel can fill.
pub struct Occupancy {
    pub blocks: u32,
    pub percent: u32,
    /// What keeps one more block out.
    pub limit: &'static str,
}

#[derive(Clone)]
pub struct Facts {
    pub module: Arc<Module>,
    pub threads: u32,
    pub launches: u64,
    /// In all launches.
    pub blocks: u64,
    /// The most that any launch asked for.
    dynamic_shared_bytes: u32,
    pub total: Cost,
    /// Every line that the code came from, whether or not it ran.
    pub lines: BTreeMap<SourceLine, Cost>,
    /// The files as rustc named them. PTX has their whole paths.
    files: BTreeSet<&'static str>,
}

pub fn line_of(at: ir::Location) -> SourceLine {
    SourceLine { file: at.file().into(), line: at.line() }
}

impl Facts {
    /// One for each kernel, in the order of their first launches.
    pub fn gather<'a>(launches: impl Iterator<Item = &'a Launched>) -> Vec<Facts> {
        let mut all: Vec<Facts> = Vec::new();
        for launched in launches {
            let known = all.iter().position(|facts| Arc::ptr_eq(&facts.module, &launched.module));
            let index = known.unwrap_or_else(|| {
                all.push(Facts::new(launched));
                all.len() - 1
            });
            all[index].add(launched);
        }
        all
    }

    fn new(Launched { module, threads, .. }: &Launched) -> Facts {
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
        Facts { module, threads, launches: 0, blocks: 0, dynamic_shared_bytes: 0, total, lines, files }
    }

    fn add(&mut self, Launched { blocks, dynamic_shared_bytes, profile, .. }: &Launched) {
        self.dynamic_shared_bytes = self.dynamic_shared_bytes.max(*dynamic_shared_bytes);
        self.launches += 1;
        self.blocks += u64::from(*blocks);
        self.total.counters += profile.total;
        for (line, counters) in &profile.lines {
            if let Some(line) = self.as_rustc_names(line) {
                self.lines.entry(line).or_default().counters += *counters;
            }
        }
    }

    /// In one of our kernels, a line that is not Rust has no name.
    pub fn as_rustc_names(&self, line: &SourceLine) -> Option<SourceLine> {
        if self.module.kernel.is_none() {
            return Some(line.clone());
        }
        // A directive cannot hold a quote, so those are spelt `?`.
        let is_it = |file: &&&str| std::path::Path::new(&*line.file).ends_with(file.replace('"', "?"));
        let known = self.files.iter().filter(is_it).max_by_key(|file| file.len());
        known.map(|&file| SourceLine { file: file.into(), line: line.line })
    }

    pub fn name(&self) -> &str {
        self.module.function.name()
    }

    /// The position in `lines` of the one to look at first: that with the most traffic in memory.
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

    /// In the order in which the code reaches them.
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

    /// On the simulated device. It needs the registers, which only a compiler knows.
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

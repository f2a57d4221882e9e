//! The metrics of the report: how each is computed from the simulator's counters, and when it is highlighted.

use pitchstone_simulator::Counters;

/// The cost of one source line, or of a whole kernel.
#[derive(Clone, Default)]
pub struct Cost {
    pub counters: Counters,
    /// The number of run-time checks that remain in the code. It is a static count, not one of executions.
    pub checks: u64,
    /// How many of `checks` are bounds checks.
    pub bounds_checks: u64,
}

/// One column of the report, computed from a [`Cost`].
pub struct Metric {
    pub name: &'static str,
    /// The heading beside the source, where columns are narrow.
    pub short: &'static str,
    /// The explanation in the tooltip and in the legend.
    pub meaning: &'static str,
    pub of: fn(&Cost) -> u64,
    /// Returns whether the figure is higher than it needs to be, so that the page highlights it.
    pub is_waste: fn(&Cost) -> bool,
}

pub const METRICS: [Metric; 10] = [
    Metric {
        name: "sectors",
        short: "sectors",
        meaning: "32-byte pieces of global memory, counted for each load or store of a warp",
        of: |cost| cost.sectors(),
        is_waste: |cost| 2 * cost.sectors() > 3 * cost.counters.fewest_sectors,
    },
    Metric {
        name: "sectors needed",
        short: "needed",
        meaning: "the sectors that the same loads and stores would take, if the bytes of each lay side by side",
        of: |cost| cost.counters.fewest_sectors,
        is_waste: |_| false,
    },
    Metric {
        name: "bank conflicts",
        short: "conflicts",
        meaning: "passes over the banks of shared memory, beyond the fewest possible",
        of: |cost| cost.bank_conflicts(),
        is_waste: |cost| cost.bank_conflicts() > 0,
    },
    Metric {
        name: "bounds checks",
        short: "bounds",
        meaning: "checks of an index that are left in the code, since they could not be proved or moved to the launch",
        of: |cost| cost.bounds_checks,
        is_waste: |cost| cost.bounds_checks > 0,
    },
    Metric {
        name: "other checks",
        short: "checks",
        meaning: "other checks that are left in the code: of lengths, divisors and assertions",
        of: |cost| cost.checks - cost.bounds_checks,
        is_waste: |_| false,
    },
    Metric {
        name: "barriers",
        short: "barriers",
        meaning: "barriers that whole blocks passed",
        of: |cost| cost.counters.barriers,
        is_waste: |_| false,
    },
    Metric {
        name: "instructions",
        short: "instr.",
        meaning: "instructions that warps issued: those of the PTX, or without it the statements of Pitchstone's IR",
        of: |cost| cost.counters.instructions,
        is_waste: |_| false,
    },
    Metric {
        name: "divisions",
        short: "divisions",
        meaning: "integer divisions and remainders that warps issued, each a long sequence on a GPU; one by a constant is a multiplication, and is not counted",
        of: |cost| cost.counters.divisions,
        is_waste: |_| false,
    },
    Metric {
        name: "divergent branches",
        short: "divergent",
        meaning: "branches at which the lanes of a warp went different ways, which the warp then runs one after the other",
        of: |cost| cost.counters.divergent_branches,
        is_waste: |_| false,
    },
    Metric {
        name: "atomics",
        short: "atomics",
        meaning: "atomic updates of global and shared memory, counted for each lane",
        of: |cost| cost.counters.global_atomics + cost.counters.shared_atomics,
        is_waste: |_| false,
    },
];

impl Cost {
    pub fn sectors(&self) -> u64 {
        self.counters.load_sectors + self.counters.store_sectors
    }

    fn bank_conflicts(&self) -> u64 {
        self.counters.wavefronts - self.counters.conflict_free_wavefronts
    }
}

//! Checks that everyday kernels do about as much work as their reference kernels in plain CUDA C. The
//! simulator counts the work of both, on nvcc's PTX.
//!
//! `cargo test --test speed basic::product -- --nocapture` runs one kernel, and prints its counts.

#[path = "../../benches/kit/everyday/mod.rs"]
mod everyday;
mod forms;
mod hot_loops;
mod loops;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/sass.rs"]
mod sass;
#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../../benches/kit/timing_plan.rs"]
mod timing_plan;

use std::fmt;
use std::io::Write;
use std::sync::{Arc, LazyLock, OnceLock};

use everyday::pair::Scale;
use everyday::{ALL, Everyday, ReferenceKernels};
use pitchstone::__private::kept_kernels;
use pitchstone::prelude::*;
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};
use pitchstone_simulator::Counters;

/// The greatest allowed ratios of a kernel's counts to its reference kernel's.
const MOST_INSTRUCTIONS: f64 = 1.5;
const MOST_SECTORS: f64 = 1.15;

/// The greatest allowed geometric mean of the instruction ratios in a set.
const MOST_MEAN: f64 = 1.0;

/// The counts of a kernel whose result agreed with its reference kernel's. Each array of two has our count
/// first.
struct Measured {
    name: &'static str,
    elements: usize,
    instructions: [u64; 2],
    sectors: [u64; 2],
    counters: Counters,
    program: Arc<Program>,
    resources: Resources,
    /// The kernel's SASS. Disassembly takes a second, so it happens on first use.
    sass: OnceLock<Option<String>>,
}

fn ratio([ours, reference]: [u64; 2]) -> f64 {
    ours as f64 / reference as f64
}

impl Measured {
    fn new(kernel: &Everyday, references: &ReferenceKernels) -> anyhow::Result<Measured> {
        let cuda = Cuda::builder().simulator().setting("PITCHSTONE_COMPILER", "nvcc").build()?;
        let mut pair = kernel.prepare(&cuda, references, Scale::Counted)?;
        let profiles = pair.check(&cuda)?;
        Ok(Measured {
            name: kernel.name,
            elements: pair.len,
            instructions: profiles.each_ref().map(Profile::instructions),
            sectors: profiles.each_ref().map(Profile::sectors),
            counters: profiles[0].__counters(),
            program: kept_kernels(&cuda).remove(0).0,
            resources: pair.resources.expect("nvcc reports them"),
            sass: OnceLock::new(),
        })
    }

    fn is_within_limits(&self) -> bool {
        ratio(self.instructions) <= MOST_INSTRUCTIONS && ratio(self.sectors) <= MOST_SECTORS
    }
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:21}{:6} results", self.name, self.elements)?;
        for (what, counts) in [("instructions", self.instructions), ("sectors", self.sectors)] {
            write!(f, "   {what} {:7} / {:6} = {:5.2}", counts[0], counts[1], ratio(counts))?;
        }
        write!(
            f,
            "   registers {:3}{}",
            self.resources.registers,
            if self.is_within_limits() { "" } else { "   over" }
        )
    }
}

/// Returns a kernel's counts, running it the first time that any test asks. Returns `None` without nvcc.
fn measure(name: &str) -> Option<&'static Measured> {
    static REFERENCES: OnceLock<ReferenceKernels> = OnceLock::new();
    static MEASURED: LazyLock<Vec<OnceLock<Measured>>> =
        LazyLock::new(|| ALL.iter().map(|_| OnceLock::new()).collect());
    let nvcc = nvcc_for_test()?;
    let references = REFERENCES.get_or_init(|| {
        ReferenceKernels::compile(&nvcc, Arch::SM_90).unwrap_or_else(|error| panic!("{error}"))
    });
    let index = ALL.iter().position(|kernel| kernel.name == name).expect(name);
    let run = || Measured::new(&ALL[index], references).unwrap_or_else(|error| panic!("{name}: {error:#}"));
    Some(MEASURED[index].get_or_init(run))
}

fn assert_within_limits(name: &str) {
    let Some(measured) = measure(name) else { return };
    println!("{measured}");
    assert!(
        measured.is_within_limits(),
        "{name} may need {MOST_INSTRUCTIONS} times its reference kernel's instructions, and {MOST_SECTORS} times its sectors"
    );
}

fn assert_mean_within_limit(set: &str) {
    let kernels = ALL.iter().filter(|kernel| kernel.set() == set);
    let Some(all) = kernels.map(|kernel| measure(kernel.name)).collect::<Option<Vec<_>>>() else { return };
    let mean = (all.iter().map(|it| ratio(it.instructions).ln()).sum::<f64>() / all.len() as f64).exp();
    let (rows, within): (String, _) = (
        all.iter().map(|it| format!("{it}\n")).collect(),
        all.iter().filter(|it| it.is_within_limits()).count(),
    );
    let table = format!(
        "\n{rows}{set}: {within} of {} are within the limits; instructions, geometric mean {mean:.3}\n\n",
        all.len()
    );
    // The harness hides a passing test's `print!`, but not a direct write to standard error.
    std::io::stderr().write_all(table.as_bytes()).unwrap();
    assert!(mean <= MOST_MEAN, "the geometric mean of {set} is {mean:.3}, and may be {MOST_MEAN}");
}

macro_rules! tests {
    ($($set:ident: [$($kernel:ident)*])*) => {$(
        mod $set {
            $(
                #[test]
                fn $kernel() {
                    super::assert_within_limits(concat!(stringify!($set), "/", stringify!($kernel)));
                }
            )*

            #[test]
            fn whole_set() {
                super::assert_mean_within_limit(stringify!($set));
            }
        }
    )*};
}
everyday::sets!(tests);

#[test]
fn no_timed_call_finds_its_data_in_the_cache() {
    const L2_OF_AN_H100: usize = 50 << 20;
    for bytes in [4 << 10, 3 << 18, 4 << 20, 16 << 20, 128 << 20, 2 << 30] {
        let plan = timing_plan::TimingPlan::new(bytes, L2_OF_AN_H100);
        // Each round makes one extra call before its first event.
        let mut last_use = std::collections::HashMap::new();
        for call in 0..plan.rounds * (plan.calls + 1) {
            let since = last_use.insert(plan.copy_for(call), call).map(|last| (call - last) * bytes);
            assert!(since.is_none_or(|moved| moved >= 3 * L2_OF_AN_H100), "{bytes} bytes: {plan:?}");
        }
    }
}

//! Everyday kernels need no more work than their twins in plain CUDA C, on nvcc's PTX in the simulator.
//!
//! `cargo test --test speed basic::product -- --nocapture` runs one kernel, and prints its counts.

#[allow(dead_code, reason = "the benchmark uses the rest")]
#[path = "../../benches/kit/effort.rs"]
mod effort;
#[path = "../../benches/kit/everyday/mod.rs"]
mod everyday;
mod forms;
mod hot_loops;
mod loops;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/sass.rs"]
mod sass;

use std::fmt;
use std::io::Write;
use std::sync::{Arc, LazyLock, OnceLock};

use everyday::race::Scale;
use everyday::{ALL, Everyday, Twins};
use pitchstone::__private::kept_kernels;
use pitchstone::prelude::*;
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};
use pitchstone_simulator::Counters;

/// The most that a kernel may need, over its twin.
const MOST_INSTRUCTIONS: f64 = 1.5;
const MOST_SECTORS: f64 = 1.15;

/// The most for the geometric mean of a set's instructions, over its twins'.
const MOST_MEAN: f64 = 1.0;

/// One kernel, whose results agree with its twin's. Each pair of counts has ours first.
struct Measured {
    name: &'static str,
    elements: usize,
    instructions: [u64; 2],
    sectors: [u64; 2],
    counters: Counters,
    program: Arc<Program>,
    resources: Resources,
    /// Disassembled when it is first wanted, which takes a second.
    sass: OnceLock<Option<String>>,
}

fn ratio([ours, twin]: [u64; 2]) -> f64 {
    ours as f64 / twin as f64
}

impl Measured {
    fn new(kernel: &Everyday, twins: &Twins) -> anyhow::Result<Measured> {
        let cuda = Cuda::builder().simulator().setting("PITCHSTONE_COMPILER", "nvcc").build()?;
        let mut race = kernel.prepare(&cuda, twins, Scale::Counted)?;
        let profiles = race.check(&cuda)?;
        Ok(Measured {
            name: kernel.name,
            elements: race.len,
            instructions: profiles.each_ref().map(Profile::instructions),
            sectors: profiles.each_ref().map(Profile::sectors),
            counters: profiles[0].__counters(),
            program: kept_kernels(&cuda).remove(0).0,
            resources: race.resources.expect("nvcc reports them"),
            sass: OnceLock::new(),
        })
    }

    fn is_level(&self) -> bool {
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
            if self.is_level() { "" } else { "   over" }
        )
    }
}

/// Runs a kernel the first time that any test asks for it. `None` without nvcc.
fn measure(name: &str) -> Option<&'static Measured> {
    static TWINS: OnceLock<Twins> = OnceLock::new();
    static MEASURED: LazyLock<Vec<OnceLock<Measured>>> =
        LazyLock::new(|| ALL.iter().map(|_| OnceLock::new()).collect());
    let nvcc = nvcc_for_test()?;
    let twins =
        TWINS.get_or_init(|| Twins::compile(&nvcc, Arch::SM_90).unwrap_or_else(|error| panic!("{error}")));
    let index = ALL.iter().position(|kernel| kernel.name == name).expect(name);
    let run = || Measured::new(&ALL[index], twins).unwrap_or_else(|error| panic!("{name}: {error:#}"));
    Some(MEASURED[index].get_or_init(run))
}

fn assert_level(name: &str) {
    let Some(measured) = measure(name) else { return };
    println!("{measured}");
    assert!(
        measured.is_level(),
        "{name} may need {MOST_INSTRUCTIONS} times its twin's instructions, and {MOST_SECTORS} times its sectors"
    );
}

fn assert_level_on_average(set: &str) {
    let kernels = ALL.iter().filter(|kernel| kernel.set() == set);
    let Some(all) = kernels.map(|kernel| measure(kernel.name)).collect::<Option<Vec<_>>>() else { return };
    let mean = (all.iter().map(|it| ratio(it.instructions).ln()).sum::<f64>() / all.len() as f64).exp();
    let (rows, level): (String, _) =
        (all.iter().map(|it| format!("{it}\n")).collect(), all.iter().filter(|it| it.is_level()).count());
    let table = format!(
        "\n{rows}{set}: {level} of {} are level with their twins; instructions, geometric mean {mean:.3}\n\n",
        all.len()
    );
    // The test harness hides what `print!` prints in a test that passes, but not this.
    std::io::stderr().write_all(table.as_bytes()).unwrap();
    assert!(mean <= MOST_MEAN, "the geometric mean of {set} is {mean:.3}, and may be {MOST_MEAN}");
}

macro_rules! tests {
    ($($set:ident: [$($kernel:ident)*])*) => {$(
        mod $set {
            $(
                #[test]
                fn $kernel() {
                    super::assert_level(concat!(stringify!($set), "/", stringify!($kernel)));
                }
            )*

            #[test]
            fn whole_set() {
                super::assert_level_on_average(stringify!($set));
            }
        }
    )*};
}
everyday::sets!(tests);

#[test]
fn no_timed_call_finds_its_data_in_the_cache() {
    const L2_OF_AN_H100: usize = 50 << 20;
    for bytes in [4 << 10, 3 << 18, 4 << 20, 16 << 20, 128 << 20, 2 << 30] {
        let effort = effort::Effort::new(bytes, L2_OF_AN_H100);
        // A round has one call ahead of its first event.
        let mut last_use = std::collections::HashMap::new();
        for call in 0..effort.rounds * (effort.calls + 1) {
            let since = last_use.insert(effort.copy_for(call), call).map(|last| (call - last) * bytes);
            assert!(since.is_none_or(|moved| moved >= 3 * L2_OF_AN_H100), "{bytes} bytes: {effort:?}");
        }
    }
}

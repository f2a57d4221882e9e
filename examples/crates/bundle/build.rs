use pitchstone::algorithms::sum;
use pitchstone::aot::Bundle;

fn main() -> pitchstone::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    Bundle::builder(["sm_80", "sm_90"])
        .kernel(kernels::THREADS, kernels::costs)?
        .captures(|cuda| sum(&cuda.filled(1, 0u32)?).map(drop))?
        .build()?
        .embed("kernels")
}

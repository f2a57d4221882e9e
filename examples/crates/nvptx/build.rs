use std::path::PathBuf;

use pitchstone::interop::PtxBuilder;

fn main() -> pitchstone::Result<()> {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    PtxBuilder::new("gpu").copy_to(out.join("gpu.ptx")).build().map(drop)
}

//! Gives the shared library the SONAME of NVIDIA's driver.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The dynamic loader satisfies a request for a SONAME with any loaded library that has it, and
        // NVIDIA's driver and its stub both use this one. Like a real driver, the library is never unloaded.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so.1,-z,nodelete");
    }
}

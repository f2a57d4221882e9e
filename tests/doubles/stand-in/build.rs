//! Names the library as NVIDIA names its own.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Once it is loaded, this name makes it the driver that cudarc finds, even beside a real one. Like a
        // real driver it is never unloaded.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so,-z,nodelete");
    }
}

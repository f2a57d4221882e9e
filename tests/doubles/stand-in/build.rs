//! Names the library as NVIDIA names its own.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The loader gives a library that is already loaded to whoever asks for its SONAME, and NVIDIA's driver and
        // stub share this one. Like a real driver it is never unloaded.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so.1,-z,nodelete");
    }
}

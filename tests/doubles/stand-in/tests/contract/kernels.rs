//! Loading modules and launching kernels.

use std::os::unix::process::ExitStatusExt;

use pitchstone_codegen::toolchain::{Arch, nvcc_for_test, nvrtc_for_test};

use super::*;

/// `*out = value`.
const STORE: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry store(.param .u32 value, .param .u64 out) .maxntid 64, 1, 1
{
    .reg .b32 %r<2>;
    .reg .b64 %rd<2>;
    ld.param.u32 %r1, [value];
    ld.param.u64 %rd1, [out];
    st.global.u32 [%rd1], %r1;
    ret;
}\0";

fn function(cuda: &Cuda, image: u64) -> (u64, u64) {
    let module = cuda.make("cuModuleLoadData", &[image]);
    (module, cuda.make("cuModuleGetFunction", &[module, at(c"store")]))
}

fn store(cuda: &Cuda, function: u64, [blocks, threads, shared]: [u64; 3], stream: u64, out: u64) -> u32 {
    let value = 7u32;
    cuda.call(
        "cuLaunchKernel",
        &[function, blocks, 1, 1, threads, 1, 1, shared, stream, at(&[at(&value), at(&out)]), 0],
    )
}

#[test]
fn a_launch_is_checked_at_once_and_runs_later() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, other, (module, function)) = (cuda.stream(), cuda.stream(), function(&cuda, at(STORE)));
    let memory = cuda.make("cuMemAllocAsync", &[4, stream]);
    let refuses = |shape, stream, words: &str| {
        assert_eq!(store(&cuda, function, shape, stream, memory), INVALID_VALUE);
        assert!(cuda.driver.violations()[0].contains(words), "{words}");
    };
    refuses([0, 32, 0], stream, "empty or too large");
    refuses([1 << 31, 32, 0], stream, "empty or too large");
    refuses([1, 96, 0], stream, "allows 64");
    refuses([1, 32, 49 << 10], stream, "opt-in");
    refuses([1, 32, 0], other, "ordered after its making");
    cuda.refuses("cuFuncSetAttribute", &[function, 8, 228 << 10], "no block has");
    cuda.ok("cuFuncSetAttribute", &[function, 8, 49 << 10]);

    assert_eq!(store(&cuda, function, [1, 1, 49 << 10], stream, memory), 0);
    cuda.refuses("cuModuleUnload", &[module], "has not waited");
    assert_eq!(cuda.read(memory, stream), 7);
    assert_eq!(cuda.try_make("cuModuleGetFunction", &[module, at(c"other")]), Err(500));
    cuda.ok("cuModuleUnload", &[module]);
    cuda.refuses_to_make("cuFuncGetAttribute", &[0, function], "no live function");
}

#[test]
fn a_stray_access_is_a_sticky_error() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, (_, function)) = (cuda.stream(), function(&cuda, at(STORE)));
    assert_eq!(store(&cuda, function, [1, 1, 0], stream, cuda.allocate(4) + 4), 0);
    assert_eq!(cuda.call("cuStreamSynchronize", &[stream]), 700);
    assert_eq!(cuda.try_make("cuMemAlloc_v2", &[4]), Err(700));
}

#[test]
fn an_image_must_suit_the_driver_and_the_device() {
    let cuda = Cuda::new(Pose::Cuda12_4);
    let load = |from, to| cuda.try_make("cuModuleLoadData", &[at(&*STORE.replace(from, to))]).err();
    assert_eq!(
        [load("8.0", "8.4"), load("8.0", "8.5"), load("sm_80", "sm_100")],
        [None, Some(222), Some(209)]
    );
    assert_eq!(cuda.try_make("cuModuleLoadData", &[at(c"")]), Err(200));
}

#[test]
fn the_images_of_both_compilers_run_and_report_their_registers() {
    let source = "extern \"C\" __global__ void store(unsigned value, unsigned* out) { *out = value; }";
    for compiler in [nvcc_for_test(), nvrtc_for_test()].into_iter().flatten() {
        let compiled = compiler.compile("store", source, Arch::SM_90).unwrap();
        let cuda = Cuda::new(Pose::Cuda13);
        let (stream, memory, (_, function)) =
            (cuda.stream(), cuda.allocate(4), function(&cuda, at(&*compiled.image)));
        assert_eq!(store(&cuda, function, [1, 1, 0], stream, memory), 0);
        assert_eq!(cuda.read(memory, stream), 7);
        let registers = compiled.resources("store").unwrap().registers;
        assert_eq!(cuda.make("cuFuncGetAttribute", &[4, function]), registers.into());
    }
}

#[test]
fn without_concurrent_access_the_host_faults_while_any_kernel_is_queued() {
    let status = machines::in_child();
    let cuda = Cuda::new(Pose::NoConcurrentAccess);
    let (stream, (_, function)) = (cuda.stream(), function(&cuda, at(STORE)));
    let managed = cuda.make("cuMemAllocManaged", &[4, 1]);
    // SAFETY: the memory is mapped. The child is meant to die here.
    let touch = || unsafe { std::ptr::with_exposed_provenance::<u32>(managed as usize).read_volatile() };
    assert_eq!(store(&cuda, function, [1, 1, 0], stream, managed), 0);
    cuda.ok("cuStreamSynchronize", &[stream]);
    assert_eq!(touch(), 7);
    assert_eq!(store(&cuda, function, [1, 1, 0], stream, cuda.allocate(4)), 0);
    match status {
        Some(status) => assert_eq!(status.signal(), Some(libc::SIGSEGV)),
        None => {
            drop(cuda);
            touch();
        }
    }
}

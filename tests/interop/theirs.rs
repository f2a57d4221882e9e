//! Tests of loading typical third-party CUDA C, with headers, macros, mangled C++ names, device variables and
//! launch bounds.

use pitchstone::interop::{Foreign, ForeignKernel};
use pitchstone_codegen::toolchain::{Arch, nvrtc_for_test};

use crate::foreign::{everywhere, with_nvcc};
use crate::*;

const CPP: &str = "
__global__ void softmax(int* out) { *out = 1; }
__global__ void twice(int* out) { *out = 2; }
__global__ void twice(unsigned* out) { *out = 3; }
template <int N> __global__ void put(int* out) { *out = N; }
template __global__ void put<4>(int*);
namespace tables {
__constant__ int weights[3] = {1, 2, 3};
__device__ int calls;
__global__ void __launch_bounds__(128) weigh(int* out) { *out = weights[0] + 10 * weights[2]; calls += 1; }
}";

type Writer = ForeignKernel<fn() -> *mut i32>;

fn load(cuda: &Cuda, code: &Foreign, name: &str) -> Result<Writer> {
    // SAFETY: each kernel here takes a pointer, and writes one element.
    unsafe { code.clone().threads(1).load(cuda, name) }
}

fn result_of(kernel: &Writer) -> Result<i32> {
    let mut out = kernel.cuda().vector(1)?;
    launch!(out <== kernel)?;
    Ok(out.copy_out()?[0])
}

#[test]
fn a_cpp_function_goes_by_the_name_in_its_source() {
    let (Some(_), Some(nvrtc)) = (nvcc_for_test(), nvrtc_for_test()) else { return };
    let check = |cuda: &Cuda, code: &Foreign| {
        for (name, expected) in
            [("softmax", 1), ("twice(unsigned int*)", 3), ("put<4>", 4), ("tables::weigh", 31)]
        {
            assert_eq!(result_of(&load(cuda, code, name)?)?, expected, "{name}");
        }
        assert_error(
            load(cuda, code, "twice"),
            ErrorKind::InvalidInput,
            &["twice(int*)", "twice(unsigned int*)"],
        );
        Ok(())
    };
    for compiler in ["nvcc", "nvrtc"] {
        everywhere(compiler, |cuda| {
            let code = Foreign::cuda_c(CPP);
            assert_eq!(result_of(&load(cuda, &code, "put<2 + 3>")?)?, 5);
            assert_error(load(cuda, &code, "absent"), ErrorKind::InvalidInput, &["softmax(int*)"]);
            check(cuda, &code)
        });
    }
    let (driver, cubin) =
        (own_driver(Pose::Cuda13), nvrtc.compile("softmax", CPP, Arch::SM_90).unwrap().image);
    check(&builder().driver(driver.path()).device(0).build().unwrap(), &Foreign::binary(cubin)).unwrap();
}

#[test]
fn the_sanitizer_can_be_off_for_one_kernel_alone() {
    const SOURCE: &str = r#"
        extern "C" __global__ void flag(int* out) { *out = 7; }
        extern "C" __global__ void stray(int* out) { out[1 << 24] = 7; }"#;
    let Some(_) = nvcc_for_test() else { return };
    let cuda = builder().setting("PITCHSTONE_COMPILER", "nvcc").simulator().build().unwrap();
    let run = |name, sanitizer| {
        // SAFETY: both take a pointer, and the simulator stops the stray access.
        result_of(&unsafe { Foreign::cuda_c(SOURCE).threads(64).sanitizer(sanitizer).load(&cuda, name)? })
    };
    assert_eq!(run("flag", false).unwrap(), 7);
    assert_error(run("flag", true), ErrorKind::Panic, &["race"]);
    assert!(run("stray", false).unwrap_err().to_string().contains("stray access"));
}

#[test]
fn the_host_sets_and_reads_variables_in_order_with_launches_on_any_stream() {
    with_nvcc(|cuda| {
        let (weigh, stream) = (load(cuda, &Foreign::cuda_c(CPP), "weigh")?, cuda.stream()?);
        let (mut before, mut after) = (cuda.vector(1)?, cuda.vector(1)?);
        stream.run(|| launch!(before <== weigh))?;
        // SAFETY: the kernel is safe with any weights.
        unsafe {
            weigh.set_variable("weights", &[7, 8])?;
            assert_error(weigh.set_variable("weights", &[Some(1)]), ErrorKind::Unsupported, &["an enum"]);
            assert_error(
                weigh.set_variable("weights", &[0; 4]),
                ErrorKind::InvalidInput,
                &["16 bytes", "has 12"],
            );
        }
        stream.run(|| launch!(after <== weigh))?;
        assert_eq!(weigh.variable::<i32>("tables::calls")?, [2]);
        assert_eq!((before.copy_out()?, after.copy_out()?), (vec![31], vec![37]));
        assert_error(weigh.variable::<Option<u8>>("weights"), ErrorKind::Unsupported, &["an enum"]);
        assert_error(weigh.variable::<u64>("weights"), ErrorKind::InvalidInput, &["12 bytes"]);
        assert_error(
            weigh.variable::<i32>("absent"),
            ErrorKind::InvalidInput,
            &["tables::calls", "tables::weights"],
        );
        Ok(())
    });
}

#[test]
fn too_many_threads_for_the_launch_bounds_are_blamed_on_those() {
    with_nvcc(|cuda| {
        // SAFETY: the kernel is never launched.
        let load = |threads: (u32, u32)| unsafe {
            Foreign::cuda_c(CPP).threads(threads).load::<fn() -> *mut i32>(cuda, "weigh")
        };
        assert_error(load((128, 2)), ErrorKind::InvalidInput, &["`__launch_bounds__` allow 128", "not 256"]);
        load((64, 2)).map(drop)
    });
}

#[test]
fn headers_and_macros_can_be_given_and_a_changed_header_is_noticed() -> Result<()> {
    let Some(_) = nvrtc_for_test() else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let builder =
        builder().setting("PITCHSTONE_COMPILER", "nvrtc").setting("PITCHSTONE_CACHE", folder.path());
    let cuda = builder.simulator().build()?;
    let bare = Foreign::cuda_c("#include \"local.cuh\"\n__global__ void k(int* out) { *out = BASE + MORE; }");
    let code = bare.clone().include_dir(folder.path()).define("MORE", 2);
    for base in [10, 20] {
        std::fs::write(folder.path().join("local.cuh"), format!("#define BASE {base}")).unwrap();
        assert_eq!(result_of(&load(&cuda, &code, "k")?)?, base + 2);
    }
    for (code, words) in [
        (bare.include_dir(folder.path().join("absent")), "absent does not exist"),
        (code.clone().define("A B", 1), "cannot define"),
        (code.define("A", "1\n2"), "cannot define"),
        (Foreign::ptx(".version 8.0").define("A", 1), "only CUDA C"),
    ] {
        assert_error(load(&cuda, &code, "k"), ErrorKind::InvalidInput, &[words]);
    }
    Ok(())
}

#[test]
fn a_kernel_loads_though_another_in_its_module_is_unknown_to_the_simulator() {
    let code = Foreign::ptx(
        ".version 8.0\n.target sm_90\n.address_size 64
         .visible .entry unknown(.param .u64 out) { pmevent 1; }
         .visible .entry seven(.param .u64 out) { .reg .u64 p; ld.param.u64 p, [out]; st.u32 [p], 7; }",
    );
    everywhere("none", |cuda| {
        assert_eq!(result_of(&load(cuda, &code, "seven")?)?, 7);
        Ok(())
    });
    let refusal = load(&Cuda::simulator().unwrap(), &code, "unknown");
    assert_error(refusal, ErrorKind::Driver, &["the simulator cannot load line 4", "pmevent"]);
}

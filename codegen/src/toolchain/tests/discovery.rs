use super::*;
use crate::toolchain::Kind;

fn found(environment: &Environment) -> Option<PathBuf> {
    Compiler::find(environment, None).unwrap().path().map(Path::to_owned)
}

#[test]
fn each_place_is_searched_in_its_order() {
    let machine = Machine::new();
    let environment = machine
        .environment()
        .with("CUDA_HOME", machine.path("my toolkit"))
        .with("CUDA_PATH", machine.path("other"))
        .with("PATH", machine.path("on-path/bin"))
        .with("CONDA_PREFIX", machine.path("conda"))
        .with("VIRTUAL_ENV", machine.path("venv"));
    let worst_first = [
        "home/.cache/pitchstone/cuda-13.0.2/nvidia/cu13",
        "on-path/lib/python3.11/dist-packages/nvidia/cu13",
        "home/.local/lib/python3.12/site-packages/nvidia/cu13",
        "venv/lib/python3.13/site-packages/nvidia/cu13",
        "conda",
        "usr/local/cuda-9.2",
        "usr/local/cuda-12.8",
        "opt/cuda",
        "usr/local/cuda",
        "on-path",
        "other",
        "my toolkit",
    ];
    for root in worst_first {
        let nvcc = machine.nvcc(root, "13.0.1");
        assert_eq!(found(&environment), Some(nvcc));
    }
}

#[test]
fn a_link_to_nvcc_is_followed() {
    let machine = Machine::new();
    let real = machine.nvcc("somewhere", "13.0.1");
    fs::create_dir(machine.path("bin")).unwrap();
    std::os::unix::fs::symlink(&real, machine.path("bin/nvcc")).unwrap();
    assert_eq!(found(&machine.environment().with("PATH", machine.path("bin"))), real.canonicalize().ok());
}

#[test]
fn settings_ignore_case_and_outer_spaces() {
    let machine = Machine::with_nvcc();
    let kind = |value| {
        Compiler::find(&machine.environment().with("PITCHSTONE_COMPILER", value), None).map(|c| c.kind())
    };
    assert_eq!(kind(" NVcc\n").unwrap(), Kind::Nvcc);
    assert_eq!(kind("None ").unwrap(), Kind::None);
    assert_eq!(kind("  ").unwrap(), Kind::Nvcc);
    assert_says(kind("clang"), &["PITCHSTONE_COMPILER", "\"clang\"", "nvcc, nvrtc, none"]);
    assert_says(kind("nvrtc"), &["no working NVRTC"]);

    let nvcc = machine.nvcc("named", "13.0.1");
    let padded = format!(" {} ", machine.path("named").display());
    assert_eq!(found(&machine.environment().with("CUDA_HOME", padded)), Some(nvcc));
}

#[test]
fn with_no_compiler_the_source_is_still_written() {
    let machine = Machine::new();
    let environment = machine.environment().with("CUDA_HOME", machine.path("mistyped"));
    let compiler = Compiler::find(&environment, None).unwrap();
    assert_eq!(compiler.kind(), Kind::None);
    assert_eq!(fs::read_to_string(compiler.write_source("k", "text").unwrap()).unwrap(), "text");
    let tried = ["no nvcc in", "mistyped/bin", "no NVRTC in", "mistyped/lib"];
    assert_says(compiler.compile("k", "text", Arch::SM_90), &tried);
    assert_says(Compiler::find(&environment.with("PITCHSTONE_COMPILER", "nvcc"), None), &tried[..2]);
}

#[test]
fn a_broken_compiler_is_an_error_unless_another_works() {
    let machine = Machine::new();
    machine.script("usr/local/cuda/bin/nvcc", "echo 'libc is too old' >&2; exit 127");
    machine.script("opt/cuda/bin/nvcc", "echo hello");
    machine.file("usr/bin/nvcc", "not a program");
    machine.file("usr/lib/libnvrtc.so.13", "not a library");
    assert_says(
        Compiler::find(&machine.environment(), None),
        &[
            "usr/local/cuda/bin/nvcc: libc is too old",
            "opt/cuda/bin/nvcc: --version printed no version",
            "usr/bin/nvcc: it did not start",
            "libnvrtc.so.13: it did not load",
        ],
    );
    let good = machine.nvcc("usr/local/cuda-12.8", "12.8.93");
    assert_eq!(machine.compiler().to_string(), format!("nvcc 12.8.93 ({})", good.display()));
}

#[test]
fn a_compiler_that_serves_the_driver_and_the_gpu_is_preferred() {
    let machine = Machine::with_nvcc();
    let older = FAKE_NVCC.replace("@VERSION@", "12.8.93").replace("sm_75", "sm_70");
    machine.script("usr/local/cuda-12.8/bin/nvcc", &older);
    let choice = |(driver, arch): (u32, &str)| {
        let gpu = Gpu { arch: arch.parse().unwrap(), driver: (driver, 0) };
        let compiler = Compiler::find(&machine.environment(), Some(gpu)).unwrap();
        (compiler.version().unwrap().major, compiler.mismatch(gpu).is_none())
    };
    let machines = [(13, "sm_90"), (12, "sm_90"), (13, "sm_70"), (11, "sm_90"), (13, "sm_61")];
    assert_eq!(machines.map(choice), [(13, true), (12, true), (12, true), (13, false), (13, false)]);
}

#[test]
fn an_nvcc_without_a_host_compiler_is_the_last_resort_until_it_has_one() {
    let machine = Machine::new();
    let (first, lack) =
        (machine.nvcc("usr/local/cuda", "13.0.1"), machine.file("usr/local/cuda/bin/no-host", ""));
    assert_eq!(found(&machine.environment()).as_ref(), Some(&first));
    let second = machine.nvcc("opt/cuda", "13.0.1");
    assert_eq!(found(&machine.environment()), Some(second));
    fs::remove_file(lack).unwrap();
    assert_eq!(found(&machine.environment()), Some(first));
}

#[test]
fn a_compilers_error_has_its_output_and_the_source() {
    let compiler = Machine::with_nvcc();
    let compiler = compiler.compiler();
    let path = compiler.write_source("k", "wrong").unwrap();
    assert_says(compiler.compile("k", "wrong", Arch::SM_90), &["something is wrong", path.to_str().unwrap()]);
}

#[test]
fn a_compiler_that_vanishes_or_writes_nothing_is_an_error() {
    let machine = Machine::with_nvcc();
    let compiler = machine.compiler();
    let nvcc = machine.script("usr/local/cuda/bin/nvcc", "");
    assert_says(compiler.compile("k", "", Arch::SM_90), &["no output"]);
    fs::remove_file(nvcc).unwrap();
    assert_says(compiler.compile("k", "", Arch::SM_90), &["did not start"]);
}

#[test]
fn a_newer_gpu_gets_the_nearest_older_architecture() {
    let machine = Machine::with_nvcc();
    let compile = |arch: &str| machine.compiler().compile("k", "", arch.parse()?);
    assert!(compile("sm_120").unwrap().ptx.contains("-arch=sm_90 "));
    assert!(compile("sm_86").unwrap().ptx.contains("-arch=sm_80 "));
    assert!(compile(" SM_90a").unwrap().ptx.contains("-arch=sm_90a "));
    assert_says(compile("sm_61"), &["sm_61", "sm_75, sm_80, sm_90"]);
    assert_says(compile("sm_120a"), &["cannot compile for sm_120a"]);
    for bad in ["", "90", "sm_", "sm_9", "sm_+90", "sm_90aa", "sm_90 -G", "sm_99999999999"] {
        assert_says(compile(bad), &["not a GPU architecture"]);
    }
}

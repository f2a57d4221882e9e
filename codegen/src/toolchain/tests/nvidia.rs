use std::os::unix::fs::symlink;

use super::*;
use crate::toolchain::nvcc::Standard;
use crate::toolchain::{Kind, nvcc_for_test, nvrtc_for_test, sass_for_test};
use crate::{RustLine, SourceMap};

/// `tight` has room for 32 registers, and keeps 64 loaded values across a barrier.
const KERNELS: &str = r#"
extern "C" __global__ void reverse(float* xs) {
    __shared__ float tile[96];
    tile[threadIdx.x] = xs[threadIdx.x];
    __syncthreads();
#line 41 "src/größe.rs"
    xs[threadIdx.x] = tile[95 - threadIdx.x];
}
extern "C" __global__ void __launch_bounds__(1024, 2) tight(volatile float* xs) {
    float kept[64];
    for (int i = 0; i < 64; i++) kept[i] = xs[i * 1024 + threadIdx.x];
    __syncthreads();
    for (int i = 0; i < 64; i++) xs[i * 1024 + threadIdx.x] = kept[63 - i];
}
"#;

/// Characters that a shell or a C string would take for its own.
const AWKWARD: &str = "a \"cache\" $HOME `x` \\ größe";

fn check(compiler: &Compiler) {
    let compiled = compiler.compile("pair", KERNELS, Arch::SM_90).unwrap();
    assert!(!compiled.cached);
    assert_eq!(fs::read_to_string(&compiled.source_path).unwrap(), KERNELS);
    assert!(compiled.ptx.contains(".target sm_90") && compiled.ptx.contains(".entry reverse("));
    assert!(compiled.ptx.contains(".loc\t2 41 ") && compiled.ptx.contains("e.rs\""), "{}", compiled.ptx);

    let (reverse, tight) = (compiled.resources("reverse").unwrap(), compiled.resources("tight").unwrap());
    assert_eq!((reverse.shared_bytes, reverse.spill_store_bytes, reverse.stack_bytes), (96 * 4, 0, 0));
    assert_eq!((tight.registers, tight.shared_bytes), (65536 / 2048, 0));
    assert!(
        tight.spill_store_bytes >= 32 * 4 && tight.spill_load_bytes >= 32 * 4 && tight.stack_bytes >= 32 * 4
    );
    assert_eq!(compiled.resources("rev"), None);

    let path = compiler.write_source("bad", "\nint x = y;").unwrap();
    let place = format!("{}(2)", path.file_name().unwrap().display());
    assert_says(compiler.compile("bad", "\nint x = y;", Arch::SM_90), &["\"y\" is undefined", &place]);
}

#[test]
fn nvcc_compiles_from_a_path_with_a_space() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let machine = Machine::new();
    symlink(nvcc.path().unwrap().ancestors().nth(2).unwrap(), machine.path("my toolkit")).unwrap();
    let environment = machine.environment().with("CUDA_HOME", machine.path("my toolkit"));
    let compiler =
        Compiler::find(&environment.with("PITCHSTONE_CACHE", machine.path(AWKWARD)), None).unwrap();
    assert_eq!(compiler.path(), Some(&*machine.path("my toolkit/bin/nvcc")));
    check(&compiler);
}

#[test]
fn nvrtc_serves_where_only_its_versioned_library_exists() {
    let Some(nvrtc) = nvrtc_for_test() else { return };
    let machine = Machine::new();
    let library = format!("usr/lib/libnvrtc.so.{}", nvrtc.version().unwrap().major);
    fs::create_dir_all(machine.path("usr/lib")).unwrap();
    symlink(nvrtc.path().unwrap(), machine.path(&library)).unwrap();
    let compiler =
        Compiler::find(&machine.environment().with("PITCHSTONE_CACHE", machine.path(AWKWARD)), None).unwrap();
    assert_eq!(compiler.kind(), Kind::Nvrtc);
    check(&compiler);
    assert!(compiler.compile("pair", KERNELS, Arch::SM_90).unwrap().image.starts_with(b"\x7fELF"));
    assert_says(compiler.compile("nul", "\0", Arch::SM_90), &["NUL"]);

    let future = compiler.compile("empty", "extern \"C\" __global__ void k() {}", Arch::new(99, 0)).unwrap();
    assert_eq!(future.image, [future.ptx.as_bytes(), b"\0"].concat());
}

#[test]
fn the_image_holds_sass() {
    let Some(sass) = sass_for_test("pair", KERNELS, Arch::SM_90) else { return };
    assert!(sass.contains("Function : reverse") && sass.contains("BAR.SYNC"), "{sass}");
}

#[test]
fn a_users_source_may_use_cpp17() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let source = "double f(double x) { return std::riemann_zeta(x); }\nextern \"C\" __global__ void k() {}";
    assert!(nvcc.compile("special", source, Arch::SM_90).unwrap().ptx.contains(".entry k("));
}

#[test]
fn line_information_names_the_cited_lines_in_files_that_open() {
    // Tests run in their package's folder, and rustc names this file from the folder above.
    let whole = std::env::current_dir().unwrap().parent().unwrap().join(file!());
    let head = "\nextern \"C\" __global__ void k(volatile int* p) {\n";
    let (first, second) =
        ("// one\np[0] = 1;\n#define TWO \\\n    2\np[1] = TWO;\n", "// another\np[2] = 3;\n");
    let body = [first, second].concat();
    let source = [head, &body, "}\nextern \"C\" __global__ void later(int* p) { *p = 4; }\n"].concat();
    let (found, lost) =
        (RustLine { file: file!(), line: 700 }, RustLine { file: "a \"lost\" file.rs", line: 800 });
    let map = SourceMap::new(head, &body, &[(0, found), (first.len(), lost)]);
    for compiler in [nvcc_for_test(), nvrtc_for_test()].into_iter().flatten() {
        let compiled = compiler
            .compile_mapped("k", &source, &map, &Preprocessing::default(), Standard::Cpp14, Arch::SM_90)
            .unwrap();
        let lines = || compiled.ptx.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mut stores = Vec::new();
        let mut place = String::new();
        for words in lines() {
            match words[..] {
                [".loc", index, line, ..] => {
                    let file = lines().find(|words| words.starts_with(&[".file", index])).unwrap();
                    place = format!("{}:{line}", file[2..].join(" ").trim_matches('"'));
                }
                [opcode, ..] if opcode.starts_with("st.") => stores.push(place.clone()),
                _ => {}
            }
        }
        let (cited, own) =
            (format!("{}:700", whole.display()), format!("{}:11", compiled.source_path.display()));
        assert!(whole.is_file() && stores[2].ends_with("a ?lost? file.rs:800"), "{stores:?}");
        assert_eq!([&stores[0], &stores[1], &stores[3]], [&cited, &cited, &own]);
    }
}

#[test]
fn both_compilers_take_include_folders_and_macros_with_any_characters() {
    let machine = Machine::new();
    machine.file(&format!("{AWKWARD}, too/local.cuh"), "#define BASE 1000");
    let definitions =
        [("SUM(a, b)", "a + b"), ("MORE", "234")].map(|(name, value)| (name.into(), value.into()));
    let preprocessing = Preprocessing {
        folders: vec![machine.path(&format!("{AWKWARD}, too"))],
        definitions: definitions.into(),
    };
    let source = "#include \"local.cuh\"\nextern \"C\" __global__ void k(int* p) { *p = SUM(BASE, MORE); }";
    for compiler in [nvcc_for_test(), nvrtc_for_test()].into_iter().flatten() {
        let compiler = compiler.with_cache(machine.compiler().cache().clone());
        assert!(
            compiler.compile_with("k", source, &preprocessing, Arch::SM_90).unwrap().ptx.contains(", 1234;")
        );
    }
}

#[test]
fn nvcc_compiles_whatever_tmpdir_is() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let machine = Machine::new();
    let up = "../".repeat(std::env::current_dir().unwrap().components().count());
    for (index, name) in ["a,b $HOME", AWKWARD].into_iter().enumerate() {
        fs::create_dir(machine.path(name)).unwrap();
        let relative = format!("{up}{}", machine.path(name).display());
        let environment =
            machine.environment().with("CUDA_HOME", nvcc.path().unwrap().ancestors().nth(2).unwrap());
        let compiler = Compiler::find(&environment.with("TMPDIR", relative), None).unwrap();
        compiler.compile("k", &format!("__global__ void k{index}() {{}}"), Arch::SM_90).unwrap();
        assert_eq!(fs::read_dir(machine.path(name)).unwrap().count(), 0);
    }
}

//! Tests of exporting kernels as CUDA C++. nvcc builds the exported files into a C++ program, which runs on
//! the stand-in driver.

mod arithmetic;

use std::path::Path;
use std::process::Command;

use pitchstone::aot::Export;
use pitchstone_codegen::toolchain::Compiler;

use crate::*;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Tag {
    moves: bool,
    class: i16,
}

#[derive(Clone, Copy, Element)]
#[repr(C, align(16))]
struct Body {
    at: [f32; 3],
    tag: Tag,
    mass: f64,
}

#[kernel]
fn step(bodies: Mutable<Body>, stream: Tag, wind: [f32; 3]) {
    bodies.update(|_, mut body| {
        assert!(body.mass > 0.0, "\"é\" 100%?? weighs {} in class {}", body.mass, body.tag.class);
        if body.tag.moves && stream.moves {
            body.at = [body.at[0] + wind[0], body.at[1] + wind[1], body.at[2] + wind[2]];
        }
        body.tag.class *= stream.class;
        body
    })
}

/// Uses every kind of scratch memory, except scratch filled with a multi-byte pattern, which `tickets`
/// covers.
#[kernel]
fn totals(xs: Pull<u32>) -> (Push<u32>, Push<u32>) {
    (xs.grid_sum(), xs.grid_scan(0, |a, b| a + b))
}

#[kernel]
fn tickets(counters: usize, xs: Pull<u32>) {
    let next = Mutable::filled(counters, 0x0102_0304u32);
    xs.for_each(|_| assert_eq!(next.atomic_add(counters - 1, 0), 0x0102_0304));
}

/// Needs more shared memory than the default limit, so the launcher must opt in.
#[kernel]
fn reverse(xs: Pull<u32>) -> Push<u32> {
    xs.split_up(20_000).per_block(|part| part.compute().rev())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Gap<T>(u8, [u64; 0], T);

/// Has unusual parameter types. It is never launched: only its exported declarations are tested.
#[kernel]
fn odd_types(
    image: Texture<f32>,
    gap: Gap<Tag>,
    r#in: Pull<[[f16; 2]; 3]>,
    to: Surface<f32>,
) -> Push<[f16; 2]> {
    r#in.for_each(|_| to.write(0, 0, image.sample_1d(gap.0 as f32)));
    r#in.map(|rows| rows[1]).push()
}

/// Runs `command` in `folder`, and returns its standard output. It must succeed with nothing on standard
/// error.
fn run(folder: &Path, command: &mut Command) -> String {
    let output = command.current_dir(folder).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && err.is_empty(), "{command:?}: {}\n{out}{err}", output.status);
    out
}

/// Returns an nvcc command that leaves its PTX uncompressed, so that the simulator can run it.
fn compile(nvcc: &Compiler) -> Command {
    let mut command = Command::new(nvcc.path().unwrap());
    command.args(["-arch=sm_90", "--no-compress", "-Xcompiler=-Wall,-Wextra,-fPIC"]);
    command
}

#[test]
fn a_cpp_project_builds_and_runs_an_export() -> Result<()> {
    let Some(nvcc) = nvcc_for_test() else { return Ok(()) };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let demo = Export::new("demo")?
        .kernel("saxpy", 64, saxpy)?
        .kernel("gather", 64, gather)?
        .kernel("step", 32, step)?;
    demo.kernel("totals", 128, totals)?
        .kernel("tickets", 32, tickets)?
        .kernel("reverse", 256, reverse)?
        .write(&folder)?;
    let scale = kernel_fn!(|by: Uniform<f32>, xs: Pull<f32>| xs.map(|x| x * by.get()).push());
    Export::new("other")?.kernel("saxpy", 32, scale)?.kernel("odd", 32, odd_types)?.write(&folder)?;
    let (folder, driver) = (folder.path(), own_driver(Pose::Cuda13));
    std::fs::write(folder.join("project.cpp"), include_str!("project.cpp")).unwrap();
    std::fs::write(folder.join("runtime.cpp"), include_str!("runtime.cpp")).unwrap();

    for (language, standard) in [("c", "c11"), ("c++", "c++11")] {
        let strict =
            ["-x", language, &format!("-std={standard}"), "-pedantic", "-Wall", "-Wextra", "-fsyntax-only"];
        run(folder, Command::new("g++").args(strict).args(["-include", "other.h", "demo.h"]));
    }
    run(folder, compile(&nvcc).args(["-c", "demo.cu", "other.cu", "project.cpp", "runtime.cpp"]));
    let objects = ["demo.o", "other.o", "project.o"];

    // NVIDIA's wheels keep their libraries in a different folder from the one that nvcc expects.
    let libraries = nvcc.path().unwrap().with_file_name("../lib");
    run(folder, compile(&nvcc).args(objects).arg("-L").arg(libraries).args(["-o", "real"]));
    let said = run(folder, Command::new(folder.join("real")).env("CUDA_VISIBLE_DEVICES", ""));
    assert!(
        said.starts_with("no device: 3 ") && said.contains("`demo_saxpy`: cudaLaunchKernel failed"),
        "{said}"
    );

    run(
        folder,
        Command::new("g++").args(objects).arg("runtime.o").arg(driver.path()).args(["-o", "simulated"]),
    );
    let mut simulated = Command::new(folder.join("simulated"));
    simulated.env("LD_LIBRARY_PATH", driver.path().parent().unwrap()).env_remove("PITCHSTONE_STAND_IN");
    let (said, total) = (run(folder, &mut simulated), (1..=20_000).sum::<u32>());
    let assertion =
        include_str!("mod.rs").lines().position(|line| line.contains("body.mass > 0.0")).unwrap() + 1;
    // In these patterns, `*` matches any text.
    let expected = format!(
        "waited: 0
         saxpy: 12 24 36
         other: 0.5 1 1.5
         empty: 0 0
         unequal: 1 0 cannot launch `demo_saxpy`: tests/interop/main.rs:*: *3 and 2
         short: 1 0 cannot launch `demo_saxpy`: `out` has 1 elements, but must have 3
         null: 1 0 cannot launch `demo_saxpy`: `ys` is null, or is not aligned for its element
         overlap: 1 0 cannot launch `demo_saxpy`: `xs` and `out` overlap, and one is written
         bad index: 2 0 kernel `demo_gather` panicked at {}*: {BAD_INDEX}
         no message: 0
         gather: 3 3 1
         step: 0 0
         body: 11 33 -8 0.5
         body: 4 6 18 0.25
         assert: 2 0 kernel `demo_step` panicked at {}:{assertion}:*: \"é\" 100%?? weighs -1.5 in class -300
         total: {total}
         last sum: {total}
         reversed: 0 0
         ends: 20000 1
         tickets: 2 2 0
         too much scratch: 3 2 cannot launch `demo_tickets`: cudaMallocAsync failed: CUDA_ERROR_OUT_OF_MEMORY",
        gather_line(),
        file!(),
    );
    let fits = |(line, pattern): (&str, &str)| {
        let (line, mut parts) =
            (format!("{}\n", line.trim()), pattern.trim().split('*').map(str::to_owned).collect::<Vec<_>>());
        parts.last_mut().unwrap().push('\n');
        let rest = line.strip_prefix(&parts[0]);
        rest.and_then(|rest| parts[1..].iter().try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    };
    assert_eq!(
        said.lines().zip(expected.lines()).filter(|pair| !fits(*pair)).collect::<Vec<_>>(),
        [],
        "{said}"
    );
    assert_eq!(said.lines().count(), expected.lines().count(), "{said}");
    Ok(())
}

#[test]
fn the_header_has_the_users_names() -> Result<()> {
    let header = Export::new("demo")?.kernel("step", 32, step)?.kernel("saxpy", 64, saxpy)?;
    let header = header.kernel("odd", 32, odd_types)?.header();
    let header = header.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(");
    for declaration in [
        "struct demo_Tag { bool moves; int16_t class_; }",
        "struct demo_Body { alignas(16) float at[3]; demo_Tag tag; double mass; }",
        "demo_step(demo_Body* bodies, size_t bodies_len, demo_Tag stream_, const float wind[3], \
         struct CUstream_st* stream, pitchstone_error* error);",
        "demo_saxpy_lengths(float a, size_t xs_len, size_t ys_len, size_t* out_len, pitchstone_error* error);",
        "struct demo_Gap_Tag { alignas(8) uint8_t _0; uint8_t padding[7]; demo_Tag _2; }",
        "demo_odd(unsigned long long image, size_t image_width, size_t image_height, demo_Gap_Tag gap, \
         const uint16_t (*in)[3][2], size_t in_len, unsigned long long to,",
    ] {
        assert!(header.contains(declaration), "{declaration}\n{header}");
    }
    Ok(())
}

/// The test reruns itself in a child process with `PITCHSTONE_PASSES=required`.
#[test]
fn what_is_shipped_is_optimised_whatever_the_shell_says() -> Result<()> {
    const SETTING: &str = "PITCHSTONE_PASSES";
    if std::env::var(SETTING).as_deref() != Ok("required") {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let said = run(Path::new("."), again.arg("what_is_shipped_is_optimised").env(SETTING, "required"));
        assert!(said.contains("1 passed"), "{said}");
        return Ok(());
    }
    let has_wide_loads = |source: String| source.contains("float4");
    assert!(!has_wide_loads(Capture::new(saxpy).source()?));
    assert!(has_wide_loads(Export::new("demo")?.kernel("saxpy", 64, saxpy)?.source()));
    Ok(())
}

#[derive(Clone, Copy, Element)]
struct Loose(u8, u32);

#[test]
fn what_c_cannot_have_is_refused() -> Result<()> {
    let (start, invalid) = (|| Export::new("demo").unwrap(), ErrorKind::InvalidInput);
    assert_error(Export::new("my-kernels"), invalid, &["\"my-kernels\" cannot be a name in C"]);
    assert_error(start().kernel("", 32, saxpy), invalid, &["cannot be a name in C"]);
    assert_error(
        start().kernel("a", 32, saxpy)?.kernel("a_lengths", 32, gather),
        invalid,
        &["`demo_a_lengths`", "twice"],
    );
    assert_error(start().kernel("Tag", 32, step), invalid, &["`demo_Tag`", "twice"]);
    assert_error(
        start().kernel("k", 32, kernel_fn!(|xs: Pull<[Loose; 2]>| xs.push())),
        invalid,
        &["Loose", "repr(C)"],
    );
    assert_error(
        start().kernel("k", 32, kernel_fn!(|xs: Pull<u8>| xs.zip(xs).push())),
        invalid,
        &["(u8, u8)"],
    );
    assert_error(
        start().kernel("k", 32, kernel_fn!(|xs: Pull<u8>| xs.for_each(|x| println!("{x}")))),
        invalid,
        &["prints"],
    );
    assert_error(
        start().write(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")),
        invalid,
        &["cannot write", "demo.h"],
    );
    Ok(())
}

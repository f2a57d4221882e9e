//! Tests of choosing a device, and of the `PITCHSTONE_*` settings.

use std::process::Command;

use super::*;

fn with(variable: &str, value: &str) -> Result<Cuda> {
    Cuda::builder().setting(variable, value).build()
}

#[test]
fn settings_ignore_case_and_outer_spaces() -> Result<()> {
    assert!(with("PITCHSTONE_DEVICE", " Sim\n")?.is_simulator());
    assert_eq!(with("PITCHSTONE_MEMORY", " DEVICE ")?.pool().kind(), PoolKind::Device);
    let builder =
        Cuda::builder().setting("PITCHSTONE_MEMORY", "device").setting("PITCHSTONE_DEVICE", "cuda:7");
    assert_eq!(builder.simulator().memory(PoolKind::Managed).build()?.pool().kind(), PoolKind::Managed);
    Ok(())
}

#[test]
fn a_bad_setting_lists_the_good_ones() -> Result<()> {
    for value in ["gpu", "cuda", "cuda:-1", "cuda:x"] {
        assert_fails(
            with("PITCHSTONE_DEVICE", value),
            ErrorKind::InvalidInput,
            "cuda:N (such as cuda:0), sim",
        );
    }
    assert_fails(with("PITCHSTONE_MEMORY", "unified"), ErrorKind::InvalidInput, "managed, device");
    assert_fails(with("PITCHSTONE_SEED", "-1"), ErrorKind::InvalidInput, "a whole number");
    assert_fails(
        with("PITCHSTONE_COMPILER", "gcc")?.capture(64, add),
        ErrorKind::InvalidInput,
        "nvcc, nvrtc, none",
    );
    assert_fails(
        with("PITCHSTONE_DUMP", "prove,fast")?.capture(64, add),
        ErrorKind::InvalidInput,
        "record, simplify",
    );
    assert_fails(
        with("PITCHSTONE_PASSES", "some")?.capture(64, add),
        ErrorKind::InvalidInput,
        "all, required",
    );
    Ok(())
}

#[test]
fn a_named_driver_that_is_missing_or_broken_is_never_replaced_by_the_simulator() {
    let folder = tempfile::tempdir().unwrap();
    let open = |path: &str| {
        Cuda::builder().setting("PITCHSTONE_DEVICE", "").setting("PITCHSTONE_DRIVER", path).build()
    };
    let path = folder.path().join("my libcuda.so").display().to_string();
    assert_fails(open(&path), ErrorKind::Driver, &path);
    std::fs::write(&path, "not a library").unwrap();
    assert_fails(open(&path), ErrorKind::Driver, &path);
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        assert_fails(
            Cuda::builder().device(0).driver("libm.so.6").build(),
            ErrorKind::Driver,
            "lacks cuInit",
        );
    }
}

#[test]
fn a_gpu_that_does_not_exist_is_an_error() {
    let error = Cuda::device(999).unwrap_err();
    assert!(
        error.kind() == ErrorKind::NoDevice || error.to_string().contains("there is no GPU 999"),
        "{error}"
    );
}

#[test]
fn devices_and_properties_describe_the_device() -> Result<()> {
    let cuda = Cuda::new()?;
    assert!(devices()?.contains(cuda.properties()));
    assert!(cuda.properties().to_string().contains(&cuda.properties().name));

    let simulator = Cuda::simulator()?;
    let facts = simulator.properties();
    assert_eq!((facts.total_memory, facts.numa_node, facts.driver_version), (8 << 30, Some(0), (13, 0)));
    let shared = facts.shared_mem_config();
    assert_eq!((facts.arch(), shared.bytes_per_block, shared.banks), ("sm_90".into(), 227 << 10, 32));
    Ok(())
}

/// Reruns `test` in a child process with the given seed, and returns what it printed between `<<` and `>>`.
/// Inside that child, returns `None`.
fn in_child(test: &str, seed: &str) -> Option<String> {
    const MARK: &str = "PITCHSTONE_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("host::settings::{test}"), "--nocapture"]);
    let output = command.env(MARK, "1").env("PITCHSTONE_SEED", seed).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    Some(printed.split("<<").nth(1).unwrap().split(">>").next().unwrap().into())
}

#[test]
fn a_seed_repeats_the_random_vectors() {
    let run = |seed: &str| in_child("a_seed_repeats_the_random_vectors", seed);
    let Some(first) = run("") else { return println!("<<{} {:?}>>", random_seed(), random_vec::<u64>(2)) };
    let (seed, numbers) = first.split_once(' ').unwrap();
    assert_eq!(run(&format!(" {seed} ")).unwrap(), first);
    assert!(!run("").unwrap().ends_with(numbers));
}

#[test]
fn a_kernel_s_text_comes_in_order_with_the_host_s_and_survives_a_panic() -> Result<()> {
    #[kernel]
    fn chatty(xs: Pull<u32>) {
        xs.for_each(|x| {
            println!("saw {x}");
            assert!(x < 5);
        });
    }
    if let Some(printed) = in_child("a_kernel_s_text_comes_in_order_with_the_host_s_and_survives_a_panic", "")
    {
        assert_eq!(printed, "saw 1\nbetween\nsaw 7\n");
        return Ok(());
    }
    let cuda = Cuda::new()?;
    let (chatty, xs) = (cuda.capture(32, chatty)?, cuda.copy_in(&[1, 7])?);
    print!("<<");
    exec!(chatty <> xs.slice(..1)?)?;
    println!("between");
    exec!(chatty <> xs.slice(1..)?)?;
    println!(">>");
    assert_fails(cuda.sync(), ErrorKind::Panic, "x < 5");
    assert_fails(cuda.record(|| exec!(chatty <> xs)), ErrorKind::InvalidInput, "prints");
    Ok(())
}

#[test]
fn a_dump_shows_the_ir_after_the_passes_that_it_names() -> Result<()> {
    const TEST: &str = "host::settings::a_dump_shows_the_ir_after_the_passes_that_it_names";
    if std::env::var_os("PITCHSTONE_DUMP").is_some() {
        return Capture::new(add).source().map(drop);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", TEST, "--nocapture"]).env("PITCHSTONE_DUMP", "record, Distribute");
    let printed = String::from_utf8(output.output().unwrap().stderr).unwrap();
    let dumps: Vec<&str> = printed.split("// after ").skip(1).collect();
    assert!(dumps[0].starts_with("record") && dumps[0].contains("par thread"), "{printed}");
    assert!(dumps.len() > 1 && dumps[1..].iter().all(|dump| dump.starts_with("distribute")), "{printed}");
    Ok(())
}

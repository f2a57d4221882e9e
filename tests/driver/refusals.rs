//! Tests on drivers that refuse a feature that their attributes advertise, or code that a compiler produced.

use pitchstone::algorithms::sum;

use super::*;

#[test]
fn a_hint_that_the_driver_declines_is_no_error() {
    for pose in [Pose::Cuda13, Pose::NoHints] {
        let driver = StandIn::new(pose);
        let xs = open(&driver, 0).copy_in(&[1u32, 2]).unwrap();
        xs.advise(Advice::ReadMostly).unwrap();
        xs.prefetch(Location::Host).unwrap();
        assert_eq!(*xs.as_slice().unwrap(), [1, 2]);

        // Any other failure is an error if the user asked for the hint. If the runtime added the hint itself,
        // the allocation must still succeed.
        let fail = || driver.fail(Failure { call: Some("cuMemPrefetchAsync_v2"), skip: 0, code: 999 });
        fail();
        assert_error(xs.prefetch(Location::Host), ErrorKind::Driver, &["cuMemPrefetchAsync_v2"]);
        driver.report();
        fail();
        assert_eq!(xs.cuda().filled(3, 7u8).unwrap().copy_out().unwrap(), [7; 3]);
        assert!(driver.report().failed.is_some());
    }
}

#[test]
fn an_integrated_gpu_is_limited_by_its_whole_memory_and_not_by_what_is_free() {
    let driver = StandIn::new(Pose::Integrated);
    let cuda = open(&driver, 0);
    assert!(cuda.properties().is_integrated && cuda.pool().kind() == PoolKind::Managed);
    cuda.unfilled::<u8>(64 << 20).unwrap();
    let words = ["managed_pool(ManagedPoolOptions::new().oversubscribe(true))"];
    assert_error(cuda.unfilled::<u8>(9 << 30), ErrorKind::OutOfMemory, &words);
}

#[test]
fn a_pool_that_the_driver_refuses_is_kept_by_pitchstone() {
    use PoolKind::{Device, Managed};
    for (pose, default, native) in [
        (Pose::NoAddressSpace, Managed, [false; 4]),
        (Pose::NoManagedPools, Device, [true, false, true, true]),
        (Pose::Container, Managed, [true, true, true, false]),
    ] {
        let driver = StandIn::new(pose);
        {
            let cuda = open(&driver, 0);
            assert_eq!(cuda.pool().kind(), default, "{pose:?}");
            let on_node = cuda.pinned_pool(Location::HostNuma(0));
            let pools =
                [Ok(cuda.pool()), cuda.managed_pool(Location::Device(0)), cuda.device_pool(), on_node];
            let is_native = pools.map(Result::unwrap).map(|pool| {
                let xs = pool.filled(3, 7u32).unwrap();
                assert_eq!((xs.copy_out().unwrap(), pool.stats().unwrap().used >= 12), (vec![7; 3], true));
                pool.is_native()
            });
            assert_eq!(is_native, native, "{pose:?}");
        }
        assert_nothing_live(&driver);
    }
}

#[test]
fn a_first_vector_that_is_too_large_does_not_cost_a_pool_its_driver() {
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = open(&driver, 0);
    let _most = cuda.device_pool().unwrap().unfilled::<u8>(5 << 30).unwrap();
    let pool = cuda.device_pool().unwrap();
    assert_error(pool.unfilled::<u8>(4 << 30), ErrorKind::OutOfMemory, &["cuMemAllocFromPoolAsync"]);
    assert!(pool.is_native());
}

#[test]
fn code_that_is_too_new_for_the_driver_names_both_versions() {
    let driver = StandIn::new(Pose::Cuda12Only);
    let ptx = ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry nothing() { ret; }";
    let words = ["compiled with CUDA 13", "driver is of CUDA 12.4", "pitchstone setup"];
    // SAFETY: the kernel has no parameters and does nothing.
    let loaded = unsafe { pitchstone::interop::Foreign::ptx(ptx).load::<fn()>(&open(&driver, 0), "nothing") };
    assert_error(loaded, ErrorKind::Driver, &words);

    let Some(_) = nvcc_for_test() else { return };
    let cuda = open(&driver, 0);
    // If CUDA 12's nvcc is also installed, the runtime chooses that one, and there is no error to check.
    if cuda.compiler().unwrap().starts_with("nvcc 13") {
        assert_eq!(assert_error(cuda.capture(64, saxpy), ErrorKind::Driver, &words).driver_code(), Some(200));
    }
}

#[test]
fn a_gpu_before_volta_is_told_the_least_architecture() {
    use std::os::unix::fs::PermissionsExt;
    // CUDA 13's nvcc does not support such a GPU, so this script imitates CUDA 12's.
    const NVCC: &str = "#!/bin/sh
        case $1 in
            --version) echo 'release 12.4, V12.4.131' ;;
            --list-gpu-code) echo sm_61 ;;
            *) echo \"Feature 'fence' requires .target sm_70 or higher\"; exit 255 ;;
        esac";
    let (driver, toolkit) = (StandIn::new(Pose::Pascal), tempfile::tempdir().unwrap());
    let (text, nvcc) = (toolkit.path().join("text"), toolkit.path().join("bin/nvcc"));
    std::fs::write(&text, NVCC).unwrap();
    std::fs::set_permissions(&text, std::fs::Permissions::from_mode(0o755)).unwrap();
    // Have a child process write the executable. If this process did, another test's fork could inherit the
    // open descriptor, and running the script would fail with `ETXTBSY`.
    assert!(std::process::Command::new("install").arg("-D").args([text, nvcc]).status().unwrap().success());
    let builder = builder(&driver).device(0).setting("PITCHSTONE_CACHE", toolkit.path());
    let cuda = builder.setting("CUDA_HOME", toolkit.path()).build().unwrap();
    let words = ["sm_61", "from sm_70 (Volta) on", "'fence'"];
    assert_error(sum(&cuda.filled(3, 1u32).unwrap()), ErrorKind::Compiler, &words);
}

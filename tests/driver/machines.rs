//! Tests on machines that lack some CUDA feature, or have two GPUs.

use super::*;

#[test]
fn the_default_pool_is_managed_only_where_the_driver_has_such_pools() {
    use Pose::*;
    for pose in [Cuda13, NoNuma, MixedGpus, Cuda12_4, NoConcurrentAccess, NoPools] {
        let driver = StandIn::new(pose);
        let cuda = open(&driver, 0);
        let managed = matches!(pose, Cuda13 | NoNuma);
        assert_eq!(cuda.capabilities().managed_pools, managed, "{pose:?}");
        assert_eq!(
            cuda.pool().kind(),
            if managed { PoolKind::Managed } else { PoolKind::Device },
            "{pose:?}"
        );
        assert_eq!(cuda.pool().is_native(), pose != NoPools, "{pose:?}");

        for (setting, kind) in [(" Managed", PoolKind::Managed), ("device", PoolKind::Device)] {
            let cuda = builder(&driver).device(0).setting("PITCHSTONE_MEMORY", setting).build().unwrap();
            assert_eq!(cuda.pool().kind(), kind, "{pose:?}");
            assert_eq!(cuda.filled(2, 7u64).unwrap().copy_out().unwrap(), [7, 7]);
        }
    }
}

/// The GPU kit relies on this behaviour, because too much managed memory can hang a shared GPU.
#[test]
fn with_device_memory_nothing_managed_is_asked_for() {
    let Some(_) = nvcc_for_test() else { return };
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = builder(&driver).device(0).setting("PITCHSTONE_MEMORY", "device").build().unwrap();
    let xs = cuda.copy_in(&[1.0f32]).unwrap();
    cuda.uniform(1u8).unwrap();
    assert_eq!(cuda.capture(64, saxpy).unwrap().call((2.0, &xs, &xs)).unwrap().copy_out().unwrap(), [3.0]);
    let report = driver.report();
    let pool = Received::Pool { allocation_type: PINNED, location: (DEVICE, 0) };
    assert_eq!(
        (report.count("Managed"), report.received),
        (0, vec![pool, Received::ReleaseThreshold(u64::MAX)])
    );
}

#[test]
fn on_cuda_12_a_managed_pool_counts_and_reuses_its_own_memory() {
    const BYTES: u64 = 1 << 20;
    let driver = StandIn::new(Pose::Cuda12_4);
    let cuda = open(&driver, 0);
    assert_eq!(cuda.properties().driver_version, (12, 4));
    let pool = cuda.managed_pool(Location::Device(0)).unwrap();
    let live = driver.report().live;
    for value in 0..10u8 {
        let vector = pool.filled(BYTES as usize, value).unwrap();
        assert_eq!((vector.peek(..1).unwrap(), pool.stats().unwrap().used), (vec![value], BYTES));
    }
    assert_eq!(driver.report().count("cuMemAllocManaged"), 1);
    pool.trim(0).unwrap();
    let stats = pool.stats().unwrap();
    assert_eq!((stats.used, stats.reserved, stats.peak_used), (0, 0, BYTES));
    assert_eq!(driver.report().live, live);
}

/// On this machine the stand-in crashes the process, as Windows does, if the host touches managed memory
/// while a kernel may be running.
#[test]
fn without_concurrent_access_the_host_never_touches_managed_memory_under_a_kernel() {
    let Some(_) = nvcc_for_test() else { return };
    let driver = StandIn::new(Pose::NoConcurrentAccess);
    let (cuda, other) = (open(&driver, 0), open(&driver, 0));
    assert!(!cuda.capabilities().concurrent_managed_access);
    assert_error(cuda.managed_pool(Location::Device(0)), ErrorKind::Unsupported, &["concurrent"]);
    let mut managed = cuda.managed_pool(ManagedPoolOptions::new()).unwrap().copy_in(&[1.0f32, 2.0]).unwrap();
    assert_error(managed.prefetch(Location::Device(0)), ErrorKind::Unsupported, &["concurrent"]);

    // Waiting cannot make `as_slice` safe: any kernel that starts while the slice is borrowed, on any `Cuda`,
    // would make the host's access fault.
    let (kernel, unrelated) = (other.capture(64, saxpy).unwrap(), other.filled(2, 1.0f32).unwrap());
    assert_error(managed.as_slice(), ErrorKind::Unsupported, &["concurrent", "copy_out"]);
    let _queued = kernel.call((2.0, &unrelated, &unrelated)).unwrap();
    assert_eq!(managed.copy_out().unwrap(), [1.0, 2.0]);
    managed.copy_from(&[3.0, 4.0]).unwrap();
    let kernel = cuda.capture(64, saxpy).unwrap();
    assert_eq!(kernel.call((2.0, &managed, &managed)).unwrap().copy_out().unwrap(), [9.0, 12.0]);
}

#[test]
fn without_managed_memory_asking_for_it_is_an_error() {
    let driver = StandIn::new(Pose::NoManagedMemory);
    let cuda = open(&driver, 0);
    assert_eq!(cuda.pool().kind(), PoolKind::Device);
    assert_error(cuda.managed_pool(Location::Host), ErrorKind::Unsupported, &["no managed memory"]);
    let managed = builder(&driver).device(0).memory(PoolKind::Managed).build();
    assert_error(managed, ErrorKind::Unsupported, &["no managed memory"]);
}

#[test]
fn without_numa_no_node_is_guessed() {
    let driver = StandIn::new(Pose::NoNuma);
    let cuda = open(&driver, 0);
    assert_eq!(cuda.properties().numa_node, None);
    driver.report();
    let automatic = ManagedPoolOptions::new().preferred_location_type(LocationType::HostNuma);
    assert_error(
        cuda.managed_pool(automatic),
        ErrorKind::InvalidInput,
        &["no nearest NUMA node", "preferred_location"],
    );
    assert_eq!(driver.report().received, []);

    let mut staging = cuda.host_vector::<u32>(2, Placement::NearDevice).unwrap();
    assert!(staging.fallback().is_some());
    staging.copy_from_async(&cuda.filled(2, 7).unwrap()).unwrap();
    assert_eq!(*staging.as_slice().unwrap(), [7, 7]);
}

#[test]
fn two_devices_take_turns_on_one_thread_and_never_mix() {
    let Some(_) = nvcc_for_test() else { return };
    let driver = StandIn::new(Pose::TwoGpus);
    {
        let cudas =
            [0, 1].map(|ordinal| builder(&driver).device(ordinal).memory(PoolKind::Device).build().unwrap());
        let kernels = cudas.each_ref().map(|cuda| cuda.capture(64, saxpy).unwrap());
        let mut vectors = cudas.each_ref().map(|cuda| cuda.filled(100, 1.0f32).unwrap());

        // Each round doubles the values on one device and hands them to the other, and nothing waits.
        driver.report();
        for round in 0..10 {
            let (here, there) = (round % 2, 1 - round % 2);
            let doubled = kernels[here].call((1.0, &vectors[here], &vectors[here])).unwrap();
            vectors[there].copy_from_async(&doubled).unwrap();
        }
        let report = driver.report();
        assert_eq!((report.count("cuMemcpyPeerAsync"), report.count("Synchronize")), (10, 0));
        assert_eq!(vectors[0].copy_out().unwrap(), [1024.0; 100]);

        let [near, far] = &mut vectors;
        assert_error(kernels[0].call((1.0, &*near, &*far)), ErrorKind::InvalidInput, &["another"]);
        assert_error(
            kernels[0].launch((1.0, &*near, &*near), &mut *far),
            ErrorKind::InvalidInput,
            &["another"],
        );
        assert_eq!((driver.report().count("cuLaunchKernel"), far.copy_out().unwrap()), (0, vec![512.0; 100]));

        // Drop everything on a thread that has never had a current context.
        std::thread::spawn(move || drop((cudas, kernels, vectors))).join().unwrap();
    }
    assert_nothing_live(&driver);
}

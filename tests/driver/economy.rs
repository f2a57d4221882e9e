//! Checks that common operations make no unnecessary driver calls, such as synchronisations or allocations.

use pitchstone::algorithms::*;
use pitchstone_stand_in::Report;

use super::*;

/// Returns the count of each driver call in `report`, except for the `cuCtx*` calls.
fn work(report: &Report) -> Vec<(&'static str, u64)> {
    report
        .calls
        .iter()
        .map(|(name, count)| (*name, *count))
        .filter(|(name, _)| !name.starts_with("cuCtx"))
        .collect()
}

fn pools(cuda: &Cuda) -> [Pool; 3] {
    [cuda.managed_pool(Location::Device(0)), cuda.device_pool(), cuda.pinned_pool(Location::Host)]
        .map(Result::unwrap)
}

#[test]
fn allocating_and_dropping_in_a_steady_state_never_waits_or_grows() {
    for pose in [Pose::Cuda13, Pose::Cuda12_4, Pose::NoPools] {
        let driver = StandIn::new(pose);
        let cuda = open(&driver, 0);
        let streams = [cuda.default_stream(), cuda.stream().unwrap()];
        for pool in pools(&cuda) {
            let cycle = |round: usize| {
                let mut vector = streams[round % 2].run(|| pool.vector::<u32>(1000 + round % 3)).unwrap();
                streams[round / 2 % 2].run(|| vector.fill(7)).unwrap();
            };
            (0..12).for_each(cycle);
            let (before, live) = (pool.stats().unwrap(), driver.report().live);
            (0..1200).for_each(cycle);
            let report = driver.report();
            let slow = [
                "Synchronize",
                "Query",
                "Create",
                "cuMemGetInfo",
                "cuMemAlloc_v2",
                "Managed",
                "Register",
                "cuMemFree_v2",
            ];
            assert!(
                slow.iter().all(|part| report.count(part) == 0),
                "{pose:?} {pool:?}: {:?}",
                work(&report)
            );
            assert_eq!(
                (pool.stats().unwrap().peak_reserved, report.live),
                (before.peak_reserved, live),
                "{pose:?} {pool:?}"
            );
        }
    }
}

#[test]
fn work_on_one_stream_costs_one_call_each_on_device_memory_and_on_the_default() {
    let Some(_) = nvcc_for_test() else { return };
    let [device, default] = ["device", ""].map(|memory| {
        let driver = StandIn::new(Pose::Cuda13);
        let cuda = builder(&driver).device(0).setting("PITCHSTONE_MEMORY", memory).build().unwrap();
        let kernel = cuda.capture(64, saxpy).unwrap();
        let (_idle, xs) = (cuda.stream().unwrap(), cuda.filled(100, 1.0f32).unwrap());
        kernel.call((2.0, &xs, &xs)).unwrap();
        driver.report();
        for _ in 0..50 {
            kernel.call((2.0, &xs, &xs)).unwrap();
        }
        driver.report()
    });
    let expected = [("cuLaunchKernel", 50), ("cuMemAllocFromPoolAsync", 50), ("cuMemFreeAsync", 50)];
    assert_eq!((work(&device), default.calls), (expected.into(), device.calls));
}

#[test]
fn only_pages_that_may_be_elsewhere_are_prefetched() {
    for pose in [Pose::Cuda13, Pose::Cuda12_4] {
        let driver = StandIn::new(pose);
        let cuda = open(&driver, 0);
        let pool = cuda.managed_pool(Location::Device(0)).unwrap();
        let is_prefetched = |bytes| {
            driver.report();
            let _vector = pool.vector::<u8>(bytes).unwrap();
            driver.report().count("Prefetch") == 1
        };
        assert_eq!([1000, 1000, 5000, 1000, 5000].map(is_prefetched), [true, false, true, false, false]);
        let vector = || pool.vector::<u8>(1000).unwrap();
        let causes: [&dyn Fn(); 5] = [
            &|| drop(vector().as_slice().unwrap()),
            &|| vector().slice(9..).unwrap().prefetch(Location::Host).unwrap(),
            &|| vector().advise(Advice::PreferredLocation(Location::Host)).unwrap(),
            &|| pool.trim(0).unwrap(),
            &|| [0, u64::MAX].into_iter().for_each(|bytes| pool.set_release_threshold(bytes).unwrap()),
        ];
        for (index, cause) in causes.into_iter().enumerate() {
            cause();
            assert_eq!([1000, 1000].map(is_prefetched), [true, false], "{pose:?}, cause {index}");
        }
    }
}

#[test]
fn a_growing_pool_seldom_asks_how_much_is_free() {
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = open(&driver, 0);
    let _live: Vec<_> = (0..100).map(|_| cuda.vector::<f32>(1000).unwrap()).collect();
    assert_eq!(driver.report().count("cuMemGetInfo"), 1);
}

#[test]
fn a_wide_fill_takes_a_call_for_each_word_of_its_pattern() {
    let driver = StandIn::new(Pose::Cuda13);
    let mut xs = open(&driver, 0).unfilled::<f64>((1 << 20) + 3).unwrap();
    for (len, value, copies) in [(1 << 20, 1.0, 0), (xs.len(), std::f64::consts::PI, 1)] {
        driver.report();
        xs.slice_mut(..len).unwrap().fill(value).unwrap();
        let report = driver.report();
        assert_eq!((report.count("Memset"), report.count("Memcpy")), (2, copies));
        assert!(xs.peek(..len).unwrap() == vec![value; len]);
    }
}

#[test]
fn setting_a_uniform_is_one_copy_and_no_wait() {
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = open(&driver, 0);
    let value = |round: usize| -> [f32; 16] { std::array::from_fn(|at| (16 * round + at) as f32) };
    let mut uniform = cuda.uniform(value(0)).unwrap();
    for round in 1..600 {
        driver.report();
        uniform.set(value(round)).unwrap();
        let calls = work(&driver.report());
        assert!(round == 1 || calls == [("cuMemcpyHtoDAsync_v2", 1)], "{round}: {calls:?}");
        if round % 100 == 0 {
            assert_eq!(uniform.get().unwrap(), value(round));
        }
    }
}

#[test]
fn nothing_empty_reaches_the_driver() {
    let Some(_) = nvcc_for_test() else { return };
    for pose in [Pose::TwoGpus, Pose::Cuda12_4] {
        let driver = StandIn::new(pose);
        let cuda = open(&driver, 0);
        let other = open(&driver, u32::from(pose == Pose::TwoGpus));
        let kernel = cuda.capture(64, saxpy).unwrap();
        for pool in pools(&cuda) {
            let (mut whole, mut far) = (pool.filled(4, 1.0f32).unwrap(), other.vector::<f32>(0).unwrap());
            driver.report();
            let (mut empty, copied) = (pool.vector::<f32>(0).unwrap(), pool.copy_in::<f32>(&[]).unwrap());
            let mut staging = cuda.host_vector::<f32>(0, Placement::default()).unwrap();
            empty.fill(1.0).unwrap();
            empty.copy_from(&[]).unwrap();
            empty.copy_from_async(&whole.slice(4..).unwrap()).unwrap();
            staging.copy_from_async(&copied).unwrap();
            far.copy_from_async(&copied).unwrap();
            whole.slice_mut(2..2).unwrap().fill(9.0).unwrap();
            if pool.kind() == PoolKind::Managed {
                for nothing in [empty.slice(..).unwrap(), whole.slice(1..1).unwrap()] {
                    nothing.prefetch(Location::Host).unwrap();
                    nothing.advise(Advice::ReadMostly).unwrap();
                    assert!(nothing.as_slice().unwrap().is_empty());
                }
            }
            kernel.launch((2.0, &copied, &copied), &mut empty).unwrap();
            assert_eq!(kernel.with_blocks(3).call((2.0, &empty, &copied)).unwrap().copy_out().unwrap(), []);
            assert_eq!(whole.peek(3..3).unwrap(), []);
            assert_eq!(pool.filled(5, [0u8; 0]).unwrap().copy_out().unwrap(), [[]; 5]);
            cuda.record(|| empty.fill(1.0)).unwrap().launch().unwrap();
            assert!(cuda.texture_1d::<f32>(&[], Sampler::new()).is_err());
            drop((empty, copied, staging));

            let report = driver.report();
            let parts = ["cuMem", "cuLaunch", "cuGraph", "cuArray"];
            assert!(
                parts.iter().all(|part| report.count(part) == 0),
                "{pose:?} {pool:?}: {:?}",
                work(&report)
            );
            assert_eq!(whole.copy_out().unwrap(), [1.0; 4]);
        }
    }
}

#[test]
fn the_algorithms_in_a_steady_state_only_queue_their_work() {
    let Some(_) = nvcc_for_test() else { return };
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = builder(&driver).device(0).memory(PoolKind::Device).build().unwrap();
    // The input is too long for the single-block sort, which needs no scratch memory.
    let (xs, mut out) = (cuda.filled(6000, 1u32).unwrap(), cuda.vector::<u32>(6000).unwrap());
    let (mut total, mut count) = (cuda.vector::<u32>(1).unwrap(), cuda.vector::<usize>(1).unwrap());
    let mut calls = |sorts: bool, limit: u32| {
        if sorts {
            sort_into(&xs, &mut out).unwrap();
        } else {
            sum_into(&xs, &mut total).unwrap();
            inclusive_sum_into(&xs, &mut out).unwrap();
            filter_with_into(&xs, limit, kernel_fn!(|x: u32, limit: u32| x < limit), &mut out, &mut count)
                .unwrap();
            histogram_into(&xs, &mut out).unwrap();
            transpose_into(&xs, 4, 1500, &mut out).unwrap();
        }
        let report = driver.report();
        let made = ["cuLaunchKernel", "cuModule", "Synchronize", "cuMemAlloc_v2", "cuMemAllocFromPoolAsync"];
        (made.map(|call| report.count(call)), cuda.pool().stats().unwrap().peak_reserved)
    };
    calls(false, 0);
    let (_, reserved) = calls(true, 0);
    for limit in 1..4 {
        assert_eq!(calls(false, limit), ([5, 0, 0, 0, 0], reserved));
        // The sort allocates its status words and spare keys from memory that the pool has already reserved.
        assert_eq!(calls(true, limit), ([5, 0, 0, 0, 2], reserved));
    }
}

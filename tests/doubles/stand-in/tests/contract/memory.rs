//! Allocations, pools, advice and arrays.

use pitchstone_stand_in::Received;

use super::*;

const MIB: u64 = 1 << 20;

#[test]
fn nothing_may_be_empty_misaligned_overlapping_or_too_long() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, memory) = (cuda.stream(), cuda.make("cuMemAllocManaged", &[16, 1]));
    cuda.refuses_to_make("cuMemAlloc_v2", &[0], "empty");
    cuda.refuses_to_make("cuMemAllocManaged", &[0, 1], "empty");
    cuda.refuses_to_make("cuMemAllocAsync", &[0, stream], "empty");
    cuda.refuses("cuMemsetD8Async", &[memory, 0, 0, stream], "empty");
    cuda.refuses("cuMemcpyDtoDAsync_v2", &[memory, memory + 8, 0, stream], "empty");
    cuda.refuses("cuMemAdvise_v2", &[memory, 0, 1, HOST], "empty");
    cuda.refuses("cuMemPrefetchAsync_v2", &[memory, 0, HOST, 0, stream], "empty");
    cuda.refuses("cuMemsetD32Async", &[memory + 2, 0, 1, stream], "not aligned");
    cuda.refuses("cuMemsetD32Async", &[memory + 4, 0, 4, stream], "pass the end");
    cuda.refuses("cuMemcpyDtoDAsync_v2", &[memory, memory + 4, 8, stream], "overlap");
    cuda.refuses("cuMemcpyHtoDAsync_v2", &[memory, cuda.allocate(4), 4, stream], "points to device memory");
    cuda.refuses("cuMemFreeHost", &[memory], "wrong call");
    cuda.refuses("cuMemFreeAsync", &[memory, stream], "freed in a stream");
    cuda.ok("cuMemsetD16Async", &[memory, 0x0102, 4, stream]);
    cuda.ok("cuMemcpyDtoDAsync_v2", &[memory + 8, memory, 8, stream]);
    assert_eq!(cuda.read(memory + 12, stream), 0x0102_0102);
}

#[test]
fn a_pools_properties_are_checked_and_recorded() {
    let cuda = Cuda::new(Pose::TwoGpus);
    let refuses = |props: [u64; 11], words| cuda.refuses_to_make("cuMemPoolCreate", &[at(&props)], words);
    refuses(props(MANAGED, location(4, 0)), "location type 4");
    refuses(props(PINNED, location(0, 0)), "location type 0");
    refuses(props(MANAGED, device(2)), "no device 2");
    refuses(props(MANAGED, node(2)), "no NUMA node 2");
    for (word, words) in [(3, "maxSize"), (10, "reserved")] {
        let mut props = props(MANAGED, HOST);
        props[word] = 1;
        refuses(props, words);
    }
    cuda.driver.report();
    let pool = cuda.pool(MANAGED, node(1));
    assert_eq!(cuda.driver.report().received, [Received::Pool { allocation_type: 2, location: (3, 1) }]);
    cuda.refuses("cuMemPoolSetAccess", &[pool, at(&[device(0), 3]), 1], "managed pool");

    let default = |location: u64| cuda.make("cuMemGetDefaultMemPool", &[at(&location), MANAGED]);
    assert!(default(node(0)) == default(node(0)) && default(node(0)) != default(node(1)));
    cuda.refuses("cuMemPoolDestroy", &[default(HOST)], "default pool");
}

#[test]
fn a_device_touches_only_memory_that_it_was_given_access_to() {
    let cuda = Cuda::new(Pose::TwoGpus);
    let (stream, pool) = (cuda.stream(), cuda.pool(PINNED, node(0)));
    let pinned = cuda.make("cuMemAllocFromPoolAsync", &[4, pool, stream]);
    cuda.refuses("cuMemsetD32Async", &[pinned, 7, 1, stream], "no access");
    cuda.ok("cuMemPoolSetAccess", &[pool, at(&[device(0), 3]), 1]);
    cuda.ok("cuMemsetD32Async", &[pinned, 7, 1, stream]);

    let (second, far) = (cuda.enter(1), cuda.allocate(4));
    cuda.refuses("cuEventRecord", &[cuda.make("cuEventCreate", &[0]), stream], "two contexts");
    let (first, near) = (cuda.enter(0), cuda.allocate(4));
    cuda.refuses("cuMemsetD32Async", &[far, 8, 1, stream], "no access");
    cuda.ok("cuCtxEnablePeerAccess", &[second, 0]);
    cuda.ok("cuMemsetD32Async", &[far, 8, 1, stream]);
    cuda.refuses("cuMemcpyPeerAsync", &[near, second, far, first, 4, stream], "device 1's context");
    cuda.ok("cuMemcpyPeerAsync", &[near, first, far, second, 4, stream]);
    assert_eq!(cuda.read(near, stream), 8);
}

#[test]
fn a_pool_keeps_what_its_threshold_allows() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, pool) = (cuda.stream(), cuda.pool(PINNED, device(0)));
    let statistics = || {
        [5, 6, 7, 8].map(|attribute| {
            let mut value = 0u64;
            cuda.ok("cuMemPoolGetAttribute", &[pool, attribute, at(&raw mut value)]);
            value / MIB
        })
    };
    let cycle = || {
        cuda.ok("cuMemFreeAsync", &[cuda.make("cuMemAllocFromPoolAsync", &[7 * MIB, pool, stream]), stream])
    };
    cuda.ok("cuMemPoolSetAttribute", &[pool, 4, at(&(4 * MIB))]);
    cycle();
    cuda.ok("cuMemPoolTrimTo", &[pool, 0]);
    assert_eq!(statistics(), [8, 8, 0, 7]);
    (0..5000).for_each(|_| cycle());
    assert_eq!(statistics(), [8, 8, 0, 7]);
    cuda.ok("cuStreamSynchronize", &[stream]);
    assert_eq!(statistics(), [4, 8, 0, 7]);
    cuda.ok("cuMemPoolTrimTo", &[pool, 0]);
    cuda.refuses("cuMemPoolSetAttribute", &[pool, 8, at(&1u64)], "only to 0");
    cuda.ok("cuMemPoolSetAttribute", &[pool, 8, at(&0u64)]);
    assert_eq!(statistics(), [0, 8, 0, 0]);
}

#[test]
fn running_out_of_memory_is_no_violation() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, pool) = (cuda.stream(), cuda.pool(PINNED, device(0)));
    let pooled = cuda.make("cuMemAllocFromPoolAsync", &[5 << 30, pool, stream]);
    cuda.ok("cuMemPoolDestroy", &[pool]);
    assert_eq!(cuda.make("cuMemGetInfo_v2", &[0]), 3 << 30);
    for bytes in [4 << 30, u64::MAX] {
        assert_eq!(cuda.try_make("cuMemAlloc_v2", &[bytes]), Err(2));
        assert_eq!(cuda.try_make("cuMemAllocAsync", &[bytes, stream]), Err(2));
    }
    cuda.ok("cuMemFreeAsync", &[pooled, stream]);
    cuda.allocate(8 << 30);
}

#[test]
fn advice_is_checked_and_recorded() {
    let cuda = Cuda::new(Pose::MixedGpus);
    let (stream, memory) = (cuda.stream(), cuda.make("cuMemAllocManaged", &[64, 1]));
    cuda.refuses("cuMemAdvise_v2", &[cuda.allocate(4), 4, 1, HOST], "not managed");
    cuda.refuses("cuMemAdvise_v2", &[memory, 64, 1, location(0, 0)], "location type 0");
    cuda.refuses("cuMemAdvise_v2", &[memory, 64, 5, node(0)], "location type 3");
    cuda.refuses("cuMemAdvise_v2", &[memory, 64, 3, device(1)], "concurrent");
    cuda.refuses("cuMemPrefetchAsync", &[memory, 64, 1, stream], "concurrent");
    cuda.driver.report();
    cuda.ok("cuMemAdvise", &[memory, 64, 3, u64::MAX]);
    cuda.ok("cuMemPrefetchAsync_v2", &[memory, 32, node(1), 0, stream]);
    let advice = Received::Advice { advice: 3, location: (2, 0), bytes: 64 };
    assert_eq!(cuda.driver.report().received, [advice, Received::Prefetch { location: (3, 1), bytes: 32 }]);
}

#[test]
fn arrays_hold_rows_and_outlive_their_views() {
    const U32: u64 = 3;
    let cuda = Cuda::new(Pose::Cuda13);
    let stream = cuda.stream();
    let shape = |channels: u64, flags| [3, 2, 0, U32 | channels << 32, flags];
    let resource = |array| -> [u64; 18] { std::array::from_fn(|word| if word == 1 { array } else { 0 }) };
    cuda.refuses_to_make("cuArray3DCreate_v2", &[at(&shape(3, 0))], "3 channels");
    let [plain, array] = [0, 2].map(|flags| cuda.make("cuArray3DCreate_v2", &[at(&shape(1, flags))]));
    cuda.refuses_to_make("cuSurfObjectCreate", &[at(&resource(plain))], "SURFACE_LDST");
    let linear_filter: [u32; 26] = std::array::from_fn(|word| u32::from(word == 3));
    cuda.refuses_to_make(
        "cuTexObjectCreate",
        &[at(&resource(array)), at(&linear_filter), 0],
        "cannot filter",
    );

    let (rows, mut column) = ([1u32, 2, 3, 4, 5, 6], [0u32; 2]);
    let upload = |height| [0, 0, 1, at(&rows), 0, 0, 12, 0, 0, 3, 0, 0, array, 0, 12, height];
    cuda.refuses("cuMemcpy2DAsync_v2", &[at(&upload(3)), stream], "edge of its array");
    cuda.ok("cuMemcpy2DAsync_v2", &[at(&upload(2)), stream]);
    cuda.refuses("cuArrayDestroy", &[array], "has not waited");
    let download = [4, 0, 3, 0, 0, array, 0, 0, 0, 1, at(&raw mut column), 0, 0, 4, 4, 2];
    cuda.ok("cuMemcpy2DAsync_v2", &[at(&download), stream]);
    cuda.ok("cuStreamSynchronize", &[stream]);
    assert_eq!(column, [2, 5]);

    let surface = cuda.make("cuSurfObjectCreate", &[at(&resource(array))]);
    cuda.refuses("cuArrayDestroy", &[array], "still refers");
    cuda.ok("cuSurfObjectDestroy", &[surface]);
    cuda.ok("cuArrayDestroy", &[array]);
}

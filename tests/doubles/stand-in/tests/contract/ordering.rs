//! The order of work among streams, events and the host.

use pitchstone_simulator::POISON;

use super::*;

#[test]
fn a_wait_runs_only_what_it_covers() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (writer, reader, memory) = (cuda.stream(), cuda.stream(), cuda.allocate(4));
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, writer]);
    assert_eq!(cuda.read(memory, reader), POISON);
    cuda.order(writer, reader);
    cuda.ok("cuMemsetD32Async", &[memory, 8, 1, writer]);
    assert_eq!(cuda.read(memory, reader), 7);
}

#[test]
fn waiting_for_a_context_runs_the_last_stream_first() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (first, second, memory) = (cuda.stream(), cuda.stream(), cuda.allocate(8));
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, first]);
    cuda.ok("cuMemcpyDtoDAsync_v2", &[memory + 4, memory, 4, second]);
    cuda.ok("cuCtxSynchronize", &[]);
    assert_eq!([cuda.read(memory, first), cuda.read(memory + 4, first)], [7, POISON]);
}

#[test]
fn only_blocking_streams_are_ordered_with_the_legacy_one() {
    let cuda = Cuda::new(Pose::Cuda13);
    let memory = cuda.allocate(4);
    cuda.ok("cuMemsetD32_v2", &[memory, 7, 1]);
    assert_eq!(cuda.read(memory, cuda.stream()), POISON);
    let blocking = cuda.make("cuStreamCreate", &[0]);
    assert_eq!(cuda.read(memory, blocking), 7);
    cuda.ok("cuMemsetD32Async", &[memory, 8, 1, blocking]);
    assert_eq!(cuda.read(memory, 0), 8);
}

#[test]
fn pool_memory_lives_between_its_allocation_and_its_free() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (home, other) = (cuda.stream(), cuda.stream());
    let memory = cuda.make("cuMemAllocAsync", &[4, home]);
    cuda.refuses("cuMemsetD32Async", &[memory, 7, 1, other], "ordered after its making");
    cuda.refuses("cuMemFreeAsync", &[memory, other], "not ordered after the making");
    cuda.order(home, other);
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, other]);
    cuda.refuses("cuMemFreeAsync", &[memory, home], "not ordered after the work");
    cuda.refuses("cuMemFree_v2", &[memory], "has not waited");

    // Order is transitive.
    let third = cuda.stream();
    cuda.order(other, third);
    cuda.order(third, home);
    cuda.ok("cuMemFreeAsync", &[memory, home]);
    cuda.refuses("cuMemsetD32Async", &[memory, 7, 1, home], "it was freed");
    cuda.refuses("cuMemFreeAsync", &[memory, home], "freed twice");
    cuda.ok("cuCtxSynchronize", &[]);
}

#[test]
fn a_host_write_before_a_stream_ordered_allocation_is_lost() {
    let cuda = Cuda::new(Pose::Cuda13);
    let stream = cuda.stream();
    let memory = cuda.make("cuMemAllocFromPoolAsync", &[4, cuda.pool(MANAGED, HOST), stream]);
    for expected in [POISON, 7] {
        // SAFETY: the stand-in's managed memory is mapped from the start.
        unsafe { std::ptr::with_exposed_provenance_mut::<u32>(memory as usize).write_volatile(7) };
        assert_eq!(cuda.read(memory, stream), expected);
    }
}

#[test]
fn a_destroyed_stream_still_has_its_work() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, memory) = (cuda.stream(), cuda.allocate(4));
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, stream]);
    cuda.ok("cuStreamDestroy_v2", &[stream]);
    cuda.refuses("cuStreamSynchronize", &[stream], "no live stream");
    cuda.refuses("cuMemFree_v2", &[memory], "has not waited");
    cuda.ok("cuCtxSynchronize", &[]);
    assert_eq!(cuda.read(memory, 0), 7);
    cuda.ok("cuMemFree_v2", &[memory]);
}

#[test]
fn polling_ends_and_only_finished_timed_events_have_a_time() {
    let cuda = Cuda::new(Pose::Cuda13);
    let stream = cuda.stream();
    let [start, end, untimed] = [0, 0, 2].map(|flags| cuda.make("cuEventCreate", &[flags]));
    cuda.ok("cuEventQuery", &[end]);
    cuda.refuses_to_make("cuEventElapsedTime_v2", &[start, end], "has not been recorded");
    for event in [start, untimed, end] {
        cuda.ok("cuEventRecord", &[event, stream]);
    }
    assert_eq!(cuda.try_make("cuEventElapsedTime_v2", &[start, end]), Err(NOT_READY));
    assert_eq!([cuda.call("cuEventQuery", &[end]), cuda.call("cuEventQuery", &[end])], [NOT_READY, 0]);
    assert!(f32::from_bits(cuda.make("cuEventElapsedTime_v2", &[start, end]) as u32) >= 0.0);
    cuda.refuses_to_make("cuEventElapsedTime_v2", &[start, untimed], "no timing");
}

#[test]
fn a_pageable_copy_is_in_flight_until_the_host_waits_but_a_pinned_one_really_is() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, memory) = (cuda.stream(), cuda.allocate(4));
    let mut word = 7u128;
    let host = (&raw mut word).cast::<u32>();
    for (pinned, expected) in [(false, 7), (true, 9)] {
        if pinned {
            cuda.ok("cuMemHostRegister_v2", &[at(host), 4, 0]);
        }
        cuda.ok("cuMemcpyHtoDAsync_v2", &[memory, at(host), 4, stream]);
        // SAFETY: `word` is live, and the stand-in runs nothing between calls.
        unsafe { host.write_volatile(host.read() + 1) };
        assert_eq!(cuda.driver.pageable_copy_in_flight(), !pinned);
        if pinned {
            cuda.refuses("cuMemHostUnregister", &[at(host)], "has not waited");
        }
        assert_eq!(cuda.read(memory, stream), expected);
        assert!(!cuda.driver.pageable_copy_in_flight());
    }
    cuda.ok("cuMemHostUnregister", &[at(host)]);
}

#[test]
fn a_host_function_runs_in_order_and_may_not_call_cuda() {
    extern "C" fn callback(cuda: &Cuda) {
        assert_eq!(cuda.call("cuCtxSynchronize", &[]), 800);
    }
    let cuda = Cuda::new(Pose::Cuda13);
    let stream = cuda.stream();
    cuda.ok("cuLaunchHostFunc", &[stream, callback as *const () as u64, at(&cuda)]);
    assert!(cuda.driver.violations().is_empty());
    cuda.ok("cuStreamSynchronize", &[stream]);
    assert_eq!(cuda.driver.violations(), ["cuCtxSynchronize: a host function may not call CUDA"]);
}

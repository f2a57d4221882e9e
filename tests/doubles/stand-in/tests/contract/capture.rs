//! Stream capture and graphs.

use pitchstone_simulator::POISON;

use super::*;

const GLOBAL: u64 = 0;
const THREAD_LOCAL: u64 = 1;
const RELAXED: u64 = 2;

/// The graph, or the error.
fn end(cuda: &Cuda, stream: u64) -> Result<u64, u32> {
    let mut graph = 0u64;
    Some(cuda.call("cuStreamEndCapture", &[stream, at(&raw mut graph)]))
        .filter(|&code| code != 0)
        .map_or(Ok(graph), Err)
}

#[test]
fn a_graph_runs_when_launched_and_needs_its_memory() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, fork, memory) = (cuda.stream(), cuda.stream(), cuda.allocate(8));
    cuda.ok("cuStreamBeginCapture_v2", &[stream, GLOBAL]);
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, stream]);
    cuda.order(stream, fork);
    cuda.ok("cuMemcpyDtoDAsync_v2", &[memory + 4, memory, 4, fork]);
    cuda.order(fork, stream);
    let executable = cuda.make("cuGraphInstantiateWithFlags", &[end(&cuda, stream).unwrap(), 0]);
    assert_eq!(cuda.read(memory + 4, fork), POISON);
    cuda.ok("cuGraphLaunch", &[executable, stream]);
    assert_eq!(cuda.read(memory + 4, stream), 7);
    cuda.ok("cuMemFree_v2", &[memory]);
    cuda.refuses("cuGraphLaunch", &[executable, stream], "has been freed");
}

#[test]
fn an_unsafe_call_invalidates_the_capture() {
    let cuda = Cuda::new(Pose::Cuda13);
    let (stream, pool, outside) =
        (cuda.stream(), cuda.pool(PINNED, device(0)), cuda.make("cuEventCreate", &[2]));
    let (memory, inside) = (cuda.make("cuMemAllocAsync", &[4, stream]), cuda.make("cuEventCreate", &[2]));
    cuda.ok("cuEventRecord", &[outside, stream]);
    let mut word = 0u64;
    let mistakes: [(&str, &[u64], u32); 8] = [
        ("cuMemAlloc_v2", &[at(&raw mut word), 4], 900),
        ("cuMemPoolTrimTo", &[pool, 0], 900),
        ("cuMemPoolGetAttribute", &[pool, 4, at(&raw mut word)], 900),
        ("cuStreamSynchronize", &[stream], 900),
        ("cuCtxSynchronize", &[], 900),
        ("cuMemFreeAsync", &[memory, stream], INVALID_VALUE),
        ("cuStreamWaitEvent", &[stream, outside, 0], 905),
        ("cuEventQuery", &[inside], 907),
    ];
    for (name, arguments, code) in mistakes {
        cuda.ok("cuStreamBeginCapture_v2", &[stream, THREAD_LOCAL]);
        cuda.ok("cuEventRecord", &[inside, stream]);
        assert_eq!((cuda.refuses(name, arguments, "captur"), end(&cuda, stream)), (code, Err(901)), "{name}");
    }

    cuda.refuses("cuStreamBeginCapture_v2", &[0, GLOBAL], "legacy");
    let fork = cuda.stream();
    cuda.ok("cuStreamBeginCapture_v2", &[stream, GLOBAL]);
    cuda.order(stream, fork);
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, fork]);
    assert_eq!((end(&cuda, fork), end(&cuda, stream)), (Err(903), Err(904)));
    assert_eq!(cuda.driver.violations().len(), 2);
}

#[test]
fn the_capture_mode_decides_which_threads_may_allocate() {
    let cuda = Cuda::new(Pose::Cuda13);
    let stream = cuda.stream();
    for (mode, allowed) in [(GLOBAL, [false, false]), (THREAD_LOCAL, [false, true]), (RELAXED, [true, true])]
    {
        cuda.ok("cuStreamBeginCapture_v2", &[stream, mode]);
        let allocates = || {
            cuda.enter(0);
            cuda.try_make("cuMemAlloc_v2", &[4]).is_ok()
        };
        assert_eq!(
            [allocates(), std::thread::scope(|scope| scope.spawn(allocates).join().unwrap())],
            allowed
        );
        assert_eq!(end(&cuda, stream).is_ok(), mode == RELAXED);
        assert_eq!(cuda.driver.violations().len() as u64, RELAXED - mode);
    }
}

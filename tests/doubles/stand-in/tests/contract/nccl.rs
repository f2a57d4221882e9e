//! The stand-in NCCL: when its work runs, and the misuses that NCCL's guide forbids.

use super::*;

const IN_PROGRESS: u32 = 7;
const UINT32: u64 = 3;
const SUM: u64 = 0;

#[derive(Clone, Copy)]
#[repr(C)]
struct Id([u8; 128]);

/// The start of an `ncclConfig_t` that does not block.
const CONFIG: [u32; 6] = [24, 0, 0xcafe_beef, 21400, 0, 0];

impl Cuda {
    fn id(&self) -> Id {
        let mut id = Id([0; _]);
        self.ok("ncclGetUniqueId", &[at(&raw mut id)]);
        id
    }

    /// Starts to join on the current device. Gives the result, and the communicator.
    fn join(&self, id: Id, rank: i32, size: i32, config: [u32; 6]) -> (u32, u64) {
        type Init = unsafe extern "C" fn(*mut u64, i32, Id, i32, *const u32) -> u32;
        let mut communicator = 0;
        // SAFETY: that is its type, and the pointers are valid.
        let code = unsafe {
            self.library.get::<Init>("ncclCommInitRankConfig").unwrap()(
                &mut communicator,
                size,
                id,
                rank,
                config.as_ptr(),
            )
        };
        (code, communicator)
    }

    /// Polls until its last call is no longer in progress, and gives its state.
    fn settle(&self, communicator: u64) -> u32 {
        let mut state = IN_PROGRESS;
        let mut poll = || (self.call("ncclCommGetAsyncError", &[communicator, at(&raw mut state)]), state);
        let (code, state) =
            (0..10).map(|_| poll()).find(|polled| *polled != (0, IN_PROGRESS)).expect("it is stuck");
        code.max(state)
    }

    /// A communicator, a stream and two words of memory for each of the first `N` devices. The last is left
    /// current.
    fn ranks<const N: usize>(&self) -> [(u64, u64, u64); N] {
        let id = self.id();
        let ranks = std::array::from_fn(|rank| {
            self.enter(rank as u64);
            let (stream, words) = (self.stream(), self.allocate(8));
            self.ok("cuMemsetD32Async", &[words, 1 + rank as u64, 2, stream]);
            (self.join(id, rank as i32, N as i32, CONFIG).1, stream, words)
        });
        assert!(ranks.iter().all(|rank| self.settle(rank.0) == 0));
        ranks
    }

    fn sum(&self, (communicator, stream, words): (u64, u64, u64), count: u64) -> u32 {
        assert_eq!(
            self.call("ncclAllReduce", &[words, words, count, UINT32, SUM, communicator, stream]),
            IN_PROGRESS
        );
        self.settle(communicator)
    }

    #[track_caller]
    fn has_seen(&self, words: &str) {
        let violations = self.driver.violations();
        assert!(!violations.is_empty() && violations.iter().all(|it| it.contains(words)), "{violations:?}");
    }

    fn abort(&self, communicators: &[u64]) {
        communicators.iter().for_each(|&communicator| self.ok("ncclCommAbort", &[communicator]));
    }
}

#[test]
fn a_call_is_on_its_stream_only_after_polling_and_waits_for_the_other_rank() {
    let cuda = Cuda::new(Pose::TwoGpus);
    let [first, (communicator, stream, words)] = cuda.ranks();
    let sum = [words, words, 2, UINT32, SUM, communicator, stream];
    assert_eq!(cuda.call("ncclAllReduce", &sum), IN_PROGRESS);
    assert_eq!(cuda.read(words, stream), 2);
    cuda.refuses("ncclAllReduce", &sum, "still in progress");
    assert_eq!(cuda.settle(communicator), 0);
    assert_eq!([(); 3].map(|()| cuda.call("cuStreamQuery", &[stream])), [NOT_READY; 3]);
    cuda.refuses("cuMemFree_v2", &[words], "has not waited");
    assert_eq!((cuda.sum(first, 2), cuda.read(words, stream)), (0, 3));

    // An abort ends a call that has no partner, and writes nothing.
    cuda.sum((communicator, stream, words), 2);
    cuda.abort(&[communicator, first.0]);
    assert_eq!(cuda.read(words, stream), 3);
    cuda.refuses("ncclAllReduce", &sum, "no live communicator");
}

#[test]
fn bad_arguments() {
    let cuda = Cuda::new(Pose::TwoGpus);
    let [(first, far_stream, far), (communicator, stream, words)] = cuda.ranks();
    let refuses = |name, arguments: &[u64], words| {
        cuda.refuses(name, &[arguments, &[communicator, stream]].concat(), words)
    };
    refuses("ncclAllReduce", &[words, words, 3, UINT32, SUM], "pass the end");
    refuses("ncclAllGather", &[words, words, 2, UINT32], "pass the end");
    refuses("ncclAllGather", &[words, words, 1, UINT32], "not in place");
    refuses("ncclReduceScatter", &[words, words, 1, UINT32, SUM], "not in place");
    refuses("ncclAllReduce", &[far, far, 1, UINT32, SUM], "no access");
    refuses("ncclAllReduce", &[words, words, 1, 99, SUM], "no type");
    refuses("ncclAllReduce", &[words, words, 1, UINT32, 99], "no reduction");
    refuses("ncclBroadcast", &[words, words, 1, UINT32, 2], "no rank 2");
    refuses("ncclSend", &[words + 1, 1, UINT32, 0], "misaligned");
    cuda.refuses("ncclRecv", &[words, 1, UINT32, 0, communicator, far_stream], "another device");
    cuda.refuses("ncclGroupEnd", &[], "no group");
    cuda.refuses("ncclCommDestroy", &[communicator], "finalized");
    cuda.join(cuda.id(), 0, 1, [0; 6]);
    cuda.has_seen("NCCL_CONFIG_INITIALIZER");
    cuda.join(Id([0; _]), 0, 1, CONFIG);
    cuda.has_seen("ncclGetUniqueId");
    cuda.abort(&[first, communicator]);
}

#[test]
fn calls_that_differ_between_ranks_and_two_ranks_on_one_gpu() {
    let cuda = Cuda::new(Pose::TwoGpus);
    let [first, second] = cuda.ranks();
    assert_eq!([cuda.sum(first, 1), cuda.sum(second, 2)], [0, 0]);
    for stream in [first.1, first.1, second.1, second.1] {
        assert_eq!(cuda.call("cuStreamQuery", &[stream]), NOT_READY);
    }
    cuda.abort(&[first.0, second.0]);
    cuda.has_seen("calls differ");

    let id = cuda.id();
    let on_one_gpu = [0, 1].map(|rank| cuda.join(id, rank, 2, CONFIG).1);
    assert_ne!(cuda.settle(on_one_gpu[0]), 0);
    cuda.has_seen("same GPU");
    cuda.abort(&on_one_gpu);
}

#[test]
fn one_thread_for_a_communicator_and_one_order_for_a_device() {
    let cuda = Cuda::new(Pose::TwoGpus);
    let ([peer, stuck], [other_peer, other]) = (cuda.ranks(), cuda.ranks());
    cuda.ok("ncclGroupStart", &[]);
    cuda.ok("ncclSend", &[stuck.2, 1, UINT32, 0, stuck.0, stuck.1]);
    std::thread::scope(|scope| {
        drop(scope.spawn(|| cuda.refuses("ncclCommAbort", &[stuck.0], "another thread")))
    });
    assert_eq!((cuda.call("ncclGroupEnd", &[]), cuda.settle(stuck.0)), (IN_PROGRESS, 0));

    assert_ne!(cuda.sum(other, 1), 0);
    cuda.has_seen("in no order");
    cuda.order(stuck.1, other.1);
    assert_eq!(cuda.sum(other, 1), 0);
    cuda.abort(&[peer.0, stuck.0, other_peer.0, other.0]);
}

#[test]
fn a_communicator_outlives_its_graphs() {
    let cuda = Cuda::new(Pose::Cuda13);
    let [rank @ (communicator, stream, _)] = cuda.ranks();
    let mut graph = 0u64;
    cuda.ok("cuStreamBeginCapture_v2", &[stream, 1]);
    cuda.sum(rank, 1);
    cuda.ok("cuStreamEndCapture", &[stream, at(&raw mut graph)]);
    assert_eq!((cuda.call("ncclCommFinalize", &[communicator]), cuda.settle(communicator)), (IN_PROGRESS, 0));
    cuda.refuses("ncclCommDestroy", &[communicator], "a graph");
    cuda.ok("cuGraphDestroy", &[graph]);
    assert!(cuda.driver.report().live.contains(&"communicator"));
    cuda.ok("ncclCommDestroy", &[communicator]);
    assert!(!cuda.driver.report().live.contains(&"communicator"));
}

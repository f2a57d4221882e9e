//! Tests of sharing memory and streams with cudarc. They check that its work and Pitchstone's are ordered in
//! both directions, on each kind of stream.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DeviceRepr};
use pitchstone::algorithms;
use pitchstone::interop::{self, Foreign, raw};

use crate::*;

type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;
type Theirs = Arc<CudaStream>;

/// Runs `test` in a fresh cudarc context, and checks that it neither misuses the driver nor leaks a resource.
fn alone(test: impl FnOnce(&Arc<CudaContext>, &StandIn) -> Outcome) {
    let Some(_) = nvcc_for_test() else { return };
    let mut driver = cudarcs_driver();
    driver.restart();
    let context = CudaContext::new(0).unwrap();
    let outcome = test(&context, &driver).map_err(|error| error.to_string());
    assert_eq!(driver.violations(), [""; 0]);
    outcome.unwrap();
    context.check_err().unwrap();
    assert_eq!(Arc::strong_count(&context), 1);
    drop(context);
    assert_eq!(driver.report().live, [""; 0]);
}

fn separate(driver: &StandIn) -> Result<Cuda> {
    builder().driver(driver.path()).device(0).build()
}

/// Runs `test` with each kind of cudarc stream, twice: with a `Cuda` that shares the stream, and with a
/// separate one.
fn each_way(test: impl Fn(&Cuda, &Theirs) -> Outcome) {
    for kind in ["legacy", "created", "untracked", "per-thread"] {
        for is_shared in [false, true] {
            println!("cudarc's stream is {kind}; shared: {is_shared}");
            alone(|context, driver| {
                if kind == "untracked" {
                    // SAFETY: cudarc has only one stream.
                    unsafe { context.disable_event_tracking() };
                }
                let stream = match kind {
                    "legacy" => context.default_stream(),
                    "per-thread" => context.per_thread_stream(),
                    _ => context.new_stream()?,
                };
                test(&if is_shared { builder().cudarc(&stream).build()? } else { separate(driver)? }, &stream)
            });
        }
    }
}

/// Returns a slice that will hold `data` once a copy that is still queued on `stream` has run.
fn pending<T: cudarc::driver::DeviceRepr>(stream: &Theirs, data: &[T]) -> CudaSlice<T> {
    stream.clone_dtod(&stream.clone_htod(data).unwrap()).unwrap()
}

#[test]
fn a_launch_comes_between_cudarcs_earlier_and_later_work() {
    each_way(|cuda, stream| {
        let kernel = cuda.capture(64, saxpy)?;
        let (mut xs, ys) = (pending(stream, &[1.0f32, 2.0, 3.0]), cuda.filled(3, 10.0f32)?);
        let mut out = pending(stream, &[5.0f32; 3]);
        let before = stream.clone_dtod(&out)?;
        launch!(out <== kernel <> 2.0 <> xs <> ys)?;
        stream.memset_zeros(&mut xs)?;
        assert_eq!(stream.clone_dtoh(&out)?, [12.0, 14.0, 16.0]);
        assert_eq!(stream.clone_dtoh(&before)?, [5.0; 3]);
        Ok(())
    });
}

#[test]
fn cudarc_frees_a_slice_only_after_our_launch() {
    each_way(|cuda, stream| {
        let (kernel, xs) = (cuda.capture(64, saxpy)?, pending(stream, &[1.0f32, 2.0]));
        let mut unread = stream.alloc_zeros::<f32>(2)?;
        let out = kernel.call((3.0, &xs, &xs))?;
        launch!(unread <== kernel <> 1.0 <> out <> xs)?;
        drop((xs, unread));
        stream.synchronize()?;
        assert_eq!(out.copy_out()?, [4.0, 8.0]);
        Ok(())
    });
}

#[test]
fn cudarc_reads_and_writes_a_lent_vector_in_order() {
    each_way(|cuda, stream| {
        let (kernel, ones) = (cuda.capture(64, saxpy)?, cuda.filled(4, 1.0f32)?);
        let mut xs = kernel.call((2.0, &ones, &ones))?;
        let threes = interop::lend(&xs, stream, |xs| stream.clone_dtod(xs))??;
        xs.fill(7.0)?;
        let source = pending(stream, &[8.0f32, 9.0]);
        interop::lend_mut(&mut xs.slice_mut(1..3)?, stream, |mut part| {
            stream.memcpy_dtod(&source, &mut part)
        })??;
        assert_eq!(xs.copy_out()?, [7.0, 8.0, 9.0, 7.0]);
        assert_eq!(stream.clone_dtoh(&threes)?, [3.0; 4]);
        Ok(())
    });
}

#[test]
fn we_free_a_vector_only_after_cudarcs_work() {
    each_way(|cuda, stream| {
        let (xs, mut ys) = (cuda.filled(3, 4u32)?, cuda.vector::<u32>(3)?);
        let copy = interop::lend(&xs, stream, |xs| stream.clone_dtod(xs))??;
        interop::lend_mut(&mut ys, stream, |mut ys| stream.memcpy_dtod(&copy, &mut ys))??;
        drop((xs, ys));
        cuda.sync()?;
        assert_eq!(stream.clone_dtoh(&copy)?, [4; 3]);
        Ok(())
    });
}

#[test]
fn the_order_survives_a_closure_that_fails_or_unwinds() {
    each_way(|cuda, stream| {
        let (mut theirs, mut ours) = (pending(stream, &[1u32, 2]), cuda.vector::<u32>(2)?);
        let unwind = || std::panic::resume_unwind(Box::new(()));
        let borrow =
            || interop::borrow_mut(cuda, theirs.as_view_mut(), |mut slice| slice.fill(5).map(|()| unwind()));
        assert!(catch_unwind(AssertUnwindSafe(borrow)).is_err());
        let failed = interop::borrow_mut(cuda, theirs.slice_mut(1..), |mut slice| {
            slice.fill(6)?;
            slice.peek(..9)
        });
        assert_error(failed, ErrorKind::InvalidInput, &["past the end"]);
        let lend = || {
            interop::lend_mut(&mut ours, stream, |mut view| {
                stream.memcpy_dtod(&theirs, &mut view).map(|()| unwind())
            })
        };
        assert!(catch_unwind(AssertUnwindSafe(lend)).is_err());
        assert_eq!(ours.copy_out()?, [5, 6]);
        Ok(())
    });
}

#[test]
fn views_algorithms_and_our_other_streams_take_cudarcs_memory() {
    each_way(|cuda, stream| {
        let mut keys = pending(stream, &[9u32, 4, 7, 1, 0]);
        let (first, second) = (cuda.stream()?, cuda.stream()?);
        let mut copy = cuda.vector::<u32>(4)?;
        interop::borrow_mut(cuda, keys.slice_mut(..4), |mut keys| {
            first.run(|| algorithms::sort(&mut keys))?;
            second.run(|| copy.copy_from_async(&keys))
        })?;
        let add =
            cuda.capture(32, kernel_fn!(|to: Mutable<u32>, xs: Pull<u32>| to.update(|i, x| x + xs[i])))?;
        let (mut low, high) = keys.split_at_mut(2);
        first.run(|| exec!(add <:> low <> high.slice(..2)))?;
        assert_eq!(stream.clone_dtoh(&keys)?, [8, 13, 7, 9, 0]);
        assert_eq!(interop::borrow(cuda, keys.as_view(), |keys| algorithms::sum(&keys))?, 37);
        drop(keys);
        assert_eq!(copy.copy_out()?, [1, 4, 7, 9]);
        Ok(())
    });
}

#[test]
fn work_on_cudarcs_other_streams_is_ordered_by_its_events() {
    alone(|context, driver| {
        let (cuda, home, other) = (separate(driver)?, context.new_stream()?, context.new_stream()?);
        let kernel = cuda.capture(64, saxpy)?;
        let (mut xs, mut out) = (home.alloc_zeros::<f32>(2)?, home.alloc_zeros::<f32>(2)?);
        other.memcpy_dtod(&pending(&other, &[1.0f32, 2.0]), &mut xs)?;
        let before = other.clone_dtod(&out)?;
        launch!(out <== kernel <> 2.0 <> xs <> xs)?;
        other.memset_zeros(&mut xs)?;
        other.synchronize()?;
        assert_eq!((other.clone_dtoh(&out)?, other.clone_dtoh(&before)?), (vec![3.0, 6.0], vec![0.0; 2]));

        let mut ours = cuda.filled(2, 4.0f32)?;
        let fours = interop::lend(&ours, &home, |ours| other.clone_dtod(ours))??;
        ours.fill(5.0)?;
        interop::lend_mut(&mut ours.slice_mut(1..)?, &home, |mut last| other.memset_zeros(&mut last))??;
        assert_eq!((ours.copy_out()?, other.clone_dtoh(&fours)?), (vec![5.0, 0.0], vec![4.0; 2]));
        Ok(())
    });
}

#[test]
fn a_foreign_kernel_takes_cudarcs_slices() {
    each_way(|cuda, stream| {
        type Saxpy = fn(f32, Pull<f32>, Pull<f32>) -> *mut f32;
        // SAFETY: `Saxpy` is the kernel's signature, and `out` is as long as the inputs.
        let kernel = unsafe { Foreign::ptx(foreign::RUST_PTX).load::<Saxpy>(cuda, "saxpy")? };
        let (xs, mut out) = (pending(stream, &[1.0f32, 2.0]), stream.alloc_zeros::<f32>(2)?);
        launch!(out <== kernel <> 4.0 <> xs <> xs)?;
        drop(xs);
        assert_eq!(stream.clone_dtoh(&out)?, [5.0, 10.0]);
        Ok(())
    });
}

#[test]
fn nothing_is_copied_or_waited_for_and_a_shared_stream_needs_no_event() {
    for (is_shared, events) in [(true, 0), (false, 6)] {
        alone(|context, driver| {
            let stream = context.default_stream();
            let cuda = if is_shared { builder().cudarc(&stream).build()? } else { separate(driver)? };
            assert_eq!(raw::context(&cuda)?, context.cu_ctx().cast());
            assert_eq!(raw::stream(&cuda.default_stream())? == stream.cu_stream().cast(), is_shared);
            let (kernel, ys) = (cuda.capture(64, saxpy)?, cuda.filled(2, 1.0f32)?);
            let (xs, mut out) = (pending(&stream, &[1.0f32, 2.0]), stream.alloc_zeros::<f32>(2)?);
            driver.report();
            launch!(out <== kernel <> 2.0 <> xs <> ys)?;
            interop::lend(&ys, &stream, |_| ())?;
            let report = driver.report();
            let counts =
                ["Launch", "Memcpy", "Alloc", "Synchronize", "WaitEvent"].map(|call| report.count(call));
            // Each of the three shared buffers makes the two streams wait for each other once in each
            // direction.
            assert_eq!(counts, [1, 0, 0, 0, events]);
            Ok(())
        });
    }
}

#[test]
fn a_panic_is_returned_before_cudarc_can_read_its_results() {
    each_way(|cuda, stream| {
        let (kernel, table) = (cuda.capture(64, gather)?, pending(stream, &[1.0f32, 2.0, 3.0]));
        let (bad, mut out) = (pending(stream, &[0u32, 7]), stream.alloc_zeros::<f32>(2)?);
        let said = [BAD_INDEX, &gather_line()];
        assert_error(launch!(out <== kernel <> table <> bad), ErrorKind::Panic, &said);
        cuda.sync()?;

        let (mut spoilt, then) = (kernel.call((&table, &bad))?, cuda.capture(64, saxpy)?);
        assert_error(launch!(out <== then <> 1.0 <> spoilt <> spoilt), ErrorKind::Panic, &said);
        assert_error(interop::lend(&spoilt, stream, |_| panic!("it was lent")), ErrorKind::Panic, &said);
        assert_error(
            interop::lend_mut(&mut spoilt, stream, |_| panic!("it was lent")),
            ErrorKind::Panic,
            &said,
        );
        let copied = interop::borrow_mut(cuda, out.as_view_mut(), |mut out| out.copy_from_async(&spoilt));
        assert_error(copied, ErrorKind::Panic, &said);

        launch!(out <== kernel <> table <> pending(stream, &[2u32, 0]))?;
        assert_eq!(stream.clone_dtoh(&out)?, [3.0, 1.0]);
        Ok(())
    });
}

#[test]
fn a_shared_stream_may_go_while_its_work_is_queued() {
    alone(|context, driver| {
        let cuda = separate(driver)?;
        let (kernel, mut xs) = (cuda.capture(64, saxpy)?, cuda.filled(2, 1.0f32)?);
        // Each shared stream reuses the slot of an earlier one, whose work has not run yet.
        for _ in 0..20 {
            let (theirs, ones) = (context.default_stream().fork()?, cuda.filled(2, 1.0f32)?);
            let shared = interop::share_stream(&cuda, &theirs)?;
            assert_eq!(raw::stream(&shared)?, theirs.cu_stream().cast());
            xs = shared.run(|| kernel.call((1.0, &xs, &ones)))?;
            drop(shared);
            assert_eq!(Arc::strong_count(&theirs), 1);
        }
        assert_eq!(xs.copy_out()?, [21.0; 2]);
        Ok(())
    });
}

#[test]
fn a_shared_stream_follows_the_stream_whose_place_it_takes() {
    alone(|context, driver| {
        let (cuda, theirs) = (separate(driver)?, context.new_stream()?);
        // Drop enough busy streams that their slots are reused.
        let mut sevens =
            (0..40).map(|_| cuda.stream()?.run(|| cuda.filled(1, 7u8))).collect::<Result<Vec<_>>>()?;
        let shared = interop::share_stream(&cuda, &theirs)?;
        shared.run(|| sevens.iter_mut().try_for_each(|seven| seven.fill(8)))?;
        shared.sync()?;
        assert!(sevens.iter().all(|eight| eight.copy_out().unwrap() == [8]));
        Ok(())
    });
}

#[test]
fn a_shared_stream_is_not_destroyed_under_another_threads_wait() {
    alone(|context, driver| {
        let (cuda, is_done) = (separate(driver)?, AtomicBool::new(false));
        let mut xs = cuda.vector::<u32>(1)?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    cuda.sync().unwrap();
                }
            });
            let outcome = (1..=300).try_for_each(|round| -> Outcome {
                Ok(interop::share_stream(&cuda, &context.new_stream()?)?.run(|| xs.fill(round))?)
            });
            is_done.store(true, Relaxed);
            outcome
        })?;
        assert_eq!(xs.copy_out()?, [300]);
        Ok(())
    });
}

#[test]
fn a_graph_neither_keeps_borrowed_memory_nor_runs_during_a_loan() {
    each_way(|cuda, stream| {
        let (kernel, mut ours) = (cuda.capture(64, saxpy)?, cuda.filled(2, 1.0f32)?);
        let theirs = pending(stream, &[1.0f32, 2.0]);
        let recorded = cuda.record(|| launch!(ours <== kernel <> 1.0 <> theirs <> theirs));
        assert_error(recorded, ErrorKind::InvalidInput, &["argument 2", "cannot be recorded"]);
        let recorded =
            interop::borrow(cuda, theirs.as_view(), |it| cuda.record(|| ours.copy_from_async(&it)));
        assert_error(recorded, ErrorKind::InvalidInput, &["borrowed memory"]);
        let recorded = cuda.record(|| interop::lend(&ours, stream, |_| ()));
        assert_error(recorded, ErrorKind::InvalidInput, &["cannot be recorded"]);

        let graph = cuda.record(|| ours.fill(3.0))?;
        assert_error(
            interop::lend(&ours, stream, |_| graph.launch())?,
            ErrorKind::InUse,
            &["another library"],
        );
        graph.launch()?;
        assert_eq!(interop::lend(&ours, stream, |ours| stream.clone_dtoh(ours))??, [3.0; 2]);
        Ok(())
    });
}

#[test]
fn our_work_stays_out_of_cudarcs_graphs() {
    alone(|context, driver| {
        let stream = context.new_stream()?;
        let (shared, apart) = (builder().cudarc(&stream).build()?, separate(driver)?);
        let (kernel, theirs) = (apart.capture(64, saxpy)?, pending(&stream, &[1.0f32]));
        let (mut on_it, mut beside, other) =
            (shared.filled(1, 1u8)?, apart.vector::<f32>(1)?, shared.stream()?);
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        for refused in [
            on_it.fill(2),
            other.run(|| on_it.fill(2)),
            shared.sync(),
            launch!(beside <== kernel <> 1.0 <> theirs <> theirs),
            interop::lend(&beside, &stream, |_| ()),
            interop::share_stream(&apart, &stream).map(drop),
        ] {
            assert_error(refused, ErrorKind::InvalidInput, &["capturing"]);
        }
        stream.end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
        assert_eq!(on_it.copy_out()?, [1]);
        Ok(())
    });
}

#[test]
fn what_cannot_be_shared_is_refused() {
    alone(|context, driver| {
        let (stream, far) = (context.default_stream(), CudaContext::new(1)?.new_stream()?);
        let (cuda, here, there) = (separate(driver)?, pending(&stream, &[1.0f32]), pending(&far, &[1.0f32]));
        let (kernel, mut ours) = (cuda.capture(64, saxpy)?, cuda.vector::<f32>(1)?);
        let invalid = ErrorKind::InvalidInput;
        assert_error(launch!(ours <== kernel <> 1.0 <> here <> there), invalid, &["argument 3", "device 1"]);
        assert_error(interop::lend(&ours, &far, |_| ()), invalid, &["device 1", "from_cudarc"]);
        assert_error(interop::share_stream(&cuda, &far), invalid, &["device 1"]);
        assert_eq!(builder().cudarc(&far).build()?.properties().ordinal, 1);
        assert_error(interop::share_stream(&cuda, &context.per_thread_stream()), invalid, &["per-thread"]);

        // cudarc frees on stream 0 of whichever context is current.
        drop((there, far));
        context.bind_to_thread()?;
        let mut long = stream.alloc_zeros::<f32>(2)?;
        assert_error(
            launch!(long <== kernel <> 1.0 <> here <> here),
            invalid,
            &["has 2 elements, but must have 1"],
        );
        assert_error(
            interop::borrow(&cuda, here.as_view(), |it| it.as_slice().map(drop)),
            invalid,
            &["device memory"],
        );
        assert_error(
            interop::lend(&cuda.vector::<bool>(1)?, &stream, |_| ()),
            ErrorKind::Unsupported,
            &["`bool`"],
        );

        let stranger = own_driver(Pose::Cuda13);
        assert_error(
            interop::share_stream(&separate(&stranger)?, &stream),
            invalid,
            &["another CUDA driver"],
        );
        let simulator = Cuda::simulator()?;
        assert_error(
            interop::borrow(&simulator, here.as_view(), |_| Ok(())),
            ErrorKind::Unsupported,
            &["simulator"],
        );
        assert_error(raw::context(&simulator), ErrorKind::Unsupported, &["simulator"]);
        Ok(())
    });
}

#[test]
fn enums_are_not_shared_and_cudarc_gets_no_unchecked_char() {
    /// A type that takes 4 bytes on the host, but 8 on the device.
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Hidden(Option<char>);
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Letter(char);
    // SAFETY: no `Hidden` is ever copied back from the device by cudarc.
    unsafe impl DeviceRepr for Hidden {}
    // SAFETY: no `Letter` is ever copied back from the device by cudarc.
    unsafe impl DeviceRepr for Letter {}

    alone(|context, driver| {
        let (cuda, stream, unsupported) =
            (separate(driver)?, context.default_stream(), ErrorKind::Unsupported);
        let (hidden, mut letters) = (stream.clone_htod(&[Hidden(None)])?, stream.clone_htod(&[Letter('a')])?);
        let reveal = kernel_fn!(|xs: Pull<Hidden>| xs.map(|x| Letter(x.0.unwrap_or('?'))).push());
        let (reveal, ours, mut out) = (cuda.capture(32, reveal)?, cuda.vector::<Hidden>(1)?, cuda.vector(1)?);
        assert_error(launch!(out <== reveal <> hidden), unsupported, &["argument 1", "holds an enum"]);
        assert_error(launch!(letters <== reveal <> ours), unsupported, &["output 1", "`char`"]);
        assert_error(interop::borrow(&cuda, hidden.as_view(), |_| Ok(())), unsupported, &["holds an enum"]);
        assert_error(interop::lend(&out, &stream, |_| ()), unsupported, &["`char`"]);
        // SAFETY: the address is not used.
        assert_error(
            unsafe { raw::lend(&ours, std::ptr::null_mut(), drop) },
            unsupported,
            &["holds an enum"],
        );
        assert_eq!(interop::borrow(&cuda, letters.as_view(), |it| it.copy_out())?[0].0, 'a');
        // SAFETY: the load fails, so nothing is launched.
        let foreign = unsafe { Foreign::ptx("").load::<fn(Pull<Hidden>)>(&cuda, "any") };
        assert_error(foreign, ErrorKind::InvalidInput, &["no layout that other code can rely on"]);
        Ok(())
    });
}

#[test]
fn where_an_event_fails_the_host_waits_instead() {
    alone(|context, driver| {
        let (cuda, stream) = (separate(driver)?, context.default_stream());
        let (mut theirs, mut ours) = (pending(&stream, &[1u32, 2]), cuda.vector::<u32>(2)?);
        let sabotage = || driver.fail(Failure { call: Some("cuStreamWaitEvent"), skip: 0, code: 999 });
        interop::borrow_mut(&cuda, theirs.as_view_mut(), |mut slice| slice.fill(5).map(|()| sabotage()))?;
        assert_eq!(driver.report().failed, Some("cuStreamWaitEvent"));
        interop::lend_mut(&mut ours, &stream, |mut view| {
            stream.memcpy_dtod(&theirs, &mut view).map(|()| sabotage())
        })??;
        assert_eq!(driver.report().failed, Some("cuStreamWaitEvent"));
        assert_eq!(ours.copy_out()?, [5, 5]);

        let shared = interop::share_stream(&cuda, &context.new_stream()?)?;
        shared.run(|| ours.fill(6)).map(|()| sabotage())?;
        drop(shared);
        assert_eq!(driver.report().failed, Some("cuStreamWaitEvent"));
        assert_eq!(ours.copy_out()?, [6, 6]);
        Ok(())
    });
}

#[test]
fn raw_handles_are_ordered_in_the_same_way() {
    use cudarc::driver::result::{free_async, malloc_async, memcpy_dtod_async, memset_d8_async, stream};
    alone(|_, driver| {
        let cuda = separate(driver)?;
        let theirs = stream::create(stream::StreamKind::NonBlocking)?;
        let (mut ours, handle) = (cuda.filled(4, 2u8)?, theirs.cast());
        // SAFETY: the stream and the 4 bytes are live until the end, and all work that is not Pitchstone's is
        // on that stream.
        unsafe {
            let address = malloc_async(theirs, 4)?;
            memset_d8_async(address, 9, 4, theirs)?;
            raw::lend(&ours.slice(..2)?, handle, |from| memcpy_dtod_async(address, from, 2, theirs))??;
            raw::borrow_mut(&cuda, address + 1, 2, handle, |mut middle| middle.fill(5u8))?;
            raw::lend_mut(&mut ours, handle, |to| memcpy_dtod_async(to, address, 4, theirs))??;
            let mut copy = cuda.vector::<u8>(4)?;
            raw::borrow(&cuda, address, 4, handle, |all| copy.copy_from_async(&all))?;
            for (wrong, len) in [(0, 1), (address + 1, 1)] {
                let refused = raw::borrow::<u16, ()>(&cuda, wrong, len, handle, |_| panic!("it was lent"));
                assert_error(refused, ErrorKind::InvalidInput, &["not aligned for `u16`"]);
            }
            free_async(address, theirs)?;
            raw::share_stream(&cuda, handle)?.run(|| ours.slice_mut(..1)?.fill(1))?;
            stream::destroy(theirs)?;
            assert_eq!((ours.copy_out()?, copy.copy_out()?), (vec![1, 5, 5, 9], vec![2, 5, 5, 9]));
        }
        Ok(())
    });
}

//! cudarc's safe API, as an independent client, runs on the stand-in with no violation.

#![cfg(target_os = "linux")]

use cudarc::driver::sys::{CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use pitchstone_stand_in::{Pose, StandIn};

/// `xs[i] *= 2` in one block.
const DOUBLE: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry twice(.param .u64 xs)
{
    .reg .b32 %r<4>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd1, [xs];
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd2, %r1, 4;
    add.s64 %rd3, %rd1, %rd2;
    ld.global.u32 %r2, [%rd3];
    add.s32 %r3, %r2, %r2;
    st.global.u32 [%rd3], %r3;
    ret;
}";

fn program() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    assert!(context.name()?.contains("simulator"));
    let function = context.load_module(Ptx::from_src(DOUBLE))?.load_function("twice")?;
    let double = |stream: &CudaStream, xs: &mut CudaSlice<u32>| {
        let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (3, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the kernel takes one pointer, to as many words as there are threads.
        unsafe { stream.launch_builder(&function).arg(xs).launch(shape) }
    };

    let (legacy, other) = (context.default_stream(), context.new_stream()?);
    let start = other.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?;
    let mut xs = legacy.clone_htod(&[1u32, 2, 3])?;
    double(&legacy, &mut xs)?;
    double(&other, &mut xs)?;
    assert_eq!(legacy.clone_dtoh(&xs)?, [4, 8, 12]);
    assert!(start.elapsed_ms(&other.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?)? >= 0.0);

    // SAFETY: it is written before it is read.
    let mut pinned = unsafe { context.alloc_pinned::<u32>(3) }?;
    other.memcpy_dtoh(&xs, &mut pinned)?;
    assert_eq!(pinned.as_slice()?, [4, 8, 12]);
    // SAFETY: as above.
    let mut unified = unsafe { context.alloc_unified::<u32>(3, true) }?;
    other.memcpy_dtod(&xs, &mut unified)?;
    assert_eq!(unified.as_slice()?, [4, 8, 12]);

    // Not the default stream: cudarc would queue the copy with the source's context current, so on the other
    // GPU.
    let far = CudaContext::new(1)?.new_stream()?;
    assert_eq!(far.clone_dtoh(&far.clone_dtod(&xs)?)?, [4, 8, 12]);

    // SAFETY: from here on there is one stream.
    unsafe { context.disable_event_tracking() };
    let mut ys = other.clone_htod(&[1u32, 2, 3])?;
    other.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    double(&other, &mut ys)?;
    let graph = other
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?
        .unwrap();
    graph.launch()?;
    graph.launch()?;
    assert_eq!(other.clone_dtoh(&ys)?, [4, 8, 12]);
    context.synchronize()
}

/// cudarc picks one library for the whole process, so this file has one test.
#[test]
fn cudarc_finds_it_by_its_name_and_runs_a_program() {
    let driver = StandIn::for_cudarc(Pose::TwoGpus);
    program().unwrap_or_else(|error| panic!("{error}: {:?}", driver.violations()));
    assert_eq!(driver.report().live, [""; 0]);
}

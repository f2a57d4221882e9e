//! Entry points for graphs, which the stand-in can create only by stream capture.

use crate::capture::{GLOBAL, RELAXED};
use crate::driver::Handle;
use crate::entry::{self, Out, exports};
use crate::order::Clock;
use crate::status::require;
use crate::work::Step;

pub struct Executable {
    steps: Vec<Step>,
    /// The end of the graph's last launch. The next launch is ordered after it.
    last: Clock,
}

exports!(
    fn cuStreamBeginCapture_v2(driver: Context, stream: Handle, mode: u32) {
        let stream = driver.stream(stream)?;
        driver.begin_capture(stream, mode)
    }

    fn cuStreamEndCapture(driver: Context, stream: Handle, out: Out<Handle>) {
        let stream = driver.stream(stream)?;
        out.set(0)?;
        let steps = driver.end_capture(stream)?;
        out.set(driver.graphs.add(None, steps))
    }

    fn cuStreamIsCapturing(driver: Context, stream: Handle, out: Out<u32>) {
        let stream = driver.stream(stream)?;
        out.set(
            driver.streams[&stream]
                .capture
                .map_or(0, |capture| 1 + u32::from(driver.captures[&capture].invalid)),
        )
    }

    fn cuThreadExchangeStreamCaptureMode(driver: Init, mode: Out<u32>) {
        let new = mode.input().get()?;
        require!(new <= RELAXED, INVALID_VALUE, "{new} is no capture mode");
        mode.set(driver.capture_modes.insert(entry::thread(), new).unwrap_or(GLOBAL))
    }

    fn cuGraphInstantiateWithFlags(driver: Context, out: Out<Handle>, graph: Handle, flags: u64) {
        require!(flags < 16, INVALID_VALUE, "{flags:#x} holds an unknown flag");
        let executable = Executable { steps: driver.graphs.get(graph)?.clone(), last: Clock::default() };
        out.set(driver.executables.add(Some(driver.current()?), executable))
    }

    fn cuGraphUpload(driver: Work, executable: Handle, stream: Handle) {
        driver.stream(stream)?;
        driver.executables.get(executable).map(drop)
    }

    fn cuGraphLaunch(driver: Work, handle: Handle, stream: Handle) {
        let stream = driver.stream(stream)?;
        driver.forbid_capture_of(stream)?;
        let executable = driver.executables.get(handle)?;
        let (steps, last) = (executable.steps.clone(), executable.last.clone());
        driver.order_implicitly(stream)?;
        driver.wait(stream, &last);
        steps.iter().try_for_each(|step| driver.check_uses(stream, step))?;
        steps.into_iter().try_for_each(|step| driver.submit(stream, step))?;
        driver.executables.get(handle)?.last = driver.clock_of(stream);
        Ok(())
    }

    fn cuGraphDestroy(driver: Context, graph: Handle) {
        driver.graphs.remove(graph).map(drop)
    }

    // A launch that is in flight still completes.
    fn cuGraphExecDestroy(driver: Context, executable: Handle) {
        driver.executables.remove(executable).map(drop)
    }
);

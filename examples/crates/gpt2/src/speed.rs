//! Measures a run: its time on a GPU, and its sectors on the simulator.

use std::fmt;
use std::time::Duration;

use pitchstone::Result;
use pitchstone::prelude::*;

/// The 32-byte sectors of global memory that kernels touched on the simulator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sectors {
    /// The sectors of every load and store, repeats included.
    pub asked: u64,
    /// The distinct sectors of each launch.
    pub needed: u64,
}

impl Sectors {
    /// Runs `body`, and on the simulator adds its sectors. On a GPU a profile would wait after every launch.
    pub fn count<T>(&mut self, cuda: &Cuda, body: impl FnOnce() -> Result<T>) -> Result<T> {
        if !cuda.is_simulator() {
            return body();
        }
        let (value, profile) = cuda.profile(body)?;
        self.asked += profile.sectors();
        self.needed += (profile.bytes_read() + profile.bytes_written()) / 32;
        Ok(value)
    }
}

impl fmt::Display for Sectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Sectors { asked, needed } = *self;
        let ratio = asked as f64 / needed as f64;
        write!(f, "Sectors: {asked} asked for, {needed} needed, a ratio of {ratio:.3}")
    }
}

/// The rate of generation. Each token reads all the weights once, so a copy's bandwidth is the upper limit.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    pub tokens: usize,
    pub time: Duration,
    pub bytes_per_token: usize,
    /// The result of [`copy_bandwidth`], in bytes a second.
    pub copy_bandwidth: f64,
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = self.tokens as f64 / self.time.as_secs_f64();
        let bandwidth = rate * self.bytes_per_token as f64;
        write!(
            f,
            "{rate:.1} tokens a second, reading weights at {:.1} GB/s: {:.1}% of a device-to-device copy's {:.1} GB/s",
            bandwidth / 1e9,
            100.0 * bandwidth / self.copy_bandwidth,
            self.copy_bandwidth / 1e9
        )
    }
}

/// Returns the bytes that a device-to-device copy reads and writes in a second, as the best of a few tries.
///
/// `bytes` should be well beyond the size of the device's L2 cache.
pub fn copy_bandwidth(cuda: &Cuda, bytes: usize) -> Result<f64> {
    let (from, mut to) = (cuda.vector::<u8>(bytes)?, cuda.vector::<u8>(bytes)?);
    let stream = cuda.default_stream();
    let mut best = Duration::MAX;
    for _ in 0..5 {
        let start = stream.event()?;
        to.copy_from_async(&from)?;
        let end = stream.event()?;
        end.sync()?;
        best = best.min(end.duration_since(&start)?);
    }
    Ok(2.0 * bytes as f64 / best.as_secs_f64())
}

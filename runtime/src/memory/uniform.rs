//! One value that the host sets and kernels read.
//!
//! A new value is written in stream order, without a wait where possible. A value of up to 8 bytes is written
//! by memsets, and a larger one is uploaded from a [`Staging`] buffer. If that buffer is full, a value of up
//! to 128 bytes takes memsets, and a larger one a blocking copy. A graph always records memsets.

use std::fmt;

use pitchstone_dsl::Element;

use super::bytes;
use super::staging::Staging;
use crate::{CUDAVector, Cuda, Result};

/// A value of up to this size takes at most two memsets, so staging it would gain nothing.
const MOST_UNSTAGED_BYTES: usize = 8;
/// The largest value that is written by memsets, one for each word, when it cannot be staged.
const MOST_FILLED_BYTES: usize = 128;

/// One value in device memory. Use it for an argument that changes between the replays of a
/// [`Graph`](crate::Graph), or is too large to pass by value.
///
/// A kernel's `Uniform<T>` parameter takes `&uniform`, and has [`get`](crate::UniformExp::get).
pub struct Uniform<T>(
    pub(crate) CUDAVector<T>,
    /// Created by the first `set` that needs it.
    Option<Staging>,
);

impl Cuda {
    /// Creates a uniform that holds `value`.
    pub fn uniform<T: Element>(&self, value: T) -> Result<Uniform<T>> {
        let mut uniform = Uniform(self.vector(1)?, None);
        uniform.write(value)?;
        Ok(uniform)
    }
}

impl<T: Element> Uniform<T> {
    /// Sets the value for later launches and replays. Those that are already queued see the old value. This
    /// can wait for the stream only if the value has more than 128 bytes.
    pub fn set(&mut self, value: T) -> Result<()> {
        if T::__SIZE > MOST_UNSTAGED_BYTES && !self.is_recording()? {
            if self.1.is_none() {
                // If the host cannot pin memory, `write` still works.
                self.1 = Staging::new(self.0.cuda()).ok();
            }
            if let Some(staged) = self.1.as_mut().and_then(|staging| staging.stage(&bytes::of(&value))) {
                return self.0.memory.span().copy_from::<T>(staged, 1);
            }
        }
        self.write(value)
    }

    fn is_recording(&self) -> Result<bool> {
        Ok(self.0.cuda().device_state().queue()?.is_recording())
    }

    fn write(&mut self, value: T) -> Result<()> {
        if T::__SIZE <= MOST_FILLED_BYTES || self.is_recording()? {
            self.0.fill(value)
        } else {
            self.0.copy_from(&[value])
        }
    }

    /// Waits for the last [`set`](Uniform::set), and returns the value.
    pub fn get(&self) -> Result<T> {
        Ok(self.0.copy_out()?[0])
    }
}

impl<T> fmt::Debug for Uniform<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Uniform<{}>", std::any::type_name::<T>())
    }
}

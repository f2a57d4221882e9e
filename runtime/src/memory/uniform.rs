//! One value that the host sets and kernels read.

use std::fmt;

use pitchstone_dsl::Element;

use super::bytes;
use super::staging::Staging;
use crate::{CUDAVector, Cuda, Result};

/// A value of up to this size takes at most two fills, so staging it would gain nothing.
const MOST_UNSTAGED_BYTES: usize = 8;
/// Where it cannot be staged, a value of up to this size is set by fills, one for each word, which need no wait.
const MOST_FILLED_BYTES: usize = 128;

/// One value in device memory: for an argument that changes between the replays of a [`Graph`](crate::Graph), or
/// is too large to pass by value.
///
/// A kernel's `Uniform<T>` parameter takes `&uniform`, and has [`get`](crate::UniformExp::get).
pub struct Uniform<T>(
    pub(crate) CUDAVector<T>,
    /// Made by the first `set` that can use it.
    Option<Staging>,
);

impl Cuda {
    /// A uniform that holds `value`.
    pub fn uniform<T: Element>(&self, value: T) -> Result<Uniform<T>> {
        let mut uniform = Uniform(self.vector(1)?, None);
        uniform.write(value)?;
        Ok(uniform)
    }
}

impl<T: Element> Uniform<T> {
    /// Gives later launches and replays this value; those already queued keep the old one. Only a value of more
    /// than 128 bytes may wait for the stream.
    pub fn set(&mut self, value: T) -> Result<()> {
        if T::__SIZE > MOST_UNSTAGED_BYTES && !self.is_recording()? {
            if self.1.is_none() {
                // Where the host cannot pin memory, the other ways still work.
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

    /// Waits for the last [`set`](Uniform::set), and gives its value.
    pub fn get(&self) -> Result<T> {
        Ok(self.0.copy_out()?[0])
    }
}

impl<T> fmt::Debug for Uniform<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Uniform<{}>", std::any::type_name::<T>())
    }
}

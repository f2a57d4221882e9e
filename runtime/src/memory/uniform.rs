//! One value that the host sets and kernels read.

use std::fmt;

use pitchstone_dsl::Element;

use crate::{CUDAVector, Cuda, Result};

/// A value of up to this size is set by fills, one for each word, which need no wait.
const MOST_FILLED_BYTES: usize = 128;

/// One value in device memory: for an argument that changes between the replays of a [`Graph`](crate::Graph), or
/// is too large to pass by value.
///
/// A kernel's `Uniform<T>` parameter takes `&uniform`, and has [`get`](crate::UniformExp::get).
pub struct Uniform<T>(pub(crate) CUDAVector<T>);

impl Cuda {
    /// A uniform that holds `value`.
    pub fn uniform<T: Element>(&self, value: T) -> Result<Uniform<T>> {
        let mut uniform = Uniform(self.vector(1)?);
        uniform.set(value)?;
        Ok(uniform)
    }
}

impl<T: Element> Uniform<T> {
    /// Gives later launches and replays this value; those already queued keep the old one. Only a value of more
    /// than 128 bytes waits for the stream.
    pub fn set(&mut self, value: T) -> Result<()> {
        if size_of::<T>() <= MOST_FILLED_BYTES || self.0.cuda().device_state().queue()?.is_recording() {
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

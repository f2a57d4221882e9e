//! Kernels that Pitchstone did not write: CUDA C, PTX and binaries, under a signature that the user declares.

mod extent;
mod image;
mod launch;
mod parameters;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use extent::Extent;
pub use launch::ForeignKernel;
use parameters::Parameters;
use pitchstone_codegen::toolchain::{Arch, Compiled};
use pitchstone_dsl::element::declared::Declared;

use super::count;
use super::module::Module;
use crate::driver::Code;
use crate::error::refuse;
use crate::{Cuda, Error, Result};

/// CUDA's limits on a block, which are the same for every GPU that it supports.
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];

#[derive(Clone)]
enum Source {
    CudaC(String),
    Ptx(String),
    Binary(Vec<u8>),
}

/// Device code from elsewhere, on its way to a [`ForeignKernel`].
#[derive(Clone)]
#[must_use]
pub struct Foreign {
    source: Source,
    threads: [i64; 3],
    shared_bytes: i64,
}

impl Foreign {
    fn new(source: Source) -> Foreign {
        Foreign { source, threads: [256, 1, 1], shared_bytes: 0 }
    }

    /// One file of CUDA C, which the device's compiler compiles through the cache.
    pub fn cuda_c(source: impl Into<String>) -> Foreign {
        Foreign::new(Source::CudaC(source.into()))
    }

    /// PTX, which the driver compiles.
    pub fn ptx(text: impl Into<String>) -> Foreign {
        Foreign::new(Source::Ptx(text.into()))
    }

    /// A cubin or a fat binary.
    pub fn binary(image: impl Into<Vec<u8>>) -> Foreign {
        Foreign::new(Source::Binary(image.into()))
    }

    /// The threads in each block: a count, `(x, y)` or `(x, y, z)`. By default 256.
    pub fn threads(self, threads: impl Extent) -> Foreign {
        Foreign { threads: threads.sizes(), ..self }
    }

    /// The dynamic shared memory of each block. By default none.
    pub fn shared_bytes(self, bytes: impl TryInto<i64>) -> Foreign {
        Foreign { shared_bytes: count(bytes), ..self }
    }

    fn compiled(&self, cuda: &Cuda, name: &str) -> Result<Compiled> {
        let (major, minor) = cuda.properties().compute_capability;
        let compiled = match &self.source {
            Source::CudaC(source) => {
                cuda.toolchain()?.compile(name, source, Arch::new(major, minor)).map_err(Error::toolchain)?
            }
            Source::Ptx(text) => image::of_ptx(text)?,
            Source::Binary(bytes) => image::of_binary(bytes)?,
        };
        if cuda.is_simulator() && compiled.ptx.is_empty() {
            refuse!(
                Unsupported,
                "the simulator runs only PTX, and this binary holds none as plain text; build it with \
                 `nvcc -fatbin --no-compress`"
            );
        }
        Ok(compiled)
    }

    /// Loads the function `name`, whose signature is `S`. The function's parameters must be those of `S`, and then
    /// its outputs:
    ///
    /// | In `S` | The function takes |
    /// |---|---|
    /// | an element | its value |
    /// | `Pull<T>` | `const T*` and a `size_t` length, or Rust's `&[T]` |
    /// | `Mutable<T>`, or the output `Push<T>` | `T*` and a `size_t` length |
    /// | `*const T`, `Uniform<T>` | `const T*` |
    /// | `*mut T`, also as an output | `T*` |
    /// | `Texture<T>`, `Surface<T>` | a texture object, a surface object |
    ///
    /// Structs must be `#[repr(C)]`. The number and sizes of the parameters are checked if the driver is of CUDA 12.4
    /// or later, or the code holds plain PTX.
    ///
    /// # Safety
    ///
    /// - The code must be what its constructor says, and the function must take the types that `S` stands for.
    /// - In every launch of the result, the function must touch no memory but its own and its operands', and must
    ///   write only those that are mutable. Launches are safe calls, so if that holds only for some lengths, scalars
    ///   or block counts, keep the kernel private to code which sees to them.
    pub unsafe fn load<S: Declared>(&self, cuda: &Cuda, name: &str) -> Result<ForeignKernel<S>> {
        let doing = |error: Error| error.context(format!("cannot load `{name}`"));
        let mut parameters = Parameters::new(S::operands()).map_err(doing)?;
        let (threads, shared_bytes) = self.block(cuda).map_err(doing)?;
        let compiled = self.compiled(cuda, name).map_err(doing)?;
        let entries = image::entries(&compiled.ptx);
        let declared = entries.iter().find(|entry| entry.name == name);
        // A binary may hold more functions than its PTX does.
        if declared.is_none() && (cuda.is_simulator() || !matches!(self.source, Source::Binary(_))) {
            let names: Vec<&str> = entries.iter().map(|entry| &*entry.name).collect();
            refuse!(
                InvalidInput,
                "cannot load `{name}`: the code's kernels are {names:?}; to keep a name, declare it `extern \"C\"` or \
                 `#[unsafe(no_mangle)]`"
            );
        }

        let (device, code) =
            (cuda.device_state(), Code { symbol: name, compiled: Some(&compiled), kernel: None });
        let mut module = Module::load(device, code, threads.iter().product(), shared_bytes)?;
        (module.grid.threads, module.grid.threads_yz) = (threads[0], [threads[1], threads[2]]);
        let sizes = device.driver.parameter_sizes(module.grid.function).map_err(doing)?;
        if let Some(sizes) = sizes.or_else(|| declared?.sizes.clone()) {
            parameters.fit(&sizes).map_err(doing)?;
        }
        let function = Arc::new(launch::Function { name: name.to_owned(), module, parameters });
        Ok(ForeignKernel { function, cuda: cuda.clone(), blocks: None, signature: PhantomData })
    }

    /// The threads of a block, and its dynamic shared memory.
    fn block(&self, cuda: &Cuda) -> Result<([u32; 3], u32)> {
        let device = cuda.properties();
        let (most, room) = (device.max_threads_per_block, device.shared_mem_config().bytes_per_block);
        let threads = extent::within(self.threads, LARGEST_BLOCK);
        let Some(threads) = threads.filter(|threads| threads.iter().product::<u32>() <= most) else {
            let threads = extent::describe(self.threads);
            refuse!(
                InvalidInput,
                "a block cannot have {threads} threads; use from 1 to {most} in all, and 64 in z"
            );
        };
        let Some(bytes) = u32::try_from(self.shared_bytes).ok().filter(|&bytes| bytes <= room) else {
            let bytes = self.shared_bytes;
            refuse!(InvalidInput, "a block cannot have {bytes} bytes of shared memory; use from 0 to {room}");
        };
        Ok((threads, bytes))
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Foreign");
        fields
            .field("threads", &self.threads)
            .field("shared_bytes", &self.shared_bytes)
            .finish_non_exhaustive()
    }
}

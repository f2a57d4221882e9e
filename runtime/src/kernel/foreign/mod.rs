//! Foreign kernels: CUDA C, PTX and binaries that Pitchstone did not generate, with a signature that the user
//! declares.
//!
//! Loading compiles the code if necessary, finds the function by name (`names`), and checks the declared
//! signature against the sizes of the function's parameters (`parameters`). Launches are ordered like any
//! other work, but have no launch plan and no fault record.

mod extent;
mod image;
mod launch;
mod names;
mod parameters;
mod variables;

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use extent::Extent;
pub use launch::ForeignKernel;
use parameters::Parameters;
use pitchstone_codegen::toolchain::{Compiled, Preprocessing};
use pitchstone_dsl::element::declared::Declared;

use super::count;
use super::module::Module;
use crate::driver::Code;
use crate::error::refuse;
use crate::{Cuda, Error, Result};

/// CUDA's limits on the dimensions of a block, which are the same on every supported GPU.
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];

#[derive(Clone)]
enum ForeignCode {
    CudaC(String),
    Ptx(String),
    Binary(Vec<u8>),
}

/// A builder that loads existing CUDA C, PTX or a binary as a [`ForeignKernel`].
#[derive(Clone)]
#[must_use]
pub struct Foreign {
    source: ForeignCode,
    threads: [i64; 3],
    shared_bytes: i64,
    preprocessing: Preprocessing,
    sanitized: bool,
}

impl Foreign {
    fn new(source: ForeignCode) -> Foreign {
        Foreign {
            source,
            threads: [256, 1, 1],
            shared_bytes: 0,
            preprocessing: Preprocessing::default(),
            sanitized: true,
        }
    }

    /// Starts from one file of CUDA C. It is compiled with the `Cuda`'s compiler, and cached on disk.
    pub fn cuda_c(source: impl Into<String>) -> Foreign {
        Foreign::new(ForeignCode::CudaC(source.into()))
    }

    /// Starts from PTX, which the driver compiles.
    pub fn ptx(text: impl Into<String>) -> Foreign {
        Foreign::new(ForeignCode::Ptx(text.into()))
    }

    /// Starts from a cubin or a fat binary.
    pub fn binary(image: impl Into<Vec<u8>>) -> Foreign {
        Foreign::new(ForeignCode::Binary(image.into()))
    }

    /// Sets the threads in each block: a count, `(x, y)` or `(x, y, z)`. The default is 256.
    pub fn threads(self, threads: impl Extent) -> Foreign {
        Foreign { threads: threads.sizes(), ..self }
    }

    /// Sets the bytes of dynamic shared memory for each block. The default is zero.
    pub fn shared_bytes(self, bytes: impl TryInto<i64>) -> Foreign {
        Foreign { shared_bytes: count(bytes), ..self }
    }

    /// Adds a folder to the `#include` search path, as `-I` does. A change to a header there causes a
    /// recompile.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Foreign {
        self.preprocessing.folders.push(folder.into());
        self
    }

    /// Defines a macro, as `-Dname=value` does.
    pub fn define(mut self, name: impl Into<String>, value: impl fmt::Display) -> Foreign {
        self.preprocessing.definitions.push((name.into(), value.to_string()));
        self
    }

    /// Sets whether the simulator's sanitizer checks this kernel, as it does by default. Turn it off for a
    /// kernel with a race that you know to be harmless. Other kernels are still checked, and so are this
    /// kernel's addresses.
    pub fn sanitizer(self, on: bool) -> Foreign {
        Foreign { sanitized: on, ..self }
    }

    /// Validates the include folders and macros, and returns them with absolute paths.
    fn preprocessing(&self) -> Result<Preprocessing> {
        let Preprocessing { folders, definitions } = &self.preprocessing;
        if !matches!(self.source, ForeignCode::CudaC(_)) && folders.len() + definitions.len() > 0 {
            refuse!(
                InvalidInput,
                "only CUDA C takes `include_dir` and `define`, and this code is compiled already"
            );
        }
        let is_bad = |(name, value): &&(String, String)| {
            let word = name.split_once('(').filter(|_| name.ends_with(')')).map_or(&**name, |(word, _)| word);
            let is_word =
                !word.starts_with(char::is_numeric) && word.chars().all(|c| c.is_alphanumeric() || c == '_');
            word.is_empty()
                || !is_word
                || value.ends_with('\\')
                || [name, value].iter().any(|it| it.contains(['\n', '\r']))
        };
        if let Some((name, value)) = definitions.iter().find(is_bad) {
            refuse!(
                InvalidInput,
                "cannot define {name:?} as {value:?}; a macro has a name of C's, and one line of text"
            );
        }
        let whole = |folder: &PathBuf| match std::path::absolute(folder) {
            Ok(folder) if folder.is_dir() => Ok(folder),
            _ => refuse!(InvalidInput, "the include folder {} does not exist", folder.display()),
        };
        Ok(Preprocessing {
            folders: folders.iter().map(whole).collect::<Result<_>>()?,
            definitions: definitions.clone(),
        })
    }

    /// Compiles or parses the code. `more` is appended to the source if that is CUDA C.
    fn compiled(&self, cuda: &Cuda, name: &str, more: &str) -> Result<Compiled> {
        let (preprocessing, arch) = (self.preprocessing()?, cuda.properties().__gpu().arch);
        let compiled = match &self.source {
            ForeignCode::CudaC(source) => {
                let source = format!("{source}{more}");
                cuda.toolchain()?
                    .compile_with(name, &source, &preprocessing, arch)
                    .map_err(Error::toolchain)?
            }
            ForeignCode::Ptx(text) => image::of_ptx(text)?,
            ForeignCode::Binary(bytes) => image::of_binary(bytes)?,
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

    /// Returns the compiled code, and the symbol of the kernel that `name` refers to.
    fn find(&self, cuda: &Cuda, name: &str) -> Result<(Compiled, String)> {
        const WANTED: &str = "pitchstone_wanted_kernel";
        let compiled = self.compiled(cuda, name, "")?;
        let entries = image::entries(&compiled.ptx);
        // A binary may hold more functions than its PTX does.
        let is_binary = matches!(self.source, ForeignCode::Binary(_)) && !cuda.is_simulator();
        let in_binary = || image::functions(if is_binary { &compiled.image } else { &[] });
        let symbols = || entries.iter().map(|entry| &*entry.name).chain(in_binary());
        let symbol = match names::matching(name, symbols())[..] {
            [symbol] => symbol.to_owned(),
            [] if is_binary => name.to_owned(),
            [] if matches!(self.source, ForeignCode::CudaC(_)) && name.ends_with('>') => {
                // Taking the address makes the compiler instantiate the template, and the variable's
                // initialiser in the PTX gives the mangled symbol.
                let compiled =
                    self.compiled(cuda, name, &format!("\n__device__ auto {WANTED} = &{name};\n"))?;
                let wanted =
                    image::variables(&compiled.ptx).into_iter().find(|(variable, _)| variable == WANTED);
                return match wanted.map(|(_, symbol)| symbol) {
                    Some(symbol) if image::entries(&compiled.ptx).iter().any(|it| it.name == symbol) => {
                        Ok((compiled, symbol))
                    }
                    _ => refuse!(InvalidInput, "it is no `__global__` function"),
                };
            }
            [] => refuse!(
                InvalidInput,
                "the code's kernels are {}; a template needs its arguments, and a kernel in Rust needs \
                 `#[unsafe(no_mangle)]`",
                names::list(symbols())
            ),
            ref several => {
                refuse!(InvalidInput, "it may be any of {}; name one in full", names::list(several.to_vec()))
            }
        };
        Ok((compiled, symbol))
    }

    /// Loads the function `name`, whose signature is `S`.
    ///
    /// A C++ function can be named by its mangled symbol or by its name in the source, such as `softmax`,
    /// `ns::put<3>` or, among overloads, `scale(float*, int)`. A template in CUDA C is instantiated if need
    /// be.
    ///
    /// The function's parameters must match the parameters of `S`, followed by its outputs:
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
    /// Structs must be `#[repr(C)]`. The number and sizes of the parameters are checked if the driver is of
    /// CUDA 12.4 or later, or the code holds plain PTX.
    ///
    /// # Safety
    ///
    /// - The code must be of the kind that its constructor names, and the function must take the types that
    ///   `S` maps to.
    /// - In every launch of the result, the function must touch no memory but its own and its operands', and
    ///   must write only those that are mutable. Launches are safe calls, so if that holds only for some
    ///   lengths, scalars or block counts, keep the kernel private to code that checks them.
    pub unsafe fn load<S: Declared>(&self, cuda: &Cuda, name: &str) -> Result<ForeignKernel<S>> {
        let doing = |error: Error| error.context(format!("cannot load `{name}`"));
        let mut parameters = Parameters::new(S::operands()).map_err(doing)?;
        let (threads, shared_bytes) = self.block(cuda).map_err(doing)?;
        let (compiled, symbol) = self.find(cuda, name).map_err(doing)?;
        let declared = image::entries(&compiled.ptx).into_iter().find(|entry| entry.name == symbol);
        let count = threads.iter().product();
        if let Some(bound) = declared.as_ref().and_then(|entry| entry.bound).filter(|&bound| count > bound) {
            refuse!(
                InvalidInput,
                "cannot load `{name}`: its `__launch_bounds__` allow {bound} threads a block, not {count}; use \
                 `.threads({bound})` or fewer"
            );
        }

        let (device, code) = (
            cuda.device_state(),
            Code { symbol: &symbol, compiled: Some(&compiled), program: None, sanitized: self.sanitized },
        );
        let mut module = Module::load(device, code, count, shared_bytes)?;
        (module.grid.threads, module.grid.threads_yz) = (threads[0], [threads[1], threads[2]]);
        let sizes = device.driver.parameter_sizes(module.grid.function).map_err(doing)?;
        if let Some(sizes) = sizes.or_else(|| declared?.sizes) {
            parameters.fit(&sizes).map_err(doing)?;
        }
        let variables = image::variables(&compiled.ptx).into_iter().map(|(symbol, _)| symbol).collect();
        let function = Arc::new(launch::Function { name: name.to_owned(), module, parameters, variables });
        Ok(ForeignKernel { function, cuda: cuda.clone(), blocks: None, signature: PhantomData })
    }

    /// Returns the block's dimensions and dynamic shared memory, after checking them against the device's
    /// limits.
    fn block(&self, cuda: &Cuda) -> Result<([u32; 3], u32)> {
        let device = cuda.properties();
        let (most, capacity) = (device.max_threads_per_block, device.shared_mem_config().bytes_per_block);
        let threads = extent::within(self.threads, LARGEST_BLOCK);
        let Some(threads) = threads.filter(|threads| threads.iter().product::<u32>() <= most) else {
            let threads = extent::describe(self.threads);
            refuse!(
                InvalidInput,
                "a block cannot have {threads} threads; use from 1 to {most} in all, and 64 in z"
            );
        };
        let Some(bytes) = u32::try_from(self.shared_bytes).ok().filter(|&bytes| bytes <= capacity) else {
            let bytes = self.shared_bytes;
            refuse!(
                InvalidInput,
                "a block cannot have {bytes} bytes of shared memory; use from 0 to {capacity}"
            );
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

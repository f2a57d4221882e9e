//! Everyday kernels as people first write them, each with a *reference kernel*: plain CUDA C for the same
//! job.
//!
//! `tests/speed` counts their work on the simulator, and the benchmark also times them on a GPU. They measure
//! what the compiler makes of untuned code, so a kernel here is never rewritten to suit the compiler.
//!
//! To add one, write the kernel in a set's `.rs` file, its reference kernel in the set's `.cu` file, and a
//! function in the set's module `pairs` that makes their inputs. Give all three one name, and list it in
//! `sets!`.

mod assorted;
mod basic;
pub mod pair;
mod varied;

use pair::{KernelPair, Scale, Setup};
use pitchstone::Result;
use pitchstone::prelude::Cuda;
use pitchstone_codegen::toolchain::{self, Arch, Compiler};

/// Invokes `$each!` with the name of each set and the names of its kernels.
macro_rules! sets {
    ($each:ident) => {
        $each! {
            basic: [
                axpy_shifted delay stencil_2d stencil_3d bias swiglu product convolve spmv look_up walk residual softmax
                row_sums column_sums quantised_gemv
            ]
            varied: [
                grey blur resize tone_curve max_pool average_pool conv2d ell_spmv coo_spmv histogram transpose layer_norm
                embed rope gemv n_body
            ]
            assorted: [
                sobel padded_filter upsample planar batch_norm concatenate life diffuse moving_average warp_spmv search
                nearest checksum rms_norm arg_max mono
            ]
        }
    };
}
#[allow(unused_imports, reason = "only the tests make items of the list")]
pub(crate) use sets;

/// An everyday kernel and its reference kernel, not yet loaded.
pub struct Everyday {
    /// The name, as `set/kernel`.
    pub name: &'static str,
    prepare: fn(&Setup) -> Result<KernelPair>,
}

macro_rules! list {
    ($($set:ident: [$($kernel:ident)*])*) => {
        pub const ALL: &[Everyday] = &[$($(
            Everyday { name: concat!(stringify!($set), "/", stringify!($kernel)), prepare: $set::pairs::$kernel },
        )*)*];
    };
}
sets!(list);

impl Everyday {
    pub fn set(&self) -> &'static str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Makes random inputs, and loads both kernels.
    pub fn prepare(&self, cuda: &Cuda, references: &ReferenceKernels, scale: Scale) -> Result<KernelPair> {
        (self.prepare)(&Setup::new(cuda, &references.0, scale))
    }
}

/// The compiled image of all reference kernels. The default is empty, so that loading any of them fails.
#[derive(Default)]
pub struct ReferenceKernels(Vec<u8>);

impl ReferenceKernels {
    pub const SOURCE: &str = concat!(
        include_str!("common.cuh"),
        include_str!("basic.cu"),
        include_str!("varied.cu"),
        include_str!("assorted.cu")
    );

    pub fn compile(compiler: &Compiler, arch: Arch) -> Result<ReferenceKernels, toolchain::Error> {
        compiler
            .compile("reference_kernels", ReferenceKernels::SOURCE, arch)
            .map(|compiled| ReferenceKernels(compiled.image))
    }
}

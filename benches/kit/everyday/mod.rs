//! Everyday kernels as people first write them, each beside a *twin*: the plain CUDA C that does the same job.
//!
//! `tests/speed` counts their work on the simulator, and the benchmark also times them on a GPU. They measure what the
//! compiler makes of untuned code, so a kernel here is never rewritten to suit the compiler.
//!
//! To add one, write the kernel, its twin and its function in `races`, all under one name, and list that in `sets!`.

mod assorted;
mod basic;
pub mod race;
mod varied;

use pitchstone::Result;
use pitchstone::prelude::Cuda;
use pitchstone_codegen::toolchain::{self, Arch, Compiler};
use race::{Race, Scale, Track};

/// Calls `$each!` with the name of each set and those of its kernels.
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

/// One kernel and its twin.
pub struct Everyday {
    /// The name of its set, a slash, and the kernel's.
    pub name: &'static str,
    prepare: fn(&Track) -> Result<Race>,
}

macro_rules! list {
    ($($set:ident: [$($kernel:ident)*])*) => {
        pub const ALL: &[Everyday] = &[$($(
            Everyday { name: concat!(stringify!($set), "/", stringify!($kernel)), prepare: $set::races::$kernel },
        )*)*];
    };
}
sets!(list);

impl Everyday {
    pub fn set(&self) -> &'static str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Makes random inputs, and loads both kernels.
    pub fn prepare(&self, cuda: &Cuda, twins: &Twins, scale: Scale) -> Result<Race> {
        (self.prepare)(&Track::new(cuda, &twins.0, scale))
    }
}

/// The image of all the twins, compiled together. The default holds none.
#[derive(Default)]
pub struct Twins(Vec<u8>);

impl Twins {
    pub const SOURCE: &str = concat!(
        include_str!("common.cuh"),
        include_str!("basic.cu"),
        include_str!("varied.cu"),
        include_str!("assorted.cu")
    );

    pub fn compile(compiler: &Compiler, arch: Arch) -> Result<Twins, toolchain::Error> {
        compiler.compile("twins", Twins::SOURCE, arch).map(|compiled| Twins(compiled.image))
    }
}

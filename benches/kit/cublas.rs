//! cuBLAS's products, from whichever library is installed.

use std::ffi::c_void;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use pitchstone_codegen::toolchain::{Environment, library_folders};

type Handle = *mut c_void;

/// The handle, two transpositions, the three sizes, and then each factor and matrix with its leading dimension.
type Sgemm =
    unsafe extern "C" fn(Handle, i32, i32, i32, i32, i32, &f32, u64, i32, u64, i32, &f32, u64, i32) -> i32;

/// The same, with each matrix's type after its address, and then the type of the sums and the algorithm.
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Handle, i32, i32, i32, i32, i32, &f32, u64, i32, i32, u64, i32, i32, &f32, u64, i32, i32, i32, i32,
) -> i32;

const CUDA_R_16F: i32 = 2;
const CUBLAS_COMPUTE_32F: i32 = 68;
const CUBLAS_GEMM_DEFAULT: i32 = -1;

/// A new handle has the default math mode, in which `cublasSgemm` does not use TF32.
pub struct Cublas {
    library: Library,
    handle: Handle,
}

fn succeeded(function: &str, status: i32) -> Result<()> {
    ensure!(status == 0, "{function} failed with status {status}");
    Ok(())
}

fn open() -> Result<Library> {
    let environment = Environment::current();
    // The empty folder leaves the search to the loader.
    let folders = library_folders(&environment).chain([PathBuf::new()]);
    let mut paths =
        folders.flat_map(|folder| ["libcublas.so.13", "libcublas.so.12"].map(|name| folder.join(name)));
    // SAFETY: it is NVIDIA's library.
    paths
        .find_map(|path| unsafe { Library::new(path) }.ok())
        .context("there is no libcublas.so.13 or .12; add its folder to LD_LIBRARY_PATH")
}

impl Cublas {
    /// # Safety
    ///
    /// The stream's context must be current, here and when it is dropped, and the stream must outlive it.
    pub unsafe fn new(stream: *mut c_void) -> Result<Cublas> {
        let (library, mut handle) = (open()?, std::ptr::null_mut());
        // SAFETY: `cublas_api.h` declares them so, and the caller answers for the stream.
        unsafe {
            let create = library.get::<unsafe extern "C" fn(&mut Handle) -> i32>("cublasCreate_v2")?;
            succeeded("cublasCreate", create(&mut handle))?;
            let set_stream =
                library.get::<unsafe extern "C" fn(Handle, *mut c_void) -> i32>("cublasSetStream_v2")?;
            succeeded("cublasSetStream", set_stream(handle, stream))?;
        }
        Ok(Cublas { library, handle })
    }

    /// Queues the product of two square matrices that are stored row by row.
    ///
    /// # Safety
    ///
    /// Each address must be of `side * side` floats that outlive the work.
    pub unsafe fn multiply(&self, [a, b]: [u64; 2], out: u64, side: usize) -> Result<()> {
        let n = side.try_into()?;
        // SAFETY: as above. cuBLAS goes by columns, so it sees each matrix transposed, and the factors change places.
        let status = unsafe {
            self.library.get::<Sgemm>("cublasSgemm_v2")?(
                self.handle,
                0,
                0,
                n,
                n,
                n,
                &1.0,
                b,
                n,
                a,
                n,
                &0.0,
                out,
                n,
            )
        };
        succeeded("cublasSgemm", status)
    }

    /// Queues the product of two `f16` matrices that are stored row by row, with sums in `f32`.
    ///
    /// # Safety
    ///
    /// The addresses must be of `m * k`, `k * n` and `m * n` elements that outlive the work.
    pub unsafe fn multiply_halves(&self, [a, b]: [u64; 2], out: u64, shape: [usize; 3]) -> Result<()> {
        let [m, n, k] = shape.map(i32::try_from);
        let (m, n, k, half) = (m?, n?, k?, CUDA_R_16F);
        // SAFETY: as above. The factors change places as in `multiply`.
        #[rustfmt::skip]
        let status = unsafe {
            self.library.get::<GemmEx>("cublasGemmEx")?(
                self.handle, 0, 0, n, m, k, &1.0, b, half, n, a, half, k, &0.0, out, half, n,
                CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT,
            )
        };
        succeeded("cublasGemmEx", status)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: `cublas_api.h` declares it so, and the handle is used no more.
        unsafe {
            if let Ok(destroy) = self.library.get::<unsafe extern "C" fn(Handle) -> i32>("cublasDestroy_v2") {
                destroy(self.handle);
            }
        }
    }
}

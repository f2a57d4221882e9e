//! Matrix products by cuBLAS, which is loaded at run time if it is installed.

use std::ffi::c_void;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use pitchstone_codegen::toolchain::{Environment, library_folders};

type Handle = *mut c_void;

/// The type of `cublasSgemm_v2`: the handle, two transpose flags, m, n, k, alpha, A, lda, B, ldb, beta, C,
/// ldc.
type Sgemm =
    unsafe extern "C" fn(Handle, i32, i32, i32, i32, i32, &f32, u64, i32, u64, i32, &f32, u64, i32) -> i32;

/// The type of `cublasGemmEx`. It takes `cublasSgemm`'s parameters, with a data type after each matrix's
/// address, and then the compute type and the algorithm.
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Handle, i32, i32, i32, i32, i32, &f32, u64, i32, i32, u64, i32, i32, &f32, u64, i32, i32, i32, i32,
) -> i32;

const CUDA_R_16F: i32 = 2;
const CUBLAS_COMPUTE_32F: i32 = 68;
const CUBLAS_GEMM_DEFAULT: i32 = -1;

/// A cuBLAS handle on one stream. It has the default math mode, in which `cublasSgemm` does not use TF32.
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
    /// The stream's context must be current, both here and when the handle is dropped. The stream must
    /// outlive the handle.
    pub unsafe fn new(stream: *mut c_void) -> Result<Cublas> {
        let (library, mut handle) = (open()?, std::ptr::null_mut());
        // SAFETY: these types match `cublas_api.h`, and the caller guarantees that the stream is valid.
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
    /// Each address must point to `side * side` floats that stay allocated until the work ends.
    pub unsafe fn multiply(&self, [a, b]: [u64; 2], out: u64, side: usize) -> Result<()> {
        let n = side.try_into()?;
        // SAFETY: the type matches `cublas_api.h`, and the caller guarantees the addresses. cuBLAS is
        // column-major, so it sees each matrix transposed, and the factors are swapped.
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
    /// The addresses must point to `m * k`, `k * n` and `m * n` elements that stay allocated until the work
    /// ends.
    pub unsafe fn multiply_halves(&self, [a, b]: [u64; 2], out: u64, shape: [usize; 3]) -> Result<()> {
        let [m, n, k] = shape.map(i32::try_from);
        let (m, n, k, half) = (m?, n?, k?, CUDA_R_16F);
        // SAFETY: the type matches `cublas_api.h`, and the caller guarantees the addresses. The factors are
        // swapped because cuBLAS is column-major.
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
        // SAFETY: the type matches `cublas_api.h`, and the handle is not used again.
        unsafe {
            if let Ok(destroy) = self.library.get::<unsafe extern "C" fn(Handle) -> i32>("cublasDestroy_v2") {
                destroy(self.handle);
            }
        }
    }
}

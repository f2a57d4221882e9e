// CUTLASS's multistage product for sm_80, with the tile and the stages of `Gemm`. All three matrices are row-major.
#include <cutlass/gemm/device/gemm.h>

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using cutlass::gemm::GemmShape;
using Epilogue = cutlass::epilogue::thread::LinearCombination<float, 4, float, float,
                                                              cutlass::epilogue::thread::ScaleType::Nothing>;
using Gemm = cutlass::gemm::device::Gemm<Half, Rows, Half, Rows, float, Rows, float, cutlass::arch::OpClassTensorOp,
                                         cutlass::arch::Sm80, GemmShape<128, 128, 32>, GemmShape<64, 64, 32>,
                                         GemmShape<16, 8, 16>, Epilogue,
                                         cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 3>::GemmKernel;

template __global__ void cutlass::Kernel<Gemm>(Gemm::Params);

// Computes the kernel's parameter struct and shared-memory size on the device, with no CUDA runtime.
extern "C" __global__ void prepare(Gemm::Params* params, int* shared_bytes, Half* a, Half* b, float* c, int m, int n, int k) {
    cutlass::gemm::GemmCoord tiles((m + 127) / 128, (n + 127) / 128, 1);
    *params = Gemm::Params({m, n, k}, tiles, {a, Rows(k)}, {b, Rows(n)}, {c, Rows(n)}, {c, Rows(n)});
    *shared_bytes = sizeof(Gemm::SharedStorage);
}

// Shared by the reference kernels. A reference kernel is what a competent CUDA programmer would first write:
// 32-bit indices, no bounds checks and no tuning. It has the name of our kernel for the same job, and the
// parameters that `Foreign::load` passes for that kernel's signature.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <initializer_list>
#define KERNEL extern "C" __global__ void
#define IN(type, name) const type* __restrict__ name, size_t name##_len
#define OUT(type) type* __restrict__ out, size_t len
#define X (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define Y (int)(blockIdx.y * blockDim.y + threadIdx.y)
typedef unsigned char u8;

template <class Op> __device__ float over_warp(float v, Op op) {
    for (int d = 16; d; d /= 2) v = op(v, __shfl_xor_sync(~0u, v, d));
    return v;
}
template <class Op> __device__ float over_block(float v, Op op) {
    __shared__ float parts[8];
    v = over_warp(v, op);
    __syncthreads();
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = v;
    __syncthreads();
    v = parts[0];
    for (int w = 1; w < 8; w++) v = op(v, parts[w]);
    return v;
}
struct Add { __device__ float operator()(float a, float b) { return a + b; } };
struct Max { __device__ float operator()(float a, float b) { return fmaxf(a, b); } };

#include "baseline.cuh"

// What a CUDA programmer would write for aligned arrays whose length is a multiple of four.
__global__ void saxpy_float4(float a, const float4* __restrict__ xs, const float4* __restrict__ ys,
                             float4* __restrict__ out, int quads) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < quads) {
        float4 x = xs[i], y = ys[i];
        out[i] = make_float4(a * x.x + y.x, a * x.y + y.y, a * x.z + y.z, a * x.w + y.w);
    }
}

BASELINE(float4_saxpy, float, float, float, void) {
    if (temp) saxpy_float4<<<(n / 4 + 255) / 256, 256, 0, stream>>>(2, (float4*)a, (float4*)b, (float4*)x, n / 4);
    return cudaGetLastError();
}

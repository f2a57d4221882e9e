// What a CUDA programmer would write for aligned arrays whose length is a multiple of four.
extern "C" __global__ void saxpy_float4(float a, const float4* __restrict__ xs, const float4* __restrict__ ys,
                                        float4* __restrict__ out, unsigned long long quads) {
    unsigned long long i = blockIdx.x * (unsigned long long)blockDim.x + threadIdx.x;
    if (i < quads) {
        float4 x = xs[i], y = ys[i];
        out[i] = make_float4(a * x.x + y.x, a * x.y + y.y, a * x.z + y.z, a * x.w + y.w);
    }
}

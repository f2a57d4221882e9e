// Ordinary CUDA C kernels, which foreign.rs loads.

extern "C" __global__ void saxpy(int n, float a, const float* xs, const float* ys, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * xs[i] + ys[i];
}

extern "C" __global__ void split(const int* xs, size_t len, int* low, size_t low_len, int* high) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < len && i < low_len; i += gridDim.x * blockDim.x)
        low[i] = xs[i] % 10, high[i] = xs[i] / 10;
}

// Each thread writes its place in the grid as decimal digits.
extern "C" __global__ void places(unsigned* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] =
        blockIdx.z * 100000 + blockIdx.y * 10000 + blockIdx.x * 1000 + threadIdx.z * 100 + threadIdx.y * 10 + threadIdx.x;
}

// Reverses `xs` in one block, through the last of `words` words of dynamic shared memory.
extern "C" __global__ void reverse(int* xs, size_t len, int words) {
    extern __shared__ int shared[];
    shared[words - 1 - threadIdx.x] = xs[threadIdx.x];
    __syncthreads();
    xs[threadIdx.x] = shared[words - len + threadIdx.x];
}

struct Mixed {
    unsigned char tag;
    short steps[3];
    double weight;
    bool negate;
};

extern "C" __global__ void mixed(signed char before, Mixed by, const float* uniform, cudaTextureObject_t image,
                                 short after, double* out) {
    double sum = before + by.tag + by.steps[threadIdx.x] * by.weight + *uniform + after;
    out[threadIdx.x] = (by.negate ? -sum : sum) + tex2D<float>(image, threadIdx.x + 0.5f, 0.5f);
}

extern "C" __global__ void is_null(const int* xs, size_t, bool* out) { *out = xs == nullptr; }

__global__ void mangled(int* xs) { *xs = 1; }

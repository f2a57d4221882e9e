// The rivals of Pitchstone's algorithms, behind one signature. With no `temp`, each only says how many bytes of it
// are needed. CUB is unmodified, and takes long to compile, so only WITH_CUB brings it in.
#include <cuda_runtime.h>

// Counts are `int`: CUB tunes differently for 64-bit ones.
#define ALGORITHM(name, In, Out)                                                                                      \
    extern "C" cudaError_t run_##name(void* temp, size_t& bytes, const In* xs, const In* ys, Out* out, int* kept, int n, \
                                      cudaStream_t stream)

// What a CUDA programmer would write for aligned arrays whose length is a multiple of four.
__global__ void saxpy_float4(float a, const float4* __restrict__ xs, const float4* __restrict__ ys,
                             float4* __restrict__ out, int quads) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < quads) {
        float4 x = xs[i], y = ys[i];
        out[i] = make_float4(a * x.x + y.x, a * x.y + y.y, a * x.z + y.z, a * x.w + y.w);
    }
}

ALGORITHM(float4, float, float) {
    if (temp) saxpy_float4<<<(n / 4 + 255) / 256, 256, 0, stream>>>(2, (float4*)xs, (float4*)ys, (float4*)out, n / 4);
    return cudaGetLastError();
}

#ifdef WITH_CUB
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_store.cuh>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cub/device/device_transform.cuh>

struct Odd {
    __device__ bool operator()(unsigned x) const { return x & 1; }
};

struct Saxpy {
    float a;
    __device__ float operator()(float x, float y) const { return a * x + y; }
};

struct Square {
    __host__ __device__ unsigned operator()(unsigned x) const { return x * x; }
};

struct Gray {
    __host__ __device__ unsigned operator()(unsigned x) const { return x ^ x >> 1; }
};

ALGORITHM(reduce, float, float) { return cub::DeviceReduce::Sum(temp, bytes, xs, out, n, stream); }

ALGORITHM(scan, unsigned, unsigned) { return cub::DeviceScan::InclusiveSum(temp, bytes, xs, out, n, stream); }

ALGORITHM(scanf32, float, float) { return cub::DeviceScan::InclusiveSum(temp, bytes, xs, out, n, stream); }

ALGORITHM(scanf64, double, double) { return cub::DeviceScan::InclusiveSum(temp, bytes, xs, out, n, stream); }

ALGORITHM(sort, unsigned, unsigned) { return cub::DeviceRadixSort::SortKeys(temp, bytes, xs, out, n, 0, 32, stream); }

ALGORITHM(select, unsigned, unsigned) { return cub::DeviceSelect::If(temp, bytes, xs, out, kept, n, Odd{}, stream); }

ALGORITHM(histogram, unsigned char, unsigned) {
    return cub::DeviceHistogram::HistogramEven(temp, bytes, xs, out, 257, 0, 256, n, stream);
}

ALGORITHM(transform, float, float) {
    return cub::DeviceTransform::Transform(temp, bytes, cuda::std::make_tuple(xs, ys), out, n, Saxpy{2}, stream);
}

ALGORITHM(mapscanmap, unsigned, unsigned) {
    return cub::DeviceScan::InclusiveSum(temp, bytes, thrust::make_transform_iterator(xs, Square{}),
                                         thrust::make_transform_output_iterator(out, Gray{}), n, stream);
}

constexpr int ROW_THREADS = 256, ROW_ITEMS = 4, ROW = ROW_THREADS * ROW_ITEMS;

// One block for each row, which stays in registers.
__global__ void __launch_bounds__(ROW_THREADS) softmax_rows(const float* __restrict__ xs, float* __restrict__ out) {
    using Reduce = cub::BlockReduce<float, ROW_THREADS>;
    __shared__ Reduce::TempStorage for_peak, for_total;
    __shared__ float peak, total;
    float row[ROW_ITEMS];
    cub::LoadDirectBlockedVectorized(threadIdx.x, const_cast<float*>(xs) + size_t{blockIdx.x} * ROW, row);

    float reduced = Reduce(for_peak).Reduce(row, cuda::maximum<>{});
    if (threadIdx.x == 0) peak = reduced;
    __syncthreads();
    for (float& x : row) x = expf(x - peak);

    reduced = Reduce(for_total).Sum(row);
    if (threadIdx.x == 0) total = reduced;
    __syncthreads();
    for (float& x : row) x /= total;
    cub::StoreDirectBlockedVectorized(threadIdx.x, out + size_t{blockIdx.x} * ROW, row);
}

ALGORITHM(softmax, float, float) {
    if (temp) softmax_rows<<<n / ROW, ROW_THREADS, 0, stream>>>(xs, out);
    return cudaGetLastError();
}
#endif

#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_store.cuh>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_transform.cuh>

#include "baseline.cuh"

struct Saxpy {
    float a;
    __device__ float operator()(float x, float y) const { return a * x + y; }
};

BASELINE(transform, float, float, float, void) {
    return cub::DeviceTransform::Transform(temp, bytes, cuda::std::make_tuple(a, b), x, n, Saxpy{2}, stream);
}

UNARY(reduce, float, float) { return cub::DeviceReduce::Sum(temp, bytes, a, x, n, stream); }

// The index goes to the first eight bytes, and the value after it.
UNARY(argmin, float, long long) { return cub::DeviceReduce::ArgMin(temp, bytes, a, (float*)(x + 1), x, n, stream); }
UNARY(argmax, float, long long) { return cub::DeviceReduce::ArgMax(temp, bytes, a, (float*)(x + 1), x, n, stream); }

UNARY(histogram, u8, u32) { return cub::DeviceHistogram::HistogramEven(temp, bytes, a, x, 257, 0, 256, n, stream); }

UNARY(histogram_even, float, u32) {
    return cub::DeviceHistogram::HistogramEven(temp, bytes, a, x, 257, 0.0f, 1.0f, n, stream);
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

UNARY(softmax, float, float) {
    if (temp) softmax_rows<<<n / ROW, ROW_THREADS, 0, stream>>>(a, x);
    return cudaGetLastError();
}

// Unmodified CUB behind one signature. With no `temp`, each only says how many bytes of it are needed.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cub/device/device_transform.cuh>

// Counts are `int`: CUB tunes differently for 64-bit ones.
#define ALGORITHM(name, In, Out) \
    extern "C" cudaError_t name(void* temp, size_t& bytes, const In* xs, const In* ys, Out* out, int* kept, int n)

struct Odd {
    __device__ bool operator()(unsigned x) const { return x & 1; }
};

struct Saxpy {
    float a;
    __device__ float operator()(float x, float y) const { return a * x + y; }
};

ALGORITHM(cub_reduce, float, float) { return cub::DeviceReduce::Sum(temp, bytes, xs, out, n); }

ALGORITHM(cub_scan, unsigned, unsigned) { return cub::DeviceScan::InclusiveSum(temp, bytes, xs, out, n); }

ALGORITHM(cub_sort, unsigned, unsigned) { return cub::DeviceRadixSort::SortKeys(temp, bytes, xs, out, n); }

ALGORITHM(cub_select, unsigned, unsigned) { return cub::DeviceSelect::If(temp, bytes, xs, out, kept, n, Odd{}); }

ALGORITHM(cub_histogram, unsigned char, unsigned) {
    return cub::DeviceHistogram::HistogramEven(temp, bytes, xs, out, 257, 0, 256, n);
}

ALGORITHM(cub_transform, float, float) {
    return cub::DeviceTransform::Transform(temp, bytes, cuda::std::make_tuple(xs, ys), out, n, Saxpy{2});
}

#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cub/device/device_scan.cuh>

#include "baseline.cuh"

#define SCAN(name, T) \
    UNARY(name, T, T) { return cub::DeviceScan::InclusiveSum(temp, bytes, a, x, n, stream); }

SCAN(scan, u32)
SCAN(scan_u8, u8)
SCAN(scan_u64, u64)
SCAN(scan_f32, float)
SCAN(scan_f64, double)

UNARY(scan_pairs, Pair, Pair) { return cub::DeviceScan::InclusiveScan(temp, bytes, a, x, Plus{}, n, stream); }

struct Square {
    __host__ __device__ u32 operator()(u32 x) const { return x * x; }
};

struct Gray {
    __host__ __device__ u32 operator()(u32 x) const { return x ^ x >> 1; }
};

UNARY(map_scan_map, u32, u32) {
    return cub::DeviceScan::InclusiveSum(temp, bytes, thrust::make_transform_iterator(a, Square{}),
                                         thrust::make_transform_output_iterator(x, Gray{}), n, stream);
}

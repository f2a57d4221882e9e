#include <cub/device/device_for.cuh>
#include <cub/device/device_partition.cuh>
#include <cub/device/device_select.cuh>

#include "baseline.cuh"

#define FILTER(name, T) \
    UNARY(name, T, T) { return cub::DeviceSelect::If(temp, bytes, a, x, count, n, Odd{}, stream); }

FILTER(filter, u32)
FILTER(filter_u8, u8)
FILTER(filter_u64, u64)
FILTER(filter_f32, float)
FILTER(filter_f64, double)
FILTER(filter_pairs, Pair)

BASELINE(select_flagged, u32, bool, u32, void) { return cub::DeviceSelect::Flagged(temp, bytes, a, b, x, count, n, stream); }

struct ReverseRest {
    u32* xs;
    const size_t* kept;
    int len;

    __device__ void operator()(int i) const {
        int low = int(*kept) + i, high = len - 1 - i;
        if (low < high) cuda::std::swap(xs[low], xs[high]);
    }
};

// CUB writes the rejected elements in reverse order, so a second call reverses them.
UNARY(partition, u32, u32) {
    cudaError_t error = cub::DevicePartition::If(temp, bytes, a, x, count, n, Odd{}, stream);
    return error || !temp ? error : cub::DeviceFor::Bulk(n / 2, ReverseRest{x, count, n}, stream);
}

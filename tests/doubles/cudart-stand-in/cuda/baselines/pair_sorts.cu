#include <cub/device/device_for.cuh>
#include <cub/device/device_radix_sort.cuh>

#include "baseline.cuh"

BASELINE(sort_pairs, u32, u32, u32, u32) { return cub::DeviceRadixSort::SortPairs(temp, bytes, a, x, b, y, n, 0, 32, stream); }

struct Number {
    u64* out;
    __device__ void operator()(int i) const { out[i] = i; }
};

// Sorts the indices by their keys, and sets `keys` and `indices` to the results. Both lie in `temp`, unless
// the caller supplies `indices`.
template <bool DESCENDING>
cudaError_t sort_indices(void* temp, size_t& bytes, const u32* a, u32*& keys, u64*& indices, int n, cudaStream_t stream) {
    size_t each = (size_t(n) * sizeof(u64) + 255) / 256 * 256, rest = temp ? bytes - 3 * each : 0;
    char* start = static_cast<char*>(temp);
    u64* numbers = reinterpret_cast<u64*>(start);
    if (temp) {
        keys = reinterpret_cast<u32*>(start + each), temp = start + 3 * each;
        if (!indices) indices = reinterpret_cast<u64*>(start + 2 * each);
        if (cudaError_t error = cub::DeviceFor::Bulk(n, Number{numbers}, stream)) return error;
    }
    cudaError_t error;
    if constexpr (DESCENDING) {
        error = cub::DeviceRadixSort::SortPairsDescending(temp, rest, a, keys, numbers, indices, n, 0, 32, stream);
    } else {
        error = cub::DeviceRadixSort::SortPairs(temp, rest, a, keys, numbers, indices, n, 0, 32, stream);
    }
    return bytes = rest + 3 * each, error;
}

UNARY(argsort, u32, u64) {
    u32* keys = nullptr;
    return sort_indices<false>(temp, bytes, a, keys, x, n, stream);
}

// This version of CUB has no top-k, so this sorts everything and copies the first 1,000.
BASELINE(top_k, u32, void, u32, u64) {
    u32* keys = nullptr;
    u64* indices = nullptr;
    cudaError_t error = sort_indices<true>(temp, bytes, a, keys, indices, n, stream);
    if (error || !temp) return error;
    error = cudaMemcpyAsync(x, keys, 1000 * sizeof(u32), cudaMemcpyDeviceToDevice, stream);
    return error ? error : cudaMemcpyAsync(y, indices, 1000 * sizeof(u64), cudaMemcpyDeviceToDevice, stream);
}

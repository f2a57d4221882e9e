#include <cub/device/device_radix_sort.cuh>

#include "baseline.cuh"

#define SORT(name, T) \
    UNARY(name, T, T) { return cub::DeviceRadixSort::SortKeys(temp, bytes, a, x, n, 0, 8 * sizeof(T), stream); }

SORT(sort, u32)
SORT(sort_u8, u8)
SORT(sort_u64, u64)
SORT(sort_f32, float)
SORT(sort_f64, double)

UNARY(sort_descending, u32, u32) { return cub::DeviceRadixSort::SortKeysDescending(temp, bytes, a, x, n, 0, 32, stream); }

// Sorts pairs of `u32` by their first element, which is the low half of a `u64`.
UNARY(sort_by_key, u64, u64) { return cub::DeviceRadixSort::SortKeys(temp, bytes, a, x, n, 0, 32, stream); }

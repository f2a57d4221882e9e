#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_segmented_sort.cuh>

#include "baseline.cuh"

BASELINE(segmented_reduce, u32, int, u32, void) {
    return cub::DeviceSegmentedReduce::Sum(temp, bytes, a, x, m - 1, b, b + 1, stream);
}

BASELINE(segmented_sort, u32, int, u32, void) {
    return cub::DeviceSegmentedSort::StableSortKeys(temp, bytes, a, x, n, m - 1, b, b + 1, stream);
}

#include <cub/device/device_for.cuh>
#include <cub/device/device_merge.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/thread/thread_search.cuh>

#include "baseline.cuh"

UNARY(sort_by, u32, u32) { return cub::DeviceMergeSort::StableSortKeysCopy(temp, bytes, a, x, n, Less{}, stream); }

BASELINE(merge, u32, u32, u32, void) { return cub::DeviceMerge::MergeKeys(temp, bytes, a, n, b, m, x, Less{}, stream); }

// CUB has these searches only for one thread, so each thread takes one query.
template <bool UPPER> struct Search {
    const u32 *sorted, *queries;
    u64* out;
    int len;

    __device__ void operator()(int i) const {
        out[i] = UPPER ? cub::UpperBound(sorted, len, queries[i]) : cub::LowerBound(sorted, len, queries[i]);
    }
};

BASELINE(lower_bound, u32, u32, u64, void) { return cub::DeviceFor::Bulk(temp, bytes, m, Search<false>{a, b, x, n}, stream); }
BASELINE(upper_bound, u32, u32, u64, void) { return cub::DeviceFor::Bulk(temp, bytes, m, Search<true>{a, b, x, n}, stream); }

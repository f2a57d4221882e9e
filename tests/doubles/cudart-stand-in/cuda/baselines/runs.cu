#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "baseline.cuh"

UNARY(unique, u32, u32) { return cub::DeviceSelect::Unique(temp, bytes, a, x, count, n, stream); }

BASELINE(run_lengths, u32, void, u32, u64) {
    return cub::DeviceRunLengthEncode::Encode(temp, bytes, a, x, y, count, n, stream);
}

BASELINE(reduce_by_key, u32, u32, u32, u32) {
    return cub::DeviceReduce::ReduceByKey(temp, bytes, a, x, b, y, count, cuda::std::plus<>{}, n, stream);
}

BASELINE(scan_by_key, u32, u32, u32, void) {
    return cub::DeviceScan::InclusiveSumByKey(temp, bytes, a, b, x, n, cuda::std::equal_to<>{}, stream);
}

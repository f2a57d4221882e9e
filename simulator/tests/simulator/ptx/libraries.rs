//! Kernels that use NVIDIA's header libraries, whose inline PTX no compiler would write.

use super::*;
use crate::host::schedules;

const SOURCE: &str = r#"
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline_primitives.h>
#include <cuda_awbarrier_primitives.h>
namespace cg = cooperative_groups;

// A tile of two warps meets in the shared memory that the driver reserves.
extern "C" __global__ void tiles(unsigned* xs) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    xs[threadIdx.x] = cg::reduce(tile, xs[threadIdx.x], cg::plus<unsigned>());
}

template <bool COUNTED> __device__ void reverse(unsigned* xs) {
    __shared__ unsigned staged[128];
    __shared__ __mbarrier_t ready;
    if (threadIdx.x == 0) __mbarrier_init(&ready, COUNTED ? 256 : 128);
    __syncthreads();
    __pipeline_memcpy_async(&staged[threadIdx.x], &xs[threadIdx.x], 4);
    if (COUNTED) asm volatile("cp.async.mbarrier.arrive.noinc.b64 [%0];" :: "l"(&ready) : "memory");
    else __pipeline_arrive_on(&ready);
    __mbarrier_token_t token = __mbarrier_arrive(&ready);
    while (!__mbarrier_test_wait(&ready, token)) {}
    xs[threadIdx.x] = staged[127 - threadIdx.x];
}
extern "C" __global__ void uncounted(unsigned* xs) { reverse<false>(xs); }
extern "C" __global__ void counted(unsigned* xs) { reverse<true>(xs); }
"#;

#[test]
fn large_tiles_and_copies_that_arrive_on_an_mbarrier_run() {
    let Some(module) = compile("libraries", SOURCE) else { return };
    let xs: Vec<u32> = (0..128).map(|i| i * i).collect();
    let sums: Vec<u32> = xs.chunks(64).flat_map(|tile| [tile.iter().sum(); 64]).collect();
    let reversed: Vec<u32> = xs.iter().rev().copied().collect();
    for (name, expected) in [("tiles", &sums), ("uncounted", &reversed), ("counted", &reversed)] {
        for options in schedules(4) {
            let memory = Memory::new();
            let address = upload(&memory, &xs);
            let outcome = run(&memory, &module, name, Grid::linear(1, 128), &[address], &options);
            outcome.unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(download::<u32>(&memory, address, 128), *expected, "{name}");
        }
    }
    assert_eq!(module.function("tiles").unwrap().static_shared_bytes(), 0);
}

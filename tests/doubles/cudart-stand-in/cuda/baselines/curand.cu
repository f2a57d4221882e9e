#include <curand_kernel.h>

#include "baseline.cuh"

constexpr int WORDS = 11;

__global__ void draw(const u64* seeds, const u64* streams, u32* words) {
    curandStatePhilox4_32_10_t state;
    curand_init(seeds[threadIdx.x], streams[threadIdx.x], 0, &state);
    for (int i = 0; i < WORDS; ++i) words[threadIdx.x * WORDS + i] = curand(&state);
}

// The first words of cuRAND's Philox, for each of up to 1,024 seeds and streams.
BASELINE(philox, u64, u64, u32, void) {
    if (temp) draw<<<1, n, 0, stream>>>(a, b, x);
    return cudaGetLastError();
}

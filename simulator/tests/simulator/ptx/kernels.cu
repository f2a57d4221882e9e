// Kernels for kernels.rs. Each takes one array of words, and perhaps a flag that plants a fault.
typedef unsigned u32;
#define KERNEL(name) extern "C" __global__ void name(u32* xs, u32 planted)
#define TID threadIdx.x
#define GID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(indices) {
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    xs[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + 32 * (thread / 32) + lane;
}

KERNEL(collectives) {
    u32 x = xs[TID], half = TID < 16 ? 0xffff : 0xffff0000;
    int same;
    u32 results[] = {
        __shfl_sync(~0u, x, x, 8),        __shfl_up_sync(~0u, x, 3, 16),
        __shfl_down_sync(~0u, x, 5, 16),  __shfl_xor_sync(half, x, 9),
        __ballot_sync(half, x & 1),       (u32)__all_sync(half, x < 37) + 2 * __any_sync(half, x == 4) + 4 * __uni_sync(half, x < 37),
        __match_any_sync(~0u, x),         __match_all_sync(half, (unsigned long long)(TID / 24) << 40, &same) + same,
        __reduce_add_sync(half, x),       (u32)__reduce_min_sync(~0u, 20 - (int)x),
        (u32)__syncthreads_count(x & 1) + 100 * __syncthreads_and(x < 41) + 1000 * __syncthreads_or(x > 41),
    };
    for (int i = 0; i < 11; i++) xs[32 * i + TID] = results[i];
}

// The two sides meet at different instructions, and a lane that has ended is not waited for.
KERNEL(apart) {
    if (TID >= 30) return;
    u32 x = xs[TID];
    if (TID & 1) asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1; add.u32 %0, %0, 100;" : "+r"(x));
    else asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+r"(x));
    __syncthreads();
    xs[TID] = x;
}

KERNEL(atomics) {
    __shared__ u32 shared[10];
    if (TID < 10) shared[TID] = xs[TID];
    __syncthreads();
    u32* p = planted ? shared : xs;
    atomicAdd(p, TID), atomicMin((int*)p + 1, 5 - (int)TID), atomicMax(p + 2, TID), atomicXor(p + 3, TID * TID);
    atomicInc(p + 4, 9), atomicDec(p + 5, 9), atomicOr(p + 6, 1 << TID % 20), atomicAdd((float*)p + 7, 1e-42f);
    for (u32 old = 0, seen; (seen = atomicCAS(p + 8, old, old + 3)) != old;) old = seen;
    atomicExch(p + 9, 77);
    __syncthreads();
    if (TID < 10) xs[TID] = p[TID];
}

struct Pair { short low; unsigned char parts[3]; };
__device__ u32 table[4] = {10, 20, 30};
__device__ u32* second = &table[1];
__constant__ signed char steps[2] = {-1, 1};

__device__ __noinline__ Pair bump(Pair pair, u32* own, u32 i) {
    pair.parts[i % 3] += own[i % 5];
    return pair;
}

extern "C" __global__ void calls(u32* xs, Pair pair) {
    extern __shared__ u32 dynamic[];
    u32 own[5] = {1, 2, 3, 4, 5};
    dynamic[TID] = second[TID % 3];
    __syncthreads();
    Pair bumped = bump(bump(pair, own, TID), TID & 1 ? own : dynamic, TID + 1);
    xs[TID] = bumped.low * steps[TID & 1] + bumped.parts[0] + 256 * bumped.parts[1] + 65536 * bumped.parts[2];
    if (TID == 0) table[0]++;
}

KERNEL(copies) {
    __shared__ alignas(16) u32 tile[256];
    __shared__ unsigned long long gate;
    u32 to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&gate), leader, done = planted;
    asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(leader));
    if (leader && TID < 32) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(at));
    __syncthreads();
    if (leader && TID >= 32) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 768, [%2];"
                     "mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [%2], 768;" ::"r"(to), "l"(xs + 64), "r"(at) : "memory");
    }
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, 4; cp.async.commit_group; cp.async.wait_group 0;"
                 ::"r"(to + 768 + 4 * TID), "l"(xs + TID) : "memory");
    while (!done) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at) : "memory");
    }
    xs[TID] = tile[TID] + tile[TID + 128] + tile[TID + 192];
}

// Warp 1 produces and goes on, warp 0 consumes, and warp 2 takes no part.
KERNEL(named_barrier) {
    __shared__ u32 tile[32];
    if (TID / 32 == 1) {
        tile[TID % 32] = TID;
        asm volatile("bar.arrive 3, 64;" ::: "memory");
    } else if (TID < 32) {
        asm volatile("bar.sync %0, 64;" ::"r"(3 + planted) : "memory");
        xs[TID] = tile[31 - TID];
    }
}

// A running sum, passed from each block to the next. The planted faults narrow or drop the ordering.
KERNEL(chain) {
    u32 *flag = xs + 2 * blockIdx.x, seen = 0, before = 0;
    if (TID != 0) return;
    while (blockIdx.x && !seen) {
        asm volatile("ld.acquire.gpu.u32 %0, [%1]; nanosleep.u32 20;" : "=r"(seen) : "l"(flag - 2) : "memory");
        if (seen) before = flag[-1];
    }
    flag[1] = before + blockIdx.x;
    if (planted == 0) asm volatile("st.release.gpu.u32 [%0], 1;" ::"l"(flag) : "memory");
    if (planted == 1) asm volatile("st.release.cta.u32 [%0], 1;" ::"l"(flag) : "memory");
    if (planted == 2) *(volatile u32*)flag = 1;
}

// The CUDA guide's one-launch sum.
KERNEL(last_block) {
    __shared__ bool last;
    if (TID == 0) {
        xs[2 + blockIdx.x] = blockIdx.x;
        if (!planted) __threadfence();
        last = atomicInc(xs, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (last && TID < gridDim.x) atomicAdd(xs + 1, xs[2 + TID]);
    if (last && TID == 0) xs[0] = 0;
}

KERNEL(half_warps) {
    __shared__ u32 tile[32];
    tile[TID] = TID;
    __syncwarp(TID < 16 ? 0xffff : 0xffff0000);
    xs[TID] = tile[TID ^ (planted ? 16 : 15)];
}

KERNEL(never_written) {
    __shared__ u32 tile[32];
    if (TID < 20) tile[TID] = TID;
    __syncthreads();
    u32 x = *(volatile u32*)&tile[TID];
    if (TID < 20 + planted && x % 2) xs[TID] = 1;
}

KERNEL(planted_faults) {
    __shared__ u32 tile[32];
    volatile u32 own[4], *generic = planted & 1 ? tile : xs;
    if (planted == 1 || planted == 2) generic[TID + 1] = 1;
    if (planted == 3) own[TID] = 1;
    if (planted == 4) *(uint2*)(xs + 1) = make_uint2(1, 2);
    if (planted == 5) __trap();
    if (planted == 6) while (*(volatile u32*)xs == 0) {}
    if (planted == 7) __syncwarp(1);
    if (planted == 8 && TID < 5) asm volatile("bar.sync 0; // here");
    if (planted == 8 && TID >= 5) asm volatile("bar.sync 1;");
}

extern "C" __device__ int printf(const char*, ...);

KERNEL(prints) {
    if (TID < 2) printf("%u: %5d|%-4x|%05.1f|%g|%e|%llu|%s%c 100%%\n", TID, -7, 255, 2.5f + TID, 1e-5, 1234.5, ~0ull, "o", 'k');
}

#line 100 "src/reverse.rs"
KERNEL(reverse) {
    __shared__ u32 tile[64];
    tile[TID] = xs[GID];
    if (!planted) __syncthreads();
    atomicExch(xs + GID, tile[63 - TID]);
}

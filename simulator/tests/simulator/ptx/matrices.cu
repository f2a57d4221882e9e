// Every layout here is from the PTX manual's "Warp Level Matrix Multiply-Accumulate Instructions".
#include <mma.h>
using namespace nvcuda;
typedef unsigned u32;

#define KERNEL(name) extern "C" __global__ void name
#define GROUP (threadIdx.x / 4)
#define MEMBER (threadIdx.x % 4)

// `a` has 16 rows and `b` has 8 columns, each of 32 bytes. `c` has 16 rows of 8 sums.
#define FACTORS \
    "r"(a[GROUP * 8 + MEMBER]), "r"(a[GROUP * 8 + 64 + MEMBER]), "r"(a[GROUP * 8 + 4 + MEMBER]), \
    "r"(a[GROUP * 8 + 68 + MEMBER]), "r"(b[GROUP * 8 + MEMBER]), "r"(b[GROUP * 8 + 4 + MEMBER])
#define MMA(name, form) KERNEL(name)(const u32* a, const u32* b, u32* c) { \
    c += GROUP * 8 + 2 * MEMBER; \
    asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[64]), "+r"(c[65]) : FACTORS); \
}
MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16.f32")
MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA(mma_s8, "m16n8k32.row.col.s32.s8.s8.s32")
MMA(mma_u8_s8, "m16n8k32.row.col.s32.u8.s8.s32")
MMA(mma_saturating, "m16n8k32.row.col.satfinite.s32.s8.s8.s32")

KERNEL(mma_f16_sums)(const u32* a, const u32* b, u32* c) {
    c += GROUP * 4 + MEMBER;
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
        : "+r"(c[0]), "+r"(c[32]) : FACTORS);
}

// All three matrices have rows of 32, in the layout that the fragment names.
template <int M, int N, int K, class Factor, class Left, class Right, class Stored, class Sum>
__device__ void whole(const Stored* a, const Stored* b, Sum* c) {
    wmma::fragment<wmma::matrix_a, M, N, K, Factor, Left> left;
    wmma::fragment<wmma::matrix_b, M, N, K, Factor, Right> right;
    wmma::fragment<wmma::accumulator, M, N, K, Sum> sums;
    wmma::load_matrix_sync(left, a, 32);
    wmma::load_matrix_sync(right, b, 32);
    wmma::load_matrix_sync(sums, c, 32, wmma::mem_row_major);
    wmma::mma_sync(sums, left, right, sums);
    wmma::store_matrix_sync(c + 1024, sums, 32, wmma::mem_col_major);
}
#define WMMA(name, m, n, k, Factor, Stored, Sum, left, right) KERNEL(name)(const Stored* a, const Stored* b, Sum* c) { \
    whole<m, n, k, Factor, wmma::left##_major, wmma::right##_major>(a, b, c); \
}
WMMA(wmma_square, 16, 16, 16, half, half, float, row, col)
WMMA(wmma_tall, 32, 8, 16, half, half, half, col, row)
WMMA(wmma_wide, 8, 32, 16, half, half, float, row, row)
WMMA(wmma_bf16, 8, 32, 16, __nv_bfloat16, __nv_bfloat16, float, col, col)
WMMA(wmma_tf32, 16, 16, 8, wmma::precision::tf32, float, float, row, col)
WMMA(wmma_s8, 32, 8, 16, signed char, signed char, int, row, row)

// Four 8 by 8 matrices of 16-bit numbers. Lane `l` gives the address of row `l`.
#define MATRICES(name, load, store) KERNEL(name)(uint4* xs, uint4* registers, u32 barrier) { \
    __shared__ uint4 from[32], to[32]; \
    from[31 - threadIdx.x] = xs[31 - threadIdx.x]; \
    if (barrier) __syncwarp(); \
    uint4 r; \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" load ".shared.b16 {%0, %1, %2, %3}, [%4];" \
        : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"((u32)__cvta_generic_to_shared(from + threadIdx.x)) : "memory"); \
    registers[threadIdx.x] = r; \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" store ".b16 [%4], {%0, %1, %2, %3};" \
        :: "r"(r.x), "r"(r.y), "r"(r.z), "r"(r.w), "l"(to + threadIdx.x) : "memory"); \
    __syncwarp(); \
    xs[threadIdx.x] = to[threadIdx.x]; \
}
MATRICES(transposing_load, ".trans", "")
MATRICES(transposing_store, "", ".trans")

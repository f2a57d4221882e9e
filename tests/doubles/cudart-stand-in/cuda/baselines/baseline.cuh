// The baselines that Pitchstone's algorithms are compared with, behind one signature. If `temp` is null, a
// baseline only reports how many bytes of temporary storage it needs.
//
// CUB is unmodified. It is slow to compile, so each file here is built by itself, when it is first needed.
#pragma once
#include <cuda_runtime.h>

// Mirrors `Arrays` in src/lib.rs. Lengths are `int`, since CUB tunes differently for 64-bit ones.
struct Arrays {
    void *inputs[2], *outputs[2];
    size_t* count;
    int lens[2];
};

// Defines a baseline with the inputs `a` and `b`, of `n` and `m` elements, and the outputs `x`, `y` and
// `count`.
#define BASELINE(name, A, B, X, Y)                                                                                      \
    static cudaError_t name(void*, size_t&, const A*, const B*, X*, Y*, size_t*, int, int, cudaStream_t);               \
    extern "C" cudaError_t run_##name(void* temp, size_t& bytes, const Arrays& arrays, cudaStream_t stream) {           \
        return name(temp, bytes, (A*)arrays.inputs[0], (B*)arrays.inputs[1], (X*)arrays.outputs[0],                     \
                    (Y*)arrays.outputs[1], arrays.count, arrays.lens[0], arrays.lens[1], stream);                       \
    }                                                                                                                   \
    static cudaError_t name(void* temp, size_t& bytes, const A* a, const B* b, X* x, Y* y, size_t* count, int n, int m, \
                            cudaStream_t stream)

// Defines a baseline with one input and one output.
#define UNARY(name, In, Out) BASELINE(name, In, void, Out, void)

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;

struct Pair {
    u32 first, second;
    __host__ __device__ Pair operator+(Pair other) const { return {first + other.first, second + other.second}; }
};

struct Odd {
    template <class T> __device__ bool operator()(T x) const { return x & 1; }
    __device__ bool operator()(float x) const { return x < 0.5f; }
    __device__ bool operator()(double x) const { return x < 0.5; }
    __device__ bool operator()(Pair x) const { return x.first & 1; }
};

struct Plus {
    template <class T> __host__ __device__ T operator()(T a, T b) const { return a + b; }
};

struct Less {
    __host__ __device__ bool operator()(u32 a, u32 b) const { return a < b; }
};

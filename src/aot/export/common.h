#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#ifndef __cplusplus
#include <stdalign.h>
#include <stdbool.h>
#endif

#ifndef PITCHSTONE_COMMON
#define PITCHSTONE_COMMON

// What a cudaStream_t points to. A launcher works on the current device, and NULL is its stream 0.
struct CUstream_st;

typedef enum pitchstone_status {
    PITCHSTONE_OK = 0,
    // A length, a pointer or an argument is wrong. Nothing ran.
    PITCHSTONE_INVALID_INPUT = 1,
    // The kernel panicked. What it writes is unspecified, and the device is still usable.
    PITCHSTONE_PANIC = 2,
    // A call of CUDA's failed.
    PITCHSTONE_CUDA_ERROR = 3
} pitchstone_status;

// Filled in by every function that is not given NULL for it.
typedef struct pitchstone_error {
    // The cudaError_t behind PITCHSTONE_CUDA_ERROR, or 0.
    int cuda_error;
    // What went wrong and where, or an empty string.
    char message[1020];
} pitchstone_error;

#endif

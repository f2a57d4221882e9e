// The callbacks through which runtime.cpp does its work, on the simulator or on a driver.
#pragma once
#include <cuda_runtime_api.h>

// Mirrors `Kernel` in src/device.rs.
struct Kernel {
    unsigned registers, shared_bytes, local_bytes, max_threads;
};

// Mirrors `Hooks` in src/device.rs. A hook returns false on failure, and keeps the reason itself.
struct Hooks {
    void* device;
    bool (*describe)(void* device, const char* name, Kernel* kernel);
    bool (*launch)(void* device, const char* name, const dim3* blocks, const dim3* threads, unsigned shared_bytes,
                   void** arguments);
    bool (*memset)(void* device, void* to, unsigned char byte, size_t bytes);
    bool (*copy)(void* device, void* to, const void* from, size_t bytes);
    bool (*download)(void* device, void* to, const void* from, size_t bytes);
    unsigned (*occupancy)(unsigned threads, unsigned registers, unsigned shared_bytes);
    unsigned multiprocessors, max_blocks, shared_bytes_per_block, shared_bytes_opt_in;
};

extern "C" const void* stand_in_image();
extern "C" void stand_in_attach(const Hooks* to);

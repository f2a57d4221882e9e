// Hooks that pass the runtime's work to a CUDA driver. NVIDIA's runtime needs private entry points that only
// NVIDIA's driver has, so the benchmark uses these to test its GPU code on the stand-in driver.
#include <cuda.h>
#include <dlfcn.h>

#include "hooks.h"

namespace {

void* driver;
CUstream stream;
CUmodule module;

#define DRIVER(name, ...) (((decltype(&name))dlsym(driver, #name))(__VA_ARGS__) == CUDA_SUCCESS)

// These made-up values affect only the size of CUB's grids.
bool describe(void*, const char*, Kernel* kernel) { return *kernel = {32, 0, 0, 1024}, true; }
unsigned occupancy(unsigned, unsigned, unsigned) { return 2; }

bool launch(void*, const char* name, const dim3* blocks, const dim3* threads, unsigned shared_bytes, void** arguments) {
    CUfunction function;
    return DRIVER(cuModuleGetFunction, &function, module, name) &&
           DRIVER(cuLaunchKernel, function, blocks->x, blocks->y, blocks->z, threads->x, threads->y, threads->z,
                  shared_bytes, stream, arguments, nullptr);
}

bool fill(void*, void* to, unsigned char byte, size_t bytes) {
    return bytes == 0 || DRIVER(cuMemsetD8Async, (CUdeviceptr)to, byte, bytes, stream);
}

bool copy(void*, void* to, const void* from, size_t bytes) {
    return bytes == 0 || DRIVER(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
}

bool download(void*, void* to, const void* from, size_t bytes) {
    return DRIVER(cuMemcpyDtoHAsync_v2, to, (CUdeviceptr)from, bytes, stream) && DRIVER(cuStreamSynchronize, stream);
}

const Hooks hooks{nullptr, describe, launch, fill, copy, download, occupancy, 132, 0x7fffffff, 48 << 10, 227 << 10};

}  // namespace

// Sends all later work to the stream `to`. The driver at `path` must be loaded already, with its context
// current.
extern "C" bool stand_in_use_driver(const char* path, CUstream to) {
    if (!driver) driver = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    stream = to;
    stand_in_attach(&hooks);
    return driver && (module || DRIVER(cuModuleLoadData, &module, stand_in_image()));
}

// Unloads the module. All its work must have finished.
extern "C" bool stand_in_leave_driver() { return !module || DRIVER(cuModuleUnload, module); }

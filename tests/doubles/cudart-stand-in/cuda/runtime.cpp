// The part of the CUDA runtime that CUB calls. It has one device and one stream, and passes the work to the
// hooks.
#include <map>

#include "hooks.h"

namespace {

struct Configuration {
    dim3 blocks, threads;
    size_t shared_bytes;
    cudaStream_t stream;
};

const void* image;
thread_local const Hooks* hooks;
thread_local Configuration configuration;
thread_local cudaError_t last_error;

// A function-local static, since kernels may register themselves before this file's globals are constructed.
std::map<const void*, const char*>& names() {
    static std::map<const void*, const char*> names;
    return names;
}

cudaError_t outcome(bool succeeded) { return succeeded ? cudaSuccess : last_error = cudaErrorInvalidValue; }

template <class T, class U> cudaError_t answer(T* to, U value) { return *to = value, cudaSuccess; }

}  // namespace

extern "C" {

const void* stand_in_image() { return image; }
void stand_in_attach(const Hooks* to) { hooks = to, last_error = cudaSuccess; }

// The wrapper is a magic number, a version and then the address of the fat binary.
void** __cudaRegisterFatBinary(void** wrapper) { return image = wrapper[1], wrapper; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*, int*) {
    names()[stub] = name;
}

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t stream) {
    return answer(&configuration, Configuration{blocks, threads, shared_bytes, stream});
}

cudaError_t __cudaPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared_bytes, cudaStream_t* stream) {
    *blocks = configuration.blocks, *threads = configuration.threads, *shared_bytes = configuration.shared_bytes;
    return answer(stream, configuration.stream);
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) { return answer(kernel, (cudaKernel_t)stub); }

cudaError_t __cudaLaunchKernel(cudaKernel_t stub, dim3 blocks, dim3 threads, void** arguments, size_t shared_bytes,
                               cudaStream_t) {
    return outcome(hooks->launch(hooks->device, names().at(stub), &blocks, &threads, shared_bytes, arguments));
}

// The attributes are ignored: CUB uses them only to let a kernel start before the previous one has finished.
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* stub, void** arguments) {
    return __cudaLaunchKernel((cudaKernel_t)stub, how->gridDim, how->blockDim, arguments, how->dynamicSmemBytes, 0);
}

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaSetDevice(int device) { return outcome(device == 0); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorString(cudaError_t) { return "the stand-in runtime refused a call"; }

cudaError_t cudaGetLastError() {
    cudaError_t error = last_error;
    return last_error = cudaSuccess, error;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
    switch (attribute) {
        case cudaDevAttrMultiProcessorCount: return answer(value, hooks->multiprocessors);
        case cudaDevAttrMaxGridDimX: return answer(value, hooks->max_blocks);
        case cudaDevAttrMaxSharedMemoryPerBlock: return answer(value, hooks->shared_bytes_per_block);
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return answer(value, hooks->shared_bytes_opt_in);
        default: return outcome(false);
    }
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
    Kernel kernel;
    if (!hooks->describe(hooks->device, names().at(stub), &kernel)) return outcome(false);
    *attributes = {};
    attributes->numRegs = kernel.registers;
    attributes->sharedSizeBytes = kernel.shared_bytes;
    attributes->localSizeBytes = kernel.local_bytes;
    attributes->maxThreadsPerBlock = kernel.max_threads;
    attributes->ptxVersion = attributes->binaryVersion = ARCH;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   size_t shared_bytes, unsigned) {
    Kernel kernel;
    if (!hooks->describe(hooks->device, names().at(stub), &kernel)) return outcome(false);
    return answer(blocks, hooks->occupancy(threads, kernel.registers, kernel.shared_bytes + shared_bytes));
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) {
    return outcome(hooks->memset(hooks->device, to, byte, bytes));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
    return outcome((kind == cudaMemcpyDeviceToHost ? hooks->download : hooks->copy)(hooks->device, to, from, bytes));
}

// CUB waits only for a download, and the hook has done that already.
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
}

// A minimal CUDA runtime on top of the driver API, with only the functions that an export and its test call.
// NVIDIA's own runtime needs undocumented parts of the driver, which the stand-in driver lacks.
// The runtime and the driver use the same error numbers, so errors are passed through unchanged.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <map>

namespace {

struct Registered {
    const void* image;
    const char* name;
    CUfunction function;
};

// A function-local static, because kernels may register before this file's globals are constructed.
std::map<const void*, Registered>& kernels() {
    static std::map<const void*, Registered> kernels;
    return kernels;
}

std::map<const void*, CUmodule> modules;

void must(CUresult code) {
    if (code != CUDA_SUCCESS) abort();
}

CUfunction function(const void* stub) {
    Registered& kernel = kernels().at(stub);
    CUmodule& module = modules[kernel.image];
    if (!module) must(cuModuleLoadData(&module, kernel.image));
    if (!kernel.function) must(cuModuleGetFunction(&kernel.function, module, kernel.name));
    return kernel.function;
}

}  // namespace

extern "C" {

// The wrapper is a magic number, a version and then the address of the fat binary.
void** __cudaRegisterFatBinary(void** wrapper) { return wrapper; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** wrapper, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
    kernels()[stub] = {wrapper[1], name, nullptr};
}

// nvcc's host stubs link to these functions, but only a `<<<>>>` launch would call the stubs.
void __cudaPopCallConfiguration() { abort(); }
void __cudaGetKernel() { abort(); }
void __cudaLaunchKernel() { abort(); }

cudaError_t cudaSetDevice(int device) {
    CUcontext context;
    must(cuInit(0)), must(cuDevicePrimaryCtxRetain(&context, device));
    return (cudaError_t)cuCtxSetCurrent(context);
}

// Releases the context, after which the stand-in fails the process if any resource has leaked.
cudaError_t cudaDeviceReset() {
    for (auto& [image, module] : modules) must(cuModuleUnload(module));
    return (cudaError_t)cuDevicePrimaryCtxRelease(0);
}

const char* cudaGetErrorString(cudaError_t code) {
    const char* name;
    return must(cuGetErrorName((CUresult)code, &name)), name;
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 blocks, dim3 threads, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
    return (cudaError_t)cuLaunchKernel(function(stub), blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z,
                                       shared_bytes, stream, arguments, nullptr);
}

cudaError_t cudaGetDevice(int* device) { return (cudaError_t)cuCtxGetDevice(device); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    return (cudaError_t)cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device);
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
    return (cudaError_t)cuFuncSetAttribute(function(stub), (CUfunction_attribute)attribute, value);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    if (kind == cudaMemcpyHostToDevice) return (cudaError_t)cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, stream);
    if (kind == cudaMemcpyDeviceToHost) return (cudaError_t)cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, stream);
    return (cudaError_t)cuMemcpyDtoDAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
    return (cudaError_t)cuMemsetD8Async((CUdeviceptr)to, byte, bytes, stream);
}

cudaError_t cudaMallocAsync(void** to, size_t bytes, cudaStream_t stream) {
    return (cudaError_t)cuMemAllocAsync((CUdeviceptr*)to, bytes, stream);
}

cudaError_t cudaFreeAsync(void* at, cudaStream_t stream) { return (cudaError_t)cuMemFreeAsync((CUdeviceptr)at, stream); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* to, unsigned flags) { return (cudaError_t)cuStreamCreate(to, flags); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return (cudaError_t)cuStreamQuery(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return (cudaError_t)cuStreamSynchronize(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return (cudaError_t)cuStreamDestroy(stream); }
}

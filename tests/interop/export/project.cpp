// A C++ program that uses two exports. It prints each call's result, which export/mod.rs checks.
#include <cuda_runtime_api.h>

#include <iostream>
#include <numeric>
#include <vector>

#include "demo.h"
#include "other.h"

cudaStream_t stream;
pitchstone_error error;

template <class T> struct Device {
    T* first = nullptr;
    size_t len;

    Device(std::vector<T> data) : len(data.size()) {
        cudaMallocAsync((void**)&first, len * sizeof(T), stream);
        cudaMemcpyAsync(first, data.data(), len * sizeof(T), cudaMemcpyHostToDevice, stream);
    }

    ~Device() { cudaFreeAsync(first, stream); }

    std::vector<T> copy_out() const {
        std::vector<T> data(len);
        cudaMemcpyAsync(data.data(), first, len * sizeof(T), cudaMemcpyDeviceToHost, stream);
        return cudaStreamSynchronize(stream), data;
    }
};

void say(const char* name, pitchstone_status status) {
    std::cout << name << ": " << status << ' ' << error.cuda_error << ' ' << error.message << '\n';
}

template <class T> void say(const char* name, pitchstone_status status, const Device<T>& values) {
    if (status != PITCHSTONE_OK) return say(name, status);
    std::cout << name << ":";
    for (T value : values.copy_out()) std::cout << ' ' << value;
    std::cout << '\n';
}

void run() {
    Device<float> xs({1, 2, 3}), ys({10, 20, 30}), out({0, 0, 0}), one({0}), half({0.5});
    const pitchstone_status queued = demo_saxpy(2, xs.first, 3, ys.first, 3, out.first, 3, stream, &error);
    std::cout << "waited: " << (cudaStreamQuery(stream) != cudaErrorNotReady) << '\n';
    say("saxpy", queued, out);
    say("other", other_saxpy(half.first, xs.first, 3, out.first, 3, stream, nullptr), out);
    say("empty", demo_saxpy(2, nullptr, 0, nullptr, 0, nullptr, 0, stream, &error));
    say("unequal", demo_saxpy(2, xs.first, 3, ys.first, 2, out.first, 3, stream, &error));
    say("short", demo_saxpy(2, xs.first, 3, ys.first, 3, one.first, 1, stream, &error));
    say("null", demo_saxpy(2, xs.first, 3, nullptr, 3, out.first, 3, stream, &error));
    say("overlap", demo_saxpy(2, xs.first, 2, xs.first, 2, xs.first + 1, 2, stream, &error));

    Device<uint32_t> bad({0, 7, 1}), good({2, 2, 0});
    say("bad index", demo_gather(xs.first, 3, bad.first, 3, out.first, 3, stream, &error));
    say("no message", demo_gather(xs.first, 3, bad.first, 3, out.first, 3, stream, nullptr) == PITCHSTONE_PANIC
                          ? PITCHSTONE_OK : PITCHSTONE_CUDA_ERROR, one);
    say("gather", demo_gather(xs.first, 3, good.first, 3, out.first, 3, stream, &error), out);

    Device<demo_Body> bodies({{{1, 2, 3}, {true, 4}, 0.5}, {{4, 5, 6}, {false, -9}, 0.25}});
    const demo_Tag tag = {true, -2};
    const float wind[3] = {10, 20, 30};
    say("step", demo_step(bodies.first, 2, tag, wind, stream, &error));
    for (const demo_Body& body : bodies.copy_out())
        std::cout << "body: " << body.at[0] << ' ' << body.at[2] << ' ' << body.tag.class_ << ' ' << body.mass << '\n';
    Device<demo_Body> light({{{0, 0, 0}, {false, -300}, -1.5}});
    say("assert", demo_step(light.first, 1, tag, wind, stream, &error));

    std::vector<uint32_t> counting(20000);
    std::iota(counting.begin(), counting.end(), 1);
    size_t total_len = 0, sums_len = 0;
    demo_totals_lengths(counting.size(), &total_len, &sums_len, &error);
    Device<uint32_t> many(counting), total{std::vector<uint32_t>(total_len)}, sums{std::vector<uint32_t>(sums_len)};
    say("total", demo_totals(many.first, many.len, total.first, total.len, sums.first, sums.len, stream, &error), total);
    std::cout << "last sum: " << sums.copy_out().back() << '\n';
    say("reversed", demo_reverse(many.first, many.len, sums.first, sums.len, stream, &error));
    std::cout << "ends: " << sums.copy_out().front() << ' ' << sums.copy_out().back() << '\n';
    say("tickets", demo_tickets(3, good.first, 3, stream, &error), good);
    say("too much scratch", demo_tickets(size_t(1) << 40, good.first, 3, stream, &error));
}

int main() {
    if (cudaSetDevice(0) != cudaSuccess) {
        alignas(16) float host[3];
        return say("no device", demo_saxpy(2, host, 1, host + 1, 1, host + 2, 1, nullptr, &error)), 0;
    }
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    run();
    cudaStreamSynchronize(stream), cudaStreamDestroy(stream);
    return cudaDeviceReset();
}

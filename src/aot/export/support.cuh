// Returns `blocks`, or the blocks that `items` need at `each` to a block if that is more.
inline uint64_t blocksFor(uint64_t blocks, uint64_t items, uint64_t each) {
    const uint64_t needed = items / each + (items % each != 0);
    return needed > blocks ? needed : blocks;
}

// A number in a message.
struct Number {
    char text[32];

    explicit Number(uint64_t x) { snprintf(text, sizeof text, "%llu", (unsigned long long)x); }
    explicit Number(int64_t x) { snprintf(text, sizeof text, "%lld", (long long)x); }
    explicit Number(float x) { shortest(x); }
    explicit Number(double x) { shortest(x); }
    operator const char*() const { return text; }

    template <class T> void shortest(T x) {
        for (int digits = 6; digits <= 17; ++digits) {
            snprintf(text, sizeof text, "%.*g", digits, (double)x);
            if ((T)strtod(text, nullptr) == x) break;
        }
    }
};

// An operand in device memory.
struct Vector {
    const char* name;
    const void* first;
    uint64_t len, size, align;
    bool written;

    uintptr_t start() const { return (uintptr_t)first; }
    uintptr_t end() const { return start() + len * size; }
};

// The first panic of a launch, as a kernel records it.
struct Fault {
    uint64_t site, details[2];
};

// One call of a launcher. It keeps the first failure, and after that queues nothing but frees.
struct Call {
    const char* name;
    cudaStream_t stream;
    pitchstone_error* error;
    pitchstone_status status;
    // What each block needs, if the plan decides that.
    uint64_t shared_bytes = 0;

    Call(const char* name, cudaStream_t stream, pitchstone_error* error)
        : name(name), stream(stream), error(error), status(PITCHSTONE_OK) {
        if (error) error->cuda_error = 0, error->message[0] = '\0';
    }

    bool ok() const { return status == PITCHSTONE_OK; }

    bool fail(pitchstone_status why, std::initializer_list<const char*> pieces) {
        if (ok() && error) {
            const size_t room = sizeof error->message;
            const char* form = why == PITCHSTONE_PANIC ? "kernel `%s` panicked at " : "cannot launch `%s`: ";
            size_t len = snprintf(error->message, room, form, name);
            for (const char* piece : pieces)
                if (len < room) len += snprintf(error->message + len, room - len, "%s", piece);
        }
        if (ok()) status = why;
        return false;
    }

    bool cuda(const char* call, cudaError_t code) {
        if (code == cudaSuccess) return ok();
        if (ok() && error) error->cuda_error = code;
        return fail(PITCHSTONE_CUDA_ERROR, {call, " failed: ", cudaGetErrorString(code)});
    }

    bool length(const char* output, uint64_t len, uint64_t needed) {
        return len == needed ||
               fail(PITCHSTONE_INVALID_INPUT,
                    {"`", output, "` has ", Number(len), " elements, but must have ", Number(needed)});
    }

    // Refuses what Rust's types and borrows would rule out: null, misaligned, oversized and overlapping operands.
    bool vectors(std::initializer_list<Vector> all) {
        for (const Vector& it : all) {
            if (it.len == 0) continue;
            if (!it.first || it.start() % it.align)
                fail(PITCHSTONE_INVALID_INPUT, {"`", it.name, "` is null, or is not aligned for its element"});
            if (it.len > PTRDIFF_MAX / it.size)
                fail(PITCHSTONE_INVALID_INPUT, {"`", it.name, "` cannot have ", Number(it.len), " elements"});
            for (const Vector* other = all.begin(); other != &it; ++other)
                if ((it.written || other->written) && other->len && it.start() < other->end() && other->start() < it.end())
                    fail(PITCHSTONE_INVALID_INPUT, {"`", other->name, "` and `", it.name, "` overlap, and one is written"});
        }
        return ok();
    }

    bool launch(const void* kernel, uint64_t blocks, unsigned threads, int shared_bytes, void** arguments) {
        if (ok() && shared_bytes > 48 * 1024)
            cuda("cudaFuncSetAttribute",
                 cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
        return queue(kernel, blocks, threads, shared_bytes, arguments);
    }

    // The kernel is allowed all that the device has, so that host threads with different sizes do not undo each other.
    bool launchSized(const void* kernel, uint64_t blocks, unsigned threads, void** arguments) {
        int device = 0, most = 48 * 1024;
        if (ok() && shared_bytes > (uint64_t)most && cuda("cudaGetDevice", cudaGetDevice(&device)) &&
            cuda("cudaDeviceGetAttribute", cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)))
            cuda("cudaFuncSetAttribute", cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
        if (shared_bytes > (uint64_t)most)
            fail(PITCHSTONE_INVALID_INPUT, {"with these arguments it needs ", Number(shared_bytes),
                                            " bytes of shared memory, and a block can have ", Number((uint64_t)most)});
        return queue(kernel, blocks, threads, shared_bytes, arguments);
    }

    bool queue(const void* kernel, uint64_t blocks, unsigned threads, size_t shared_bytes, void** arguments) {
        // A kernel is right for any number of blocks, so with fewer each takes more.
        const dim3 grid((unsigned)(blocks < 0x7fffffff ? blocks : 0x7fffffff));
        return ok() &&
               cuda("cudaLaunchKernel", cudaLaunchKernel(kernel, grid, dim3(threads), arguments, shared_bytes, stream));
    }

    // Waits for the stream, and returns the record at `from`.
    Fault fault(const void* from) {
        Fault fault = {};
        if (ok()) {
            cuda("cudaMemcpyAsync", cudaMemcpyAsync(&fault, from, sizeof fault, cudaMemcpyDeviceToHost, stream));
            cuda("cudaStreamSynchronize", cudaStreamSynchronize(stream));
        }
        return ok() ? fault : Fault{};
    }
};

// Memory from the stream's pool, for one launch.
struct Scratch {
    Call& call;
    void* first;
    size_t bytes;

    Scratch(Call& call, uint64_t len, size_t size) : call(call), first(nullptr), bytes(len * size) {
        if (size && len > PTRDIFF_MAX / size) call.cuda("cudaMallocAsync", cudaErrorMemoryAllocation);
        if (call.ok() && bytes && !call.cuda("cudaMallocAsync", cudaMallocAsync(&first, bytes, call.stream)))
            first = nullptr;
    }

    Scratch(const Scratch&) = delete;

    ~Scratch() {
        if (first) call.cuda("cudaFreeAsync", cudaFreeAsync(first, call.stream));
    }

    void fill(unsigned char byte) {
        if (call.ok() && bytes) call.cuda("cudaMemsetAsync", cudaMemsetAsync(first, byte, bytes, call.stream));
    }

    // Writes one element, which must outlive the copy, and doubles it until the memory is full.
    void fill(const unsigned char* element, size_t size) {
        const char* from = (const char*)element;
        for (size_t done = 0; call.ok() && done < bytes; from = (const char*)first) {
            const size_t more = done == 0 ? size : done < bytes - done ? done : bytes - done;
            const cudaMemcpyKind kind = done == 0 ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToDevice;
            call.cuda("cudaMemcpyAsync", cudaMemcpyAsync((char*)first + done, from, more, kind, call.stream));
            done += more;
        }
    }
};

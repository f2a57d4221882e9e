// The reference kernels for basic.rs. They are compiled after common.cuh.

KERNEL axpy_shifted(IN(u8, xs), IN(u8, ys), OUT(u8)) { if (X < (int)len) out[X] = 3 * xs[X] + ys[X]; }

KERNEL delay(IN(float, xs), OUT(float)) { if (X < (int)len) out[X] = X > 0 ? xs[X - 1] : 0; }

KERNEL stencil_2d(IN(float, xs), size_t rows_, size_t cols_, OUT(float)) {
    int rows = rows_, cols = cols_, i = Y * cols + X;
    if (Y >= rows || X >= cols) return;
    bool edge = Y == 0 || X == 0 || Y == rows - 1 || X == cols - 1;
    out[i] = edge ? xs[i] : 0.25f * (xs[i - cols] + xs[i + cols] + xs[i - 1] + xs[i + 1]);
}

KERNEL stencil_3d(IN(float, xs), size_t n_, OUT(float)) {
    int n = n_, z = blockIdx.z, i = (z * n + Y) * n + X;
    if (X >= n || Y >= n) return;
    bool edge = X == 0 || Y == 0 || z == 0 || X == n - 1 || Y == n - 1 || z == n - 1;
    out[i] = edge ? xs[i] : (xs[i - 1] + xs[i + 1] + xs[i - n] + xs[i + n] + xs[i - n * n] + xs[i + n * n]) * 0.125f;
}

KERNEL bias(IN(float, xs), IN(float, bias), OUT(float)) {
    if (X < (int)len) out[X] = fmaxf(xs[X] + bias[(unsigned)X % (unsigned)bias_len], 0);
}

KERNEL swiglu(IN(__half, xs), size_t hidden_, OUT(__half)) {
    int hidden = hidden_;
    if (X >= hidden) return;
    float g = xs[2 * Y * hidden + X], u = xs[(2 * Y + 1) * hidden + X];
    out[Y * hidden + X] = g / (1 + expf(-g)) * u;
}

KERNEL product(IN(float, a), IN(float, b), size_t m, size_t n_, size_t k_, OUT(float)) {
    int n = n_, k = k_;
    if (Y >= (int)m || X >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[Y * k + i] * b[i * n + X];
    out[Y * n + X] = sum;
}

KERNEL convolve(IN(float, xs), IN(float, taps), OUT(float)) {
    if (X >= (int)len) return;
    float sum = 0;
    for (int j = 0; j < (int)taps_len; j++) sum += xs[X + j] * taps[j];
    out[X] = sum;
}

KERNEL spmv(IN(int, starts), IN(int, cols), IN(float, values), IN(float, xs), OUT(float)) {
    if (X >= (int)len) return;
    float sum = 0;
    for (int j = starts[X]; j < starts[X + 1]; j++) sum += values[j] * xs[cols[j]];
    out[X] = sum;
}

struct Table {
    unsigned at[256];
    constexpr Table() : at() { for (unsigned i = 0; i < 256; i++) at[i] = i * 0x9e3779b9u; }
};
__device__ const Table TABLE;
KERNEL look_up(IN(u8, xs), OUT(unsigned)) { if (X < (int)len) out[X] = TABLE.at[xs[X]]; }

KERNEL walk(IN(unsigned, roots), OUT(unsigned)) {
    if (X >= (int)len) return;
    unsigned stack[64] = {roots[X] % 64}, sum = 0;
    for (int top = 1; top > 0;) {
        unsigned node = stack[--top];
        sum += node;
        if (node > 1) stack[top++] = node / 2, stack[top++] = node / 3;
    }
    out[X] = sum;
}

KERNEL residual(__half* xs, size_t len, IN(__half, ys)) { if (X < (int)len) xs[X] += ys[X]; }

KERNEL softmax(IN(float, xs), size_t width_, OUT(float)) {
    int width = width_;
    xs += blockIdx.x * width_, out += blockIdx.x * width_;
    float peak = -INFINITY, total = 0;
    for (int i = threadIdx.x; i < width; i += 256) peak = fmaxf(peak, xs[i]);
    peak = over_block(peak, Max{});
    for (int i = threadIdx.x; i < width; i += 256) total += expf(xs[i] - peak);
    total = over_block(total, Add{});
    for (int i = threadIdx.x; i < width; i += 256) out[i] = expf(xs[i] - peak) / total;
}

KERNEL row_sums(IN(__nv_bfloat16, xs), size_t width, OUT(float)) {
    xs += blockIdx.x * width;
    float sum = 0;
    for (int i = threadIdx.x; i < (int)width; i += 256) sum += (float)xs[i];
    sum = over_block(sum, Add{});
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

KERNEL column_sums(IN(float, xs), size_t rows, size_t cols, OUT(float)) {
    if (X >= (int)cols) return;
    float sum = 0;
    for (int r = 0; r < (int)rows; r++) sum += xs[r * cols + X];
    out[X] = sum;
}

struct Quantised { __half scale; signed char values[32]; };
KERNEL quantised_gemv(IN(Quantised, weights), IN(Quantised, xs), OUT(float)) {
    int row = X / 32, blocks = xs_len;
    float sum = 0;
    for (int b = X % 32; b < blocks; b += 32) {
        const Quantised &w = weights[row * blocks + b], &x = xs[b];
        int dot = 0;
        for (int j = 0; j < 32; j++) dot += w.values[j] * x.values[j];
        sum += (float)w.scale * (float)x.scale * dot;
    }
    sum = over_warp(sum, Add{});
    if (X % 32 == 0) out[row] = sum;
}

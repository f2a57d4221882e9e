// The reference kernels for assorted.rs. They are compiled after common.cuh.

KERNEL sobel(IN(u8, image), size_t rows_, size_t cols_, OUT(u8)) {
    int rows = rows_, cols = cols_, i = Y * cols + X;
    if (Y >= rows || X >= cols) return;
    if (Y == 0 || X == 0 || Y == rows - 1 || X == cols - 1) { out[i] = 0; return; }
    const u8 *above = image + i - cols, *here = image + i, *below = image + i + cols;
    int across = above[1] + 2 * here[1] + below[1] - above[-1] - 2 * here[-1] - below[-1];
    int down = below[-1] + 2 * below[0] + below[1] - above[-1] - 2 * above[0] - above[1];
    out[i] = (abs(across) + abs(down)) / 8;
}

KERNEL padded_filter(IN(float, xs), IN(float, weights), int rows, int cols, int radius, OUT(float)) {
    if (Y >= rows || X >= cols) return;
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            int y = Y + dy, x = X + dx;
            if (y < 0 || y >= rows || x < 0 || x >= cols) continue;
            sum += xs[y * cols + x] * weights[(dy + radius) * (2 * radius + 1) + dx + radius];
        }
    out[Y * cols + X] = sum;
}

KERNEL upsample(IN(float, xs), size_t rows, size_t cols_, OUT(float)) {
    int cols = cols_;
    if (Y < 2 * (int)rows && X < 2 * cols) out[Y * 2 * cols + X] = xs[Y / 2 * cols + X / 2];
}

KERNEL planar(IN(u8, bytes), OUT(float)) {
    int pixels = (unsigned)len / 3;
    if (X < pixels) out[Y * pixels + X] = bytes[X * 3 + Y] * (1.0f / 255);
}

KERNEL batch_norm(IN(float, xs), IN(float, scale), IN(float, shift), size_t pixels, OUT(float)) {
    if (X >= (int)len) return;
    int channel = (unsigned)X / (unsigned)pixels % (unsigned)scale_len;
    out[X] = xs[X] * scale[channel] + shift[channel];
}

KERNEL concatenate(IN(float, left), IN(float, right), size_t rows, OUT(float)) {
    int a = (unsigned)left_len / (unsigned)rows, b = (unsigned)right_len / (unsigned)rows;
    if (Y < (int)rows && X < a + b) out[Y * (a + b) + X] = X < a ? left[Y * a + X] : right[Y * b + X - a];
}

KERNEL life(IN(u8, cells), size_t n_, OUT(u8)) {
    int n = n_, alive = 0;
    if (Y >= n || X >= n) return;
    for (int y : {(Y + n - 1) % n, Y, (Y + 1) % n})
        for (int x : {(X + n - 1) % n, X, (X + 1) % n}) alive += cells[y * n + x];
    out[Y * n + X] = alive == 3 || (alive == 4 && cells[Y * n + X] == 1);
}

KERNEL diffuse(float* next, size_t len, IN(float, xs), size_t n_) {
    int n = n_;
    for (int c = threadIdx.x; c < n - 2; c += 256) {
        int i = (blockIdx.x + 1) * n + c + 1;
        next[i] = xs[i] + 0.1f * (xs[i - 1] + xs[i + 1] + xs[i - n] + xs[i + n]);
    }
}

KERNEL moving_average(IN(float, xs), size_t window, OUT(float)) {
    if (X >= (int)len) return;
    float sum = 0;
    for (int j = 0; j < (int)window; j++) sum += xs[X + j];
    out[X] = sum / (int)window;
}

KERNEL warp_spmv(IN(int, starts), IN(int, cols), IN(float, values), IN(float, xs), OUT(float)) {
    int row = X / 32;
    if (row >= (int)len) return;
    float sum = 0;
    for (int j = starts[row] + X % 32; j < starts[row + 1]; j += 32) sum += values[j] * xs[cols[j]];
    sum = over_warp(sum, Add{});
    if (X % 32 == 0) out[row] = sum;
}

KERNEL search(IN(unsigned, keys), IN(unsigned, table), OUT(unsigned)) {
    if (X >= (int)len) return;
    unsigned key = keys[X], low = 0, high = table_len;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (table[middle] < key) low = middle + 1; else high = middle;
    }
    out[X] = low;
}

KERNEL nearest(IN(float, points), IN(float, centres), size_t dim_, OUT(unsigned)) {
    if (X >= (int)len) return;
    int dim = dim_, count = (unsigned)centres_len / dim, best = 0;
    float least = INFINITY;
    for (int k = 0; k < count; k++) {
        float distance = 0;
        for (int d = 0; d < dim; d++) distance += fabsf(points[X * dim + d] - centres[k * dim + d]);
        if (distance < least) best = k, least = distance;
    }
    out[X] = best;
}

struct Crc {
    unsigned at[256];
    constexpr Crc() : at() {
        for (unsigned i = 0; i < 256; i++) {
            at[i] = i;
            for (int bit = 0; bit < 8; bit++) at[i] = at[i] & 1 ? at[i] >> 1 ^ 0xedb88320u : at[i] >> 1;
        }
    }
};
__device__ const Crc CRC;
KERNEL checksum(IN(u8, bytes), size_t packet_, OUT(unsigned)) {
    if (X >= (int)len) return;
    int packet = packet_;
    unsigned crc = ~0u;
    for (int j = 0; j < packet; j++) crc = CRC.at[(crc ^ bytes[X * packet + j]) & 255] ^ crc >> 8;
    out[X] = ~crc;
}

KERNEL rms_norm(IN(__half, xs), IN(__half, gain), OUT(__half)) {
    int width = gain_len, start = X / 32 * width;
    if (start >= (int)len) return;
    float squares = 0;
    for (int i = X % 32; i < width; i += 32) squares += (float)xs[start + i] * (float)xs[start + i];
    float scale = rsqrtf(over_warp(squares, Add{}) / width + 1e-6f);
    for (int i = X % 32; i < width; i += 32) out[start + i] = (float)xs[start + i] * scale * (float)gain[i];
}

KERNEL arg_max(IN(float, xs), size_t width, OUT(unsigned)) {
    xs += blockIdx.x * width;
    float peak = -INFINITY, at = 0;
    for (int i = threadIdx.x; i < (int)width; i += 256)
        if (xs[i] > peak) peak = xs[i], at = i;
    // A row is short enough for a float to hold a position exactly.
    at = -over_block(peak == over_block(peak, Max{}) ? -at : -INFINITY, Max{});
    if (threadIdx.x == 0) out[blockIdx.x] = at;
}

KERNEL mono(IN(float, stereo), OUT(float)) { if (X < (int)len) out[X] = 0.5f * (stereo[2 * X] + stereo[2 * X + 1]); }

// The reference kernels for varied.rs. They are compiled after common.cuh.

struct Rgb { u8 r, g, b; };
KERNEL grey(IN(Rgb, pixels), OUT(u8)) {
    if (X >= (int)len) return;
    Rgb p = pixels[X];
    out[X] = (77 * p.r + 150 * p.g + 29 * p.b) >> 8;
}

KERNEL blur(IN(u8, image), size_t rows_, size_t cols_, OUT(u8)) {
    int rows = rows_, cols = cols_;
    if (Y >= rows || X >= cols) return;
    unsigned sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) sum += image[min(max(Y + dy, 0), rows - 1) * cols + min(max(X + dx, 0), cols - 1)];
    out[Y * cols + X] = sum / 9;
}

KERNEL resize(IN(float, image), size_t rows_, size_t cols_, size_t new_rows_, size_t new_cols_, OUT(float)) {
    int rows = rows_, cols = cols_, new_rows = new_rows_, new_cols = new_cols_;
    if (Y >= new_rows || X >= new_cols) return;
    float y = Y * ((float)rows / new_rows), x = X * ((float)cols / new_cols);
    int top = y, left = x, bottom = min(top + 1, rows - 1), right = min(left + 1, cols - 1);
    float dy = y - top, dx = x - left;
    float upper = image[top * cols + left] * (1 - dx) + image[top * cols + right] * dx;
    float lower = image[bottom * cols + left] * (1 - dx) + image[bottom * cols + right] * dx;
    out[Y * new_cols + X] = upper * (1 - dy) + lower * dy;
}

KERNEL tone_curve(IN(u8, image), const float* __restrict__ curve, OUT(float)) { if (X < (int)len) out[X] = curve[image[X]]; }

KERNEL max_pool(IN(float, xs), size_t planes, size_t side_, OUT(float)) {
    int side = side_, n = (side - 3) / 2 + 1, plane = blockIdx.z;
    if (Y >= n || X >= n) return;
    float peak = -INFINITY;
    for (int y = 0; y < 3; y++)
        for (int x = 0; x < 3; x++) peak = fmaxf(peak, xs[(plane * side + 2 * Y + y) * side + 2 * X + x]);
    out[(plane * n + Y) * n + X] = peak;
}

KERNEL average_pool(IN(float, xs), size_t rows_, size_t cols_, size_t window_, OUT(float)) {
    int rows = rows_, cols = cols_, window = window_, n = cols / window;
    if (Y >= rows / window || X >= n) return;
    float sum = 0;
    for (int y = 0; y < window; y++)
        for (int x = 0; x < window; x++) sum += xs[(Y * window + y) * cols + X * window + x];
    out[Y * n + X] = sum / (window * window);
}

KERNEL conv2d(IN(float, xs), IN(float, weights), size_t filters, size_t channels_, size_t side_, size_t k_, OUT(float)) {
    int channels = channels_, side = side_, k = k_, n = side - k + 1, filter = blockIdx.z;
    if (Y >= n || X >= n) return;
    float sum = 0;
    for (int channel = 0; channel < channels; channel++)
        for (int y = 0; y < k; y++)
            for (int x = 0; x < k; x++)
                sum += weights[((filter * channels + channel) * k + y) * k + x] * xs[(channel * side + Y + y) * side + X + x];
    out[(filter * n + Y) * n + X] = sum;
}

KERNEL ell_spmv(IN(int, cols), IN(float, values), IN(float, xs), size_t rows_, OUT(float)) {
    int rows = rows_;
    if (X >= rows) return;
    float sum = 0;
    for (int i = X; i < (int)cols_len; i += rows) {
        int col = cols[i];
        if (col >= 0) sum += values[i] * xs[col];
    }
    out[X] = sum;
}

KERNEL coo_spmv(float* ys, size_t ys_len, IN(int, rows), IN(int, cols), IN(float, values), IN(float, xs)) {
    if (X < (int)values_len) atomicAdd(ys + rows[X], values[X] * xs[cols[X]]);
}

KERNEL histogram(unsigned* bins, size_t bins_len, IN(float, xs), float low, float high) {
    if (X >= (int)xs_len) return;
    int count = bins_len;
    float x = xs[X], scale = count / (high - low);
    if (x >= low && x < high) atomicAdd(bins + min((int)((x - low) * scale), count - 1), 1);
}

// Like our kernel, this has no tile in shared memory: its stores are coalesced, and its loads are not.
KERNEL transpose(IN(float, xs), size_t rows_, size_t cols_, OUT(float)) {
    int rows = rows_, cols = cols_;
    if (Y < cols && X < rows) out[Y * rows + X] = xs[X * cols + Y];
}

KERNEL layer_norm(IN(float, xs), IN(float, gain), IN(float, shift), OUT(float)) {
    int width = gain_len;
    xs += blockIdx.x * gain_len, out += blockIdx.x * gain_len;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < width; i += 256) sum += xs[i];
    float mean = over_block(sum, Add{}) / width;
    for (int i = threadIdx.x; i < width; i += 256) squares += (xs[i] - mean) * (xs[i] - mean);
    float scale = 1 / sqrtf(over_block(squares, Add{}) / width + 1e-5f);
    for (int i = threadIdx.x; i < width; i += 256) out[i] = (xs[i] - mean) * scale * gain[i] + shift[i];
}

KERNEL embed(IN(int, tokens), IN(__half, table), size_t width_, OUT(__half)) {
    int width = width_, token = tokens[blockIdx.x];
    for (int i = threadIdx.x; i < width; i += 256) out[blockIdx.x * width + i] = table[token * width + i];
}

// A block for each head of each position, with a thread for each element.
KERNEL rope(IN(float, xs), IN(float, cosines), IN(float, sines), size_t heads, size_t dim_, OUT(float)) {
    int dim = dim_, half = dim / 2, position = blockIdx.x, j = threadIdx.x;
    int i = (position * (int)heads + blockIdx.y) * dim + j, angle = position * half + (j < half ? j : j - half);
    float partner = j < half ? -xs[i + half] : xs[i - half];
    out[i] = xs[i] * cosines[angle] + partner * sines[angle];
}

KERNEL gemv(IN(float, matrix), IN(float, xs), OUT(float)) {
    int row = X / 32, cols = xs_len;
    if (row >= (int)len) return;
    float sum = 0;
    for (int i = X % 32; i < cols; i += 32) sum += matrix[row * cols + i] * xs[i];
    sum = over_warp(sum, Add{});
    if (X % 32 == 0) out[row] = sum;
}

struct Body { float x, y, z, mass; };
KERNEL n_body(IN(Body, bodies), OUT(float3)) {
    if (X >= (int)len) return;
    Body own = bodies[X];
    float ax = 0, ay = 0, az = 0;
    for (int i = 0; i < (int)len; i++) {
        Body other = bodies[i];
        float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = other.mass * inverse * inverse * inverse;
        ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    out[X] = make_float3(ax, ay, az);
}

// The host's versions of the CUDA intrinsics that a launch plan may call.

template <class T> T read(const void* value, size_t offset) {
    T part;
    return memcpy(&part, (const char*)value + offset, sizeof part), part;
}

template <class T, class U> T bitcast(U x) { return read<T>(&x, 0); }

inline float __uint_as_float(u32 x) { return bitcast<float>(x); }
inline u32 __float_as_uint(float x) { return bitcast<u32>(x); }
inline double __longlong_as_double(i64 x) { return bitcast<double>(x); }
inline i64 __double_as_longlong(double x) { return bitcast<i64>(x); }

// Stores a result, so that the compiler cannot fuse a product with a later sum, or keep more precision.
template <class T> T rounded(T x) {
    const volatile T stored = x;
    return stored;
}

inline float __fadd_rn(float a, float b) { return rounded(a + b); }
inline float __fsub_rn(float a, float b) { return rounded(a - b); }
inline float __fmul_rn(float a, float b) { return rounded(a * b); }
inline float __fdiv_rn(float a, float b) { return rounded(a / b); }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline double __dadd_rn(double a, double b) { return rounded(a + b); }
inline double __dsub_rn(double a, double b) { return rounded(a - b); }
inline double __dmul_rn(double a, double b) { return rounded(a * b); }
inline double __ddiv_rn(double a, double b) { return rounded(a / b); }
inline double __dsqrt_rn(double x) { return sqrt(x); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

// The brackets keep a macro of the same name from applying.
template <class T> T (min)(T a, T b) { return a < b ? a : b; }
template <class T> T (max)(T a, T b) { return a < b ? b : a; }

inline u32 __umulhi(u32 a, u32 b) { return (u32)((u64)a * b >> 32); }
inline i32 __mulhi(i32 a, i32 b) { return (i32)((i64)a * b >> 32); }

inline u64 __umul64hi(u64 a, u64 b) {
    const u64 low = 0xffffffffu;
    const u64 first = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
    const u64 second = (a & low) * (b >> 32) + (first & low);
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

inline i64 __mul64hi(i64 a, i64 b) { return (i64)(__umul64hi(a, b) - (a < 0 ? (u64)b : 0) - (b < 0 ? (u64)a : 0)); }

inline int __popcll(u64 x) { return x ? 1 + __popcll(x & (x - 1)) : 0; }
inline int __popc(u32 x) { return __popcll(x); }
inline int __clzll(u64 x) { return x ? __clzll(x >> 1) - 1 : 64; }
inline int __clz(u32 x) { return __clzll(x) - 32; }

inline u64 __brevll(u64 x) {
    u64 reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}

inline u32 __brev(u32 x) { return (u32)(__brevll(x) >> 32); }

// Division that never traps: a divisor of zero gives zero, and the least integer divided by -1 wraps.
template <class T> T divide(T a, T b) {
    return b == 0 ? 0 : std::is_signed<T>::value && b == (T)-1 ? (T)(0 - (u64)a) : (T)(a / b);
}

template <class T> T modulo(T a, T b) { return b == 0 ? 0 : (T)((u64)a - (u64)divide(a, b) * (u64)b); }

// Rust's `as` from a float to an integer.
template <class T> T saturate(double x) {
    const T least = (std::numeric_limits<T>::min)(), greatest = (std::numeric_limits<T>::max)();
    return x != x ? 0 : x <= (double)least ? least : x >= (double)greatest ? greatest : (T)x;
}

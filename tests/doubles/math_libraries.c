// Stands in for cuBLAS and cuRAND, whose handles candle creates whenever it opens a device. Any real work
// fails.

static int make(void **handle) {
    static char nothing;
    *handle = &nothing;
    return 0;
}

int cublasCreate_v2(void **handle) { return make(handle); }
int cublasSetStream_v2() { return 0; }
int cublasDestroy_v2() { return 0; }

int curandCreateGenerator(void **generator) { return make(generator); }
int curandSetStream() { return 0; }
int curandSetPseudoRandomGeneratorSeed() { return 0; }
int curandDestroyGenerator() { return 0; }

enum { CUBLAS_STATUS_NOT_SUPPORTED = 15, CURAND_STATUS_INTERNAL_ERROR = 999 };

int cublasDgemmStridedBatched() { return CUBLAS_STATUS_NOT_SUPPORTED; }
int cublasGemmStridedBatchedEx() { return CUBLAS_STATUS_NOT_SUPPORTED; }
int curandGenerateNormal() { return CURAND_STATUS_INTERNAL_ERROR; }
int curandGenerateNormalDouble() { return CURAND_STATUS_INTERNAL_ERROR; }

#if defined(__unix__) || defined(__APPLE__) || defined(_WIN32)
#define TENSOR_HOSTED 1
#else
/** 0 on bare metal, and 1 where there is an operating system. */
#define TENSOR_HOSTED 0
#endif

/** @cond */
#define TENSOR_BY_PLATFORM_(hosted, bare_metal) ((TENSOR_HOSTED ? (hosted) : (bare_metal)) * sizeof(void *))
/** @endcond */

/** A constant that is at least tensor_table_bytes() of these limits, with the default `objects`. */
#define TENSOR_TABLE_BYTES(tensors, storages, commands, devices)                               \
  (TENSOR_BY_PLATFORM_(512, 176) + (tensors) * TENSOR_BY_PLATFORM_(24, 20) +                   \
   (storages) * (TENSOR_BY_PLATFORM_(24, 16) + (devices) * TENSOR_BY_PLATFORM_(36, 8)) +       \
   (commands) * TENSOR_BY_PLATFORM_(1152, 216) + (devices) * TENSOR_BY_PLATFORM_(6, 4))

/** The same for tensor_small_table_bytes(). */
#define TENSOR_SMALL_TABLE_BYTES(tensors, storages, commands, devices)                         \
  (TENSOR_TABLE_BYTES(tensors, storages, (commands) > 0, devices) + (commands) * TENSOR_BY_PLATFORM_(256, 61))

/** On bare metal, the pool that a tensor of this size takes. */
#define TENSOR_POOL_BLOCK_BYTES(size_bytes) (((size_bytes) + 8 * sizeof(void *) - 1) & ~(4 * sizeof(void *) - 1))

/** On bare metal, the pool that any op borrows while it runs, with what aligning the pool may cost. */
#define TENSOR_OP_POOL_BYTES (TENSOR_POOL_BLOCK_BYTES(200 * sizeof(void *)) + 4 * sizeof(void *) - 1)

/** On bare metal, the scratch memory that quantized convolutions and matrix products keep in the pool. */
#define TENSOR_QUANTIZED_POOL_BYTES TENSOR_POOL_BLOCK_BYTES(2048)

/** On bare metal, the scratch memory that a Fourier transform of this length keeps in the pool, for any number of rows. */
#define TENSOR_FFT_POOL_BYTES(length) TENSOR_POOL_BLOCK_BYTES(4 * (((length) % 2 ? 5 : 3) * (length) + 26))

/** @cond */
#if defined(__unix__) || defined(__APPLE__) || defined(_WIN32)
#define TENSOR_BY_PLATFORM_(hosted, bare_metal) ((hosted) * sizeof(void *))
#else
#define TENSOR_BY_PLATFORM_(hosted, bare_metal) ((bare_metal) * sizeof(void *))
#endif
/** @endcond */

/** A constant that is at least tensor_table_bytes() of these limits, with the default `objects`. */
#define TENSOR_TABLE_BYTES(tensors, storages, commands, devices)                               \
  (TENSOR_BY_PLATFORM_(512, 176) + (tensors) * TENSOR_BY_PLATFORM_(24, 20) +                   \
   (storages) * (TENSOR_BY_PLATFORM_(24, 16) + (devices) * TENSOR_BY_PLATFORM_(36, 8)) +       \
   (commands) * TENSOR_BY_PLATFORM_(1152, 216) + (devices) * TENSOR_BY_PLATFORM_(6, 4))

/** The same for tensor_small_table_bytes(). */
#define TENSOR_SMALL_TABLE_BYTES(tensors, storages, commands, devices)                         \
  (TENSOR_TABLE_BYTES(tensors, storages, (commands) > 0, devices) + (commands) * TENSOR_BY_PLATFORM_(256, 61))

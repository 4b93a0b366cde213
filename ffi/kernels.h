/** Initialises a ::tensor_arg for a tensor that is read. */
#define TENSOR_IN(x) {TENSOR_ARG_IN, (x), NULL, 0}

/** One for a tensor that is written whole. */
#define TENSOR_OUT(x) {TENSOR_ARG_OUT, (x), NULL, 0}

/** One for a tensor that is read and written. */
#define TENSOR_IN_OUT(x) {TENSOR_ARG_IN_OUT, (x), NULL, 0}

/** One for a tensor's metadata. */
#define TENSOR_METADATA(x) {TENSOR_ARG_METADATA, (x), NULL, 0}

/** One for a variable's value. */
#define TENSOR_SCALAR(v) {TENSOR_ARG_SCALAR, {0}, &(v), sizeof(v)}

/** One for local memory. */
#define TENSOR_LOCAL(bytes) {TENSOR_ARG_LOCAL, {0}, NULL, (bytes)}

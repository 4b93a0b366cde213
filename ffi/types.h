/** @cond */
#ifdef __cplusplus
#define TENSOR_LITERAL_(type) type
#else
#define TENSOR_LITERAL_(type) (type)
#endif
#define TENSOR_EIGHTH_(a, b, c, d, e, f, g, h, ...) h
/** @endcond */

/** A ::tensor_dims of one to six numbers, as in `TENSOR_DIMS(480, 640, 3)`. */
#define TENSOR_DIMS(...) \
  (TENSOR_LITERAL_(tensor_dims){TENSOR_EIGHTH_(__VA_ARGS__, 7, 6, 5, 4, 3, 2, 1, 0), {__VA_ARGS__}})

/** TENSOR_DIMS(), where the numbers name axes. */
#define TENSOR_AXES(...) TENSOR_DIMS(__VA_ARGS__)

/** A ::tensor_dims of no numbers: the shape of a tensor of rank 0. */
#define TENSOR_NO_DIMS (TENSOR_LITERAL_(tensor_dims){0, {0}})

/** As an op's destination: make a tensor for the result. */
#define TENSOR_NEW (TENSOR_LITERAL_(tensor_t){0xd7e50a})

/** As an op's optional input, such as a bias: there is none. A null handle would be an error. */
#define TENSOR_NONE (TENSOR_LITERAL_(tensor_t){0xc7e50a})

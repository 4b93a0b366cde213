/** As a reduction's axes: all of them. */
#define TENSOR_ALL_AXES TENSOR_NO_DIMS

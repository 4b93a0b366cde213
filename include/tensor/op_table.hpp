/*
 * Part of tensor.hpp: the ops on a first input `x`, one a row, as UNARY(name), BINARY(name) or
 * OP(name, (parameters), arguments...). tensors.hpp includes this once in Tensor and once in Assign.
 */

TENSOR_UNARY_(copy)
TENSOR_UNARY_(abs)
TENSOR_UNARY_(neg)
TENSOR_UNARY_(bit_not)
TENSOR_UNARY_(sqrt)
TENSOR_UNARY_(rsqrt)
TENSOR_UNARY_(exp)
TENSOR_UNARY_(log)
TENSOR_UNARY_(sin)
TENSOR_UNARY_(cos)
TENSOR_UNARY_(tanh)
TENSOR_UNARY_(erf)
TENSOR_UNARY_(floor)
TENSOR_UNARY_(ceil)
TENSOR_UNARY_(round)
TENSOR_UNARY_(relu)
TENSOR_UNARY_(sigmoid)
TENSOR_UNARY_(gelu)
TENSOR_UNARY_(silu)
TENSOR_UNARY_(hard_swish)

TENSOR_BINARY_(add)
TENSOR_BINARY_(sub)
TENSOR_BINARY_(mul)
TENSOR_BINARY_(div)
TENSOR_BINARY_(remainder)
TENSOR_BINARY_(pow)
TENSOR_BINARY_(minimum)
TENSOR_BINARY_(maximum)
TENSOR_BINARY_(equal)
TENSOR_BINARY_(not_equal)
TENSOR_BINARY_(less)
TENSOR_BINARY_(less_equal)
TENSOR_BINARY_(greater)
TENSOR_BINARY_(greater_equal)
TENSOR_BINARY_(bit_and)
TENSOR_BINARY_(bit_or)
TENSOR_BINARY_(bit_xor)
TENSOR_BINARY_(shift_left)
TENSOR_BINARY_(shift_right)
TENSOR_BINARY_(leaky_relu)
TENSOR_BINARY_(matmul)

TENSOR_OP_(cast, (tensor_dtype dtype), dtype)
TENSOR_OP_(clamp, (Input low, Input high), low, high)
TENSOR_OP_(where, (Input a, Input b), a, b)
TENSOR_OP_(quantize, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)
TENSOR_OP_(dequantize, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)

TENSOR_OP_(sum, (Dims axes = {}), axes)
TENSOR_OP_(product, (Dims axes = {}), axes)
TENSOR_OP_(mean, (Dims axes = {}), axes)
TENSOR_OP_(variance, (Dims axes = {}, uint32_t correction = 0), axes, correction)
TENSOR_OP_(min, (Dims axes = {}), axes)
TENSOR_OP_(max, (Dims axes = {}), axes)
TENSOR_OP_(argmin, (Dims axes = {}), axes)
TENSOR_OP_(argmax, (Dims axes = {}), axes)
TENSOR_OP_(cumsum, (ptrdiff_t axis), axis)
TENSOR_OP_(top_k, (size_t k, ptrdiff_t axis = -1, tensor_extreme end = TENSOR_LARGEST), k, axis, end)
TENSOR_OP_(arg_top_k, (size_t k, ptrdiff_t axis = -1, tensor_extreme end = TENSOR_LARGEST), k, axis, end)

TENSOR_OP_(softmax, (ptrdiff_t axis = -1), axis)
TENSOR_OP_(log_softmax, (ptrdiff_t axis = -1), axis)
TENSOR_OP_(layer_norm, (Input scale, Input bias, float epsilon), scale, bias, epsilon)
TENSOR_OP_(rms_norm, (Input scale, float epsilon), scale, epsilon)
TENSOR_OP_(batch_norm, (Input mean, Input variance, Input scale, Input bias, float epsilon),
           mean, variance, scale, bias, epsilon)

TENSOR_OP_(conv2d, (Input weight, Input bias = {}, const tensor_conv2d_options &options = {}),
           weight, bias, &options)
TENSOR_OP_(max_pool2d, (uint32_t height, uint32_t width, const tensor_pool2d_options &options = {}),
           height, width, &options)
TENSOR_OP_(average_pool2d, (uint32_t height, uint32_t width, const tensor_pool2d_options &options = {}),
           height, width, &options)

TENSOR_OP_(gather, (Input indices, ptrdiff_t axis), indices, axis)
TENSOR_OP_(gather_along, (Input indices, ptrdiff_t axis), indices, axis)
TENSOR_OP_(pad, (Dims before, Dims after, tensor_padding mode = TENSOR_PAD_CONSTANT, Input value = 0),
           before, after, mode, value)
TENSOR_OP_(resize2d, (size_t height, size_t width, tensor_interpolation how), height, width, how)
TENSOR_OP_(nv12_to_rgb, (Input uv, tensor_color_space space), uv, space)
TENSOR_OP_(yuyv_to_rgb, (tensor_color_space space), space)

#undef TENSOR_UNARY_
#undef TENSOR_OP_

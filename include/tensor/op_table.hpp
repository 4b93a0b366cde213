/*
 * Part of tensor.hpp: the ops on a first input, as OP(name, (parameters), arguments...), or as UNARY(name) if
 * there are no more. tensors.hpp includes this once in Tensor and once in Assign.
 *
 * Written by `make generate`, from the declarations in core/src/ops and core/src/elementwise.
 */

TENSOR_OP_(add, (Input b), b)
TENSOR_OP_(sub, (Input b), b)
TENSOR_OP_(mul, (Input b), b)
TENSOR_OP_(div, (Input b), b)
TENSOR_OP_(remainder, (Input b), b)
TENSOR_OP_(fmod, (Input b), b)
TENSOR_OP_(atan2, (Input b), b)
TENSOR_OP_(pow, (Input b), b)
TENSOR_OP_(minimum, (Input b), b)
TENSOR_OP_(maximum, (Input b), b)
TENSOR_OP_(equal, (Input b), b)
TENSOR_OP_(not_equal, (Input b), b)
TENSOR_OP_(less, (Input b), b)
TENSOR_OP_(less_equal, (Input b), b)
TENSOR_OP_(bit_and, (Input b), b)
TENSOR_OP_(bit_or, (Input b), b)
TENSOR_OP_(bit_xor, (Input b), b)
TENSOR_OP_(shift_left, (Input b), b)
TENSOR_OP_(shift_right, (Input b), b)
TENSOR_UNARY_(abs)
TENSOR_UNARY_(neg)
TENSOR_UNARY_(sign)
TENSOR_UNARY_(sqrt)
TENSOR_UNARY_(rsqrt)
TENSOR_UNARY_(exp)
TENSOR_UNARY_(log)
TENSOR_UNARY_(expm1)
TENSOR_UNARY_(log1p)
TENSOR_UNARY_(sin)
TENSOR_UNARY_(cos)
TENSOR_UNARY_(tan)
TENSOR_UNARY_(asin)
TENSOR_UNARY_(acos)
TENSOR_UNARY_(atan)
TENSOR_UNARY_(sinh)
TENSOR_UNARY_(cosh)
TENSOR_UNARY_(tanh)
TENSOR_UNARY_(asinh)
TENSOR_UNARY_(acosh)
TENSOR_UNARY_(atanh)
TENSOR_UNARY_(erf)
TENSOR_UNARY_(floor)
TENSOR_UNARY_(ceil)
TENSOR_UNARY_(round)
TENSOR_UNARY_(relu)
TENSOR_OP_(leaky_relu, (Input slope), slope)
TENSOR_UNARY_(sigmoid)
TENSOR_UNARY_(gelu)
TENSOR_UNARY_(gelu_tanh)
TENSOR_UNARY_(softplus)
TENSOR_UNARY_(silu)
TENSOR_UNARY_(hard_swish)
TENSOR_OP_(attention, (Input k, Input v, Input mask = {}, const tensor_attention_options &options = {}), k, v,
    mask, detail::sized(options))
TENSOR_OP_(non_max_suppression, (Input scores, Input classes, size_t max_results, float iou_threshold,
    float score_threshold, tensor_box_format format = TENSOR_BOX_CORNERS, Input count = {}), scores, classes,
    max_results, iou_threshold, score_threshold, format, count)
TENSOR_OP_(nv12_to_rgb, (Input uv, tensor_color_space space), uv, space)
TENSOR_OP_(nv21_to_rgb, (Input vu, tensor_color_space space), vu, space)
TENSOR_OP_(i420_to_rgb, (Input u, Input v, tensor_color_space space), u, v, space)
TENSOR_OP_(yuyv_to_rgb, (tensor_color_space space), space)
TENSOR_OP_(uyvy_to_rgb, (tensor_color_space space), space)
TENSOR_OP_(conv_transpose2d, (Input weight, Input bias = {}, const tensor_conv2d_options &options = {}),
    weight, bias, detail::sized(options))
TENSOR_OP_(cast, (tensor_dtype dtype), dtype)
TENSOR_UNARY_(copy)
TENSOR_OP_(rfft, (size_t length), length)
TENSOR_OP_(irfft, (size_t length), length)
TENSOR_OP_(power_spectrum, (size_t length), length)
TENSOR_OP_(gather, (Input indices, ptrdiff_t axis), indices, axis)
TENSOR_OP_(gather_along, (Input indices, ptrdiff_t axis), indices, axis)
TENSOR_IN_PLACE_(scatter, (Input indices, Input values, ptrdiff_t axis), indices, values, axis)
TENSOR_IN_PLACE_(scatter_along, (Input indices, Input values, ptrdiff_t axis), indices, values, axis)
TENSOR_IN_PLACE_(scatter_reduce, (Input indices, Input values, ptrdiff_t axis, tensor_combine combine),
    indices, values, axis, combine)
TENSOR_IN_PLACE_(fill, (Input value), value)
TENSOR_OP_(greater, (Input b), b)
TENSOR_OP_(greater_equal, (Input b), b)
TENSOR_UNARY_(bit_not)
TENSOR_OP_(clamp, (Input low, Input high), low, high)
TENSOR_OP_(where, (Input a, Input b), a, b)
TENSOR_OP_(quantize, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)
TENSOR_OP_(quantize_half_away, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)
TENSOR_OP_(dequantize, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)
TENSOR_OP_(requantize, (Input multiplier, Input shift), multiplier, shift)
TENSOR_OP_(matmul, (Input b), b)
TENSOR_OP_(quantized_add, (Input b, const tensor_quantization &quantization = {}), b,
    detail::sized(quantization))
TENSOR_OP_(quantized_sub, (Input b, const tensor_quantization &quantization = {}), b,
    detail::sized(quantization))
TENSOR_OP_(quantized_mul, (Input b, const tensor_quantization &quantization = {}), b,
    detail::sized(quantization))
TENSOR_OP_(quantized_cast, (const tensor_quantization &quantization, tensor_dtype dtype),
    detail::sized(quantization), dtype)
TENSOR_OP_(quantized_mean, (Dims axes = {}, const tensor_quantization &quantization = {}), axes,
    detail::sized(quantization))
TENSOR_OP_(quantized_softmax, (float scale, ptrdiff_t axis = -1), scale, axis)
TENSOR_OP_(quantized_conv2d, (Input weight, Input bias, Input scales, const tensor_quantization &quantization,
    const tensor_conv2d_options &options, tensor_dtype dtype), weight, bias, scales,
    detail::sized(quantization), detail::sized(options), dtype)
TENSOR_OP_(quantized_conv_transpose2d, (Input weight, Input bias, Input scales,
    const tensor_quantization &quantization, const tensor_conv2d_options &options, tensor_dtype dtype),
    weight, bias, scales, detail::sized(quantization), detail::sized(options), dtype)
TENSOR_OP_(quantized_matmul, (Input b, Input bias, Input scales, const tensor_quantization &quantization,
    tensor_dtype dtype), b, bias, scales, detail::sized(quantization), dtype)
TENSOR_OP_(sum, (Dims axes = {}), axes)
TENSOR_OP_(product, (Dims axes = {}), axes)
TENSOR_OP_(mean, (Dims axes = {}), axes)
TENSOR_OP_(variance, (Dims axes = {}, uint32_t correction = 0), axes, correction)
TENSOR_OP_(min, (Dims axes = {}), axes)
TENSOR_OP_(max, (Dims axes = {}), axes)
TENSOR_OP_(argmin, (Dims axes = {}), axes)
TENSOR_OP_(argmax, (Dims axes = {}), axes)
TENSOR_OP_(resize2d, (size_t height, size_t width, tensor_interpolation interpolation), height, width,
    interpolation)
TENSOR_OP_(resample2d, (size_t height, size_t width, const tensor_resample_options &options = {}), height,
    width, detail::sized(options))
TENSOR_OP_(softmax, (ptrdiff_t axis = -1), axis)
TENSOR_OP_(log_softmax, (ptrdiff_t axis = -1), axis)
TENSOR_OP_(cumsum, (ptrdiff_t axis), axis)
TENSOR_OP_(layer_norm, (Input scale, Input bias, float epsilon), scale, bias, epsilon)
TENSOR_OP_(rms_norm, (Input scale, float epsilon), scale, epsilon)
TENSOR_OP_(arg_top_k, (size_t k, ptrdiff_t axis = -1, tensor_extreme extreme = TENSOR_LARGEST), k, axis,
    extreme)
TENSOR_OP_(top_k, (size_t k, ptrdiff_t axis = -1, tensor_extreme extreme = TENSOR_LARGEST), k, axis, extreme)
TENSOR_OP_(argsort, (ptrdiff_t axis = -1, tensor_sort_order order = TENSOR_ASCENDING), axis, order)
TENSOR_OP_(sort, (ptrdiff_t axis = -1, tensor_sort_order order = TENSOR_ASCENDING), axis, order)
TENSOR_OP_(batch_norm, (Input mean, Input variance, Input scale, Input bias, float epsilon), mean, variance,
    scale, bias, epsilon)
TENSOR_OP_(warp, (Input matrices, size_t height, size_t width, const tensor_sample_options &options = {}),
    matrices, height, width, detail::sized(options))
TENSOR_OP_(grid_sample, (Input grid, const tensor_sample_options &options = {}), grid, detail::sized(options))
TENSOR_OP_(roi_align, (Input boxes, Input indices, size_t height, size_t width,
    const tensor_roi_align_options &options = {}), boxes, indices, height, width, detail::sized(options))
TENSOR_OP_(pad, (Dims before, Dims after, tensor_padding mode = TENSOR_PAD_CONSTANT, Input value = 0), before,
    after, mode, value)
TENSOR_OP_(conv2d, (Input weight, Input bias = {}, const tensor_conv2d_options &options = {}), weight, bias,
    detail::sized(options))
TENSOR_OP_(max_pool2d, (uint32_t height, uint32_t width, const tensor_pool2d_options &options = {}), height,
    width, detail::sized(options))
TENSOR_OP_(average_pool2d, (uint32_t height, uint32_t width, const tensor_pool2d_options &options = {}),
    height, width, detail::sized(options))

#undef TENSOR_UNARY_
#undef TENSOR_OP_
#undef TENSOR_IN_PLACE_

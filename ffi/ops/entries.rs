//! The C entry of each op.
//!
//! Written by `make generate`, from the declarations in core/src/ops and core/src/elementwise.

use super::*;

entries! {
    "add" tensor_add(dst: tensor_t, a: tensor_t, b: tensor_t) = add(dst.dst(), a.arg(), b.arg());
    "sub" tensor_sub(dst: tensor_t, a: tensor_t, b: tensor_t) = sub(dst.dst(), a.arg(), b.arg());
    "mul" tensor_mul(dst: tensor_t, a: tensor_t, b: tensor_t) = mul(dst.dst(), a.arg(), b.arg());
    "div" tensor_div(dst: tensor_t, a: tensor_t, b: tensor_t) = div(dst.dst(), a.arg(), b.arg());
    "remainder" tensor_remainder(dst: tensor_t, a: tensor_t, b: tensor_t) = remainder(dst.dst(), a.arg(),
        b.arg());
    "fmod" tensor_fmod(dst: tensor_t, a: tensor_t, b: tensor_t) = fmod(dst.dst(), a.arg(), b.arg());
    "atan2" tensor_atan2(dst: tensor_t, a: tensor_t, b: tensor_t) = atan2(dst.dst(), a.arg(), b.arg());
    "pow" tensor_pow(dst: tensor_t, a: tensor_t, b: tensor_t) = pow(dst.dst(), a.arg(), b.arg());
    "minimum" tensor_minimum(dst: tensor_t, a: tensor_t, b: tensor_t) = minimum(dst.dst(), a.arg(), b.arg());
    "maximum" tensor_maximum(dst: tensor_t, a: tensor_t, b: tensor_t) = maximum(dst.dst(), a.arg(), b.arg());
    "equal" tensor_equal(dst: tensor_t, a: tensor_t, b: tensor_t) = equal(dst.dst(), a.arg(), b.arg());
    "not_equal" tensor_not_equal(dst: tensor_t, a: tensor_t, b: tensor_t) = not_equal(dst.dst(), a.arg(),
        b.arg());
    "less" tensor_less(dst: tensor_t, a: tensor_t, b: tensor_t) = less(dst.dst(), a.arg(), b.arg());
    "less_equal" tensor_less_equal(dst: tensor_t, a: tensor_t, b: tensor_t) = less_equal(dst.dst(), a.arg(),
        b.arg());
    "bit_and" tensor_bit_and(dst: tensor_t, a: tensor_t, b: tensor_t) = bit_and(dst.dst(), a.arg(), b.arg());
    "bit_or" tensor_bit_or(dst: tensor_t, a: tensor_t, b: tensor_t) = bit_or(dst.dst(), a.arg(), b.arg());
    "bit_xor" tensor_bit_xor(dst: tensor_t, a: tensor_t, b: tensor_t) = bit_xor(dst.dst(), a.arg(), b.arg());
    "shift_left" tensor_shift_left(dst: tensor_t, a: tensor_t, b: tensor_t) = shift_left(dst.dst(), a.arg(),
        b.arg());
    "shift_right" tensor_shift_right(dst: tensor_t, a: tensor_t, b: tensor_t) = shift_right(dst.dst(),
        a.arg(), b.arg());
    "abs" tensor_abs(dst: tensor_t, x: tensor_t) = abs(dst.dst(), x.get());
    "neg" tensor_neg(dst: tensor_t, x: tensor_t) = neg(dst.dst(), x.get());
    "sign" tensor_sign(dst: tensor_t, x: tensor_t) = sign(dst.dst(), x.get());
    "sqrt" tensor_sqrt(dst: tensor_t, x: tensor_t) = sqrt(dst.dst(), x.get());
    "rsqrt" tensor_rsqrt(dst: tensor_t, x: tensor_t) = rsqrt(dst.dst(), x.get());
    "exp" tensor_exp(dst: tensor_t, x: tensor_t) = exp(dst.dst(), x.get());
    "log" tensor_log(dst: tensor_t, x: tensor_t) = log(dst.dst(), x.get());
    "expm1" tensor_expm1(dst: tensor_t, x: tensor_t) = expm1(dst.dst(), x.get());
    "log1p" tensor_log1p(dst: tensor_t, x: tensor_t) = log1p(dst.dst(), x.get());
    "sin" tensor_sin(dst: tensor_t, x: tensor_t) = sin(dst.dst(), x.get());
    "cos" tensor_cos(dst: tensor_t, x: tensor_t) = cos(dst.dst(), x.get());
    "tan" tensor_tan(dst: tensor_t, x: tensor_t) = tan(dst.dst(), x.get());
    "asin" tensor_asin(dst: tensor_t, x: tensor_t) = asin(dst.dst(), x.get());
    "acos" tensor_acos(dst: tensor_t, x: tensor_t) = acos(dst.dst(), x.get());
    "atan" tensor_atan(dst: tensor_t, x: tensor_t) = atan(dst.dst(), x.get());
    "sinh" tensor_sinh(dst: tensor_t, x: tensor_t) = sinh(dst.dst(), x.get());
    "cosh" tensor_cosh(dst: tensor_t, x: tensor_t) = cosh(dst.dst(), x.get());
    "tanh" tensor_tanh(dst: tensor_t, x: tensor_t) = tanh(dst.dst(), x.get());
    "asinh" tensor_asinh(dst: tensor_t, x: tensor_t) = asinh(dst.dst(), x.get());
    "acosh" tensor_acosh(dst: tensor_t, x: tensor_t) = acosh(dst.dst(), x.get());
    "atanh" tensor_atanh(dst: tensor_t, x: tensor_t) = atanh(dst.dst(), x.get());
    "erf" tensor_erf(dst: tensor_t, x: tensor_t) = erf(dst.dst(), x.get());
    "floor" tensor_floor(dst: tensor_t, x: tensor_t) = floor(dst.dst(), x.get());
    "ceil" tensor_ceil(dst: tensor_t, x: tensor_t) = ceil(dst.dst(), x.get());
    "round" tensor_round(dst: tensor_t, x: tensor_t) = round(dst.dst(), x.get());
    "relu" tensor_relu(dst: tensor_t, x: tensor_t) = relu(dst.dst(), x.get());
    "leaky_relu" tensor_leaky_relu(dst: tensor_t, x: tensor_t, slope: tensor_t) = leaky_relu(dst.dst(),
        x.arg(), slope.arg());
    "sigmoid" tensor_sigmoid(dst: tensor_t, x: tensor_t) = sigmoid(dst.dst(), x.get());
    "gelu" tensor_gelu(dst: tensor_t, x: tensor_t) = gelu(dst.dst(), x.get());
    "gelu_tanh" tensor_gelu_tanh(dst: tensor_t, x: tensor_t) = gelu_tanh(dst.dst(), x.get());
    "softplus" tensor_softplus(dst: tensor_t, x: tensor_t) = softplus(dst.dst(), x.get());
    "silu" tensor_silu(dst: tensor_t, x: tensor_t) = silu(dst.dst(), x.get());
    "hard_swish" tensor_hard_swish(dst: tensor_t, x: tensor_t) = hard_swish(dst.dst(), x.get());
    "attention" tensor_attention(dst: tensor_t, q: tensor_t, k: tensor_t, v: tensor_t, mask: tensor_t,
        options: *const tensor_attention_options) = attention(dst.dst(), q.get(), k.get(), v.get(),
        mask.optional(), borrowed(&decoded(options, |options| options.decode()))?);
    "non_max_suppression" tensor_non_max_suppression(dst: tensor_t, boxes: tensor_t, scores: tensor_t,
        classes: tensor_t, max_results: usize, iou_threshold: f32, score_threshold: f32,
        format: tensor_box_format, count: tensor_t) = non_max_suppression(dst.dst(), boxes.get(),
        scores.get(), classes.optional(), max_results, iou_threshold, score_threshold, to_box_format(format)?,
        count.optional());
    "nv12_to_rgb" tensor_nv12_to_rgb(dst: tensor_t, y: tensor_t, uv: tensor_t,
        space: tensor_color_space) = nv12_to_rgb(dst.dst(), y.get(), uv.get(), to_color_space(space)?);
    "nv21_to_rgb" tensor_nv21_to_rgb(dst: tensor_t, y: tensor_t, vu: tensor_t,
        space: tensor_color_space) = nv21_to_rgb(dst.dst(), y.get(), vu.get(), to_color_space(space)?);
    "i420_to_rgb" tensor_i420_to_rgb(dst: tensor_t, y: tensor_t, u: tensor_t, v: tensor_t,
        space: tensor_color_space) = i420_to_rgb(dst.dst(), y.get(), u.get(), v.get(),
        to_color_space(space)?);
    "yuyv_to_rgb" tensor_yuyv_to_rgb(dst: tensor_t, frame: tensor_t,
        space: tensor_color_space) = yuyv_to_rgb(dst.dst(), frame.get(), to_color_space(space)?);
    "uyvy_to_rgb" tensor_uyvy_to_rgb(dst: tensor_t, frame: tensor_t,
        space: tensor_color_space) = uyvy_to_rgb(dst.dst(), frame.get(), to_color_space(space)?);
    "conv_transpose2d" tensor_conv_transpose2d(dst: tensor_t, x: tensor_t, weight: tensor_t, bias: tensor_t,
        options: *const tensor_conv2d_options) = conv_transpose2d(dst.dst(), x.get(), weight.get(),
        bias.optional(), borrowed(&decoded(options, |options| options.decode()))?);
    "cast" tensor_cast(dst: tensor_t, x: tensor_t, dtype: tensor_dtype) = cast(dst.dst(), x.get(),
        to_dtype(dtype)?);
    "copy" tensor_copy(dst: tensor_t, x: tensor_t) = copy(dst.dst(), x.get());
    "rfft" tensor_rfft(dst: tensor_t, x: tensor_t, length: usize) = rfft(dst.dst(), x.get(), length);
    "irfft" tensor_irfft(dst: tensor_t, spectrum: tensor_t, length: usize) = irfft(dst.dst(), spectrum.get(),
        length);
    "power_spectrum" tensor_power_spectrum(dst: tensor_t, x: tensor_t,
        length: usize) = power_spectrum(dst.dst(), x.get(), length);
    "gather" tensor_gather(dst: tensor_t, x: tensor_t, indices: tensor_t, axis: isize) = gather(dst.dst(),
        x.get(), indices.get(), axis);
    "gather_along" tensor_gather_along(dst: tensor_t, x: tensor_t, indices: tensor_t,
        axis: isize) = gather_along(dst.dst(), x.get(), indices.get(), axis);
    "scatter" tensor_scatter(dst: tensor_t, indices: tensor_t, values: tensor_t,
        axis: isize) = scatter(dst.get(), indices.get(), values.arg(), axis);
    "scatter_along" tensor_scatter_along(dst: tensor_t, indices: tensor_t, values: tensor_t,
        axis: isize) = scatter_along(dst.get(), indices.get(), values.arg(), axis);
    "scatter_reduce" tensor_scatter_reduce(dst: tensor_t, indices: tensor_t, values: tensor_t, axis: isize,
        combine: tensor_combine) = scatter_reduce(dst.get(), indices.get(), values.arg(), axis,
        to_combine(combine)?);
    "fill" tensor_fill(dst: tensor_t, value: tensor_t) = fill(dst.get(), value.arg());
    "full" tensor_full(dtype: tensor_dtype, shape: tensor_dims, value: tensor_t) = full(to_dtype(dtype)?,
        shape.shape()?, value.arg());
    "zeros" tensor_zeros(dtype: tensor_dtype, shape: tensor_dims) = zeros(to_dtype(dtype)?, shape.shape()?);
    "arange" tensor_arange(dst: tensor_t, dtype: tensor_dtype, count: usize, start: tensor_t,
        step: tensor_t) = arange(dst.dst(), to_dtype(dtype)?, count, start.arg(), step.arg());
    "uniform" tensor_uniform(dst: tensor_t, dtype: tensor_dtype, shape: tensor_dims, low: f32, high: f32,
        seed: tensor_t, offset: u32) = uniform(dst.dst(), to_dtype(dtype)?, shape.shape()?, low, high,
        seed.arg(), offset);
    "normal" tensor_normal(dst: tensor_t, dtype: tensor_dtype, shape: tensor_dims, mean: f32, deviation: f32,
        seed: tensor_t, offset: u32) = normal(dst.dst(), to_dtype(dtype)?, shape.shape()?, mean, deviation,
        seed.arg(), offset);
    "greater" tensor_greater(dst: tensor_t, a: tensor_t, b: tensor_t) = greater(dst.dst(), a.arg(), b.arg());
    "greater_equal" tensor_greater_equal(dst: tensor_t, a: tensor_t, b: tensor_t) = greater_equal(dst.dst(),
        a.arg(), b.arg());
    "bit_not" tensor_bit_not(dst: tensor_t, x: tensor_t) = bit_not(dst.dst(), x.get());
    "clamp" tensor_clamp(dst: tensor_t, x: tensor_t, low: tensor_t, high: tensor_t) = clamp(dst.dst(),
        x.get(), low.arg(), high.arg());
    "where" tensor_where(dst: tensor_t, condition: tensor_t, a: tensor_t, b: tensor_t) = r#where(dst.dst(),
        condition.get(), a.arg(), b.arg());
    "quantize" tensor_quantize(dst: tensor_t, x: tensor_t, scale: tensor_t, zero_point: tensor_t,
        dtype: tensor_dtype) = quantize(dst.dst(), x.get(), scale.arg(), zero_point.arg(), to_dtype(dtype)?);
    "quantize_half_away" tensor_quantize_half_away(dst: tensor_t, x: tensor_t, scale: tensor_t,
        zero_point: tensor_t, dtype: tensor_dtype) = quantize_half_away(dst.dst(), x.get(), scale.arg(),
        zero_point.arg(), to_dtype(dtype)?);
    "dequantize" tensor_dequantize(dst: tensor_t, x: tensor_t, scale: tensor_t, zero_point: tensor_t,
        dtype: tensor_dtype) = dequantize(dst.dst(), x.get(), scale.arg(), zero_point.arg(),
        to_dtype(dtype)?);
    "requantize" tensor_requantize(dst: tensor_t, x: tensor_t, multiplier: tensor_t,
        shift: tensor_t) = requantize(dst.dst(), x.get(), multiplier.arg(), shift.arg());
    "matmul" tensor_matmul(dst: tensor_t, a: tensor_t, b: tensor_t) = matmul(dst.dst(), a.get(), b.get());
    "quantized_add" tensor_quantized_add(dst: tensor_t, a: tensor_t, b: tensor_t,
        quantization: *const tensor_quantization) = quantized_add(dst.dst(), a.get(), b.get(),
        borrowed(&decoded(quantization, |options| options.decode()))?);
    "quantized_sub" tensor_quantized_sub(dst: tensor_t, a: tensor_t, b: tensor_t,
        quantization: *const tensor_quantization) = quantized_sub(dst.dst(), a.get(), b.get(),
        borrowed(&decoded(quantization, |options| options.decode()))?);
    "quantized_mul" tensor_quantized_mul(dst: tensor_t, a: tensor_t, b: tensor_t,
        quantization: *const tensor_quantization) = quantized_mul(dst.dst(), a.get(), b.get(),
        borrowed(&decoded(quantization, |options| options.decode()))?);
    "quantized_cast" tensor_quantized_cast(dst: tensor_t, x: tensor_t,
        quantization: *const tensor_quantization, dtype: tensor_dtype) = quantized_cast(dst.dst(), x.get(),
        borrowed(&decoded(quantization, |options| options.decode()))?, to_dtype(dtype)?);
    "quantized_mean" tensor_quantized_mean(dst: tensor_t, x: tensor_t, axes: tensor_dims,
        quantization: *const tensor_quantization) = quantized_mean(dst.dst(), x.get(), to_axes(&axes)?,
        borrowed(&decoded(quantization, |options| options.decode()))?);
    "quantized_softmax" tensor_quantized_softmax(dst: tensor_t, x: tensor_t, scale: f32,
        axis: isize) = quantized_softmax(dst.dst(), x.get(), scale, axis);
    "quantized_conv2d" tensor_quantized_conv2d(dst: tensor_t, x: tensor_t, weight: tensor_t, bias: tensor_t,
        scales: tensor_t, quantization: *const tensor_quantization, options: *const tensor_conv2d_options,
        dtype: tensor_dtype) = quantized_conv2d(dst.dst(), x.get(), weight.get(), bias.optional(),
        scales.optional(), borrowed(&decoded(quantization, |options| options.decode()))?,
        borrowed(&decoded(options, |options| options.decode()))?, to_dtype(dtype)?);
    "quantized_conv_transpose2d" tensor_quantized_conv_transpose2d(dst: tensor_t, x: tensor_t,
        weight: tensor_t, bias: tensor_t, scales: tensor_t, quantization: *const tensor_quantization,
        options: *const tensor_conv2d_options, dtype: tensor_dtype) = quantized_conv_transpose2d(dst.dst(),
        x.get(), weight.get(), bias.optional(), scales.optional(), borrowed(&decoded(quantization,
        |options| options.decode()))?, borrowed(&decoded(options, |options| options.decode()))?,
        to_dtype(dtype)?);
    "quantized_matmul" tensor_quantized_matmul(dst: tensor_t, a: tensor_t, b: tensor_t, bias: tensor_t,
        scales: tensor_t, quantization: *const tensor_quantization,
        dtype: tensor_dtype) = quantized_matmul(dst.dst(), a.get(), b.get(), bias.optional(),
        scales.optional(), borrowed(&decoded(quantization, |options| options.decode()))?, to_dtype(dtype)?);
    "sum" tensor_sum(dst: tensor_t, x: tensor_t, axes: tensor_dims) = sum(dst.dst(), x.get(),
        to_axes(&axes)?);
    "product" tensor_product(dst: tensor_t, x: tensor_t, axes: tensor_dims) = product(dst.dst(), x.get(),
        to_axes(&axes)?);
    "mean" tensor_mean(dst: tensor_t, x: tensor_t, axes: tensor_dims) = mean(dst.dst(), x.get(),
        to_axes(&axes)?);
    "variance" tensor_variance(dst: tensor_t, x: tensor_t, axes: tensor_dims,
        correction: u32) = variance(dst.dst(), x.get(), to_axes(&axes)?, correction);
    "min" tensor_min(dst: tensor_t, x: tensor_t, axes: tensor_dims) = min(dst.dst(), x.get(),
        to_axes(&axes)?);
    "max" tensor_max(dst: tensor_t, x: tensor_t, axes: tensor_dims) = max(dst.dst(), x.get(),
        to_axes(&axes)?);
    "argmin" tensor_argmin(dst: tensor_t, x: tensor_t, axes: tensor_dims) = argmin(dst.dst(), x.get(),
        to_axes(&axes)?);
    "argmax" tensor_argmax(dst: tensor_t, x: tensor_t, axes: tensor_dims) = argmax(dst.dst(), x.get(),
        to_axes(&axes)?);
    "resize2d" tensor_resize2d(dst: tensor_t, x: tensor_t, height: usize, width: usize,
        interpolation: tensor_interpolation) = resize2d(dst.dst(), x.get(), [height, width],
        to_interpolation(interpolation)?);
    "resample2d" tensor_resample2d(dst: tensor_t, x: tensor_t, height: usize, width: usize,
        options: *const tensor_resample_options) = resample2d(dst.dst(), x.get(), [height, width],
        &read_struct(options)?.decode()?);
    "softmax" tensor_softmax(dst: tensor_t, x: tensor_t, axis: isize) = softmax(dst.dst(), x.get(), axis);
    "log_softmax" tensor_log_softmax(dst: tensor_t, x: tensor_t, axis: isize) = log_softmax(dst.dst(),
        x.get(), axis);
    "cumsum" tensor_cumsum(dst: tensor_t, x: tensor_t, axis: isize) = cumsum(dst.dst(), x.get(), axis);
    "layer_norm" tensor_layer_norm(dst: tensor_t, x: tensor_t, scale: tensor_t, bias: tensor_t,
        epsilon: f32) = layer_norm(dst.dst(), x.get(), scale.optional(), bias.optional(), epsilon);
    "rms_norm" tensor_rms_norm(dst: tensor_t, x: tensor_t, scale: tensor_t,
        epsilon: f32) = rms_norm(dst.dst(), x.get(), scale.optional(), epsilon);
    "arg_top_k" tensor_arg_top_k(dst: tensor_t, x: tensor_t, k: usize, axis: isize,
        extreme: tensor_extreme) = arg_top_k(dst.dst(), x.get(), k, axis, to_extreme(extreme)?);
    "top_k" tensor_top_k(dst: tensor_t, x: tensor_t, k: usize, axis: isize,
        extreme: tensor_extreme) = top_k(dst.dst(), x.get(), k, axis, to_extreme(extreme)?);
    "argsort" tensor_argsort(dst: tensor_t, x: tensor_t, axis: isize,
        order: tensor_sort_order) = argsort(dst.dst(), x.get(), axis, to_sort_order(order)?);
    "sort" tensor_sort(dst: tensor_t, x: tensor_t, axis: isize, order: tensor_sort_order) = sort(dst.dst(),
        x.get(), axis, to_sort_order(order)?);
    "batch_norm" tensor_batch_norm(dst: tensor_t, x: tensor_t, mean: tensor_t, variance: tensor_t,
        scale: tensor_t, bias: tensor_t, epsilon: f32) = batch_norm(dst.dst(), x.get(), mean.get(),
        variance.get(), scale.get(), bias.get(), epsilon);
    "warp" tensor_warp(dst: tensor_t, x: tensor_t, matrices: tensor_t, height: usize, width: usize,
        options: *const tensor_sample_options) = warp(dst.dst(), x.get(), matrices.get(), [height, width],
        borrowed(&decoded(options, tensor_sample_options::decode).flatten())?);
    "grid_sample" tensor_grid_sample(dst: tensor_t, x: tensor_t, grid: tensor_t,
        options: *const tensor_sample_options) = grid_sample(dst.dst(), x.get(), grid.get(),
        borrowed(&decoded(options, tensor_sample_options::decode).flatten())?);
    "roi_align" tensor_roi_align(dst: tensor_t, x: tensor_t, boxes: tensor_t, indices: tensor_t,
        height: usize, width: usize, options: *const tensor_roi_align_options) = roi_align(dst.dst(), x.get(),
        boxes.get(), indices.optional(), [height, width], borrowed(&decoded(options,
        |options| options.decode()))?);
    "pad" tensor_pad(dst: tensor_t, x: tensor_t, before: tensor_dims, after: tensor_dims,
        mode: tensor_padding, value: tensor_t) = pad(dst.dst(), x.get(), before.shape()?, after.shape()?,
        to_padding(mode, value)?);
    "concatenate" tensor_concatenate(dst: tensor_t, parts: *const tensor_t, count: usize,
        axis: isize) = concatenate(dst.dst(), tensor_list(parts, count)?, axis);
    "conv2d" tensor_conv2d(dst: tensor_t, x: tensor_t, weight: tensor_t, bias: tensor_t,
        options: *const tensor_conv2d_options) = conv2d(dst.dst(), x.get(), weight.get(), bias.optional(),
        borrowed(&decoded(options, |options| options.decode()))?);
    "max_pool2d" tensor_max_pool2d(dst: tensor_t, x: tensor_t, height: u32, width: u32,
        options: *const tensor_pool2d_options) = max_pool2d(dst.dst(), x.get(), [height, width],
        &read_grown_struct(options, tensor_pool2d_options::FIRST_BYTES)?.decode());
    "average_pool2d" tensor_average_pool2d(dst: tensor_t, x: tensor_t, height: u32, width: u32,
        options: *const tensor_pool2d_options) = average_pool2d(dst.dst(), x.get(), [height, width],
        &read_grown_struct(options, tensor_pool2d_options::FIRST_BYTES)?.decode());
}

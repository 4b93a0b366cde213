//! The Rust methods of each op.
//!
//! Written by `make generate`, from the declarations in core/src/ops and core/src/elementwise.

use super::*;

ops! {
    /// `a + b`; integers wrap. Types: integers and floats.
    "add" add<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a - b`; integers wrap. Types: integers and floats.
    "sub" sub<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a * b`; integers wrap. Types: integers and floats.
    "mul" mul<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a / b`. Integers divide as NumPy's `//`: toward minus infinity. A divisor of 0 gives 0, and
    /// `INT32_MIN / -1` wraps. Types: integers and floats.
    "div" div<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// NumPy's `a % b`: the sign is `b`'s, and an integer `b` of 0 gives 0. Types: integers and floats.
    "remainder" remainder<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// C's `fmod` and `%`: the sign is `a`'s, and an integer `b` of 0 gives 0. Types: integers and floats.
    "fmod" fmod<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// The angle of the point with y = `a` and x = `b`, in radians from -pi to pi. Types: floats.
    "atan2" atan2<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a` to the power `b`. Types: floats.
    "pow" pow<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// The lesser of each pair, or NaN if either is. Types: bools, integers and floats.
    "minimum" minimum<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// The greater of each pair, or NaN if either is. Types: bools, integers and floats.
    "maximum" maximum<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a == b`, as bools. Types: bools, integers and floats.
    "equal" equal<>(a: impl Input<T>, b: impl Input<T>) -> bool = (b.into());
    /// `a != b`, as bools. Types: bools, integers and floats.
    "not_equal" not_equal<>(a: impl Input<T>, b: impl Input<T>) -> bool = (b.into());
    /// `a < b`, as bools. Types: bools, integers and floats.
    "less" less<>(a: impl Input<T>, b: impl Input<T>) -> bool = (b.into());
    /// `a <= b`, as bools. Types: bools, integers and floats.
    "less_equal" less_equal<>(a: impl Input<T>, b: impl Input<T>) -> bool = (b.into());
    /// `a & b` of integers, and the logical and of bools. Types: bools and integers.
    "bit_and" bit_and<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a | b` of integers, and the logical or of bools. Types: bools and integers.
    "bit_or" bit_or<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a ^ b` of integers, and the logical exclusive or of bools. Types: bools and integers.
    "bit_xor" bit_xor<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a << b`. A negative or too large count gives 0. Types: integers.
    "shift_left" shift_left<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// `a >> b`, keeping the sign. A negative or too large count shifts every bit out. Types: integers.
    "shift_right" shift_right<>(a: impl Input<T>, b: impl Input<T>) -> T = (b.into());
    /// The absolute value; that of the lowest integer wraps to itself. Types: integers and floats.
    "abs" abs<>(x: &Tensor<'_, T>) -> T = ();
    /// `-x`; integers wrap. Types: integers and floats.
    "neg" neg<>(x: &Tensor<'_, T>) -> T = ();
    /// -1, 0 or 1, as `x` is negative, zero or positive; NaN stays. Types: integers and floats.
    "sign" sign<>(x: &Tensor<'_, T>) -> T = ();
    /// The square root. Types: floats.
    "sqrt" sqrt<>(x: &Tensor<'_, T>) -> T = ();
    /// `1 / sqrt(x)`. Types: floats.
    "rsqrt" rsqrt<>(x: &Tensor<'_, T>) -> T = ();
    /// `e` to the power `x`. Types: floats.
    "exp" exp<>(x: &Tensor<'_, T>) -> T = ();
    /// The natural logarithm. Types: floats.
    "log" log<>(x: &Tensor<'_, T>) -> T = ();
    /// `exp(x) - 1`, which keeps its digits near 0. Types: floats.
    "expm1" expm1<>(x: &Tensor<'_, T>) -> T = ();
    /// `log(1 + x)`, which keeps its digits near 0. Types: floats.
    "log1p" log1p<>(x: &Tensor<'_, T>) -> T = ();
    /// The sine, of radians. Types: floats.
    "sin" sin<>(x: &Tensor<'_, T>) -> T = ();
    /// The cosine, of radians. Types: floats.
    "cos" cos<>(x: &Tensor<'_, T>) -> T = ();
    /// The tangent, of radians. Types: floats.
    "tan" tan<>(x: &Tensor<'_, T>) -> T = ();
    /// The inverse sine, in radians. Types: floats.
    "asin" asin<>(x: &Tensor<'_, T>) -> T = ();
    /// The inverse cosine, in radians. Types: floats.
    "acos" acos<>(x: &Tensor<'_, T>) -> T = ();
    /// The inverse tangent, in radians. Types: floats.
    "atan" atan<>(x: &Tensor<'_, T>) -> T = ();
    /// The hyperbolic sine. Types: floats.
    "sinh" sinh<>(x: &Tensor<'_, T>) -> T = ();
    /// The hyperbolic cosine. Types: floats.
    "cosh" cosh<>(x: &Tensor<'_, T>) -> T = ();
    /// The hyperbolic tangent. Types: floats.
    "tanh" tanh<>(x: &Tensor<'_, T>) -> T = ();
    /// The inverse hyperbolic sine. Types: floats.
    "asinh" asinh<>(x: &Tensor<'_, T>) -> T = ();
    /// The inverse hyperbolic cosine. Types: floats.
    "acosh" acosh<>(x: &Tensor<'_, T>) -> T = ();
    /// The inverse hyperbolic tangent. Types: floats.
    "atanh" atanh<>(x: &Tensor<'_, T>) -> T = ();
    /// The error function. Types: floats.
    "erf" erf<>(x: &Tensor<'_, T>) -> T = ();
    /// Rounds down. Types: floats.
    "floor" floor<>(x: &Tensor<'_, T>) -> T = ();
    /// Rounds up. Types: floats.
    "ceil" ceil<>(x: &Tensor<'_, T>) -> T = ();
    /// Rounds to the nearest integer, and halves to even. Types: floats.
    "round" round<>(x: &Tensor<'_, T>) -> T = ();
    /// `max(x, 0)`; NaN stays. Types: integers and floats.
    "relu" relu<>(x: &Tensor<'_, T>) -> T = ();
    /// `x` where it is not negative, else `x * slope`. A tensor `slope` makes it a PReLU. Types: floats.
    "leaky_relu" leaky_relu<>(x: impl Input<T>, slope: impl Input<T>) -> T = (slope.into());
    /// `1 / (1 + exp(-x))`. Types: floats.
    "sigmoid" sigmoid<>(x: &Tensor<'_, T>) -> T = ();
    /// The exact GELU, `x (1 + erf(x / sqrt(2))) / 2`. Types: floats.
    "gelu" gelu<>(x: &Tensor<'_, T>) -> T = ();
    /// GELU's approximation `x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2`. Types: floats.
    "gelu_tanh" gelu_tanh<>(x: &Tensor<'_, T>) -> T = ();
    /// `log(1 + exp(x))`, without overflow. Types: floats.
    "softplus" softplus<>(x: &Tensor<'_, T>) -> T = ();
    /// `x * sigmoid(x)`. Types: floats.
    "silu" silu<>(x: &Tensor<'_, T>) -> T = ();
    /// `x * clamp(x + 3, 0, 6) / 6`. Types: floats.
    "hard_swish" hard_swish<>(x: &Tensor<'_, T>) -> T = ();
    /// `softmax(q @ transpose(k) * scale + mask) @ v`, without ever holding all the scores.
    ///
    /// `q` is `[...,H,L,D]`, `k` is `[...,G,S,D]` and `v` is `[...,G,S,E]`; the result is `[...,H,L,E]`. The
    /// axes before the last two broadcast, and may be missing. `H` may also be a multiple of `G`: then each
    /// head of `k` and `v` serves `H / G` neighbouring heads of `q`. Both have the type of `q`, or f16 or
    /// bf16 beside f32.
    ///
    /// `mask` broadcasts to `[...,H,L,S]`. Floats of any type are added to the scores, and bools hide a key
    /// where they are false. A query whose scores are all hidden or minus infinity gives zeros. An infinity
    /// or a NaN in a hidden key or value may still spoil the result. Types: floats.
    "attention" attention<W>(q: &Tensor<'_, T>, k: &Tensor<'_, W>, v: &Tensor<'_, W>,
        mask: Option<&Tensor<'_>>, options: &AttentionOptions) -> T = (k.id(), v.id(), mask.map(Tensor::id),
        options);
    /// The i32 indices of up to `max_results` boxes that no better box overlaps, best first, and then -1.
    ///
    /// `boxes` is `[...,n,4]`, and `scores`, of the same type, is `[...,n]`; the result is
    /// `[...,max_results]`. The boxes that score above `score_threshold`, which may be minus infinity, are
    /// taken from the highest score down, and among equals the lower index first. One is dropped if its
    /// intersection over union with a box that was kept is above `iou_threshold`, which is from 0 to 1. An
    /// empty box, or one with a NaN, overlaps nothing.
    ///
    /// `classes` is `[...,n]`, of integers; with it, only boxes of one class drop each other. The axes before
    /// `n` broadcast, so `[C,n]` scores beside `[n,4]` boxes give each of `C` classes its own results.
    /// `count` is a second destination, i32 and `[...]`, for how many boxes were kept. Types: floats.
    "non_max_suppression" non_max_suppression<>(boxes: &Tensor<'_, T>, scores: &Tensor<'_, T>,
        classes: Option<&Tensor<'_>>, max_results: usize, iou_threshold: f32, score_threshold: f32,
        format: BoxFormat, count: Option<&Tensor<'_, i32>>) -> i32 = (scores.id(), classes.map(Tensor::id),
        max_results, iou_threshold, score_threshold, format, count.map(Tensor::id));
    /// An NV12 frame, as the planes `y` `[H,W]` and `uv` `[H/2,W/2,2]`, to `[H,W,3]`.
    ///
    /// Half of an odd size is rounded up. In a recording, the resizes and warps that read this or another
    /// format convert only the pixels that they sample. Types: u8.
    "nv12_to_rgb" nv12_to_rgb<>(y: &Tensor<'_, T>, uv: &Tensor<'_, T>, space: ColorSpace) -> u8 = (uv.id(),
        space);
    /// Likewise an NV21 frame, in whose pairs V comes first. Types: u8.
    "nv21_to_rgb" nv21_to_rgb<>(y: &Tensor<'_, T>, vu: &Tensor<'_, T>, space: ColorSpace) -> u8 = (vu.id(),
        space);
    /// An I420 frame, as the planes `y` `[H,W]`, and `u` and `v` `[H/2,W/2]`, to `[H,W,3]`.
    ///
    /// Half of an odd size is rounded up. `u` and `v` may also have the full size on either axis, so
    /// `[H,W/2]` is 4:2:2 and `[H,W]` is 4:4:4. YV12 has the same planes, with `v` stored first. Types: u8.
    "i420_to_rgb" i420_to_rgb<>(y: &Tensor<'_, T>, u: &Tensor<'_, T>, v: &Tensor<'_, T>,
        space: ColorSpace) -> u8 = (u.id(), v.id(), space);
    /// A YUYV frame, `[H,W,2]` with an even `W`, to `[H,W,3]`. Types: u8.
    "yuyv_to_rgb" yuyv_to_rgb<>(frame: &Tensor<'_, T>, space: ColorSpace) -> u8 = (space);
    /// Likewise a UYVY frame, in whose pixels Y comes second. Types: u8.
    "uyvy_to_rgb" uyvy_to_rgb<>(frame: &Tensor<'_, T>, space: ColorSpace) -> u8 = (space);
    /// The transposed convolution of `x` `[N,C,H,W]` with `weight` `[C,O/groups,KH,KW]`, plus `bias` `[O]`;
    /// gives `[N,O,H',W']`.
    ///
    /// `H'` is `(H - 1) stride + dilation (KH - 1) + 1 - 2 padding - extra_padding`. `padding` crops the top
    /// and the left, and `padding + extra_padding` the bottom and the right. That sum may be negative, and
    /// outputs that no tap reaches get only the bias; PyTorch's `output_padding` is `-extra_padding`.
    ///
    /// It takes the types of [`conv2d`](Self::conv2d), and runs as one command for each of the
    /// `stride[0] * stride[1]` phases of the result. Types: integers and floats.
    "conv_transpose2d" conv_transpose2d<W>(x: &Tensor<'_, T>, weight: &Tensor<'_, W>, bias: Option<&Tensor<'_,
        W::Total>>, options: &Conv2dOptions) -> T::Total = (weight.id(), bias.map(Tensor::id), options);
    /// Copies `x` on the current device. A new result is contiguous, and `x` broadcasts to a given `dst`.
    /// Types: any.
    "copy" copy<>(x: &Tensor<'_, T>) -> T = ();
    /// The discrete Fourier transform along the last axis, as NumPy's `rfft`: `[...,n]` to
    /// `[...,length/2+1,2]`, with the real and the imaginary parts last.
    ///
    /// Each row is cut, or padded with zeros, to `length`. That is from 1 to 2^24, and is fastest if it has
    /// no prime factor above 7. Types: floats.
    "rfft" rfft<>(x: &Tensor<'_, T>, length: usize) -> T = (length);
    /// The inverse of [`rfft`](Self::rfft), as NumPy's `irfft`: `[...,n,2]` to `[...,length]`, divided by
    /// `length`.
    ///
    /// Each spectrum is cut, or padded with zeros, to `length/2+1` bins. The imaginary part of the first bin
    /// is ignored, and for an even length that of the last. Types: floats.
    "irfft" irfft<>(spectrum: &Tensor<'_, T>, length: usize) -> T = (length);
    /// `re * re + im * im` of each bin of [`rfft`](Self::rfft): `[...,n]` to `[...,length/2+1]`. Types:
    /// floats.
    "power_spectrum" power_spectrum<>(x: &Tensor<'_, T>, length: usize) -> T = (length);
    /// NumPy's `take`: the slices of `x` at `indices` along `axis`, which the shape of `indices` replaces.
    ///
    /// Indices are integers of up to 32 bits. A negative one counts from the end, and one out of range reads
    /// as 0. Rows of a block type come out as f32. Types: bools, integers, floats and blocks.
    "gather" gather<I>(x: &Tensor<'_, T>, indices: &Tensor<'_, I>, axis: isize) -> T = (indices.id(), axis);
    /// NumPy's `take_along_axis`: `indices` has the rank of `x`, and the two broadcast on the other axes.
    /// Indices are as in [`gather`](Self::gather). Types: bools, integers and floats.
    "gather_along" gather_along<I>(x: &Tensor<'_, T>, indices: &Tensor<'_, I>,
        axis: isize) -> T = (indices.id(), axis);
    /// `a > b`, as bools. Types: bools, integers and floats.
    "greater" greater<>(a: impl Input<T>, b: impl Input<T>) -> bool = (b.into());
    /// `a >= b`, as bools. Types: bools, integers and floats.
    "greater_equal" greater_equal<>(a: impl Input<T>, b: impl Input<T>) -> bool = (b.into());
    /// `~x` of integers, and the logical not of bools. Types: bools and integers.
    "bit_not" bit_not<>(x: &Tensor<'_, T>) -> T = ();
    /// `minimum(maximum(x, low), high)`. Types: integers and floats.
    "clamp" clamp<>(x: &Tensor<'_, T>, low: impl Input<T>, high: impl Input<T>) -> T = (low.into(),
        high.into());
    /// `a` where the bool `condition` holds, else `b`. If both are scalars, the result has the type of `dst`,
    /// or else f32 or i32. Types: bools, integers and floats.
    "where" r#where<U>(condition: &Tensor<'_, T>, a: impl Input<U>, b: impl Input<U>) -> U = (a.into(),
        b.into());
    /// `x * multiplier * 2^(shift - 31)` in fixed point, rounded twice, as TFLite's reference kernels scale
    /// sums.
    ///
    /// First `x` is multiplied by `2^max(shift, 0)`, and wraps. Its product with `multiplier` is divided by
    /// `2^31`, with halves rounded up, and saturates. That is divided by `2^max(-shift, 0)`, with halves
    /// rounded away from zero. A `shift` below -31 or above 30 counts as that bound. All three broadcast, and
    /// every device gives the same bits. Types: i32.
    "requantize" requantize<>(x: &Tensor<'_, T>, multiplier: impl Input<T>,
        shift: impl Input<T>) -> T = (multiplier.into(), shift.into());
    /// NumPy's `a @ b`: `[...,M,K]` by `[...,K,N]` gives `[...,M,N]`.
    ///
    /// Batch axes broadcast, and a vector counts as one row of `a` or one column of `b`. To transpose a side,
    /// pass a transposed view, which costs no copy.
    ///
    /// Both sides have one type, or one holds narrower weights: f16 or bf16 beside f32, or a block type, with
    /// its blocks along `K`, beside any float. Floats add up in f32, and integers give i32 or u32. Types:
    /// integers, floats and blocks.
    "matmul" matmul<W>(a: &Tensor<'_, T>, b: &Tensor<'_, W>) -> T::Total = (b.id());
    /// The levels of `a + b`, which have one type and broadcast. Each is scaled to a common step, with 20
    /// bits to spare, and the sum to the output's. Every device gives the same bits. Types: i8 and u8.
    "quantized_add" quantized_add<>(a: &Tensor<'_, T>, b: &Tensor<'_, T>,
        quantization: &Quantization) -> T = (b.id(), quantization);
    /// The levels of `a - b`, as in [`quantized_add`](Self::quantized_add). Types: i8 and u8.
    "quantized_sub" quantized_sub<>(a: &Tensor<'_, T>, b: &Tensor<'_, T>,
        quantization: &Quantization) -> T = (b.id(), quantization);
    /// The levels of `a * b`, which have one type and broadcast. Every device gives the same bits. Types: i8
    /// and u8.
    "quantized_mul" quantized_mul<>(a: &Tensor<'_, T>, b: &Tensor<'_, T>,
        quantization: &Quantization) -> T = (b.id(), quantization);
    /// The levels of the mean over `axes`, which hold from 1 to 2^23 values. Every device gives the same
    /// bits. Types: i8 and u8.
    "quantized_mean" quantized_mean<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool,
        quantization: &Quantization) -> T = (Axes { list: axes, keepdims }, quantization);
    /// The softmax along `axis` of levels that are `scale` apart, within a step. The result's scale is 1/256,
    /// and its zero point the least level. The axis has up to 4,095 values. Every device gives the same bits.
    /// Types: i8 and u8.
    "quantized_softmax" quantized_softmax<>(x: &Tensor<'_, T>, scale: f32, axis: isize) -> T = (scale, axis);
    /// The sum over `axes`; 0 of no values. Floats add up in f32. Bools and integers give u32 or i32, which
    /// wraps. Types: bools, integers and floats.
    "sum" sum<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> T::Total = (Axes { list: axes,
        keepdims });
    /// The product over `axes`; 1 of no values. Its type is as in [`sum`](Self::sum). Types: bools, integers
    /// and floats.
    "product" product<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> T::Total = (Axes { list: axes,
        keepdims });
    /// The mean over `axes`; NaN of no values. Types: floats.
    "mean" mean<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> T = (Axes { list: axes, keepdims });
    /// The squared deviations from the mean over `axes`, divided by their count less `correction` (NumPy's
    /// `ddof`). Types: floats.
    "variance" variance<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool,
        correction: u32) -> T = (Axes { list: axes, keepdims }, correction);
    /// The least value over `axes`, or NaN if there is one. An empty axis is an error. Types: bools, integers
    /// and floats.
    "min" min<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> T = (Axes { list: axes, keepdims });
    /// The greatest value over `axes`, or NaN if there is one. An empty axis is an error. Types: bools,
    /// integers and floats.
    "max" max<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> T = (Axes { list: axes, keepdims });
    /// The i32 index of the first NaN, else of the first least value, counted in row-major order among
    /// `axes`. Types: bools, integers and floats.
    "argmin" argmin<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> i32 = (Axes { list: axes,
        keepdims });
    /// The i32 index of the first NaN, else of the first greatest value, counted in row-major order among
    /// `axes`. Types: bools, integers and floats.
    "argmax" argmax<>(x: &Tensor<'_, T>, axes: &[isize], keepdims: bool) -> i32 = (Axes { list: axes,
        keepdims });
    /// Resamples the last two axes of `x` to another height and width.
    ///
    /// Each interpolation states its rule; neither antialiases. Integers round to nearest even, and only
    /// nearest sampling takes bools. Each side is below 2^24. For an image stored as `[H,W,C]`, pass a
    /// permuted view. Types: bools, integers and floats.
    "resize2d" resize2d<>(x: &Tensor<'_, T>, size: [usize; 2], interpolation: Interpolation) -> T = (size,
        interpolation);
    /// [`resize2d`](Self::resize2d) with every mode of ONNX's Resize.
    ///
    /// The options say where each output lies in `x`, and how its value is made from the pixels there.
    /// Positions are computed in f32, and every device picks the same pixels. Integers round to nearest even
    /// and saturate, and only the filters that pick one pixel take bools.
    ///
    /// A scale is 0, or from 2^-24 to 2^24; when antialiasing, it leaves at least half a pixel of its axis. A
    /// region's bounds lie within 2^24 of 0. Types: bools, integers and floats.
    "resample2d" resample2d<>(x: &Tensor<'_, T>, size: [usize; 2], options: &ResampleOptions) -> T = (size,
        options);
    /// `exp(x) / sum(exp(x))` along `axis`, without overflow. `dst` may be `x`. Types: floats.
    "softmax" softmax<>(x: &Tensor<'_, T>, axis: isize) -> T = (axis);
    /// The logarithm of [`softmax`](Self::softmax), without underflow. `dst` may be `x`. Types: floats.
    "log_softmax" log_softmax<>(x: &Tensor<'_, T>, axis: isize) -> T = (axis);
    /// The inclusive running sum along `axis`. Its type is as in [`sum`](Self::sum). `dst` may be `x`. Types:
    /// bools, integers and floats.
    "cumsum" cumsum<>(x: &Tensor<'_, T>, axis: isize) -> T::Total = (axis);
    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis.
    ///
    /// `scale` and `bias` have the type of `x` and broadcast to it. `dst` may be `x`. Types: floats.
    "layer_norm" layer_norm<>(x: &Tensor<'_, T>, scale: Option<&Tensor<'_, T>>, bias: Option<&Tensor<'_, T>>,
        epsilon: f32) -> T = (scale.map(Tensor::id), bias.map(Tensor::id), epsilon);
    /// `x / sqrt(mean(x * x) + epsilon) * scale` along the last axis.
    ///
    /// `scale` has the type of `x` and broadcasts to it. `dst` may be `x`. Types: floats.
    "rms_norm" rms_norm<>(x: &Tensor<'_, T>, scale: Option<&Tensor<'_, T>>,
        epsilon: f32) -> T = (scale.map(Tensor::id), epsilon);
    /// The i32 indices of the values that [`top_k`](Self::top_k) gives; among equals, the lower index comes
    /// first.
    ///
    /// [`gather_along`](Self::gather_along) turns them into the values, without a second search. Types:
    /// bools, integers and floats.
    "arg_top_k" arg_top_k<>(x: &Tensor<'_, T>, k: usize, axis: isize, extreme: Extreme) -> i32 = (k, axis,
        extreme);
    /// The `k` largest or smallest values along `axis`, in order. NaN counts as largest. Types: bools,
    /// integers and floats.
    "top_k" top_k<>(x: &Tensor<'_, T>, k: usize, axis: isize, extreme: Extreme) -> T = (k, axis, extreme);
    /// The i32 indices that put `x` in order along `axis`. It is stable: in either order, equal values keep
    /// theirs. Types: bools, integers and floats.
    "argsort" argsort<>(x: &Tensor<'_, T>, axis: isize, order: SortOrder) -> i32 = (axis, order);
    /// The values of `x` in order along `axis`. NaN counts as largest, and -0 equals 0. Types: bools,
    /// integers and floats.
    "sort" sort<>(x: &Tensor<'_, T>, axis: isize, order: SortOrder) -> T = (axis, order);
    /// Batch norm for inference: `(x - mean) / sqrt(variance + epsilon) * scale + bias`.
    ///
    /// `x` is `[N,C,...]`, and the other four are `[C]`, of its type. When they are constant, as loaded
    /// weights are, a recording keeps only one multiplication and one addition for each element. `dst` may be
    /// `x`. Types: floats.
    "batch_norm" batch_norm<>(x: &Tensor<'_, T>, mean: &Tensor<'_, T>, variance: &Tensor<'_, T>,
        scale: &Tensor<'_, T>, bias: &Tensor<'_, T>, epsilon: f32) -> T = (mean.id(), variance.id(),
        scale.id(), bias.id(), epsilon);
    /// Samples images along affine or perspective maps, as OpenCV does with `WARP_INVERSE_MAP`.
    ///
    /// `x` is `[N,C,H,W]` or `[C,H,W]`; for an image stored as `[H,W,C]`, pass a permuted view. `matrices`
    /// are floats: `[B,2,3]` for affine maps, `[B,3,3]` for perspective ones, or one matrix without `B`. The
    /// result is `[B,C,height,width]`, and lacks `B` if both inputs do. `N` and `B` broadcast, so one image
    /// gives a batch of crops.
    ///
    /// A matrix takes a result's `(column, row, 1)` to a position in `x`, where pixels' centres lie at whole
    /// numbers. Any matrix is safe: a position that is NaN counts as far outside. Nothing antialiases.
    /// Integers round to nearest even and saturate. Each side is below 2^24. Types: integers and floats.
    "warp" warp<W>(x: &Tensor<'_, T>, matrices: &Tensor<'_, W>, size: [usize; 2],
        options: &SampleOptions) -> T = (matrices.id(), size, options);
    /// Samples images at the positions of a grid, as ONNX's GridSample and PyTorch's `grid_sample` do.
    ///
    /// `x` is as in [`warp`](Self::warp), and so are the rules for batches and values. `grid` is
    /// `[B,H',W',2]` or `[H',W',2]`, of floats, and the result is `[B,C,H',W']`. Each pair is a horizontal
    /// and then a vertical position, from -1 to 1 over the image. The padding that those two call
    /// "reflection" is the reflecting border if the corners are aligned, and else the symmetric one. Types:
    /// integers and floats.
    "grid_sample" grid_sample<W>(x: &Tensor<'_, T>, grid: &Tensor<'_, W>,
        options: &SampleOptions) -> T = (grid.id(), options);
    /// Pools each box into `height` by `width` bins of bilinear samples, as ONNX's RoiAlign does.
    ///
    /// `x` is `[N,C,H,W]` or `[C,H,W]`. `boxes` is `[B,4]`, of floats: left, top, right and bottom. The
    /// result is `[B,C,height,width]`. `indices` is `[B]`, of integers, and names each box's image; one that
    /// is negative or too large gives zeros. Without it, `N` and `B` broadcast.
    ///
    /// A sample that lies over a pixel outside the outermost centres, or is NaN, counts as 0. Any box is
    /// safe: at a sampling ratio of 0, a bin has at most 16 samples a side, or as many as if its box were
    /// twice as large as the image. Integers round to nearest even. Each side is below 2^24. Types: integers
    /// and floats.
    "roi_align" roi_align<W>(x: &Tensor<'_, T>, boxes: &Tensor<'_, W>, indices: Option<&Tensor<'_, i32>>,
        size: [usize; 2], options: &RoiAlignOptions) -> T = (boxes.id(), indices.map(Tensor::id), size,
        options);
    /// Adds `before[k]` and `after[k]` elements to each axis. Lists shorter than the rank apply to the last
    /// axes. Types: bools, integers and floats.
    "pad" pad<>(x: &Tensor<'_, T>, before: &[usize], after: &[usize], padding: Padding) -> T = (before, after,
        padding.lowered());
    /// The cross-correlation of `x` `[N,C,H,W]` with `weight` `[O,C/groups,KH,KW]`, plus `bias` `[O]`; gives
    /// `[N,O,H',W']`.
    ///
    /// Beside an f32 `x`, the weight and the bias may be f16 or bf16. `H'` is
    /// `(H + 2 padding + extra_padding - dilation (KH - 1) - 1) / stride + 1`, rounded down. For images
    /// stored as `[N,H,W,C]`, pass a permuted view.
    ///
    /// An integer `x` and weight have one type. They give i32, or u32 if unsigned, which is also the bias's
    /// type; sums wrap. Types: integers and floats.
    "conv2d" conv2d<W>(x: &Tensor<'_, T>, weight: &Tensor<'_, W>, bias: Option<&Tensor<'_, W>>,
        options: &Conv2dOptions) -> T = (weight.id(), bias.map(Tensor::id), options);
    /// The greatest value in each window of `x` `[N,C,H,W]`, or NaN if there is one. The result's size is as
    /// in [`conv2d`](Self::conv2d), unless `ceil_mode` rounds it up. Types: bools, integers and floats.
    "max_pool2d" max_pool2d<>(x: &Tensor<'_, T>, size: [u32; 2], options: &Pool2dOptions) -> T = (size,
        options);
    /// The mean of each window of `x` `[N,C,H,W]`. The result's size is as in
    /// [`max_pool2d`](Self::max_pool2d).
    ///
    /// A mean of bytes is rounded with halves away from zero, and its window has at most 2^22 taps. Types:
    /// floats, i8 and u8.
    "average_pool2d" average_pool2d<>(x: &Tensor<'_, T>, size: [u32; 2],
        options: &Pool2dOptions) -> T = (size, options);
}

conversions! {
    /// Converts `x` to `dtype`. `x` broadcasts to a given `dst`.
    ///
    /// Floats round to nearest even. To an integer type, values are truncated toward zero and saturate, and
    /// NaN is 0. To bool, all but zero is true. A cast from f32, f16 or bf16 to a block type quantizes the
    /// last axis, which must hold whole blocks; the reverse dequantizes. Types: any.
    "cast" cast<>(x: &Tensor<'_, T>) -> U = ();
    /// `round(x / scale) + zero_point` of floats, saturated to the integer type `dtype`.
    ///
    /// The quotient is the nearest f32 on every device, and halves round to even. A tensor `scale` has the
    /// type of `x`, and a tensor `zero_point` has `dtype`; both broadcast, which gives each channel its own.
    /// For the block types, use [`cast`](Self::cast). Types: integers.
    "quantize" quantize<>(x: &Tensor<'_, T>, scale: impl Input<T>,
        zero_point: impl Input<U>) -> U = (scale.into(), zero_point.into());
    /// [`quantize`](Self::quantize), but halves round away from zero, as in TFLite. Types: integers.
    "quantize_half_away" quantize_half_away<>(x: &Tensor<'_, T>, scale: impl Input<T>,
        zero_point: impl Input<U>) -> U = (scale.into(), zero_point.into());
    /// `(x - zero_point) * scale` of integers, as the float type `dtype`.
    ///
    /// A tensor `scale` has `dtype`, and a tensor `zero_point` has the type of `x`. Types: integers.
    "dequantize" dequantize<>(x: &Tensor<'_, T>, scale: impl Input<U>,
        zero_point: impl Input<T>) -> U = (scale.into(), zero_point.into());
    /// `x` in other levels, of `dtype` i8 or u8. With the clamp it is a ReLU, and it brings the parts of a
    /// `concatenate` to one scale. Every device gives the same bits. Types: i8 and u8.
    "quantized_cast" quantized_cast<>(x: &Tensor<'_, T>, quantization: &Quantization) -> U = (quantization);
    /// [`conv2d`](Self::conv2d) of levels. `x` and `weight` are each i8 or u8, and are taken less their zero
    /// points, `quantization.input` and `.second`. The padding is the zero point. Products add up exactly in
    /// i32, with `bias`, which is i32 `[O]`.
    ///
    /// With a `dtype` of i32, those sums are the result. For a float, they are multiplied by `scales`, which
    /// is f32 `[O]` or `[1]`. For i8 or u8 they are scaled, moved to the output's zero point and clamped.
    /// There `scales` may be f32, and the product in f32 is rounded to even, as in ONNX Runtime. Or it is i32
    /// `[O,2]` or `[1,2]`, with a multiplier and a shift for [`requantize`](Self::requantize) in each row, as
    /// in TFLite. Without `scales`, the factor follows from those in `quantization`.
    ///
    /// Every device gives the same bits. Types: i8 and u8.
    "quantized_conv2d" quantized_conv2d<W>(x: &Tensor<'_, T>, weight: &Tensor<'_, W>, bias: Option<&Tensor<'_,
        i32>>, scales: Option<&Tensor<'_>>, quantization: &Quantization,
        options: &Conv2dOptions) -> U = (weight.id(), bias.map(Tensor::id), scales.map(Tensor::id),
        quantization, options);
    /// [`conv_transpose2d`](Self::conv_transpose2d) of levels, with the arithmetic of
    /// [`quantized_conv2d`](Self::quantized_conv2d). Types: i8 and u8.
    "quantized_conv_transpose2d" quantized_conv_transpose2d<W>(x: &Tensor<'_, T>, weight: &Tensor<'_, W>,
        bias: Option<&Tensor<'_, i32>>, scales: Option<&Tensor<'_>>, quantization: &Quantization,
        options: &Conv2dOptions) -> U = (weight.id(), bias.map(Tensor::id), scales.map(Tensor::id),
        quantization, options);
    /// [`matmul`](Self::matmul) of levels, with the arithmetic of
    /// [`quantized_conv2d`](Self::quantized_conv2d). `bias` and `scales` run along the columns of `b`. Types:
    /// i8 and u8.
    "quantized_matmul" quantized_matmul<W>(a: &Tensor<'_, T>, b: &Tensor<'_, W>, bias: Option<&Tensor<'_,
        i32>>, scales: Option<&Tensor<'_>>, quantization: &Quantization) -> U = (b.id(), bias.map(Tensor::id),
        scales.map(Tensor::id), quantization);
}

ops_in_place! {
    /// The reverse of [`gather`](Self::gather), in place: stores the slices of `values` at `indices` along
    /// `axis` of `dst`.
    ///
    /// `indices` has at most one axis, and `values` broadcasts to the shape that a gather would give. An
    /// index out of range stores nothing. Where indices repeat, each element gets any one of its values, so a
    /// slice may mix several. The rest of `dst` stays, so it must have been written. Types: bools, integers
    /// and floats.
    "scatter" scatter<I>(dst: &Tensor<'_, T>, indices: &Tensor<'_, I>, values: impl Input<T>,
        axis: isize) -> T = (indices.id(), values.into(), axis);
    /// NumPy's `put_along_axis`, in place.
    ///
    /// `indices` has the rank of `dst` and broadcasts to it on the other axes, and `values` broadcasts to the
    /// indices. The rest is as in [`scatter`](Self::scatter): unlike in NumPy, the last of repeated indices
    /// need not win. Types: bools, integers and floats.
    "scatter_along" scatter_along<I>(dst: &Tensor<'_, T>, indices: &Tensor<'_, I>, values: impl Input<T>,
        axis: isize) -> T = (indices.id(), values.into(), axis);
    /// [`scatter_along`](Self::scatter_along), but each value is combined with what is in its place, and
    /// every one of repeated indices counts.
    ///
    /// An element takes its values in their order along `axis`, on every device. Floats are combined in f32
    /// and rounded once. The work along `axis` is serial, and needs 8 bytes of scratch memory for each
    /// element of `dst`. Types: integers and floats.
    "scatter_reduce" scatter_reduce<I>(dst: &Tensor<'_, T>, indices: &Tensor<'_, I>, values: impl Input<T>,
        axis: isize, combine: Combine) -> T = (indices.id(), values.into(), axis, combine);
    /// Sets every element of `dst` to the scalar `value`. A block type must be contiguous, and takes only 0.
    /// Types: bools, integers, floats and 64-bit types.
    "fill" fill<>(dst: &Tensor<'_, T>, value: impl Input<T>) -> T = (value.into());
}

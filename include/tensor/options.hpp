/*
 * Part of tensor.hpp: options by name, as in `x.conv2d(w, b, Conv2dOptions().stride(2).padding(1))`.
 *
 * Each class converts to the struct of tensor.h that it names, whose fields explain its setters. What is not
 * set has its default. A pair is `(vertical, horizontal)`, or one value for both.
 */
#ifndef TENSOR_OPTIONS_HPP
#define TENSOR_OPTIONS_HPP

#include "detail.hpp"

#define TENSOR_FIELD_(Type, name)                                                                            \
    auto &name(Type setting) { return fields_.name = setting, *this; }
#define TENSOR_FLAG_(name)                                                                                   \
    auto &name(bool is_set = true) { return fields_.name = is_set, *this; }
#define TENSOR_PAIR_(Type, name)                                                                             \
    auto &name(Type vertical, Type horizontal) {                                                             \
        return fields_.name[0] = vertical, fields_.name[1] = horizontal, *this;                              \
    }                                                                                                        \
    auto &name(Type both) { return name(both, both); }
#define TENSOR_LEVELS_(name)                                                                                 \
    auto &name(float scale, int32_t zero_point = 0) { return fields_.name = {scale, zero_point}, *this; }
#define TENSOR_LIMIT_(name)                                                                                  \
    auto &name(uint32_t most) { return fields_.limits.name = most, *this; }

namespace tensor {

struct Config : detail::Options<tensor_config> {
    TENSOR_FIELD_(uint32_t, threads)
    auto &tables(void *memory, size_t size_bytes) {
        return fields_.tables = memory, fields_.table_bytes = size_bytes, *this;
    }
    auto &pool(void *memory, size_t size_bytes) {
        return fields_.pool = memory, fields_.pool_bytes = size_bytes, *this;
    }
    TENSOR_FIELD_(size_t, pool_bytes)
    TENSOR_FIELD_(const tensor_limits &, limits)
    TENSOR_LIMIT_(tensors)
    TENSOR_LIMIT_(storages)
    TENSOR_LIMIT_(commands)
    TENSOR_LIMIT_(devices)
    TENSOR_LIMIT_(objects)
    TENSOR_LIMIT_(intervals)
};

struct OpenClOptions : detail::Options<tensor_opencl_options> {
    TENSOR_FLAG_(force_copies)
    TENSOR_FIELD_(const char *, device)
    TENSOR_FIELD_(const char *, library)
    TENSOR_FIELD_(void *, queue)
    TENSOR_FIELD_(const char *, cache_folder)
    TENSOR_FIELD_(decltype(fields_.cache_load), cache_load)
    TENSOR_FIELD_(decltype(fields_.cache_store), cache_store)
    TENSOR_FIELD_(void *, cache_user)
    TENSOR_FIELD_(size_t, spare_bytes)
    TENSOR_FIELD_(uint64_t, device_timeout_ms)
};

struct Loan : detail::Options<tensor_loan> {
    TENSOR_FLAG_(read_only)
    TENSOR_FIELD_(decltype(fields_.release), release)
    TENSOR_FIELD_(void *, user)
};

struct ModelOptions : detail::Options<tensor_model_options> {
    TENSOR_FLAG_(allow_unsupported)
    /** An array or a container of ::tensor_model_op, which lasts until the model is open. */
    template <class Range> auto &ops(const Range &all) {
        return fields_.ops = std::data(all), fields_.op_count = std::size(all), *this;
    }
};

struct ProfileOptions : detail::Options<tensor_profile_options> {
    TENSOR_FIELD_(uint32_t, spans)
    TENSOR_FIELD_(decltype(fields_.clock_ns), clock_ns)
    TENSOR_FIELD_(void *, user)
};

struct Conv2dOptions : detail::Options<tensor_conv2d_options> {
    TENSOR_PAIR_(uint32_t, stride)
    TENSOR_PAIR_(uint32_t, padding)
    TENSOR_PAIR_(int32_t, extra_padding)
    TENSOR_PAIR_(uint32_t, dilation)
    TENSOR_FIELD_(uint32_t, groups)
};

struct Pool2dOptions : detail::Options<tensor_pool2d_options> {
    TENSOR_PAIR_(uint32_t, stride)
    TENSOR_PAIR_(uint32_t, padding)
    TENSOR_PAIR_(int32_t, extra_padding)
    TENSOR_PAIR_(uint32_t, dilation)
    TENSOR_FLAG_(count_padding)
    TENSOR_FLAG_(ceil_mode)
};

struct AttentionOptions : detail::Options<tensor_attention_options> {
    TENSOR_FIELD_(float, scale)
    TENSOR_FLAG_(causal)
};

struct Quantization : detail::Options<tensor_quantization> {
    TENSOR_LEVELS_(input)
    TENSOR_LEVELS_(second)
    TENSOR_LEVELS_(output)
    auto &clamp(int32_t least, int32_t greatest) {
        return fields_.clamp[0] = least, fields_.clamp[1] = greatest, *this;
    }
    TENSOR_FLAG_(round_once)
};

struct ResampleOptions : detail::Options<tensor_resample_options> {
    TENSOR_FIELD_(tensor_filter, filter)
    TENSOR_FIELD_(tensor_coordinates, coordinates)
    TENSOR_PAIR_(float, scale)
    TENSOR_FLAG_(antialias)
    TENSOR_FLAG_(exclude_outside)
    TENSOR_FIELD_(float, cubic_coefficient)
    auto &region(float top, float left, float bottom, float right) {
        float *sides = fields_.region;
        return sides[0] = top, sides[1] = left, sides[2] = bottom, sides[3] = right, *this;
    }
    TENSOR_FIELD_(float, outside)
};

struct SampleOptions : detail::Options<tensor_sample_options> {
    TENSOR_FIELD_(tensor_sample_filter, filter)
    TENSOR_FIELD_(tensor_sample_border, border)
    TENSOR_FIELD_(float, value)
    TENSOR_FLAG_(align_corners)
};

struct RoiAlignOptions : detail::Options<tensor_roi_align_options> {
    TENSOR_FIELD_(float, spatial_scale)
    TENSOR_FIELD_(uint32_t, sampling_ratio)
    TENSOR_FLAG_(maximum)
    TENSOR_FLAG_(output_half_pixel)
};

} // namespace tensor

#undef TENSOR_FIELD_
#undef TENSOR_FLAG_
#undef TENSOR_PAIR_
#undef TENSOR_LEVELS_
#undef TENSOR_LIMIT_

#endif

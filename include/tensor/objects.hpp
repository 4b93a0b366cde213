/* Part of tensor.hpp: what `limits.objects` counts, which are recordings, custom kernels and files. */
#ifndef TENSOR_OBJECTS_HPP
#define TENSOR_OBJECTS_HPP

#include "tensors.hpp"

namespace tensor {

/** Fused and planned ops, from ContextRef::record(). */
class Recording : public detail::Owner<tensor_recording, tensor_release_recording> {
public:
    using Owner::Owner;

    tensor_status replay() const { return tensor_replay(cx_, id_); }
    tensor_summary summary() const { return detail::get<tensor_summary>(tensor_recording_summary, cx_, id_); }
    tensor_status format(tensor_notation notation, Text to) const {
        return tensor_format_recording(cx_, id_, notation, to.text, to.capacity, to.length);
    }
    tensor_status tune(uint32_t budget_ms) const {
        return tensor_tune(cx_, id_, budget_ms, nullptr, nullptr);
    }
    /** `progress(done, total)` returns false to stop. */
    template <class F> tensor_status tune(uint32_t budget_ms, F progress) const {
        auto call = [](void *f, size_t done, size_t total) noexcept -> bool {
            return (*static_cast<F *>(f))(done, total);
        };
        return tensor_tune(cx_, id_, budget_ms, call, &progress);
    }
};

// A kernel's arguments. They borrow: a scalar's value must last until the launch.

inline tensor_arg in(const Tensor &x) { return TENSOR_IN(x.handle()); }
inline tensor_arg out(const Tensor &x) { return TENSOR_OUT(x.handle()); }
inline tensor_arg in_out(const Tensor &x) { return TENSOR_IN_OUT(x.handle()); }
inline tensor_arg metadata(const Tensor &x) { return TENSOR_METADATA(x.handle()); }
inline tensor_arg local(size_t size_bytes) { return TENSOR_LOCAL(size_bytes); }
template <class T> tensor_arg scalar(const T &value) { return TENSOR_SCALAR(value); }

/** A custom kernel, from ContextRef::build_kernel(). */
class Kernel : public detail::Owner<tensor_kernel, tensor_release_kernel> {
public:
    using Owner::Owner;

    tensor_status launch(Dims global, Dims group, const tensor_arg *args, size_t count) const {
        return tensor_launch(cx_, id_, global, group, args, count);
    }
    /** As in `launch({count}, {}, {in(x), out(y), tensor::scalar(2.f)})`. */
    tensor_status launch(Dims global, Dims group, std::initializer_list<tensor_arg> args) const {
        return launch(global, group, args.begin(), args.size());
    }
    /** With an array or a container of arguments. */
    template <class Range> tensor_status launch(Dims global, Dims group, const Range &args) const {
        return launch(global, group, std::data(args), std::size(args));
    }
};

/** An open file of any tensor_file_format. The tensors that were loaded from it outlive it. */
class File : public detail::Owner<tensor_file, tensor_file_close> {
public:
    using Owner::Owner;

    Tensor load(const char *key = nullptr) const { return {cx_, tensor_load(cx_, id_, key)}; }
    Tensor load_shaped(const char *key, Dims shape) const {
        return {cx_, tensor_load_shaped(cx_, id_, key, shape)};
    }
    Tensor load_row(size_t row) const { return {cx_, tensor_load_row(cx_, id_, row)}; }

    tensor_file_info describe() const {
        return detail::get<tensor_file_info>(tensor_file_describe, cx_, id_);
    }
    tensor_file_entry describe_row(size_t row) const {
        return detail::get<tensor_file_entry>(tensor_file_describe_row, cx_, id_, row);
    }
    tensor_status find(const char *key, size_t &row) const { return tensor_file_find(cx_, id_, key, &row); }
    tensor_status name(size_t row, Text to) const {
        return tensor_file_name(cx_, id_, row, to.text, to.capacity, to.length);
    }
    tensor_status metadata_key(size_t row, Text to) const {
        return tensor_file_metadata_key(cx_, id_, row, to.text, to.capacity, to.length);
    }
    tensor_status metadata(const char *key, Text to) const {
        return tensor_file_metadata(cx_, id_, key, to.text, to.capacity, to.length);
    }
};

/** A tensor to save. */
struct Named : tensor_named {
    Named(const char *key, Input x) : tensor_named{key, x} {}
};
static_assert(sizeof(Named) == sizeof(tensor_named), "a list of them is passed as a C array");

/**
 * What goes into a file, for the length of one call: `{{"weight", w}, {"bias", b}}`, or with metadata,
 * `{{{"weight", w}}, {{"epoch", "3"}}}`. Or an array or a container of Named, alone or with metadata.
 */
struct Contents : tensor_contents {
    Contents(const tensor_contents &contents) : tensor_contents(contents) {}
    Contents(std::initializer_list<Named> named, std::initializer_list<tensor_key_value> rows = {})
        : tensor_contents{sizeof *this, 0, named.begin(), named.size(), rows.begin(), rows.size()} {}
    template <class Range, class Rows = std::initializer_list<tensor_key_value>,
              std::enable_if_t<std::is_base_of_v<tensor_named, detail::Element<const Range>>, int> = 0>
    Contents(const Range &named, const Rows &rows = {})
        : tensor_contents{sizeof *this, 0, std::data(named), std::size(named),
                          std::data(rows), std::size(rows)} {}
};

} // namespace tensor

#endif

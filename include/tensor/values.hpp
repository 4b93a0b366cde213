/* Part of tensor.hpp: the plain values that calls take and give. */
#ifndef TENSOR_VALUES_HPP
#define TENSOR_VALUES_HPP

#include "detail.hpp"

namespace tensor {

/** The bits of an f16 element. */
struct F16 { uint16_t bits; };
/** The bits of a bf16 element. */
struct BF16 { uint16_t bits; };

/** The element type that stores a `T`. */
template <class T> constexpr tensor_dtype dtype_of() {
    using U = std::remove_cv_t<T>;
    if constexpr (std::is_same_v<U, bool>) return TENSOR_BOOL;
    else if constexpr (std::is_same_v<U, F16>) return TENSOR_F16;
    else if constexpr (std::is_same_v<U, BF16>) return TENSOR_BF16;
    else if constexpr (std::is_same_v<U, float>) return TENSOR_F32;
    else if constexpr (std::is_same_v<U, double>) return TENSOR_F64;
    else {
        static_assert(std::is_integral_v<U> && sizeof(U) <= 8, "tensors do not store this type");
        constexpr tensor_dtype by_size[2][4] = {{TENSOR_U8, TENSOR_U16, TENSOR_U32, TENSOR_U64},
                                                {TENSOR_I8, TENSOR_I16, TENSOR_I32, TENSOR_I64}};
        return by_size[std::is_signed_v<U>][sizeof(U) == 8 ? 3 : sizeof(U) / 2];
    }
}

inline const char *dtype_name(tensor_dtype dtype) { return tensor_dtype_name(dtype); }
inline size_t dtype_bytes(tensor_dtype dtype) { return tensor_dtype_bytes(dtype); }
inline tensor_factor fixed_point(double factor) { return tensor_fixed_point(factor); }
inline size_t table_bytes(tensor_limits limits) { return tensor_table_bytes(limits); }
inline size_t small_table_bytes(tensor_limits limits) { return tensor_small_table_bytes(limits); }
inline const char *status_name(tensor_status status) { return tensor_status_name(status); }
inline uint32_t version() { return tensor_version(); }

/** A shape, an index or a list of axes. */
struct Dims : tensor_dims {
    Dims(tensor_dims dims) : tensor_dims(dims) {}
    /** From up to six integers of any types: `{480, width, 3}`. */
    template <class... N, detail::IfIntegers<N...> = 0>
    Dims(N... numbers) : tensor_dims{sizeof...(N), {static_cast<ptrdiff_t>(numbers)...}} {}
    /** From an array or a container of integers. With more than six, the call that gets it fails. */
    template <class Range, detail::IfIntegers<detail::Element<const Range>> = 0>
    Dims(const Range &numbers) : tensor_dims{} {
        for (auto number : numbers) {
            if (rank++ == TENSOR_MAX_RANK) break;
            at[rank - 1] = static_cast<ptrdiff_t>(number);
        }
    }

    ptrdiff_t operator[](int axis) const { return at[axis]; }
    const ptrdiff_t *begin() const { return at; }
    const ptrdiff_t *end() const { return at + (rank >= 0 && rank <= TENSOR_MAX_RANK ? rank : 0); }

    friend bool operator==(const Dims &a, const Dims &b) {
        bool same = a.rank == b.rank;
        for (int axis = 0; same && a.begin() + axis != a.end(); axis++) same = a[axis] == b[axis];
        return same;
    }
    friend bool operator!=(const Dims &a, const Dims &b) { return !(a == b); }
};

/** A ::tensor_layout; without strides it is contiguous. */
struct Layout : tensor_layout {
    Layout(tensor_dtype type, Dims sizes, Dims steps = {}, size_t start_bytes = 0)
        : tensor_layout{sizeof(tensor_layout), type, sizes, steps, start_bytes} {}
};

/** Where a call writes text: an array, or `{text, capacity, &length}` as in C. */
struct Text {
    template <size_t N> Text(char (&array)[N]) : Text(array, N) {}
    Text(char *start, size_t room, size_t *full = nullptr) : text(start), capacity(room), length(full) {}

    char *text;
    size_t capacity, *length;
};

/** An error's message. */
struct Message { char text[256]; };

} // namespace tensor

#endif

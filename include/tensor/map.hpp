/* Part of tensor.hpp: a tensor's elements in place on the host. */
#ifndef TENSOR_MAP_HPP
#define TENSOR_MAP_HPP

#include "tensors.hpp"

namespace tensor {

/** From Tensor::map(). It unmaps when it ends, and is null if the map failed. Indices are not checked. */
template <class T> class Map {
public:
    Map(Map &&other) noexcept
        : cx_(other.cx_), view_(std::move(other.view_)), own_(other.own_),
          first_(std::exchange(other.first_, nullptr)) {}
    Map &operator=(Map &&) = delete;
    ~Map() { unmap(); }

    explicit operator bool() const { return first_ != nullptr; }
    tensor_status unmap() {
        return std::exchange(first_, nullptr) ? tensor_unmap(cx_, view_.handle()) : TENSOR_OK;
    }

    /** Element `[0, 0, ...]`; the others follow by strides(). */
    T *data() const { return first_; }
    size_t count() const { return first_ ? own_.count : 0; }
    Dims shape() const { return own_.shape; }
    Dims strides() const { return own_.strides; }

    /** An element, by its index on each axis. */
    template <class... N> T &operator()(N... index) const {
        [[maybe_unused]] const ptrdiff_t *stride = own_.strides.at;
        ptrdiff_t distance = 0;
        ((distance += static_cast<ptrdiff_t>(index) * *stride++), ...);
        return first_[distance];
    }

    /** An element, by its place in row-major order. */
    T &operator[](size_t flat) const {
        if (own_.contiguous) return first_[flat];
        ptrdiff_t rest = static_cast<ptrdiff_t>(flat), distance = 0;
        for (int axis = own_.shape.rank; axis-- > 0; rest /= own_.shape.at[axis])
            distance += rest % own_.shape.at[axis] * own_.strides.at[axis];
        return first_[distance];
    }

    /** Goes through the elements in row-major order, until the map moves or ends. */
    class Iterator {
    public:
        using iterator_category = std::forward_iterator_tag;
        using value_type = std::remove_cv_t<T>;
        using difference_type = ptrdiff_t;
        using pointer = T *;
        using reference = T &;

        Iterator(const Map *map = nullptr, size_t flat = 0) : map_(map), flat_(flat) {}
        T &operator*() const { return (*map_)[flat_]; }
        T *operator->() const { return &**this; }
        Iterator &operator++() { return *this = {map_, flat_ + 1}; }
        Iterator operator++(int) { return {map_, flat_++}; }
        bool operator==(const Iterator &other) const { return flat_ == other.flat_; }
        bool operator!=(const Iterator &other) const { return flat_ != other.flat_; }

    private:
        const Map *map_;
        size_t flat_;
    };
    Iterator begin() const { return {this, 0}; }
    Iterator end() const { return {this, count()}; }

private:
    friend class Tensor;
    Map(tensor_context *cx, Tensor view, tensor_access access)
        : cx_(cx), view_(std::move(view)), own_(view_.describe()) {
        if (!view_.check_dtype(dtype_of<T>()))
            first_ = static_cast<T *>(tensor_map(cx_, view_.handle(), access));
    }

    tensor_context *cx_;
    Tensor view_; // its own handle, so that the tensor that was mapped may be a temporary
    tensor_descriptor own_;
    T *first_ = nullptr;
};

} // namespace tensor

#endif

/* Part of tensor.hpp: devices, the fences in their queues, and the commands that a backend is given. */
#ifndef TENSOR_DEVICES_HPP
#define TENSOR_DEVICES_HPP

#include "values.hpp"

namespace tensor {

/** A point in a device's queue. */
class Fence {
public:
    Fence() = default;
    Fence(tensor_context *cx, tensor_fence point) : cx_(cx), point_(point) {}

    explicit operator bool() const { return point_.device.id != 0; }
    tensor_fence handle() const { return point_; }

    tensor_status wait(uint64_t timeout_ns = TENSOR_FOREVER) const {
        return tensor_wait(cx_, point_, timeout_ns);
    }
    /** Sets `reached`, without blocking. */
    tensor_status poll(bool &reached) const { return tensor_poll(cx_, point_, &reached); }

private:
    tensor_context *cx_ = nullptr;
    tensor_fence point_{};
};

/** The host, or a device that is open until its context ends. */
class Device {
public:
    Device() = default;
    Device(tensor_context *cx, tensor_device handle) : cx_(cx), id_(handle) {}

    explicit operator bool() const { return id_.id != 0; }
    tensor_device handle() const { return id_; }
    friend bool operator==(Device a, Device b) { return a.cx_ == b.cx_ && a.id_.id == b.id_.id; }
    friend bool operator!=(Device a, Device b) { return !(a == b); }

    uint32_t number() const { return detail::get<uint32_t>(tensor_device_number, cx_, id_); }
    tensor_status name(Text to) const {
        return tensor_device_name(cx_, id_, to.text, to.capacity, to.length);
    }
    Fence flush() const { return {cx_, tensor_flush(cx_, id_)}; }
    tensor_opencl_properties opencl_properties() const {
        return detail::get<tensor_opencl_properties>(tensor_opencl_get_properties, cx_, id_);
    }
    tensor_opencl_handles opencl_handles() const {
        return detail::get<tensor_opencl_handles>(tensor_opencl_get_handles, cx_, id_);
    }
    tensor_status backend_test(size_t *commands = nullptr) const {
        return tensor_backend_test(cx_, id_, commands);
    }

private:
    tensor_context *cx_ = nullptr;
    tensor_device id_{};
};

/** A command, inside the callbacks of a ::tensor_backend. */
class Command {
public:
    Command(const tensor_command *command) : command_(command) {}

    tensor_command_info describe() const {
        return detail::get<tensor_command_info>(tensor_command_describe, command_);
    }
    tensor_operand operand(uint32_t index) const {
        return detail::get<tensor_operand>(tensor_command_operand, command_, index);
    }
    tensor_input_levels levels() const { return detail::get<tensor_input_levels>(tensor_command_levels, command_); }
    tensor_step step(uint32_t index) const {
        return detail::get<tensor_step>(tensor_command_step, command_, index);
    }

private:
    const tensor_command *command_;
};

} // namespace tensor

#endif

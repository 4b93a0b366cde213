/**
 * @file tensor.hpp
 * libtensor for C++17: move-only owners around all of tensor.h, with no heap, exceptions or RTTI.
 *
 * @code{.cpp}
 * tensor::Context cx;
 * cx.use(cx.opencl_open());                          // on failure, ops stay on the host
 * auto a = cx.from({2, 2}, {1.f, 2.f, 3.f, 4.f});
 * auto b = a.matmul(a.transpose(0, 1)) + 0.5f;       // the temporaries release themselves
 * float values[4];
 * if (b.read(values)) puts(cx.error_message().text); // one check suffices
 * @endcode
 *
 * tensor.h is the manual: `x.name(...)` here is `tensor_name(cx, TENSOR_NEW, x, ...)` there, and
 * `y.assign().name(x, ...)` is `tensor_name(cx, y, x, ...)`.
 *
 * Options have setters with the names of C's fields: `x.conv2d(w, b, tensor::Conv2dOptions().stride(2))`.
 * A list of tensors may be any range that can be walked twice, such as a `std::vector<Tensor>`. It takes
 * 8 bytes of stack for each element.
 *
 * Errors work as in C. A call that fails gives a null object, which tests false and fails the calls that
 * get it; or a status other than 0; or a struct or number of zeros. The context keeps the error, and must
 * outlive everything made from it. An object that was default-constructed has no context to keep one.
 * An exception that leaves a callback ends the program.
 *
 * Include this file alone. Its parts are listed below, and may move.
 */
#ifndef TENSOR_HPP
#define TENSOR_HPP

#include "tensor/values.hpp"  // dtype_of(), Dims, Layout, Text
#include "tensor/options.hpp" // Config, Conv2dOptions and the other options, by name
#include "tensor/devices.hpp" // Device, Fence, Command
#include "tensor/tensors.hpp" // Tensor, Assign, and the ops
#include "tensor/map.hpp"     // Map
#include "tensor/objects.hpp" // Recording, Kernel, File, Contents
#include "tensor/model.hpp"   // Model
#include "tensor/context.hpp" // Context, ContextRef

#endif

/**
 * @file tensor.h
 * libtensor runs models, and the work around them, on OpenCL GPUs, on CPUs and in firmware.
 *
 * This header is the manual of the C API, and is generated from the sources in ffi/. Each section begins with
 * a `defgroup` line, whose name you can search for.
 *
 * @section start Where to start
 *
 * **With an operating system,** read the tutorial and the conventions below. Then see @ref tensor_models to
 * run an ONNX or TFLite file, and the sections of ops for the work around it.
 *
 * **In firmware** there is no heap, and you give tensor_init() two arrays. A model is C that `tensor compile`
 * writes on your PC, with a small header of its own that has the arrays' sizes; docs/porting.md shows it.
 * Skip the tutorial, which assumes an operating system, and read these:
 *
 * - the conventions below, @ref tensor_context for the arrays, and @ref tensor_port for the one function that
 *   you must define;
 * - @ref tensor_data for inputs and outputs, and @ref tensor_borrowed for memory in flash or from DMA;
 * - any ops that you need, all of which run in firmware, such as @ref tensor_ops_quantized;
 * - @ref tensor_backend, if you have an accelerator.
 *
 * Skip @ref tensor_opencl, @ref tensor_models, @ref tensor_kernels and every call that takes a path. In
 * firmware they fail with ::TENSOR_ERROR_UNSUPPORTED.
 *
 * @section tutorial Tutorial
 *
 * A *context* holds everything. A *tensor* is a view of a *storage*, whose copies on the host and
 * on each device the library keeps coherent. *Ops* run on the current device, and a *recording*
 * fuses them and replays them without allocating. This program finds the mean colour of frames:
 *
 * @code{.c}
 * #include <stdio.h>
 * #include <string.h>
 * #include <tensor.h>
 *
 * int main(void) {
 *     tensor_context *cx;
 *     if (tensor_init(NULL, &cx)) return 1;              // or give it static arrays
 *     tensor_device gpu = tensor_opencl_open(cx, NULL);  // the best GPU, if there is one
 *     if (gpu.id) tensor_use(cx, gpu);
 *
 *     tensor_t frame = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(480, 640, 3));
 *     tensor_record_begin(cx);
 *     tensor_t planes = tensor_permute(cx, frame, TENSOR_AXES(2, 0, 1));  // views never copy
 *     tensor_t x = tensor_cast(cx, TENSOR_NEW, planes, TENSOR_F32);
 *     tensor_t mean = tensor_mean(cx, TENSOR_NEW, x, TENSOR_AXES(1, 2));
 *     tensor_recording step = tensor_record_end(cx, &mean, 1);            // x is fused away
 *
 *     for (int shade = 10; shade <= 30; shade += 10) {
 *         float rgb[3];
 *         void *pixels = tensor_map(cx, frame, TENSOR_WRITE);             // a camera writes here
 *         if (pixels) memset(pixels, shade, 480 * 640 * 3);
 *         tensor_unmap(cx, frame);
 *         if (tensor_replay(cx, step) || tensor_read(cx, mean, rgb, sizeof rgb)) {
 *             fprintf(stderr, "%s\n", TENSOR_ERROR_TEXT(cx));             // one check suffices
 *             return 1;
 *         }
 *         printf("%.1f %.1f %.1f\n", rgb[0], rgb[1], rgb[2]);
 *     }
 *     return tensor_destroy(cx);
 * }
 * @endcode
 *
 * @section conventions Conventions
 *
 * These hold for every function, and are not repeated there.
 *
 * - **Results.** A call that yields a handle or a pointer returns it, and null (`id` 0) on failure.
 *   Other calls that can fail return a ::tensor_status, 0 on success. A call that is given a null handle
 *   fails in turn and keeps the earlier error, so a chain of calls needs one check, at its end.
 * - **Failure.** A failed call changes nothing. If a device fails in the middle of a write, those
 *   bytes read as ::TENSOR_ERROR_UNWRITTEN, never as wrong values. The library never aborts or prints.
 * - **Errors that any call may give:** ::TENSOR_ERROR_ARGUMENT for a null pointer or an unknown
 *   constant, ::TENSOR_ERROR_HANDLE, ::TENSOR_ERROR_BUSY, ::TENSOR_ERROR_LIMIT and
 *   ::TENSOR_ERROR_MEMORY; and where bytes move or kernels run, ::TENSOR_ERROR_UNWRITTEN,
 *   ::TENSOR_ERROR_TRANSFER, ::TENSOR_ERROR_DEVICE and ::TENSOR_ERROR_LOST.
 * - **Ownership.** Every tensor that a call makes, a view too, is the caller's until tensor_release(), the
 *   end of its scope or recording, or tensor_destroy(). Pointers are not kept unless a function says so.
 * - **Ops** take their destination first, and return that same handle. ::TENSOR_NEW there makes a
 *   contiguous tensor of the inferred shape; any other destination must have exactly that shape and type.
 *   Shapes broadcast as in NumPy. Types are never promoted. Negative axes count from the end. Where a
 *   scalar, ::TENSOR_NEW or ::TENSOR_NONE is not allowed, it is ::TENSOR_ERROR_HANDLE.
 * - **Errors that any op may give:** ::TENSOR_ERROR_SHAPE, ::TENSOR_ERROR_DTYPE, ::TENSOR_ERROR_OVERLAP,
 *   ::TENSOR_ERROR_READ_ONLY, ::TENSOR_ERROR_UNSUPPORTED and ::TENSOR_ERROR_BUILD.
 * - **Aliasing.** A destination shares no element with an input, and does not repeat elements,
 *   or the op gives ::TENSOR_ERROR_OVERLAP. Elementwise ops, softmax and the norms also work in
 *   place, on the very same view.
 * - **Blocking.** Ops return once they are queued; on the host that is when they are done. Only
 *   functions that say so wait for a device's queue, besides any that must fetch another device's bytes.
 *   Outside a recording, the first op of its kind on an OpenCL device waits for its kernel to build.
 * - **Threads.** A context serves one call at a time; a second one, from another thread or from a
 *   callback, gets ::TENSOR_ERROR_BUSY. Contexts share nothing.
 * - **Stack.** A call on the host takes at most 58 KiB, or 2 KiB on a Cortex-M4. Callbacks and an OpenCL driver
 *   add their own.
 * - **Processes.** After `fork`, the child may use the host and destroy the context. The library's threads
 *   take no asynchronous signal. A hosted library computes in the default floating-point mode (to nearest,
 *   with subnormals) whatever the caller's is, and restores that.
 * - **Structs** that begin with `size` may grow. Zero in a field means its default, and null options
 *   mean all defaults. A `size` of 0 stands for the struct as it was first released; set it to
 *   `sizeof` the struct to use fields added later.
 * - **Text** is UTF-8. Functions that write it take `text`, `capacity` and `length`. The text always
 *   ends in a NUL, and `*length` gets its full length without that, as `snprintf` gives. If `length`
 *   is null, text that does not fit is ::TENSOR_ERROR_LIMIT. A `capacity` of 0 only measures.
 * - **Versions.** Later ones add functions, constants and fields, and keep all that is here.
 */

#ifndef TENSOR_H
#define TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TENSOR_VERSION_MAJOR @MAJOR@ /**< This header's major version. */
#define TENSOR_VERSION_MINOR @MINOR@ /**< Its minor version. */
#define TENSOR_VERSION_PATCH @PATCH@ /**< Its patch level. */
/** This header's version as one rising number; tensor_version() gives the library's. */
#define TENSOR_VERSION (TENSOR_VERSION_MAJOR * 10000UL + TENSOR_VERSION_MINOR * 100UL + TENSOR_VERSION_PATCH)

#ifdef __cplusplus
extern "C" {
#endif

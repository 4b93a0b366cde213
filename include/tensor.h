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

#define TENSOR_VERSION_MAJOR 0 /**< This header's major version. */
#define TENSOR_VERSION_MINOR 2 /**< Its minor version. */
#define TENSOR_VERSION_PATCH 0 /**< Its patch level. */
/** This header's version as one rising number; tensor_version() gives the library's. */
#define TENSOR_VERSION (TENSOR_VERSION_MAJOR * 10000UL + TENSOR_VERSION_MINOR * 100UL + TENSOR_VERSION_PATCH)

#ifdef __cplusplus
extern "C" {
#endif

/**
 * @defgroup tensor_types Handles, shapes and element types
 *
 * A handle is 64 bits, and null when its `id` is 0. One that is stale, foreign or invented gets
 * ::TENSOR_ERROR_HANDLE. Tensors are row-major, of rank 0 to 6, and may be empty.
 * @{
 */

/** The most axes that a tensor has. */
#define TENSOR_MAX_RANK 6

/** Holds tensors, devices and recordings; tensor_init() makes one. */
typedef struct tensor_context tensor_context;

/**
 * A tensor: a view of a storage. As an op's input it may also be a scalar from tensor_float() or
 * tensor_int().
 */
typedef struct tensor_t {
  /** 0 for null. */
  uint64_t id;
} tensor_t;

/** An element type: one of the constants from ::TENSOR_BOOL to ::TENSOR_Q4_0. */
typedef uint32_t tensor_dtype;

/** One byte; any value but 0 is true. */
#define TENSOR_BOOL 1

/** `uint8_t`. */
#define TENSOR_U8 2

/** `int8_t`. */
#define TENSOR_I8 3

/** `uint16_t`. */
#define TENSOR_U16 4

/** `int16_t`. */
#define TENSOR_I16 5

/** `uint32_t`. */
#define TENSOR_U32 6

/** `int32_t`. */
#define TENSOR_I32 7

/** `uint64_t`. The 64-bit types are stored, moved, viewed and cast, but take no arithmetic. */
#define TENSOR_U64 8

/** `int64_t`. */
#define TENSOR_I64 9

/** IEEE 754 binary16. */
#define TENSOR_F16 10

/** bfloat16. */
#define TENSOR_BF16 11

/** `float`. */
#define TENSOR_F32 12

/** `double`. */
#define TENSOR_F64 13

/**
 * GGML's Q8_0: 32 elements in a block of 34 bytes. Shapes and strides count elements; no view cuts a block.
 */
#define TENSOR_Q8_0 14

/** GGML's Q4_0: 32 elements in a block of 18 bytes. */
#define TENSOR_Q4_0 15

/** What is done with a tensor's elements: ::TENSOR_READ, ::TENSOR_WRITE or ::TENSOR_READ_WRITE. */
typedef uint32_t tensor_access;

/** They are only read. */
#define TENSOR_READ 1

/** Every element of the view is written and none is read, so the old values need not be fetched. */
#define TENSOR_WRITE 2

/** They are read, or only some are written. */
#define TENSOR_READ_WRITE 3

/** A device: the host, an OpenCL device, or a backend of your own. */
typedef struct tensor_device {
  /** 0 for null. */
  uint64_t id;
} tensor_device;

/** A recording of ops. */
typedef struct tensor_recording {
  /** 0 for null. */
  uint64_t id;
} tensor_recording;

/** A custom kernel. */
typedef struct tensor_kernel {
  /** 0 for null. */
  uint64_t id;
} tensor_kernel;

/** One number for each axis: a shape, strides, an index, or a list of axes. Write one with TENSOR_DIMS(). */
typedef struct tensor_dims {
  /** How many of `at` are in use. */
  int32_t rank;
  /** The numbers, outermost axis first. */
  ptrdiff_t at[TENSOR_MAX_RANK];
} tensor_dims;

/**
 * A scalar for an op on float tensors, as in `tensor_mul(cx, y, x, tensor_float(0.5f))`. It needs no release.
 */
tensor_t tensor_float(float value);

/**
 * A scalar for an op on tensors of any type that holds it. Past 40 bits, it is tensor_float() of the value.
 */
tensor_t tensor_int(int64_t value);

/** A type's lower-case name, such as `"f32"`, in static memory; null if there is no such type. */
const char *tensor_dtype_name(tensor_dtype dtype);

/** The bytes in one element, or in one block of a block type; 0 if there is no such type. */
size_t tensor_dtype_bytes(tensor_dtype dtype);

/** @cond */
#ifdef __cplusplus
#define TENSOR_LITERAL_(type) type
#else
#define TENSOR_LITERAL_(type) (type)
#endif
#define TENSOR_EIGHTH_(a, b, c, d, e, f, g, h, ...) h
/** @endcond */

/** A ::tensor_dims of one to six numbers, as in `TENSOR_DIMS(480, 640, 3)`. */
#define TENSOR_DIMS(...) \
  (TENSOR_LITERAL_(tensor_dims){TENSOR_EIGHTH_(__VA_ARGS__, 7, 6, 5, 4, 3, 2, 1, 0), {__VA_ARGS__}})

/** TENSOR_DIMS(), where the numbers name axes. */
#define TENSOR_AXES(...) TENSOR_DIMS(__VA_ARGS__)

/** A ::tensor_dims of no numbers: the shape of a tensor of rank 0. */
#define TENSOR_NO_DIMS (TENSOR_LITERAL_(tensor_dims){0, {0}})

/** As an op's destination: make a tensor for the result. */
#define TENSOR_NEW (TENSOR_LITERAL_(tensor_t){0xd7e50a})

/** As an op's optional input, such as a bias: there is none. A null handle would be an error. */
#define TENSOR_NONE (TENSOR_LITERAL_(tensor_t){0xc7e50a})

/** @} */

/**
 * @defgroup tensor_errors Errors
 *
 * A context keeps its last error, which calls that succeed leave alone. It is put into words only
 * when asked: `matmul: a is [2,3] but b is [4,5]; the inner sizes differ`. To save flash, bare metal
 * gives only the kind of error and any limit to raise: `out of memory; raise pool_bytes by 208`.
 * Its *verbose* archive adds the call and the words, with `...` for their details.
 * @{
 */

/** ::TENSOR_OK, or the kind of an error. Later versions may add kinds. */
typedef int32_t tensor_status;

/** The call succeeded. */
#define TENSOR_OK 0

/** An argument is out of range, or a pointer is null or misaligned. */
#define TENSOR_ERROR_ARGUMENT 1

/** A handle is null, stale, foreign or invented. */
#define TENSOR_ERROR_HANDLE 2

/** Shapes do not fit together. */
#define TENSOR_ERROR_SHAPE 3

/** An element type does not suit the call. */
#define TENSOR_ERROR_DTYPE 4

/** A table or another fixed capacity is full. */
#define TENSOR_ERROR_LIMIT 5

/** The pool or a device is out of memory. */
#define TENSOR_ERROR_MEMORY 6

/** The storage is mapped, or the context is in use. */
#define TENSOR_ERROR_BUSY 7

/** The bytes were never written, or were lost in a failure. */
#define TENSOR_ERROR_UNWRITTEN 8

/** The tensor cannot be written in this way. */
#define TENSOR_ERROR_READ_ONLY 9

/** The destination overlaps an input or itself. */
#define TENSOR_ERROR_OVERLAP 10

/** The call is out of order, such as ending a recording that never began. */
#define TENSOR_ERROR_STATE 11

/** The device or this build of the library cannot do it. */
#define TENSOR_ERROR_UNSUPPORTED 12

/** Strict mode forbids the implicit transfer. */
#define TENSOR_ERROR_TRANSFER 13

/** The time ran out first. */
#define TENSOR_ERROR_TIMEOUT 14

/** A driver call failed; the device still works. */
#define TENSOR_ERROR_DEVICE 15

/** The device is lost for good. */
#define TENSOR_ERROR_LOST 16

/** A kernel did not compile. */
#define TENSOR_ERROR_BUILD 17

/** No OpenCL library could be loaded. */
#define TENSOR_ERROR_NO_LIBRARY 18

/** The OpenCL library lists no platform. */
#define TENSOR_ERROR_NO_PLATFORM 19

/** No device matches. */
#define TENSOR_ERROR_NO_DEVICE 20

/** A file is damaged or of another format. */
#define TENSOR_ERROR_FORMAT 21

/** There is no entry of that name. */
#define TENSOR_ERROR_NOT_FOUND 22

/** Reading or writing a file failed. */
#define TENSOR_ERROR_IO 23

/** The status of the context's last error, or ::TENSOR_OK if it has had none. */
tensor_status tensor_error(tensor_context *cx);

/** Writes the last error's message, one line that 256 bytes always hold, and returns `text`. */
const char *tensor_error_message(tensor_context *cx, char *text, size_t capacity);

/**
 * A status's lower-case name, such as `"limit"`, in static memory; `"unknown"` if there is no such status. It
 * serves where there is no context to ask, as after tensor_init() fails.
 */
const char *tensor_status_name(tensor_status status);

/** Forgets the last error. */
tensor_status tensor_clear_error(tensor_context *cx);

#ifndef __cplusplus
/** The last error's message, in a buffer that lasts to the end of the enclosing block (C only). */
#define TENSOR_ERROR_TEXT(cx) tensor_error_message((cx), (char[256]){0}, 256)
#endif

/** @} */

/**
 * @defgroup tensor_context Contexts
 *
 * A context lives in two regions: its *tables*, whose size follows from its limits, and its *pool*,
 * which holds the host's copies of tensors and a few hundred bytes for each device, recording and
 * file. Firmware gives both as static arrays:
 *
 * @code{.c}
 * static uint8_t tables[TENSOR_TABLE_BYTES(16, 16, 8, 2)], pool[16 << 10];
 * tensor_config config = {.tables = tables, .table_bytes = sizeof tables,
 *                         .pool = pool, .pool_bytes = sizeof pool,
 *                         .limits = {.tensors = 16, .storages = 16, .commands = 8, .devices = 2}};
 * @endcode
 * @{
 */

/**
 * How much a context can hold, up to 1048576 of each. A full table's message names its limit.
 *
 * The defaults are given for tables that the caller provides. Where the library provides them, they grow with
 * use, by default to 65536 tensors, storages and commands (16384 in a 32-bit process), 8 devices and 1024
 * objects.
 */
typedef struct tensor_limits {
  /** Tensors alive at once, views included. Default 16. */
  uint32_t tensors;
  /** Storages alive at once; until a recording ends, each result in it has one. Default `tensors`. */
  uint32_t storages;
  /**
   * Ops in all recordings together; those fused away are given back. Default 0, which allows no recording.
   */
  uint32_t commands;
  /** Devices, the host included; at most 32. Default 2. */
  uint32_t devices;
  /** Recordings, custom kernels, open files and models together. Default 8. */
  uint32_t objects;
  /**
   * Separate valid ranges tracked in each copy of a storage. The default is the most: 16, or 3 on bare metal.
   */
  uint32_t intervals;
  /** Must be 0. */
  uint32_t reserved[2];
} tensor_limits;

/** How to make a context. */
typedef struct tensor_config {
  /** `sizeof(tensor_config)`, or 0. */
  uint32_t size;
  /**
   * The threads that the host's ops use, the caller's included. Default: the `TENSOR_THREADS` variable, else
   * one for each core. Bare metal has 1, until tensor_set_parallel(). Starting a thread uses the heap, so a
   * hosted program that must have none sets 1. If the system refuses some threads, the others do their work.
   */
  uint32_t threads;
  /**
   * Memory for the tables, at any alignment, until tensor_destroy(). Null lets a hosted library provide it.
   */
  void *tables;
  /** Its size: tensor_table_bytes(), or at least tensor_small_table_bytes(). */
  size_t table_bytes;
  /** Memory for the pool, at any alignment, until tensor_destroy(). Null lets a hosted library provide it. */
  void *pool;
  /**
   * Its size. Where the library provides it, the default is a pool that starts at 2 MiB, grows up to the
   * machine's memory, and gives back what is freed.
   */
  size_t pool_bytes;
  /** The capacities. */
  tensor_limits limits;
} tensor_config;

/**
 * The `table_bytes` for these limits, with room for the largest commands; 0 if a limit is out of range.
 * TENSOR_TABLE_BYTES() is a constant bound.
 */
size_t tensor_table_bytes(tensor_limits limits);

/**
 * The least `table_bytes` for these limits, or 0 as above. TENSOR_SMALL_TABLE_BYTES() is a constant bound.
 *
 * A recorded command takes the bytes that it uses, and this counts each as a convolution with a bias and a
 * ReLU, which is under a third of the largest. If they are larger on the whole, they take any further bytes
 * of the tables, and then the pool's.
 */
size_t tensor_small_table_bytes(tensor_limits limits);

/**
 * Makes a context, and sets `*cx` to it or to null. A null `config` gives roomy defaults, when hosted.
 *
 * Errors: ::TENSOR_ERROR_LIMIT if `table_bytes` is too small, ::TENSOR_ERROR_ARGUMENT if a limit is out of
 * range or the `TENSOR_INSTRUCTION_SET` variable names none that this processor has, ::TENSOR_ERROR_MEMORY if
 * the system refuses or the pool is under 256 bytes. tensor_status_name() puts them into words.
 */
tensor_status tensor_init(const tensor_config *config, tensor_context **cx);

/**
 * Waits for the devices, and frees everything that the context holds. Null is ignored. While a tensor is
 * exported by tensor_to_dlpack(): ::TENSOR_ERROR_BUSY.
 */
tensor_status tensor_destroy(tensor_context *cx);

/**
 * In strict mode, an op, replay, map or write that would move bytes between devices fails with
 * ::TENSOR_ERROR_TRANSFER. Calls that ask for bytes, such as tensor_sync() and tensor_read(), still move
 * them.
 */
tensor_status tensor_set_strict(tensor_context *cx, bool strict);

/**
 * Lets an op that the current device lacks run on the host, in place of ::TENSOR_ERROR_UNSUPPORTED.
 * tensor_counters::fallbacks counts them.
 */
tensor_status tensor_set_fallback(tensor_context *cx, bool allowed);

/**
 * Lets the convolutions that are recorded from now on use Winograd's algorithm, as at first, or not.
 *
 * It is faster for many 3x3 layers of stride 1 with constant weights. But it errs by up to 3e-5 of the
 * largest output, and spreads a NaN or an infinity over the 2x2 or 4x4 block of outputs around it.
 */
tensor_status tensor_set_winograd(tensor_context *cx, bool allowed);

/**
 * Trades speed for memory in the recordings that end or are tuned from now on; it is off at first.
 *
 * A recording keeps a rearranged copy of constant weights. With `compact`, it keeps none that is larger than
 * the original, but for 64 bytes of alignment: there is no Winograd's algorithm, and f16, bf16 and block
 * types are widened anew in each replay. Bare metal ignores it.
 */
tensor_status tensor_set_compact_weights(tensor_context *cx, bool compact);

/**
 * Chooses ::TENSOR_F32, as at first, or ::TENSOR_F16 for what is issued from now on. A recording keeps the
 * precision that each op was issued at. Bare metal ignores it.
 *
 * At f16, a matmul, a convolution or an attention of f16 tensors may multiply in f16, and add short runs of
 * products in f16 too, where the device can. Ops on other types do not change. A model that is applied keeps
 * its f32 weights and activations as f16, on any device; its inputs and outputs keep their types.
 * docs/models.md has the rules.
 */
tensor_status tensor_set_precision(tensor_context *cx, tensor_dtype precision);

/**
 * Names the ops that follow, until it is called again; null or "" ends that. The name is UTF-8, and is
 * copied. One of more than 255 bytes keeps its end. Bare metal ignores it.
 *
 * It shows in the messages of calls that fail meanwhile, in profiles and in launch events. A recording keeps
 * each command's name, for those and for tensor_format_recording(). A fused command has the name of the op
 * that it is listed as: the convolution's, not that of the ReLU after it.
 */
tensor_status tensor_set_layer(tensor_context *cx, const char *name);

/** The library's version, in the form of ::TENSOR_VERSION. */
uint32_t tensor_version(void);

#if defined(__unix__) || defined(__APPLE__) || defined(_WIN32)
#define TENSOR_HOSTED 1
#else
/** 0 on bare metal, and 1 where there is an operating system. */
#define TENSOR_HOSTED 0
#endif

/** @cond */
#define TENSOR_BY_PLATFORM_(hosted, bare_metal) ((TENSOR_HOSTED ? (hosted) : (bare_metal)) * sizeof(void *))
/** @endcond */

/** A constant that is at least tensor_table_bytes() of these limits, with the default `objects`. */
#define TENSOR_TABLE_BYTES(tensors, storages, commands, devices)                               \
  (TENSOR_BY_PLATFORM_(512, 176) + (tensors) * TENSOR_BY_PLATFORM_(24, 20) +                   \
   (storages) * (TENSOR_BY_PLATFORM_(24, 16) + (devices) * TENSOR_BY_PLATFORM_(36, 8)) +       \
   (commands) * TENSOR_BY_PLATFORM_(1152, 216) + (devices) * TENSOR_BY_PLATFORM_(6, 4))

/** The same for tensor_small_table_bytes(). */
#define TENSOR_SMALL_TABLE_BYTES(tensors, storages, commands, devices)                         \
  (TENSOR_TABLE_BYTES(tensors, storages, (commands) > 0, devices) + (commands) * TENSOR_BY_PLATFORM_(256, 61))

/** On bare metal, the pool that a tensor of this size takes. */
#define TENSOR_POOL_BLOCK_BYTES(size_bytes) (((size_bytes) + 8 * sizeof(void *) - 1) & ~(4 * sizeof(void *) - 1))

/** On bare metal, the pool that any op borrows while it runs, with what aligning the pool may cost. */
#define TENSOR_OP_POOL_BYTES (TENSOR_POOL_BLOCK_BYTES(200 * sizeof(void *)) + 4 * sizeof(void *) - 1)

/** On bare metal, the scratch memory that quantized convolutions and matrix products keep in the pool. */
#define TENSOR_QUANTIZED_POOL_BYTES TENSOR_POOL_BLOCK_BYTES(2048)

/** On bare metal, the scratch memory that a Fourier transform of this length keeps in the pool, for any number of rows. */
#define TENSOR_FFT_POOL_BYTES(length) TENSOR_POOL_BLOCK_BYTES(4 * (((length) % 2 ? 5 : 3) * (length) + 26))

/** @} */

/**
 * @defgroup tensor_devices Devices and fences
 *
 * Each device has one queue, which runs in order. A fence is a point in it.
 * @{
 */

/** A time-out that never runs out. */
#define TENSOR_FOREVER 18446744073709551615ull

/** A point in one device's queue. It needs no release. */
typedef struct tensor_fence {
  /** Whose queue it is; null if the call that made the fence failed. */
  tensor_device device;
  /** Rises along the queue. */
  uint64_t number;
} tensor_fence;

/** The CPU, which every context has, and which is current at first. */
tensor_device tensor_host(tensor_context *cx);

/** Runs later ops on this device, and makes later tensors for it. A recording may span devices. */
tensor_status tensor_use(tensor_context *cx, tensor_device device);

/** The device that ops run on. */
tensor_device tensor_current_device(tensor_context *cx);

/**
 * The device with this number: the host is 0, and the others follow as they were opened. They stay open until
 * the context ends. Past the last: ::TENSOR_ERROR_NO_DEVICE.
 */
tensor_device tensor_device_at(tensor_context *cx, uint32_t number);

/** Sets `*number` to a device's number, by which masks, traces and printed recordings name it. */
tensor_status tensor_device_number(tensor_context *cx, tensor_device device, uint32_t *number);

/** Writes a device's name, as text. */
tensor_status tensor_device_name(tensor_context *cx, tensor_device device, char *text, size_t capacity,
                                 size_t *length);

/** Sends a device's queued work on its way, and returns the fence at which all of it is done. */
tensor_fence tensor_flush(tensor_context *cx, tensor_device device);

/** Blocks until a fence is reached, or gives ::TENSOR_ERROR_TIMEOUT after `timeout_ns`. */
tensor_status tensor_wait(tensor_context *cx, tensor_fence fence, uint64_t timeout_ns);

/** Sets `*reached` to whether a fence is reached, without blocking. */
tensor_status tensor_poll(tensor_context *cx, tensor_fence fence, bool *reached);

/** Blocks until every device has done all that is queued. */
tensor_status tensor_finish(tensor_context *cx);

/** @} */

/**
 * @defgroup tensor_opencl OpenCL devices
 *
 * The driver is loaded when first asked for, so a program links and starts without one. Any device
 * with OpenCL 1.2 will do. A driver may print, and may start threads. On bare metal these calls give
 * ::TENSOR_ERROR_UNSUPPORTED.
 *
 * @code{.c}
 * if (tensor_use(cx, tensor_opencl_open(cx, NULL))) { ... }   // on failure, ops stay on the host
 * @endcode
 * @{
 */

/** How to choose and open an OpenCL device. */
typedef struct tensor_opencl_options {
  /** `sizeof(tensor_opencl_options)`, or 0. */
  uint32_t size;
  /** Not 0: copy between host and device even where they share memory, and import no dma-buf. */
  uint32_t force_copies;
  /**
   * An index as in tensor_opencl_describe(); `gpu`, `cpu` or `accelerator`; or part of a device's name,
   * platform or version, in any case. Default: the `TENSOR_DEVICE` variable, else the best device.
   */
  const char *device;
  /**
   * The library to load, and no other. Default: the `OPENCL_DYLIB_PATH` variable, else the first with a
   * device of libOpenCL.so.1, libOpenCL.so, libGLES_mali.so, libmali.so and libPVROCL.so, and then of
   * Android's.
   */
  const char *library;
  /**
   * Your own in-order `cl_command_queue`, of that library, in place of `device`. Ops then run on it, in its
   * `cl_context`, and tensor_destroy() leaves the reference counts of both as they were found.
   */
  void *queue;
  /**
   * Where built kernels and tuning results are kept; "" for nowhere. Processes may share it, and it may be
   * read-only. Default: the `TENSOR_CACHE_DIR` variable, else `libtensor` in `XDG_CACHE_HOME` or `~/.cache`
   * (on Android, `TMPDIR`).
   */
  const char *cache_folder;
  /**
   * In place of the folder: returns the size of the entry under `key` (32 hexadecimal digits), or 0 if there
   * is none, and copies the entry if it fits in `capacity`. A damaged entry is noticed and built again.
   */
  size_t (*cache_load)(void *user, const char *key, void *data, size_t capacity);
  /** In place of the folder: keeps an entry of at most 64 MiB, if it can. */
  void (*cache_store)(void *user, const char *key, const void *data, size_t size_bytes);
  /** Yours, for those two. They are called inside your calls to the context, until tensor_destroy(). */
  void *cache_user;
  /**
   * The most bytes of released buffers that are kept for reuse; 1 keeps none. They go back to the driver when
   * memory runs out. More than 32 MiB are kept only while a loop reuses them. Default: an eighth of the
   * device's memory, and at most 1 GiB.
   */
  size_t spare_bytes;
  /**
   * How long one wait may take before the device counts as lost, for a device that can hang. Such a device
   * cannot be stopped, so with a limit it only ever works on copies of your memory. Default: the
   * `TENSOR_DEVICE_TIMEOUT_MS` variable, else no limit.
   */
  uint64_t device_timeout_ms;
} tensor_opencl_options;

/** What kind of processor a device is: a constant from ::TENSOR_OPENCL_CPU to ::TENSOR_OPENCL_GPU. */
typedef uint32_t tensor_opencl_kind;

/** The host's own processor. */
#define TENSOR_OPENCL_CPU 1

/** A DSP, an FPGA or anything else. */
#define TENSOR_OPENCL_ACCELERATOR 2

/** A graphics processor. */
#define TENSOR_OPENCL_GPU 3

/** What a driver reports about a device. Texts end with a NUL, and are cut to fit. */
typedef struct tensor_opencl_properties {
  /** `sizeof(tensor_opencl_properties)`, or 0; the caller sets it. */
  uint32_t size;
  /** The kind of processor. */
  tensor_opencl_kind kind;
  /** The device's name. */
  char name[128];
  /** The name of its platform. */
  char platform[128];
  /** Its version, such as "OpenCL 3.0 CUDA". */
  char version[128];
  /** The driver's version. */
  char driver_version[128];
  /** All of its memory. */
  uint64_t memory_bytes;
  /** Its largest buffer, and so its largest storage. */
  uint64_t max_buffer_bytes;
  /** Local memory for one work-group. */
  uint64_t local_memory_bytes;
  /** The most bytes in a `__constant` argument, and so in a uniform tensor. */
  uint64_t max_constant_bytes;
  /** The most work-items in a work-group; a kernel's own limit can be lower. */
  uint32_t max_work_group;
  /** Cores, or multiprocessors. */
  uint32_t compute_units;
  /** The highest clock rate, or 0 if unknown. */
  uint32_t clock_mhz;
  /** 32 or 64. */
  uint32_t address_bits;
  /** Whether the device and the host use the same RAM. */
  bool unified_memory;
  /** Whether local memory is on the chip. */
  bool dedicated_local_memory;
  /** Whether kernels may compute in `half`. All may use `vload_half`. */
  bool has_fp16;
  /** Whether kernels may use `double`. */
  bool has_fp64;
  /** Whether kernels may use `long`. */
  bool has_long;
  /** Whether the driver builds from source. Without that, only cached kernels run. */
  bool has_compiler;
  /** Zero. */
  uint8_t reserved[2];
} tensor_opencl_properties;

/** The driver's handles of an open device. They are borrowed: retain any that must outlive the context. */
typedef struct tensor_opencl_handles {
  /** `sizeof(tensor_opencl_handles)`, or 0; the caller sets it. */
  uint32_t size;
  /** The `cl_device_id`. */
  void *device;
  /** The `cl_context`. */
  void *context;
  /** The in-order `cl_command_queue` on which ops run. */
  void *queue;
} tensor_opencl_handles;

/**
 * Opens a device, which stays open until the context ends, and blocks meanwhile. Null options take the best
 * GPU, else any other OpenCL device. Make it current with tensor_use().
 *
 * Errors: ::TENSOR_ERROR_NO_LIBRARY, ::TENSOR_ERROR_NO_PLATFORM and ::TENSOR_ERROR_NO_DEVICE say what was
 * tried; ::TENSOR_ERROR_DEVICE or ::TENSOR_ERROR_MEMORY if the driver fails; ::TENSOR_ERROR_LIMIT if the
 * context has all the devices that it can hold.
 */
tensor_device tensor_opencl_open(tensor_context *cx, const tensor_opencl_options *options);

/**
 * Describes a device without opening it. Index 0 is the best: GPUs come before accelerators and CPUs,
 * discrete ones first. Only `options->library` matters. `*properties` starts as `{0}` or with its `size` set.
 *
 * Errors: ::TENSOR_ERROR_NO_DEVICE past the last, and those of tensor_opencl_open().
 */
tensor_status tensor_opencl_describe(tensor_context *cx, const tensor_opencl_options *options, uint32_t index,
                                     tensor_opencl_properties *properties);

/** Describes an open device. ::TENSOR_ERROR_ARGUMENT if it is not an OpenCL device. */
tensor_status tensor_opencl_get_properties(tensor_context *cx, tensor_device device,
                                           tensor_opencl_properties *properties);

/**
 * Gives an open device's handles, for making buffers and queueing work of your own between ops. Fences then
 * cover that work too. ::TENSOR_ERROR_ARGUMENT if it is not an OpenCL device.
 */
tensor_status tensor_opencl_get_handles(tensor_context *cx, tensor_device device,
                                        tensor_opencl_handles *handles);

/** @} */

/**
 * @defgroup tensor_tensors Making, describing and releasing tensors
 * @{
 */

/** In tensor_check_shape(): any size. */
#define TENSOR_ANY -1

/** Who may write a storage: ::TENSOR_KIND_READ_WRITE, ::TENSOR_KIND_UNIFORM or ::TENSOR_KIND_CONSTANT. */
typedef uint32_t tensor_kind;

/** The host, ops and kernels. Tensors start so. */
#define TENSOR_KIND_READ_WRITE 0

/** Only the host. Custom kernels may take it as `__constant`, up to the device's limit. */
#define TENSOR_KIND_UNIFORM 1

/** Nobody, ever again. Recordings do work on constants once, and rearrange weights for speed. */
#define TENSOR_KIND_CONSTANT 2

/**
 * A tensor's view of its storage. Element `i` lies `sum(i[k] * strides.at[k])` elements from `offset_bytes`.
 */
typedef struct tensor_descriptor {
  /** `sizeof(tensor_descriptor)`, or 0; the caller sets it. */
  uint32_t size;
  /** The element type. */
  tensor_dtype dtype;
  /** The size of each axis. */
  tensor_dims shape;
  /** The stride of each axis, in elements; it may be negative or 0. */
  tensor_dims strides;
  /** Where element `[0, 0, ...]` lies in the storage. */
  size_t offset_bytes;
  /** The number of elements. */
  size_t count;
  /** The bytes that they take when packed, as tensor_read() gives them. */
  size_t size_bytes;
  /** The elements of this type that the whole storage holds. */
  size_t capacity;
  /** The size of the whole storage. */
  size_t storage_bytes;
  /** For caches: the same for all views of one storage, and never that of another in this context. */
  uint64_t key;
  /** Elements in a block: 32 for the block types, else 1. */
  uint32_t block_length;
  /** Bytes in a block, or in an element. */
  uint32_t block_bytes;
  /** Who may write the storage. */
  tensor_kind kind;
  /** Whether the elements lie packed in row-major order. */
  bool contiguous;
  /** Whether the storage is constant or wraps read-only memory. */
  bool read_only;
} tensor_descriptor;

/**
 * A contiguous tensor for the current device. It takes no memory until it is used, and reading it before it
 * is written is ::TENSOR_ERROR_UNWRITTEN.
 */
tensor_t tensor_empty(tensor_context *cx, tensor_dtype dtype, tensor_dims shape);

/** As tensor_empty(), for a chosen device, where its memory is taken at once. */
tensor_t tensor_empty_on(tensor_context *cx, tensor_device device, tensor_dtype dtype, tensor_dims shape);

/**
 * A contiguous tensor with a copy of `data`. Unless `size_bytes` is exactly its size: ::TENSOR_ERROR_SHAPE.
 */
tensor_t tensor_from(tensor_context *cx, tensor_dtype dtype, tensor_dims shape, const void *data,
                     size_t size_bytes);

/** A contiguous copy of another context's tensor. It blocks until the values are on the host. */
tensor_t tensor_import(tensor_context *cx, tensor_context *from, tensor_t x);

/**
 * Gives `x` a new shape of any size; it becomes contiguous and unwritten.
 *
 * If nothing else uses its storage and the size fits, it keeps its memory on every device. Else it gets a new
 * storage, and other views and recordings keep the old one with its contents. Wrapped memory is
 * ::TENSOR_ERROR_ARGUMENT.
 */
tensor_status tensor_resize_storage(tensor_context *cx, tensor_t x, tensor_dims shape);

/** Sets who may write `x`'s storage; other writes are ::TENSOR_ERROR_READ_ONLY. A constant stays constant. */
tensor_status tensor_set_kind(tensor_context *cx, tensor_t x, tensor_kind kind);

/** Fills `*descriptor`, which starts as `{0}` or with its `size` set. */
tensor_status tensor_describe(tensor_context *cx, tensor_t x, tensor_descriptor *descriptor);

/** A tensor's shape. On failure its rank is -1 and its sizes are 0. */
tensor_dims tensor_shape(tensor_context *cx, tensor_t x);

/**
 * Gives ::TENSOR_ERROR_SHAPE unless `x` has one of `count` shapes, in which ::TENSOR_ANY matches any size.
 */
tensor_status tensor_check_shape(tensor_context *cx, tensor_t x, const tensor_dims *shapes, size_t count);

/** Gives ::TENSOR_ERROR_DTYPE unless `x` has this element type. */
tensor_status tensor_check_dtype(tensor_context *cx, tensor_t x, tensor_dtype dtype);

/** Writes a tensor's layout as text: `f32[2,3], strides [3,1], offset 0 bytes, contiguous`. */
tensor_status tensor_format_layout(tensor_context *cx, tensor_t x, char *text, size_t capacity,
                                   size_t *length);

/**
 * Makes the handle stale, and ends its map. The storage goes with its last view or recording; queued work
 * still finishes, and device buffers are recycled. It blocks only where that ends a loan of your memory, or a
 * transfer still uses the host's copy. Null is ignored.
 */
tensor_status tensor_release(tensor_context *cx, tensor_t x);

/** Opens a scope, which owns the tensors made until it ends. Scopes nest. */
tensor_status tensor_scope_begin(tensor_context *cx);

/**
 * Ends the innermost scope and releases its tensors, except `count` in `keep`, which pass to the scope around
 * it. If one of those is no tensor, that is the error, and the scope ends all the same.
 */
tensor_status tensor_scope_end(tensor_context *cx, const tensor_t *keep, size_t count);

/** @} */

/**
 * @defgroup tensor_views Views and arenas
 *
 * A view is a new tensor on the same storage: it copies nothing and waits for nothing, writes
 * through it are seen by every other view, and it keeps the storage alive. An axis or index out of
 * range is ::TENSOR_ERROR_ARGUMENT, and sizes that do not fit are ::TENSOR_ERROR_SHAPE.
 * @{
 */

/** In tensor_reshape(): the size that makes the number of elements come out. */
#define TENSOR_INFER -1

/** In tensor_reshape(): the size that this axis has now. */
#define TENSOR_KEEP -2

/** A layout of the caller's making. */
typedef struct tensor_layout {
  /** `sizeof(tensor_layout)`, or 0. */
  uint32_t size;
  /** The element type. It has no default. */
  tensor_dtype dtype;
  /** The size of each axis. */
  tensor_dims shape;
  /** The stride of each axis, in elements. Default: contiguous. */
  tensor_dims strides;
  /** Where element `[0, 0, ...]` lies, from the start of the memory; a multiple of the element's size. */
  size_t offset_bytes;
} tensor_layout;

/** One block for tensor_plan_arena(). */
typedef struct tensor_lifetime {
  /** Its size. */
  size_t size_bytes;
  /** The step that writes it. */
  uint32_t first;
  /** The last step that reads it. */
  uint32_t last;
  /** Where the planner put it. */
  size_t offset_bytes;
} tensor_lifetime;

/** Another handle to the same view. */
tensor_t tensor_alias(tensor_context *cx, tensor_t x);

/**
 * The same elements in row-major order, under another shape. A size may be ::TENSOR_KEEP, and one
 * ::TENSOR_INFER. Where strides cannot express it, as after a transpose, it fails: see
 * tensor_reshape_or_copy().
 */
tensor_t tensor_reshape(tensor_context *cx, tensor_t x, tensor_dims shape);

/**
 * Sets `*possible` to whether tensor_reshape() would succeed. Asking fails no recording, unless no copy could
 * have that shape either.
 */
tensor_status tensor_can_reshape(tensor_context *cx, tensor_t x, tensor_dims shape, bool *possible);

/**
 * NumPy's `reshape`: tensor_reshape() where that succeeds, and else of a tensor_copy() of `x`. Use it for
 * reading, since a write reaches `x` only in the first case. In a recording, the copy can fuse away.
 */
tensor_t tensor_reshape_or_copy(tensor_context *cx, tensor_t x, tensor_dims shape);

/**
 * Python's `start:stop:step` on one axis. Negative bounds count from the end, and bounds past either end are
 * clamped, so `PTRDIFF_MAX` and `PTRDIFF_MIN` leave an end open. The step may be negative.
 */
tensor_t tensor_slice(tensor_context *cx, tensor_t x, ptrdiff_t axis, ptrdiff_t start, ptrdiff_t stop,
                      ptrdiff_t step);

/** One index of an axis, without that axis. Writing to `tensor_select(cx, x, 0, n)` loads batch entry `n`. */
tensor_t tensor_select(tensor_context *cx, tensor_t x, ptrdiff_t axis, ptrdiff_t index);

/** The axes reordered: axis `k` of the view is axis `order.at[k]` of `x`. */
tensor_t tensor_permute(tensor_context *cx, tensor_t x, tensor_dims order);

/** Two axes swapped. */
tensor_t tensor_transpose(tensor_context *cx, tensor_t x, ptrdiff_t axis_a, ptrdiff_t axis_b);

/** One axis reversed. */
tensor_t tensor_flip(tensor_context *cx, tensor_t x, ptrdiff_t axis);

/**
 * Frames of `size` elements that begin `step` apart along an axis, as PyTorch's `unfold`. The axis counts the
 * whole frames, and a new last axis runs along each: `[n]` becomes `[(n-size)/step+1,size]`. Frames that
 * overlap cannot be written.
 */
tensor_t tensor_unfold(tensor_context *cx, tensor_t x, ptrdiff_t axis, size_t size, size_t step);

/** `x` stretched to a shape, by NumPy's rules. A view that repeats elements cannot be written. */
tensor_t tensor_broadcast(tensor_context *cx, tensor_t x, tensor_dims shape);

/** `x` without an axis of size 1. */
tensor_t tensor_squeeze(tensor_context *cx, tensor_t x, ptrdiff_t axis);

/** `x` with a new axis of size 1, which becomes axis `axis`. */
tensor_t tensor_unsqueeze(tensor_context *cx, tensor_t x, ptrdiff_t axis);

/**
 * Any view of `x`'s storage: of any type, with any strides, at any offset from the storage's start. One that
 * reaches outside the storage is ::TENSOR_ERROR_ARGUMENT.
 *
 * This makes an *arena* of a tensor: `tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(n))` with typed views in it.
 */
tensor_t tensor_view(tensor_context *cx, tensor_t x, const tensor_layout *layout);

/**
 * Packs `count` blocks by lifetime: sets each `offset_bytes` to a multiple of `align_bytes` (a power of two),
 * such that blocks alive at the same step lie apart, and sets `*arena_bytes` to the size needed. Meanwhile it
 * takes up to 72 bytes of the pool for each block.
 */
tensor_status tensor_plan_arena(tensor_context *cx, tensor_lifetime *blocks, size_t count, size_t align_bytes,
                                size_t *arena_bytes);

/** @} */

/**
 * @defgroup tensor_data Reading and writing on the host
 *
 * The host touches a tensor's bytes only through these calls, so the library sees every write. Each
 * blocks until the bytes that it needs have arrived, and moves only those that are missing. They act
 * at once, even while a recording is being made.
 * @{
 */

/**
 * Copies the elements out, packed in row-major order. Unless `size_bytes` is exactly their size:
 * ::TENSOR_ERROR_SHAPE. To read without blocking, tensor_sync() to the host and wait for its fence first.
 */
tensor_status tensor_read(tensor_context *cx, tensor_t x, void *data, size_t size_bytes);

/** Copies the elements in, as tensor_read() gives them. `data` may change as soon as it returns. */
tensor_status tensor_write(tensor_context *cx, tensor_t x, const void *data, size_t size_bytes);

/**
 * Maps `x` for the host until tensor_unmap(), without a copy. It returns the address of element
 * `[0, 0, ...]`, which may differ each time; the others follow by the tensor's strides.
 *
 * While any view of a storage is mapped, ops on that storage are ::TENSOR_ERROR_BUSY. Maps for reading may
 * overlap; others must lie apart. Any thread may use the memory, so parts of the work can be mapped as slices
 * of `x`, or divided by the strides.
 */
void *tensor_map(tensor_context *cx, tensor_t x, tensor_access access);

/** Ends a tensor's map. If it has none: ::TENSOR_ERROR_STATE. */
tensor_status tensor_unmap(tensor_context *cx, tensor_t x);

/** Sets `*value` to the element at `index`, as the nearest double. Negative indices count from the end. */
tensor_status tensor_get(tensor_context *cx, tensor_t x, tensor_dims index, double *value);

/** Sets the element at `index`, converting as tensor_cast() does. */
tensor_status tensor_set(tensor_context *cx, tensor_t x, tensor_dims index, double value);

/** tensor_get() by an element's place in row-major order. */
tensor_status tensor_get_flat(tensor_context *cx, tensor_t x, ptrdiff_t index, double *value);

/** tensor_set() by an element's place in row-major order. */
tensor_status tensor_set_flat(tensor_context *cx, tensor_t x, ptrdiff_t index, double value);

/** Sets `*same` to whether two tensors have the same type, shape and values. NaN equals nothing. */
tensor_status tensor_same_contents(tensor_context *cx, tensor_t a, tensor_t b, bool *same);

/**
 * Writes the values as text, in nested brackets as NumPy does. Above 1000 elements, each axis shows its first
 * and last three.
 */
tensor_status tensor_format(tensor_context *cx, tensor_t x, char *text, size_t capacity, size_t *length);

/** @} */

/**
 * @defgroup tensor_borrowed Tensors over your own memory
 *
 * The memory starts as the valid copy, and must last until its storage is gone: until every view and
 * every recording that uses it is released. Results reach it when the tensor is read, mapped, synced
 * to the host, rebound or released. To change it yourself, map it, or refill it and rebind.
 * @{
 */

/** The terms on which memory is lent. */
typedef struct tensor_loan {
  /** `sizeof(tensor_loan)`, or 0. */
  uint32_t size;
  /** Not 0: nothing may write the memory, as with flash. */
  uint32_t read_only;
  /** Called once with `user` when the library is done with the memory, unless the call fails. */
  void (*release)(void *user);
  /** Yours. */
  void *user;
} tensor_loan;

/**
 * A tensor over `size_bytes` of host memory, aligned for its elements; strides describe padded rows. A device
 * that shares the host's memory uses it in place if it is aligned as that device needs (4096 bytes, and a
 * size that is a multiple of 64, suit all), and else copies it. `loan` may be null. Unaligned memory, and a
 * layout that reaches outside it, are ::TENSOR_ERROR_ARGUMENT.
 */
tensor_t tensor_wrap(tensor_context *cx, const void *data, size_t size_bytes, const tensor_layout *layout,
                     const tensor_loan *loan);

/**
 * Points a wrapped storage, with all its views and recordings, at other memory of at least its size (the next
 * camera frame), or at the same memory refilled. That is then the valid copy. It blocks until no device uses
 * the old memory, which gets any results and goes back to its owner. The loan's `release` is for the first
 * memory alone. Other tensors, and memory that is smaller or unaligned, are ::TENSOR_ERROR_ARGUMENT; a
 * constant one is ::TENSOR_ERROR_READ_ONLY.
 */
tensor_status tensor_rebind(tensor_context *cx, tensor_t x, const void *data, size_t size_bytes);

/**
 * A tensor over a buffer of the device's driver: a `cl_mem` of its context. The buffer's reference count is
 * left as it was found.
 */
tensor_t tensor_wrap_native(tensor_context *cx, tensor_device device, void *buffer, size_t size_bytes,
                            const tensor_layout *layout, const tensor_loan *loan);

/** tensor_rebind() for a tensor from tensor_wrap_native(). */
tensor_status tensor_rebind_native(tensor_context *cx, tensor_t x, void *buffer);

/**
 * A tensor over the first `size_bytes` of a dma-buf, such as a camera's frame. An OpenCL device with
 * `cl_arm_import_memory_dma_buf` or `cl_khr_external_memory_dma_buf` uses it in place. The layout's offset
 * and strides describe planes and padded rows.
 *
 * The descriptor stays yours, to close at any time. The library acquires the dma-buf for the work that uses
 * it, and has released it once a wait for that work returns. What the host writes reaches it when the tensor
 * is synced to the device, rebound to another or released.
 *
 * Any other OpenCL device copies a read-only loan, here and at each rebinding, which counts as an upload.
 *
 * Errors: ::TENSOR_ERROR_UNSUPPORTED on a device of another kind, and for a writable loan that would be
 * copied or whose device has a time-out; ::TENSOR_ERROR_READ_ONLY for a writable loan of a read-only
 * descriptor; ::TENSOR_ERROR_ARGUMENT if the descriptor is not that of a dma-buf of this size.
 */
tensor_t tensor_wrap_dma_buf(tensor_context *cx, tensor_device device, int32_t descriptor, size_t size_bytes,
                             const tensor_layout *layout, const tensor_loan *loan);

/**
 * tensor_rebind() for a tensor from tensor_wrap_dma_buf(). Its storage keeps the last 32 dma-bufs imported
 * until it is gone, and knows each by any of its descriptors. So a camera's ring is imported once.
 */
tensor_status tensor_rebind_dma_buf(tensor_context *cx, tensor_t x, int32_t descriptor);

/** @} */

/**
 * @defgroup tensor_copies Copies on devices
 *
 * Coherence is automatic and by byte range: an access moves only the bytes that its device lacks, and
 * a write makes only those bytes stale elsewhere. These calls are for steering it. A mapped storage is
 * ::TENSOR_ERROR_BUSY.
 * @{
 */

/** Where a tensor is. Bit `n` of a mask is the device with tensor_device_number() `n`; the host is bit 0. */
typedef struct tensor_residency {
  /** `sizeof(tensor_residency)`, or 0; the caller sets it. */
  uint32_t size;
  /** The devices that have memory for the storage. */
  uint32_t present;
  /** The devices on which the view is up to date. */
  uint32_t current;
  /** The device that wrote to the storage last; null if none has. */
  tensor_device last_writer;
} tensor_residency;

/** Fills `*residency`, which starts as `{0}` or with its `size` set. */
tensor_status tensor_locate(tensor_context *cx, tensor_t x, tensor_residency *residency);

/**
 * Starts bringing `x` up to date on a device, and returns the fence at which it has arrived. To a device it
 * is a prefetch, and to the host an asynchronous read-back.
 */
tensor_fence tensor_sync(tensor_context *cx, tensor_t x, tensor_device device);

/**
 * Takes memory for `x`'s storage on a device, and moves nothing. If it has some there: ::TENSOR_ERROR_STATE.
 */
tensor_status tensor_add_copy(tensor_context *cx, tensor_t x, tensor_device device);

/**
 * Frees the memory of `x`'s storage on a device. It blocks while that device's bytes move to the host (from
 * the host, to a device), so nothing is lost. With no copy there, or nowhere to move it:
 * ::TENSOR_ERROR_STATE. Memory that the host shares with a device is freed by naming the device.
 */
tensor_status tensor_remove_copy(tensor_context *cx, tensor_t x, tensor_device device);

/** Moves `x`'s whole storage to a device, and frees every other copy but your own memory. It blocks. */
tensor_status tensor_move_to(tensor_context *cx, tensor_t x, tensor_device device);

/**
 * Gives the driver's own buffer (a `cl_mem`; on the host, an address) and where `x` begins in it, made
 * coherent for `access`. Queue that access on the device's own queue, before the next call that touches the
 * storage.
 */
tensor_status tensor_native(tensor_context *cx, tensor_t x, tensor_device device, tensor_access access,
                            void **buffer, size_t *offset_bytes);

/** @} */

/**
 * @defgroup tensor_ops_make Ops that make, fill, copy and cast tensors
 *
 * Each returns its destination. The types that they name are explained with the elementwise ops.
 * @{
 */

/**
 * Sets every element of `dst` to the scalar `value`. A block type must be contiguous, and takes only 0.
 * Types: bools, integers, floats and 64-bit types.
 */
tensor_t tensor_fill(tensor_context *cx, tensor_t dst, tensor_t value);

/** A new tensor, filled with the scalar `value`. Types: bools, integers, floats and 64-bit types. */
tensor_t tensor_full(tensor_context *cx, tensor_dtype dtype, tensor_dims shape, tensor_t value);

/** A new tensor of zeros. Types: any. */
tensor_t tensor_zeros(tensor_context *cx, tensor_dtype dtype, tensor_dims shape);

/**
 * `[count]` values, `start + i * step`.
 *
 * `start` and `step` are scalars, or tensors of `dtype` with one element, which a replay reads anew. A range
 * of scalars that leaves an integer type is refused. Types: integers and floats.
 */
tensor_t tensor_arange(tensor_context *cx, tensor_t dst, tensor_dtype dtype, size_t count, tensor_t start,
                       tensor_t step);

/**
 * Random numbers, uniform from `low` up to but without `high`.
 *
 * Element `i`, in row-major order, is number `offset + i` (modulo 2^32) of the seed's Philox stream, which is
 * the same on every device. To continue a stream, add the count of elements to `offset`. `seed` is an integer
 * scalar, or a u32 tensor with one element, which a replay reads anew. Types: floats.
 */
tensor_t tensor_uniform(tensor_context *cx, tensor_t dst, tensor_dtype dtype, tensor_dims shape, float low,
                        float high, tensor_t seed, uint32_t offset);

/**
 * Random numbers from a normal distribution.
 *
 * `seed` and `offset` are as in tensor_uniform(). Devices agree to within their `log` and `cos`. Types:
 * floats.
 */
tensor_t tensor_normal(tensor_context *cx, tensor_t dst, tensor_dtype dtype, tensor_dims shape, float mean,
                       float deviation, tensor_t seed, uint32_t offset);

/**
 * Converts `x` to `dtype`. `x` broadcasts to a given `dst`.
 *
 * Floats round to nearest even. To an integer type, values are truncated toward zero and saturate, and NaN is
 * 0. To bool, all but zero is true. A cast from f32, f16 or bf16 to a block type quantizes the last axis,
 * which must hold whole blocks; the reverse dequantizes. Types: any.
 */
tensor_t tensor_cast(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dtype dtype);

/**
 * Copies `x` on the current device. A new result is contiguous, and `x` broadcasts to a given `dst`. Types:
 * any.
 */
tensor_t tensor_copy(tensor_context *cx, tensor_t dst, tensor_t x);

/** @} */

/**
 * @defgroup tensor_ops_elementwise Elementwise ops
 *
 * Inputs broadcast together and have one type, which the result has too. Wherever an input is not
 * named `x`, it may be a scalar from tensor_float() or tensor_int(), which takes the tensors' type.
 * `dst` may be the very same view as an input.
 *
 * In every op, *floats* are f32, f16 and bf16, which compute in f32, and *integers* have up to 32
 * bits. Any other type, a mix of types, or a float scalar beside integers is ::TENSOR_ERROR_DTYPE.
 * Shapes that do not fit are ::TENSOR_ERROR_SHAPE. An integer scalar that the type does not hold, an
 * axis out of range and any other bad number are ::TENSOR_ERROR_ARGUMENT. An op that the current
 * device lacks is ::TENSOR_ERROR_UNSUPPORTED, unless tensor_set_fallback() allows the host.
 * @{
 */

/** `a + b`; integers wrap. Types: integers and floats. */
tensor_t tensor_add(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a - b`; integers wrap. Types: integers and floats. */
tensor_t tensor_sub(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a * b`; integers wrap. Types: integers and floats. */
tensor_t tensor_mul(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/**
 * `a / b`. Integers divide as NumPy's `//`: toward minus infinity. A divisor of 0 gives 0, and
 * `INT32_MIN / -1` wraps. Types: integers and floats.
 */
tensor_t tensor_div(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** NumPy's `a % b`: the sign is `b`'s, and an integer `b` of 0 gives 0. Types: integers and floats. */
tensor_t tensor_remainder(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** C's `fmod` and `%`: the sign is `a`'s, and an integer `b` of 0 gives 0. Types: integers and floats. */
tensor_t tensor_fmod(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** The angle of the point with y = `a` and x = `b`, in radians from -pi to pi. Types: floats. */
tensor_t tensor_atan2(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a` to the power `b`. Types: floats. */
tensor_t tensor_pow(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** The lesser of each pair, or NaN if either is. Types: bools, integers and floats. */
tensor_t tensor_minimum(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** The greater of each pair, or NaN if either is. Types: bools, integers and floats. */
tensor_t tensor_maximum(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a == b`, as bools. Types: bools, integers and floats. */
tensor_t tensor_equal(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a != b`, as bools. Types: bools, integers and floats. */
tensor_t tensor_not_equal(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a < b`, as bools. Types: bools, integers and floats. */
tensor_t tensor_less(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a <= b`, as bools. Types: bools, integers and floats. */
tensor_t tensor_less_equal(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a & b` of integers, and the logical and of bools. Types: bools and integers. */
tensor_t tensor_bit_and(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a | b` of integers, and the logical or of bools. Types: bools and integers. */
tensor_t tensor_bit_or(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a ^ b` of integers, and the logical exclusive or of bools. Types: bools and integers. */
tensor_t tensor_bit_xor(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a << b`. A negative or too large count gives 0. Types: integers. */
tensor_t tensor_shift_left(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a >> b`, keeping the sign. A negative or too large count shifts every bit out. Types: integers. */
tensor_t tensor_shift_right(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** The absolute value; that of the lowest integer wraps to itself. Types: integers and floats. */
tensor_t tensor_abs(tensor_context *cx, tensor_t dst, tensor_t x);

/** `-x`; integers wrap. Types: integers and floats. */
tensor_t tensor_neg(tensor_context *cx, tensor_t dst, tensor_t x);

/** -1, 0 or 1, as `x` is negative, zero or positive; NaN stays. Types: integers and floats. */
tensor_t tensor_sign(tensor_context *cx, tensor_t dst, tensor_t x);

/** The square root. Types: floats. */
tensor_t tensor_sqrt(tensor_context *cx, tensor_t dst, tensor_t x);

/** `1 / sqrt(x)`. Types: floats. */
tensor_t tensor_rsqrt(tensor_context *cx, tensor_t dst, tensor_t x);

/** `e` to the power `x`. Types: floats. */
tensor_t tensor_exp(tensor_context *cx, tensor_t dst, tensor_t x);

/** The natural logarithm. Types: floats. */
tensor_t tensor_log(tensor_context *cx, tensor_t dst, tensor_t x);

/** `exp(x) - 1`, which keeps its digits near 0. Types: floats. */
tensor_t tensor_expm1(tensor_context *cx, tensor_t dst, tensor_t x);

/** `log(1 + x)`, which keeps its digits near 0. Types: floats. */
tensor_t tensor_log1p(tensor_context *cx, tensor_t dst, tensor_t x);

/** The sine, of radians. Types: floats. */
tensor_t tensor_sin(tensor_context *cx, tensor_t dst, tensor_t x);

/** The cosine, of radians. Types: floats. */
tensor_t tensor_cos(tensor_context *cx, tensor_t dst, tensor_t x);

/** The tangent, of radians. Types: floats. */
tensor_t tensor_tan(tensor_context *cx, tensor_t dst, tensor_t x);

/** The inverse sine, in radians. Types: floats. */
tensor_t tensor_asin(tensor_context *cx, tensor_t dst, tensor_t x);

/** The inverse cosine, in radians. Types: floats. */
tensor_t tensor_acos(tensor_context *cx, tensor_t dst, tensor_t x);

/** The inverse tangent, in radians. Types: floats. */
tensor_t tensor_atan(tensor_context *cx, tensor_t dst, tensor_t x);

/** The hyperbolic sine. Types: floats. */
tensor_t tensor_sinh(tensor_context *cx, tensor_t dst, tensor_t x);

/** The hyperbolic cosine. Types: floats. */
tensor_t tensor_cosh(tensor_context *cx, tensor_t dst, tensor_t x);

/** The hyperbolic tangent. Types: floats. */
tensor_t tensor_tanh(tensor_context *cx, tensor_t dst, tensor_t x);

/** The inverse hyperbolic sine. Types: floats. */
tensor_t tensor_asinh(tensor_context *cx, tensor_t dst, tensor_t x);

/** The inverse hyperbolic cosine. Types: floats. */
tensor_t tensor_acosh(tensor_context *cx, tensor_t dst, tensor_t x);

/** The inverse hyperbolic tangent. Types: floats. */
tensor_t tensor_atanh(tensor_context *cx, tensor_t dst, tensor_t x);

/** The error function. Types: floats. */
tensor_t tensor_erf(tensor_context *cx, tensor_t dst, tensor_t x);

/** Rounds down. Types: floats. */
tensor_t tensor_floor(tensor_context *cx, tensor_t dst, tensor_t x);

/** Rounds up. Types: floats. */
tensor_t tensor_ceil(tensor_context *cx, tensor_t dst, tensor_t x);

/** Rounds to the nearest integer, and halves to even. Types: floats. */
tensor_t tensor_round(tensor_context *cx, tensor_t dst, tensor_t x);

/** `max(x, 0)`; NaN stays. Types: integers and floats. */
tensor_t tensor_relu(tensor_context *cx, tensor_t dst, tensor_t x);

/** `x` where it is not negative, else `x * slope`. A tensor `slope` makes it a PReLU. Types: floats. */
tensor_t tensor_leaky_relu(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t slope);

/** `1 / (1 + exp(-x))`. Types: floats. */
tensor_t tensor_sigmoid(tensor_context *cx, tensor_t dst, tensor_t x);

/** The exact GELU, `x (1 + erf(x / sqrt(2))) / 2`. Types: floats. */
tensor_t tensor_gelu(tensor_context *cx, tensor_t dst, tensor_t x);

/** GELU's approximation `x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2`. Types: floats. */
tensor_t tensor_gelu_tanh(tensor_context *cx, tensor_t dst, tensor_t x);

/** `log(1 + exp(x))`, without overflow. Types: floats. */
tensor_t tensor_softplus(tensor_context *cx, tensor_t dst, tensor_t x);

/** `x * sigmoid(x)`. Types: floats. */
tensor_t tensor_silu(tensor_context *cx, tensor_t dst, tensor_t x);

/** `x * clamp(x + 3, 0, 6) / 6`. Types: floats. */
tensor_t tensor_hard_swish(tensor_context *cx, tensor_t dst, tensor_t x);

/** `a > b`, as bools. Types: bools, integers and floats. */
tensor_t tensor_greater(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `a >= b`, as bools. Types: bools, integers and floats. */
tensor_t tensor_greater_equal(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/** `~x` of integers, and the logical not of bools. Types: bools and integers. */
tensor_t tensor_bit_not(tensor_context *cx, tensor_t dst, tensor_t x);

/** `minimum(maximum(x, low), high)`. Types: integers and floats. */
tensor_t tensor_clamp(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t low, tensor_t high);

/**
 * `a` where the bool `condition` holds, else `b`. If both are scalars, the result has the type of `dst`, or
 * else f32 or i32. Types: bools, integers and floats.
 */
tensor_t tensor_where(tensor_context *cx, tensor_t dst, tensor_t condition, tensor_t a, tensor_t b);

/**
 * `round(x / scale) + zero_point` of floats, saturated to the integer type `dtype`.
 *
 * The quotient is the nearest f32 on every device, and halves round to even. A tensor `scale` has the type of
 * `x`, and a tensor `zero_point` has `dtype`; both broadcast, which gives each channel its own. For the block
 * types, use tensor_cast(). Types: integers.
 */
tensor_t tensor_quantize(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t scale, tensor_t zero_point,
                         tensor_dtype dtype);

/** tensor_quantize(), but halves round away from zero, as in TFLite. Types: integers. */
tensor_t tensor_quantize_half_away(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t scale,
                                   tensor_t zero_point, tensor_dtype dtype);

/**
 * `(x - zero_point) * scale` of integers, as the float type `dtype`.
 *
 * A tensor `scale` has `dtype`, and a tensor `zero_point` has the type of `x`. Types: integers.
 */
tensor_t tensor_dequantize(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t scale, tensor_t zero_point,
                           tensor_dtype dtype);

/**
 * `x * multiplier * 2^(shift - 31)` in fixed point, rounded twice, as TFLite's reference kernels scale sums.
 *
 * First `x` is multiplied by `2^max(shift, 0)`, and wraps. Its product with `multiplier` is divided by
 * `2^31`, with halves rounded up, and saturates. That is divided by `2^max(-shift, 0)`, with halves rounded
 * away from zero. A `shift` below -31 or above 30 counts as that bound. All three broadcast, and every device
 * gives the same bits. Types: i32.
 */
tensor_t tensor_requantize(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t multiplier, tensor_t shift);

/** @} */

/**
 * @defgroup tensor_ops_reduce Reductions, ops along an axis, and normalisation
 *
 * `axes` lists the axes to reduce, as in `TENSOR_AXES(1, 2)`; ::TENSOR_ALL_AXES, the empty list, means
 * all of them. They leave the shape, unless the list ends in ::TENSOR_KEEPDIMS.
 * @{
 */

/**
 * As the last of a reduction's axes, as in `TENSOR_AXES(-1, TENSOR_KEEPDIMS)`: the reduced axes stay, with
 * size 1. On its own it reduces them all.
 */
#define TENSOR_KEEPDIMS 1000

/** Which end of the order top-k takes: ::TENSOR_LARGEST or ::TENSOR_SMALLEST. */
typedef uint32_t tensor_extreme;

/** The greatest values, greatest first. */
#define TENSOR_LARGEST 0

/** The least values, least first. */
#define TENSOR_SMALLEST 1

/** Which way a sort goes: ::TENSOR_ASCENDING or ::TENSOR_DESCENDING. */
typedef uint32_t tensor_sort_order;

/** From the least value to the greatest, and then NaN. */
#define TENSOR_ASCENDING 2

/** NaN, and then from the greatest value to the least. */
#define TENSOR_DESCENDING 3

/** As a reduction's axes: all of them. */
#define TENSOR_ALL_AXES TENSOR_NO_DIMS

/**
 * The sum over `axes`; 0 of no values. Floats add up in f32. Bools and integers give u32 or i32, which wraps.
 * Types: bools, integers and floats.
 */
tensor_t tensor_sum(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/**
 * The product over `axes`; 1 of no values. Its type is as in tensor_sum(). Types: bools, integers and floats.
 */
tensor_t tensor_product(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/** The mean over `axes`; NaN of no values. Types: floats. */
tensor_t tensor_mean(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/**
 * The squared deviations from the mean over `axes`, divided by their count less `correction` (NumPy's
 * `ddof`). Types: floats.
 */
tensor_t tensor_variance(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes, uint32_t correction);

/**
 * The least value over `axes`, or NaN if there is one. An empty axis is an error. Types: bools, integers and
 * floats.
 */
tensor_t tensor_min(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/**
 * The greatest value over `axes`, or NaN if there is one. An empty axis is an error. Types: bools, integers
 * and floats.
 */
tensor_t tensor_max(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/**
 * The i32 index of the first NaN, else of the first least value, counted in row-major order among `axes`.
 * Types: bools, integers and floats.
 */
tensor_t tensor_argmin(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/**
 * The i32 index of the first NaN, else of the first greatest value, counted in row-major order among `axes`.
 * Types: bools, integers and floats.
 */
tensor_t tensor_argmax(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes);

/** `exp(x) / sum(exp(x))` along `axis`, without overflow. `dst` may be `x`. Types: floats. */
tensor_t tensor_softmax(tensor_context *cx, tensor_t dst, tensor_t x, ptrdiff_t axis);

/** The logarithm of tensor_softmax(), without underflow. `dst` may be `x`. Types: floats. */
tensor_t tensor_log_softmax(tensor_context *cx, tensor_t dst, tensor_t x, ptrdiff_t axis);

/**
 * The inclusive running sum along `axis`. Its type is as in tensor_sum(). `dst` may be `x`. Types: bools,
 * integers and floats.
 */
tensor_t tensor_cumsum(tensor_context *cx, tensor_t dst, tensor_t x, ptrdiff_t axis);

/**
 * `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis.
 *
 * `scale` and `bias` have the type of `x` and broadcast to it. `dst` may be `x`. Types: floats. `scale` may
 * be ::TENSOR_NONE. `bias` may be ::TENSOR_NONE.
 */
tensor_t tensor_layer_norm(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t scale, tensor_t bias,
                           float epsilon);

/**
 * `x / sqrt(mean(x * x) + epsilon) * scale` along the last axis.
 *
 * `scale` has the type of `x` and broadcasts to it. `dst` may be `x`. Types: floats. `scale` may be
 * ::TENSOR_NONE.
 */
tensor_t tensor_rms_norm(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t scale, float epsilon);

/**
 * The i32 indices of the values that tensor_top_k() gives; among equals, the lower index comes first.
 *
 * tensor_gather_along() turns them into the values, without a second search. Types: bools, integers and
 * floats.
 */
tensor_t tensor_arg_top_k(tensor_context *cx, tensor_t dst, tensor_t x, size_t k, ptrdiff_t axis,
                          tensor_extreme extreme);

/**
 * The `k` largest or smallest values along `axis`, in order. NaN counts as largest. Types: bools, integers
 * and floats.
 */
tensor_t tensor_top_k(tensor_context *cx, tensor_t dst, tensor_t x, size_t k, ptrdiff_t axis,
                      tensor_extreme extreme);

/**
 * The i32 indices that put `x` in order along `axis`. It is stable: in either order, equal values keep
 * theirs. Types: bools, integers and floats.
 */
tensor_t tensor_argsort(tensor_context *cx, tensor_t dst, tensor_t x, ptrdiff_t axis,
                        tensor_sort_order order);

/**
 * The values of `x` in order along `axis`. NaN counts as largest, and -0 equals 0. Types: bools, integers and
 * floats.
 */
tensor_t tensor_sort(tensor_context *cx, tensor_t dst, tensor_t x, ptrdiff_t axis, tensor_sort_order order);

/**
 * Batch norm for inference: `(x - mean) / sqrt(variance + epsilon) * scale + bias`.
 *
 * `x` is `[N,C,...]`, and the other four are `[C]`, of its type. When they are constant, as loaded weights
 * are, a recording keeps only one multiplication and one addition for each element. `dst` may be `x`. Types:
 * floats.
 */
tensor_t tensor_batch_norm(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t mean, tensor_t variance,
                           tensor_t scale, tensor_t bias, float epsilon);

/** @} */

/**
 * @defgroup tensor_ops_products Matrix products, convolution, pooling and attention
 * @{
 */

/** How tensor_conv2d() and tensor_conv_transpose2d() move. Each pair is `{vertical, horizontal}`. */
typedef struct tensor_conv2d_options {
  /** `sizeof(tensor_conv2d_options)`, or 0. */
  uint32_t size;
  /** The distance between windows. Default: 1. */
  uint32_t stride[2];
  /** The zeros on both sides of the image. */
  uint32_t padding[2];
  /** More padding (or less, if negative) below and to the right, as "same" padding may need. */
  int32_t extra_padding[2];
  /** The distance between taps. Default: 1. */
  uint32_t dilation[2];
  /** How many groups the channels split into; `C` for depthwise. Default: 1. */
  uint32_t groups;
} tensor_conv2d_options;

/** How a pool moves. Each pair is `{vertical, horizontal}`. */
typedef struct tensor_pool2d_options {
  /** `sizeof(tensor_pool2d_options)`, or 0 for the fields before `ceil_mode`. */
  uint32_t size;
  /** The distance between windows. Default: the window's size. */
  uint32_t stride[2];
  /** The padding on both sides of the image; less than the window spans. */
  uint32_t padding[2];
  /** More padding (or less, if negative) below and to the right, as "same" padding may need. */
  int32_t extra_padding[2];
  /** The distance between taps. Default: 1. */
  uint32_t dilation[2];
  /** If not 0, an average counts the padding as zeros. Default: it is left out. */
  uint32_t count_padding;
  /**
   * If not 0, the result's size rounds up, so that the last window may overhang the padded image. One that
   * would start past the image is dropped, and an average never counts the overhang. It is newer than version
   * 0.1, so it is read only if `size` is set.
   */
  uint32_t ceil_mode;
} tensor_pool2d_options;

/** How tensor_attention() scores its keys. */
typedef struct tensor_attention_options {
  /** `sizeof(tensor_attention_options)`, or 0. */
  uint32_t size;
  /** The finite factor of the dot products. Default: `1 / sqrt(D)`. */
  float scale;
  /**
   * If not 0, query `i` sees only the keys up to `i + S - L`. So the last query sees them all, as it must
   * when earlier keys come from a cache.
   */
  uint32_t causal;
} tensor_attention_options;

/**
 * NumPy's `a @ b`: `[...,M,K]` by `[...,K,N]` gives `[...,M,N]`.
 *
 * Batch axes broadcast, and a vector counts as one row of `a` or one column of `b`. To transpose a side, pass
 * a transposed view, which costs no copy.
 *
 * Both sides have one type, or one holds narrower weights: f16 or bf16 beside f32, or a block type, with its
 * blocks along `K`, beside any float. Floats add up in f32, and integers give i32 or u32. Types: integers,
 * floats and blocks.
 */
tensor_t tensor_matmul(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b);

/**
 * The cross-correlation of `x` `[N,C,H,W]` with `weight` `[O,C/groups,KH,KW]`, plus `bias` `[O]`; gives
 * `[N,O,H',W']`.
 *
 * Beside an f32 `x`, the weight and the bias may be f16 or bf16. `H'` is
 * `(H + 2 padding + extra_padding - dilation (KH - 1) - 1) / stride + 1`, rounded down. For images stored as
 * `[N,H,W,C]`, pass a permuted view.
 *
 * An integer `x` and weight have one type. They give i32, or u32 if unsigned, which is also the bias's type;
 * sums wrap. Types: integers and floats. `bias` may be ::TENSOR_NONE. `options` may be null.
 */
tensor_t tensor_conv2d(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t weight, tensor_t bias,
                       const tensor_conv2d_options *options);

/**
 * The greatest value in each window of `x` `[N,C,H,W]`, or NaN if there is one. The result's size is as in
 * tensor_conv2d(), unless `ceil_mode` rounds it up. Types: bools, integers and floats. `options` may be null.
 */
tensor_t tensor_max_pool2d(tensor_context *cx, tensor_t dst, tensor_t x, uint32_t height, uint32_t width,
                           const tensor_pool2d_options *options);

/**
 * The mean of each window of `x` `[N,C,H,W]`. The result's size is as in tensor_max_pool2d().
 *
 * A mean of bytes is rounded with halves away from zero, and its window has at most 2^22 taps. Types: floats,
 * i8 and u8. `options` may be null.
 */
tensor_t tensor_average_pool2d(tensor_context *cx, tensor_t dst, tensor_t x, uint32_t height, uint32_t width,
                               const tensor_pool2d_options *options);

/**
 * The transposed convolution of `x` `[N,C,H,W]` with `weight` `[C,O/groups,KH,KW]`, plus `bias` `[O]`; gives
 * `[N,O,H',W']`.
 *
 * `H'` is `(H - 1) stride + dilation (KH - 1) + 1 - 2 padding - extra_padding`. `padding` crops the top and
 * the left, and `padding + extra_padding` the bottom and the right. That sum may be negative, and outputs
 * that no tap reaches get only the bias; PyTorch's `output_padding` is `-extra_padding`.
 *
 * It takes the types of tensor_conv2d(), and runs as one command for each of the `stride[0] * stride[1]`
 * phases of the result. Types: integers and floats. `bias` may be ::TENSOR_NONE. `options` may be null.
 */
tensor_t tensor_conv_transpose2d(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t weight, tensor_t bias,
                                 const tensor_conv2d_options *options);

/**
 * `softmax(q @ transpose(k) * scale + mask) @ v`, without ever holding all the scores.
 *
 * `q` is `[...,H,L,D]`, `k` is `[...,G,S,D]` and `v` is `[...,G,S,E]`; the result is `[...,H,L,E]`. The axes
 * before the last two broadcast, and may be missing. `H` may also be a multiple of `G`: then each head of `k`
 * and `v` serves `H / G` neighbouring heads of `q`. Both have the type of `q`, or f16 or bf16 beside f32.
 *
 * `mask` broadcasts to `[...,H,L,S]`. Floats of any type are added to the scores, and bools hide a key where
 * they are false. A query whose scores are all hidden or minus infinity gives zeros. An infinity or a NaN in
 * a hidden key or value may still spoil the result. Types: floats. `mask` may be ::TENSOR_NONE. `options` may
 * be null.
 */
tensor_t tensor_attention(tensor_context *cx, tensor_t dst, tensor_t q, tensor_t k, tensor_t v, tensor_t mask,
                          const tensor_attention_options *options);

/** @} */

/**
 * @defgroup tensor_ops_quantized Ops on 8-bit levels
 *
 * They take i8 or u8 tensors whose integers stand for real values, compute in integers, and give the same bits on
 * every device. Other ops complete the set, since they keep a tensor's levels: tensor_max_pool2d(),
 * tensor_average_pool2d() and tensor_concatenate(). And tensor_gather() from a table of 256 entries, with the
 * levels as indices, is any function of one value; a negative level counts from the table's end.
 *
 * @code{.c}
 * tensor_quantization levels = {.input = {0.02f, -128}, .second = {0.004f, 0}, .output = {0.05f, -128}};
 * tensor_t y = tensor_quantized_conv2d(cx, TENSOR_NEW, x, weight, bias, TENSOR_NONE, &levels, NULL, TENSOR_I8);
 * @endcode
 * @{
 */

/**
 * A number in fixed point: `multiplier * 2^(shift - 31)`. An array of these is the data of an i32 `[O,2]`
 * tensor.
 */
typedef struct tensor_factor {
  /** From 2^30 up to 2^31, with the number's sign; or 0. */
  int32_t multiplier;
  /** At least -31. */
  int32_t shift;
} tensor_factor;

/** What the integers of a tensor stand for: `q` is `(q - zero_point) * scale`. */
typedef struct tensor_levels {
  /** The step from one level to the next. Default: 1. */
  float scale;
  /** The level that stands for 0. */
  int32_t zero_point;
} tensor_levels;

/** The levels of an op's tensors. */
typedef struct tensor_quantization {
  /** `sizeof(tensor_quantization)`, or 0. */
  uint32_t size;
  /** Those of the first input. */
  tensor_levels input;
  /** Those of the weights, or of the second input. */
  tensor_levels second;
  /** Those of an 8-bit result. */
  tensor_levels output;
  /** The least and the greatest level of an 8-bit result, as for a fused ReLU. Default: all. */
  int32_t clamp[2];
  /**
   * If not 0, a product in fixed point is rounded once, with halves away from zero, and not as by
   * tensor_requantize(). TFLite's fully connected layers round so.
   */
  uint32_t round_once;
} tensor_quantization;

/** The nearest number in fixed point. What is not finite, or nearer to 0 than 2^-32, becomes 0. */
tensor_factor tensor_fixed_point(double factor);

/**
 * tensor_conv2d() of levels. `x` and `weight` are each i8 or u8, and are taken less their zero points,
 * `quantization.input` and `.second`. The padding is the zero point. Products add up exactly in i32, with
 * `bias`, which is i32 `[O]`.
 *
 * With a `dtype` of i32, those sums are the result. For a float, they are multiplied by `scales`, which is
 * f32 `[O]` or `[1]`. For i8 or u8 they are scaled, moved to the output's zero point and clamped. There
 * `scales` may be f32, and the product in f32 is rounded to even, as in ONNX Runtime. Or it is i32 `[O,2]` or
 * `[1,2]`, with a multiplier and a shift for tensor_requantize() in each row, as in TFLite. Without `scales`,
 * the factor follows from those in `quantization`.
 *
 * Every device gives the same bits. Types: i8 and u8. `bias` may be ::TENSOR_NONE. `scales` may be
 * ::TENSOR_NONE. `quantization` may be null. `options` may be null.
 */
tensor_t tensor_quantized_conv2d(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t weight, tensor_t bias,
                                 tensor_t scales, const tensor_quantization *quantization,
                                 const tensor_conv2d_options *options, tensor_dtype dtype);

/**
 * tensor_conv_transpose2d() of levels, with the arithmetic of tensor_quantized_conv2d(). Types: i8 and u8.
 * `bias` may be ::TENSOR_NONE. `scales` may be ::TENSOR_NONE. `quantization` may be null. `options` may be
 * null.
 */
tensor_t tensor_quantized_conv_transpose2d(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t weight,
                                           tensor_t bias, tensor_t scales,
                                           const tensor_quantization *quantization,
                                           const tensor_conv2d_options *options, tensor_dtype dtype);

/**
 * tensor_matmul() of levels, with the arithmetic of tensor_quantized_conv2d(). `bias` and `scales` run along
 * the columns of `b`. Types: i8 and u8. `bias` may be ::TENSOR_NONE. `scales` may be ::TENSOR_NONE.
 * `quantization` may be null.
 */
tensor_t tensor_quantized_matmul(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b, tensor_t bias,
                                 tensor_t scales, const tensor_quantization *quantization,
                                 tensor_dtype dtype);

/**
 * The levels of `a + b`, which have one type and broadcast. Each is scaled to a common step, with 20 bits to
 * spare, and the sum to the output's. Every device gives the same bits. Types: i8 and u8. `quantization` may
 * be null.
 */
tensor_t tensor_quantized_add(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b,
                              const tensor_quantization *quantization);

/** The levels of `a - b`, as in tensor_quantized_add(). Types: i8 and u8. `quantization` may be null. */
tensor_t tensor_quantized_sub(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b,
                              const tensor_quantization *quantization);

/**
 * The levels of `a * b`, which have one type and broadcast. Every device gives the same bits. Types: i8 and
 * u8. `quantization` may be null.
 */
tensor_t tensor_quantized_mul(tensor_context *cx, tensor_t dst, tensor_t a, tensor_t b,
                              const tensor_quantization *quantization);

/**
 * `x` in other levels, of `dtype` i8 or u8. With the clamp it is a ReLU, and it brings the parts of a
 * `concatenate` to one scale. Every device gives the same bits. Types: i8 and u8. `quantization` may be null.
 */
tensor_t tensor_quantized_cast(tensor_context *cx, tensor_t dst, tensor_t x,
                               const tensor_quantization *quantization, tensor_dtype dtype);

/**
 * The levels of the mean over `axes`, which hold from 1 to 2^23 values. Every device gives the same bits.
 * Types: i8 and u8. `quantization` may be null.
 */
tensor_t tensor_quantized_mean(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims axes,
                               const tensor_quantization *quantization);

/**
 * The softmax along `axis` of levels that are `scale` apart, within a step. The result's scale is 1/256, and
 * its zero point the least level. The axis has up to 4,095 values. Every device gives the same bits. Types:
 * i8 and u8.
 */
tensor_t tensor_quantized_softmax(tensor_context *cx, tensor_t dst, tensor_t x, float scale, ptrdiff_t axis);

/** @} */

/**
 * @defgroup tensor_ops_moves Ops that move elements: by index, into another shape, or from a camera
 * @{
 */

/** How tensor_scatter_reduce() combines: one of the `TENSOR_COMBINE_` constants. */
typedef uint32_t tensor_combine;

/** The sum; integers wrap. */
#define TENSOR_COMBINE_ADD 0

/** The product; integers wrap. */
#define TENSOR_COMBINE_MULTIPLY 1

/** The lesser, or NaN if either is. */
#define TENSOR_COMBINE_MINIMUM 2

/** The greater, or NaN if either is. */
#define TENSOR_COMBINE_MAXIMUM 3

/** What tensor_pad() puts around a tensor: one of the `TENSOR_PAD_` constants. */
typedef uint32_t tensor_padding;

/** The scalar `value`. */
#define TENSOR_PAD_CONSTANT 0

/** The nearest element. */
#define TENSOR_PAD_EDGE 1

/** The mirror image, without repeating the edge; less padding than the axis is long. */
#define TENSOR_PAD_REFLECT 2

/** How tensor_resize2d() samples: ::TENSOR_NEAREST or ::TENSOR_BILINEAR. */
typedef uint32_t tensor_interpolation;

/**
 * The source pixel `floor(i * in / out)`, in exact integers. PyTorch's "nearest" rounds `in / out` to a float
 * first, and so may take a neighbour.
 */
#define TENSOR_NEAREST 0

/**
 * A blend of the four pixels around `(i + 0.5) * (in / out) - 0.5`, computed in f32 and clamped at the edges,
 * as in PyTorch's "bilinear" without aligned corners.
 */
#define TENSOR_BILINEAR 1

/**
 * How tensor_resample2d() makes a value from the pixels around a position: one of the `TENSOR_FILTER_`
 * constants.
 */
typedef uint32_t tensor_filter;

/** A blend of the two nearest on each axis. */
#define TENSOR_FILTER_LINEAR 1

/** Keys' cubic, over the four nearest on each axis. */
#define TENSOR_FILTER_CUBIC 2

/** The nearest pixel, and the lower one at a tie: ONNX's `round_prefer_floor`. */
#define TENSOR_FILTER_NEAREST_HALF_DOWN 3

/** The nearest pixel, and the upper one at a tie: ONNX's `round_prefer_ceil`. */
#define TENSOR_FILTER_NEAREST_HALF_UP 4

/** The pixel at or below the position. */
#define TENSOR_FILTER_FLOOR 5

/** The pixel at or above it. */
#define TENSOR_FILTER_CEIL 6

/**
 * Where output `i` lies on an axis of `in` pixels that is resampled to `out`: one of the
 * `TENSOR_COORDINATES_` constants.
 */
typedef uint32_t tensor_coordinates;

/** `(i + 0.5) / scale - 0.5`. */
#define TENSOR_COORDINATES_HALF_PIXEL 0

/** That plus `(in - out / scale) / 2`, which keeps the centre in place. */
#define TENSOR_COORDINATES_HALF_PIXEL_SYMMETRIC 1

/** As ::TENSOR_COORDINATES_HALF_PIXEL, but 0 if `out` is 1. */
#define TENSOR_COORDINATES_PYTORCH_HALF_PIXEL 2

/** `i (in - 1) / (out - 1)`, or 0 if `out` is 1. */
#define TENSOR_COORDINATES_ALIGN_CORNERS 3

/** `i / scale`. */
#define TENSOR_COORDINATES_ASYMMETRIC 4

/** `(i + 0.5) / scale`. */
#define TENSOR_COORDINATES_TF_HALF_PIXEL_FOR_NEAREST 5

/** Evenly from the region's start to its end, or at its middle if `out` is 1. */
#define TENSOR_COORDINATES_CROP_AND_RESIZE 6

/** How a frame's Y, U and V stand for colours: one of the `TENSOR_BT` constants. */
typedef uint32_t tensor_color_space;

/** BT.601 with Y from 16 to 235: most webcams, and standard-definition video. */
#define TENSOR_BT601 0

/** BT.709 with Y from 16 to 235: high-definition video. */
#define TENSOR_BT709 1

/** BT.601 with Y from 0 to 255, as in JPEG. */
#define TENSOR_BT601_FULL 2

/** BT.709 with Y from 0 to 255. */
#define TENSOR_BT709_FULL 3

/** How tensor_resample2d() samples. Each pair is `{vertical, horizontal}`. */
typedef struct tensor_resample_options {
  /** `sizeof(tensor_resample_options)`, or 0. */
  uint32_t size;
  /**
   * How a value is made. Default: linear. ::TENSOR_NEAREST is no filter: it is 0, and so gives the default.
   */
  tensor_filter filter;
  /** Where each output lies. Default: half-pixel centres. */
  tensor_coordinates coordinates;
  /** The output's size over the input's, as a model states it. Default: the quotient of the sizes. */
  float scale[2];
  /** If not 0, a linear or cubic filter widens by `1 / scale` on an axis that shrinks. */
  uint32_t antialias;
  /** If not 0, taps outside the image are left out. Default: they read its edge. */
  uint32_t exclude_outside;
  /** The cubic's slope at a distance of 1. Default: -0.75. */
  float cubic_coefficient;
  /**
   * For ::TENSOR_COORDINATES_CROP_AND_RESIZE: top, left, bottom and right, where 0 is the first pixel and 1
   * the last.
   */
  float region[4];
  /** For the same: the result at a position outside the image. */
  float outside;
} tensor_resample_options;

/**
 * NumPy's `take`: the slices of `x` at `indices` along `axis`, which the shape of `indices` replaces.
 *
 * Indices are integers of up to 32 bits. A negative one counts from the end, and one out of range reads as 0.
 * Rows of a block type come out as f32. Types: bools, integers, floats and blocks.
 */
tensor_t tensor_gather(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t indices, ptrdiff_t axis);

/**
 * NumPy's `take_along_axis`: `indices` has the rank of `x`, and the two broadcast on the other axes. Indices
 * are as in tensor_gather(). Types: bools, integers and floats.
 */
tensor_t tensor_gather_along(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t indices, ptrdiff_t axis);

/**
 * The reverse of tensor_gather(), in place: stores the slices of `values` at `indices` along `axis` of `dst`.
 *
 * `indices` has at most one axis, and `values` broadcasts to the shape that a gather would give. An index out
 * of range stores nothing. Where indices repeat, each element gets any one of its values, so a slice may mix
 * several. The rest of `dst` stays, so it must have been written. Types: bools, integers and floats.
 */
tensor_t tensor_scatter(tensor_context *cx, tensor_t dst, tensor_t indices, tensor_t values, ptrdiff_t axis);

/**
 * NumPy's `put_along_axis`, in place.
 *
 * `indices` has the rank of `dst` and broadcasts to it on the other axes, and `values` broadcasts to the
 * indices. The rest is as in tensor_scatter(): unlike in NumPy, the last of repeated indices need not win.
 * Types: bools, integers and floats.
 */
tensor_t tensor_scatter_along(tensor_context *cx, tensor_t dst, tensor_t indices, tensor_t values,
                              ptrdiff_t axis);

/**
 * tensor_scatter_along(), but each value is combined with what is in its place, and every one of repeated
 * indices counts.
 *
 * An element takes its values in their order along `axis`, on every device. Floats are combined in f32 and
 * rounded once. The work along `axis` is serial, and needs 8 bytes of scratch memory for each element of
 * `dst`. Types: integers and floats.
 */
tensor_t tensor_scatter_reduce(tensor_context *cx, tensor_t dst, tensor_t indices, tensor_t values,
                               ptrdiff_t axis, tensor_combine combine);

/**
 * Adds `before[k]` and `after[k]` elements to each axis. Lists shorter than the rank apply to the last axes.
 * Types: bools, integers and floats. `value` is a scalar, which only ::TENSOR_PAD_CONSTANT uses.
 */
tensor_t tensor_pad(tensor_context *cx, tensor_t dst, tensor_t x, tensor_dims before, tensor_dims after,
                    tensor_padding mode, tensor_t value);

/** Joins tensors of one type along `axis`, the only one on which their shapes may differ. Types: any. */
tensor_t tensor_concatenate(tensor_context *cx, tensor_t dst, const tensor_t *parts, size_t count,
                            ptrdiff_t axis);

/**
 * Resamples the last two axes of `x` to another height and width.
 *
 * Each interpolation states its rule; neither antialiases. Integers round to nearest even, and only nearest
 * sampling takes bools. Each side is below 2^24. For an image stored as `[H,W,C]`, pass a permuted view.
 * Types: bools, integers and floats.
 */
tensor_t tensor_resize2d(tensor_context *cx, tensor_t dst, tensor_t x, size_t height, size_t width,
                         tensor_interpolation interpolation);

/**
 * tensor_resize2d() with every mode of ONNX's Resize.
 *
 * The options say where each output lies in `x`, and how its value is made from the pixels there. Positions
 * are computed in f32, and every device picks the same pixels. Integers round to nearest even and saturate,
 * and only the filters that pick one pixel take bools.
 *
 * A scale is 0, or from 2^-24 to 2^24; when antialiasing, it leaves at least half a pixel of its axis. A
 * region's bounds lie within 2^24 of 0. Types: bools, integers and floats. `options` may be null.
 */
tensor_t tensor_resample2d(tensor_context *cx, tensor_t dst, tensor_t x, size_t height, size_t width,
                           const tensor_resample_options *options);

/**
 * An NV12 frame, as the planes `y` `[H,W]` and `uv` `[H/2,W/2,2]`, to `[H,W,3]`.
 *
 * Half of an odd size is rounded up. In a recording, the resizes and warps that read this or another format
 * convert only the pixels that they sample. Types: u8.
 */
tensor_t tensor_nv12_to_rgb(tensor_context *cx, tensor_t dst, tensor_t y, tensor_t uv,
                            tensor_color_space space);

/** Likewise an NV21 frame, in whose pairs V comes first. Types: u8. */
tensor_t tensor_nv21_to_rgb(tensor_context *cx, tensor_t dst, tensor_t y, tensor_t vu,
                            tensor_color_space space);

/**
 * An I420 frame, as the planes `y` `[H,W]`, and `u` and `v` `[H/2,W/2]`, to `[H,W,3]`.
 *
 * Half of an odd size is rounded up. `u` and `v` may also have the full size on either axis, so `[H,W/2]` is
 * 4:2:2 and `[H,W]` is 4:4:4. YV12 has the same planes, with `v` stored first. Types: u8.
 */
tensor_t tensor_i420_to_rgb(tensor_context *cx, tensor_t dst, tensor_t y, tensor_t u, tensor_t v,
                            tensor_color_space space);

/** A YUYV frame, `[H,W,2]` with an even `W`, to `[H,W,3]`. Types: u8. */
tensor_t tensor_yuyv_to_rgb(tensor_context *cx, tensor_t dst, tensor_t frame, tensor_color_space space);

/** Likewise a UYVY frame, in whose pixels Y comes second. Types: u8. */
tensor_t tensor_uyvy_to_rgb(tensor_context *cx, tensor_t dst, tensor_t frame, tensor_color_space space);

/** @} */

/**
 * @defgroup tensor_ops_sampling Ops that sample images at places which a tensor gives: warps, grids and boxes
 * @{
 */

/**
 * How tensor_warp() and tensor_grid_sample() make a value from the pixels around a position: one of the
 * `TENSOR_SAMPLE_` constants.
 */
typedef uint32_t tensor_sample_filter;

/** A blend of the two nearest on each axis. */
#define TENSOR_SAMPLE_LINEAR 1

/** The nearest pixel, and the even one at a tie. */
#define TENSOR_SAMPLE_NEAREST 7

/** Keys' cubic with a coefficient of -0.75, over the four nearest on each axis. */
#define TENSOR_SAMPLE_CUBIC 2

/**
 * What lies around an image that is sampled: one of the `TENSOR_BORDER_` constants. Each example continues
 * the row `abc`.
 */
typedef uint32_t tensor_sample_border;

/** The options' `value`. */
#define TENSOR_BORDER_CONSTANT 0

/** The nearest pixel: `aa|abc|cc`, as in OpenCV's `BORDER_REPLICATE`. */
#define TENSOR_BORDER_EDGE 1

/** Mirror images that share the edge: `cb|abc|ba`, as in OpenCV's `BORDER_REFLECT_101`. */
#define TENSOR_BORDER_REFLECT 2

/** Mirror images that repeat the edge: `ba|abc|cb`, as in OpenCV's `BORDER_REFLECT`. */
#define TENSOR_BORDER_SYMMETRIC 3

/** How tensor_warp() and tensor_grid_sample() read their image. */
typedef struct tensor_sample_options {
  /** `sizeof(tensor_sample_options)`, or 0. */
  uint32_t size;
  /**
   * How a value is made. Default: linear. ::TENSOR_NEAREST is no filter: it is 0, and so gives the default.
   */
  tensor_sample_filter filter;
  /** What lies around the image. Default: a constant. */
  tensor_sample_border border;
  /** That constant, which is rounded to the image's type. */
  float value;
  /** For a grid: if not 0, -1 and 1 are the centres of the outermost pixels. Default: their outer edges. */
  uint32_t align_corners;
} tensor_sample_options;

/** How tensor_roi_align() pools its boxes. */
typedef struct tensor_roi_align_options {
  /** `sizeof(tensor_roi_align_options)`, or 0. */
  uint32_t size;
  /** What turns a box's coordinates into the image's pixels. Default: 1. */
  float spatial_scale;
  /** The samples along each side of a bin, up to 128. Default: one for each pixel that it spans. */
  uint32_t sampling_ratio;
  /**
   * If not 0, a bin gives the greatest weighted tap of its samples, as ONNX's "max" does. Default: their
   * mean.
   */
  uint32_t maximum;
  /**
   * If not 0, pixels' centres lie at a box's whole coordinates, and a box is at least one pixel on each side.
   * Default: they lie half way between, as with torchvision's `aligned=True`.
   */
  uint32_t output_half_pixel;
} tensor_roi_align_options;

/**
 * Samples images along affine or perspective maps, as OpenCV does with `WARP_INVERSE_MAP`.
 *
 * `x` is `[N,C,H,W]` or `[C,H,W]`; for an image stored as `[H,W,C]`, pass a permuted view. `matrices` are
 * floats: `[B,2,3]` for affine maps, `[B,3,3]` for perspective ones, or one matrix without `B`. The result is
 * `[B,C,height,width]`, and lacks `B` if both inputs do. `N` and `B` broadcast, so one image gives a batch of
 * crops.
 *
 * A matrix takes a result's `(column, row, 1)` to a position in `x`, where pixels' centres lie at whole
 * numbers. Any matrix is safe: a position that is NaN counts as far outside. Nothing antialiases. Integers
 * round to nearest even and saturate. Each side is below 2^24. Types: integers and floats. `options` may be
 * null.
 */
tensor_t tensor_warp(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t matrices, size_t height,
                     size_t width, const tensor_sample_options *options);

/**
 * Samples images at the positions of a grid, as ONNX's GridSample and PyTorch's `grid_sample` do.
 *
 * `x` is as in tensor_warp(), and so are the rules for batches and values. `grid` is `[B,H',W',2]` or
 * `[H',W',2]`, of floats, and the result is `[B,C,H',W']`. Each pair is a horizontal and then a vertical
 * position, from -1 to 1 over the image. The padding that those two call "reflection" is the reflecting
 * border if the corners are aligned, and else the symmetric one. Types: integers and floats. `options` may be
 * null.
 */
tensor_t tensor_grid_sample(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t grid,
                            const tensor_sample_options *options);

/**
 * Pools each box into `height` by `width` bins of bilinear samples, as ONNX's RoiAlign does.
 *
 * `x` is `[N,C,H,W]` or `[C,H,W]`. `boxes` is `[B,4]`, of floats: left, top, right and bottom. The result is
 * `[B,C,height,width]`. `indices` is `[B]`, of integers, and names each box's image; one that is negative or
 * too large gives zeros. Without it, `N` and `B` broadcast.
 *
 * A sample that lies over a pixel outside the outermost centres, or is NaN, counts as 0. Any box is safe: at
 * a sampling ratio of 0, a bin has at most 16 samples a side, or as many as if its box were twice as large as
 * the image. Integers round to nearest even. Each side is below 2^24. Types: integers and floats. `indices`
 * may be ::TENSOR_NONE. `options` may be null.
 */
tensor_t tensor_roi_align(tensor_context *cx, tensor_t dst, tensor_t x, tensor_t boxes, tensor_t indices,
                          size_t height, size_t width, const tensor_roi_align_options *options);

/** @} */

/**
 * @defgroup tensor_ops_boxes Boxes
 * @{
 */

/**
 * What the four numbers of a box are: one of the `TENSOR_BOX_` constants. Either axis may be the first of
 * each pair.
 */
typedef uint32_t tensor_box_format;

/** Two opposite corners, in either order. */
#define TENSOR_BOX_CORNERS 0

/** The centre, and then the size. A box with a negative size is empty. */
#define TENSOR_BOX_CENTER_SIZE 1

/**
 * The i32 indices of up to `max_results` boxes that no better box overlaps, best first, and then -1.
 *
 * `boxes` is `[...,n,4]`, and `scores`, of the same type, is `[...,n]`; the result is `[...,max_results]`.
 * The boxes that score above `score_threshold`, which may be minus infinity, are taken from the highest score
 * down, and among equals the lower index first. One is dropped if its intersection over union with a box that
 * was kept is above `iou_threshold`, which is from 0 to 1. An empty box, or one with a NaN, overlaps nothing.
 *
 * `classes` is `[...,n]`, of integers; with it, only boxes of one class drop each other. The axes before `n`
 * broadcast, so `[C,n]` scores beside `[n,4]` boxes give each of `C` classes its own results. `count` is a
 * second destination, i32 and `[...]`, for how many boxes were kept. Types: floats. `classes` may be
 * ::TENSOR_NONE. `count` may be ::TENSOR_NONE.
 */
tensor_t tensor_non_max_suppression(tensor_context *cx, tensor_t dst, tensor_t boxes, tensor_t scores,
                                    tensor_t classes, size_t max_results, float iou_threshold,
                                    float score_threshold, tensor_box_format format, tensor_t count);

/** @} */

/**
 * @defgroup tensor_ops_sound Fourier transforms
 *
 * A short-time transform is one of these on the frames that tensor_unfold() gives. In a recording, a window that the
 * frames are multiplied by fuses into it. They compute in f32. The root mean square of the error in a row's bins or
 * samples is below 1e-6 of their own. On bare metal they take ::TENSOR_FFT_POOL_BYTES of the pool.
 * @{
 */

/**
 * The discrete Fourier transform along the last axis, as NumPy's `rfft`: `[...,n]` to `[...,length/2+1,2]`,
 * with the real and the imaginary parts last.
 *
 * Each row is cut, or padded with zeros, to `length`. That is from 1 to 2^24, and is fastest if it has no
 * prime factor above 7. Types: floats.
 */
tensor_t tensor_rfft(tensor_context *cx, tensor_t dst, tensor_t x, size_t length);

/**
 * The inverse of tensor_rfft(), as NumPy's `irfft`: `[...,n,2]` to `[...,length]`, divided by `length`.
 *
 * Each spectrum is cut, or padded with zeros, to `length/2+1` bins. The imaginary part of the first bin is
 * ignored, and for an even length that of the last. Types: floats.
 */
tensor_t tensor_irfft(tensor_context *cx, tensor_t dst, tensor_t spectrum, size_t length);

/** `re * re + im * im` of each bin of tensor_rfft(): `[...,n]` to `[...,length/2+1]`. Types: floats. */
tensor_t tensor_power_spectrum(tensor_context *cx, tensor_t dst, tensor_t x, size_t length);

/** @} */

/**
 * @defgroup tensor_mel Mel filters
 * @{
 */

/** Whose triangular filters a bank has: ::TENSOR_MEL_SLANEY, ::TENSOR_MEL_HTK or ::TENSOR_MEL_TENSORFLOW. */
typedef uint32_t tensor_mel_style;

/** Slaney's scale, which is linear up to 1 kHz, and filters with an area of 1. Whisper and librosa use it. */
#define TENSOR_MEL_SLANEY 0

/** HTK's scale, `1127 ln(1 + f / 700)`, and filters with a peak of 1, as in torchaudio. */
#define TENSOR_MEL_HTK 1

/** HTK's scale and peaks, with slopes that are straight in mels and not in hertz, as in TensorFlow. */
#define TENSOR_MEL_TENSORFLOW 2

/**
 * A new constant f32 matrix, `[length/2+1,bands]`. A tensor_power_spectrum() of that `length`, multiplied by
 * it, gives the energy in each band.
 *
 * The filters span the frequencies from `low_hz` to `high_hz`, which is at most half the sample rate; 0 means
 * that. A filter that lies between two bins is all zeros. Like tensor_from(), it acts at once on the host and
 * is not recorded.
 */
tensor_t tensor_mel_filters(tensor_context *cx, tensor_mel_style style, size_t bands, size_t length,
                            float sample_rate, float low_hz, float high_hz);

/** @} */

/**
 * @defgroup tensor_recordings Recordings
 *
 * Between tensor_record_begin() and tensor_record_end(), ops and launches are captured, not run; other
 * calls act at once. Ending does work on constants once, fuses chains of elementwise ops into their
 * neighbours, packs the temporaries into one arena, and builds the kernels. A replay reads what its
 * tensors hold *then*, so anything that changes between replays (a frame, a position) is a tensor.
 *
 * Constant weights are rearranged once, and commands and recordings that read the same view share that copy.
 *
 * Making a temporary constant changes nothing: whatever comes from constants alone is computed once anyway.
 * An output, or a tensor from before, cannot be constant if the recording writes it: ::TENSOR_ERROR_READ_ONLY.
 * @{
 */

/** What became of a recording's ops. */
typedef struct tensor_summary {
  /** `sizeof(tensor_summary)`, or 0; the caller sets it. */
  uint32_t size;
  /** The commands that were captured. */
  size_t recorded;
  /** The commands that a replay runs. */
  size_t launches;
  /** The size of the arenas that hold the temporaries. */
  size_t arena_bytes;
  /** The most bytes of temporaries alive at once, each rounded up to 64 bytes (16 on bare metal). */
  size_t peak_bytes;
  /**
   * The rearranged copies of constants that it used when it ended, each counted once. Other recordings may
   * share them, and count them too.
   */
  size_t packed_bytes;
} tensor_summary;

/** How tensor_format_recording() writes: ::TENSOR_AS_TEXT or ::TENSOR_AS_GRAPHVIZ. */
typedef uint32_t tensor_notation;

/** A line for each launch and for each transfer that a replay may make, with their bytes. */
#define TENSOR_AS_TEXT 0

/** Graphviz's DOT language. */
#define TENSOR_AS_GRAPHVIZ 1

/** Starts a recording, which is also a scope. Recordings do not nest: ::TENSOR_ERROR_STATE. */
tensor_status tensor_record_begin(tensor_context *cx);

/**
 * Ends the recording, and releases the tensors made in it except `count` `outputs`, which are unwritten until
 * the first replay. Tensors from before may be written too, and need not be listed. It blocks while kernels
 * build, and ::TENSOR_EVENT_PLAN tells how far it is. If any call failed since the start, it fails with the
 * first such error and keeps nothing.
 */
tensor_recording tensor_record_end(tensor_context *cx, const tensor_t *outputs, size_t count);

/**
 * Queues the recording's commands. It builds and allocates nothing. Inside a recording: ::TENSOR_ERROR_STATE.
 * A replay that is refused, as for reading what was never written, has changed nothing. If a device fails
 * part-way, what the replay had written by then reads as an error. So it does if strict mode forbids the
 * transfer that joins a tensor's valid ranges when there are too many.
 */
tensor_status tensor_replay(tensor_context *cx, tensor_recording recording);

/**
 * Tries other kernels for the recording's shapes, for about `budget_ms`, on data of its own. It checks each,
 * keeps the fastest, and remembers them in the device's cache. It blocks. `progress`, which may be null, gets
 * the commands done and their total, and returns false to stop early.
 */
tensor_status tensor_tune(tensor_context *cx, tensor_recording recording, uint32_t budget_ms,
                          bool (*progress)(void *user, size_t done, size_t total), void *user);

/** Fills `*summary`, which starts as `{0}` or with its `size` set. */
tensor_status tensor_recording_summary(tensor_context *cx, tensor_recording recording,
                                       tensor_summary *summary);

/** Writes out the recording's launches, transfers and bytes, as text. */
tensor_status tensor_format_recording(tensor_context *cx, tensor_recording recording,
                                      tensor_notation notation, char *text, size_t capacity, size_t *length);

/** Frees the recording's commands, kernels and memory. Queued replays still finish. Null is ignored. */
tensor_status tensor_release_recording(tensor_context *cx, tensor_recording recording);

/** @} */

/**
 * @defgroup tensor_models Models
 *
 * A model is an ONNX or TFLite file, and a function of tensors: applying it issues its ops on the current device.
 * So in a recording it fuses with the ops around it. docs/models.md has the rules and the limits, and
 * docs/model-ops.md the ops. On bare metal, opening one is ::TENSOR_ERROR_UNSUPPORTED: there a model is the C that
 * `tensor compile` makes of it.
 *
 * @code{.c}
 * tensor_model net = tensor_model_open(cx, "detector.tflite", NULL);
 * tensor_record_begin(cx);
 * tensor_t input = letterbox(frame), outputs[2];    // your own ops
 * tensor_model_apply(cx, net, &input, 1, outputs, 2);
 * tensor_t boxes = decode(outputs[0], outputs[1]);  // and more of them
 * tensor_recording step = tensor_record_end(cx, &boxes, 1);
 * @endcode
 * @{
 */

/** An open model. */
typedef struct tensor_model {
  /** 0 for null. */
  uint64_t id;
} tensor_model;

/** A setting of a node. It has `count` integers, floats or bytes, and the other two pointers are null. */
typedef struct tensor_model_attribute {
  /** Its name. */
  const char *name;
  /** How many values it has; 1 for a single number. */
  size_t count;
  /** Integers, flags and codes. */
  const int64_t *integers;
  /** Floats. */
  const float *floats;
  /** A text, with a NUL after its bytes. Several texts have a NUL after each. */
  const char *text;
} tensor_model_attribute;

/** A node of a model, as an op of yours sees it. It lasts until that returns. */
typedef struct tensor_model_node {
  /** Its name in the file, or else that of its first output. */
  const char *name;
  /** Its op. */
  const char *op;
  /**
   * Its settings, but for tensors and subgraphs. A custom op of TFLite has its options' bytes as the text
   * `options`, and each number among them too if they are a FlexBuffers map.
   */
  const tensor_model_attribute *attributes;
  /** How many those are. */
  size_t attribute_count;
  /**
   * Its inputs; ::TENSOR_NONE for one that is left out. What the model calls i64 is i32 here, and f64 is f32.
   */
  const tensor_t *inputs;
  /** How many those are. */
  size_t input_count;
  /** Where the op stores a tensor for each output. */
  tensor_t *outputs;
  /** How many those are. */
  size_t output_count;
} tensor_model_node;

/**
 * An op of yours. It runs each time that its model is applied, and returns ::TENSOR_OK or why it failed.
 *
 * Unlike other callbacks it may use the context, and issues ops as any code does. So in a recording they are
 * recorded, and it must not read values. It runs in a scope of its own, and does not release its inputs.
 */
typedef tensor_status (*tensor_model_lowering)(void *user, tensor_context *cx, const tensor_model_node *node);

/** An op that you supply, or that replaces the library's. */
typedef struct tensor_model_op {
  /**
   * As errors spell it: `Fancy` in TFLite and in ONNX's default domain, and else as in `com.example.Fancy`.
   */
  const char *name;
  /** What it does. */
  tensor_model_lowering lowering;
  /** Passed to that. */
  void *user;
} tensor_model_op;

/** How to open a model. */
typedef struct tensor_model_options {
  /** `sizeof(tensor_model_options)`, or 0. */
  uint32_t size;
  /** If not 0, a model with unsupported ops opens all the same. It can then be described, but not applied. */
  uint32_t allow_unsupported;
  /** Your ops, which are copied. */
  const tensor_model_op *ops;
  /** How many those are. */
  size_t op_count;
} tensor_model_options;

/** What a model takes and gives. */
typedef struct tensor_model_info {
  /** `sizeof(tensor_model_info)`, or 0; the caller sets it. */
  uint32_t size;
  /** How many inputs it takes. */
  size_t input_count;
  /** How many outputs it gives. */
  size_t output_count;
} tensor_model_info;

/** An input or an output of a model. The pointers last until the model is closed. */
typedef struct tensor_model_port {
  /** `sizeof(tensor_model_port)`, or 0; the caller sets it. */
  uint32_t size;
  /** The element type, or 0 if the file leaves it open. */
  tensor_dtype dtype;
  /** Its name in the file. */
  const char *name;
  /** Whether the file gives its axes, and there are no more than ::TENSOR_MAX_RANK. */
  bool has_shape;
  /** The size of each axis; -1 for a free one, which may have any. */
  tensor_dims shape;
  /** For each axis its name, such as `batch`, or an empty string. */
  const char *const *axis_names;
  /**
   * How many scales it has: 0 unless it is quantized, and more than 1 if they vary along `quantized_axis`.
   */
  size_t scale_count;
  /** An integer `q` stands for `(q - zero_point) * scale`. */
  const float *scales;
  /** One for each scale. */
  const int64_t *zero_points;
  /** The axis along which they vary. */
  size_t quantized_axis;
} tensor_model_port;

/**
 * Opens an ONNX or TFLite file, telling them apart by their contents. `options` may be null. It takes one of
 * `limits.objects`, and keeps the graph on the heap.
 *
 * The file and its external data are mapped, as by tensor_file_open(), until the model is closed and the
 * recordings that use it are released. Weights that are aligned there are not copied.
 *
 * Errors, which name the file: ::TENSOR_ERROR_IO; ::TENSOR_ERROR_FORMAT if it is damaged or of another kind;
 * ::TENSOR_ERROR_UNSUPPORTED, with a list of all the ops that cannot run; ::TENSOR_ERROR_LIMIT.
 */
tensor_model tensor_model_open(tensor_context *cx, const char *path, const tensor_model_options *options);

/**
 * tensor_model_open() for a file in memory, at any alignment, which has no external data. The bytes must stay
 * unchanged until the model is closed and the recordings that use it are released.
 */
tensor_model tensor_model_open_bytes(tensor_context *cx, const void *data, size_t size_bytes,
                                     const tensor_model_options *options);

/** Closes a model. Its outputs and the recordings that use it stay valid. Null is ignored. */
tensor_status tensor_model_close(tensor_context *cx, tensor_model model);

/** Counts a model's inputs and outputs. */
tensor_status tensor_model_describe(tensor_context *cx, tensor_model model, tensor_model_info *info);

/** Describes the input at `index`. */
tensor_status tensor_model_input(tensor_context *cx, tensor_model model, size_t index,
                                 tensor_model_port *port);

/** Describes the output at `index`. */
tensor_status tensor_model_output(tensor_context *cx, tensor_model model, size_t index,
                                  tensor_model_port *port);

/**
 * Issues a model's ops on the current device, at the shapes of these inputs, and stores a new contiguous
 * tensor for each output. The counts are the model's. On failure the outputs are null, and the message names
 * the node.
 *
 * An input may be any view, and may be i32 where the model takes i64. A node that needs values, as `NonZero`
 * and `If` do, reads them back. In a recording that is ::TENSOR_ERROR_STATE, unless they follow from shapes,
 * weights, and small integer inputs of ::TENSOR_KIND_CONSTANT.
 */
tensor_status tensor_model_apply(tensor_context *cx, tensor_model model, const tensor_t *inputs,
                                 size_t input_count, tensor_t *outputs, size_t output_count);

/** Gives a streaming model's variables their first values again, in its recordings too. It issues ops. */
tensor_status tensor_model_reset(tensor_context *cx, tensor_model model);

/** @} */

/**
 * @defgroup tensor_files Reading files
 *
 * An open file is a list of *rows*, one for each tensor, in the order of its header. A safetensors
 * file also has rows of metadata; an .npy file has one tensor, whose name is empty. An .npz
 * archive has NumPy's names. A sharded model has the rows of its index, and the metadata of its shards.
 *
 * @code{.c}
 * tensor_file file = tensor_file_open(cx, "model.safetensors");
 * tensor_t weight = tensor_load_shaped(cx, file, "fc.weight", TENSOR_DIMS(1000, 512));
 * tensor_file_close(cx, file);  // the tensor stays valid
 * @endcode
 * @{
 */

/** An open file. */
typedef struct tensor_file {
  /** 0 for null. */
  uint64_t id;
} tensor_file;

/** A file format. Only ::TENSOR_SAFETENSORS and ::TENSOR_NPY can be saved, or read on bare metal. */
typedef uint32_t tensor_file_format;

/** Any number of named tensors, and metadata. */
#define TENSOR_SAFETENSORS 1

/** NumPy's .npy: one tensor, without its name, and no metadata. */
#define TENSOR_NPY 2

/** NumPy's .npz: a zip archive of named .npy files, stored or deflated. */
#define TENSOR_NPZ 3

/** Safetensors files that an index names, such as `model.safetensors.index.json`. */
#define TENSOR_SHARDED 4

/** What an open file holds. A row that is not below its count is ::TENSOR_ERROR_ARGUMENT. */
typedef struct tensor_file_info {
  /** `sizeof(tensor_file_info)`, or 0; the caller sets it. */
  uint32_t size;
  /** The format. */
  tensor_file_format format;
  /** The rows of tensors. */
  size_t tensor_count;
  /** The rows of metadata. */
  size_t metadata_count;
} tensor_file_info;

/** What a file says of one tensor. */
typedef struct tensor_file_entry {
  /** `sizeof(tensor_file_entry)`, or 0; the caller sets it. */
  uint32_t size;
  /** The element type, or 0 for one that this library lacks. */
  tensor_dtype dtype;
  /** The size of each axis. */
  tensor_dims shape;
  /** The bytes that the elements take; 0 for a type that this library lacks in an .npz archive. */
  size_t size_bytes;
  /** The element type as the file spells it, such as `F8_E4M3` or `<f4`. */
  char type_name[24];
} tensor_file_entry;

/**
 * Opens a file of any ::tensor_file_format, telling them apart by their contents, and checks its whole
 * header; it blocks meanwhile. It takes one of `limits.objects`, and three words of the pool for each row.
 *
 * For a sharded model, pass the index's path. Every shard is opened, and must be in the index's folder or
 * below it; symbolic links are followed. An .npz archive may inflate to 1 GiB or to 100 times its size,
 * whichever is more. The rows of these two are on the heap.
 *
 * The file is mapped until it is closed and the tensors that use it are released. Meanwhile it may be
 * deleted, or replaced as tensor_save() does, but must not be changed or cut in place. A pipe is read to its
 * end, up to 1 GiB.
 *
 * Errors, which name the file: ::TENSOR_ERROR_IO; ::TENSOR_ERROR_FORMAT if it is damaged or of another kind;
 * ::TENSOR_ERROR_LIMIT above 100 MB of header, a million rows or 32 levels of nesting; for an .npy file,
 * ::TENSOR_ERROR_DTYPE and ::TENSOR_ERROR_SHAPE. On bare metal: ::TENSOR_ERROR_UNSUPPORTED.
 */
tensor_file tensor_file_open(tensor_context *cx, const char *path);

/**
 * tensor_file_open() for a file in memory, at any alignment. The bytes must stay unchanged until the file is
 * closed, and the tensors loaded from it and the recordings that use those are released. The index of a
 * sharded model needs its path.
 */
tensor_file tensor_file_open_bytes(tensor_context *cx, const void *data, size_t size_bytes);

/**
 * tensor_file_open_bytes() for safetensors alone, so that a firmware links no .npy reader. Align the file to
 * 8 bytes, and its tensors stay in flash.
 */
tensor_file tensor_file_open_safetensors(tensor_context *cx, const void *data, size_t size_bytes);

/** Closes a file. The tensors that were loaded from it stay valid. Null is ignored. */
tensor_status tensor_file_close(tensor_context *cx, tensor_file file);

/**
 * A constant tensor with the values that a file has under `name`. Null is the empty name, an .npy file's.
 *
 * Aligned little-endian data is used in place; other data is copied. Fortran-order data gives a strided view.
 * Nothing moves to a device before an op needs it. tensor_copy() gives one that can be written.
 *
 * Errors, which name the file and the tensor: ::TENSOR_ERROR_NOT_FOUND, ::TENSOR_ERROR_DTYPE for a type that
 * this library lacks, ::TENSOR_ERROR_SHAPE for a rank above 6, ::TENSOR_ERROR_FORMAT for a damaged array of
 * an .npz archive, whose CRC each load checks. The file's other tensors still load.
 */
tensor_t tensor_load(tensor_context *cx, tensor_file file, const char *name);

/**
 * tensor_load() of a tensor that must have exactly `shape`. If not: ::TENSOR_ERROR_SHAPE, with both shapes.
 */
tensor_t tensor_load_shaped(tensor_context *cx, tensor_file file, const char *name, tensor_dims shape);

/** tensor_load() by row. */
tensor_t tensor_load_row(tensor_context *cx, tensor_file file, size_t row);

/** Fills `*info`, which starts as `{0}` or with its `size` set. */
tensor_status tensor_file_describe(tensor_context *cx, tensor_file file, tensor_file_info *info);

/** Sets `*row` to that of the tensor called `name`. If there is none: ::TENSOR_ERROR_NOT_FOUND. */
tensor_status tensor_file_find(tensor_context *cx, tensor_file file, const char *name, size_t *row);

/** Writes the name of a row's tensor. */
tensor_status tensor_file_name(tensor_context *cx, tensor_file file, size_t row, char *text, size_t capacity,
                               size_t *length);

/**
 * Fills `*entry`, which starts as `{0}` or with its `size` set. For a rank above 6: ::TENSOR_ERROR_SHAPE. It
 * also fails for an array of an .npz archive that is structured, or whose header cannot be read.
 */
tensor_status tensor_file_describe_row(tensor_context *cx, tensor_file file, size_t row,
                                       tensor_file_entry *entry);

/** Writes the key of a row of metadata. */
tensor_status tensor_file_metadata_key(tensor_context *cx, tensor_file file, size_t row, char *text,
                                       size_t capacity, size_t *length);

/** Writes the value that the metadata has for `key`. If there is none: ::TENSOR_ERROR_NOT_FOUND. */
tensor_status tensor_file_metadata(tensor_context *cx, tensor_file file, const char *key, char *text,
                                   size_t capacity, size_t *length);

/** @} */

/**
 * @defgroup tensor_saving Writing files
 *
 * @code{.c}
 * tensor_named tensors[] = {{"weight", weight}, {"bias", bias}};
 * tensor_save(cx, "model.safetensors", &(tensor_contents){.tensors = tensors, .tensor_count = 2});
 * @endcode
 *
 * Each view is written in row-major order, and aligned so that it loads in place. A save blocks until
 * the tensors' bytes have reached the host. Before it writes anything, it refuses a name or key that
 * comes twice (::TENSOR_ERROR_FORMAT), and a type that the format lacks (::TENSOR_ERROR_DTYPE): the
 * block types, and bf16 in .npy. `contents` is never null, and for .npy has one tensor and no metadata.
 * @{
 */

/** A tensor to save. */
typedef struct tensor_named {
  /** Any text but `__metadata__`. Null is the empty name. */
  const char *name;
  /** Any view. */
  tensor_t tensor;
} tensor_named;

/** A row of metadata to save. */
typedef struct tensor_key_value {
  /** Any text. */
  const char *key;
  /** Any text. */
  const char *value;
} tensor_key_value;

/** What goes into a file. */
typedef struct tensor_contents {
  /** `sizeof(tensor_contents)`, or 0. */
  uint32_t size;
  /** Default: the one that the path's extension names, and without a path, safetensors. */
  tensor_file_format format;
  /** The tensors, in the order that the file is to list them. */
  const tensor_named *tensors;
  /** How many there are. */
  size_t tensor_count;
  /** The metadata. */
  const tensor_key_value *metadata;
  /** How many rows it has. */
  size_t metadata_count;
} tensor_contents;

/** Takes the next bytes of a file, and returns 0; anything else ends the save with ::TENSOR_ERROR_IO. */
typedef int32_t (*tensor_write_fn)(void *user, const void *data, size_t size_bytes);

/**
 * Saves a file atomically: after a failure or a crash, `path` holds the whole old file or the whole new one.
 * It blocks until the file is on the disk. A file that is replaced passes on its permissions and may still be
 * open, and a symbolic link is followed.
 *
 * Errors: ::TENSOR_ERROR_IO; ::TENSOR_ERROR_ARGUMENT if no format is given and the path ends in neither
 * `.safetensors` nor `.npy`. On bare metal: ::TENSOR_ERROR_UNSUPPORTED.
 */
tensor_status tensor_save(tensor_context *cx, const char *path, const tensor_contents *contents);

/**
 * Saves a file into `data`, which no tensor may be using, and sets `*size_bytes` to the file's size. If
 * `data` is null it only does the latter. If `capacity` is too small: ::TENSOR_ERROR_LIMIT.
 */
tensor_status tensor_save_bytes(tensor_context *cx, const tensor_contents *contents, void *data,
                                size_t capacity, size_t *size_bytes);

/** Saves a file by passing its bytes in order to `write`, with `user`, in pieces of any size but 0. */
tensor_status tensor_save_with(tensor_context *cx, const tensor_contents *contents, tensor_write_fn write,
                               void *user);

/** @} */

/**
 * @defgroup tensor_dlpack DLPack
 *
 * Exchanges tensors with NumPy, PyTorch and others by DLPack 1.x, without a copy, on the host or as a
 * `cl_mem`. This header only names `struct DLManagedTensorVersioned`, so dlpack.h may be included before
 * it, after it or not at all. Every element type but the block types has a DLPack form.
 * @{
 */

/**
 * Exports `x`'s memory on the host or on an OpenCL device until the result's `deleter` is called, even if `x`
 * is released first. It blocks until that memory is up to date and the device is idle.
 *
 * ::TENSOR_READ sets the read-only flag, and is the only access that a constant tensor allows. Strides are
 * always given. On the host `byte_offset` is 0; on OpenCL, `data` is a `cl_mem` and `device_id` is 0.
 *
 * The export is a map, as with tensor_map(), so ops on the storage are ::TENSOR_ERROR_BUSY while it lasts. On
 * OpenCL so is every other use of the storage's bytes. tensor_destroy() too is ::TENSOR_ERROR_BUSY, so that
 * the borrower's memory cannot vanish. Any thread may call the deleter, at any time, once its own work on the
 * memory is done; the context's next call then ends the export.
 *
 * Errors: ::TENSOR_ERROR_DTYPE for a block type, ::TENSOR_ERROR_READ_ONLY, and ::TENSOR_ERROR_UNSUPPORTED for
 * another kind of device or on bare metal.
 */
struct DLManagedTensorVersioned *tensor_to_dlpack(tensor_context *cx, tensor_t x, tensor_device device,
                                                  tensor_access access);

/**
 * A tensor over the memory that `managed` describes, on the terms of tensor_wrap(). It takes `managed` over,
 * and calls its `deleter`, if it has one, once the storage is gone. On failure `managed` is still yours.
 *
 * The loan covers all the bytes from the lowest element to the highest, and the read-only flag is kept. A
 * `cl_mem` must be of the current device's `cl_context`, and its producer's work must be done.
 *
 * Errors: ::TENSOR_ERROR_UNSUPPORTED for a major version other than 1 or another kind of device,
 * ::TENSOR_ERROR_DTYPE, ::TENSOR_ERROR_SHAPE, and ::TENSOR_ERROR_ARGUMENT for unaligned elements.
 */
tensor_t tensor_from_dlpack(tensor_context *cx, struct DLManagedTensorVersioned *managed);

/** @} */

/**
 * @defgroup tensor_kernels Custom kernels
 *
 * Your own OpenCL C runs on tensors with automatic coherence, and can be recorded. A tensor is passed
 * as its buffer and, so that the kernel handles any view, as a block of metadata. Every source starts
 * with these:
 *
 * @code{.c}
 * typedef struct { int shape[6], strides[6], offset, rank, count, reserved; } tensor_metadata;
 * int tensor_index(tensor_metadata view, int i);  // where row-major element i lies in the buffer
 * @endcode
 *
 * Strides and offset count elements; past the rank, sizes are 1 and strides 0.
 * @{
 */

/** What a ::tensor_arg passes: one of the constants from ::TENSOR_ARG_IN to ::TENSOR_ARG_LOCAL. */
typedef uint32_t tensor_arg_kind;

/** A tensor's buffer, which the kernel only reads. */
#define TENSOR_ARG_IN 1

/** A tensor's buffer; the kernel writes every element of the view, and reads none. */
#define TENSOR_ARG_OUT 2

/** A tensor's buffer, which the kernel reads or writes in part. */
#define TENSOR_ARG_IN_OUT 3

/** A tensor's `tensor_metadata`, by value. A view with an offset or strides must come with it. */
#define TENSOR_ARG_METADATA 4

/** The `size_bytes` at `value`, by value; at most 16. */
#define TENSOR_ARG_SCALAR 5

/** `size_bytes` of local memory. */
#define TENSOR_ARG_LOCAL 6

/** One argument of a kernel. The macros from TENSOR_IN() to TENSOR_LOCAL() write these. */
typedef struct tensor_arg {
  /** What it passes. */
  tensor_arg_kind kind;
  /** For a buffer or metadata. */
  tensor_t tensor;
  /** For a scalar. It is copied at the launch, and a recording keeps that copy. */
  const void *value;
  /** For a scalar or local memory. */
  size_t size_bytes;
} tensor_arg;

/**
 * Builds the kernel `entry` of an OpenCL C source for the current device, and blocks meanwhile. `options` and
 * `log` may be null. On ::TENSOR_ERROR_BUILD, `log` holds as much of the compiler's log as fits.
 *
 * Other errors: ::TENSOR_ERROR_UNSUPPORTED unless an OpenCL device with a compiler is the current one.
 */
tensor_kernel tensor_build_kernel(tensor_context *cx, const char *source, const char *entry,
                                  const char *options, char *log, size_t log_capacity);

/**
 * Queues or records a kernel on its own device, with up to 24 arguments, 16 of them tensors. `global` has one
 * to three sizes. `local` has as many, which divide them, or is ::TENSOR_NO_DIMS for the driver's choice. The
 * kernel must keep to the elements of its views, and to the access that each declares. Views may overlap. A
 * `global` size of 0 launches nothing.
 *
 * Errors: ::TENSOR_ERROR_ARGUMENT if the arguments do not match the kernel's parameters, as far as the driver
 * tells them; ::TENSOR_ERROR_READ_ONLY; ::TENSOR_ERROR_OVERLAP if a view that is written repeats elements.
 */
tensor_status tensor_launch(tensor_context *cx, tensor_kernel kernel, tensor_dims global, tensor_dims local,
                            const tensor_arg *args, size_t count);

/**
 * Writes the parameters by which a kernel takes `x` under a name, as text:
 * `__global const float *name, tensor_metadata name_meta`. A uniform tensor is `__constant`. A name that is
 * no C identifier is ::TENSOR_ERROR_ARGUMENT.
 */
tensor_status tensor_format_declaration(tensor_context *cx, tensor_t x, const char *name,
                                        tensor_access access, char *text, size_t capacity, size_t *length);

/**
 * Writes the expression for row-major element `i` of a tensor so declared, as text:
 * `name[tensor_index(name_meta, i)]`. For f16 it is a `vload_half`, and bf16 is its 16 bits.
 */
tensor_status tensor_format_element(tensor_context *cx, tensor_t x, const char *name, char *text,
                                    size_t capacity, size_t *length);

/** Makes the handle stale. Recordings that launch the kernel keep it. Null is ignored. */
tensor_status tensor_release_kernel(tensor_context *cx, tensor_kernel kernel);

/** Initialises a ::tensor_arg for a tensor that is read. */
#define TENSOR_IN(x) {TENSOR_ARG_IN, (x), NULL, 0}

/** One for a tensor that is written whole. */
#define TENSOR_OUT(x) {TENSOR_ARG_OUT, (x), NULL, 0}

/** One for a tensor that is read and written. */
#define TENSOR_IN_OUT(x) {TENSOR_ARG_IN_OUT, (x), NULL, 0}

/** One for a tensor's metadata. */
#define TENSOR_METADATA(x) {TENSOR_ARG_METADATA, (x), NULL, 0}

/** One for a variable's value. */
#define TENSOR_SCALAR(v) {TENSOR_ARG_SCALAR, {0}, &(v), sizeof(v)}

/** One for local memory. */
#define TENSOR_LOCAL(bytes) {TENSOR_ARG_LOCAL, {0}, NULL, (bytes)}

/** @} */

/**
 * @defgroup tensor_counters Counters and the trace callback
 * @{
 */

/** What a context has done since it was made, and what it holds now. */
typedef struct tensor_counters {
  /** `sizeof(tensor_counters)`, or 0; the caller sets it. */
  uint32_t size;
  /** Copies from the host to a device. Where memory is shared there are none. */
  uint64_t uploads;
  /** The bytes in those. */
  uint64_t upload_bytes;
  /** Copies from a device to the host. From one device to another is one of each. */
  uint64_t downloads;
  /** The bytes in those. */
  uint64_t download_bytes;
  /** Commands run, on the host too. */
  uint64_t launches;
  /** Times that the host waited for a device, or mapped its memory. */
  uint64_t waits;
  /** Ops run or recorded on the host because the current device lacks them. */
  uint64_t fallbacks;
  /** Programs compiled from source. */
  uint64_t builds;
  /** Programs loaded from the cache. */
  uint64_t cache_loads;
  /** Buffers obtained from a driver; a recycled one does not count. */
  uint64_t allocations;
  /** Tensors alive now. */
  size_t tensors;
  /** Storages alive now. */
  size_t storages;
  /** Commands in recordings now. */
  size_t commands;
  /** Bytes of the pool in use now. */
  size_t pool_bytes;
  /**
   * A tensor_config::pool_bytes that suffices for the same calls, with the same threads and devices: the
   * furthest that the pool's blocks have reached, with the gaps between them.
   */
  size_t pool_peak_bytes;
  /** The largest block that the pool could give now. */
  size_t pool_largest_free_bytes;
} tensor_counters;

/** What a ::tensor_event reports: a constant from ::TENSOR_EVENT_UPLOAD on. Later versions may add kinds. */
typedef uint32_t tensor_event_kind;

/** An upload is about to be queued. */
#define TENSOR_EVENT_UPLOAD 1

/** A download is about to be queued. */
#define TENSOR_EVENT_DOWNLOAD 2

/** A command is about to be queued. */
#define TENSOR_EVENT_LAUNCH 3

/** A call failed. */
#define TENSOR_EVENT_ERROR 4

/**
 * tensor_record_end() is about to plan a command, which may build kernels, or has planned the last. Not on
 * bare metal.
 */
#define TENSOR_EVENT_PLAN 5

/** Something that happened. It is valid during the callback. */
typedef struct tensor_event {
  /** The library's `sizeof(tensor_event)`. */
  uint32_t size;
  /** What happened. */
  tensor_event_kind kind;
  /** For a transfer or a launch, the device's number. */
  uint32_t device;
  /** For an error, its status. */
  tensor_status status;
  /** For a transfer, its size. */
  size_t bytes;
  /** For a launch, the op's name, without a closing NUL. */
  const char *name;
  /** The bytes in `name`. */
  size_t name_length;
  /** For a launch, its name from tensor_set_layer(), without a closing NUL. */
  const char *layer;
  /** The bytes in `layer`; 0 if there is none. */
  size_t layer_length;
  /** For planning, the commands that are done: from 0 to `total`. */
  size_t done;
  /** For planning, the commands that a replay will run. */
  size_t total;
} tensor_event;

/** Fills `*counters`, which starts as `{0}` or with its `size` set. */
tensor_status tensor_get_counters(tensor_context *cx, tensor_counters *counters);

/**
 * Has `trace` called with `user` for every transfer, launch, error and step of planning, inside the call that
 * causes it. Null stops it.
 */
tensor_status tensor_set_trace(tensor_context *cx, void (*trace)(void *user, const tensor_event *event),
                               void *user);

/** @} */

/**
 * @defgroup tensor_profile Profiles
 *
 * A profile has one *span* for each transfer and launch. An OpenCL device times its own, which adds a few
 * microseconds to each. The times are those of queueing on a device that was opened later, on a backend
 * written in C, and on an OpenCL queue that you hold and that lacks `CL_QUEUE_PROFILING_ENABLE`.
 *
 * @code{.c}
 * tensor_profile_begin(cx, NULL);
 * tensor_replay(cx, step);
 * tensor_profile_end(cx, NULL);
 * tensor_save_trace(cx, "trace.json");   // open it in Perfetto
 * @endcode
 * @{
 */

/** How to take a profile. */
typedef struct tensor_profile_options {
  /** `sizeof(tensor_profile_options)`, or 0. */
  uint32_t size;
  /**
   * The most spans to keep, up to 1048576; the table and the trace count the rest. Each takes up to 48 bytes
   * of the pool. Default 16384, or 64 on bare metal. Layers take more as they are met; a span whose layer
   * finds no room has none.
   */
  uint32_t spans;
  /** Returns a rising count of nanoseconds. Default: the system's clock; bare metal must give one. */
  uint64_t (*clock_ns)(void *user);
  /** Yours, for the clock. */
  void *user;
} tensor_profile_options;

/** One transfer or launch of a profile. */
typedef struct tensor_span {
  /** `sizeof(tensor_span)`; the caller sets it. With 0, the fields from `layer` on are left alone. */
  uint32_t size;
  /** ::TENSOR_EVENT_UPLOAD, ::TENSOR_EVENT_DOWNLOAD or ::TENSOR_EVENT_LAUNCH. */
  tensor_event_kind kind;
  /** The device's number. */
  uint32_t device;
  /** The op's name, or "upload" or "download", without a closing NUL. It is never freed. */
  const char *name;
  /** The bytes in `name`. */
  size_t name_length;
  /** For a transfer, its size. */
  size_t bytes;
  /** When it began, since the profile did. */
  uint64_t start_ns;
  /** How long it took. */
  uint64_t duration_ns;
  /**
   * For a launch, its name from tensor_set_layer(), without a closing NUL. It is valid until the next call
   * that does not read the profile.
   */
  const char *layer;
  /** The bytes in `layer`; 0 if there is none. */
  size_t layer_length;
} tensor_span;

/**
 * Blocks until the devices are idle, drops any earlier profile, and begins a new one. `options` may be null.
 */
tensor_status tensor_profile_begin(tensor_context *cx, const tensor_profile_options *options);

/**
 * Blocks until the devices are idle, ends the profile, and sets `*spans`, unless it is null, to their number.
 * The calls below read it, and give ::TENSOR_ERROR_STATE before then. If there are layers, the table takes
 * memory from the pool.
 */
tensor_status tensor_profile_end(tensor_context *cx, size_t *spans);

/**
 * Fills `*span`, which starts as `{0}` or with its `size` set. Spans are in the order of queueing. Past the
 * last: ::TENSOR_ERROR_ARGUMENT.
 */
tensor_status tensor_profile_span(tensor_context *cx, size_t index, tensor_span *span);

/**
 * Writes a table, as text, with the count, the time and the share of each op of each layer on each device.
 */
tensor_status tensor_format_profile(tensor_context *cx, char *text, size_t capacity, size_t *length);

/**
 * Writes the Trace Event JSON that Perfetto opens, as text. Each device has a track for its launches, one for
 * uploads and one for downloads.
 */
tensor_status tensor_format_trace(tensor_context *cx, char *text, size_t capacity, size_t *length);

/**
 * Saves that JSON atomically, as tensor_save() does, and blocks meanwhile.
 *
 * Errors: ::TENSOR_ERROR_IO. On bare metal: ::TENSOR_ERROR_UNSUPPORTED.
 */
tensor_status tensor_save_trace(tensor_context *cx, const char *path);

/** Ends any profile, and gives its memory back to the pool. */
tensor_status tensor_release_profile(tensor_context *cx);

/** @} */

/**
 * @defgroup tensor_backend_commands Commands for your own backend
 *
 * What tensor_backend::supports and tensor_backend::run are told. A command has a *kind*, *operands*
 * and *steps*. Operand 0 is the destination, which is never empty; the kind's inputs follow, and then
 * tensors that steps load, broadcast to the destination's shape. For each element of the
 * destination, the steps are evaluated in order, and the last one's value is stored. A plain matmul
 * has the one step RESULT. Fused with a bias and a ReLU, it has RESULT, LOAD, APPLY `add` and APPLY `relu`.
 *
 * An APPLY step has the name of the elementwise function that computes it, without `tensor_`, and that
 * function's arguments in order. These are the exceptions:
 *
 * | function | its steps |
 * |---|---|
 * | tensor_remainder() | `mod` |
 * | tensor_greater(), tensor_greater_equal() | `less`, `less_equal`, with the arguments swapped |
 * | tensor_bit_not() | `bit_xor` with a constant |
 * | tensor_clamp() | `maximum`, then `minimum` |
 * | tensor_pow() with some scalar exponents, on a hosted system | `mul` and `div`; or `sqrt` or `rsqrt`, `abs`, `equal` and `where`; `pow` if you refuse those |
 * | tensor_quantize(), tensor_dequantize(), tensor_arange() | casts, `add`, `sub`, `mul`, `div` and `round` |
 * | tensor_quantize_half_away() | those of tensor_quantize(), with `round_half_away` for `round` |
 * | an 8-bit result of a quantized op | `requantize` or `requantize_once`; or a cast, `rounded_product` and a cast. Then `clamp`, and `add` of the zero point |
 * | tensor_quantized_softmax() | among others, `fixed_exp` and `share` |
 * | tensor_uniform(), tensor_normal() | among others, `philox` and `box_muller` |
 * | tensor_nv12_to_rgb() and the other camera formats | `pack_yuv` and `yuv_to_rgb` |
 *
 * `rounded_product` is `round(a * b)`, and `clamp` takes a value and its bounds. `requantize_once` is `requantize` with
 * one rounding, of halves away from zero.
 * The names in the last three rows are internal, and later versions may add names. Accept only those that you know.
 *
 * These functions take no context, so callbacks may call them. Ops of other kinds are not offered;
 * see tensor_set_fallback().
 * @{
 */

/** One checked unit of work. */
typedef struct tensor_command tensor_command;

/** What a command computes: a constant from ::TENSOR_COMMAND_MAP on. Later versions may add kinds. */
typedef uint32_t tensor_command_kind;

/**
 * No inputs: the steps alone. Elementwise ops, casts, copies and fills. A loaded operand may be the
 * destination's very view.
 */
#define TENSOR_COMMAND_MAP 1

/**
 * Inputs `[..., M, K]` and `[..., K, N]`, with the batch axes broadcast already; the destination is
 * `[..., M, N]`. `K` may be 0.
 */
#define TENSOR_COMMAND_MATMUL 2

/**
 * Inputs `[N, C, H, W]` and `[O, C / groups, KH, KW]`; the destination is `[N, O, H', W']`. A bias is in the
 * steps. Both inputs are floats, or both are integers.
 */
#define TENSOR_COMMAND_CONV2D 3

/** Input `[N, C, H, W]`; the destination is `[N, C, H', W']`. */
#define TENSOR_COMMAND_MAX_POOL 4

/**
 * Likewise. A mean of i8 or u8 is rounded, with halves away from zero. On bare metal, one that counts its
 * padding is not offered if `ceil_mode` makes a window overhang; when hosted, it comes in parts that do not.
 */
#define TENSOR_COMMAND_AVERAGE_POOL 5

/**
 * A matmul whose inputs are each i8 or u8, and are taken less the zero points of tensor_command_levels().
 * Sums are i32.
 */
#define TENSOR_COMMAND_QUANTIZED_MATMUL 6

/** Likewise a convolution, whose padding adds nothing. */
#define TENSOR_COMMAND_QUANTIZED_CONV2D 7

/**
 * Two inputs of the destination's shape, both i8 or both u8; either may be its very view. The result is the
 * i32 sum of their terms, each `requantize((x - zero_point) << 20, multiplier, shift)` with the numbers of
 * tensor_command_levels().
 */
#define TENSOR_COMMAND_QUANTIZED_ADD 8

/** Likewise the first term less the second. */
#define TENSOR_COMMAND_QUANTIZED_SUB 9

/** Likewise the product of the inputs less their zero points. */
#define TENSOR_COMMAND_QUANTIZED_MUL 10

/**
 * A command's kind and parameters. Each pair is `{vertical, horizontal}`, and 0 for a kind without a window.
 */
typedef struct tensor_command_info {
  /** `sizeof(tensor_command_info)`, or 0; the caller sets it. */
  uint32_t size;
  /** What it computes. */
  tensor_command_kind kind;
  /** How many operands it has, the destination included. */
  uint32_t operands;
  /** How many steps it has; at least 1. */
  uint32_t steps;
  /** The taps of the window. */
  uint32_t window[2];
  /** The distance between windows. */
  uint32_t stride[2];
  /** The distance between taps. */
  uint32_t dilation[2];
  /** The padding above and to the left; the destination's shape implies the rest. */
  uint32_t padding[2];
  /** A convolution's groups. */
  uint32_t groups;
  /** Whether an average counts the padding as zeros. */
  bool count_padding;
} tensor_command_info;

/** The numbers of a quantized command's two inputs; 0 where its kind has none. */
typedef struct tensor_input_levels {
  /** `sizeof(tensor_input_levels)`, or 0; the caller sets it. */
  uint32_t size;
  /** What each input is taken less. */
  int32_t zero_points[2];
  /** The factors of a sum's or a difference's terms. */
  int32_t multipliers[2];
  /** With those. */
  int32_t shifts[2];
} tensor_input_levels;

/** Where an operand's elements lie in its buffer. Strides may be negative or 0. */
typedef struct tensor_operand {
  /** `sizeof(tensor_operand)`, or 0; the caller sets it. */
  uint32_t size;
  /** The element type. */
  tensor_dtype dtype;
  /** The size of each axis. */
  tensor_dims shape;
  /** The distance along each axis, in elements. */
  tensor_dims strides;
  /** Where element `[0, 0, ...]` lies. */
  size_t offset_bytes;
  /** Whether the elements lie packed in row-major order. */
  bool contiguous;
} tensor_operand;

/** How a step gets its value: a constant from ::TENSOR_STEP_RESULT on. Later versions may add kinds. */
typedef uint32_t tensor_step_kind;

/** What the command's kind computed for this element. */
#define TENSOR_STEP_RESULT 1

/** The element of operand `args[0]`. */
#define TENSOR_STEP_LOAD 2

/** `bits`, as an f32 for the float types, and else as an i32 or u32. */
#define TENSOR_STEP_CONSTANT 3

/** Step `args[0]`, converted as by tensor_cast(). */
#define TENSOR_STEP_CAST 4

/** The op `name` on the steps `args`. */
#define TENSOR_STEP_APPLY 5

/** `offset_bytes` plus the sum of index times stride of operand `args[0]`, which has no buffer. */
#define TENSOR_STEP_POSITION 6

/** One value for each element. It is rounded or wrapped to its type before a later step uses it. */
typedef struct tensor_step {
  /** `sizeof(tensor_step)`, or 0; the caller sets it. */
  uint32_t size;
  /** How it gets its value. */
  tensor_step_kind kind;
  /** The value's type. */
  tensor_dtype dtype;
  /** An operand or earlier steps; an op with fewer than three repeats its last. */
  uint32_t args[3];
  /** A constant's value. */
  uint32_t bits;
  /** The op of an APPLY step, such as `add`, `relu`, or `mod` for tensor_remainder(); else empty. */
  char name[20];
} tensor_step;

/** Fills `*info`, which starts as `{0}` or with its `size` set. */
tensor_status tensor_command_describe(const tensor_command *command, tensor_command_info *info);

/** Fills `*levels` in the same way. */
tensor_status tensor_command_levels(const tensor_command *command, tensor_input_levels *levels);

/** Fills `*operand` in the same way. Past the last: ::TENSOR_ERROR_ARGUMENT. */
tensor_status tensor_command_operand(const tensor_command *command, uint32_t index, tensor_operand *operand);

/** Fills `*step` in the same way. Past the last: ::TENSOR_ERROR_ARGUMENT. */
tensor_status tensor_command_step(const tensor_command *command, uint32_t index, tensor_step *step);

/** @} */

/**
 * @defgroup tensor_backend Your own backend
 *
 * A table of callbacks makes an accelerator or a DMA engine a device, with handles, views,
 * coherence and recordings as on any other. Four callbacks are required. The library has checked
 * every offset and size before it calls one, and never passes an empty range.
 *
 * Callbacks run inside the call that needs them, and must not use the context. Those that return a
 * status give 0 on success; ::TENSOR_ERROR_MEMORY if they ran out of memory and wrote nothing;
 * ::TENSOR_ERROR_LOST if the device is gone for good and touches no host memory any more; and any
 * other value for a passing fault, after which the bytes that they were to write count as unwritten.
 * After `wait` fails three times in a row, the library may release the memory of the queued work, so stop that work first.
 * @{
 */

/**
 * The callbacks of a device. A *buffer* is any value but null that names device memory; the library never
 * follows it.
 */
typedef struct tensor_backend {
  /** `sizeof(tensor_backend)`, or 0. */
  uint32_t size;
  /** For messages; ASCII. It stays valid until tensor_destroy(). */
  const char *name;
  /** The first argument of every callback. */
  void *user;
  /**
   * Required: returns a buffer with any contents, or null if memory is short. If the device runs commands,
   * align it to 16 bytes.
   */
  void *(*allocate)(void *user, size_t size_bytes);
  /**
   * Required: takes back a buffer from `allocate` or `share`. The library has waited for the queued work,
   * unless `wait` has failed three times in a row.
   */
  void (*free)(void *user, void *buffer);
  /**
   * Required: copies from the host into a buffer. Either side may have any alignment, and `from` may be in
   * flash.
   */
  tensor_status (*upload)(void *user, void *buffer, size_t offset_bytes, const void *from, size_t size_bytes);
  /** Required: copies from a buffer to the host. Either side may have any alignment. */
  tensor_status (*download)(void *user, void *buffer, size_t offset_bytes, void *to, size_t size_bytes);
  /**
   * With this, `upload`, `download` and `run` may queue their work and return; it must happen in that order.
   * Those that succeed are counted, from 1. Returns 0 once the first `count` are done (waiting for all will
   * do), or ::TENSOR_ERROR_TIMEOUT after `timeout_ns`, which is 0 for a poll and may be ::TENSOR_FOREVER.
   * Host memory in a queued transfer stays valid and untouched until then.
   */
  tensor_status (*wait)(void *user, uint64_t count, uint64_t timeout_ns);
  /**
   * With this, the host uses the device's buffers in place of copies. Invalidates the host's cache over the
   * buffer, and returns its address, aligned to 8 bytes. The library has waited for the queued work.
   */
  void *(*map)(void *user, void *buffer, size_t size_bytes);
  /** Undoes `map` before the device uses the buffer again: cleans the host's cache over it. */
  void (*unmap)(void *user, void *buffer, size_t size_bytes);
  /**
   * Needs `map`: returns a buffer that *is* this host memory, such as weights in flash, after cleaning the
   * cache over it; or null, to have it copied. `map` must return `memory` for that buffer.
   */
  void *(*share)(void *user, void *memory, size_t size_bytes, bool writable);
  /**
   * Needs `run`: says whether the device can run a command, and gives the same answer each time. A recording
   * also offers commands fused, or with other strides and offsets, and on a no keeps those that were
   * accepted. Refuse every kind and step that you do not know.
   */
  bool (*supports)(void *user, const tensor_command *command);
  /**
   * Needs `supports`: runs a command that it accepted, with one buffer for each operand. The command and the
   * array last only for this call, so copy what queued work needs.
   */
  tensor_status (*run)(void *user, const tensor_command *command, void *const *buffers);
} tensor_backend;

/**
 * Opens a device on a copy of the table. It stays open until tensor_destroy(), which frees all its buffers.
 *
 * Errors: ::TENSOR_ERROR_ARGUMENT if a callback lacks one that it needs, or a required one is null.
 */
tensor_device tensor_backend_open(tensor_context *cx, const tensor_backend *backend);

/**
 * Tests a device's backend: allocation, transfers at odd offsets, their order, waiting and shared memory.
 * Then it offers a sample of each kind of command, in several types and views, alone and fused, and compares
 * those that the device runs with the host's results. `*commands`, unless it is null, gets the number of
 * unfused ones that it accepted, of 128. The layers of 8-bit levels follow, uncounted, and must give the
 * host's bits. Blocks.
 *
 * It needs 4 KiB free on the device, 12 KiB in the pool (96 KiB when hosted), and room for 12 tensors and 4
 * commands.
 *
 * Errors: ::TENSOR_ERROR_DEVICE with a message that names the first fault.
 */
tensor_status tensor_backend_test(tensor_context *cx, tensor_device device, size_t *commands);

/** @} */

/**
 * @defgroup tensor_parallel Your own threads
 *
 * The host's ops split their work into tasks, and hand them to a parallel-for. A hosted context
 * has one of its own; an RTOS or a program's thread pool can take its place.
 * @{
 */

/**
 * One piece of an op. It needs no more stack than any call of the library, and when hosted computes in the
 * default floating-point mode, whatever its thread's.
 */
typedef void (*tensor_task)(const void *job, size_t index, uint32_t worker);

/**
 * Calls `task(job, index, worker)` once for every `index` below `tasks`, in any order, and returns when all
 * are done and their writes are visible. `worker` is below the number of workers, and no two calls that run
 * at once have the same.
 */
typedef void (*tensor_parallel_for)(void *user, size_t tasks, tensor_task task, const void *job);

/**
 * Spreads the host's ops over `parallel_for`, which runs up to `workers` tasks at once (1 to 1024), each with
 * its own scratch memory in the pool. Null keeps all work in the calling thread.
 *
 * Errors: ::TENSOR_ERROR_STATE while there are recordings, since they are planned for their workers.
 */
tensor_status tensor_set_parallel(tensor_context *cx, uint32_t workers, tensor_parallel_for parallel_for,
                                  void *user);

/** @} */

/**
 * @defgroup tensor_port Port hooks
 *
 * Firmware defines these functions, which are all that a bare-metal archive leaves undefined.
 * A hosted library uses none of them.
 *
 * An interrupt handler may call the functions that take no context, and any function on a context
 * of its own. On a context that the interrupted code is in, it gets ::TENSOR_ERROR_BUSY.
 * @{
 */

/**
 * Reports a bug in the library, or a defmt frame that begins inside another; no input is known to
 * reach it. It should not return: reset or halt.
 */
void tensor_port_panic(void);

/**
 * With defmt only: a frame begins. If threads or interrupts use other contexts, lock them out here.
 * The three log hooks must not call the library: a frame inside a frame ends in tensor_port_panic().
 */
void tensor_port_log_begin(void);

/** With defmt only: the next bytes of the frame, for a UART, RTT or any other sink. */
void tensor_port_log_write(const uint8_t *bytes, size_t size_bytes);

/** With defmt only: the frame is whole. Undo tensor_port_log_begin(). */
void tensor_port_log_end(void);

/** @} */

#ifdef __cplusplus
}
#endif

#endif

/* Finding the library, choosing a device, and sharing the caller's own objects. */
#include "common.h"

#include <unistd.h>

static void check_name(tensor_context *cx, tensor_device device, const char *name) {
    tensor_opencl_properties properties = {0};
    MUST(tensor_opencl_get_properties(cx, device, &properties));
    CHECK_THAT(!strcmp(properties.name, name), "the device is %s, not %s", properties.name, name);
}

TEST(child_opens_by_a_usual_name) {
    strict_configure("mali");
    tensor_context *cx = new_context();
    check_name(cx, tensor_opencl_open(cx, NULL), "mali");
    close_strict(cx);
}

TEST(child_finds_no_library) {
    tensor_context *cx = new_context();
    REFUSED(tensor_opencl_open(cx, NULL), TENSOR_ERROR_NO_LIBRARY,
            "libOpenCL.so, libGLES_mali.so, libmali.so, libPVROCL.so (./libOpenCL.so.1: file too short)");
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, ramp(cx, 5, 0), tensor_float(1)), 5, 1, 1));
}

/* The system's loader is there too, but has no .icd file, as on i.MX. */
TEST(each_usual_library_name_opens) {
    const char *names[] = {"libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so", "libPVROCL.so"};
    CHECK(!chdir(scratch_folder()));
    setenv("LD_LIBRARY_PATH", ".", 1), setenv("OCL_ICD_VENDORS", ".", 1);
    unsetenv("OPENCL_DYLIB_PATH"), unsetenv("TENSOR_DEVICE");
    FOR(k, COUNT(names)) {
        CHECK(!symlink(STRICT_LIBRARY, names[k]));
        CHECK_THAT(run_test("child_opens_by_a_usual_name"), "%s did not open", names[k]);
        CHECK(!unlink(names[k]));
    }
    FOR(k, COUNT(names)) CHECK(!fclose(fopen(names[k], "w")));
    CHECK(run_test("child_finds_no_library"));
    setenv("OPENCL_DYLIB_PATH", STRICT_LIBRARY, 1);
    CHECK(run_test("child_opens_by_a_usual_name"));
}

TEST(child_is_told_of_the_manifest) {
    tensor_context *cx = new_context();
    REFUSED(tensor_opencl_open(cx, NULL), TENSOR_ERROR_NO_LIBRARY, "<uses-native-library>");
}

TEST(androids_drivers_open_by_name_through_a_wrapper_and_in_the_vendors_namespace) {
    const char *hidden[][2] = {
        {"libOpenCL.so", STRICT_LIBRARY},
        {"libOpenCL-pixel.so", ANDROID_MOCKS "/pixel.so"},
        {"libOpenCL-car.so", ANDROID_MOCKS "/pixel.so"},
        {"/vendor/lib64/libOpenCL.so", STRICT_LIBRARY},
        {"/vendor/lib64/egl/libGLES_mali.so", STRICT_LIBRARY},
        {"/system/vendor/lib64/libPVROCL.so", STRICT_LIBRARY},
    };
    CHECK(!chdir(scratch_folder()) && !symlink(ANDROID_MOCKS "/vndksupport.so", "libvndksupport.so"));
    /* These hide the system's own loader. */
    CHECK(!fclose(fopen("libOpenCL.so.1", "w")) && !fclose(fopen("libOpenCL.so", "w")));
    setenv("LD_LIBRARY_PATH", ".", 1), unsetenv("OPENCL_DYLIB_PATH"), unsetenv("TENSOR_DEVICE");
    FOR(k, COUNT(hidden)) {
        setenv("SPHAL_NAME", hidden[k][0], 1), setenv("SPHAL_FILE", hidden[k][1], 1);
        CHECK_THAT(run_test("child_opens_by_a_usual_name"), "%s did not open", hidden[k][0]);
    }
    setenv("SPHAL_NAME", "", 1);
    CHECK(run_test("child_is_told_of_the_manifest"));
    CHECK(!symlink(ANDROID_MOCKS "/pixel.so", "libOpenCL-pixel.so"));
    CHECK(run_test("child_opens_by_a_usual_name"));
}

/* The system's loader passes over such a driver in silence. */
TEST(a_registered_driver_that_does_not_load_is_named_with_the_cause) {
    CHECK(!chdir(scratch_folder()));
    FILE *entry = fopen("vendor.icd", "w");
    CHECK(entry && fputs("./libvendor.so\n", entry) >= 0 && !fclose(entry) && !fclose(fopen("libvendor.so", "w")));
    setenv("OCL_ICD_VENDORS", ".", 1), unsetenv("OCL_ICD_FILENAMES"), unsetenv("OPENCL_DYLIB_PATH");
    tensor_context *cx = new_context();
    REFUSED(tensor_opencl_open(cx, NULL), TENSOR_ERROR_NO_PLATFORM, "./libvendor.so: file too short");
}

TEST(what_is_missing_gets_its_own_error) {
    tensor_context *cx = new_context();
    REFUSED(open_strict(cx, (tensor_opencl_options){.library = "/no/such.so"}), TENSOR_ERROR_NO_LIBRARY,
            "/no/such.so");
    REFUSED(open_strict(cx, (tensor_opencl_options){.library = "libm.so.6"}), TENSOR_ERROR_NO_LIBRARY,
            "clGetPlatformIDs");
    setenv("OPENCL_DYLIB_PATH", "/no/other.so", 1);
    REFUSED(tensor_opencl_open(cx, NULL), TENSOR_ERROR_NO_LIBRARY, "/no/other.so");
    strict_configure("mali,platforms=0");
    REFUSED(open_strict(cx, (tensor_opencl_options){0}), TENSOR_ERROR_NO_PLATFORM, "no OpenCL platform");
    strict_configure("mali,platforms=3,devices=0");
    REFUSED(open_strict(cx, (tensor_opencl_options){0}), TENSOR_ERROR_NO_DEVICE, "3 platform");
    strict_configure("mali");
    REFUSED(open_strict(cx, (tensor_opencl_options){.device = "adreno"}), TENSOR_ERROR_NO_DEVICE,
            "'adreno'; there is mali");
    REFUSED(tensor_opencl_get_handles(cx, tensor_host(cx), &(tensor_opencl_handles){0}),
            TENSOR_ERROR_ARGUMENT, "not an OpenCL");
    close_strict(cx);
}

TEST(a_gpu_is_preferred_and_any_device_can_be_named) {
    strict_configure("mali,platforms=3");
    tensor_context *cx = new_context();
    tensor_opencl_options options = {.library = STRICT_LIBRARY};
    tensor_opencl_properties properties = {0};
    MUST(tensor_opencl_describe(cx, &options, 0, &properties));
    CHECK(properties.kind == TENSOR_OPENCL_GPU && properties.max_work_group == 384 &&
          properties.unified_memory);
    MUST(tensor_opencl_describe(cx, &options, 1, &properties));
    CHECK_EQ(properties.kind, TENSOR_OPENCL_CPU);
    REFUSED(tensor_opencl_describe(cx, &options, 2, &properties), TENSOR_ERROR_NO_DEVICE, "the last is 1");
    const char *choices[][2] = {
        {"", "mali"}, {"cpu", "a strict CPU"}, {"1", "a strict CPU"}, {"MAL", "mali"}};
    FOR(k, COUNT(choices))
        check_name(cx, open_strict(cx, (tensor_opencl_options){.device = choices[k][0]}), choices[k][1]);
    setenv("TENSOR_DEVICE", "strict cpu", 1);
    check_name(cx, tensor_opencl_open(cx, &options), "a strict CPU");
    close_strict(cx);
}

static cl_context own_context(cl_device_id *device) {
    cl_platform_id platform;
    CHECK(!clGetPlatformIDs(1, &platform, NULL) &&
          !clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, device, NULL));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    return clCreateContext(properties, 1, device, NULL, NULL, NULL);
}

static tensor_t wrap_floats(tensor_context *cx, cl_mem buffer, size_t count) {
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(count)};
    return tensor_wrap_native(cx, tensor_current_device(cx), buffer, count * sizeof(float), &layout, NULL);
}

TEST(adopted_objects_are_used_in_order_and_left_as_found) {
    strict_configure("mali");
    cl_device_id device;
    cl_context context = own_context(&device), other = own_context(&device);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_command_queue unordered =
        clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    float values[4] = {1, 2, 3, 4};
    cl_mem frame = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
    cl_mem fixed = clCreateBuffer(context, CL_MEM_READ_ONLY, sizeof values, NULL, NULL);
    cl_mem foreign = clCreateBuffer(other, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);

    tensor_context *cx = new_context();
    REFUSED(open_strict(cx, (tensor_opencl_options){.queue = unordered}), TENSOR_ERROR_ARGUMENT,
            "out of order");
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.queue = queue})));
    tensor_opencl_handles handles = {0};
    MUST(tensor_opencl_get_handles(cx, tensor_current_device(cx), &handles));
    CHECK(handles.queue == queue && handles.context == context && handles.device == device);
    REFUSED(wrap_floats(cx, foreign, 4), TENSOR_ERROR_ARGUMENT, "cl_context");
    REFUSED(wrap_floats(cx, frame, 5), TENSOR_ERROR_SHAPE, "16 bytes, not 20");
    CHECK(!clEnqueueWriteBuffer(queue, frame, CL_FALSE, 0, sizeof values, values, 0, NULL, NULL));
    tensor_t x = wrap_floats(cx, frame, 4);
    REFUSED(tensor_add(cx, wrap_floats(cx, fixed, 4), x, x), TENSOR_ERROR_READ_ONLY, "read-only");
    MUST(read_ramp(cx, tensor_add(cx, x, x, x), 4, 2, 2));

    /* A replay looks at the buffers that are bound now, before its first launch. */
    tensor_t count = ramp(cx, 4, 0), target = wrap_floats(cx, frame, 4);
    MUST(tensor_record_begin(cx));
    tensor_copy(cx, target, tensor_add(cx, count, count, tensor_int(1)));
    tensor_recording step = tensor_record_end(cx, NULL, 0);
    MUST(tensor_rebind_native(cx, target, fixed));
    REFUSED(tensor_replay(cx, step), TENSOR_ERROR_READ_ONLY, "read-only");
    MUST(read_ramp(cx, count, 4, 0, 1));

    /* A fence covers the caller's own work too. */
    CHECK(!clEnqueueReadBuffer(queue, frame, CL_FALSE, 0, sizeof values, values, 0, NULL, NULL));
    MUST(tensor_finish(cx));
    CHECK_EQ(values[3], 8);
    CHECK_EQ(tensor_destroy(cx), TENSOR_OK);

    /* The driver aborts if one of these is gone, and counts any that stays. */
    clReleaseMemObject(frame), clReleaseMemObject(fixed), clReleaseMemObject(foreign);
    clReleaseCommandQueue(queue), clReleaseCommandQueue(unordered);
    clReleaseContext(context), clReleaseContext(other);
    CHECK_EQ(strict_count().objects, 0);
}

static tensor_context *global_context;

static void destroy_global_context(void) {
    if (tensor_destroy(global_context) != TENSOR_OK) _exit(1);
}

/* As a C++ global is, this context is destroyed after the driver's own globals. */
TEST(a_global_destructor_may_destroy_a_context) {
    atexit(destroy_global_context);
    tensor_context *cx = global_context = strict_context("discrete");
    tensor_t x = ramp(cx, 757, 0);
    CHECK(tensor_add(cx, x, x, x).id);
}

TEST(leaving_main_with_live_handles_exits_cleanly) {
    tensor_context *cx = new_context();
    MUST(tensor_use(cx,
                    tensor_opencl_open(cx, &(tensor_opencl_options){.device = "pocl", .cache_folder = ""})));
    tensor_t x = ramp(cx, 757, 0);
    MUST(read_ramp(cx, tensor_add(cx, x, x, x), 757, 0, 2));
    FOR(k, 1000) CHECK(tensor_add(cx, x, x, x).id);
}

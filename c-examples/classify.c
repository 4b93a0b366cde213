/* ResNet-18 on a photo, with every step after decoding on the device.
 *
 * The network is recorded once. Ending the recording folds each batch norm's constants, fuses it and
 * the residual and ReLU into the convolution before, and packs the activations into one arena; a
 * frame is then one upload, one replay and one download. Errors chain through null handles, so the
 * whole network needs one check. */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <tensor.h>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#include <stb/stb_image.h>

enum { SIDE = 224, CLASSES = 1000 };

static tensor_context *cx;
static tensor_file weights;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "classify: %s%s%s\n", what, *why ? ": " : "", why);
    exit(1);
}

static void check(bool failed) {
    if (failed) fail(TENSOR_ERROR_TEXT(cx), "");
}

/* ---- The network ---- */

/* The weight `layer.field` as f32. The file may hold f16 or bf16: the cast is done only once. */
static tensor_t weight(const char *layer, const char *field, tensor_dims shape) {
    char name[96];
    snprintf(name, sizeof name, "%s.%s", layer, field);
    return tensor_cast(cx, TENSOR_NEW, tensor_load_shaped(cx, weights, name, shape), TENSOR_F32);
}

/* A square convolution to `channels`, then its batch norm. */
static tensor_t conv_norm(tensor_t x, const char *block, const char *conv, const char *norm, int channels,
                          int size, unsigned stride) {
    char layer[64];
    snprintf(layer, sizeof layer, "%s%s", block, conv);
    tensor_t kernel = weight(layer, "weight", TENSOR_DIMS(channels, tensor_shape(cx, x).at[1], size, size));
    tensor_conv2d_options window = {.stride = {stride, stride}, .padding = {size / 2, size / 2}};
    x = tensor_conv2d(cx, TENSOR_NEW, x, kernel, TENSOR_NONE, &window);

    snprintf(layer, sizeof layer, "%s%s", block, norm);
    tensor_dims each = TENSOR_DIMS(channels);
    tensor_t mean = weight(layer, "running_mean", each), variance = weight(layer, "running_var", each);
    tensor_t scale = weight(layer, "weight", each), bias = weight(layer, "bias", each);
    return tensor_batch_norm(cx, TENSOR_NEW, x, mean, variance, scale, bias, 1e-5f);
}

static tensor_t residual_block(tensor_t x, const char *block, int channels, unsigned stride) {
    tensor_t y = tensor_relu(cx, TENSOR_NEW, conv_norm(x, block, "conv1", "bn1", channels, 3, stride));
    y = conv_norm(y, block, "conv2", "bn2", channels, 3, 1);
    if (stride > 1) x = conv_norm(x, block, "downsample.0", "downsample.1", channels, 1, stride);
    return tensor_relu(cx, TENSOR_NEW, tensor_add(cx, TENSOR_NEW, y, x));
}

/* From [1,3,224,224] to the logits, [1,1000]. */
static tensor_t resnet18(tensor_t x) {
    x = tensor_relu(cx, TENSOR_NEW, conv_norm(x, "", "conv1", "bn1", 64, 7, 2));
    x = tensor_max_pool2d(cx, TENSOR_NEW, x, 3, 3,
                          &(tensor_pool2d_options){.stride = {2, 2}, .padding = {1, 1}});
    for (int stage = 0; stage < 4; stage++) {
        for (int at = 0; at < 2; at++) {
            char block[32];
            snprintf(block, sizeof block, "layer%d.%d.", stage + 1, at);
            x = residual_block(x, block, 64 << stage, stage > 0 && at == 0 ? 2 : 1);
        }
    }
    x = tensor_mean(cx, TENSOR_NEW, x, TENSOR_AXES(2, 3));
    tensor_t fc = weight("fc", "weight", TENSOR_DIMS(CLASSES, 512));
    x = tensor_matmul(cx, TENSOR_NEW, x, tensor_transpose(cx, fc, 0, 1));
    return tensor_add(cx, TENSOR_NEW, x, weight("fc", "bias", TENSOR_DIMS(CLASSES)));
}

/* The middle 224 of an axis. Of an odd margin, the smaller half comes first. */
static tensor_t centre(tensor_t x, int axis) {
    ptrdiff_t start = (tensor_shape(cx, x).at[axis] - SIDE) / 2;
    return tensor_slice(cx, x, axis, start, start + SIDE, 1);
}

/* The pixels as upright planes, by an Exif orientation from 1 to 8. These are views: nothing moves. */
static tensor_t upright(tensor_t pixels, int orientation) {
    tensor_t x = tensor_permute(cx, pixels, orientation > 4 ? TENSOR_AXES(2, 1, 0) : TENSOR_AXES(2, 0, 1));
    if (orientation % 4 >= 2) x = tensor_flip(cx, x, 2);
    return (orientation - 1) % 4 >= 2 ? tensor_flip(cx, x, 1) : x;
}

/* From [3,height,width] bytes to the network's input. */
static tensor_t prepare(tensor_t x) {
    static const float mean[] = {0.485f, 0.456f, 0.406f}, deviation[] = {0.229f, 0.224f, 0.225f};
    size_t height = tensor_shape(cx, x).at[1], width = tensor_shape(cx, x).at[2];
    size_t shorter = height < width ? height : width;
    check(shorter == 0);
    x = tensor_cast(cx, TENSOR_NEW, x, TENSOR_F32);
    x = tensor_resize2d(cx, TENSOR_NEW, x, height * SIDE / shorter, width * SIDE / shorter, TENSOR_BILINEAR);
    x = tensor_div(cx, TENSOR_NEW, centre(centre(x, 1), 2), tensor_float(255));
    x = tensor_sub(cx, TENSOR_NEW, x, tensor_from(cx, TENSOR_F32, TENSOR_DIMS(3, 1, 1), mean, sizeof mean));
    x = tensor_div(cx, TENSOR_NEW, x,
                   tensor_from(cx, TENSOR_F32, TENSOR_DIMS(3, 1, 1), deviation, sizeof deviation));
    return tensor_unsqueeze(cx, x, 0);
}

/* ---- The program ---- */

static const char usage[] =
    "usage: classify [--device auto|host|opencl] [--top N] [--repeat N] [--labels FILE]\n"
    "                [--tune SECONDS] [--pool BYTES] [--profile] WEIGHTS.safetensors IMAGE\n";

static struct {
    const char *device, *labels, *files[2];
    long long top, repeat, tune, pool;
    bool profile;
} options = {.device = "auto", .top = 5};

static long long number(const char *option, const char *text, long long most) {
    char *end, range[64];
    long long value = strtoll(text, &end, 10);
    snprintf(range, sizeof range, "it takes a whole number from 1 to %lld", most);
    if (*end || value < 1 || value > most) fail(option, range);
    return value;
}

static void parse(char **arg) {
    int files = 0;
    for (; *arg; arg++) {
        const char *option = *arg;
        if (!strcmp(option, "--help")) exit(fputs(usage, stdout) < 0);
        else if (!strcmp(option, "--profile")) options.profile = true;
        else if (strncmp(option, "--", 2) && files < 2) options.files[files++] = option;
        else if (!*++arg) files = 3, arg--;
        else if (!strcmp(option, "--device")) options.device = *arg;
        else if (!strcmp(option, "--labels")) options.labels = *arg;
        else if (!strcmp(option, "--top")) options.top = number(option, *arg, CLASSES);
        else if (!strcmp(option, "--repeat")) options.repeat = number(option, *arg, 10000000);
        else if (!strcmp(option, "--tune")) options.tune = number(option, *arg, 86400);
        else if (!strcmp(option, "--pool")) options.pool = number(option, *arg, PTRDIFF_MAX);
        else files = 3;
    }
    if (files != 2) fputs(usage, stderr), exit(2);
}

static void choose_device(void) {
    bool wanted = !strcmp(options.device, "opencl");
    if (wanted || !strcmp(options.device, "auto")) {
        tensor_device best = tensor_opencl_open(cx, NULL);
        if (best.id || wanted) check(tensor_use(cx, best));
        else fprintf(stderr, "no OpenCL (%s)\n", TENSOR_ERROR_TEXT(cx));
    } else if (strcmp(options.device, "host")) {
        fail("--device", "it takes auto, host or opencl");
    }
    char name[256];
    check(tensor_device_name(cx, tensor_current_device(cx), name, sizeof name, &(size_t){0}));
    fprintf(stderr, "device: %s\n", name);
}

/* One label a line, with any line ending and with or without a byte-order mark. */
static void read_labels(char *labels[CLASSES]) {
    FILE *file = fopen(options.labels, "r");
    if (!file) fail(options.labels, "it cannot be opened");
    int count = 0;
    for (char *line; line = NULL, getline(&line, &(size_t){0}, file) >= 0 || (free(line), 0);) {
        line[strcspn(line, "\r\n")] = 0;
        if (count == 0 && !strncmp(line, "\xef\xbb\xbf", 3)) memmove(line, line + 3, strlen(line) - 2);
        if (count < CLASSES) labels[count++] = line;
        else count += *line != 0, free(line);
    }
    fclose(file);
    if (count != CLASSES) fail(options.labels, "it must have 1000 lines of UTF-8, one label each");
}

/* Phones save a photo as the sensor lay, with an Exif tag that stb_image ignores. 1 is upright.
 * gexiv2 is loaded here and not linked, so that the program builds and cross-builds with libtensor's flags alone. */
static int read_orientation(const char *path) {
    void *gexiv2 = dlopen("libgexiv2.so.2", RTLD_LAZY);
    if (!gexiv2) return fprintf(stderr, "the photo is taken to be upright (%s)\n", dlerror()), 1;
    void *(*new_metadata)(void);
    int (*open_path)(void *metadata, const char *path, void *error), (*get_orientation)(void *metadata);
    *(void **)&new_metadata = dlsym(gexiv2, "gexiv2_metadata_new");
    *(void **)&open_path = dlsym(gexiv2, "gexiv2_metadata_open_path");
    *(void **)&get_orientation = dlsym(gexiv2, "gexiv2_metadata_get_orientation");
    if (!new_metadata || !open_path || !get_orientation)
        return fprintf(stderr, "the photo is taken to be upright (libgexiv2.so.2 lacks a function)\n"), 1;
    static void *metadata; /* It lasts until the program ends. */
    metadata = new_metadata();
    int orientation = open_path(metadata, path, NULL) ? get_orientation(metadata) : 0;
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

static bool show_progress(void *unused, size_t done, size_t total) {
    (void)unused;
    fprintf(stderr, "\rtuning %zu/%zu%s", done, total, done == total ? "\n" : "");
    return true;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    static char *labels[CLASSES], table[1 << 14];
    parse(argv + (argc > 0));
    if (options.labels) read_labels(labels);
    int width, height;
    unsigned char *image = stbi_load(options.files[1], &width, &height, NULL, 3);
    if (!image && strstr(stbi_failure_reason(), "fopen")) fail(options.files[1], "it cannot be opened");
    if (!image) fail(options.files[1], "it is not a whole PNG or JPEG");
    if (width / 64 > height || height / 64 > width)
        fail(options.files[1], "one side is over 64 times the other");

    if (tensor_init(&(tensor_config){.pool_bytes = options.pool}, &cx)) fail("no memory for a context", "");
    choose_device();
    weights = tensor_file_open(cx, options.files[0]);
    check(!weights.id);

    /* The logits and the probabilities are two rows of one tensor, so one download brings both. */
    tensor_t pixels = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(height, width, 3));
    tensor_t scores = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(2, CLASSES));
    tensor_record_begin(cx);
    tensor_t input = prepare(upright(pixels, read_orientation(options.files[1])));
    tensor_t logits = tensor_copy(cx, tensor_slice(cx, scores, 0, 0, 1, 1), resnet18(input));
    tensor_softmax(cx, tensor_slice(cx, scores, 0, 1, 2, 1), logits, -1);
    tensor_recording frame = tensor_record_end(cx, NULL, 0);
    check(!frame.id);
    if (options.tune) check(tensor_tune(cx, frame, options.tune * 1000, show_progress, NULL));

    /* The first frame warms up, and is not counted. */
    float results[2][CLASSES];
    double *times = calloc(options.repeat + 1, sizeof *times);
    if (!times) fail("no memory for the timings", "");
    for (long long at = 0; at <= options.repeat; at++) {
        if (options.profile && at == options.repeat) check(tensor_profile_begin(cx, NULL));
        double start = now_ms();
        check(tensor_write(cx, pixels, image, (size_t)height * width * 3) || tensor_replay(cx, frame) ||
              tensor_read(cx, scores, results, sizeof results));
        times[at] = now_ms() - start;
    }
    if (options.profile) {
        check(tensor_profile_end(cx, NULL) || tensor_format_profile(cx, table, sizeof table, NULL));
        fputs(table, stderr);
    }

    int32_t best[CLASSES];
    tensor_use(cx, tensor_host(cx));
    tensor_t top = tensor_arg_top_k(cx, TENSOR_NEW, tensor_select(cx, scores, 0, 0), options.top, 0,
                                    TENSOR_LARGEST);
    check(tensor_read(cx, top, best, options.top * sizeof *best));
    for (int32_t *at = best; at < best + options.top; at++)
        printf("%d\t%.6f\t%.6f\t%s\n", *at, results[0][*at], results[1][*at], labels[*at] ? labels[*at] : "");
    if (fflush(stdout)) fail("standard output", "it cannot be written");
    qsort(times + 1, options.repeat, sizeof *times, ascending);
    if (options.repeat) fprintf(stderr, "median %.3f ms\n", times[1 + options.repeat / 2]);
    free(times);
    stbi_image_free(image);
    return tensor_destroy(cx);
}

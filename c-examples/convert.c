/* Lists the tensors of a file, or converts it to safetensors or .npy. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensor.h>

static const char USAGE[] =
    "usage: convert [--name NAME] FILE                     list: name, dtype and shape\n"
    "       convert [--name NAME] [--dtype DTYPE] IN OUT   convert, by OUT's extension\n"
    "\n"
    "OUT is .safetensors or .npy. The input may also be an .npz, or a model.safetensors.index.json.\n"
    "  --name NAME    picks one tensor of the input, or names an .npy's (default: the file's stem)\n"
    "  --dtype DTYPE  casts every tensor to bool, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32 or "
    "f64\n";

static tensor_context *cx;

/* What a run reads: some rows of a file. */
static struct {
    tensor_file file;
    size_t first, count;
    const char *npy_name; /* Null for the other formats. */
} in;

_Noreturn static void fail(const char *message, const char *subject) {
    fprintf(stderr, "convert: %s%s\n", message, subject);
    exit(1);
}

static void check(tensor_status status) {
    if (status) fail(TENSOR_ERROR_TEXT(cx), "");
}

/* Zeroed memory that lasts until the program ends. */
static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) fail("out of memory", "");
    return memory;
}

static int equal_in_any_case(const char *text, const char *lower) {
    while (*lower && tolower((unsigned char)*text) == *lower) text++, lower++;
    return !*text && !*lower;
}

static tensor_dtype dtype_named(const char *name) {
    for (tensor_dtype dtype = TENSOR_BOOL; dtype <= TENSOR_F64; dtype++)
        if (equal_in_any_case(name, tensor_dtype_name(dtype))) return dtype;
    fail("see --help for the dtypes; there is no ", name);
}

static const char *stem_of(const char *path) {
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *dot = strrchr(base, '.');
    size_t length = dot ? (size_t)(dot - base) : strlen(base);
    return memcpy(allocate(length, 1), base, length);
}

/* A row's text, of any length: `get` is tensor_file_name or tensor_file_metadata_key. */
static const char *text_of(tensor_status get(tensor_context *, tensor_file, size_t, char *, size_t, size_t *),
                           size_t row) {
    size_t length;
    check(get(cx, in.file, row, NULL, 0, &length));
    char *text = allocate(length, 1);
    check(get(cx, in.file, row, text, length + 1, NULL));
    if (strlen(text) < length) fail("a NUL character follows this name: ", text);
    return text;
}

static const char *name_of(size_t row) { return in.npy_name ? in.npy_name : text_of(tensor_file_name, row); }

static void open_input(const char *path, const char *name) {
    tensor_file_info file = {0};
    in.file = tensor_file_open(cx, path);
    check(tensor_file_describe(cx, in.file, &file));
    in.count = name ? 1 : file.tensor_count;
    if (file.format == TENSOR_NPY)
        in.npy_name = name ? name : stem_of(path);
    else if (name)
        check(tensor_file_find(cx, in.file, name, &in.first));
}

/* Control characters are escaped, so that a name keeps to its line and its column. */
static void print_name(const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        printf(iscntrl(*at) ? "\\x%02x" : "%c", *at);
}

static int list(void) {
    int failed = 0;
    for (size_t row = in.first; row < in.first + in.count; row++) {
        tensor_file_entry entry = {0};
        if (tensor_file_describe_row(cx, in.file, row, &entry)) {
            fprintf(stderr, "convert: %s\n", TENSOR_ERROR_TEXT(cx));
            failed = 1;
            continue;
        }
        print_name(name_of(row));
        printf("\t%s\t[", entry.dtype ? tensor_dtype_name(entry.dtype) : entry.type_name);
        for (int axis = 0; axis < entry.shape.rank; axis++)
            printf(axis ? ",%td" : "%td", entry.shape.at[axis]);
        puts("]");
    }
    if (fflush(stdout)) fail("cannot write the list", "");
    return failed;
}

static void carry_metadata(tensor_contents *out) {
    tensor_file_info file = {0};
    check(tensor_file_describe(cx, in.file, &file));
    tensor_key_value *rows = allocate(file.metadata_count, sizeof *rows);
    for (size_t row = 0, length; row < file.metadata_count; row++) {
        const char *key = text_of(tensor_file_metadata_key, row);
        check(tensor_file_metadata(cx, in.file, key, NULL, 0, &length));
        char *value = allocate(length, 1);
        check(tensor_file_metadata(cx, in.file, key, value, length + 1, NULL));
        if (strlen(value) < length) fail("there is a NUL character in the metadata for ", key);
        rows[row] = (tensor_key_value){key, value};
    }
    out->metadata = rows;
    out->metadata_count = file.metadata_count;
}

static void convert(const char *path, tensor_dtype dtype) {
    int to_npy = strrchr(path, '.') && equal_in_any_case(strrchr(path, '.'), ".npy");
    if (to_npy && in.count != 1) fail("an .npy file holds one tensor; pick it with --name", "");
    tensor_named *tensors = allocate(in.count, sizeof *tensors);
    for (size_t at = 0; at < in.count; at++) {
        tensor_t x = tensor_load_row(cx, in.file, in.first + at);
        tensors[at] =
            (tensor_named){name_of(in.first + at), dtype ? tensor_cast(cx, TENSOR_NEW, x, dtype) : x};
        if (dtype) tensor_release(cx, x);
        check(tensor_error(cx));
    }
    tensor_contents out = {.tensors = tensors, .tensor_count = in.count};
    if (!to_npy) carry_metadata(&out);
    check(tensor_save(cx, path, &out));
}

int main(int argc, char **argv) {
    const char *name = NULL, *paths[2] = {NULL, NULL};
    tensor_dtype dtype = 0;
    int path_count = 0, misused = 0;
    for (int at = 1; at < argc; at++) {
        if (!strcmp(argv[at], "--help") || !strcmp(argv[at], "-h")) return fputs(USAGE, stdout) < 0;
        if (!strcmp(argv[at], "--name") && at + 1 < argc)
            name = argv[++at];
        else if (!strcmp(argv[at], "--dtype") && at + 1 < argc)
            dtype = dtype_named(argv[++at]);
        else if (argv[at][0] != '-' && path_count < 2)
            paths[path_count++] = argv[at];
        else
            misused = 1;
    }
    if (misused || path_count < (dtype ? 2 : 1)) return fputs(USAGE, stderr), 2;

    /* Room for as many tensors as a file can have. What is not touched costs nothing. */
    if (tensor_init(&(tensor_config){.limits.tensors = 1 << 20}, &cx)) fail("out of memory", "");
    open_input(paths[0], name);
    int failed = paths[1] ? (convert(paths[1], dtype), 0) : list();
    return tensor_destroy(cx) || failed;
}

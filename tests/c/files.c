/* Saving, listing and loading files through the C API. tests/python holds the bytes against Python's. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"
#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <tensor.h>
#include <unistd.h>

static tensor_context *cx;
static const float VALUES[6] = {1, 2, 3, 4, 5, 6}, TRANSPOSED[6] = {1, 4, 2, 5, 3, 6};
static const char ODD_NAME[] = "a \"b\"\\\n\xf0\x9f\x98\x80";

static void expect_values(tensor_t x, const float expected[6]) {
    float values[6];
    CHECK_THAT(!tensor_read(cx, x, values, sizeof values), "%s", TENSOR_ERROR_TEXT(cx));
    CHECK(!memcmp(values, expected, sizeof values));
}

static void expect_error(int failed, tensor_status status, const char *words) {
    CHECK_THAT(failed, "no error, but there should be: %s", words);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), words);
    CHECK_EQ(tensor_error(cx), status);
    tensor_clear_error(cx);
}

static tensor_t matrix(void) { return tensor_from(cx, TENSOR_F32, TENSOR_DIMS(2, 3), VALUES, sizeof VALUES); }

static tensor_status save_one(const char *path, tensor_t x) {
    return tensor_save(cx, path, &(tensor_contents){.tensors = &(tensor_named){NULL, x}, .tensor_count = 1});
}

static tensor_t load_one(const char *path) {
    tensor_file file = tensor_file_open(cx, path);
    tensor_t x = tensor_load(cx, file, NULL);
    CHECK_THAT(!tensor_file_close(cx, file), "%s", TENSOR_ERROR_TEXT(cx));
    return x;
}

static int files_here(void) {
    int count = -2;
    DIR *folder = opendir(".");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static int is_mapped(const char *name) {
    char line[4096];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) found |= strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

static void lists_and_loads_what_was_saved(void) {
    tensor_t x = matrix();
    tensor_named tensors[] = {{"weight", x},
                              {ODD_NAME, tensor_transpose(cx, tensor_copy(cx, TENSOR_NEW, x), 0, 1)}};
    tensor_key_value metadata[] = {{"format", "pt"}, {ODD_NAME, ODD_NAME}};
    CHECK(!tensor_save(cx, "m.safetensors", &(tensor_contents){0, 0, tensors, 2, metadata, 2}));

    tensor_file file = tensor_file_open(cx, "m.safetensors");
    tensor_file_info about = {0};
    tensor_file_entry entry = {0};
    char text[32];
    size_t row, length;
    CHECK(!tensor_file_describe(cx, file, &about) && about.format == TENSOR_SAFETENSORS);
    CHECK(about.tensor_count == 2 && about.metadata_count == 2);
    CHECK(!tensor_file_find(cx, file, ODD_NAME, &row) && row == 1);
    CHECK(!tensor_file_name(cx, file, 1, text, sizeof text, NULL) && !strcmp(text, ODD_NAME));
    CHECK(!tensor_file_name(cx, file, 1, text, 10, &length) && length == strlen(ODD_NAME) &&
          strlen(text) == 7);
    CHECK(!tensor_file_describe_row(cx, file, 1, &entry) && entry.dtype == TENSOR_F32 &&
          entry.size_bytes == 24);
    CHECK(entry.shape.rank == 2 && entry.shape.at[0] == 3 && !strcmp(entry.type_name, "F32"));
    CHECK(!tensor_file_metadata_key(cx, file, 1, text, sizeof text, NULL) && !strcmp(text, ODD_NAME));
    CHECK(!tensor_file_metadata(cx, file, "format", text, sizeof text, NULL) && !strcmp(text, "pt"));
    expect_values(tensor_load_row(cx, file, 1), TRANSPOSED);
    expect_values(tensor_load_shaped(cx, file, "weight", TENSOR_DIMS(2, 3)), VALUES);

    expect_error(!tensor_load_shaped(cx, file, "weight", TENSOR_DIMS(3, 2)).id, TENSOR_ERROR_SHAPE,
                 "m.safetensors: expected shape [3,2] but found [2,3] for \"weight\"");
    expect_error(!tensor_load(cx, file, "bias").id, TENSOR_ERROR_NOT_FOUND,
                 "m.safetensors: there is no tensor \"bias\"");
    expect_error(tensor_file_metadata(cx, file, "x", NULL, 0, &length), TENSOR_ERROR_NOT_FOUND,
                 "metadata \"x\"");
    expect_error(tensor_file_metadata_key(cx, file, 2, NULL, 0, &length), TENSOR_ERROR_ARGUMENT, "no row 2");
    expect_error(!tensor_fill(cx, tensor_load_row(cx, file, 0), tensor_float(0)).id, TENSOR_ERROR_READ_ONLY,
                 "constant");
    CHECK(!tensor_file_close(cx, file));
    expect_error(tensor_file_close(cx, file), TENSOR_ERROR_HANDLE, "stale");
    CHECK(!tensor_file_close(cx, (tensor_file){0}));
    expect_error(!tensor_load(cx, (tensor_file){x.id}, "weight").id, TENSOR_ERROR_HANDLE,
                 "not a file handle");
    CHECK(!unlink("m.safetensors"));
    expect_error(!tensor_load(cx, tensor_file_open(cx, "m.safetensors"), "weight").id, TENSOR_ERROR_IO,
                 "m.safetensors: cannot open the file: No such file");
    expect_error(!tensor_file_open(cx, ".").id, TENSOR_ERROR_IO, "Is a directory");
}

static void a_mapping_lasts_as_long_as_its_tensors(void) {
    tensor_t x = matrix();
    CHECK(!save_one("kept.npy", x));
    tensor_t old = load_one("kept.npy"), view = tensor_transpose(cx, old, 0, 1);
    CHECK(!save_one("kept.npy", view) && !tensor_release(cx, old));
    expect_values(tensor_add(cx, TENSOR_NEW, view, tensor_float(0)), TRANSPOSED);
    CHECK(is_mapped("kept.npy"));
    CHECK(!tensor_release(cx, view) && !tensor_finish(cx) && !is_mapped("kept.npy"));
    expect_values(load_one("kept.npy"), TRANSPOSED);
    CHECK(!unlink("kept.npy"));
}

static void a_failed_save_leaves_the_old_file_and_no_other(void) {
    struct rlimit usual;
    struct stat about;
    tensor_t large = tensor_zeros(cx, TENSOR_U8, TENSOR_DIMS(1 << 20));
    CHECK(!save_one("old.npy", matrix()) && !chmod("old.npy", 0640) && !symlink("old.npy", "link.npy"));
    CHECK(!tensor_wait(cx, tensor_sync(cx, large, tensor_host(cx)), UINT64_MAX));

    signal(SIGXFSZ, SIG_IGN);
    CHECK(!getrlimit(RLIMIT_FSIZE, &usual) &&
          !setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 19, usual.rlim_max}));
    expect_error(save_one("old.npy", large), TENSOR_ERROR_IO,
                 "old.npy: cannot write the file: File too large");
    CHECK(!setrlimit(RLIMIT_FSIZE, &usual));
    expect_error(save_one("old.npy", tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(1))), TENSOR_ERROR_UNWRITTEN,
                 "old.npy");
    expect_error(save_one("none/new.npy", large), TENSOR_ERROR_IO, "No such file");
    expect_error(save_one("new.bin", large), TENSOR_ERROR_ARGUMENT, "must end in .safetensors or .npy");
    CHECK(!mkfifo("pipe.npy", 0600));
    expect_error(save_one("pipe.npy", large), TENSOR_ERROR_IO, "only a regular file");
    expect_values(load_one("old.npy"), VALUES);
    CHECK_EQ(files_here(), 3);

    CHECK(!save_one("link.npy", tensor_transpose(cx, matrix(), 0, 1)));
    expect_values(load_one("old.npy"), TRANSPOSED);
    CHECK(!stat("old.npy", &about) && (about.st_mode & 0777) == 0640);
    CHECK(!unlink("old.npy") && !unlink("link.npy") && !unlink("pipe.npy"));
}

static unsigned char written[1 << 15];
static size_t written_bytes;

static int32_t append(void *room, const void *data, size_t size_bytes) {
    CHECK(size_bytes > 0 && tensor_finish(cx) == TENSOR_ERROR_BUSY);
    if (written_bytes + size_bytes > *(size_t *)room) return -28;
    memcpy(written + written_bytes, data, size_bytes);
    written_bytes += size_bytes;
    return 0;
}

static void a_buffer_and_a_callback_get_the_same_bytes(void) {
    static unsigned char buffer[sizeof written];
    tensor_t ramp = tensor_arange(cx, TENSOR_NEW, TENSOR_F32, 2000, tensor_int(0), tensor_int(1));
    tensor_named tensors[] = {{"reversed", tensor_flip(cx, ramp, 0)}, {"ramp", ramp}, {"x", matrix()}};
    tensor_contents contents = {.tensors = tensors, .tensor_count = 3};
    size_t needed, size_bytes;
    CHECK(!tensor_save_bytes(cx, &contents, NULL, 0, &needed));
    expect_error(tensor_save_bytes(cx, &contents, buffer, needed - 1, &size_bytes), TENSOR_ERROR_LIMIT,
                 "the buffer has");
    CHECK(!tensor_save_bytes(cx, &contents, buffer, sizeof buffer, &size_bytes) && size_bytes == needed);
    CHECK(!tensor_save_with(cx, &contents, append, &needed));
    CHECK(written_bytes == needed && !memcmp(written, buffer, needed));
    expect_error(tensor_save_with(cx, &contents, append, &needed), TENSOR_ERROR_IO,
                 "the callback returned -28");
    expect_values(tensor_load(cx, tensor_file_open_bytes(cx, buffer, needed), "x"), VALUES);
    expect_values(tensor_load(cx, tensor_file_open_safetensors(cx, buffer, needed), "x"), VALUES);
}

int main(int argc, char **argv) {
    char folder[] = "/tmp/libtensor-files-XXXXXX";
    cx = check_open(argc, argv);
    CHECK(mkdtemp(folder) && !chdir(folder));
    lists_and_loads_what_was_saved();
    a_mapping_lasts_as_long_as_its_tensors();
    a_failed_save_leaves_the_old_file_and_no_other();
    a_buffer_and_a_callback_get_the_same_bytes();
    CHECK(!tensor_destroy(cx) && !is_mapped(folder) && !rmdir(folder));
    return 0;
}

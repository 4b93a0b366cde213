/* Sizes in a header that wrap around on 32 bits to just the 8 bytes that the file has. */
#include "test.h"

#define SAFETENSORS(shape, end) "{\"w\":{\"dtype\":\"F32\",\"shape\":[" shape "],\"data_offsets\":[0," end "]}}"
#define NPY(shape) "{'descr':'<f4','fortran_order':False,'shape':(" shape ")}"

/* Opens a file with this header and 8 bytes of data, and closes it again. */
static tensor_status verdict(const char *header) {
    static uint8_t bytes[128];
    bool npy = header[1] == '\'';
    size_t start = npy ? 10 : 8, length = 0;
    for (size_t at = 0; at < start; at++) bytes[at] = npy ? (uint8_t)"\x93NUMPY\x01\0\0"[at] : 0;
    for (; header[length]; length++) bytes[start + length] = (uint8_t)header[length];
    bytes[npy ? 8 : 0] = (uint8_t)length;
    tensor_file file = tensor_file_open_bytes(cx, bytes, start + length + 8);
    return file.id ? tensor_file_close(cx, file) : tensor_error(cx);
}

int main(void) {
    open_context();
    CHECK(verdict(SAFETENSORS("2", "8")) == TENSOR_OK);
    CHECK(verdict(SAFETENSORS("1073741826", "8")) == TENSOR_ERROR_FORMAT);
    CHECK(verdict(SAFETENSORS("4294967298", "8")) == TENSOR_ERROR_FORMAT);
    CHECK(verdict(SAFETENSORS("2,641,6700417", "8")) == TENSOR_ERROR_FORMAT);
    CHECK(verdict(SAFETENSORS("2", "4294967304")) == TENSOR_ERROR_FORMAT);
    CHECK(verdict(NPY("2,")) == TENSOR_OK);
    CHECK(verdict(NPY("1073741826,")) == TENSOR_ERROR_FORMAT);
    CHECK(verdict(NPY("4294967298,")) == TENSOR_ERROR_FORMAT);
    CHECK(verdict(NPY("2,641,6700417")) == TENSOR_ERROR_FORMAT);
    return 0;
}

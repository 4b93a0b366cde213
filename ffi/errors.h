#ifndef __cplusplus
/** The last error's message, in a buffer that lasts to the end of the enclosing block (C only). */
#define TENSOR_ERROR_TEXT(cx) tensor_error_message((cx), (char[256]){0}, 256)
#endif

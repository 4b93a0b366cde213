/* What the strict driver knows of a kernel without a compiler. It reads only this form:
 * kernel void name(global const float *x, local int *scratch, int count) */
#include "internal.h"

#include <stdio.h>

const char *find_parameters(const char *source, const char *name) {
    char opening[400];
    snprintf(opening, sizeof opening, "kernel void %s(", name);
    const char *found = strstr(source, opening);
    return found ? found + strlen(opening) : NULL;
}

cl_uint count_parameters(const char *parameters) {
    cl_uint count = 1;
    for (; *parameters != ')'; parameters++) count += *parameters == ',';
    return count;
}

static bool skip(const char **text, const char *word) {
    const bool found = !strncmp(*text, word, strlen(word));
    *text += found ? strlen(word) : 0;
    return found;
}

cl_int describe_parameter(const char *text, cl_uint index, cl_kernel_arg_info name, INFO) {
    while (index--) text = strstr(text, ", ") + 2;
    const cl_uint space = skip(&text, "global ")     ? CL_KERNEL_ARG_ADDRESS_GLOBAL
                          : skip(&text, "constant ") ? CL_KERNEL_ARG_ADDRESS_CONSTANT
                          : skip(&text, "local ")    ? CL_KERNEL_ARG_ADDRESS_LOCAL
                                                     : CL_KERNEL_ARG_ADDRESS_PRIVATE;
    const bool is_const = skip(&text, "const ");
    char type[64];
    snprintf(type, sizeof type, "%.*s%s", (int)strcspn(text, " "), text,
             space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? "" : "*");
    switch (name) {
        ANSWER(CL_KERNEL_ARG_ADDRESS_QUALIFIER, cl_uint, space);
        ANSWER(CL_KERNEL_ARG_TYPE_QUALIFIER, cl_ulong, is_const ? CL_KERNEL_ARG_TYPE_CONST : 0);
        ANSWER_TEXT(CL_KERNEL_ARG_TYPE_NAME, type);
    default: UNKNOWN_QUESTION;
    }
}

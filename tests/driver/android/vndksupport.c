/* Stands for Android's libvndksupport.so. Its namespace has one library, by the name in SPHAL_NAME. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *android_load_sphal_library(const char *name, int flags) {
    return strcmp(name, getenv("SPHAL_NAME")) ? NULL : dlopen(getenv("SPHAL_FILE"), flags);
}

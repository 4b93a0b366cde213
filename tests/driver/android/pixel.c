/* Stands for libOpenCL-pixel.so, which gives out its driver's functions only once it is enabled. */
#include <dlfcn.h>
#include <stddef.h>

static void *driver;

void enableOpenCL(void) {
    driver = dlopen(STRICT_LIBRARY, RTLD_NOW);
}

void *loadOpenCLPointer(const char *name) {
    return driver ? dlsym(driver, name) : NULL;
}

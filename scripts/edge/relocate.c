/* Preloaded into an unpacked rusticl, which looks for its built-in functions and Clang's headers at the
 * places where Debian installs them. It finds them under the folder ROOT instead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const char *relocated(const char *path, char room[PATH_MAX]) {
    if (strstr(path, "/usr/lib/clc/") != path && strstr(path, "/usr/lib/llvm-") != path) return path;
    snprintf(room, PATH_MAX, "%s%s", ROOT, path);
    return room;
}

#define OPEN(name)                                                            \
    int name(const char *path, int flags, ...) {                              \
        int (*next)(const char *, int, ...);                                  \
        *(void **)&next = dlsym(RTLD_NEXT, #name);                            \
        va_list rest;                                                         \
        va_start(rest, flags);                                                \
        int creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;    \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;                     \
        va_end(rest);                                                         \
        return next(relocated(path, (char[PATH_MAX]){0}), flags, mode);       \
    }
OPEN(open)
OPEN(open64)

int stat(const char *path, struct stat *status) {
    int (*next)(const char *, struct stat *);
    *(void **)&next = dlsym(RTLD_NEXT, "stat");
    return next(relocated(path, (char[PATH_MAX]){0}), status);
}

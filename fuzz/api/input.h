/* The fuzzer's input as a source of choices, and the memory that one run hands out.
 * Once the input is used up every byte is 0, which always makes the plainest choice. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensor.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PICK(array) (array)[below(COUNT(array))]
#define REQUIRE(condition) ((condition) ? (void)0 : broken(#condition))

/* One run. All of it is zeroed before the next. */
static struct {
    const uint8_t *input;
    size_t left;
    /* An extreme number has been drawn, so a call may rightly take for ever. */
    bool extreme;
    /* This step keeps to plausible arguments, so that it is likely to succeed. */
    bool careful;
    /* The contexts have threads. Such a run cannot be given up, so all of its steps are careful. */
    bool threaded;
    /* Blocks to free when the call ends, and when the run does. */
    struct blocks {
        void **at;
        size_t count;
    } passing, lasting;
    const char *call;
} run;

_Noreturn static void broken(const char *condition) {
    fprintf(stderr, "tensor_%s broke a promise: %s\n", run.call, condition);
    abort();
}

static size_t below(size_t bound) { return run.left ? (run.left--, *run.input++ % bound) : 0; }
static bool maybe(void) { return below(2); }
static bool rarely(void) { return !run.careful && below(24) == 23; }

static int64_t any_integer(void) {
    static const int64_t SMALL[] = {0, 1, 2, 1, 0, 3, 1, 2, -1, 4, -2, 5, 6, 32, -3, -1};
    static const int EDGES[] = {7, 8, 15, 16, 20, 24, 30, 31, 32, 33, 40, 53, 60, 61, 62, 63};
    size_t choice = below(128);
    if (run.careful) return SMALL[choice % 8];
    if (choice < 104) return SMALL[choice % COUNT(SMALL)];
    if (choice < 110) return (int64_t)below(256);
    run.extreme = true;
    uint64_t number = (uint64_t)1 << PICK(EDGES);
    number += below(4) - 2;
    return (int64_t)(maybe() ? -number : number);
}

static double any_real(void) {
    static const double REALS[] = {1,   0,     -1,    0.5,   1e-5,     300,       -0.0,
                                   3e9, -3e38, 1e300, 1e-45, INFINITY, -INFINITY, NAN};
    return PICK(REALS);
}

/* Exactly `size_bytes`, so that AddressSanitizer sees a step past either end. */
static void *block(struct blocks *list, size_t size_bytes) {
    if (list->count % 64 == 0) list->at = realloc(list->at, (list->count + 64) * sizeof *list->at);
    return list->at[list->count++] = malloc(size_bytes);
}

static void *zeroed(struct blocks *list, size_t size_bytes) {
    return memset(block(list, size_bytes), 0, size_bytes);
}

/* Frees one lasting block early, so that a later use of it shows. */
static void discard(void *memory) {
    size_t at = run.lasting.count;
    while (at > 0 && run.lasting.at[at - 1] != memory) at--;
    REQUIRE(at > 0 && "memory is given back once");
    free(memory);
    run.lasting.at[at - 1] = NULL;
}

static void free_blocks(struct blocks *list) {
    while (list->count) free(list->at[--list->count]);
    free(list->at);
    list->at = NULL;
}

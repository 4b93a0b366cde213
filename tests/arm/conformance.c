/* Runs the vectors that tests/python/conformance.py makes of every op. */
#include "../c/check.h"

int conformance_run(tensor_context *cx, void (*report)(const char *failed_case));
extern const int conformance_count;

static void print_failure(const char *name) { fprintf(stderr, "%s failed\n", name); }

int main(int argc, char **argv) {
    tensor_context *cx = check_open(argc, argv);
    CHECK_EQ(conformance_run(cx, print_failure), 0);
    printf("%d vectors passed\n", conformance_count);
    return tensor_destroy(cx);
}

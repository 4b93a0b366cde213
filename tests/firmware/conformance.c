/* Runs the vectors that tests/python/conformance.py makes of every op, and measures their stack. */
#include "test.h"

int conformance_run(tensor_context *cx, void (*report)(const char *failed_case));
extern const int conformance_count;

static void print_failure(const char *name) {
    board_print(name);
    board_print(" failed\n");
}

int main(void) {
    int failures;
    open_context();
    MEASURE_STACK("of every op", failures = conformance_run(cx, print_failure));
    board_print_number((uint32_t)(conformance_count - failures));
    board_print(" vectors passed\n");
    return failures != 0;
}

/* Uses libm, another Rust archive and libtensor in one program. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <tensor.h>

int other_answer(void);

int main(void) {
    errno = 0;
    int sqrt_sets = isnan(sqrt(-1)) && errno == EDOM;
    errno = 0;
    int fmod_sets = isnan(fmod(1, 0)) && errno == EDOM;

    tensor_context *cx;
    float value = 9;
    if (tensor_init(NULL, &cx)) return 1;
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(1), &value, sizeof value);
    if (tensor_read(cx, tensor_sqrt(cx, x, x), &value, sizeof value)) return 1;
    printf("other %d, sqrt sets errno %d, fmod sets errno %d, libtensor %g\n", other_answer(), sqrt_sets, fmod_sets, value);
    return tensor_destroy(cx);
}

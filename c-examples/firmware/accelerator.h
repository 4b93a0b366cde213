/* A model of an accelerator, as a libtensor backend: it has its own memory, a queue of jobs that run
 * only when the host waits for them, and one skill, the f32 matrix product. */
#ifndef ACCELERATOR_H
#define ACCELERATOR_H

#include "tensor.h"

extern const tensor_backend accelerator;

#endif

/* A small ONNX model for the C and C++ tests. Its input x is f32 [batch,2], and its outputs are
 * y = x + x, from the node "twice", and z = com.example.Power(y, exponent=3), from the node "cube". */
#ifndef TENSOR_TEST_SMALL_MODEL_H
#define TENSOR_TEST_SMALL_MODEL_H

#include "check.h"

/* Protobuf's fields, which must all have numbers below 32. */
typedef struct {
    unsigned char bytes[512];
    size_t size;
} message;

static inline void put_number(message *to, size_t value) {
    for (; value > 127; value >>= 7) to->bytes[to->size++] = (unsigned char)(value | 128);
    to->bytes[to->size++] = (unsigned char)value;
}

static inline void put_integer(message *to, size_t field, size_t value) {
    put_number(to, field << 3);
    put_number(to, value);
}

static inline void put_bytes(message *to, size_t field, const void *bytes, size_t size) {
    put_number(to, field << 3 | 2);
    put_number(to, size);
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static inline void put_text(message *to, size_t field, const char *text) {
    put_bytes(to, field, text, strlen(text));
}

/* Empties `part`, so that it can be used again. */
static inline void move_into(message *to, size_t field, message *part) {
    put_bytes(to, field, part->bytes, part->size);
    part->size = 0;
}

enum { ONNX_F32 = 1, ONNX_I64 = 7 };

static inline void put_port(message *graph, size_t field, const char *name, size_t type) {
    message inner = {{0}, 0}, outer = inner;
    put_text(&inner, 2, "batch");
    move_into(&outer, 1, &inner);
    put_integer(&inner, 1, 2);
    move_into(&outer, 1, &inner); /* the shape */
    put_integer(&inner, 1, type);
    move_into(&inner, 2, &outer); /* a tensor */
    move_into(&outer, 1, &inner); /* the type */
    put_text(&inner, 1, name);
    move_into(&inner, 2, &outer);
    move_into(graph, field, &inner);
}

static inline message small_model_of(size_t type) {
    enum { INPUT = 1, OUTPUT, NAME, OP, ATTRIBUTE, DOMAIN = 7 };
    message model = {{0}, 0}, graph = model, node = model, part = model;
    put_text(&node, INPUT, "x");
    put_text(&node, INPUT, "x");
    put_text(&node, OUTPUT, "y");
    put_text(&node, NAME, "twice");
    put_text(&node, OP, "Add");
    move_into(&graph, 1, &node);

    put_text(&node, INPUT, "y");
    put_text(&node, OUTPUT, "z");
    put_text(&node, NAME, "cube");
    put_text(&node, OP, "Power");
    put_text(&node, DOMAIN, "com.example");
    put_text(&part, 1, "exponent");
    put_integer(&part, 3, 3);
    put_integer(&part, 20, 2); /* it is an integer */
    move_into(&node, ATTRIBUTE, &part);
    move_into(&graph, 1, &node);

    put_port(&graph, 11, "x", type);
    put_port(&graph, 12, "y", type);
    put_port(&graph, 12, "z", type);
    put_integer(&model, 1, 8); /* the format's version */
    move_into(&model, 7, &graph);
    put_integer(&part, 2, 17);
    move_into(&model, 8, &part); /* the opset */
    return model;
}

static inline message small_model(void) {
    return small_model_of(ONNX_F32);
}

#endif

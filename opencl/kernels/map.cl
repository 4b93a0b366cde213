// Map: the epilogue alone.

INLINE void visit(PARAMS, At at, int count) { VEC(finish)(ARGS, at, count, 0); }

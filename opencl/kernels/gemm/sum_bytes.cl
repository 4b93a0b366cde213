// Adds up the bytes of each row of `a`, or of each column of `b`, for dot.cl. They lie in words, in the view `words`.
//
//   DEPTH, TAPS_X, TAPS_Y   the words of a tap, and the taps
//   STEP, STEP_X, STEP_Y    the distance from each of those to the next
//   SIGN_BITS               what makes the bytes of a word unsigned, by XOR
//   EXCESS                  what is then taken from each sum
KERNEL(sum_bytes) {
    if (ITEM >= SIZE0 * SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    const At at = unravel(args, ITEM, 0);
    uint sum = 0;
    for (int y = 0; y < TAPS_Y; y++)
        for (int x = 0; x < TAPS_X; x++) {
            const int first = words_index(at) + y * STEP_Y + x * STEP_X;
            for (int k = 0; k < DEPTH; k++) {
                uint word = words_data[first + k * STEP] ^ (uint)SIGN_BITS;
                uint pairs = (word & 0x00ff00ff) + (word >> 8 & 0x00ff00ff);
                sum += (pairs & 0xffff) + (pairs >> 16);
            }
        }
    sums_data[ITEM] = sum - (uint)EXCESS;
}

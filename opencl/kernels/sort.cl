// Sorting entries, each of which is a key and an index. The greater key comes first, and then the lower index.
//
//   GROUP_SIZE  on a GPU, the work-items that sort a tile together

// No two entries of a row are equal, since their indices differ.
INLINE int precedes(uint2 a, uint2 b) { return (a.x > b.x) | (a.x == b.x) & (a.y < b.y); }

// How many entries of a sorted run, which is not empty, come before one that is not in it.
INLINE int count_preceding(global const uint2 *run, int length, uint2 entry) {
    int low = 0;
    for (int left = length; left > 1; left -= left / 2) low += precedes(run[low + left / 2], entry) ? left / 2 : 0;
    return low + precedes(run[low], entry);
}

#if VECTOR_CPU
// Sorts entries whose indices rise, by insertion or by a radix sort on their keys' bytes. `spare` has room
// for as many, and the result lies in one of the two.
INLINE global uint2 *sort_run(global uint2 *entries, global uint2 *spare, int count) {
    if (count <= 32) {
        for (int next = 1; next < count; next++) {
            uint2 entry = entries[next];
            int hole = next;
            for (; hole > 0 && entries[hole - 1].x < entry.x; hole--) entries[hole] = entries[hole - 1];
            entries[hole] = entry;
        }
        return entries;
    }
    int places[4][256];
    for (int digit = 0; digit < 256; digit++) FOR_ARRAY(byte, 4) places[byte][digit] = 0;
    for (int i = 0; i < count; i++) FOR_ARRAY(byte, 4) places[byte][entries[i].x >> 8 * byte & 255]++;
    KEEP_ROLLED for (int byte = 0; byte < 4; byte++) {
        if (places[byte][entries[0].x >> 8 * byte & 255] == count) continue;
        for (int digit = 0, start = count; digit < 256; digit++) places[byte][digit] = start -= places[byte][digit];
        for (int i = 0; i < count; i++) spare[places[byte][entries[i].x >> 8 * byte & 255]++] = entries[i];
        global uint2 *sorted = spare;
        spare = entries, entries = sorted;
    }
    return entries;
}
#else
// A work-group sorts each `span` of a tile's entries. That is a power of two from 2 on, or at least `count`.
// It is a bitonic network whose pairs all face one way, so entries past the end need not exist.
INLINE void sort_tile(local uint2 *tile, int count, int span) {
    int size = 2, gap = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    DO_ROLLED {
        for (int pair = get_local_id(0); 2 * pair - (pair & (gap - 1)) < count; pair += GROUP_SIZE) {
            int low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
            if (high >= count) continue;
            uint2 first = tile[low], second = tile[high];
            if (precedes(second, first)) tile[low] = second, tile[high] = first;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        gap /= 2;
        if (gap == 0) gap = size, size *= 2;
    } while (size / 2 < span);
}
#endif

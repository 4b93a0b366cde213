/* The strict driver's maps: each is a copy of its range, somewhere new, and good only for its flags. */
#include "internal.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 128, POISONED_MAPS = 64, WRITES = CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION };

static size_t page_size(void) {
    return sysconf(_SC_PAGESIZE);
}

/* Sets the access to the pages that a range touches. */
static void protect(const void *address, size_t size, int protection) {
    const size_t before = (uintptr_t)address % page_size();
    REQUIRE(!mprotect((char *)address - before, before + size, protection), "out of memory");
}

/* Puts a map as near to the page that faults after it as its alignment allows. It faults until it has run. */
static void place(map *map) {
    const size_t page = page_size(), skew = map->offset % ALIGNMENT;
    const size_t padded = (skew + map->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    map->pages_size = (padded + page - 1) / page * page + 2 * page;
    map->pages = mmap(NULL, map->pages_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(map->pages != MAP_FAILED, "out of memory");
    madvise(map->pages, map->pages_size, MADV_DONTFORK);
    unsigned char *first = map->pages + page, *end = map->pages + map->pages_size - page;
    map->address = end - padded + skew;
    protect(map->address, map->size, PROT_READ | PROT_WRITE);
    memset(first, GUARD, map->address - first);
    memset(map->address + map->size, GUARD, padded - skew - map->size);
    protect(map->address, map->size, PROT_NONE);
}

static void check_around(const map *map) {
    const unsigned char *first = map->pages + page_size(), *end = map->pages + map->pages_size - page_size();
    while (first < map->address) REQUIRE(*first++ == GUARD, "the host wrote before a map");
    while (end > map->address + map->size) REQUIRE(*--end == GUARD, "the host wrote past a map");
}

/* Ends a map. Its address faults, and is not handed out again for a while. */
static void drop_map(map **link) {
    static struct {
        void *address;
        size_t size;
    } poisoned[POISONED_MAPS];
    static size_t count;
    map *map = *link;
    if (map->pages) {
        size_t k = count++ % POISONED_MAPS;
        if (poisoned[k].address) munmap(poisoned[k].address, poisoned[k].size);
        poisoned[k].address = map->pages, poisoned[k].size = map->pages_size;
        mmap(map->pages, map->pages_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
    *link = map->next;
    free(map);
}

void drop_maps(cl_mem buffer) {
    while (buffer->maps) drop_map(&buffer->maps);
}

/* The command owns a copy of the map. */
static void run_map(cl_event command) {
    const map *map = command->owned;
    if (map->pages) protect(map->address, map->size, PROT_READ | PROT_WRITE);
    if (!(map->flags & CL_MAP_WRITE_INVALIDATE_REGION)) {
        run_copy(command);
    } else if (!settings.dry) {
        memset(map->address, RUBBISH, map->size);
    }
    if (map->pages && !(map->flags & WRITES)) protect(map->address, map->size, PROT_READ);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint count, const cl_event *after, cl_event *event,
                         cl_int *status) {
    ENTER_CREATE();
    REQUIRE(flags == CL_MAP_WRITE_INVALIDATE_REGION || (flags && !(flags & ~(CL_MAP_READ | CL_MAP_WRITE))),
            "the flags are invalid");
    cl_event command = new_command(__func__, queue, count, after);
    cl_int code = use_range(__func__, command, buffer, offset, size);
    for (const map *other = buffer->maps; other; other = other->next) {
        const bool apart = offset + size <= other->offset || other->offset + other->size <= offset;
        REQUIRE(apart || !((flags | other->flags) & WRITES), "a map for writing overlaps another");
    }
    if (!code) {
        map made = {.next = buffer->maps, .flags = flags, .offset = offset, .size = size};
        buffer->host ? (void)(made.address = buffer->host + offset) : place(&made);
        buffer->maps = memcpy(malloc(sizeof made), &made, sizeof made);
        command->owned = memcpy(malloc(sizeof made), &made, sizeof made);
        command->to = made.address, command->run = run_map;
        counts.maps++;
        counts.fetched_bytes += flags & CL_MAP_WRITE_INVALIDATE_REGION ? 0 : size;
    }
    if ((code = submit(command, code, blocking, event))) FAIL_WITH(code);
    return buffer->maps->address;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *address, cl_uint count,
                               const cl_event *after, cl_event *event) {
    ENTER();
    cl_event command = new_command(__func__, queue, count, after);
    use_buffer(__func__, command, buffer);
    map **link = &buffer->maps;
    while (*link && (*link)->address != address) link = &(*link)->next;
    REQUIRE(*link, "the address is not that of a map");
    const map *map = *link;
    if (map->flags & WRITES) {
        command->to = buffer->bytes + map->offset, command->from = address, command->size = map->size;
        command->run = run_copy;
        counts.returned_bytes += map->size;
    }
    if (map->pages && map->flags & WRITES) {
        protect(address, map->size, PROT_READ);
        check_around(map);
        command->from = command->owned = memcpy(malloc(map->size), address, map->size);
    }
    drop_map(link);
    return submit(command, CL_SUCCESS, CL_FALSE, event);
}

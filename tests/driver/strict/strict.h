/* A strict OpenCL 1.2 driver for tests. It is loaded in a real driver's place, and has PoCL compile
 * and run its kernels.
 *
 * It aborts on whatever the specification forbids or leaves undefined. It runs a command as late as
 * it may: never before a flush, and only once something waits for it. New buffers hold rubbish, are
 * allocated at their first use and have guard bytes. Each map has a new address, and the old faults.
 * So does writing to a map for reading, or touching a page beside a map; nearer bytes are guards.
 * A forked child inherits no map, and may make no call. A memfd stands for a dma-buf.
 *
 * The STRICT_PROFILE variable, or strict_configure, names a profile of profiles.c and may change
 * its settings: "mali" or "mali,work_group=12,compiler=0". The STRICT_DEFECT variable is put before
 * every source, so that its macros can make the compiler a faulty one. */
#ifndef STRICT_H
#define STRICT_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

typedef struct strict_counts {
    long calls;           /* to any entry point */
    long faults;          /* calls that strict_fail has failed */
    long objects;         /* alive now, of every kind */
    long events;          /* alive now */
    long pending;         /* commands that are queued and have not run */
    long pending_kernels; /* launches among them */
    long buffer_bytes;    /* allocated now */
    long buffers_made;
    long source_builds;
    long refused_builds; /* that strict_refuse has failed */
    long launches;
    long work_items; /* of all launches */
    long flushes;            /* calls of clFlush */
    long unflushed_kernels;  /* launches that no flush has let start */
    long largest_submission; /* the most launches that one flush has let start */
    long maps;
    long fetched_bytes;  /* by maps, unless they invalidate their range */
    long returned_bytes; /* by the ends of maps for writing */
    long imports;        /* of dma-bufs */
    long acquisitions;
    long acquired; /* buffers whose acquiring is queued, and whose release has not run */
    long arguments_set;
    long copied_bytes;       /* by reads and writes */
    const char *failed_call; /* the last that strict_fail has failed */
} strict_counts;

void strict_configure(const char *profile);
strict_counts strict_count(void);

/* Lets `skip` calls pass, then fails `count` with `code`. A release still releases. */
void strict_fail(long skip, long count, cl_int code);

/* Lets `skip` calls pass, then loses the device as a watchdog would: nothing runs any more. */
void strict_lose(long skip);

/* Fails with `code` every build of a source that contains `text`, which is kept. Null ends it. */
void strict_refuse(const char *text, cl_int code);

/* Ends all faults, and gives later contexts a working device. */
void strict_heal(void);

#endif

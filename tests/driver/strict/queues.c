/* The strict driver's queues and events. A command runs only when something waits for it. */
#include "internal.h"

#include <time.h>

struct _cl_command_queue {
    object base;
    cl_command_queue_properties properties;
    cl_event first, last;
    cl_event unflushed; /* the first command that no flush has reached */
    long idle_polls;
};

static cl_ulong now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (cl_ulong)time.tv_sec * 1000000000 + time.tv_nsec;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *status) {
    ENTER_CREATE();
    REQUIRE_ALIVE(context, CONTEXT);
    REQUIRE(device == context->device, "the device is not the context's");
    cl_command_queue queue = make(QUEUE, sizeof *queue, context, NULL);
    queue->properties = properties;
    return queue;
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, cl_command_queue_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(queue, QUEUE);
    switch (name) {
        ANSWER(CL_QUEUE_CONTEXT, cl_context, queue->base.context);
        ANSWER(CL_QUEUE_DEVICE, cl_device_id, queue->base.context->device);
        ANSWER(CL_QUEUE_PROPERTIES, cl_command_queue_properties, queue->properties);
        ANSWER(CL_QUEUE_REFERENCE_COUNT, cl_uint, queue->base.references);
    default: UNKNOWN_QUESTION;
    }
}

/* Lets go of what a command needed to run. */
static void strip(void *self) {
    cl_event command = self;
    while (command->buffer_count > 0) drop(command->buffers[--command->buffer_count]);
    if (command->after) drop(command->after);
    if (command->launch) free_launch(command->launch);
    free(command->owned);
    command->after = NULL, command->launch = NULL, command->owned = NULL;
}

cl_event new_command(const char *call, cl_command_queue queue, cl_uint count, const cl_event *after) {
    if (!is_alive(queue, QUEUE)) violation(call, "the queue is released or invented");
    if (count > 1 || (count == 1) != (after != NULL))
        violation(call, "the wait list is invalid, or too long");
    cl_event command = make(EVENT, sizeof *command, queue->base.context, strip);
    command->queue = queue;
    command->status = CL_QUEUED;
    command->timed = queue->properties & CL_QUEUE_PROFILING_ENABLE;
    command->times[0] = command->times[1] = now_ns();
    if (count) {
        if (!is_alive(*after, EVENT)) violation(call, "the event to wait for is released or invented");
        if ((*after)->status == CL_QUEUED && (*after)->queue != queue)
            violation(call, "the other queue is not flushed");
        hold(command->after = *after);
    }
    return command;
}

cl_int use_buffer(const char *call, cl_event command, cl_mem buffer) {
    if (!is_alive(buffer, BUFFER)) violation(call, "the buffer is released or invented");
    if (buffer->base.context != command->base.context) violation(call, "the buffer is another context's");
    if (buffer->import.snapshot && buffer->import.holder != command->queue)
        violation(call, "the queue has not acquired the buffer");
    hold(command->buffers[command->buffer_count++] = buffer);
    return commit(buffer);
}

/* The newest command of `other` that `command` is certain to follow, by its serial; else 0. */
static long follows(cl_event command, cl_command_queue other) {
    long newest = command->after && command->after->queue == other ? command->after->base.serial : 0;
    for (cl_event earlier = command->queue->first; earlier; earlier = earlier->next) {
        cl_event after = earlier->after;
        if (after && after->queue == other && after->base.serial > newest) newest = after->base.serial;
    }
    return newest;
}

/* Two queues may share a buffer only if an event orders their uses of it. */
static void claim(cl_event command, cl_mem buffer) {
    cl_event last = buffer->last_use;
    if (last && last->queue != command->queue) {
        REQUIRE(last->base.serial <= follows(command, last->queue), "two queues race for a buffer");
    }
    buffer->last_use = command;
}

static void flush(cl_command_queue queue) {
    long kernels = 0;
    for (; queue->unflushed; queue->unflushed = queue->unflushed->next) {
        kernels += queue->unflushed->launch != NULL;
        queue->unflushed->status = CL_SUBMITTED;
    }
    counts.unflushed_kernels -= kernels;
    if (kernels > counts.largest_submission) counts.largest_submission = kernels;
}

static void run_first(cl_command_queue queue) {
    REQUIRE(!settings.hang, "this call would block for ever");
    cl_event command = queue->first;
    REQUIRE(command->status == CL_SUBMITTED, "a command would start before a flush");
    while (command->after && command->after->status > CL_COMPLETE) run_first(command->after->queue);
    if (!(queue->first = command->next)) queue->last = NULL;
    command->times[2] = now_ns();
    if (command->run && !device_lost) command->run(command);
    command->times[3] = now_ns();
    command->status = device_lost ? CL_OUT_OF_RESOURCES : CL_COMPLETE;
    for (int k = 0; k < command->buffer_count; k++) {
        if (command->buffers[k]->last_use == command) command->buffers[k]->last_use = NULL;
    }
    counts.pending--;
    counts.pending_kernels -= command->launch != NULL;
    strip(command);
    drop(command);
}

static cl_int await(cl_event command) {
    if (command->status > CL_COMPLETE) flush(command->queue);
    while (command->status > CL_COMPLETE) run_first(command->queue);
    return command->status ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : CL_SUCCESS;
}

void drain(cl_command_queue queue) {
    flush(queue);
    while (queue->first) run_first(queue);
}

cl_int submit(cl_event command, cl_int status, cl_bool blocking, cl_event *event) {
    cl_command_queue queue = command->queue;
    if (!status) {
        for (int k = 0; k < command->buffer_count; k++) claim(command, command->buffers[k]);
        hold(command);
        *(queue->last ? &queue->last->next : &queue->first) = command;
        queue->last = command;
        if (!queue->unflushed) queue->unflushed = command;
        counts.unflushed_kernels += command->launch != NULL;
        counts.pending++;
        counts.pending_kernels += command->launch != NULL;
        if (blocking) status = await(command);
    }
    if (event && !status) {
        *event = command;
    } else {
        command->base.references = 0;
        drop(command);
    }
    return status;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint count, const cl_event *after,
                                   cl_event *event) {
    ENTER();
    return submit(new_command(__func__, queue, count, after), CL_SUCCESS, CL_FALSE, event);
}

/* In an in-order queue, a barrier is a marker. */
cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, cl_uint count, const cl_event *after,
                                    cl_event *event) {
    return clEnqueueMarkerWithWaitList(queue, count, after, event);
}

cl_int clFlush(cl_command_queue queue) {
    ENTER();
    REQUIRE_ALIVE(queue, QUEUE);
    flush(queue);
    counts.flushes++;
    return CL_SUCCESS;
}

cl_int clFinish(cl_command_queue queue) {
    ENTER();
    REQUIRE_ALIVE(queue, QUEUE);
    drain(queue);
    return device_lost ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    ENTER();
    REQUIRE(count == 1, "the strict driver waits for one event at a time");
    REQUIRE_ALIVE(*events, EVENT);
    return await(*events);
}

/* Each poll of a flushed command lets one command of its queue run, after answering. */
cl_int clGetEventInfo(cl_event event, cl_event_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(event, EVENT);
    const cl_int status = event->status;
    if (status == CL_QUEUED) REQUIRE(++event->queue->idle_polls < 1000, "polling never ends without a flush");
    if (status == CL_SUBMITTED && !settings.hang) run_first(event->queue);
    switch (name) {
        ANSWER(CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, status);
    default: UNKNOWN_QUESTION;
    }
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(event, EVENT);
    REQUIRE(name - CL_PROFILING_COMMAND_QUEUED < 4, "there is no such time");
    if (!event->timed || event->status != CL_COMPLETE) return CL_PROFILING_INFO_NOT_AVAILABLE;
    return answer(&event->times[name - CL_PROFILING_COMMAND_QUEUED], sizeof(cl_ulong), room, out, size_out);
}

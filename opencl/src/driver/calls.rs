//! Owners of driver objects, and the calls that make objects and queue work. None allocates.

use super::fault::{Call, Fault, call, create};
use super::guard::{keeping_float_mode, starting};
use super::library::{Api, Raw, driver_is_gone, watch_for_exit};
use super::query::Device;
use opencl_sys::*;
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull, null, null_mut};

/// One reference to a driver object. `KIND` only keeps the types apart.
pub(crate) struct Object<const KIND: char> {
    raw: NonNull<c_void>,
    release: unsafe extern "system" fn(Raw) -> cl_int,
}

pub(crate) type Context = Object<'c'>;
pub(crate) type Queue = Object<'q'>;
pub(crate) type Mem = Object<'m'>;
pub(crate) type Program = Object<'p'>;
pub(crate) type Kernel = Object<'k'>;
pub(crate) type Event = Object<'e'>;

impl<const KIND: char> Object<KIND> {
    #[inline]
    pub(crate) fn raw(&self) -> Raw {
        self.raw.as_ptr()
    }
}

impl<const KIND: char> Drop for Object<KIND> {
    fn drop(&mut self) {
        if !driver_is_gone() {
            // SAFETY: this owner holds one reference. A failure leaves nothing to be done.
            unsafe { (self.release)(self.raw()) };
        }
    }
}

/// The work-items of one launch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grid {
    pub dimensions: u32,
    pub global: [usize; 3],
    /// Zeros leave the work-group's size to the driver.
    pub local: [usize; 3],
    /// Whether it is a piece of a launch that would take too long for a watchdog.
    pub is_piece: bool,
}

/// One device in one context. Every object passed to its methods was made by it.
pub(crate) struct Driver {
    pub device: Device,
    pub context: Context,
}

fn wait_list(event: Option<&Event>) -> (cl_uint, *const Raw) {
    event.map_or((0, null()), |event| (1, ptr::from_ref(&event.raw).cast()))
}

impl Driver {
    /// Makes a context on the device.
    pub(crate) fn open(device: Device) -> Call<Self> {
        let properties = [CL_CONTEXT_PLATFORM, device.platform as isize, 0];
        let api = &device.api;
        // SAFETY: the list ends with 0, and names the device's own platform.
        let raw = starting(|| unsafe {
            create!(api, clCreateContext(properties.as_ptr(), 1, &device.id, None, null_mut()))
        })?;
        watch_for_exit();
        Ok(Self { context: Object { raw, release: api.clReleaseContext }, device })
    }

    /// Takes a reference of its own to the caller's queue, and one to the queue's context.
    ///
    /// # Safety
    /// `queue` is a live queue of the library that `api` calls.
    pub(crate) unsafe fn adopt(api: Api, queue: NonNull<c_void>) -> Call<(Self, Queue)> {
        // SAFETY: the caller's promise; the queue keeps its context and device alive.
        unsafe {
            let (device, raw) = Device::of_queue(api, queue.as_ptr())?;
            call!(api, clRetainContext(raw.as_ptr()))?;
            let context = Object { raw, release: api.clReleaseContext };
            call!(api, clRetainCommandQueue(queue.as_ptr()))?;
            watch_for_exit();
            Ok((Self { device, context }, Object { raw: queue, release: api.clReleaseCommandQueue }))
        }
    }

    #[inline]
    pub(super) fn api(&self) -> &Api {
        &self.device.api
    }

    /// An in-order queue, whose events carry times if it is `timed`.
    pub(crate) fn queue(&self, timed: bool) -> Call<Queue> {
        let (api, flags) = (self.api(), if timed { CL_QUEUE_PROFILING_ENABLE } else { 0 });
        // SAFETY: the device is the context's.
        let raw = starting(|| unsafe {
            create!(api, clCreateCommandQueue(self.context.raw(), self.device.id, flags))
        })?;
        Ok(Object { raw, release: api.clReleaseCommandQueue })
    }

    /// A buffer in the device's memory, or in memory that the host reaches too.
    pub(crate) fn buffer(&self, size_bytes: usize, host_visible: bool) -> Call<Mem> {
        let flags = CL_MEM_READ_WRITE | if host_visible { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        // SAFETY: these flags take no host memory.
        unsafe { self.buffer_with(flags, size_bytes, null_mut()) }
    }

    /// A buffer over the host's memory.
    ///
    /// # Safety
    /// The memory outlives the buffer and all work on it.
    pub(crate) unsafe fn buffer_over(&self, memory: NonNull<[u8]>, writable: bool) -> Call<Mem> {
        let flags = CL_MEM_USE_HOST_PTR | if writable { CL_MEM_READ_WRITE } else { CL_MEM_READ_ONLY };
        // SAFETY: the caller's promise.
        unsafe { self.buffer_with(flags, memory.len(), memory.as_ptr().cast()) }
    }

    /// # Safety
    /// `host` is null, or what the flags ask for.
    unsafe fn buffer_with(&self, flags: cl_mem_flags, size_bytes: usize, host: Raw) -> Call<Mem> {
        // SAFETY: the caller's promise.
        let raw =
            unsafe { create!(self.api(), clCreateBuffer(self.context.raw(), flags, size_bytes, host)) }?;
        Ok(self.own_buffer(raw))
    }

    /// A read-only image of a buffer's first texels, which have four channels of this type.
    pub(crate) fn image_over(&self, buffer: &Mem, channel_type: cl_channel_type, texels: usize) -> Call<Mem> {
        let (call, mut code) = ("clCreateImage", CL_INVALID_OPERATION);
        let create = self.api().clCreateImage.ok_or(Fault { call, code })?;
        let format = cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: channel_type };
        // SAFETY: zeros are valid for each field, and what this type of image asks of the others.
        let blank: cl_image_desc = unsafe { std::mem::zeroed() };
        let description = cl_image_desc {
            image_type: CL_MEM_OBJECT_IMAGE1D_BUFFER,
            image_width: texels,
            buffer: buffer.raw(),
            ..blank
        };
        // SAFETY: a live buffer of this context, and no host memory.
        let raw = unsafe {
            create(self.context.raw(), CL_MEM_READ_ONLY, &format, &description, null_mut(), &mut code)
        };
        Fault::check(call, code)?;
        NonNull::new(raw).map(|raw| self.own_buffer(raw)).ok_or(Fault { call, code: CL_INVALID_MEM_OBJECT })
    }

    /// Takes a reference of its own to the caller's buffer.
    ///
    /// # Safety
    /// `raw` is a live memory object of this library.
    pub(crate) unsafe fn retain_buffer(&self, raw: NonNull<c_void>) -> Call<Mem> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.api(), clRetainMemObject(raw.as_ptr())) }?;
        Ok(self.own_buffer(raw))
    }

    /// A second reference to a buffer.
    pub(crate) fn share_buffer(&self, mem: &Mem) -> Call<Mem> {
        // SAFETY: a live buffer.
        unsafe { self.retain_buffer(mem.raw) }
    }

    /// Owns the reference that came with a new buffer.
    pub(super) fn own_buffer(&self, raw: NonNull<c_void>) -> Mem {
        Object { raw, release: self.api().clReleaseMemObject }
    }

    /// An unbuilt program; the source is not empty.
    pub(crate) fn program_from_source(&self, source: &str) -> Call<Program> {
        let (api, context) = (self.api(), self.context.raw());
        // SAFETY: one string, with its length.
        let raw =
            unsafe { create!(api, clCreateProgramWithSource(context, 1, &source.as_ptr(), &source.len())) }?;
        Ok(Object { raw, release: api.clReleaseProgram })
    }

    /// An unbuilt program, from what [`binary`](Self::binary) gave for the same device and driver.
    pub(crate) fn program_from_binary(&self, binary: &[u8]) -> Call<Program> {
        let (api, context, id) = (self.api(), self.context.raw(), &self.device.id);
        let (bytes, len) = (&binary.as_ptr(), &binary.len());
        // SAFETY: one device and one binary, with its length.
        let raw = unsafe { create!(api, clCreateProgramWithBinary(context, 1, id, len, bytes, null_mut())) }?;
        Ok(Object { raw, release: api.clReleaseProgram })
    }

    pub(crate) fn build(&self, program: &Program, options: &CStr) -> Call {
        let id = &self.device.id;
        // SAFETY: one device, and a terminated string. Without a callback the call blocks.
        keeping_float_mode(|| unsafe {
            call!(self.api(), clBuildProgram(program.raw(), 1, id, options.as_ptr(), None, null_mut()))
        })
    }

    /// A kernel with no argument set. It keeps its program alive.
    pub(crate) fn kernel(&self, program: &Program, entry: &CStr) -> Call<Kernel> {
        // SAFETY: a live program and a terminated string.
        let raw = unsafe { create!(self.api(), clCreateKernel(program.raw(), entry.as_ptr())) }?;
        Ok(Object { raw, release: self.api().clReleaseKernel })
    }

    /// Sets a pointer parameter, to null without a buffer.
    #[inline]
    pub(crate) fn set_buffer(&self, kernel: &Kernel, index: usize, mem: Option<&Mem>) -> Call {
        let raw = mem.map_or(null_mut(), Mem::raw);
        let value = ptr::from_ref(&raw).cast();
        // SAFETY: the value is one handle, which the driver copies.
        unsafe { call!(self.api(), clSetKernelArg(kernel.raw(), index as u32, size_of::<Raw>(), value)) }
    }

    /// Sets a parameter that is passed by value.
    #[inline]
    pub(crate) fn set_value(&self, kernel: &Kernel, index: usize, value: &[u8]) -> Call {
        // SAFETY: the driver copies the bytes, and would follow them only for a pointer parameter.
        // Ours are generated with the source. The user's are checked against the declaration, or,
        // where the driver keeps none, are part of the promise with which a kernel is launched.
        unsafe {
            call!(self.api(), clSetKernelArg(kernel.raw(), index as u32, value.len(), value.as_ptr().cast()))
        }
    }

    /// Sets the size of a `__local` parameter.
    pub(crate) fn set_local(&self, kernel: &Kernel, index: usize, size_bytes: usize) -> Call {
        // SAFETY: local memory takes no value.
        unsafe { call!(self.api(), clSetKernelArg(kernel.raw(), index as u32, size_bytes, null())) }
    }

    /// Runs a call that queues a command, and owns the event that it gives if one is `wanted`.
    #[inline]
    fn enqueue(&self, wanted: bool, call: impl FnOnce(*mut Raw) -> Call) -> Call<Option<Event>> {
        let mut raw = null_mut();
        call(if wanted { &mut raw } else { null_mut() })?;
        Ok(NonNull::new(raw).map(|raw| Object { raw, release: self.api().clReleaseEvent }))
    }

    fn enqueue_with_event(&self, call: impl FnOnce(*mut Raw) -> Call) -> Call<Event> {
        self.enqueue(true, call)?.ok_or(Fault { call: "queueing a command", code: CL_INVALID_EVENT })
    }

    /// Queues a kernel whose arguments are set.
    #[inline]
    pub(crate) fn launch(
        &self,
        queue: &Queue,
        kernel: &Kernel,
        grid: &Grid,
        timed: bool,
    ) -> Call<Option<Event>> {
        let (global, local) =
            (grid.global.as_ptr(), if grid.local[0] == 0 { null() } else { grid.local.as_ptr() });
        let (api, queue, kernel, rank) = (self.api(), queue.raw(), kernel.raw(), grid.dimensions.min(3));
        // SAFETY: each array has a size for every dimension. The only caller has just set each
        // buffer from the live table, and their sizes are the promise of `Backend::run` or `tune`.
        self.enqueue(timed, |event| unsafe {
            call!(api, clEnqueueNDRangeKernel(queue, kernel, rank, null(), global, local, 0, null(), event))
        })
    }

    /// Queues a copy from the host, to start `after` an event of another queue.
    ///
    /// # Safety
    /// `from` stays valid and unchanged until the event is complete.
    pub(crate) unsafe fn write(
        &self,
        queue: &Queue,
        from: NonNull<[u8]>,
        (to, offset_bytes): (&Mem, usize),
        after: Option<&Event>,
    ) -> Call<Event> {
        let (api, queue, mem, (count, list)) = (self.api(), queue.raw(), to.raw(), wait_list(after));
        let (len, from) = (from.len(), from.as_ptr().cast());
        // SAFETY: the caller's promise; the driver checks the range.
        self.enqueue_with_event(|event| unsafe {
            call!(
                api,
                clEnqueueWriteBuffer(queue, mem, CL_FALSE, offset_bytes, len, from, count, list, event)
            )
        })
    }

    /// Queues a copy to the host.
    ///
    /// # Safety
    /// `to` stays valid and untouched until the event is complete.
    pub(crate) unsafe fn read(&self, queue: &Queue, from: (&Mem, usize), to: NonNull<[u8]>) -> Call<Event> {
        let (api, queue, mem, len, to) =
            (self.api(), queue.raw(), from.0.raw(), to.len(), to.as_ptr().cast());
        // SAFETY: the caller's promise; the driver checks the range.
        self.enqueue_with_event(|event| unsafe {
            call!(api, clEnqueueReadBuffer(queue, mem, CL_FALSE, from.1, len, to, 0, null(), event))
        })
    }

    /// Queues the setting of every byte of a range, in the widest pattern that fits it.
    pub(crate) fn fill(&self, queue: &Queue, mem: &Mem, bytes: Range<usize>, value: u8) -> Call {
        let (api, queue, mem, pattern) = (self.api(), queue.raw(), mem.raw(), [value; 16]);
        let (start, len) = (bytes.start, bytes.len());
        let width = 1 << (start | len | pattern.len()).trailing_zeros();
        // SAFETY: the driver copies the pattern, and checks the range.
        unsafe {
            call!(
                api,
                clEnqueueFillBuffer(queue, mem, pattern.as_ptr(), width, start, len, 0, null(), null_mut())
            )
        }
    }

    /// Queues a map of a range. Its address may be used once the event is complete.
    pub(crate) fn map(
        &self,
        queue: &Queue,
        mem: &Mem,
        bytes: &Range<usize>,
        flags: cl_map_flags,
    ) -> Call<(NonNull<u8>, Event)> {
        let (api, queue, mem, start, len) = (self.api(), queue.raw(), mem.raw(), bytes.start, bytes.len());
        let mut address = NonNull::dangling();
        let event = self.enqueue_with_event(|event| {
            // SAFETY: live objects; the driver checks the range.
            unsafe {
                create!(api, clEnqueueMapBuffer(queue, mem, CL_FALSE, flags, start, len, 0, null(), event))
            }
            .map(|mapped| address = mapped.cast())
        })?;
        Ok((address, event))
    }

    /// Queues the end of the map that gave `address`.
    pub(crate) fn unmap(&self, queue: &Queue, mem: &Mem, address: NonNull<u8>) -> Call {
        let (api, queue, mem) = (self.api(), queue.raw(), mem.raw());
        // SAFETY: live objects; the address is that of one of the buffer's open maps.
        unsafe { call!(api, clEnqueueUnmapMemObject(queue, mem, address.as_ptr(), 0, null(), null_mut())) }
    }

    /// An event for everything in the queue so far.
    pub(crate) fn marker(&self, queue: &Queue) -> Call<Event> {
        // SAFETY: a live queue and an empty list.
        self.enqueue_with_event(|event| unsafe {
            call!(self.api(), clEnqueueMarkerWithWaitList(queue.raw(), 0, null(), event))
        })
    }

    /// Holds later commands back until an event of another queue, which is flushed, is complete.
    pub(crate) fn barrier(&self, queue: &Queue, event: &Event) -> Call {
        let (count, list) = wait_list(Some(event));
        // SAFETY: live objects.
        unsafe { call!(self.api(), clEnqueueBarrierWithWaitList(queue.raw(), count, list, null_mut())) }
    }

    /// A second reference to an event.
    pub(crate) fn retain_event(&self, event: &Event) -> Call<Event> {
        // SAFETY: a live event.
        unsafe { call!(self.api(), clRetainEvent(event.raw())) }?;
        Ok(Object { raw: event.raw, release: event.release })
    }

    pub(crate) fn wait(&self, event: &Event) -> Call {
        let (count, list) = wait_list(Some(event));
        // SAFETY: a live event.
        unsafe { call!(self.api(), clWaitForEvents(count, list)) }
    }

    pub(crate) fn flush(&self, queue: &Queue) -> Call {
        // SAFETY: a live queue.
        unsafe { call!(self.api(), clFlush(queue.raw())) }
    }

    pub(crate) fn finish(&self, queue: &Queue) -> Call {
        // SAFETY: a live queue.
        unsafe { call!(self.api(), clFinish(queue.raw())) }
    }
}

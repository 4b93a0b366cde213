//! Memory on a device: allocating, sharing and transferring.

#![allow(unsafe_code)] // Passes host memory to the driver.

use crate::buffers::{Origin, Slot};
use crate::driver::{Call, Event, Fault};
use crate::staging::Staged;
use crate::state::{Sharing, State};
use crate::timeline::{LastUse, Route};
use libtensor_core::backend::{Buffer, FOREVER, FenceNumber};
use libtensor_core::{Result, ensure, error};
use opencl_sys::{CL_MEM_READ_ONLY, CL_MEM_USE_HOST_PTR, CL_MEM_WRITE_ONLY, cl_mem_flags};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;

/// Of `cl_qcom_ext_host_ptr`: the host pointer is that of a descriptor, such as of an ION allocation.
/// The memory itself is aligned to the device's pages.
const CL_MEM_EXT_HOST_PTR_QCOM: cl_mem_flags = 1 << 29;

/// The commands from one review of the spares to the next.
const REVIEW_COMMANDS: u64 = 1 << 14;

/// The least demanding first. The second is Intel's rule.
const SHARINGS: [Sharing; 2] =
    [Sharing { align_bytes: 64, size_step_bytes: 1 }, Sharing { align_bytes: 4096, size_step_bytes: 64 }];

#[repr(C, align(8192))]
struct Pages([u8; 8192]);

impl State {
    /// Makes a driver call that needs memory. If there is none, gives every spare back and tries again.
    #[inline]
    pub(crate) fn attempt<T>(&mut self, call: impl Fn(&Self) -> Call<T>) -> Result<T> {
        let mut retried = false;
        loop {
            match call(self) {
                Ok(made) => return Ok(made),
                Err(fault) => self.recover(fault, std::mem::replace(&mut retried, true))?,
            }
        }
    }

    /// Fails, unless another try could help.
    #[cold]
    fn recover(&mut self, fault: Fault, retried: bool) -> Result<()> {
        if retried || !fault.is_memory() {
            self.timeline.survive(fault)?;
            let (mib, call, name) = ((self.properties.memory_bytes >> 20) as usize, fault.call, fault.name());
            let full = error!(
                Memory,
                "the device is out of memory, of which it has {} MiB: {} returned {}", mib, call, name
            );
            return Err(if fault.is_memory() { full } else { fault.into() });
        }
        while let Some(spare) = self.buffers.spares.take_any() {
            self.destroy(spare);
        }
        self.timeline.survive(fault)
    }

    /// Like [`attempt`](Self::attempt), for a call on one buffer.
    pub(crate) fn attempt_on<T>(
        &mut self,
        buffer: Buffer,
        call: impl Fn(&Self, &Slot) -> Call<T>,
    ) -> Result<T> {
        let made =
            self.attempt(|state| state.buffers.get(buffer).map(|slot| call(state, slot)).transpose())?;
        made.ok_or_else(|| error!(Handle, "the device has no such buffer"))
    }

    pub(crate) fn allocate(&mut self, origin: Origin, size_bytes: usize) -> Result<Buffer> {
        self.timeline.check()?;
        let sizes = self.buffers.fitting_sizes(size_bytes);
        if let Some(buffer) = self.buffers.spares.take(origin, &sizes) {
            return Ok(buffer);
        }
        self.check_size(size_bytes)?;
        let size_bytes =
            self.buffers.spares.recall(origin, &sizes).unwrap_or_else(|| self.buffers.rounded(size_bytes));
        let host_visible = self.shares_memory || origin == Origin::Pinned;
        let mem = self.attempt(|state| state.timeline.driver.buffer(size_bytes, host_visible))?;
        self.allocations += 1;
        Ok(self.buffers.insert(mem, size_bytes, origin, true))
    }

    pub(crate) fn check_size(&self, size_bytes: usize) -> Result<()> {
        let largest = self.properties.max_buffer_bytes.try_into().unwrap_or(usize::MAX);
        let fits = size_bytes <= largest;
        ensure!(fits, Memory, "{} bytes are more than the device's largest buffer, {}", size_bytes, largest);
        Ok(())
    }

    pub(crate) fn allocate_pinned(&mut self, size_bytes: usize) -> Result<(Buffer, NonNull<u8>)> {
        let buffer = self.allocate(Origin::Pinned, size_bytes)?;
        let size_bytes = self.buffers.require(buffer)?.size_bytes;
        let address = self.map(buffer, size_bytes);
        let address = address.inspect_err(|_| self.free(buffer))?;
        self.buffers.note_pinned(address, size_bytes);
        Ok((buffer, address))
    }

    /// On a lost device, buffers stay in the table until it is closed.
    pub(crate) fn free(&mut self, buffer: Buffer) {
        if self.timeline.check().is_err() {
            return;
        }
        if !self.buffers.keep(buffer) {
            self.destroy(buffer);
        }
        while let Some(spare) = self.buffers.spares.take_excess() {
            self.destroy(spare);
        }
    }

    /// Gives back the spares that nothing has wanted since the last review.
    #[cold]
    pub(crate) fn review_spares(&mut self, place: u64) {
        self.next_review = place + REVIEW_COMMANDS;
        while let Some(spare) = self.buffers.spares.take_idle() {
            self.destroy(spare);
        }
        while self.timeline.staging.spares.take_idle().is_some() {}
    }

    /// Gives a buffer back to the driver, which keeps it for as long as queued work needs it.
    pub(crate) fn destroy(&mut self, buffer: Buffer) {
        if self.buffers.get(buffer).is_some_and(Slot::is_imported) {
            // Should this fail, the next fence releases it.
            _ = self.take_back(buffer);
        }
        let Some(slot) = self.buffers.remove(buffer).filter(|slot| !slot.windows.is_empty()) else { return };
        if self.timeline.hung {
            return std::mem::forget(slot);
        }
        self.timeline.count();
        let (driver, main) = (&self.timeline.driver, &self.timeline.main);
        for window in &slot.windows {
            let unmap = || driver.unmap(main, &slot.mem, window.address);
            _ = unmap().or_else(|_| unmap());
        }
    }

    /// # Safety
    /// As for `Backend::share`.
    pub(crate) unsafe fn share(&mut self, memory: NonNull<[u8]>, writable: bool) -> Option<Buffer> {
        self.timeline.check().ok().filter(|()| self.shares_memory && !self.timeline.may_abandon())?;
        if self.sharing.is_none() {
            self.sharing = Some(self.find_sharing().ok()?);
        }
        let (sharing, size_bytes) = (self.sharing??, memory.len());
        let addresses = memory.addr().get()..memory.addr().get() + size_bytes;
        let fits = addresses.start.is_multiple_of(sharing.align_bytes)
            && !self.buffers.host_ranges.overlaps(&addresses)
            && size_bytes.is_multiple_of(sharing.size_step_bytes)
            && (1..=self.properties.max_buffer_bytes).contains(&(size_bytes as u64));
        // SAFETY: the caller's promise. Without a time-out, no wait for that work ends before it.
        let mem = fits.then(|| unsafe { self.timeline.driver.buffer_over(memory, writable) })?.ok()?;
        self.buffers.host_ranges.insert_shared(addresses);
        Some(self.buffers.insert(mem, size_bytes, Origin::Shared(memory.cast()), writable))
    }

    /// No query tells whether a driver works in the host's memory or in a hidden copy, so this
    /// has it fill some memory, and looks without mapping.
    fn find_sharing(&mut self) -> Result<Option<Sharing>> {
        for sharing in SHARINGS {
            self.timeline.advance()?;
            // It is leaked if the device fails, and so may yet write to it.
            let pages = NonNull::from(Box::leak(Box::new(Pages([0; _]))));
            let size_bytes = 2048 + sharing.size_step_bytes;
            // SAFETY: the offset and the size lie within the pages.
            let start = unsafe { pages.cast::<u8>().add(sharing.align_bytes) };
            let memory = NonNull::slice_from_raw_parts(start, size_bytes);
            let (driver, main) = (&self.timeline.driver, &self.timeline.main);
            // SAFETY: the pages outlive the buffer and the fill.
            let mem = unsafe { driver.buffer_over(memory, true) };
            let filled = mem.and_then(|mem| driver.fill(main, &mem, 0..size_bytes, 1).map(|()| mem));
            self.timeline.finish()?;
            // SAFETY: the fill is over.
            let in_place = unsafe { memory.as_ref() }.iter().all(|&byte| byte == 1);
            let filled = filled.map(drop);
            // SAFETY: it came from a box, and the driver is done with it.
            drop(unsafe { Box::from_raw(pages.as_ptr()) });
            if filled.map(|()| in_place)? {
                return Ok(Some(sharing));
            }
        }
        Ok(None)
    }

    /// # Safety
    /// As for `Backend::adopt`.
    pub(crate) unsafe fn adopt(&mut self, native: *mut c_void, size_bytes: usize) -> Result<Buffer> {
        self.timeline.check()?;
        let native = NonNull::new(native).ok_or_else(|| error!(Argument, "the cl_mem is null"))?;
        // SAFETY: the caller's promise.
        let mem = unsafe { self.timeline.driver.retain_buffer(native) }?;
        let foreign = || error!(Argument, "the cl_mem is not a buffer in this device's cl_context");
        let (held_bytes, flags) = self.timeline.driver.buffer_traits(&mem)?.ok_or_else(foreign)?;
        ensure!(held_bytes >= size_bytes, Shape, "the cl_mem has {} bytes, not {}", held_bytes, size_bytes);
        ensure!(flags & CL_MEM_WRITE_ONLY == 0, Argument, "kernels cannot read a CL_MEM_WRITE_ONLY buffer");
        let is_over_host = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM) == CL_MEM_USE_HOST_PTR;
        let address = if is_over_host && self.properties.unified_memory {
            self.timeline.driver.host_address(&mem)?
        } else {
            0
        };
        // A device that works in the host's memory would fault on its vector accesses.
        ensure!(address.is_multiple_of(16), Argument, "the cl_mem's host pointer is not aligned to 16 bytes");
        let buffer = self.buffers.insert(mem, held_bytes, Origin::Adopted, flags & CL_MEM_READ_ONLY == 0);
        if address != 0 {
            self.buffers.host_ranges.insert_adopted(buffer, address..address.saturating_add(held_bytes));
        }
        Ok(buffer)
    }

    /// Counts a command on the main queue that uses a buffer.
    pub(crate) fn use_on_main(&mut self, buffer: Buffer) -> Result<()> {
        self.timeline.check()?;
        let place = self.timeline.advance()?;
        self.timeline.touch(&mut self.buffers.require(buffer)?.last, place)
    }

    /// Likewise, for a command that can be waited for.
    fn await_on_main(&mut self, buffer: Buffer) -> Result<()> {
        self.timeline.check()?;
        self.timeline.release_acquired()?;
        self.use_on_main(buffer)
    }

    /// Chooses the queue for an upload or a map.
    pub(crate) fn route(&mut self, buffer: Buffer, upload_bytes: usize) -> Result<Route> {
        self.timeline.check()?;
        let slot = self.buffers.require(buffer)?;
        let route =
            if slot.exposed.get() { Route::Main } else { self.timeline.route(slot.last, upload_bytes) };
        if route == Route::Main {
            self.await_on_main(buffer)?;
        }
        Ok(route)
    }

    pub(crate) fn wait_for_use(&mut self, last: LastUse) -> Result<()> {
        match self.timeline.fence_after(last) {
            Some((fence, _)) => self.timeline.wait(fence, FOREVER).map(drop),
            None => self.timeline.finish(),
        }
    }

    /// # Safety
    /// As for `Backend::upload`.
    pub(crate) unsafe fn upload(
        &mut self,
        from: NonNull<[u8]>,
        to: Buffer,
        offset_bytes: usize,
    ) -> Result<FenceNumber> {
        if from.is_empty() {
            return self.transferred_nothing();
        }
        if self.buffers.require(to)?.is_imported() {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_by_host(to, offset_bytes, from, true) };
        }
        let route = self.route(to, from.len())?;
        self.timeline.make_room()?;
        // SAFETY: the caller's promise.
        let mut staged = unsafe { self.stage(from, false) }?;
        let from = staged.as_mut().map_or(from, Staged::memory);
        let event = self.attempt_on(to, |State { timeline, .. }, slot| {
            let after = if let Route::Side(after) = route { timeline.event(after) } else { None };
            // SAFETY: the caller's promise, or the fence that the event becomes keeps the memory.
            unsafe { timeline.driver.write(timeline.queue(route), from, (&slot.mem, offset_bytes), after) }
        })?;
        let fence = self.transferred(route, event, staged)?;
        if route != Route::Main {
            self.buffers.require(to)?.last.side = fence;
        }
        Ok(fence)
    }

    /// # Safety
    /// As for `Backend::download`.
    pub(crate) unsafe fn download(
        &mut self,
        from: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<FenceNumber> {
        if to.is_empty() {
            return self.transferred_nothing();
        }
        if self.buffers.require(from)?.is_imported() {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_by_host(from, offset_bytes, to, false) };
        }
        self.await_on_main(from)?;
        self.timeline.make_room()?;
        // SAFETY: the caller's promise; the copy lands before its fence counts as reached.
        let mut staged = unsafe { self.stage(to, true) }?;
        let to = staged.as_mut().map_or(to, Staged::memory);
        let event = self.attempt_on(from, |State { timeline, .. }, slot| {
            // SAFETY: the caller's promise, or the fence that the event becomes keeps the memory.
            unsafe { timeline.driver.read(&timeline.main, (&slot.mem, offset_bytes), to) }
        })?;
        self.transferred(Route::Main, event, staged)
    }

    /// A copy for a transfer to work on, if it needs one. Pinned memory is the driver's own.
    ///
    /// # Safety
    /// As for `Staging::stage`.
    unsafe fn stage(&mut self, memory: NonNull<[u8]>, is_download: bool) -> Result<Option<Staged>> {
        let needed = self.timeline.may_abandon() && !self.buffers.is_pinned(memory);
        // SAFETY: the same contract.
        needed.then(|| unsafe { self.timeline.staging.stage(memory, is_download) }).transpose()
    }

    fn transferred(&mut self, route: Route, event: Event, staged: Option<Staged>) -> Result<FenceNumber> {
        let timed = self.timing.as_ref().and_then(|_| self.timeline.driver.retain_event(&event).ok());
        let fence = self.timeline.mark(route, event, staged)?;
        if let Some(timing) = &mut self.timing {
            timing.push(&mut self.timeline, timed, None);
        }
        Ok(fence)
    }

    pub(crate) fn transferred_nothing(&mut self) -> Result<FenceNumber> {
        if let Some(timing) = &mut self.timing {
            timing.push(&mut self.timeline, None, None);
        }
        Ok(0)
    }

    /// False if zeros must be uploaded instead.
    pub(crate) fn zero(&mut self, buffer: Buffer, bytes: Range<usize>) -> Result<bool> {
        if bytes.is_empty() || self.buffers.require(buffer)?.is_imported() {
            return Ok(bytes.is_empty());
        }
        self.use_on_main(buffer)?;
        self.attempt_on(buffer, |State { timeline, .. }, slot| {
            timeline.driver.fill(&timeline.main, &slot.mem, bytes.clone(), 0).map(|()| true)
        })
    }
}

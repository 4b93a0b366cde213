//! Maps of buffers: only the bytes that the host touches, for what it does.
//!
//! Each map is a *window*. It stays open until the device needs the buffer, and serves later accesses within
//! it. OpenCL lets windows overlap only if both read.

use crate::buffers::{Origin, Slot};
use crate::state::State;
use crate::timeline::Route;
use libtensor_core::backend::{Buffer, FOREVER, Mapped, Part};
use libtensor_core::command::Access;
use libtensor_core::{Result, ensure};
use opencl_sys::{CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION};
use std::ops::Range;
use std::ptr::NonNull;

#[derive(Clone)]
pub(crate) struct Window {
    bytes: Range<usize>,
    pub address: NonNull<u8>,
    writes: bool,
    /// It may be under a map of the user's, and so must stay open.
    lasting: bool,
}

impl Window {
    /// Each map is a round trip to the driver. So a program that goes on to touch more parts than this, as a
    /// loop over rows does, gets the whole buffer.
    pub(crate) const MOST: usize = 2;

    /// Where the buffer's first byte would lie.
    fn start(&self) -> *mut u8 {
        self.address.as_ptr().wrapping_sub(self.bytes.start)
    }

    fn is_whole(&self, size_bytes: usize) -> bool {
        self.writes && self.bytes.start == 0 && self.bytes.end >= size_bytes
    }

    fn serves(&self, part: &Part) -> bool {
        let covers = self.bytes.start <= part.bytes.start && part.bytes.end <= self.bytes.end;
        let is_aligned = self.start().addr().is_multiple_of(8) || self.bytes.start == part.bytes.start;
        // What lasts must be in the way of nothing that the engine allows beside the user's maps.
        let is_exact = self.bytes == part.bytes && self.writes == part.access.writes();
        let may_serve = !part.lasting || self.lasting || is_exact;
        covers && is_aligned && may_serve && (self.writes || !part.access.writes())
    }

    fn conflicts(&self, part: &Part) -> bool {
        let overlaps = self.bytes.start < part.bytes.end && part.bytes.start < self.bytes.end;
        overlaps && (self.writes || part.access.writes())
    }
}

impl State {
    /// Maps a buffer's first bytes for any access, in place of its other windows.
    pub(crate) fn map(&mut self, buffer: Buffer, size_bytes: usize) -> Result<NonNull<u8>> {
        if let Some(address) = self.read_in_place(buffer)? {
            return Ok(address);
        }
        if let [window] = &self.buffers.require(buffer)?.windows[..]
            && window.is_whole(size_bytes)
        {
            return Ok(window.address);
        }
        let all =
            Part { bytes: 0..size_bytes, access: Access::ReadWrite, lasting: false, beside_lasting: false };
        self.open_window(buffer, &all, |_| true).map(|window| window.address)
    }

    pub(crate) fn map_part(&mut self, buffer: Buffer, size_bytes: usize, part: &Part) -> Result<Mapped> {
        if let Some(address) = self.read_in_place(buffer)? {
            return Ok(Mapped::Whole(address));
        }
        let windows = &mut self.buffers.require(buffer)?.windows;
        windows.iter_mut().for_each(|window| window.lasting &= part.beside_lasting);
        if let Some(window) = windows.iter_mut().find(|window| window.serves(part)) {
            window.lasting |= part.lasting;
            return Ok(Mapped::Part(window.start()));
        }
        let is_crowded = windows.iter().filter(|window| !window.lasting).count() >= Window::MOST;
        if is_crowded && !part.beside_lasting {
            return self.map(buffer, size_bytes).map(Mapped::Whole);
        }
        let is_blocked = windows.iter().any(|window| window.lasting && window.conflicts(part));
        ensure!(!is_blocked, Busy, "the tensor's storage is mapped; unmap it first");
        let window = self
            .open_window(buffer, part, |window| !window.lasting && (is_crowded || window.conflicts(part)))?;
        Ok(if window.is_whole(size_bytes) {
            Mapped::Whole(window.address)
        } else {
            Mapped::Part(window.start())
        })
    }

    /// The address of read-only memory that the device reads in place. A map could write to it, and waiting is enough.
    fn read_in_place(&mut self, buffer: Buffer) -> Result<Option<NonNull<u8>>> {
        self.timeline.check()?;
        match *self.buffers.require(buffer)? {
            Slot { origin: Origin::Shared(address), writable: false, last, .. } => {
                self.wait_for_use(last).map(|()| Some(address))
            }
            _ => Ok(None),
        }
    }

    /// Maps a part, once the windows that it `replaces` are closed.
    fn open_window(
        &mut self,
        buffer: Buffer,
        part: &Part,
        replaces: impl Fn(&Window) -> bool,
    ) -> Result<Window> {
        let slot = self.buffers.require(buffer)?;
        let flags = match part.access {
            Access::Read => CL_MAP_READ,
            // The user's own memory may be the source of the write, too.
            Access::Write if matches!(slot.origin, Origin::Shared(_)) => CL_MAP_WRITE,
            Access::Write => CL_MAP_WRITE_INVALIDATE_REGION,
            _ => CL_MAP_READ | CL_MAP_WRITE,
        };
        // No work is queued on a buffer that has a window.
        let route = if slot.windows.is_empty() { self.route(buffer, 0)? } else { Route::Side(0) };
        if let Route::Side(after) = route {
            self.timeline.wait(after, FOREVER)?;
        }
        self.close_windows(buffer, route, replaces)?;
        let (address, event) = self.attempt_on(buffer, |State { timeline, .. }, slot| {
            timeline.driver.map(timeline.queue(route), &slot.mem, &part.bytes, flags)
        })?;
        let window = Window {
            bytes: part.bytes.clone(),
            address,
            writes: part.access.writes(),
            lasting: part.lasting,
        };
        self.buffers.require(buffer)?.windows.push(window.clone());
        self.timeline.complete(route, &event).map(|()| window)
    }

    fn close_windows(
        &mut self,
        buffer: Buffer,
        route: Route,
        chosen: impl Fn(&Window) -> bool,
    ) -> Result<()> {
        while let Some(index) = self.buffers.require(buffer)?.windows.iter().rposition(&chosen) {
            self.attempt_on(buffer, |State { timeline, .. }, slot| {
                timeline.driver.unmap(timeline.queue(route), &slot.mem, slot.windows[index].address)
            })?;
            self.buffers.require(buffer)?.windows.remove(index);
        }
        Ok(())
    }

    pub(crate) fn unmap(&mut self, buffer: Buffer) -> Result<()> {
        self.timeline.check()?;
        if self.buffers.require(buffer)?.windows.is_empty() {
            return Ok(());
        }
        self.use_on_main(buffer)?;
        self.close_windows(buffer, Route::Main, |_| true)
    }
}

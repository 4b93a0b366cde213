//! Buffers over the user's dma-bufs: importing each once, going from one to the next, and the host's copies.
//!
//! Only kernels are given an imported buffer. Arm's extension has forbidden reads, writes, maps and fills of one,
//! and most drivers that have it cannot say which version they follow. So the host copies through a map of its own.

#![allow(unsafe_code)] // Copies to and from a dma-buf's map.

use crate::buffers::{Origin, Slot};
use crate::dma_buf::{Descriptor, DmaBuf};
use crate::driver::{Importer, Mem};
use crate::state::State;
use libtensor_core::backend::{Buffer, FOREVER, FenceNumber};
use libtensor_core::{Error, Result, ensure, error};
use std::ptr::NonNull;

/// The most dma-bufs that one buffer keeps imported: as many as a queue of V4L2's usually can have.
const MOST_IMPORTS: usize = 32;

struct Import {
    /// `None` where dma-bufs are copied.
    mem: Option<Mem>,
    dma_buf: DmaBuf,
}

/// The dma-bufs that one buffer has been.
pub(crate) struct Imports {
    /// Without one, the buffer is the driver's own, and holds a copy.
    pub importer: Option<Importer>,
    /// What is used of each.
    size_bytes: usize,
    current: Import,
    /// The least recently used first.
    earlier: Vec<Import>,
}

fn no_dma_buf() -> Error {
    error!(Argument, "the tensor does not wrap a dma-buf")
}

impl State {
    fn imports(&mut self, buffer: Buffer) -> Result<&mut Imports> {
        self.buffers.require(buffer)?.imports.as_deref_mut().ok_or_else(no_dma_buf)
    }

    /// A buffer for a dma-buf, and the bytes that were copied for it.
    pub(crate) fn import_dma_buf(
        &mut self,
        descriptor: i32,
        size_bytes: usize,
        writable: bool,
    ) -> Result<(Buffer, usize)> {
        self.timeline.check()?;
        let dma_buf = DmaBuf::new(&Descriptor::new(descriptor)?, size_bytes, writable)?;
        let importer = self.importer;
        if writable {
            let name = &*self.properties.name;
            ensure!(
                importer.is_some(),
                Unsupported,
                "{} imports no dma-buf, and copies only a read-only one",
                name
            );
            let is_safe = !self.timeline.may_abandon();
            ensure!(is_safe, Unsupported, "a device with a time-out takes only a read-only dma-buf");
        }
        let mut current = self.import(importer, dma_buf, writable)?;
        let (mem, held_bytes) = match &current.mem {
            Some(mem) => {
                (self.attempt(|state| state.timeline.driver.share_buffer(mem))?, current.dma_buf.size_bytes)
            }
            None => {
                self.check_size(size_bytes)?;
                (self.attempt(|state| state.timeline.driver.buffer(size_bytes.max(1), false))?, size_bytes)
            }
        };
        let buffer = self.buffers.insert(mem, held_bytes, Origin::DmaBuf, writable);
        let copied_bytes =
            self.refresh(buffer, &mut current, size_bytes).inspect_err(|_| self.free(buffer))?;
        let earlier = Vec::with_capacity(MOST_IMPORTS);
        self.buffers.require(buffer)?.imports =
            Some(Box::new(Imports { importer, size_bytes, current, earlier }));
        Ok((buffer, copied_bytes))
    }

    fn import(&mut self, importer: Option<Importer>, dma_buf: DmaBuf, writable: bool) -> Result<Import> {
        let Some(importer) = importer else { return Ok(Import { mem: None, dma_buf }) };
        self.check_size(dma_buf.size_bytes)?;
        let mem = self.attempt(|state| {
            state.timeline.driver.import(importer, dma_buf.descriptor(), dma_buf.size_bytes, writable)
        })?;
        self.allocations += 1;
        Ok(Import { mem: Some(mem), dma_buf })
    }

    /// Copies a dma-buf that is not imported into its buffer, and returns the bytes that it copied.
    fn refresh(&mut self, buffer: Buffer, import: &mut Import, size_bytes: usize) -> Result<usize> {
        if import.mem.is_some() {
            return Ok(0);
        }
        // A profile has a span for each of the engine's own transfers, and for no other.
        let timing = self.timing.take();
        let copied = import.dma_buf.access(false, |address| {
            // SAFETY: the dma-buf has that many bytes, and stays mapped until the fence is reached.
            let fence =
                unsafe { self.upload(NonNull::slice_from_raw_parts(address, size_bytes), buffer, 0) }?;
            self.timeline.wait(fence, FOREVER)
        });
        self.timing = timing;
        copied?.map(|_| size_bytes)
    }

    pub(crate) fn is_dma_buf(&self, buffer: Buffer, descriptor: i32) -> Result<bool> {
        let imports =
            self.buffers.get(buffer).and_then(|slot| slot.imports.as_ref()).ok_or_else(no_dma_buf)?;
        Ok(imports.current.dma_buf.is(&Descriptor::new(descriptor)?))
    }

    /// Makes a buffer another dma-buf, or the same one refilled. Returns the bytes that were copied for it.
    pub(crate) fn rebind_dma_buf(&mut self, buffer: Buffer, descriptor: i32) -> Result<usize> {
        self.timeline.check()?;
        let descriptor = Descriptor::new(descriptor)?;
        let slot = self.buffers.require(buffer)?;
        let (writable, mut imports) = (slot.writable, slot.imports.take().ok_or_else(no_dma_buf)?);
        let copied_bytes = self.rebind(buffer, &mut imports, &descriptor, writable);
        self.buffers.require(buffer)?.imports = Some(imports);
        copied_bytes
    }

    fn rebind(
        &mut self,
        buffer: Buffer,
        imports: &mut Imports,
        descriptor: &Descriptor,
        writable: bool,
    ) -> Result<usize> {
        let Imports { importer, size_bytes, current, earlier } = imports;
        if importer.is_some() {
            self.take_back(buffer)?;
        }
        if current.dma_buf.is(descriptor) {
            return self.refresh(buffer, current, *size_bytes);
        }
        let mut next = match earlier.iter().position(|import| import.dma_buf.is(descriptor)) {
            Some(index) => earlier.remove(index),
            None => self.import(*importer, DmaBuf::new(descriptor, *size_bytes, writable)?, writable)?,
        };
        let copied_bytes = self.refresh(buffer, &mut next, *size_bytes)?;
        if let Some(mem) = &next.mem {
            let mem = self.attempt(|state| state.timeline.driver.share_buffer(mem))?;
            self.buffers.exchange(buffer, mem, next.dma_buf.size_bytes)?;
        }
        if earlier.len() + 1 == MOST_IMPORTS {
            earlier.remove(0);
        }
        earlier.push(std::mem::replace(current, next));
        Ok(copied_bytes)
    }

    /// Waits until the device is done with an imported buffer, and has released it.
    pub(crate) fn take_back(&mut self, buffer: Buffer) -> Result<()> {
        let Slot { id, last, exposed, .. } = self.buffers.require(buffer)?;
        let last = *last;
        if self.timeline.reclaim(*id) || exposed.get() {
            self.timeline.finish()
        } else {
            self.wait_for_use(last)
        }
    }

    /// An upload to an imported buffer if it `writes`, or else a download. It is done when this returns.
    ///
    /// # Safety
    /// `memory` is valid for reading if the buffer is written, and else for writing.
    pub(crate) unsafe fn copy_by_host(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        memory: NonNull<[u8]>,
        writes: bool,
    ) -> Result<FenceNumber> {
        self.take_back(buffer)?;
        let dma_buf = &mut self.imports(buffer)?.current.dma_buf;
        let fits = offset_bytes.checked_add(memory.len()).is_some_and(|end| end <= dma_buf.size_bytes);
        ensure!(fits, Argument, "the transfer ends past the dma-buf");
        // SAFETY: the caller's promise, and the range lies within the map.
        dma_buf.access(writes, |address| unsafe {
            let (ours, theirs) = (memory.cast::<u8>(), address.add(offset_bytes));
            if writes { theirs.copy_from(ours, memory.len()) } else { theirs.copy_to(ours, memory.len()) }
        })?;
        self.transferred_nothing()
    }
}

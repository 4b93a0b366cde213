//! Tensors that are exported by DLPack.
//!
//! A garbage collector may call a deleter from any thread, even in the middle of a call on the
//! context. So a deleter only pushes its export onto a list, which the context's next call empties.

use super::{CPU, Described, Element, Managed, OPENCL, READ_ONLY, is_opencl};
use core::ptr::{NonNull, null_mut, with_exposed_provenance_mut};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use libtensor_core::command::Access;
use libtensor_core::engine::{DeviceId, Engine, Export, TensorId};
use libtensor_core::{MAX_RANK, Result, ensure, error};

/// One export, in the context's pool.
#[repr(C)]
struct Exported {
    managed: Managed,
    shape: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    reference: Export,
    /// The next in [`Exports::returned`].
    next: *mut Exported,
}

/// A context's exports.
#[derive(Default)]
pub(crate) struct Exports {
    /// Those whose deleter has been called.
    returned: AtomicPtr<Exported>,
    /// Those that are still in the pool. Only the call that holds the context touches it.
    count: AtomicUsize,
}

unsafe extern "C" fn deleter(managed: *mut Managed) {
    let export = managed.cast::<Exported>();
    // SAFETY: `managed` begins an export, which is the caller's until it is pushed, and whose
    // context is not destroyed before that.
    unsafe {
        let Some(exports) = managed.as_ref().map(|managed| managed.manager.cast::<Exports>()) else { return };
        (*exports).returned.update(Ordering::Release, Ordering::Relaxed, |first| {
            (*export).next = first;
            export
        });
    }
}

impl Exports {
    pub fn export(
        &self,
        engine: &mut Engine<'_>,
        tensor: TensorId,
        device: DeviceId,
        access: Access,
    ) -> Result<NonNull<Managed>> {
        let (layout, on_host) = (*engine.layout(tensor)?, engine.device_number(device)? == 0);
        let element =
            Element::of(layout.dtype).ok_or_else(|| error!(DType, "DLPack has no {}", layout.dtype))?;
        ensure!(on_host || is_opencl(engine, device), Unsupported, "only the host and OpenCL devices export");
        let block = engine.pool_allocate(size_of::<Exported>())?;
        // SAFETY: nothing has used the block.
        let (reference, native) = engine
            .begin_export(tensor, device, access)
            .inspect_err(|_| unsafe { engine.pool_free(block) })?;
        let (mut shape, mut strides) = ([0; MAX_RANK], [0; MAX_RANK]);
        for (axis, (size, stride)) in layout.axes().enumerate() {
            (shape[axis], strides[axis]) = (size as i64, stride as i64);
        }
        let export = block.cast::<Exported>().as_ptr();
        // SAFETY: the block is aligned and holds an export.
        unsafe {
            let tensor = Described {
                data: if layout.is_empty() { null_mut() } else { with_exposed_provenance_mut(native.handle) },
                device_type: if on_host { CPU } else { OPENCL },
                device_id: 0,
                rank: layout.rank() as i32,
                element,
                shape: (&raw const (*export).shape).cast(),
                strides: (&raw const (*export).strides).cast(),
                offset_bytes: native.offset_bytes as u64,
            };
            let (manager, flags) =
                (NonNull::from(self).as_ptr().cast(), if access.writes() { 0 } else { READ_ONLY });
            let managed = Managed { version: [1, 0], manager, deleter: Some(deleter), flags, tensor };
            export.write(Exported { managed, shape, strides, reference, next: null_mut() });
        }
        self.count.fetch_add(1, Ordering::Relaxed);
        Ok(block.cast())
    }

    /// Ends the exports that have been returned. `engine` is that of the context that holds `self`.
    #[inline]
    pub fn collect(&self, engine: &mut Engine<'_>) {
        if !self.returned.load(Ordering::Relaxed).is_null() {
            self.collect_all(engine);
        }
    }

    #[cold]
    fn collect_all(&self, engine: &mut Engine<'_>) {
        // Ending an export may return another, where the storage was imported from this very context.
        while let first @ Some(_) = NonNull::new(self.returned.swap(null_mut(), Ordering::Acquire)) {
            let mut next = first;
            while let Some(export) = next {
                // SAFETY: `export` put it in this engine's pool, and its borrower has given it up.
                unsafe {
                    let ended = export.read();
                    next = NonNull::new(ended.next);
                    engine.pool_free(export.cast());
                    engine.end_export(ended.reference);
                }
                self.count.fetch_sub(1, Ordering::Relaxed);
            }
        }
    }

    /// Fails while a borrower may still use the context's memory.
    pub fn check_none(&self) -> Result<()> {
        let count = self.count.load(Ordering::Relaxed);
        ensure!(
            count == 0,
            Busy,
            "{} tensors are lent by DLPack; their deleters must be called first",
            count
        );
        Ok(())
    }
}

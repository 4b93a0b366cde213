//! The engine: a context at the level of handles. The C ABI and the safe Rust API are thin layers on it.

mod borrowed;
pub(crate) mod capture;
pub(crate) mod commands;
mod copies;
mod custom;
mod devices;
#[cfg_attr(target_os = "none", path = "no_dma_buf.rs")]
mod dma_buf;
mod elements;
mod exports;
mod handle;
mod held;
mod host_access;
mod layers;
mod limits;
mod mel;
mod objects;
pub(crate) mod print;
mod registry;
mod submit;
mod tensors;
mod views;

pub use crate::layout::{INFER, KEEP};
pub use crate::memory::{Filling, Growth, System, refused};
pub use crate::storage::{Counters, Event, FORKED, Kind, Layer, MAX_LAYER_BYTES, Observer, Owner, Watcher};
pub use copies::{Native, Residency};
pub use custom::{KERNEL_PRELUDE, KernelText, LaunchArg, Metadata, check_constant_size};
pub use devices::Fence;
pub use elements::{At, Value};
pub use exports::Export;
pub use handle::{DeviceId, HandleKind, KernelId, RecordingId, TensorId};
pub use held::Held;
pub use limits::{Limits, MAX_DEVICES};
pub use mel::MelStyle;
pub use submit::Arg;

use crate::capacities::MAX_INTERVALS;
use crate::memory::{IfHosted, Region, Table};
use crate::storage::{HOST, Storages};
use crate::{DType, Error, Result, ensure};
use capture::Capture;
use commands::{CommandMemory, Recorded};
use core::mem::MaybeUninit;
use handle::Issuer;
use objects::Object;
use registry::Tensors;

/// Tensors, devices and recordings, kept in memory that the caller lends for `'m`.
#[repr(C)]
pub struct Engine<'m> {
    /// The device that ops run on.
    pub(crate) current: u8,
    pub(crate) fallback: bool,
    pub(crate) winograd: bool,
    pub(crate) compact_weights: IfHosted<bool>,
    pub(crate) precision: IfHosted<DType>,
    tensors: Tensors<'m>,
    pub(crate) storages: Storages<'m>,
    pub(crate) commands: Table<'m, Recorded>,
    objects: Table<'m, Option<Object>>,
    pub(crate) command_memory: CommandMemory<'m>,
    /// The recording that is being made.
    pub(crate) capture: Option<Capture>,
}

impl<'m> Engine<'m> {
    /// A context whose tables need [`Limits::table_bytes`] or [`Limits::small_table_bytes`], and whose
    /// host data goes into `pool`.
    ///
    /// Handles are marked with the tables' address and with `seed`. Where one context follows
    /// another at the same address, a new seed makes the old handles foreign.
    ///
    /// # Safety
    /// The engine is dropped before `'m` ends, since devices may use the pool until then. Whoever it
    /// gives memory for [`Access::Write`](crate::command::Access::Write) writes every element.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub unsafe fn new(
        tables: &'m mut [MaybeUninit<u8>],
        pool: &'m mut [MaybeUninit<u8>],
        limits: &Limits,
        seed: u32,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::growing(tables, pool, limits, seed, Growth::default()) }
    }

    /// [`new`](Self::new), with regions that may grow. Such tables need [`Limits::first_table_bytes`].
    ///
    /// # Safety
    /// As for `new`.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub unsafe fn growing(
        tables: &'m mut [MaybeUninit<u8>],
        pool: &'m mut [MaybeUninit<u8>],
        limits: &Limits,
        seed: u32,
        growth: Growth<'m>,
    ) -> Result<Self> {
        limits.check()?;
        let address = tables.as_ptr().addr() as u64;
        let issuer = Issuer::new(seed.wrapping_add((address ^ address >> 32) as u32));
        let body_bytes =
            if growth.tables.is_some() { 0 } else { CommandMemory::least_bytes(limits.commands) };
        let mut region = Region::new(tables, body_bytes, growth.tables);
        let intervals = limits.intervals.min(MAX_INTERVALS as u32) as u8;
        let tensors = Tensors::new(&mut region, limits.tensors, issuer);
        let commands = Table::new(&mut region, limits.commands);
        let objects = Table::new(&mut region, limits.objects);
        Ok(Self {
            storages: Storages::new(
                &mut region,
                pool,
                growth.pool,
                limits.storages,
                limits.devices,
                intervals,
            )?,
            command_memory: CommandMemory::new(region.into_rest(), growth.tables),
            tensors,
            commands,
            objects,
            capture: None,
            current: HOST,
            fallback: false,
            winograd: true,
            compact_weights: IfHosted::default(),
            precision: IfHosted::default(),
        })
    }

    #[inline(always)]
    fn issuer(&self) -> Issuer {
        self.tensors.issuer
    }

    /// Makes an op that would move bytes between devices fail, until [`sync`](Self::sync) has.
    pub fn set_strict(&mut self, strict: bool) {
        self.storages.devices.strict = strict;
    }

    /// Lets an op that the current device lacks run on the host.
    pub fn set_fallback(&mut self, allowed: bool) {
        self.fallback = allowed;
    }

    /// Lets the convolutions that are recorded from now on use Winograd's algorithm, as at first, or not.
    pub fn set_winograd(&mut self, allowed: bool) {
        self.winograd = allowed;
    }

    /// Keeps the packed weights of the recordings that end or are tuned from now on no larger than the originals.
    pub fn set_compact_weights(&mut self, compact: bool) {
        self.compact_weights = IfHosted::new(Some(compact));
    }

    /// Chooses f32, as at first, or f16 for the ops and the models that are issued from now on.
    pub fn set_precision(&mut self, precision: DType) -> Result<()> {
        let is_offered = matches!(precision, DType::F32 | DType::F16);
        ensure!(is_offered, Argument, "the precision is f32 or f16, not {}", precision);
        self.precision = IfHosted::new(Some(precision));
        Ok(())
    }

    /// What [`set_precision`](Self::set_precision) chose; on bare metal, f32.
    #[inline(always)]
    pub fn precision(&self) -> DType {
        self.precision.get().unwrap_or(DType::F32)
    }

    /// Tells the observers of a failed call, and fails the recording that is being made. The
    /// layers above call it once for each error that they return.
    #[cold]
    pub fn report(&mut self, error: &Error) {
        self.storages.devices.emit(&Event::Error(error));
        self.fail_recording(error);
    }

    #[inline(always)]
    pub(crate) fn fail_recording(&mut self, error: &Error) {
        if let Some(capture) = &mut self.capture {
            capture.failure.get_or_insert(self.storages.layers.current().blame(*error));
        }
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        (0..self.objects.high_water()).for_each(|index| self.close_object(index));
    }
}

//! Storages, their copies on each device, and the transfers that keep them coherent.
//!
//! They lie beneath the engine's handles. Storages are indices into a table, and devices are numbers, of
//! which [`HOST`] is the first.

mod access;
mod attached;
mod coherence;
mod devices;
mod eviction;
mod execute;
mod fork;
mod intervals;
mod layers;
mod lifetime;
mod logging;
mod packed;
mod parts;
mod placement;
mod rehearsal;
mod state;
mod trace;
mod transfer;
mod untracked;

pub(crate) use access::Cause;
pub(crate) use execute::{OVERLAP, PreparedLaunch, check_overlap};
pub use fork::FORKED;
pub use layers::{Layer, MAX_LAYER_BYTES};
pub(crate) use layers::{LayerId, Layers, Naming};
pub(crate) use rehearsal::Needs;
pub use state::{Kind, Owner};
pub(crate) use state::{Origin, Storage};
pub use trace::{Counters, Event, Observer, Watcher};
pub(crate) use untracked::is_large;

use crate::Result;
use crate::memory::{Pool, Region, Stack, System, Table};
use coherence::Replica;
use core::mem::MaybeUninit;
use devices::{Device, Devices};
use packed::PackedConstants;

/// The number of the host among the devices.
pub(crate) const HOST: u8 = 0;

/// All storages, with the pool and the devices that hold their copies.
///
/// Here and in its parts, `repr(C)` keeps the busy fields within reach of Thumb's short loads.
#[repr(C)]
pub(crate) struct Storages<'m> {
    pub table: Table<'m, Storage>,
    /// One for each storage and each possible device, by storage.
    replicas: Stack<'m, Replica>,
    pub pool: Pool<'m>,
    pub devices: Devices<'m>,
    pub layers: Layers,
    pub packed: PackedConstants,
}

/// One storage with its copies, and all that moving bytes between them needs.
pub(crate) struct Copies<'a, 'm> {
    pub state: &'a mut Storage,
    /// One for each device that is open.
    replicas: &'a mut [Replica],
    pub devices: &'a mut Devices<'m>,
    pool: &'a mut Pool<'m>,
}

impl<'m> Storages<'m> {
    pub const fn table_bytes(storages: u32, devices: u32) -> usize {
        Table::<Storage>::bytes_for(storages)
            .saturating_add(Region::bytes_for::<Replica>(storages.saturating_mul(devices)))
            .saturating_add(Region::bytes_for::<Device>(devices))
    }

    /// Carves the last tables out of the region, and fails if any did not fit.
    #[inline(always)]
    pub fn new(
        region: &mut Region<'m>,
        pool: &'m mut [MaybeUninit<u8>],
        system: Option<&'m dyn System>,
        storages: u32,
        devices: u32,
        intervals: u8,
    ) -> Result<Self> {
        let (replicas, devices) = (region.carve_or_grow(storages * devices), region.carve(devices));
        let table = Table::new(region, storages);
        region.check()?;
        let (mut pool, devices) = (Pool::new(pool), Devices::new(devices, intervals));
        if let Some(system) = system {
            pool.grow_from(system)?;
        }
        Ok(Self {
            table,
            replicas,
            pool,
            devices,
            layers: Layers::default(),
            packed: PackedConstants::default(),
        })
    }

    pub fn copies(&mut self, storage: u32) -> Copies<'_, 'm> {
        let replicas = &mut self.replicas[self.devices.replicas_of(storage)];
        let state = &mut self.table[storage];
        (state.ready, state.ready_on_host) = Default::default();
        Copies { state, replicas, devices: &mut self.devices, pool: &mut self.pool }
    }
}

impl Copies<'_, '_> {
    fn replica(&mut self, device: u8) -> &mut Replica {
        &mut self.replicas[usize::from(device)]
    }
}

impl Drop for Storages<'_> {
    fn drop(&mut self) {
        for storage in 0..self.table.high_water() {
            if self.table.generation(storage).is_some() {
                self.destroy_storage(storage);
            }
        }
    }
}

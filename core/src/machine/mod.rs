//! The machine: storages, their copies on each device, and the transfers that keep them coherent.
//!
//! It lies beneath the handles. Storages are indices into its table, and devices are numbers, of
//! which [`HOST`] is the first.

mod access;
mod coherence;
mod devices;
mod eviction;
mod execute;
mod intervals;
mod logging;
mod placement;
mod storage;
mod trace;
mod transfer;

pub(crate) use access::Cause;
pub(crate) use execute::{Fixed, check_overlap};
pub(crate) use intervals::MAX_INTERVALS;
pub use storage::{Kind, Owner};
pub(crate) use storage::{Origin, Storage};
pub use trace::{Activity, Event, Observer, Watcher};

use crate::host::{Host, Workers};
use crate::memory::{Placed, Pool, Region, Stack, Table};
use coherence::Replica;
use devices::Device;

/// The number of the host among the devices.
pub(crate) const HOST: u8 = 0;

pub(crate) struct Machine<'m> {
    pub storages: Table<'m, Storage>,
    /// One for each storage and each possible device, by storage.
    replicas: Stack<'m, Replica>,
    devices: Stack<'m, Device>,
    pub pool: Pool<'m>,
    host: Host,
    workers: Option<Placed<dyn Workers>>,
    observers: [Option<Placed<dyn Observer>>; 2],
    pub activity: Activity,
    /// A bit for each device that is lost.
    lost: u32,
    interval_capacity: u8,
    pub strict: bool,
}

impl<'m> Machine<'m> {
    pub const fn table_bytes(storages: usize, devices: usize) -> usize {
        Table::<Storage>::bytes_for(storages)
            .saturating_add(Region::bytes_for::<Replica>(storages.saturating_mul(devices)))
            .saturating_add(Region::bytes_for::<Device>(devices))
    }

    #[inline]
    pub fn new(
        region: &mut Region<'m>,
        pool: Pool<'m>,
        storages: usize,
        devices: usize,
        intervals: u8,
    ) -> Self {
        let mut devices = region.carve(devices);
        devices.grow();
        Self {
            storages: Table::new(region, storages),
            replicas: region.carve(storages * devices.capacity()),
            devices,
            pool,
            host: Host::default(),
            workers: None,
            observers: [None, None],
            activity: Activity::default(),
            lost: 0,
            interval_capacity: intervals,
            strict: false,
        }
    }

    /// The replicas of a storage on the devices that are open.
    #[inline]
    fn replicas(&self, storage: u32) -> &[Replica] {
        let start = storage as usize * self.devices.capacity();
        self.replicas.get(start..start + self.devices.len()).unwrap_or_default()
    }

    #[inline]
    fn replicas_mut(&mut self, storage: u32) -> &mut [Replica] {
        let start = storage as usize * self.devices.capacity();
        self.replicas.get_mut(start..start + self.devices.len()).unwrap_or_default()
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        for storage in 0..self.storages.high_water() {
            if self.storages.generation(storage).is_some() {
                self.destroy_storage(storage);
            }
        }
        self.close_devices();
        if let Some(workers) = self.workers.take() {
            self.pool.remove(workers);
        }
        for observer in self.observers.iter_mut().filter_map(Option::take) {
            self.pool.remove(observer);
        }
    }
}

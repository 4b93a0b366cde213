//! Profiles: when each transfer and launch ran.
//!
//! The engine's events give every span its name and its time on the host. A device that times its
//! own work replaces those times when the profile ends.

#![allow(unsafe_code)] // The spans are a block of the pool.

mod report;
mod rows;

pub use report::Profile;

use crate::capacities::HOSTED;
use crate::engine::{Engine, Event, Observer, Watcher};
use crate::storage::LayerId;
use crate::{Result, ensure, error};
use core::ffi::c_void;
use core::ptr::NonNull;
use rows::Rows;

/// The most spans in one profile.
pub const MAX_SPANS: usize = 1 << 20;

/// What a [`Span`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpanKind {
    /// A copy from the host to a device.
    Upload,
    /// A copy from a device to the host.
    Download,
    /// An op, with all that was fused into it.
    Launch,
}

/// One transfer or launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// What it did.
    pub kind: SpanKind,
    /// The device's number; the host is 0.
    pub device: u8,
    /// The op's name, or `upload` or `download`.
    pub name: &'static str,
    /// The size of a transfer.
    pub bytes: usize,
    /// When it began, since the profile did.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// See [`Profile::layer`].
    layer: LayerId,
}

/// A rising count of nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Source);

#[derive(Clone, Copy, Debug)]
enum Source {
    Rust(fn() -> u64),
    Foreign(unsafe extern "C" fn(*mut c_void) -> u64, *mut c_void),
}

impl Clock {
    /// The clock that this function reads. A panic in it aborts the program.
    pub fn new(now_ns: fn() -> u64) -> Self {
        Self(Source::Rust(now_ns))
    }

    /// The clock that a C function reads.
    ///
    /// # Safety
    /// `now_ns(user)` may be called for as long as a profile uses the clock.
    #[doc(hidden)]
    pub unsafe fn foreign(now_ns: unsafe extern "C" fn(*mut c_void) -> u64, user: *mut c_void) -> Self {
        Self(Source::Foreign(now_ns, user))
    }

    fn now_ns(self) -> u64 {
        /// A panic cannot leave this ABI, and so cannot leave a transfer half accounted for.
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn contained(now_ns: fn() -> u64) -> u64 {
            now_ns()
        }
        match self.0 {
            Source::Rust(now_ns) => contained(now_ns),
            // SAFETY: the caller of `foreign` vouched for it.
            Source::Foreign(now_ns, user) => unsafe { now_ns(user) },
        }
    }
}

struct Profiler {
    /// `None` once the profile has ended.
    clock: Option<Clock>,
    origin_ns: u64,
    spans: NonNull<Span>,
    capacity: usize,
    len: usize,
    dropped: usize,
    /// The span whose `Queued` event is next.
    open: Option<Span>,
    /// For each device that times its own work, when it began to.
    timed_since_ns: [Option<u64>; 32],
    /// The table, once a profile that has layers has ended.
    rows: Rows,
}

impl Profiler {
    fn now_ns(&self) -> u64 {
        self.clock.map_or(0, |clock| clock.now_ns().saturating_sub(self.origin_ns))
    }
}

impl Observer for Profiler {
    fn observe(&mut self, event: &Event<'_>) {
        let mut layer_id = LayerId::default();
        let (kind, device, name, bytes) = match *event {
            _ if self.clock.is_none() => return,
            Event::Upload { device, bytes } => (SpanKind::Upload, device, "upload", bytes),
            Event::Download { device, bytes } => (SpanKind::Download, device, "download", bytes),
            Event::Launch { device, name, layer } => {
                layer_id = layer.id;
                (SpanKind::Launch, device, name, 0)
            }
            Event::Queued => {
                match self.open.take() {
                    Some(span) if self.len < self.capacity => {
                        let duration_ns = self.now_ns().saturating_sub(span.start_ns);
                        // SAFETY: the block has room for `capacity` spans.
                        unsafe { self.spans.add(self.len).write(Span { duration_ns, ..span }) };
                        self.len += 1;
                    }
                    span => self.dropped = self.dropped.saturating_add(span.iter().len()),
                }
                return;
            }
            _ => return,
        };
        let start_ns = self.now_ns();
        self.open = Some(Span { kind, device, name, bytes, start_ns, duration_ns: 0, layer: layer_id });
    }

    fn keeps_launch(&self) -> bool {
        self.clock.is_some() && self.len < self.capacity
    }
}

impl Engine<'_> {
    fn profiler(&mut self) -> Result<&mut Profiler> {
        self.observer(Watcher::Profiler).ok_or_else(|| error!(State, "no profile has begun"))
    }

    /// Waits for the devices, drops any earlier profile, and times the next `capacity` transfers
    /// and launches. The spans take memory from the pool.
    pub fn begin_profile(&mut self, capacity: usize, clock: Clock) -> Result<()> {
        ensure!((1..=MAX_SPANS).contains(&capacity), Argument, "a profile has 1 to {} spans", MAX_SPANS);
        self.finish()?;
        self.drop_profile();
        let block = self.pool_allocate(capacity * size_of::<Span>())?;
        let (clock, spans, timed_since_ns) = (Some(clock), block.cast(), [None; _]);
        let mut profiler = Profiler {
            clock,
            origin_ns: 0,
            spans,
            capacity,
            len: 0,
            dropped: 0,
            open: None,
            timed_since_ns,
            rows: Rows::default(),
        };
        profiler.origin_ns = profiler.now_ns();
        if let Err(error) = self.set_observer(Watcher::Profiler, Some(profiler)) {
            // SAFETY: it is the pool's, and its only user is gone.
            unsafe { self.pool_free(block) };
            return Err(error);
        }
        self.start_timing().inspect_err(|_| self.drop_profile())
    }

    fn start_timing(&mut self) -> Result<()> {
        for device in 1..self.storages.devices.count() {
            if !self.storages.devices.is_lost(device)
                && self.storages.devices.call(device, |backend| backend.set_timing(true))?
            {
                let profiler = self.profiler()?;
                profiler.timed_since_ns[usize::from(device) % 32] = Some(profiler.now_ns());
            }
        }
        Ok(())
    }

    /// Waits for the devices, and stops timing. The profile stays until it is dropped.
    pub fn end_profile(&mut self) -> Result<()> {
        let profiler = self.profiler()?;
        ensure!(profiler.clock.take().is_some(), State, "the profile has ended already");
        let mut spans = NonNull::slice_from_raw_parts(profiler.spans, profiler.len);
        let mut result = Ok(());
        for device in 1..self.storages.devices.count() {
            let Some(since_ns) = self.profiler()?.timed_since_ns[usize::from(device) % 32].take() else {
                continue;
            };
            // SAFETY: these spans are written, and the profiler no longer touches them.
            let mut of_device = unsafe { spans.as_mut() }.iter_mut().filter(|span| span.device == device);
            result = result.and(self.storages.devices.call(device, |backend| {
                let collected = backend.collect_times(&mut |ran| {
                    if let Some(span) = of_device.next() {
                        span.start_ns = ran.start.saturating_add(since_ns);
                        span.duration_ns = ran.end.saturating_sub(ran.start);
                    }
                });
                backend.set_timing(false).and(collected)
            }));
        }
        if HOSTED && result.is_ok() {
            // SAFETY: as above.
            let rows = Rows::of_layers(&mut self.storages.pool, unsafe { spans.as_ref() });
            result = rows.and_then(|rows| self.profiler().map(|profiler| profiler.rows = rows));
        }
        result.inspect_err(|_| self.drop_profile())
    }

    /// Gives a profile's memory back to the pool, whether or not it has ended.
    pub fn drop_profile(&mut self) {
        let Ok(profiler) = self.profiler() else { return };
        let (block, rows) = (profiler.spans.cast(), core::mem::take(&mut profiler.rows));
        let timed =
            (0..32).filter(|&k| profiler.timed_since_ns[k].is_some()).fold(0u32, |set, k| set | 1 << k);
        for device in (1..self.storages.devices.count()).filter(|device| timed >> device & 1 == 1) {
            // A device that fails to stop has only wasted some time.
            let _ = self.storages.devices.call(device, |backend| backend.set_timing(false));
        }
        self.storages.set_observer(Watcher::Profiler, None);
        rows.release(&mut self.storages.pool);
        self.storages.layers.release_profile(&mut self.storages.pool);
        // SAFETY: it is the pool's, and its only user is gone.
        unsafe { self.pool_free(block) };
    }

    /// The profile that has ended.
    pub fn profile(&mut self) -> Result<Profile<'_>> {
        let profiler = self.profiler()?;
        ensure!(profiler.clock.is_none(), State, "the profile has not ended");
        // SAFETY: these spans are written, and stay while the engine is borrowed.
        let spans = unsafe { NonNull::slice_from_raw_parts(profiler.spans, profiler.len).as_ref() };
        // SAFETY: the profiler lies in the pool, and nothing changes it while the engine is borrowed.
        let rows = unsafe { NonNull::from(&profiler.rows).as_ref() };
        Ok(Profile { spans, rows, dropped: profiler.dropped, layers: &self.storages.layers, engine: self })
    }
}

//! Devices, and the fences in their queues.

use super::{Context, nanoseconds};
use crate::Result;
use crate::backend::{Backend, FOREVER};
use crate::engine::{self, DeviceId};
use core::fmt;
use core::pin::Pin;
use core::task::{self, Poll};
use core::time::Duration;

/// The host, or a device of a context. `Display` gives its name.
#[derive(Clone, Copy)]
pub struct Device<'c> {
    pub(super) context: &'c Context,
    pub(super) id: DeviceId,
}

impl Context {
    /// The CPU, which every context has.
    pub fn host(&self) -> Result<Device<'_>> {
        self.call(&"host", |engine| Ok(Device { context: self, id: engine.host() }))
    }

    /// Adds a device, which stays open until the context ends. `Backend` is not stable.
    #[doc(hidden)]
    pub fn attach(&self, backend: impl Backend + Send) -> Result<Device<'_>> {
        self.call(&"attach", |engine| Ok(Device { context: self, id: engine.attach(backend)? }))
    }

    /// The host, then the devices in the order of opening.
    pub fn devices(&self) -> Result<impl Iterator<Item = Device<'_>>> {
        self.call(&"devices", |engine| Ok(engine.devices().map(|id| Device { context: self, id })))
    }

    /// Runs later ops on this device, and makes later tensors for it.
    pub fn use_device(&self, device: Device<'_>) -> Result<()> {
        self.call(&"use_device", |engine| engine.use_device(device.id))
    }

    /// The device that ops run on; at first, the host.
    pub fn current_device(&self) -> Result<Device<'_>> {
        self.call(&"current_device", |engine| Ok(Device { context: self, id: engine.current_device() }))
    }

    /// Waits for everything that is queued.
    pub fn finish(&self) -> Result<()> {
        self.call(&"finish", |engine| engine.finish())
    }
}

impl<'c> Device<'c> {
    /// The number by which events, spans and printed recordings name it: 0 for the host, and then
    /// in the order of opening.
    pub fn number(self) -> Result<u8> {
        self.context.call(&"device_number", |engine| engine.device_number(self.id))
    }

    /// Sends the queued work on its way, and returns the fence at which it is done.
    pub fn flush(self) -> Result<Fence<'c>> {
        let context = self.context;
        context.call(&"flush", |engine| Ok(Fence { context, point: engine.fence(self.id)? }))
    }

    /// Shows the device's backend to `f`; it fails if the backend is no `B`.
    #[doc(hidden)]
    pub fn with_backend<B: Backend, R>(self, f: impl FnOnce(&B) -> R) -> Result<R> {
        self.context.call(&"with_backend", |engine| {
            let backend = engine.backend(self.id)?;
            let concrete = (backend as &dyn core::any::Any).downcast_ref();
            concrete
                .map(f)
                .ok_or_else(|| crate::error!(Argument, "{} is a device of another kind", backend.name()))
        })
    }
}

impl PartialEq for Device<'_> {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.context, other.context) && self.id == other.id
    }
}

impl Eq for Device<'_> {}

impl fmt::Display for Device<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.context.call(&"device_name", |engine| Ok(f.pad(engine.backend(self.id)?.name())));
        written.unwrap_or_else(|error| write!(f, "<{error}>"))
    }
}

impl fmt::Debug for Device<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

/// A point in a device's queue, to poll, wait on or await.
///
/// As a future it needs no particular runtime: each poll waits for at most 50 µs and asks to be
/// polled again, so other tasks get their turns.
#[derive(Clone, Copy, Debug)]
pub struct Fence<'c> {
    pub(super) context: &'c Context,
    pub(super) point: engine::Fence,
}

impl Fence<'_> {
    /// Whether the work before the fence is done. It never blocks.
    pub fn is_reached(self) -> Result<bool> {
        self.wait_for(Duration::ZERO)
    }

    /// Waits until the fence is reached.
    pub fn wait(self) -> Result<()> {
        self.context.call(&"wait", |engine| engine.wait(self.point, FOREVER).map(drop))
    }

    /// Waits for at most `timeout`, and says whether the fence was reached.
    pub fn wait_for(self, timeout: Duration) -> Result<bool> {
        self.context.call(&"wait", |engine| engine.wait(self.point, nanoseconds(timeout)))
    }
}

impl Future for Fence<'_> {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<()>> {
        match self.wait_for(Duration::from_micros(50)) {
            Ok(false) => {
                task.waker().wake_by_ref();
                Poll::Pending
            }
            outcome => Poll::Ready(outcome.map(drop)),
        }
    }
}

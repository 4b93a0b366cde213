//! Handles: 64 bits that name a tensor, device, recording, kernel, file or model of one context.
//!
//! From the lowest bit: 20 of index, 4 of kind, 8 of the context's tag, 32 of generation. The
//! generation is offset by the context's seed, so that another context's handle misses twice.

use crate::error::{Reason, Topic};
use crate::{Error, Status, error};

/// The most entries that any table can have.
pub const MAX_ENTRIES: u32 = 1 << 20;

const NULL: Reason = Reason::about(Topic::Null, Status::Handle, "the {} handle is null");

/// What a handle names. No kind is 0, so no handle is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u8)]
pub enum HandleKind {
    /// A [`TensorId`].
    Tensor = 1,
    /// A [`DeviceId`].
    Device = 2,
    /// A [`RecordingId`].
    Recording = 3,
    /// A [`KernelId`].
    Kernel = 4,
    /// An open tensor file.
    File = 5,
    /// An open model.
    Model = 6,
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);
    )*};
}

handles! {
    /// Names a tensor.
    TensorId;
    /// Names a device.
    DeviceId;
    /// Names a recording.
    RecordingId;
    /// Names a custom kernel.
    KernelId;
}

/// The index in a handle, which may be any.
#[inline(always)]
pub fn index_of(handle: u64) -> u32 {
    handle as u32 % MAX_ENTRIES
}

/// Makes and reads the handles of one context.
#[derive(Clone, Copy)]
pub struct Issuer {
    seed: u32,
}

impl Issuer {
    pub fn new(seed: u32) -> Self {
        let mixed = (seed ^ seed >> 15).wrapping_mul(0x9e37_79b1);
        Self { seed: mixed ^ mixed >> 16 }
    }

    #[inline]
    fn stamp(self, kind: HandleKind) -> u32 {
        (self.seed & 0xff00_0000) | (kind as u32) << 20
    }

    #[inline]
    pub fn encode(self, kind: HandleKind, index: u32, generation: u32) -> u64 {
        u64::from(generation.wrapping_add(self.seed)) << 32 | u64::from(self.stamp(kind) | index)
    }

    /// What a handle names. `entry` gives the generation and the value at an index, if it is in use.
    #[inline(always)]
    pub fn find<T>(
        self,
        kind: HandleKind,
        handle: u64,
        entry: impl FnOnce(u32) -> Option<(u32, T)>,
    ) -> Option<T> {
        let (generation, value) = entry(index_of(handle))?;
        (self.encode(kind, index_of(handle), generation) == handle).then_some(value)
    }

    /// Why [`find`](Self::find) found nothing.
    #[cold]
    pub fn refusal(self, kind: HandleKind, handle: u64) -> Error {
        let name = match kind {
            HandleKind::Tensor => "tensor",
            HandleKind::Device => "device",
            HandleKind::Recording => "recording",
            HandleKind::Kernel => "kernel",
            HandleKind::File => "file",
            HandleKind::Model => "model",
        };
        if handle == 0 {
            Error::new(&NULL, &[name.into()])
        } else if handle as u32 & !(MAX_ENTRIES - 1) == self.stamp(kind) {
            error!(Handle, "the {} handle is stale: it was released, or its scope ended", name)
        } else {
            error!(Handle, "that is not a {} handle of this context", name)
        }
    }
}

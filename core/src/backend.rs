//! The one trait behind which the host, OpenCL and a user's backend stand. It is not stable: users
//! implement [`api::backend::Backend`](crate::api::backend::Backend).
//!
//! The engine validates everything and decides what moves when; a backend owns buffers and one
//! in-order queue, and reports only what the engine cannot foresee.

#![allow(unsafe_code)] // Declares the trait's unsafe methods; holds no unsafe block.

use crate::command::{Access, Command, OpKind};
use crate::{DType, Result, error};
use core::any::Any;
use core::ops::Range;
use core::ptr::NonNull;

pub use crate::memory::IfHosted;

/// A backend's name for one of its buffers; never 0. On the host it is the bytes' address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Buffer(pub usize);

impl Buffer {
    /// No buffer: what is bound to an operand that is empty or a position.
    pub const NONE: Self = Self(0);
}

/// A point in a device's queue. Numbers rise, reaching one implies reaching all below it, and 0 is
/// always reached.
pub type FenceNumber = u64;

/// A time-out that never runs out.
pub const FOREVER: u64 = u64::MAX;

/// How many waits in a row may fail before memory that the work uses is released all the same. Users' backends rely on it.
pub(crate) const WAIT_TRIES: usize = 3;

/// What the engine needs to know about a device. It does not change while the device is open.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Traits {
    /// The host reaches every buffer through [`Backend::map`], without a copy.
    pub shares_memory: bool,
    /// Convolutions and pools run faster when channels are the innermost axis in memory, so
    /// recordings lay their temporaries out that way.
    pub channels_last: bool,
    /// The most bytes that a uniform tensor may have in a custom kernel.
    pub max_uniform_bytes: usize,
    /// The multiply-adds that take less time than a launch, if launches are costly. A recording may repeat that
    /// much work to save one.
    pub launch_multiply_adds: IfHosted<usize>,
}

/// A backend's decisions about one command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The backend's own: a variant, or the name of a built kernel.
    pub id: usize,
    /// Working memory for each run. Its contents do not last from one run to the next.
    pub scratch_bytes: usize,
    /// Memory that [`Backend::pack`] fills once from the constant operands; 0 outside recordings.
    pub packed_bytes: usize,
    /// What that memory holds. Without it, the command shares the memory with no other.
    pub packing: IfHosted<Packing>,
}

/// The format of a packed constant. With the device and the operand's elements, it determines every packed byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    /// The slot of the operand that is packed.
    pub operand: u8,
    /// The outputs along a side of Winograd's squares; 0 for elements that are not transformed.
    pub winograd_side: u8,
    /// The columns of a panel.
    pub panel_columns: u16,
    /// A convolution's groups; 0 for a matmul.
    pub groups: u32,
    /// The operand's zero point, if it is quantized.
    pub zero_point: Option<u8>,
    /// The type that the panels hold, where a backend has a choice; else the operand's.
    pub element: DType,
    /// Each tap's part of `K` is padded to a multiple of this.
    pub depth_step: u8,
}

impl Packing {
    /// A format that is packed already is taken if it is estimated at most this many times as slow as the best.
    pub const MOST_SLOWDOWN: f32 = 1.5;

    /// The format of an operand of a matmul or a convolution.
    pub fn new(command: &Command, operand: usize, panel_columns: usize, winograd_side: usize) -> Self {
        let groups = if let OpKind::Conv2d(_, groups, ..) = command.kind { groups } else { 0 };
        Self {
            operand: operand as u8,
            winograd_side: winograd_side as u8,
            panel_columns: panel_columns as u16,
            groups,
            zero_point: command
                .kind
                .zero_points()
                .map(|zero_points| zero_points.0[usize::from(operand == 2)]),
            element: command.operands.get(operand).map_or(DType::F32, |operand| operand.layout.dtype),
            depth_step: 1,
        }
    }
}

/// The memory of one run. Every buffer is 16-byte aligned or better, except those of the host,
/// which are aligned for their element type; scratch and packed memory start at offset 0.
#[derive(Clone, Copy, Debug)]
pub struct Bindings<'a> {
    /// One buffer for each operand. They may differ from one run of a plan to the next.
    pub operands: &'a [Buffer],
    /// At least the plan's `scratch_bytes`.
    pub scratch: Buffer,
    /// The plan's `packed_bytes`.
    pub packed: Buffer,
}

/// The bytes of a shared buffer that the host is about to touch.
#[derive(Clone, Debug)]
pub struct Part {
    /// Never empty.
    pub bytes: Range<usize>,
    /// [`Access::Write`] overwrites them all.
    pub access: Access,
    /// Whether it is for a map of the user's. Any other address is used only until the next is asked for.
    pub lasting: bool,
    /// Whether the addresses of earlier lasting parts are still in use. It then overlaps one only if both read.
    pub beside_lasting: bool,
}

/// What [`Backend::map_part`] has mapped.
#[derive(Clone, Copy, Debug)]
pub enum Mapped {
    /// All that [`Backend::map`] would have.
    Whole(NonNull<u8>),
    /// The part. This is where the buffer's first byte would lie, which need not be mapped.
    Part(*mut u8),
}

/// Work that only a backend can count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackendCounters {
    /// Programs compiled from source.
    pub builds: u64,
    /// Programs loaded from the cache.
    pub cache_loads: u64,
    /// Buffers obtained from the driver; a recycled one does not count.
    pub allocations: u64,
}

/// A device with its own memory.
///
/// A call that fails has changed nothing, unless its error is marked
/// [`after_writing`](crate::Error::after_writing). Once a call has reported
/// [`Status::Lost`](crate::Status::Lost), the device no longer touches host memory, and the engine
/// only releases what it holds.
///
/// # Safety
///
/// The engine reads and writes through the addresses that [`allocate_pinned`](Self::allocate_pinned)
/// and [`map`](Self::map) return, so they must be valid for the whole buffer and aligned to 8
/// bytes. A [`Part`] is valid for its access, and aligned for the elements that start it.
/// A transfer must not touch host memory once its fence is reached.
pub unsafe trait Backend: Any {
    /// The device's name, for people.
    fn name(&self) -> &str;

    /// What the engine needs to know.
    fn traits(&self) -> Traits {
        Traits::default()
    }

    /// Totals since the device was opened.
    fn counters(&self) -> BackendCounters {
        BackendCounters::default()
    }

    /// A buffer of `size_bytes` (never 0), with any contents.
    fn allocate(&mut self, size_bytes: usize) -> Result<Buffer>;

    /// Gives back a buffer of any origin. Queued commands may still use it, but every transfer
    /// through pinned memory is done. It is unmapped, unless unmapping failed.
    fn free(&mut self, buffer: Buffer);

    /// A buffer that *is* this host memory, if the device can use it without a copy. It starts
    /// unmapped, holding the memory's contents, and [`map`](Self::map) returns this same address.
    ///
    /// # Safety
    /// The memory stays valid until the buffer is freed and the work queued before is done. If it
    /// is not `writable`, nothing may write to it.
    unsafe fn share(&mut self, _memory: NonNull<[u8]>, _writable: bool) -> Option<Buffer> {
        None
    }

    /// Waits for the work that uses a shared buffer, and maps all of it for the host. That ends any
    /// maps of its parts.
    fn map(&mut self, _buffer: Buffer, _size_bytes: usize) -> Result<NonNull<u8>> {
        Err(error!(Unsupported, "the device shares no memory"))
    }

    /// Like [`map`](Self::map), but it need only map a part, for one access. Other parts may be mapped already.
    #[cfg(not(target_os = "none"))]
    fn map_part(&mut self, buffer: Buffer, size_bytes: usize, _part: &Part) -> Result<Mapped> {
        self.map(buffer, size_bytes).map(Mapped::Whole)
    }

    /// Hands a mapped buffer, or all its mapped parts, back to the device.
    fn unmap(&mut self, _buffer: Buffer, _size_bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Queues a copy from the host. Returns the fence at which `from` has been read.
    ///
    /// # Safety
    /// `from` stays valid and unchanged until then.
    unsafe fn upload(&mut self, from: NonNull<[u8]>, to: Buffer, offset_bytes: usize) -> Result<FenceNumber>;

    /// Queues a copy to the host. Returns the fence at which `to` has been written.
    ///
    /// # Safety
    /// `to` stays valid and untouched until then.
    unsafe fn download(
        &mut self,
        from: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<FenceNumber>;

    /// Sends the queued work on its way, and returns the fence at which all of it is done.
    fn fence(&mut self) -> Result<FenceNumber> {
        Ok(0)
    }

    /// Sends the queued work on its way, where it would not start by itself. A replay ends with it.
    #[cfg(not(target_os = "none"))]
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits up to `timeout_ns` (0 polls) and says whether the fence was reached.
    fn wait(&mut self, _fence: FenceNumber, _timeout_ns: u64) -> Result<bool> {
        Ok(true)
    }

    /// Whether the device can run the command. Recordings ask before each fusion, so it is quick
    /// and builds nothing.
    fn supports(&self, _command: &Command) -> bool {
        false
    }

    /// Decides how to run a supported command.
    ///
    /// A `recorded` command keeps its plan until [`discard`](Self::discard): its kernels may be
    /// built for its exact shapes, and running it builds and allocates nothing. Any other plan is
    /// run at most once, straight away, and is not discarded; a new shape or scalar then builds nothing.
    fn plan(&mut self, _command: &Command, _recorded: bool) -> Result<Plan> {
        Ok(Plan::default())
    }

    /// Plans a recorded command whose constants are `packed` in these formats already. A plan with one of
    /// them needs no more memory, and is not [packed](Self::pack) again.
    #[cfg(not(target_os = "none"))]
    fn plan_sharing(&mut self, command: &Command, _packed: &[Packing]) -> Result<Plan> {
        self.plan(command, true)
    }

    /// Drops the plan of a recorded command.
    fn discard(&mut self, _plan: &Plan) {}

    /// Queues the filling of `bindings.packed`. Only the constant operands are bound.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn pack(&mut self, _command: &Command, _plan: &Plan, _bindings: &Bindings<'_>) -> Result<()> {
        Ok(())
    }

    /// Queues the command.
    ///
    /// # Safety
    /// The command keeps the rules of its [`OpKind`], the plan is this
    /// backend's for it, and each buffer is unmapped and holds its operand's whole layout.
    unsafe fn run(&mut self, _command: &Command, _plan: &Plan, _bindings: &Bindings<'_>) -> Result<()> {
        Err(error!(Unsupported, "the device runs no commands"))
    }

    /// Host memory that transfers faster than the pool's, or `None`. It stays at its address until
    /// it is given to [`free`](Self::free), and is never an operand.
    fn allocate_pinned(&mut self, _size_bytes: usize) -> Option<(Buffer, NonNull<u8>)> {
        None
    }

    /// Queues the zeroing of a range. Without it (`Ok(false)`), the engine uploads zeros.
    fn zero(&mut self, _buffer: Buffer, _bytes: Range<usize>) -> Result<bool> {
        Ok(false)
    }

    /// Tries other ways to run a command for about `budget_ns`, on data of its own, and remembers
    /// the fastest for later plans. Returns the time spent.
    fn tune(&mut self, _command: &Command, _budget_ns: u64) -> Result<u64> {
        Ok(0)
    }

    /// Starts or stops timing. `Ok(false)`: the device cannot time its own work.
    fn set_timing(&mut self, _on: bool) -> Result<bool> {
        Ok(false)
    }

    /// Waits for the timed work, and reports when each successful `upload`, `download` and `run`
    /// ran, in call order and in nanoseconds since timing began.
    fn collect_times(&mut self, _each: &mut dyn FnMut(Range<u64>)) -> Result<()> {
        Ok(())
    }

    /// Builds a user's kernel after [`KERNEL_PRELUDE`](crate::engine::KERNEL_PRELUDE), passing the
    /// compiler's log to `log`. Returns a name for it, never 0.
    fn build_kernel(
        &mut self,
        _source: &str,
        _entry: &str,
        _options: &str,
        _log: &mut dyn FnMut(&str),
    ) -> Result<usize> {
        Err(error!(Unsupported, "the device builds no kernels"))
    }

    /// Drops a user's kernel. Queued work may still use it.
    fn release_kernel(&mut self, _kernel: usize) {}

    /// Whether a user's kernel declares its parameter at `index` as `__constant`.
    fn takes_constant(&self, _kernel: usize, _index: usize) -> bool {
        false
    }

    /// For a command that [`supports`](Self::supports) refuses: fails with the limit that it passes, if any.
    fn check_limits(&self, _command: &Command) -> Result<()> {
        Ok(())
    }

    /// Whether the device stayed with the parent of this process. It is asked only once
    /// [`FORKED`](crate::engine::FORKED) is set.
    fn is_inherited(&self) -> bool {
        false
    }

    /// The driver's own handle of a buffer: a `cl_mem`, for OpenCL.
    fn native(&self, buffer: Buffer) -> usize {
        buffer.0
    }

    /// A buffer for a driver's handle that the user owns, which must hold `size_bytes`. The engine
    /// never maps it, and [`free`](Self::free) leaves the handle as it was found.
    ///
    /// # Safety
    /// `native` is a live handle of this device's driver.
    unsafe fn adopt(&mut self, _native: usize, _size_bytes: usize) -> Result<Buffer> {
        Err(error!(Unsupported, "the device adopts no buffers"))
    }

    /// Like [`adopt`](Self::adopt), for a dma-buf, whose descriptor stays the caller's. It also returns the
    /// bytes that it had to copy.
    ///
    /// # Safety
    /// An open `descriptor` names memory that does not shrink.
    #[cfg(not(target_os = "none"))]
    unsafe fn import_dma_buf(
        &mut self,
        _descriptor: i32,
        _size_bytes: usize,
        _writable: bool,
    ) -> Result<(Buffer, usize)> {
        Err(error!(Unsupported, "{} imports no dma-buf; map it, and wrap that memory", self.name()))
    }

    /// Whether an adopted buffer is this dma-buf just now. It fails if the buffer is no dma-buf at all.
    #[cfg(not(target_os = "none"))]
    fn is_dma_buf(&self, _buffer: Buffer, _descriptor: i32) -> Result<bool> {
        Err(error!(Argument, "the tensor does not wrap a dma-buf"))
    }

    /// Waits until the device has let go of an imported buffer's dma-buf, and puts another in its place, or
    /// the same one refilled. Returns the bytes that it had to copy.
    ///
    /// # Safety
    /// As for [`import_dma_buf`](Self::import_dma_buf).
    #[cfg(not(target_os = "none"))]
    unsafe fn rebind_dma_buf(&mut self, _buffer: Buffer, _descriptor: i32) -> Result<usize> {
        Err(error!(Argument, "the tensor does not wrap a dma-buf"))
    }

    /// Readies a buffer for work that the user queues on its [`native`](Self::native) handle.
    #[cfg(not(target_os = "none"))]
    fn expose(&mut self, _buffer: Buffer) -> Result<()> {
        Ok(())
    }

    /// Fails if [`run`](Self::run) would refuse this adopted buffer for the command's operand at `slot`.
    fn check_adopted(&self, _command: &Command, _slot: usize, _buffer: Buffer) -> Result<()> {
        Ok(())
    }
}

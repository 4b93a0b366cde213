//! An open device, as the engine sees it.

#![allow(unsafe_code)] // Implements the trait's unsafe methods by passing their contracts on.

use crate::buffers::Origin;
use crate::driver::{Driver, Queue, driver_is_gone, is_inherited};
use crate::eager::Eager;
use crate::launch_list::LaunchList;
use crate::state::State;
use crate::timing::Timing;
use crate::{Options, Properties, discover, lower};
use libtensor_core::backend::{
    Backend, BackendCounters, Bindings, Buffer, FenceNumber, IfHosted, Mapped, Packing, Part, Plan, Traits,
};
use libtensor_core::command::{Command, KernelArg, OpKind};
use libtensor_core::engine::check_constant_size;
use libtensor_core::{Result, ensure, error};
use slab::Slab;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

/// What each compute unit of a discrete card multiplies and adds in less time than a launch takes.
const CARD_LAUNCH_MULTIPLY_ADDS: usize = 1 << 16;

/// One open OpenCL device. Attach it to a context to use it.
pub struct OpenCl(ManuallyDrop<Box<Inner>>);

// SAFETY: OpenCL objects may be used from any thread, and every `Rc` and its clones are inside.
unsafe impl Send for OpenCl {}

struct Inner {
    /// Its current launch list is plan 0.
    eager: Eager,
    /// Plan `k + 1` is at key `k`.
    recorded: Slab<LaunchList>,
    state: State,
}

/// The driver's handles of an open device. They are borrowed: retain any that must outlive it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Handles {
    /// The `cl_device_id`.
    pub device: *mut c_void,
    /// The `cl_context`.
    pub context: *mut c_void,
    /// The in-order `cl_command_queue` on which ops run.
    pub queue: *mut c_void,
}

impl OpenCl {
    /// Opens the device that the options choose, which by default is the best GPU.
    ///
    /// Fails with `NoLibrary`, `NoPlatform` or `NoDevice`, saying what was tried.
    ///
    /// # Safety
    /// The backend's methods get only what an engine gives them: its own buffers and plans, and checked commands.
    pub unsafe fn open(options: &Options) -> Result<Self> {
        let (device, properties) = discover::choose(options)?;
        Self::new(Driver::open(device)?, None, properties, options)
    }

    /// Opens the device of the caller's in-order `cl_command_queue`, in that queue's context.
    /// Ops run on that queue, and closing the device leaves every reference count as it was found.
    ///
    /// # Safety
    /// As for [`open`](Self::open), and `queue` is a live queue of the library that the options lead to.
    pub unsafe fn adopt_queue(queue: NonNull<c_void>, options: &Options) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (driver, queue) = unsafe { Driver::adopt(discover::library(options)?, queue) }?;
        ensure!(driver.queue_traits(&queue)?.0, Argument, "the cl_command_queue runs commands out of order");
        let too_old = || error!(NoDevice, "the queue's device is not an available OpenCL 1.2 device");
        let properties = driver.device.properties()?.ok_or_else(too_old)?;
        Self::new(driver, Some(queue), properties, options)
    }

    fn new(driver: Driver, queue: Option<Queue>, properties: Properties, options: &Options) -> Result<Self> {
        let state = State::new(driver, queue, properties, options)?;
        Ok(Self(ManuallyDrop::new(Box::new(Inner { eager: Eager::new(), recorded: Slab::new(), state }))))
    }

    /// What the driver reports about the device.
    pub fn properties(&self) -> &Properties {
        &self.0.state.properties
    }

    /// The device's `cl_platform_id`.
    pub fn platform(&self) -> *mut c_void {
        self.0.state.timeline.driver.device.platform
    }

    /// The `cl_platform_id` of each device of the library that the options lead to.
    pub fn platforms(options: &Options) -> Result<Vec<*mut c_void>> {
        Ok(discover::list(options)?.iter().map(|(device, _)| device.platform).collect())
    }

    /// The whole logs of the first builds that failed.
    pub fn failed_builds(&self) -> &[String] {
        &self.0.state.programs.failure_logs
    }

    /// The driver's handles, for queueing work of one's own between ops.
    pub fn handles(&self) -> Handles {
        let timeline = &self.0.state.timeline;
        timeline.exposed.set(true);
        let (device, context) = (timeline.driver.device.id, timeline.driver.context.raw());
        Handles { device, context, queue: timeline.main.raw() }
    }

    fn plan_with(&mut self, command: &Command, recorded: bool, packed: &[Packing]) -> Result<Plan> {
        let Inner { eager, recorded: lists, state } = &mut **self.0;
        state.timeline.check()?;
        let (id, needs) = if recorded {
            let mut list = LaunchList::default();
            state.plan(&mut list, command, true, packed)?;
            list.keep_arguments(command);
            let needs = list.needs;
            (lists.insert(list) + 1, needs)
        } else {
            eager.plan(command, |list| state.plan(list, command, false, packed))?;
            (0, eager.current().needs)
        };
        Ok(Plan {
            id,
            scratch_bytes: needs.scratch_bytes,
            packed_bytes: needs.packed_bytes,
            packing: IfHosted::new(needs.packing),
        })
    }

    fn launch(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>, packs: bool) -> Result<()> {
        let Inner { eager, recorded, state } = &mut **self.0;
        let list = plan.id.checked_sub(1).map_or(Some(eager.current()), |key| recorded.get(key));
        state.launch(
            list.ok_or_else(|| error!(Handle, "the device has no such plan"))?,
            command,
            bindings,
            packs,
        )
    }

    /// For tests that give the device another profile, or pick a variant.
    #[cfg(test)]
    pub(crate) fn state(&mut self) -> &mut State {
        &mut self.0.state
    }

    /// Whether objects may be released now. Those of a lost device wait until it is closed.
    fn is_alive(&self) -> bool {
        self.0.state.timeline.check().is_ok()
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        let state = &mut self.0.state;
        _ = state.timeline.finish();
        if !state.timeline.hung && !driver_is_gone() {
            state.buffers.names().for_each(|buffer| state.destroy(buffer));
            _ = state.timeline.finish();
        }
        // A driver that stopped answering would block in its release calls too.
        if !state.timeline.hung {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

// SAFETY: mapped addresses are the driver's, which aligns them for every OpenCL type, and a fence
// is reached only once its event is complete. A device that is lost has finished its queues, or else
// it has a time-out, and was never given any memory.
unsafe impl Backend for OpenCl {
    fn name(&self) -> &str {
        &self.properties().name
    }

    fn traits(&self) -> Traits {
        let mut traits = Traits::default();
        traits.shares_memory = self.0.state.shares_memory;
        traits.channels_last = true;
        traits.max_uniform_bytes = self.properties().max_constant_bytes;
        traits.launch_multiply_adds = IfHosted::new(
            (!self.properties().unified_memory)
                .then(|| CARD_LAUNCH_MULTIPLY_ADDS * self.properties().compute_units),
        );
        traits
    }

    fn counters(&self) -> BackendCounters {
        let (mut counters, state) = (BackendCounters::default(), &self.0.state);
        counters.builds = state.programs.builds;
        counters.cache_loads = state.programs.cache_loads;
        counters.allocations = state.allocations;
        counters
    }

    fn allocate(&mut self, size_bytes: usize) -> Result<Buffer> {
        self.0.state.allocate(Origin::Device, size_bytes)
    }

    fn free(&mut self, buffer: Buffer) {
        self.0.state.free(buffer);
    }

    fn allocate_pinned(&mut self, size_bytes: usize) -> Option<(Buffer, NonNull<u8>)> {
        self.0.state.allocate_pinned(size_bytes).ok()
    }

    unsafe fn share(&mut self, memory: NonNull<[u8]>, writable: bool) -> Option<Buffer> {
        // SAFETY: the same contract.
        unsafe { self.0.state.share(memory, writable) }
    }

    fn map(&mut self, buffer: Buffer, size_bytes: usize) -> Result<NonNull<u8>> {
        self.0.state.map(buffer, size_bytes)
    }

    fn map_part(&mut self, buffer: Buffer, size_bytes: usize, part: &Part) -> Result<Mapped> {
        self.0.state.map_part(buffer, size_bytes, part)
    }

    fn unmap(&mut self, buffer: Buffer, _size_bytes: usize) -> Result<()> {
        self.0.state.unmap(buffer)
    }

    unsafe fn upload(&mut self, from: NonNull<[u8]>, to: Buffer, offset_bytes: usize) -> Result<FenceNumber> {
        // SAFETY: the same contract.
        unsafe { self.0.state.upload(from, to, offset_bytes) }
    }

    unsafe fn download(
        &mut self,
        from: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<FenceNumber> {
        // SAFETY: the same contract.
        unsafe { self.0.state.download(from, offset_bytes, to) }
    }

    fn zero(&mut self, buffer: Buffer, bytes: Range<usize>) -> Result<bool> {
        self.0.state.zero(buffer, bytes)
    }

    fn fence(&mut self) -> Result<FenceNumber> {
        self.0.state.timeline.fence()
    }

    fn flush(&mut self) -> Result<()> {
        self.0.state.timeline.flush_launches()
    }

    fn wait(&mut self, fence: FenceNumber, timeout_ns: u64) -> Result<bool> {
        let timeline = &mut self.0.state.timeline;
        ensure!(fence <= timeline.newest(), Argument, "the device never gave this fence");
        timeline.wait(fence, timeout_ns)
    }

    fn supports(&self, command: &Command) -> bool {
        lower::supports(command, self.properties())
    }

    fn plan(&mut self, command: &Command, recorded: bool) -> Result<Plan> {
        self.plan_with(command, recorded, &[])
    }

    fn plan_sharing(&mut self, command: &Command, packed: &[Packing]) -> Result<Plan> {
        self.plan_with(command, true, packed)
    }

    fn discard(&mut self, plan: &Plan) {
        if self.is_alive() {
            self.0.recorded.try_remove(plan.id.wrapping_sub(1));
        }
    }

    unsafe fn pack(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        self.launch(command, plan, bindings, true)
    }

    unsafe fn run(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        self.launch(command, plan, bindings, false)
    }

    fn tune(&mut self, command: &Command, budget_ns: u64) -> Result<u64> {
        let start = Instant::now();
        self.0.state.tune(command, Duration::from_nanos(budget_ns))?;
        Ok(start.elapsed().as_nanos() as u64)
    }

    fn set_timing(&mut self, on: bool) -> Result<bool> {
        let state = &mut self.0.state;
        state.timing = None;
        let able = state.timeline.set_timed(on)?;
        state.timing = (on && able).then(Timing::new);
        Ok(able)
    }

    fn collect_times(&mut self, each: &mut dyn FnMut(Range<u64>)) -> Result<()> {
        let state = &mut self.0.state;
        state.timeline.finish()?;
        if let Some(timing) = &mut state.timing {
            timing.collect(&mut state.timeline, each);
        }
        Ok(())
    }

    fn build_kernel(
        &mut self,
        source: &str,
        entry: &str,
        options: &str,
        log: &mut dyn FnMut(&str),
    ) -> Result<usize> {
        self.0.state.build_kernel(source, entry, options, log)
    }

    fn release_kernel(&mut self, kernel: usize) {
        if self.is_alive() {
            self.0.state.user_kernels.try_remove(kernel.wrapping_sub(1));
        }
    }

    fn takes_constant(&self, kernel: usize, index: usize) -> bool {
        self.0.state.user_kernels.get(kernel.wrapping_sub(1)).is_some_and(|user| user.is_constant(index))
    }

    fn check_limits(&self, command: &Command) -> Result<()> {
        lower::check_limits(command, self.properties())
    }

    fn check_adopted(&self, command: &Command, slot: usize, buffer: Buffer) -> Result<()> {
        let Some(adopted) = self.0.state.buffers.get(buffer) else { return Ok(()) };
        adopted.check_access(command.operands[slot].access.writes())?;
        if let OpKind::Custom(launch) = &command.kind
            && let Some(index) = launch.args.iter().position(|arg| *arg == KernelArg::Buffer(slot as u8))
            && self.takes_constant(launch.kernel, index)
        {
            check_constant_size(index, adopted.size_bytes, self.properties().max_constant_bytes)?;
        }
        Ok(())
    }

    fn is_inherited(&self) -> bool {
        is_inherited()
    }

    fn native(&self, buffer: Buffer) -> usize {
        self.0.state.buffers.get(buffer).map_or(0, |slot| {
            slot.exposed.set(true);
            self.0.state.timeline.hand_over(slot.last);
            slot.mem.raw().expose_provenance()
        })
    }

    fn expose(&mut self, buffer: Buffer) -> Result<()> {
        let State { timeline, buffers, .. } = &mut self.0.state;
        let slot = buffers.require(buffer)?;
        let Some(handover) = slot.handover() else { return Ok(()) };
        timeline.check()?;
        timeline.acquire(slot.id, &slot.mem, handover, true)
    }

    unsafe fn import_dma_buf(
        &mut self,
        descriptor: i32,
        size_bytes: usize,
        writable: bool,
    ) -> Result<(Buffer, usize)> {
        self.0.state.import_dma_buf(descriptor, size_bytes, writable)
    }

    fn is_dma_buf(&self, buffer: Buffer, descriptor: i32) -> Result<bool> {
        self.0.state.is_dma_buf(buffer, descriptor)
    }

    unsafe fn rebind_dma_buf(&mut self, buffer: Buffer, descriptor: i32) -> Result<usize> {
        self.0.state.rebind_dma_buf(buffer, descriptor)
    }

    unsafe fn adopt(&mut self, native: usize, size_bytes: usize) -> Result<Buffer> {
        // SAFETY: the same contract.
        unsafe { self.0.state.adopt(std::ptr::with_exposed_provenance_mut(native), size_bytes) }
    }
}

//! A device that does nothing until it is waited for, moves and poisons what it maps, checks the
//! backend's contract, and fails on demand. It computes with the host's kernels, on its own memory.

use libtensor_core::backend::{
    Backend, BackendCounters, Bindings, Buffer, FenceNumber, IfHosted, Mapped, Part, Plan, Traits,
};
use libtensor_core::command::{Access, Command, OpKind};
use libtensor_core::expr::Step;
use libtensor_core::host::Host;
use libtensor_core::{Result, ensure, error};
use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::ptr::NonNull;
use std::rc::Rc;

const POISON: u8 = 0xa5;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Memory {
    /// Its own, with pinned memory for the host.
    Discrete,
    /// Every buffer can be mapped, at a new address each time.
    Shared,
    /// It uses the host's memory in place, behind a cache that only map and unmap bring in step.
    Cached,
}

/// What a launch is said to cost.
pub const LAUNCH_MULTIPLY_ADDS: usize = 2000;

/// Set by the test while the engine owns the device.
#[derive(Default)]
pub struct Controls {
    /// The call with this number fails; 1 is the next.
    pub fail_in: Cell<u32>,
    /// A failing call loses the device.
    pub fatal: Cell<bool>,
    /// A failing launch has written part of its destination.
    pub midway: Cell<bool>,
    /// A buffer of more bytes than this is refused.
    pub largest_bytes: Cell<Option<usize>>,
    pub lacks: Cell<Lack>,
    /// How many of its launches were allowed f16 arithmetic.
    pub f16_launches: Cell<usize>,
}

/// The commands that a device refuses.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Lack {
    #[default]
    Nothing,
    Matmul,
    /// All but maps of contiguous views.
    AllButPackedMaps,
    Strides,
    /// Those whose operands do not all have their last axis packed, or all not.
    MixedOrders,
    Offsets,
    /// Offsets that an arena has, and a small concatenation has not.
    LargeOffsets,
    /// Those with more than one op in their expressions.
    Fusions,
}

impl Lack {
    pub const ALL: [Self; 8] = [
        Self::Nothing,
        Self::Matmul,
        Self::AllButPackedMaps,
        Self::Strides,
        Self::MixedOrders,
        Self::Offsets,
        Self::LargeOffsets,
        Self::Fusions,
    ];

    fn refuses(self, command: &Command) -> bool {
        let mut layouts = command.operands.iter().map(|operand| &operand.layout);
        let nodes = command.prologue.iter().chain(command.epilogue.iter());
        match self {
            Self::Nothing => false,
            Self::Matmul => command.kind == OpKind::Matmul(None),
            Self::AllButPackedMaps => command.kind != OpKind::Map || Self::Strides.refuses(command),
            Self::Strides => layouts.any(|layout| !layout.is_contiguous()),
            Self::MixedOrders => {
                let packed = layouts.filter(|layout| layout.strides().last() == Some(&1)).count();
                0 < packed && packed < command.operands.len()
            }
            Self::Offsets => layouts.any(|layout| layout.offset_bytes != 0),
            Self::LargeOffsets => layouts.any(|layout| layout.offset_bytes > 800),
            Self::Fusions => nodes.filter(|node| matches!(node.step, Step::Apply(..))).count() > 1,
        }
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u8; 64]);

struct Bytes(Vec<Line>);

impl Bytes {
    fn new(size_bytes: usize) -> Self {
        Self(vec![Line([POISON; 64]); size_bytes.div_ceil(64)])
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

struct Block {
    bytes: Bytes,
    size_bytes: usize,
    /// The host's memory that it stands for, and whether that may be written.
    behind: Option<(NonNull<u8>, bool)>,
    mapping: Option<Bytes>,
    mapped: bool,
}

pub struct Fake {
    memory: Memory,
    controls: Rc<Controls>,
    blocks: HashMap<usize, Block>,
    /// Old mappings, kept so that a stale address reads poison.
    retired: VecDeque<Bytes>,
    queue: VecDeque<Box<dyn FnOnce()>>,
    done: FenceNumber,
    lost: bool,
    plans: isize,
    counters: BackendCounters,
}

fn copy(from: *const u8, to: *mut u8, size_bytes: usize) {
    // SAFETY: the backend's contract, and the checks of `Fake::reach`.
    unsafe { to.copy_from(from, size_bytes) }
}

impl Fake {
    pub fn new(memory: Memory) -> Self {
        Self::controlled(memory, &Rc::default())
    }

    pub fn controlled(memory: Memory, controls: &Rc<Controls>) -> Self {
        let (blocks, retired, queue, counters) = Default::default();
        Self {
            memory,
            controls: controls.clone(),
            blocks,
            retired,
            queue,
            done: 0,
            lost: false,
            plans: 0,
            counters,
        }
    }

    fn attempt(&mut self) -> Result<()> {
        let left = self.controls.fail_in.get();
        self.controls.fail_in.set(left.saturating_sub(1));
        if self.lost || (left == 1 && self.controls.fatal.get()) {
            self.lost = true;
            self.queue.clear();
            return Err(error!(Lost, "the fake device is lost"));
        }
        if left == 1 { Err(error!(Device, "the fake device failed")) } else { Ok(()) }
    }

    fn later(&mut self, work: impl FnOnce() + 'static) -> FenceNumber {
        self.queue.push_back(Box::new(work));
        self.done + self.queue.len() as u64
    }

    fn work_until(&mut self, fence: FenceNumber) {
        while self.done < fence
            && let Some(work) = self.queue.pop_front()
        {
            work();
            self.done += 1;
        }
    }

    fn add(&mut self, size_bytes: usize, behind: Option<(NonNull<u8>, bool)>) -> Buffer {
        self.counters.allocations += 1;
        let name = self.counters.allocations as usize;
        self.blocks.insert(
            name,
            Block { bytes: Bytes::new(size_bytes), size_bytes, behind, mapping: None, mapped: false },
        );
        Buffer(name)
    }

    /// The device's address of a range.
    fn reach(&mut self, buffer: Buffer, offset_bytes: usize, len: usize) -> *mut u8 {
        let block = self.blocks.get_mut(&buffer.0).expect("a live buffer");
        assert!(!block.mapped, "the device was given a mapped buffer");
        assert!(offset_bytes + len <= block.size_bytes);
        block.bytes.start().wrapping_add(offset_bytes)
    }

    fn queue_kernel(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>, packs: bool) {
        let mut address = |buffer: Buffer, end_bytes| match buffer {
            Buffer::NONE => buffer,
            _ => Buffer(self.reach(buffer, 0, end_bytes).expose_provenance()),
        };
        let pairs = bindings.operands.iter().zip(&command.operands);
        let operands: Vec<_> =
            pairs.map(|(&buffer, operand)| address(buffer, operand.layout.span().end)).collect();
        let (scratch, packed) =
            (address(bindings.scratch, plan.scratch_bytes), address(bindings.packed, plan.packed_bytes));
        let (command, plan) = (command.clone(), *plan);
        self.later(move || {
            let (mut host, bindings) = (Host::default(), Bindings { operands: &operands, scratch, packed });
            // SAFETY: the engine's promise, on this device's memory, which is freed in queue order.
            unsafe {
                if packs {
                    host.pack(&command, &plan, &bindings)
                } else {
                    host.run(&command, &plan, &bindings)
                }
            }
            .unwrap();
        });
    }
}

// SAFETY: addresses are of whole, aligned blocks, and queued work is done by the time of its fence.
unsafe impl Backend for Fake {
    fn name(&self) -> &str {
        "fake"
    }

    fn traits(&self) -> Traits {
        let mut traits = Traits::default();
        (traits.shares_memory, traits.channels_last) = (self.memory == Memory::Shared, true);
        traits.launch_multiply_adds = IfHosted::new(Some(LAUNCH_MULTIPLY_ADDS));
        traits
    }

    fn counters(&self) -> BackendCounters {
        self.counters
    }

    fn allocate(&mut self, size_bytes: usize) -> Result<Buffer> {
        assert!(size_bytes > 0);
        let fits = self.controls.largest_bytes.get().is_none_or(|largest| size_bytes <= largest);
        ensure!(fits, Memory, "the fake device is full");
        self.attempt().map(|()| self.add(size_bytes, None))
    }

    fn free(&mut self, buffer: Buffer) {
        let block = self.blocks.remove(&buffer.0).expect("a live buffer");
        self.later(move || drop(block));
    }

    fn allocate_pinned(&mut self, size_bytes: usize) -> Option<(Buffer, NonNull<u8>)> {
        let buffer = (self.memory == Memory::Discrete && self.attempt().is_ok())
            .then(|| self.add(size_bytes, None))?;
        Some((buffer, NonNull::new(self.reach(buffer, 0, 0))?))
    }

    unsafe fn share(&mut self, memory: NonNull<[u8]>, writable: bool) -> Option<Buffer> {
        let buffer = (self.memory == Memory::Cached)
            .then(|| self.add(memory.len(), Some((memory.cast(), writable))))?;
        copy(memory.cast().as_ptr(), self.reach(buffer, 0, 0), memory.len());
        Some(buffer)
    }

    fn map(&mut self, buffer: Buffer, size_bytes: usize) -> Result<NonNull<u8>> {
        self.attempt()?;
        self.work_until(FenceNumber::MAX);
        let on_device = self.reach(buffer, 0, size_bytes);
        let block = self.blocks.get_mut(&buffer.0).unwrap();
        let (address, writable) = match block.behind {
            Some(behind) => behind,
            None => (NonNull::new(block.mapping.insert(Bytes::new(size_bytes)).start()).unwrap(), true),
        };
        if writable {
            copy(on_device, address.as_ptr(), size_bytes);
        }
        block.mapped = true;
        Ok(address)
    }

    fn map_part(&mut self, buffer: Buffer, size_bytes: usize, part: &Part) -> Result<Mapped> {
        let address = self.map(buffer, size_bytes)?;
        if self.memory == Memory::Shared && part.access == Access::Write {
            // SAFETY: the part lies within the map.
            unsafe { address.add(part.bytes.start).write_bytes(POISON, part.bytes.len()) };
        }
        Ok(Mapped::Whole(address))
    }

    fn unmap(&mut self, buffer: Buffer, size_bytes: usize) -> Result<()> {
        self.attempt()?;
        let block = self.blocks.get_mut(&buffer.0).unwrap();
        assert!(std::mem::take(&mut block.mapped), "the buffer was not mapped");
        if let Some(mut mapping) = block.mapping.take() {
            copy(mapping.start(), block.bytes.start(), size_bytes);
            mapping.0.iter_mut().for_each(|line| line.0.fill(POISON));
            self.retired.truncate(8);
            self.retired.push_front(mapping);
        } else {
            copy(block.behind.unwrap().0.as_ptr(), block.bytes.start(), size_bytes);
        }
        Ok(())
    }

    unsafe fn upload(&mut self, from: NonNull<[u8]>, to: Buffer, offset_bytes: usize) -> Result<FenceNumber> {
        self.attempt()?;
        let to = self.reach(to, offset_bytes, from.len());
        Ok(self.later(move || copy(from.cast().as_ptr(), to, from.len())))
    }

    unsafe fn download(
        &mut self,
        from: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<FenceNumber> {
        self.attempt()?;
        let from = self.reach(from, offset_bytes, to.len());
        Ok(self.later(move || copy(from, to.cast().as_ptr(), to.len())))
    }

    fn fence(&mut self) -> Result<FenceNumber> {
        self.attempt().map(|()| self.done + self.queue.len() as u64)
    }

    fn wait(&mut self, fence: FenceNumber, timeout_ns: u64) -> Result<bool> {
        self.attempt()?;
        if timeout_ns > 0 {
            self.work_until(fence);
        }
        Ok(fence <= self.done)
    }

    fn supports(&self, command: &Command) -> bool {
        // It runs the host's kernels.
        !self.controls.lacks.get().refuses(command) && !matches!(command.kind, OpKind::NormedMatmul(_))
    }

    fn plan(&mut self, command: &Command, recorded: bool) -> Result<Plan> {
        assert!(self.supports(command), "the device was given a command that it refuses");
        self.attempt()?;
        Host::default().plan(command, recorded).inspect(|_| self.plans += isize::from(recorded))
    }

    fn discard(&mut self, _: &Plan) {
        self.plans -= 1;
    }

    unsafe fn pack(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        self.attempt().map(|()| self.queue_kernel(command, plan, bindings, true))
    }

    unsafe fn run(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        self.controls.f16_launches.update(|count| count + usize::from(command.allows_f16_arithmetic()));
        match self.attempt() {
            Err(error) if self.controls.midway.get() && !self.lost => {
                let first = self.reach(bindings.operands[0], command.operands[0].layout.offset_bytes, 1);
                self.later(move || copy(&POISON, first, 1));
                Err(error.after_writing())
            }
            result => result.map(|()| self.queue_kernel(command, plan, bindings, false)),
        }
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || (self.blocks.is_empty() && self.plans == 0), "the engine leaked");
    }
}

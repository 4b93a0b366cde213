//! A backend written on the public trait alone: a queue, memory that it may share, and f32 matmuls with fused steps.

use crate::support::with_context;
use core::ptr::{NonNull, with_exposed_provenance_mut};
use libtensor_core::api::backend::{self, Backend, Buffer, Command, CommandKind, Fault, StepKind};
use libtensor_core::{DType, Layout, Result, Status};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    IgnoresOffsets,
    WaitsForNothing,
    WaitsAtTheThirdTry,
    IgnoresFusedSteps,
    Reports(Fault),
}

enum Job {
    Copy { from: usize, to: usize, size_bytes: usize },
    Run(Work),
}

/// What is kept of a command until its turn: each operand's address and layout, and the steps.
struct Work {
    operands: Vec<(usize, Layout)>,
    steps: Vec<StepKind>,
}

/// The kind and the steps of each command that ran.
type Log = Vec<(CommandKind, Vec<StepKind>)>;

/// A buffer is its address. Nothing is done until it is waited for.
#[derive(Default)]
struct Accelerator {
    shares_memory: bool,
    flaw: Option<Flaw>,
    buffers: HashMap<Buffer, Vec<u128>>,
    queue: VecDeque<Job>,
    done: u64,
    waits: usize,
    log: Arc<Mutex<Log>>,
}

impl Work {
    fn element(&self, operand: usize, index: [usize; 2]) -> *mut f32 {
        let (address, layout) = &self.operands[operand];
        let distance = index.iter().zip(layout.strides()).map(|(&at, stride)| at as isize * stride).sum();
        with_exposed_provenance_mut::<f32>(address + layout.offset_bytes).wrapping_offset(distance)
    }

    fn value(&self, [row, column]: [usize; 2]) -> f32 {
        // SAFETY: each index lies in its operand's layout, which lies in the buffer.
        let load = |operand, index| unsafe { self.element(operand, index).read() };
        let mut values: Vec<f32> = Vec::new();
        for step in &self.steps {
            values.push(match *step {
                StepKind::Result => {
                    (0..self.operands[1].1.shape()[1]).map(|k| load(1, [row, k]) * load(2, [k, column])).sum()
                }
                StepKind::Load(operand) => load(operand, [row, column]),
                StepKind::Constant(bits) => f32::from_bits(bits),
                StepKind::Apply("add", [a, b, _]) => values[a] + values[b],
                StepKind::Apply("relu", [a, ..]) => {
                    if values[a] < 0.0 {
                        0.0
                    } else {
                        values[a]
                    }
                }
                other => unreachable!("{other:?} was refused"),
            });
        }
        values[values.len() - 1]
    }

    fn run(&self) {
        let shape = self.operands[0].1.shape();
        for index in (0..shape[0]).flat_map(|row| (0..shape[1]).map(move |column| [row, column])) {
            // SAFETY: as for a load.
            unsafe { self.element(0, index).write(self.value(index)) };
        }
    }
}

impl Accelerator {
    fn address(&self, buffer: Buffer, offset_bytes: usize) -> usize {
        buffer.0.get() + if self.flaw == Some(Flaw::IgnoresOffsets) { 0 } else { offset_bytes }
    }

    fn enqueue(&mut self, job: Job) -> Result<(), Fault> {
        if let Some(Flaw::Reports(fault)) = self.flaw {
            return Err(fault);
        }
        self.queue.push_back(job);
        Ok(())
    }
}

// SAFETY: jobs run in order, within what they are given. The flaws only give wrong values, in zeroed memory.
unsafe impl Backend for Accelerator {
    fn name(&self) -> &str {
        "accelerator"
    }

    fn allocate(&mut self, size_bytes: usize) -> Option<Buffer> {
        let mut memory = (size_bytes <= 1 << 16).then(|| vec![0u128; size_bytes.div_ceil(16)])?;
        let buffer = Buffer(NonNull::new(memory.as_mut_ptr())?.expose_provenance());
        self.buffers.insert(buffer, memory);
        Some(buffer)
    }

    unsafe fn free(&mut self, buffer: Buffer) {
        assert!(self.queue.is_empty() || self.flaw == Some(Flaw::WaitsForNothing), "work is still queued");
        self.buffers.remove(&buffer);
    }

    unsafe fn upload(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        from: NonNull<[u8]>,
    ) -> Result<(), Fault> {
        let to = self.address(buffer, offset_bytes);
        self.enqueue(Job::Copy { from: from.expose_provenance().get(), to, size_bytes: from.len() })
    }

    unsafe fn download(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<(), Fault> {
        let from = self.address(buffer, offset_bytes);
        self.enqueue(Job::Copy { from, to: to.expose_provenance().get(), size_bytes: to.len() })
    }

    fn wait(&mut self, count: u64, timeout_ns: Option<u64>) -> Result<bool, Fault> {
        if self.flaw == Some(Flaw::WaitsForNothing) {
            return Ok(true);
        }
        self.waits += 1;
        if self.flaw == Some(Flaw::WaitsAtTheThirdTry) && !self.waits.is_multiple_of(3) {
            return Err(Fault::Failed(-1));
        }
        while self.done < count && timeout_ns != Some(0) {
            match self.queue.pop_front().expect("the library counts jobs as the trait says") {
                // SAFETY: both ranges are valid until the job is done.
                Job::Copy { from, to, size_bytes } => unsafe {
                    with_exposed_provenance_mut::<u8>(to)
                        .copy_from(with_exposed_provenance_mut(from), size_bytes)
                },
                Job::Run(work) => work.run(),
            }
            self.done += 1;
        }
        Ok(self.done >= count)
    }

    fn shares_memory(&self) -> bool {
        self.shares_memory
    }

    unsafe fn map(&mut self, buffer: Buffer, _size_bytes: usize) -> Option<NonNull<u8>> {
        Some(NonNull::with_exposed_provenance(buffer.0))
    }

    unsafe fn share(&mut self, memory: NonNull<[u8]>, _writable: bool) -> Option<Buffer> {
        assert!(self.shares_memory);
        Some(Buffer(memory.expose_provenance()))
    }

    fn supports(&self, command: &Command) -> bool {
        let is_known = |kind| {
            use StepKind::*;
            matches!(kind, Result | Load(_) | Constant(_) | Apply("add" | "relu", _))
        };
        matches!(command.kind(), CommandKind::Map | CommandKind::Matmul)
            && command.operands().all(|operand| operand.dtype == DType::F32 && operand.rank() == 2)
            && command.steps().all(|step| step.dtype == DType::F32 && is_known(step.kind))
    }

    unsafe fn run(&mut self, command: &Command, buffers: &[Option<Buffer>]) -> Result<(), Fault> {
        let addresses = buffers.iter().map(|buffer| buffer.map_or(0, |buffer| buffer.0.get()));
        let mut steps: Vec<_> = command.steps().map(|step| step.kind).collect();
        self.log.lock().unwrap().push((command.kind(), steps.clone()));
        if self.flaw == Some(Flaw::IgnoresFusedSteps) && command.kind() == CommandKind::Matmul {
            steps = vec![StepKind::Result];
        }
        self.enqueue(Job::Run(Work { operands: addresses.zip(command.operands().copied()).collect(), steps }))
    }
}

#[test]
fn a_backend_passes_the_self_test_and_runs_a_recording_as_one_command() -> Result<()> {
    static WEIGHTS: [f32; 4] = [1.0, -1.0, 0.5, 2.0];
    for shares_memory in [false, true] {
        let accelerator = Accelerator { shares_memory, ..Default::default() };
        let log = accelerator.log.clone();
        with_context(|cx| {
            let device = backend::open(cx, accelerator)?;
            assert_eq!(device.to_string(), "accelerator");
            assert!(backend::test(device)? > 0);
            log.lock().unwrap().clear();

            cx.use_device(device)?;
            let (weights, bias) = (cx.wrap(&[2, 2], &WEIGHTS)?, cx.from_slice(&[2], &[0.5f32, -1.0])?);
            let (x, before) = (cx.empty::<f32>(&[2, 2])?, cx.counters()?);
            let (layer, y) = cx.record(|| x.matmul(&weights)?.add(&bias)?.relu())?;
            x.write(&[1.0, 2.0, 3.0, 1.0])?;
            layer.replay()?;
            let fence = device.flush()?;
            assert!(!fence.is_reached()?);
            assert_eq!(y.to_array()?, [2.5, 2.0, 4.0, 0.0]);
            assert!(fence.is_reached()?);
            assert_eq!(cx.counters()?.uploads == before.uploads, shares_memory);
            assert_eq!(x.exp().unwrap_err().status(), Status::Unsupported);
            Ok(())
        })?;
        use StepKind::*;
        let fused = vec![Result, Load(3), Apply("add", [0, 1, 1]), Apply("relu", [2; 3])];
        assert_eq!(*log.lock().unwrap(), [(CommandKind::Matmul, fused)]);
        assert_eq!(Arc::strong_count(&log), 1, "the context drops its backend");
    }
    Ok(())
}

#[test]
fn a_buffer_outlives_its_work_though_a_wait_fails() -> Result<()> {
    with_context(|cx| {
        let faltering = Accelerator { flaw: Some(Flaw::WaitsAtTheThirdTry), ..Default::default() };
        cx.use_device(backend::open(cx, faltering)?)?;
        let x = cx.from_slice(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
        let square = x.matmul(&x)?;
        drop(square.matmul(&x)?); // `free` checks that the queue is empty
        assert_eq!(square.to_array::<4>().unwrap_err().status(), Status::Device);
        Ok(())
    })
}

#[test]
fn the_self_test_names_a_flaw() {
    for (flaw, status, words) in [
        (Flaw::IgnoresOffsets, Status::Device, "offset"),
        (Flaw::WaitsForNothing, Status::Device, "wait"),
        (Flaw::IgnoresFusedSteps, Status::Device, "differs from the host's"),
        (Flaw::Reports(Fault::Failed(-7)), Status::Device, "the backend's upload returned -7"),
        (Flaw::Reports(Fault::OutOfMemory), Status::Memory, "out of memory"),
        (Flaw::Reports(Fault::Lost), Status::Lost, "lost"),
    ] {
        let flawed = Accelerator { flaw: Some(flaw), ..Default::default() };
        let error = with_context(|cx| backend::test(backend::open(cx, flawed)?)).unwrap_err();
        assert!(error.status() == status && error.to_string().contains(words), "{error}");
    }
}

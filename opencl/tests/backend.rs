//! Drives the backend directly on a CPU device: results, the cache, and the heap in steady state.

use libtensor_core::backend::{Backend, Bindings, Buffer, FOREVER, Plan};
use libtensor_core::command::{Access, Command, OpKind, Operand};
use libtensor_core::expr::Step;
use libtensor_core::{DType, Layout, elementwise, host};
use libtensor_opencl::{Cache, OpenCl, Options};
use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;
use std::path::PathBuf;
use std::ptr::NonNull;

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const LEN: usize = 757;

fn open(cache: Cache, force_copies: bool) -> OpenCl {
    let mut options = Options::default();
    (options.device, options.cache, options.force_copies) = (Some("cpu".into()), cache, force_copies);
    // SAFETY: the tests pass it its own buffers and plans, and valid commands.
    unsafe { OpenCl::open(&options) }.unwrap()
}

/// `out = x + addend`, over `len` floats.
fn add(len: usize, addend: f32) -> Command {
    let layout = Layout::contiguous(DType::F32, &[len]).unwrap();
    let mut command = Command::new("add", OpKind::Map, &host::MAP);
    command.push(Operand::detached(layout, Access::Write)).unwrap();
    command.push(Operand::detached(layout, Access::Read)).unwrap();
    let x = command.epilogue.push(DType::F32, Step::Load(1)).unwrap();
    let addend = command.epilogue.push(DType::F32, Step::Constant(addend.to_bits())).unwrap();
    command.epilogue.apply(DType::F32, &elementwise::ADD, &[x, addend]).unwrap();
    command
}

/// Allocates, uploads, runs `add`, downloads, checks and frees.
fn frame(device: &mut OpenCl, len: usize, addend: f32, recorded: Option<Plan>) {
    let input: [f32; LEN] = std::array::from_fn(|i| i as f32);
    let mut output = [0f32; LEN];
    let command = add(len, addend);
    let plan = recorded.unwrap_or_else(|| device.plan(&command, false).unwrap());
    let operands = [(); 2].map(|()| device.allocate(size_of_val(&input)).unwrap());
    let bindings = Bindings { operands: &operands, scratch: Buffer::NONE, packed: Buffer::NONE };
    // SAFETY: the buffers hold the operands, and the arrays outlive the wait.
    let fence = unsafe {
        device.upload(NonNull::from(bytemuck::cast_slice(&input)), operands[1], 0).unwrap();
        device.run(&command, &plan, &bindings).unwrap();
        device.download(operands[0], 0, NonNull::from(bytemuck::cast_slice_mut(&mut output))).unwrap()
    };
    assert!(device.wait(fence, FOREVER).unwrap());
    assert!((0..len).all(|i| output[i] == input[i] + addend), "{output:?}");
    operands.into_iter().for_each(|buffer| device.free(buffer));
}

#[test]
fn steady_state_allocates_and_builds_nothing() {
    let mut device = open(Cache::Off, true);
    let plan = device.plan(&add(LEN, 0.5), true).unwrap();
    frame(&mut device, LEN, 1.0, None);
    let (counters, allocations) = (device.counters(), ALLOCATIONS.get());
    for round in 1..300 {
        frame(&mut device, LEN - round, round as f32, None);
        frame(&mut device, LEN, 0.5, Some(plan));
    }
    assert_eq!((device.counters(), ALLOCATIONS.get()), (counters, allocations));
}

#[test]
fn the_cache_serves_a_second_start_and_never_a_damaged_entry() {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("cache-{}", std::process::id()));
    let start = |folder: &PathBuf| {
        let mut device = open(Cache::Folder(folder.clone()), false);
        frame(&mut device, LEN, 2.0, None);
        (device.counters().builds, device.counters().cache_loads)
    };
    assert_eq!(start(&folder), (1, 0));
    assert_eq!(start(&folder), (0, 1));
    let entry = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&entry).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&entry, bytes).unwrap();
    assert_eq!(start(&folder), (1, 0));
    assert_eq!(start(&folder), (0, 1));
    assert_eq!(start(&entry.join("below a file")), (1, 0), "a cache that cannot be written is no error");
    std::fs::remove_dir_all(folder).unwrap();
}

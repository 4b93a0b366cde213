//! Queues and buffers of the `opencl3` crate. Only transfers and fills run here, so few kernels are built.

use crate::refusal;
use libtensor::opencl3::*;
use libtensor::{Result, Status, opencl};
use opencl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::memory::*;
use opencl3::types::{CL_BLOCKING, cl_mem_flags};
use std::time::{Duration, Instant};

/// A `cl_context` of the user's, with a queue.
fn users_queue(properties: u64) -> (Context, CommandQueue) {
    let cx = libtensor::context().unwrap();
    let id = opencl::handles(opencl::open(&cx, &Default::default()).unwrap()).unwrap().device;
    let context = Context::from_device(&Device::new(id)).unwrap();
    let queue = CommandQueue::create_default(&context, properties).unwrap();
    (context, queue)
}

/// A buffer of 0, 1, ... 5.
fn users_buffer(context: &Context, flags: cl_mem_flags) -> Buffer<i32> {
    let mut values = [0, 1, 2, 3, 4, 5];
    // SAFETY: the six values are copied.
    unsafe { Buffer::create(context, flags | CL_MEM_COPY_HOST_PTR, 6, values.as_mut_ptr().cast()) }.unwrap()
}

/// Another reference to a buffer, through which to watch its count.
fn witness(buffer: &Buffer<i32>) -> Buffer<i32> {
    // SAFETY: the buffer is alive, and the result releases what is retained.
    unsafe { retain_mem_object(buffer.get()) }.unwrap();
    Buffer::new(buffer.get())
}

fn read<const N: usize>(queue: &CommandQueue, buffer: &Buffer<i32>, first: usize) -> [i32; N] {
    let mut values = [0; N];
    // SAFETY: the read blocks.
    unsafe { queue.enqueue_read_buffer(buffer, CL_BLOCKING, first * 4, &mut values, &[]) }.unwrap();
    values
}

fn write(queue: &CommandQueue, to: &mut BorrowedBuffer<'_, i32>, values: &'static [i32]) {
    // SAFETY: the values outlive the write, which does not block.
    unsafe { queue.enqueue_write_buffer(&mut to.buffer, 0, to.offset_elements * 4, values, &[]) }.unwrap();
}

/// A driver's threads drop the references of finished commands a little after the wait for them returns.
#[track_caller]
fn settles_at(expected: u32, count: impl Fn() -> opencl3::Result<u32>) {
    let start = Instant::now();
    while count().unwrap() != expected && start.elapsed() < Duration::from_secs(10) {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(count().unwrap(), expected);
}

#[test]
fn a_queue_and_its_context_are_held_until_the_end() -> Result<()> {
    let (context, queue) = users_queue(0);
    let before = (context.reference_count().unwrap(), queue.reference_count().unwrap());
    let cx = libtensor::context()?;
    let device = adopt_queue(&cx, &queue, &Default::default())?;
    assert_eq!(opencl::handles(device)?.queue, queue.get());
    assert_eq!(queue.reference_count().unwrap(), before.1 + 1);
    assert!(context.reference_count().unwrap() > before.0);
    cx.from_slice(&[2], &[1, 2])?.sync(device)?;
    drop(cx);
    settles_at(before.0, || context.reference_count());
    settles_at(before.1, || queue.reference_count());
    Ok(())
}

#[test]
fn a_wrapped_buffer_is_held_while_a_view_lives_and_gets_the_results() -> Result<()> {
    let (context, queue) = users_queue(0);
    let (cx, buffer) = (libtensor::context()?, users_buffer(&context, CL_MEM_READ_WRITE));
    let device = adopt_queue(&cx, &queue, &Default::default())?;
    assert_eq!(buffer.reference_count().unwrap(), 1);
    // SAFETY: the buffer is filled, and is not touched until the tensor is gone.
    let row = unsafe { wrap_buffer(&cx, device, &buffer, &[2, 2]) }?.at(1)?;
    assert_eq!(buffer.reference_count().unwrap(), 2);
    row.assign().mul(&row, 10)?; // on the host
    drop(row);
    assert_eq!(read(&queue, &buffer, 0), [0, 1, 20, 30, 4, 5]);
    settles_at(1, || buffer.reference_count());
    Ok(())
}

#[test]
fn the_user_may_drop_everything_first() -> Result<()> {
    let (context, queue) = users_queue(0);
    let (cx, buffer) = (libtensor::context()?, users_buffer(&context, CL_MEM_READ_WRITE));
    let device = adopt_queue(&cx, &queue, &Default::default())?;
    // SAFETY: the buffer is filled, and only the tensor touches it.
    let x = unsafe { wrap_buffer(&cx, device, &buffer, &[6]) }?;
    let witness = witness(&buffer);
    drop((buffer, queue, context));
    assert_eq!(witness.reference_count().unwrap(), 2);
    cx.use_device(device)?;
    assert_eq!(x.add(1)?.to_array()?, [1, 2, 3, 4, 5, 6]);
    drop(x);
    settles_at(1, || witness.reference_count());
    Ok(())
}

#[test]
fn a_borrowed_buffer_has_one_reference_and_is_coherent() -> Result<()> {
    let (_context, queue) = users_queue(0);
    for force_copies in [false, true] {
        let (cx, mut options) = (libtensor::context()?, opencl::Options::default());
        options.force_copies = force_copies;
        let device = adopt_queue(&cx, &queue, &options)?;
        cx.use_device(device)?;
        let x = cx.from_slice(&[2, 3], &[0, 1, 2, 3, 4, 5])?;
        let row = x.at(1)?;

        let borrowed = borrow_buffer(&row, device)?;
        assert_eq!(borrowed.offset_elements, 3);
        assert_eq!(read(&queue, &borrowed.buffer, 3), [3, 4, 5]);
        let witness = witness(&borrowed.buffer);
        settles_at(3, || witness.reference_count());
        drop(borrowed);
        assert_eq!(witness.reference_count().unwrap(), 2);

        write(&queue, &mut borrow_buffer_mut(&row, device)?, &[30]);
        assert_eq!(x.to_array()?, [0, 1, 2, 30, 4, 5]);
        let blank = cx.empty::<i32>(&[2])?;
        assert_eq!(refusal(borrow_buffer_mut(&blank, device)), Status::Unwritten);
        // SAFETY: both elements are written.
        write(&queue, &mut unsafe { borrow_buffer_overwrite(&blank, device) }?, &[7, 8]);
        assert_eq!(blank.to_array()?, [7, 8]);

        drop((x, row, blank));
        drop(cx);
        settles_at(1, || witness.reference_count());
    }
    Ok(())
}

#[test]
fn what_cannot_be_used_is_refused_and_not_held() -> Result<()> {
    let (context, queue) = users_queue(0);
    let (other_context, unordered) = users_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    let cx = libtensor::context()?;
    let error = adopt_queue(&cx, &unordered, &Default::default()).unwrap_err();
    assert_eq!(error.to_string(), "opencl_open: the cl_command_queue runs commands out of order");
    assert_eq!(unordered.reference_count().unwrap(), 1);

    let device = adopt_queue(&cx, &queue, &Default::default())?;
    for (context, flags, len, message) in [
        (&other_context, CL_MEM_READ_WRITE, 6, "the cl_mem is not a buffer in this device's cl_context"),
        (&context, CL_MEM_READ_WRITE, 7, "the cl_mem has 24 bytes, not 28"),
        (&context, CL_MEM_WRITE_ONLY, 6, "kernels cannot read a CL_MEM_WRITE_ONLY buffer"),
    ] {
        let buffer = users_buffer(context, flags);
        // SAFETY: the buffer is filled, and nothing else touches it.
        let error = unsafe { wrap_buffer(&cx, device, &buffer, &[len]) }.unwrap_err();
        assert_eq!(error.to_string(), format!("wrap_native: {message}"));
        assert_eq!(buffer.reference_count().unwrap(), 1);
    }

    // SAFETY: as above.
    let x = unsafe { wrap_buffer(&cx, device, &users_buffer(&context, CL_MEM_READ_ONLY), &[6]) }?;
    assert_eq!(refusal(x.assign().add(&x, 1)), Status::ReadOnly);
    assert_eq!(refusal(borrow_buffer_mut(&x, device)), Status::ReadOnly);
    assert_eq!(refusal(borrow_buffer(&x, cx.host()?)), Status::Argument);
    assert_eq!(refusal(borrow_buffer(&cx.zeros::<i32>(&[0])?, device)), Status::Shape);
    assert_eq!(x.to_array()?, [0, 1, 2, 3, 4, 5]);
    Ok(())
}

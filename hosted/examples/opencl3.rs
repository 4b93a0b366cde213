//! libtensor inside a program that uses the `opencl3` crate: on its queue, on its buffer, and around its kernel.
//!
//! `cargo run -p libtensor --features opencl3 --example opencl3`

use libtensor::opencl3::{adopt_queue, borrow_buffer, borrow_buffer_overwrite, wrap_buffer};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_ONLY};
use opencl3::program::Program;
use std::error::Error;

const SOURCE: &str = "
__kernel void differences(__global const float *x, uint x_offset, __global float *y, uint y_offset) {
    size_t i = get_global_id(0);
    y[y_offset + i] = x[x_offset + i + 1] - x[x_offset + i];
}";

/// The differences between the squares of neighbours, in the second row of a matrix.
fn differences_of_squares(mut matrix: [[f32; 4]; 2]) -> Result<[f32; 3], Box<dyn Error>> {
    // What the program has already.
    let id = *get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or("there is no OpenCL device")?;
    let context = Context::from_device(&Device::new(id))?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, SOURCE, "")?;
    let kernel = Kernel::create(&program, "differences")?;
    let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
    // SAFETY: the matrix has eight elements, which are copied.
    let buffer = unsafe { Buffer::<f32>::create(&context, flags, 8, matrix.as_mut_ptr().cast()) }?;

    // libtensor's op runs on that queue, and reads that buffer.
    let cx = libtensor::context()?;
    let device = adopt_queue(&cx, &queue, &Default::default())?;
    cx.use_device(device)?;
    // SAFETY: the buffer is filled, and nothing else touches it from here on.
    let x = unsafe { wrap_buffer(&cx, device, &buffer, &[2, 4]) }?;
    let (row, differences) = (x.mul(&x)?.at(1)?, cx.empty::<f32>(&[3])?);

    // The program's kernel reads a view of the result, and writes another tensor.
    let input = borrow_buffer(&row, device)?;
    // SAFETY: the arguments match the kernel's, and three work-items write the output's three elements.
    unsafe {
        let output = borrow_buffer_overwrite(&differences, device)?;
        ExecuteKernel::new(&kernel)
            .set_arg(&input.buffer)
            .set_arg(&u32::try_from(input.offset_elements)?)
            .set_arg(&output.buffer)
            .set_arg(&u32::try_from(output.offset_elements)?)
            .set_global_work_size(3)
            .enqueue_nd_range(&queue)?;
    }
    Ok(differences.to_array()?) // waits for the kernel
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:?}", differences_of_squares([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 8.0, 11.0]])?);
    Ok(())
}

#[test]
fn the_kernel_sees_the_second_row_of_the_squares() {
    let found = differences_of_squares([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 8.0, 11.0]]).unwrap();
    assert_eq!(found, [36.0 - 25.0, 64.0 - 36.0, 121.0 - 64.0]);
}

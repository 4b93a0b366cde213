//! Custom kernels, choosing a device, and the caller's own OpenCL objects.

use crate::{copying, counting, on_each_device, refusal};
use libtensor::opencl;
use libtensor::{Access, Context, KernelArg, Kind, Result, Status, Tensor};
use std::ptr::NonNull;

fn source_for(x: &Tensor<'_, f32>, table: &Tensor<'_, f32>) -> Result<String> {
    let [mut x_parameters, mut table_parameters, mut element] = [const { String::new() }; 3];
    x.format_declaration("x", Access::Read, &mut x_parameters)?;
    table.format_declaration("table", Access::Read, &mut table_parameters)?;
    x.format_element("x", &mut element)?;
    assert_eq!(table_parameters, "__constant float *table, tensor_metadata table_meta");
    Ok(format!(
        "__kernel void swap_pairs({x_parameters}, {table_parameters}, __global float *out,
                                  __global float *calls, float scale, __local float *pair) {{
            int i = get_global_id(0);
            pair[i % 2] = {element} * scale + table[0];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i] = pair[1 - i % 2], calls[i] += STEP;
        }}"
    ))
}

#[test]
fn a_kernel_takes_any_view_and_is_recorded() {
    on_each_device(|cx| {
        let x = counting(cx, &[2, 3])?.at((.., 1..))?.flip(0)?;
        let metadata = x.metadata()?;
        assert_eq!(
            (&metadata.shape[..3], &metadata.strides[..3], metadata.offset),
            (&[2, 2, 1][..], &[-3, 1, 0][..], 4)
        );
        let (table, out, calls) = (cx.from_slice(&[1], &[100.0])?, cx.empty::<f32>(&[4])?, cx.zeros(&[4])?);
        table.set_kind(Kind::Uniform)?;
        let previous = cx.current_device()?;
        cx.use_device(copying(cx)?)?;
        let kernel =
            cx.build_kernel(&source_for(&x, &table)?, "swap_pairs", "-DSTEP=1", &mut String::new())?;
        cx.use_device(previous)?;

        let args = [
            KernelArg::tensor(&x, Access::Read),
            KernelArg::metadata(&x),
            KernelArg::tensor(&table, Access::Read),
            KernelArg::metadata(&table),
            KernelArg::tensor(&out, Access::Write),
            KernelArg::tensor(&calls, Access::ReadWrite),
            KernelArg::scalar(&2.0f32),
            KernelArg::local(8),
        ];
        // SAFETY: the arguments match, and four work-items touch the four elements of each view.
        let launch = || unsafe { kernel.launch(&[4], &[2], &args) };
        launch()?;
        assert_eq!(out.to_array()?, [110.0, 108.0, 104.0, 102.0]);
        let (step, total) = cx.record(|| launch().and_then(|()| out.add(&calls)))?;
        drop(kernel);
        table.write(&[200.0])?;
        step.replay()?;
        assert_eq!(total.to_array()?, [212.0, 210.0, 206.0, 204.0]);
        Ok(())
    });
}

#[test]
fn a_bad_source_gives_its_log() -> Result<()> {
    let (cx, mut log) = (libtensor::context()?, String::new());
    let source = "__kernel void k(__global int *x) { x[0] = misspelt; }";
    assert_eq!(refusal(cx.build_kernel(source, "k", "", &mut log)), Status::Unsupported);
    cx.use_device(copying(&cx)?)?;
    assert_eq!(refusal(cx.build_kernel(source, "k", "", &mut log)), Status::Build);
    assert!(log.contains("misspelt"), "{log}");
    Ok(())
}

#[test]
fn devices_are_listed_and_chosen() -> Result<()> {
    let (cx, mut options) = (libtensor::context()?, opencl::Options::default());
    let last = opencl::devices(&options)?.pop().expect("an OpenCL device");
    options.device = Some(last.name.to_uppercase());
    assert_eq!(libtensor::opencl::open(&cx, &options)?.to_string(), last.name);
    options.device = Some("no such device".into());
    assert_eq!(refusal(libtensor::opencl::open(&cx, &options)), Status::NoDevice);
    assert_eq!(refusal(opencl::handles(cx.host()?)), Status::Argument);
    Ok(())
}

/// A second context stands for the caller who owns the queue and the buffers.
#[test]
fn the_callers_queue_and_buffers_are_adopted() {
    on_each_device(|cx: &Context| {
        let owner = libtensor::context()?;
        let device = copying(&owner)?;
        let frames = [owner.from_slice(&[2], &[1.0f32, 2.0])?, owner.from_slice(&[2], &[3.0, 4.0])?];
        let buffers = [frames[0].native_mut(device)?.buffer, frames[1].native_mut(device)?.buffer];
        owner.finish()?;
        let queue = NonNull::new(opencl::handles(device)?.queue).expect("a queue");

        // SAFETY: the queue and the buffers are live, and their owner leaves them alone meanwhile.
        unsafe {
            let adopted = opencl::adopt_queue(cx, queue, &Default::default())?;
            let x = cx.wrap_native(adopted, buffers[0], 8, frames[0].layout(), false)?;
            x.assign().neg(&x)?;
            x.rebind_native(buffers[1])?;
            x.assign().mul(&x, 10)?;
        }
        assert_eq!([frames[0].to_array()?, frames[1].to_array()?], [[-1.0, -2.0], [30.0, 40.0]]);
        Ok(())
    });
}

/// Files stand for the dma-bufs, which a device without an extension for them copies.
#[test]
fn a_recording_follows_read_only_dma_bufs() -> libtensor::Result<()> {
    use std::os::{fd::AsRawFd, unix::fs::FileExt};
    let cx = libtensor::context()?;
    let device = copying(&cx)?;
    cx.use_device(device)?;
    let frames = [(); 2].map(|()| tempfile::tempfile().unwrap());
    frames[0].set_len(4).unwrap();
    let layout = libtensor::Layout::contiguous(libtensor::DType::U8, &[4])?;
    // SAFETY: the files do not shrink, and each is rebound after it is written.
    unsafe {
        let x = cx.wrap_dma_buf(device, frames[0].as_raw_fd(), 4, &layout, true)?.typed::<u8>()?;
        let (step, doubled) = cx.record(|| x.add(&x))?;
        for (shade, frame) in (1..5).zip(frames.iter().cycle()) {
            frame.write_all_at(&[shade; 4], 0).unwrap();
            x.rebind_dma_buf(frame.as_raw_fd())?;
            step.replay()?;
            assert_eq!(doubled.to_array()?, [2 * shade; 4]);
        }
    }
    Ok(())
}

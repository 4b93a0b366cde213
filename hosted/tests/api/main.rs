//! The safe API, as a user sees it, on the host and on OpenCL.

mod copies;
mod files;
mod kernels;
mod models;
#[cfg(feature = "opencl3")]
mod opencl3_objects;
mod ops;
mod safety;
#[cfg(feature = "serde")]
mod serialize;
mod tensors;

use libtensor::{Context, Device, Result, Status, Tensor, opencl};

/// An OpenCL device that copies even where it could share memory, so that coherence is exercised.
fn copying(cx: &Context) -> Result<Device<'_>> {
    let mut options = opencl::Options::default();
    options.force_copies = true;
    libtensor::opencl::open(cx, &options)
}

/// Runs a test with the host as the current device, then with OpenCL, and checks that it leaks nothing.
fn on_each_device(test: impl Fn(&Context) -> Result<()>) {
    for on_opencl in [false, true] {
        let cx = libtensor::context().unwrap();
        if on_opencl {
            cx.use_device(copying(&cx).unwrap()).unwrap();
        }
        println!("on {}", cx.current_device().unwrap());
        test(&cx).unwrap();
        let left = cx.counters().unwrap();
        assert_eq!((left.tensors, left.storages, left.commands), (0, 0, 0));
    }
}

/// 0, 1, 2, ... in this shape, written by the current device.
fn counting<'c>(cx: &'c Context, shape: &[usize]) -> Result<Tensor<'c, f32>> {
    cx.arange(shape.iter().product(), 0, 1)?.reshape(shape)
}

#[track_caller]
fn refusal<T>(result: Result<T>) -> Status {
    result.err().expect("the call succeeded").status()
}

//! The device's bandwidth and arithmetic, by the host's clock.

use crate::Result;
use libtensor::opencl::{self, DeviceKind, Properties};
use libtensor::{Access, Context, DType, KernelArg};
use std::time::Instant;

pub struct Measure {
    pub title: &'static str,
    figure: fn(&Context, &Properties) -> Result<String>,
}

impl Measure {
    pub fn run(&self, context: &Context) -> Result<String> {
        context.set_precision(DType::F32)?;
        (self.figure)(context, &opencl::properties(context.current_device()?)?)
    }
}

pub const MEASURES: &[Measure] = &[
    Measure { title: "a launch and its wait", figure: latency },
    Measure { title: "bandwidth of the device's memory", figure: bandwidth },
    Measure { title: "bandwidth from the host and back", figure: transfers },
    Measure { title: "multiply-adds in f32", figure: |cx, device| arithmetic(cx, device, DType::F32) },
    Measure { title: "multiply-adds in f16", figure: |cx, device| arithmetic(cx, device, DType::F16) },
    Measure { title: "matmul in f32", figure: |cx, _| matmul(cx, DType::F32) },
    Measure { title: "matmul at f16 precision", figure: |cx, _| matmul(cx, DType::F16) },
];

/// Work grows until it takes this long, which hides a launch's cost and stays far below any watchdog's limit.
const LONG_ENOUGH_SECONDS: f64 = 0.02;

/// The median seconds of `work` and the wait for it, after a first run that builds its kernels.
fn seconds(context: &Context, mut work: impl FnMut() -> libtensor::Result<()>) -> Result<f64> {
    const RUNS: usize = 7;
    let mut time = || {
        let start = Instant::now();
        work().and_then(|()| context.finish()).map(|()| start.elapsed().as_secs_f64())
    };
    time()?;
    let mut times = (0..RUNS).map(|_| time()).collect::<libtensor::Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[RUNS / 2])
}

/// Doubles a size until its work takes long enough. Gives that size and its seconds.
fn grow(least: usize, most: usize, mut time: impl FnMut(usize) -> Result<f64>) -> Result<(usize, f64)> {
    let mut size = least;
    loop {
        let seconds = time(size)?;
        if seconds >= LONG_ENOUGH_SECONDS || size * 2 > most {
            return Ok((size, seconds));
        }
        size *= 2;
    }
}

fn billions(amount: f64, seconds: f64) -> String {
    format!("{:.1}", amount / seconds / 1e9)
}

/// The floats of a tensor that outgrows the caches, as far as three such fit.
fn large_count(device: &Properties) -> usize {
    let wanted_bytes = if device.unified_memory { 64 << 20 } else { 256 << 20 };
    (device.max_buffer_bytes.min(device.memory_bytes / 8).min(wanted_bytes) / 4) as usize
}

fn latency(context: &Context, _: &Properties) -> Result<String> {
    let x = context.zeros::<f32>(&[4])?;
    Ok(format!("{:.0} µs", seconds(context, || x.assign().add(&x, &x))? * 1e6))
}

fn bandwidth(context: &Context, device: &Properties) -> Result<String> {
    let shape = [large_count(device)];
    let (a, b) = (context.full::<f32>(&shape, 1.0)?, context.full::<f32>(&shape, 2.0)?);
    let sum = context.empty::<f32>(&shape)?;
    let seconds = seconds(context, || sum.assign().add(&a, &b))?;
    let rate = billions(3.0 * sum.size_bytes() as f64, seconds);
    Ok(format!("{rate} GB/s, adding tensors of {} MiB", sum.size_bytes() >> 20))
}

/// What a program sees: from its own memory to the device, and back once the device has written.
fn transfers(context: &Context, device: &Properties) -> Result<String> {
    let mut values = vec![1f32; large_count(device) / 4];
    let (x, target) = (context.empty::<f32>(&[values.len()])?, context.current_device()?);
    let write = seconds(context, || x.write(&values).and_then(|()| x.sync(target)?.wait()))?;
    let read = seconds(context, || x.fill(2.0).and_then(|()| x.read(&mut values)))?;
    let [write, read] = [write, read].map(|seconds| billions(x.size_bytes() as f64, seconds));
    Ok(format!("{write} GB/s to write {} MiB, and {read} GB/s to fill and read them", x.size_bytes() >> 20))
}

fn arithmetic(context: &Context, device: &Properties, dtype: DType) -> Result<String> {
    // An f16 counts exactly up to 2048.
    const STEPS: usize = 1024;
    const CHAINS: usize = 8;
    if dtype == DType::F16 && !device.has_fp16 {
        return Ok("the device has no cl_khr_fp16".into());
    }
    let number = if dtype == DType::F16 { "half" } else { "float" };
    let width =
        if device.kind == DeviceKind::Cpu { device.vector_width.next_power_of_two().clamp(4, 16) } else { 4 };
    let function = if device.has_fma { "fma" } else { "mad" };
    let options = format!(
        "-DNUMBER={number} -DVECTOR={number}{width} -DLOAD=vload{width} -DMULTIPLY_ADD={function} -DSTEPS={STEPS}"
    );
    let kernel =
        context.build_kernel(include_str!("speed.cl"), "multiply_add", &options, &mut String::new())?;
    let ones = context.from_slice(&[2 * width], &vec![1f32; 2 * width])?.cast_dyn(dtype)?;
    let (items, seconds) = grow(256, large_count(device), |items| {
        let is_right = context.empty::<i32>(&[items])?;
        let arguments = [KernelArg::tensor(&is_right, Access::Write), KernelArg::tensor(&ones, Access::Read)];
        // SAFETY: the arguments match. Each work-item writes its own element, and reads the two vectors of ones.
        let seconds = seconds(context, || unsafe { kernel.launch(&[items], &[], &arguments) })?;
        match is_right.collect::<Vec<_>>()?.iter().position(|&flag| flag != 1) {
            Some(item) => Err(format!("work-item {item} of {items} did not count to {STEPS}").into()),
            None => Ok(seconds),
        }
    })?;
    Ok(format!("{} GFLOP/s", billions(items as f64 * (2 * width * CHAINS * STEPS) as f64, seconds)))
}

/// A model's linear layer: recorded, with constant weights.
fn matmul(context: &Context, dtype: DType) -> Result<String> {
    const SIDE: usize = 1024;
    context.set_precision(dtype)?;
    let matrix = |rows| context.uniform::<f32>(&[rows, SIDE], -1.0..1.0, 0)?.cast_dyn(dtype);
    let weights = matrix(SIDE)?.freeze()?;
    let mut rows = 128;
    let time = |rows| {
        let x = matrix(rows)?;
        let (recording, _result) = context.record(|| x.matmul(&weights))?;
        seconds(context, || recording.replay())
    };
    // Each size may need a build, so the second is found from the first.
    let mut seconds = time(rows)?;
    if seconds < LONG_ENOUGH_SECONDS / 4.0 {
        rows *= ((LONG_ENOUGH_SECONDS / seconds) as usize).min(32).next_power_of_two();
        seconds = time(rows)?;
    }
    Ok(format!(
        "{} GFLOP/s, [{rows},{SIDE}] by [{SIDE},{SIDE}]",
        billions(2.0 * rows as f64 * (SIDE * SIDE) as f64, seconds)
    ))
}

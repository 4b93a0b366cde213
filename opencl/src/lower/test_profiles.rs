//! Test device profiles: a CPU device with another's properties, and a check of one command on it.

#![allow(unsafe_code)] // Transfers between its own vectors and buffers.

use crate::family::Family;
use crate::launch_list::LaunchList;
use crate::lower::{self, Dispatch, Request, Variant};
use crate::programs::Purpose;
use crate::properties::Subgroups;
use crate::{Cache, DeviceKind, OpenCl, Options, Properties};
use fastrand::Rng;
use libtensor_core::backend::{Backend, Bindings, Buffer, FOREVER};
use libtensor_core::command::{Command, Operand};
use libtensor_core::{DType, Layout};
use std::ptr::NonNull;

pub(super) type Profile = fn(&mut Properties);

fn gpu(device: &mut Properties, unified: bool, local_bytes: usize, group: usize) {
    (device.kind, device.vector_width, device.compute_units) = (DeviceKind::Gpu, 1, 4);
    (device.unified_memory, device.dedicated_local_memory) = (unified, local_bytes > 0);
    (device.local_memory_bytes, device.max_work_group) = (local_bytes.max(1 << 10), group);
    device.subgroups = Subgroups::None;
    device.family = if unified { Family::Other } else { Family::Desktop };
    (device.max_work_items, device.max_buffer_bytes) = ([group; 3], 1 << 30);
}

pub(super) const CPU: Profile = |device| {
    gpu(device, true, 0, 64);
    (device.kind, device.vector_width) = (DeviceKind::Cpu, 8);
};
pub(super) const DISCRETE: Profile = |device| gpu(device, false, 48 << 10, 256);
pub(super) const INTEGRATED: Profile = |device| gpu(device, true, 16 << 10, 64);
/// A Mali-G610 MC4, whose local memory is ordinary memory.
pub(super) const MALI: Profile = |device| {
    gpu(device, true, 32 << 10, 1024);
    (device.family, device.vector_width, device.dedicated_local_memory) = (Family::Mali, 4, false);
};
/// An Adreno 660, as Qualcomm's driver reports it.
pub(super) const ADRENO: Profile = |device| {
    gpu(device, true, 32 << 10, 1024);
    (device.family, device.compute_units) = (Family::Adreno, 3);
};
const WITHOUT_LOCAL_MEMORY: Profile = |device| gpu(device, true, 0, 12);
pub(super) const PROFILES: [Profile; 4] = [CPU, DISCRETE, INTEGRATED, WITHOUT_LOCAL_MEMORY];

pub(super) fn open(profile: Profile) -> OpenCl {
    let options = Options { device: Some("cpu".into()), cache: Cache::Off, ..Options::default() };
    // SAFETY: the tests pass it its own buffers and plans, and valid commands.
    let mut device = unsafe { OpenCl::open(&options) }.unwrap();
    profile(&mut device.state().properties);
    device
}

pub(super) fn dense(shape: &[usize]) -> Layout {
    Layout::contiguous(DType::F32, shape).unwrap()
}

pub(super) fn position(layout: &Layout, index: &[usize]) -> usize {
    let distance: isize = index.iter().zip(layout.strides()).map(|(&i, stride)| i as isize * stride).sum();
    (layout.offset_bytes / layout.dtype.size_bytes()).wrapping_add_signed(distance)
}

pub(super) fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut peel = |size: &usize| (flat % size, flat /= size).0;
        shape.iter().map(&mut peel).collect()
    })
}

/// Values that a type holds, as its bytes. A byte has no NaN, and takes another value that spoils a sum.
fn encode(values: &[f32], dtype: DType) -> Vec<u8> {
    match dtype {
        DType::F16 => values.iter().flat_map(|&value| half::f16::from_f32(value).to_ne_bytes()).collect(),
        DType::I8 | DType::U8 => {
            values.iter().map(|&value| if value.is_nan() { 77 } else { value as i32 as u8 }).collect()
        }
        _ => bytemuck::cast_slice(values).to_vec(),
    }
}

/// Runs a variant on these contents of the operands, scratch and packed memory; returns the destination's.
fn run(device: &mut OpenCl, command: &Command, list: &LaunchList, data: &[Vec<f32>]) -> Vec<f32> {
    let types = command.operands.iter().map(|operand| operand.layout.dtype).chain([DType::F32; 2]);
    let stored: Vec<_> = data.iter().zip(types).map(|(values, dtype)| encode(values, dtype)).collect();
    let upload = |bytes: &Vec<u8>| {
        let buffer = device.allocate(bytes.len()).unwrap();
        // SAFETY: the buffer has the values' size, and they outlive the wait below.
        unsafe { device.upload(NonNull::from(&bytes[..]), buffer, 0) }.unwrap();
        buffer
    };
    let buffers: Vec<Buffer> = stored.iter().map(upload).collect();
    let (operands, &[scratch, packed]) = buffers.split_last_chunk().unwrap();
    let bindings = Bindings { operands, scratch, packed };
    for packs in [true, false] {
        device.state().launch(list, command, &bindings, packs).unwrap();
    }
    let mut result = data[0].clone();
    // SAFETY: likewise.
    let fence =
        unsafe { device.download(buffers[0], 0, NonNull::from(bytemuck::cast_slice_mut(&mut result))) };
    assert!(device.wait(fence.unwrap(), FOREVER).unwrap());
    buffers.into_iter().for_each(|buffer| device.free(buffer));
    result
}

/// Gives one element of a command's result from its operands' storages.
type Oracle = fn(&Command, &[Vec<f32>], &[usize]) -> f64;

/// Checks a variant on floats near 0.
pub(super) fn check_against(
    device: &mut OpenCl,
    command: &Command,
    purpose: Purpose,
    variant: Variant,
    expected: Oracle,
) {
    check_values(device, command, (purpose, variant), |random, _| random.f32() - 0.5, (expected, 1e-4));
}

/// Every element that is none of an input's is NaN, so a stray read or write shows. The result is f32.
pub(super) fn check_values(
    device: &mut OpenCl,
    command: &Command,
    (purpose, variant): (Purpose, Variant),
    draw: fn(&mut Rng, DType) -> f32,
    (expected, tolerance): (Oracle, f64),
) {
    const GUARD_ELEMENTS: usize = 64;
    let (mut list, mut random) = (LaunchList::default(), Rng::with_seed(1));
    device.state().prepare(&mut list, command, purpose, variant).unwrap();
    let operands =
        command.operands.iter().map(|Operand { layout, .. }| layout.span().end / layout.dtype.size_bytes());
    let sizes = operands.chain([list.needs.scratch_bytes / 4, list.needs.packed_bytes / 4]);
    let mut data: Vec<_> = sizes.map(|size| vec![f32::NAN; size + GUARD_ELEMENTS]).collect();
    for (values, Operand { layout, .. }) in data.iter_mut().zip(&command.operands).skip(1) {
        indices(layout.shape())
            .for_each(|at| values[position(layout, &at)] = draw(&mut random, layout.dtype));
    }
    let (mut result, dst) = (run(device, command, &list, &data), &command.operands[0].layout);
    for at in indices(dst.shape()) {
        let (want, got) =
            (expected(command, &data, &at), std::mem::replace(&mut result[position(dst, &at)], f32::NAN));
        let near = (f64::from(got) - want).abs() < tolerance * want.abs().max(1.0);
        assert!(near, "variant {variant:?} gives {got} for {want} at {at:?}: {command:?}");
    }
    assert!(result.iter().all(|word| word.is_nan()), "variant {variant:?} writes outside: {command:?}");
}

/// Calls `visit` with each launch of a variant.
pub(super) fn launches(
    command: &Command,
    properties: &Properties,
    recorded: bool,
    variant: Variant,
    visit: impl FnMut(&Dispatch<'_>),
) {
    launches_of(&Request::new(command, properties, recorded, variant), visit);
}

pub(super) fn launches_of(request: &Request<'_>, mut visit: impl FnMut(&Dispatch<'_>)) {
    let mut sink = |dispatch: &Dispatch<'_>| {
        visit(dispatch);
        Ok(())
    };
    lower::lower(request, Some(&mut sink)).unwrap();
}

/// The settings of the kernel that a tuned variant runs, from its source.
pub(super) fn settings(
    command: &Command,
    properties: &Properties,
    variant: Variant,
    names: &[&str],
) -> Vec<usize> {
    let mut source = String::new();
    let request = Request { exact: true, ..Request::new(command, properties, true, variant) };
    launches_of(&request, |dispatch| source += &dispatch.source());
    let value = |name| {
        let start = format!("#define {name} ");
        source.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    };
    names.iter().map(|name| value(name).unwrap_or(0)).collect()
}

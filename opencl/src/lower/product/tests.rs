//! Runs every kernel and variant on a CPU device that poses as others, against sums in f64.

#![allow(unsafe_code)] // Transfers between its own vectors and buffers.

use crate::lower::{self, Dispatch, Request};
use crate::programs::Purpose;
use crate::routine::Routine;
use crate::{Cache, DeviceKind, OpenCl, Options, Properties};
use fastrand::Rng;
use libtensor_core::backend::{Backend, Bindings, Buffer, FOREVER};
use libtensor_core::command::{Access, Command, Operand, Skeleton, Window};
use libtensor_core::expr::Step;
use libtensor_core::{DType, Layout, elementwise, host};
use std::collections::HashSet;
use std::ptr::NonNull;

type Pose = fn(&mut Properties);

fn gpu(device: &mut Properties, unified: bool, local_bytes: usize, group: usize) {
    (device.kind, device.vector_width, device.compute_units) = (DeviceKind::Gpu, 1, 4);
    (device.unified_memory, device.dedicated_local_memory) = (unified, local_bytes > 0);
    (device.local_memory_bytes, device.max_work_group) = (local_bytes.max(1 << 10), group);
    (device.max_work_items, device.max_buffer_bytes) = ([group; 3], 1 << 30);
}

const CPU: Pose = |device| {
    gpu(device, true, 0, 64);
    (device.kind, device.vector_width) = (DeviceKind::Cpu, 8);
};
const DISCRETE: Pose = |device| gpu(device, false, 48 << 10, 256);
const INTEGRATED: Pose = |device| gpu(device, true, 16 << 10, 64);
const WITHOUT_LOCAL_MEMORY: Pose = |device| gpu(device, true, 0, 12);
const POSES: [Pose; 4] = [CPU, DISCRETE, INTEGRATED, WITHOUT_LOCAL_MEMORY];

fn open(pose: Pose) -> OpenCl {
    let options = Options { device: Some("cpu".into()), cache: Cache::Off, ..Options::default() };
    // SAFETY: the tests pass it its own buffers and plans, and valid commands.
    let mut device = unsafe { OpenCl::open(&options) }.unwrap();
    pose(&mut device.state().properties);
    device
}

fn dense(shape: &[usize]) -> Layout {
    Layout::contiguous(DType::F32, shape).unwrap()
}

/// A view with its axes in any order, and half the time with gaps, an offset and a flipped axis.
fn awkward(random: &mut Rng, shape: &[usize]) -> Layout {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    random.shuffle(&mut order);
    let (gap, mut strides, mut step) = (random.usize(..2), vec![0; shape.len()], 1);
    for axis in order {
        strides[axis] = step as isize;
        step *= shape[axis].max(1) + gap;
    }
    let layout = Layout::strided(DType::F32, shape, &strides, 4 * gap).unwrap();
    if gap == 1 { layout.flip(random.isize(0..shape.len() as isize)).unwrap() } else { layout }
}

/// The product of operands 1 and 2, plus operand 3.
fn command(skeleton: Skeleton, layouts: [Layout; 4]) -> Command {
    let mut command = Command::new("product", skeleton, &host::NONE);
    for (k, layout) in layouts.into_iter().enumerate() {
        let mut operand = Operand::detached(layout, if k == 0 { Access::Write } else { Access::Read });
        operand.constant = k == 2;
        command.push(operand).unwrap();
    }
    let terms = [Step::Result, Step::Load(3)].map(|step| command.epilogue.push(DType::F32, step).unwrap());
    command.epilogue.apply(DType::F32, &elementwise::ADD, &terms).unwrap();
    command
}

fn matmul([batch, m, n, k]: [usize; 4], mut view: impl FnMut(&[usize]) -> Layout) -> Command {
    command(Skeleton::Matmul, [[m, n], [m, k], [k, n], [m, n]].map(|[r, c]| view(&[batch, r, c])))
}

fn conv(
    x: [usize; 4],
    filters: usize,
    groups: usize,
    window: Window,
    mut view: impl FnMut(&[usize]) -> Layout,
) -> Command {
    let [height, width] = [0, 1].map(|d| {
        let reach = (window.size[d] - 1) * window.dilation[d] + 1;
        (x[2 + d] + 2 * window.padding[d] as usize - reach as usize) / window.stride[d] as usize + 1
    });
    let (dst, [taps_y, taps_x]) = ([x[0], filters, height, width], window.size.map(|size| size as usize));
    let shapes = [dst, x, [filters, x[1] / groups, taps_y, taps_x], dst];
    command(Skeleton::Conv2d(window, groups as u32), shapes.map(|shape| view(&shape)))
}

/// Sizes from 5 on, which the matrix-vector kernel leaves to us; half are multiples of four.
fn random_matmul(random: &mut Rng) -> Command {
    let round = if random.bool() { 4 } else { 1 };
    let [m, n, k] = [5..80, 5..140, 0..90].map(|range| random.usize(range).next_multiple_of(round));
    matmul([random.usize(1..3), m, n, k], |shape| awkward(random, shape))
}

fn random_conv(random: &mut Rng) -> Command {
    let [size, stride, dilation, padding] =
        [1..4, 1..3, 1..3, 0..3].map(|range| [(); 2].map(|()| random.u32(range.clone())));
    let (groups, channels) = (random.usize(1..3), random.choice([0, 2, 3, 4, 8, 13]).unwrap());
    let x = [random.usize(1..3), groups * channels, random.usize(5..10), random.usize(5..10)];
    let window = Window { size, stride, dilation, padding };
    conv(x, groups * random.usize(2..40), groups, window, |shape| awkward(random, shape))
}

fn position(layout: &Layout, index: &[usize]) -> usize {
    let distance: isize = index.iter().zip(layout.strides()).map(|(&i, stride)| i as isize * stride).sum();
    (layout.offset_bytes / 4).wrapping_add_signed(distance)
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut peel = |size: &usize| (flat % size, flat /= size).0;
        shape.iter().map(&mut peel).collect()
    })
}

/// One element of the result, by the definition.
fn expected(command: &Command, data: &[Vec<f32>], at: &[usize]) -> f64 {
    let get = |k: usize, index: &[usize]| f64::from(data[k][position(&command.operands[k].layout, index)]);
    let [dst, a, b] = [0, 1, 2].map(|k| command.operands[k].layout.shape());
    let Skeleton::Conv2d(window, groups) = command.skeleton else {
        return get(3, at)
            + (0..a[2]).map(|k| get(1, &[at[0], at[1], k]) * get(2, &[at[0], k, at[2]])).sum::<f64>();
    };
    let first_channel = at[1] / (dst[1] / groups as usize) * b[1];
    let terms = indices(&b[1..]).filter_map(|tap| {
        let [y, x] = [0, 1].map(|d| {
            let padded = at[2 + d] * window.stride[d] as usize + tap[1 + d] * window.dilation[d] as usize;
            padded.checked_sub(window.padding[d] as usize).filter(|&i| i < a[2 + d])
        });
        Some(get(1, &[at[0], first_channel + tap[0], y?, x?]) * get(2, &[at[1], tap[0], tap[1], tap[2]]))
    });
    get(3, at) + terms.sum::<f64>()
}

/// Runs a variant on these contents of the operands, scratch and packed memory; returns the destination's.
fn run(device: &mut OpenCl, command: &Command, routine: &Routine, data: &[Vec<f32>]) -> Vec<f32> {
    let upload = |values: &Vec<f32>| {
        let buffer = device.allocate(size_of_val(&values[..])).unwrap();
        // SAFETY: the buffer has the values' size, and they outlive the wait below.
        unsafe { device.upload(NonNull::from(bytemuck::cast_slice(values)), buffer, 0) }.unwrap();
        buffer
    };
    let buffers: Vec<Buffer> = data.iter().map(upload).collect();
    let bindings = Bindings { operands: &buffers[..4], scratch: buffers[4], packed: buffers[5] };
    for packs in [true, false] {
        device.state().launch(routine, command, &bindings, packs).unwrap();
    }
    let mut result = data[0].clone();
    // SAFETY: likewise.
    let fence =
        unsafe { device.download(buffers[0], 0, NonNull::from(bytemuck::cast_slice_mut(&mut result))) };
    assert!(device.wait(fence.unwrap(), FOREVER).unwrap());
    buffers.into_iter().for_each(|buffer| device.free(buffer));
    result
}

/// Every word that is no element of an input is NaN, so a stray read or write shows.
fn check(device: &mut OpenCl, command: &Command, purpose: Purpose, variant: u32) {
    const GUARD_WORDS: usize = 64;
    let (mut routine, mut random) = (Routine::default(), Rng::with_seed(1));
    device.state().prepare(&mut routine, command, purpose, variant).unwrap();
    let operands = command.operands.iter().map(|operand| operand.layout.span().end);
    let sizes = operands.chain([routine.needs.scratch_bytes, routine.needs.packed_bytes]);
    let mut data: Vec<_> = sizes.map(|bytes| vec![f32::NAN; bytes / 4 + GUARD_WORDS]).collect();
    for (values, Operand { layout, .. }) in data.iter_mut().zip(&command.operands).skip(1) {
        indices(layout.shape()).for_each(|at| values[position(layout, &at)] = random.f32() - 0.5);
    }
    let (mut result, dst) = (run(device, command, &routine, &data), &command.operands[0].layout);
    for at in indices(dst.shape()) {
        let (want, got) =
            (expected(command, &data, &at), std::mem::replace(&mut result[position(dst, &at)], f32::NAN));
        let near = (f64::from(got) - want).abs() < 1e-4 * want.abs().max(1.0);
        assert!(near, "variant {variant} gives {got} for {want} at {at:?}: {command:?}");
    }
    assert!(result.iter().all(|word| word.is_nan()), "variant {variant} writes outside: {command:?}");
}

/// Calls `visit` with each launch of a variant.
fn launches(
    command: &Command,
    properties: &Properties,
    recorded: bool,
    variant: u32,
    mut visit: impl FnMut(&Dispatch<'_>),
) {
    let request = Request { command, properties, recorded, variant, group_limit: usize::MAX };
    let mut sink = |dispatch: &Dispatch<'_>| {
        visit(dispatch);
        Ok(())
    };
    lower::lower(&request, Some(&mut sink)).unwrap();
}

/// The settings of the product kernel that a variant runs, from its source.
fn settings(command: &Command, properties: &Properties, variant: u32, names: &[&str]) -> Vec<usize> {
    let mut source = String::new();
    launches(command, properties, true, variant, |dispatch| source += &dispatch.source());
    let value = |name| source.split_once(&format!("#define {name} "))?.1.lines().next()?.parse().ok();
    names.iter().map(|name| value(name).unwrap_or(0)).collect()
}

#[test]
fn eager_products_are_right_for_any_view() {
    for pose in POSES {
        let (mut device, mut random) = (open(pose), Rng::with_seed(2));
        for _ in 0..24 {
            check(&mut device, &random_matmul(&mut random), Purpose::Eager, 0);
            check(&mut device, &random_conv(&mut random), Purpose::Eager, 0);
        }
        check(&mut device, &matmul([1, 5, 6, 70_000], dense), Purpose::Eager, 0);
    }
}

#[test]
fn a_large_b_is_packed_in_parts() {
    let (mut device, command) = (open(CPU), matmul([1, 5, 1100, 2000], dense));
    let mut packs = 0;
    launches(&command, device.properties(), false, 0, |dispatch| {
        packs += usize::from(dispatch.entry == "pack")
    });
    assert_eq!(packs, 2);
    check(&mut device, &command, Purpose::Eager, 0);
}

#[test]
fn the_largest_eager_tiles_are_right_past_their_edges() {
    let (mut device, mut command) = (open(DISCRETE), matmul([1, 135, 140, 28], dense));
    check(&mut device, &command, Purpose::Eager, super::FIRST_SIBLING);
    command.operands[2].layout = dense(&[1, 140, 28]).transpose(1, 2).unwrap();
    check(&mut device, &command, Purpose::Eager, super::FIRST_SIBLING + 1);
    check(&mut device, &matmul([1, 135, 139, 29], dense), Purpose::Eager, super::FIRST_SIBLING + 2);
}

#[test]
fn every_recorded_tile_is_right() {
    let (mut device, mut tiles) = (open(DISCRETE), HashSet::new());
    for command in [matmul([2, 250, 253, 37], dense), matmul([1, 9, 20, 700], dense)] {
        for variant in 0..lower::variants(&command, device.properties()) {
            if tiles.insert(settings(&command, device.properties(), variant, &["TILE_M"])) {
                check(&mut device, &command, Purpose::Recorded, variant);
            }
        }
    }
    assert_eq!(tiles.len(), 5, "four tiles, and the kernel without local memory");
}

#[test]
fn winograd_is_right_at_ragged_edges() {
    let window = Window { size: [3; 2], stride: [1; 2], dilation: [1; 2], padding: [1, 2] };
    for (pose, spans) in [(CPU, &[0, 2, 4][..]), (DISCRETE, &[4])] {
        let (mut device, mut random) = (open(pose), Rng::with_seed(3));
        let command = conv([2, 10, 7, 9], 19, 1, window, |shape| awkward(&mut random, shape));
        for &span in spans {
            let variant =
                (0..3).find(|&variant| settings(&command, device.properties(), variant, &["SPAN"]) == [span]);
            check(&mut device, &command, Purpose::Recorded, variant.unwrap());
        }
    }
}

#[test]
fn a_new_shape_needs_no_new_program() {
    for pose in POSES {
        let (mut properties, mut random) = (Properties::default(), Rng::with_seed(4));
        pose(&mut properties);
        let (first, mut known) = (matmul([1, 8, 8, 8], dense), HashSet::new());
        for sibling in 1..=lower::siblings(&first, &properties) {
            launches(&first, &properties, false, sibling, |dispatch| _ = known.insert(dispatch.key));
        }
        for _ in 0..2000 {
            let sizes = [2, 12, 12, 12].map(|bits| random.usize(1..=1 << random.clone().usize(..=bits)));
            let command =
                if random.bool() { matmul(sizes, dense) } else { matmul(sizes, |s| awkward(&mut random, s)) };
            launches(&command, &properties, false, 0, |dispatch| {
                assert!(known.contains(&dispatch.key), "{} for {command:?}", dispatch.entry);
                assert!(dispatch.local.iter().product::<usize>() <= properties.max_work_group);
            });
        }
    }
}

//! Runs every kernel and variant under the test device profiles, against sums in f64.

use crate::lower::test_profiles::*;
use crate::lower::{self, Occasion, Request, Variant};
use crate::programs::Purpose;
use crate::{OpenCl, Properties};
use fastrand::Rng;
use libtensor_core::backend::Packing;
use libtensor_core::command::{Access, Algorithms, Command, OpKind, Operand, Upsampling, Window};
use libtensor_core::expr::Step;
use libtensor_core::{DType, Layout, elementwise, host};
use std::collections::HashSet;

/// A view with its axes in any order, and half the time with gaps, an offset and a flipped axis.
pub(super) fn awkward(random: &mut Rng, shape: &[usize]) -> Layout {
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

/// The matmul of operands 1 and 2, plus operand 3.
fn command(kind: OpKind, layouts: [Layout; 4]) -> Command {
    let mut command = Command::new("gemm", kind, &host::NONE);
    for (k, layout) in layouts.into_iter().enumerate() {
        let mut operand = Operand::detached(layout, if k == 0 { Access::Write } else { Access::Read });
        operand.constant = k == 2;
        command.push(operand).unwrap();
    }
    let terms = [Step::Result, Step::Load(3)].map(|step| command.epilogue.push(DType::F32, step).unwrap());
    command.epilogue.apply(DType::F32, &elementwise::ADD, &terms).unwrap();
    command
}

pub(super) fn matmul([batch, m, n, k]: [usize; 4], mut view: impl FnMut(&[usize]) -> Layout) -> Command {
    command(OpKind::Matmul(None), [[m, n], [m, k], [k, n], [m, n]].map(|[r, c]| view(&[batch, r, c])))
}

pub(super) fn conv(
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
    command(OpKind::Conv2d(window, groups as u32, Algorithms::Any, None), shapes.map(|shape| view(&shape)))
}

/// Sizes from 5 on, which the matrix-vector kernel leaves to us; half are multiples of four.
pub(super) fn random_matmul(random: &mut Rng) -> Command {
    let round = if random.bool() { 4 } else { 1 };
    let [m, n, k] = [5..80, 5..140, 0..90].map(|range| random.usize(range).next_multiple_of(round));
    matmul([random.usize(1..3), m, n, k], |shape| awkward(random, shape))
}

pub(super) fn random_conv(random: &mut Rng) -> Command {
    let [size, stride, dilation, padding] =
        [1..4, 1..3, 1..3, 0..3].map(|range| [(); 2].map(|()| random.u32(range.clone())));
    let (groups, channels) = (random.usize(1..3), random.choice([0, 2, 3, 4, 8, 13]).unwrap());
    let x = [random.usize(1..3), groups * channels, random.usize(5..10), random.usize(5..10)];
    let window = Window { size, stride, dilation, padding, upsampling: Upsampling::NONE };
    conv(x, groups * random.usize(2..40), groups, window, |shape| awkward(random, shape))
}

/// One element of the result, by the definition.
pub(super) fn expected(command: &Command, data: &[Vec<f32>], at: &[usize]) -> f64 {
    let [a_zero, b_zero] = command.zero_points();
    let get = |k: usize, index: &[usize]| {
        f64::from(data[k][position(&command.operands[k].layout, index)])
            - f64::from([0, a_zero, b_zero, 0][k])
    };
    let [dst, a, b] = [0, 1, 2].map(|k| command.operands[k].layout.shape());
    let OpKind::Conv2d(window, groups, ..) = command.kind else {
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

fn check(device: &mut OpenCl, command: &Command, purpose: Purpose, variant: Variant) {
    check_against(device, command, purpose, variant, expected);
}

#[test]
fn eager_gemms_are_right_for_any_view() {
    for profile in PROFILES {
        let (mut device, mut random) = (open(profile), Rng::with_seed(2));
        for _ in 0..24 {
            check(&mut device, &random_matmul(&mut random), Purpose::Eager, Variant::Default);
            check(&mut device, &random_conv(&mut random), Purpose::Eager, Variant::Default);
        }
        check(&mut device, &matmul([1, 5, 6, 70_000], dense), Purpose::Eager, Variant::Default);
    }
}

#[test]
fn a_cpu_matvec_takes_any_number_of_rows() {
    let mut device = open(CPU);
    for rows in [63, 64, 65, 78, 83] {
        let mut command = matmul([2, rows, 2, 37], dense);
        command.operands[2].layout = dense(&[2, 2, 37]).transpose(1, 2).unwrap();
        check(&mut device, &command, Purpose::Eager, Variant::Default);
    }
}

#[test]
fn a_large_b_is_packed_in_parts() {
    let (mut device, command) = (open(CPU), matmul([1, 5, 1100, 2000], dense));
    let mut packs = 0;
    launches(&command, device.properties(), false, Variant::Default, |dispatch| {
        packs += usize::from(dispatch.entry == "pack")
    });
    assert_eq!(packs, 2);
    check(&mut device, &command, Purpose::Eager, Variant::Default);
}

#[test]
fn panels_of_bytes_are_refused_if_their_indices_would_overflow() {
    let mut properties = Properties::default();
    CPU(&mut properties);
    for (k, fits) in [(1 << 24, true), (1 << 28, false)] {
        let mut command = matmul([1, 1, 1, 1], dense);
        command.operands[1].layout = Layout::contiguous(DType::I8, &[1, 1, k]).unwrap();
        command.operands[2].layout = Layout::contiguous(DType::I8, &[1, k, 1]).unwrap();
        let request = Request::new(&command, &properties, false, Variant::Default);
        assert_eq!(lower::lower(&request, None).is_ok(), fits);
    }
}

#[test]
fn a_convolutions_splits_take_turns_and_are_right() {
    let window = Window {
        size: [130, 131],
        stride: [1; 2],
        dilation: [1; 2],
        padding: [0; 2],
        upsampling: Upsampling::NONE,
    };
    let runs =
        [(CPU, 1, 25, Purpose::Eager), (CPU, 1, 25, Purpose::Recorded), (INTEGRATED, 4, 130, Purpose::Eager)];
    for (profile, channels, rows, purpose) in runs {
        let (mut device, mut turns) = (open(profile), 0);
        device.state().properties.compute_units = 1;
        let command = conv([1, channels, 129 + rows, 131], 1, 1, window, dense);
        launches(&command, device.properties(), purpose != Purpose::Eager, Variant::Default, |dispatch| {
            turns += usize::from(dispatch.entry == "gemm" && dispatch.bytes[..4] == [0; 4])
        });
        assert_eq!(turns, 2);
        check(&mut device, &command, purpose, Variant::Default);
    }
}

#[test]
fn the_largest_eager_tiles_are_right_past_their_edges() {
    let (mut device, mut command) = (open(DISCRETE), matmul([1, 135, 140, 28], dense));
    check(&mut device, &command, Purpose::Eager, Variant::Tiling(0));
    command.operands[2].layout = dense(&[1, 140, 28]).transpose(1, 2).unwrap();
    check(&mut device, &command, Purpose::Eager, Variant::Tiling(1));
    check(&mut device, &matmul([1, 135, 139, 29], dense), Purpose::Eager, Variant::Tiling(2));
}

#[test]
fn every_recorded_tile_is_right() {
    let (mut device, mut tiles) = (open(DISCRETE), HashSet::new());
    for command in [matmul([2, 250, 253, 37], dense), matmul([1, 9, 20, 700], dense)] {
        for variant in lower::variants(&command, device.properties(), Occasion::Tuning) {
            if tiles.insert(settings(&command, device.properties(), variant, &["TILE_M"])) {
                check(&mut device, &command, Purpose::Recorded, variant);
            }
        }
    }
    assert_eq!(tiles.len(), 5, "four tiles, and the kernel without local memory");
}

#[test]
fn winograd_is_right_at_ragged_edges() {
    let window = Window {
        size: [3; 2],
        stride: [1; 2],
        dilation: [1; 2],
        padding: [1, 2],
        upsampling: Upsampling::NONE,
    };
    for (profile, spans) in [(CPU, &[0, 2, 4][..]), (DISCRETE, &[4])] {
        let (mut device, mut random) = (open(profile), Rng::with_seed(3));
        let command = conv([2, 10, 7, 9], 19, 1, window, |shape| awkward(&mut random, shape));
        for &span in spans {
            let variant = Variant::Gemm { winograd_span: (span > 0).then_some(span), rank: 0 };
            assert_eq!(settings(&command, device.properties(), variant, &["SPAN"]), [span]);
            check(&mut device, &command, Purpose::Recorded, variant);
            check(&mut device, &command, Purpose::Tuned, variant);
        }
    }
}

#[test]
fn a_new_shape_needs_no_new_program() {
    for profile in PROFILES {
        let (mut properties, mut random) = (Properties::default(), Rng::with_seed(4));
        profile(&mut properties);
        let (first, mut known) = (matmul([1, 8, 8, 8], dense), HashSet::new());
        for variant in lower::variants(&first, &properties, Occasion::BuildingAhead) {
            launches(&first, &properties, false, variant, |dispatch| _ = known.insert(dispatch.key));
        }
        for _ in 0..2000 {
            let sizes = [2, 12, 12, 12].map(|bits| random.usize(1..=1 << random.clone().usize(..=bits)));
            let command =
                if random.bool() { matmul(sizes, dense) } else { matmul(sizes, |s| awkward(&mut random, s)) };
            launches(&command, &properties, false, Variant::Default, |dispatch| {
                assert!(known.contains(&dispatch.key), "{} for {command:?}", dispatch.entry);
                assert!(dispatch.local <= properties.max_work_group);
            });
        }
    }
}

/// The variant and the format of each command, where all have the same weights and are recorded in turn.
fn recorded_in_turn(commands: &[Command], properties: &Properties) -> Vec<(Variant, Option<Packing>)> {
    let mut packed = Vec::new();
    let plan = |command| {
        let variant = lower::sharing_variant(command, properties, &packed);
        let packing = lower::lower(&Request::new(command, properties, true, variant), None).unwrap().packing;
        packed.extend(packing.filter(|packing| !packed.contains(packing)));
        (variant, packing)
    };
    commands.iter().map(plan).collect()
}

pub(super) fn channels_last(shape: &[usize]) -> Layout {
    dense(&[shape[0], shape[2], shape[3], shape[1]]).permute(&[0, 3, 1, 2]).unwrap()
}

pub(super) const PADDED_3X3: Window =
    Window { size: [3; 2], stride: [1; 2], dilation: [1; 2], padding: [1; 2], upsampling: Upsampling::NONE };

#[test]
fn a_layer_at_several_sizes_keeps_one_format() {
    let matmuls = [[384, 384], [1536, 384], [384, 1536]]
        .map(|[n, k]| [16, 64, 128, 256].map(|m| matmul([1, m, n, k], dense)));
    // The stages of ResNet-18, for images of 224 to 320 pixels.
    let convs = [(64, 4), (128, 8), (256, 16), (512, 32)].map(|(channels, scale)| {
        [224, 256, 288, 320].map(|size| {
            conv([1, channels, size / scale, size / scale], channels, 1, PADDED_3X3, channels_last)
        })
    });
    for profile in PROFILES {
        let device = open(profile);
        for mut commands in matmuls.iter().chain(&convs).cloned() {
            for _ in 0..2 {
                let plans = recorded_in_turn(&commands, device.properties());
                assert!(plans.iter().all(|plan| plan.1 == plans[0].1), "{plans:?}: {:?}", commands[0]);
                commands.reverse();
            }
        }
    }
}

#[test]
fn a_packed_format_is_taken_only_if_it_is_allowed_and_fast_enough() {
    let mut device = open(CPU);
    let mut command = conv([1, 64, 56, 56], 48, 1, PADDED_3X3, channels_last);
    let variant = |command: &Command, columns, side| {
        lower::sharing_variant(command, device.properties(), &[Packing::new(command, 2, columns, side)])
    };
    assert_eq!(variant(&command, 8, 0), Variant::Default);
    assert!(matches!(variant(&command, 8, 4), Variant::Sharing(_)));
    command.kind = OpKind::Conv2d(PADDED_3X3, 1, Algorithms::Plain, None);
    assert_eq!(variant(&command, 8, 4), Variant::Default);

    let small = conv([1, 8, 5, 5], 10, 1, PADDED_3X3, channels_last);
    check_against(
        &mut device,
        &small,
        Purpose::Recorded,
        Variant::Sharing(Packing::new(&small, 2, 24, 2)),
        expected,
    );
}

/// Such a program checks no address that it knows to be aligned, and a CPU faults on one that is not.
#[test]
fn a_gpus_recorded_programs_know_which_vectors_are_aligned() {
    let window = |side, stride| Window {
        size: [side; 2],
        stride: [stride; 2],
        dilation: [1; 2],
        padding: [side / 2; 2],
        upsampling: Upsampling::NONE,
    };
    // Each row starts one element after the last.
    let mut sliding = matmul([1, 8, 1, 32], dense);
    sliding.operands[1].layout = Layout::strided(DType::F32, &[1, 8, 32], &[0, 1, 1], 0).unwrap();
    let mut device = open(MALI);
    device.state().properties.compute_units = 1;
    for command in [
        sliding,
        // The second group's filters start inside a vector.
        conv([1, 8, 5, 5], 12, 2, window(1, 1), channels_last),
        // Depthwise: with vectors of four and rolled columns, and with vectors of two.
        conv([1, 16, 15, 13], 16, 16, window(5, 1), channels_last),
        conv([1, 6, 9, 7], 6, 6, window(3, 2), channels_last),
    ] {
        check(&mut device, &command, Purpose::Recorded, Variant::Default);
    }
}

/// It is built for its exact shapes instead, and then knows of alignment as a recorded one does.
#[test]
fn an_eager_program_with_too_many_arguments_is_right() {
    let mut device = open(INTEGRATED);
    device.state().properties.max_parameter_bytes = 256;
    let (grouped, mut is_exact) = (conv([1, 8, 5, 5], 12, 2, PADDED_3X3, channels_last), false);
    launches(&grouped, device.properties(), false, Variant::Default, |dispatch| {
        is_exact |= dispatch.entry == "gemm" && dispatch.source().contains("#define EXACT 1")
    });
    assert!(is_exact);
    check(&mut device, &grouped, Purpose::Eager, Variant::Default);
}

#[test]
fn a_convolution_with_other_channels_needs_no_new_program() {
    let layers = [1, 3, 5, 8, 58].map(|channels| conv([1, channels, 9, 7], 16, 1, PADDED_3X3, dense));
    for profile in PROFILES.into_iter().chain([MALI, ADRENO]) {
        let mut properties = Properties { max_parameter_bytes: 1024, ..Properties::default() };
        profile(&mut properties);
        for first in &layers {
            let mut known = HashSet::new();
            for variant in lower::variants(first, &properties, Occasion::BuildingAhead) {
                launches(first, &properties, false, variant, |dispatch| _ = known.insert(dispatch.key));
            }
            for command in &layers {
                launches(command, &properties, false, Variant::Default, |dispatch| {
                    assert!(known.contains(&dispatch.key), "{} for {command:?}", dispatch.entry)
                });
            }
        }
    }
}

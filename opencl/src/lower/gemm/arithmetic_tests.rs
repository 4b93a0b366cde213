//! The GEMMs of small GPUs: copies to whole vec4s, f16, dot products and images, against sums in f64.
//!
//! PoCL has no f16 arithmetic and no dot products, so `make test-extensions` runs those on Mesa.

use super::tests::{PADDED_3X3, awkward, channels_last, conv, expected, matmul, random_conv, random_matmul};
use crate::OpenCl;
use crate::lower::test_profiles::*;
use crate::lower::{self, Occasion, Variant};
use crate::programs::Purpose;
use fastrand::Rng;
use libtensor_core::command::{Algorithms, Command, OpKind, ZeroPoints};
use libtensor_core::expr::{Expr, Step};
use libtensor_core::{DType, Layout, elementwise};

/// The command with factors of other types, which lie as before. Floats are at the precision f16.
fn with_factors(mut command: Command, types: [DType; 2], zero_points: [u8; 2]) -> Command {
    for (operand, dtype) in command.operands[1..].iter_mut().zip(types) {
        let old = operand.layout;
        let offset_bytes = old.offset_bytes / 4 * dtype.size_bytes();
        operand.layout = Layout::strided(dtype, old.shape(), old.strides(), offset_bytes).unwrap();
    }
    if types[0].is_float() {
        // As if a cast to f32 had been fused with it.
        command.operands[0].layout.dtype = DType::F16;
        command.issue_at_f16();
        command.operands[0].layout.dtype = DType::F32;
        return command;
    }
    if let OpKind::Matmul(zeros) | OpKind::Conv2d(.., zeros) = &mut command.kind {
        *zeros = Some(ZeroPoints(zero_points));
    }
    if let OpKind::Conv2d(_, _, algorithms, _) = &mut command.kind {
        *algorithms = Algorithms::Plain;
    }
    command.epilogue = Expr::new();
    let sum = command.epilogue.push(DType::I32, Step::Result).unwrap();
    let terms = [Step::Cast(sum), Step::Load(3)].map(|step| command.epilogue.push(DType::F32, step).unwrap());
    command.epilogue.apply(DType::F32, &elementwise::ADD, &terms).unwrap();
    command
}

/// Any byte; and quarters, whose short sums of products f16 holds exactly.
fn exact_value(random: &mut Rng, dtype: DType) -> f32 {
    match dtype {
        DType::I8 => random.i8(..).into(),
        DType::U8 => random.u8(..).into(),
        _ => f32::from(random.i8(-4..=4)) / 4.0,
    }
}

/// Checks a variant, one of whose programs must have this setting.
fn check(device: &mut OpenCl, command: &Command, how: (Purpose, Variant), setting: &str) {
    let mut source = String::new();
    launches(command, device.properties(), how.0 != Purpose::Eager, how.1, |dispatch| {
        source += &dispatch.source()
    });
    assert!(source.contains(&format!("#define {setting}\n")), "no {setting} for {command:?}");
    check_values(device, command, how, exact_value, (expected, 1e-6));
}

const EAGER: (Purpose, Variant) = (Purpose::Eager, Variant::Default);
const PLAIN: Variant = Variant::Gemm { winograd_span: None, rank: 0 };

/// A random matmul, convolution, and convolution whose channels are whole vec4s of words.
fn random_commands(random: &mut Rng) -> [Command; 3] {
    let (image, filters) = ([1, random.usize(1..4) * 16, 5, random.usize(3..9)], random.usize(2..40));
    [random_matmul(random), random_conv(random), conv(image, filters, 1, PADDED_3X3, channels_last)]
}

#[test]
fn inputs_are_copied_to_whole_vec4s() {
    for profile in [MALI, INTEGRATED] {
        let (mut device, mut random) = (open(profile), Rng::with_seed(5));
        let mut view = |shape: &[usize]| awkward(&mut random, shape);
        for command in [matmul([2, 9, 21, 58], &mut view), conv([2, 6, 7, 5], 34, 2, PADDED_3X3, &mut view)] {
            check(&mut device, &command, (Purpose::Recorded, PLAIN), "A_ALIGNED 1");
        }
    }
}

#[test]
#[ignore = "needs Mesa"]
fn dot_products_are_right_for_any_signs_and_zero_points() {
    use DType::{I8, U8};
    let signs = [
        (MALI, [U8, I8]),
        (ADRENO, [I8, I8]),
        (INTEGRATED, [I8, I8]),
        (DISCRETE, [U8, I8]),
        (MALI, [U8, U8]),
    ];
    for (profile, types) in signs {
        let (mut device, mut random) = (open(profile), Rng::with_seed(6));
        for _ in 0..10 {
            for command in random_commands(&mut random) {
                let zero_points = [(); 2].map(|()| if random.bool() { 0 } else { random.u8(..) });
                check(&mut device, &with_factors(command, types, zero_points), EAGER, "KHRONOS_DOT 1");
            }
        }
        // Long enough to be split, and with the sums of its columns kept.
        let command = with_factors(conv([1, 150, 3, 2], 18, 1, PADDED_3X3, channels_last), types, [3, 200]);
        check(&mut device, &command, (Purpose::Recorded, Variant::Default), "KHRONOS_DOT 1");
    }
}

#[test]
#[ignore = "needs Mesa"]
fn f16_arithmetic_is_right_and_survives_an_overflow() {
    let (mut device, mut random) = (open(ADRENO), Rng::with_seed(7));
    for _ in 0..10 {
        for command in random_commands(&mut random) {
            let command = with_factors(command, [DType::F16; 2], [0; 2]);
            check(&mut device, &command, EAGER, "IN_HALF 1");
            // Sums of these products are exact in f16 until they pass its range, as some do.
            let large = |random: &mut Rng, _| f32::from(random.i8(-1..=1)) * 128.0;
            check_values(&mut device, &command, EAGER, large, (expected, 1e-6));
        }
    }
    // A total in f16 would stop growing at 2,048.
    let long = with_factors(matmul([1, 8, 20, 3000], dense), [DType::F16; 2], [0; 2]);
    check_values(&mut device, &long, (Purpose::Eager, Variant::Tiling(0)), |_, _| 1.0, (expected, 1e-6));
}

#[test]
#[ignore = "needs Mesa"]
fn weights_in_images_are_right() {
    let mut device = open(ADRENO);
    let layer = conv([1, 20, 6, 5], 22, 1, PADDED_3X3, channels_last);
    let [halves, bytes] =
        [DType::F16, DType::U8].map(|dtype| with_factors(layer.clone(), [dtype; 2], [9, 130]));
    for command in [&layer, &halves, &bytes] {
        assert!(
            lower::variants(command, device.properties(), Occasion::Tuning)
                .contains(&Variant::WeightsInImage)
        );
        check(&mut device, command, (Purpose::Recorded, Variant::WeightsInImage), "B_IS_IMAGE 1");
    }
    device.state().properties.max_image_texels = 100;
    assert!(
        !lower::variants(&layer, device.properties(), Occasion::Tuning).contains(&Variant::WeightsInImage)
    );
}

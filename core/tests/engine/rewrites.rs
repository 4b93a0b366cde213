//! The rewrites that spare a pass over memory: each leaves the launches that it should, and the values of an eager run.
//! `fusion.rs` has them in random programs.

use crate::fake::{Fake, LAUNCH_MULTIPLY_ADDS, Memory};
use crate::support::{Random, floats, read, roomy};
use libtensor_core::command::Interpolation;
use libtensor_core::engine::{Arg, Engine, TensorId};
use libtensor_core::ops::{Axes, Conv2dOptions, Padding, Pool2dOptions, Quantization};
use libtensor_core::recording::Notation;
use libtensor_core::{DType, Result};

const CHANNELS: usize = 4;
const ZEROS: Padding = Padding::Constant(Arg::Int(0));

/// Whole numbers, whose sums are exact.
fn numbers(engine: &mut Engine<'_>, shape: &[usize]) -> TensorId {
    let mut random = Random(shape.iter().sum::<usize>() as u64);
    let values: Vec<_> = (0..shape.iter().product()).map(|_: usize| random.below(5) as f32 - 2.0).collect();
    floats(engine, shape, &values)
}

/// A convolution without padding.
fn conv(engine: &mut Engine<'_>, x: TensorId, filters: usize, taps: usize) -> Result<TensorId> {
    let weights = numbers(engine, &[filters, engine.layout(x)?.shape()[1], taps, taps]);
    engine.conv2d(None, x, weights, None, &Conv2dOptions::default())
}

/// The launches of `program` on a batch of two images, each as a line of text.
fn launches(program: impl Fn(&mut Engine<'_>, TensorId) -> Result<TensorId>) -> Vec<String> {
    roomy(|engine| {
        engine.set_winograd(false);
        let x = numbers(engine, &[2, CHANNELS, 5, 6]);
        let expected = program(engine, x).and_then(|y| read::<f32>(engine, y)).unwrap();
        engine.record_begin(true).unwrap();
        let y = program(engine, x).unwrap();
        let (recording, mut text) = (engine.record_end(&[y]).unwrap(), String::new());
        engine.replay(recording).unwrap();
        assert_eq!(read::<f32>(engine, y).unwrap(), expected);
        engine.describe_recording(recording, Notation::Text, &mut text).unwrap();
        text.lines().filter_map(|line| Some(line.split_once(" launch ")?.1.to_owned())).collect()
    })
}

/// The ops of those launches. No temporary may be left out of the arena.
fn ops(program: impl Fn(&mut Engine<'_>, TensorId) -> Result<TensorId>) -> String {
    let lines = launches(program);
    let is_in_arena = |line: &String| line.split_once("<-").unwrap().0.contains('@');
    assert!(lines[..lines.len() - 1].iter().all(is_in_arena), "{lines:#?}");
    lines.iter().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Where a launch's destination lies in the arena.
fn result_offset_bytes(launch: &str) -> usize {
    launch.split_once('@').unwrap().1.split([' ', ',']).next().unwrap().parse().unwrap()
}

fn input_offset_bytes(launch: &str) -> usize {
    result_offset_bytes(launch.split_once("<-").unwrap().1)
}

#[test]
fn the_pieces_of_a_split_and_parts_with_other_readers_are_not_copied() {
    let found = ops(|engine, x| {
        let y = conv(engine, x, 6, 1)?;
        let mut parts = vec![engine.slice(y, 1, 0, 2, 1)?, engine.slice(y, 1, 2, 6, 1)?];
        for _ in 0..2 {
            let last = parts[parts.len() - 1];
            let next = conv(engine, last, 4, 1)?;
            parts.push(engine.add(None, last.into(), next.into())?);
        }
        let all = engine.concatenate(None, &parts, 1)?;
        conv(engine, all, 3, 1)
    });
    assert_eq!(found, "conv2d conv2d conv2d conv2d");
}

#[test]
fn a_dense_block_grows_in_place_however_it_is_written() {
    for nests in [false, true] {
        let found = ops(|engine, x| {
            let mut parts = vec![conv(engine, x, 3, 1)?];
            for _ in 0..4 {
                let all = engine.concatenate(None, &parts, 1)?;
                let active = engine.clamp(None, all, Arg::Int(-2), Arg::Int(2))?;
                parts = if nests { vec![all] } else { parts };
                parts.push(conv(engine, active, 2, 1)?);
            }
            let all = engine.concatenate(None, &parts, 1)?;
            conv(engine, all, 3, 1)
        });
        assert_eq!(found, ["conv2d", &" clamp conv2d".repeat(4), " conv2d"].concat());
    }
}

#[test]
fn a_part_that_is_written_again_is_copied() {
    let found = ops(|engine, x| {
        let part = conv(engine, x, 4, 1)?;
        let other = conv(engine, part, 4, 1)?;
        let all = engine.concatenate(None, &[part, other], 1)?;
        let row = engine.slice(part, 2, 0, 1, 1)?;
        engine.fill(row, Arg::Int(7))?;
        let y = conv(engine, all, 4, 1)?;
        engine.mul(None, y.into(), part.into())
    });
    assert_eq!(found.matches("concatenate").count(), 1, "{found}");
}

#[test]
fn zeros_around_an_image_become_a_convolutions_padding() {
    for (padding, expected) in [(ZEROS, "conv2d"), (Padding::Constant(Arg::Int(1)), "pad conv2d")] {
        let found = ops(|engine, x| {
            // As TFLite has it: the channels are last, and the ends differ.
            let pixels = engine.permute(x, &[0, 2, 3, 1])?;
            let padded = engine.pad(None, pixels, &[0, 4, 0], &[1, 2, 0], padding)?;
            let image = engine.permute(padded, &[0, 3, 1, 2])?;
            conv(engine, image, 3, 3)
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn a_convolution_on_levels_takes_over_only_a_pad_of_its_zero_point() {
    for (value, folds) in [(-3, true), (0, false)] {
        let lines = launches(|engine, x| {
            let weights = numbers(engine, &[3, CHANNELS, 3, 3]);
            let (x, weights) = (engine.cast(None, x, DType::I8)?, engine.cast(None, weights, DType::I8)?);
            let padded = engine.pad(None, x, &[0, 2], &[1, 1], Padding::Constant(Arg::Int(value)))?;
            let (mut levels, options) = (Quantization::default(), Conv2dOptions::default());
            (levels.input.zero_point, levels.input.scale, levels.second.scale) = (-3, 1.0, 1.0);
            engine.quantized_conv2d(None, padded, weights, None, None, &levels, &options, DType::F32)
        });
        assert_eq!(!lines.iter().any(|line| line.starts_with("pad")), folds, "{lines:#?}");
    }
}

#[test]
fn a_pad_goes_with_the_last_window_that_reads_it() {
    let found = ops(|engine, x| {
        let padded = engine.pad(None, x, &[1, 1], &[1, 1], ZEROS)?;
        let (a, b) = (conv(engine, padded, 3, 3)?, conv(engine, padded, 1, 3)?);
        engine.add(None, a.into(), b.into())
    });
    assert_eq!(found, "conv2d conv2d");
}

#[test]
fn a_pool_takes_over_only_the_padding_that_gives_the_same_values() {
    let lowest = Padding::Constant(Arg::Float(f32::NEG_INFINITY));
    for (padding, width, relu, own_padding, averages, folds) in [
        (lowest, 1, false, 0, false, true),
        (lowest, 2, false, 0, false, false),
        (ZEROS, 1, false, 0, false, false),
        (ZEROS, 1, true, 0, false, true),
        (ZEROS, 1, false, 0, true, true),
        (ZEROS, 0, false, 1, true, false),
    ] {
        let found = ops(|engine, x| {
            let x = if relu { engine.relu(None, x)? } else { x };
            let padded = engine.pad(None, x, &[0, width], &[1, 0], padding)?;
            let mut options = Pool2dOptions::default();
            options.padding = [0, own_padding];
            if averages {
                engine.average_pool2d(None, padded, [2, 2], &options)
            } else {
                engine.max_pool2d(None, padded, [2, 2], &options)
            }
        });
        assert_eq!(!found.contains("pad"), folds, "{padding:?} {width} {relu} {own_padding} {averages}");
    }
}

#[test]
fn padded_channels_are_only_filled_and_the_add_joins_the_convolution() {
    for (before, after) in [(0, 2), (2, 0), (1, 1)] {
        let lines = launches(|engine, x| {
            let x = conv(engine, x, 4, 1)?;
            let wider = engine.pad(None, x, &[before, 0, 0], &[after, 0, 0], ZEROS)?;
            let y = conv(engine, x, 6, 1)?;
            let sum = engine.add(None, wider.into(), y.into())?;
            conv(engine, sum, 3, 1)
        });
        let writes_only_the_border = format!("<- {} bytes", 2 * 2 * 5 * 6 * 4);
        assert!(lines[1].starts_with("pad") && lines[1].ends_with(&writes_only_the_border), "{lines:#?}");
        assert!(lines.len() == 4 && lines[2].starts_with("conv2d {add}"), "{lines:#?}");
    }
}

#[test]
fn what_lies_between_two_windows_is_channels_last_too() {
    let lines = launches(|engine, x| {
        let small = conv(engine, x, 4, 1)?;
        let large = engine.resize2d(None, small, [10, 18], Interpolation::Nearest)?;
        let ramp = engine.arange(None, DType::F32, 18, Arg::Int(0), Arg::Int(1))?;
        let sum = engine.add(None, large.into(), ramp.into())?;
        let later_channels = engine.slice(sum, 1, 1, 4, 1)?;
        let padded = engine.pad(None, later_channels, &[1, 1], &[1, 1], Padding::Reflect)?;
        conv(engine, padded, 3, 3)
    });
    assert!(lines.len() == 4 && lines[1].starts_with("resize2d {add}"), "{lines:#?}");
    assert_eq!(input_offset_bytes(&lines[2]) - result_offset_bytes(&lines[1]), size_of::<f32>());
}

#[test]
fn an_image_that_windows_see_only_in_slices_is_channels_last() {
    let lines = launches(|engine, x| {
        let parts = [conv(engine, x, 3, 1)?, conv(engine, x, 5, 1)?];
        let all = engine.concatenate(None, &parts, 1)?;
        let middle = engine.slice(all, 1, 2, 6, 1)?;
        conv(engine, middle, 3, 1)
    });
    assert_eq!(input_offset_bytes(&lines[2]) - result_offset_bytes(&lines[0]), 2 * size_of::<f32>());
}

#[test]
fn parts_are_written_straight_into_a_channel_shuffle() {
    let found = ops(|engine, x| {
        let mut x = conv(engine, x, 6, 1)?;
        for _ in 0..2 {
            let (kept, taken) = (engine.slice(x, 1, 0, 3, 1)?, engine.slice(x, 1, 3, 6, 1)?);
            let made = conv(engine, taken, 3, 1)?;
            let all = engine.concatenate(None, &[kept, made], 1)?;
            let groups = engine.reshape(all, &[2, 2, 3, 5, 6])?;
            let turned = engine.transpose(groups, 1, 2)?;
            x = engine.reshape_or_copy(turned, &[2, 6, 5, 6])?;
        }
        conv(engine, x, 3, 1)
    });
    assert_eq!(found, "conv2d concatenate conv2d concatenate conv2d conv2d");
}

#[test]
fn an_excitation_joins_the_image_that_it_scales_while_that_costs_less_than_a_launch() {
    let most_inputs = LAUNCH_MULTIPLY_ADDS / (2 * CHANNELS * 5 * 6);
    for (inputs, has_channels_last) in [(most_inputs, false), (most_inputs, true), (most_inputs + 1, false)] {
        let lines = launches(|engine, x| {
            let device = engine.attach(Fake::new(Memory::Shared))?;
            engine.use_device(device)?;
            let sums = engine.sum(None, x, Axes { list: &[2, 3], keepdims: true })?;
            let squeezed = conv(engine, sums, inputs, 1)?;
            let (excited, bias) = (conv(engine, squeezed, CHANNELS, 1)?, numbers(engine, &[CHANNELS, 1, 1]));
            let gains = engine.add(None, excited.into(), bias.into())?;
            let order = if has_channels_last { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
            let (x, gains) = (engine.permute(x, &order)?, engine.permute(gains, &order)?);
            engine.mul(None, x.into(), gains.into())
        });
        // A convolution of one pixel runs as a matmul.
        assert!(lines[1].contains(&format!("f32[2,{CHANNELS}]@")), "{lines:#?}");
        let last = if inputs == most_inputs { "conv2d {add, mul}" } else { "mul {mul}" };
        assert!(lines[lines.len() - 1].starts_with(last), "{lines:#?}");
    }
}

//! Ops and recordings through the Rust types. The ops' numbers have a harness of their own.

use crate::{counting, on_each_device, refusal};
use libtensor::{
    AttentionOptions, Combine, Conv2dOptions, Coordinates, DType, Event, Extreme, Notation, Padding,
    ResampleOptions, Result, Status, Tensor, bf16,
};
use std::sync::mpsc;

#[test]
fn arguments_reach_their_ops_in_order_and_results_are_typed() -> Result<()> {
    let cx = &libtensor::context()?;
    let x = cx.from_slice(&[2, 2], &[1.0f32, -2.0, 3.0, 4.0])?;
    assert_eq!((10.0 - &(&(&x * 2.0)? / &x.abs()?)?)?.to_array()?, [8.0, 12.0, 8.0, 8.0]);
    let positive: Tensor<bool> = x.greater(0)?;
    assert_eq!(positive.r#where(&x, 0.5)?.to_array()?, [1.0, 0.5, 3.0, 4.0]);
    assert_eq!((positive.sum(&[], false)?.item()?, x.argmax(&[1], true)?.to_array()?), (3u32, [0i32, 1]));
    assert_eq!(x.clamp(0, 3.5)?.top_k(1, 0, Extreme::Smallest)?.to_array()?, [1.0, 0.0]);
    assert_eq!(x.matmul(&x.cast::<bf16>()?)?.to_array()?, [-5.0, -10.0, 15.0, 10.0]);
    assert_eq!(refusal(x.cast::<bf16>()?.matmul(&x)), Status::DType);
    assert_eq!(x.quantize::<u8>(0.5, 10)?.to_array()?, [12, 6, 16, 18]);
    assert_eq!(x.quantize::<u8>(0.5, 10)?.dequantize::<f32>(0.25, 6)?.to_array()?, [1.5, 0.0, 2.5, 3.0]);
    assert_eq!(x.at(0)?.pad(&[1], &[0], Padding::Edge)?.to_array()?, [1.0, 1.0, -2.0]);
    assert_eq!((-&x.at(0)?)?.pad(&[0], &[1], Padding::Constant(0.5))?.to_array()?, [-1.0, 2.0, 0.5]);
    let whole = cx.zeros::<u32>(&[1])?;
    assert_eq!(whole.pad(&[1], &[0], Padding::Constant(u32::MAX.into()))?.to_array()?, [u32::MAX, 0]);
    assert_eq!(refusal(whole.pad(&[1], &[0], Padding::Constant(0.5))), Status::DType);
    assert_eq!(cx.concatenate(&[&x; 100], 1)?.sum(&[1], false)?.to_array()?, [-100.0, 700.0]);

    let (scale, bias) = (cx.from_slice(&[2], &[2.0, 3.0])?, cx.from_slice(&[2], &[10.0, 20.0])?);
    assert_eq!(x.at(1)?.layer_norm(Some(&scale), Some(&bias), 0.0)?.to_array()?, [8.0, 23.0]);
    let (mean, variance) = (x.at(0)?, cx.full(&[2], 4)?);
    assert_eq!(x.batch_norm(&mean, &variance, &scale, &bias, 0.0)?.to_array()?, [10.0, 20.0, 12.0, 29.0]);
    let (image, weight) = (x.reshape(&[1, 1, 2, 2])?, scale.reshape(&[2, 1, 1, 1])?);
    let mut options = Conv2dOptions::default();
    options.stride = [2, 1];
    assert_eq!(image.conv2d(&weight, Some(&bias), &options)?.to_array()?, [12.0, 6.0, 23.0, 14.0]);
    let blocks = counting(cx, &[2, 32])?.minimum(0)?.cast_dyn(DType::Q4_0)?;
    assert_eq!(blocks.gather(&cx.from_slice(&[1], &[1])?, 0)?.dtype(), DType::F32);
    Ok(())
}

#[test]
fn integer_convolutions_and_options_are_typed() -> Result<()> {
    let (cx, options) = (&libtensor::context()?, &Conv2dOptions::default());
    let x = cx.from_slice(&[1, 1, 1, 2], &[100i8, -3])?;
    let (weight, bias) = (cx.from_slice(&[1, 1, 1, 2], &[10i8, 1])?, cx.from_slice(&[1], &[1000i32])?);
    let sum: Tensor<i32> = x.conv2d_integer(&weight, Some(&bias), options)?;
    assert_eq!((sum.item()?, sum.requantize(1 << 30, -1)?.item()?), (1997, 500));
    sum.assign().conv2d_integer(&x, &weight, None, options)?;
    assert_eq!((sum.item()?, refusal(x.conv2d(&weight, None, options))), (997, Status::DType));
    assert_eq!(x.conv_transpose2d(&weight, Some(&bias), options)?.to_array()?, [2000, 1070, 997]);

    let mut aligned = ResampleOptions::default();
    aligned.coordinates = Coordinates::AlignCorners;
    assert_eq!(weight.resample2d([1, 4], &aligned)?.to_array()?, [10, 7, 4, 1]);
    bias.scatter_reduce(&cx.zeros::<u8>(&[3])?, 2, 0, Combine::Multiply)?;
    assert_eq!(bias.item()?, 8000);
    Ok(())
}

#[test]
fn suppression_takes_classes_of_any_type_and_fills_a_count() -> Result<()> {
    let cx = &libtensor::context()?;
    let (boxes, count) = (cx.full(&[3, 4], 2.0f32)?, cx.empty::<i32>(&[])?);
    let (scores, classes) = (cx.from_slice(&[3], &[0.5f32, 0.7, 0.6])?, cx.from_slice(&[3], &[9u8, 4, 4])?);
    let (classes, format) = (Some(classes.as_dyn()), libtensor::BoxFormat::CenterSize);
    let kept = boxes.non_max_suppression(&scores, classes, 3, 0.5, 0.0, format, Some(&count))?;
    assert_eq!((kept.to_array()?, count.to_array()?), ([1, 0, -1], [2]));
    assert_eq!(scores.argsort(0, libtensor::SortOrder::Descending)?.to_array()?, [1, 2, 0]);
    Ok(())
}

#[test]
fn frames_become_spectra_and_bands() -> Result<()> {
    let cx = &libtensor::context()?;
    let frames = cx.from_slice(&[3], &[1.0f32, 2.0, 4.0])?.unfold(0, 2, 1)?;
    assert_eq!(frames.rfft(2)?.irfft(2)?.to_array()?, [1.0, 2.0, 2.0, 4.0]);
    assert_eq!(frames.power_spectrum(2)?.to_array()?, [9.0, 1.0, 36.0, 4.0]);
    // 700 Hz is halfway to 2,100 Hz in mels, and the bins are 525 Hz apart.
    let filter = cx.mel_filters(libtensor::MelStyle::Htk, 1, 8, 4200.0, 0.0..2100.0)?;
    assert_eq!(filter.to_array()?, [0.0, 0.75, 0.75, 0.375, 0.0]);
    Ok(())
}

#[test]
fn attention_takes_narrower_keys_and_a_mask_of_any_type() -> Result<()> {
    let (cx, mut options) = (&libtensor::context()?, AttentionOptions::default());
    // Equal scores make each result the mean of the values that its query sees.
    let (q, k) = (cx.zeros::<f32>(&[2, 4])?, cx.zeros::<bf16>(&[3, 4])?);
    let v = cx.from_slice(&[3, 1], &[2.0f32, 4.0, 12.0])?.cast::<bf16>()?;
    let shown = cx.from_slice(&[3], &[false, true, true])?;
    assert_eq!(q.attention(&k, &v, Some(shown.as_dyn()), &options)?.to_array()?, [8.0, 8.0]);
    options.causal = true;
    assert_eq!(q.attention(&k, &v, None, &options)?.to_array()?, [3.0, 6.0]);
    Ok(())
}

#[test]
fn a_recording_reads_a_transposed_convolution_in_any_memory_order() {
    on_each_device(|cx| {
        let (x, weight) = (counting(cx, &[1, 4, 2, 3])?, counting(cx, &[4, 2, 2, 1])?);
        let (ones, mut options) = (cx.full::<f32>(&[1, 4, 1, 1], 1)?, Conv2dOptions::default());
        (options.stride, options.groups) = ([2, 1], 2);
        let layers =
            || x.conv_transpose2d(&weight, None, &options)?.conv2d(&ones, None, &Conv2dOptions::default());
        let (step, recorded) = cx.record(layers)?;
        step.replay()?;
        // Output (2 y + k, x) is the sum over channels c of (6 c + 3 y + x) (8 c + 2 + 2 k).
        let expected =
            [744.0, 800.0, 856.0, 816.0, 880.0, 944.0, 912.0, 968.0, 1024.0, 1008.0, 1072.0, 1136.0];
        assert_eq!(recorded.to_array()?, expected);
        Ok(())
    });
}

#[test]
fn ops_write_into_given_tensors() {
    on_each_device(|cx| {
        let (x, y) = (counting(cx, &[3])?, cx.zeros::<f32>(&[2, 3])?);
        y.at(0)?.assign().sub(10, &x)?;
        y.scatter(&cx.from_slice(&[1], &[-1])?, &x, 0)?;
        assert_eq!(y.to_array()?, [10.0, 9.0, 8.0, 0.0, 1.0, 2.0]);
        x.assign().concatenate(&[&y.at((1, 2..))?, &y.at((0, ..2))?], 0)?;
        assert_eq!(x.to_array()?, [2.0, 10.0, 9.0]);
        assert_eq!(
            x.assign().neg(&y).unwrap_err().to_string(),
            "neg: the destination is [3] but the result is [2,3]"
        );
        assert_eq!(refusal(x.assign().less(&x, 1)), Status::DType);
        Ok(())
    });
}

#[test]
fn a_recording_fuses_what_is_dropped_and_is_traced_and_profiled() {
    on_each_device(|cx| {
        let x = cx.empty::<f32>(&[2, 2])?;
        let (step, total) = cx.record(|| x.mul(&x)?.add(1)?.sum(&[1], false))?;
        assert_eq!((step.summary()?.recorded, step.summary()?.launches), (3, 1));
        let mut graph = String::new();
        step.format(Notation::Graphviz, &mut graph)?;
        assert!(graph.starts_with("digraph") && step.to_string().contains("sum"));
        assert_eq!(refusal(step.replay()), Status::Unwritten);

        let (sender, launches) = mpsc::channel();
        cx.set_trace(move |event| {
            let name = match event {
                Event::Launch { name, .. } => name,
                Event::Upload { .. } | Event::Download { .. } => return,
                _ => "another event",
            };
            sender.send(name).unwrap();
        })?;
        x.write(&[1.0, 2.0, 3.0, 4.0])?;
        let table =
            cx.profile(8, libtensor::system_clock(), || step.replay(), |profile| profile.to_string())?;
        assert!(table.contains("sum") && launches.try_iter().eq(["sum"]));
        cx.clear_trace()?;
        assert_eq!(launches.try_recv(), Err(mpsc::TryRecvError::Disconnected));
        assert_eq!(total.to_array()?, [7.0, 27.0]);
        Ok(())
    });
}

#[test]
fn a_failure_inside_a_recording_fails_it_even_if_ignored() {
    on_each_device(|cx| {
        let x = counting(cx, &[3])?;
        let ignoring = cx.record(|| x.reshape(&[2]).or_else(|_| x.neg()));
        assert!(ignoring.unwrap_err().to_string().starts_with("reshape: "));
        assert_eq!(refusal(cx.record(|| x.neg().and_then(|_| cx.record(|| Ok(()))))), Status::State);
        assert_eq!(x.neg()?.to_array()?, [0.0, -1.0, -2.0]);
        Ok(())
    });
}

#[test]
fn recordings_at_several_sizes_share_one_packed_copy_of_the_weights() {
    const SIZE: usize = 64;
    on_each_device(|cx| {
        let values: Vec<f32> = (0..SIZE * SIZE).map(|at| (at % 11) as f32).collect();
        let sums: Vec<f32> = (0..SIZE).map(|column| values[column..].iter().step_by(SIZE).sum()).collect();
        let (shared, own) = (
            cx.from_slice(&[SIZE, SIZE], &values)?.freeze()?,
            cx.from_slice(&[SIZE, SIZE], &values)?.freeze()?,
        );
        let (mut steps, mut costs) = (Vec::new(), Vec::new());
        for (rows, weights) in [(64, &shared), (20, &shared), (16, &shared), (16, &own)] {
            let (x, y) = (cx.full::<f32>(&[rows, SIZE], 1)?, cx.zeros::<f32>(&[rows, SIZE])?);
            weights.sum(&[], false)?.item()?;
            let before = cx.counters()?;
            let (step, ()) = cx.record(|| y.assign().matmul(&x, weights).map(drop))?;
            let after = cx.counters()?;
            let pool_copies = (after.pool_bytes - before.pool_bytes) / size_of_val(&values[..]);
            costs.push(pool_copies + (after.allocations - before.allocations) as usize);
            assert!(step.summary()?.packed_bytes >= size_of_val(&values[..]));
            steps.push((step, x, y));
        }
        assert_eq!(costs[1..], [0, 0, 1]);
        while !steps.is_empty() {
            for (step, _, y) in &steps {
                step.replay()?;
                assert_eq!(y.at(-1)?.to_array::<SIZE>()?[..], sums);
            }
            steps.remove(0);
        }
        Ok(())
    });
}

#[test]
fn a_layer_of_levels_gives_the_type_that_is_asked_for() {
    use libtensor::{Levels, Quantization, fixed_point};
    assert_eq!(
        [0.25, -3.0, 1.0 - 1e-12, 1e-11, f64::NAN].map(fixed_point),
        [[1 << 30, -1], [-(3 << 29), 2], [1 << 30, 1], [0, 0], [0, 0]]
    );
    on_each_device(|cx| {
        let (x, weights) = (cx.from_slice(&[1, 2], &[12u8, 7])?, cx.from_slice(&[2, 2], &[4i8, 100, -2, 0])?);
        let (bias, mut levels) = (cx.from_slice(&[2], &[6, 0])?, Quantization::default());
        (levels.input, levels.output) =
            (Levels { scale: 0.5, zero_point: 10 }, Levels { scale: 2.0, zero_point: -8 });
        levels.clamp = [-8, 30];
        assert_eq!(
            x.quantized_matmul::<i32, _>(&weights, Some(&bias), None, &levels)?.to_array()?,
            [20, 200]
        );
        assert_eq!(x.quantized_matmul::<f32, _>(&weights, None, None, &levels)?.to_array()?, [7.0, 100.0]);
        let y = x.quantized_matmul::<i8, _>(&weights, Some(&bias), None, &levels)?;
        assert_eq!(y.to_array()?, [-3, 30]);
        // In place, and then through a table that doubles.
        (levels.input, levels.second) = (levels.output, levels.output);
        y.assign().quantized_add(&y, &y, &levels)?;
        let table: Vec<_> = (0..=255u8).map(|byte| (byte as i8).saturating_mul(2)).collect();
        assert_eq!(cx.from_slice(&[256], &table)?.gather(&y.neg()?, 0)?.to_array()?, [-4, -60]);
        Ok(())
    });
}

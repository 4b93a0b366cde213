//! The ops on 8-bit levels, which give the same bits on every device.

use super::{BYTES, Cases, INTEGERS, options};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::{Call, call};
use crate::check::compare::Tolerance;
use crate::check::input::View::{ChannelsLast, Offset};
use crate::check::input::{Input, random, weights};
use libtensor::DType::{self, *};
use libtensor::{Conv2dOptions, Levels, Quantization, Result, Tensor, fixed_point};

const EXACT: Tolerance = Tolerance::EXACT;

/// Levels whose zero point is a little off the middle of the type.
fn levels(dtype: DType, scale: f32, zero_point: i32) -> Levels {
    Levels { scale, zero_point: zero_point + if dtype == U8 { 128 } else { 0 } }
}

fn quantization(t: DType, output_scale: f32) -> Quantization {
    options!(Quantization, input: levels(t, 0.05, -3), second: levels(t, 0.03, 5), output: levels(t, output_scale, 7))
}

type Product = for<'c> fn(&[Tensor<'c>], &Tensor<'c, i32>, &Quantization) -> Result<Tensor<'c>>;

/// A layer with a bias and a scale for each output, which brings most sums of `depth` products into range.
/// As in their usual models, i8 has TFLite's scales and u8 has ONNX's, and the weights are i8 for both.
fn layer(t: DType, [x, filters]: [Input; 2], [depth, outputs]: [usize; 2], product: Product) -> Call {
    let factors = (0..outputs).map(|k| (1.0 + k as f64 / outputs as f64) / 200.0 / (depth as f64).sqrt());
    let scales = match t {
        I8 => weights(I32, &[outputs, 2])
            .given(factors.flat_map(fixed_point).map(f64::from).collect::<Vec<_>>()),
        _ => weights(F32, &[outputs]).given(factors.collect::<Vec<_>>()),
    };
    let mut quantization = quantization(t, 1.0);
    quantization.second.zero_point = if t == I8 { 0 } else { 2 };
    let bias = weights(I32, &[outputs]).between(-9999.0, 9999.0);
    call([x, filters, scales, bias], move |x| product(x, &x[3].alias()?.typed()?, &quantization))
}

/// Applies a method whose result has the levels' type of its first input.
macro_rules! same_levels {
    ($x:expr, $method:ident($($argument:expr),*)) => {
        match $x.dtype() {
            I8 => $x.$method::<i8, _>($($argument),*).map(Tensor::into_dyn),
            _ => $x.$method::<u8, _>($($argument),*).map(Tensor::into_dyn),
        }
    };
}

fn convolution(t: DType, [channels, outputs, window, groups]: [usize; 4]) -> Call {
    let image = random(t, &[1, channels, 11, 13]).view(ChannelsLast);
    let filters = weights(I8, &[outputs, channels / groups, window, window]);
    layer(t, [image, filters], [channels / groups * window * window, outputs], |x, bias, quantization| {
        let &[_, per_group, window, _] = x[1].shape() else { unreachable!() };
        let groups = (x[0].shape()[1] / per_group) as u32;
        let options = options!(Conv2dOptions, padding: [window as u32 / 2; 2], groups: groups);
        same_levels!(x[0], quantized_conv2d(&x[1], Some(bias), Some(&x[2]), quantization, &options))
    })
}

fn linear(t: DType, rows: usize) -> Call {
    layer(t, [random(t, &[rows, 136]), weights(I8, &[70, 136])], [136, 70], |x, bias, quantization| {
        same_levels!(x[0], quantized_matmul(&x[1].transpose(0, 1)?, Some(bias), Some(&x[2]), quantization))
    })
}

pub fn add(cases: &mut Cases<'_>) {
    add_conversions(cases);
    let pair = |t| [random(t, &[9, 77]).view(Offset), random(t, &[77])];
    cases.add("quantized_add", EXACT, BYTES, &[(I8, Recorded)], |t| {
        vec![call(pair(t), move |x| x[0].quantized_add(&x[1], &quantization(t, 0.07)))]
    });
    cases.add("quantized_sub", EXACT, BYTES, &[(U8, Eager)], |t| {
        vec![call(pair(t), move |x| x[0].quantized_sub(&x[1], &quantization(t, 0.07)))]
    });
    cases.add("quantized_mul", EXACT, BYTES, &[(I8, Eager)], |t| {
        vec![call(pair(t), move |x| x[0].quantized_mul(&x[1], &quantization(t, 0.15)))]
    });
    cases.add("quantized_mean", EXACT, BYTES, &[(I8, Recorded)], |t| {
        vec![call([random(t, &[2, 24, 7, 7])], move |x| {
            x[0].quantized_mean(&[2, 3], false, &quantization(t, 0.02))
        })]
    });
    cases.add("quantized_softmax", EXACT, BYTES, &[(I8, Recorded)], |t| {
        vec![call([random(t, &[9, 12])], |x| x[0].quantized_softmax(0.03, 1))]
    });
    let both = [(I8, Recorded), (U8, Recorded)];
    cases.add("quantized_conv2d", EXACT, BYTES, &both, |t| vec![convolution(t, [24, 40, 3, 1])]);
    cases.add("quantized_conv2d, of three channels", EXACT, BYTES, &[(I8, Eager)], |t| {
        vec![convolution(t, [3, 10, 3, 1])]
    });
    cases.add("quantized_conv2d, depthwise", EXACT, BYTES, &[(I8, Recorded)], |t| {
        vec![convolution(t, [24, 24, 3, 24])]
    });
    cases.add("quantized_conv_transpose2d", EXACT, BYTES, &[(I8, Eager)], |t| {
        vec![layer(
            t,
            [random(t, &[1, 6, 7, 9]), weights(I8, &[6, 10, 2, 2])],
            [6, 10],
            |x, bias, quantization| {
                let options = options!(Conv2dOptions, stride: [2, 2]);
                same_levels!(
                    x[0],
                    quantized_conv_transpose2d(&x[1], Some(bias), Some(&x[2]), quantization, &options)
                )
            },
        )]
    });
    cases.add("quantized_matmul", EXACT, BYTES, &[(U8, Recorded)], |t| vec![linear(t, 37)]);
    cases.add("quantized_matmul, of a vector", EXACT, BYTES, &[(I8, Recorded)], |t| vec![linear(t, 1)]);
}

fn add_conversions(cases: &mut Cases<'_>) {
    // The second call has every tie.
    let numbers = || {
        let ties = random(F32, &[601]).given((-300..=300).map(|k| f64::from(k) / 8.0).collect::<Vec<_>>());
        [(random(F32, &[757]).between(-20.0, 20.0), 0.1), (ties, 0.25)]
    };
    cases.add("quantize", EXACT, &[I8], &[(I8, Eager)], |_| {
        numbers().map(|(x, scale)| call([x], move |x| Ok(x[0].quantize::<i8>(scale, 3)?.into_dyn()))).into()
    });
    cases.add("quantize_half_away", EXACT, &[U8], &[(U8, Eager)], |_| {
        numbers()
            .map(|(x, scale)| call([x], move |x| Ok(x[0].quantize_half_away::<u8>(scale, 128)?.into_dyn())))
            .into()
    });
    cases.add("dequantize", EXACT, INTEGERS, &[(I8, Eager)], |t| {
        vec![call([random(t, &[757])], |x| Ok(x[0].dequantize::<f32>(0.1, 3)?.into_dyn()))]
    });
    cases.add("requantize", EXACT, &[I32], &[(I32, Eager)], |t| {
        let inputs = [random(t, &[757]), random(t, &[757]), random(t, &[757]).between(-33.0, 4.0)];
        vec![call(inputs, |x| x[0].requantize(&x[1], &x[2]))]
    });
    cases.add("quantized_cast", EXACT, BYTES, &[(U8, Eager)], |t| {
        let quantization =
            options!(Quantization, input: levels(t, 0.05, -3), output: levels(I8, 0.04, 7), clamp: [7, 120]);
        vec![call([random(t, &[757])], move |x| Ok(x[0].quantized_cast::<i8>(&quantization)?.into_dyn()))]
    });
}

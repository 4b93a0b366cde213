//! Matmuls, convolutions and attention, in the shapes that choose each of their kernels.

use super::{Cases, FLOATS, NUMBERS, options};
use crate::check::case::Mode::{Eager, Half, Recorded, Tuned};
use crate::check::case::{Call, call};
use crate::check::compare::Tolerance;
use crate::check::input::View::{ChannelsLast, Offset, Packed, Stepped, Transposed};
use crate::check::input::{Input, random, weights};
use libtensor::DType::{self, *};
use libtensor::{AttentionOptions, Conv2dOptions};

const SUM: Tolerance = Tolerance::SUM;
/// Of thousands of terms.
const LONG_SUM: Tolerance = Tolerance::of_largest(1.5e-5);
const WINOGRAD: Tolerance = Tolerance::of_largest(3e-5);
const WEIGHT_TYPES: &[DType] = &[F32, F16, BF16, Q8_0, Q4_0];

/// A model's linear layer, whose weights have a row for each output.
fn linear(dtype: DType, weight_type: DType, [rows, depth, outputs]: [usize; 3]) -> Call {
    let inputs = [random(dtype, &[rows, depth]), weights(weight_type, &[outputs, depth])];
    call(inputs, |x| x[0].matmul(&x[1].transpose(0, 1)?))
}

/// A convolution that keeps the image's size but for its stride, with a bias and a ReLU.
fn layer(image: Input, filters: Input, bias: Input, stride: u32, groups: u32) -> Call {
    call([image, filters, bias], move |x| {
        let padding = [2, 3].map(|axis| x[1].shape()[axis] as u32 / 2);
        let options = options!(Conv2dOptions, stride: [stride; 2], padding: padding, groups: groups);
        x[0].conv2d(&x[1], Some(&x[2]), &options)?.relu()
    })
}

fn dense_layer(t: DType, [channels, side, outputs, window]: [usize; 4], stride: u32) -> Call {
    let image = random(t, &[1, channels, side, side + 1]).view(ChannelsLast);
    layer(image, weights(t, &[outputs, channels, window, window]), weights(t, &[outputs]), stride, 1)
}

fn depthwise_layer(t: DType, window: usize, stride: u32) -> Call {
    let image = random(t, &[1, 40, 15, 17]).view(ChannelsLast);
    layer(image, weights(t, &[40, 1, window, window]), weights(t, &[40]), stride, 40)
}

/// Six heads of queries share two of keys and values.
fn attention(t: DType, cache_type: DType, [queries, keys, width]: [usize; 3], mask: Option<DType>) -> Call {
    let cache = || random(cache_type, &[1, 2, keys, width]);
    let mut inputs = vec![random(t, &[1, 6, queries, width]).between(-3.0, 3.0), cache(), cache()];
    inputs.extend(mask.map(|dtype| random(dtype, &[queries, keys])));
    let options = options!(AttentionOptions, causal: mask.is_none());
    call(inputs, move |x| x[0].attention(&x[1], &x[2], x.get(3), &options))
}

pub fn add(cases: &mut Cases<'_>) {
    add_matmuls(cases);
    add_convolutions(cases);
    cases.add("attention, over a prompt", SUM, FLOATS, &[(F32, Recorded), (F16, Half)], |t| {
        vec![attention(t, t, [70, 83, 64], None)]
    });
    cases.add("attention, with a mask", SUM, FLOATS, &[(F32, Eager)], |t| {
        vec![attention(t, t, [19, 45, 20], Some(Bool))]
    });
    cases.add("attention, for one token", SUM, FLOATS, &[(F16, Recorded)], |t| {
        vec![attention(F32, t, [1, 700, 64], None)]
    });
}

fn add_matmuls(cases: &mut Cases<'_>) {
    cases.add("matmul", LONG_SUM, NUMBERS, &[(F32, Eager)], |t| {
        let pairs: [(&[usize], _, &[usize], _); 8] = [
            (&[67, 131], Packed, &[131, 93], Packed),
            (&[128, 64], Transposed, &[64, 256], Offset),
            (&[3, 1, 9, 17], Stepped, &[2, 17, 11], Transposed),
            (&[12, 4099], Packed, &[4099, 10], Packed),
            (&[1, 333], Packed, &[333, 77], Packed),
            (&[77, 333], Offset, &[333], Packed),
            (&[2, 576], Packed, &[576, 130], Transposed),
            (&[5, 0], Packed, &[0, 7], Packed),
        ];
        let product = |(a, a_view, b, b_view)| {
            call([random(t, a).view(a_view), random(t, b).view(b_view)], |x| x[0].matmul(&x[1]))
        };
        pairs.map(product).into()
    });
    let usual = [(F32, Recorded), (F32, Tuned), (F16, Half), (I16, Recorded)];
    cases.add("matmul, as a layer", SUM, NUMBERS, &usual, |t| vec![linear(t, t, [70, 192, 200])]);
    cases.add("matmul, of f32 by weights", SUM, WEIGHT_TYPES, &[(Q8_0, Recorded)], |t| {
        vec![linear(F32, t, [70, 192, 200])]
    });
    let usual = [F32, F16, Q8_0, Q4_0].map(|t| (t, Recorded));
    cases.add("matmul, of an f32 vector by weights", SUM, WEIGHT_TYPES, &usual, |t| {
        vec![linear(F32, t, [1, 576, 330])]
    });
    cases.add("matmul, of a vector", SUM, FLOATS, &[(F16, Half)], |t| vec![linear(t, t, [1, 576, 330])]);
}

fn add_convolutions(cases: &mut Cases<'_>) {
    cases.add("conv2d", WINOGRAD, NUMBERS, &[], |t| {
        let inputs = [random(t, &[1, 6, 9, 11]), random(t, &[10, 6, 3, 3])];
        vec![call(inputs, |x| x[0].conv2d(&x[1], None, &Conv2dOptions::default()))]
    });
    cases.add("conv2d, grouped and dilated", SUM, FLOATS, &[(F32, Eager)], |t| {
        let options = options!(Conv2dOptions, stride: [2, 1], padding: [1, 2], extra_padding: [1, -1], dilation: [1, 2], groups: 2);
        let inputs = [random(t, &[2, 6, 13, 11]).view(Offset), random(t, &[10, 3, 3, 2]), random(t, &[10])];
        vec![call(inputs, move |x| x[0].conv2d(&x[1], Some(&x[2]), &options))]
    });
    cases.add("conv2d, 7×7 of a photo", SUM, &[F32], &[(F32, Recorded)], |t| {
        vec![layer(random(t, &[1, 3, 45, 47]), weights(t, &[32, 3, 7, 7]), weights(t, &[32]), 2, 1)]
    });
    let usual = [(F32, Recorded), (F16, Half)];
    cases.add("conv2d, 1×1", SUM, &[F32], &usual, |t| vec![dense_layer(t, [72, 14, 40, 1], 1)]);
    cases.add("conv2d, 3×3 with long sums", LONG_SUM, &[F32], &usual, |t| {
        vec![dense_layer(t, [256, 7, 64, 3], 2)]
    });
    cases.add("conv2d, 3×3 as for Winograd", WINOGRAD, &[F32], &usual, |t| {
        vec![dense_layer(t, [64, 54, 64, 3], 1)]
    });
    cases.add("conv2d, 3×3 of a small image", WINOGRAD, &[F32], &[(F32, Recorded)], |t| {
        vec![dense_layer(t, [256, 13, 256, 3], 1)]
    });
    cases.add("conv2d, depthwise 3×3", SUM, &[F32], &usual, |t| vec![depthwise_layer(t, 3, 1)]);
    cases.add("conv2d, depthwise 5×5", SUM, &[F32], &[(F32, Eager)], |t| vec![depthwise_layer(t, 5, 2)]);
    cases.add("conv_transpose2d", SUM, NUMBERS, &[(F32, Eager)], |t| {
        let options = options!(Conv2dOptions, stride: [2, 2], padding: [1, 1]);
        let inputs = [random(t, &[1, 6, 7, 9]), random(t, &[6, 10, 4, 3])];
        vec![call(inputs, move |x| x[0].conv_transpose2d(&x[1], None, &options))]
    });
}

//! Matmul, convolution and pooling, on shapes that reach each method and each edge of its tiles.

use super::*;
use crate::capacities::FAST_PATHS;
use crate::command::{Algorithms, Pooling, Upsampling, Window};
use crate::elementwise::{MAXIMUM, MINIMUM, MUL};
use crate::host::{AVERAGE_POOL, CONV2D, MATMUL, MAX_POOL};

/// Checks `a b`, where `b`'s values are indexed by `at(batch, k, n)`.
fn check_matmul(random: &mut Random, a: &Array, b: &Array, at: impl Fn(usize, usize, usize) -> usize) {
    let (&[batch, m, k], &[_, _, n]) = (a.layout.shape(), b.layout.shape()) else { panic!("not of rank 3") };
    let dot = |i: usize| (0..k).map(|j| a.values[i / n * k + j] * b.values[at(i / n / m, j, i % n)]).sum();
    let results: Vec<f64> = (0..batch * m * n).map(dot).collect();
    let case = Case::new(OpKind::Matmul(None), &MATMUL, random.layout(DType::F32, &[batch, m, n]), &[a, b]);
    case.check_fused(random, 2, &results, 3e-6 * (1.0 + k as f64).sqrt());
}

#[test]
fn matmul_is_right_for_every_method_and_edge() {
    let random = &mut Random(1);
    let large = [
        [1, 280, 270, 40],
        [1, 270, 19, 1100],
        [1, 49, 70, 600],
        [1, 1, 4200, 70],
        [1, 3, 50, 2100],
        [1, 700, 1, 130],
        [2, 7, 1300, 3],
        [1, 257, 8, 31],
    ];
    for round in 0..120 {
        let mut side = || random.pick(&[1, 2, 3, 4, 5, 6, 7, 11, 16, 17, 33, 50]);
        let small = [1 + round % 3, side(), side(), random.pick(&[0, 1, 2, 7, 32, 37, 100])];
        let [batch, m, n, k] = large.get(round / 3).copied().unwrap_or(small);
        let dtypes = [random.pick(&FLOATS), random.pick(&FLOATS)];
        let (a, b) = (random.array(dtypes[0], &[batch, m, k]), random.array(dtypes[1], &[batch, k, n]));
        check_matmul(random, &a, &b, |batch, j, col| (batch * k + j) * n + col);
    }
}

#[test]
fn matmul_of_integers_is_exact() {
    let random = &mut Random(13);
    let shapes = [[1, 1, 70, 3], [2, 7, 11, 37], [1, 280, 9, 530], [1, 4, 6, 34_001], [1, 3, 300, 5]];
    for (dtype, [batch, m, n, k]) in
        shapes.into_iter().flat_map(|shape| [(DType::U8, shape), (DType::I32, shape)])
    {
        let mut bytes =
            |shape: &[usize]| Array::new(random.layout(dtype, shape), |_| random.below(200) as f32);
        let (a, b) = (bytes(&[batch, m, k]), bytes(&[batch, k, n]));
        let term = |i: usize, j| a.values[i / n * k + j] * b.values[(i / n / m * k + j) * n + i % n];
        let expected: Vec<f64> = (0..batch * m * n).map(|i| (0..k).map(|j| term(i, j)).sum()).collect();
        let mut case =
            Case::new(OpKind::Matmul(None), &MATMUL, random.layout(DType::I32, &[batch, m, n]), &[&a, &b]);
        case.push(DType::I32, Step::Result);
        // The direct kernel has no scratch memory, nor has that of short rows.
        let plan = Host { level: Level::Emulated, ..Host::default() }.plan(&case.command, false).unwrap();
        assert_eq!(plan.scratch_bytes > 0, FAST_PATHS && n < 256);
        case.check(&expected, 0.0, 0.0);
    }
}

#[test]
fn matmul_reads_blocks() {
    let random = &mut Random(2);
    for dtype in [DType::Q8_0, DType::Q4_0] {
        for [m, n, k] in [[1, 1, 32], [1, 130, 576], [3, 7, 1120], [9, 21, 288], [40, 2, 64], [50, 9, 64]] {
            let (a, mut b) = (random.array(DType::F32, &[2, m, k]), random.blocks(dtype, &[2, n, k]));
            b.layout = b.layout.transpose(1, 2).unwrap();
            check_matmul(random, &a, &b, |batch, j, col| (batch * n + col) * k + j);
        }
    }
}

/// A window, and the size of its results on an image.
pub(super) fn window_on(
    image: [usize; 2],
    size: [u32; 2],
    stride: [u32; 2],
    dilation: [u32; 2],
    padding: [u32; 2],
) -> (Window, [usize; 2]) {
    let reach = |k: usize| ((size[k] - 1) * dilation[k] + 1) as usize;
    let outputs = [0, 1]
        .map(|k| (image[k] + 2 * padding[k] as usize).saturating_sub(reach(k)) / stride[k] as usize + 1);
    (Window { size, stride, dilation, padding, upsampling: Upsampling::NONE }, outputs)
}

pub(super) fn random_window(random: &mut Random, image: [usize; 2]) -> (Window, [usize; 2]) {
    let mut pair = |choices: &[u32]| [random.pick(choices), random.pick(choices)];
    window_on(image, pair(&[1, 2, 3, 3, 5]), pair(&[1, 1, 2, 3]), pair(&[1, 1, 1, 2]), pair(&[0, 1, 1, 4]))
}

/// The taps of the window at `[y, x]` that lie inside the image, as their number and their pixel's.
pub(super) fn taps(window: &Window, image: [usize; 2], at: [usize; 2]) -> Vec<(usize, usize)> {
    let inside = |k: usize, tap: u32| {
        let padded = at[k] * window.stride[k] as usize + (tap * window.dilation[k]) as usize;
        padded.checked_sub(window.padding[k] as usize).filter(|&coordinate| coordinate < image[k])
    };
    let [rows, cols] = window.size;
    (0..rows * cols)
        .filter_map(|tap| Some((tap as usize, inside(0, tap / cols)? * image[1] + inside(1, tap % cols)?)))
        .collect()
}

/// The results of a convolution, in row-major order.
pub(super) fn convolved(
    x: &Array,
    weights: &Array,
    (window, [height, width]): (Window, [usize; 2]),
) -> Vec<f64> {
    let (&[images, all, rows, cols], &[filters, channels, ..]) = (x.layout.shape(), weights.layout.shape())
    else {
        panic!("not of rank 4")
    };
    let (image, area) = ([rows, cols], (window.size[0] * window.size[1]) as usize);
    let groups = all.checked_div(channels).unwrap_or(1);
    let windows: Vec<_> = (0..height * width).map(|i| taps(&window, image, [i / width, i % width])).collect();
    let mut results = Vec::new();
    for plane in 0..images * filters {
        let x = &x.values[plane / (filters / groups) * channels * rows * cols..];
        let weights = &weights.values[plane % filters * channels * area..];
        let term =
            |c: usize, &(tap, pixel): &(usize, usize)| x[c * rows * cols + pixel] * weights[c * area + tap];
        results.extend(
            windows.iter().map(|taps| {
                (0..channels).flat_map(|c| taps.iter().map(move |tap| term(c, tap))).sum::<f64>()
            }),
        );
    }
    results
}

/// Returns how many times larger than the weights their packed form is.
fn check_conv(
    random: &mut Random,
    sizes: [usize; 4],
    image: [usize; 2],
    (window, [height, width]): (Window, [usize; 2]),
) -> usize {
    let [images, groups, channels, filters] = sizes;
    let ([rows, cols], dtypes) =
        (window.size.map(|taps| taps as usize), [random.pick(&FLOATS), random.pick(&FLOATS)]);
    let x = random.array(dtypes[0], &[images, groups * channels, image[0], image[1]]);
    let weights = random.array(dtypes[1], &[groups * filters, channels, rows, cols]);
    let results = convolved(&x, &weights, (window, [height, width]));
    let destination = random.layout(DType::F32, &[images, groups * filters, height, width]);
    let case = Case::new(
        OpKind::Conv2d(window, groups as u32, Algorithms::Any, None),
        &CONV2D,
        destination,
        &[&x, &weights],
    );
    let packed_floats = Host::default().plan(&case.command, true).unwrap().packed_bytes / 4;
    // The results' deviation is a third of this root, so each is within 1e-4 of that.
    case.check_fused(random, 1, &results, 3e-5 * ((1 + channels * rows * cols) as f64).sqrt());
    9 * packed_floats / weights.values.len().max(1)
}

#[test]
fn convolution_is_right_for_any_window() {
    let random = &mut Random(3);
    for _ in 0..80 {
        let image = [random.pick(&[1, 5, 9]), random.pick(&[2, 7, 19])];
        let (window, mut pick) = (random_window(random, image), |choices: &[usize]| random.pick(choices));
        let sizes = [pick(&[1, 2]), pick(&[1, 1, 3]), pick(&[0, 1, 3, 8, 37]), pick(&[1, 2, 16, 19])];
        check_conv(random, sizes, image, window);
    }
    for (sizes, image, size, stride, dilation) in [
        ([1, 1, 3, 20], [40, 300], 7, 2, 1),
        ([1, 1, 300, 150], [5, 6], 1, 1, 1),
        ([1, 1, 2, 3], [36, 37], 35, 1, 1),
        ([1, 1, 2, 3], [9, 9], 3, 1, 500),
        // Few filters: many tiles, and many blocks of channels.
        ([2, 2, 18, 7], [40, 150], 3, 1, 1),
        ([1, 1, 1100, 5], [7, 8], 1, 1, 1),
        ([1, 3, 1, 1], [300, 5], 3, 1, 1),
    ] {
        let window =
            window_on(image, [size; 2], [stride; 2], [dilation; 2], [size / 2 * dilation / 8 * 8; 2]);
        check_conv(random, sizes, image, window);
    }
}

#[test]
fn winograd_is_chosen_and_right() {
    let random = &mut Random(4);
    for (sizes, image, padding, points) in [
        ([1, 1, 32, 64], [23, 30], 1, 36),
        ([3, 1, 43, 64], [13, 9], 0, 36),
        ([1, 1, 270, 96], [10, 10], 1, 16),
    ] {
        let ninths = check_conv(random, sizes, image, window_on(image, [3; 2], [1; 2], [1; 2], [padding; 2]));
        assert_eq!(ninths, if FAST_PATHS { points } else { 0 }, "{sizes:?}");
    }
    check_conv(random, [1, 1, 40, 61], [18, 17], window_on([18, 17], [3; 2], [1; 2], [1; 2], [2, 1]));
}

fn check_pool(
    random: &mut Random,
    channels: usize,
    image: [usize; 2],
    (window, [height, width]): (Window, [usize; 2]),
) {
    let dtype = random.pick(&FLOATS);
    let x = random.array(dtype, &[2, channels, image[0], image[1]]);
    let pooling = random.pick(&[
        Pooling::Max,
        Pooling::Average { count_padding: true },
        Pooling::Average { count_padding: false },
    ]);
    let result = |i: usize| {
        let taps = taps(&window, image, [i / width % height, i % width]);
        let values = taps.iter().map(|(_, pixel)| x.values[i / width / height * image[0] * image[1] + pixel]);
        match pooling {
            Pooling::Max => values.fold(f64::NEG_INFINITY, f64::max),
            Pooling::Average { count_padding: false } => values.sum::<f64>() / taps.len() as f64,
            _ => values.sum::<f64>() / f64::from(window.size[0] * window.size[1]),
        }
    };
    let kernel = if pooling == Pooling::Max { &MAX_POOL } else { &AVERAGE_POOL };
    let destination = random.layout(DType::F32, &[2, channels, height, width]);
    let mut case = Case::new(OpKind::Pool(window, pooling), kernel, destination, &[&x]);
    case.push(DType::F32, Step::Result);
    case.check(&(0..destination.len()).map(result).collect::<Vec<_>>(), 1e-6, 0.0);
}

#[test]
fn depthwise_convolution_and_pooling_are_right_for_any_window() {
    let random = &mut Random(5);
    for round in 0..60 {
        let large = [(270, [5, 20]), (3, [90, 400]), (24, [40, 50])].get(round / 2).copied();
        let small = (random.pick(&[1, 3, 8, 21, 24]), [random.pick(&[1, 6, 11]), random.pick(&[3, 8, 21])]);
        let (channels, image) = large.unwrap_or(small);
        let window = random_window(random, image);
        check_conv(random, [2, channels, 1, 1], image, window);
        check_pool(random, channels, image, window);
    }
    // One layout in four is channels-last.
    for _ in 0..40 {
        let (channels, image) = (random.pick(&[8, 104]), [4, random.pick(&[7, 47])]);
        let window = random_window(random, image);
        check_conv(random, [1, channels, 1, 1], image, window);
        check_pool(random, channels, image, window);
    }
    // Without padding, a pool may read the image where it lies.
    for round in 0..24 {
        let (image, stride) = ([40, random.pick(&[6, 70])], 1 + round % 2);
        check_pool(random, 5, image, window_on(image, [2; 2], [stride; 2], [1; 2], [0; 2]));
    }
    check_pool(random, 2, [40, 41], window_on([40, 41], [39; 2], [1; 2], [1; 2], [1; 2]));
}

#[test]
fn windows_of_wide_integers_are_exact() {
    let random = &mut Random(14);
    for round in 0..48 {
        let (dtype, image) = (random.pick(&[DType::I16, DType::I32]), [9, random.pick(&[3, 8, 70])]);
        let (window, [height, width]) = match round % 2 {
            0 => window_on(image, [3, 2], [random.pick(&[1, 2]); 2], [1; 2], [random.pick(&[0, 1]); 2]),
            _ => window_on(image, [3; 2], [1; 2], [1, 2], [1; 2]),
        };
        let [groups, channels, filters] = random.pick(&[[1, 1, 1], [19, 1, 1], [2, 17, 7], [1, 3, 40]]);
        // The sums are too large for f32, and all values are below the padding's zero.
        let mut integers =
            |shape: &[usize]| Array::new(random.layout(dtype, shape), |_| -1.0 - random.below(3000) as f32);
        let x = integers(&[1, groups * channels, image[0], image[1]]);
        let weights = integers(&[groups * filters, channels, 3, window.size[1] as usize]);

        let destination = random.layout(DType::I32, &[1, groups * filters, height, width]);
        let kind = OpKind::Conv2d(window, groups as u32, Algorithms::Plain, None);
        let mut case = Case::new(kind, &CONV2D, destination, &[&x, &weights]);
        case.push(DType::I32, Step::Result);
        case.check(&convolved(&x, &weights, (window, [height, width])), 0.0, 0.0);

        let greatest = |i: usize| {
            let plane = &x.values[i / (height * width) * image[0] * image[1]..];
            let taps = taps(&window, image, [i / width % height, i % width]);
            taps.iter().map(|&(_, pixel)| plane[pixel]).fold(f64::MIN, f64::max)
        };
        let destination = random.layout(dtype, &[1, groups * channels, height, width]);
        let mut case = Case::new(OpKind::Pool(window, Pooling::Max), &MAX_POOL, destination, &[&x]);
        case.push(dtype, Step::Result);
        case.check(&(0..destination.len()).map(greatest).collect::<Vec<_>>(), 0.0, 0.0);
    }
}

/// A packed image, in NCHW order or with its channels last.
fn image_layout([images, channels, height, width]: [usize; 4], channels_last: bool) -> Layout {
    match channels_last {
        true => {
            Layout::contiguous(DType::F32, &[images, height, width, channels]).unwrap().permute(&[0, 3, 1, 2])
        }
        false => Layout::contiguous(DType::F32, &[images, channels, height, width]),
    }
    .unwrap()
}

#[test]
fn depthwise_layers_are_right_with_any_scale_bias_and_bounds() {
    let random = &mut Random(11);
    for round in 0..150 {
        let (channels, image) =
            (random.pick(&[3, 8, 48]), [random.pick(&[1, 5]), random.pick(&[3, 4, 7, 32, 34])]);
        let (stride, padding) = (random.pick(&[1, 1, 2]), [1, random.pick(&[0, 1, 1, 2])]);
        let (window, [height, mut width]) = window_on(image, [3; 2], [stride; 2], [1; 2], padding);
        // The padding on the right may differ from that on the left.
        width = (width + random.pick(&[0, 1, 1, 2])).max(2) - 1;
        let (last, shape) = (round % 2 == 0, [2, channels, height, width]);
        let x = Array::new(image_layout([2, channels, image[0], image[1]], last), |i| match i {
            17 => f32::NAN,
            _ => random.below(2001) as f32 / 1000.0 - 1.0,
        });
        let weights = random.array(DType::F32, &[channels, 1, 3, 3]);
        let mut expected = convolved(&x, &weights, (window, [height, width]));
        let destination =
            if round % 5 == 0 { random.layout(DType::F32, &shape) } else { image_layout(shape, last) };
        let mut case = Case::new(
            OpKind::Conv2d(window, channels as u32, Algorithms::Any, None),
            &CONV2D,
            destination,
            &[&x, &weights],
        );
        let mut node = case.push(DType::F32, Step::Result);
        type Reference = fn(f64, f64) -> f64;
        let mut steps: [(_, Reference); 5] = [
            (&MUL, |a, b| a * b),
            (&ADD, |a, b| a + b),
            (&RELU, |a, _| if a < 0.0 { 0.0 } else { a }),
            (&MAXIMUM, |a, b| if a < b { b } else { a }),
            (&MINIMUM, |a, b| if a > b { b } else { a }),
        ];
        // Other orders, and terms that vary from pixel to pixel, are left to the evaluator.
        steps.rotate_left(random.pick(&[0, 0, 0, 1, 4]));
        for (op, reference) in steps {
            let sizes = random.pick(&[[1, 1], [1, 1], [channels, 1], [channels, 1], [1, width]]);
            let mut term = random.array(DType::F32, &[1, sizes[0], 1, sizes[1]]);
            term.layout = term.layout.broadcast_to(&shape).unwrap();
            let leaf = match sizes {
                _ if random.below(2) == 0 || !case.has_room() => continue,
                _ if op.arity == 1 => node,
                [1, 1] => case.push(DType::F32, Step::Constant((term.values[0] as f32).to_bits())),
                _ => case.load(&term),
            };
            node = case.push(DType::F32, Step::Apply(op, [node, leaf, leaf]));
            for (i, value) in expected.iter_mut().enumerate() {
                *value =
                    reference(*value, term.values[i / width / height % sizes[0] * sizes[1] + i % sizes[1]]);
            }
        }
        case.check(&expected, 2e-6, 0.0);
    }
}

#[test]
fn windows_take_the_largest_strides() {
    let random = &mut Random(12);
    // Three such strides and four taps make a power of two, whose square wraps to 0.
    for stride in [1000, 21_844, 1_431_655_764, i32::MAX as u32] {
        for _ in 0..8 {
            let window = window_on([5, 6], [4; 2], [stride; 2], [1; 2], [1; 2]);
            check_conv(random, [1, 5, 1, 1], [5, 6], window);
            check_conv(random, [1, 1, 3, 2], [5, 6], window);
            check_pool(random, 5, [5, 6], window);
        }
    }
}

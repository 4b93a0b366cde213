//! Attention, on shapes that reach each method and each edge of its blocks.

use super::*;
use crate::command::Attention;
use crate::host::ATTENTION;

/// The results, from all the scores of one query at a time.
fn attended([q, k, v]: [&Array; 3], mask: Option<&Array>, options: Attention) -> Vec<f64> {
    let (&[heads, queries, depth], &[shared, keys, width]) = (q.layout.shape(), v.layout.shape()) else {
        panic!("not of rank 3")
    };
    let mut results = Vec::new();
    for row in 0..heads * queries {
        let first = row / queries / (heads / shared) * keys;
        let weight = |key: usize| {
            let dot: f64 =
                (0..depth).map(|d| q.values[row * depth + d] * k.values[(first + key) * depth + d]).sum();
            let term = mask.map_or(0.0, |mask| match mask.values[row * keys + key] {
                flag if mask.layout.dtype == DType::Bool => flag.ln(),
                term => term,
            });
            let is_hidden = options.causal && key + queries > row % queries + keys;
            if is_hidden { 0.0 } else { (dot * f64::from(options.scale) + term).exp() }
        };
        let weights: Vec<f64> = (0..keys).map(weight).collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let column =
            |col| (0..keys).map(|key| weights[key] * v.values[(first + key) * width + col]).sum::<f64>();
        results.extend((0..width).map(|col| column(col) / total));
    }
    results
}

#[test]
fn attention_is_right_for_every_method_and_edge() {
    let random = &mut Random(16);
    let large = [
        [1, 1, 270, 300, 3, 2],
        [2, 3, 1, 700, 16, 17],
        [1, 20, 1, 270, 5, 3],
        [1, 1, 2, 140, 9, 250],
        [16, 1, 1, 1100, 2, 1],
    ];
    for round in 0..60 {
        let mut side = || random.pick(&[1, 2, 3, 7, 16, 17, 33]);
        let small = [1 + round % 2, 1 + round % 3, side(), side() - round % 2, side() - round % 2, side()];
        let [shared, group, queries, keys, depth, width] = large.get(round / 2).copied().unwrap_or(small);
        let heads = shared * group;
        let [q, k, v] =
            [[heads, queries, depth], [shared, keys, depth], [shared, keys, width]].map(|shape| {
                let dtype = random.pick(&FLOATS);
                random.array(dtype, &shape)
            });
        let mask = random.pick(&[None, Some(DType::Bool), Some(DType::F16)]).map(|dtype| {
            Array::new(random.layout(dtype, &[heads, queries, keys]), |_| random.below(2) as f32)
        });
        let options = Attention { scale: 0.7, causal: random.below(2) == 0, masked: mask.is_some() };
        let inputs: Vec<_> = [&q, &k, &v].into_iter().chain(&mask).collect();
        let destination = random.layout(DType::F32, &[heads, queries, width]);
        let mut case = Case::new(OpKind::Attention(options), &ATTENTION, destination, &inputs);
        let results = attended([&q, &k, &v], mask.as_ref(), options);
        // Firmware's commands have no room for more operands.
        if MAX_OPERANDS >= inputs.len() + 3 {
            case.check_fused(random, 2, &results, 3e-6);
        } else {
            case.push(DType::F32, Step::Result);
            case.check(&results, 3e-6, 0.0);
        }
    }
}

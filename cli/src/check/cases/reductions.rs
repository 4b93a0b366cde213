//! Reductions, and the ops on rows.

use super::{Cases, FLOATS, LANES};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::{Call, call};
use crate::check::compare::Tolerance;
use crate::check::input::View::{Offset, Packed, Stepped};
use crate::check::input::{Input, random, weights};
use libtensor::DType::{self, *};
use libtensor::{BoxFormat, Extreme, Result, SortOrder, Tensor};

const EXACT: Tolerance = Tolerance::EXACT;
const SUM: Tolerance = Tolerance::SUM;

type Along = for<'c> fn(&Tensor<'c>, isize) -> Result<Tensor<'c>>;

/// Floats lean to one side, so that a sum is not lost in its terms.
fn terms(dtype: DType, shape: &[usize]) -> Input {
    if dtype.is_float() { random(dtype, shape).between(-1.0, 2.0) } else { random(dtype, shape) }
}

/// Along short rows, long ones, and one that work-groups have to share.
fn rows(dtype: DType, op: Along) -> Vec<Call> {
    let shapes = [([37, 5], Offset), ([9, 333], Stepped), ([4, 1024], Packed), ([1, 70001], Packed)];
    shapes.map(|(shape, view)| call([terms(dtype, &shape).view(view)], move |x| op(&x[0], 1))).into()
}

fn rows_and_columns(dtype: DType, op: Along) -> Vec<Call> {
    let columns = [([3, 29, 67], Offset), ([1, 3001, 8], Packed)];
    let columns = columns.map(|(shape, view)| call([terms(dtype, &shape).view(view)], move |x| op(&x[0], 1)));
    rows(dtype, op).into_iter().chain(columns).collect()
}

fn suppression(dtype: DType, [rows, count]: [usize; 2], most: usize) -> Call {
    let classes = random(I32, &[count]).between(0.0, 3.0);
    call([random(dtype, &[count, 4]), random(dtype, &[rows, count]), classes], move |x| {
        let kept = x[0].non_max_suppression(&x[1], Some(&x[2]), most, 0.2, -0.5, BoxFormat::Corners, None)?;
        Ok(kept.into_dyn())
    })
}

pub fn add(cases: &mut Cases<'_>) {
    cases.add("sum", SUM, LANES, &[(F32, Eager), (I8, Eager)], |t| {
        rows_and_columns(t, |x, axis| x.sum(&[axis], false))
    });
    cases.add("product", SUM, LANES, &[(F32, Eager)], |t| {
        let factors = if t.is_float() { random(t, &[9, 37]).between(0.8, 1.2) } else { random(t, &[9, 37]) };
        vec![call([factors], |x| x[0].product(&[1], false))]
    });
    cases.add("mean, of each channel", SUM, FLOATS, &[(F32, Recorded), (F16, Recorded)], |t| {
        vec![call([terms(t, &[2, 72, 7, 7])], |x| x[0].mean(&[2, 3], true))]
    });
    cases.add("variance", SUM, FLOATS, &[(F32, Eager)], |t| rows(t, |x, axis| x.variance(&[axis], false, 1)));
    cases.add("min", EXACT, LANES, &[(U8, Eager)], |t| rows(t, |x, axis| x.min(&[axis], false)));
    cases.add("max", EXACT, LANES, &[(F32, Eager)], |t| rows(t, |x, axis| x.max(&[axis], false)));
    cases.add("argmin", EXACT, LANES, &[(I16, Eager)], |t| {
        rows(t, |x, axis| Ok(x.argmin(&[axis], false)?.into_dyn()))
    });
    cases.add("argmax", EXACT, LANES, &[(F16, Eager)], |t| {
        rows(t, |x, axis| Ok(x.argmax(&[axis], false)?.into_dyn()))
    });
    cases.add("cumsum", SUM, LANES, &[(F32, Eager)], |t| rows_and_columns(t, |x, axis| x.cumsum(axis)));
    cases.add("top_k", EXACT, LANES, &[(F32, Eager)], |t| {
        rows(t, |x, axis| x.top_k(5, axis, Extreme::Largest))
    });
    cases.add("arg_top_k", EXACT, LANES, &[(U8, Eager)], |t| {
        vec![call([random(t, &[3, 757])], |x| Ok(x[0].arg_top_k(300, 1, Extreme::Smallest)?.into_dyn()))]
    });
    cases.add("sort", EXACT, LANES, &[(F32, Eager)], |t| {
        rows(t, |x, axis| x.sort(axis, SortOrder::Ascending))
    });
    cases.add("argsort", EXACT, LANES, &[(U8, Eager)], |t| {
        rows(t, |x, axis| Ok(x.argsort(axis, SortOrder::Descending)?.into_dyn()))
    });
    cases.add("non_max_suppression", EXACT, FLOATS, &[(F32, Eager)], |t| {
        vec![suppression(t, [1, 896], 8), suppression(t, [3, 8400], 300), suppression(t, [1, 25200], 1000)]
    });
    cases.add("softmax", SUM, FLOATS, &[(F32, Eager)], |t| rows_and_columns(t, |x, axis| x.softmax(axis)));
    cases.add("log_softmax", SUM, FLOATS, &[(F16, Eager)], |t| rows(t, |x, axis| x.log_softmax(axis)));
    cases.add("layer_norm", SUM, FLOATS, &[(F32, Recorded)], |t| {
        let inputs = [terms(t, &[17, 384]), weights(t, &[384]), weights(t, &[384])];
        vec![call(inputs, |x| x[0].layer_norm(Some(&x[1]), Some(&x[2]), 1e-5))]
    });
    cases.add("rms_norm", SUM, FLOATS, &[(F32, Recorded)], |t| {
        vec![call([random(t, &[1, 576]), weights(t, &[576])], |x| x[0].rms_norm(Some(&x[1]), 1e-5))]
    });
    cases.add("batch_norm", SUM, &[F32], &[(F32, Recorded)], |t| {
        let channel = || weights(t, &[13]);
        let inputs =
            [random(t, &[2, 13, 5, 7]), channel(), channel().between(0.5, 2.0), channel(), channel()];
        vec![call(inputs, |x| x[0].batch_norm(&x[1], &x[2], &x[3], &x[4], 1e-5))]
    });
}

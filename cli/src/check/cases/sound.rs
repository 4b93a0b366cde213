//! Fourier transforms.

use super::{Cases, FLOATS};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::call;
use crate::check::compare::Tolerance;
use crate::check::input::View::Offset;
use crate::check::input::{random, weights};
use libtensor::DType::F32;

/// The rows and the length: every radix, several rows to a work-group, a large prime, and a row beyond local memory.
const SIZES: [[usize; 2]; 5] = [[37, 400], [5, 441], [4, 286], [3, 262], [2, 12288]];

pub fn add(cases: &mut Cases<'_>) {
    cases.add("rfft", Tolerance::SUM, FLOATS, &[(F32, Eager)], |t| {
        SIZES.map(|shape| call([random(t, &shape).view(Offset)], move |x| x[0].rfft(shape[1]))).into()
    });
    cases.add("irfft", Tolerance::SUM, FLOATS, &[(F32, Eager)], |t| {
        SIZES
            .map(|[rows, length]| call([random(t, &[rows, length / 2 + 1, 2])], move |x| x[0].irfft(length)))
            .into()
    });
    cases.add("power_spectrum, of frames in a window", Tolerance::SUM, FLOATS, &[(F32, Recorded)], |t| {
        let inputs = [random(t, &[8000]).between(-0.5, 0.5), weights(t, &[400])];
        vec![call(inputs, |x| x[0].unfold(0, 400, 160)?.mul(&x[1])?.power_spectrum(512))]
    });
}

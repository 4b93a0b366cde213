//! Pools, resizes and colours.

use super::{BYTES, Cases, FLOATS, LANES, options};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::call;
use crate::check::compare::Tolerance;
use crate::check::input::View::{ChannelsLast, Offset};
use crate::check::input::random;
use libtensor::DType::*;
use libtensor::{ColorSpace, Coordinates, Filter, Interpolation, Pool2dOptions, ResampleOptions};

const EXACT: Tolerance = Tolerance::EXACT;
/// A position is rounded before its pixels are blended, and a blend of integers may round either way.
const BLEND: Tolerance = Tolerance { levels: 1.0, ..Tolerance::of_largest(1e-5) };

pub fn add(cases: &mut Cases<'_>) {
    let image = |t, view| random(t, &[2, 12, 13, 17]).view(view);
    let window = options!(Pool2dOptions, stride: [2, 2], padding: [1, 1]);
    cases.add("max_pool2d", EXACT, LANES, &[(F32, Eager), (I8, Recorded)], |t| {
        vec![call([image(t, ChannelsLast)], move |x| x[0].max_pool2d([3, 3], &window))]
    });
    cases.add(
        "average_pool2d",
        Tolerance::SUM,
        &[FLOATS, BYTES].concat(),
        &[(F32, Eager), (U8, Eager)],
        |t| vec![call([image(t, Offset)], move |x| x[0].average_pool2d([3, 2], &window))],
    );
    cases.add("resize2d, nearest", EXACT, LANES, &[(F32, Recorded)], |t| {
        vec![call([image(t, ChannelsLast)], |x| x[0].resize2d([26, 40], Interpolation::Nearest))]
    });
    cases.add("resize2d, bilinear", BLEND, &[FLOATS, BYTES].concat(), &[(F32, Eager), (U8, Recorded)], |t| {
        vec![call([image(t, Offset)], |x| x[0].resize2d([9, 29], Interpolation::Bilinear))]
    });
    cases.add("resample2d", BLEND, &[FLOATS, BYTES].concat(), &[(F32, Eager)], |t| {
        let cubic = options!(ResampleOptions, filter: Filter::Cubic, antialias: true);
        let nearest =
            options!(ResampleOptions, filter: Filter::NearestHalfUp, coordinates: Coordinates::AlignCorners);
        [cubic, nearest]
            .map(|options| call([image(t, Offset)], move |x| x[0].resample2d([7, 23], &options)))
            .into()
    });
    cases.add("nv12_to_rgb", EXACT, &[U8], &[(U8, Eager)], |t| {
        let planes = [random(t, &[21, 35]).view(Offset), random(t, &[11, 18, 2])];
        vec![call(planes, |x| Ok(x[0].nv12_to_rgb(&x[1], ColorSpace::Bt709)?.into_dyn()))]
    });
    cases.add("nv21_to_rgb", EXACT, &[U8], &[(U8, Eager)], |t| {
        let planes = [random(t, &[20, 34]), random(t, &[10, 17, 2])];
        vec![call(planes, |x| Ok(x[0].nv21_to_rgb(&x[1], ColorSpace::Bt601Full)?.into_dyn()))]
    });
    cases.add("i420_to_rgb", EXACT, &[U8], &[(U8, Eager)], |t| {
        let planes = [random(t, &[21, 35]), random(t, &[11, 35]), random(t, &[11, 35]).view(Offset)];
        vec![call(planes, |x| Ok(x[0].i420_to_rgb(&x[1], &x[2], ColorSpace::Bt709Full)?.into_dyn()))]
    });
    cases.add("uyvy_to_rgb", EXACT, &[U8], &[(U8, Eager)], |t| {
        vec![call([random(t, &[21, 34, 2])], |x| Ok(x[0].uyvy_to_rgb(ColorSpace::Bt601)?.into_dyn()))]
    });
    cases.add("yuyv_to_rgb", EXACT, &[U8], &[(U8, Recorded)], |t| {
        vec![call([random(t, &[21, 34, 2])], |x| Ok(x[0].yuyv_to_rgb(ColorSpace::Bt601)?.into_dyn()))]
    });
}

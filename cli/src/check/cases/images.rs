//! Pools, resizes and colours.

use super::{BYTES, Cases, FLOATS, LANES, options};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::call;
use crate::check::compare::Tolerance;
use crate::check::input::View::{ChannelsLast, Offset};
use crate::check::input::random;
use libtensor::DType::*;
use libtensor::{
    ColorSpace, Coordinates, Filter, Interpolation, Pool2dOptions, ResampleOptions, RoiAlignOptions,
    SampleBorder, SampleFilter, SampleOptions,
};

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
    cases.add("warp", BLEND, &[FLOATS, BYTES].concat(), &[(F32, Eager), (U8, Recorded)], |t| {
        let photo = random(t, &[1, 3, 13, 17]).view(ChannelsLast);
        let turn = random(F32, &[2, 2, 3]).given([0.75, -0.5, 3.0, 0.5, 0.75, -2.25]);
        let tilt = random(F32, &[3, 3]).given([1.25, 0.25, -4.0, 0.0, 1.5, -3.0, 0.02, 0.01, 1.0]);
        let cubic = options!(SampleOptions, filter: SampleFilter::Cubic, border: SampleBorder::Reflect);
        vec![
            call([photo, turn], |x| x[0].warp(&x[1], [11, 19], &options!(SampleOptions, value: 1.0))),
            call([image(t, ChannelsLast), tilt], move |x| x[0].warp(&x[1], [11, 19], &cubic)),
        ]
    });
    cases.add("grid_sample", BLEND, FLOATS, &[(F32, Eager)], |t| {
        let grid = random(F32, &[2, 7, 9, 2]).between(-1.2, 1.2);
        vec![call([image(t, Offset), grid], |x| x[0].grid_sample(&x[1], &SampleOptions::default()))]
    });
    cases.add("roi_align", BLEND, FLOATS, &[(F32, Recorded)], |t| {
        let boxes = random(F32, &[2, 4]).given([1.5, 2.0, 12.25, 9.0, -3.0, 4.5, 6.0, 15.0]);
        vec![call([image(t, ChannelsLast), boxes], |x| {
            x[0].roi_align(&x[1], None, [3, 4], &RoiAlignOptions::default())
        })]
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

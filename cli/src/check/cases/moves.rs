//! Transfers, and the ops that make or move elements.

use super::{Cases, LANES, NUMBERS, UNBLOCKED};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::call;
use crate::check::compare::Tolerance;
use crate::check::input::View::{Offset, Packed, Stepped, Transposed};
use crate::check::input::{bytes_of, random};
use libtensor::DType::{self, *};
use libtensor::{Combine, Padding, Result, Tensor};

const EXACT: Tolerance = Tolerance::EXACT;

/// The host and the device take turns at parts of one tensor, through every way that the host has to reach it.
fn take_turns<'c>(inputs: &[Tensor<'c>]) -> Result<Tensor<'c>> {
    let [x, y] = [&inputs[0], &inputs[1]].map(|input| input.alias()?.typed::<f32>());
    let (x, y) = (x?, y?);
    let total = x.add(&y)?;
    total.at(3)?.write_bytes(&bytes_of(total.at(40)?.as_dyn())?)?;
    total.assign().add(&total, &x)?;
    total.at(7..9)?.map_mut(|mut rows| rows[[1, 5]] = rows[[0, 2]])?;
    total.assign().add(&total, &y)?;
    let (frame, mut memory) = (x.context().empty::<f32>(x.shape())?, x.collect::<Vec<_>>()?);
    frame.lend(&memory, || total.assign().add(&total, &frame))?;
    frame.lend_mut(&mut memory, || frame.assign().add(&total, &y))?;
    Ok(x.context().from_slice(x.shape(), &memory)?.into_dyn())
}

pub fn add(cases: &mut Cases<'_>) {
    cases.add("transfers", EXACT, &[], &[(F32, Eager)], |t| {
        [[41, 7], [300, 1024]].map(|shape| call([random(t, &shape), random(t, &shape)], take_turns)).into()
    });
    cases.add("copy", EXACT, UNBLOCKED, &[(F32, Eager), (U8, Eager)], |t| {
        let views = [(Packed, Packed), (Packed, Transposed), (Stepped, Offset), (Offset, Stepped)];
        let copy = |(to, from)| {
            let inputs = [random(t, &[2, 67, 131]).view(to), random(t, &[2, 67, 131]).view(from)];
            call(inputs, |x| x[0].assign().copy(&x[1]).and(x[0].alias()))
        };
        views.map(copy).into()
    });
    cases.add("fill", EXACT, UNBLOCKED, &[(I64, Eager)], |t| {
        [Offset, Stepped]
            .map(|view| call([random(t, &[5, 67]).view(view)], |x| x[0].fill(1).and(x[0].alias())))
            .into()
    });
    cases.add("zeros", EXACT, &[], &[(F32, Eager)], |t| {
        vec![call([random(t, &[5, 67])], |x| Ok(x[0].context().zeros::<f32>(x[0].shape())?.into_dyn()))]
    });
    cases.add("full", EXACT, &[], &[(F32, Eager)], |t| {
        vec![call([random(t, &[5, 67])], |x| Ok(x[0].context().full::<f32>(x[0].shape(), 0.1)?.into_dyn()))]
    });
    cases.add("arange", EXACT, NUMBERS, &[(I32, Eager)], |t| {
        vec![call([random(t, &[41]).view(Stepped)], |x| x[0].assign().arange(2, 3).and(x[0].alias()))]
    });
    cases.add("concatenate", EXACT, UNBLOCKED, &[(F32, Eager)], |t| {
        let inputs = [random(t, &[3, 5, 7]), random(t, &[3, 2, 7]).view(Offset)];
        vec![call(inputs, |x| x[0].context().concatenate(&[&x[0], &x[1], &x[0]], 1))]
    });
    cases.add("pad", EXACT, LANES, &[(F32, Eager)], |t| {
        let pad = |padding| {
            call([random(t, &[3, 9, 21]).view(Offset)], move |x| x[0].pad(&[0, 2, 1], &[1, 0, 5], padding))
        };
        [Padding::Constant(1.0), Padding::Edge, Padding::Reflect].map(pad).into()
    });
    // Some of the indices are out of range.
    let indices = |shape: &[usize], size: f64| random(I32, shape).between(-size - 2.0, size + 2.0);
    cases.add("gather", EXACT, LANES, &[(F32, Eager)], |t| {
        let gather = |axis| {
            call([random(t, &[23, 23]).view(Offset), indices(&[3, 11], 23.0)], move |x| {
                x[0].gather(&x[1], axis)
            })
        };
        [0, 1].map(gather).into()
    });
    const BLOCKS: &[DType] = &[Q8_0, Q4_0];
    cases.add("gather, of embeddings", EXACT, BLOCKS, &[(Q8_0, Recorded)], |t| {
        vec![call([random(t, &[50, 96]), indices(&[9], 50.0)], |x| x[0].gather(&x[1], 0))]
    });
    cases.add("gather_along", EXACT, LANES, &[(U16, Eager)], |t| {
        vec![call([random(t, &[9, 23]), indices(&[9, 37], 23.0).view(Stepped)], |x| {
            x[0].gather_along(&x[1], 1)
        })]
    });
    cases.add("scatter", EXACT, LANES, &[(F32, Eager)], |t| {
        let inputs = [
            random(t, &[23, 19]).view(Offset),
            random(I32, &[4]).given([7.0, -1.0, 40.0, 0.0]),
            random(t, &[4, 19]),
        ];
        vec![call(inputs, |x| x[0].scatter(&x[1], &x[2], 0).and(x[0].alias()))]
    });
    cases.add("scatter_along", EXACT, LANES, &[(I8, Eager)], |t| {
        let inputs =
            [random(t, &[9, 23]).view(Offset), random(I32, &[9, 17]).shuffled(), random(t, &[9, 17])];
        vec![call(inputs, |x| x[0].scatter_along(&x[1], &x[2], 1).and(x[0].alias()))]
    });
    cases.add("scatter_reduce", Tolerance::SUM, NUMBERS, &[(F32, Eager)], |t| {
        let combine = |how| {
            let inputs = [random(t, &[9, 7]).view(Offset), indices(&[9, 40], 7.0), random(t, &[9, 40])];
            call(inputs, move |x| x[0].scatter_reduce(&x[1], &x[2], 1, how).and(x[0].alias()))
        };
        [Combine::Add, Combine::Maximum].map(combine).into()
    });
}

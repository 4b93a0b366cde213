//! Which commands a backend may compute in f16.

use crate::fake::{Controls, Fake, Memory};
use crate::support::{assert_fails, counting, roomy};
use libtensor_core::engine::{Arg, Engine, TensorId};
use libtensor_core::ops::Conv2dOptions;
use libtensor_core::{DType, Result, Status};
use std::rc::Rc;

/// Ops on an f16 tensor of `[2, 2, 2, 2]`.
type Work = fn(&mut Engine<'_>, TensorId) -> Result<TensorId>;

/// The launches that may compute in f16: eagerly, and in a replay after the precision has changed again.
fn f16_launches(precision: DType, work: Work) -> [usize; 2] {
    roomy(|engine| {
        let controls = Rc::<Controls>::default();
        let device = engine.attach(Fake::controlled(Memory::Shared, &controls)).unwrap();
        let x = counting(engine, &[2; 4]);
        let x = engine.cast(None, x, DType::F16).unwrap();
        engine.use_device(device).unwrap();
        engine.set_precision(precision).unwrap();
        work(engine, x).unwrap();
        let eager = controls.f16_launches.take();
        engine.record_begin(false).unwrap();
        let y = work(engine, x).unwrap();
        engine.set_precision(if precision == DType::F16 { DType::F32 } else { DType::F16 }).unwrap();
        let step = engine.record_end(&[y]).unwrap();
        engine.replay(step).unwrap();
        [eager, controls.f16_launches.get()]
    })
}

#[test]
fn products_of_f16_keep_the_precision_that_they_were_issued_at() {
    let products: [Work; 3] = [
        |engine, x| {
            let product = engine.matmul(None, x, x)?;
            engine.cast(None, product, DType::F32)
        },
        |engine, x| {
            let bias = engine.full(DType::F16, &[2], Arg::Float(1.0))?;
            let sums = engine.conv2d(None, x, x, Some(bias), &Conv2dOptions::default())?;
            engine.relu(None, sums)
        },
        |engine, x| engine.attention(None, x, x, x, None, &Default::default()),
    ];
    for work in products {
        assert_eq!((f16_launches(DType::F16, work), f16_launches(DType::F32, work)), ([1, 1], [0, 0]));
    }
}

#[test]
fn a_product_of_f32_that_absorbs_its_casts_stays_f32() {
    let work: Work = |engine, x| {
        let (a, b) = (engine.cast(None, x, DType::F32)?, engine.cast(None, x, DType::F32)?);
        let product = engine.matmul(None, a, b)?;
        engine.cast(None, product, DType::F16)
    };
    assert_eq!(f16_launches(DType::F16, work), [0, 0]);
}

#[test]
fn other_precisions_are_refused() {
    roomy(|engine| assert_fails(engine.set_precision(DType::I8), Status::Argument, "f32 or f16, not i8"));
}

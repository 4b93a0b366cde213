//! Making, viewing, describing and reaching tensors.

use crate::{counting, on_each_device, refusal};
use libtensor::{
    ANY, Context, DType, Element, INFER, KEEP, Kind, Lifetime, Result, Status, Value, bf16, f16,
};
use std::collections::HashSet;

#[test]
fn tensors_are_made_loaded_and_cloned() {
    on_each_device(|cx| {
        let batch = cx.zeros::<i16>(&[3, 2])?;
        batch.at(1)?.write(&[-5, 6])?;
        let (alias, copy, transposed) = (batch.clone(), batch.copy()?, batch.transpose(0, 1)?);
        assert!(alias == batch && copy != batch && transposed != batch && copy.same_contents(&batch)?);
        #[allow(clippy::mutable_key_type, reason = "a tensor's hash does not depend on its context's state")]
        let distinct = HashSet::from([&batch, &alias, &copy, &transposed]);
        assert_eq!(distinct.len(), 3);
        batch.at((.., 0))?.fill(9)?;
        drop(batch);
        assert_eq!((alias.to_array()?, copy.to_array()?), ([9, 0, 9, 6, 9, 0], [0, 0, -5, 6, 0, 0]));
        assert!(!copy.same_contents(&alias)?);

        let raw = cx.from_bytes(DType::F16, &[2], b"\x00\x3c\x00\xc1")?;
        assert_eq!((raw.dtype().name(), refusal(raw.clone().typed::<u16>())), ("f16", Status::DType));
        let mut bytes = [0; 4];
        raw.flip(0)?.read_bytes(&mut bytes)?;
        raw.write_bytes(&bytes)?;
        assert_eq!(raw.typed::<f16>()?.to_array()?.map(f16::to_f32), [-2.5, 1.0]);
        assert_eq!(cx.full::<f32>(&[], 0.25)?.item()?, 0.25);
        Ok(())
    });
}

#[test]
fn views_pick_and_rearrange() {
    on_each_device(|cx| {
        let x = cx.arange::<i32>(24, 0, 1)?.reshape(&[2, INFER])?.reshape(&[KEEP, INFER, 4])?;
        assert_eq!(x.at((1, .., 1..3))?.to_array()?, [13, 14, 17, 18, 21, 22]);
        assert_eq!(x.at((..1, -1, -2..))?.shape(), [1, 2]);
        assert_eq!(x.at((0, 0))?.slice(0, -1, isize::MIN, -2)?.to_array()?, [3, 1]);
        assert_eq!(x.permute(&[2, 0, 1])?.flip(2)?.at(1)?.to_array()?, [9, 5, 1, 21, 17, 13]);
        let column = x.select(2, 0)?.at(0)?.unsqueeze(1)?;
        assert_eq!(column.broadcast(&[3, 2])?.copy()?.to_array()?, [0, 0, 4, 4, 8, 8]);
        assert_eq!(refusal(column.broadcast(&[3, 2])?.fill(0)), Status::Overlap);
        assert_eq!(column.squeeze(1)?.strides(), [4]);
        assert_eq!([x.at(2), x.at(usize::MAX), x.at((0, 0, 0, 0))].map(refusal), [Status::Argument; 3]);
        assert_eq!([x.reshape(&[5, INFER]), x.reshape(&[1; 7])].map(refusal), [Status::Shape; 2]);
        let corners = x.at((.., 0, ..2))?;
        assert!(corners.can_reshape(&[2, 1, 2])? && !corners.can_reshape(&[4])?);
        assert_eq!(corners.reshape_or_copy(&[INFER])?.to_array()?, [0, 1, 12, 13]);

        x.check_shapes(&[&[24], &[2, ANY, 4]])?;
        let message = x.check_shape(&[2, 3]).unwrap_err().to_string();
        assert_eq!(message, "check_shape: the shape is [2,3,4], not [2,3]");
        Ok(())
    });
}

#[test]
fn every_type_is_stored_viewed_and_cast() {
    fn check<T: Element + PartialEq + std::fmt::Debug>(cx: &Context, expected: [T; 2]) -> Result<()> {
        let cast = cx.from_slice(&[2], &[100.0f32, 0.0])?.cast::<T>()?;
        assert_eq!((cast.dtype(), cast.flip(0)?.to_array()?), (T::DTYPE, expected));
        assert_eq!(cx.from_slice(&[2], &expected)?.collect::<Vec<_>>()?, expected);
        Ok(())
    }
    on_each_device(|cx| {
        check(cx, [false, true])?;
        check(cx, [0u8, 100])?;
        check(cx, [0i8, 100])?;
        check(cx, [0u16, 100])?;
        check(cx, [0i16, 100])?;
        check(cx, [0u32, 100])?;
        check(cx, [0i32, 100])?;
        check(cx, [0u64, 100])?;
        check(cx, [0i64, 100])?;
        check(cx, [0.0, 100.0].map(f16::from_f32))?;
        check(cx, [0.0, 100.0].map(bf16::from_f32))?;
        check(cx, [0f32, 100.0])?;
        check(cx, [0f64, 100.0])?;
        let blocks = cx.full::<f32>(&[2, 32], 127)?.cast_dyn(DType::Q8_0)?;
        assert_eq!(
            (blocks.size_bytes(), blocks.capacity()?, blocks.get(&[1, 5])?),
            (68, 64, Value::Single(127.0))
        );
        Ok(())
    });
}

#[test]
fn kinds_are_enforced() {
    on_each_device(|cx| {
        let x = counting(cx, &[2])?;
        x.set_kind(Kind::Uniform)?;
        assert_eq!((x.kind()?, refusal(x.assign().neg(&x))), (Kind::Uniform, Status::ReadOnly));
        x.write(&[5.0, 1.0])?;
        let x = x.freeze()?;
        let writes = [
            x.write(&[0.0; 2]),
            x.map_mut(|_| ()),
            x.lend(&[0.0; 2], || Ok(())),
            x.set_kind(Kind::ReadWrite),
        ];
        assert_eq!(writes.map(refusal), [Status::ReadOnly; 4]);
        assert_eq!(x.neg()?.to_array()?, [-5.0, -1.0]);
        Ok(())
    });
}

#[test]
fn an_arena_holds_planned_views() {
    on_each_device(|cx| {
        let mut blocks = [Lifetime::new(24, 0, 1), Lifetime::new(12, 1, 2), Lifetime::new(20, 2, 3)];
        let arena = cx.arena(cx.plan_arena(&mut blocks, 8)?)?;
        assert_eq!((arena.len(), blocks.map(|block| block.offset_bytes)), (40, [0, 24, 0]));
        let (a, b) = (arena.view_at::<f32>(0, &[2, 3])?, arena.view_at::<i16>(24, &[2, 3])?);
        a.assign().copy(&counting(cx, &[2, 3])?)?;
        b.assign().cast(&a)?;

        let restrided = b.restride(&[2, 2], &[1, 4])?;
        assert_eq!(format!("{restrided:?}"), "Tensor(i16[2,2], strides [1,4], offset 24 bytes, strided)");
        let packed = restrided.to_host()?;
        assert_eq!(packed.map(|all| all.as_slice().map(<[i16]>::to_vec))?, Some(vec![0, 4, 1, 5]));
        assert!(arena.view(restrided.layout())?.typed()? == restrided);
        assert_eq!(
            [b.restride(&[2, 2], &[1, 7]), arena.view_at(25, &[1])].map(refusal),
            [Status::Argument; 2]
        );
        Ok(())
    });
}

#[test]
fn values_print_as_in_numpy() {
    on_each_device(|cx| {
        assert_eq!(cx.from_slice(&[2, 2], &[1, -20, 3, 4])?.to_string(), "[[  1, -20],\n [  3,   4]]");
        assert_eq!(
            counting(cx, &[1001])?.to_string(),
            "[   0.0,    1.0,    2.0, ...,  998.0,  999.0, 1000.0]"
        );
        assert!(cx.empty::<u8>(&[1])?.to_string().ends_with("never written>"));
        Ok(())
    });
}

#[test]
fn single_elements_are_reached_by_either_index() {
    on_each_device(|cx| {
        let x = counting(cx, &[2, 3])?;
        let transposed = x.transpose(0, 1)?;
        assert_eq!(
            (transposed.get(&[2, 0])?, transposed.get_flat(-3)?),
            (Value::Single(2.0), Value::Single(4.0))
        );
        transposed.set(&[-1, -1], 50.0)?;
        transposed.set_flat(0, 9.0)?;
        transposed.map_mut(|mut all| {
            all[1] *= 10.0;
            all[[1, 1]] += all[[0, 0]];
            assert!(all.as_mut_slice().is_none() && all.shape() == [3, 2]);
            assert_eq!([all.get(6), all.get([3, 0]), all.get([0]), all.get([0, 0, 0])], [None; 4]);
            assert!(all.iter().eq(&[9.0, 30.0, 1.0, 13.0, 2.0, 50.0]));
        })?;
        assert_eq!(x.neg()?.to_array()?, [-9.0, -1.0, -2.0, -30.0, -13.0, -50.0]);
        x.at(..0)?.map(|none| assert!(none.as_slice() == Some(&[]) && none.get(0).is_none()))
    });
}

#[test]
fn threads_work_on_disjoint_parts() {
    on_each_device(|cx| {
        let x = cx.empty::<i32>(&[2, 5])?;
        x.flip(1)?.map_overwrite(|all| {
            let parts = all.split(-1, 3)?;
            std::thread::scope(|threads| {
                for (start, mut part) in parts {
                    threads.spawn(move || part.iter_mut().for_each(|element| *element += 1 + start as i32));
                }
            });
            Result::<()>::Ok(())
        })??;
        assert_eq!(x.neg()?.to_array()?, [-5, -3, -3, -1, -1, -5, -3, -3, -1, -1]);
        x.map_mut(|all| assert_eq!(all.split(0, 99).map(Iterator::count), Ok(2)))
    });
}

#[test]
fn random_streams_are_the_same_on_every_device() {
    on_each_device(|cx| {
        let draw = |cx: &Context| -> Result<[Vec<f32>; 2]> {
            Ok([
                cx.uniform::<f32>(&[4096], 0.0..1.0, 7)?.collect()?,
                cx.normal::<f32>(&[4096], 3.0, 2.0, 7)?.collect()?,
            ])
        };
        let ([uniform, normal], on_host) = (draw(cx)?, draw(&libtensor::context()?)?);
        assert!(uniform == on_host[0] && normal.iter().zip(&on_host[1]).all(|(a, b)| (a - b).abs() < 1e-4));
        let mean = |values: &[f32]| values.iter().sum::<f32>() / 4096.0;
        assert!((mean(&uniform) - 0.5).abs() < 0.02 && (mean(&normal) - 3.0).abs() < 0.13);

        let rest = cx.empty::<f32>(&[96])?;
        rest.assign().uniform(0.0..1.0, 7, 4000)?;
        assert_eq!(rest.collect::<Vec<_>>()?, uniform[4000..]);
        Ok(())
    });
}

#[test]
fn the_callers_memory_is_wrapped_and_lent() {
    on_each_device(|cx| {
        static GAINS: [f32; 2] = [1.0, 10.0];
        let (gains, padded, sums) =
            (cx.wrap(&[2], &GAINS)?, cx.empty::<f32>(&[2, 3])?, cx.empty::<f32>(&[3])?);
        assert_eq!(refusal(gains.fill(0)), Status::ReadOnly);
        let (step, ()) =
            cx.record(|| sums.at(..2)?.assign().sum(&padded.at((.., ..2))?.mul(&gains)?, &[1], false))?;
        for scale in [1.0, 2.0] {
            let (frame, mut results) =
                ([1.0, 2.0, -1.0, 3.0, 4.0, -1.0].map(|value| value * scale), [-1.0; 3]);
            padded.lend(&frame, || {
                assert_eq!(refusal(padded.fill(0)), Status::ReadOnly);
                sums.lend_mut(&mut results, || step.replay())
            })?;
            assert_eq!(results, [21.0 * scale, 43.0 * scale, -1.0]);
        }
        assert_eq!(refusal(padded.lend(&[0.0; 5], || Ok(()))), Status::Shape);
        padded.fill(1)?;
        step.replay()?;
        assert_eq!(sums.at(..2)?.to_array()?, [11.0; 2]);
        Ok(())
    });
}

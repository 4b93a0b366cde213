//! Handles, scopes, and tensors as text.

use crate::support::{Random, assert_fails, counting, roomy};
use libtensor_core::engine::{DeviceId, Engine, TensorId};
use libtensor_core::{DType, Status};

#[test]
fn stale_foreign_and_invented_handles_are_refused() {
    roomy(|engine| {
        let stale = engine.empty(DType::U8, &[1]).unwrap();
        engine.release(stale).unwrap();
        let live = engine.empty(DType::U8, &[1]).unwrap();
        assert_fails(engine.layout(stale), Status::Handle, "stale");
        assert_fails(engine.layout(TensorId(0)), Status::Handle, "null");
        assert_fails(engine.use_device(DeviceId(live.0)), Status::Handle, "not a device handle");
        roomy(|other| {
            let foreign = other.empty(DType::U8, &[1]).unwrap();
            assert!(
                other.layout(stale).is_err()
                    && other.layout(live).is_err()
                    && engine.layout(foreign).is_err()
            );
        });
        (0..64).for_each(|bit| assert!(engine.layout(TensorId(live.0 ^ 1 << bit)).is_err()));
    });
}

#[test]
fn scopes_release_all_but_what_is_kept() {
    roomy(|engine| {
        let mut random = Random(1);
        let mut scopes: Vec<Vec<TensorId>> = vec![Vec::new()];
        for _ in 0..5000 {
            let depth = scopes.len() - 1;
            match random.below(8) {
                0 if depth < 4 => engine.scope_begin().map(|()| scopes.push(Vec::new())).unwrap(),
                1 if depth > 0 => {
                    let kept: Vec<_> =
                        scopes.pop().unwrap().into_iter().filter(|_| random.one_in(3)).collect();
                    let outer = scopes[0].first().copied();
                    engine.scope_end(&kept.iter().copied().chain(outer).collect::<Vec<_>>()).unwrap();
                    scopes[depth - 1].extend(kept);
                }
                2..=4 => scopes[depth].push(engine.empty(DType::U8, &[1]).unwrap()),
                _ => {
                    let scope = &mut scopes[random.below(depth + 1)];
                    if !scope.is_empty() {
                        engine.release(scope.swap_remove(random.below(scope.len()))).unwrap();
                    }
                }
            }
            assert_eq!(engine.counters().tensors, scopes.iter().flatten().count());
            assert!(scopes.iter().flatten().all(|&tensor| engine.layout(tensor).is_ok()));
        }
    });
}

fn shown(engine: &mut Engine<'_>, shape: &[usize]) -> String {
    let (x, mut text) = (counting(engine, shape), String::new());
    let x = engine.cast(None, x, DType::I32).unwrap();
    engine.print(x, &mut text).unwrap();
    text
}

/// The expected texts are NumPy's `array2string(arange(n).reshape(shape), separator=", ")`.
#[test]
fn values_print_as_numpy_shows_them() {
    roomy(|engine| {
        assert_eq!(shown(engine, &[]), "0");
        assert_eq!(shown(engine, &[0, 3]), "[]");
        assert_eq!(
            shown(engine, &[2, 2, 3]),
            "[[[ 0,  1,  2],\n  [ 3,  4,  5]],\n\n [[ 6,  7,  8],\n  [ 9, 10, 11]]]"
        );
        assert_eq!(shown(engine, &[1001]), "[   0,    1,    2, ...,  998,  999, 1000]");
        let tall = "[[   0,    1],\n [   2,    3],\n [   4,    5],\n ...,\n [ 996,  997],\n [ 998,  999],\n [1000, 1001]]";
        assert_eq!(shown(engine, &[501, 2]), tall);
    });
}

//! What moves, and when.

use crate::fake::{Controls, Fake, Memory};
use crate::support::{assert_fails, counting, floats, limits, read, roomy};
use libtensor_core::api::Context;
use libtensor_core::backend::FOREVER;
use libtensor_core::capacities::MAX_SLABS;
use libtensor_core::command::Access;
use libtensor_core::engine::{Arg, At, DeviceId, Engine, Kind, TensorId, Value};
use libtensor_core::{DType, Layout, Status};
use std::ptr::NonNull;
use std::rc::Rc;

fn on(memory: Memory, f: impl FnOnce(&mut Engine<'_>, DeviceId)) {
    roomy(|engine| {
        let device = engine.attach(Fake::new(memory)).unwrap();
        engine.use_device(device).unwrap();
        f(engine, device);
    });
}

fn on_each(f: impl Fn(&mut Engine<'_>, DeviceId)) {
    [Memory::Discrete, Memory::Shared, Memory::Cached].into_iter().for_each(|memory| on(memory, &f));
}

/// The uploads, their bytes, the downloads and their bytes that `f` causes.
fn moved<T>(engine: &mut Engine<'_>, f: impl FnOnce(&mut Engine<'_>) -> T) -> [u64; 4] {
    let before = engine.counters();
    f(engine);
    let now = engine.counters();
    [
        now.uploads - before.uploads,
        now.upload_bytes - before.upload_bytes,
        now.downloads - before.downloads,
        now.download_bytes - before.download_bytes,
    ]
}

fn select(engine: &mut Engine<'_>, x: TensorId, axis: isize, index: isize) -> TensorId {
    engine.view(x, |layout| layout.select(axis, index)).unwrap()
}

#[test]
fn a_strided_write_keeps_what_it_does_not_touch() {
    on_each(|engine, _| {
        let x = floats(engine, &[2, 3], &[1.0; 6]);
        let (column, row) = (select(engine, x, 1, 1), select(engine, x, 0, 1));
        engine.fill(column, Arg::Float(2.0)).unwrap();
        assert_eq!(read::<f32>(engine, row).unwrap(), [1.0, 2.0, 1.0]);
        engine.fill(x, Arg::Float(19.0)).unwrap();
        engine.write(column, bytemuck::cast_slice(&[17f32, 17.0])).unwrap();
        let y = engine.neg(None, x).unwrap();
        assert_eq!(read::<f32>(engine, y).unwrap(), [-19.0, -17.0, -19.0, -19.0, -17.0, -19.0]);
    });
}

#[test]
fn a_chain_makes_one_upload_for_each_input_and_one_download() {
    on(Memory::Discrete, |engine, _| {
        let (mut x, step) = (counting(engine, &[4]), floats(engine, &[4], &[1.0; 4]));
        let chain = moved(engine, |engine| {
            (0..10).for_each(|_| x = engine.add(None, x.into(), step.into()).unwrap());
            assert_eq!(read::<f32>(engine, x).unwrap(), [10.0, 11.0, 12.0, 13.0]);
        });
        assert_eq!(chain, [2, 32, 1, 16]);
        assert_eq!(moved(engine, |engine| read::<f32>(engine, x).unwrap()), [0; 4]);
        engine.write(step, &[0; 16]).unwrap();
        assert_eq!(moved(engine, |engine| engine.fill(step, Arg::Int(3)).unwrap()), [0; 4]);
    });
}

#[test]
fn changing_one_row_of_64_mib_uploads_that_row() {
    on(Memory::Discrete, |engine, device| {
        let x = engine.from_bytes(DType::F32, &[4096, 4096], &vec![0; 64 << 20]).unwrap();
        assert_eq!(moved(engine, |engine| engine.sync(x, device).unwrap()), [1, 64 << 20, 0, 0]);
        let row = select(engine, x, 0, 1000);
        engine.write(row, &[1; 16384]).unwrap();
        assert_eq!(moved(engine, |engine| engine.sync(x, device).unwrap()), [1, 16384, 0, 0]);
    });
}

#[test]
fn a_crop_moves_no_more_than_its_rows() {
    for (shape, rows, columns) in [([1080, 1920, 3], 0, 1), ([3, 1080, 1920], 1, 2)] {
        on(Memory::Discrete, |engine, device| {
            let frame = engine.from_bytes(DType::U8, &shape, &vec![9; 1080 * 1920 * 3]).unwrap();
            let crop = engine
                .view(frame, |layout| layout.slice(rows, 400, 624, 1)?.slice(columns, 800, 1024, 1))
                .unwrap();
            let [_, bytes, ..] = moved(engine, |engine| engine.sync(crop, device).unwrap());
            // Planes that are not fetched one by one come with all that lies between them.
            let most_rows = if rows == 1 && MAX_SLABS < 3 { 2 * 1080 + 224 } else { 3 * 224 };
            assert!((224 * 224 * 3..=most_rows * 1920).contains(&bytes), "{bytes}");
        });
    }
}

#[test]
fn shared_memory_is_never_copied() {
    on(Memory::Shared, |engine, _| {
        let counts = moved(engine, |engine| {
            let x = counting(engine, &[3]);
            let y = engine.neg(None, x).unwrap();
            assert_eq!(read::<f32>(engine, y).unwrap(), [0.0, -1.0, -2.0]);
        });
        assert_eq!(counts, [0; 4]);
    });
}

#[test]
fn bytes_go_from_device_to_device_and_the_host_keeps_them() {
    on(Memory::Discrete, |engine, first| {
        let x = engine.full(DType::F32, &[8], Arg::Int(5)).unwrap();
        let second = engine.attach(Fake::new(Memory::Discrete)).unwrap();
        assert_eq!(moved(engine, |engine| engine.sync(x, second).unwrap()), [1, 32, 1, 32]);
        let residency = engine.residency(x).unwrap();
        assert_eq!((residency.current, residency.last_writer), (0b111, Some(first)));
        assert_fails(engine.add_copy(x, second), Status::State, "already");
        engine.move_to(x, second).unwrap();
        assert_eq!(engine.residency(x).unwrap().present, 0b100);
        assert_eq!(read::<f32>(engine, x).unwrap(), [5.0; 8]);
    });
}

#[test]
fn a_read_back_does_not_block_until_it_is_waited_for() {
    on_each(|engine, _| {
        let x = engine.full(DType::F32, &[2], Arg::Int(4)).unwrap();
        let fence = engine.sync(x, engine.host()).unwrap();
        assert!(!engine.wait(fence, 0).unwrap() && engine.wait(fence, FOREVER).unwrap());
        assert_eq!(moved(engine, |engine| assert_eq!(read::<f32>(engine, x).unwrap(), [4.0; 2])), [0; 4]);
    });
}

#[test]
fn strict_mode_refuses_what_was_not_asked_for() {
    on(Memory::Discrete, |engine, device| {
        engine.set_strict(true);
        let x = counting(engine, &[2]);
        assert_fails(engine.neg(None, x), Status::Transfer, "8 bytes");
        engine.sync(x, device).unwrap();
        let y = engine.neg(None, x).unwrap();
        assert_fails(engine.map(y, Access::Read), Status::Transfer, "strict");
        assert_eq!(read::<f32>(engine, y).unwrap(), [0.0, -1.0]);
    });
}

#[test]
fn only_elements_that_were_never_written_are_an_error() {
    on_each(|engine, _| {
        let x = engine.empty(DType::F32, &[3, 2]).unwrap();
        assert_fails(
            read::<f32>(engine, x),
            Status::Unwritten,
            "bytes 0 to 24 of the tensor were never written",
        );
        for index in [0, 2] {
            let row = select(engine, x, 0, index);
            engine.fill(row, Arg::Int(index as i64)).unwrap();
        }
        assert_fails(engine.neg(None, x), Status::Unwritten, "bytes 8 to 16");
        let outer = engine.view(x, |layout| layout.slice(0, 0, 3, 2)).unwrap();
        assert_eq!(read::<f32>(engine, outer).unwrap(), [0.0, 0.0, 2.0, 2.0]);
    });
}

#[test]
fn a_mapped_storage_is_busy() {
    on_each(|engine, device| {
        let x = counting(engine, &[2, 2]);
        let (top, bottom) = (select(engine, x, 0, 0), select(engine, x, 0, 1));
        engine.map(top, Access::ReadWrite).unwrap();
        assert_fails(engine.neg(None, bottom), Status::Busy, "mapped");
        assert_fails(engine.sync(bottom, device), Status::Busy, "mapped");
        assert_fails(engine.map(x, Access::Read), Status::Busy, "mapped");
        engine.map(bottom, Access::Write).unwrap();
        engine.unmap(top).unwrap();
        engine.release(bottom).unwrap();
        assert_fails(engine.unmap(top), Status::State, "not mapped");
        engine.neg(None, top).unwrap();
    });
}

#[test]
fn overlapping_destinations_are_refused_and_interleaved_ones_work() {
    on_each(|engine, _| {
        let x = counting(engine, &[2, 2]);
        let transposed = engine.view(x, |layout| layout.transpose(0, 1)).unwrap();
        assert_fails(engine.add(Some(x), x.into(), transposed.into()), Status::Overlap, "overlaps");
        assert_fails(engine.matmul(Some(x), x, x), Status::Overlap, "overlaps");
        let (left, right) = (select(engine, x, 1, 0), select(engine, x, 1, 1));
        let wide = engine.view(left, |layout| layout.broadcast_to(&[2, 2])).unwrap();
        assert_fails(engine.fill(wide, Arg::Int(0)), Status::Overlap, "broadcast");
        engine.add(Some(left), left.into(), right.into()).unwrap();
        assert_eq!(read::<f32>(engine, x).unwrap(), [1.0, 1.0, 5.0, 3.0]);
    });
}

#[test]
fn results_land_in_wrapped_memory_and_refilling_gives_new_ones() {
    on_each(|engine, _| {
        let mut bytes = [1u8; 8];
        let memory = NonNull::from(&mut bytes[..]);
        // SAFETY: the array outlives the tensors, and is touched only where the engine allows.
        unsafe {
            let x = engine.wrap(memory, true, &Layout::contiguous(DType::U8, &[8]).unwrap(), None).unwrap();
            let odd = engine.view(x, |layout| layout.slice(0, 3, 6, 1)).unwrap();
            for refill in [10, 20] {
                engine.add(Some(odd), odd.into(), Arg::Int(1)).unwrap();
                engine.get(x, At::Flat(0)).unwrap();
                memory.cast::<u8>().write_bytes(refill, 8);
                engine.rebind(x, memory).unwrap();
            }
            engine.add(Some(odd), odd.into(), Arg::Int(1)).unwrap();
            [odd, x].into_iter().for_each(|tensor| engine.release(tensor).unwrap());
        }
        assert_eq!(bytes, [20, 20, 20, 21, 21, 21, 20, 20]);
    });
}

#[test]
fn kinds_are_enforced() {
    on_each(|engine, _| {
        let x = counting(engine, &[2]);
        engine.set_kind(x, Kind::Uniform).unwrap();
        assert_fails(engine.fill(x, Arg::Int(0)), Status::ReadOnly, "uniform");
        engine.set(x, At::Index(&[-1]), 8.5).unwrap();
        engine.freeze(x).unwrap();
        assert_fails(engine.set(x, At::Flat(0), 0.0), Status::ReadOnly, "constant");
        assert_fails(engine.set_kind(x, Kind::ReadWrite), Status::ReadOnly, "stays");
        assert_eq!(engine.get(x, At::Flat(1)).unwrap(), Value::Single(8.5));
    });
}

#[test]
fn a_storage_damaged_by_a_failure_takes_the_next_frame() {
    roomy(|engine| {
        let controls = Rc::new(Controls::default());
        let device = engine.attach(Fake::controlled(Memory::Discrete, &controls)).unwrap();
        engine.use_device(device).unwrap();
        let (mut first, mut second) = ([1u8; 4], [2u8; 4]);
        let layout = Layout::contiguous(DType::U8, &[4]).unwrap();
        // SAFETY: the arrays outlive the tensor, and only the engine touches them meanwhile.
        unsafe {
            let x = engine.wrap(NonNull::from(&mut first[..]), true, &layout, None).unwrap();
            engine.fill(x, Arg::Int(5)).unwrap();
            controls.midway.set(true);
            controls.fail_in.set(2);
            assert_fails(engine.fill(x, Arg::Int(6)), Status::Device, "failed");
            assert_fails(read::<u8>(engine, x), Status::Unwritten, "lost in a failure");
            engine.rebind(x, NonNull::from(&mut second[..])).unwrap();
            assert_eq!(read::<u8>(engine, x).unwrap(), [2; 4]);
            engine.release(x).unwrap();
        }
    });
}

#[test]
fn a_safe_map_to_overwrite_shows_nothing_that_a_driver_left_in_it() {
    let limits = limits();
    let (mut tables, mut pool) =
        (Box::new_uninit_slice(limits.table_bytes()), Box::new_uninit_slice(1 << 20));
    Context::scoped(&mut tables, &mut pool, &limits, |cx| {
        let use_fake = |engine: &mut Engine<'_>| {
            let device = engine.attach(Fake::new(Memory::Shared))?;
            engine.use_device(device)
        };
        // SAFETY: the context stays on this thread.
        unsafe { cx.with_engine(&"attach", use_fake) }?;
        let written = cx.from_slice(&[64], &[7u8; 64])?;
        written.sync(cx.current_device()?)?.wait()?;
        for (x, expected) in [(cx.empty::<u8>(&[64])?, 0), (written, 7)] {
            x.map_overwrite(|all| assert!(all.iter().all(|&byte| byte == expected)))?;
        }
        Ok(())
    })
    .unwrap();
}

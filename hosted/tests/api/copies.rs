//! A storage's copies: steering them, and how many bytes move.

use crate::{copying, counting, on_each_device, refusal};
use libtensor::{Device, Result, Status, Tensor};
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake};
use std::time::Duration;

fn add_one_on(device: Device<'_>, x: &Tensor<'_, f32>) -> Result<()> {
    let (cx, previous) = (x.context(), x.context().current_device()?);
    cx.use_device(device)?;
    x.assign().add(x, 1)?;
    cx.use_device(previous)
}

#[test]
fn copies_are_added_synced_and_removed_without_loss() {
    on_each_device(|cx| {
        let devices @ [host, far, farther] = [cx.host()?, copying(cx)?, copying(cx)?];
        let x = cx.empty_on::<f32>(far, &[3])?;
        let present = || devices.map(|device| x.has_copy(device).unwrap());
        let current = || devices.map(|device| x.is_current(device).unwrap());
        assert_eq!((present(), current(), x.last_writer()?), ([false, true, false], [false; 3], None));
        assert_eq!(refusal(x.add_copy(far)), Status::State);
        x.add_copy(farther)?;
        x.write(&[1.0, 2.0, 3.0])?;
        x.sync(far)?.wait()?;
        assert_eq!((current(), x.last_writer()?), ([true, true, false], Some(host)));

        add_one_on(far, &x)?;
        add_one_on(farther, &x)?;
        assert_eq!((current(), x.last_writer()?), ([false, false, true], Some(farther)));
        x.remove_copy(farther)?;
        assert_eq!(present(), [true, true, false]);
        x.move_to(farther)?;
        assert_eq!(present(), [false, false, true]);
        assert_eq!(x.to_array()?, [3.0, 4.0, 5.0]);
        assert_eq!(cx.devices()?.last(), Some(farther));
        assert_eq!((host.number()?, farther.number()?), (0, far.number()? + 1));
        Ok(())
    });
}

#[test]
fn a_resize_keeps_memory_or_leaves_it_to_the_views() {
    on_each_device(|cx| {
        let mut x = counting(cx, &[2, 3])?;
        let key = x.key()?;
        x.resize_storage(&[4])?;
        assert_eq!((x.key()?, x.capacity()?, x.len(), x.size_bytes()), (key, 6, 4, 16));
        assert_eq!(refusal(x.to_array::<4>()), Status::Unwritten);
        x.fill(7)?;
        let view = x.reshape(&[2, 2])?;
        x.resize_storage(&[100])?;
        assert!(view.key()? == key && x.key()? != key && x.shape() == [100]);
        assert_eq!(view.to_array()?, [7.0; 4]);
        Ok(())
    });
}

#[test]
fn raw_handles_keep_coherence() {
    on_each_device(|cx| {
        let (x, far) = (counting(cx, &[4])?, copying(cx)?);
        let tail = x.at(2..)?;
        let native = tail.native(far)?;
        assert!(!native.buffer.is_null() && native.offset_bytes == 8 && tail.is_current(far)?);
        let native = tail.native_mut(cx.host()?)?;
        // SAFETY: on the host the buffer is the address of the storage, and this is the view's first element.
        unsafe { *native.buffer.byte_add(native.offset_bytes).cast::<f32>() *= 10.0 };
        add_one_on(far, &x)?;
        assert_eq!(x.to_array()?, [1.0, 2.0, 21.0, 4.0]);
        assert_eq!([refusal(x.read(&mut [0.0; 5])), refusal(x.write(&[0.0; 3]))], [Status::Shape; 2]);
        Ok(())
    });
}

#[test]
fn dropped_buffers_are_recycled() {
    on_each_device(|cx| {
        let far = copying(cx)?;
        drop(cx.empty_on::<u8>(far, &[1 << 20])?);
        let before = cx.counters()?.allocations;
        (0..20).try_for_each(|_| cx.empty_on::<u8>(far, &[1 << 20]).map(drop))?;
        assert!(before > 0 && cx.counters()?.allocations == before);
        Ok(())
    });
}

/// The least runtime there is: it sleeps until the future wakes it.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Arc::new(Unpark(std::thread::current())).into());
    loop {
        match future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn reading_back_need_not_block() {
    on_each_device(|cx| {
        let (x, far) = (counting(cx, &[1 << 20])?, copying(cx)?);
        let mut values = vec![0.0; x.len()];
        (0..10).try_for_each(|_| add_one_on(far, &x))?;
        block_on(x.read_async(&mut values))?;
        assert!(values.iter().zip(10..).all(|(&value, expected)| value == expected as f32));

        add_one_on(far, &x)?;
        let fence = x.sync(cx.host()?)?;
        while !fence.wait_for(Duration::from_micros(10))? {}
        let downloads = cx.counters()?.downloads;
        assert!(fence.is_reached()? && x.at(0)?.item()? == 11.0);
        assert_eq!(cx.counters()?.downloads, downloads);
        Ok(())
    });
}

#[test]
fn only_the_bytes_that_a_device_lacks_move() {
    on_each_device(|cx| {
        let (x, far) = (cx.zeros::<f32>(&[4096, 4096])?, copying(cx)?);
        let uploaded = || cx.counters().unwrap().upload_bytes;
        x.sync(far)?;
        let before = uploaded();
        x.at(1234)?.write(&[5.0; 4096])?;
        x.sync(far)?;
        assert_eq!(uploaded() - before, 4096 * 4);

        let (frame, before) = (cx.from_slice(&[1080, 1920, 3], &vec![1u8; 1080 * 1920 * 3])?, uploaded());
        cx.use_device(far)?;
        assert_eq!(frame.at((400..624, 800..1024))?.sum(&[], false)?.item()?, 224 * 224 * 3);
        assert!((224 * 224 * 3..=224 * 1920 * 3).contains(&(uploaded() - before)));
        Ok(())
    });
}

#[test]
fn shared_memory_is_not_copied_even_when_lent() -> Result<()> {
    #[repr(align(4096))]
    struct Page([f32; 1024]);
    let cx = libtensor::context()?;
    let device = libtensor::opencl::open(&cx, &Default::default())?;
    let copies = u64::from(!libtensor::opencl::properties(device)?.unified_memory);
    cx.use_device(device)?;
    let x = cx.empty::<f32>(&[1024])?;
    let (step, total) = cx.record(|| x.sum(&[], false))?;
    for value in [1.0, 2.0] {
        x.lend(&Page([value; _]).0, || step.replay())?;
        assert_eq!(total.item()?, value * 1024.0);
    }
    let moved = cx.counters()?;
    assert_eq!((moved.uploads, moved.downloads), (2 * copies, 2 * copies));
    Ok(())
}

#[test]
fn strict_mode_refuses_implicit_transfers() {
    on_each_device(|cx| {
        let (x, far) = (cx.from_slice(&[2], &[1.0f32, 2.0])?, copying(cx)?);
        cx.set_strict(true)?;
        cx.use_device(far)?;
        assert_eq!(refusal(x.neg()), Status::Transfer);
        x.sync(far)?;
        assert_eq!(x.neg()?.to_array()?, [-1.0, -2.0]);
        Ok(())
    });
}

#[test]
fn tensors_move_between_contexts() {
    on_each_device(|cx| {
        let (other, x) = (libtensor::context()?, counting(cx, &[2, 2])?.transpose(0, 1)?);
        let there = other.import(&x)?.neg()?;
        assert!(std::ptr::eq(there.context(), &other));
        assert_eq!(refusal(x.add(&there)), Status::Handle);
        assert_eq!(cx.import(&there)?.add(&cx.import(&x)?)?.to_array()?, [0.0; 4]);
        assert_eq!(there.to_array()?, [0.0, -2.0, -1.0, -3.0]);
        Ok(())
    });
}

//! What safe code could try in order to reach memory that it should not.

use crate::{copying, counting, on_each_device, refusal};
use libtensor::{Clock, Context, DType, Limits, Result, Status, Tensor};
use std::fmt::{self, Write};
use std::mem::{MaybeUninit, forget};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn a_call_inside_a_call_is_busy() {
    struct Meddler<'a>(&'a Context, Vec<Status>);
    impl Write for Meddler<'_> {
        fn write_str(&mut self, _: &str) -> fmt::Result {
            self.1.push(refusal(self.0.zeros::<u8>(&[1])));
            Ok(())
        }
    }
    on_each_device(|cx| {
        let mut meddler = Meddler(cx, Vec::new());
        write!(meddler, "{}", counting(cx, &[1])?).unwrap();
        meddler.1.dedup();
        assert_eq!(meddler.1, [Status::Busy]);
        Ok(())
    });
}

#[test]
fn nothing_changes_or_frees_mapped_elements() {
    on_each_device(|cx| {
        let (x, host) = (counting(cx, &[4])?, cx.host()?);
        let (step, ()) = cx.record(|| x.fill(9))?;
        let mut alias = x.clone();
        x.map(|all| {
            let attempts = [
                alias.write(&[0.0; 4]),
                alias.set_flat(0, 1.0),
                alias.map_mut(|_| ()),
                alias.fill(1),
                alias.lend(&[0.0; 4], || Ok(())),
                alias.remove_copy(host),
                alias.resize_storage(&[1]),
                step.replay(),
            ];
            assert_eq!(attempts.map(refusal), [Status::Busy; 8]);
            assert_eq!(alias.map(|again| again[3]), Ok(all[3]));
        })?;
        x.map_mut(|_| {
            assert_eq!([alias.map(|_| ()), alias.read(&mut [0.0; 4])].map(refusal), [Status::Busy; 2])
        })
    });
}

#[test]
fn any_stored_byte_is_a_valid_bool() {
    on_each_device(|cx| {
        let flags = cx.from_bytes(DType::Bool, &[3], &[0, 2, 255])?.typed::<bool>()?;
        assert_eq!(flags.to_array()?.map(u8::from), [0, 1, 1]);
        assert!(flags.collect::<Vec<_>>()?.into_iter().map(u8::from).eq([0, 1, 1]));
        Ok(())
    });
}

#[test]
fn a_map_to_overwrite_shows_nothing_that_the_memory_held() {
    on_each_device(|cx| {
        drop(cx.from_slice(&[64], &[7u8; 64])?);
        let x = cx.empty::<u8>(&[8, 8])?;
        x.flip(0)?.transpose(0, 1)?.map_overwrite(|all| assert!(all.iter().all(|&byte| byte == 0)))?;
        assert_eq!(x.to_array()?, [0; 64]);
        Ok(())
    });
}

#[test]
fn a_replay_reads_no_temporary_that_is_written_in_part() -> Result<()> {
    let cx = libtensor::context()?;
    let in_place = |x: &Tensor<'_, f32>| x.at(..4)?.fill(1).and_then(|()| x.assign().add(x, 0));
    let overlapping = |x: &Tensor<'_, f32>| {
        [(0, 8, 2), (1, 4, 2), (4, 6, 1)]
            .iter()
            .try_for_each(|&(start, stop, step)| x.slice(0, start, stop, step)?.fill(1))
    };
    for write in [&in_place as &dyn Fn(&Tensor<'_, f32>) -> Result<()>, &overlapping] {
        drop(cx.full::<f32>(&[1 << 20], 7)?);
        let recorded =
            cx.record(|| cx.empty(&[8, 4096]).and_then(|x| write(&x).and_then(|()| x.cumsum(1)?.add(&x))));
        let sums =
            recorded.and_then(|(step, sums)| step.replay().and_then(|()| sums.at((.., -1))?.to_array::<8>()));
        // A gap that a strided write spans may read as zero.
        let last = sums.map(|sums| sums[7]).map_err(|error| error.status());
        assert!(last == Ok(0.0) || last == Err(Status::Unwritten), "{sums:?}");
    }
    Ok(())
}

#[test]
fn a_loan_ends_with_its_closure_whatever_escapes() -> Result<()> {
    let cx = libtensor::context()?;
    for device in [cx.host()?, copying(&cx)?, libtensor::opencl::open(&cx, &Default::default())?] {
        cx.use_device(device)?;
        let (x, memory) = (cx.empty::<f32>(&[1024])?, vec![1.0; 1024]);
        let (view, (step, total)) = x.lend(&memory, || {
            assert_eq!(refusal(x.lend(&memory, || Ok(()))), Status::State);
            forget(x.clone());
            Ok((x.at(1..)?, cx.record(|| x.sum(&[], false))?))
        })?;
        x.lend(&memory, || step.replay())?;
        drop(memory);
        assert_eq!([refusal(view.map(|_| ())), refusal(step.replay())], [Status::Unwritten; 2]);
        assert_eq!(total.item()?, 1024.0);
    }
    Ok(())
}

#[test]
fn lent_bytes_are_aligned_for_every_view_of_their_storage() -> Result<()> {
    #[repr(align(8))]
    struct Aligned([u8; 24]);
    let (cx, memory) = (libtensor::context()?, Aligned([0; _]));
    let (made, mut resized) = (cx.empty::<f32>(&[2])?, cx.empty::<f32>(&[1])?);
    resized.resize_storage(&[2])?;
    let viewed = cx.arena(8)?.view_at::<f32>(0, &[2])?;
    for floats in [made, resized, viewed] {
        let bytes = floats.view_at::<u8>(0, &[8])?;
        assert_eq!(refusal(bytes.lend(&memory.0[1..9], || floats.map(|_| ()))), Status::Argument);
        assert_eq!(refusal(bytes.lend(&memory.0[4..12], || bytes.view_at::<u64>(0, &[1]))), Status::Argument);
        assert_eq!(bytes.lend(&memory.0[4..12], || floats.map(|all| all[1]))?, 0.0);
    }
    Ok(())
}

/// Unwinding from either would leave a transfer in flight that nothing waits for.
#[test]
fn a_panic_in_a_trace_callback_or_a_clock_aborts() -> Result<()> {
    static ARMED: AtomicBool = AtomicBool::new(false);
    fn now_ns() -> u64 {
        assert!(!ARMED.load(Ordering::Relaxed), "inside a call");
        0
    }
    let Ok(culprit) = std::env::var("PANIC_IN") else {
        for culprit in ["trace", "clock"] {
            let mut child = Command::new("sh");
            child.args(["-c", r#"ulimit -c 0; exec "$0" --nocapture a_panic_in_a_trace"#]);
            let ended =
                child.arg(std::env::current_exe().unwrap()).env("PANIC_IN", culprit).output().unwrap();
            assert!(String::from_utf8_lossy(&ended.stderr).contains("inside a call"));
            assert_eq!(ended.status.signal(), Some(libc::SIGABRT));
        }
        return Ok(());
    };
    let cx = libtensor::context()?;
    let work = || {
        ARMED.store(true, Ordering::Relaxed);
        cx.zeros::<u8>(&[1]).map(drop)
    };
    match &*culprit {
        "trace" => cx.set_trace(|_| _ = now_ns()).and_then(|()| work()),
        _ => cx.profile(1, Clock::new(now_ns), work, |_| ()),
    }
}

#[test]
fn a_panic_ends_maps_loans_and_recordings() {
    on_each_device(|cx| {
        let x = counting(cx, &[2])?;
        let panics = |f: &dyn Fn() -> Result<()>| assert!(catch_unwind(AssertUnwindSafe(f)).is_err());
        panics(&|| x.map_mut(|mut all| all[2] = 0.0));
        panics(&|| cx.record(|| x.neg().map(|_| panic!("in a recording"))).map(drop));
        assert_eq!(x.neg()?.to_array()?, [0.0, -1.0]);
        panics(&|| x.lend(&[5.0; 2], || panic!("in a loan")));
        assert_eq!(refusal(x.neg()), Status::Unwritten);
        Ok(())
    });
}

#[test]
fn a_scoped_context_outlasts_leaks_and_a_full_table() -> Result<()> {
    let limits = Limits::new(3, 3, 1);
    let mut tables = vec![MaybeUninit::uninit(); limits.table_bytes()];
    let mut pool = vec![MaybeUninit::uninit(); 1 << 16];
    assert_eq!(refusal(Context::scoped(&mut tables[1..], &mut pool, &limits, |_| Ok(()))), Status::Limit);
    Context::scoped(&mut tables, &mut pool, &limits, |cx| {
        let x = cx.from_slice(&[2], &[1.0f32, 2.0])?;
        cx.use_device(copying(cx)?)?;
        forget((x.neg()?, x.clone()));
        assert_eq!((refusal(x.alias()), refusal(x.clone().to_array::<2>())), (Status::Limit, Status::Handle));
        Ok(())
    })
}

#[test]
fn a_context_moves_to_another_thread() -> Result<()> {
    let cx = libtensor::context()?;
    cx.use_device(copying(&cx)?)?;
    let last = std::thread::spawn(move || counting(&cx, &[3])?.at(-1)?.item());
    assert_eq!(last.join().unwrap()?, 2.0);
    Ok(())
}

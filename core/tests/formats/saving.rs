//! Writing both formats.

use crate::assert_fails;
use crate::oracle::{saved, with_engine};
use libtensor_core::engine::TensorId;
use libtensor_core::formats::{Contents, Format, Named};
use libtensor_core::{DType, Status, error};
use safetensors::SafeTensors;

#[test]
fn every_tensor_is_aligned_whatever_the_order() {
    with_engine(&[], |engine, _| {
        let types = [DType::U8, DType::F64, DType::BF16, DType::Bool, DType::F32, DType::I16, DType::I64];
        let data = |dtype: DType| vec![dtype as u8; 3 * dtype.size_bytes()];
        let tensors =
            types.map(|dtype| (dtype.name(), engine.from_bytes(dtype, &[3], &data(dtype)).unwrap()));
        let file = saved(engine, Format::Safetensors, &tensors, &[("a", "\"\\\x01"), ("b", "")]).unwrap();
        let theirs = SafeTensors::deserialize(&file).unwrap();
        for dtype in types {
            let view = theirs.tensor(dtype.name()).unwrap();
            assert_eq!(view.data(), data(dtype));
            assert_eq!((view.data().as_ptr().addr() - file.as_ptr().addr()) % dtype.size_bytes(), 0);
        }
        assert_eq!(
            SafeTensors::read_metadata(&file).unwrap().1.metadata().as_ref().unwrap()["a"],
            "\"\\\x01"
        );
        assert!(
            SafeTensors::deserialize(&saved(engine, Format::Safetensors, &[], &[]).unwrap())
                .unwrap()
                .is_empty()
        );
    });
}

#[test]
fn what_a_format_cannot_hold_is_refused_before_the_first_byte() {
    with_engine(&[], |engine, _| {
        let x = engine.from_bytes(DType::BF16, &[1], &[0; 2]).unwrap();
        let blocks = engine.from_bytes(DType::Q8_0, &[32], &[0; 34]).unwrap();
        let mut refused = |format, tensors: &[_], metadata: &[_], status, words| {
            assert_fails(saved(engine, format, tensors, metadata), status, words);
        };
        refused(
            Format::Safetensors,
            &[("a", x), ("b", x), ("a", x)],
            &[],
            Status::Format,
            "\"a\" comes twice",
        );
        refused(Format::Safetensors, &[], &[("k", "1"), ("k", "2")], Status::Format, "\"k\" comes twice");
        refused(Format::Safetensors, &[("__metadata__", x)], &[], Status::Argument, "reserved");
        refused(Format::Safetensors, &[("a", x), ("q", blocks)], &[], Status::DType, "no q8_0");
        refused(Format::Safetensors, &[("a", x), ("b", TensorId(0))], &[], Status::Handle, "null");
        refused(Format::Npy, &[("a", x)], &[], Status::DType, "no bf16");
        refused(Format::Npy, &[("a", x), ("b", x)], &[], Status::Argument, "one tensor, not 2");
        refused(Format::Npy, &[("a", x)], &[("k", "v")], Status::Argument, "no metadata");
    });
}

#[test]
fn a_short_buffer_is_left_alone_and_a_failing_sink_ends_the_save() {
    with_engine(&[], |engine, _| {
        let x = engine.from_bytes(DType::U8, &[3], &[1, 2, 3]).unwrap();
        for format in [Format::Safetensors, Format::Npy] {
            let whole = saved(engine, format, &[("x", x)], &[]).unwrap();
            let metadata = Named { len: 0, get: &|_| unreachable!() };
            let contents = Contents { format, tensors: Named { len: 1, get: &|_| Ok(("x", x)) }, metadata };
            let mut buffer = vec![0; whole.len()];
            assert_fails(engine.save_into(&contents, &mut buffer[1..]), Status::Limit, "the buffer has");
            assert!(buffer.iter().all(|&byte| byte == 0));
            assert_eq!((engine.save_into(&contents, &mut buffer), &buffer), (Ok(whole.len()), &whole));
            let mut calls = 0;
            let result = engine.save(&contents, &mut |_| {
                calls += 1;
                Err(error!(Io, "full"))
            });
            assert_fails(result, Status::Io, "full");
            assert_eq!(calls, 1);
        }
    });
}

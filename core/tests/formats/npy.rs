//! Reading .npy headers that NumPy accepts but no longer writes, and damaged ones.

use crate::assert_fails;
use crate::oracle::{bytes_of, with_engine};
use libtensor_core::{DType, Result, Status};

const PLAIN: &str = "{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }";
const DATA: [u8; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

fn file_of(header: &str) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &DATA].concat()
}

fn load(bytes: &[u8]) -> Result<(DType, Vec<usize>, Vec<u8>)> {
    with_engine(bytes, |engine, bytes| {
        let file = engine.open_file(bytes)?;
        let tensor = engine.load_named(file, "", None)?;
        let layout = *engine.layout(tensor)?;
        Ok((layout.dtype, layout.shape().to_vec(), bytes_of(engine, tensor)))
    })
}

#[test]
fn column_major_and_big_endian_data_is_right_at_any_alignment() {
    for padding in ["", " "] {
        let read =
            |descr, order| load(&file_of(&(PLAIN.replace("<u2", descr).replace("False", order) + padding)));
        assert_eq!(read("<u2", "False"), Ok((DType::U16, vec![2, 3], DATA.to_vec())));
        assert_eq!(read(">u2", "False").unwrap().2, [1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10]);
        assert_eq!(read("<u2", "True").unwrap().2, [0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11]);
        assert_eq!(read(">u2", "True").unwrap().2, [1, 0, 5, 4, 9, 8, 3, 2, 7, 6, 11, 10]);
    }
}

#[test]
fn each_fault_of_a_header_is_named() {
    for (from, to, status, words) in [
        ("(2, 3)", "(2, 4)", Status::Format, "cut off"),
        ("(2, 3)", "(-2, 3)", Status::Format, "expected a size"),
        ("(2, 3)", "(4294967296, 4294967296)", Status::Format, "overflows"),
        ("(2, 3)", "(0, 99999999999999999999)", Status::Format, "overflows"),
        ("(2, 3)", "(2147483654,)", Status::Format, if usize::BITS == 32 { "overflows" } else { "cut off" }),
        ("(2, 3)", "(1,1,1,1,1,1,1)", Status::Shape, "rank 7"),
        ("'shape': (2, 3), ", "", Status::Format, "descr, fortran_order and shape"),
        ("False", "0", Status::Format, "True or False"),
        ("descr", "dtype", Status::Format, "unknown key"),
        ("<u2", "<V2", Status::DType, "bfloat16"),
        ("<u2", "<f16", Status::DType, "'<f16'"),
        ("}", "}x", Status::Format, "its end"),
    ] {
        assert_fails(load(&file_of(&PLAIN.replace(from, to))), status, words);
    }
    assert_fails(load(b"\x93NUMPY\x04\x00\x00\x00"), Status::Format, "version 4.0");
    assert_fails(load(b"\x93NUMPY\x02\x00\xff\xff\xff\xff"), Status::Limit, "the limit is 100000000");
    let whole = file_of(PLAIN);
    (1..whole.len()).for_each(|len| assert_fails(load(&whole[..len]), Status::Format, "cut off"));
}

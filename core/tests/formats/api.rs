//! Files through the safe API.

use crate::assert_fails;
use libtensor_core::api::{Context, Dyn, Format, Limits};
use libtensor_core::{DType, Status};

#[test]
fn a_file_is_saved_listed_and_loaded_and_its_tensors_outlive_it() {
    let limits = Limits::new(8, 8, 0);
    let (mut tables, mut pool) =
        (Box::new_uninit_slice(limits.table_bytes()), Box::new_uninit_slice(1 << 16));
    Context::scoped(&mut tables, &mut pool, &limits, |cx| {
        let (x, flags) =
            (cx.from_slice(&[2, 2], &[1i16, 2, 3, 4])?.transpose(0, 1)?, cx.from_slice(&[1], &[true])?);
        let (tensors, buffer) = ([("x\n", x.as_dyn()), ("flags", flags.as_dyn())], vec![0; 256].leak());
        let size = cx.save_bytes(Format::Safetensors, &tensors, &[("k", "v")], buffer)?;
        assert_eq!(cx.file_size_bytes(Format::Safetensors, &tensors, &[("k", "v")])?, size);
        assert_fails(cx.save_with(Format::Safetensors, &tensors, &[], |_| false), Status::Io, "refused");
        let file = cx.open_safetensors(&buffer[..size])?;
        let entry = file.directory().entry(0)?;
        assert!(entry.name == "x\n" && entry.dtype == Some(DType::I16) && *entry.shape == [2, 2]);
        assert_eq!(file.directory().metadata("k")?, "v");
        assert_fails(file.load::<f32>("x\n"), Status::DType, r#"expected f32 but found i16 for "x\u000a""#);
        assert_eq!(file.load_row::<Dyn>(1)?.dtype(), DType::Bool);
        let loaded = file.load_shaped::<i16>("x\n", &[2, 2])?;
        drop(file);

        let mut npy = Vec::new();
        cx.save_with(Format::Npy, &[("", &loaded)], &[], |piece| {
            npy.extend(piece);
            true
        })?;
        assert_eq!(cx.open_bytes(npy.leak())?.load::<i16>("")?.to_array()?, [1, 3, 2, 4]);
        Ok(())
    })
    .unwrap();
}

//! Files by path.

use crate::{counting, refusal};
use libtensor::{Format, Result, Status, files};
use std::fs;

#[test]
fn a_file_that_was_read_may_be_cut_or_changed() -> Result<()> {
    let (cx, folder) = (libtensor::context()?, tempfile::tempdir().unwrap());
    let path = folder.path().join("x.npy");
    files::save(&cx, &path, &[("", &counting(&cx, &[1 << 14])?)], &[])?;
    let (file, before) = (files::open(&cx, &path)?, cx.counters()?.pool_bytes);
    let x = file.load::<f32>("")?;
    assert_eq!(cx.counters()?.pool_bytes, before, "the tensor is not over the file's own bytes");
    fs::write(&path, "gone").unwrap();
    assert_eq!((x.at(-1)?.item()?, file.load::<f32>("")?.at(9000)?.item()?), (16383.0, 9000.0));
    assert_eq!(refusal(files::open(&cx, &path)), Status::Format);
    assert_eq!(
        [folder.path(), &folder.path().join("none")].map(|path| refusal(files::open(&cx, path))),
        [Status::Io; 2]
    );
    Ok(())
}

#[test]
fn a_mapped_file_outlives_its_replacement() -> Result<()> {
    let (cx, folder) = (libtensor::context()?, tempfile::tempdir().unwrap());
    let path = folder.path().join("x.safetensors");
    files::save(&cx, &path, &[("x", &counting(&cx, &[3])?)], &[])?;
    // SAFETY: the file is only replaced.
    let x = unsafe { files::map(&cx, &path) }?.load::<f32>("x")?;
    files::save(&cx, &path, &[("x", &x.neg()?)], &[])?;
    let new = files::open_owned(&cx, fs::read(&path).unwrap())?.load::<f32>("x")?;
    assert_eq!((x.to_array()?, new.to_array()?), ([0.0, 1.0, 2.0], [0.0, -1.0, -2.0]));
    Ok(())
}

#[test]
fn a_sharded_model_is_read_or_mapped_and_its_tensors_outlive_it() -> Result<()> {
    let (cx, folder) = (libtensor::context()?, tempfile::tempdir().unwrap());
    let (x, index) = (counting(&cx, &[3])?, folder.path().join("model.safetensors.index.json"));
    files::save(&cx, folder.path().join("1.safetensors"), &[("a", &x)], &[("format", "pt")])?;
    files::save(&cx, folder.path().join("2.safetensors"), &[("b", &x.neg()?)], &[])?;
    fs::write(&index, r#"{"weight_map": {"b": "2.safetensors", "a": "1.safetensors"}}"#).unwrap();
    // SAFETY: nothing changes the files.
    for file in [files::open(&cx, &index)?, unsafe { files::map(&cx, &index) }?] {
        let directory = file.directory();
        assert_eq!((directory.format(), directory.len(), directory.find("a")?), (Format::Sharded, 2, 1));
        assert_eq!(directory.metadata("format")?, "pt");
        assert_eq!([refusal(directory.name(2)), refusal(directory.metadata_key(1))], [Status::Argument; 2]);
        let b = file.load::<f32>("b")?;
        drop(file);
        assert_eq!(b.to_array()?, [0.0, -1.0, -2.0]);
    }
    assert_eq!(refusal(files::open_owned(&cx, fs::read(&index).unwrap())), Status::Format);
    assert_eq!(refusal(cx.file_size_bytes(Format::Sharded, &[("a", &x)], &[])), Status::Unsupported);
    Ok(())
}

#[test]
fn a_trace_is_saved_as_json() -> Result<()> {
    let (cx, folder) = (libtensor::context()?, tempfile::tempdir().unwrap());
    let (x, path) = (counting(&cx, &[3])?, folder.path().join("trace.json"));
    cx.profile(4, libtensor::system_clock(), || x.fill(1), |profile| files::save_trace(&profile, &path))??;
    let trace: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "fill"));
    Ok(())
}

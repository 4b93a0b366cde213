//! `files write FOLDER` saves a tensor in each format, and `files check FOLDER` reads them back.
//! Each folder of files/ was written by this program on that release.

use libtensor::{Context, Tensor, files};
use serde::de::DeserializeSeed;
use std::{error::Error, fs, path::Path};

const SHAPE: [usize; 2] = [2, 3];
const VALUES: [f32; 6] = [1.0, -2.5, 0.125, 1e-30, 65536.0, f32::INFINITY];

fn write(cx: &Context, folder: &Path) -> Result<(), Box<dyn Error>> {
    let x = cx.from_slice(&SHAPE, &VALUES)?;
    fs::create_dir_all(folder)?;
    files::save(cx, folder.join("x.safetensors"), &[("x", &x)], &[("epoch", "3")])?;
    files::save(cx, folder.join("x.npy"), &[("x", &x)], &[])?;
    fs::write(folder.join("x.json"), serde_json::to_vec(&x)?)?;
    Ok(fs::write(folder.join("x.postcard"), postcard::to_allocvec(&x)?)?)
}

fn check(cx: &Context, folder: &Path) -> Result<(), Box<dyn Error>> {
    let safetensors = files::open(cx, folder.join("x.safetensors"))?;
    assert_eq!(safetensors.directory().metadata("epoch")?, "3");
    let (json, postcard) = (fs::read(folder.join("x.json"))?, fs::read(folder.join("x.postcard"))?);
    let all: [Tensor<'_, f32>; 4] = [
        safetensors.load("x")?,
        files::open(cx, folder.join("x.npy"))?.load("")?,
        cx.tensor_seed().deserialize(&mut serde_json::Deserializer::from_slice(&json))?,
        cx.tensor_seed().deserialize(&mut postcard::Deserializer::from_bytes(&postcard))?,
    ];
    for x in all {
        assert_eq!((x.shape(), x.to_array()?), (&SHAPE[..], VALUES));
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (cx, arguments) = (libtensor::context()?, Vec::from_iter(std::env::args().skip(1)));
    match &arguments[..] {
        [action, folder] if action == "write" => write(&cx, folder.as_ref()),
        [action, folder] if action == "check" => check(&cx, folder.as_ref()),
        _ => Err("usage: files write|check FOLDER".into()),
    }
}

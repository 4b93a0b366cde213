//! The file formats, through the engine. tests/python/test_files.py holds them against Python's.

mod api;
mod npy;
mod oracle;
mod safetensors;
mod saving;

use libtensor_core::{Error, Status};

/// Asserts an error's status and a part of its message.
#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, status: Status, words: &str) {
    let Err(error) = result else { panic!("it succeeded, but should say: {words}") };
    assert!(error.status() == status && error.to_string().contains(words), "{error:?} lacks: {words}");
}

/// A safetensors file with exactly this header.
fn file_of(header: impl AsRef<[u8]>, data: &[u8]) -> Vec<u8> {
    [&(header.as_ref().len() as u64).to_le_bytes(), header.as_ref(), data].concat()
}

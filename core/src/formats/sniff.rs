//! Naming what a file is when it is not what was asked for.

use crate::error::WORDS;
use crate::{Error, error};

/// The first bytes of an .npy file.
pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// Says what these bytes are, given that they are not a safetensors file.
#[cold]
pub(super) fn mistaken(bytes: &[u8]) -> Error {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    match bytes {
        _ if !WORDS => error!(Format, "this is not safetensors"),
        [] => error!(Format, "the file is empty"),
        [b'P', b'K', 3, 4, ..] if first_member(bytes).is_some_and(|name| name.ends_with(b".npy")) => {
            error!(Format, "this is an .npz archive; unzip it, or open its path in the hosted library")
        }
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, 0x8a | 0x95 | b'c' | b'}', ..] => {
            error!(Format, "this is a zip or a pickle, such as a PyTorch .pt file; save it as safetensors")
        }
        [b'G', b'G', b'U', b'F', ..] => error!(Format, "this is a GGUF file, not safetensors or .npy"),
        _ if bytes.starts_with(NPY_MAGIC) => error!(Format, "this is an .npy file, not safetensors"),
        _ if text.starts_with(b"version https://git-lfs") => {
            error!(Format, "this is a Git LFS pointer; `git lfs pull` fetches the real file")
        }
        _ if text.starts_with(b"<") && is_text(text) => {
            error!(Format, "this is an HTML or XML page, perhaps from a failed download")
        }
        _ if bytes.len() < 8 => error!(Format, "the file is cut off after {} bytes", bytes.len()),
        _ if is_text(text) => error!(Format, "this is text, not safetensors or .npy"),
        _ => error!(Format, "this is not safetensors or .npy, or its header's length is damaged"),
    }
}

/// A safetensors file has zeros among its first 8 bytes, so this never holds for one.
fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().take(16).all(|byte| matches!(byte, b'\t'..=b'\r' | b' '..=b'~'))
}

/// The name in a zip archive's first local header.
fn first_member(zip: &[u8]) -> Option<&[u8]> {
    let len = u16::from_le_bytes(*zip.get(26..)?.first_chunk()?);
    zip.get(30..)?.get(..len.into())
}

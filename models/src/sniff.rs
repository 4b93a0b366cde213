//! Telling the formats apart, and naming what a file is when it is neither.

use crate::error::error;
use crate::{Format, Result};

pub fn format_of(bytes: &[u8]) -> Result<Format> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let is_text = bytes.iter().take(64).all(|byte| matches!(byte, b'\t'..=b'\r' | b' '..=b'~' | 0x80..));
    let mistake = match bytes {
        [] => "the file is empty",
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => return Ok(Format::Tflite),
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "this is an .ort file; use the .onnx file that it was made from"
        }
        [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..] => {
            "this is an ExecuTorch program; export ONNX or TFLite"
        }
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "this is a zip or a pickle, such as a PyTorch .pt, a Keras or a MediaPipe .task file; \
             export ONNX or TFLite, or unzip the model"
        }
        [0x89, b'H', b'D', b'F', ..] => "this is an HDF5 file, as Keras saves; export ONNX or TFLite",
        [0x1f, 0x8b, ..] => "this is a gzip archive; unpack the model first",
        [b'G', b'G', b'U', b'F', ..] => "this is a GGUF file, not ONNX or TFLite",
        [0x93, b'N', b'U', b'M', ..] | [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
            "this is a file of tensors, with no graph; a model is ONNX or TFLite"
        }
        _ if text.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer; `git lfs pull` fetches the real file"
        }
        _ if is_text && text.starts_with(b"<") => {
            "this is an HTML or XML page, perhaps from a failed download"
        }
        // The first field of a protobuf message: ONNX's version, producer, graph, opsets or metadata.
        [0x08, ..] => return Ok(Format::Onnx),
        [0x12 | 0x1a | 0x22 | 0x32 | 0x3a | 0x42 | 0x72, ..] if !is_text => return Ok(Format::Onnx),
        _ if bytes.len() < 8 => "the file is cut off",
        _ if is_text => "this is text, not an ONNX or TFLite file",
        _ => "this is not an ONNX or TFLite file",
    };
    Err(error!(Format, "{mistake}"))
}

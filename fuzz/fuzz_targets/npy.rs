//! Whatever opens as .npy loads, and comes back the same from a save.

#![no_main]

#[allow(dead_code, reason = "the verdicts are the other target's")]
#[path = "../../core/tests/formats/oracle.rs"]
mod oracle;

use libtensor_core::DType;
use libtensor_core::engine::Engine;
use libtensor_core::formats::Format;

fn load<'m>(engine: &mut Engine<'m>, bytes: &'m [u8]) -> Option<((DType, Vec<usize>, Vec<u8>), Vec<u8>)> {
    let file = engine.open_file(bytes).inspect_err(|error| assert!(!error.to_string().is_empty())).ok()?;
    bytes.starts_with(b"\x93NUMPY").then_some(())?;
    let tensor = engine.load_named(file, "", None).unwrap();
    engine.close_file(file).unwrap();
    let layout = *engine.layout(tensor).unwrap();
    let array = (layout.dtype, layout.shape().to_vec(), oracle::bytes_of(engine, tensor));
    Some((array, oracle::saved(engine, Format::Npy, &[("", tensor)], &[]).unwrap()))
}

fn round_trip(bytes: &[u8]) {
    if let Some((array, saved)) = oracle::with_engine(bytes, load) {
        assert_eq!(oracle::with_engine(&saved, load), Some((array, saved.clone())));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    round_trip(bytes);
    // Again with a header's length that fits, which few mutations keep: the data follows the first brace.
    let header_bytes = bytes.iter().position(|&byte| byte == b'}').map_or(0, |at| at + 1);
    round_trip(&[b"\x93NUMPY\x02\x00", &(header_bytes as u32).to_le_bytes()[..], bytes].concat());
});

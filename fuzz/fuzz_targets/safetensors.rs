//! Whatever we accept as safetensors, the safetensors crate accepts too and reads the same.

#![no_main]

#[path = "../../core/tests/formats/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_ne!(oracle::verdicts(bytes), Some((true, false)));
    // Again with a header's length that fits, which few mutations keep: the data follows the last brace.
    let header_bytes = bytes.iter().rposition(|&byte| byte == b'}').map_or(0, |at| at + 1);
    let file = [&(header_bytes as u64).to_le_bytes(), bytes].concat();
    assert_ne!(oracle::verdicts(&file), Some((true, false)));
});

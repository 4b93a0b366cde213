//! Names, comments and numbers in C.

use crate::Result;
use crate::error::{ensure, quoted};
use libtensor_core::DType;
use std::fmt::Display;

const MAX_NAME_BYTES: usize = 48;
/// `NAME.h` would hide one of these from the files that include it.
const HEADERS: [&str; 4] = ["stdalign", "stdbool", "stddef", "stdint"];

/// Checks that `name` can begin C's identifiers, and that those are not the library's.
pub fn check_name(name: &str) -> Result<()> {
    let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    ensure!(
        is_identifier && name.len() <= MAX_NAME_BYTES,
        Argument,
        "the name {} is not up to {MAX_NAME_BYTES} ASCII letters, digits and '_', with a letter first",
        quoted(name)
    );
    let lower = name.to_ascii_lowercase();
    let is_taken = lower == "tensor" || lower.starts_with("tensor_") || HEADERS.contains(&lower.as_str());
    ensure!(
        !is_taken,
        Argument,
        "the name {} would clash with tensor.h or a header that it needs",
        quoted(name)
    );
    Ok(())
}

/// A template with each `@KEY@` replaced. What is put in is not searched again.
pub fn fill(template: &str, name: &str, parts: &[(&str, String)]) -> String {
    let upper = name.to_ascii_uppercase();
    let part = |key| match key {
        "name" => name,
        "NAME" => &upper,
        "version" => env!("CARGO_PKG_VERSION"),
        _ => &parts.iter().find(|(other, _)| *other == key).expect("the template's keys are given").1,
    };
    template.split('@').enumerate().map(|(at, piece)| if at % 2 == 0 { piece } else { part(piece) }).collect()
}

/// One line of text that is safe inside `/* */`: it ends no comment, begins none, and has no trigraph.
pub fn comment(line: &str) -> String {
    let (mut safe, mut last) = (String::new(), ' ');
    for next in line.chars() {
        if matches!((last, next), ('*', '/') | ('/', '*') | ('?', '?')) {
            safe.push('\\');
        }
        safe.push(next);
        last = next;
    }
    safe
}

/// A constant expression with exactly this value, unless it is a NaN's. Firmware may have no `math.h`.
pub fn float(value: f32) -> String {
    match value {
        f32::INFINITY => "(1.0f / 0.0f)".into(),
        f32::NEG_INFINITY => "(-1.0f / 0.0f)".into(),
        _ if value.is_nan() => "(0.0f / 0.0f)".into(),
        _ => format!("{value:?}f"),
    }
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn dtype_constant(dtype: DType) -> String {
    format!("TENSOR_{}", dtype.name().to_ascii_uppercase())
}

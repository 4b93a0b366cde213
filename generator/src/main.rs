//! Writes the files that follow from the ops' declarations and from the C ABI's sources.
//!
//! `make generate` runs it at the repository's root, as `generator write VERSION`. With `check` in
//! place of `write` it changes nothing, and fails if a file is out of date.

mod bindings;
mod declarations;
mod header;
mod parameters;
mod text;
mod type_table;

use std::fs::{read_to_string, write};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> std::process::ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [mode, version] if mode == "write" || mode == "check" => run(mode == "write", version),
        _ => Err("usage: generator write|check VERSION".into()),
    };
    result.inspect_err(|error| eprintln!("{error}")).map_or(1, |()| 0).into()
}

fn run(writes: bool, version: &str) -> Result<()> {
    let ops = declarations::read_all()?;
    let files = [
        ("core/src/api/ops/methods.rs", bindings::rust_methods(&ops)),
        ("ffi/ops/entries.rs", bindings::c_entries(&ops)),
        ("include/tensor.h", header::whole(&ops, version)?),
        ("include/tensor/op_table.hpp", bindings::cpp_methods(&ops)),
        ("docs/ops.md", type_table::put_into(&read_to_string("docs/ops.md")?, &ops)?),
    ];
    for (path, text) in files {
        if read_to_string(path).is_ok_and(|old| old == text) {
            continue;
        }
        if !writes {
            return Err(format!("{path} is out of date; run `make generate`").into());
        }
        write(path, text)?;
    }
    Ok(())
}

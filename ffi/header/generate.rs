//! Assembles tensor.h: the opening, then one section for each source file of the C ABI.
//!
//! cbindgen alone lists all constants, then all types, then all functions. Running it on one file
//! at a time keeps each topic together, under the file's own doc comment as its heading.

use std::error::Error;
use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The whole header, from the sources in `ffi`.
pub fn header(ffi: &Path, version: &str) -> Result<String> {
    let mut text = read_to_string(ffi.join("header/opening.h"))?;
    for (part, number) in ["MAJOR", "MINOR", "PATCH"].iter().zip(version.split('.')) {
        text = text.replace(&format!("@{part}@"), number);
    }
    let order = read_to_string(ffi.join("header/topics.txt"))?;
    let rank = |path: &Path| order.lines().position(|line| ffi.join(line) == path).unwrap_or(usize::MAX);
    let mut files = sources(ffi)?;
    files.sort_by_key(|path| (rank(path), path.clone()));
    for path in files {
        text +=
            &section(&path, &path.strip_prefix(ffi)?.with_extension("").to_string_lossy().replace('/', "_"))?;
    }
    Ok(text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n")
}

/// The files that declare anything: all but module lists and this folder.
fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in read_dir(folder)? {
        let path = entry?.path();
        if ["header", "lib.rs", "mod.rs"].iter().any(|name| path.ends_with(name)) {
            continue;
        } else if path.is_dir() {
            files.extend(sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}

/// A file's public items whose names start with `tensor_` or `TENSOR_`. Macros that cbindgen cannot
/// express are in a C file of the same name, which follows them.
fn section(path: &Path, group: &str) -> Result<String> {
    let source = read_to_string(path)?;
    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        style: cbindgen::Style::Both,
        no_includes: true,
        usize_is_size_t: true,
        ..Default::default()
    };
    config.function.args = cbindgen::Layout::Horizontal;
    let declared =
        source.lines().filter_map(|line| line.strip_prefix("pub struct ").or(line.strip_prefix("pub type ")));
    let names = declared.filter_map(|rest| rest.split([' ', '(', ';']).next());
    config.export.include = names.filter(|name| name.starts_with("tensor_")).map(String::from).collect();
    let constants = source.split("pub const ").skip(1).filter_map(|rest| rest.split(':').next());
    config.export.exclude = constants.filter(|name| !name.starts_with("TENSOR_")).map(String::from).collect();
    let mut bytes = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(path).generate()?.write(&mut bytes);
    // A type of this file is named by its tag, and one of another by its typedef: use the latter.
    let mut body = String::from_utf8(bytes)?
        .replace("typedef struct ", "typedef\0")
        .replace("struct tensor_", "tensor_");
    body = body.replace("typedef\0", "typedef struct ")
        + "\n"
        + &read_to_string(path.with_extension("h")).unwrap_or_default();
    if body.trim().is_empty() {
        return Ok(String::new());
    }
    let mut doc = source.lines().map_while(|line| line.strip_prefix("//!"));
    let title = doc.next().unwrap_or_default().trim().trim_end_matches('.');
    let about: String = doc.map(|line| format!(" *{line}\n")).collect();
    let body = tidy(body.trim()).replace("\n\n\n", "\n\n");
    Ok(format!("\n/**\n * @defgroup tensor_{group} {title}\n{about} * @{{\n */\n\n{body}\n\n/** @}} */\n"))
}

/// Puts each comment of one line on one line, and wraps long declarations.
fn tidy(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        match &lines[..] {
            [.., open, only] if line.trim() == "*/" && open.trim() == "/**" => {
                let short = format!("{open}{} */", only.trim_start().trim_start_matches('*'));
                lines.truncate(lines.len() - 2);
                lines.push(short);
            }
            _ if line.ends_with(");") && !line.trim_start().starts_with('*') => lines.push(wrap(line)),
            _ => lines.push(line.into()),
        }
    }
    lines.join("\n")
}

/// Breaks a declaration between its parameters, and lines them up.
fn wrap(declaration: &str) -> String {
    let indent = " ".repeat(declaration.find('(').map_or(0, |at| at + 1));
    let mut lines = vec![String::new()];
    for piece in declaration.split_inclusive(", ") {
        match lines.last_mut() {
            Some(line) if line.is_empty() || line.len() + piece.len() <= 110 => *line += piece,
            _ => lines.push(format!("{indent}{piece}")),
        }
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

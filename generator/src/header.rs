//! Assembles tensor.h: the opening, then one section for each source file of the C ABI.
//!
//! cbindgen alone lists all constants, then all types, then all functions. Running it on one file
//! at a time keeps each topic together, under the file's own doc comment as its heading.

use crate::Result;
use crate::bindings::c_declaration;
use crate::declarations::Op;
use crate::text::{c_comment, c_prototype};
use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

const TOPICS: &str = "ffi/header/topics.txt";

/// The whole header. Each line of `TOPICS` names a section's file, and then those that declare its ops.
pub fn whole(ops: &[Op], version: &str) -> Result<String> {
    let ffi = Path::new("ffi");
    let mut text = read_to_string(ffi.join("header/opening.h"))?;
    for (part, number) in ["MAJOR", "MINOR", "PATCH"].iter().zip(version.split('.')) {
        text = text.replace(&format!("@{part}@"), number);
    }
    let topics = read_to_string(TOPICS)?;
    let topics: Vec<Vec<_>> = topics.lines().map(|line| line.split(' ').collect()).collect();
    if let Some(op) = ops.iter().find(|op| !topics.iter().any(|topic| topic.contains(&op.path.as_str()))) {
        return Err(format!("{TOPICS} gives {} no section", op.path).into());
    }
    let rank = |path: &Path| topics.iter().position(|topic| ffi.join(topic[0]) == path).unwrap_or(usize::MAX);
    let mut files = sources(ffi)?;
    files.sort_by_key(|path| (rank(path), path.clone()));
    for path in files {
        let op_paths = topics.get(rank(&path)).map_or(&[][..], |topic| &topic[1..]);
        let own_ops = op_paths.iter().flat_map(|path| ops.iter().filter(move |op| op.path == *path));
        let declarations: Vec<_> = own_ops.map(|op| c_declaration(op, ops)).collect();
        let group = path.strip_prefix(ffi)?.with_extension("").to_string_lossy().replace('/', "_");
        text += &section(&path, &group, &declarations.join("\n\n"))?;
    }
    Ok(text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n")
}

/// The files that declare anything: all but module lists and the header's own.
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
/// express are in a C file of the same name, which follows them. Last come the section's `ops`.
fn section(path: &Path, group: &str, ops: &str) -> Result<String> {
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
    body = group_constants(&tidy(body.replace("typedef\0", "typedef struct ").trim()), &source);
    let macros = read_to_string(path.with_extension("h")).unwrap_or_default();
    let parts = [&body, &macros, ops].map(str::trim);
    let body = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
    if body.is_empty() {
        return Ok(String::new());
    }
    let mut doc = source.lines().map_while(|line| line.strip_prefix("//!"));
    let title = doc.next().unwrap_or_default().trim().trim_end_matches('.');
    let about: String = doc.map(|line| format!(" *{line}\n")).collect();
    Ok(format!("\n/**\n * @defgroup tensor_{group} {title}\n{about} * @{{\n */\n\n{body}\n\n/** @}} */\n"))
}

/// Moves the constants of each type of this file to just after its typedef, whose comment explains them.
fn group_constants(body: &str, source: &str) -> String {
    let mut items: Vec<_> = body.split("\n\n").collect();
    let declarations = source.lines().filter_map(|line| line.strip_prefix("pub const ")?.split_once(" = "));
    for (name, kind) in declarations.filter_map(|(declared, _)| declared.split_once(": ")).rev() {
        let constant = items.iter().position(|item| item.contains(&format!("\n#define {name} ")));
        let typedef = items.iter().position(|item| item.ends_with(&format!("_t {kind};")));
        if let (Some(constant), Some(typedef)) = (constant, typedef)
            && typedef < constant
        {
            items[typedef + 1..=constant].rotate_right(1);
        }
    }
    items.join("\n\n")
}

/// Fills comments and wraps declarations to the header's width.
fn tidy(text: &str) -> String {
    let (mut lines, mut rest) = (Vec::new(), text.lines());
    while let Some(line) = rest.next() {
        if let Some(indent) = line.strip_suffix("/**") {
            let inside = rest.by_ref().take_while(|line| line.trim() != "*/");
            let words: Vec<_> = inside.map(|line| line.trim_start().trim_start_matches('*').trim()).collect();
            lines.push(c_comment(indent, &words.join("\n")));
        } else if line.ends_with(");") {
            lines.push(c_prototype(line));
        } else {
            lines.push(line.into());
        }
    }
    lines.join("\n").replace("\n\n\n", "\n\n")
}

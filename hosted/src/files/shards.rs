//! A sharded model: an index, such as `model.safetensors.index.json`, that names each tensor's file.

use super::members::{Member, Members, Table, range_in};
use super::{Bytes, Reader};
use crate::replace::failed;
use libtensor_core::engine::Engine;
use libtensor_core::formats::{Format, MAX_HEADER_BYTES, Names, Text, read_weight_map};
use libtensor_core::{Result, ensure, error};
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

fn without_byte_order_mark(file: &[u8]) -> &[u8] {
    file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file)
}

/// Whether a file starts as a JSON object does. A safetensors file has zeros among its first 8 bytes.
pub fn is_json(file: &[u8]) -> bool {
    let utf8 = without_byte_order_mark(file).trim_ascii_start().starts_with(b"{")
        && file.first_chunk::<8>().is_some_and(|start| !start.contains(&0));
    // As Windows PowerShell writes text. It is refused, but for the right reason.
    let utf16 = matches!(file, [0xff, 0xfe, b'{', 0, 1..=0xff, ..]);
    utf8 || utf16
}

/// Opens every shard that the index at `path` names. The tensors are the index's, and the metadata the shards'.
pub fn open(engine: &mut Engine<'_>, index: &[u8], path: &Path, reader: Reader<'_>) -> Result<Members> {
    let weight_map = weight_map(index).map_err(|error| error.in_file(&path.to_string_lossy()))?;
    let (mut tensors, mut rows_by_shard) = (Table::new(), Table::<Vec<usize>>::new());
    for (name, shard) in weight_map.rows {
        let at = rows_by_shard.find(&shard).map_or_else(|| rows_by_shard.insert(shard, Vec::new()), Ok)?;
        rows_by_shard.rows[at].1.push(tensors.insert(name, Err(error!(State, "its shard is not open yet")))?);
    }
    let mut model = Members { format: Format::Sharded, files: Vec::new(), tensors, metadata: Table::new() };
    for (shard, rows) in rows_by_shard.rows {
        let path = path.with_file_name(shard);
        let name = path.to_string_lossy();
        let file = open_shard(&path, reader).map_err(|error| failed("open", &error));
        file.and_then(|file| add_shard(engine, &mut model, file, &rows, &name))
            .map_err(|e| e.in_file(&name))?;
    }
    Ok(model)
}

/// Each tensor's shard.
fn weight_map(index: &[u8]) -> Result<Table<String>> {
    let size = index.len();
    ensure!(
        size <= MAX_HEADER_BYTES,
        Limit,
        "the JSON has {} bytes; the limit is {}",
        size,
        MAX_HEADER_BYTES
    );
    let index = str::from_utf8(without_byte_order_mark(index))
        .map_err(|_| error!(Format, "the JSON text is not UTF-8"))?;
    let (mut shards, mut result) = (Table::new(), Ok(0));
    read_weight_map(index, &mut |name, shard| {
        result = result.and_then(|_| shards.insert(name.to_string(), inside_the_folder(shard)?));
    })?;
    result.map(|_| shards)
}

/// A shard's path in its one spelling. Only the spelling is judged: Hugging Face's cache makes each
/// shard a symbolic link to a file elsewhere.
fn inside_the_folder(shard: Text<'_>) -> Result<String> {
    let spelled = shard.to_string();
    let parts = Path::new(&spelled).components().filter(|part| *part != Component::CurDir);
    let parts: Option<Vec<_>> =
        parts.map(|part| if let Component::Normal(name) = part { name.to_str() } else { None }).collect();
    let outside = || error!(Format, "the shard \"{}\" is not inside the index's folder", shard);
    parts.filter(|parts| !parts.is_empty()).map(|parts| parts.join("/")).ok_or_else(outside)
}

fn open_shard(path: &Path, reader: Reader<'_>) -> io::Result<Bytes> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("a shard must be a regular file"));
    }
    File::open(path).and_then(reader)
}

/// Describes the model's `rows`, which this file must have, and adds its metadata.
fn add_shard(
    engine: &mut Engine<'_>,
    model: &mut Members,
    file: Bytes,
    rows: &[usize],
    path: &str,
) -> Result<()> {
    let (bytes, at) = ((*file).as_ref(), model.files.len());
    engine.inspect_safetensors(bytes, &mut |shard| {
        for &row in rows {
            let (name, member) = &mut model.tensors.rows[row];
            let missing =
                |_| error!(Format, "the shard lacks \"{}\", which the index puts in it", name.as_str());
            let entry = shard.entry(shard.find(name).map_err(missing)?).map_err(|error| error.in_file(path));
            *member = entry.map(|entry| Member::new(&entry, at, range_in(bytes, entry.data()), None));
        }
        for row in 0..shard.metadata_len() {
            let key = shard.metadata_key(row)?.to_string();
            let value = shard.metadata(&key)?.to_string();
            model.metadata.insert(key, value)?;
        }
        Ok(())
    })?;
    model.files.push(file);
    Ok(())
}

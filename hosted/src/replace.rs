//! Replacing a file atomically.

use libtensor_core::{Error, Result, ensure, error};
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

type Contents<'a> = dyn FnMut(&mut BufWriter<&File>) -> Result<()> + 'a;

/// Writes a file beside `path` or what it links to, flushes it to the disk, and renames it.
pub fn replace(path: &Path, write: &mut Contents<'_>) -> Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    replace_target(&target, write).map_err(|error| error.in_file(&path.to_string_lossy()))
}

fn replace_target(path: &Path, write: &mut Contents<'_>) -> Result<()> {
    let old = fs::metadata(path).ok();
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "only a regular file can be replaced");
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(unwritten)?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        _ = new.as_file().set_permissions(old.permissions());
    }
    let mut out = BufWriter::with_capacity(1 << 16, new.as_file());
    write(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error).and_then(File::sync_all).map_err(unwritten)?;
    new.persist(path).map_err(|failure| unwritten(failure.error))?;
    // The file is in place by now; this only hastens the rename to the disk.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

pub fn unwritten(error: io::Error) -> Error {
    failed("write", &error)
}

#[cold]
pub fn failed(verb: &str, error: &io::Error) -> Error {
    error!(Io, "cannot {} the file: {}", verb, error.to_string().as_str())
}

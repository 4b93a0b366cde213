//! External data: the files beside a model that hold its weights.

use crate::error::{ensure, error, quoted};
use crate::{Bytes, OpenFile, Result};
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

pub struct ExternalFiles<'a> {
    /// The model's path, unless it came as bytes.
    pub place: Option<(&'a Path, OpenFile<'a>)>,
    pub opened: HashMap<PathBuf, Bytes>,
}

impl ExternalFiles<'_> {
    pub fn open(&mut self, location: &str) -> Result<Bytes> {
        let name = quoted(location);
        let (model, open) = self
            .place
            .ok_or_else(|| error!(Format, "its values are in the file {name}; open the model by its path"))?;
        // Windows writes its own separator.
        let relative = PathBuf::from(location.replace('\\', "/"));
        if let Some(bytes) = self.opened.get(&relative) {
            return Ok(bytes.clone());
        }
        let outside = || error!(Format, "its external data {name} is outside the model's folder");
        let unopened = |cause| error!(Io, "its external data {name} is missing: {cause}");
        if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let path = folder_of(model).join(&relative).canonicalize().map_err(unopened)?;
        // A download cache makes both the model and its data links into one other folder.
        let folders =
            [folder_of(model).canonicalize(), model.canonicalize().map(|real| folder_of(&real).to_owned())];
        if !folders.iter().flatten().any(|folder| path.starts_with(folder)) {
            return Err(outside());
        }
        ensure!(path.is_file(), Format, "its external data {name} is not a file");
        let bytes =
            open(&path).map_err(|cause| error!(Io, "cannot open its external data {name}: {cause}"))?;
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            Format,
            "its external data {name} is a Git LFS pointer; `git lfs pull` fetches the real file"
        );
        Ok(self.opened.entry(relative).or_insert(bytes).clone())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

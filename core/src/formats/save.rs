//! Saving tensors, in either format, to a sink or a buffer.

use super::{npy, safetensors};
use crate::engine::{Engine, TensorId};
use crate::{Result, ensure, error};

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Any number of named tensors, and metadata.
    Safetensors,
    /// NumPy's .npy: one tensor, without its name.
    Npy,
    /// NumPy's .npz: a zip archive of named .npy files. Only the hosted crate reads it, and nothing writes it.
    Npz,
    /// Safetensors files that an index names, such as `model.safetensors.index.json`. As for `Npz`.
    Sharded,
}

/// Takes a file's bytes in order, piece by piece. An error ends the save.
pub type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// Named values, in whatever form the caller holds them.
#[derive(Clone, Copy)]
pub struct Named<'a, T> {
    /// How many there are.
    pub len: usize,
    /// Gives one, and the same each time it is asked.
    pub get: &'a dyn Fn(usize) -> Result<(&'a str, T)>,
}

/// What goes into a file.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    /// The file's format.
    pub format: Format,
    /// The tensors, in the order that the file lists them.
    pub tensors: Named<'a, TensorId>,
    /// Keys and values.
    pub metadata: Named<'a, &'a str>,
}

impl Contents<'_> {
    /// Calls `f` with the contents that these slices make. `id` gives a tensor's handle.
    pub fn with<T, R>(
        format: Format,
        tensors: &[(&str, T)],
        id: impl Fn(&T) -> TensorId,
        metadata: &[(&str, &str)],
        f: impl FnOnce(&Contents<'_>) -> R,
    ) -> R {
        let no_row = || error!(Argument, "there is no such row");
        let tensor =
            |row: usize| tensors.get(row).map(|(name, tensor)| (*name, id(tensor))).ok_or_else(no_row);
        let pair = |row: usize| metadata.get(row).copied().ok_or_else(no_row);
        let (tensors, metadata) =
            (Named { len: tensors.len(), get: &tensor }, Named { len: metadata.len(), get: &pair });
        f(&Contents { format, tensors, metadata })
    }
}

impl Engine<'_> {
    /// The size of the file that [`save`](Self::save) would write.
    pub fn saved_bytes(&self, contents: &Contents<'_>) -> Result<usize> {
        match contents.format {
            Format::Safetensors => safetensors::write::measure(self, contents).map(|sizes| sizes.file_bytes),
            _ => npy::write::measure(self.layout(only_tensor(contents)?)?),
        }
    }

    /// Writes a file to `sink`, each tensor in logical order. Names, types and handles are checked
    /// before the first byte goes out.
    pub fn save(&mut self, contents: &Contents<'_>, sink: &mut Sink<'_>) -> Result<()> {
        match contents.format {
            Format::Safetensors => safetensors::write::write(self, contents, sink),
            _ => {
                let tensor = only_tensor(contents)?;
                npy::write::header(self.layout(tensor)?, sink)?;
                self.read_with(tensor, sink)
            }
        }
    }

    /// Writes a file into the start of `buffer`, and returns its size.
    pub fn save_into(&mut self, contents: &Contents<'_>, mut buffer: &mut [u8]) -> Result<usize> {
        let (needed, room) = (self.saved_bytes(contents)?, buffer.len());
        ensure!(needed <= room, Limit, "the file takes {} bytes, but the buffer has {}", needed, room);
        self.save(contents, &mut |piece| {
            let to = buffer.split_off_mut(..piece.len());
            ensure!(to.is_some(), State, "the contents changed while they were being saved");
            to.into_iter().for_each(|to| to.copy_from_slice(piece));
            Ok(())
        })?;
        Ok(needed)
    }
}

/// The tensor of a file that is not safetensors, and so must be .npy.
fn only_tensor(contents: &Contents<'_>) -> Result<TensorId> {
    ensure!(contents.format == Format::Npy, Unsupported, "only safetensors and .npy files can be saved");
    let count = contents.tensors.len;
    ensure!(count == 1, Argument, "an .npy file holds one tensor, not {}", count);
    ensure!(contents.metadata.len == 0, Argument, "an .npy file holds no metadata");
    Ok((contents.tensors.get)(0)?.1)
}

/// The number of bytes that `write` puts out.
pub(super) fn measure(write: &dyn Fn(&mut Sink<'_>) -> Result<()>) -> Result<usize> {
    let mut total = 0usize;
    write(&mut |piece| {
        total = total.saturating_add(piece.len());
        Ok(())
    })?;
    Ok(total)
}

/// Writes numbers in decimal, with `separator` between them.
pub(super) fn write_numbers(numbers: &[usize], separator: &[u8], sink: &mut Sink<'_>) -> Result<()> {
    for (at, &number) in numbers.iter().enumerate() {
        if at > 0 {
            sink(separator)?;
        }
        sink(itoa::Buffer::new().format(number).as_bytes())?;
    }
    Ok(())
}

/// Writes the spaces that pad a header.
pub(super) fn write_spaces(count: usize, sink: &mut Sink<'_>) -> Result<()> {
    (0..count).try_for_each(|_| sink(b" "))
}

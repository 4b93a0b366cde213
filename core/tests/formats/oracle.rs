//! Holds what we read from a file against the safetensors crate. The fuzz targets use it too.

use libtensor_core::engine::{Engine, Limits, TensorId};
use libtensor_core::formats::{Contents, FileId, Format};
use libtensor_core::{MAX_RANK, Result};
use safetensors::SafeTensors;
use std::collections::HashMap;

/// Runs `f` with a fresh context on the host, and with `bytes` in a form that it may borrow.
pub fn with_engine<T>(bytes: &[u8], f: impl for<'m> FnOnce(&mut Engine<'m>, &'m [u8]) -> T) -> T {
    let limits = Limits::new(32, 32, 0);
    let mut tables = Box::new_uninit_slice(limits.table_bytes());
    let mut pool = Box::new_uninit_slice(8 * bytes.len() + (1 << 16));
    // SAFETY: the engine is dropped before its memory.
    f(&mut unsafe { Engine::new(&mut tables, &mut pool, &limits, 0) }.unwrap(), bytes)
}

/// A tensor's elements in logical order.
pub fn bytes_of(engine: &mut Engine<'_>, tensor: TensorId) -> Vec<u8> {
    let mut bytes = vec![0; engine.layout(tensor).unwrap().size_bytes()];
    engine.read(tensor, &mut bytes).unwrap();
    bytes
}

/// The file that these tensors and this metadata make.
pub fn saved(
    engine: &mut Engine<'_>,
    format: Format,
    tensors: &[(&str, TensorId)],
    metadata: &[(&str, &str)],
) -> Result<Vec<u8>> {
    Contents::with(
        format,
        tensors,
        |id| *id,
        metadata,
        |contents| {
            let mut file = Vec::new();
            let result = engine.save(contents, &mut |piece| {
                file.extend(piece);
                Ok(())
            });
            assert_eq!(file.len(), if result.is_ok() { engine.saved_bytes(contents).unwrap() } else { 0 });
            result.map(|()| file)
        },
    )
}

/// Whether we accept the file, and whether the crate does. If both do, all that they read agrees.
///
/// `None` where the crate only refuses a dtype that it has not heard of, or a number beyond f64 in
/// a field that neither side uses.
pub fn verdicts(bytes: &[u8]) -> Option<(bool, bool)> {
    with_engine(bytes, |engine, bytes| {
        let (ours, theirs) = (engine.open_safetensors(bytes), SafeTensors::deserialize(bytes));
        match (ours, &theirs) {
            (Ok(file), Ok(theirs)) => compare(engine, file, theirs, bytes),
            (Ok(_), Err(error))
                if ["unknown variant", "out of range"].iter().any(|w| error.to_string().contains(w)) =>
            {
                return None;
            }
            _ => {}
        }
        _ = ours.map(|file| engine.close_file(file).unwrap());
        assert_eq!(engine.counters().pool_bytes, 0);
        Some((ours.is_ok(), theirs.is_ok()))
    })
}

fn compare(engine: &mut Engine<'_>, file: FileId, theirs: &SafeTensors<'_>, bytes: &[u8]) {
    let directory = engine.directory(file).unwrap();
    let pairs = (0..directory.metadata_len()).map(|row| {
        let key = directory.metadata_key(row).unwrap().to_string();
        let value = directory.metadata(&key).unwrap().bytes().collect();
        (key, String::from_utf8(value).unwrap())
    });
    let their_pairs = SafeTensors::read_metadata(bytes).unwrap().1.metadata().clone().unwrap_or_default();
    assert_eq!(pairs.collect::<HashMap<_, _>>(), their_pairs);
    assert_eq!(directory.len(), theirs.len());
    for (name, view) in theirs.iter() {
        let directory = engine.directory(file).unwrap();
        let Ok(entry) = directory.entry(directory.find(name).unwrap()) else {
            assert!(view.shape().len() > MAX_RANK);
            continue;
        };
        assert_eq!(entry.name.to_string(), name);
        assert_eq!(entry.type_name.to_string(), view.dtype().to_string());
        assert_eq!((&*entry.shape, entry.size_bytes()), (view.shape(), view.data().len()));
        let loadable = entry.dtype.is_some() && !view.data().is_empty();
        let Ok(tensor) = engine.load_named(file, name, Some(view.shape())) else {
            assert!(!loadable);
            continue;
        };
        assert_eq!(bytes_of(engine, tensor), view.data());
        let again = saved(engine, Format::Safetensors, &[(name, tensor)], &[(name, name)]).unwrap();
        assert_eq!(SafeTensors::deserialize(&again).unwrap().tensor(name).unwrap(), view);
        engine.release(tensor).unwrap();
    }
}

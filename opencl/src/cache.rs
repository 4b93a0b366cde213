//! The persistent cache of built programs and tuning results.
//!
//! An entry is named by a hash of everything that it depends on, and starts with a checksum of its
//! name and contents. Nothing that fails the check is used, and no failure here is an error.

use crate::Properties;
use crate::process::variable;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use xxhash_rust::xxh3::Xxh3;

/// Part of every name, so that no release reads another's entries.
const VERSION: &str = concat!("libtensor ", env!("CARGO_PKG_VERSION"), " cache 1");
const CHECKSUM_BYTES: usize = 16;
/// Larger entries are neither kept nor read.
pub const MAX_CACHE_ENTRY_BYTES: usize = 64 << 20;
/// Past this, a folder loses its oldest entries.
const MAX_FOLDER_BYTES: u64 = 256 << 20;
const EXTENSION: &str = "tensorcache";

/// Where built kernels and tuning results are kept from one run to the next.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Cache {
    /// The folder in the `TENSOR_CACHE_DIR` variable (none, if that is empty); else `libtensor` in
    /// `XDG_CACHE_HOME` or `~/.cache`. On Android `TMPDIR` stands for `~/.cache`: from Android 13 on, it is
    /// the app's own cache folder.
    #[default]
    User,
    /// This folder, which is made if need be. Processes may share it, and it may be read-only.
    Folder(PathBuf),
    /// The caller's own store.
    Custom(Arc<dyn CacheStore>),
    /// Nowhere.
    Off,
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::User => f.write_str("User"),
            Self::Folder(path) => f.debug_tuple("Folder").field(path).finish(),
            Self::Custom(_) => f.write_str("Custom(..)"),
            Self::Off => f.write_str("Off"),
        }
    }
}

/// A map from keys, which are 32 hexadecimal digits, to bytes. It may lose or damage any entry.
///
/// # Safety
/// Entries hold code that the driver runs, and their checksum stops accidents only: nobody forges one.
#[allow(unsafe_code)]
pub unsafe trait CacheStore: Send + Sync {
    /// The bytes last stored under the key.
    fn load(&self, key: &str) -> Option<Vec<u8>>;

    /// Keeps the bytes, if it can.
    fn store(&self, key: &str, bytes: &[u8]);
}

/// One file for each entry. A file appears whole, by renaming.
struct Folder {
    path: PathBuf,
    pruned: AtomicBool,
}

impl Folder {
    fn file(&self, key: &str) -> PathBuf {
        self.path.join(format!("{key}.{EXTENSION}"))
    }

    /// Removes the oldest of our files until the rest fit.
    fn prune(&self) {
        let mut files: Vec<_> = (fs::read_dir(&self.path).into_iter().flatten().flatten())
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == EXTENSION))
            .filter_map(|entry| {
                entry.metadata().map(|data| (data.modified().ok(), data.len(), entry.path())).ok()
            })
            .collect();
        files.sort_unstable();
        let mut total_bytes = 0u64;
        for (_, size_bytes, path) in files.iter().rev() {
            total_bytes = total_bytes.saturating_add(*size_bytes);
            if total_bytes > MAX_FOLDER_BYTES {
                _ = fs::remove_file(path);
            }
        }
    }
}

// SAFETY: the folder is trusted as the program's own files are.
#[allow(unsafe_code)]
unsafe impl CacheStore for Folder {
    fn load(&self, key: &str) -> Option<Vec<u8>> {
        let file = self.file(key);
        let data = fs::metadata(&file).ok()?;
        (data.is_file() && data.len() <= MAX_CACHE_ENTRY_BYTES as u64).then(|| fs::read(file).ok())?
    }

    fn store(&self, key: &str, bytes: &[u8]) {
        static WRITES: AtomicUsize = AtomicUsize::new(0);
        let mut folder = fs::DirBuilder::new();
        // The entries are code that will run, so they are the user's alone.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        _ = folder.recursive(true).create(&self.path);
        if !self.pruned.swap(true, Ordering::Relaxed) {
            self.prune();
        }
        let draft =
            self.file(&format!("{key}-{}-{}", std::process::id(), WRITES.fetch_add(1, Ordering::Relaxed)));
        if fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, self.file(key))).is_err() {
            _ = fs::remove_file(draft);
        }
    }
}

fn user_folder() -> Option<PathBuf> {
    if std::env::var_os("TENSOR_CACHE_DIR").is_some() {
        return variable("TENSOR_CACHE_DIR").map(PathBuf::from);
    }
    let folder = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || match cfg!(target_os = "android") {
        true => folder("TMPDIR"),
        false => Some(std::env::home_dir()?.join(".cache")),
    };
    Some(folder("XDG_CACHE_HOME").or_else(usual)?.join("libtensor"))
}

fn hash(parts: &[&[u8]]) -> u128 {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.digest128()
}

/// The name of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(u128);

/// The cache as one device sees it.
pub(crate) struct DeviceCache {
    store: Option<Arc<dyn CacheStore>>,
    device: [u8; 16],
}

impl DeviceCache {
    pub(crate) fn new(cache: &Cache, device: &Properties) -> Self {
        let folder = |path| Arc::new(Folder { path, pruned: AtomicBool::new(false) }) as Arc<dyn CacheStore>;
        let store = match cache {
            Cache::User => user_folder().map(folder),
            Cache::Folder(path) => Some(folder(path.clone())),
            Cache::Custom(store) => Some(store.clone()),
            Cache::Off => None,
        };
        let names = [VERSION, &device.name, &device.platform, &device.version, &device.driver_version];
        Self {
            store,
            device: hash(&[&hash(&names.map(str::as_bytes)).to_le_bytes(), &[device.address_bits as u8]])
                .to_le_bytes(),
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.store.is_some()
    }

    /// The name of what depends on this device, its driver and these two things.
    pub(crate) fn key(&self, first: &[u8], second: &[u8]) -> Key {
        Key(hash(&[&self.device, first, second]))
    }

    pub(crate) fn load(&self, key: Key) -> Option<Vec<u8>> {
        let entry = self.store.as_ref()?.load(&format!("{:032x}", key.0))?;
        let (stated, contents) = entry.split_first_chunk::<CHECKSUM_BYTES>()?;
        (*stated == checksum(key, contents)).then(|| contents.to_vec())
    }

    pub(crate) fn store(&self, key: Key, contents: &[u8]) {
        let fits = (1..=MAX_CACHE_ENTRY_BYTES - CHECKSUM_BYTES).contains(&contents.len());
        if let (Some(store), true) = (&self.store, fits) {
            store.store(&format!("{:032x}", key.0), &[&checksum(key, contents), contents].concat());
        }
    }
}

fn checksum(key: Key, contents: &[u8]) -> [u8; CHECKSUM_BYTES] {
    hash(&[&key.0.to_le_bytes(), contents]).to_le_bytes()
}

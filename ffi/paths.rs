//! Files by path, and .npz archives, which only the hosted library has.

#[cfg(not(feature = "hosted"))]
pub(crate) use bare::{open, open_bytes, save, save_trace};
#[cfg(feature = "hosted")]
pub(crate) use hosted::{decode, open, open_bytes, save, save_trace};

use core::ffi::c_char;
use libtensor_core::Result;
use libtensor_core::engine::Engine;
use libtensor_core::formats::{Contents, FileId};
use libtensor_core::profile::Profile;

#[cfg(feature = "hosted")]
mod hosted {
    use super::*;
    use libtensor::files;
    pub(crate) use libtensor::files::open_bytes_in as open_bytes;
    use std::path::Path;

    /// # Safety
    /// `path` is null or a string, and nothing changes that file in place while it is used.
    pub(crate) unsafe fn open(engine: &mut Engine<'_>, path: *const c_char) -> Result<FileId> {
        // SAFETY: the caller's promise.
        unsafe { files::map_in(engine, decode(path)?) }
    }

    /// # Safety
    /// `path` is null or a string.
    pub(crate) unsafe fn save(
        engine: &mut Engine<'_>,
        path: *const c_char,
        mut contents: Contents<'_>,
        by_extension: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let path = unsafe { decode(path) }?;
        if by_extension {
            contents.format = files::format_of(path)?;
        }
        files::save_from(engine, path, &contents)
    }

    /// # Safety
    /// `path` is null or a string.
    pub(crate) unsafe fn save_trace(profile: &Profile<'_>, path: *const c_char) -> Result<()> {
        // SAFETY: the caller's promise.
        files::save_trace(profile, unsafe { decode(path) }?)
    }

    /// Where the system takes any bytes as a path, so do we.
    ///
    /// # Safety
    /// `path` is null or a string that stays unchanged for `'a`.
    pub(crate) unsafe fn decode<'a>(path: *const c_char) -> Result<&'a Path> {
        #[cfg(unix)]
        if !path.is_null() {
            use std::os::unix::ffi::OsStrExt;
            // SAFETY: the caller passes a string.
            return Ok(
                std::ffi::OsStr::from_bytes(unsafe { core::ffi::CStr::from_ptr(path) }.to_bytes()).as_ref()
            );
        }
        // SAFETY: the caller passes a string or null.
        unsafe { crate::pointers::string(path) }.map(Path::new)
    }
}

#[cfg(not(feature = "hosted"))]
mod bare {
    use super::*;
    use libtensor_core::error;

    pub(crate) unsafe fn open(_: &mut Engine<'_>, _: *const c_char) -> Result<FileId> {
        Err(error!(Unsupported, "bare metal has no paths; open the file's bytes"))
    }

    pub(crate) fn open_bytes<'m>(engine: &mut Engine<'m>, bytes: &'m [u8]) -> Result<FileId> {
        engine.open_file(bytes)
    }

    pub(crate) unsafe fn save(_: &mut Engine<'_>, _: *const c_char, _: Contents<'_>, _: bool) -> Result<()> {
        Err(error!(Unsupported, "bare metal has no paths; save to a buffer or a callback"))
    }

    pub(crate) unsafe fn save_trace(_: &Profile<'_>, _: *const c_char) -> Result<()> {
        Err(error!(Unsupported, "bare metal has no paths; format the trace as text"))
    }
}

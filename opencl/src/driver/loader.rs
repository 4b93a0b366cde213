//! Where OpenCL libraries are, and how each kind is loaded.
//!
//! Android keeps an app from most of the vendor's libraries. Those that it cannot open by name may still load in the
//! linker namespace `sphal`, which is for the vendor's code within a process, through `libvndksupport.so`.

use libtensor_core::{Error, error};
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

macro_rules! library_names {
    ($first:literal $(, $other:literal)*) => {
        /// Where drivers live, in the order tried: the ICD loader, then those that ship without one.
        const LIBRARY_NAMES: &[&str] = &[$first $(, $other)*];
        /// The message for when none of them loads, with a place for the cause.
        const NONE_LOADS: &str = concat!("no OpenCL 1.2 library loads; tried ", $first $(, ", ", $other)*, " ({})");
    };
}

#[cfg(target_vendor = "apple")]
library_names!("/System/Library/Frameworks/OpenCL.framework/OpenCL");
#[cfg(not(target_vendor = "apple"))]
library_names!("libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so", "libPVROCL.so");

/// The wrappers around the drivers of Google's phones and of cars.
const ANDROID_NAMES: [&str; 2] = ["libOpenCL-pixel.so", "libOpenCL-car.so"];
/// Android's folders, less the `64` of a 64-bit program's, and the drivers within them.
const ANDROID_FOLDERS: [&str; 3] = ["/vendor/lib", "/system/vendor/lib", "/system/lib"];
const ANDROID_FILES: [&str; 3] = ["libOpenCL.so", "egl/libGLES_mali.so", "libPVROCL.so"];

type LoadInSphal = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
type FindFunction = unsafe extern "C" fn(*const c_char) -> *mut c_void;

fn sphal_loader() -> Option<LoadInSphal> {
    // SAFETY: Android gives the function this signature.
    unsafe { Library::open("libvndksupport.so".as_ref()).ok()?.function("android_load_sphal_library") }
}

/// Whether Android's libraries are there, whatever this program was built for.
fn is_android() -> bool {
    cfg!(target_os = "android") || sphal_loader().is_some()
}

/// The libraries to try, in order.
pub(crate) fn library_names() -> Vec<String> {
    let mut names: Vec<String> = LIBRARY_NAMES.iter().map(|&name| name.into()).collect();
    if is_android() {
        let bits = if usize::BITS == 64 { "64" } else { "" };
        names.extend(ANDROID_NAMES.map(String::from));
        for folder in ANDROID_FOLDERS {
            names.extend(ANDROID_FILES.map(|file| format!("{folder}{bits}/{file}")));
        }
    }
    names
}

/// The error for when none of those loads, given why each did not.
pub(crate) fn none_loads(causes: &[String]) -> Error {
    // A library that is there, and does not load, says more than those that are absent.
    let is_absent = |cause: &&String| cause.contains("No such file") || cause.ends_with("\" not found");
    let cause = causes.iter().min_by_key(is_absent).map_or("", String::as_str);
    if is_android() {
        error!(
            NoLibrary,
            "no OpenCL 1.2 library loads; an app's manifest needs <uses-native-library> for it ({})", cause
        )
    } else {
        error!(NoLibrary, NONE_LOADS, cause)
    }
}

/// Why a driver that is registered with the ICD loader does not load, if it does not.
pub(crate) fn why_unloadable(name: &OsStr) -> Option<String> {
    Library::open(name).err()
}

/// A library that stays for the rest of the process: drivers run threads of their own, and few survive being unloaded.
pub(super) struct Library {
    loaded: ManuallyDrop<libloading::Library>,
    /// How a wrapper gives out its driver's functions.
    find: Option<FindFunction>,
}

impl Library {
    fn new(loaded: libloading::Library) -> Self {
        Self { loaded: ManuallyDrop::new(loaded), find: None }
    }

    /// The error is the system's, and names the library.
    fn open(name: &OsStr) -> Result<Self, String> {
        // SAFETY: the user or the system named this library, whose initialisers are sound.
        unsafe { libloading::Library::new(name) }.map(Self::new).map_err(|cause| {
            let (cause, shown) = (cause.to_string(), name.to_string_lossy());
            if cause.contains(&*shown) { cause } else { format!("{shown}: {cause}") }
        })
    }

    fn open_in_sphal(name: &OsStr) -> Option<Self> {
        let (load, name) = (sphal_loader()?, CString::new(name.as_bytes()).ok()?);
        // SAFETY: as in `open`. The result is null, or a handle such as `dlopen` gives.
        unsafe {
            let handle = NonNull::new(load(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL))?;
            Some(Self::new(libloading::os::unix::Library::from_raw(handle.as_ptr()).into()))
        }
    }

    /// Loads an OpenCL library, and if it is a wrapper, turns its driver on.
    pub(super) fn load(name: &OsStr) -> Result<Self, String> {
        let mut library = Self::open(name).or_else(|cause| Self::open_in_sphal(name).ok_or(cause))?;
        // SAFETY: the wrappers give these names those signatures.
        unsafe {
            if let Some(enable) = library.function::<unsafe extern "C" fn()>("enableOpenCL") {
                enable();
            }
            library.find = library.function("loadOpenCLPointer");
        }
        Ok(library)
    }

    /// # Safety
    /// `F` is the type of a pointer to the function of that name.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        let name = CString::new(name).ok()?;
        // SAFETY: a terminated string, and the caller's promise.
        unsafe {
            match self.find.and_then(|find| NonNull::new(find(name.as_ptr()))) {
                Some(found) => Some(std::mem::transmute_copy(&found)),
                None => self.loaded.get(name.as_bytes_with_nul()).ok().map(|symbol| *symbol),
            }
        }
    }
}

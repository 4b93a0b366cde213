//! How a device is chosen and opened.

use crate::Cache;
use crate::process::variable;
use std::path::PathBuf;
use std::time::Duration;

/// How to choose and open a device. Start from `Options::default()`, which takes the best one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// An index into [`devices`](crate::devices); `gpu`, `cpu` or `accelerator`; or part of a
    /// device's name, platform or version, in any case. Without it, the `TENSOR_DEVICE` variable.
    pub device: Option<String>,
    pub(crate) library: Option<PathBuf>,
    /// Copies between host and device even where they share memory, and imports no dma-buf.
    pub force_copies: bool,
    /// Where built kernels and tuning results are kept.
    pub cache: Cache,
    /// The most bytes of released buffers that are kept for reuse. Without it, an eighth of the
    /// device's memory and at most 1 GiB. More than 32 MiB are kept only while a loop reuses them.
    /// Below 64, every buffer has its exact size.
    pub spare_bytes: Option<usize>,
    /// How long one wait for the device may take before the device counts as lost. Without it, the
    /// `TENSOR_DEVICE_TIMEOUT_MS` variable, and without that, no limit. With a limit, the device
    /// works on copies of wrapped memory.
    pub device_timeout: Option<Duration>,
}

#[allow(unsafe_code)]
impl Options {
    /// Names the OpenCL library to load, and no other. The default is the `OPENCL_DYLIB_PATH`
    /// variable, and without that, the usual names.
    ///
    /// # Safety
    /// Loading a library runs its code: it is an OpenCL driver or loader.
    pub unsafe fn set_library(&mut self, path: impl Into<PathBuf>) {
        self.library = Some(path.into());
    }

    pub(crate) fn device_timeout(&self) -> libtensor_core::Result<Option<Duration>> {
        let (None, Some(text)) = (self.device_timeout, variable("TENSOR_DEVICE_TIMEOUT_MS")) else {
            return Ok(self.device_timeout);
        };
        let text = text.to_string_lossy();
        let bad =
            |_| libtensor_core::error!(Argument, "TENSOR_DEVICE_TIMEOUT_MS is '{}', not a number", &*text);
        let millis: u64 = text.trim().parse().map_err(bad)?;
        Ok((millis > 0).then(|| Duration::from_millis(millis)))
    }
}

//! Finds the library, lists its devices best first, and chooses one.

use crate::driver::{Api, Device, is_inherited, library_names, none_loads, starting, why_unloadable};
use crate::process::variable;
use crate::{DeviceKind, Options, Properties};
use libtensor_core::{Error, Result, ensure, error};
use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::sync::{Mutex, PoisonError};

type Found = (Device, Properties);

/// Every device that runs OpenCL 1.2 or later, best first: GPUs before accelerators before CPUs,
/// discrete before integrated, then by compute units and clock.
///
/// Only [`Options::set_library`] matters here. The list is never empty: the error is `NoLibrary`,
/// `NoPlatform` or `NoDevice`, and says what was tried.
pub fn devices(options: &Options) -> Result<Vec<Properties>> {
    Ok(list(options)?.into_iter().map(|(_, properties)| properties).collect())
}

/// The device that the options or the environment ask for.
pub(crate) fn choose(options: &Options) -> Result<Found> {
    let mut found = list(options)?;
    let from_environment = || variable("TENSOR_DEVICE").map(|name| name.to_string_lossy().into_owned());
    let wanted = options.device.clone().or_else(from_environment).unwrap_or_default();
    let lower = wanted.trim().to_lowercase();
    match found.iter().enumerate().position(|(index, (_, device))| matches(&lower, index, device)) {
        Some(index) => Ok(found.swap_remove(index)),
        None => {
            let names = found.iter().map(|(_, device)| &*device.name).collect::<Vec<_>>().join("; ");
            Err(error!(NoDevice, "no OpenCL device matches '{}'; there is {}", &*wanted, &*names))
        }
    }
}

fn matches(wanted: &str, index: usize, device: &Properties) -> bool {
    match (wanted, wanted.parse::<usize>()) {
        (_, Ok(number)) => number == index,
        ("gpu", _) => device.kind == DeviceKind::Gpu,
        ("cpu", _) => device.kind == DeviceKind::Cpu,
        ("accelerator", _) => device.kind == DeviceKind::Accelerator,
        _ => [&device.name, &device.platform, &device.version]
            .iter()
            .any(|text| text.to_lowercase().contains(wanted)),
    }
}

/// The library that [`list`] takes its devices from.
pub(crate) fn library(options: &Options) -> Result<Api> {
    list(options).map(|found| found[0].0.api())
}

pub(crate) fn list(options: &Options) -> Result<Vec<Found>> {
    ensure!(
        !is_inherited(),
        NoDevice,
        "the OpenCL driver was started before a fork, and works only in the parent; fork first, or exec"
    );
    starting(|| match options.library.clone().map(OsString::from).or_else(|| variable("OPENCL_DYLIB_PATH")) {
        Some(path) => {
            ensure!(!path.is_empty(), NoLibrary, "the path of the OpenCL library is empty");
            let unloadable =
                |cause: String| error!(NoLibrary, "the OpenCL library did not load: {}", &*cause);
            list_in(Api::load(&path).map_err(unloadable)?, &path)
        }
        None => list_in_usual_libraries(),
    })
}

fn list_in_usual_libraries() -> Result<Vec<Found>> {
    // A loader without an .icd file must not hide a driver that goes by another name.
    let (mut failure, mut causes) = (None, Vec::new());
    for name in library_names().iter().map(OsStr::new) {
        match Api::load(name).map(|api| list_in(api, name)) {
            Ok(Ok(found)) => return Ok(found),
            Ok(Err(error)) => failure = failure.or(Some(error)),
            Err(cause) => causes.push(cause),
        }
    }
    Err(failure.unwrap_or_else(|| none_loads(&causes)))
}

/// Why the first driver that is registered with the ICD loader, and does not load, does not. The
/// loader passes over such a driver without a word.
fn unloadable_driver() -> Option<String> {
    let folder = variable("OCL_ICD_VENDORS").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    let files = std::fs::read_dir(folder).ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut files: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "icd")).collect();
    files.sort();
    files.iter().find_map(|file| why_unloadable(std::fs::read_to_string(file).ok()?.trim().as_ref()))
}

fn list_in(api: Api, name: &OsStr) -> Result<Vec<Found>> {
    // Some drivers list no device to one thread while another is still initialising them.
    static LISTING: Mutex<()> = Mutex::new(());
    let _alone = LISTING.lock().unwrap_or_else(PoisonError::into_inner);
    let platforms = api.platforms()?;
    let (name, platform_count) = (name.to_string_lossy(), platforms.len());
    if platform_count == 0 {
        return Err(match name.contains("libOpenCL").then(unloadable_driver).flatten() {
            Some(cause) => error!(NoPlatform, "no OpenCL platform, since a driver did not load: {}", &*cause),
            None => error!(NoPlatform, "no OpenCL platform is installed; {} lists none", &*name),
        });
    }
    // Nor does one broken platform or device hide the others.
    let (mut found, mut failure) = (Vec::new(), None);
    for devices in platforms {
        for device in devices.inspect_err(|&fault| failure = Some(fault)).unwrap_or_default() {
            match device.properties() {
                Ok(properties) => found.extend(properties.map(|properties| (device, properties))),
                Err(fault) => failure = Some(fault),
            }
        }
    }
    if found.is_empty() {
        let none =
            error!(NoDevice, "no OpenCL 1.2 device is on the {} platform(s) of {}", platform_count, &*name);
        return Err(failure.map_or(none, Error::from));
    }
    found.sort_by_key(|(_, p)| {
        Reverse((p.kind, !p.unified_memory, p.compute_units.saturating_mul(p.clock_mhz.max(1))))
    });
    Ok(found)
}

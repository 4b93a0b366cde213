//! Finds the library, lists its devices best first, and chooses one.

use crate::driver::{Api, Device, LIBRARY_NAMES};
use crate::options::variable;
use crate::{DeviceKind, Options, Properties};
use libtensor_core::{Error, Result, Status, ensure, error};
use std::cmp::Reverse;
use std::ffi::OsString;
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

fn list(options: &Options) -> Result<Vec<Found>> {
    // Some drivers list no device to one thread while another is still initialising them.
    static LISTING: Mutex<()> = Mutex::new(());
    let _alone = LISTING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(path) = options.library.clone().map(OsString::from).or_else(|| variable("OPENCL_DYLIB_PATH"))
    {
        ensure!(!path.is_empty(), NoLibrary, "the path of the OpenCL library is empty");
        return list_in(&path);
    }
    // A loader without an .icd file must not hide a driver that goes by another name.
    let mut failure = None;
    for name in LIBRARY_NAMES {
        match list_in(&name.into()) {
            Ok(found) => return Ok(found),
            Err(error) if error.status() == Status::NoLibrary => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let names = || LIBRARY_NAMES.join(", ");
    Err(failure.unwrap_or_else(|| error!(NoLibrary, "no OpenCL 1.2 library loads; tried {}", &*names())))
}

fn list_in(name: &OsString) -> Result<Vec<Found>> {
    let platforms = Api::load(name)?.platforms()?;
    let (name, platform_count) = (name.to_string_lossy(), platforms.len());
    ensure!(platform_count > 0, NoPlatform, "no OpenCL platform is installed; {} lists none", &*name);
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

//! The only code that calls the OpenCL library: its entry points, and owners of its objects.

#![allow(unsafe_code)]

mod calls;
mod fault;
mod guard;
mod import;
mod library;
mod loader;
mod query;

pub(crate) use calls::{Driver, Event, Grid, Kernel, Mem, Program, Queue};
pub(crate) use fault::{Call, Fault};
pub(crate) use guard::starting;
pub(crate) use import::{Handover, Importer};
pub(crate) use library::{Api, driver_is_gone, is_inherited};
pub(crate) use loader::{library_names, none_loads, why_unloadable};
pub(crate) use query::{Device, Parameter, Space};

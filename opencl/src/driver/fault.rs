//! Failed driver calls, and the errors that they become.

use libtensor_core::{Error, error};
use opencl_sys::*;

/// The result of a driver call.
pub(crate) type Call<T = ()> = Result<T, Fault>;

/// A driver call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub call: &'static str,
    pub code: cl_int,
}

impl Fault {
    #[inline]
    pub(super) fn check(call: &'static str, code: cl_int) -> Call {
        if code == CL_SUCCESS { Ok(()) } else { Err(Self { call, code }) }
    }

    /// Whether giving memory back to the driver could help.
    pub(crate) fn is_memory(self) -> bool {
        matches!(self.code, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY)
    }

    /// The code's name in the specification, for those that the backend's calls can return.
    pub(crate) fn name(self) -> &'static str {
        macro_rules! names {
            ($($name:ident)*) => {
                match self.code { $($name => stringify!($name),)* _ => "an unusual code" }
            };
        }
        names! {
            CL_DEVICE_NOT_FOUND CL_DEVICE_NOT_AVAILABLE CL_COMPILER_NOT_AVAILABLE
            CL_MEM_OBJECT_ALLOCATION_FAILURE CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY
            CL_PROFILING_INFO_NOT_AVAILABLE CL_BUILD_PROGRAM_FAILURE CL_MAP_FAILURE
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST CL_INVALID_VALUE CL_INVALID_PLATFORM
            CL_INVALID_DEVICE CL_INVALID_CONTEXT CL_INVALID_COMMAND_QUEUE CL_INVALID_MEM_OBJECT
            CL_INVALID_BINARY CL_INVALID_BUILD_OPTIONS CL_INVALID_PROGRAM_EXECUTABLE CL_INVALID_KERNEL_NAME
            CL_INVALID_ARG_INDEX CL_INVALID_ARG_VALUE CL_INVALID_ARG_SIZE CL_INVALID_KERNEL_ARGS
            CL_INVALID_WORK_GROUP_SIZE CL_INVALID_WORK_ITEM_SIZE CL_INVALID_GLOBAL_OFFSET
            CL_INVALID_OPERATION CL_INVALID_BUFFER_SIZE CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_PROPERTY
        }
    }
}

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        let (call, name, code) = (fault.call, fault.name(), fault.code);
        if fault.is_memory() {
            error!(Memory, "the device is out of memory: {} returned {}", call, name)
        } else {
            error!(Device, "{} returned {} ({})", call, name, code)
        }
    }
}

/// Calls an entry point that returns a status.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        Fault::check(stringify!($name), ($api.$name)($($argument),*))
    };
}

/// Calls an entry point that returns an address, and its status through a last argument.
macro_rules! create {
    ($api:expr, $name:ident($($argument:expr),*)) => {{
        let mut code = CL_SUCCESS;
        let made = ($api.$name)($($argument,)* &mut code);
        let missing = Fault { call: stringify!($name), code: CL_OUT_OF_HOST_MEMORY };
        Fault::check(missing.call, code).and(NonNull::new(made).ok_or(missing))
    }};
}

pub(super) use {call, create};

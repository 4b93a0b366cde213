//! One of the user's kernels, built, with what the driver says of its parameters.

use crate::bound::Bound;
use crate::driver::{Driver, Parameter, Program, Space};
use libtensor_core::{Result, error};
use opencl_sys::CL_INVALID_KERNEL_NAME;
use std::ffi::CString;
use std::rc::Rc;

pub(crate) struct UserKernel {
    pub program: Program,
    pub entry: CString,
    /// The object that eager launches share.
    pub shared: Rc<Bound>,
    pub parameters: Vec<Option<Parameter>>,
}

impl UserKernel {
    pub(crate) fn new(driver: &Driver, program: Program, entry: &CString) -> Result<Self> {
        let kernel = driver.kernel(&program, entry).map_err(|fault| match fault.code {
            CL_INVALID_KERNEL_NAME => {
                error!(NotFound, "the source has no kernel {}", &*entry.to_string_lossy())
            }
            _ => fault.into(),
        })?;
        let parameters = driver.parameters(&kernel)?;
        Ok(Self { program, entry: entry.clone(), shared: Rc::new(Bound::new(driver, kernel)?), parameters })
    }

    pub(crate) fn is_constant(&self, index: usize) -> bool {
        matches!(self.parameters.get(index), Some(Some(Parameter { space: Space::Constant, .. })))
    }
}

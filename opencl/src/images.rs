//! Images that are views of a buffer. A small GPU reads them through its texture cache.

use crate::driver::{Call, Driver, Mem};
use libtensor_core::DType;
use opencl_sys::{CL_FLOAT, CL_HALF_FLOAT, CL_UNSIGNED_INT32};
use std::cell::OnceCell;

/// The type of a texel's four channels. Every device with images reads all of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Texel {
    Floats,
    Halves,
    Words,
}

impl Texel {
    pub fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::F32 => Some(Self::Floats),
            DType::F16 => Some(Self::Halves),
            DType::U32 => Some(Self::Words),
            _ => None,
        }
    }

    pub fn size_bytes(self) -> usize {
        if self == Self::Halves { 8 } else { 16 }
    }
}

/// A buffer's views, one for each kind of texel. Each is made when it is first needed.
#[derive(Default)]
pub(crate) struct Images([OnceCell<Mem>; 3]);

impl Images {
    /// The view of the first `texels` of `buffer`. Both are the same at every call.
    pub fn get(&self, driver: &Driver, buffer: &Mem, texel: Texel, texels: usize) -> Call<&Mem> {
        let view = &self.0[texel as usize];
        if let Some(image) = view.get() {
            return Ok(image);
        }
        let channel_type = match texel {
            Texel::Floats => CL_FLOAT,
            Texel::Halves => CL_HALF_FLOAT,
            Texel::Words => CL_UNSIGNED_INT32,
        };
        let image = driver.image_over(buffer, channel_type, texels)?;
        Ok(view.get_or_init(|| image))
    }
}

//! The work on a storage's copies that only a device other than the host calls for.
//!
//! Attaching a backend names the table of it. So a firmware that opens none leaves that code out.

use super::Copies;
use crate::Result;
use crate::backend::Buffer;
use crate::command::Access;
use core::ops::Range;

/// Each is the method of [`Copies`] with its name.
pub struct DeviceWork {
    pub place_on_device: fn(&mut Copies, u8) -> Result<()>,
    pub place_host_with_device: fn(&mut Copies) -> bool,
    pub hand_over: fn(&mut Copies, u8, Access) -> Result<Buffer>,
    pub free_on_device: fn(&mut Copies, u8) -> bool,
    pub zero_on_device: fn(&mut Copies, u8, Buffer, &Range<usize>) -> Result<()>,
    pub carry: fn(&mut Copies, [u8; 2], &Range<usize>, bool) -> Result<()>,
    pub gather_home: fn(&mut Copies) -> Result<()>,
}

pub const DEVICE_WORK: &DeviceWork = &DeviceWork {
    place_on_device: |copies, device| copies.place_on_device(device),
    place_host_with_device: |copies| copies.place_host_with_device(),
    hand_over: |copies, device, access| copies.hand_over(device, access),
    free_on_device: |copies, device| copies.free_on_device(device),
    zero_on_device: |copies, device, buffer, bytes| copies.zero_on_device(device, buffer, bytes),
    carry: |copies, ends, piece, keep| copies.carry(ends, piece, keep),
    gather_home: |copies| copies.gather_home(),
};

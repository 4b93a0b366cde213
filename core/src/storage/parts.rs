//! Mapping only the bytes that the host touches, for what it does, where its copy is a device's buffer.
//!
//! Without coherent caches, a driver invalidates what is mapped, and cleans what was mapped for writing. Firmware's
//! backends map whole buffers.

use super::{Cause, Copies, HOST};
use crate::backend::Buffer;
use crate::capacities::HOSTED;
use crate::command::Access;
use crate::{Layout, Result};
use core::ops::Range;

impl Copies<'_, '_> {
    /// [`reach`](Self::reach) on the host, where only the view may be touched. Unless the address is
    /// `lasting`, as that of a user's map is, it is good until the storage is next used.
    #[inline(always)]
    pub fn reach_view(
        &mut self,
        view: &Layout,
        access: Access,
        cause: Cause,
        lasting: bool,
    ) -> Result<Buffer> {
        if !HOSTED {
            return self.reach(HOST, view, access, cause);
        }
        let span = view.span();
        self.acquire(HOST, view, access, cause)?;
        if lasting && !access.writes() && self.state.needs_mapping() {
            // Later, the gaps between its slabs could not be filled.
            self.fetch(HOST, &span, access, cause)?;
        }
        let keeps_gaps = access.writes() && span.len() != view.size_bytes();
        let start =
            match self.map_part(&span, if keeps_gaps { Access::ReadWrite } else { access }, lasting)? {
                Some(start) => start,
                None => self.bind(HOST, access)?,
            };
        if access.writes() {
            self.note_write(HOST, &span);
        }
        Ok(start)
    }

    /// For a command of the host's that reads the storage. Its destination is bound first, and stays mapped.
    #[inline(always)]
    pub(super) fn map_whole_for_reading(&mut self) -> Result<Option<Buffer>> {
        if !HOSTED || self.state.maps > 0 {
            return Ok(None);
        }
        self.map_part(&(0..self.state.size_bytes), Access::Read, false)
    }

    /// Maps bytes of the host's copy, and returns where its first byte would lie. `None` if it needs no mapping.
    #[cfg(not(target_os = "none"))]
    pub(super) fn map_part(
        &mut self,
        bytes: &Range<usize>,
        access: Access,
        lasting: bool,
    ) -> Result<Option<Buffer>> {
        use crate::backend::{Mapped, Part};
        if !self.state.needs_mapping() {
            return Ok(None);
        }
        // The parts that transfers are using may go.
        self.settle(Access::ReadWrite)?;
        let (shared, size_bytes) = (self.state.shared, self.state.size_bytes);
        let buffer = self.buffer(shared);
        let part = Part { bytes: bytes.clone(), access, lasting, beside_lasting: self.state.maps > 0 };
        self.devices.counters.waits += u64::from(!self.state.host_holds);
        let mapped =
            self.devices.call_attached(shared, |backend| backend.map_part(buffer, size_bytes, &part))?;
        (self.state.host_holds, self.state.holds_parts) = (true, [matches!(mapped, Mapped::Part(_))]);
        let start = match mapped {
            Mapped::Whole(address) => self.state.address.insert(address).as_ptr(),
            Mapped::Part(start) => start,
        };
        Ok(Some(Buffer(start.expose_provenance())))
    }

    #[cfg(target_os = "none")]
    #[inline(always)]
    pub(super) fn map_part(&mut self, _: &Range<usize>, _: Access, _: bool) -> Result<Option<Buffer>> {
        Ok(None)
    }
}

//! The host memory that lies under a device's `CL_MEM_USE_HOST_PTR` buffers.
//!
//! OpenCL leaves work on two buffers over the same bytes undefined, even if it only reads.

use libtensor_core::backend::Buffer;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct HostRanges {
    /// Under our own buffers: sorted, and apart.
    shared: Vec<Range<usize>>,
    /// Under the user's, of which one may be adopted twice.
    adopted: Vec<(Buffer, Range<usize>)>,
}

impl HostRanges {
    /// The index of the first shared range that ends after an address.
    fn place(&self, address: usize) -> usize {
        self.shared.partition_point(|range| range.end <= address)
    }

    pub(crate) fn overlaps(&self, addresses: &Range<usize>) -> bool {
        let adopted = self.adopted.iter().map(|(_, range)| range);
        let mut near = self.shared.get(self.place(addresses.start)).into_iter().chain(adopted);
        near.any(|range| range.start < addresses.end && addresses.start < range.end)
    }

    /// The range overlaps no other.
    pub(crate) fn insert_shared(&mut self, addresses: Range<usize>) {
        self.shared.insert(self.place(addresses.start), addresses);
    }

    /// A shared range starts at this address.
    pub(crate) fn remove_shared(&mut self, address: usize) {
        self.shared.remove(self.place(address));
    }

    pub(crate) fn insert_adopted(&mut self, buffer: Buffer, addresses: Range<usize>) {
        self.adopted.push((buffer, addresses));
    }

    pub(crate) fn remove_adopted(&mut self, buffer: Buffer) {
        self.adopted.retain(|(other, _)| *other != buffer);
    }
}

//! The rules of coherence, as pure functions from the valid bytes of each copy to transfers.
//!
//! A *place* is an index into a storage's replicas: 0 is the host, the others are devices.

use super::intervals::Intervals;
use crate::backend::Buffer;
use core::ops::Range;

/// The source of bytes that are valid in no place.
pub const NOWHERE: usize = usize::MAX;

/// One copy of a storage.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Replica {
    /// The bytes that are up to date here.
    pub valid: Intervals,
    /// On a device, the buffer if there is one. The host's memory is in the storage itself.
    pub buffer: Buffer,
}

/// The *claim* of an access in `place`: the bytes that become valid there and, if it `writes`, stale
/// everywhere else. It is `bytes`, which are not empty, widened until every set stays within `capacity`.
#[inline(always)]
pub fn claim(
    replicas: &[Replica],
    place: usize,
    mut bytes: Range<usize>,
    writes: bool,
    capacity: usize,
) -> Range<usize> {
    // A wider claim costs no set a range that the narrower one did not, so one pass is enough.
    for (at, replica) in replicas.iter().enumerate() {
        if writes || at == place {
            bytes = replica.valid.widen(bytes, at == place, capacity);
        }
    }
    bytes
}

/// Notes an access, once all of its claim is up to date in `place`.
#[inline(always)]
pub fn commit(replicas: &mut [Replica], place: usize, claim: &Range<usize>, writes: bool) {
    for (at, replica) in replicas.iter_mut().enumerate() {
        if writes || at == place {
            replica.valid.set(claim, at == place);
        }
    }
}

/// Where `place` gets the byte at `at` from, and the end of the bytes for which that holds. After the
/// place itself, the host is the preferred source, and one whose bit is set in `lost` the last resort.
#[inline(always)]
pub fn source(replicas: &[Replica], place: usize, at: usize, lost: u32) -> (usize, usize) {
    let (valid, mut end) = replicas[place].valid.stretch(at);
    if valid {
        return (place, end);
    }
    let mut source = NOWHERE;
    for (other, replica) in replicas.iter().enumerate() {
        // A piece stops where a preferred place takes over, so that it serves those bytes itself.
        let (valid, change) = replica.valid.stretch(at);
        end = end.min(change);
        if valid {
            source = other;
            if lost >> other & 1 == 0 {
                break;
            }
        }
    }
    (source, end)
}

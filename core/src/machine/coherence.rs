//! The rules of coherence, as pure functions from the valid bytes of each copy to transfers.
//!
//! A *place* is an index into a storage's replicas: 0 is the host, the others are devices.

use super::intervals::Intervals;
use crate::backend::Buffer;
use core::ops::Range;

/// One copy of a storage.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replica {
    /// On a device, the buffer if there is one. The host's memory is in the storage itself.
    pub buffer: Buffer,
    /// The bytes that are up to date here.
    pub valid: Intervals,
}

/// What an access does to the valid bytes, widened until every set stays within its capacity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// These become valid in the place of the access. They include `owned`.
    pub valid: Range<usize>,
    /// These become stale everywhere else; empty for a read.
    pub owned: Range<usize>,
}

impl Claim {
    /// The claim of reading or writing `bytes`, which are not empty, in `place`.
    pub fn new(
        replicas: &[Replica],
        place: usize,
        bytes: Range<usize>,
        writes: bool,
        capacity: usize,
    ) -> Self {
        let mut valid = bytes;
        // A full set cannot be cut in two, so the write takes over the shorter of the two ends.
        // A wider write cuts no set that the narrower one left whole.
        for (_, other) in replicas.iter().enumerate().filter(|(at, _)| writes && *at != place) {
            match other.valid.split_by(&valid).filter(|_| other.valid.len() >= capacity) {
                Some(cut) if valid.start - cut.start < cut.end - valid.end => valid.start = cut.start,
                Some(cut) => valid.end = cut.end,
                None => {}
            }
        }
        let owned = if writes { valid.clone() } else { 0..0 };
        // A full set takes no further range, so the access grows until it touches the nearest.
        if let Some(own) = replicas.get(place).map(|own| &own.valid)
            && !own.has_room_for(&valid, capacity)
        {
            let below =
                own.iter().rfind(|range| range.end < valid.start).map(|range| valid.start - range.end);
            let above = own.first_from(valid.end).map(|range| range.start - valid.end);
            match (below, above) {
                (Some(gap), _) if above.is_none_or(|other| gap <= other) => valid.start -= gap,
                (_, gap) => valid.end += gap.unwrap_or(0),
            }
        }
        Self { valid, owned }
    }

    /// Notes the access, once everything in `valid` is up to date in `place`.
    pub fn commit(&self, replicas: &mut [Replica], place: usize) {
        for (at, replica) in replicas.iter_mut().enumerate() {
            if at == place {
                replica.valid.insert(&self.valid);
            } else if !self.owned.is_empty() {
                replica.valid.remove(&self.owned);
            }
        }
    }
}

/// Bytes that a place lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub bytes: Range<usize>,
    /// A place that has them all; `None` if no place has any.
    pub source: Option<usize>,
}

/// The first of `bytes` that `place` lacks. The host is the preferred source, and a place whose bit
/// is set in `lost` the last resort.
pub fn first_missing(replicas: &[Replica], place: usize, bytes: Range<usize>, lost: u32) -> Option<Missing> {
    let (mut start, mut end) = (bytes.start, bytes.end);
    let own = &replicas.get(place)?.valid;
    start = own.first_from(start).filter(|range| range.start <= start).map_or(start, |range| range.end);
    end = own.first_from(start).map_or(end, |range| end.min(range.start));
    if start >= end {
        return None;
    }
    let (mut source, mut unwritten_end) = (None, end);
    for (at, replica) in replicas.iter().enumerate() {
        match replica.valid.first_from(start) {
            Some(range) if range.start > start => unwritten_end = unwritten_end.min(range.start),
            Some(range) if source.is_none_or(|(chosen, _)| lost >> chosen & 1 == 1) => {
                // Stop where a preferred place takes over, so that it serves those bytes itself.
                source = Some((at, range.end.min(unwritten_end)));
            }
            _ => {}
        }
    }
    let end = source.map_or(unwritten_end, |(_, end)| end);
    Some(Missing { bytes: start..end, source: source.map(|(at, _)| at) })
}

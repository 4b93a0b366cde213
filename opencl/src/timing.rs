//! Device times of transfers and launches, while a profile is being taken.

use crate::driver::Event;
use crate::timeline::Timeline;
use libtensor_core::profile::MAX_SPANS;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

/// The most spans that still hold events. One more waits for the oldest.
const MAX_PENDING: usize = 1024;

/// The first and the last command of one call; none if it queued nothing.
struct Pending {
    first: Option<Event>,
    last: Option<Event>,
    /// The host's time once they were queued.
    queued_ns: u64,
}

pub(crate) struct Timing {
    start: Instant,
    pending: VecDeque<Pending>,
    /// On the device's clock, or for a span without times, the host's.
    spans: Vec<Result<Range<u64>, u64>>,
    /// The host's time less the device's. Each span gives an upper bound, and the least is kept.
    offset_ns: i128,
}

impl Timing {
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), pending: VecDeque::new(), spans: Vec::new(), offset_ns: i128::MAX }
    }

    pub(crate) fn push(&mut self, timeline: &mut Timeline, first: Option<Event>, last: Option<Event>) {
        if self.spans.len() + self.pending.len() >= MAX_SPANS {
            return;
        }
        self.pending.push_back(Pending { first, last, queued_ns: self.start.elapsed().as_nanos() as u64 });
        if self.pending.len() > MAX_PENDING {
            self.resolve_oldest(timeline);
        }
    }

    fn resolve_oldest(&mut self, timeline: &mut Timeline) {
        let Some(Pending { first, last, queued_ns }) = self.pending.pop_front() else { return };
        let times = first.as_ref().and_then(|first| {
            let last = last.as_ref().unwrap_or(first);
            let driver = timeline.outlast(last).then_some(&timeline.driver)?;
            let (device_queued_ns, end) = driver.times_ns(last).ok()?;
            self.offset_ns = self.offset_ns.min(i128::from(queued_ns) - i128::from(device_queued_ns));
            Some(driver.times_ns(first).ok()?.1.start..end.end)
        });
        self.spans.push(times.ok_or(queued_ns));
    }

    /// Reports and forgets every span, in nanoseconds since timing began.
    pub(crate) fn collect(&mut self, timeline: &mut Timeline, each: &mut dyn FnMut(Range<u64>)) {
        while !self.pending.is_empty() {
            self.resolve_oldest(timeline);
        }
        let on_host = |time: u64| u64::try_from(self.offset_ns.saturating_add(time.into())).unwrap_or(0);
        for span in self.spans.drain(..) {
            each(span.map_or_else(
                |time| time..time,
                |span| on_host(span.start)..on_host(span.end.max(span.start)),
            ));
        }
    }
}

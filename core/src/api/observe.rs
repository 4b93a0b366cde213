//! Watching a context: its counters, a trace callback, and profiles.

use super::{Clock, Context, Counters, Event, Finally, Profile};
use crate::Result;
use crate::engine::{Observer, Watcher};

impl Context {
    /// What the context has done, and what it holds.
    pub fn counters(&self) -> Result<Counters> {
        self.call(&"counters", |engine| Ok(engine.counters()))
    }

    /// Calls `trace` for each transfer, launch, error and step of planning, inside the call that causes it. It
    /// replaces the last such callback. A panic in it aborts the program.
    pub fn set_trace(&self, trace: impl FnMut(&Event<'_>) + Send + 'static) -> Result<()> {
        self.call(&"set_trace", |engine| engine.set_observer(Watcher::User, Some(Trace(trace))))
    }

    /// Drops the callback of [`set_trace`](Self::set_trace), if there is one.
    pub fn clear_trace(&self) -> Result<()> {
        self.call(&"clear_trace", |engine| engine.set_observer(Watcher::User, None::<Trace<fn(&Event<'_>)>>))
    }

    /// Times the first `spans` transfers and launches of `work`, and shows the profile to `inspect`,
    /// inside which the context is busy. It waits for the devices before and after `work`.
    pub fn profile<R>(
        &self,
        spans: usize,
        clock: Clock,
        work: impl FnOnce() -> Result<()>,
        inspect: impl FnOnce(Profile<'_>) -> R,
    ) -> Result<R> {
        self.call(&"profile", |engine| engine.begin_profile(spans, clock))?;
        let _release = Finally(|| {
            _ = self.call(&"profile", |engine| {
                engine.drop_profile();
                Ok(())
            });
        });
        work()?;
        self.call(&"profile", |engine| engine.end_profile().and_then(|()| engine.profile().map(inspect)))
    }
}

struct Trace<F>(F);

impl<F: FnMut(&Event<'_>) + 'static> Observer for Trace<F> {
    fn observe(&mut self, event: &Event<'_>) {
        /// A panic cannot leave this ABI, and so cannot leave a transfer half accounted for.
        extern "C" fn contained<F: FnMut(&Event<'_>)>(trace: &mut F, event: &Event<'_>) {
            trace(event);
        }
        if !matches!(event, Event::Queued) {
            contained(&mut self.0, event);
        }
    }
}

//! The queues of a device, the fences in them, and the verdict that it is lost.
//!
//! Everything goes through one in-order *main* queue. Only an upload or a map whose buffer is free
//! takes the *side* queue, so that it need not wait behind kernels that do not concern it.
//! Launches make no events: a fence is the event of a transfer or of a marker.
//!
//! A dma-buf that the main queue has acquired is released before the next fence, so whoever has waited for the
//! work on it may hand it on.

use crate::driver::{Call, Driver, Event, Fault, Handover, Mem, Queue, driver_is_gone, is_inherited};
use crate::staging::{Staged, Staging};
use libtensor_core::backend::{FOREVER, FenceNumber};
use libtensor_core::{Error, Result, error};
use std::cell::Cell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The most fences that are not known to be reached. One more waits for the oldest.
const MAX_MARKS: usize = 64;
/// Commands between fences. With the above, this bounds what the driver holds for us.
const MAX_UNMARKED: u64 = 256;
/// Launches between flushes, where the driver needs them. A flush is a call into the kernel, and until the
/// first the device idles.
const MAX_UNFLUSHED: u32 = 8;
/// From this size on, an upload is worth overlapping with work that is yet to be queued.
const LARGE_UPLOAD_BYTES: usize = 1 << 20;

/// The last work that used a buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastUse {
    /// Its place among the commands of the main queue.
    pub main: u64,
    /// The fence of its last upload on the side queue.
    pub side: FenceNumber,
}

/// A fence that is not known to be reached.
struct Mark {
    event: Event,
    /// The commands of the main queue that are done once it is.
    covers: u64,
    /// What its transfer works on, if that is not the memory that was asked for.
    staged: Option<Staged>,
}

/// An imported buffer that the main queue has acquired.
struct Acquired {
    /// That of its slot.
    id: u64,
    mem: Mem,
    handover: Handover,
    /// The user may be about to queue work on it, so no fence releases it.
    exposed: bool,
}

/// Where a transfer goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Main,
    /// The side queue, once this fence is reached.
    Side(FenceNumber),
}

pub(crate) struct Timeline {
    /// Fence `reached + 1 + k` is at index `k`.
    marks: VecDeque<Mark>,
    reached: FenceNumber,
    /// The commands given to the main queue, those that the newest mark covers, and those done.
    queued: u64,
    marked: u64,
    done: u64,
    /// The place of the newest launch.
    pub launched: u64,
    /// The launches since the main queue was flushed; always 0 unless the driver `needs_flushes`.
    unflushed: u32,
    needs_flushes: bool,
    acquired: Vec<Acquired>,
    /// The newest side upload that the main queue is ordered after.
    joined: FenceNumber,
    /// Whether the user has the main queue too, and may have put anything in it.
    pub exposed: Cell<bool>,
    timeout: Option<Duration>,
    pub staging: Staging,
    lost: Option<Error>,
    /// The driver stopped answering, so any call to it could block for good.
    pub hung: bool,
    pub main: Queue,
    side: Queue,
    pub driver: Driver,
}

impl Timeline {
    /// Takes the user's queue as the main one, or makes its own.
    pub(crate) fn new(
        driver: Driver,
        adopted: Option<Queue>,
        timeout: Option<Duration>,
        needs_flushes: bool,
    ) -> Call<Self> {
        Ok(Self {
            marks: VecDeque::with_capacity(MAX_MARKS),
            reached: 0,
            queued: 0,
            marked: 0,
            done: 0,
            launched: 0,
            unflushed: 0,
            needs_flushes,
            acquired: Vec::with_capacity(8),
            joined: 0,
            exposed: Cell::new(adopted.is_some()),
            timeout,
            staging: Staging::new(),
            lost: None,
            hung: false,
            main: adopted.map_or_else(|| driver.queue(false), Ok)?,
            side: driver.queue(false)?,
            driver,
        })
    }

    /// Fails if the device is lost.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match &self.lost {
            Some(error) => Err(*error),
            None if driver_is_gone() => Err(gone()),
            None => Ok(()),
        }
    }

    /// Whether a wait may end with work still running, so that the driver must not be given memory.
    pub(crate) fn may_abandon(&self) -> bool {
        self.timeout.is_some()
    }

    pub(crate) fn queue(&self, route: Route) -> &Queue {
        if route == Route::Main { &self.main } else { &self.side }
    }

    /// The event of a fence that is not known to be reached.
    pub(crate) fn event(&self, fence: FenceNumber) -> Option<&Event> {
        let index = usize::try_from(fence.checked_sub(self.reached + 1)?).ok()?;
        self.marks.get(index).map(|mark| &mark.event)
    }

    pub(crate) fn newest(&self) -> FenceNumber {
        self.reached + self.marks.len() as u64
    }

    /// Counts a command for the main queue, and returns its place. Call it before queueing.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<u64> {
        if self.queued - self.marked >= MAX_UNMARKED {
            self.fence()?;
        }
        Ok(self.count())
    }

    /// Like [`advance`](Self::advance), but places no fence, which in the middle of a command's
    /// launches would claim to cover them all.
    #[inline]
    pub(crate) fn count(&mut self) -> u64 {
        self.queued += 1;
        self.queued
    }

    /// Counts a launch that has been queued, and flushes if it is time. Each piece of a launch that was cut is
    /// a submission of its own, since a submission is what a watchdog times.
    #[inline]
    pub(crate) fn note_launch(&mut self, is_piece: bool) -> Result<()> {
        self.unflushed += u32::from(self.needs_flushes);
        if is_piece || self.unflushed >= MAX_UNFLUSHED { self.flush(Route::Main) } else { Ok(()) }
    }

    /// Sends on their way the launches that the driver may be holding back.
    #[inline]
    pub(crate) fn flush_launches(&mut self) -> Result<()> {
        if self.unflushed == 0 { Ok(()) } else { self.check().and_then(|()| self.flush(Route::Main)) }
    }

    /// Has the main queue acquire an imported buffer, unless it has. One that is `exposed` to the user's
    /// own work stays acquired until it is acquired for ours, or [reclaimed](Self::reclaim).
    pub(crate) fn acquire(&mut self, id: u64, mem: &Mem, handover: Handover, exposed: bool) -> Result<()> {
        if let Some(acquired) = self.acquired.iter_mut().find(|acquired| acquired.id == id) {
            acquired.exposed = exposed;
            return Ok(());
        }
        let mem =
            self.driver.share_buffer(mem).and_then(|mem| handover.acquire(&self.main, &mem).map(|()| mem));
        let mem = mem.map_err(|fault| self.diagnose(fault))?;
        self.acquired.push(Acquired { id, mem, handover, exposed });
        Ok(())
    }

    /// Lets the next fence release a buffer, and says whether it is acquired.
    pub(crate) fn reclaim(&mut self, id: u64) -> bool {
        let found = self.acquired.iter_mut().find(|acquired| acquired.id == id);
        found.map(|acquired| acquired.exposed = false).is_some()
    }

    /// Queues the release of what is acquired. Call it before queueing anything that can be waited for.
    #[inline]
    pub(crate) fn release_acquired(&mut self) -> Result<()> {
        while let Some(index) = self.acquired.iter().position(|acquired| !acquired.exposed) {
            let Acquired { mem, handover, .. } = &self.acquired[index];
            handover.release(&self.main, mem).map_err(|fault| self.diagnose(fault))?;
            self.acquired.swap_remove(index);
            self.count();
        }
        Ok(())
    }

    /// Orders whatever the user queues next after a buffer's upload.
    pub(crate) fn hand_over(&self, last: LastUse) {
        if let (Ok(()), Some(upload)) = (self.check(), self.event(last.side)) {
            _ = self.driver.barrier(&self.main, upload).or_else(|_| self.driver.wait(upload));
        }
    }

    /// Notes that the main queue's command at `place` uses a buffer, and orders it after any upload.
    #[inline]
    pub(crate) fn touch(&mut self, last: &mut LastUse, place: u64) -> Result<()> {
        if last.side > self.joined {
            self.join(last.side)?;
        }
        last.main = place;
        Ok(())
    }

    fn join(&mut self, side: FenceNumber) -> Result<()> {
        if let Some(Err(fault)) = self.event(side).map(|event| self.driver.barrier(&self.main, event)) {
            return Err(self.diagnose(fault));
        }
        self.joined = side;
        Ok(())
    }

    /// The first fence that covers a buffer's use on the main queue, and all that it covers.
    pub(crate) fn fence_after(&self, last: LastUse) -> Option<(FenceNumber, u64)> {
        let marks = (self.reached + 1..).zip(&self.marks).map(|(fence, mark)| (fence, mark.covers));
        [(0, self.done)].into_iter().chain(marks).find(|&(_, covers)| covers >= last.main)
    }

    /// The queue on which a buffer can be written soonest. `upload_bytes` is 0 for a map.
    pub(crate) fn route(&self, last: LastUse, upload_bytes: usize) -> Route {
        let Some((fence, covers)) = self.fence_after(last) else { return Route::Main };
        let overtakes = covers < self.launched || upload_bytes >= LARGE_UPLOAD_BYTES;
        if overtakes { Route::Side(fence) } else { Route::Main }
    }

    /// Waits, if need be, until there is room for one more fence.
    pub(crate) fn make_room(&mut self) -> Result<()> {
        if self.marks.len() == MAX_MARKS {
            self.wait(self.reached + 1, FOREVER)?;
        }
        Ok(())
    }

    /// Makes a fence of the command just queued, and sends it on its way.
    pub(crate) fn mark(&mut self, route: Route, event: Event, staged: Option<Staged>) -> Result<FenceNumber> {
        if route == Route::Main {
            self.marked = self.queued;
        }
        let covers = if route == Route::Main { self.queued } else { 0 };
        self.marks.push_back(Mark { event, covers, staged });
        self.flush(route)?;
        Ok(self.newest())
    }

    /// Succeeds or loses the device, since queued work cannot be taken back.
    fn flush(&mut self, route: Route) -> Result<()> {
        if route == Route::Main {
            self.unflushed = 0;
        }
        self.driver.flush(self.queue(route)).or_else(|fault| self.survive(fault))
    }

    /// The fence at which everything queued so far is done.
    pub(crate) fn fence(&mut self) -> Result<FenceNumber> {
        self.check()?;
        self.release_acquired()?;
        if self.marked == self.queued && !self.exposed.get() {
            return Ok(self.newest());
        }
        self.make_room()?;
        let event = match self.driver.marker(&self.main) {
            Ok(event) => event,
            // Finishing the queues reaches the fence just as well.
            Err(fault) => return self.survive(fault).map(|()| self.newest()),
        };
        self.mark(Route::Main, event, None)
    }

    /// Waits until a fence and all before it are reached, or says that the time ran out.
    pub(crate) fn wait(&mut self, fence: FenceNumber, timeout_ns: u64) -> Result<bool> {
        self.check()?;
        let deadline =
            (timeout_ns != FOREVER).then(|| Instant::now().checked_add(Duration::from_nanos(timeout_ns)));
        while let Some(mark) = self.marks.front().filter(|_| self.reached < fence) {
            match self.watch(&mark.event, deadline.flatten()) {
                Watch::Pending => return Ok(false),
                Watch::Complete => self.retire(),
                // Surviving reaches every fence.
                Watch::Failed(fault) => self.survive(fault)?,
                Watch::Hung => return Err(self.give_up()),
            }
        }
        Ok(true)
    }

    /// Waits for the command just queued, without making a fence of it.
    pub(crate) fn complete(&mut self, route: Route, event: &Event) -> Result<()> {
        self.flush(route)?;
        match self.watch(event, None) {
            Watch::Complete | Watch::Pending => {}
            Watch::Failed(fault) => {
                self.survive(fault)?;
                self.driver.wait(event).map_err(|fault| self.lose(fault))?;
            }
            Watch::Hung => return Err(self.give_up()),
        }
        if route == Route::Main {
            (self.done, self.marked) = (self.queued, self.queued);
        }
        Ok(())
    }

    /// Waits for a command that has been flushed, and says whether it ended well.
    pub(crate) fn outlast(&mut self, event: &Event) -> bool {
        match self.check().map(|()| self.watch(event, None)) {
            Ok(Watch::Complete) => return true,
            Ok(Watch::Hung) => _ = self.give_up(),
            _ => {}
        }
        false
    }

    /// Waits for everything queued so far.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let fence = self.fence()?;
        self.wait(fence, FOREVER).map(drop)
    }

    fn retire(&mut self) {
        if let Some(mark) = self.marks.pop_front() {
            self.reached += 1;
            self.done = self.done.max(mark.covers);
            mark.staged.into_iter().for_each(|staged| self.staging.land(staged));
        }
    }

    fn watch(&self, event: &Event, deadline: Option<Instant>) -> Watch {
        if deadline.is_some() || self.timeout.is_some() {
            let start = Instant::now();
            // A failure to ask is left to the blocking wait below.
            while self.driver.is_complete(event) == Ok(Ok(false)) {
                let now = Instant::now();
                if deadline.is_some_and(|deadline| now >= deadline) {
                    return Watch::Pending;
                } else if self.timeout.is_some_and(|timeout| now - start >= timeout) {
                    return Watch::Hung;
                }
                pause(now - start, deadline.map_or(Duration::MAX, |deadline| deadline - now));
            }
        }
        // Asking is no synchronisation point, so even a complete event is waited for.
        self.driver.wait(event).map_or_else(Watch::Failed, |()| Watch::Complete)
    }

    /// After a failed call: finishes both queues, and fails if that shows the device to be lost.
    #[cold]
    pub(crate) fn survive(&mut self, fault: Fault) -> Result<()> {
        self.check()?;
        for route in [Route::Side(0), Route::Main] {
            let queue = self.queue(route);
            // A failed launch has no event of its own, so a marker speaks for it.
            let marker = self.driver.marker(queue).and_then(|event| self.driver.flush(queue).map(|()| event));
            match marker.map(|event| self.watch(&event, None)) {
                Ok(Watch::Complete) => {}
                Ok(Watch::Hung) => return Err(self.give_up()),
                Err(_) if self.driver.finish(queue).is_ok() => {}
                _ => return Err(self.lose(fault)),
            }
        }
        while let Some(mark) = self.marks.front() {
            match self.driver.is_complete(&mark.event) {
                Ok(Ok(true)) => self.retire(),
                Ok(Err(fault)) => return Err(self.lose(fault)),
                _ => return Err(self.lose(fault)),
            }
        }
        Ok(())
    }

    /// The error for a failed call that queued nothing: its own, or that the device is lost.
    #[cold]
    pub(crate) fn diagnose(&mut self, fault: Fault) -> Error {
        self.survive(fault).err().unwrap_or_else(|| fault.into())
    }

    fn lose(&mut self, fault: Fault) -> Error {
        // Whatever still runs must be over before the engine reuses host memory.
        if self.timeout.is_none() {
            _ = (self.driver.finish(&self.side), self.driver.finish(&self.main));
        } else {
            self.hung |= self.marks.iter().any(|mark| matches!(self.watch(&mark.event, None), Watch::Hung));
        }
        let (call, name) = (fault.call, fault.name());
        *self.lost.get_or_insert(error!(Lost, "the device is lost: {} gave {} ({})", call, name, fault.code))
    }

    fn give_up(&mut self) -> Error {
        self.hung = true;
        let millis = self.timeout.map_or(0, |timeout| timeout.as_millis() as usize);
        *self.lost.get_or_insert(error!(Lost, "the device is lost: it timed out after {} ms", millis))
    }

    /// Changes to queues that time their commands, or back. False if the user's queue cannot.
    pub(crate) fn set_timed(&mut self, timed: bool) -> Result<bool> {
        if !self.exposed.get() {
            // The main queue is about to go, and only it can release what it has acquired.
            self.acquired.iter_mut().for_each(|acquired| acquired.exposed = false);
        }
        self.finish()?;
        if self.exposed.get() && timed && !self.driver.queue_traits(&self.main)?.1 {
            return Ok(false);
        }
        let side = self.driver.queue(timed)?;
        if !self.exposed.get() {
            self.main = self.driver.queue(timed)?;
        }
        self.side = side;
        Ok(true)
    }
}

#[cold]
fn gone() -> Error {
    match is_inherited() {
        true => error!(Lost, "the device was opened before a fork, and works only in the parent process"),
        false => error!(Lost, "the process is exiting"),
    }
}

enum Watch {
    Complete,
    Pending,
    Failed(Fault),
    Hung,
}

/// Gives way between two polls, for longer the longer the wait has been.
fn pause(waited: Duration, left: Duration) {
    if waited < Duration::from_micros(200) {
        std::thread::yield_now();
    } else {
        std::thread::sleep((waited / 16).min(Duration::from_millis(1)).min(left));
    }
}

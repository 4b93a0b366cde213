//! An error on bare metal: one word, so that a `Result` travels in registers.
//!
//! It is the address of a [`Reason`] that has its words. Else the lowest bit is set, and above the
//! flags lie the status, the [`Topic`], and one more than the topic's count.

#![allow(unsafe_code)]

use super::{Detail, Reason, Status, Topic, write_number, write_template};
use core::num::NonZeroUsize;

const WROTE: usize = 2;
const STATUS_SHIFT: u32 = 2;
const TOPIC_SHIFT: u32 = 7;
const COUNT_SHIFT: u32 = 11;

/// What stands for a message, by status and then by topic. One text takes less flash than a table of them.
const STATUSES: &str = ",bad argument,bad handle,bad shape,bad element type,limit reached,out of memory,busy,\
    unwritten,read-only,overlap,call out of order,unsupported,transfer forbidden,timed out,device failed,\
    device lost,,,,no such device,bad file,not found,I/O error";
const TOPICS: &str = ",: null,limits.tensors from ,limits.storages from ,limits.commands from ,\
    limits.devices from ,limits.objects from ,table_bytes by ,pool_bytes by ,: its callback returned ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Repr(NonZeroUsize);

impl Repr {
    #[inline(always)]
    pub fn new(reason: &'static Reason, details: &[Detail<'_>]) -> Self {
        if reason.topic == Topic::None && !reason.template.is_empty() {
            return Self(core::ptr::NonNull::from(reason).expose_provenance());
        }
        let code = Self::code(reason.status, reason.topic);
        match details.last().filter(|_| reason.topic >= Topic::Tensors) {
            Some(&Detail::Count(count)) => code.counting(count),
            Some(&Detail::Signed(count)) => code.counting(count as usize),
            _ => code,
        }
    }

    #[inline(always)]
    fn code(status: Status, topic: Topic) -> Self {
        Self(NonZeroUsize::MIN | (status as usize) << STATUS_SHIFT | (topic as usize) << TOPIC_SHIFT)
    }

    #[inline(always)]
    fn counting(self, count: usize) -> Self {
        if count < usize::MAX >> COUNT_SHIFT { Self(self.0 | (count + 1) << COUNT_SHIFT) } else { self }
    }

    #[inline(always)]
    fn reason(&self) -> Option<&'static Reason> {
        const { assert!(align_of::<Reason>() > WROTE) };
        let address = core::ptr::with_exposed_provenance::<Reason>(self.0.get() & !WROTE);
        // SAFETY: without its lowest bit, the word is what `new` made of a `&'static Reason`.
        (self.0.get() & 1 == 0).then(|| unsafe { &*address })
    }

    #[inline(never)]
    pub fn status(self) -> Status {
        match self.reason() {
            Some(reason) => reason.status,
            // SAFETY: `code` put a status into these five bits.
            None => unsafe {
                core::mem::transmute::<u32, Status>((self.0.get() >> STATUS_SHIFT) as u32 & 31)
            },
        }
    }

    #[inline(always)]
    pub fn is_null_handle(&self) -> bool {
        *self == Self::code(Status::Handle, Topic::Null)
    }

    #[inline(always)]
    pub fn set_call(&mut self, _: &'static &'static str) {}

    #[inline(always)]
    pub fn set_file(&mut self, _: &str) {}

    #[inline(always)]
    pub fn set_layer(&mut self, _: &str) {}

    pub fn set_wrote(&mut self) {
        self.0 |= WROTE;
    }

    pub fn wrote(&self) -> bool {
        self.0.get() & WROTE != 0
    }

    pub fn write_to(&self, out: &mut dyn FnMut(&[u8])) {
        if let Some(reason) = self.reason() {
            return write_template(reason.template, out, |_| None);
        }
        let topic = self.0.get() >> TOPIC_SHIFT & 15;
        out(entry(STATUSES, self.status() as usize));
        if (Topic::Tensors as usize..=Topic::PoolBytes as usize).contains(&topic) {
            out(b"; raise ");
        }
        out(entry(TOPICS, topic));
        match (self.0.get() >> COUNT_SHIFT).checked_sub(1) {
            Some(count) => write_number(count, out),
            None if topic >= Topic::Tensors as usize => out(b"..."),
            None => {}
        }
    }
}

#[inline(never)]
fn entry(list: &str, index: usize) -> &[u8] {
    list.as_bytes().split(|&byte| byte == b',').nth(index).unwrap_or_default()
}

//! An error where there is an operating system: its reason and every detail, packed into a few bytes.

use super::{Detail, Reason, Status, Topic, write_number, write_template};
use crate::DType;

const DETAIL_BYTES: usize = 101;
const COUNT: u8 = 1;
const SIGNED: u8 = 2;
const DTYPE: u8 = 3;
const TEXT: u8 = 4;
/// `DIMS + rank` tags a shape.
const DIMS: u8 = 8;
/// Ends a text; UTF-8 never holds it.
const TEXT_END: u8 = 0xff;

/// Writes the message with this number, if it still has it.
pub type WriteArchived = fn(usize, &mut dyn FnMut(&[u8])) -> bool;

#[derive(Clone, Copy, Debug)]
pub struct Archive(pub WriteArchived);

/// The number among the details tells messages apart.
impl PartialEq for Archive {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Archive {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Repr {
    reason: &'static Reason,
    call: Option<&'static &'static str>,
    wrote: bool,
    len: u8,
    /// The bytes of a file's path, which follow the `len` bytes of details.
    path_len: u8,
    details: [u8; DETAIL_BYTES],
}

impl Repr {
    #[cold]
    #[inline(never)]
    pub fn new(reason: &'static Reason, details: &[Detail<'_>]) -> Self {
        let mut notes = Self { reason, call: None, wrote: false, len: 0, path_len: 0, details: [0; _] };
        for detail in details {
            match *detail {
                Detail::Count(value) => notes.pack(COUNT, &[value]),
                Detail::Signed(value) => {
                    notes.pack(SIGNED, &[((value << 1) ^ (value >> (isize::BITS - 1))) as usize]);
                }
                Detail::DType(dtype) => notes.pack(DTYPE, &[dtype as usize]),
                Detail::Dims(dims) => notes.pack(DIMS + dims.len().min(64) as u8, dims),
                Detail::Text(text) => {
                    notes.push(TEXT);
                    text.bytes().for_each(|byte| notes.push(byte));
                    notes.push(TEXT_END);
                }
            }
        }
        notes
    }

    pub fn status(&self) -> Status {
        self.reason.status
    }

    pub fn is_null_handle(&self) -> bool {
        self.reason.topic == Topic::Null
    }

    pub fn set_call(&mut self, call: &'static &'static str) {
        self.call = self.call.or(Some(call));
    }

    pub fn set_file(&mut self, path: &str) {
        let room = self.details.get_mut(usize::from(self.len)..).unwrap_or(&mut []);
        let cut = if path.len() > room.len() { "..." } else { "" };
        let from = path.ceil_char_boundary((path.len() + cut.len()).saturating_sub(room.len()));
        let text = cut.bytes().chain(path.bytes().skip(from));
        self.path_len = room.iter_mut().zip(text).fold(0, |len, (to, byte)| {
            *to = byte;
            len + 1
        });
    }

    pub fn set_layer(&mut self, name: &str) {
        /// More than the details hold, so it shows as nothing.
        const NO_LAYER: u8 = u8::MAX;
        match self.path_len {
            0 if name.is_empty() => self.path_len = NO_LAYER,
            0 => self.set_file(name),
            _ => {}
        }
    }

    pub fn set_wrote(&mut self) {
        self.wrote = true;
    }

    pub fn wrote(&self) -> bool {
        self.wrote
    }

    fn push(&mut self, byte: u8) {
        if let Some(slot) = self.details.get_mut(usize::from(self.len)) {
            *slot = byte;
            self.len += 1;
        }
    }

    #[inline(never)]
    fn pack(&mut self, tag: u8, numbers: &[usize]) {
        self.push(tag);
        for &(mut number) in numbers {
            while number >= 0x80 {
                self.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.push(number as u8);
        }
    }

    pub fn write_to(&self, out: &mut dyn FnMut(&[u8])) {
        let (mut details, rest) = self.details.split_at_checked(self.len.into()).unwrap_or_default();
        let path = rest.get(..self.path_len.into()).unwrap_or_default();
        for part in [self.call.map_or(&[][..], |call| call.as_bytes()), path]
            .into_iter()
            .filter(|part| !part.is_empty())
        {
            out(part);
            out(b": ");
        }
        if let Some(Archive(write)) = self.reason.archive
            && details.split_off_first() == Some(&COUNT)
            && unpack(&mut details).is_some_and(|number| write(number, out))
        {
            return;
        }
        write_template(self.reason.template, out, |out| write_detail(&mut details, out));
    }
}

/// Writes the next detail; `None` if any of it is missing.
fn write_detail(bytes: &mut &[u8], out: &mut dyn FnMut(&[u8])) -> Option<()> {
    match *bytes.split_off_first()? {
        COUNT => write_number(unpack(bytes)?, out),
        SIGNED => {
            let zigzag = unpack(bytes)?;
            if zigzag & 1 == 1 {
                out(b"-");
            }
            write_number((zigzag >> 1) + (zigzag & 1), out);
        }
        DTYPE => out(DType::from_code(unpack(bytes)? as u32)?.name().as_bytes()),
        TEXT => {
            // The valid prefix stops at the end marker, or before a character that was cut.
            let text = bytes.utf8_chunks().next()?.valid().as_bytes();
            out(text);
            let ended = bytes.get(text.len()) == Some(&TEXT_END);
            *bytes = bytes.get(text.len() + 1..).filter(|_| ended).unwrap_or(&[]);
            return ended.then_some(());
        }
        tag => {
            out(b"[");
            for axis in DIMS..tag {
                out(if axis > DIMS { b"," } else { b"" });
                write_number(unpack(bytes)?, out);
            }
            out(b"]");
        }
    }
    Some(())
}

fn unpack(bytes: &mut &[u8]) -> Option<usize> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f).wrapping_shl(shift);
        shift += 7;
        if byte < 0x80 {
            return Some(number);
        }
    }
}

//! Errors: small values that are put into words on demand.
//!
//! An error names a message template, and keeps its details. Making one formats nothing. On bare
//! metal it is one word, and the templates are left out unless the `verbose` feature asks for them.

#[cfg_attr(target_os = "none", path = "word.rs")]
#[cfg_attr(not(target_os = "none"), path = "packed.rs")]
mod repr;

use crate::DType;
use core::fmt::{self, Write};
use repr::Repr;

/// Whether this build keeps the words of every error.
pub const WORDS: bool = cfg!(any(not(target_os = "none"), feature = "verbose"));

/// The result of a libtensor call.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// The kind of an error. The numbers are those of the C API and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Status {
    /// An argument is out of range, or a pointer is null or misaligned.
    Argument = 1,
    /// A handle is null, stale, foreign or invented.
    Handle = 2,
    /// Shapes do not fit together.
    Shape = 3,
    /// An element type does not suit the call.
    DType = 4,
    /// A table or another fixed capacity is full.
    Limit = 5,
    /// The pool or a device is out of memory.
    Memory = 6,
    /// The storage is mapped, or the context is in use.
    Busy = 7,
    /// The bytes were never written, or were lost in a failure.
    Unwritten = 8,
    /// The tensor cannot be written in this way.
    ReadOnly = 9,
    /// The destination overlaps an input or itself.
    Overlap = 10,
    /// The call is out of order, such as ending a recording that never began.
    State = 11,
    /// The device or this build of the library cannot do it.
    Unsupported = 12,
    /// Strict mode forbids the implicit transfer.
    Transfer = 13,
    /// The time ran out first.
    Timeout = 14,
    /// A driver call failed; the device still works.
    Device = 15,
    /// The device is lost for good.
    Lost = 16,
    /// A kernel did not compile.
    Build = 17,
    /// No OpenCL library could be loaded.
    NoLibrary = 18,
    /// The OpenCL library lists no platform.
    NoPlatform = 19,
    /// No device matches.
    NoDevice = 20,
    /// A file is damaged or of another format.
    Format = 21,
    /// There is no entry of that name.
    NotFound = 22,
    /// Reading or writing a file failed.
    Io = 23,
}

/// What an error on bare metal says besides its status, in place of its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Topic {
    /// Nothing.
    None,
    /// The handle is null.
    Null,
    /// Raise `limits.tensors` from the last detail.
    Tensors,
    /// Raise `limits.storages` from the last detail.
    Storages,
    /// Raise `limits.commands` from the last detail.
    Commands,
    /// Raise `limits.devices` from the last detail.
    Devices,
    /// Raise `limits.objects` from the last detail.
    Objects,
    /// Raise `table_bytes` by the last detail.
    TableBytes,
    /// Raise `pool_bytes` by the last detail.
    PoolBytes,
    /// A callback returned the last detail.
    Callback,
}

/// What is constant about one error: its kind, and a template with a `{}` for each detail and no other brace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    template: &'static str,
    status: Status,
    topic: Topic,
    #[cfg(not(target_os = "none"))]
    archive: Option<repr::Archive>,
}

impl Reason {
    /// A reason whose words are kept where [`WORDS`] says so.
    pub const fn new(status: Status, template: &'static str) -> Self {
        Self::about(Topic::None, status, template)
    }

    /// A reason that bare metal knows by its topic.
    pub const fn about(topic: Topic, status: Status, template: &'static str) -> Self {
        Self { topic, ..Self::worded(status, if WORDS { template } else { "" }) }
    }

    /// A reason whose words every build keeps.
    pub const fn worded(status: Status, template: &'static str) -> Self {
        Self {
            template,
            status,
            topic: Topic::None,
            #[cfg(not(target_os = "none"))]
            archive: None,
        }
    }

    /// A reason whose message is too long for an error, and is kept elsewhere. The details are a number,
    /// by which `write` finds the message, and its text, of which the start is shown if `write` returns false.
    #[cfg(not(target_os = "none"))]
    pub const fn archived(status: Status, write: repr::WriteArchived) -> Self {
        Self { archive: Some(repr::Archive(write)), ..Self::worded(status, "{}") }
    }
}

/// A value that stands for a `{}` in a template. [`error!`](crate::error!) makes these.
#[derive(Clone, Copy)]
pub enum Detail<'a> {
    /// A count or a size.
    Count(usize),
    /// A signed number.
    Signed(isize),
    /// An element type.
    DType(DType),
    /// A shape, shown as `[2,3]`.
    Dims(&'a [usize]),
    /// Text, cut short with `...` if it does not fit.
    Text(&'a str),
}

macro_rules! details {
    ($($from:ty => |$value:ident| $detail:expr;)*) => {$(
        impl<'a> From<$from> for Detail<'a> {
            #[inline]
            fn from($value: $from) -> Self { $detail }
        }
    )*};
}

details! {
    usize => |v| Detail::Count(v);
    u32 => |v| Detail::Count(v as usize);
    isize => |v| Detail::Signed(v);
    i32 => |v| Detail::Signed(v as isize);
    DType => |v| Detail::DType(v);
    &'a [usize] => |v| Detail::Dims(v);
    &'a str => |v| Detail::Text(v);
}

/// Why a call failed. `Display` gives one line, such as
/// `matmul: a is [2,3] but b is [4,5]; the inner sizes differ`.
///
/// On bare metal it is one word, and its message is the status, with the limit to raise if one is
/// reached: `out of memory; raise pool_bytes by 208`. The `verbose` feature adds the words of every
/// other message, with `...` for their details.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error(Repr);

/// Makes an [`Error`]: `error!(Shape, "a is {} but b is {}", a.shape(), b.shape())`.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($status:ident, $template:expr $(, $detail:expr)* $(,)?) => {
        $crate::Error::new(
            const { &$crate::error::Reason::new($crate::Status::$status, $template) },
            &[$($crate::error::Detail::from($detail)),*],
        )
    };
}

/// Returns an [`error!`](crate::error!) unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error!($($error)*));
        }
    };
}

impl Error {
    /// Keeps the details beside the reason. Those that do not fit show as `...`.
    #[doc(hidden)]
    #[inline(always)]
    #[doc(hidden)]
    pub fn new(reason: &'static Reason, details: &[Detail<'_>]) -> Self {
        Self(Repr::new(reason, details))
    }

    /// Asks to raise one of the limits, from its `capacity`.
    #[inline(always)]
    pub(crate) fn table_full(limit: Topic, capacity: usize) -> Self {
        macro_rules! reasons {
            ($($topic:ident $name:literal)*) => {match limit {
                $(Topic::$topic => &const {
                    let words = concat!("the table is full; raise limits.", $name, " by 1 or more from {}");
                    Reason::about(Topic::$topic, Status::Limit, words)
                },)*
                _ => unreachable!(),
            }};
        }
        let reason = reasons!(Tensors "tensors" Storages "storages" Commands "commands" Devices "devices" Objects "objects");
        Self::new(reason, &[capacity.into()])
    }

    /// The kind of error.
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// Whether a handle was null, which is how an earlier failure shows in a chain of calls.
    #[doc(hidden)]
    #[doc(hidden)]
    pub fn is_null_handle(&self) -> bool {
        self.0.is_null_handle()
    }

    /// Names the call that failed, unless one is named already: `error.in_call(&"matmul")`.
    #[doc(hidden)]
    #[must_use]
    #[inline(always)]
    #[doc(hidden)]
    pub fn in_call(mut self, call: &'static &'static str) -> Self {
        self.0.set_call(call);
        self
    }

    /// Names the file that the error is about, by as much of the end of its path as fits.
    #[doc(hidden)]
    #[must_use]
    #[inline(always)]
    #[doc(hidden)]
    pub fn in_file(mut self, path: &str) -> Self {
        self.0.set_file(path);
        self
    }

    /// Names a layer where a file would stand, unless either is named already. After `""`, no layer will be.
    #[must_use]
    #[inline(always)]
    pub(crate) fn in_layer(mut self, name: &str) -> Self {
        self.0.set_layer(name);
        self
    }

    /// Marks a backend's failure as one that came after part of the destination was written, so
    /// that the engine stops trusting those bytes.
    #[doc(hidden)]
    #[must_use]
    #[doc(hidden)]
    pub fn after_writing(mut self) -> Self {
        self.0.set_wrote();
        self
    }

    /// Whether [`Error::after_writing`] marked this error.
    #[doc(hidden)]
    #[doc(hidden)]
    pub fn wrote(&self) -> bool {
        self.0.wrote()
    }

    /// Writes the message without `core::fmt`'s machinery, which a firmware would rather not link.
    pub fn write_to(&self, out: &mut dyn FnMut(&[u8])) {
        self.0.write_to(out);
    }
}

/// Writes a template. `detail` writes the next one, or returns `None` if that was not kept.
fn write_template(
    template: &str,
    out: &mut dyn FnMut(&[u8]),
    mut detail: impl FnMut(&mut dyn FnMut(&[u8])) -> Option<()>,
) {
    for mut piece in template.as_bytes().split(|&byte| byte == b'{') {
        if let [b'}', text @ ..] = piece {
            detail(out).unwrap_or_else(|| out(b"..."));
            piece = text;
        }
        out(piece);
    }
}

fn write_number(mut number: usize, out: &mut dyn FnMut(&[u8])) {
    let mut digits = [0; 20];
    for at in (0..digits.len()).rev() {
        (digits[at], number) = (b'0' + (number % 10) as u8, number / 10);
        if number == 0 {
            return out(&digits[at..]);
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.write_to(&mut |piece| {
            result = result.and_then(|()| f.write_str(str::from_utf8(piece).unwrap_or("?")));
        });
        result
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self}", self.status())?;
        f.write_char(')')
    }
}

impl core::error::Error for Error {}

#[cfg(test)]
mod tests {
    use crate::DType;
    use std::string::ToString;

    #[test]
    fn details_of_every_kind_are_put_into_words() {
        let dims: &[usize] = &[2, 300, usize::MAX];
        let error = error!(Shape, "{} {} {} {} {}!", dims, -70_000, 0usize, DType::F16, "naïve");
        let expected = std::format!("add: [2,300,{}] -70000 0 f16 naïve!", usize::MAX);
        assert_eq!(error.in_call(&"add").in_call(&"outer").to_string(), expected);
    }

    #[test]
    fn long_text_is_cut_at_a_character() {
        let name = "é".repeat(200);
        let message = error!(NotFound, "no {} among {}", name.as_str(), 3).to_string();
        assert!(message.starts_with("no éé") && message.ends_with("é... among ..."), "{message}");
    }
}

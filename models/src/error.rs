//! Errors with messages of any length, and how they become core's.

use libtensor_core::Status;
use libtensor_core::error::Reason;
use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Mutex;

/// The result of a call of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model did not open or run.
#[derive(Debug)]
pub struct Error {
    status: Status,
    message: String,
}

/// Makes an [`Error`]: `error!(Shape, "x is {shape:?}")`.
macro_rules! error {
    ($status:ident, $($message:tt)*) => {
        $crate::Error::new(libtensor_core::Status::$status, format!($($message)*))
    };
}

/// Returns an [`error!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub(crate) use {ensure, error};

impl Error {
    /// An error with this message.
    pub fn new(status: Status, message: String) -> Self {
        Self { status, message }
    }

    /// An error with the status that has this number in C, or else [`Status::Device`].
    pub fn with_code(code: i32, message: String) -> Self {
        Self::new(reason_of(code).0, message)
    }

    /// Says where it happened, in front of the message.
    #[must_use]
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<libtensor_core::Error> for Error {
    fn from(error: libtensor_core::Error) -> Self {
        Self::new(error.status(), error.to_string())
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        error!(Memory, "the system has no more memory")
    }
}

/// A name from a file as a message shows it: in quotes, on one line, and not too long.
pub fn quoted(name: &str) -> String {
    const MOST_BYTES: usize = 200;
    let start = name.ceil_char_boundary(name.len().saturating_sub(MOST_BYTES));
    format!("'{}{}'", if start > 0 { "..." } else { "" }, name[start..].escape_debug())
}

/// Core's errors are small and `Copy`, so they name a message here by its number. An older one shows its start.
static RECENT: Mutex<VecDeque<(usize, String)>> = Mutex::new(VecDeque::new());
const KEPT_MESSAGES: usize = 256;

fn write_recent(number: usize, out: &mut dyn FnMut(&[u8])) -> bool {
    let found =
        RECENT.lock().ok().and_then(|recent| recent.iter().find(|(other, _)| *other == number).cloned());
    found.map(|(_, message)| out(message.as_bytes())).is_some()
}

macro_rules! reasons {
    ($($status:ident)*) => {
        [$((Status::$status, Reason::archived(Status::$status, write_recent))),*]
    };
}

/// The first also stands for any status that is not here.
static REASONS: &[(Status, Reason)] = &reasons!(Device Argument Handle Shape DType Limit Memory Busy Unwritten ReadOnly
    Overlap State Unsupported Transfer Timeout Lost Build NoLibrary NoPlatform NoDevice Format NotFound Io);

fn reason_of(code: i32) -> &'static (Status, Reason) {
    REASONS.iter().find(|(status, _)| *status as i32 == code).unwrap_or(&REASONS[0])
}

impl From<Error> for libtensor_core::Error {
    fn from(Error { status, message }: Error) -> Self {
        let (_, reason) = reason_of(status as i32);
        let mut recent = RECENT.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let number = recent.back().map_or(0, |(last, _)| last.wrapping_add(1));
        let error = Self::new(reason, &[number.into(), message.as_str().into()]);
        if recent.len() == KEPT_MESSAGES {
            recent.pop_front();
        }
        recent.push_back((number, message));
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_whole_while_it_is_recent_and_then_shows_its_start() {
        let message = "word ".repeat(100);
        let error = libtensor_core::Error::from(error!(Format, "{message}")).in_call(&"open");
        assert_eq!((error.status(), error.to_string()), (Status::Format, format!("open: {message}")));
        (0..KEPT_MESSAGES).for_each(|_| _ = libtensor_core::Error::from(error!(Io, "another")));
        let shown = error.to_string();
        assert!(
            shown.starts_with("open: word word") && shown.ends_with("...") && shown.len() < 120,
            "{shown}"
        );
    }
}

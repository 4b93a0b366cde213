//! Tensors as text: their values as NumPy shows them, and their layouts.

use super::elements::Reached;
use super::{Engine, TensorId, Value};
use crate::{Layout, MAX_RANK, Result, error};
use core::fmt::{self, Display, Formatter, Write};

/// A tensor with more elements shows only the ends of each axis.
const FULL_LEN: usize = 1000;
/// How many indices each end shows.
const EDGE_LEN: usize = 3;

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Single(value) => fmt::Debug::fmt(value, f),
            Self::Double(value) => fmt::Debug::fmt(value, f),
        }
    }
}

/// Shows a list as `[2,3]`.
pub(crate) struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char('[')?;
        for (at, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if at > 0 { "," } else { "" })?;
        }
        f.write_char(']')
    }
}

/// As in `f32[2,3], strides [3,1], offset 0 bytes, contiguous`.
impl Display for Layout {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let order = match self {
            _ if self.is_contiguous() => "contiguous",
            _ if self.may_overlap_itself() => "broadcast",
            _ => "strided",
        };
        let (shape, strides) = (List(self.shape()), List(self.strides()));
        write!(f, "{}{shape}, strides {strides}, offset {} bytes, {order}", self.dtype, self.offset_bytes)
    }
}

struct Width(usize);

impl Write for Width {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text.len();
        Ok(())
    }
}

/// The step from one shown element to the next.
#[derive(Clone, Copy)]
struct Gap {
    /// How many axes end.
    closed: usize,
    /// Whether indices are left out.
    elided: bool,
}

/// Calls `f` with each element that is shown, and the step that led to it.
fn walk(view: &Reached, f: &mut dyn FnMut(Option<Gap>, Value) -> fmt::Result) -> fmt::Result {
    let layout = &view.layout;
    let (mut index, mut gap) = ([0; MAX_RANK], None);
    loop {
        f(
            gap,
            view.value(index.iter().zip(layout.strides()).map(|(&at, stride)| at as isize * stride).sum()),
        )?;
        let Some(axis) = (0..layout.rank()).rfind(|&axis| index[axis] + 1 < layout.shape()[axis]) else {
            return Ok(());
        };
        let size = layout.shape()[axis];
        let elided = layout.len() > FULL_LEN && size > 2 * EDGE_LEN && index[axis] + 1 == EDGE_LEN;
        index[axis] = if elided { size - EDGE_LEN } else { index[axis] + 1 };
        index[axis + 1..].fill(0);
        gap = Some(Gap { closed: layout.rank() - 1 - axis, elided });
    }
}

fn write_values(view: &Reached, out: &mut dyn Write) -> fmt::Result {
    let (rank, mut width) = (view.layout.rank(), 0);
    if view.layout.is_empty() {
        return out.write_str("[]");
    }
    walk(view, &mut |_, value| {
        let mut measured = Width(0);
        write!(measured, "{value}").map(|()| width = width.max(measured.0))
    })?;
    walk(view, &mut |gap, value| {
        let opened = gap.map_or(rank, |gap| gap.closed);
        if let Some(Gap { closed, elided }) = gap {
            let indent = if closed == 0 { 1 } else { rank - closed };
            write!(out, "{:]<closed$},{:\n<closed$}{:indent$}", "", "", "")?;
            if elided {
                write!(out, "...,{:\n<closed$}{:indent$}", "", "")?;
            }
        }
        write!(out, "{:[<opened$}{value:>width$}", "")
    })?;
    write!(out, "{:]<rank$}", "")
}

impl Engine<'_> {
    /// Writes a tensor's values in nested brackets, as NumPy does. Above 1000 elements, each axis
    /// shows its first and last three. It waits for the values.
    pub fn print(&mut self, tensor: TensorId, out: &mut dyn Write) -> Result<()> {
        write_values(&self.reach_all(tensor)?, out).map_err(unwritable)
    }
}

pub(crate) fn unwritable(_: fmt::Error) -> crate::Error {
    error!(Io, "the text could not be written")
}

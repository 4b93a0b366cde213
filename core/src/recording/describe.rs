//! A recording as text, or as a Graphviz graph.

use super::Recording;
use crate::Result;
use crate::command::{OpKind, Operand};
use crate::engine::commands::Recorded;
use crate::engine::print::{List, unwritable};
use crate::engine::{Engine, Layer, RecordingId};
use crate::expr::Step;
use crate::memory::NO_INDEX;
use core::fmt::{self, Display, Formatter, Write};
use core::iter::successors;

/// How a recording is written out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notation {
    /// A line for each launch and each transfer that a replay may make, and the totals.
    Text,
    /// Graphviz's DOT language.
    Graphviz,
}

/// An operand: `#3` is a storage, and `@256` an offset in the arena.
struct Named<'a>(&'a Operand);

impl Display for Named<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Operand { layout, storage, constant, .. } = self.0;
        write!(f, "{}{}", layout.dtype, List(layout.shape()))?;
        match *storage {
            Operand::ARENA.. => write!(f, "@{}", layout.offset_bytes),
            _ => write!(f, "#{storage}{}", if *constant { " const" } else { "" }),
        }
    }
}

/// A command's op, with the steps that ride along in braces.
struct Steps<'a>(&'a Recorded);

impl Display for Steps<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let command = &self.0.command;
        let mut separator = " {";
        f.write_str(command.name)?;
        for node in command.prologue().iter().chain(command.epilogue()) {
            match node.step {
                Step::Apply(op, _) => write!(f, "{separator}{}", op.name)?,
                Step::Cast(_) => write!(f, "{separator}to {}", node.dtype)?,
                _ => continue,
            }
            separator = ", ";
        }
        f.write_str(if separator == ", " { "}" } else { "" })
    }
}

/// A layer's name as the first line of a label in DOT, where `&` begins an entity.
struct LabelLine<'a>(Layer<'a>);

impl Display for LabelLine<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.printable().try_for_each(|letter| match letter {
            '"' | '\\' => write!(f, "\\{letter}"),
            '&' => f.write_str("&amp;"),
            _ => f.write_char(letter),
        })?;
        f.write_str(if self.0.is_empty() { "" } else { "\\n" })
    }
}

/// The operands with memory behind them, and their indices.
fn in_memory(entry: &Recorded) -> impl Iterator<Item = (usize, Operand)> {
    entry.command.operands().enumerate().filter(|(_, operand)| operand.storage != Operand::NO_STORAGE)
}

/// The bytes that a command reads or writes of an operand, counting repeated elements once.
fn touched_bytes(entry: &Recorded, slot: usize) -> usize {
    let (command, layout) = (&entry.command, entry.command.operand(slot).layout);
    let count = match (&command.kind, slot) {
        (OpKind::Gather(_), 1) => command.operand(0).layout.len(),
        (OpKind::Sample(sampling), 1) => {
            command.operand(0).layout.len().saturating_mul(sampling.taps().pow(2))
        }
        (OpKind::Scatter(..), 0) => command.domain().iter().product(),
        _ => layout.len(),
    };
    layout.dtype.bytes_of(count).unwrap_or(usize::MAX).min(layout.span().len())
}

impl Engine<'_> {
    /// Writes out a recording's launches, transfers and bytes.
    pub fn describe_recording(
        &self,
        recording: RecordingId,
        notation: Notation,
        out: &mut dyn Write,
    ) -> Result<()> {
        let recording = self.recording(recording)?;
        let written = match notation {
            Notation::Text => self.write_text(recording, out),
            Notation::Graphviz => self.write_graph(recording, out),
        };
        written.map_err(unwritable)
    }

    fn launches(&self, recording: &Recording) -> impl Iterator<Item = &Recorded> {
        let at = |index| (index != NO_INDEX).then(|| &self.commands[index]);
        successors(at(recording.first), move |entry| at(entry.next))
    }

    fn write_text(&self, recording: &Recording, out: &mut dyn Write) -> fmt::Result {
        for (at, entry) in self.launches(recording).enumerate() {
            let device = entry.prepared.device;
            for (slot, operand) in in_memory(entry).filter(|(_, operand)| !operand.constant) {
                let when = match (entry.inputs >> slot & 1, entry.crossings >> slot & 1) {
                    (1, _) => " if it changed elsewhere",
                    (_, 1) => "",
                    _ => continue,
                };
                writeln!(
                    out,
                    "     transfer {} to device {device}{when}: {} bytes",
                    Named(&operand),
                    operand.layout.span().len()
                )?;
            }
            write!(out, "{at:4} launch {} on device {device}:", Steps(entry))?;
            for (_, operand) in in_memory(entry) {
                write!(out, " {}{}", Named(&operand), if operand.access.writes() { " <-" } else { "," })?;
            }
            write!(
                out,
                " {} bytes",
                in_memory(entry).map(|(slot, _)| touched_bytes(entry, slot)).sum::<usize>()
            )?;
            let layer = self.storages.layers.get(entry.layer);
            if layer.is_empty() { writeln!(out) } else { writeln!(out, ", in {layer}") }?;
        }
        let summary = &recording.summary;
        write!(out, "{} launches from {} commands; ", summary.launches, summary.recorded)?;
        writeln!(
            out,
            "arena {} bytes (peak {}), packed constants {} bytes",
            summary.arena_bytes, summary.peak_bytes, summary.packed_bytes
        )
    }

    fn write_graph(&self, recording: &Recording, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "digraph recording {{\n  node [shape=box];")?;
        for (at, entry) in self.launches(recording).enumerate() {
            let layer = LabelLine(self.storages.layers.get(entry.layer));
            writeln!(
                out,
                "  launch{at} [label=\"{layer}{}\\ndevice {}\"];",
                Steps(entry),
                entry.prepared.device
            )?;
            for (slot, operand) in in_memory(entry) {
                let (storage, label) = (
                    operand.storage,
                    format_args!("{}\\n{} bytes", Named(&operand), touched_bytes(entry, slot)),
                );
                let style = if entry.crossings >> slot & 1 == 1 { "dashed" } else { "solid" };
                if !operand.is_in_arena() {
                    writeln!(out, "  storage{storage} [shape=ellipse, label=\"#{storage}\"];")?;
                    match operand.access.writes() {
                        true => writeln!(out, "  launch{at} -> storage{storage} [label=\"{label}\"];")?,
                        false => writeln!(
                            out,
                            "  storage{storage} -> launch{at} [label=\"{label}\", style={style}];"
                        )?,
                    }
                } else if let Some(writer) = operand.arena_writer() {
                    // A result in several pieces passes from each of its writers to the next.
                    writeln!(out, "  launch{writer} -> launch{at} [label=\"{label}\"];")?;
                }
            }
        }
        writeln!(out, "}}")
    }
}

//! A finished profile as a table of ops, and as a trace for Perfetto.

use super::rows::{Row, Rows, Totals};
use super::{Span, SpanKind};
use crate::engine::{Engine, Layer};
use crate::storage::Layers;
use core::fmt::{self, Write};

/// A finished profile. `Display` gives a table with a row for each op of each layer on each device.
pub struct Profile<'a> {
    pub(super) spans: &'a [Span],
    pub(super) rows: &'a Rows,
    pub(super) layers: &'a Layers,
    pub(super) dropped: usize,
    pub(super) engine: &'a dyn DeviceNames,
}

pub(super) trait DeviceNames {
    fn name(&self, device: u8) -> &str;
}

impl DeviceNames for Engine<'_> {
    fn name(&self, device: u8) -> &str {
        self.storages.devices.backend(device).name()
    }
}

/// Nanoseconds, shown as microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = f.width().unwrap_or(0).saturating_sub(4);
        write!(f, "{:width$}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Text inside a JSON string.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", u32::from(letter)),
            _ => f.write_char(letter),
        })
    }
}

impl<'a> Profile<'a> {
    /// The spans, in the order in which they were queued.
    pub fn spans(&self) -> &'a [Span] {
        self.spans
    }

    /// The layer of the span at this index. A transfer has none.
    pub fn layer(&self, index: usize) -> Layer<'a> {
        self.spans.get(index).map_or(Layer::default(), |span| self.layers.get(span.layer))
    }

    /// How many more there were than the profile had room for.
    pub fn dropped(&self) -> usize {
        self.dropped
    }

    /// The spans that are the first to have their `key`.
    fn firsts<K: PartialEq>(&self, key: impl Fn(&Span) -> K) -> impl Iterator<Item = &'a Span> {
        let spans = self.spans;
        // Looking backwards finds a repeat soonest.
        let is_first = move |index: usize, span: &Span| {
            !spans[..index].iter().rev().any(|other| key(other) == key(span))
        };
        spans.iter().enumerate().filter(move |&(index, span)| is_first(index, span)).map(|(_, span)| span)
    }

    /// Writes the Trace Event JSON that Perfetto opens. Each device is a process, with a track each
    /// for launches, uploads and downloads.
    pub fn format_trace(&self, out: &mut dyn Write) -> fmt::Result {
        let place =
            |span: &Span| (u32::from(span.device) + 1, (u32::from(span.device) + 1) * 10 + span.kind as u32);
        write!(
            out,
            r#"{{"displayTimeUnit":"ns","otherData":{{"dropped":{}}},"traceEvents":["#,
            self.dropped
        )?;
        let mut separator = "\n";
        for first in self.firsts(|span| (span.device, span.kind)) {
            let track = match first.kind {
                SpanKind::Upload => "uploads",
                SpanKind::Download => "downloads",
                SpanKind::Launch => crate::short_text!("launches"),
            };
            for (what, name) in [("process", self.engine.name(first.device)), ("thread", track)] {
                let ((pid, tid), name) = (place(first), Escaped(name));
                write!(out, r#"{separator}{{"ph":"M","pid":{pid},"tid":{tid},"#)?;
                write!(out, r#""name":"{what}_name","args":{{"name":"{name}"}}}}"#)?;
                separator = ",\n";
            }
        }
        for (index, span) in self.spans.iter().enumerate() {
            let ((pid, tid), name, bytes) = (place(span), Escaped(span.name), span.bytes);
            let (start, duration) = (Micros(span.start_ns), Micros(span.duration_ns));
            write!(out, r#"{separator}{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{duration},"#)?;
            let layer = Escaped(self.layer(index).as_str());
            if layer.0.is_empty() {
                write!(out, r#""name":"{name}","args":{{"#)?;
            } else {
                write!(out, r#""name":"{layer}: {name}","args":{{"layer":"{layer}","op":"{name}","#)?;
            }
            write!(out, r#""index":{index},"bytes":{bytes}}}}}"#)?;
        }
        out.write_str("\n]}\n")
    }
}

impl fmt::Debug for Profile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.spans).finish()
    }
}

impl fmt::Display for Profile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all_ns = self.spans.iter().fold(0u64, |sum, span| sum.saturating_add(span.duration_ns));
        let has_layers = self.rows.iter().next().is_some();
        write!(
            f,
            "device  {:20} {:>8} {:>14} {:>12} share",
            "op",
            "count",
            crate::short_text!("total us"),
            "mean us"
        )?;
        f.write_str(if has_layers { crate::short_text!("  layer\n") } else { "\n" })?;
        let mut write_row = |(row, Totals { count, duration_ns }): (Row, Totals)| {
            let (total, mean) = (Micros(duration_ns), Micros(duration_ns / count));
            let percent = duration_ns.saturating_mul(100).saturating_add(all_ns / 2) / all_ns.max(1);
            write!(f, "{:6}  {:20} {count:8} {total:14} {mean:12} {percent:4}%", row.device, row.name)?;
            let layer = self.layers.get(row.layer);
            if layer.is_empty() { writeln!(f) } else { writeln!(f, "  {layer}") }
        };
        if has_layers {
            self.rows.iter().try_for_each(write_row)?;
        } else {
            // Ops are few, so a pass over the spans for each needs neither memory nor long.
            for row in self.firsts(Row::of).map(Row::of) {
                let same = self.spans.iter().filter(|span| Row::of(span) == row);
                write_row((row, same.fold(Totals::default(), Totals::with)))?;
            }
        }
        if self.dropped > 0 {
            writeln!(f, "{} later spans did not fit", self.dropped)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::string::{String, ToString};

    impl DeviceNames for &str {
        fn name(&self, _: u8) -> &str {
            self
        }
    }

    #[test]
    fn the_table_sums_each_op_and_the_trace_keeps_names_as_text() {
        let span = |name, duration_ns| Span {
            kind: SpanKind::Launch,
            device: 1,
            name,
            bytes: 0,
            start_ns: 7,
            duration_ns,
            layer: Default::default(),
        };
        let spans = [span("add", 1500), span("exp", 6000), span("add", 500)];
        let (rows, layers) = (&Rows::default(), &Layers::default());
        let profile = Profile { spans: &spans, rows, layers, dropped: 0, engine: &"a \"GPU\"\\\n" };
        let table = profile.to_string();
        let words: std::vec::Vec<_> = table.lines().skip(1).flat_map(str::split_whitespace).collect();
        assert_eq!(words.join(" "), "1 add 2 2.000 1.000 25% 1 exp 1 6.000 6.000 75%");
        let mut trace = String::new();
        profile.format_trace(&mut trace).unwrap();
        assert!(trace.contains(r#""a \u0022GPU\u0022\u005c\u000a""#), "{trace}");
        assert!(trace.contains(r#""ts":0.007,"dur":1.500,"name":"add""#), "{trace}");
    }
}

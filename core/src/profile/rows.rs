//! The rows of a profile's table where there are layers, of which there may be thousands.

use super::Span;
use crate::Result;
use crate::capacities::HOSTED;
use crate::memory::{Interned, Pool};
use crate::storage::LayerId;

/// What the spans of one row have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub device: u8,
    pub name: &'static str,
    pub layer: LayerId,
}

impl Row {
    pub fn of(span: &Span) -> Self {
        Self { device: span.device, name: span.name, layer: span.layer }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub count: u64,
    pub duration_ns: u64,
}

impl Totals {
    pub fn with(self, span: &Span) -> Self {
        Self { count: self.count + 1, duration_ns: self.duration_ns.saturating_add(span.duration_ns) }
    }
}

#[derive(Default)]
pub(super) struct Rows([Interned<Row, Totals>; HOSTED as usize]);

impl Rows {
    /// Sums the spans in one pass. If none has a layer there are no rows, and no memory is taken.
    pub fn of_layers(pool: &mut Pool<'_>, spans: &[Span]) -> Result<Self> {
        let mut rows = Self::default();
        let has_layers = spans.iter().any(|span| span.layer.get().is_some());
        let Some(table) = rows.0.first_mut().filter(|_| has_layers) else { return Ok(rows) };
        for span in spans {
            let id = table.intern(pool, &Row::of(span)).inspect_err(|_| table.clear(pool))?;
            if let Some(totals) = table.value_mut(id) {
                *totals = totals.with(span);
            }
        }
        Ok(rows)
    }

    /// In the order of their first spans.
    pub fn iter(&self) -> impl Iterator<Item = (Row, Totals)> {
        self.0.iter().flat_map(|table| table.iter().copied())
    }

    pub fn release(mut self, pool: &mut Pool<'_>) {
        self.0.iter_mut().for_each(|table| table.clear(pool));
    }
}

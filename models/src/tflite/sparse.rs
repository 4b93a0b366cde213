//! Sparse weights, made dense. Each *level* is an axis or an axis of the blocks, dense or in compressed rows.

use super::flatbuffer::Table;
use crate::Result;
use crate::error::{ensure, error};
use crate::limits::{Budget, element_count, size, sizes};
use libtensor_core::MAX_RANK;

struct Level {
    size: usize,
    /// The dense elements from one of its indices to the next.
    stride: usize,
    /// For each entry of the level before, where its indices start; and those. `None` if all are there.
    compressed: Option<(Vec<u32>, Vec<u32>)>,
}

fn index_list(level: &Table, slot: usize, budget: &mut Budget) -> Result<Vec<u32>> {
    let list: Table = level.get(slot + 1)?.ok_or_else(|| error!(Format, "its sparse indices are missing"))?;
    match level.scalar::<u8>(slot)? {
        1 => list.list::<u32, _>(0, budget),
        2 => list.list::<u16, _>(0, budget),
        _ => Ok(list
            .bytes(0)
            .and_then(|bytes| budget.spend(4 * bytes.len()).map(|()| bytes))?
            .iter()
            .map(|&index| index.into())
            .collect()),
    }
}

fn levels(sparsity: &Table, shape: &[usize], budget: &mut Budget) -> Result<Vec<Level>> {
    let (order, blocked) =
        (sizes(&sparsity.list::<i32, _>(0, budget)?)?, sizes(&sparsity.list::<i32, _>(1, budget)?)?);
    let (tables, rank) = (sparsity.tables(2, budget)?, shape.len());
    let fits =
        order.len() == rank + blocked.len() && tables.len() == order.len() && order.len() <= 2 * MAX_RANK;
    let in_range = order.iter().all(|&axis| axis < order.len()) && blocked.iter().all(|&axis| axis < rank);
    ensure!(fits && in_range, Format, "its sparsity does not fit {shape:?}");
    let mut blocks = vec![1; rank];
    for (table, block_axis) in
        tables.iter().zip(&order).filter_map(|(table, axis)| Some((table, axis.checked_sub(rank)?)))
    {
        let axis = blocked[block_axis];
        blocks[axis] = size(table.scalar::<i32>(1)?.into())?;
        ensure!(
            blocks[axis] > 0 && shape[axis].is_multiple_of(blocks[axis]),
            Format,
            "its blocks do not fit {shape:?}"
        );
    }
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
    let level = |(table, &axis): (&Table, &usize)| {
        let (size, stride) = match axis.checked_sub(rank) {
            None => (shape[axis] / blocks[axis], stride(axis) * blocks[axis]),
            Some(block_axis) => (blocks[blocked[block_axis]], stride(blocked[block_axis])),
        };
        let is_compressed = table.scalar::<i8>(0)? != 0;
        let compressed = if is_compressed {
            Some((index_list(table, 2, budget)?, index_list(table, 4, budget)?))
        } else {
            None
        };
        Ok(Level { size, stride, compressed })
    };
    tables.iter().zip(&order).map(level).collect()
}

struct Expansion<'a> {
    values: std::slice::ChunksExact<'a, u8>,
    dense: Vec<u8>,
    /// No valid file has more entries than this in its levels together.
    visits_left: usize,
}

impl Expansion<'_> {
    /// Stores the values beneath entry number `entry` of the level before `levels`. `None` if they do not fit.
    fn expand(&mut self, levels: &[Level], entry: usize, place: usize) -> Option<()> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        let Some((level, inner)) = levels.split_first() else {
            let value = self.values.next()?;
            self.dense.chunks_exact_mut(value.len()).nth(place)?.copy_from_slice(value);
            return Some(());
        };
        let Some((starts, indices)) = &level.compressed else {
            let first = entry.checked_mul(level.size)?;
            return (0..level.size).try_for_each(|index| {
                self.expand(inner, first.checked_add(index)?, place.checked_add(index * level.stride)?)
            });
        };
        let &[start, end] = starts.get(entry..)?.first_chunk()?;
        (start as usize..end as usize).try_for_each(|at| {
            let index = Some(*indices.get(at)? as usize).filter(|&index| index < level.size)?;
            self.expand(inner, at, place.checked_add(index * level.stride)?)
        })
    }
}

/// The dense bytes of a tensor whose stored elements are `values`, each `width` bytes.
pub fn densify(
    sparsity: &Table,
    shape: &[usize],
    values: &[u8],
    width: usize,
    budget: &mut Budget,
) -> Result<Vec<u8>> {
    let count = element_count(shape)?;
    let (levels, dense) = (levels(sparsity, shape, budget)?, budget.zeros(count.saturating_mul(width))?);
    let visits_left = count.saturating_mul(levels.len()).saturating_add(1);
    let mut expansion = Expansion { values: values.chunks_exact(width), dense, visits_left };
    ensure!(
        count == 0 || expansion.expand(&levels, 0, 0).is_some(),
        Format,
        "its sparse indices do not fit its values"
    );
    Ok(expansion.dense)
}

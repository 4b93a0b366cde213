//! What a file may ask for. docs/models.md states these.

use crate::Result;
use crate::error::ensure;
use libtensor_core::fourier::{MAX_LENGTH, MAX_RADIX, radices};

/// The memory of a graph without its weights, with local functions written out.
pub const MAX_GRAPH_BYTES: usize = 128 << 20;
/// The weights that have to be decoded when a model opens: sparse ones, and those stored as lists of numbers.
pub const MAX_DECODED_BYTES: usize = 1 << 30;
/// How deep subgraphs and local functions nest.
pub const MAX_DEPTH: usize = 16;
/// The elements of a tensor, so that an i32 can name each.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;
/// The elements of a tensor whose values are read back.
pub const MAX_READ_ELEMENTS: usize = 1 << 24;
/// The iterations of all loops in one application of a model. The fuzzer would spend minutes on an endless one.
pub const MAX_ITERATIONS: usize = if cfg!(fuzzing) { 300 } else { 100_000 };
/// The nodes, ops and views of one application.
pub const MAX_STEPS: usize = 10_000_000;
/// The multiply-adds of one product or convolution, the taps of one pool, and the pairs of boxes in one suppression.
pub const MAX_PRODUCTS: u64 = 1 << 42;
/// The parts of one op, such as the phases of a transposed convolution.
pub const MAX_PARTS: u64 = 1 << 16;
/// The calls of a compiled model, whose loops are written out.
pub const MAX_COMPILED_CALLS: usize = 1 << 14;
/// The weights of a compiled model. A C compiler takes gigabytes for as many.
pub const MAX_COMPILED_WEIGHT_BYTES: usize = 64 << 20;

/// What is left of [`MAX_GRAPH_BYTES`] and [`MAX_DECODED_BYTES`] while a file is read.
///
/// A small file can name one part many times, so whatever a reader keeps or walks is counted first.
#[derive(Default)]
pub struct Budget {
    graph_bytes: usize,
    decoded_bytes: usize,
}

impl Budget {
    pub fn spend(&mut self, size_bytes: usize) -> Result<()> {
        self.graph_bytes = self.graph_bytes.saturating_add(size_bytes);
        let mebibytes = MAX_GRAPH_BYTES >> 20;
        ensure!(
            self.graph_bytes <= MAX_GRAPH_BYTES,
            Limit,
            "the graph takes over {mebibytes} MiB without its weights"
        );
        Ok(())
    }

    /// Appends to a list of the graph.
    pub fn push<T>(&mut self, list: &mut Vec<T>, item: T) -> Result<()> {
        self.spend(size_of::<T>())?;
        list.try_reserve(1)?;
        list.push(item);
        Ok(())
    }

    /// A copy of a name.
    pub fn text(&mut self, bytes: &[u8]) -> Result<String> {
        self.spend(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// Zeros to decode weights into.
    pub fn zeros(&mut self, size_bytes: usize) -> Result<Vec<u8>> {
        self.decoded_bytes = self.decoded_bytes.saturating_add(size_bytes);
        let mebibytes = MAX_DECODED_BYTES >> 20;
        ensure!(
            self.decoded_bytes <= MAX_DECODED_BYTES,
            Limit,
            "the weights to decode take over {mebibytes} MiB"
        );
        filled(size_bytes, 0)
    }
}

/// `vec![value; len]`, with an error in place of an abort.
pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(len)?;
    list.resize(len, value);
    Ok(list)
}

/// A size, a count or a stride from a file.
pub fn size(value: i64) -> Result<usize> {
    ensure!(value >= 0, Shape, "a size is {value}");
    ensure!(value <= MAX_ELEMENTS as i64, Limit, "a size of {value} is above the limit of 2^31 - 1");
    Ok(value as usize)
}

pub fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    values.iter().map(|&value| size(value)).collect()
}

/// The elements of a shape, which may be any.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    let reach = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    ensure!(reach <= MAX_ELEMENTS, Limit, "a tensor of {shape:?} is above the limit of 2^31 - 1 elements");
    Ok(shape.iter().product())
}

fn product(factors: impl IntoIterator<Item = usize>) -> u64 {
    factors.into_iter().fold(1, |product, factor| product.saturating_mul(factor as u64))
}

/// Refuses an op whose multiply-adds, the product of `factors`, are too many.
pub fn check_products(factors: impl IntoIterator<Item = usize>) -> Result<()> {
    let (count, bits) = (product(factors), MAX_PRODUCTS.ilog2());
    ensure!(count <= MAX_PRODUCTS, Limit, "it takes {count:.1e} multiply-adds; the limit is 2^{bits}");
    Ok(())
}

/// Checks the size and the work of a batch of Fourier transforms.
pub fn check_transform(batch: &[usize], length: usize) -> Result<()> {
    let shape = [batch, &[length]].concat();
    element_count(&shape)?;
    let steps = radices(length.min(MAX_LENGTH)).map(|radix| radix.min(MAX_RADIX)).sum();
    check_products(shape.into_iter().chain([steps]))
}

/// The parts of an op, which are the product of `factors`.
pub fn part_count(factors: impl IntoIterator<Item = usize>) -> Result<usize> {
    let count = product(factors);
    ensure!(count <= MAX_PARTS, Limit, "it runs in {count} parts; the limit is {MAX_PARTS}");
    Ok(count as usize)
}

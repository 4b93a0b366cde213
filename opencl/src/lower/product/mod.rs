//! `Matmul` and `Conv2d`: one register-blocked product with local memory and one without. A
//! convolution is a product whose rows are windows of the image.

mod choice;
mod multiply;
mod prepare;
mod shape;
#[cfg(test)]
mod tests;
mod winograd;

use super::launch::ELEMENT_WORK;
use super::{Grid, Lowering};
pub(super) use choice::RANKS;
use choice::{choose, forms};
use libtensor_core::Result;
use libtensor_core::command::OpKind;
use multiply::multiply;
use shape::Product;
use winograd::{SPANS, Winograd};

const TERMS: &str = include_str!("../../../kernels/product/terms.cl");

/// The eager variants below this are the default, and the matrix-vector or depthwise kernel.
const FIRST_SIBLING: u32 = 2;

/// A launch in which each work-item moves some elements.
fn linear(l: &Lowering<'_, '_>, items: usize, elements: usize) -> Grid {
    Grid::linear(items, l.group(if l.cpu { 16 } else { 128 }), elements * ELEMENT_WORK)
}

fn product(l: &Lowering<'_, '_>) -> Result<Product> {
    match l.command.kind {
        OpKind::Conv2d(window, groups, _) => Product::conv2d(l.command, window, groups as usize),
        _ => Ok(Product::matmul(l.command)),
    }
}

/// The product as it stands (`None`), and each of Winograd's forms that suits it, cheapest first.
fn algorithms<'p>(l: &Lowering<'_, '_>, product: &'p Product) -> heapless::Vec<Option<Winograd<'p>>, 3> {
    let patched = SPANS.into_iter().filter_map(|span| Winograd::new(l, product, span));
    let mut all: heapless::Vec<_, 3> = [None].into_iter().chain(patched.map(Some)).collect();
    let cost = |algorithm: &Option<Winograd<'_>>| {
        algorithm.as_ref().map_or_else(|| choose(l, product, 0).cost, |w| w.cost(l))
    };
    all.sort_unstable_by(|a, b| cost(a).total_cmp(&cost(b)));
    all
}

/// The first variants are the algorithms, and the rest are other methods for the first of those.
pub(super) fn variants(l: &Lowering<'_, '_>) -> u32 {
    product(l).map_or(1, |product| algorithms(l, &product).len() as u32 + RANKS - 1)
}

/// The last eager variant. From [`FIRST_SIBLING`] on, each is one form, whatever the shape.
pub(super) fn siblings(l: &Lowering<'_, '_>) -> u32 {
    FIRST_SIBLING - 1 + product(l).map_or(0, |product| forms(l, &product).len() as u32)
}

/// The plain GEMM of this rank, which takes any matmul or convolution.
pub(super) fn lower_ranked(l: &mut Lowering<'_, '_>, rank: u32) -> Result<()> {
    let product = product(l)?;
    multiply(l, &product, choose(l, &product, rank), None)
}

pub(super) fn lower(l: &mut Lowering<'_, '_>) -> Result<()> {
    let product = product(l)?;
    if !l.recorded {
        let sibling =
            l.variant.checked_sub(FIRST_SIBLING).and_then(|k| forms(l, &product).get(k as usize).copied());
        let method = sibling.map_or_else(|| choose(l, &product, 0), |form| form.method(l, &product, 1));
        return multiply(l, &product, method, None);
    }
    let algorithms = algorithms(l, &product);
    let rank = (l.variant + 1).saturating_sub(algorithms.len() as u32);
    match algorithms.get(l.variant as usize).unwrap_or(&algorithms[0]) {
        Some(winograd) => winograd.lower(l, rank),
        None => multiply(l, &product, choose(l, &product, rank), None),
    }
}

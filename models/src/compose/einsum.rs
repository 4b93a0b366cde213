//! Einstein summation, as matmuls of two operands at a time.

use crate::Result;
use crate::error::{ensure, error, quoted};
use crate::tensor::Tensor;
use libtensor_core::MAX_RANK;

/// A letter, or a small number for an axis of the ellipsis. Those count from the end, and so broadcast.
type Label = u8;

/// A tensor, and the label of each of its axes.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// The labels of a subscript. Its ellipsis stands for `ellipsis(letters)` axes.
fn labels(subscript: &str, ellipsis: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = subscript.split_once("...").unwrap_or((subscript, ""));
    let letters = || before.bytes().chain(after.bytes());
    let fits = letters().all(|letter| letter.is_ascii_alphabetic()) && letters().count() <= MAX_RANK;
    ensure!(fits, Format, "{} is no subscript", quoted(subscript));
    let count = if subscript.contains("...") { ellipsis(letters().count()) } else { 0 };
    Ok(before
        .bytes()
        .chain((MAX_RANK - count..MAX_RANK).map(|axis| axis as u8))
        .chain(after.bytes())
        .collect())
}

impl Term {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&other| other == label)
    }

    /// Takes the diagonal wherever a label is repeated.
    fn without_repeats(mut self) -> Result<Self> {
        while let Some(second) = (0..self.labels.len()).find(|&at| self.axis(self.labels[at]) != Some(at)) {
            let label = self.labels.remove(second);
            let (first, x) = (self.axis(label).unwrap_or(0), &self.tensor);
            let diagonal = x.builder().positions(x.shape()[first], first, x.rank())?;
            self.tensor = x.gather_along(&diagonal, second)?.squeeze(second as isize)?;
        }
        Ok(self)
    }

    /// Sums over the labels that are not `needed`.
    fn keeping(mut self, needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Vec<_> = (0..self.labels.len()).filter(|&axis| !needed(&self.labels[axis])).collect();
        if !axes.is_empty() {
            self.tensor = self.tensor.sum(&axes, false)?;
            self.labels.retain(needed);
        }
        Ok(self)
    }

    fn in_order(&self, labels: &[Label]) -> Result<Tensor> {
        let order: Option<Vec<_>> = labels.iter().map(|&label| self.axis(label)).collect();
        self.tensor
            .permute(&order.ok_or_else(|| error!(Format, "the result has a letter that no input has"))?)
    }

    /// The product, summed over the shared labels that are not `needed`.
    fn times(&self, other: &Self, needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let (shared, left): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let right: Vec<_> = other.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let (batch, summed): (Vec<_>, Vec<_>) = shared.into_iter().partition(needed);
        let sizes = |labels: &[Label]| -> Vec<usize> {
            let size = |term: &Self, label| term.axis(label).map_or(1, |axis| term.tensor.shape()[axis]);
            labels
                .iter()
                .map(|&label| if size(self, label) == 1 { size(other, label) } else { size(self, label) })
                .collect()
        };
        let matrices = |term: &Self, groups: [&[Label]; 3]| {
            let all = groups.concat();
            term.in_order(&all)?
                .broadcast_to(&sizes(&all))?
                .reshape(&groups.map(|group| sizes(group).iter().product()))
        };
        let product =
            matrices(self, [&batch, &left, &summed])?.matmul(&matrices(other, [&batch, &summed, &right])?)?;
        let labels = [&batch[..], &left, &right].concat();
        Ok(Self { tensor: product.cast(self.tensor.dtype())?.reshape(&sizes(&labels))?, labels })
    }
}

pub fn einsum(equation: &str, operands: &[Tensor]) -> Result<Tensor> {
    const MOST_OPERANDS: usize = 64;
    let equation = equation.replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    let fits = inputs.split(',').count() == operands.len() && operands.len() <= MOST_OPERANDS;
    ensure!(fits, Format, "{} does not take {} inputs", quoted(&equation), operands.len());
    let mut terms = Vec::new();
    for (subscript, tensor) in inputs.split(',').zip(operands) {
        let labels = labels(subscript, |letters| tensor.rank().saturating_sub(letters))?;
        ensure!(
            labels.len() == tensor.rank(),
            Shape,
            "{} does not fit {:?}",
            quoted(subscript),
            tensor.shape()
        );
        terms.push(Term { tensor: tensor.clone(), labels });
    }
    let uses =
        |label: Label| terms.iter().flat_map(|term| &term.labels).filter(|&&other| other == label).count();
    let ellipsis = (0..MAX_RANK as u8).filter(|&label| uses(label) > 0);
    let result = match output {
        Some(subscript) => labels(subscript, |_| ellipsis.clone().count())?,
        None => ellipsis.chain((b'A'..=b'z').filter(|&letter| uses(letter) == 1)).collect(),
    };
    let mut product: Option<Term> = None;
    while let Some(term) = (!terms.is_empty()).then(|| terms.remove(0)) {
        let needed =
            |label: &Label| result.contains(label) || terms.iter().any(|later| later.labels.contains(label));
        let term = term.without_repeats()?;
        product = Some(match product {
            Some(product) => product.times(&term, needed)?.keeping(needed)?,
            None => term.keeping(needed)?,
        });
    }
    product.ok_or_else(|| error!(Format, "there are no inputs"))?.in_order(&result)
}

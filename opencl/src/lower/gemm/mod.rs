//! `Matmul` and `Conv2d`. Most shapes run as a GEMM, tiled through local memory or directly in
//! registers; a convolution is an implicit GEMM, whose rows are windows of the image. Those that
//! memory bounds go to the matrix-vector or the depthwise kernels.

mod arithmetic;
#[cfg(test)]
mod arithmetic_tests;
mod choice;
mod pack;
mod pad_input;
mod problem;
mod run;
#[cfg(test)]
mod tests;
mod windows;
mod winograd;
mod zero_points;

use super::launch::ELEMENT_WORK;
use super::variant::{self, Occasion, Variant, Variants};
use super::{Grid, Kernel, Lowering, Request, image, matvec};
use arithmetic::Arithmetic;
use choice::{RANKS, choose, tilings};
use libtensor_core::backend::Packing;
use libtensor_core::command::{Command, OpKind, Window};
use libtensor_core::{DType, Result};
use problem::Gemm;
use run::run;
use winograd::{SPANS, Winograd};

pub(super) const ACCUMULATE: &str = include_str!("../../../kernels/gemm/accumulate.cl");

/// Tells `accumulate.cl` whether sums are of integers, and then the zero points of these views.
pub(super) fn bind_accumulator<const N: usize>(
    kernel: &mut Kernel<'_>,
    dtype: DType,
    zeros: [(&'static str, i32); N],
) {
    kernel.define("INTEGERS", usize::from(dtype != DType::F32));
    if dtype != DType::F32 {
        zeros.into_iter().for_each(|(name, zero_point)| kernel.arg(name, zero_point as usize));
    }
}

/// A launch in which each work-item moves some elements.
fn linear(lowering: &Lowering<'_, '_>, items: usize, elements: usize) -> Grid {
    Grid::linear(items, lowering.group(if lowering.cpu { 16 } else { 128 }), elements * ELEMENT_WORK)
}

/// The kernels that suit a command's shapes.
enum Family<'a> {
    Gemm,
    Matvec,
    Depthwise(&'a Window),
}

fn family(command: &Command) -> Family<'_> {
    match &command.kind {
        OpKind::Matmul(_) if matvec::suits(command) => Family::Matvec,
        OpKind::Conv2d(window, groups, ..) if image::is_depthwise(command, window, *groups) => {
            Family::Depthwise(window)
        }
        _ => Family::Gemm,
    }
}

/// The plain GEMM (`None`) and the span of each of Winograd's algorithms that suits it, cheapest first.
fn algorithms(lowering: &Lowering<'_, '_>, gemm: &Gemm) -> heapless::Vec<Option<usize>, 3> {
    let winograd = |span| Winograd::new(lowering, gemm, span);
    let spans = SPANS.into_iter().filter(|&span| winograd(span).is_some());
    let mut all: heapless::Vec<_, 3> = [None].into_iter().chain(spans.map(Some)).collect();
    all.sort_unstable_by(|&a, &b| cost(lowering, gemm, a).total_cmp(&cost(lowering, gemm, b)));
    all
}

/// That of the cheapest way to run one of the [`algorithms`].
fn cost(lowering: &Lowering<'_, '_>, gemm: &Gemm, span: Option<usize>) -> f32 {
    match span.and_then(|span| Winograd::new(lowering, gemm, span)) {
        Some(winograd) => winograd.cost(lowering),
        None => choose(lowering, gemm, 0).cost,
    }
}

fn span_of(packing: Packing) -> Option<usize> {
    Some(packing.winograd_side.into()).filter(|&span| span > 0)
}

/// The cheapest variant that reads one of these formats, unless the `default` packs nothing or is much cheaper.
pub(super) fn sharing_variant(default: &Request<'_>, packed: &[Packing]) -> Option<Variant> {
    let packing_of = |request: &Request<'_>| super::lower(request, None).ok()?.packing;
    if packed.is_empty() || packed.contains(&packing_of(default)?) {
        return None;
    }
    let lowering = &Lowering::new(default, None);
    let gemm = &Gemm::of(lowering).ok()?;
    let most = cost(lowering, gemm, algorithms(lowering, gemm)[0]) * Packing::MOST_SLOWDOWN;
    let costs = packed.iter().filter_map(|&packing| {
        let request = &Request { variant: Variant::Sharing(packing), ..*default };
        let cost = cost(&Lowering::new(request, None), gemm, span_of(packing));
        (cost <= most && packing_of(request) == Some(packing)).then_some((request.variant, cost))
    });
    costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(variant, _)| variant)
}

pub(super) fn variants(lowering: &Lowering<'_, '_>, occasion: Occasion) -> Variants {
    let (family, gemm) = (family(lowering.command), Gemm::of(lowering));
    let ranked = |winograd_span, rank| Variant::Gemm { winograd_span, rank };
    let mut all = variant::fixed(occasion);
    match (occasion, family) {
        (Occasion::Tuning, Family::Matvec) => return variant::by_group_size(lowering, occasion),
        (Occasion::Tuning, Family::Depthwise(_)) => all.extend(image::DEPTHWISE_VARIANTS),
        (Occasion::Tuning, Family::Gemm) => {
            let Ok(gemm) = gemm else { return all };
            let algorithms = algorithms(lowering, &gemm);
            all.extend(algorithms[1..].iter().map(|&span| ranked(span, 0)));
            all.extend((1..RANKS).map(|rank| ranked(algorithms[0], rank)));
            all.extend((gemm.arithmetic != Arithmetic::Widened).then_some(Variant::Widened { rank: 0 }));
            let in_image = Request { variant: Variant::WeightsInImage, ..lowering.request };
            if lowering.has_few_registers() && super::lower(&in_image, None).is_ok() {
                all.extend([in_image.variant]);
            }
        }
        (Occasion::BuildingAhead, _) => {
            all.extend([Variant::BandwidthBound]);
            all.extend((0..gemm.map_or(0, |gemm| tilings(lowering, &gemm).len())).map(Variant::Tiling));
        }
        (Occasion::Fallback, family) => {
            if matches!(family, Family::Matvec) {
                all = variant::by_group_size(lowering, occasion);
            }
            all.extend((0..RANKS).map(|rank| Variant::Widened { rank }));
        }
    }
    all
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    let command = lowering.command;
    match (lowering.variant, family(command)) {
        (Variant::BandwidthBound, _) => match &command.kind {
            OpKind::Conv2d(_, 1, ..) => Ok(()),
            OpKind::Conv2d(window, ..) => image::depthwise(lowering, window),
            _ => matvec::alternatives(lowering),
        },
        (Variant::Gemm { .. } | Variant::Widened { .. } | Variant::Sharing(_) | Variant::Tiling(_), _)
        | (_, Family::Gemm) => lower_gemm(lowering),
        (_, Family::Matvec) => matvec::lower(lowering),
        (_, Family::Depthwise(window)) => image::depthwise(lowering, window),
    }
}

fn lower_gemm(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    let gemm = &Gemm::of(lowering)?;
    if let Variant::Tiling(index) = lowering.variant
        && let Some(tiling) = tilings(lowering, gemm).get(index)
    {
        return run(lowering, gemm, tiling.method(lowering, gemm, 1), None);
    }
    let (span, rank) = match lowering.variant {
        Variant::Gemm { winograd_span, rank } => (winograd_span, rank),
        Variant::Widened { rank } => (None, rank),
        Variant::Sharing(packing) => (span_of(packing), 0),
        _ => (algorithms(lowering, gemm)[0], 0),
    };
    match span.and_then(|span| Winograd::new(lowering, gemm, span)) {
        Some(winograd) => winograd.lower(lowering, rank),
        None => run(lowering, gemm, choose(lowering, gemm, rank), None),
    }
}

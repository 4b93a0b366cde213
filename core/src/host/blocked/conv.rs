//! `Conv2d`: picks a method.

use super::depthwise::Depthwise;
use super::implicit_gemm::{Conv, ImplicitGemm};
use super::microkernel::Microkernel;
use super::planar::Planar;
use super::scratch::packed;
use super::windows::Windows;
use super::winograd::{Winograd, best_side};
use super::zero_points::ZeroPoints;
use crate::backend::{IfHosted, Packing, Plan};
use crate::command::{Algorithms, Command, OpKind};
use crate::host::grid::{div_rem, size};
use crate::host::job::{Job, Target, layout};
use crate::host::{direct, quantized};

enum Method {
    Depthwise(Depthwise),
    Planar(Planar),
    Winograd(Winograd),
    ImplicitGemm(ImplicitGemm),
}

/// `None` stands for the direct kernel. `side` gives that of Winograd's squares, or 0 to do without.
fn method(command: &Command, target: Target, side: &dyn Fn(&Conv) -> usize) -> Option<Method> {
    let OpKind::Conv2d(window, groups, ..) = command.kind else { return None };
    let (weights, groups) = (layout(command, 2).shape(), groups as usize);
    let (channels, (filters, _)) = (size(weights, 1), div_rem(size(weights, 0), groups));
    let (windows, dtype) =
        (Windows::new(command, window).filter(|_| channels > 0)?, layout(command, 1).dtype);
    if (channels, filters) == (1, 1)
        && !windows.upsamples()
        && !Depthwise::leaves_to_planar(command, &windows)
    {
        return Some(Method::Depthwise(Depthwise::new(command, windows, target)));
    }
    let images = size(layout(command, 0).shape(), 0);
    let microkernel = Microkernel::select(dtype, target.level)?;
    let zero_points = ZeroPoints::new(command, microkernel, [1, 2]);
    let conv = Conv { windows, images, groups, channels, filters, microkernel, zero_points };
    if let Some(planar) = Planar::new(command, conv, target).filter(|_| !windows.upsamples()) {
        return Some(Method::Planar(planar));
    }
    Some(match side(&conv) {
        0 => Method::ImplicitGemm(ImplicitGemm::new(conv, target.workers)),
        side => Method::Winograd(Winograd::new(conv, side, target.workers)),
    })
}

/// The direct kernel does not upsample, so those windows must suit the others.
pub(in crate::host) fn supports(command: &Command) -> bool {
    let OpKind::Conv2d(window, ..) = command.kind else { return true };
    !window.upsampling.repeats() || Windows::new(command, window).is_some()
}

/// The plan's `id` is the side of Winograd's squares.
pub(super) fn plan(command: &Command, target: Target, recorded: bool) -> Plan {
    let packs = recorded && command.operands.get(2).is_some_and(|weights| weights.constant);
    let may_transform = packs && matches!(command.kind, OpKind::Conv2d(_, _, Algorithms::Any, _));
    let packed_sides = target.packed_sides.get().unwrap_or(0);
    let side = |conv: &Conv| if may_transform { best_side(conv, packed_sides) } else { 0 };
    let (plan, conv, side) = match method(command, target, &side) {
        None => return Plan::default(),
        Some(Method::Depthwise(depthwise)) => {
            let plan = depthwise.plan(target.workers, packs);
            let packing = (plan.packed_bytes > 0).then(|| Packing::new(command, 2, 1, 0));
            return Plan { packing: IfHosted::new(packing), ..plan };
        }
        Some(Method::Planar(planar)) => return planar.plan(target.workers),
        Some(Method::Winograd(winograd)) => (winograd.plan(target.workers), winograd.conv, winograd.side),
        Some(Method::ImplicitGemm(gemm)) => (gemm.plan(target.workers, packs), gemm.conv, 0),
    };
    let packing = packs.then(|| Packing::new(command, 2, conv.microkernel.nr, side));
    Plan { id: side, packing: IfHosted::new(packing), ..plan }
}

fn planned_method(job: &Job<'_>) -> Option<Method> {
    method(job.command, job.target(), &|_| job.plan.id)
}

pub(super) unsafe fn pack(job: &Job<'_>) {
    match (&planned_method(job), packed(job)) {
        (Some(Method::Depthwise(Depthwise::Nhwc(nhwc))), Some(weights)) => nhwc.pack(job, weights),
        (Some(Method::Winograd(winograd)), Some(panels)) => winograd.pack(job, panels),
        (Some(Method::ImplicitGemm(gemm)), Some(panels)) => gemm.pack(job, panels),
        _ => {}
    }
}

pub(super) unsafe fn run(job: &Job<'_>) {
    match (&planned_method(job), packed(job)) {
        (Some(Method::Depthwise(depthwise)), _) => depthwise.run(job),
        (Some(Method::Planar(planar)), _) => planar.run(job),
        (Some(Method::Winograd(winograd)), Some(panels)) => winograd.run(job, panels),
        (Some(Method::ImplicitGemm(gemm)), panels) => gemm.run(job, panels),
        _ if job.command.kind.zero_points().is_some() => quantized::conv2d(job),
        _ => direct::conv2d(job),
    }
}

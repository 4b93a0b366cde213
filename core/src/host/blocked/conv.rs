//! `Conv2d`: picks a method.

use super::depthwise::{Combine, Depthwise};
use super::implicit_gemm::{Conv, ImplicitGemm};
use super::microkernel::Microkernel;
use super::scratch::packed;
use super::windows::Windows;
use super::winograd::Winograd;
use crate::DType;
use crate::backend::Plan;
use crate::command::{Algorithms, Command, OpKind};
use crate::host::direct;
use crate::host::grid::{div_rem, size};
use crate::host::job::{Job, Target, layout};

enum Method {
    Depthwise(Depthwise),
    Winograd(Winograd),
    ImplicitGemm(ImplicitGemm),
}

/// `None` stands for the direct kernel. With `packs`, the weights are packed ahead of time.
fn method(command: &Command, target: Target, packs: bool) -> Option<Method> {
    let OpKind::Conv2d(window, groups, algorithms) = command.kind else { return None };
    let (weights, groups) = (layout(command, 2).shape(), groups as usize);
    let (channels, (filters, _)) = (size(weights, 1), div_rem(size(weights, 0), groups));
    let windows = Windows::new(command, window).filter(|_| channels > 0)?;
    if (channels, filters) == (1, 1) {
        return Some(Method::Depthwise(Depthwise::new(command, windows, Combine::Weighted, target)));
    }
    let images = size(layout(command, 0).shape(), 0);
    let microkernel = Microkernel::select(DType::F32, target.level)?;
    let conv = Conv { windows, images, groups, channels, filters, microkernel };
    if packs
        && algorithms == Algorithms::Any
        && let Some(winograd) = Winograd::new(conv, target.workers)
    {
        return Some(Method::Winograd(winograd));
    }
    Some(Method::ImplicitGemm(ImplicitGemm::new(conv, target.workers)))
}

pub(super) fn plan(command: &Command, target: Target, recorded: bool) -> Plan {
    let packs = recorded && command.operands.get(2).is_some_and(|weights| weights.constant);
    match method(command, target, packs) {
        None => Plan::default(),
        Some(Method::Depthwise(depthwise)) => depthwise.plan(target.workers),
        Some(Method::Winograd(winograd)) => winograd.plan(target.workers),
        Some(Method::ImplicitGemm(gemm)) => gemm.plan(target.workers, packs),
    }
}

pub(super) unsafe fn pack(job: &Job<'_>) {
    match (&method(job.command, job.target(), true), packed(job)) {
        (Some(Method::Winograd(winograd)), Some(panels)) => winograd.pack(job, panels),
        (Some(Method::ImplicitGemm(gemm)), Some(panels)) => gemm.pack(job, panels),
        _ => {}
    }
}

pub(super) unsafe fn run(job: &Job<'_>) {
    match (&method(job.command, job.target(), packed(job).is_some()), packed(job)) {
        (Some(Method::Depthwise(depthwise)), _) => depthwise.run(job),
        (Some(Method::Winograd(winograd)), Some(panels)) => winograd.run(job, panels),
        (Some(Method::ImplicitGemm(gemm)), panels) => gemm.run(job, panels),
        _ => direct::conv2d(job),
    }
}

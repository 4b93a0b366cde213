//! Lowering: turns a command into kernel launches, without a driver and without a heap.
//!
//! Each op kind has a module here and a file in `kernels/`. The module describes a [`Kernel`]
//! (named parameters, views, expressions) and launches its entry points. Source text is made only
//! when the caller has no program for a [`Dispatch::key`].
//!
//! An eager command passes shapes, strides and scalars as arguments, so its program depends on its
//! types and expressions alone. A recorded command's program also knows some facts about them, which
//! many layers and input sizes share. Only a tuned command has them as constants. See [`words`].

mod attention;
mod axes;
mod convert;
mod expression;
mod fourier;
mod gemm;
mod image;
mod kernel;
mod launch;
mod matvec;
mod movement;
mod quantized;
mod reduce;
#[cfg(test)]
mod reduction_tests;
mod row;
mod sample;
mod source;
mod specialise;
#[cfg(test)]
mod test_profiles;
#[cfg(test)]
mod tests;
mod variant;
mod walk;
mod words;
mod yuv;

use crate::Properties;
use crate::images::Texel;
use axes::{Axes, Operands};
use core::hash::{Hash, Hasher};
pub(crate) use expression::node_word;
use kernel::Kernel;
use launch::{Grid, Lowering};
use libtensor_core::backend::Packing;
use libtensor_core::command::{Command, OpKind, RowOp};
use libtensor_core::expr::Step;
use libtensor_core::{Layout, Result, ensure, error};
pub(crate) use variant::{Occasion, Variant, Variants};

/// The most elements in a view, or between a buffer's start and a view's end. Indices are 32-bit
/// signed, and kernels round sizes up to whole tiles.
const MAX_INDEX: usize = (1 << 31) - (1 << 24);

/// What to lower, and for which device.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub command: &'a Command,
    pub properties: &'a Properties,
    /// Whether the command's shapes may choose its programs, and its constants be packed.
    pub recorded: bool,
    /// Whether a recorded command's programs are built for its exact shapes, rather than shared.
    pub exact: bool,
    pub variant: Variant,
    /// The most work-items in a group: the device's limit, or a built kernel's lower one.
    pub group_limit: usize,
}

impl<'a> Request<'a> {
    pub fn new(command: &'a Command, properties: &'a Properties, recorded: bool, variant: Variant) -> Self {
        Self { command, properties, recorded, exact: false, variant, group_limit: properties.max_work_group }
    }

    pub fn is_exact(&self) -> bool {
        self.recorded && self.exact
    }

    pub fn is_shared(&self) -> bool {
        self.recorded && !self.exact
    }
}

/// The memory that a command needs beside its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    pub scratch_bytes: usize,
    pub packed_bytes: usize,
    /// What the packed memory holds.
    pub packing: Option<Packing>,
}

/// A buffer that a kernel takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Memory {
    /// That of this operand; null if the operand is empty.
    Operand(u8),
    /// Null if the command needs none.
    Scratch,
    /// Null if the command needs none.
    Packed,
    /// The packed memory, which a kernel reads as an `image1d_buffer_t`.
    PackedImage(Texel),
}

/// One launch of one entry point.
pub(crate) struct Dispatch<'a> {
    /// Whether it fills the packed memory, once, rather than being part of each run.
    pub packs: bool,
    /// Names the program within this process, for one device.
    pub key: u64,
    pub entry: &'static str,
    /// The first arguments.
    pub buffers: &'a [Memory],
    /// The last argument, by value; never empty.
    pub bytes: &'a [u8],
    /// Work-items: a multiple of `local` and never 0.
    pub global: usize,
    /// Those of one group.
    pub local: usize,
    /// Whether it is one of the pieces that a launch was cut into.
    pub is_piece: bool,
    kernel: &'a Kernel<'a>,
}

impl Dispatch<'_> {
    /// The program's text.
    pub fn source(&self) -> String {
        source::Source(self.kernel).to_string()
    }

    /// The options that the program is built with.
    pub fn build_options(&self) -> String {
        let properties = self.kernel.request.properties;
        let language = match properties.version.strip_prefix("OpenCL ").and_then(|rest| rest.chars().next()) {
            Some('2') if self.kernel.needs_newest_c => "CL2.0 -cl-uniform-work-group-size",
            Some('3'..='9') if self.kernel.needs_newest_c => "CL3.0 -cl-uniform-work-group-size",
            _ => "CL1.2",
        };
        let division =
            if properties.has_exact_division { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" };
        format!("-cl-std={language} -w{division}")
    }

    /// A last argument with which the entry point does nothing, if a launch may be what compiles it.
    pub fn idle_bytes(&self) -> Option<Vec<u8>> {
        launch::is_vector_cpu(self.kernel.request.properties).then(|| vec![u8::MAX; self.bytes.len()])
    }
}

/// Takes the dispatches of a command, in order.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&Dispatch<'_>) -> Result<()>;

/// Fails, naming the limit, unless kernels can index every operand and take every buffer.
pub(crate) fn check_limits(command: &Command, properties: &Properties) -> Result<()> {
    /// Scratch and packed memory, and the first group of a bounded launch.
    const EXTRA_BYTES: usize = 48;
    match &command.kind {
        OpKind::Custom(_) => return Ok(()),
        OpKind::Pool(window, _) | OpKind::Conv2d(window, ..) => {
            let fits = image::window_fits(command, window);
            ensure!(
                fits,
                Unsupported,
                "the window reaches too far: OpenCL ops index at most {} elements",
                MAX_INDEX
            );
        }
        _ => {}
    }
    let positions = Operands::positions(&command.prologue) | Operands::positions(&command.epilogue);
    let shared = Operands::of(&command.prologue) & Operands::of(&command.epilogue);
    let views = command.operands.len() + shared.iter().count();
    let (bytes, limit) =
        (views * (properties.address_bits / 8 + 4) + EXTRA_BYTES, properties.max_parameter_bytes);
    ensure!(
        bytes <= limit,
        Unsupported,
        "the op needs {} bytes of kernel arguments, and the device takes {}",
        bytes,
        limit
    );
    let reach = |layout: &Layout| {
        let units = layout.span().end >> layout.dtype.align_bytes().trailing_zeros();
        layout.len().max(units.saturating_mul(if layout.dtype.is_block() { 4 } else { 1 }))
    };
    let domain = command.domain.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    let indexed = command.operands.iter().enumerate().filter(|&(k, _)| !positions.has(k));
    let most = indexed.map(|(_, operand)| reach(&operand.layout)).fold(domain, usize::max);
    ensure!(
        most <= MAX_INDEX,
        Unsupported,
        "a view reaches {} elements, and OpenCL ops index at most {}",
        most,
        MAX_INDEX
    );
    Ok(())
}

/// Whether the command is within the limits, and has a kernel.
pub(crate) fn supports(command: &Command, properties: &Properties) -> bool {
    let takes_norm = || {
        matvec::takes_norm(&Lowering::new(&Request::new(command, properties, true, Variant::Default), None))
    };
    check_limits(command, properties).is_ok()
        && (!matches!(command.kind, OpKind::NormedMatmul(_)) || takes_norm())
}

/// Lowers a supported command that is not `Custom`. Without a sink it only finds the needs.
pub(crate) fn lower(request: &Request<'_>, sink: Option<Sink<'_>>) -> Result<Needs> {
    let lowering = &mut Lowering::new(request, sink);
    match &request.command.kind {
        OpKind::Map => walk::map(lowering),
        OpKind::Convert => convert::lower(lowering),
        OpKind::Reduce(op) => reduce::lower(lowering, *op),
        OpKind::Row(op) => row::lower(lowering, *op),
        OpKind::TopK(greatest) => row::top_k(lowering, *greatest),
        OpKind::Suppress(options) => row::suppress(lowering, options),
        OpKind::Gather(axis) => movement::gather(lowering, (*axis).into()),
        OpKind::Scatter(axis, None) => movement::scatter(lowering, (*axis).into()),
        OpKind::Scatter(axis, Some(combine)) => movement::scatter_reduce(lowering, (*axis).into(), *combine),
        OpKind::Pad(before, border) => movement::pad(lowering, before, *border),
        OpKind::Resize(resampling) => image::resize(lowering, resampling),
        OpKind::Sample(sampling) => sample::lower(lowering, sampling),
        OpKind::Pool(window, pooling) => image::pool(lowering, window, *pooling),
        OpKind::Matmul(_) | OpKind::Conv2d(..) => gemm::lower(lowering),
        OpKind::NormedMatmul(_) => matvec::lower(lowering),
        OpKind::QuantizedPair(pairing, terms) => quantized::pair(lowering, *pairing, terms),
        OpKind::Attention(options) => attention::lower(lowering, options),
        OpKind::Fourier(transform) => fourier::lower(lowering, transform),
        OpKind::Custom(_) => Err(error!(Unsupported, "the command has no OpenCL kernel")),
    }?;
    let needs = lowering.needs;
    check_working_memory(needs.scratch_bytes.max(needs.packed_bytes) / 4)?;
    Ok(needs)
}

/// Refuses scratch or packed memory that kernels cannot index.
fn check_working_memory(elements: usize) -> Result<()> {
    ensure!(
        elements <= MAX_INDEX,
        Unsupported,
        "the op's working memory has {} elements, and OpenCL ops index at most {}",
        elements,
        MAX_INDEX
    );
    Ok(())
}

/// The variants of a command that are worth trying on an occasion.
pub(crate) fn variants(command: &Command, properties: &Properties, occasion: Occasion) -> Variants {
    let tunes = occasion == Occasion::Tuning;
    let request = Request { exact: tunes, ..Request::new(command, properties, tunes, Variant::Default) };
    let lowering = &Lowering::new(&request, None);
    match command.kind {
        OpKind::Matmul(_) | OpKind::Conv2d(..) => gemm::variants(lowering, occasion),
        OpKind::Attention(_) => attention::variants(lowering, occasion),
        OpKind::Custom(_)
        | OpKind::TopK(_)
        | OpKind::Suppress(_)
        | OpKind::Row(RowOp::CumSum)
        | OpKind::Scatter(_, Some(_)) => variant::fixed(occasion),
        _ => variant::by_group_size(lowering, occasion),
    }
}

/// The variant of a recorded command that reads its constants as they are `packed` already, if that costs little.
pub(crate) fn sharing_variant(command: &Command, properties: &Properties, packed: &[Packing]) -> Variant {
    let request = Request::new(command, properties, true, Variant::Default);
    gemm::sharing_variant(&request, packed).unwrap_or(Variant::Default)
}

/// Names a command's types, shapes, strides and ops, the same in every process.
pub(crate) fn tuning_key(command: &Command) -> u64 {
    let mut key = kernel::Mixer::default();
    format!("{:?}{:?}", command.kind, command.domain).hash(&mut key);
    for operand in &command.operands {
        let layout = &operand.layout;
        (layout.dtype, layout.shape(), layout.strides(), operand.constant).hash(&mut key);
    }
    for node in command.prologue.iter().chain(command.epilogue.iter()) {
        match node.step {
            Step::Apply(row, args) => (node.dtype, row.name, args).hash(&mut key),
            Step::Constant(_) => node.dtype.hash(&mut key),
            step => (node.dtype, step).hash(&mut key),
        }
    }
    if command.allows_f16_arithmetic() {
        "f16".hash(&mut key);
    }
    key.finish()
}

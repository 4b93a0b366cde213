//! Lowering: turns a command into kernel launches, without a driver and without a heap.
//!
//! Each op kind has a module here and a file in `kernels/`. The module describes a [`Kernel`]
//! (named parameters, views, expressions) and launches its entry points. Source text is made only
//! when the caller has no program for a [`Dispatch::key`].
//!
//! An eager command passes shapes, strides and scalars as arguments, so its program depends on its
//! types and expressions alone. A recorded command has them as constants. Offsets are always
//! arguments, so equal layers of a model share their programs.

mod axes;
mod convert;
mod expression;
mod image;
mod kernel;
mod launch;
mod matvec;
mod movement;
#[cfg(test)]
mod posing;
mod product;
mod reduce;
mod row;
mod source;
#[cfg(test)]
mod tests;
mod usual;
mod walk;

use crate::Properties;
use axes::{Axes, Operands};
use core::hash::{Hash, Hasher};
pub(crate) use expression::node_word;
use kernel::Kernel;
use launch::{Grid, Lowering};
use libtensor_core::command::{Command, OpKind, RowOp};
use libtensor_core::expr::Step;
use libtensor_core::{Layout, Result, ensure, error};

/// The most elements in a view, or between a buffer's start and a view's end. Indices are 32-bit
/// signed, and kernels round sizes up to whole tiles.
const MAX_INDEX: usize = (1 << 31) - (1 << 24);

/// What to lower, and for which device.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub command: &'a Command,
    pub properties: &'a Properties,
    /// Whether programs may be built for the command's exact shapes.
    pub recorded: bool,
    /// Below [`variants`]; 0 is the default for the device.
    pub variant: u32,
    /// The most work-items in a group: the device's limit, or a built kernel's lower one.
    pub group_limit: usize,
}

/// The memory that a command needs beside its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    pub scratch_bytes: usize,
    pub packed_bytes: usize,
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
    kernel: &'a Kernel<'a>,
}

impl Dispatch<'_> {
    /// The program's text.
    pub fn source(&self) -> String {
        source::Source(self.kernel).to_string()
    }
}

/// Takes the dispatches of a command, in order.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&Dispatch<'_>) -> Result<()>;

/// The options that every program is built with.
pub(crate) fn build_options(properties: &Properties) -> &'static str {
    if properties.has_exact_division {
        "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
    } else {
        "-cl-std=CL1.2 -w"
    }
}

/// Fails, naming the limit, unless kernels can index every operand and take every buffer.
pub(crate) fn check_limits(command: &Command, properties: &Properties) -> Result<()> {
    /// Scratch and packed memory, and the first group of a bounded launch.
    const OWN_BYTES: usize = 48;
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
        (views * (properties.address_bits / 8 + 4) + OWN_BYTES, properties.max_parameter_bytes);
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

/// Whether the command is within the limits.
pub(crate) fn supports(command: &Command, properties: &Properties) -> bool {
    check_limits(command, properties).is_ok()
}

/// How to run a command when a kernel of its default variant does not build, or does not fit.
#[derive(Clone, Copy)]
pub(crate) enum Fallback {
    /// The request as it stands.
    None,
    /// As on a device that has no local memory.
    WithoutLocalMemory,
    /// The plain GEMM of this rank, in place of Winograd's algorithm, or of the matrix-vector or the
    /// depthwise kernel. The last rank uses no local memory.
    Gemm(u32),
}

/// A command's fallbacks, best first.
pub(crate) fn fallbacks(command: &Command) -> impl Iterator<Item = Fallback> + use<> {
    let is_product = matches!(command.kind, OpKind::Matmul | OpKind::Conv2d(..));
    let is_matvec = matches!(command.kind, OpKind::Matmul) && matvec::suits(command);
    let ranks = if is_product { product::RANKS } else { 0 };
    let unshared = (!is_product || is_matvec).then_some(Fallback::WithoutLocalMemory);
    [Fallback::None].into_iter().chain(unshared).chain((0..ranks).map(Fallback::Gemm))
}

/// Like [`lower`], by a fallback.
pub(crate) fn lower_by(request: &Request<'_>, fallback: Fallback, sink: Option<Sink<'_>>) -> Result<Needs> {
    match fallback {
        Fallback::None => lower(request, sink),
        Fallback::WithoutLocalMemory => {
            let properties = &Properties { dedicated_local_memory: false, ..request.properties.clone() };
            lower(&Request { properties, ..*request }, sink)
        }
        Fallback::Gemm(rank) => {
            let mut lowering = Lowering::new(request, sink);
            product::lower_ranked(&mut lowering, rank)?;
            indexable(lowering.needs)
        }
    }
}

/// Lowers a supported command that is not `Custom`. Without a sink it only finds the needs.
pub(crate) fn lower(request: &Request<'_>, sink: Option<Sink<'_>>) -> Result<Needs> {
    let mut lowering = Lowering::new(request, sink);
    let l = &mut lowering;
    let command = request.command;
    // An eager variant above 0 names a sibling, whatever the shape. The first is the bandwidth-bound one.
    let sibling = if request.recorded { 0 } else { request.variant };
    match &command.kind {
        OpKind::Map => walk::map(l),
        OpKind::Convert => convert::lower(l),
        OpKind::Reduce(op) => reduce::lower(l, *op),
        OpKind::Row(op) => row::lower(l, *op),
        OpKind::TopK(greatest) => row::top_k(l, *greatest),
        OpKind::Gather(axis) => movement::gather(l, (*axis).into()),
        OpKind::Scatter(axis) => movement::scatter(l, (*axis).into()),
        OpKind::Pad(before, border) => movement::pad(l, before, *border),
        OpKind::Resize(interpolation) => image::resize(l, *interpolation),
        OpKind::Pool(window, pooling) => image::pool(l, window, *pooling),
        OpKind::Matmul if sibling == 1 => matvec::alternatives(l),
        OpKind::Matmul if sibling == 0 && matvec::suits(command) => matvec::lower(l),
        OpKind::Conv2d(_, 1, _) if sibling == 1 => Ok(()),
        OpKind::Conv2d(window, ..) if sibling == 1 => image::depthwise(l, window),
        OpKind::Conv2d(window, groups, _)
            if sibling == 0 && image::is_depthwise(command, window, *groups) =>
        {
            image::depthwise(l, window)
        }
        OpKind::Matmul | OpKind::Conv2d(..) => product::lower(l),
        OpKind::Custom(_) => Err(error!(Unsupported, "the command has no OpenCL kernel")),
    }?;
    indexable(lowering.needs)
}

fn indexable(needs: Needs) -> Result<Needs> {
    let words = needs.scratch_bytes.max(needs.packed_bytes) / 4;
    ensure!(
        words <= MAX_INDEX,
        Unsupported,
        "the op's working memory has {} elements, and OpenCL ops index at most {}",
        words,
        MAX_INDEX
    );
    Ok(needs)
}

/// How many ways there are to run a recorded command; at least 1.
pub(crate) fn variants(command: &Command, properties: &Properties) -> u32 {
    let request = Request { command, properties, recorded: true, variant: 0, group_limit: usize::MAX };
    let wide = !launch::is_vector_cpu(properties) && properties.max_work_group > launch::GROUP_SIZES[1];
    let by_group = if wide { launch::GROUP_SIZES.len() as u32 } else { 1 };
    match &command.kind {
        OpKind::Matmul if matvec::suits(command) => by_group,
        OpKind::Conv2d(window, groups, _) if image::is_depthwise(command, window, *groups) => {
            image::STRIP_ROWS.len() as u32 + 1
        }
        OpKind::Matmul | OpKind::Conv2d(..) => product::variants(&Lowering::new(&request, None)),
        OpKind::Custom(_) | OpKind::TopK(_) | OpKind::Row(RowOp::CumSum) => 1,
        _ => by_group,
    }
}

/// An eager command picks a program by its shape. Its variants from 1 to this number are all those
/// programs, to be built together so that a new shape builds nothing. They are never launched.
pub(crate) fn siblings(command: &Command, properties: &Properties) -> u32 {
    let request = Request { command, properties, recorded: false, variant: 0, group_limit: usize::MAX };
    match command.kind {
        OpKind::Matmul | OpKind::Conv2d(..) => product::siblings(&Lowering::new(&request, None)),
        _ => 0,
    }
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
    key.finish()
}

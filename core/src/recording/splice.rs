//! Building the one command that does the work of a producer and of its only consumer.

use crate::capacities::FAST_PATHS;
use crate::command::{Command, MAX_OPERANDS, OpKind, Operand, Upsampling};
use crate::engine::commands::StoredCommand;
use crate::expr::{Expr, MAX_NODES, Node, Step};
use crate::{DType, Layout};

/// Stands for an op kind's result among the slots of operands. No expression loads the destination's.
const RESULT: usize = 0;

/// A command, and the last writer of each operand's storage.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub command: &'a StoredCommand,
    pub writers: &'a [u32; MAX_OPERANDS],
}

/// Moves operands from the index space of one view of the fused storage to that of another.
#[derive(Clone, Copy)]
struct Through<'a> {
    dense: &'a Layout,
    view: &'a Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Prologue,
    Epilogue,
}

pub struct Splice<'a> {
    pub command: &'a mut Command,
    pub writers: [u32; MAX_OPERANDS],
    /// The first operand of the expression that is being built. Expressions share no operands.
    first_operand: usize,
}

impl<'a> Splice<'a> {
    pub fn new(command: &'a mut Command) -> Self {
        Self { command, writers: [0; _], first_operand: 0 }
    }

    /// The consumer, with a producer that is a map computed where operand `slot` was read.
    pub fn inline(&mut self, producer: Part<'_>, consumer: Part<'_>, slot: usize) -> Option<()> {
        let through = Through {
            dense: &producer.command.operand(0).layout,
            view: &consumer.command.operand(slot).layout,
        };
        self.start(consumer);
        if slot <= consumer.command.kind.inputs() {
            let source = usize::from(absorbed_source(producer.command, &consumer.command.kind, slot)?);
            *self.command.operands.get_mut(slot)? = moved(producer.command.operand(source), Some(through))?;
            *self.writers.get_mut(slot)? = *producer.writers.get(source)?;
        }
        for side in [Side::Prologue, Side::Epilogue] {
            self.first_operand = self.command.operands.len();
            let nodes = expression(consumer.command, side);
            let mut value = None;
            if nodes.iter().any(|node| node.step == Step::Load(slot as u8)) {
                value = Some((
                    slot,
                    self.copy(side, producer, producer.command.epilogue(), Some(through), None)?,
                ));
            }
            if !nodes.is_empty() {
                let last = self.copy(side, consumer, nodes, None, value)?;
                self.end_with(side, last)?;
            }
        }
        Some(())
    }

    /// The producer, with a consumer that is a map added to its epilogue. Operand `slot` of the
    /// consumer must read each of the producer's elements once.
    pub fn append(&mut self, producer: Part<'_>, consumer: Part<'_>, slot: usize) -> Option<()> {
        let through = Through {
            dense: &consumer.command.operand(slot).layout,
            view: &producer.command.operand(0).layout,
        };
        if producer.command.epilogue().is_empty()
            || through.dense.len() != through.view.len()
            || !through.dense.is_dense()
        {
            return None;
        }
        self.start(producer);
        *self.command.operands.first_mut()? = moved(consumer.command.operand(0), Some(through))?;
        self.writers[0] = consumer.writers[0];
        self.first_operand = self.command.operands.len();
        if !producer.command.prologue().is_empty() {
            self.copy(Side::Prologue, producer, producer.command.prologue(), None, None)?;
        }
        self.first_operand = self.command.operands.len();
        let value = self.copy(Side::Epilogue, producer, producer.command.epilogue(), None, None)?;
        let last = self.copy(
            Side::Epilogue,
            consumer,
            consumer.command.epilogue(),
            Some(through),
            Some((slot, value)),
        )?;
        self.end_with(Side::Epilogue, last)
    }

    /// As [`append`](Self::append), where the consumer repeats a convolution's one pixel over an image with its
    /// channels second or last. The convolution then reads its pixel at each place.
    pub fn spread(&mut self, producer: Part<'_>, consumer: Part<'_>, slot: usize) -> Option<()> {
        let (pixel, repeated) = (producer.command.operand(0), consumer.command.operand(slot));
        let elements = Layout::contiguous(pixel.layout.dtype, repeated.layout.shape()).ok()?;
        let (order, image) = [[0, 1, 2, 3], [0, 3, 1, 2]].iter().find_map(|order| {
            let (view, mut image) = (repeated.layout.permute(order).ok()?, pixel.layout);
            image.broadcast(view.shape()).ok()?;
            pixel.with(image).is_same_view(&repeated.with(view)).then_some((order, image))
        })?;
        let (&[batch, _, height, width], true) =
            (image.shape(), image.shape()[..2] == pixel.layout.shape()[..2])
        else {
            return None;
        };
        let as_image = Some(Through { dense: &elements, view: &elements.permute(order).ok()? });
        self.start(producer);
        let OpKind::Conv2d(window, ..) = &mut self.command.kind else { return None };
        (window.stride, window.upsampling) = ([1; 2], Upsampling::NONE);
        let input = &mut self.command.operands.get_mut(1)?.layout;
        input.broadcast(&[batch, *input.shape().get(1)?, height, width]).ok()?;
        *self.command.operands.first_mut()? = moved(consumer.command.operand(0), as_image)?;
        self.writers[0] = consumer.writers[0];
        self.first_operand = self.command.operands.len();
        let to_each_place = Some(Through { dense: &pixel.layout, view: &image });
        let value = self.copy(Side::Epilogue, producer, producer.command.epilogue(), to_each_place, None)?;
        let last =
            self.copy(Side::Epilogue, consumer, consumer.command.epilogue(), as_image, Some((slot, value)))?;
        self.end_with(Side::Epilogue, last)
    }

    /// A matmul with the RMS norm that makes its one row of the norm's operand `source`.
    pub fn normalize(&mut self, norm: Part<'_>, matmul: Part<'_>, source: u8, epsilon: f32) -> Option<()> {
        let (normed, row) = (norm.command.operand(0).layout, matmul.command.operand(1).layout);
        // The matmul must take each element once, along its inner axis.
        if !row.is_dense() || row.shape().last() != Some(&row.len()) {
            return None;
        }
        let (through, source) = (Some(Through { dense: &normed, view: &row }), usize::from(source));
        self.start(matmul);
        (self.command.name, self.command.kind) = ("normed_matmul", OpKind::NormedMatmul(epsilon));
        self.command.domain = row.owned_shape();
        *self.command.operands.get_mut(1)? = moved(norm.command.operand(source), through)?;
        self.writers[1] = *norm.writers.get(source)?;
        for (side, part, through) in [(Side::Prologue, norm, through), (Side::Epilogue, matmul, None)] {
            self.first_operand = self.command.operands.len();
            let last = self.copy(side, part, part.command.epilogue(), through, None)?;
            self.end_with(side, last)?;
        }
        Some(())
    }

    /// A resize with the destination of the pad that follows it, and both epilogues. `axes` has the pad's axis for each
    /// of the resize's, but for those of size 1. Any operand of the resize's epilogue must be the same at each pixel.
    pub fn surround(&mut self, resize: Part<'_>, pad: Part<'_>, axes: &[Option<usize>]) -> Option<()> {
        let padded = pad.command.operand(0);
        let elements = Layout::contiguous(DType::U8, padded.layout.shape()).ok()?;
        let mut image = Layout::scalar(DType::U8, 0);
        for axis in axes {
            let (size, stride) = axis.map_or((1, 0), |axis| elements.size_and_stride(axis));
            image.push(size, stride);
        }
        let as_image = Some(Through { dense: &elements, view: &image });
        self.start(resize);
        *self.command.operands.first_mut()? = moved(padded, as_image)?;
        self.writers[0] = pad.writers[0];
        self.first_operand = self.command.operands.len();
        let value = self.copy(Side::Epilogue, resize, resize.command.epilogue(), None, None)?;
        for Operand { layout, .. } in self.command.operands.get_mut(self.first_operand..)? {
            let pixel = layout.slice(-2, 0, 1, 1).and_then(|row| row.slice(-1, 0, 1, 1)).ok()?;
            if layout.axes().rev().take(2).any(|(size, stride)| size > 1 && stride != 0) {
                return None;
            }
            *layout = pixel.broadcast_to(image.shape()).ok()?;
        }
        let last = self.copy(Side::Epilogue, pad, pad.command.epilogue(), as_image, Some((RESULT, value)))?;
        self.end_with(Side::Epilogue, last)
    }

    /// Starts as `part`'s op kind, destination and inputs.
    fn start(&mut self, part: Part<'_>) {
        part.command.unpack(self.command);
        self.command.operands.truncate(1 + part.command.kind.inputs());
        self.command.prologue.assign(&[]);
        self.command.epilogue.assign(&[]);
        self.writers = *part.writers;
    }

    /// Appends `part`'s nodes and returns the last. `known` is an operand, or [`RESULT`], whose value is a node already.
    fn copy(
        &mut self,
        side: Side,
        part: Part<'_>,
        nodes: &[Node],
        through: Option<Through<'_>>,
        known: Option<(usize, u8)>,
    ) -> Option<u8> {
        let (mut renamed, mut last) = ([0u8; MAX_NODES], None);
        for (at, node) in nodes.iter().enumerate() {
            let rename = |old: u8| renamed[usize::from(old) % MAX_NODES];
            let new = match (node.step, known) {
                (Step::Load(slot), Some((replaced, value))) if usize::from(slot) == replaced => {
                    debug_assert_eq!(self.expression(side)[usize::from(value)].dtype, node.dtype);
                    value
                }
                (Step::Result, Some((RESULT, value))) if FAST_PATHS => value,
                (step, _) => {
                    let step = match step {
                        Step::Load(slot) => Step::Load(self.operand(part, slot, through)?),
                        Step::Position(slot) => Step::Position(self.operand(part, slot, through)?),
                        Step::Cast(value) => Step::Cast(rename(value)),
                        Step::Apply(op, args) => Step::Apply(op, args.map(rename)),
                        Step::Constant(_) | Step::Result => step,
                    };
                    self.node(side, Node { step, ..*node })?
                }
            };
            (*renamed.get_mut(at)?, last) = (new, Some(new));
        }
        last
    }

    /// The index of one of `part`'s operands in the expression that is being built.
    fn operand(&mut self, part: Part<'_>, slot: u8, through: Option<Through<'_>>) -> Option<u8> {
        let operand = moved(part.command.operand(usize::from(slot)), through)?;
        let writer = *part.writers.get(usize::from(slot))?;
        let mut earlier =
            self.command.operands.iter().zip(&self.writers).enumerate().skip(self.first_operand);
        if let Some((at, _)) =
            earlier.find(|(_, (other, last))| other.is_same_view(&operand) && **last == writer)
        {
            return Some(at as u8);
        }
        *self.writers.get_mut(self.command.operands.len())? = writer;
        self.command.push(operand).ok()
    }

    fn expression(&mut self, side: Side) -> &mut Expr {
        if side == Side::Prologue { &mut self.command.prologue } else { &mut self.command.epilogue }
    }

    /// The index of a node, which is appended unless it is there already.
    fn node(&mut self, side: Side, node: Node) -> Option<u8> {
        let nodes = self.expression(side);
        nodes
            .iter()
            .position(|other| *other == node)
            .map(|at| at as u8)
            .or_else(|| nodes.push(node.dtype, node.step).ok())
    }

    /// Makes `value` the last node.
    fn end_with(&mut self, side: Side, value: u8) -> Option<()> {
        let nodes = self.expression(side);
        if usize::from(value) + 1 < nodes.len() {
            nodes.push(nodes.get(usize::from(value))?.dtype, Step::Cast(value)).ok()?;
        }
        Some(())
    }
}

fn expression(command: &StoredCommand, side: Side) -> &[Node] {
    if side == Side::Prologue { command.prologue() } else { command.epilogue() }
}

fn moved(operand: Operand, through: Option<Through<'_>>) -> Option<Operand> {
    match through {
        Some(Through { dense, view }) => Some(operand.with(operand.layout.seen_through(dense, view)?)),
        None => Some(operand),
    }
}

/// The operand that a map copies or widens exactly, if `reader` can take it as this input in the map's place.
fn absorbed_source(map: &StoredCommand, reader: &OpKind, slot: usize) -> Option<u8> {
    let ([Node { dtype: from, step: Step::Load(source) }]
    | [Node { dtype: from, step: Step::Load(source) }, Node { step: Step::Cast(0), .. }]) = *map.epilogue()
    else {
        return None;
    };
    let to = map.epilogue().last()?.dtype;
    let widens = to == DType::F32 && from.size_bytes() < 4;
    let takes = match reader {
        OpKind::Attention(_) if FAST_PATHS => widens && from.is_float(),
        OpKind::Resize(resampling) if resampling.method.blends() => widens,
        OpKind::Sample(_) => widens && (slot == 1 || from.is_float()),
        OpKind::Matmul(_) | OpKind::Conv2d(..) | OpKind::Resize(_) => widens && from.is_float(),
        _ => false,
    };
    (takes || (from == to && !matches!(reader, OpKind::Convert))).then_some(source)
}

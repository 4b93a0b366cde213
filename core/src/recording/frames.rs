//! Letting resizes and warps read a camera's frame in its planes, so that its RGB never exists.
//!
//! It runs before fusion, while each conversion is still the maps that its op wrote.

use super::graph::Graph;
use super::usage::Placement;
use crate::command::{Command, MAX_OPERANDS, OpKind};
use crate::elementwise::YUV_TO_RGB;
use crate::expr::{Node, Step};
use crate::memory::IfHosted;
use crate::ops::ColorSpace;
use crate::resampling::Method;
use crate::sampling::Places;
use crate::storage::HOST;
use crate::yuv::{Frame, Yuv};
use crate::{DType, Layout, Result};
use core::iter::successors;

/// Beyond this many taps for each pixel of a frame, converting all of it first is quicker.
const MOST_TAPS_PER_PIXEL: usize = 2;
/// The most copies and casts between a conversion and a reader.
const MOST_COPIES: usize = 3;

/// What makes a command read a frame's planes.
struct Fusion {
    /// The last writer of each of its operands.
    writers: [u32; MAX_OPERANDS],
    /// How many pixels it converts, and how many the frame has.
    taps: usize,
    pixels: usize,
}

impl Graph<'_, '_> {
    /// A frame's readers take its planes if all of them can, and if together they sample few enough pixels.
    pub fn sample_frames(&mut self, command: &mut Command) -> Result<()> {
        let mut has_frames = false;
        self.each_command(&mut |graph, at| has_frames |= graph.colour_space(at).is_some());
        if !has_frames {
            return Ok(());
        }
        self.usages.place_temporaries(Placement::Sampled { taps: 0 });
        self.follow_writes(&mut |graph, at| {
            graph.count_taps(at, command);
            Ok(())
        })?;
        self.follow_writes(&mut |graph, at| {
            let is_sampled = |(rgb, _): (usize, _)| {
                matches!(graph.usages.placement(&graph.operand(rgb, 0)), Placement::Sampled { .. })
            };
            if graph.conversion_behind(at, 1).is_some_and(is_sampled)
                && let Some(fusion) = graph.with_planes(at, command)
            {
                graph.replace(at, command, &fusion.writers)?;
            }
            Ok(())
        })?;
        self.usages.place_temporaries(Placement::Unchanged);
        self.drop_unread()
    }

    /// Adds a command's taps to the RGB that it samples, and keeps any that it reads in another way.
    fn count_taps(&mut self, at: usize, command: &mut Command) {
        if self.keeps_bytes(at) {
            return;
        }
        for slot in 0..self.command(at).operand_count() {
            let reads = self.operand(at, slot).access.reads();
            let Some((conversion, _)) = self.conversion_behind(at, slot).filter(|_| reads) else { continue };
            let (rgb, fusion) =
                (self.operand(conversion, 0), self.with_planes(at, command).filter(|_| slot == 1));
            let placement = match (self.usages.placement(&rgb), fusion) {
                (Placement::Sampled { taps }, Some(fusion))
                    if taps.saturating_add(fusion.taps)
                        <= fusion.pixels.saturating_mul(MOST_TAPS_PER_PIXEL) =>
                {
                    Placement::Sampled { taps: taps + fusion.taps }
                }
                _ => Placement::Unchanged,
            };
            self.usages.set_placement(&rgb, placement);
        }
    }

    /// That of a command which is a conversion, or a part of one.
    fn colour_space(&self, at: usize) -> Option<ColorSpace> {
        match *self.command(at).epilogue() {
            [.., Node { step: Step::Constant(space), .. }, Node { step: Step::Apply(op, _), .. }]
                if *op == YUV_TO_RGB =>
            {
                ColorSpace::ALL.get(space as usize).copied()
            }
            _ => None,
        }
    }

    /// Whether a command makes a temporary that is a copy of its input, or a cast to a float, which holds any byte.
    fn keeps_bytes(&self, at: usize) -> bool {
        let keeps_values = match *self.command(at).epilogue() {
            [Node { step: Step::Load(1), .. }] => true,
            [Node { step: Step::Load(1), .. }, Node { step: Step::Cast(0), dtype }] => dtype.is_float(),
            _ => false,
        };
        keeps_values
            && self.command(at).kind == OpKind::Map
            && self.usages.of(&self.operand(at, 0)).is_some_and(|usage| usage.temporary)
            && self.replaces_storage(&self.operand(at, 0))
    }

    /// The last command of the conversion whose values an operand holds, and the same values as a view of its RGB,
    /// if strides can express that.
    fn conversion_behind(&self, at: usize, slot: usize) -> Option<(usize, Option<Layout>)> {
        let mut view = Some(self.command(at).operands().nth(slot)?.layout);
        let mut from = self.live_writer(at, slot)?;
        for _ in 0..MOST_COPIES {
            if !self.keeps_bytes(from) {
                break;
            }
            let (copy, source) = (self.operand(from, 0).layout, self.operand(from, 1).layout);
            view = view.and_then(|view| source.seen_through(&copy, &view));
            from = self.live_writer(from, 1)?;
        }
        self.colour_space(from).map(|_| (from, view))
    }

    /// The frame whose conversion ends with the command at `last`, if its RGB is all that the storage holds.
    fn frame(&self, last: usize) -> Option<Frame> {
        let is_partial = |at: &usize| !self.replaces_storage(&self.operand(*at, 0));
        let earlier = |at: &usize| self.live_writer(*at, 0).filter(|_| is_partial(at));
        let parts = successors(Some(last), earlier).take(Frame::PARTS);
        let is_alike = |at: usize| {
            let origin = |at, slot| (self.operand(at, slot).storage, self.vertices[at].writers[slot]);
            self.colour_space(at) == self.colour_space(last)
                && (1..4).all(|k| origin(at, k) == origin(last, k))
        };
        let first = parts.clone().last().filter(|_| parts.clone().all(is_alike))?;
        let size_bytes = self.engine.storages.table[self.operand(last, 0).storage].size_bytes;
        let cells = [0, 1, 2, 3].map(|slot| self.operand(first, slot).layout);
        // The first part does not tell whether an odd row or column follows.
        [[0, 0], [1, 0], [0, 1], [1, 1]].into_iter().filter_map(|odd| Frame::around(&cells, odd)).find(
            |frame| {
                let has_cells = |number: &usize| frame.part(*number, 0).is_ok_and(|part| !part.is_empty());
                let mut parts = parts.clone();
                let is_issued = |number| {
                    parts.next().is_some_and(|at| {
                        self.command(at).operands().zip(0..4).all(|(operand, view)| {
                            frame
                                .part(number, view)
                                .is_ok_and(|part| operand.is_same_view(&operand.with(part)))
                        })
                    })
                };
                frame.views[0].size_bytes() == size_bytes
                    && frame.views[0].is_dense()
                    && (0..Frame::PARTS).rev().filter(has_cells).all(is_issued)
            },
        )
    }

    /// Makes `command` the one at `at`, reading the planes of the frame that its first input shows.
    fn with_planes(&self, at: usize, command: &mut Command) -> Option<Fusion> {
        let (from, view) = self.conversion_behind(at, 1)?;
        let (frame, planes) = (self.frame(from)?, [1, 2, 3].map(|slot| self.operand(from, slot)));
        let is_unchanged = planes
            .iter()
            .zip(&self.vertices[from].writers[1..])
            .all(|(plane, &writer)| self.is_constant(plane) || self.usages.writer(plane) == writer);
        self.command(at).unpack(command);
        let count = command.operands.len();
        if !is_unchanged || self.device(from) != self.device(at) || count != 1 + command.kind.inputs() {
            return None;
        }
        let (yuv, [y, u, v]) = frame.seen_as(&view?, self.colour_space(from)?)?;
        let taps = read_planes(command, yuv, self.device(at) == HOST)?;
        command.operands[1] = planes[0].with(y);
        command.push(planes[1].with(u)).and_then(|_| command.push(planes[2].with(v))).ok()?;
        let mut writers = self.vertices[at].writers;
        for (slot, plane) in [(1, 1), (count, 2), (count + 1, 3)] {
            *writers.get_mut(slot)? = self.vertices[from].writers[plane];
        }
        let channels = y.shape().iter().rev().nth(2).copied().unwrap_or(1);
        let taps = (command.operands[0].layout.len() / channels.max(1)).saturating_mul(taps);
        self.is_accepted(at, command).then_some(Fusion { writers, taps, pixels: frame.views[1].len() })
    }
}

/// Tells a command that samples that its image is a frame. Returns how many taps each of its results counts as.
fn read_planes(command: &mut Command, yuv: Yuv, on_host: bool) -> Option<usize> {
    match &mut command.kind {
        OpKind::Resize(resampling) if resampling.method != Method::Filtered && !resampling.crops() => {
            let [outputs, inputs] = [0, 1].map(|slot| command.operands[slot].layout.shape().last_chunk());
            *resampling = resampling.as_nearest(*inputs?, *outputs?).unwrap_or(*resampling);
            resampling.yuv = IfHosted::new(Some(yuv));
            if resampling.method.blends() {
                return Some(4);
            }
            // It picks bytes, so a cast that came before now follows.
            let dtype = command.operands[0].layout.dtype;
            command.epilogue.assign(&[Node { dtype: DType::U8, step: Step::Result }]);
            if dtype != DType::U8 {
                command.epilogue.push(dtype, Step::Cast(0)).ok()?;
            }
            Some(1)
        }
        // How many samples a box takes is not known until it runs.
        OpKind::Sample(sampling) if !matches!(sampling.places, Places::Boxes(..)) => {
            sampling.yuv = IfHosted::new(Some(yuv));
            // The host gathers whole squares of taps, at twice what they cost a resize.
            Some(if on_host { 2 * sampling.taps().max(2).pow(2) } else { sampling.taps().pow(2) })
        }
        _ => None,
    }
}

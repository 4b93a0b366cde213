//! Passes that drop steps, and choose the order in which each temporary lies in memory. None changes a value.

use super::program::{BufferId, Program, Role, Step, View};
use crate::Result;
use crate::tensor::{Argument, Setting};
use libtensor_core::Layout;
use libtensor_core::engine::Arg;
use libtensor_core::ops::Padding;

/// The most parts of one concatenation. Each takes a handle, and room on the stack.
const MAX_PARTS: usize = 8;

pub fn simplify(program: &mut Program) -> Result<()> {
    drop_unneeded(program);
    let mut editor = Editor::new(program);
    for pass in [Editor::read_through_copy, Editor::write_through_copy, Editor::fold_pad, Editor::lay_out] {
        for at in 0..editor.program.steps.len() {
            if !editor.is_dropped[at] {
                pass(&mut editor, at);
            }
        }
    }
    let is_dropped = editor.is_dropped;
    for (step, _) in
        std::mem::take(&mut program.steps).into_iter().zip(is_dropped).filter(|(_, is_dropped)| !is_dropped)
    {
        program.steps.extend(in_groups(step)?);
    }
    Ok(())
}

/// Drops the steps whose results are empty, or reach no output and no variable.
fn drop_unneeded(program: &mut Program) {
    let mut is_needed: Vec<_> =
        program.buffers.iter().map(|buffer| matches!(buffer.role, Role::Output | Role::State)).collect();
    program.steps.reverse();
    program.steps.retain(|step| {
        let stays = is_needed[step.destination.buffer] && !step.destination.layout.is_empty();
        step.reads().for_each(|view| is_needed[view.buffer] |= stays);
        stays
    });
    program.steps.reverse();
}

/// A program, and the steps that use each buffer.
struct Editor<'p> {
    program: &'p mut Program,
    /// They may include steps that no longer do.
    users: Vec<Vec<usize>>,
    is_dropped: Vec<bool>,
}

impl<'p> Editor<'p> {
    fn new(program: &'p mut Program) -> Self {
        let mut users = vec![Vec::new(); program.buffers.len()];
        for (at, step) in program.steps.iter().enumerate() {
            step.views().for_each(|view| users[view.buffer].push(at));
        }
        Self { is_dropped: vec![false; program.steps.len()], program, users }
    }

    fn users(&self, buffer: BufferId) -> impl Iterator<Item = (usize, &Step)> {
        let steps = self.users[buffer].iter().filter(|&&at| !self.is_dropped[at]);
        let steps = steps.map(|&at| (at, &self.program.steps[at]));
        steps.filter(move |(_, step)| step.views().any(|view| view.buffer == buffer))
    }

    /// Whether any step but `own` writes a buffer, among those that `counts` picks.
    fn has_other_writer(&self, buffer: BufferId, own: usize, counts: impl Fn(usize) -> bool) -> bool {
        self.users(buffer).any(|(at, step)| step.destination.buffer == buffer && at != own && counts(at))
    }

    /// Puts the elements of `whole`, which is all of a temporary, where `new` has them, in every step.
    /// Nothing changes, and it is `None`, if strides cannot express that for one of its views.
    fn relocate(&mut self, whole: View, new: View) -> Option<()> {
        let moved = |view: &View| new.layout.seen_through(&whole.layout, &view.layout);
        let views = self.users(whole.buffer).flat_map(|(_, step)| step.views());
        views.filter(|view| view.buffer == whole.buffer).try_for_each(|view| moved(view).map(drop))?;
        let mut users = Vec::from_iter(self.users(whole.buffer).map(|(at, _)| at));
        users.sort_unstable();
        users.dedup();
        for &at in &users {
            for view in self.program.steps[at].views_mut().filter(|view| view.buffer == whole.buffer) {
                *view = View { buffer: new.buffer, layout: moved(view)? };
            }
        }
        self.users[new.buffer].extend(users);
        Some(())
    }

    /// The source and the destination of a copy of one shape, if no other step writes the destination.
    fn copy(&self, at: usize) -> Option<[View; 2]> {
        let step = &self.program.steps[at];
        let (from, to) = (step.tensor("x")?, step.destination);
        let is_plain = step.function == "copy" && from.layout.shape() == to.layout.shape();
        (is_plain && self.program.is_whole(&to) && !self.has_other_writer(to.buffer, at, |_| true))
            .then_some([from, to])
    }

    /// The readers of a copy of contiguous elements read those, unless they change meanwhile.
    fn read_through_copy(&mut self, at: usize) -> Option<()> {
        let [from, to] = self.copy(at)?;
        let last_read = self.users(to.buffer).map(|(at, _)| at).max()?;
        let changes = self.has_other_writer(from.buffer, at, |writer| (at..=last_read).contains(&writer));
        let is_in_arena = self.program.values(&from).is_none();
        (self.program.is_temporary(&to) && from.layout.is_contiguous() && is_in_arena && !changes)
            .then_some(())?;
        self.relocate(to, from).map(|()| self.is_dropped[at] = true)
    }

    /// The producer of a temporary that is copied whole, in any order, writes the copy itself.
    fn write_through_copy(&mut self, at: usize) -> Option<()> {
        let [from, to] = self.copy(at)?;
        let is_state = matches!(self.program.buffers[to.buffer].role, Role::State);
        (self.program.is_temporary(&from) && self.program.is_whole(&from) && !is_state).then_some(())?;
        self.relocate(from, to).map(|()| self.is_dropped[at] = true)
    }

    /// A pad of the height and width becomes the padding of the convolution that alone reads it.
    fn fold_pad(&mut self, at: usize) -> Option<()> {
        let pad = Some(&self.program.steps[at]).filter(|step| step.function == "pad")?;
        let (small, padded) = (pad.tensor("x")?, pad.destination);
        let (Setting::Sizes(before), Setting::Padding(Padding::Constant(value))) =
            (pad.setting("before")?, pad.setting("padding")?)
        else {
            return None;
        };
        let readers: Vec<_> = self.users(padded.buffer).filter(|(reader, _)| *reader != at).collect();
        let &[(reader, conv)] = &readers[..] else { return None };
        let (image, &Setting::Conv2d(mut options)) = (conv.tensor("x")?, conv.setting("options")?) else {
            return None;
        };
        let zero = match conv.setting("quantization") {
            Some(Setting::Quantization(levels)) => Arg::Int(levels.input.zero_point.into()),
            _ => Arg::Float(0.0),
        };
        let is_only_use = image.buffer == padded.buffer
            && self.program.is_whole(&image)
            && self.program.is_temporary(&padded);
        let stays =
            !small.layout.is_empty() && !self.has_other_writer(small.buffer, at, |writer| writer > at);
        (conv.op() == "conv2d" && *value == zero && is_only_use && stays).then_some(())?;

        let mut layout = Layout::scalar(small.layout.dtype, small.layout.offset_bytes);
        for (axis, (size, stride)) in image.layout.axes().enumerate() {
            if size == 1 {
                layout.push(1, 0);
                continue;
            }
            let source = padded.layout.axes().position(|other| other == (size, stride))?;
            let (small_size, small_stride) = small.layout.size_and_stride(source);
            layout.push(small_size, small_stride);
            // The pad's lists are for its last axes.
            let before = (source + before.len()).checked_sub(padded.layout.rank()).map_or(0, |at| before[at]);
            if size > small_size {
                let side = axis.checked_sub(2)?;
                options.padding[side] = options.padding[side].checked_add(before.try_into().ok()?)?;
                let more_after = (size - small_size - before) as i32 - before as i32;
                options.extra_padding[side] = options.extra_padding[side].checked_add(more_after)?;
            }
        }
        let conv = &mut self.program.steps[reader];
        conv.set("x", Argument::Tensor(View { layout, ..small }));
        conv.set("options", Argument::Setting(Setting::Conv2d(options)));
        self.users[small.buffer].push(reader);
        self.is_dropped[at] = true;
        Some(())
    }

    /// Windows read and write images with the channels last, and the steps between them keep that order.
    fn lay_out(&mut self, at: usize) -> Option<()> {
        let step = &self.program.steps[at];
        let result = step.destination;
        let (rank, shape) = (result.layout.rank(), result.layout.shape());
        (rank >= 3 && self.program.is_temporary(&result) && self.program.is_whole(&result)).then_some(())?;
        let has_channels_last = |view: &View| {
            let layout = &view.layout;
            let is_image = layout.rank() == rank && self.program.values(view).is_none();
            is_image && layout.shape()[1] > 1 && layout.strides()[1] == 1 && !layout.is_contiguous()
        };
        let reads_as_planes = |(_, reader): (usize, &Step)| {
            let image = reader.tensor("x").filter(|image| is_window(reader) && image.buffer == result.buffer);
            image.is_some_and(|image| image.layout.is_contiguous() && image.layout.shape()[..2] == shape[..2])
        };
        let keeps_order =
            step.works_in_place || matches!(step.op(), "pad" | "concatenate" | "resample2d" | "gather");
        let is_beside_window =
            step.reads().any(has_channels_last) || self.users(result.buffer).any(reads_as_planes);
        (is_window(step) || (keeps_order && is_beside_window)).then_some(())?;
        let layout = super::lying_in(&super::channels_last(rank), result.layout.dtype, shape).ok()?;
        self.relocate(result, View { layout, ..result })
    }
}

fn is_window(step: &Step) -> bool {
    matches!(step.op(), "conv2d" | "conv_transpose2d" | "max_pool2d" | "average_pool2d")
}

/// A concatenation of many parts as several, each into a slice of the result. Any other step stays as it is.
fn in_groups(step: Step) -> Result<Vec<Step>> {
    let parts = Vec::from_iter(step.reads().copied());
    let (Some(&Setting::Integer(axis)), true) = (step.setting("axis"), parts.len() > MAX_PARTS) else {
        return Ok(vec![step]);
    };
    let mut end = 0;
    let groups = parts.chunks(MAX_PARTS).map(|group| {
        let start = end;
        end += group.iter().map(|part| part.layout.shape()[axis as usize] as isize).sum::<isize>();
        let layout = step.destination.layout.slice(axis as isize, start, end, 1)?;
        let arguments = vec![
            ("parts", Argument::Tensors(group.to_vec())),
            ("axis", Argument::Setting(Setting::Integer(axis))),
        ];
        Ok(Step {
            destination: View { layout, ..step.destination },
            arguments,
            place: step.place.clone(),
            ..step
        })
    });
    groups.collect()
}

//! `NAME.c`: a function for each step, and the weights.

use super::settings::{Passed, passed};
use super::text::{comment, dtype_constant, fill, float, list};
use crate::compile::program::{Step, View};
use crate::compile::weights::Array;
use crate::compile::{ALIGN_BYTES, Plan, channels_last, have_same_strides, lying_in};
use crate::tensor::Argument;
use libtensor_core::{DType, Layout};

/// Lists are wrapped to about this many characters a line.
const LINE_WIDTH: usize = 116;

pub fn source(plan: &Plan) -> String {
    let Plan { name, program, weights, .. } = plan;
    let mut writer = Writer { plan, members: vec![None; weights.arrays.len()] };
    let mut functions = String::new();
    let [run_steps, reset_steps] =
        [("step", &program.steps), ("reset", &program.resets)].map(|(kind, steps)| {
            let names: Vec<_> = (1..=steps.len()).map(|number| format!("{kind}_{number}")).collect();
            functions.extend(names.iter().zip(steps).map(|(name, step)| writer.function(name, step)));
            wrapped("    ", ",", names.into_iter().chain(["NULL".into()]))
        });
    let ports = program.inputs.iter().chain(&program.outputs);
    let ports: String = ports.map(|view| format!("    {},\n", writer.operand("", view))).collect();

    // C has no empty struct.
    let (nothing, mut members, mut values) =
        (Array { dtype: DType::U8, bytes: Vec::new() }, String::new(), String::new());
    let arrays =
        writer.members.iter().flatten().map(String::as_str).zip(weights.arrays.iter().map(|array| &**array));
    for (member, array) in arrays.chain(weights.arrays.is_empty().then_some(("none", &nothing))) {
        let (element, count) = (element_type(array), (array.bytes.len() / array.dtype.size_bytes()).max(1));
        members += &format!("    alignas({ALIGN_BYTES}) {element} {member}[{count}];\n");
        values +=
            &format!("    .{member} = {{\n{}    }},\n", wrapped("        ", ",", elements(array, element)));
    }
    let views = program.steps.iter().chain(&program.resets).flat_map(Step::views);
    let views = views.chain(&program.inputs).chain(&program.outputs);
    let layouts: Vec<_> = views.map(|view| with_usual_strides(&view.layout)).collect();
    let is_short =
        |(size, stride): (usize, isize)| i16::try_from(size).is_ok() && i16::try_from(stride).is_ok();
    let size_type = if layouts.iter().flat_map(Layout::axes).all(is_short) { "int16_t" } else { "int32_t" };
    let parts = [
        ("members", members),
        ("size_type", size_type.into()),
        ("rank", layouts.iter().map(Layout::rank).max().unwrap_or(0).max(1).to_string()),
        ("steps", functions),
        ("run_steps", run_steps),
        ("reset_steps", reset_steps),
        ("ports", if ports.is_empty() { "    {0},\n".into() } else { ports }),
        ("values", values),
    ];
    fill(include_str!("model.c.in"), name, &parts)
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    /// The name of each array of weights, which is that of its first use.
    members: Vec<Option<String>>,
}

impl Writer<'_> {
    fn function(&mut self, name: &str, step: &Step) -> String {
        // Each tensor has an index, named after its parameter, among the function's operands and views.
        let (mut indices, mut operands, mut settings) = (Vec::new(), String::new(), String::new());
        let mut view = |parameter: &str, view: &View| {
            let (index, operand) =
                (parameter.to_ascii_uppercase(), self.operand(&format!("{name}_{parameter}"), view));
            operands += &format!("        [{index}] = {operand},\n");
            indices.push(index.clone());
            format!("views[{index}]")
        };
        let mut arguments = vec!["model->cx".to_owned(), view("result", &step.destination)];
        for (parameter, argument) in &step.arguments {
            arguments.push(match argument {
                Argument::Tensor(tensor) => view(parameter, tensor),
                Argument::Tensors(parts) => {
                    let parts: Vec<_> = parts
                        .iter()
                        .enumerate()
                        .map(|(at, part)| view(&format!("part_{at}"), part))
                        .collect();
                    format!("&{}, {}", parts[0], parts.len())
                }
                Argument::Setting(setting) => match passed(setting) {
                    Passed::Values(values) => values,
                    Passed::Struct(_, fields) if fields.iter().all(|(_, value)| value.is_none()) => {
                        "NULL".into()
                    }
                    Passed::Struct(type_name, fields) => {
                        let fields = fields
                            .into_iter()
                            .filter_map(|(field, value)| Some(format!(".{field} = {}", value?)));
                        let fields = wrapped("        ", ",", fields);
                        settings +=
                            &format!("    static const {type_name} {parameter} = {{\n{fields}    }};\n");
                        format!("&{parameter}")
                    }
                },
            });
        }
        let parts = [
            ("place", comment(&step.place)),
            ("step", name.to_owned()),
            ("indices", list(indices)),
            ("operands", operands),
            ("settings", settings),
            ("function", step.function.to_owned()),
            ("arguments", wrapped("        ", ");", arguments)),
        ];
        fill(include_str!("step.c.in"), self.plan.name, &parts)
    }

    /// The initializer of an `operand`. If it is the first use of a weight, that gets this name.
    fn operand(&mut self, name: &str, view: &View) -> String {
        let layout = with_usual_strides(&view.layout);
        let start = match self.plan.weights.array_of.get(&view.buffer) {
            Some(&array) => format!("IN_WEIGHTS({}", self.members[array].get_or_insert_with(|| name.into())),
            None if layout.is_empty() => "IN_ARENA(0".into(),
            None => format!("IN_ARENA({}", self.plan.arena.offsets[view.buffer] + layout.offset_bytes),
        };
        let (dtype, rank) = (dtype_constant(layout.dtype), layout.rank());
        let [shape, strides] = [list(layout.shape()), list(layout.strides())];
        let [shape, strides] = [&shape, &strides].map(|numbers| if rank == 0 { "0" } else { numbers });
        format!("{{{start}, {dtype}, {rank}), {{{shape}}}, {{{strides}}}}}")
    }
}

/// The same view, where an axis of one element has the stride that a reader expects of it. But a batch of one has 0,
/// since its own would be the largest number to store.
fn with_usual_strides(layout: &Layout) -> Layout {
    let rank = layout.rank();
    let orders = [Some(Vec::from_iter(0..rank)), (rank >= 3).then(|| channels_last(rank))];
    let dense =
        orders.iter().flatten().filter_map(|order| lying_in(order, layout.dtype, layout.shape()).ok());
    let mut same = dense.filter(|usual| layout.is_empty() || have_same_strides(layout, usual));
    let usual = same.next().unwrap_or(*layout);
    let mut tidy = Layout::scalar(layout.dtype, layout.offset_bytes);
    for (axis, (size, stride)) in usual.axes().enumerate() {
        tidy.push(size, if axis == 0 && size == 1 && rank > 2 { 0 } else { stride });
    }
    tidy
}

/// Items with commas between them and `end` after the last, on as many indented lines as they need.
fn wrapped(indent: &str, end: &str, items: impl IntoIterator<Item = String>) -> String {
    let (mut text, mut line_start) = (indent.to_owned(), 0);
    for (at, item) in items.into_iter().enumerate() {
        if at > 0 && text.len() - line_start + item.len() > LINE_WIDTH {
            text += ",\n";
            line_start = text.len();
            text += indent;
        } else if at > 0 {
            text += ", ";
        }
        text += &item;
    }
    text + end + "\n"
}

/// C's type for the elements of an array. Floats that are not all finite are kept as their bits.
fn element_type(array: &Array) -> &'static str {
    let is_finite = |bytes: &[u8; 4]| f32::from_le_bytes(*bytes).is_finite();
    match array.dtype {
        DType::F32 if array.bytes.as_chunks().0.iter().all(is_finite) => "float",
        DType::I8 => "int8_t",
        DType::I16 => "int16_t",
        DType::I32 => "int32_t",
        dtype => ["uint8_t", "uint16_t", "uint32_t", "uint64_t"][dtype.size_bytes().ilog2() as usize],
    }
}

fn elements(array: &Array, element_type: &str) -> impl Iterator<Item = String> {
    let literals = array.bytes.chunks(array.dtype.size_bytes()).map(move |bytes| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match element_type {
            "float" => float(f32::from_bits(bits as u32)),
            "int8_t" => (bits as i8).to_string(),
            "int16_t" => (bits as i16).to_string(),
            "int32_t" => (bits as i32).to_string(),
            "uint8_t" => bits.to_string(),
            _ => format!("{bits:#x}"),
        }
    });
    literals.chain(array.bytes.is_empty().then(|| "0".into()))
}

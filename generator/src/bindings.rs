//! An op in each language: its C entry and prototype, and its methods in Rust and C++.

use crate::declarations::{Op, Parameter, Receiver};
use crate::parameters::Kind;
use crate::text::{c_comment, c_prototype, fill, paragraphs};

const NOTICE: &str =
    "Written by `make generate`, from the declarations in core/src/ops and core/src/elementwise.";

/// One of the kinds' texts for each parameter that has it, with commas between.
fn list(parameters: &[Parameter], pick: fn(&Kind) -> &str) -> String {
    let texts = parameters.iter().map(|parameter| parameter.text(pick));
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(", ")
}

/// An entry of a macro's table, which may take several lines.
fn table_entry(text: &str) -> String {
    fill("    ", "        ", text.split_inclusive(", ")) + "\n"
}

/// The table of `ffi/ops/entries.rs`.
pub fn c_entries(ops: &[Op]) -> String {
    let mut text =
        format!("//! The C entry of each op.\n//!\n//! {NOTICE}\n\nuse super::*;\n\nentries! {{\n");
    for op in ops {
        let (name, method) = (op.name(), &op.method);
        let (parameters, arguments) =
            (list(&op.parameters, |kind| kind.c), list(&op.parameters, |kind| kind.from_c));
        text += &table_entry(&format!("\"{name}\" tensor_{name}({parameters}) = {method}({arguments});"));
    }
    text + "}\n"
}

/// A parameter's C parameters, each as a name and a type in Rust's notation.
fn c_parameters(parameter: &Parameter) -> Vec<(String, String)> {
    let text = parameter.text(|kind| kind.c);
    text.split(", ")
        .filter_map(|each| each.split_once(": "))
        .map(|(name, of)| (name.into(), of.into()))
        .collect()
}

/// The type in C, ready for a name to follow.
fn c_type(of: &str) -> String {
    match (of, of.strip_prefix("*const ")) {
        (_, Some(target)) => format!("const {target} *"),
        ("isize", _) => "ptrdiff_t ".into(),
        ("usize", _) => "size_t ".into(),
        ("u32", _) => "uint32_t ".into(),
        ("f32", _) => "float ".into(),
        _ => format!("{of} "),
    }
}

/// The op's comment and prototype in tensor.h. A link to another op becomes its C name.
pub fn c_declaration(op: &Op, all: &[Op]) -> String {
    let mut text = op.text.clone();
    for Op { method, .. } in all {
        text = text.replace(&format!("[`{method}`](Self::{method})"), &format!("tensor_{method}()"));
    }
    for note in op.parameters.iter().map(|parameter| parameter.text(|kind| kind.c_note)) {
        text = format!("{text} {note}").trim_end().into();
    }
    let parameters = op.parameters.iter().flat_map(c_parameters);
    let parameters: String = parameters.map(|(name, of)| format!(", {}{name}", c_type(&of))).collect();
    let prototype = format!("tensor_t tensor_{}(tensor_context *cx{parameters});", op.name());
    format!("{}\n{}", c_comment("", &text), c_prototype(&prototype))
}

/// The tables of `core/src/api/ops/methods.rs`.
pub fn rust_methods(ops: &[Op]) -> String {
    let mut text = format!("//! The Rust methods of each op.\n//!\n//! {NOTICE}\n\nuse super::*;\n");
    let tables = [
        ("ops", Receiver::Input),
        ("conversions", Receiver::InputAndType),
        ("ops_in_place", Receiver::Destination),
    ];
    for (table, receiver) in tables {
        let entries: String = ops.iter().filter(|op| op.receiver() == receiver).map(rust_entry).collect();
        text += &format!("\n{table}! {{\n{entries}}}\n");
    }
    text
}

fn rust_entry(op: &Op) -> String {
    // The method's receiver and the parameters after it.
    let own = &op.parameters[usize::from(op.receiver() != Receiver::Destination)..];
    let mut generics: Vec<_> = own.iter().map(|parameter| parameter.kind.generic).collect();
    generics.retain(|generic| {
        !generic.is_empty() && (op.receiver() != Receiver::InputAndType || *generic != "U")
    });
    generics.dedup();
    let (name, method, generics, result) = (op.name(), &op.method, generics.join(", "), op.outcome.rust);
    let (parameters, arguments) = (list(own, |kind| kind.rust), list(&own[1..], |kind| kind.from_rust));
    let signature = format!("\"{name}\" {method}<{generics}>({parameters}) -> {result} = ({arguments});");
    format!("{}\n{}", paragraphs("    /// ", &op.text), table_entry(&signature))
}

/// The whole of `include/tensor/op_table.hpp`.
pub fn cpp_methods(ops: &[Op]) -> String {
    let about = "Part of tensor.hpp: the ops on a first input, as OP(name, (parameters), arguments...), or as \
                 UNARY(name) if there are no more. tensors.hpp includes this once in Tensor and once in Assign.";
    let mut text = format!("/*\n{}\n */\n\n", paragraphs(" * ", &format!("{about}\n\n{NOTICE}")));
    for op in ops {
        let (table, rest) = match op.receiver() {
            Receiver::Input | Receiver::InputAndType => ("TENSOR_OP_", &op.parameters[2..]),
            Receiver::Destination => ("TENSOR_IN_PLACE_", &op.parameters[1..]),
            Receiver::Context => continue,
        };
        let line = match cpp_parameters(rest) {
            (parameters, _) if parameters.is_empty() => format!("TENSOR_UNARY_({})", op.name()),
            (parameters, arguments) => format!("{table}({}, ({parameters}), {arguments})", op.name()),
        };
        text += &(fill("", "    ", line.split_inclusive(", ")) + "\n");
    }
    text + "\n#undef TENSOR_UNARY_\n#undef TENSOR_OP_\n#undef TENSOR_IN_PLACE_\n"
}

/// The parameters of a C++ method, and the arguments that it gives to the C function.
fn cpp_parameters(declared: &[Parameter]) -> (String, String) {
    let required = declared.iter().rposition(|parameter| parameter.kind.cpp_defaults.is_empty());
    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    for (at, parameter) in declared.iter().enumerate() {
        let mut defaults = parameter.kind.cpp_defaults.iter().filter(|_| Some(at) > required);
        for (name, of) in c_parameters(parameter) {
            let cpp_type = match of.as_str() {
                "tensor_t" => "Input ".into(),
                "tensor_dims" => "Dims ".into(),
                _ => c_type(&of).replace('*', "&"),
            };
            let default = defaults.next().map_or(String::new(), |value| format!(" = {value}"));
            parameters.push(format!("{cpp_type}{name}{default}"));
            arguments.push(if cpp_type.ends_with('&') { format!("detail::sized({name})") } else { name });
        }
    }
    (parameters.join(", "), arguments.join(", "))
}

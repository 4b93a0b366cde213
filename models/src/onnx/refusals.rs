//! The forms of ONNX's ops that we lack.

use super::types::element_type;
use crate::graph::Attribute;
use crate::refusal::Form;
use libtensor_core::DType;

pub fn rule(form: &Form) -> Option<String> {
    let named =
        ["to", "dtype", "output_dtype"].map(|name| form.integers(name).first().filter(|&&code| code != 0));
    let named = named.into_iter().flatten().next().map(|&code| element_type(code));
    match (named, form.node.attribute("value")) {
        (Some(Err(name)), _) | (_, Some(&Attribute::Foreign(name))) => Some(format!("to {name}")),
        _ => reason(form).map(str::to_owned),
    }
}

fn reason(form: &Form) -> Option<&'static str> {
    const TO_NIBBLES: &str = "to integers of 4 bits or fewer";
    let has_nibbles = |at| form.weight(at).is_some_and(|weight| weight.widened);
    let is_wide = form.dtype(0).is_some_and(|dtype| dtype.size_bytes() == 8);
    let gives = |outputs: &[usize]| outputs.iter().any(|&at| form.output(at).is_some());
    let op = form.node.op();
    Some(match op.strip_prefix("com.microsoft.").unwrap_or(op) {
        // PyTorch and ONNX Runtime leave a last window's overhang out of the count, as core does. ONNX's test of
        // dilated windows counts it.
        "AveragePool"
            if form.flag("count_include_pad")
                && form.flag("ceil_mode")
                && form.integers("dilations").iter().any(|&dilation| dilation > 1) =>
        {
            "with dilations, ceil_mode and count_include_pad"
        }
        "BatchNormalization" if form.flag("training_mode") || gives(&[1, 2, 3, 4]) => "for training",
        "BitCast" if is_wide => "of 64 bits",
        "BitShift" if is_wide && form.text("direction") == Some(b"LEFT") => "of 64 bits to the left",
        "BitwiseNot" if form.dtype(0) == Some(DType::U64) => "of u64",
        "CastLike" if has_nibbles(1) => TO_NIBBLES,
        "ConstantOfShape" if matches!(form.node.attribute("value"), Some(Attribute::Constant(value)) if value.widened) => {
            TO_NIBBLES
        }
        "Dropout" if form.is_set(2) && (form.is_set(1) || form.input(1).is_none()) => "for training",
        "Log1p" if is_wide => "of f64",
        "QuantizeLinear" if has_nibbles(2) => TO_NIBBLES,
        "Scan" if form.node.version < 9 => "of opset 8",

        "Attention" if op != "Attention" && (form.input(4).is_some() || gives(&[1])) => "with a cache",
        "Attention" if form.flag("do_rotary") => "with rotary embeddings",
        "MatMulNBits" if form.input(4).is_some() => "with g_idx",
        "MatMulNBits" if !matches!(form.integers("bits"), [] | [2 | 4 | 8]) => "of other than 2, 4 or 8 bits",
        "SimplifiedLayerNormalization" if gives(&[1]) => "for training",
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" if gives(&[1, 2]) => "for training",
        _ => return None,
    })
}

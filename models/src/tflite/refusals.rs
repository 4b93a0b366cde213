//! The forms of TFLite's ops that we lack.

use crate::graph::Value;
use crate::refusal::Form;

const TANH: i64 = 4;

fn scale_count(value: Option<&Value>) -> usize {
    value.and_then(|value| value.port.quantization.as_ref()).map_or(0, |all| all.scales.len())
}

pub fn rule(form: &Form) -> Option<String> {
    let has_integers = form.dtype(0).is_some_and(|dtype| !dtype.is_float());
    let reason = match (form.node.op(), form.integers("activation")) {
        (_, &[code]) if !(0..=TANH).contains(&code) => {
            return Some(format!("with the fused activation {code}"));
        }
        ("LSTM" | "RNN" | "UNIDIRECTIONAL_SEQUENCE_LSTM" | "UNIDIRECTIONAL_SEQUENCE_RNN", _)
            if has_integers =>
        {
            "with quantized activations"
        }
        ("LSTM" | "UNIDIRECTIONAL_SEQUENCE_LSTM", _) if form.flag("basic") => "in its basic or diagonal form",
        ("FULLY_CONNECTED", _) if form.flag("shuffled") => "with shuffled weights",
        ("NON_MAX_SUPPRESSION_V5", _) if form.is_set(5) => "with soft suppression",
        ("QUANTIZE", _) if scale_count(form.output(0)) > 1 => "to several scales",
        (_, [TANH]) if form.dtype(0).is_some_and(|dtype| dtype.size_bytes() == 1) => {
            "with a fused tanh in 8 bits"
        }
        _ => return None,
    };
    Some(reason.to_owned())
}

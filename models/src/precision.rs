//! Applying an f32 model at the precision f16. docs/models.md states the rules.
//!
//! A value is *halved* while the file has it as f32 and its tensor is f16. Layers' weights start that, and it spreads
//! through the ops that are safe in f16. Any other op gets f32 again. So what no layer has touched, such as a mask or
//! arithmetic on shapes, is never rounded.

use crate::Result;
use crate::call::Call;
use crate::compose::attention::FUSED;
use crate::graph::{Graph, Node};
use crate::tensor::{Reduction, Tensor};
use half::f16;
use libtensor_core::DType;
use std::ops::Range;

/// Fewer weights are taken for settings, such as the frequencies that a matmul multiplies positions by.
const LEAST_HALVED_WEIGHTS: usize = 256;

/// Beyond this, f16 skips whole numbers. Larger constants are taken for positions, labels or masks.
const GREATEST_HALVED_CONSTANT: f64 = 2048.0;

/// How an op takes halved values. Its inputs outside the range are always f32.
enum Role {
    /// If one of these inputs is f16, all become so.
    Layer(Range<usize>),
    /// Likewise, unless one is f32 and not known: that may need its range, and the others widen to meet it.
    Follower(Range<usize>),
    /// It needs f32's range or precision, or has no lowering for f16.
    Wide,
}

const ALL: Range<usize> = 0..usize::MAX;

#[rustfmt::skip]
fn role(node: &Node) -> Role {
    match node.op() {
        // TFLite's recurrent layers have the names of ONNX's, and their variables are f32.
        _ if node.op.is_some_and(|op| op.has_effects) => Role::Wide,

        "Conv" | "ConvTranspose" | "Einsum" | "Gather" | "Gemm" | "GroupedMatMul" | "MatMul" | "com.microsoft.FusedConv"
        | "com.microsoft.FusedGemm" | "com.microsoft.FusedMatMul" | "GRU" | "LSTM" | "RNN"
        | "BATCH_MATMUL" | "CONV_2D" | "CONV_3D" | "Convolution2DTransposeBias" | "DEPTHWISE_CONV_2D" | "EMBEDDING_LOOKUP"
        | "FULLY_CONNECTED" | "GATHER" | "TRANSPOSE_CONV" | "com.microsoft.EmbedLayerNormalization" => Role::Layer(ALL),
        // The mask comes next.
        "Attention" | "com.microsoft.Attention" => Role::Layer(0..3),

        // A square is the start of a variance.
        "Mul" | "MUL" if node.inputs.first() == node.inputs.get(1) => Role::Wide,

        // Arithmetic and activations.
        "Abs" | "Add" | "Celu" | "Clip" | "Div" | "Elu" | "Erf" | "GeGLU" | "Gelu" | "HardSigmoid" | "HardSwish" | "LeakyRelu"
        | "Max" | "Mean" | "Min" | "Mish" | "Mul" | "Neg" | "PRelu" | "Relu" | "Selu" | "Sigmoid" | "Softplus" | "Softsign"
        | "Sub" | "Sum" | "SwiGLU" | "Swish" | "Tanh" | "Where" | "com.microsoft.BiasGelu" | "com.microsoft.FastGelu"
        | "com.microsoft.Gelu" | "com.microsoft.QuickGelu"
        | "ABS" | "ADD" | "ADD_N" | "DIV" | "ELU" | "GELU" | "HARD_SWISH" | "LEAKY_RELU" | "LOGISTIC" | "MAXIMUM" | "MINIMUM"
        | "MUL" | "NEG" | "PRELU" | "RELU" | "RELU6" | "RELU_0_TO_1" | "RELU_N1_TO_1" | "SELECT" | "SELECT_V2" | "SUB" | "TANH"
        // Pools, norms and reductions, whose results are in range, and whose sums core keeps in f32.
        | "ArgMax" | "ArgMin" | "AveragePool" | "GlobalAveragePool" | "GlobalMaxPool" | "LayerNormalization" | "MaxPool"
        | "ReduceMax" | "ReduceMean" | "ReduceMin" | "RMSNormalization" | "SimplifiedLayerNormalization"
        | "com.microsoft.SkipLayerNormalization" | "com.microsoft.SkipSimplifiedLayerNormalization"
        | "ARG_MAX" | "ARG_MIN" | "AVERAGE_POOL_2D" | "MAX_POOL_2D" | "MEAN" | "REDUCE_MAX" | "REDUCE_MIN"
        | "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR"
        // Shapes and moves.
        | "CenterCropPad" | "Concat" | "DepthToSpace" | "Expand" | "Flatten" | "GatherElements" | "GatherND" | "Identity" | "Pad"
        | "Reshape" | "Shape" | "Size" | "Slice" | "SpaceToDepth" | "Split" | "Squeeze" | "Tile" | "Transpose" | "Unsqueeze"
        | "BATCH_TO_SPACE_ND" | "BROADCAST_TO" | "CONCATENATION" | "DEPTH_TO_SPACE" | "EXPAND_DIMS" | "GATHER_ND" | "MIRROR_PAD"
        | "PACK" | "PAD" | "PADV2" | "RANK" | "RESHAPE" | "REVERSE_V2" | "SHAPE" | "SLICE" | "SPACE_TO_BATCH_ND"
        | "SPACE_TO_DEPTH" | "SPLIT" | "SPLIT_V" | "SQUEEZE" | "STRIDED_SLICE" | "TILE" | "TRANSPOSE" | "UNPACK" => Role::Follower(ALL),

        // These take their other inputs as f32.
        "BatchNormalization" | "Dropout" | "GridSample" | "GroupNormalization" | "InstanceNormalization" | "LpNormalization"
        | "LRN" | "MeanVarianceNormalization" | "Resize" | "RoiAlign" | "RotaryEmbedding" | "Upsample" => Role::Follower(0..1),

        _ => Role::Wide,
    }
}

/// Marks the values that layers read. The bodies are planned. `is_supplied` says which ops are the caller's.
pub fn mark_layer_inputs(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    for node in graph.bodies.iter().flat_map(|body| &body.nodes).filter(|node| !is_supplied(node.op())) {
        let Role::Layer(taken) = role(node) else { continue };
        for &value in node.inputs.iter().take(taken.end).flatten() {
            graph.values[value].feeds_layer = true;
        }
    }
}

/// Whether the weights of a layer are to be kept as f16.
pub fn halves_weights(weights: &Tensor) -> Result<bool> {
    let is_large = weights.dtype() == DType::F32 && weights.len() >= LEAST_HALVED_WEIGHTS;
    Ok(is_large && fits(weights, false)?)
}

/// Whether a known tensor may be rounded to f16. Only a bias may be too small for it: others may be epsilons or factors.
fn fits(x: &Tensor, is_bias: bool) -> Result<bool> {
    let greatest = greatest_magnitude(x)?;
    let least = if is_bias { 0.0 } else { f16::MIN_POSITIVE.into() };
    let is_exact = greatest == 0.0 || (x.len() == 1 && greatest.is_infinite());
    Ok(is_exact || (least..=GREATEST_HALVED_CONSTANT).contains(&greatest))
}

fn greatest_magnitude(x: &Tensor) -> Result<f64> {
    let extreme = |reduction| x.reduce(reduction, &Vec::from_iter(0..x.rank()), false)?.value();
    Ok(match x.len() {
        0 => 0.0,
        1 => x.value()?.abs(),
        _ => extreme(Reduction::Max)?.max(-extreme(Reduction::Min)?),
    })
}

/// Gives a node its inputs in the types that it is to run in. Says whether its f16 results are halved.
pub fn choose_types(call: &mut Call) -> Result<bool> {
    let (run, node) = (call.run, call.node);
    let is_halved = |at: usize| node.inputs[at].is_some_and(|value| run.is_halved(value));
    let is_f16_in_file = |at| !is_halved(at) && call.optional(at).is_some_and(|x| x.dtype() == DType::F16);
    // It chooses for its parts, unless the file has chosen.
    if node.op.is_some_and(|op| std::ptr::eq(op, &FUSED)) && !(0..node.inputs.len()).any(is_f16_in_file) {
        return Ok((0..node.inputs.len()).any(is_halved));
    }
    let role = if run.model.custom_ops.contains_key(node.op()) { Role::Wide } else { role(node) };
    let narrow = narrow_inputs(call, &role, &is_halved)?;
    let mut halves = false;
    for (at, (input, value)) in call.inputs.iter_mut().zip(&node.inputs).enumerate() {
        let (Some(input), &Some(value)) = (input, value) else { continue };
        match narrow.iter().find(|(other, _)| *other == at) {
            Some((_, tensor)) => {
                halves |= is_halved(at) || input.dtype() != tensor.dtype();
                *input = tensor.clone();
            }
            None if is_halved(at) => *input = run.converted(value, input, DType::F32)?,
            None => {}
        }
    }
    Ok(halves)
}

/// The positions and the tensors of the inputs that a node takes as f16; none if it runs in f32.
fn narrow_inputs(
    call: &Call,
    role: &Role,
    is_halved: &dyn Fn(usize) -> bool,
) -> Result<Vec<(usize, Tensor)>> {
    let (Role::Layer(taken) | Role::Follower(taken)) = role else { return Ok(Vec::new()) };
    let is_layer = matches!(role, Role::Layer(_));
    let inputs =
        || call.inputs.iter().enumerate().take(taken.end).filter_map(|(at, x)| Some((at, x.as_ref()?)));
    let floats = || inputs().filter(|(_, x)| x.dtype().is_float());
    // A layer of f32 may have weights that are f16 in the file.
    let has_f16 = floats().any(|(at, x)| is_halved(at) || (is_layer && x.dtype() == DType::F16));
    let is_quantized =
        inputs().any(|(at, _)| call.input_value(at).is_some_and(|x| x.port.quantization.is_some()));
    let has_past = call.node.op() == "Attention" && call.optional(4).is_some();
    let follows = |(at, x): (usize, &Tensor)| is_halved(at) || (x.dtype() == DType::F32 && x.is_known());
    if !has_f16 || is_quantized || has_past || !(is_layer || floats().all(follows)) {
        return Ok(Vec::new());
    }
    let mut narrow = Vec::new();
    for (at, x) in floats() {
        let tensor = match (x.dtype(), call.node.inputs[at]) {
            (DType::F32, _) if x.is_known() => {
                let is_bias = is_layer && at >= 2 && x.rank() == 1;
                call.derived("f16", &[at], || {
                    if fits(x, is_bias)? { x.saturate(DType::F16) } else { Ok(x.clone()) }
                })?
            }
            (DType::F32, Some(value)) => call.run.converted(value, x, DType::F16)?,
            _ => x.clone(),
        };
        if tensor.dtype() != DType::F16 {
            return Ok(Vec::new());
        }
        narrow.push((at, tensor));
    }
    Ok(narrow)
}

//! ONNX's ops. Each is an entry here, with its lowering in the entry or in a module by topic.

mod attention;
pub mod between_pairs;
mod control;
mod fused;
mod images;
mod index;
mod make;
mod math;
mod norms;
mod quantized;
mod quantized_layers;
mod recurrent;
mod reduce;
mod sampling;
mod shape;
mod signal;
mod windows;

use crate::call::{Op, many, one};
use crate::compose::math::{plus, power};
use crate::compose::{indexing, moves};
use crate::tensor::{Arithmetic, Reduction, Tensor};
use quantized_layers::Product;

pub fn find(name: &str) -> Option<&'static Op> {
    OPS.iter().find(|op| op.name == name)
}

const NEEDS_VALUES: &str = "reads its settings back, unless they are constant";

#[rustfmt::skip]
pub static OPS: &[Op] = &[
    // Elementwise.
    one("Abs", |node| node.x()?.abs()),
    one("Acos", |node| node.x()?.acos()),
    one("Acosh", |node| node.x()?.acosh()),
    one("Add", |node| node.x()?.add(node.input(1)?)),
    one("And", |node| node.x()?.bit_and(node.input(1)?)),
    one("Asin", |node| node.x()?.asin()),
    one("Asinh", |node| node.x()?.asinh()),
    one("Atan", |node| node.x()?.atan()),
    one("Atanh", |node| node.x()?.atanh()),
    one("BitCast", |node| node.x()?.reinterpret(math::type_of(node, "to")?)).noting("not of 64-bit types"),
    one("BitShift", math::bit_shift).noting("64-bit types only to the right"),
    one("BitwiseAnd", |node| node.x()?.bit_and(node.input(1)?)),
    one("BitwiseNot", math::bitwise_not).noting("not of u64"),
    one("BitwiseOr", |node| node.x()?.bit_or(node.input(1)?)),
    one("BitwiseXor", |node| node.x()?.bit_xor(node.input(1)?)),
    one("Cast", |node| node.x()?.cast(math::type_of(node, "to")?)),
    one("CastLike", |node| node.x()?.cast(node.input(1)?.dtype())),
    one("Ceil", |node| node.x()?.ceil()),
    one("Clip", math::clip),
    one("Cos", |node| node.x()?.cos()),
    one("Cosh", |node| node.x()?.cosh()),
    one("Div", |node| node.x()?.truncating_div(node.input(1)?)),
    one("Equal", |node| node.x()?.equal(node.input(1)?)),
    one("Erf", |node| node.x()?.erf()),
    one("Exp", |node| node.x()?.exp()),
    one("Expm1", |node| node.x()?.expm1()),
    one("Floor", |node| node.x()?.floor()),
    one("Greater", |node| node.x()?.greater(node.input(1)?)),
    one("GreaterOrEqual", |node| node.x()?.greater_equal(node.input(1)?)),
    one("IsInf", math::is_infinite),
    one("IsNaN", |node| node.x()?.not_equal(node.x()?)),
    one("Less", |node| node.x()?.less(node.input(1)?)),
    one("LessOrEqual", |node| node.x()?.less_equal(node.input(1)?)),
    one("Log", |node| node.x()?.log()),
    one("Log1p", math::log1p).noting("not of f64"),
    one("Max", |node| math::fold(node, |a, b| a.maximum(b))),
    one("Mean", |node| node.in_f32(|node| math::fold(node, |a, b| a.add(b))?.div(node.inputs.len()))),
    one("Min", |node| math::fold(node, |a, b| a.minimum(b))),
    one("Mod", math::modulo),
    one("Mul", |node| node.x()?.mul(node.input(1)?)),
    one("Neg", |node| node.x()?.neg()),
    one("Not", |node| node.x()?.bit_not()),
    one("Or", |node| node.x()?.bit_or(node.input(1)?)),
    one("Pow", |node| power(node.x()?, node.input(1)?)),
    one("Reciprocal", |node| node.x()?.reciprocal()),
    one("Round", |node| node.x()?.round()),
    one("Sign", |node| node.x()?.sign()),
    one("Sin", |node| node.x()?.sin()),
    one("Sinh", |node| node.x()?.sinh()),
    one("Sqrt", |node| node.x()?.sqrt()),
    one("Sub", |node| node.x()?.sub(node.input(1)?)),
    one("Sum", |node| node.in_f32(|node| math::fold(node, |a, b| a.add(b)))),
    one("Tan", |node| node.x()?.tan()),
    one("Where", |node| node.input(1)?.or_else(node.x()?, node.input(2)?)),
    one("Xor", |node| node.x()?.bit_xor(node.input(1)?)),

    // Activations.
    one("Celu", |node| node.in_f32(|node| math::activate(node, "Celu"))),
    one("Elu", |node| node.in_f32(|node| math::activate(node, "Elu"))),
    one("GeGLU", |node| node.in_f32(|node| math::gelu(node)?.mul(node.input(1)?))),
    one("Gelu", math::gelu),
    one("HardSigmoid", |node| node.in_f32(|node| math::activate(node, "HardSigmoid"))),
    one("HardSwish", |node| node.x()?.hard_swish()),
    one("LeakyRelu", |node| math::activate(node, "LeakyRelu")),
    one("Mish", |node| node.in_f32(|node| node.x()?.softplus()?.tanh()?.mul(node.x()?))),
    one("PRelu", math::prelu),
    one("Relu", |node| node.x()?.relu()),
    one("Selu", |node| node.in_f32(math::selu)),
    one("Shrink", math::shrink),
    one("Sigmoid", |node| node.x()?.sigmoid()),
    one("Softplus", |node| node.x()?.softplus()),
    one("Softsign", |node| node.in_f32(|node| math::activate(node, "Softsign"))),
    one("SwiGLU", |node| node.in_f32(|node| math::swish(node)?.mul(node.input(1)?))),
    one("Swish", |node| node.in_f32(math::swish)),
    one("Tanh", |node| node.x()?.tanh()),
    one("ThresholdedRelu", |node| math::activate(node, "ThresholdedRelu")),

    // Reductions, and ops along an axis.
    one("ArgMax", |node| reduce::position(node, Reduction::ArgMax)),
    one("ArgMin", |node| reduce::position(node, Reduction::ArgMin)),
    one("CumProd", |node| reduce::running(node, true)),
    one("CumSum", |node| reduce::running(node, false)),
    one("Hardmax", |node| reduce::along_axis(node, reduce::hardmax)),
    one("LogCumSumExp", |node| node.in_f32(reduce::log_cum_sum_exp)),
    one("LogSoftmax", |node| reduce::along_axis(node, Tensor::log_softmax)),
    one("ReduceL1", |node| reduce::over_axes(node, &node.x()?.abs()?, Reduction::Sum)),
    one("ReduceL2", |node| node.in_f32(reduce::l2)),
    one("ReduceLogSum", |node| node.in_f32(|node| reduce::over_axes(node, node.x()?, Reduction::Sum)?.log())),
    one("ReduceLogSumExp", |node| node.in_f32(reduce::log_sum_exp)),
    one("ReduceMax", |node| reduce::over_axes(node, node.x()?, Reduction::Max)),
    one("ReduceMean", |node| reduce::over_axes(node, node.x()?, Reduction::Mean)),
    one("ReduceMin", |node| reduce::over_axes(node, node.x()?, Reduction::Min)),
    one("ReduceProd", |node| reduce::over_axes(node, node.x()?, Reduction::Product)),
    one("ReduceSum", |node| reduce::over_axes(node, node.x()?, Reduction::Sum)),
    one("ReduceSumSquare", |node| node.in_f32(|node| reduce::over_axes(node, &node.x()?.square()?, Reduction::Sum))),
    one("Softmax", |node| reduce::along_axis(node, Tensor::softmax)),
    many("TopK", reduce::top_k),

    // Normalization.
    many("BatchNormalization", norms::batch).noting("for inference"),
    one("GroupNormalization", |node| node.in_f32(norms::group)),
    one("InstanceNormalization", |node| node.in_f32(norms::instance)),
    many("LayerNormalization", norms::layer),
    one("LpNormalization", |node| node.in_f32(norms::lp)),
    one("LRN", |node| node.in_f32(norms::local_response)),
    one("MeanVarianceNormalization", |node| node.in_f32(norms::mean_variance)),
    one("RMSNormalization", norms::root_mean_square),

    // Products and windows.
    one("AveragePool", windows::average_pool).noting("not with dilations, `ceil_mode` and `count_include_pad` at once"),
    many("CausalConvWithState", windows::causal_conv),
    one("Col2Im", windows::col2im),
    one("Conv", |node| windows::conv(node, node.x()?, node.input(1)?, node.optional(2))),
    one("ConvTranspose", |node| windows::conv_transpose(node, node.x()?, node.input(1)?, node.optional(2).into())),
    one("Einsum", math::einsum),
    one("Gemm", math::gemm),
    one("GlobalAveragePool", |node| windows::global(node.x()?, Reduction::Mean)),
    one("GlobalLpPool", |node| node.in_f32(|node| windows::lp(node, |powers| windows::global(powers, Reduction::Sum)))),
    one("GlobalMaxPool", |node| windows::global(node.x()?, Reduction::Max)),
    one("GroupedMatMul", |node| node.in_f32(math::grouped_matmul)),
    one("LpPool", |node| node.in_f32(windows::lp_pool)),
    one("MatMul", |node| node.x()?.matmul(node.input(1)?)),
    many("MaxPool", windows::max_pool),
    one("MaxUnpool", windows::max_unpool),

    // Sequences of steps.
    many("Attention", attention::attention),
    many("GRU", recurrent::gru),
    many("LSTM", recurrent::lstm),
    many("RNN", recurrent::rnn),
    one("RotaryEmbedding", |node| node.in_f32(attention::rotary_embedding)),
    one("TensorScatter", attention::tensor_scatter),

    // Shapes and views.
    one("CenterCropPad", shape::center_crop_pad),
    one("Concat", |node| Tensor::concatenate(&node.inputs_from(0)?, shape::concat_axis(node)?)),
    one("DepthToSpace", |node| moves::depth_to_space(node.x()?, node.size("blocksize")?, shape::channel_first(node)?)),
    many("Dropout", shape::dropout).noting("for inference"),
    one("Expand", |node| node.x()?.broadcast_to(&node.x()?.common_shape(&node.input(1)?.sizes()?)?)),
    one("Flatten", shape::flatten),
    one("Identity", |node| node.x().cloned()),
    one("Pad", shape::pad),
    one("Reshape", shape::reshape),
    one("Shape", shape::shape),
    one("Size", |node| node.builder().sizes(&[node.x()?.len()])?.reshape(&[])),
    one("Slice", shape::slice),
    one("SpaceToDepth", |node| moves::space_to_depth(node.x()?, node.size("blocksize")?, shape::channel_first(node)?)),
    many("Split", shape::split),
    one("Squeeze", |node| moves::squeeze(node.x()?, &node.list(1, "axes")?.unwrap_or_default())),
    one("Tile", |node| moves::tile(node.x()?, &node.input(1)?.sizes()?)),
    one("Transpose", shape::transpose),
    one("Trilu", shape::triangle),
    one("Unsqueeze", shape::unsqueeze),

    // Indices.
    one("Compress", index::compress).reading_back(),
    one("Gather", index::gather),
    one("GatherElements", index::gather_elements),
    one("GatherND", |node| indexing::gather_nd(node.x()?, node.input(1)?, crate::limits::size(node.integer("batch_dims", 0)?)?)),
    one("NonZero", |node| indexing::nonzero(node.x()?)).reading_back(),
    one("OneHot", index::one_hot),
    one("ReverseSequence", index::reverse_sequence),
    one("Scatter", index::scatter_elements),
    one("ScatterElements", index::scatter_elements),
    one("ScatterND", index::scatter_nd),
    many("Unique", index::unique).reading_back(),

    // New values.
    one("Constant", |_| Err(crate::error::error!(Format, "it has no value"))),
    one("ConstantOfShape", make::constant_of_shape),
    one("EyeLike", make::eye_like),
    one("RandomNormal", |node| make::random(node, true)).with_effects(),
    one("RandomNormalLike", |node| make::random(node, true)).with_effects(),
    one("RandomUniform", |node| make::random(node, false)).with_effects(),
    one("RandomUniformLike", |node| make::random(node, false)).with_effects(),
    one("Range", |node| indexing::range(node.x()?, node.input(1)?, node.input(2)?)),

    // Images.
    one("AffineGrid", |node| node.in_f32(sampling::affine_grid)),
    one("GridSample", |node| node.in_f32(sampling::grid_sample)).noting("cubic only on images of two axes"),
    one("NonMaxSuppression", images::non_max_suppression).noting("reads the kept indices back"),
    one("Resize", images::resize),
    one("RoiAlign", sampling::roi_align),
    one("Upsample", images::resize),

    // Sound.
    one("BlackmanWindow", |node| signal::window(node, [0.42, 0.5, 0.08])),
    one("DFT", signal::dft),
    one("HammingWindow", signal::hamming_window),
    one("HannWindow", |node| signal::window(node, [0.5, 0.5, 0.0])),
    one("MelWeightMatrix", signal::mel_weight_matrix),
    one("STFT", signal::stft),

    // Control flow.
    many("If", control::branch).noting(NEEDS_VALUES),
    many("Loop", control::repeat).noting(NEEDS_VALUES),
    many("Scan", control::scan),

    // Quantization.
    one("ConvInteger", |node| quantized_layers::integer(node, Product::Conv)),
    one("DequantizeLinear", quantized::dequantize),
    many("DynamicQuantizeLinear", |node| quantized::quantize_dynamically(node.x()?).map(Vec::from)),
    one("MatMulInteger", |node| quantized_layers::integer(node, Product::Matmul)),
    one("QLinearConv", |node| quantized_layers::linear(node, Product::Conv)),
    one("QLinearMatMul", |node| quantized_layers::linear(node, Product::Matmul)),
    one("QuantizeLinear", quantized::quantize).noting("to 8 or 16 bits"),

    // What ONNX Runtime's quantizer and optimizer write.
    one("SimplifiedLayerNormalization", norms::root_mean_square),
    one("com.microsoft.Attention", fused::self_attention).noting("without a cache or rotary embeddings"),
    one("com.microsoft.BiasGelu", |node| node.x()?.add(node.input(1)?)?.gelu()),
    one("com.microsoft.DequantizeLinear", quantized::dequantize),
    many("com.microsoft.DynamicQuantizeLSTM", quantized::dynamic_lstm).noting("computed in floats"),
    one("com.microsoft.DynamicQuantizeMatMul", quantized_layers::dynamic_matmul),
    many("com.microsoft.EmbedLayerNormalization", fused::embed_layer_norm),
    one("com.microsoft.FastGelu", |node| plus(node.x()?.clone(), node.optional(1))?.gelu_tanh()),
    one("com.microsoft.FusedConv", fused::conv),
    one("com.microsoft.FusedGemm", fused::gemm),
    one("com.microsoft.FusedMatMul", fused::matmul),
    one("com.microsoft.Gelu", |node| node.x()?.gelu()),
    one("com.microsoft.MatMulIntegerToFloat", quantized_layers::matmul_to_float),
    one("com.microsoft.MatMulNBits", fused::matmul_n_bits).noting("its weights are widened to floats; without `g_idx`"),
    one("com.microsoft.QGemm", quantized_layers::gemm),
    one("com.microsoft.QLinearAdd", |node| quantized::binary(node, Arithmetic::Add)),
    one("com.microsoft.QLinearAveragePool", |node| quantized::pool(node, windows::average_pool)),
    one("com.microsoft.QLinearConcat", quantized::concat),
    one("com.microsoft.QLinearGlobalAveragePool", quantized::global_average_pool),
    one("com.microsoft.QLinearLeakyRelu", |node| quantized::by_table(node, |node| math::activate(node, "LeakyRelu"))),
    one("com.microsoft.QLinearMul", |node| quantized::binary(node, Arithmetic::Mul)),
    one("com.microsoft.QLinearSigmoid", |node| quantized::by_table(node, |node| node.x()?.sigmoid())),
    one("com.microsoft.QLinearSoftmax", quantized::softmax),
    one("com.microsoft.QLinearWhere", quantized::select),
    one("com.microsoft.QuantizeLinear", quantized::quantize),
    one("com.microsoft.QuickGelu", |node| node.x()?.mul(node.float("alpha", 1.702)?)?.sigmoid()?.mul(node.x()?)),
    many("com.microsoft.SkipLayerNormalization", fused::skip_layer_norm),
    many("com.microsoft.SkipSimplifiedLayerNormalization", fused::skip_rms_norm),
];

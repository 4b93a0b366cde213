//! TFLite's ops. Each is an entry here, with its code, the fields of its options, and its lowering.
//!
//! Images are `[N,H,W,C]`, and core's ops get permuted views of them. An op on 8-bit tensors that has no integer
//! lowering of its own goes through [`via_float`], and so is within one step of LiteRT's.

mod bilinear;
mod control;
mod detection;
mod layers;
mod math;
mod quantized;
mod recurrent;
mod shape;

use crate::call::{Op, many, one};
use crate::compose::windows::Pooling;
use crate::compose::{indexing, moves};
use crate::tensor::{Arithmetic, Reduction};
use Field::*;
use libtensor_core::DType;
use libtensor_core::ops::Filter;
use quantized::{by_table, via_float};

pub struct Entry {
    pub code: i32,
    /// The fields of its table of options, by slot.
    pub options: Options,
    pub op: Op,
}

type Options = &'static [(&'static str, Field)];

/// What a slot holds.
pub enum Field {
    Unused,
    /// A flag or an enumeration.
    Byte,
    Integer,
    Float,
    Integers,
    Subgraph,
    /// This slot and the next name a resource variable, which gets a number.
    Variable,
}

pub const CUSTOM: i32 = 32;

const fn entry(code: i32, options: Options, op: Op) -> Entry {
    Entry { code, options, op }
}

const SKIP: (&str, Field) = ("", Unused);
const ACTIVATION: (&str, Field) = ("activation", Byte);
const PADDING: (&str, Field) = ("padding", Byte);
const STRIDE_W: (&str, Field) = ("stride_w", Integer);
const STRIDE_H: (&str, Field) = ("stride_h", Integer);
const DILATION_W: (&str, Field) = ("dilation_w", Integer);
const DILATION_H: (&str, Field) = ("dilation_h", Integer);
const AXIS: (&str, Field) = ("axis", Integer);
const FUSED: Options = &[ACTIVATION];
const POOL: Options =
    &[PADDING, STRIDE_W, STRIDE_H, ("filter_w", Integer), ("filter_h", Integer), ACTIVATION];
const REDUCER: Options = &[("keep_dims", Byte)];
const BLOCK: Options = &[("block_size", Integer)];
const CORNERS: [(&str, Field); 2] = [("align_corners", Byte), ("half_pixel_centers", Byte)];
const IN_FLOATS: &str = "not with quantized activations";

#[rustfmt::skip]
pub static OPS: &[Entry] = &[
    // Layers.
    entry(1, POOL, one("AVERAGE_POOL_2D", |node| layers::pool(node, Pooling::Average))),
    entry(126, &[("adj_x", Byte), ("adj_y", Byte)], one("BATCH_MATMUL", layers::batch_matmul)),
    entry(3, &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H], one("CONV_2D", layers::conv)),
    entry(132, &[PADDING, ("stride_d", Integer), STRIDE_W, STRIDE_H, ACTIVATION, ("dilation_d", Integer), DILATION_W, DILATION_H],
        one("CONV_3D", |node| via_float(node, layers::conv3d))),
    entry(4, &[PADDING, STRIDE_W, STRIDE_H, SKIP, ACTIVATION, DILATION_W, DILATION_H], one("DEPTHWISE_CONV_2D", layers::depthwise_conv)),
    entry(9, &[ACTIVATION, ("shuffled", Byte), ("keep_num_dims", Byte)], one("FULLY_CONNECTED", layers::fully_connected)),
    entry(11, FUSED, one("L2_NORMALIZATION", |node| via_float(node, math::l2_normalization))),
    entry(12, POOL, one("L2_POOL_2D", |node| via_float(node, layers::l2_pool))),
    entry(13, &[("radius", Integer), ("bias", Float), ("alpha", Float), ("beta", Float)],
        one("LOCAL_RESPONSE_NORMALIZATION", math::local_response)),
    entry(17, POOL, one("MAX_POOL_2D", |node| layers::pool(node, Pooling::Max))),
    entry(23, &[SKIP, SKIP, ("align_corners", Byte), ("half_pixel_centers", Byte)],
        one("RESIZE_BILINEAR", bilinear::resize)),
    entry(97, &CORNERS, one("RESIZE_NEAREST_NEIGHBOR", |node| layers::resize(node, Filter::Floor))),
    entry(67, &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION], one("TRANSPOSE_CONV", layers::transpose_conv)),

    // Layers with state.
    entry(16, &[ACTIVATION, ("cell_clip", Float), ("proj_clip", Float), ("basic", Byte)],
        one("LSTM", recurrent::lstm).with_effects().noting(IN_FLOATS)),
    entry(24, FUSED, one("RNN", recurrent::rnn).with_effects().noting(IN_FLOATS)),
    entry(27, &[("rank", Integer), ACTIVATION], one("SVDF", recurrent::svdf).with_effects()),
    entry(44, &[ACTIVATION, ("cell_clip", Float), ("proj_clip", Float), ("time_major", Byte), SKIP, ("basic", Byte)],
        one("UNIDIRECTIONAL_SEQUENCE_LSTM", recurrent::lstm).with_effects().noting(IN_FLOATS)),
    entry(35, &[("time_major", Byte), ACTIVATION], one("UNIDIRECTIONAL_SEQUENCE_RNN", recurrent::rnn).with_effects().noting(IN_FLOATS)),

    // Activations.
    entry(111, &[], one("ELU", |node| by_table(node, |node| node.x()?.or_else(&node.x()?.greater(0)?, node.x()?.expm1()?)))),
    entry(150, &[("approximate", Byte)], one("GELU", |node| by_table(node, math::gelu))),
    entry(117, &[], one("HARD_SWISH", quantized::hard_swish)),
    entry(98, &[("alpha", Float)], one("LEAKY_RELU", math::leaky_relu)),
    entry(14, &[], one("LOGISTIC", |node| by_table(node, |node| node.x()?.sigmoid()))),
    entry(50, &[], one("LOG_SOFTMAX", |node| via_float(node, |node| node.x()?.log_softmax(node.x()?.axis(-1)?)))),
    entry(54, &[], one("PRELU", math::prelu)),
    entry(19, &[], one("RELU", |node| math::clamp(node, 0.0, f32::INFINITY))),
    entry(21, &[], one("RELU6", |node| math::clamp(node, 0.0, 6.0))),
    entry(152, &[], one("RELU_0_TO_1", |node| math::clamp(node, 0.0, 1.0))),
    entry(20, &[], one("RELU_N1_TO_1", |node| math::clamp(node, -1.0, 1.0))),
    entry(25, &[("beta", Float)], one("SOFTMAX", math::softmax)),
    entry(28, &[], one("TANH", |node| by_table(node, |node| node.x()?.tanh()))),

    // Elementwise.
    entry(101, &[], one("ABS", |node| by_table(node, |node| node.x()?.abs()))),
    entry(0, FUSED, one("ADD", |node| math::arithmetic(node, Arithmetic::Add))),
    entry(106, &[], one("ADD_N", |node| node.inputs_from(1)?.iter().try_fold(node.x()?.clone(), |sum, next| sum.add(next)))),
    entry(156, &[], one("ATAN2", |node| node.x()?.atan2(node.input(1)?))),
    entry(160, &[], one("BITWISE_XOR", |node| node.x()?.bit_xor(node.input(1)?))),
    entry(53, &[], one("CAST", |node| node.x()?.cast(node.output_type()?))),
    entry(104, &[], one("CEIL", |node| node.x()?.ceil())),
    entry(108, &[], one("COS", |node| by_table(node, |node| node.x()?.cos()))),
    entry(42, FUSED, one("DIV", |node| via_float(node, |node| layers::activate(node, node.x()?.truncating_div(node.input(1)?)?)))),
    entry(71, &[], one("EQUAL", |node| via_float(node, |node| node.x()?.equal(node.input(1)?)))),
    entry(47, &[], one("EXP", |node| by_table(node, |node| node.x()?.exp()))),
    entry(8, &[], one("FLOOR", |node| node.x()?.floor())),
    entry(90, &[], one("FLOOR_DIV", math::floor_div)),
    entry(95, &[], one("FLOOR_MOD", |node| node.x()?.remainder(node.input(1)?))),
    entry(61, &[], one("GREATER", |node| via_float(node, |node| node.x()?.greater(node.input(1)?)))),
    entry(62, &[], one("GREATER_EQUAL", |node| via_float(node, |node| node.x()?.greater_equal(node.input(1)?)))),
    entry(58, &[], one("LESS", |node| via_float(node, |node| node.x()?.less(node.input(1)?)))),
    entry(63, &[], one("LESS_EQUAL", |node| via_float(node, |node| node.x()?.less_equal(node.input(1)?)))),
    entry(73, &[], one("LOG", |node| by_table(node, |node| node.x()?.log()))),
    entry(86, &[], one("LOGICAL_AND", |node| node.x()?.bit_and(node.input(1)?))),
    entry(87, &[], one("LOGICAL_NOT", |node| node.x()?.bit_not())),
    entry(84, &[], one("LOGICAL_OR", |node| node.x()?.bit_or(node.input(1)?))),
    entry(55, &[], one("MAXIMUM", |node| node.x()?.maximum(node.input(1)?))),
    entry(57, &[], one("MINIMUM", |node| node.x()?.minimum(node.input(1)?))),
    entry(18, FUSED, one("MUL", |node| math::arithmetic(node, Arithmetic::Mul))),
    entry(59, &[], one("NEG", |node| by_table(node, |node| node.x()?.neg()))),
    entry(72, &[], one("NOT_EQUAL", |node| via_float(node, |node| node.x()?.not_equal(node.input(1)?)))),
    entry(78, &[], one("POW", |node| crate::compose::math::power(node.x()?, node.input(1)?))),
    entry(161, &[], one("RIGHT_SHIFT", |node| node.x()?.shift_right(node.input(1)?))),
    entry(116, &[], one("ROUND", |node| node.x()?.round())),
    entry(76, &[], one("RSQRT", |node| by_table(node, |node| node.x()?.rsqrt()))),
    entry(64, &[], one("SELECT", math::select_rows)),
    entry(123, &[], one("SELECT_V2", |node| node.input(1)?.or_else(node.x()?, node.input(2)?))),
    entry(158, &[], one("SIGN", |node| node.x()?.sign())),
    entry(66, &[], one("SIN", |node| by_table(node, |node| node.x()?.sin()))),
    entry(75, &[], one("SQRT", |node| by_table(node, |node| node.x()?.sqrt()))),
    entry(92, &[], one("SQUARE", |node| by_table(node, |node| node.x()?.square()))),
    entry(99, &[], one("SQUARED_DIFFERENCE", |node| via_float(node, |node| node.x()?.sub(node.input(1)?)?.square()))),
    entry(41, FUSED, one("SUB", |node| math::arithmetic(node, Arithmetic::Sub))),

    // Reductions, and ops along an axis.
    entry(56, &[], one("ARG_MAX", |node| math::reduce(node, Reduction::ArgMax)?.cast(node.output_type()?))),
    entry(79, &[], one("ARG_MIN", |node| math::reduce(node, Reduction::ArgMin)?.cast(node.output_type()?))),
    entry(128, &[("exclusive", Byte), ("reverse", Byte)], one("CUMSUM", |node| via_float(node, math::cumsum))),
    entry(40, REDUCER, one("MEAN", math::mean)),
    entry(140, REDUCER, one("REDUCE_ALL", |node| math::reduce(node, Reduction::Min))),
    entry(91, REDUCER, one("REDUCE_ANY", |node| math::reduce(node, Reduction::Max))),
    entry(82, REDUCER, one("REDUCE_MAX", |node| math::reduce(node, Reduction::Max))),
    entry(89, REDUCER, one("REDUCE_MIN", |node| math::reduce(node, Reduction::Min))),
    entry(81, REDUCER, one("REDUCE_PROD", |node| via_float(node, |node| math::reduce(node, Reduction::Product)))),
    entry(74, REDUCER, one("SUM", |node| via_float(node, |node| math::reduce(node, Reduction::Sum)))),
    entry(48, &[], many("TOPK_V2", math::top_k)),

    // Shapes and views.
    entry(37, &[], one("BATCH_TO_SPACE_ND", shape::batch_to_space)),
    entry(145, &[], one("BROADCAST_ARGS", shape::broadcast_args)),
    entry(130, &[], one("BROADCAST_TO", |node| node.x()?.broadcast_to(&node.input(1)?.sizes()?))),
    entry(2, &[AXIS, ACTIVATION], one("CONCATENATION", shape::concatenate)),
    entry(5, BLOCK, one("DEPTH_TO_SPACE", |node| layers::as_image(node.x()?, |x| moves::depth_to_space(x, node.size("block_size")?, false)))),
    entry(70, &[], one("EXPAND_DIMS", shape::expand_dims)),
    entry(94, &[], one("FILL", |node| node.input(1)?.reshape(&[])?.broadcast_to(&node.x()?.sizes()?))),
    entry(100, &[("symmetric", Byte)], one("MIRROR_PAD", shape::mirror_pad)),
    entry(83, &[SKIP, AXIS], one("PACK", shape::pack)),
    entry(34, &[], one("PAD", shape::pad)),
    entry(60, &[], one("PADV2", shape::pad)),
    entry(96, &[], one("RANGE", |node| indexing::range(node.x()?, node.input(1)?, node.input(2)?))),
    entry(110, &[], one("RANK", |node| node.builder().scalar(DType::I32, node.x()?.rank() as f64))),
    entry(22, &[("new_shape", Integers)], one("RESHAPE", shape::reshape)),
    entry(105, &[], one("REVERSE_V2", shape::reverse)),
    entry(77, &[], one("SHAPE", |node| node.builder().sizes(node.x()?.shape())?.cast(node.output_type()?))),
    entry(65, &[], one("SLICE", shape::slice)),
    entry(38, &[], one("SPACE_TO_BATCH_ND", shape::space_to_batch)),
    entry(26, BLOCK, one("SPACE_TO_DEPTH", |node| layers::as_image(node.x()?, |x| moves::space_to_depth(x, node.size("block_size")?, false)))),
    entry(49, &[], many("SPLIT", shape::split)),
    entry(102, &[], many("SPLIT_V", shape::split_sizes)),
    entry(43, &[("axes", Integers)], one("SQUEEZE", |node| moves::squeeze(node.x()?, node.integers("axes")?.unwrap_or_default()))),
    entry(45, &[("begin_mask", Integer), ("end_mask", Integer), ("ellipsis_mask", Integer), ("new_axis_mask", Integer),
        ("shrink_axis_mask", Integer), ("offset", Byte)], one("STRIDED_SLICE", shape::strided_slice)),
    entry(69, &[], one("TILE", |node| moves::tile(node.x()?, &node.input(1)?.sizes()?))),
    entry(39, &[], one("TRANSPOSE", shape::transpose)),
    entry(88, &[SKIP, AXIS], many("UNPACK", shape::unpack)),
    entry(93, &[], one("ZEROS_LIKE", |node| node.builder().full(node.x()?.dtype(), node.x()?.shape(), 0.0))),

    // Indices.
    entry(151, &[], one("DYNAMIC_UPDATE_SLICE", shape::update_slice)),
    entry(7, &[], one("EMBEDDING_LOOKUP", quantized::embedding_lookup)),
    entry(36, &[AXIS, ("batch_dims", Integer)], one("GATHER", shape::gather)),
    entry(107, &[], one("GATHER_ND", |node| indexing::gather_nd(node.x()?, node.input(1)?, 0))),
    entry(85, &[AXIS], one("ONE_HOT", shape::one_hot)),
    entry(112, &[("seq_dim", Integer), ("batch_dim", Integer)], one("REVERSE_SEQUENCE",
        |node| indexing::reverse_sequences(node.x()?, node.input(1)?, node.axis("batch_dim", 0)?, node.axis("seq_dim", 0)?))),
    entry(122, &[], one("SCATTER_ND", shape::scatter_nd)),
    entry(109, &[], one("WHERE", |node| indexing::nonzero(node.x()?)?.transpose(0, 1)).reading_back()),

    // Types.
    entry(124, &[], one("DENSIFY", |node| node.x().cloned())),
    entry(6, &[], one("DEQUANTIZE", |node| quantized::real(node, 0, node.x()?))),
    entry(114, &[], one("QUANTIZE", quantized::quantize)),

    // Sound.
    entry(135, &[], one("COMPLEX_ABS", |node| node.x()?.complex_parts()?.square()?.sum(&[node.x()?.rank()], false)?.sqrt())),
    entry(133, &[], one("IMAG", |node| node.x()?.complex_parts()?.select(node.x()?.rank(), 1))),
    entry(134, &[], one("REAL", |node| node.x()?.complex_parts()?.select(node.x()?.rank(), 0))),
    entry(131, &[], one("RFFT2D", math::rfft2d)),

    // Control flow and variables.
    entry(144, &[], many("ASSIGN_VARIABLE", control::assign).with_effects()),
    entry(129, &[("body", Subgraph)], many("CALL_ONCE", control::call_once).with_effects()),
    entry(118, &[("then", Subgraph), ("else", Subgraph)], many("IF", control::branch).with_effects().reading_back()),
    entry(143, &[], one("READ_VARIABLE", control::read).with_effects()),
    entry(206, &[SKIP, ("body", Subgraph)], many("STABLEHLO_COMPOSITE", |node| node.run_body("body", node.inputs_from(0)?))),
    entry(142, &[("number", Variable)], one("VAR_HANDLE", |node| node.builder().scalar(DType::I32, node.integer("number", 0)? as f64))),
    entry(119, &[("condition", Subgraph), ("body", Subgraph)], many("WHILE", control::repeat).with_effects().reading_back()),

    // Boxes.
    entry(120, &[], many("NON_MAX_SUPPRESSION_V4", detection::non_max_suppression).noting("reads its settings back, unless they are constant")),
    entry(121, &[], many("NON_MAX_SUPPRESSION_V5", detection::non_max_suppression).noting("as V4; not soft")),
    entry(CUSTOM, &[], many("TFLite_Detection_PostProcess", detection::post_process)),

    // MediaPipe's.
    entry(CUSTOM, &[], one("Convolution2DTransposeBias", layers::mediapipe_transpose_conv)),
];

/// The name of a built-in op that is not in [`OPS`].
pub fn name_of_unsupported(code: i32) -> String {
    #[rustfmt::skip]
    const NAMES: &[(i32, &str)] = &[
        (10, "HASHTABLE_LOOKUP"), (15, "LSH_PROJECTION"), (29, "CONCAT_EMBEDDINGS"), (30, "SKIP_GRAM"), (31, "CALL"),
        (33, "EMBEDDING_LOOKUP_SPARSE"), (46, "BIDIRECTIONAL_SEQUENCE_RNN"), (51, "DELEGATE"),
        (52, "BIDIRECTIONAL_SEQUENCE_LSTM"), (68, "SPARSE_TO_DENSE"), (80, "FAKE_QUANT"), (103, "UNIQUE"),
        (113, "MATRIX_DIAG"), (115, "MATRIX_SET_DIAG"), (125, "SEGMENT_SUM"), (136, "HASHTABLE"), (137, "HASHTABLE_FIND"),
        (138, "HASHTABLE_IMPORT"), (139, "HASHTABLE_SIZE"), (141, "CONV_3D_TRANSPOSE"), (146, "RANDOM_STANDARD_NORMAL"),
        (147, "BUCKETIZE"), (148, "RANDOM_UNIFORM"), (149, "MULTINOMIAL"), (153, "UNSORTED_SEGMENT_PROD"),
        (154, "UNSORTED_SEGMENT_MAX"), (155, "UNSORTED_SEGMENT_SUM"), (157, "UNSORTED_SEGMENT_MIN"), (159, "BITCAST"),
        (203, "DILATE"), (205, "REDUCE_WINDOW"),
    ];
    match NAMES.iter().find(|(other, _)| *other == code) {
        Some((_, name)) => (*name).to_owned(),
        None if (162..=208).contains(&code) => format!("the StableHLO op with code {code}"),
        None => format!("the op with code {code}"),
    }
}

//! The graph that both readers make: values, and bodies of nodes that compute them.

use crate::call::Op;
use crate::error::{ensure, quoted};
use crate::limits::element_count;
use crate::tensor::check_fit;
use crate::{Bytes, Result};
use libtensor_core::DType;

/// An index of [`Graph::values`].
pub type ValueId = usize;

#[derive(Default)]
pub struct Graph {
    /// Those of all bodies.
    pub values: Vec<Value>,
    /// The main graph, and the branches and loops in it.
    pub bodies: Vec<Body>,
    pub main: usize,
}

#[derive(Default)]
pub struct Body {
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// The nodes that depend on weights alone, and so run only once.
    pub prelude: Vec<Node>,
    pub nodes: Vec<Node>,
    /// Whether it may read the values of the bodies around it. Those come later in [`Graph::bodies`].
    pub nested: bool,
    /// The values that it does read of them.
    pub captures: Vec<ValueId>,
}

#[derive(Default)]
pub struct Value {
    /// What the file says of it, which for most is only the name.
    pub port: Port,
    pub constant: Option<Constant>,
    /// Whether its op keeps state in it from one application to the next.
    pub variable: bool,
    /// Whether it is a weight, or made from weights, and read outside the preludes.
    pub kept: bool,
    /// Whether it is more than a bound to some reader, and so must not saturate.
    pub is_data: bool,
    /// Whether a layer reads it, so that weights are kept as f16 at that precision.
    pub feeds_layer: bool,
    /// The name of its type, if that is none of ours.
    pub foreign_type: Option<&'static str>,
}

/// An input or an output of a model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the file.
    pub name: String,
    /// Its element type, unless the file leaves that open.
    pub dtype: Option<DType>,
    /// Its axes, unless the file leaves even their number open.
    pub shape: Option<Vec<Axis>>,
    /// What its integers stand for, if the file says so.
    pub quantization: Option<Quantization>,
}

/// An axis of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    /// It has this size.
    Fixed(usize),
    /// It has any size. The name, such as `batch`, may be empty.
    Free(String),
}

/// The real value of an integer `q` is `(q - zero_point) * scale`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quantization {
    /// One for the whole tensor, or one for each index of `axis`.
    pub scales: Vec<f32>,
    /// As many as there are scales.
    pub zero_points: Vec<i64>,
    /// The axis along which they vary, if there are several.
    pub axis: usize,
}

/// Elements in row-major order, little-endian.
#[derive(Clone, Debug)]
pub struct Constant {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Bytes,
    /// Whether the file has them in four bits each.
    pub widened: bool,
}

/// One use of an op in a model.
#[derive(Default)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) op_name: String,
    pub(crate) op: Option<&'static Op>,
    /// The version of its opset, in ONNX.
    pub(crate) version: i64,
    /// `None` for one that is left out, or for an output that nothing reads.
    pub(crate) inputs: Vec<Option<ValueId>>,
    pub(crate) outputs: Vec<Option<ValueId>>,
    pub(crate) attributes: Vec<(String, Attribute)>,
    /// The nodes of the file that it stands for, if a rewrite made it of several.
    pub(crate) parts: Vec<Node>,
    /// The values that no later node reads.
    pub(crate) last_uses: Vec<ValueId>,
}

/// A setting of a [`Node`]. A single number or text is a list of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attribute {
    /// Integers, flags and codes.
    Integers(Vec<i64>),
    /// Floats.
    Floats(Vec<f32>),
    /// Texts, or other bytes.
    Texts(Vec<Bytes>),
    #[doc(hidden)]
    Constant(Constant),
    /// A tensor of a type that is none of ours.
    #[doc(hidden)]
    Foreign(&'static str),
    /// An index of the graph's bodies.
    #[doc(hidden)]
    Body(usize),
}

impl Attribute {
    /// About the memory that a copy takes.
    pub(crate) fn size_bytes(&self) -> usize {
        match self {
            Self::Integers(list) => size_of_val(&list[..]),
            Self::Floats(list) => size_of_val(&list[..]),
            Self::Texts(list) => size_of_val(&list[..]),
            Self::Constant(constant) => size_of_val(&constant.shape[..]),
            Self::Foreign(_) | Self::Body(_) => 0,
        }
    }
}

impl Node {
    /// Its name in the file, or else that of its first output.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its op, such as `Conv`, `com.example.Fancy` or `CONV_2D`.
    pub fn op(&self) -> &str {
        &self.op_name
    }

    /// How many outputs it has.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Its settings, by name. A custom op of TFLite has its options' bytes as `options`.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.attributes.iter().map(|(name, attribute)| (name.as_str(), attribute))
    }

    /// The setting of this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes().find_map(|(other, attribute)| (other == name).then_some(attribute))
    }

    pub(crate) fn bodies(&self) -> impl Iterator<Item = usize> {
        self.attributes().filter_map(|(_, attribute)| match attribute {
            Attribute::Body(body) => Some(*body),
            _ => None,
        })
    }

    /// How messages name it.
    pub(crate) fn title(&self) -> String {
        format!("node {} ({})", quoted(&self.name), self.op_name.escape_debug())
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.title())
    }
}

impl Port {
    /// Refuses 64-bit elements of an input that do not fit in the 32 bits in which they are computed.
    /// An eager application does so itself, but a replay saturates them.
    pub fn check_values(&self, dtype: DType, bytes: &[u8]) -> libtensor_core::Result<()> {
        Ok(check_fit(dtype, bytes).map_err(|error| error.within(self.title("input")))?)
    }

    /// How messages name it, as an input or an output.
    pub(crate) fn title(&self, side: &str) -> String {
        format!("{side} {}", quoted(&self.name))
    }

    /// About the memory that it takes.
    pub(crate) fn size_bytes(&self) -> usize {
        let axis_bytes =
            |axis: &Axis| size_of::<Axis>() + if let Axis::Free(name) = axis { name.len() } else { 0 };
        let scale_count = self.quantization.as_ref().map_or(0, |quantization| quantization.scales.len());
        size_of::<Self>()
            + self.name.len()
            + self.shape.iter().flatten().map(axis_bytes).sum::<usize>()
            + 12 * scale_count
    }
}

impl std::fmt::Display for Port {
    /// The type and the shape, as in `f32 [batch, 3, ?, ?]`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.dtype.map_or("any type", DType::name))?;
        let Some(shape) = &self.shape else { return f.write_str(" of any shape") };
        let axes = shape.iter().map(|axis| match axis {
            Axis::Fixed(size) => size.to_string(),
            Axis::Free(name) if name.is_empty() => "?".into(),
            Axis::Free(name) => name.escape_debug().to_string(),
        });
        write!(f, " [{}]", axes.collect::<Vec<_>>().join(", "))
    }
}

impl Constant {
    /// Checks that `bytes` are as many as the shape needs.
    pub fn new(dtype: DType, shape: Vec<usize>, bytes: Bytes) -> Result<Self> {
        let (needed, given) = (element_count(&shape)?.saturating_mul(dtype.size_bytes()), bytes.len());
        ensure!(given > 0 || needed == 0, Format, "its values are missing");
        ensure!(given == needed, Format, "{dtype} {shape:?} takes {needed} bytes, but the file has {given}");
        Ok(Self { dtype, shape, bytes, widened: false })
    }

    /// What stands for a weight of a type that is none of ours. No node that reads it will run.
    pub fn placeholder() -> Self {
        Self { dtype: DType::U8, shape: vec![0], bytes: Bytes::new([]), widened: false }
    }

    /// Widens elements of four bits, the lower half of a byte first, to i8 or u8.
    pub fn from_nibbles(dtype: DType, shape: Vec<usize>, packed: &[u8], mut bytes: Vec<u8>) -> Result<Self> {
        ensure!(
            packed.len() == bytes.len().div_ceil(2),
            Format,
            "{shape:?} does not take {} bytes",
            packed.len()
        );
        for (at, byte) in bytes.iter_mut().enumerate() {
            let upper = packed[at / 2] << if at % 2 == 0 { 4 } else { 0 };
            *byte = if dtype == DType::I8 { (upper.cast_signed() >> 4).cast_unsigned() } else { upper >> 4 };
        }
        Ok(Self { widened: true, ..Self::new(dtype, shape, Bytes::new(bytes))? })
    }
}

impl Graph {
    /// Those of all bodies, with parts in place of a node that has them.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        let nodes = self.bodies.iter().flat_map(|body| body.prelude.iter().chain(&body.nodes));
        nodes.flat_map(|node| if node.parts.is_empty() { std::slice::from_ref(node) } else { &node.parts })
    }
}

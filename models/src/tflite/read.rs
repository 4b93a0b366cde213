//! Reading a TFLite file into the graph. Each subgraph is a body, and an op's options become its attributes.

use super::flatbuffer::Table;
use super::ops::{self, Entry, Field};
use super::{flexbuffer, sparse};
use crate::error::{ensure, error, quoted};
use crate::graph::{Attribute, Axis, Body, Constant, Graph, Node, Quantization, Value, ValueId};
use crate::limits::{Budget, element_count, sizes};
use crate::{Bytes, Result};
use libtensor_core::DType;
use std::collections::HashMap;
use std::ops::Range;

const COMPLEX64: i8 = 8;
const RESOURCE: i8 = 13;
const INT4: i8 = 17;
const UINT4: i8 = 20;

/// The type with this code, or else its name.
fn element_type(code: i8) -> Result<DType, &'static str> {
    Ok(match code {
        0 => DType::F32,
        1 => DType::F16,
        2 | RESOURCE => DType::I32,
        3 => DType::U8,
        4 => DType::I64,
        6 => DType::Bool,
        7 => DType::I16,
        9 => DType::I8,
        10 => DType::F64,
        12 => DType::U64,
        15 => DType::U32,
        16 => DType::U16,
        18 => DType::BF16,
        5 => return Err("strings"),
        COMPLEX64 | 11 => return Err("complex numbers"),
        14 => return Err("tensor lists"),
        INT4 | 19 | UINT4 => return Err("integers of 4 bits or fewer"),
        21 | 22 => return Err("floats of 8 bits"),
        _ => return Err("an unknown type"),
    })
}

struct Reader<'a> {
    file: &'a Bytes,
    budget: &'a mut Budget,
    graph: Graph,
    buffers: Vec<Table<'a>>,
    /// Each op's name, and its entry if we have one.
    ops: Vec<(String, Option<&'static Entry>)>,
    /// The number of each resource variable, by its container and name.
    variables: HashMap<[&'a [u8]; 2], i64>,
}

pub fn read(file: &Bytes, budget: &mut Budget) -> Result<Graph> {
    let model = Table::root(file)?;
    let ops = model.tables(1, budget)?.iter().map(|code| op_of(code, budget)).collect::<Result<_>>()?;
    let (buffers, subgraphs) = (model.tables(4, budget)?, model.tables(2, budget)?);
    ensure!(!subgraphs.is_empty(), Format, "it has no graph");
    let mut reader =
        Reader { file, budget, graph: Graph::default(), buffers, ops, variables: HashMap::new() };
    subgraphs.iter().try_for_each(|subgraph| reader.subgraph(subgraph))?;
    Ok(reader.graph)
}

fn op_of(code: &Table, budget: &mut Budget) -> Result<(String, Option<&'static Entry>)> {
    // Codes up to 127 are in the first slot too, which is all that older files have.
    let (number, custom) =
        (code.scalar::<i32>(3)?.max(code.scalar::<i8>(0)?.into()), budget.text(code.bytes(1)?)?);
    let entry = ops::OPS
        .iter()
        .find(|entry| entry.code == number && (number != ops::CUSTOM || entry.op.name == custom));
    let name = match entry {
        Some(entry) => entry.op.name.to_owned(),
        None if number == ops::CUSTOM => custom,
        None => ops::name_of_unsupported(number),
    };
    Ok((name, entry))
}

impl<'a> Reader<'a> {
    fn subgraph(&mut self, subgraph: &Table<'a>) -> Result<()> {
        let (first, tensors) = (self.graph.values.len(), subgraph.tables(0, self.budget)?);
        for tensor in &tensors {
            let name = self.budget.text(tensor.bytes(3)?)?;
            let mut value = self
                .value(tensor)
                .map_err(|error| error.within(format_args!("the tensor {}", quoted(&name))))?;
            value.port.name =
                if name.is_empty() { format!("#{}", self.graph.values.len() - first) } else { name };
            self.budget.push(&mut self.graph.values, value)?;
        }
        let values = first..self.graph.values.len();
        let mut listed = |slot| {
            Ok::<_, crate::Error>(self.values_at(subgraph, slot, &values)?.into_iter().flatten().collect())
        };
        let mut body = Body { inputs: listed(1)?, outputs: listed(2)?, ..Body::default() };
        // Converters leave zeros in some inputs' buffers.
        body.inputs.iter().for_each(|&input| {
            (self.graph.values[input].constant, self.graph.values[input].variable) = (None, false)
        });
        // Complex numbers may pass between ops, but not in or out.
        for &value in body.inputs.iter().chain(&body.outputs) {
            if tensors[value - first].scalar::<i8>(1)? == COMPLEX64 {
                self.graph.values[value].foreign_type = element_type(COMPLEX64).err();
            }
        }
        for operator in subgraph.tables(3, self.budget)? {
            let node = self.node(&operator, &values)?;
            self.budget.push(&mut body.nodes, node)?;
        }
        self.budget.push(&mut self.graph.bodies, body)
    }

    /// A list of a subgraph's tensors, in which -1 is one that is left out.
    fn values_at(
        &mut self,
        table: &Table,
        slot: usize,
        values: &Range<ValueId>,
    ) -> Result<Vec<Option<ValueId>>> {
        let value = |index: i64| match usize::try_from(index) {
            Ok(index) => values
                .clone()
                .nth(index)
                .map(Some)
                .ok_or_else(|| error!(Format, "there is no tensor {index}")),
            Err(_) => Ok(None),
        };
        table.list::<i32, _>(slot, self.budget)?.into_iter().map(value).collect()
    }

    fn value(&mut self, tensor: &Table) -> Result<Value> {
        let (code, shape) = (tensor.scalar::<i8>(1)?, sizes(&tensor.list::<i32, _>(0, self.budget)?)?);
        let (signature, data) = (tensor.list::<i32, i32>(7, self.budget)?, self.buffer(tensor.scalar(2)?)?);
        ensure!(
            tensor.scalar::<u32>(10)? == 0,
            Unsupported,
            "its values are in another file, which is unsupported"
        );
        self.budget.spend(shape.len() * size_of::<Axis>())?;
        let axis = |(at, &size)| {
            if signature.get(at) == Some(&-1) { Axis::Free(String::new()) } else { Axis::Fixed(size) }
        };
        let mut value = Value { variable: tensor.scalar(5)?, ..Value::default() };
        value.port.shape = Some(shape.iter().enumerate().map(axis).collect());
        if let Some(parameters) = tensor.get::<Table>(4)? {
            value.port.quantization = self.quantization(&parameters)?;
            value.foreign_type =
                (parameters.scalar::<u8>(4)? != 0).then_some("blockwise or custom quantization");
        }
        match element_type(code) {
            Ok(dtype) => {
                value.port.dtype = Some(dtype);
                // A tensor without elements has no data, whether it is a weight or not.
                let is_empty = shape.iter().enumerate().map(axis).any(|axis| axis == Axis::Fixed(0));
                let data = match tensor.get::<Table>(6)? {
                    Some(sparsity) => Bytes::new(sparse::densify(
                        &sparsity,
                        &shape,
                        &data,
                        dtype.size_bytes(),
                        self.budget,
                    )?),
                    None => data,
                };
                if !value.variable && (!data.is_empty() || is_empty) {
                    value.constant = Some(Constant::new(dtype, shape, data)?);
                }
            }
            Err(_) if matches!(code, INT4 | UINT4) && !data.is_empty() => {
                let (dtype, count) =
                    (if code == INT4 { DType::I8 } else { DType::U8 }, element_count(&shape)?);
                value.constant = Some(Constant::from_nibbles(
                    dtype,
                    shape,
                    &data,
                    self.budget.zeros(count.min(2 * data.len()))?,
                )?);
            }
            Err(_) if code == COMPLEX64 && data.is_empty() => {}
            Err(name) => {
                value.foreign_type = Some(name);
                value.constant = (!data.is_empty()).then(Constant::placeholder);
            }
        }
        Ok(value)
    }

    fn buffer(&self, index: u32) -> Result<Bytes> {
        let Some(buffer) = self.buffers.get(index as usize) else {
            ensure!(index == 0, Format, "its values are missing: there is no buffer {index}");
            return Ok(self.file.part(&[]));
        };
        // A large model keeps its weights after the FlatBuffer.
        match buffer.scalar::<u64>(1)? {
            0 | 1 => Ok(self.file.part(buffer.bytes(0)?)),
            offset => {
                self.file.at(offset, buffer.scalar(2)?).ok_or_else(|| error!(Format, "the file is cut off"))
            }
        }
    }

    fn quantization(&mut self, parameters: &Table) -> Result<Option<Quantization>> {
        let (scales, mut zero_points) =
            (parameters.list::<f32, f32>(2, self.budget)?, parameters.list::<i64, i64>(3, self.budget)?);
        if scales.is_empty() {
            return Ok(None);
        }
        let fits = zero_points.iter().all(|&zero| i32::try_from(zero).is_ok())
            && (zero_points.len() <= 1 || zero_points.len() == scales.len());
        ensure!(fits, Format, "its zero points do not fit its scales");
        self.budget.spend(scales.len() * size_of::<i64>())?;
        zero_points.resize(scales.len(), zero_points.first().copied().unwrap_or(0));
        Ok(Some(Quantization {
            scales,
            zero_points,
            axis: crate::limits::size(parameters.scalar::<i32>(6)?.into())?,
        }))
    }

    fn node(&mut self, operator: &Table<'a>, values: &Range<ValueId>) -> Result<Node> {
        let index = operator.scalar::<u32>(0)? as usize;
        let (name, entry) =
            self.ops.get(index).ok_or_else(|| error!(Format, "there is no op code {index}"))?;
        let (mut node, entry) =
            (Node { op_name: self.budget.text(name.as_bytes())?, ..Node::default() }, *entry);
        (node.inputs, node.outputs) =
            (self.values_at(operator, 1, values)?, self.values_at(operator, 2, values)?);
        let named_after = node.outputs.iter().chain(&node.inputs).flatten().next();
        node.name = self.budget.text(
            named_after.map_or(&node.op_name, |&value| &self.graph.values[value].port.name).as_bytes(),
        )?;
        for &output in node.outputs.iter().flatten() {
            self.graph.values[output].constant.take_if(|constant| constant.bytes.is_empty());
        }
        node.op = entry.map(|entry| &entry.op);

        let custom = operator.bytes(5)?;
        if !custom.is_empty() {
            node.attributes = flexbuffer::numbers(custom).unwrap_or_default();
            node.attributes.push(("options".into(), Attribute::Texts(vec![self.file.part(custom)])));
        }
        // The newer ops have their options in a second union.
        if let Some(options) = operator.get::<Table>(4)?.or(operator.get(12)?) {
            for (slot, (name, field)) in entry.map_or(&[][..], |entry| entry.options).iter().enumerate() {
                node.attributes
                    .extend(self.option(&options, slot, field)?.map(|value| ((*name).to_owned(), value)));
            }
        }
        self.budget
            .spend(node.attributes.iter().map(|(name, _)| name.len() + 4 * size_of::<Attribute>()).sum())?;
        Ok(node)
    }

    /// The field at a slot of an op's options, unless the file leaves it at its default.
    fn option(&mut self, options: &Table<'a>, slot: usize, field: &Field) -> Result<Option<Attribute>> {
        let integer = |value: Option<i64>| value.map(|value| Attribute::Integers(vec![value]));
        Ok(match field {
            Field::Unused => None,
            Field::Byte => integer(options.get::<i8>(slot)?.map(i64::from)),
            Field::Integer => integer(options.get::<i32>(slot)?.map(i64::from)),
            Field::Float => options.get(slot)?.map(|value| Attribute::Floats(vec![value])),
            Field::Integers => Some(Attribute::Integers(options.list::<i32, _>(slot, self.budget)?)),
            Field::Subgraph => Some(Attribute::Body(options.scalar::<u32>(slot)? as usize)),
            Field::Variable => {
                let (name, count) = ([options.bytes(slot)?, options.bytes(slot + 1)?], self.variables.len());
                self.budget.spend(name[0].len() + name[1].len())?;
                integer(Some(*self.variables.entry(name).or_insert(count as i64)))
            }
        })
    }
}

//! A model's inputs, from a file or at random.

use crate::Result;
use libtensor::model::{Axis, Port};
use libtensor::{Context, DType, Format, Tensor, files};
use std::path::Path;

/// A value of `--shape`: the sizes of an input or of a free axis, whose name may be left out if there is only one input.
#[derive(Clone)]
pub struct GivenShape {
    name: Option<String>,
    sizes: Vec<usize>,
}

impl std::str::FromStr for GivenShape {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (name, sizes) =
            text.rsplit_once('=').map_or((None, text), |(name, sizes)| (Some(name.to_owned()), sizes));
        let sizes =
            sizes.trim_matches(['[', ']']).split_terminator([',', 'x']).map(|size| size.trim().parse());
        Ok(Self {
            name,
            sizes: sizes
                .collect::<std::result::Result<_, _>>()
                .map_err(|_| "sizes are written as in 1,3,224,224")?,
        })
    }
}

/// Constant tensors, one for each port.
pub fn load<'c>(context: &'c Context, path: &Path, ports: &[Port]) -> Result<Vec<Tensor<'c>>> {
    let (file, path) = (files::open(context, path)?, path.display());
    if file.directory().format() == Format::Npy {
        if ports.len() != 1 {
            return Err(format!(
                "{path} has one tensor, but the model takes {}; use a safetensors file",
                ports.len()
            )
            .into());
        }
        return Ok(vec![file.load_row(0)?]);
    }
    let names =
        || ports.iter().map(|port| format!("'{}'", port.name.escape_debug())).collect::<Vec<_>>().join(", ");
    Ok(ports
        .iter()
        .map(|port| file.load(&port.name).map_err(|error| format!("{error}; the model takes {}", names())))
        .collect::<std::result::Result<_, _>>()?)
}

/// Floats from 0 to 1, bytes of any value, and 0 or 1 for other integers, which suits a mask and any table.
pub fn random<'c>(context: &'c Context, ports: &[Port], given: &[GivenShape]) -> Result<Vec<Tensor<'c>>> {
    let tensor = |(seed, (port, shape)): (u32, (&Port, Vec<usize>))| -> Result<_> {
        let dtype = port.dtype.unwrap_or(DType::F32);
        let range = match dtype {
            DType::U8 => 0.0..256.0,
            DType::I8 => -128.0..128.0,
            _ if dtype.is_float() => 0.0..1.0,
            _ => 0.0..2.0,
        };
        let values = context.uniform::<f32>(&shape, range, seed)?;
        Ok(if dtype.is_float() { values } else { values.floor()? }.cast_dyn(dtype)?)
    };
    (0..).zip(ports.iter().zip(shapes(ports, given, FreeAxes::AllAreOne)?)).map(tensor).collect()
}

/// What becomes of the free axes that are given no size.
#[derive(Clone, Copy, PartialEq)]
pub enum FreeAxes {
    AllAreOne,
    /// Any later one is refused.
    FirstIsOne,
}

/// The shape of each port.
pub fn shapes(ports: &[Port], given: &[GivenShape], free: FreeAxes) -> Result<Vec<Vec<usize>>> {
    for shape in given {
        let names_axis = |axis: &Axis| {
            matches!(axis, Axis::Free(name) if Some(name) == shape.name.as_ref()) && shape.sizes.len() == 1
        };
        let names = |port: &Port| {
            Some(&port.name) == shape.name.as_ref() || port.shape.iter().flatten().any(names_axis)
        };
        match &shape.name {
            None if ports.len() != 1 => {
                return Err("the model has several inputs; write --shape NAME=SIZES".into());
            }
            Some(name) if !ports.iter().any(names) => {
                return Err(
                    format!("--shape: '{name}' is no input or free axis; see `tensor inspect`").into()
                );
            }
            _ => {}
        }
    }
    ports.iter().map(|port| shape_of(port, given, free)).collect()
}

fn shape_of(port: &Port, given: &[GivenShape], free: FreeAxes) -> Result<Vec<usize>> {
    let find = |name: &str| given.iter().rfind(|shape| shape.name.as_deref() == Some(name));
    if let Some(shape) = find(&port.name).or(given.iter().rfind(|shape| shape.name.is_none())) {
        return Ok(shape.sizes.clone());
    }
    let name = port.name.escape_debug();
    let axes = port
        .shape
        .as_ref()
        .ok_or_else(|| format!("the file gives '{name}' no shape; write --shape {name}=SIZES"))?;
    let size = |axis: &Axis| match axis {
        Axis::Fixed(size) => Some(*size),
        Axis::Free(name) => find(name).map(|shape| shape.sizes[0]),
    };
    let shape = axes.iter().map(|axis| size(axis).unwrap_or(1)).collect();
    if free == FreeAxes::FirstIsOne && axes.iter().skip(1).any(|axis| size(axis).is_none()) {
        return Err(format!("'{name}' is {port}, which is no fixed shape; write --shape {name}=SIZES").into());
    }
    if axes.iter().any(|axis| size(axis).is_none()) {
        eprintln!("'{name}' is {port}, taken as {shape:?}; --shape {name}=SIZES chooses others");
    }
    Ok(shape)
}

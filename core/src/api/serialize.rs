//! serde: a tensor is the struct `{ version: 1, dtype: "f32", shape: [2, 3], values: bytes }`, with
//! its values little-endian and in row-major order.

use super::{Context, ElementType, Tensor};
use crate::{DType, MAX_RANK, Shape};
use core::fmt;
use core::marker::PhantomData;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde::ser::{Error as _, Serialize, SerializeStruct, Serializer};

const VERSION: u32 = 1;
const FIELDS: &[&str] = &["version", "dtype", "shape", "values"];
const _: () = assert!(cfg!(target_endian = "little"), "values are serialized as they are stored");

/// Writes the element type, the shape and the values, under a version number.
impl<T: ElementType> Serialize for Tensor<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Tensor", FIELDS.len())?;
        fields.serialize_field("version", &VERSION)?;
        fields.serialize_field("dtype", self.dtype().name())?;
        fields.serialize_field("shape", self.shape())?;
        fields.serialize_field("values", &Values(self.as_dyn()))?;
        fields.end()
    }
}

struct Values<'a>(&'a Tensor<'a>);

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let packed = if self.0.layout().is_contiguous() { self.0.alias() } else { self.0.to_host() };
        let bytes = packed.and_then(|packed| packed.view_at::<u8>(0, &[packed.size_bytes()]));
        let written = bytes
            .and_then(|bytes| bytes.map(|bytes| serializer.serialize_bytes(bytes.as_slice().unwrap_or(&[]))));
        written.map_err(S::Error::custom)?
    }
}

/// Deserializes a tensor into a context; [`Context::tensor_seed`] makes one.
#[derive(Debug)]
pub struct TensorSeed<'c, T>(&'c Context, PhantomData<fn() -> T>);

impl Context {
    /// A `DeserializeSeed` for a tensor of `T`. In a format with named fields, `dtype` and `shape`
    /// come before `values`, as they do when written or sorted.
    pub fn tensor_seed<T: ElementType>(&self) -> TensorSeed<'_, T> {
        TensorSeed(self, PhantomData)
    }
}

impl<'de, 'c, T: ElementType> DeserializeSeed<'de> for TensorSeed<'c, T> {
    type Value = Tensor<'c, T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_struct("Tensor", FIELDS, Fields(self.0))?.typed().map_err(D::Error::custom)
    }
}

struct Fields<'c>(&'c Context);

fn check_version<E: de::Error>(version: u32) -> Result<(), E> {
    match version {
        VERSION => Ok(()),
        _ => Err(E::custom(format_args!(
            "tensor format version {version} is unknown; this build reads {VERSION}"
        ))),
    }
}

impl<'de, 'c> Visitor<'de> for Fields<'c> {
    type Value = Tensor<'c>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tensor")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let missing = A::Error::missing_field;
        check_version(fields.next_element()?.ok_or_else(|| missing("version"))?)?;
        let dtype = fields.next_element_seed(TypeName)?.ok_or_else(|| missing("dtype"))?;
        let shape = fields.next_element_seed(Sizes)?.ok_or_else(|| missing("shape"))?;
        let tensor = self.0.empty_dyn(dtype, &shape).map_err(A::Error::custom)?;
        fields.next_element_seed(Fill(&tensor))?.ok_or_else(|| missing("values"))?;
        Ok(tensor)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut version, mut dtype, mut shape, mut tensor) = (None, None, None, None);
        while let Some(field) = fields.next_key_seed(FieldName)? {
            match (field, dtype, shape) {
                ("version", ..) if version.is_none() => version = Some(check_version(fields.next_value()?)?),
                ("dtype", None, _) => dtype = Some(fields.next_value_seed(TypeName)?),
                ("shape", _, None) => shape = Some(fields.next_value_seed(Sizes)?),
                ("values", Some(dtype), Some(shape)) if tensor.is_none() => {
                    let new = self.0.empty_dyn(dtype, &shape).map_err(A::Error::custom)?;
                    fields.next_value_seed(Fill(&new))?;
                    tensor = Some(new);
                }
                ("values", ..) if tensor.is_none() => {
                    return Err(A::Error::custom("`dtype` and `shape` must come before `values`"));
                }
                _ => return Err(A::Error::duplicate_field(field)),
            }
        }
        version.ok_or_else(|| A::Error::missing_field("version"))?;
        tensor.ok_or_else(|| A::Error::missing_field("values"))
    }
}

/// A visitor that is its own seed.
macro_rules! seed {
    ($seed:ty, $value:ty, $deserialize:ident, $expected:literal, $($visit:item)*) => {
        impl<'de> DeserializeSeed<'de> for $seed {
            type Value = $value;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<$value, D::Error> {
                deserializer.$deserialize(self)
            }
        }

        impl<'de> Visitor<'de> for $seed {
            type Value = $value;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($expected)
            }

            $($visit)*
        }
    };
}

struct FieldName;

seed! { FieldName, &'static str, deserialize_identifier, "a tensor's field",
    fn visit_str<E: de::Error>(self, name: &str) -> Result<&'static str, E> {
        FIELDS.iter().copied().find(|field| *field == name).ok_or_else(|| E::unknown_field(name, FIELDS))
    }
}

struct TypeName;

seed! { TypeName, DType, deserialize_str, "an element type, such as f32",
    fn visit_str<E: de::Error>(self, name: &str) -> Result<DType, E> {
        let known = DType::ALL.iter().copied().find(|dtype| dtype.name() == name);
        known.ok_or_else(|| E::invalid_value(de::Unexpected::Str(name), &self))
    }
}

struct Sizes;

seed! { Sizes, Shape, deserialize_seq, "at most 6 sizes",
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        let mut sizes = heapless::Vec::<usize, MAX_RANK>::new();
        while let Some(size) = items.next_element()? {
            sizes.push(size).map_err(|_| A::Error::invalid_length(MAX_RANK + 1, &self))?;
        }
        Shape::new(&sizes).map_err(A::Error::custom)
    }
}

struct Fill<'a>(&'a Tensor<'a>);

seed! { Fill<'_>, (), deserialize_bytes, "as many bytes as the shape needs",
    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.write_bytes(bytes).map_err(E::custom)
    }

    // Piece by piece, so that a shape that lies costs no more than the bytes that came with it.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (mut piece, size_bytes) = ([0; 256], self.0.size_bytes());
        for start in (0..size_bytes).step_by(piece.len()) {
            let piece = &mut piece[..(size_bytes - start).min(256)];
            for (at, byte) in (start..).zip(&mut *piece) {
                *byte = items.next_element()?.ok_or_else(|| A::Error::invalid_length(at, &self))?;
            }
            let view = self.0.view_at::<u8>(start, &[piece.len()]);
            view.and_then(|view| view.write(piece)).map_err(A::Error::custom)?;
        }
        let surplus = items.next_element::<u8>()?;
        surplus.map_or(Ok(()), |_| Err(A::Error::invalid_length(size_bytes + 1, &self)))
    }
}

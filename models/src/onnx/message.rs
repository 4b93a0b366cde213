//! A protobuf message whose fields are looked up by number.

use crate::Result;
use crate::error::{Error, error};
use crate::limits::Budget;
use protozero::field::FieldValue;

impl From<protozero::Error> for Error {
    fn from(_: protozero::Error) -> Self {
        error!(Format, "the file is cut off or damaged, or is not ONNX")
    }
}

pub struct Message<'a> {
    fields: Vec<(u32, FieldValue<'a>)>,
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8], budget: &mut Budget) -> Result<Self> {
        let mut fields = Vec::new();
        for field in protozero::Message::new(bytes).fields() {
            let field = field?;
            budget.push(&mut fields, (field.number.try_into().unwrap_or(u32::MAX), field.value))?;
        }
        Ok(Self { fields })
    }

    /// Each occurrence of a field.
    pub fn all(&self, number: u32) -> impl DoubleEndedIterator<Item = &FieldValue<'a>> {
        self.fields.iter().filter(move |(other, _)| *other == number).map(|(_, value)| value)
    }

    pub fn has(&self, number: u32) -> bool {
        self.all(number).next().is_some()
    }

    /// A field of bytes, text or a message; empty if it is left out.
    pub fn bytes(&self, number: u32) -> Result<&'a [u8]> {
        Ok(self.all(number).next_back().map(FieldValue::get_bytes).transpose()?.unwrap_or_default())
    }

    /// A repeated field of those.
    pub fn each(&self, number: u32) -> impl Iterator<Item = Result<&'a [u8]>> {
        self.all(number).map(|value| Ok(value.get_bytes()?))
    }

    pub fn message(&self, number: u32, budget: &mut Budget) -> Result<Self> {
        Self::new(self.bytes(number)?, budget)
    }

    /// 0 if it is left out.
    pub fn integer(&self, number: u32) -> Result<i64> {
        Ok(self.all(number).next_back().map(FieldValue::get_int64).transpose()?.unwrap_or(0))
    }

    /// A repeated field of integers, packed or not.
    pub fn each_integer(&self, number: u32, mut each: impl FnMut(i64) -> Result<()>) -> Result<()> {
        self.all(number)
            .try_for_each(|value| value.get_repeated_int64()?.try_for_each(|integer| each(integer?)))
    }

    pub fn integers(&self, number: u32, budget: &mut Budget) -> Result<Vec<i64>> {
        let mut list = Vec::new();
        self.each_integer(number, |integer| budget.push(&mut list, integer))?;
        Ok(list)
    }

    pub fn floats(&self, number: u32, budget: &mut Budget) -> Result<Vec<f32>> {
        let mut list = Vec::new();
        for value in self.all(number) {
            value.get_repeated_float()?.try_for_each(|float| budget.push(&mut list, float?))?;
        }
        Ok(list)
    }
}

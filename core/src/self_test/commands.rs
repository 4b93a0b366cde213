//! Tests the commands that a backend accepts against the host, over types, views and fusion.

use super::edges::{CONV2D, EDGES, Edge, POOL};
use crate::command::Access;
use crate::engine::{Arg, Engine, RecordingId, TensorId};
use crate::error::Reason;
use crate::ops::{Conv2dOptions, Pool2dOptions};
use crate::storage::HOST;
use crate::{DType, Error, Layout, Result, Shape, Status};

/// How a case's inputs lie in memory, or that it is recorded with an add and a ReLU after it.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Contiguous,
    Offset,
    Transposed,
    Flipped,
    Fused,
}

const FORMS: [Form; 5] = [Form::Contiguous, Form::Offset, Form::Transposed, Form::Flipped, Form::Fused];

/// The types that an op is tried in, each with its error for each form. They are spelt out, since
/// a message on bare metal keeps no details.
macro_rules! faults {
    ($op:literal, floats) => { faults!($op: F32 "f32" F16 "f16") };
    ($op:literal, numbers) => { faults!($op: F32 "f32" F16 "f16" I8 "i8" I32 "i32") };
    ($op:literal: $($dtype:ident $name:literal)*) => {
        &[$((DType::$dtype, faults!($op, $name: "plain" "offset" "strided" "flipped" "fused"))),*]
    };
    ($op:literal, $name:literal: $($form:literal)*) => {
        [$(Reason::worded(Status::Device, concat!($op, " (", $form, ", ", $name, ") differs from the host's"))),*]
    };
}

/// The whole numbers that a trial's inputs hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    /// From -5 to 5, whose sums every type holds exactly.
    Small,
    /// -128 and -127 (as u8, 128 and 129), whose products overflow whatever is narrower than the result.
    Least,
    /// Odd and even ones beyond 2^24, which f32 cannot hold.
    Large,
    /// Any bytes.
    Bytes,
}

pub(super) type Op = fn(&mut Engine<'_>, TensorId, TensorId) -> Result<TensorId>;

struct Case {
    faults: &'static [(DType, [Reason; FORMS.len()])],
    /// The two inputs' shapes: once awkward, and once in the multiples that accelerators prefer.
    shapes: [[Shape; 2]; 2],
    op: Op,
}

pub(super) const fn shapes(a: &[usize], b: &[usize]) -> [Shape; 2] {
    [Shape::constant(a), Shape::constant(b)]
}

const IMAGES: [[Shape; 2]; 2] = [shapes(&[2, 3, 4, 5], &[2, 3, 3, 2]), shapes(&[1, 4, 8, 8], &[4, 4, 3, 3])];
static CASES: [Case; 5] = [
    Case {
        faults: faults!("add", numbers),
        shapes: [shapes(&[3, 5], &[1, 5]), shapes(&[8, 16], &[8, 16])],
        op: |engine, a, b| engine.add(None, a.into(), b.into()),
    },
    Case {
        faults: faults!("matmul", numbers),
        shapes: [shapes(&[3, 5], &[5, 7]), shapes(&[8, 16], &[16, 8])],
        op: |engine, a, b| engine.matmul(None, a, b),
    },
    Case {
        faults: faults!("conv2d", floats),
        shapes: IMAGES,
        op: |engine, x, weight| {
            engine.conv2d(None, x, weight, None, &Conv2dOptions { stride: [2, 1], padding: [1, 1], ..CONV2D })
        },
    },
    Case {
        faults: faults!("max_pool2d", numbers),
        shapes: IMAGES,
        op: |engine, x, _| engine.max_pool2d(None, x, [2, 2], &POOL),
    },
    Case {
        faults: faults!("average_pool2d", floats),
        shapes: IMAGES,
        op: |engine, x, _| engine.average_pool2d(None, x, [3, 3], &Pool2dOptions { padding: [1, 1], ..POOL }),
    },
];

/// These functions stay apart, so that only the frames that an op needs lie beneath it.
#[inline(never)]
pub fn test(engine: &mut Engine<'_>, device: u8) -> Result<usize> {
    let mut ran = 0;
    for trial in (0..).map_while(Trial::numbered) {
        engine.scope_begin()?;
        let outcome = trial.run(engine, device, &mut ran);
        engine.scope_end(&[]).and(outcome)?;
    }
    Ok(ran)
}

struct Trial {
    op: Op,
    dtype: DType,
    shapes: &'static [Shape; 2],
    form: Form,
    values: Values,
    /// Whether it is one of the 128 whose number the caller is told.
    counts: bool,
    fault: &'static Reason,
}

impl Trial {
    /// Counts through the forms, then the shapes, the types and the cases. The edges follow.
    #[inline(never)]
    fn numbered(number: usize) -> Option<Self> {
        let (form, shapes, row) = (number % FORMS.len(), number / FORMS.len() % 2, number / FORMS.len() / 2);
        let mut rows = CASES.iter().flat_map(|case| case.faults.iter().map(move |row| (case, row)));
        let Some((case, (dtype, faults))) = rows.nth(row) else {
            let rows: usize = CASES.iter().map(|case| case.faults.len()).sum();
            return Self::at_edge(number - rows * 2 * FORMS.len());
        };
        let (fault, form, shapes) = (&faults[form], FORMS[form], &case.shapes[shapes]);
        let (values, counts) = (Values::Small, form != Form::Fused);
        Some(Self { op: case.op, dtype: *dtype, shapes, form, values, counts, fault })
    }

    /// Each edge, in each of its types, is tried contiguous and then transposed.
    fn at_edge(number: usize) -> Option<Self> {
        let mut rows = EDGES.iter().flat_map(|edge| edge.dtypes.iter().map(move |&dtype| (edge, dtype)));
        let (&Edge { op, ref shapes, values, ref fault, .. }, dtype) = rows.nth(number / 2)?;
        let form = if number.is_multiple_of(2) { Form::Contiguous } else { Form::Transposed };
        Some(Self { op, dtype, shapes, form, values, counts: false, fault })
    }

    #[inline(always)]
    fn run(&self, engine: &mut Engine<'_>, device: u8, ran: &mut usize) -> Result<()> {
        engine.current = HOST;
        let mut inputs = [TensorId(0); 2];
        for (seed, (input, shape)) in inputs.iter_mut().zip(self.shapes).enumerate() {
            self.make_values(engine, shape, seed, input)?;
            self.lay_out(engine, shape, input)?;
        }
        // The counter cannot wrap within one trial.
        let (mut results, fallbacks) = (inputs, engine.storages.devices.counters.fallbacks as u8);
        for result in &mut results {
            if self.form == Form::Fused {
                let recording = self.record(engine, &inputs, result)?;
                let replayed = engine.replay(recording);
                engine.release_recording(recording).and(replayed)?;
            } else {
                *result = (self.op)(engine, inputs[0], inputs[1])?;
            }
            engine.current = device;
        }
        *ran += usize::from(self.counts && engine.storages.devices.counters.fallbacks as u8 == fallbacks);
        engine.current = HOST;
        if are_close(engine, &results)? { Ok(()) } else { Err(self.failure()) }
    }

    #[inline(never)]
    fn failure(&self) -> Error {
        Error::new(self.fault, &[self.dtype.into(), (&self.shapes[0]).into(), (&self.shapes[1]).into()])
    }

    #[inline(never)]
    fn make_values(
        &self,
        engine: &mut Engine<'_>,
        shape: &[usize],
        seed: usize,
        flat: &mut TensorId,
    ) -> Result<()> {
        let byte = if self.dtype == DType::U8 { DType::U8 } else { DType::I8 };
        let bytes = engine.empty(byte, &[shape.iter().product::<usize>() + 1])?;
        fill(engine, bytes, self.values, seed)?;
        *flat = engine.cast(None, bytes, self.dtype)?;
        if self.values == Values::Large {
            engine.mul(Some(*flat), (*flat).into(), Arg::Int((1 << 24) + 1))?;
        }
        engine.release(bytes)
    }

    /// Replaces flat values by a view of them.
    #[inline(never)]
    fn lay_out(&self, engine: &mut Engine<'_>, shape: &[usize], input: &mut TensorId) -> Result<()> {
        let flat = *input;
        *input = engine.view(flat, |_| self.layout(shape))?;
        engine.release(flat)
    }

    #[inline(never)]
    fn layout(&self, shape: &[usize]) -> Result<Layout> {
        let mut layout = Layout::contiguous(self.dtype, shape)?;
        match self.form {
            Form::Contiguous | Form::Fused => {}
            Form::Offset => layout.offset_bytes = self.dtype.size_bytes(),
            Form::Flipped => return layout.flip(-1),
            Form::Transposed => {
                let swapped = Shape::new(layout.transpose(-1, -2)?.shape())?;
                return Layout::contiguous(self.dtype, &swapped)?.transpose(-1, -2);
            }
        }
        Ok(layout)
    }

    /// Records the op with an add and a ReLU after it.
    #[inline(never)]
    fn record(
        &self,
        engine: &mut Engine<'_>,
        &[a, b]: &[TensorId; 2],
        result: &mut TensorId,
    ) -> Result<RecordingId> {
        engine.record_begin(true)?;
        let mut chain = || {
            *result = (self.op)(engine, a, b)?;
            *result = engine.add(None, (*result).into(), Arg::Int(1))?;
            engine.relu(None, *result).map(|last| *result = last)
        };
        if let Err(error) = chain() {
            engine.fail_recording(&error);
        }
        engine.record_end(core::slice::from_ref(result))
    }
}

#[allow(unsafe_code)]
pub(super) fn fill(engine: &mut Engine<'_>, bytes: TensorId, values: Values, seed: usize) -> Result<()> {
    let (len, address) = (engine.layout(bytes)?.len(), engine.map(bytes, Access::Write)?);
    for at in 0..len {
        // Without a period, no wrong stride or dropped tail can give the right sums.
        let place = (2 * at + seed + 1) as u32;
        let random = place.wrapping_mul(place).wrapping_mul(0x9e37_79b9) >> 16;
        let value = match values {
            Values::Least => 128 + random % 2,
            Values::Bytes => random >> 8,
            _ => (random % 11).wrapping_sub(5),
        };
        // SAFETY: the tensor is contiguous, mapped, and `len` bytes long.
        unsafe { address.add(at).write(value as u8) };
    }
    engine.unmap(bytes)
}

/// The tolerance leaves room for an accelerator that computes floats in f16. Integers are subtracted
/// in their own type, and so must be equal.
#[inline(never)]
pub(super) fn are_close(engine: &mut Engine<'_>, &[expected, actual]: &[TensorId; 2]) -> Result<bool> {
    const TOLERANCE: f32 = 0.01;
    engine.sub(Some(actual), actual.into(), expected.into())?;
    let difference = engine.cast(None, actual, DType::F32)?;
    let mut close = true;
    engine.read_with(difference, &mut |bytes| {
        close &= bytes.as_chunks().0.iter().all(|&bits| f32::from_ne_bytes(bits).abs() <= TOLERANCE);
        Ok(())
    })?;
    Ok(close)
}

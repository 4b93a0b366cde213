//! Tests the commands that a backend accepts against the host, over types, views and fusion.

use crate::command::Access;
use crate::engine::{Arg, Engine, TensorId};
use crate::error::Reason;
use crate::machine::HOST;
use crate::ops::{Conv2dOptions, Pool2dOptions};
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

struct Case {
    faults: &'static [(DType, [Reason; FORMS.len()])],
    /// The two inputs' shapes: once awkward, and once in the multiples that accelerators prefer.
    shapes: [[&'static [usize]; 2]; 2],
    op: fn(&mut Engine<'_>, TensorId, TensorId) -> Result<TensorId>,
}

const IMAGES: [[&[usize]; 2]; 2] = [[&[2, 3, 4, 5], &[2, 3, 3, 2]], [&[1, 4, 8, 8], &[4, 4, 3, 3]]];
const CASES: [Case; 5] = [
    Case {
        faults: faults!("add", numbers),
        shapes: [[&[3, 5], &[1, 5]], [&[8, 16], &[8, 16]]],
        op: |engine, a, b| engine.add(None, a.into(), b.into()),
    },
    Case {
        faults: faults!("matmul", numbers),
        shapes: [[&[3, 5], &[5, 7]], [&[8, 16], &[16, 8]]],
        op: |engine, a, b| engine.matmul(None, a, b),
    },
    Case {
        faults: faults!("conv2d", floats),
        shapes: IMAGES,
        op: |engine, x, weight| {
            let options = Conv2dOptions { stride: [2, 1], padding: [1, 1], ..Default::default() };
            engine.conv2d(None, x, weight, None, &options)
        },
    },
    Case {
        faults: faults!("max_pool2d", numbers),
        shapes: IMAGES,
        op: |engine, x, _| engine.max_pool2d(None, x, [2, 2], &Pool2dOptions::default()),
    },
    Case {
        faults: faults!("average_pool2d", floats),
        shapes: IMAGES,
        op: |engine, x, _| {
            engine.average_pool2d(None, x, [3, 3], &Pool2dOptions { padding: [1, 1], ..Default::default() })
        },
    },
];

#[inline(never)]
pub fn test(engine: &mut Engine<'_>, device: u8) -> Result<usize> {
    let mut ran = 0;
    for case in &CASES {
        for (&(dtype, ref faults), shapes) in
            case.faults.iter().flat_map(|row| case.shapes.iter().map(move |s| (row, s)))
        {
            for (form, fault) in FORMS.into_iter().zip(faults) {
                engine.scope_begin()?;
                let outcome = Trial { case, dtype, shapes, form }.agrees(engine, device, &mut ran);
                engine.scope_end(&[])?;
                if !outcome? {
                    return Err(Error::new(fault, &[]));
                }
            }
        }
    }
    Ok(ran)
}

struct Trial<'a> {
    case: &'a Case,
    dtype: DType,
    shapes: &'a [&'a [usize]; 2],
    form: Form,
}

impl Trial<'_> {
    #[inline(never)]
    fn agrees(&self, engine: &mut Engine<'_>, device: u8, ran: &mut usize) -> Result<bool> {
        engine.current = HOST;
        let inputs = [self.input(engine, self.shapes[0], 0)?, self.input(engine, self.shapes[1], 1)?];
        let expected = self.compute(engine, inputs)?;
        engine.current = device;
        let fallbacks = engine.machine.devices.counters.fallbacks;
        let actual = self.compute(engine, inputs)?;
        *ran +=
            usize::from(self.form != Form::Fused && engine.machine.devices.counters.fallbacks == fallbacks);
        engine.current = HOST;
        are_close(engine, expected, actual)
    }

    /// Small whole numbers, which every type holds exactly.
    #[inline(never)]
    fn input(&self, engine: &mut Engine<'_>, shape: &[usize], seed: usize) -> Result<TensorId> {
        let bytes = engine.empty(DType::I8, &[shape.iter().product::<usize>() + 1])?;
        fill(engine, bytes, seed)?;
        let flat = engine.cast(None, bytes, self.dtype)?;
        engine.release(bytes)?;
        let view = engine.view(flat, |_| self.layout(shape))?;
        engine.release(flat)?;
        Ok(view)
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

    #[inline(never)]
    fn compute(&self, engine: &mut Engine<'_>, [a, b]: [TensorId; 2]) -> Result<TensorId> {
        if self.form != Form::Fused {
            return (self.case.op)(engine, a, b);
        }
        engine.record_begin(true)?;
        let result = (self.case.op)(engine, a, b)
            .and_then(|x| engine.add(None, x.into(), Arg::Int(1)))
            .and_then(|x| engine.relu(None, x));
        let recording = engine.record_end(result.as_ref().map_or(&[], core::slice::from_ref));
        let replayed = recording.and_then(|recording| {
            let replayed = engine.replay(recording);
            engine.release_recording(recording).and(replayed)
        });
        result.and_then(|result| replayed.map(|()| result))
    }
}

#[allow(unsafe_code)]
fn fill(engine: &mut Engine<'_>, bytes: TensorId, seed: usize) -> Result<()> {
    let (len, address) = (engine.layout(bytes)?.len(), engine.map(bytes, Access::Write)?);
    for at in 0..len {
        // SAFETY: the tensor is contiguous, mapped, and `len` bytes long.
        unsafe { address.add(at).write((((at * at + 5 * at + seed) % 11) as u8).wrapping_sub(5)) };
    }
    engine.unmap(bytes)
}

/// The tolerance leaves room for an accelerator that computes in f16.
#[inline(never)]
fn are_close(engine: &mut Engine<'_>, expected: TensorId, actual: TensorId) -> Result<bool> {
    const TOLERANCE: f32 = 0.01;
    let (expected, actual) =
        (engine.cast(None, expected, DType::F32)?, engine.cast(None, actual, DType::F32)?);
    engine.sub(Some(actual), actual.into(), expected.into())?;
    let mut close = true;
    engine.read_with(actual, &mut |bytes| {
        close &= bytes.as_chunks().0.iter().all(|&bits| f32::from_ne_bytes(bits).abs() <= TOLERANCE);
        Ok(())
    })?;
    Ok(close)
}

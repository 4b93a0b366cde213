//! Tests the layers of 8-bit levels that a backend accepts against the host, whose bits they must have.
//!
//! Every trial is a layer as TFLite makes them, with one thing changed, so that an error names that thing. The device
//! goes first, and what it refuses is not run at all.

use super::commands::{Values, are_close, fill};
use super::edges::{CONV2D, POOL};
use crate::command::Access;
use crate::engine::{Engine, TensorId};
use crate::error::Reason;
use crate::ops::{Conv2dOptions, Levels, Pool2dOptions, Quantization};
use crate::storage::HOST;
use crate::{DType, Error, Layout, Result, Status};

/// What a trial changes. Pools have those up to `Flipped`, and sums and products of two tensors those up to `RoundOnce`.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Nothing,
    Unsigned,
    Offsets,
    Strides,
    Flipped,
    InputZero,
    SecondZero,
    OutputZero,
    Clamp,
    Halves,
    RoundOnce,
    ScalePerChannel,
    OneScale,
    FloatScales,
    UnsignedInput,
}
use Change::*;

/// The changes that a kind of layer is tried with, each with its error. They are spelt out, since a message on bare
/// metal keeps no details.
macro_rules! faults {
    ($op:literal, pool $($more:tt)*) => {
        faults!($op: Nothing "plain" Unsigned "u8" Offsets "offset" Strides "strided" Flipped "flipped" $($more)*)
    };
    ($op:literal, pair $($more:tt)*) => {
        faults!($op, pool InputZero "input's zero point" SecondZero "second zero point" OutputZero "output's zero point"
            Clamp "clamp" Halves "halves" RoundOnce "round_once" $($more)*)
    };
    ($op:literal, sums) => {
        faults!($op, pair ScalePerChannel "scale per channel" OneScale "no scales" FloatScales "f32 scales" UnsignedInput "u8 by i8")
    };
    ($op:literal: $($change:ident $name:literal)*) => {
        &[$(($change, Reason::worded(Status::Device, concat!($op, " (", $name, ") differs from the host's")))),*]
    };
}

type Faults = &'static [(Change, Reason)];
static CONV2D_FAULTS: Faults = faults!("quantized_conv2d", sums);
static PADDED_FAULTS: Faults = faults!("padded quantized_conv2d", sums);
static DEPTHWISE_FAULTS: Faults = faults!("depthwise quantized_conv2d", sums);
static MATMUL_FAULTS: Faults = faults!("quantized_matmul", sums);
static ADD_FAULTS: Faults = faults!("quantized_add", pair);
static SUB_FAULTS: Faults = faults!("quantized_sub", pair);
static MUL_FAULTS: Faults = faults!("quantized_mul", pair);
static MAX_FAULTS: Faults = faults!("max_pool2d of bytes", pool);
static AVERAGE_FAULTS: Faults = faults!("average_pool2d of bytes", pool);

type Pair = fn(&mut Engine<'_>, Option<TensorId>, TensorId, TensorId, &Quantization) -> Result<TensorId>;

#[derive(Clone, Copy)]
enum Op {
    Conv2d(&'static Conv2dOptions),
    Matmul,
    Pair(Pair),
    MaxPool([u32; 2], &'static Pool2dOptions),
    AveragePool([u32; 2], &'static Pool2dOptions),
}

impl Op {
    /// A function for each, so that none has the others' frames.
    #[inline(never)]
    fn issuer(self) -> fn(&Trial, &mut Engine<'_>, &Tensors) -> Result<()> {
        fn scales(all: &Tensors) -> Option<TensorId> {
            Some(all[SCALES]).filter(|scales| scales.0 != 0)
        }
        match self {
            Self::Conv2d(_) => |trial, engine, all| {
                let Op::Conv2d(options) = trial.layer.op else { return Ok(()) };
                let (levels, dtype) = (&trial.levels(), trial.dtype(OUT));
                engine
                    .quantized_conv2d(
                        Some(all[OUT]),
                        all[0],
                        all[SECOND],
                        Some(all[BIAS]),
                        scales(all),
                        levels,
                        options,
                        dtype,
                    )
                    .map(drop)
            },
            Self::Matmul => |trial, engine, all| {
                let (levels, dtype) = (&trial.levels(), trial.dtype(OUT));
                engine
                    .quantized_matmul(
                        Some(all[OUT]),
                        all[0],
                        all[SECOND],
                        Some(all[BIAS]),
                        scales(all),
                        levels,
                        dtype,
                    )
                    .map(drop)
            },
            _ => |trial, engine, all| {
                match trial.layer.op {
                    Op::Pair(op) => op(engine, Some(all[OUT]), all[0], all[SECOND], &trial.levels()),
                    Op::MaxPool(size, options) => engine.max_pool2d(Some(all[OUT]), all[0], size, options),
                    Op::AveragePool(size, options) => {
                        engine.average_pool2d(Some(all[OUT]), all[0], size, options)
                    }
                    _ => return Ok(()),
                }
                .map(drop)
            },
        }
    }
}

struct Layer {
    op: Op,
    /// Those of the two inputs and of the result.
    shapes: [&'static [u8]; 3],
    /// The scale of the result that leaves few levels saturated, beside inputs' scales of 0.5 and 0.3.
    scale: f32,
    faults: &'static Faults,
}

macro_rules! layers {
    ($($faults:ident: $op:expr, $a:tt $b:tt -> $out:tt, $scale:literal;)*) => {
        static LAYERS: &[Layer] = &[$(Layer { op: $op, shapes: [&$a, &$b, &$out], scale: $scale, faults: &$faults }),*];
    };
}

const PADDED: Conv2dOptions = Conv2dOptions { padding: [1, 1], ..CONV2D };
const PADDED_POOL: Pool2dOptions = Pool2dOptions { stride: [2, 1], padding: [1, 1], ..POOL };
const ADD: Op = Op::Pair(|engine, out, a, b, levels| engine.quantized_add(out, a, b, levels));
const SUB: Op = Op::Pair(|engine, out, a, b, levels| engine.quantized_sub(out, a, b, levels));
const MUL: Op = Op::Pair(|engine, out, a, b, levels| engine.quantized_mul(out, a, b, levels));

// Once awkward, and once in the multiples that accelerators prefer.
layers! {
    CONV2D_FAULTS: Op::Conv2d(&Conv2dOptions { stride: [2, 1], dilation: [1, 2], ..CONV2D }), [2, 5, 5, 6] [7, 5, 3, 2] -> [2, 7, 2, 4], 150.0;
    CONV2D_FAULTS: Op::Conv2d(&CONV2D), [1, 16, 4, 4] [8, 16, 1, 1] -> [1, 8, 4, 4], 150.0;
    PADDED_FAULTS: Op::Conv2d(&PADDED), [1, 8, 4, 4] [8, 8, 3, 3] -> [1, 8, 4, 4], 150.0;
    PADDED_FAULTS: Op::Conv2d(&Conv2dOptions { stride: [2, 2], extra_padding: [1, 1], ..CONV2D }), [1, 3, 8, 10] [5, 3, 3, 3] -> [1, 5, 4, 5], 150.0;
    DEPTHWISE_FAULTS: Op::Conv2d(&Conv2dOptions { groups: 8, ..PADDED }), [1, 8, 4, 4] [8, 1, 3, 3] -> [1, 8, 4, 4], 80.0;
    DEPTHWISE_FAULTS: Op::Conv2d(&Conv2dOptions { groups: 3, stride: [1, 2], ..PADDED }), [1, 3, 5, 7] [6, 1, 3, 3] -> [1, 6, 5, 4], 80.0;
    MATMUL_FAULTS: Op::Matmul, [13, 19] [19, 7] -> [13, 7], 150.0;
    MATMUL_FAULTS: Op::Matmul, [16, 16] [16, 8] -> [16, 8], 150.0;
    MATMUL_FAULTS: Op::Matmul, [1, 32] [32, 8] -> [1, 8], 150.0;
    ADD_FAULTS: ADD, [1, 8, 4, 4] [1, 8, 4, 4] -> [1, 8, 4, 4], 0.9;
    ADD_FAULTS: ADD, [1, 7, 3, 5] [1, 7, 1, 1] -> [1, 7, 3, 5], 0.9;
    SUB_FAULTS: SUB, [1, 8, 4, 4] [1, 8, 4, 4] -> [1, 8, 4, 4], 0.9;
    SUB_FAULTS: SUB, [1, 7, 1, 1] [1, 7, 3, 5] -> [1, 7, 3, 5], 0.9;
    MUL_FAULTS: MUL, [1, 8, 4, 4] [1, 8, 4, 4] -> [1, 8, 4, 4], 19.0;
    MUL_FAULTS: MUL, [1, 7, 3, 5] [1, 7, 1, 1] -> [1, 7, 3, 5], 19.0;
    MAX_FAULTS: Op::MaxPool([2, 2], &POOL), [1, 8, 4, 8] [] -> [1, 8, 2, 4], 1.0;
    MAX_FAULTS: Op::MaxPool([3, 2], &PADDED_POOL), [1, 5, 5, 6] [] -> [1, 5, 3, 7], 1.0;
    AVERAGE_FAULTS: Op::AveragePool([2, 2], &POOL), [1, 8, 4, 8] [] -> [1, 8, 2, 4], 1.0;
    AVERAGE_FAULTS: Op::AveragePool([3, 2], &PADDED_POOL), [1, 5, 5, 6] [] -> [1, 5, 3, 7], 1.0;
    AVERAGE_FAULTS: Op::AveragePool([3, 2], &Pool2dOptions { count_padding: true, ..PADDED_POOL }), [1, 5, 5, 6] [] -> [1, 5, 3, 7], 1.0;
    AVERAGE_FAULTS: Op::AveragePool([5, 6], &POOL), [1, 16, 5, 6] [] -> [1, 16, 1, 1], 1.0;
}

/// These functions stay apart, so that only the frames that an op needs lie beneath it.
#[inline(never)]
pub fn test(engine: &mut Engine<'_>, device: u8) -> Result<()> {
    for trial in (0..).map_while(Trial::numbered) {
        engine.scope_begin()?;
        let outcome = trial.run(engine, device);
        engine.scope_end(&[]).and(outcome)?;
    }
    Ok(())
}

struct Trial {
    layer: &'static Layer,
    fault: &'static (Change, Reason),
    /// Whether its tensors lie as a compiled model's do, and not in row-major order.
    channels_last: bool,
}

/// A trial's tensors, and their places among them. One that it lacks is 0.
type Tensors = [TensorId; 5];
const SECOND: usize = 1;
const OUT: usize = 2;
const BIAS: usize = 3;
const SCALES: usize = 4;

impl Trial {
    #[inline(never)]
    fn numbered(number: usize) -> Option<Self> {
        let mut rows = LAYERS.iter().flat_map(|layer| layer.faults.iter().map(move |fault| (layer, fault)));
        rows.nth(number / 2).map(|(layer, fault)| Self { layer, fault, channels_last: number % 2 == 1 })
    }

    fn changes(&self, change: Change) -> bool {
        self.fault.0 == change
    }

    /// Whether it has small sums that are divided by 4, so that many lie halfway between two levels.
    fn has_halves(&self) -> bool {
        matches!(self.fault.0, Halves | RoundOnce | FloatScales)
    }

    #[inline(always)]
    fn run(&self, engine: &mut Engine<'_>, device: u8) -> Result<()> {
        let (mut tensors, mut results) = ([TensorId(0); 5], [TensorId(0); 2]);
        self.make_inputs(engine, &mut tensors)?;
        // All of a result's memory is compared, so the gaps between its elements must keep their values.
        for (result, device) in results.iter_mut().zip([device, HOST]) {
            self.make(engine, OUT, &mut tensors[OUT], result)?;
            engine.current = device;
            let outcome = (self.layer.op.issuer())(self, engine, &tensors);
            engine.current = HOST;
            match outcome {
                Err(error) if device != HOST && error.status() == Status::Unsupported => return Ok(()),
                outcome => outcome?,
            }
        }
        if are_close(engine, &results)? { Ok(()) } else { Err(Error::new(&self.fault.1, &[])) }
    }

    #[inline(never)]
    fn levels(&self) -> Quantization {
        let levels = |place: usize, scale: f32, change: Change, zero_point: i32| Levels {
            scale: if !self.has_halves() {
                scale
            } else if place == OUT {
                4.0
            } else {
                1.0
            },
            zero_point: i32::from(self.dtype(place) == DType::U8) * 128
                + i32::from(self.changes(change)) * zero_point,
        };
        Quantization {
            input: levels(0, 0.5, InputZero, -37),
            second: levels(SECOND, 0.3, SecondZero, 21),
            output: levels(OUT, self.layer.scale, OutputZero, -19),
            clamp: if self.changes(Clamp) { [-9, 14] } else { [0, 0] },
            round_once: self.changes(RoundOnce),
        }
    }

    fn dtype(&self, place: usize) -> DType {
        match place {
            SCALES if self.changes(FloatScales) => DType::F32,
            BIAS | SCALES => DType::I32,
            _ if self.changes(Unsigned) || self.changes(UnsignedInput) && place != SECOND => DType::U8,
            _ => DType::I8,
        }
    }

    #[inline(never)]
    fn make_inputs(&self, engine: &mut Engine<'_>, tensors: &mut Tensors) -> Result<()> {
        let places: &[usize] = match self.layer.op {
            Op::Conv2d(_) | Op::Matmul if self.changes(OneScale) => &[0, SECOND, BIAS],
            Op::Conv2d(_) | Op::Matmul => &[0, SECOND, BIAS, SCALES],
            Op::Pair(_) => &[0, SECOND],
            _ => &[0],
        };
        for &place in places {
            let mut flat = TensorId(0);
            self.make(engine, place, &mut tensors[place], &mut flat)?;
            engine.release(flat)?;
        }
        Ok(())
    }

    /// Makes a tensor with values, as a view of flat memory.
    #[inline(never)]
    #[allow(unsafe_code)]
    fn make(
        &self,
        engine: &mut Engine<'_>,
        place: usize,
        tensor: &mut TensorId,
        flat: &mut TensorId,
    ) -> Result<()> {
        let layout = self.layout(place)?;
        let len = layout.span().end / layout.dtype.size_bytes();
        *flat = engine.empty(layout.dtype, &[len])?;
        if place < BIAS {
            fill(engine, *flat, if self.has_halves() { Values::Small } else { Values::Bytes }, place)?;
        } else {
            let (words, step) =
                (engine.map(*flat, Access::Write)?.cast::<i32>(), 1 + usize::from(self.changes(Strides)));
            for at in 0..len {
                // SAFETY: the tensor is contiguous, mapped, and `len` words long.
                unsafe {
                    words.add(at).write(self.word(place, at.wrapping_sub(layout.offset_bytes / 4) / step))
                };
            }
            engine.unmap(*flat)?;
        }
        *tensor = engine.view(*flat, |_| Ok(layout))?;
        Ok(())
    }

    /// An element of the bias or of the scales.
    fn word(&self, place: usize, at: usize) -> i32 {
        let at = (at % 16) as i32;
        let varies = if self.changes(ScalePerChannel) { at / 2 } else { 0 };
        match (place, self.has_halves()) {
            (BIAS, halves) => (at - 3) * if halves { 1 } else { 4001 },
            _ if self.changes(FloatScales) => 0.25f32.to_bits() as i32,
            (_, true) => [1 << 30, -1][at as usize % 2],
            (_, false) => [0x4189_374c + varies * 0x0700_0001, -9 - varies % 2][at as usize % 2],
        }
    }

    #[inline(never)]
    fn layout(&self, place: usize) -> Result<Layout> {
        let channels = self.layer.shapes[OUT][1];
        let shape: &[u8] = match place {
            SCALES if !self.changes(FloatScales) => &[channels, 2],
            BIAS | SCALES => &[channels],
            _ => self.layer.shapes[place],
        };
        // The axes in memory, the innermost first.
        let order: &[usize] = match (self.layer.op, shape.len()) {
            (Op::Conv2d(options), 4) if self.channels_last && place == SECOND && options.groups > 1 => {
                &[0, 3, 2, 1]
            }
            (_, 4) if self.channels_last => &[1, 3, 2, 0],
            (_, 2) if self.channels_last && place == SECOND => &[0, 1],
            (_, rank) => &[3, 2, 1, 0][4 - rank..],
        };
        let (mut strides, mut stride) = ([0; 4], 1 + isize::from(self.changes(Strides)));
        for &axis in order {
            (strides[axis], stride) = (stride, stride * isize::from(shape[axis]));
        }
        let dtype = self.dtype(place);
        let mut layout =
            Layout::scalar(dtype, usize::from(self.changes(Offsets)) * (1 + place) * dtype.size_bytes());
        shape.iter().zip(strides).for_each(|(&size, stride)| layout.push(size.into(), stride));
        if self.changes(Flipped) && place < OUT { layout.flip(-1) } else { Ok(layout) }
    }
}

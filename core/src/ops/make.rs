//! Ops that make values from nothing: fills, ranges and random numbers.

use super::types::{self, FLOATS, NUMBERS, lane_type};
use super::{Destination, Draft, float, position, word};
use crate::command::{Command, OpKind, Operand};
use crate::elementwise;
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Layout, MAX_RANK, Result, ensure, host};

impl Engine<'_> {
    /// Sets every element of `dst` to the scalar `value`. A block type must be contiguous, and takes only 0.
    /// Types: bools, integers, floats and 64-bit types.
    pub fn fill(&mut self, dst: TensorId, value: Arg) -> Result<TensorId> {
        let layout = self.layout(dst)?;
        let (dtype, shape) = (layout.dtype, layout.owned_shape());
        self.filled(crate::short_text!("fill"), Some(dst), dtype, &shape, value)
    }

    /// A new tensor, filled with the scalar `value`. Types: bools, integers, floats and 64-bit types.
    pub fn full(&mut self, dtype: DType, shape: &[usize], value: Arg) -> Result<TensorId> {
        self.filled(crate::short_text!("full"), None, dtype, shape, value)
    }

    /// A new tensor of zeros. Types: any.
    pub fn zeros(&mut self, dtype: DType, shape: &[usize]) -> Result<TensorId> {
        self.filled("zeros", None, dtype, shape, Arg::Int(0))
    }

    fn filled(
        &mut self,
        name: &'static str,
        dst: Destination,
        dtype: DType,
        shape: &[usize],
        value: Arg,
    ) -> Result<TensorId> {
        let bits = match (dtype, value) {
            (DType::F64, Arg::Float(value)) => f64::from(value).to_bits(),
            (DType::F64, Arg::Int(value)) => (value as f64).to_bits(),
            (DType::I64 | DType::U64, _) => types::integer(value, dtype)? as u64,
            _ => types::constant(value, if dtype.is_block() { DType::F32 } else { dtype })?.into(),
        };
        // A 64-bit element is filled as two words: along one more axis, or else by a second command.
        let wide = dtype.lane().is_none() && !dtype.is_block();
        let twice = wide && shape.iter().filter(|&&size| size != 1).count() == MAX_RANK;
        self.op_in_parts(name, dst, 1 + usize::from(twice), &mut |engine, draft, part| {
            let (mut out, mut words) = (engine.destination(draft, dtype, shape)?, [bits as u32; 2]);
            if dtype.is_block() {
                let plain = bits == 0 && out.layout.is_contiguous();
                ensure!(plain, Argument, "only a contiguous {} tensor can be filled, and only with 0", dtype);
                let halves = out.layout.size_bytes() / 2;
                out.layout = Layout::scalar(DType::U16, out.layout.offset_bytes);
                out.layout.push(halves, 1);
            } else if wide {
                (out.layout, words) = (first_words(&out.layout), bytemuck::cast(bits));
                if twice {
                    out.layout.offset_bytes += 4 * part;
                    words = [words[part % 2]; 2];
                } else {
                    out.layout.push(2, 1);
                }
            }
            write_fill(draft, &out, words)
        })
    }

    /// `[count]` values, `start + i * step`.
    ///
    /// `start` and `step` are scalars, or tensors of `dtype` with one element, which a replay reads anew. A
    /// range of scalars that leaves an integer type is refused. Types: integers and floats.
    pub fn arange(
        &mut self,
        dst: Destination,
        dtype: DType,
        count: usize,
        start: Arg,
        step: Arg,
    ) -> Result<TensorId> {
        self.op("arange", dst, &mut |engine, draft| {
            let lane = lane_type(NUMBERS.check(dtype)?);
            ensure!(count <= i32::MAX as usize, Limit, "{} values are more than 2^31 - 1", count);
            if let (Arg::Int(start), Arg::Int(step), false) = (start, step, dtype.is_float()) {
                let reach = step.saturating_mul(count.saturating_sub(1) as i64);
                types::check_fits(start.saturating_add(reach), dtype)?;
            }
            let shape = &[count];
            let command = engine.begin_map(draft, dtype, shape)?;
            let index = position(command, Layout::contiguous(DType::U8, shape)?)?;
            let index = command.epilogue.push(lane, Step::Cast(index))?;
            // Scalars keep the lane's precision, and an unsigned range may step down.
            let exact = |arg| if matches!(arg, Arg::Tensor(_)) || !dtype.is_float() { dtype } else { lane };
            let step = match step {
                Arg::Int(step) if !dtype.is_float() => {
                    command.epilogue.push(lane, Step::Constant(step as u32))?
                }
                _ => engine.load(command, step, exact(step), shape)?,
            };
            let distance = command.epilogue.apply(lane, &elementwise::MUL, &[index, step])?;
            let start = engine.load(command, start, exact(start), shape)?;
            command.epilogue.apply(dtype, &elementwise::ADD, &[distance, start]).map(drop)
        })
    }

    /// Random numbers, uniform from `low` up to but without `high`.
    ///
    /// Element `i`, in row-major order, is number `offset + i` (modulo 2^32) of the seed's Philox stream,
    /// which is the same on every device. To continue a stream, add the count of elements to `offset`. `seed`
    /// is an integer scalar, or a u32 tensor with one element, which a replay reads anew. Types: floats.
    #[allow(clippy::too_many_arguments, reason = "they are those of the C function")]
    pub fn uniform(
        &mut self,
        dst: Destination,
        dtype: DType,
        shape: &[usize],
        low: f32,
        high: f32,
        seed: Arg,
        offset: u32,
    ) -> Result<TensorId> {
        self.op("uniform", dst, &mut |engine, draft| {
            let (low, high) = (types::rounded(low, FLOATS.check(dtype)?), types::rounded(high, dtype));
            let bounded = low < high && (high - low).is_finite();
            ensure!(bounded, Argument, "low and high must be finite in {}, and low the lesser", dtype);
            let command = engine.begin_map(draft, dtype, shape)?;
            let counter = engine.load_counter(command, shape, seed, offset)?;
            let bits = command.epilogue.apply(DType::U32, &elementwise::PHILOX, &counter)?;
            let mut value = command.epilogue.push(DType::F32, Step::Cast(bits))?;
            let unit = (high - low) / 4_294_967_296.0;
            for (op, constant) in [(&elementwise::MUL, unit), (&elementwise::ADD, low)] {
                let constant = float(command, constant)?;
                value = command.epilogue.apply(DType::F32, op, &[value, constant])?;
            }
            let top = float(command, next_below(high, dtype))?;
            command.epilogue.apply(dtype, &elementwise::MINIMUM, &[value, top]).map(drop)
        })
    }

    /// Random numbers from a normal distribution.
    ///
    /// `seed` and `offset` are as in [`uniform`](Self::uniform). Devices agree to within their `log` and
    /// `cos`. Types: floats.
    #[allow(clippy::too_many_arguments, reason = "they are those of the C function")]
    pub fn normal(
        &mut self,
        dst: Destination,
        dtype: DType,
        shape: &[usize],
        mean: f32,
        deviation: f32,
        seed: Arg,
        offset: u32,
    ) -> Result<TensorId> {
        self.op("normal", dst, &mut |engine, draft| {
            let valid = mean.is_finite() && deviation.is_finite() && deviation >= 0.0;
            ensure!(valid, Argument, "the mean and deviation must be finite, and the deviation not negative");
            let command = engine.begin_map(draft, FLOATS.check(dtype)?, shape)?;
            let [index, upper, key] = engine.load_counter(command, shape, seed, offset)?;
            let first = command.epilogue.apply(DType::U32, &elementwise::PHILOX, &[index, upper, key])?;
            let second = command.epilogue.apply(DType::U32, &elementwise::PHILOX, &[index, first, key])?;
            let radius = command.epilogue.push(DType::F32, Step::Cast(first))?;
            let angle = command.epilogue.push(DType::F32, Step::Cast(second))?;
            let (mean, deviation) = (float(command, mean)?, float(command, deviation)?);
            let value =
                command.epilogue.apply(DType::F32, &elementwise::BOX_MULLER, &[radius, angle, deviation])?;
            command.epilogue.apply(dtype, &elementwise::ADD, &[value, mean]).map(drop)
        })
    }

    /// Philox's arguments: the element's number, and the upper and lower halves of the seed.
    fn load_counter(
        &self,
        command: &mut Command,
        shape: &[usize],
        seed: Arg,
        offset: u32,
    ) -> Result<[u8; 3]> {
        let mut numbers = Layout::contiguous(DType::U8, shape)?;
        numbers.offset_bytes = offset as usize;
        let (upper, key) = match seed {
            Arg::Int(seed) => ((seed >> 32) as u32, Arg::Int((seed as u32).into())),
            _ => (0, seed),
        };
        Ok([position(command, numbers)?, word(command, upper)?, self.load(command, key, DType::U32, shape)?])
    }
}

/// Drafts a fill with a lane's bits. If the two words differ, they alternate along the last axis.
fn write_fill(draft: &mut Draft, out: &Operand, [even, odd]: [u32; 2]) -> Result<()> {
    let command = draft.begin(OpKind::Map, &host::MAP, out)?;
    let first = command.epilogue.push(out.layout.dtype, Step::Constant(even))?;
    if even != odd {
        let pair = Layout::contiguous(DType::U8, &[2])?.broadcast_to(out.layout.shape())?;
        let (index, second) = (position(command, pair)?, word(command, odd)?);
        let is_odd = command.epilogue.push(DType::Bool, Step::Cast(index))?;
        command.epilogue.apply(DType::U32, &elementwise::WHERE, &[is_odd, second, first])?;
    }
    Ok(())
}

/// The first 32-bit word of each element of a 64-bit layout, without axes of size 1.
fn first_words(layout: &Layout) -> Layout {
    let mut words = Layout::scalar(DType::U32, layout.offset_bytes);
    for (size, stride) in layout.axes().filter(|&(size, _)| size != 1) {
        words.push(size, stride.wrapping_mul(2));
    }
    words
}

/// The greatest value of a float type below `value`, which is finite and exact in it.
fn next_below(value: f32, dtype: DType) -> f32 {
    let down = |bits: u16| if value > 0.0 { bits.wrapping_sub(1) } else { (bits | 0x8000).wrapping_add(1) };
    match dtype {
        DType::F16 => half::f16::from_bits(down(half::f16::from_f32(value).to_bits())).to_f32(),
        DType::BF16 => half::bf16::from_bits(down(half::bf16::from_f32(value).to_bits())).to_f32(),
        _ => value.next_down(),
    }
}

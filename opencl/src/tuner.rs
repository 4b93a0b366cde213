//! The tuner: runs a command's variants on random data, and remembers the fastest that is right.

#![allow(unsafe_code)] // Transfers between its own vectors and buffers.

use crate::buffers::Origin;
use crate::cache::Key;
use crate::lower::{self, Memory};
use crate::programs::Purpose;
use crate::routine::Routine;
use crate::state::State;
use libtensor_core::backend::{Bindings, Buffer};
use libtensor_core::command::{Command, Skeleton};
use libtensor_core::{DType, Result, Status};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

/// A timing is of enough runs to take this long, and the best of `ROUNDS` counts.
const ROUND: Duration = Duration::from_millis(2);
const ROUNDS: usize = 4;
/// A variant must take less than this share of the best time so far, or the gain may be noise.
const MARGIN: f64 = 0.98;

/// What is known about one command's variants.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    pub winner: u32,
    /// How many have been tried, so that tuning goes on where a budget ended it.
    tried: u32,
}

/// Bytes that are ordinary values of a type, whatever the layout: floats of either sign below 2.
fn random_bytes(dtype: DType, size_bytes: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = vec![0; size_bytes];
    for element in bytes.chunks_exact_mut(dtype.align_bytes()) {
        let value = random.f32() * 2.0 - 1.0;
        let bits: u64 = match dtype {
            DType::F64 => f64::from(value).to_bits(),
            DType::F32 => value.to_bits().into(),
            DType::BF16 => half::bf16::from_f32(value).to_bits().into(),
            // Any two bytes of a block may be its scale.
            DType::F16 | DType::Q8_0 | DType::Q4_0 => half::f16::from_f32(value).to_bits().into(),
            DType::Bool => random.u64(..2),
            _ => random.u64(..8),
        };
        element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
    }
    bytes
}

/// Whether two results differ by no more than summing in another order explains.
fn agree(dtype: DType, expected: &[u8], actual: &[u8]) -> bool {
    let (decode, tolerance): (fn(&[u8]) -> f32, f32) = match dtype {
        DType::F32 => (bytemuck::pod_read_unaligned, 1e-4),
        DType::F16 => (|bytes| half::f16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(), 2e-3),
        DType::BF16 => (|bytes| half::bf16::from_bits(bytemuck::pod_read_unaligned(bytes)).into(), 1.6e-2),
        _ => return expected == actual,
    };
    let (expected, actual) =
        (expected.chunks_exact(dtype.size_bytes()), actual.chunks_exact(dtype.size_bytes()));
    let scale = expected.clone().map(decode).filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    (expected.map(decode).zip(actual.map(decode)))
        .all(|(a, b)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale)
}

/// One command's operands on the device, and what its default variant makes of them.
struct Bench<'a> {
    command: &'a Command,
    operands: Vec<Buffer>,
    /// The destination's storage before a run.
    blank: Vec<u8>,
    expected: Option<Vec<u8>>,
}

impl State {
    fn verdict_key(&self, tuning_key: u64, variants: u32) -> Key {
        self.programs.cache.key(b"tuning", bytemuck::bytes_of(&[tuning_key, variants.into()]))
    }

    /// What tuning has found for a command, in this process or an earlier one.
    pub(crate) fn verdict(&mut self, command: &Command) -> Verdict {
        let variants = lower::variants(command, &self.properties);
        if variants == 1 {
            return Verdict::default();
        }
        let tuning_key = lower::tuning_key(command);
        let stored = || {
            let bytes = self.programs.cache.load(self.verdict_key(tuning_key, variants))?;
            let [winner, tried] = bytemuck::try_pod_read_unaligned(&bytes).ok()?;
            (winner < variants).then_some(Verdict { winner, tried })
        };
        self.verdicts.get(&tuning_key).copied().or_else(stored).unwrap_or_default()
    }

    pub(crate) fn tune(&mut self, command: &Command, budget: Duration) -> Result<()> {
        self.timeline.check()?;
        let tunable =
            !matches!(command.skeleton, Skeleton::Custom(_)) && lower::supports(command, &self.properties);
        let variants = if tunable { lower::variants(command, &self.properties) } else { 1 };
        if variants == 1 || budget.is_zero() || self.verdict(command).tried >= variants {
            return Ok(());
        }
        let timing = self.timing.take();
        let mut bench = Bench { command, operands: Vec::new(), blank: Vec::new(), expected: None };
        let verdict = self.compete(&mut bench, variants, budget);
        self.timing = timing;
        bench.operands.into_iter().for_each(|buffer| self.free(buffer));
        let kept = verdict.and_then(|verdict| {
            let tuning_key = lower::tuning_key(command);
            self.verdicts.insert(tuning_key, verdict);
            let key = self.verdict_key(tuning_key, variants);
            self.programs.cache.store(key, bytemuck::bytes_of(&[verdict.winner, verdict.tried]));
            self.prepare(&mut Routine::default(), command, Purpose::Recorded, verdict.winner)
        });
        self.programs.drop_trials();
        kept
    }

    fn compete(&mut self, bench: &mut Bench<'_>, variants: u32, budget: Duration) -> Result<Verdict> {
        let (start, known) = (Instant::now(), self.verdict(bench.command));
        self.fill_operands(bench)?;
        let mut best = (0, self.trial(bench, 0, f64::INFINITY)?);
        let mut tried = known.tried.max(1);
        for variant in Some(known.winner).filter(|&winner| winner > 0).into_iter().chain(tried..variants) {
            if variant >= tried && start.elapsed() >= budget {
                break;
            }
            match self.trial(bench, variant, best.1) {
                Ok(seconds) if seconds < best.1 * MARGIN => best = (variant, seconds),
                Err(error) if error.status() == Status::Lost => return Err(error),
                // One that does not build or fit simply loses.
                _ => {}
            }
            tried = tried.max(variant + 1);
        }
        Ok(Verdict { winner: best.0, tried })
    }

    fn fill_operands(&mut self, bench: &mut Bench<'_>) -> Result<()> {
        let mut routine = Routine::default();
        self.prepare(&mut routine, bench.command, Purpose::Trial, 0)?;
        for (index, operand) in (0..).zip(&bench.command.operands) {
            let used = routine.uses(Memory::Operand(index)) && !operand.layout.is_empty();
            let size_bytes = if used { operand.layout.span().end } else { 0 };
            let buffer = self.allocate_unless_empty(size_bytes)?;
            bench.operands.push(buffer);
            let bytes = random_bytes(operand.layout.dtype, size_bytes, index.into());
            self.write_now(buffer, &bytes)?;
            if index == 0 {
                bench.blank = bytes;
            }
        }
        Ok(())
    }

    /// The seconds that one run of a variant takes; infinite if its result is wrong.
    fn trial(&mut self, bench: &mut Bench<'_>, variant: u32, best_seconds: f64) -> Result<f64> {
        let mut routine = Routine::default();
        self.prepare(&mut routine, bench.command, Purpose::Trial, variant)?;
        let scratch = self.allocate_unless_empty(routine.needs.scratch_bytes)?;
        let seconds = self.allocate_unless_empty(routine.needs.packed_bytes).and_then(|packed| {
            let bindings = Bindings { operands: &bench.operands.clone(), scratch, packed };
            let seconds = self.is_right(bench, &routine, &bindings).and_then(|right| match right {
                true => self.measure(bench.command, &routine, &bindings, best_seconds),
                false => Ok(f64::INFINITY),
            });
            self.free(packed);
            seconds
        });
        self.free(scratch);
        seconds
    }

    fn is_right(
        &mut self,
        bench: &mut Bench<'_>,
        routine: &Routine,
        bindings: &Bindings<'_>,
    ) -> Result<bool> {
        let (command, destination) = (bench.command, bindings.operands[0]);
        self.write_now(destination, &bench.blank)?;
        self.launch(routine, command, bindings, true)?;
        self.launch(routine, command, bindings, false)?;
        let mut actual = vec![0; bench.blank.len()];
        // SAFETY: the vector is untouched until the queue is finished, or the device lost and so done with it.
        unsafe { self.download(destination, 0, NonNull::from(&mut actual[..])) }?;
        self.timeline.finish()?;
        Ok(agree(
            command.operands[0].layout.dtype,
            bench.expected.get_or_insert_with(|| actual.clone()),
            &actual,
        ))
    }

    fn measure(
        &mut self,
        command: &Command,
        routine: &Routine,
        bindings: &Bindings<'_>,
        best_seconds: f64,
    ) -> Result<f64> {
        let (mut runs, mut least) = (1, f64::INFINITY);
        for round in 0..=ROUNDS {
            let start = Instant::now();
            (0..runs).try_for_each(|_| self.launch(routine, command, bindings, false))?;
            self.timeline.finish()?;
            let seconds = start.elapsed().as_secs_f64() / f64::from(runs);
            least = least.min(seconds);
            runs = (ROUND.as_secs_f64() / seconds).clamp(1.0, 200.0) as u32;
            if round > 0 && least > 2.0 * best_seconds {
                break;
            }
        }
        Ok(least)
    }

    fn allocate_unless_empty(&mut self, size_bytes: usize) -> Result<Buffer> {
        if size_bytes == 0 { Ok(Buffer::NONE) } else { self.allocate(Origin::Device, size_bytes) }
    }

    fn write_now(&mut self, buffer: Buffer, bytes: &[u8]) -> Result<()> {
        // SAFETY: the bytes are borrowed until the queue is finished, or the device lost and so done with them.
        unsafe { self.upload(NonNull::from(bytes), buffer, 0) }?;
        self.timeline.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_agrees_but_one_wrong_element_does_not() {
        let expected = [100.0f32, -3.0, f32::NAN, f32::INFINITY];
        let agrees =
            |actual: [f32; 4]| agree(DType::F32, bytemuck::bytes_of(&expected), bytemuck::bytes_of(&actual));
        assert!(agrees([100.001, -3.001, f32::NAN, f32::INFINITY]));
        assert!(!agrees([100.0, -3.1, f32::NAN, f32::INFINITY]));
        assert!(!agrees([100.0, f32::NAN, f32::NAN, f32::INFINITY]));
        assert!(!agree(DType::I32, &[1, 0, 0, 0], &[2, 0, 0, 0]));
    }
}

//! The tuner: runs a command's variants on random data, and remembers the fastest that is right.
//! They are all built for the command's exact shapes, so even one that has no rival gains by it.

#![allow(unsafe_code)] // Transfers between its own vectors and buffers.

use crate::buffers::Origin;
use crate::cache::Key;
use crate::launch_list::LaunchList;
use crate::lower::{self, Memory, Occasion, Variant};
use crate::programs::Purpose;
use crate::state::{State, Verdict};
use libtensor_core::backend::{Bindings, Buffer};
use libtensor_core::command::{Command, OpKind};
use libtensor_core::{DType, Result, Status, error};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

/// A timing is of enough runs to take this long.
const ROUND: Duration = Duration::from_millis(2);
/// A variant and the best so far are timed in turns, this many times, since a device's speed drifts.
const ROUNDS: usize = 7;
/// In all rounds but one, a variant must take less than this share of the time, or the gain may be noise.
const MARGIN: f64 = 0.98;

/// Operands can be as large as the device's memory, which the host's need not be.
fn zeros(size_bytes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let refused = |_| error!(Memory, "tuning needs {} bytes more of the host's memory", size_bytes);
    bytes.try_reserve_exact(size_bytes).map_err(refused)?;
    bytes.resize(size_bytes, 0);
    Ok(bytes)
}

/// Bytes that are ordinary values of a type, whatever the layout: floats of either sign below 2.
fn random_bytes(dtype: DType, size_bytes: usize, seed: u64) -> Result<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = zeros(size_bytes)?;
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
    Ok(bytes)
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
    variants: &'a [Variant],
    operands: Vec<Buffer>,
    /// The destination's storage before a run.
    blank: Vec<u8>,
    expected: Vec<u8>,
}

/// One variant, ready to run on a bench.
#[derive(Default)]
struct Entrant {
    /// Its place among the variants.
    number: u32,
    list: LaunchList,
    scratch: Buffer,
    packed: Buffer,
}

impl Entrant {
    fn bindings<'a>(&self, operands: &'a [Buffer]) -> Bindings<'a> {
        Bindings { operands, scratch: self.scratch, packed: self.packed }
    }
}

/// Whether a challenger wins, given each round's ratio of its time to the holder's.
fn wins(mut round: impl FnMut() -> Result<f64>) -> Result<bool> {
    let mut lost = 0;
    for _ in 0..ROUNDS {
        lost += usize::from(round()? >= MARGIN);
        if lost > 1 {
            return Ok(false);
        }
    }
    Ok(true)
}

impl State {
    fn verdict_key(&self, tuning_key: u64, variants: &[Variant]) -> Key {
        self.programs.cache.key(b"tuning", bytemuck::bytes_of(&[tuning_key, variants.len() as u64]))
    }

    /// The fastest variant of a recorded command, if it has been tuned.
    pub(crate) fn winner(&mut self, command: &Command) -> Option<Variant> {
        let variants = lower::variants(command, &self.properties, Occasion::Tuning);
        let verdict = self.verdict(command, &variants);
        variants.get(verdict.winner as usize).copied().filter(|_| verdict.tried > 0)
    }

    /// What tuning has found for a command, in this process or an earlier one.
    fn verdict(&mut self, command: &Command, variants: &[Variant]) -> Verdict {
        let tuning_key = lower::tuning_key(command);
        let stored = || {
            let bytes = self.programs.cache.load(self.verdict_key(tuning_key, variants))?;
            let [winner, tried] = bytemuck::try_pod_read_unaligned(&bytes).ok()?;
            (winner < variants.len() as u32).then_some(Verdict { winner, tried })
        };
        self.verdicts.get(&tuning_key).copied().or_else(stored).unwrap_or_default()
    }

    pub(crate) fn tune(&mut self, command: &Command, budget: Duration) -> Result<()> {
        self.timeline.check()?;
        if budget.is_zero()
            || matches!(command.kind, OpKind::Custom(_))
            || !lower::supports(command, &self.properties)
        {
            return Ok(());
        }
        let variants = &lower::variants(command, &self.properties, Occasion::Tuning);
        if self.verdict(command, variants).tried as usize >= variants.len() {
            return Ok(());
        }
        let verdict = match variants.len() {
            1 => Ok(Verdict { winner: 0, tried: 1 }),
            _ => self.hold_contest(command, variants, budget),
        };
        let kept = verdict.and_then(|verdict| {
            let tuning_key = lower::tuning_key(command);
            self.verdicts.insert(tuning_key, verdict);
            let key = self.verdict_key(tuning_key, variants);
            self.programs.cache.store(key, bytemuck::bytes_of(&[verdict.winner, verdict.tried]));
            let winner = variants[verdict.winner as usize];
            self.prepare_or_default(&mut LaunchList::default(), command, Purpose::Tuned, winner)
        });
        self.programs.drop_trials();
        kept
    }

    fn hold_contest(&mut self, command: &Command, variants: &[Variant], budget: Duration) -> Result<Verdict> {
        let timing = self.timing.take();
        let mut bench =
            Bench { command, variants, operands: Vec::new(), blank: Vec::new(), expected: Vec::new() };
        let mut best = Entrant::default();
        let verdict = self.compete(&mut bench, &mut best, budget);
        self.dismiss(best);
        self.timing = timing;
        bench.operands.into_iter().for_each(|buffer| self.free(buffer));
        verdict
    }

    fn compete(&mut self, bench: &mut Bench<'_>, best: &mut Entrant, budget: Duration) -> Result<Verdict> {
        let (start, known) = (Instant::now(), self.verdict(bench.command, bench.variants));
        self.fill_operands(bench)?;
        bench.expected = self.enter(bench, best)?;
        let mut tried = known.tried.max(1);
        let untried = tried..bench.variants.len() as u32;
        for number in Some(known.winner).filter(|&winner| winner > 0).into_iter().chain(untried) {
            if number >= tried && start.elapsed() >= budget {
                break;
            }
            let mut other = Entrant { number, ..Entrant::default() };
            let outcome = self.challenge(bench, &mut other, best);
            if matches!(outcome, Ok(true)) {
                std::mem::swap(best, &mut other);
            }
            self.dismiss(other);
            // One that does not build or fit simply loses.
            if let Some(error) = outcome.err().filter(|error| error.status() == Status::Lost) {
                return Err(error);
            }
            tried = tried.max(number + 1);
        }
        Ok(Verdict { winner: best.number, tried })
    }

    fn fill_operands(&mut self, bench: &mut Bench<'_>) -> Result<()> {
        let mut list = LaunchList::default();
        self.prepare_default(&mut list, bench.command, Purpose::Trial)?;
        for (index, operand) in (0..).zip(&bench.command.operands) {
            let used = list.uses(Memory::Operand(index)) && !operand.layout.is_empty();
            let size_bytes = if used { operand.layout.span().end } else { 0 };
            let buffer = self.allocate_unless_empty(size_bytes)?;
            bench.operands.push(buffer);
            let bytes = random_bytes(operand.layout.dtype, size_bytes, index.into())?;
            self.write_now(buffer, &bytes)?;
            if index == 0 {
                bench.blank = bytes;
            }
        }
        Ok(())
    }

    /// Builds a variant, gives it its memory, and returns the destination's storage after one run.
    fn enter(&mut self, bench: &Bench<'_>, entrant: &mut Entrant) -> Result<Vec<u8>> {
        match bench.variants[entrant.number as usize] {
            Variant::Default => self.prepare_default(&mut entrant.list, bench.command, Purpose::Trial),
            variant => self.prepare(&mut entrant.list, bench.command, Purpose::Trial, variant),
        }?;
        entrant.scratch = self.allocate_unless_empty(entrant.list.needs.scratch_bytes)?;
        entrant.packed = self.allocate_unless_empty(entrant.list.needs.packed_bytes)?;
        self.write_now(bench.operands[0], &bench.blank)?;
        for packs in [true, false] {
            self.launch(&entrant.list, bench.command, &entrant.bindings(&bench.operands), packs)?;
        }
        let mut result = zeros(bench.blank.len())?;
        // SAFETY: the vector is untouched until the queue is finished, or the device lost and so done with it.
        unsafe { self.download(bench.operands[0], 0, NonNull::from(&mut result[..])) }?;
        self.timeline.finish()?;
        Ok(result)
    }

    fn dismiss(&mut self, entrant: Entrant) {
        self.free(entrant.scratch);
        self.free(entrant.packed);
    }

    /// Whether a variant is right, and faster than the best so far.
    fn challenge(&mut self, bench: &Bench<'_>, other: &mut Entrant, best: &Entrant) -> Result<bool> {
        let result = self.enter(bench, other)?;
        if !agree(bench.command.operands[0].layout.dtype, &bench.expected, &result) {
            return Ok(false);
        }
        let runs = (ROUND.as_secs_f64() / self.time(bench, best, 1)?).clamp(1.0, 200.0) as u32;
        wins(|| Ok(self.time(bench, other, runs)? / self.time(bench, best, runs)?))
    }

    /// The seconds that some runs take, after one that warms the caches.
    fn time(&mut self, bench: &Bench<'_>, entrant: &Entrant, runs: u32) -> Result<f64> {
        let (bindings, mut start) = (entrant.bindings(&bench.operands), Instant::now());
        for runs in [1, runs] {
            start = Instant::now();
            (0..runs).try_for_each(|_| self.launch(&entrant.list, bench.command, &bindings, false))?;
            self.timeline.finish()?;
        }
        Ok(start.elapsed().as_secs_f64())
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
    fn a_steady_gain_wins_but_noise_does_not() {
        let outcome = |ratios: [f64; ROUNDS]| {
            let mut ratios = ratios.into_iter();
            wins(|| Ok(ratios.next().unwrap())).unwrap()
        };
        assert!(outcome([0.9, 0.95, 1.4, 0.9, 0.97, 0.9, 0.9]));
        assert!(!outcome([0.7, 1.1, 0.6, 0.8, 1.2, 0.7, 0.9]));
        assert!(!outcome([0.99; ROUNDS]));
    }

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

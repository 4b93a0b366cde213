//! Runs the check's jobs on the device.

use super::case::{Call, Case, Mode};
use super::compare::{Elements, compare};
use super::speed::Measure;
use crate::Result;
use fastrand::Rng;
use libtensor::opencl::{self, Cache};
use libtensor::{Context, DType, Tensor};
use std::fmt::{self, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

const TUNING_BUDGET: Duration = Duration::from_secs(2);

pub enum Job<'a> {
    Describe,
    Check(&'a Case),
    Measure(&'a Measure),
}

impl Job<'_> {
    pub fn is_retry(&self) -> bool {
        matches!(self, Self::Check(case) if case.is_retry)
    }
}

impl fmt::Display for Job<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Describe => f.write_str("device"),
            Self::Check(case) => case.fmt(f),
            Self::Measure(measure) => f.write_str(measure.title),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Passed,
    /// The results are right, but the compiler refused a kernel and another took its place.
    FellBack,
    Failed,
}

pub struct Outcome {
    pub verdict: Verdict,
    /// One line.
    pub summary: String,
    pub details: String,
}

impl Outcome {
    fn passed(summary: String) -> Self {
        Self { verdict: Verdict::Passed, summary, details: String::new() }
    }

    pub fn failed(summary: String) -> Self {
        Self { verdict: Verdict::Failed, summary, details: String::new() }
    }
}

/// The contexts are apart, so that nothing that the device does can reach the expected values.
struct Contexts {
    host: Context,
    device: Context,
}

impl Contexts {
    fn open() -> Result<Self> {
        let (host, device, mut options) =
            (libtensor::context()?, libtensor::context()?, opencl::Options::default());
        // It is today's compiler that is checked.
        options.cache = Cache::Off;
        device.use_device(opencl::open(&device, &options)?)?;
        device.set_fallback(false)?;
        Ok(Self { host, device })
    }

    fn describe(&self) -> Result<Outcome> {
        let device = opencl::properties(self.device.current_device()?)?;
        let summary = format!("{} ({}, driver {})", device.name, device.platform, device.driver_version);
        let listing = format!("{device:#?}").replace(",\n        ", ", ").replace("[\n        ", "[");
        let fields = listing.replace(",\n    ]", "]");
        let lines = fields.lines().filter_map(|line| line.strip_prefix("    "));
        let details = lines.map(|line| line.trim_end_matches(',').to_owned() + "\n").collect();
        Ok(Outcome { details, ..Outcome::passed(summary) })
    }

    fn check(&self, case: &Case) -> Result<Outcome> {
        let (mut details, mut nearest_miss) = (String::new(), 0f64);
        let builds_before = self.device.counters()?.builds;
        // Each case has values of its own, so that what another left in a buffer cannot pass for its result.
        let mut random =
            Rng::with_seed(BuildHasherDefault::<DefaultHasher>::new().hash_one(case.to_string()));
        for call in &case.calls {
            let storages = call.inputs.iter().map(|input| input.storage(&self.host, &mut random));
            let storages = storages.collect::<libtensor::Result<Vec<_>>>()?;
            let inputs = call.inputs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let result_on = |context, mode, place| {
                let result = result_of(call, context, mode, &storages);
                let elements = result.and_then(|result| Elements::of(&result, &self.host));
                elements.map_err(|error| format!("on the {place}, {error}; the inputs are {inputs}"))
            };
            let expected = result_on(&self.host, Mode::Eager, "host")?;
            let comparison = compare(&result_on(&self.device, case.mode, "device")?, &expected, &case.parts);
            nearest_miss = nearest_miss.max(comparison.nearest_miss);
            for fault in comparison.faults {
                writeln!(details, "{fault}; the inputs are {inputs}")?;
            }
        }
        if !details.is_empty() {
            return Ok(Outcome { details, ..Outcome::failed("wrong results".into()) });
        }
        let builds = self.device.counters()?.builds - builds_before;
        Ok(Outcome::passed(format!("{:.0}% of the tolerance, {builds} built", nearest_miss * 100.0)))
    }
}

fn result_of<'c>(
    call: &Call,
    context: &'c Context,
    mode: Mode,
    storages: &[Tensor<'_>],
) -> libtensor::Result<Tensor<'c>> {
    let (mut copies, mut views) = (Vec::new(), Vec::new());
    for (input, storage) in call.inputs.iter().zip(storages) {
        let copy = input.place(context, storage)?;
        views.push(input.view_of(&copy)?);
        copies.push(copy);
    }
    context.set_precision(if mode == Mode::Half { DType::F16 } else { DType::F32 })?;
    let result = if mode == Mode::Eager {
        (call.body)(&views)?
    } else {
        let (recording, result) = context.record(|| (call.body)(&views))?;
        if mode == Mode::Tuned {
            recording.tune(TUNING_BUDGET, |_, _| true)?;
        }
        recording.replay()?;
        result
    };
    // An op in place must also leave alone what lies around its view.
    Ok(if result.key()? == copies[0].key()? { copies.swap_remove(0) } else { result })
}

/// The device stays open between jobs, so that they share kernels.
#[derive(Default)]
pub struct Session(Option<Contexts>);

impl Session {
    pub fn run(&mut self, job: &Job<'_>) -> Outcome {
        let contexts = match self.0.take().map_or_else(Contexts::open, Ok) {
            Ok(contexts) => contexts,
            Err(error) => return Outcome::failed(error.to_string()),
        };
        let result = match job {
            Job::Describe => contexts.describe(),
            Job::Check(case) => contexts.check(case),
            Job::Measure(measure) => measure.run(&contexts.device).map(Outcome::passed),
        };
        let mut logs = contexts.device.current_device().and_then(opencl::failed_builds).unwrap_or_default();
        logs.dedup();
        // An error may have lost the device, and an open one does not try a failed build again.
        self.0 = (result.is_ok() && logs.is_empty()).then_some(contexts);
        let mut outcome = result.unwrap_or_else(|error| Outcome::failed(error.to_string()));
        if outcome.verdict == Verdict::Passed && !logs.is_empty() {
            outcome.verdict = Verdict::FellBack;
        }
        outcome.details.extend(logs.iter().map(|log| format!("A build failed: {}\n", log.trim_end())));
        outcome
    }
}

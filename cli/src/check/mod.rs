//! `tensor check`: every op on an OpenCL device against the host, then the device's speed.

mod case;
mod cases;
mod compare;
mod input;
mod report;
mod session;
mod speed;
mod worker;

use crate::Result;
use case::Case;
use clap::ValueHint;
use report::Report;
use session::{Job, Outcome, Session, Verdict};
use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use worker::Supervisor;

#[derive(clap::Args)]
pub struct Options {
    /// The ops to check, and `speed` for the measurements [default: all]
    #[arg(value_hint = ValueHint::Other)]
    names: Vec<String>,
    /// Run each op in every type, both eagerly and recorded, which builds about ten times as many kernels
    #[arg(long)]
    thorough: bool,
    /// Where to write the report
    #[arg(long, value_name = "FILE", default_value = "tensor-check.txt", value_hint = ValueHint::FilePath)]
    report: PathBuf,
    /// How long one case may take before the driver counts as hung
    #[arg(long, value_name = "SECONDS", default_value = "300", value_hint = ValueHint::Other)]
    timeout: NonZeroU64,
    /// Call the driver from this process, as for a debugger: a crash or a hang then ends the check
    #[arg(long, conflicts_with = "timeout")]
    in_process: bool,
    /// List the names that can be checked
    #[arg(long)]
    list: bool,
}

const SPEED: &str = "speed";

pub fn main(options: &Options, out: &mut dyn Write) -> ExitCode {
    match run(options, out) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("tensor: {error}");
            ExitCode::from(2)
        }
    }
}

fn run(options: &Options, out: &mut dyn Write) -> Result<bool> {
    let all = cases::select(&|_| true, false);
    let known: BTreeSet<_> = all.iter().flat_map(Case::ops).chain([SPEED]).collect();
    if let Some(name) = options.names.iter().find(|name| !known.contains(name.as_str())) {
        return Err(format!("there is no op '{}'; see `tensor check --list`", name.escape_debug()).into());
    }
    if options.list {
        known.iter().try_for_each(|name| writeln!(out, "{name}"))?;
        return Ok(true);
    }
    let is_wanted = |name: &str| options.names.is_empty() || options.names.iter().any(|given| given == name);
    let cases = cases::select(&is_wanted, options.thorough);
    let mut jobs: Vec<_> = [Job::Describe].into_iter().chain(cases.iter().map(Job::Check)).collect();
    jobs.extend(speed::MEASURES.iter().filter(|_| is_wanted(SPEED)).map(Job::Measure));
    if worker::is_this_process() {
        worker::serve(&jobs, out)?;
        Ok(true)
    } else if options.in_process {
        let mut session = Session::default();
        supervise(options, &jobs, out, |number| Ok(session.run(&jobs[number])))
    } else {
        let mut supervisor = Supervisor::new(Duration::from_secs(options.timeout.get()));
        supervise(options, &jobs, out, |number| supervisor.run(number))
    }
}

/// Runs every job, whatever became of those before, unless the device does not open.
fn supervise(
    options: &Options,
    jobs: &[Job<'_>],
    out: &mut dyn Write,
    mut run: impl FnMut(usize) -> Result<Outcome>,
) -> Result<bool> {
    let mut report = Report::create(&options.report, jobs.iter().filter(|job| !job.is_retry()).count(), out)?;
    let mut has_failed = false;
    for (number, job) in jobs.iter().enumerate() {
        if job.is_retry() && !has_failed {
            continue;
        }
        report.begin(job)?;
        let outcome = run(number)?;
        if !job.is_retry() {
            has_failed = outcome.verdict == Verdict::Failed;
        }
        report.end(job, &outcome)?;
        if has_failed && matches!(job, Job::Describe) {
            return Err(outcome.summary.into());
        }
    }
    report.finish()
}

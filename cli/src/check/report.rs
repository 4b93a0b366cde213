//! The report's file, and what the terminal shows meanwhile.

use super::session::{Job, Outcome, Verdict};
use crate::Result;
use indicatif::{ProgressBar, ProgressStyle};
use std::env::consts::{ARCH, OS};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

pub struct Report<'a> {
    path: &'a Path,
    file: File,
    out: &'a mut dyn Write,
    bar: ProgressBar,
    job_start: Instant,
    passed: usize,
    fell_back: usize,
    failed: Vec<String>,
}

impl<'a> Report<'a> {
    pub fn create(path: &'a Path, jobs: usize, out: &'a mut dyn Write) -> Result<Self> {
        let file = File::create(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let style = ProgressStyle::with_template("{pos} of {len} ({elapsed}): {wide_msg}")?;
        let bar = ProgressBar::new(jobs as u64).with_style(style);
        bar.enable_steady_tick(Duration::from_secs(1));
        let job_start = Instant::now();
        let mut report =
            Self { path, file, out, bar, job_start, passed: 0, fell_back: 0, failed: Vec::new() };
        let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        report.keep(&format!(
            "tensor {}\nlibrary: libtensor {}\nhost: {ARCH} with {}, {OS} {}\n",
            arguments.collect::<Vec<_>>().join(" "),
            env!("CARGO_PKG_VERSION"),
            libtensor::instruction_set()?,
            release.trim(),
        ))?;
        Ok(report)
    }

    fn keep(&mut self, text: &str) -> Result<()> {
        Ok(self
            .file
            .write_all(text.as_bytes())
            .map_err(|error| format!("{}: {error}", self.path.display()))?)
    }

    /// Puts the job's name on the disk before it runs, since a driver can take the whole system down.
    pub fn begin(&mut self, job: &Job<'_>) -> Result<()> {
        self.keep(&format!("{job}: "))?;
        // A pipe or a terminal has no disk.
        _ = self.file.sync_data();
        self.bar.inc_length(job.is_retry().into());
        self.bar.inc(1);
        self.bar.set_message(job.to_string());
        if self.bar.is_hidden() {
            eprintln!("{} of {}: {job}", self.bar.position(), self.bar.length().unwrap_or(0));
        }
        self.job_start = Instant::now();
        Ok(())
    }

    pub fn end(&mut self, job: &Job<'_>, outcome: &Outcome) -> Result<()> {
        let (summary, is_case) = (&outcome.summary, matches!(job, Job::Check(_)));
        let seconds = self.job_start.elapsed().as_secs_f64();
        let line = match outcome.verdict {
            Verdict::Passed if is_case => format!("ok ({summary}, {seconds:.1} s)\n"),
            Verdict::Passed => format!("{summary}\n"),
            Verdict::FellBack => format!("ok, BUT A KERNEL DID NOT BUILD ({summary})\n"),
            Verdict::Failed => format!("FAILED: {summary}\n"),
        };
        let details: String = outcome.details.lines().map(|line| format!("    {line}\n")).collect();
        self.keep(&format!("{line}{details}"))?;
        self.passed += usize::from(is_case && outcome.verdict != Verdict::Failed);
        self.fell_back += usize::from(outcome.verdict == Verdict::FellBack);
        if outcome.verdict == Verdict::Failed {
            self.failed.push(job.to_string());
            self.show(&format!("{job}: {line}{}", details.split_inclusive('\n').take(3).collect::<String>()));
        } else if !is_case {
            self.show(&format!("{job}: {line}"));
        }
        Ok(())
    }

    /// The report is written even if nobody reads the output.
    fn show(&mut self, text: &str) {
        _ = self.bar.suspend(|| self.out.write_all(text.as_bytes()));
    }

    /// Whether all passed.
    pub fn finish(mut self) -> Result<bool> {
        let (passed, failed, seconds) = (self.passed, self.failed.len(), self.bar.elapsed().as_secs());
        let mut text = format!("\n{passed} passed and {failed} failed, in {seconds} s.\n");
        if self.fell_back > 0 {
            text += &format!(
                "In {} that passed, a kernel did not build and another ran instead.\n",
                self.fell_back
            );
        }
        text.extend(self.failed.iter().map(|job| format!("failed: {job}\n")));
        self.keep(&text)?;
        self.bar.finish_and_clear();
        self.show(&format!("{text}The report is in {}.\n", self.path.display()));
        Ok(self.failed.is_empty())
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

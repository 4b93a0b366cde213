//! Keeps the driver in another process, so that the check outlives its crash or its hang.
//!
//! The worker is this command again. It reads a job's number, and prints the outcome's details and then a
//! line with its verdict and summary. What the driver itself prints joins the details.

use super::session::{Job, Outcome, Session, Verdict};
use crate::Result;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Set for the worker. A hidden option would do, but shells would offer it as a completion.
const WORKER_VARIABLE: &str = "TENSOR_CHECK_WORKER";
const LAST_LINE: &str = "@outcome ";
/// The most that is kept of one job's details, since a driver may print without end.
const MAX_DETAILS_BYTES: usize = 1 << 16;
/// How long a process may take to end. One that is stuck in the system's driver is left behind.
const GRACE: Duration = Duration::from_secs(5);

pub fn is_this_process() -> bool {
    std::env::var_os(WORKER_VARIABLE).is_some()
}

pub fn serve(jobs: &[Job<'_>], out: &mut dyn Write) -> Result<()> {
    let mut session = Session::default();
    for line in io::stdin().lines() {
        let job = jobs.get(line?.parse::<usize>()?).ok_or("there is no such job")?;
        let Outcome { verdict, summary, details } = session.run(job);
        writeln!(out, "{details}\n{LAST_LINE}{verdict:?} {}", summary.replace('\n', " "))?;
        out.flush()?;
    }
    Ok(())
}

struct Worker {
    process: Child,
    lines: Receiver<String>,
}

impl Worker {
    fn start() -> io::Result<Self> {
        let ((output, to_output), (sender, lines)) = (io::pipe()?, channel());
        let process = Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .env(WORKER_VARIABLE, "1")
            .stdin(Stdio::piped())
            .stdout(to_output.try_clone()?)
            .stderr(to_output)
            .spawn()?;
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(io::Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Self { process, lines })
    }

    /// How the process ended, if it does so soon.
    fn ending(&mut self) -> Option<std::process::ExitStatus> {
        let start = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.process.try_wait().ok().flatten()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        if self.ending().is_none() {
            _ = self.process.kill();
        }
    }
}

pub struct Supervisor {
    timeout: Duration,
    worker: Option<Worker>,
}

impl Supervisor {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, worker: None }
    }

    pub fn run(&mut self, job: usize) -> Result<Outcome> {
        let started = self.worker.take().map_or_else(Worker::start, Ok);
        let mut worker =
            started.map_err(|error| format!("no second process starts ({error}); try --in-process"))?;
        // If the worker has died, the end of its output says so.
        _ = worker.process.stdin.as_mut().map(|requests| writeln!(requests, "{job}"));
        let (start, mut details) = (Instant::now(), String::new());
        let summary = loop {
            let left = self.timeout.checked_sub(start.elapsed()).ok_or(RecvTimeoutError::Timeout);
            match left.and_then(|left| worker.lines.recv_timeout(left)) {
                Ok(line) => match parse(&line) {
                    Some((verdict, summary)) => {
                        self.worker = Some(worker);
                        return Ok(Outcome { verdict, summary: summary.into(), details });
                    }
                    None if line.is_empty() || details.len() > MAX_DETAILS_BYTES => {}
                    None => details.extend([&line, "\n"]),
                },
                Err(RecvTimeoutError::Timeout) => {
                    _ = worker.process.kill();
                    break format!("it hung: there was no answer in {} s", self.timeout.as_secs());
                }
                Err(RecvTimeoutError::Disconnected) => {
                    break worker
                        .ending()
                        .map_or("it crashed".into(), |status| format!("it crashed with {status}"));
                }
            }
        };
        Ok(Outcome { details, ..Outcome::failed(summary) })
    }
}

fn parse(line: &str) -> Option<(Verdict, &str)> {
    let (name, summary) = line.strip_prefix(LAST_LINE)?.split_once(' ')?;
    let verdicts = [Verdict::Passed, Verdict::FellBack, Verdict::Failed];
    Some((verdicts.into_iter().find(|verdict| format!("{verdict:?}") == name)?, summary))
}

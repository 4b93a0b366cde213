//! Showing that kernels are being built, once that takes over a second.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use libtensor::{Context, Event};
use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(1);
/// A log gets a line this often.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Runs `work`, which ends a recording or runs ops for the first time.
pub fn while_building<T>(context: &Context, work: impl FnOnce() -> crate::Result<T>) -> crate::Result<T> {
    let bar = ProgressBar::hidden()
        .with_style(ProgressStyle::with_template("building kernels: {msg} ({elapsed})")?);
    let (watched, mut launches) = (bar.clone(), 0);
    context.set_trace(move |event| match event {
        Event::Plan { done, total, .. } => watched.set_message(format!("{done} of {total} launches")),
        Event::Launch { .. } if !watched.message().contains("of") => {
            launches += 1;
            watched.set_message(format!("{launches} launches"));
        }
        _ => {}
    })?;
    let (done, waiting) = channel::<()>();
    let result = std::thread::scope(|scope| {
        let bar = &bar;
        scope.spawn(move || {
            let mut pause = PATIENCE;
            while waiting.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                if !std::io::stderr().is_terminal() {
                    eprintln!("building kernels: {} ({} s)", bar.message(), bar.elapsed().as_secs());
                    pause = LINE_INTERVAL;
                } else if bar.is_hidden() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.tick();
            }
        });
        let _done = done;
        work()
    });
    bar.finish_and_clear();
    context.clear_trace()?;
    result
}

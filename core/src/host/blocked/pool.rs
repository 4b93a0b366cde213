//! `Pool`: picks a method.

use super::in_place::InPlace;
use super::patch::directions;
use super::staged::Staged;
use crate::Lane;
use crate::backend::Plan;
use crate::command::{Command, OpKind, Pooling};
use crate::host::direct;
use crate::host::job::{Job, layout};

fn in_place(command: &Command) -> Option<InPlace> {
    let OpKind::Pool(window, Pooling::Max) = command.kind else { return None };
    InPlace::new(command, window, directions(command, &window)?)
}

fn staged(command: &Command, workers: usize) -> Option<Staged> {
    let OpKind::Pool(ref window, _) = command.kind else { return None };
    let directions =
        directions(command, window).filter(|_| layout(command, 1).dtype.lane() == Some(Lane::Float))?;
    Some(Staged::new(command, directions, workers))
}

pub(in crate::host) fn plan(command: &Command, workers: usize, _: bool) -> Plan {
    let otherwise = || staged(command, workers).map_or(Plan::default(), |windows| windows.plan(workers));
    in_place(command).map_or_else(otherwise, |windows| windows.plan(workers))
}

pub(in crate::host) unsafe fn run(job: &Job<'_>) {
    let OpKind::Pool(ref window, pooling) = job.command.kind else { return };
    if let Some(windows) = in_place(job.command) {
        return windows.max_pool(job);
    }
    match (staged(job.command, job.worker_count()), pooling) {
        (None, Pooling::Max) => direct::max_pool(job),
        (None, _) => direct::average_pool(job),
        (Some(windows), Pooling::Max) => windows.max_pool(job),
        (Some(windows), Pooling::Average { count_padding }) => {
            windows.average_pool(job, window, count_padding)
        }
    }
}

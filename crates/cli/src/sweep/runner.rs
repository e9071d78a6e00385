//! Runs a sweep's points in parallel, and saves each as it ends.

use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{
    folder::Folder,
    memory::{Governor, system_gauge},
    points::{Point, Sweep},
};
use crate::{Error, RunResult, run::log_progress};

const RETRY_AFTER: Duration = Duration::from_millis(20);
const LOG_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Runner<'a> {
    pub(super) sweep: &'a Sweep<'a>,
    pub(super) folder: &'a Folder<'a>,
    should_stop: &'a AtomicBool,
    governor: Mutex<Governor>,
}

impl<'a> Runner<'a> {
    pub fn new(
        sweep: &'a Sweep<'a>,
        folder: &'a Folder<'a>,
        memory_bytes: Option<u64>,
        should_stop: &'a AtomicBool,
    ) -> Self {
        Self { sweep, folder, should_stop, governor: Mutex::new(Governor::new(system_gauge(memory_bytes))) }
    }

    /// Those of `points` that can run and have no result, without twins. A point that failed is tried again.
    fn missing<'p>(&self, points: &[&'p Point]) -> Vec<&'p Point> {
        let mut keys = std::collections::HashSet::new();
        let distinct =
            Vec::from_iter(points.iter().filter(|point| point.key.as_ref().is_some_and(|key| keys.insert(key))));
        distinct.into_par_iter().copied().filter(|point| self.folder.load(point).is_err()).collect()
    }

    /// How often a point had to start again for want of memory.
    pub fn restarts(&self) -> u64 {
        self.governor().restarts
    }

    /// Runs those that are missing, and adds them to the length of `progress`.
    pub fn run(&self, points: &[&Point], progress: &ProgressBar) -> Result<(), Error> {
        let points = self.missing(points);
        progress.inc_length(points.len() as u64);
        // The bridge hands points out in order, so that no thread is left with a long tail of them.
        let last_logged = Mutex::new(Instant::now());
        points.iter().enumerate().par_bridge().try_for_each(|(index, point)| {
            self.run_point(index, point)?;
            progress.inc(1);
            let mut last_logged = last_logged.lock().unwrap_or_else(PoisonError::into_inner);
            if progress.is_hidden() && last_logged.elapsed() >= LOG_EVERY {
                *last_logged = Instant::now();
                log_progress(
                    progress.elapsed(),
                    format_args!("{} of {} points are done", progress.position(), progress.length().unwrap_or(0)),
                );
            }
            Ok(())
        })
    }

    fn governor(&self) -> MutexGuard<'_, Governor> {
        self.governor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run_point(&self, index: usize, point: &Point) -> Result<(), Error> {
        let key = point.key.as_deref().unwrap_or_default();
        while !self.should_stop.load(Ordering::Relaxed) {
            if !self.governor().try_start(index) {
                std::thread::sleep(RETRY_AFTER);
                continue;
            }
            let outcome = self.attempt(index, point);
            self.governor().end(index);
            if let Some(outcome) = outcome {
                return self.folder.save(key, outcome.as_ref().map_err(String::as_str));
            }
        }
        Err(Error::Interrupted(". What has finished is kept, and the same command does the rest"))
    }

    /// Returns nothing if it was stopped.
    fn attempt(&self, index: usize, point: &Point) -> Option<Result<RunResult, String>> {
        let mut is_stopped = false;
        let mut on_progress = |_| {
            is_stopped = self.should_stop.load(Ordering::Relaxed) || self.governor().must_give_way(index);
            if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let run = || self.sweep.plan_again(point).and_then(|plan| plan.run(&mut on_progress));
        let outcome = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(outcome) => outcome.map_err(|fault| fault.summary()),
            Err(_) => Err("a model panicked, which is a fault in the program".into()),
        };
        (!is_stopped).then_some(outcome)
    }
}

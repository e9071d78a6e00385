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
    points::Sweep,
};
use crate::{Error, RunResult, run::log_progress};

const RETRY_AFTER: Duration = Duration::from_millis(20);
const LOG_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Runner<'a> {
    sweep: &'a Sweep<'a>,
    folder: &'a Folder<'a>,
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
    pub fn missing(&self, points: &[usize]) -> Vec<usize> {
        let (all, mut keys) = (&self.sweep.manifest.points, std::collections::HashSet::new());
        let distinct: Vec<_> = points
            .iter()
            .copied()
            .filter(|&index| all[index].key.as_ref().is_some_and(|key| keys.insert(key)))
            .collect();
        distinct.into_par_iter().filter(|&index| self.folder.load(&all[index]).is_err()).collect()
    }

    /// Returns how often a point had to start again for want of memory.
    pub fn run(&self, points: &[usize], progress: &ProgressBar) -> Result<u64, Error> {
        // The bridge hands points out in order, so that no thread is left with a long tail of them.
        let last_logged = Mutex::new(Instant::now());
        points.iter().par_bridge().try_for_each(|&index| {
            self.run_point(index)?;
            progress.inc(1);
            let mut last_logged = last_logged.lock().unwrap_or_else(PoisonError::into_inner);
            if progress.is_hidden() && last_logged.elapsed() >= LOG_EVERY {
                *last_logged = Instant::now();
                log_progress(
                    progress.elapsed(),
                    format_args!("{} of {} points are done", progress.position(), points.len()),
                );
            }
            Ok::<_, Error>(())
        })?;
        Ok(self.governor().restarts)
    }

    fn governor(&self) -> MutexGuard<'_, Governor> {
        self.governor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run_point(&self, index: usize) -> Result<(), Error> {
        let key = self.sweep.manifest.points[index].key.as_deref().unwrap_or_default();
        while !self.should_stop.load(Ordering::Relaxed) {
            if !self.governor().try_start(index) {
                std::thread::sleep(RETRY_AFTER);
                continue;
            }
            let outcome = self.attempt(index);
            self.governor().end(index);
            if let Some(outcome) = outcome {
                return self.folder.save(key, outcome.as_ref().map_err(String::as_str));
            }
        }
        Err(Error::Interrupted(". What has finished is kept, and the same command does the rest"))
    }

    /// Returns nothing if it was stopped.
    fn attempt(&self, index: usize) -> Option<Result<RunResult, String>> {
        let mut is_stopped = false;
        let mut on_progress = |_| {
            is_stopped = self.should_stop.load(Ordering::Relaxed) || self.governor().must_give_way(index);
            if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let run =
            || self.sweep.plan_again(&self.sweep.manifest.points[index]).and_then(|plan| plan.run(&mut on_progress));
        let outcome = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(outcome) => outcome.map_err(|fault| fault.summary()),
            Err(_) => Err("a model panicked, which is a fault in the program".into()),
        };
        (!is_stopped).then_some(outcome)
    }
}

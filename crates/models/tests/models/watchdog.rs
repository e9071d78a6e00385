//! Turns a random case that never ends into a failure that shows the case.

use std::{
    fmt::Debug,
    io::Write,
    sync::mpsc::{RecvTimeoutError, channel},
    time::Duration,
};

/// Thousands of times what a case takes, so that a busy machine cannot reach it.
const PATIENCE: Duration = Duration::from_secs(120);

/// A thread cannot be stopped, so a hang in `check` ends all the tests.
pub fn ending<T>(case: impl Debug + Send, check: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_running, ended) = channel::<()>();
        scope.spawn(move || {
            if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                // What `eprintln!` writes is captured, and would be lost.
                _ = writeln!(std::io::stderr(), "This case never ends: {case:?}");
                std::process::exit(1);
            }
        });
        check()
    })
}

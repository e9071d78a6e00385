//! Keeps the points that run at once within the machine's memory.
//!
//! A point's need is not known in advance. So points start while there is room for another of those seen so far, and
//! if memory runs short all the same, the youngest gives way and starts again later.

use std::time::{Duration, Instant};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The rest is left for the system and for growth between two looks.
const USABLE_SHARE: f64 = 0.85;
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The bytes that this process holds, and the most that it should.
pub(super) type Gauge = Box<dyn FnMut() -> (u64, u64) + Send>;

pub(super) fn system_gauge(limit_bytes: Option<u64>) -> Gauge {
    let (mut system, pid) = (System::new(), sysinfo::get_current_pid().ok());
    let mut last: Option<(Instant, (u64, u64))> = None;
    Box::new(move || {
        if let Some((_, reading)) = last.filter(|last| last.0.elapsed() < LOOK_EVERY) {
            return reading;
        }
        system.refresh_memory();
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(pid.as_slice()),
            false,
            ProcessRefreshKind::nothing().with_memory(),
        );
        let held_bytes = pid.and_then(|pid| system.process(pid)).map_or(0, |process| process.memory());
        // Other programs, and other shards, count too: they lower what is available.
        let within_group =
            system.cgroup_limits().map_or(u64::MAX, |group| group.total_memory.saturating_sub(group.rss));
        let usable_bytes = ((held_bytes + system.available_memory().min(within_group)) as f64 * USABLE_SHARE) as u64;
        last.insert((Instant::now(), (held_bytes, limit_bytes.unwrap_or(usable_bytes)))).1
    })
}

pub(super) struct Governor {
    gauge: Gauge,
    /// Oldest first.
    running: Vec<usize>,
    idle_bytes: u64,
    /// The most that a point has been seen to take, on average over those that ran together.
    point_bytes: u64,
    pub restarts: u64,
}

impl Governor {
    pub fn new(mut gauge: Gauge) -> Self {
        Self { idle_bytes: gauge().0, gauge, running: Vec::new(), point_bytes: 0, restarts: 0 }
    }

    /// One point may always run.
    pub fn try_start(&mut self, point: usize) -> bool {
        let (held_bytes, limit_bytes) = (self.gauge)();
        let expected_bytes =
            held_bytes.max(self.idle_bytes + self.point_bytes * self.running.len() as u64) + self.point_bytes;
        let may_start = self.running.is_empty() || expected_bytes <= limit_bytes;
        self.running.extend(may_start.then_some(point));
        may_start
    }

    pub fn must_give_way(&mut self, point: usize) -> bool {
        let (held_bytes, limit_bytes) = (self.gauge)();
        self.point_bytes =
            self.point_bytes.max(held_bytes.saturating_sub(self.idle_bytes).div_ceil(self.running.len() as u64));
        let must = held_bytes > limit_bytes && self.running.len() > 1 && self.running.last() == Some(&point);
        self.restarts += u64::from(must);
        must
    }

    pub fn end(&mut self, point: usize) {
        self.running.retain(|&other| other != point);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    };

    use super::*;

    #[test]
    fn the_youngest_point_gives_way_and_waits_for_room() {
        let held = Arc::new(AtomicU64::new(10));
        let gauge = Arc::clone(&held);
        let mut governor = Governor::new(Box::new(move || (gauge.load(Relaxed), 100)));
        assert!((0..3).all(|point| governor.try_start(point)));
        held.store(115, Relaxed);
        assert_eq!([0, 1, 2].map(|point| governor.must_give_way(point)), [false, false, true]);
        governor.end(2);
        held.store(60, Relaxed);
        assert!(!governor.try_start(2), "three points of 35 do not fit");
        governor.end(0);
        assert!(governor.try_start(2));
    }
}

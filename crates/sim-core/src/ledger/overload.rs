//! Notices a stack that was given more work than it had time for.

use super::{InstanceBook, Ledger, RunFacts};
use crate::{Pace, Time};

/// A replay has fallen behind once its lag is this long, or this share of its schedule.
const NOTABLE_LAG: Time = Time::from_s(1);
const NOTABLE_LAG_SHARE: f64 = 0.1;

/// In a short run an overload leaves little lag. It shows as this much work for each second of the schedule, given
/// enough requests for that not to be one burst.
const OVERLOAD: f64 = 1.02;
const OVERLOAD_MIN_REQUESTS: u64 = 100;

/// Work left for settling is notable at this much for each second of the workload.
const NOTABLE_DEFERRED_LOAD: f64 = 1.1;

fn per_lane(book: &InstanceBook, busy_ns: u128) -> Time {
    Time::from_ns_f64(if book.lanes == 0 { 0.0 } else { busy_ns as f64 / book.lanes as f64 })
}

impl Ledger {
    pub(super) fn has_fallen_behind(&self, facts: &RunFacts<'_>) -> bool {
        let schedule_s = (self.last_issue - self.measured_from).s();
        let is_overloaded = |book: &InstanceBook| per_lane(book, book.busy_ns).s() > OVERLOAD * schedule_s;
        facts.max_lag > NOTABLE_LAG
            || facts.max_lag.s() > NOTABLE_LAG_SHARE * schedule_s
            || facts.pace == Pace::Timed
                && self.workload.requests >= OVERLOAD_MIN_REQUESTS
                && self.elapsed().s() > OVERLOAD * schedule_s
                && self.instances.iter().any(is_overloaded)
    }

    /// A cache or buffer can hide an overload for as long as it has room.
    pub(super) fn deferred_work_warning(&self, facts: &RunFacts<'_>) -> Option<String> {
        let work = |book: &InstanceBook| per_lane(book, book.busy_ns + book.settling_busy_ns);
        let busiest = self.instances.iter().filter(|book| book.settling_busy_ns > 0).max_by_key(|book| work(book))?;
        (work(busiest).s() > NOTABLE_DEFERRED_LOAD * self.elapsed().s()).then(|| {
            format!(
                "{} had {} of work from a workload of {}, and did the rest while settling. Latency and throughput \
                 are those of a burst that caches absorbed: run longer to see what can be sustained.",
                facts.layers[busiest.layer].name,
                work(busiest),
                self.elapsed()
            )
        })
    }
}

pub(super) fn lag_warning(layer: &str, facts: &RunFacts<'_>) -> String {
    if facts.pace != Pace::Timed {
        return format!(
            "The paced replay ran {} longer than its schedule, mostly waiting for {layer}. \
             Latency leaves that delay out; raise `depth`, which is 1 unless it is set, if the application \
             keeps more requests outstanding.",
            facts.max_lag
        );
    }
    let extent = match facts.max_lag {
        Time::ZERO => "its queue was still growing at the end".to_owned(),
        lag => format!("the replay fell up to {lag} behind"),
    };
    let limit = facts.reached_limit.map(|requests| {
        format!(" The replay issues no more while {requests} requests are outstanding, and it reached that limit.")
    });
    format!(
        "{layer} could not keep up: {extent}, and latency includes that backlog. \
         Use faster hardware, or if the application would have waited, `replay = \"paced\"` with its `depth`.{}",
        limit.unwrap_or_default()
    )
}

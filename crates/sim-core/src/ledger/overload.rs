//! Notices a stack that was given more work than it had time for.

use super::{InstanceBook, Ledger, RunFacts};
use crate::{Pace, Resource, Time};

/// A paced replay has fallen behind once its schedule has slid this far, or by this share.
const NOTABLE_LAG: Time = Time::from_s(1);
const NOTABLE_LAG_SHARE: f64 = 0.1;

/// In a short run an overload leaves little backlog. It shows as this much work for each second of the schedule, given
/// enough requests for that not to be one burst.
const OVERLOAD: f64 = 1.02;
const OVERLOAD_MIN_REQUESTS: u64 = 100;

/// Work left for settling is notable at this much for each second of the workload.
const NOTABLE_DEFERRED_LOAD: f64 = 1.1;

fn per_lane(book: &InstanceBook, busy_ns: f64) -> Time {
    Time::from_ns_f64(if book.lanes == 0 { 0.0 } else { busy_ns / book.lanes as f64 })
}

/// The layer whose backlog grows without end, if there is one, and what to say of the load.
pub(super) type Verdict = (Option<usize>, Option<String>);

impl Ledger {
    /// `bottleneck` is the layer that requests waited for, and `lacking` what it was short of.
    pub(super) fn judge_load(&self, facts: &RunFacts<'_>, bottleneck: usize, lacking: Option<Resource>) -> Verdict {
        let (schedule_s, name) = ((self.last_issue - self.measured_from).s(), facts.layers[bottleneck].name);
        let is_timed = facts.pace == Pace::Timed;
        let is_judged = is_timed && self.workload.requests >= OVERLOAD_MIN_REQUESTS;
        let is_overloaded = |book: &InstanceBook| per_lane(book, book.busy_ns as f64).s() > OVERLOAD * schedule_s;
        let has_overloaded_part = self.instances.iter().any(is_overloaded)
            || self.busiest_machine_s(facts).iter().any(|&busy_s| busy_s > OVERLOAD * schedule_s);
        let has_overrun = is_judged && self.elapsed().s() > OVERLOAD * schedule_s && has_overloaded_part;
        if facts.has_growing_backlog || has_overrun {
            return (Some(bottleneck), Some(saturation_warning(name, lacking, facts)));
        }
        if !is_timed && (facts.max_lag > NOTABLE_LAG || facts.max_lag.s() > NOTABLE_LAG_SHARE * schedule_s) {
            return (None, Some(slide_warning(name, facts.max_lag)));
        }
        let Some((layer, work)) = self.deferred_overload() else { return (None, limit_note(facts)) };
        let warning = format!(
            "{} had {work} of work from a workload of {}, and did the rest while settling. Latency and throughput \
             are those of a burst that caches absorbed. If the scenario sets a `warmup`, leave it out to see what can be \
             sustained.",
            facts.layers[layer].name,
            self.elapsed()
        );
        (is_judged.then_some(layer), Some(warning))
    }

    /// A cache or buffer can hide an overload for as long as it has room. Returns the busiest layer, and its work.
    fn deferred_overload(&self) -> Option<(usize, Time)> {
        // Settling also does what the warm-up left behind.
        let own_share = if self.had_warm_up { self.elapsed().s() / self.workload_end.s().max(1e-9) } else { 1.0 };
        let work = |book: &InstanceBook| per_lane(book, book.busy_ns as f64 + own_share * book.settling_busy_ns as f64);
        let busiest = self.instances.iter().filter(|book| book.settling_busy_ns > 0).max_by_key(|book| work(book))?;
        (work(busiest).s() > NOTABLE_DEFERRED_LOAD * self.elapsed().s()).then(|| (busiest.layer, work(busiest)))
    }
}

fn slide_warning(layer: &str, slide: Time) -> String {
    format!(
        "The paced replay ran {slide} longer than its schedule, mostly waiting for {layer}. Latency leaves that delay \
         out; raise `depth`, which is 1 unless it is set, if the application keeps more requests outstanding."
    )
}

fn saturation_warning(layer: &str, lacking: Option<Resource>, facts: &RunFacts<'_>) -> String {
    let extent = match facts.max_lag {
        Time::ZERO => "its queue was still growing at the end".to_owned(),
        lag => format!("the replay fell up to {lag} behind"),
    };
    let (cause, remedy) = match lacking {
        Some(Resource::Cores) => (", for lack of cores", "Raise `cores` in [machine]"),
        Some(Resource::Links) => (", for lack of network bandwidth", "Use faster links"),
        None => ("", "Use faster hardware"),
    };
    format!(
        "{layer} could not keep up{cause}: {extent}, and latency includes that backlog. \
         {remedy}, or if the application would have waited, use `replay = \"paced\"` with its `depth`.{}",
        limit_note(facts).map_or(String::new(), |note| format!(" {note}"))
    )
}

fn limit_note(facts: &RunFacts<'_>) -> Option<String> {
    let requests = facts.reached_limit?;
    Some(format!("The replay issues no more while {requests} requests are outstanding, and it reached that limit."))
}

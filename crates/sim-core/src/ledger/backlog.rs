//! Tells a backlog that grows without end from one that comes and goes.

use crate::Time;

const MAX_STRETCHES: usize = 96;

/// A backlog must grow by this share of the requests that arrive meanwhile. A queue that is just stable drifts less.
const LEAST_OVERLOAD: f64 = 0.004;
const LEAST_GROWTH_REQUESTS: f64 = 8.0;

/// A backlog that began only in the last quarter of a run may be a burst's, unless it is this long.
const LONGEST_BURST: Time = Time::from_s(10);

/// The least that was outstanding, and the least delay in issuing, over some requests. A burst raises neither for long.
#[derive(Clone, Copy)]
struct Trough {
    outstanding: u64,
    lateness: Time,
}

impl Trough {
    const UNSEEN: Self = Self { outstanding: u64::MAX, lateness: Time::MAX };

    #[inline]
    fn lowest(self, other: Self) -> Self {
        Self { outstanding: self.outstanding.min(other.outstanding), lateness: self.lateness.min(other.lateness) }
    }
}

/// Follows a timed replay in stretches of equally many requests.
pub(crate) struct Troughs {
    stretches: Vec<Trough>,
    stretch_requests: u64,
    current: Trough,
    left_in_current: u64,
    /// The first arrival and the last.
    span: Option<(Time, Time)>,
}

impl Default for Troughs {
    fn default() -> Self {
        Self { stretches: Vec::new(), stretch_requests: 1, current: Trough::UNSEEN, left_in_current: 1, span: None }
    }
}

impl Troughs {
    #[inline]
    pub fn note_issue(&mut self, arrival: Time, now: Time, outstanding: u64) {
        self.current = self.current.lowest(Trough { outstanding, lateness: now - arrival });
        self.left_in_current -= 1;
        if self.left_in_current == 0 {
            self.end_stretch(arrival);
        }
    }

    #[cold]
    fn end_stretch(&mut self, arrival: Time) {
        self.span.get_or_insert((arrival, arrival)).1 = arrival;
        self.stretches.push(std::mem::replace(&mut self.current, Trough::UNSEEN));
        if self.stretches.len() == MAX_STRETCHES {
            self.stretches = self.stretches.chunks(2).map(|pair| pair[0].lowest(pair[1])).collect();
            self.stretch_requests *= 2;
        }
        self.left_in_current = self.stretch_requests;
    }

    /// Whether the backlog has grown through the last three quarters of the requests.
    pub fn keeps_growing(&self) -> bool {
        self.growth_over(self.stretches.len() / 4).is_some()
    }

    /// Whether it has grown through the last quarter, and further than a burst would take it.
    pub fn has_begun_to_grow(&self) -> bool {
        self.growth_over(self.stretches.len() / 12).is_some_and(|growth| growth > LONGEST_BURST)
    }

    /// Over the last three parts of `part` stretches each, as the time in which that many requests arrive.
    fn growth_over(&self, part: usize) -> Option<Time> {
        let (first, last) = self.span.filter(|span| span.1 > span.0 && part > 0)?;
        let requests_in = |stretches: usize| stretches as f64 * self.stretch_requests as f64;
        let rate_per_s = requests_in(self.stretches.len()) / (last - first).s();
        let start = self.stretches.len() - 3 * part;
        let troughs = [0, 1, 2].map(|index| {
            self.stretches[start + index * part..][..part].iter().fold(Trough::UNSEEN, |a, &b| a.lowest(b))
        });
        // Until the first request has completed, a long latency looks the same as an overload.
        let has_completed_any = (troughs[0].outstanding as f64) < requests_in(start);
        let [early, middle, late] = troughs.map(|trough| trough.outstanding as f64 + trough.lateness.s() * rate_per_s);
        let least = LEAST_GROWTH_REQUESTS.max(LEAST_OVERLOAD * requests_in(part));
        (has_completed_any && middle - early > least && late - middle > least)
            .then(|| Time::from_s_f64((late - early) / rate_per_s))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 10,000 requests, 100 a second, each of which finds `outstanding` others.
    fn follow(outstanding: impl Fn(u64) -> u64) -> [bool; 2] {
        let mut troughs = Troughs::default();
        (0..10_000).for_each(|at| troughs.note_issue(Time::from_ms(10 * at), Time::from_ms(10 * at), outstanding(at)));
        [troughs.keeps_growing(), troughs.has_begun_to_grow()]
    }

    #[test]
    fn only_a_backlog_that_never_shrinks_counts() {
        assert_eq!(follow(|at| at * 15 / 1000), [true, false], "an overload of 1.5%");
        assert_eq!(follow(|at| at.saturating_sub(7000)), [false, true], "a cliff late in the run");
        assert_eq!(follow(|at| at % 500), [false; 2], "bursts");
        assert_eq!(follow(|at| at.saturating_sub(9800)), [false; 2], "a burst at the end");
        assert_eq!(follow(|at| at), [false; 2], "a latency longer than the run");
    }

    #[test]
    fn a_replay_held_at_its_limit_has_a_growing_backlog() {
        let mut troughs = Troughs::default();
        (0..10_000).for_each(|at| troughs.note_issue(Time::from_ms(at), Time::from_ms(1000 * at), at.min(64)));
        assert!(troughs.keeps_growing());
    }
}

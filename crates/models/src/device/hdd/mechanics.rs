//! Where data lies on the platters, and how long the head takes to get there.
//!
//! All surfaces are one spiral of tracks from the outer edge inwards. Track skew is taken to hide each switch to the
//! next track, so the rates of the config are sustained rates.

use std::ops::Range;

use stacksim_core::Time;

use super::Hdd;

const ZONES: usize = 32;

/// A sector that passed the head this small a share of a turn ago is still reached: the gap is rounding.
const ROUNDING_TURNS: f64 = 1e-5;

/// A point on the spiral. The whole part is the track, and the fraction is the angle.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Place(f64);

impl Place {
    #[inline]
    fn track(self) -> i64 {
        self.0 as i64
    }

    #[inline]
    fn angle(self) -> f64 {
        self.0 - self.track() as f64
    }
}

/// Seek time over distance, through the three times of the config.
#[derive(Clone)]
enum SeekCurve {
    /// The arm accelerates over short distances and coasts over long ones.
    RootAndLinear { root_ns: f64, linear_ns: f64 },
    /// For three times that no rising curve of that form passes through.
    Power { range_ns: f64, exponent: f64 },
}

impl SeekCurve {
    fn new(config: &Hdd) -> Self {
        let range_ns = (config.seek_max - config.seek_min).ns() as f64;
        let mean_ns = (config.seek_avg - config.seek_min).ns() as f64;
        // Between two random tracks, distance to the power p has the mean 2 / ((p + 1)(p + 2)).
        let root_ns = 5.0 * mean_ns - 5.0 / 3.0 * range_ns;
        if (0.0..=2.0 * range_ns).contains(&root_ns) {
            return Self::RootAndLinear { root_ns, linear_ns: range_ns - root_ns };
        }
        Self::Power { range_ns, exponent: ((1.0 + 8.0 * range_ns / mean_ns).sqrt() - 3.0) / 2.0 }
    }

    /// The time beyond the shortest seek, for a distance from 0 to 1.
    #[inline]
    fn extra_ns(&self, distance: f64) -> f64 {
        match *self {
            Self::RootAndLinear { root_ns, linear_ns } => root_ns * distance.sqrt() + linear_ns * distance,
            Self::Power { range_ns, exponent } => range_ns * distance.powf(exponent),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Mechanics {
    /// Each zone's first byte, and the bytes on each of its tracks.
    zones: [(u64, f64); ZONES],
    tracks_per_zone: f64,
    /// The share of the longest seek that one more track is.
    distance_per_track: f64,
    turn_ns: u64,
    seek_min_ns: f64,
    seek_curve: SeekCurve,
}

impl Mechanics {
    pub fn new(config: &Hdd) -> Self {
        let turn = Time::from_s_f64(60.0 / config.rpm);
        let [outer_bytes, inner_bytes] =
            [config.rate_outer, config.rate_inner].map(|rate| rate.bytes_per_s() * turn.s());
        let tracks = config.capacity.0 as f64 / ((outer_bytes + inner_bytes) / 2.0);
        let tracks_per_zone = tracks / ZONES as f64;
        let mut next_start = 0.0;
        let zones = std::array::from_fn(|zone| {
            let track_bytes = outer_bytes + (inner_bytes - outer_bytes) * zone as f64 / (ZONES - 1) as f64;
            let start = next_start;
            next_start += track_bytes * tracks_per_zone;
            (start as u64, track_bytes)
        });
        Self {
            zones,
            tracks_per_zone,
            distance_per_track: 1.0 / (tracks - 1.0).max(1.0),
            turn_ns: turn.ns(),
            seek_min_ns: config.seek_min.ns() as f64,
            seek_curve: SeekCurve::new(config),
        }
    }

    pub fn turn(&self) -> Time {
        Time::from_ns(self.turn_ns)
    }

    #[inline]
    pub fn place(&self, offset: u64) -> Place {
        let zone = self.zones.partition_point(|zone| zone.0 <= offset) - 1;
        let (start, track_bytes) = self.zones[zone];
        Place(zone as f64 * self.tracks_per_zone + (offset - start) as f64 / track_bytes)
    }

    /// The first byte that has not reached the head, `span` after it passed `from`.
    pub fn offset_after(&self, from: Place, span: Time) -> u64 {
        let tracks = from.0 + span.ns() as f64 / self.turn_ns as f64;
        let zone = ((tracks / self.tracks_per_zone) as usize).min(ZONES - 1);
        let (start, track_bytes) = self.zones[zone];
        start.saturating_add(((tracks - zone as f64 * self.tracks_per_zone) * track_bytes).ceil() as u64)
    }

    /// It is rounded down. A head that is early waits for the next sector, but lateness would add up to a lost turn.
    #[inline]
    pub fn transfer_time(&self, from: Place, to: Place) -> Time {
        Time::from_ns(((to.0 - from.0) * self.turn_ns as f64 + 1e-3) as u64)
    }

    /// The seek and the rotation that take the head from the track of `from` to `to`, starting at `start`.
    #[inline]
    pub fn positioning_time(&self, from: Place, to: Place, start: Time) -> Time {
        let (turn_ns, tracks) = (self.turn_ns as f64, to.track() - from.track());
        let angle_now = (start.ns() % self.turn_ns) as f64 / turn_ns;
        let seek_turns = self.seek_ns(tracks.unsigned_abs()) / turn_ns;
        let ahead = to.angle() - angle_now - seek_turns + ROUNDING_TURNS;
        let mut turns = seek_turns + (ahead - ahead.floor()) - ROUNDING_TURNS;
        if tracks == 1 {
            // The head can also follow the spiral there.
            turns = turns.min(1.0 - angle_now + to.angle());
        }
        Time::from_ns_f64(turns * turn_ns)
    }

    /// What passes the head while it waits over the track of `to`: the bytes just before that, and those from the
    /// track's end that come before its start.
    pub fn passing_before(&self, from: Place, to: Place, start: Time) -> [Range<u64>; 2] {
        let wait = self.positioning_time(from, to, start).ns().saturating_sub(self.seek_time(from, to).ns());
        let (first, track) = (to.0 - wait as f64 / self.turn_ns as f64, to.0.floor());
        [first.max(track)..to.0, first.min(track) + 1.0..track + 1.0].map(|places| {
            let [start, end] = [places.start, places.end].map(|place| self.offset_after(Place(place), Time::ZERO));
            start..end
        })
    }

    pub fn seek_time(&self, from: Place, to: Place) -> Time {
        Time::from_ns_f64(self.seek_ns(to.track().abs_diff(from.track())))
    }

    #[inline]
    fn seek_ns(&self, tracks: u64) -> f64 {
        match tracks {
            0 => 0.0,
            _ => self.seek_min_ns + self.seek_curve.extra_ns(((tracks - 1) as f64 * self.distance_per_track).min(1.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_never_loses_a_turn_whatever_its_rate() {
        for mb_per_s in 250..280 {
            let rate_outer = stacksim_core::Bandwidth::mb_per_s(mb_per_s);
            let (mechanics, mut now) = (Mechanics::new(&Hdd { rate_outer, ..Hdd::default() }), Time::ZERO);
            for request in 0..3000 {
                let [from, to] = [request, request + 1].map(|request| mechanics.place(request << 17));
                now += mechanics.positioning_time(from, from, now) + mechanics.transfer_time(from, to);
            }
            let simulated = 3000.0 * 131_072.0 / now.s() / 1e6;
            assert!((simulated / mb_per_s as f64 - 1.0).abs() < 1e-4, "{simulated} of {mb_per_s} MB/s");
        }
    }

    #[test]
    fn the_seek_curve_rises_through_its_three_times() {
        for (min, avg, max) in [(1, 6, 12), (2, 4, 20), (1, 10, 11), (5, 5, 5)] {
            let [seek_min, seek_avg, seek_max] = [min, avg, max].map(Time::from_ms);
            let mechanics = Mechanics::new(&Hdd { seek_min, seek_avg, seek_max, ..Hdd::default() });
            let tracks = mechanics.tracks_per_zone * ZONES as f64;
            let distances = || (0..10_000).map(|step| (f64::from(step) + 0.5) / 10_000.0);
            let seek_ms = |distance: f64| mechanics.seek_ns((distance * tracks) as u64) / 1e6;
            let mean_ms: f64 = distances().map(|distance| seek_ms(distance) * 2.0 * (1.0 - distance) / 10_000.0).sum();
            assert!((mean_ms - avg as f64).abs() < 0.01, "{mean_ms}");
            assert!((seek_ms(1.0) - max as f64).abs() < 0.01 && mechanics.seek_ns(1) == min as f64 * 1e6);
            assert!(distances().map(seek_ms).is_sorted());
        }
    }
}

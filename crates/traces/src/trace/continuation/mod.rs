//! A trace that goes on: it is played again and again, with other data in place of what it used only for a while.

mod files;

use std::{ops::Range, sync::Arc};

use files::FilePasses;
use stacksim_core::{
    Arrival, Chains, Demand, Interface, Miniature, Objects, Op, Pace, Request, Time, Workload,
    long_run::{Nature, Ongoing, Setting, Sizes},
    random::mix,
    spread_key,
};

use super::{NewData, recurrence::Recurrence, replay::Replay, survey::Survey};
use crate::Timing;

/// The trace's own data does not shrink. So a miniature's caches keep room for it this many times, its addresses span it
/// this many times if there is a cache, and its disks hold what stays of it this many times.
const CACHED_FOOTPRINTS: u64 = 2;
const SPANNED_FOOTPRINTS: u64 = 16;
const STORED_FOOTPRINTS: u64 = 32;
/// What file systems make of a device without a limit.
const UNLIMITED_DEVICE_BYTES: u64 = 1 << 40;

/// Files that fill less than this share of the disks in the service life are as good as steady.
const NOTABLE_GROWTH_SHARE: f64 = 0.02;

/// Addresses move in groups of this size, so that neighbours stay neighbours, and by multiples of this.
const GROUP_BYTES: u64 = 16 << 20;
const SHIFT_ALIGNMENT_BYTES: u64 = 1 << 20;

pub(super) struct Continuation {
    pub survey: Arc<Survey>,
    pub recurrence: Arc<Recurrence>,
    pub demand: Demand,
    pub least_requests: u64,
    /// The size that addresses wrap at, if any reaches beyond it.
    pub wrap_bytes: Option<u64>,
}

impl Continuation {
    /// The addresses of a miniature. The trace's own are folded into them.
    fn range(&self, divisor: f64) -> Range<u64> {
        let own = &self.recurrence.range;
        let full = self.wrap_bytes.map_or(own.start - own.start % SHIFT_ALIGNMENT_BYTES..own.end, |bytes| 0..bytes);
        let shrunk = |address: u64| (address as f64 / divisor) as u64 / SHIFT_ALIGNMENT_BYTES * SHIFT_ALIGNMENT_BYTES;
        if divisor == 1.0 { full } else { shrunk(full.start)..shrunk(full.end) }
    }

    fn grows(&self, stack: &Sizes, service_life: Time) -> bool {
        let Recurrence { growth_bytes, decay, .. } = *self.recurrence;
        // Without arrival times, a pass is taken to last a second.
        let passes = service_life.s() / self.survey.period().map_or(1.0, Time::s);
        let room_bytes = stack.devices.map_or(f64::INFINITY, |(bytes, count)| bytes as f64 * count as f64);
        match self.demand.interface {
            Interface::Block => false,
            Interface::KeyValue => growth_bytes > 0 && decay.recip() > passes.ln(),
            Interface::File => growth_bytes as f64 * passes > NOTABLE_GROWTH_SHARE * room_bytes,
        }
    }
}

impl Ongoing for Continuation {
    fn nature(&self, stack: &Sizes, service_life: Time) -> Nature {
        Nature {
            pass_requests: Some(self.survey.info.requests),
            grows: self.grows(stack, service_life),
            is_guessed: self.recurrence.has_transients,
            ..Nature::steady(Pace::Timed, self.least_requests)
        }
    }

    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand> {
        let footprint_bytes = self.recurrence.footprint_bytes.max(self.survey.largest_request_bytes);
        miniature.kept_bytes = footprint_bytes.saturating_mul(CACHED_FOOTPRINTS);
        let (device_bytes, devices) = stack.devices.unwrap_or((UNLIMITED_DEVICE_BYTES, 1));
        let stored_bytes = (device_bytes as f64 * devices as f64 / miniature.divisor) as u64;
        let has_room = match self.demand.interface {
            Interface::Block => {
                let range = self.range(miniature.divisor);
                (miniature.data_bytes, miniature.stays_in_place, miniature.life_divisor) = (Some(range.end), true, 1.0);
                let spanned_footprints = if stack.caches.is_empty() { 1 } else { SPANNED_FOOTPRINTS };
                (range.end - range.start) / spanned_footprints >= footprint_bytes.max(1)
                    && stored_bytes / STORED_FOOTPRINTS >= self.recurrence.recurring_bytes
            }
            Interface::File => {
                (miniature.file_bytes, miniature.life_divisor) = (Some(self.recurrence.file_bytes), 1.0);
                stored_bytes / devices.max(STORED_FOOTPRINTS) >= footprint_bytes
            }
            Interface::KeyValue => true,
        };
        let mut demand = self.demand.clone();
        demand.preload.iter_mut().for_each(|old| old.rows = shrunk_rows(old.rows, miniature.divisor));
        (has_room || miniature.divisor == 1.0).then_some(demand)
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        let mut range = self.range(setting.miniature.divisor);
        range.end = range.end.min(setting.capacity_bytes.unwrap_or(u64::MAX));
        Box::new(Passes {
            trace: self,
            replay: Replay::new(&self.survey, self.survey.info.requests, None),
            number: 0,
            divisor: setting.miniature.divisor,
            new_data: NewData::new(self.recurrence.decay, setting.guess, seed),
            origin: self.range(1.0).start,
            range,
            files: FilePasses::new(&self.recurrence, setting),
        })
    }
}

fn shrunk_rows(rows: u64, divisor: f64) -> u64 {
    (rows as f64 / divisor).ceil() as u64
}

struct Passes<'a> {
    trace: &'a Continuation,
    replay: Replay<'a>,
    number: u64,
    divisor: f64,
    new_data: NewData,
    /// The trace's own address that goes to the start of `range`.
    origin: u64,
    range: Range<u64>,
    files: FilePasses,
}

impl Passes<'_> {
    #[inline]
    fn copy_of(&self, data: u64) -> u64 {
        self.new_data.copy_of(data, self.number, self.divisor)
    }

    #[inline]
    fn place_block(&self, request: &mut Request) {
        let (range_bytes, recurrence) = (self.range.end - self.range.start, &self.trace.recurrence);
        let stays = request.op == Op::Discard || recurrence.address_recurs(request.offset);
        let copy = if stays { 0 } else { self.copy_of(request.offset / GROUP_BYTES) };
        let alignment = SHIFT_ALIGNMENT_BYTES.min((range_bytes / 256).next_power_of_two()).max(4096);
        // A range that ends within a page must not move the requests that wrap around it off theirs.
        let turn_bytes = range_bytes.max(1).next_multiple_of(alignment);
        let shift = if copy == 0 { 0 } else { mix(copy) % turn_bytes / alignment * alignment };
        request.length = request.length.min(range_bytes);
        request.offset =
            self.range.start + ((request.offset - self.origin + shift) % turn_bytes).min(range_bytes - request.length);
    }

    #[inline]
    fn place_key(&self, key: u64) -> u64 {
        let (order, uses) = (&self.trace.survey.key_order, self.trace.recurrence.uses_of(key));
        if let Some((_, length)) = order.tail.filter(|&(start, length)| (start..start + length).contains(&key)) {
            return key + self.number * length;
        } else if let Some(rows) =
            order.preload.map(|old| old.rows).filter(|&rows| key.is_multiple_of(spread_key(1, rows)))
        {
            let kept_rows = shrunk_rows(rows, self.divisor);
            return spread_key((key / spread_key(1, rows) * kept_rows / rows).min(kept_rows - 1), kept_rows);
        } else if !uses.recurs() {
            return Some(self.copy_of(key)).filter(|&copy| copy > 0).map_or(key, |copy| mix(key ^ mix(copy)));
        } else if self.divisor == 1.0 {
            return key;
        }
        // A miniature merges keys that are about as popular as each other.
        let popularity = uses.count.ilog2();
        let merged_keys = (self.trace.recurrence.keys_by_popularity[popularity as usize] as f64 / self.divisor).ceil();
        mix(mix(popularity.into()) ^ (mix(key) % merged_keys as u64))
    }
}

impl Workload for Passes<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        let survey = &*self.trace.survey;
        let mut arrival = match self.replay.next_arrival(objects, chains)? {
            Some(arrival) => arrival,
            None => {
                let ended = std::mem::replace(&mut self.replay, Replay::new(survey, survey.info.requests, None));
                self.number += 1;
                self.replay.namespace.inherited = self.files.hand_over(&ended.namespace, &self.trace.recurrence);
                return self.next_arrival(objects, chains);
            }
        };
        let request = &mut arrival.request;
        match survey.info.interface {
            _ if matches!(request.op, Op::Flush | Op::Control(_)) => {}
            Interface::Block => self.place_block(request),
            Interface::KeyValue => request.target = self.place_key(request.target),
            Interface::File => self.files.keep_appending(request),
        }
        if survey.reading.timing == Timing::Arrivals {
            arrival.time += survey.period().unwrap_or_default() * self.number;
        }
        Ok(Some(arrival))
    }
}

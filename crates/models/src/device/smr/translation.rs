//! The translation layer: sends each write to its band or to the persistent cache, and chooses the band to clean.

use std::ops::Range;

use stacksim_core::{Cause, Chain, Context, Findings, Op, Request, Time, config::Site};

use super::{
    Smr,
    bands::Bands,
    cleaning::Cleaning,
    log::Log,
    map::Map,
    owners::share,
    pacing::Pacing,
    stats::{Fill, Stats},
    streams::Streams,
};
use crate::{
    device::hdd::{Arm, Mechanics, Recording, Route, Stretch, Urgency},
    shared::length,
};

/// What it costs the simulator to map a write into the cache, and to clean it out again.
const EFFORT_PER_LOGGED_WRITE: u64 = 8;

/// The extents that are carried to the log's head in one step.
const CARRIED_EXTENTS: usize = 8;

pub(super) struct Translation {
    bands: Bands,
    log: Log,
    map: Map,
    streams: Streams,
    /// Begun and not finished. The host may have the arm between its steps.
    cleaning: Option<Cleaning>,
    pacing: Pacing,
    writes_back: bool,
    clean_step: Time,
    stats: Stats,
    /// The bytes of the entry being gathered.
    entry_parts: Vec<(Chain, u64)>,
    logged_entries: u64,
    entry_overhead: Time,
    map_entries: u64,
    map_save_entries: u64,
    map_save_time: Time,
    scratch_address: u64,
    idle_delay: Time,
    cache_cause: Cause,
    cleaning_cause: Cause,
}

impl Translation {
    pub fn new(config: &Smr, site: &mut Site<'_>, mechanics: Mechanics) -> Self {
        Self {
            entry_overhead: mechanics.turn() * config.log_entry_turns.into(),
            bands: Bands::new(config, mechanics),
            log: Log::new(config),
            map: Map::new(config.map_entries),
            streams: Streams::new(config),
            cleaning: None,
            pacing: Pacing::new(config.clean_from.get()),
            writes_back: config.write_back,
            clean_step: config.clean_step,
            stats: Stats::default(),
            entry_parts: Vec::new(),
            logged_entries: 0,
            map_entries: config.map_entries,
            map_save_entries: config.map_save_entries,
            map_save_time: config.map_save_time,
            scratch_address: config.persistent_cache.0,
            idle_delay: config.idle_delay,
            cache_cause: site.cause("persistent-cache"),
            cleaning_cause: site.cause("cleaning"),
        }
    }

    fn fill(&self) -> Fill {
        Fill { bytes_share: self.log.used_share(), map_share: self.map.used_share() }
    }

    /// Data that keeps being overwritten leaves a log full of dead copies behind a few live ones. Those are carried
    /// to the head, which spares cleaning their bands. Returns whether there were any.
    fn carry_forward(&mut self, ctx: &mut Context<'_>, arm: &mut Arm) -> bool {
        let (first_new, mut carried) = (self.log.next_record(), 0);
        while carried < CARRIED_EXTENTS
            && !self.pacing.is_on(self.map.used_share())
            && let Some((band, record)) = self.log.oldest().filter(|oldest| oldest.1 < first_new)
            && let Some((extent, chain)) = self.map.straggler(band, record)
            && self.log.has_room_for(length(&extent.bytes))
        {
            let (address, bytes) = (self.log.address_of(extent.position), length(&extent.bytes));
            let chain = ctx.because(chain, self.cleaning_cause);
            arm.sweep(address..address + bytes);
            ctx.record_media(Op::Read, &[(chain, bytes)]);
            self.entry_parts.push((chain, bytes));
            self.map.carry(&mut self.log, band, extent.bytes);
            carried += 1;
        }
        if carried > 0 {
            self.write_entry(ctx, arm);
        }
        carried > 0
    }

    /// First in, first out, since only the oldest data frees room in the log.
    fn next_cleaning(&mut self, ctx: &mut Context<'_>, urgency: Urgency) -> Cleaning {
        let (cached, unfinished) = (self.log.oldest().map(|oldest| oldest.0), self.streams.oldest_unfinished());
        let is_stream_held = urgency == Urgency::Forced(Route::InPlace) && self.streams.has_too_many_unfinished();
        let band = if is_stream_held { unfinished } else { cached.or(unfinished) };
        let band = band.expect("an empty cache has room for any write");

        let (extents, mut owners) = self.map.claim(band);
        self.streams.claim(band, &mut owners);
        let owners = owners.parts().iter().map(|&(chain, bytes)| (ctx.because(chain, self.cleaning_cause), bytes));
        let cached = extents.iter().map(|extent| {
            let address = self.log.address_of(extent.position);
            address..address + length(&extent.bytes)
        });
        let home = self.bands.address_of(band)..self.bands.address_of(self.bands.around(band).end);
        Cleaning::new(band, self.log.next_record(), home, self.scratch_address, cached.collect(), owners.collect())
    }
}

impl Recording for Translation {
    fn home_address(&self, offset: u64) -> u64 {
        self.bands.address_of(offset)
    }

    fn locate(&self, offset: u64) -> Stretch {
        match self.map.at_or_after(offset) {
            Some(extent) if extent.bytes.start <= offset => {
                let address = self.log.address_of(extent.position) + (offset - extent.bytes.start);
                Stretch { start: offset, end: extent.bytes.end, address }
            }
            next => {
                let end = next.map_or(u64::MAX, |extent| extent.bytes.start);
                Stretch { start: offset, end, address: self.home_address(offset) }
            }
        }
    }

    fn route(&mut self, now: Time, write: &Request) -> Route {
        self.streams.route(&self.bands, now, write)
    }

    fn has_room_for(&self, bytes: &Range<u64>, route: Route) -> bool {
        match route {
            Route::InPlace => !self.streams.has_too_many_unfinished() && self.map.has_room_for(bytes, 0),
            Route::Log => {
                self.log.has_room_for(length(bytes))
                    && self.map.has_room_for(bytes, self.bands.split(bytes).count() as u64)
            }
        }
    }

    fn admit_to_log(&mut self) -> bool {
        let is_admitted = self.pacing.admit(self.fill().share());
        self.stats.is_stall_over |= is_admitted;
        is_admitted
    }

    fn write_in_place(&mut self, now: Time, bytes: &Range<u64>) {
        self.bands.split(bytes).for_each(|(band, piece)| self.map.remove(&mut self.log, band, &piece));
        self.stats.note_write(now, Route::InPlace, self.fill());
    }

    fn log_address(&self) -> Option<u64> {
        Some(self.log.head_address())
    }

    fn add_to_entry(&mut self, ctx: &mut Context<'_>, bytes: &Range<u64>, parts: &[(Chain, u64)]) {
        ctx.record_effort(EFFORT_PER_LOGGED_WRITE);
        for (band, piece) in self.bands.split(bytes) {
            self.map.insert(&mut self.log, band, piece.clone(), share(length(&piece), parts));
        }
        self.entry_parts.extend(parts.iter().map(|&(chain, bytes)| (ctx.because(chain, self.cache_cause), bytes)));
    }

    fn write_entry(&mut self, ctx: &mut Context<'_>, arm: &mut Arm) {
        ctx.record_media(Op::Write, &self.entry_parts);
        self.entry_parts.clear();
        // Writes that are let in one by one could have waited in the buffer for each other, and so share an entry's room.
        let is_packed = self.writes_back && self.pacing.is_near(self.fill().share());
        arm.sweep(self.log.close_entry(!is_packed));
        arm.hold(self.entry_overhead);
        self.logged_entries += 1;
        if self.logged_entries.is_multiple_of(self.map_save_entries) {
            arm.hold(self.map_save_time);
        }
        self.stats.note_write(ctx.now(), Route::Log, self.fill());
        debug_assert!(self.fill().bytes_share <= 1.0 && self.fill().map_share <= 1.0);
    }

    fn idle_delay_to_clean(&self) -> Option<Time> {
        let is_dirty = self.cleaning.is_some() || self.map.dirty_bands() + self.streams.unfinished_bands() > 0;
        is_dirty.then_some(self.idle_delay)
    }

    fn start_cleaning(&mut self, ctx: &mut Context<'_>, arm: &mut Arm, urgency: Urgency) {
        self.stats.start_cleaning(ctx.now(), urgency);
        if urgency == Urgency::Forced(Route::Log) && self.cleaning.is_none() && self.carry_forward(ctx, arm) {
            return;
        }
        let mut cleaning = self.cleaning.take().unwrap_or_else(|| self.next_cleaning(ctx, urgency));
        let freed_writes =
            cleaning.step(ctx, arm, if urgency == Urgency::Settling { Time::DAY } else { self.clean_step });
        self.pacing.earn(freed_writes, self.fill().share());
        self.cleaning = Some(cleaning);
    }

    fn end_cleaning(&mut self, now: Time) {
        let done = self.cleaning.take_if(|cleaning| cleaning.is_done());
        done.iter().for_each(|done| self.map.retire(&mut self.log, done.band, done.end_record));
        self.stats.end_cleaning(now, done.is_some());
    }

    fn begin_settling(&mut self, now: Time) {
        self.stats.begin_settling(now, self.fill());
    }

    fn end_streams(&mut self) {
        self.streams.end_all(&self.bands);
    }

    fn begin_measuring(&mut self) {
        self.stats.begin_measuring(self.fill());
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("cache_bytes_share", self.log.used_share());
        record("cache_map_share", self.map.used_share());
        record("dirty_bands", self.map.dirty_bands() as f64);
    }

    fn turnovers(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("persistent cache", self.log.turnovers().max(self.log.next_record() as f64 / self.map_entries as f64));
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.stats.report(findings);
    }

    fn audit(&self) -> Result<(), String> {
        self.map.audit(&self.log, &self.bands)
    }
}

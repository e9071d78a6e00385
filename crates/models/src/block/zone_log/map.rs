//! Where each of the host's offsets lies among the device's addresses.

use std::{collections::VecDeque, ops::Range};

use rangemap::RangeMap;
use stacksim_core::Chain;

use crate::{
    device::ssd::{Candidate, VictimChoice},
    shared::{length, overlap},
};

/// Policies count in pages of this size.
pub(super) const PAGE_BYTES: u64 = 4096;

/// Data that lies in a row.
#[derive(Clone)]
pub(super) struct Extent {
    pub offsets: Range<u64>,
    /// What to add to an offset for its address, wrapping around.
    pub shift: u64,
    pub chain: Chain,
}

impl Extent {
    pub fn address(&self) -> u64 {
        self.offsets.start.wrapping_add(self.shift)
    }

    pub fn part(&self, offsets: &Range<u64>) -> Self {
        Self { offsets: overlap(&self.offsets, offsets), ..*self }
    }
}

#[derive(Default)]
struct Zone {
    /// All that was written to it, valid or not.
    written: Vec<Extent>,
    valid_bytes: u64,
    /// Set while it is full and no victim.
    filled_at: Option<u64>,
    /// What the policy last heard of it.
    offered: Option<Candidate>,
    origin: Option<(u8, u64)>,
}

#[derive(Clone, Copy)]
pub(super) struct Writer {
    pub stream: u8,
    pub is_cleaner: bool,
    /// The pages that the host has written.
    pub now: u64,
}

/// The zone being cleaned.
pub(super) struct Victim {
    pub zone: u64,
    /// What is left to look at in it.
    pub rest: VecDeque<Extent>,
    /// Its stream and when it was opened, unless it is from before the run.
    pub origin: Option<(u8, u64)>,
}

pub(super) struct ZoneMap {
    pub zone_bytes: u64,
    pub empty_zones: VecDeque<u64>,
    shifts: RangeMap<u64, u64>,
    zones: Vec<Zone>,
    /// By stream, the addresses left in its zone.
    room: Vec<Range<u64>>,
    /// The empty zones that the host may not take, since the cleaner may need one for each of its streams.
    cleaner_zones: usize,
    zones_filled: u64,
    /// Whether the host and the cleaner have written to the same stream.
    is_shared: bool,
    host_streams: u128,
}

impl ZoneMap {
    pub fn new(zone_bytes: u64, zones: u64, full_zones: u64, streams: u8) -> Self {
        let full = |zone: u64| Zone {
            written: vec![Extent {
                offsets: zone * zone_bytes..(zone + 1) * zone_bytes,
                shift: 0,
                chain: Chain::PRE_EXISTING,
            }],
            valid_bytes: zone_bytes,
            filled_at: Some(zone),
            ..Zone::default()
        };
        Self {
            zone_bytes,
            empty_zones: (full_zones..zones).collect(),
            shifts: (full_zones > 0).then_some((0..full_zones * zone_bytes, 0)).into_iter().collect(),
            zones: (0..zones).map(|zone| if zone < full_zones { full(zone) } else { Zone::default() }).collect(),
            room: vec![0..0; streams.into()],
            cleaner_zones: usize::from(streams - 1).max(1),
            zones_filled: full_zones,
            is_shared: false,
            host_streams: 0,
        }
    }

    /// The parts of `offsets` that hold data.
    pub fn find(&self, offsets: &Range<u64>, chain: Chain) -> impl Iterator<Item = Extent> {
        let found = self.shifts.overlapping(offsets).map(move |(mapped, &shift)| Extent {
            offsets: overlap(mapped, offsets),
            shift,
            chain,
        });
        found.filter(|extent| !extent.offsets.is_empty())
    }

    pub fn valid_parts(&self, extent: &Extent) -> Vec<Extent> {
        self.find(&extent.offsets, extent.chain).filter(|found| found.shift == extent.shift).collect()
    }

    pub fn discard(&mut self, offsets: Range<u64>) {
        for extent in self.find(&offsets, Chain::USER).collect::<Vec<_>>() {
            let addresses = extent.address()..extent.address() + length(&extent.offsets);
            for zone in addresses.start / self.zone_bytes..addresses.end.div_ceil(self.zone_bytes) {
                self.zones[zone as usize].valid_bytes -=
                    length(&overlap(&addresses, &(zone * self.zone_bytes..(zone + 1) * self.zone_bytes)));
            }
        }
        if !offsets.is_empty() {
            self.shifts.remove(offsets);
        }
    }

    /// Places as much of `offsets` as fits in one zone, and takes that off their front.
    pub fn append(&mut self, writer: Writer, offsets: &mut Range<u64>, chain: Chain) -> Option<Extent> {
        let room = &mut self.room[usize::from(writer.stream)];
        // The host shares a stream with the cleaner under some policies, and must then leave it the rest of its zone.
        let needed_zones = self.cleaner_zones + usize::from(room.is_empty());
        if offsets.is_empty()
            || !writer.is_cleaner && self.empty_zones.len() < needed_zones && (room.is_empty() || self.is_shared)
        {
            return None;
        } else if room.is_empty() {
            let start = self.empty_zones.pop_front()? * self.zone_bytes;
            *room = start..start + self.zone_bytes;
            self.zones[(start / self.zone_bytes) as usize].origin = Some((writer.stream, writer.now));
        }
        self.is_shared |= writer.is_cleaner && self.host_streams >> writer.stream & 1 == 1;
        self.host_streams |= u128::from(!writer.is_cleaner) << writer.stream;
        let bytes = length(offsets).min(length(room));
        let extent = Extent {
            offsets: offsets.start..offsets.start + bytes,
            shift: room.start.wrapping_sub(offsets.start),
            chain,
        };
        (offsets.start, room.start) = (offsets.start + bytes, room.start + bytes);
        let is_full = room.is_empty();
        self.discard(extent.offsets.clone());
        self.shifts.insert(extent.offsets.clone(), extent.shift);
        let zone = &mut self.zones[(extent.address() / self.zone_bytes) as usize];
        (zone.valid_bytes, zone.filled_at) = (zone.valid_bytes + bytes, is_full.then_some(self.zones_filled));
        self.zones_filled += u64::from(is_full);
        match zone.written.last_mut() {
            Some(last) if (last.offsets.end, last.shift, last.chain) == (extent.offsets.start, extent.shift, chain) => {
                last.offsets.end += bytes
            }
            _ => zone.written.push(extent.clone()),
        }
        Some(extent)
    }

    /// Tells the policy what has changed since it last chose, and has it choose.
    pub fn take_victim(&mut self, policy: &mut dyn VictimChoice) -> Option<Victim> {
        for (block, zone) in (0..).zip(&mut self.zones) {
            let valid_pages = zone.valid_bytes.div_ceil(PAGE_BYTES) as u32;
            let now = zone.filled_at.map(|filled_at| Candidate { valid_pages, filled_at, block });
            match (std::mem::replace(&mut zone.offered, now), now) {
                (None, Some(new)) => policy.insert(new),
                (Some(old), Some(new)) if old != new => policy.update(old, new),
                _ => {}
            }
        }
        let number = policy.choose(self.zones_filled)?;
        let zone = &mut self.zones[number as usize];
        policy.remove(zone.offered.take()?);
        zone.filled_at = None;
        Some(Victim { zone: number.into(), rest: std::mem::take(&mut zone.written).into(), origin: zone.origin })
    }

    pub fn audit(&self) -> Result<(), String> {
        let mapped: u64 = self.shifts.iter().map(|(offsets, _)| length(offsets)).sum();
        let is_sound = mapped == self.zones.iter().map(|zone| zone.valid_bytes).sum::<u64>()
            && self.empty_zones.iter().all(|&zone| self.zones[zone as usize].valid_bytes == 0);
        if is_sound { Ok(()) } else { Err("the zones' valid bytes are not those of the map".into()) }
    }
}

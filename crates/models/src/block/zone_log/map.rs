//! Where each of the host's offsets lies among the device's addresses.

use std::{collections::VecDeque, ops::Range};

use rangemap::RangeMap;
use stacksim_core::Chain;

use crate::shared::{length, overlap};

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
    is_full: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Writer {
    Host,
    Cleaner,
}

pub(super) struct ZoneMap {
    pub zone_bytes: u64,
    pub empty_zones: VecDeque<u64>,
    shifts: RangeMap<u64, u64>,
    zones: Vec<Zone>,
    /// By writer, the addresses left in its zone.
    room: [Range<u64>; 2],
}

impl ZoneMap {
    pub fn new(zone_bytes: u64, zones: u64, full_zones: u64) -> Self {
        let full = |zone: u64| Zone {
            written: vec![Extent {
                offsets: zone * zone_bytes..(zone + 1) * zone_bytes,
                shift: 0,
                chain: Chain::PRE_EXISTING,
            }],
            valid_bytes: zone_bytes,
            is_full: true,
        };
        Self {
            zone_bytes,
            empty_zones: (full_zones..zones).collect(),
            shifts: (full_zones > 0).then_some((0..full_zones * zone_bytes, 0)).into_iter().collect(),
            zones: (0..zones).map(|zone| if zone < full_zones { full(zone) } else { Zone::default() }).collect(),
            room: [0..0, 0..0],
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

    /// Places as much of `offsets` as fits in one zone, and takes that off their front. The last empty zone is the cleaner's.
    pub fn append(&mut self, writer: Writer, offsets: &mut Range<u64>, chain: Chain) -> Option<Extent> {
        let room = &mut self.room[writer as usize];
        if offsets.is_empty() || room.is_empty() && matches!(writer, Writer::Host) && self.empty_zones.len() < 2 {
            return None;
        } else if room.is_empty() {
            let start = self.empty_zones.pop_front()? * self.zone_bytes;
            *room = start..start + self.zone_bytes;
        }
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
        (zone.valid_bytes, zone.is_full) = (zone.valid_bytes + bytes, is_full);
        match zone.written.last_mut() {
            Some(last) if (last.offsets.end, last.shift, last.chain) == (extent.offsets.start, extent.shift, chain) => {
                last.offsets.end += bytes
            }
            _ => zone.written.push(extent.clone()),
        }
        Some(extent)
    }

    /// The full zone with the least valid data, and what was written to it.
    pub fn take_emptiest(&mut self) -> Option<(u64, VecDeque<Extent>)> {
        let (number, zone) =
            (0..).zip(&mut self.zones).filter(|(_, zone)| zone.is_full).min_by_key(|(_, zone)| zone.valid_bytes)?;
        zone.is_full = false;
        Some((number, std::mem::take(&mut zone.written).into()))
    }

    pub fn audit(&self) -> Result<(), String> {
        let mapped: u64 = self.shifts.iter().map(|(offsets, _)| length(offsets)).sum();
        let is_sound = mapped == self.zones.iter().map(|zone| zone.valid_bytes).sum::<u64>()
            && self.empty_zones.iter().all(|&zone| self.zones[zone as usize].valid_bytes == 0);
        if is_sound { Ok(()) } else { Err("the zones' valid bytes are not those of the map".into()) }
    }
}

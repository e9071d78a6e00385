//! Which offsets make up which band. Nothing is stored for a band, so capacity costs no memory.

use std::ops::Range;

use stacksim_core::Time;

use super::Smr;
use crate::device::hdd::Mechanics;

/// Bands begin on a physical sector.
pub(super) const SECTOR_BYTES: u64 = 4096;

pub(super) struct Bands {
    mechanics: Mechanics,
    /// Bands have equally many tracks, so each takes this long to pass the head.
    pass_time: Time,
    first_address: u64,
    capacity_bytes: u64,
}

impl Bands {
    pub fn new(config: &Smr, mechanics: Mechanics) -> Self {
        let pass_ns = (config.band_size.0 as f64 * 1e9 / config.rate_outer.bytes_per_s()).ceil();
        let pass_time = Time::from_ns(pass_ns as u64);
        Self { mechanics, pass_time, first_address: config.reserved_bytes(), capacity_bytes: config.capacity.0 }
    }

    pub fn address_of(&self, offset: u64) -> u64 {
        self.first_address + offset
    }

    /// The offsets of the band that holds `offset`.
    pub fn around(&self, offset: u64) -> Range<u64> {
        let [first, place] = [0, offset].map(|offset| self.mechanics.place(self.address_of(offset)));
        let start_of = |band: u64| {
            let start = self.mechanics.offset_after(first, self.pass_time * band).saturating_sub(self.first_address);
            (start + SECTOR_BYTES / 2) / SECTOR_BYTES * SECTOR_BYTES
        };
        // Rounding to sectors may have moved an edge past `offset`.
        let near = self.mechanics.transfer_time(first, place).ns() / self.pass_time.ns();
        let band = match start_of(near)..start_of(near + 1) {
            band if offset < band.start => start_of(near - 1)..band.start,
            band if offset >= band.end => band.end..start_of(near + 2),
            band => band,
        };
        band.start..band.end.min(self.capacity_bytes.max(offset + 1))
    }

    /// The part of `bytes` in each band that they touch, after that band's first offset.
    pub fn split(&self, bytes: &Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        let mut rest = bytes.clone();
        std::iter::from_fn(move || {
            let band = (!rest.is_empty()).then(|| self.around(rest.start))?;
            let piece = rest.start..band.end.min(rest.end);
            rest.start = piece.end;
            Some((band.start, piece))
        })
    }
}

#[cfg(test)]
mod tests {
    use stacksim_core::Bytes;

    use super::*;
    use crate::{device::hdd::Hdd, shared::length};

    #[test]
    fn bands_tile_the_disk_and_shrink_with_the_rate() {
        let config = Smr::default();
        let capacity = Bytes(config.capacity.0 + config.reserved_bytes());
        let bands = Bands::new(&config, Mechanics::new(&Hdd { capacity, ..Hdd::from(&config) }));
        let all: Vec<_> = bands.split(&(0..config.capacity.0)).map(|(_, band)| band).collect();
        assert!(all.iter().all(|band| bands.around(band.start) == *band && bands.around(band.end - 1) == *band));
        assert_eq!(length(&all[0]), 40 << 20);
        assert!(length(&all[all.len() - 2]).abs_diff((40 << 20) * 110 / 190) <= SECTOR_BYTES);
    }
}

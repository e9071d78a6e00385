//! The room in the persistent cache: a circular log, which frees nothing behind its oldest live data.
//!
//! A *position* counts every byte that the log has ever taken, and does not wrap.

use std::{collections::VecDeque, ops::Range};

use super::Smr;

/// Counts records from the start of the run.
pub(super) type RecordId = u64;

/// The part of one logged write that lies in one band.
struct Record {
    band: u64,
    entry_position: u64,
    /// The extents of the map that point into it.
    live_extents: u32,
}

pub(super) struct Log {
    /// From the oldest that is live.
    records: VecDeque<Record>,
    first_record: RecordId,
    /// The position of the entry being gathered, and what it holds so far.
    head: u64,
    gathered_bytes: u64,
    capacity_bytes: u64,
    entry_min_bytes: u64,
    entry_max_bytes: u64,
}

impl Log {
    pub fn new(config: &Smr) -> Self {
        Self {
            records: VecDeque::new(),
            first_record: 0,
            head: 0,
            gathered_bytes: 0,
            capacity_bytes: config.persistent_cache.0,
            entry_min_bytes: config.log_entry_min.0,
            entry_max_bytes: config.log_entry_max.0,
        }
    }

    pub fn address_of(&self, position: u64) -> u64 {
        position % self.capacity_bytes
    }

    pub fn head_address(&self) -> u64 {
        self.address_of(self.head)
    }

    fn used_bytes(&self) -> u64 {
        self.records.front().map_or(0, |oldest| self.head - oldest.entry_position)
    }

    pub fn used_share(&self) -> f64 {
        self.used_bytes() as f64 / self.capacity_bytes as f64
    }

    pub fn turnovers(&self) -> f64 {
        self.head as f64 / self.capacity_bytes as f64
    }

    pub fn has_room_for(&self, bytes: u64) -> bool {
        let entry_bytes = (self.gathered_bytes + bytes).max(self.entry_min_bytes);
        (self.gathered_bytes == 0 || entry_bytes <= self.entry_max_bytes)
            && self.used_bytes() + entry_bytes <= self.capacity_bytes
    }

    pub fn next_record(&self) -> RecordId {
        self.first_record + self.records.len() as u64
    }

    /// Adds a record with one live extent to the entry being gathered. Returns it, and the position of its data.
    pub fn append(&mut self, band: u64, bytes: u64) -> (RecordId, u64) {
        let added = (self.next_record(), self.head + self.gathered_bytes);
        self.records.push_back(Record { band, entry_position: self.head, live_extents: 1 });
        self.gathered_bytes += bytes;
        added
    }

    /// Ends the entry being gathered. Returns its addresses, as if the log did not wrap within it.
    pub fn close_entry(&mut self, is_padded: bool) -> Range<u64> {
        let least_bytes = if is_padded { self.entry_min_bytes } else { 0 };
        let (start, bytes) = (self.head_address(), std::mem::take(&mut self.gathered_bytes).max(least_bytes));
        self.head += bytes;
        start..start + bytes
    }

    pub fn add_extent(&mut self, record: RecordId) {
        self.records[(record - self.first_record) as usize].live_extents += 1;
    }

    pub fn drop_extent(&mut self, record: RecordId) {
        self.records[(record - self.first_record) as usize].live_extents -= 1;
        while self.records.front().is_some_and(|oldest| oldest.live_extents == 0) {
            self.records.pop_front();
            self.first_record += 1;
        }
    }

    /// The band and the record of the oldest live data.
    pub fn oldest(&self) -> Option<(u64, RecordId)> {
        self.records.front().map(|oldest| (oldest.band, self.first_record))
    }

    /// Checks the log against the band, record and positions of every extent in the map.
    pub fn audit(&self, extents: impl Iterator<Item = (u64, RecordId, Range<u64>)>) -> Result<(), String> {
        if self.used_bytes() > self.capacity_bytes {
            return Err(format!("the persistent cache holds {} bytes", self.used_bytes()));
        }
        let mut counts = vec![0; self.records.len()];
        for (band, id, positions) in extents {
            let index = id.wrapping_sub(self.first_record) as usize;
            let holds = |record: &Record| record.band == band && record.entry_position <= positions.start;
            if !self.records.get(index).is_some_and(holds) || positions.end > self.head {
                return Err(format!("the map points to {positions:?}, which the log does not hold for that band"));
            }
            counts[index] += 1;
        }
        let agrees = self.records.iter().map(|record| record.live_extents).eq(counts);
        if agrees { Ok(()) } else { Err("the log and the map disagree on what is live".to_owned()) }
    }
}

//! The segments of data that a disk can serve without its arm, and the read-ahead that extends the latest.

use std::ops::Range;

use stacksim_core::{Chain, Time};

use super::{
    Stretch,
    mechanics::{Mechanics, Place},
};
use crate::shared::length;

/// Among a miniature's few addresses, a read may follow another by chance. It counts as a stream's only if that other
/// was one of this many latest, or if this many have followed each other.
const RECENT_SEGMENTS: usize = 16;
const STREAM_READS: u32 = 3;

/// The head reading on from the end of a read.
struct ReadAhead {
    /// The head is at `offset` at `time`.
    offset: u64,
    time: Time,
    limit: u64,
    /// The data that lies ahead of the head.
    stretch: Stretch,
    chain: Chain,
}

impl ReadAhead {
    fn reads_before(&self, time: Time) -> bool {
        self.offset < self.limit && self.time < time
    }
}

struct Segment {
    bytes: Range<u64>,
    /// Where the host's last read in it ended.
    next_offset: u64,
    /// How many reads in a row have begun where the one before ended.
    streak: u32,
}

impl Segment {
    fn note_read(&mut self, bytes: Range<u64>) {
        self.streak = if bytes.start == self.next_offset { self.streak.saturating_add(1) } else { 0 };
        self.next_offset = bytes.end;
    }
}

pub(super) struct ReadCache {
    /// Least recently used first.
    segments: Vec<Segment>,
    /// How often a segment has been put last, which a new or changed one always is.
    uses: u64,
    max_segments: usize,
    /// How many of the latest serve any read. In a miniature the others serve only the streams that go on in them.
    held_segments: usize,
    segment_bytes: u64,
    capacity_bytes: u64,
    read_ahead: Option<ReadAhead>,
}

impl ReadCache {
    pub fn new(max_segments: usize, held_share: f64, segment_bytes: u64, capacity_bytes: u64) -> Self {
        let held_segments = (max_segments as f64 * held_share).ceil() as usize;
        Self {
            segments: Vec::new(),
            uses: 0,
            max_segments,
            held_segments,
            segment_bytes,
            capacity_bytes,
            read_ahead: None,
        }
    }

    /// The first byte of `bytes` that must come from the platter. A queued read asks after every job, so its
    /// `searched_uses`, at first 0, keeps it from searching the segments that have not changed since.
    pub fn first_missing(&mut self, bytes: &Range<u64>, searched_uses: &mut u64) -> u64 {
        let unchanged = (self.segments.len() as u64).saturating_sub(self.uses - *searched_uses) as usize;
        let [first_held, first_recent] =
            [self.held_segments, RECENT_SEGMENTS].map(|count| self.segments.len().saturating_sub(count));
        let holders = (unchanged..).zip(&self.segments[unchanged..]).filter(|&(index, segment)| {
            let is_stream =
                || segment.next_offset == bytes.start && (index >= first_recent || segment.streak >= STREAM_READS);
            segment.bytes.contains(&bytes.start) && (index >= first_held || is_stream())
        });
        let Some((index, end)) =
            holders.map(|(index, segment)| (index, segment.bytes.end)).max_by_key(|holder| holder.1)
        else {
            *searched_uses = self.uses;
            return bytes.start;
        };
        self.segments[index].note_read(bytes.start..end.min(bytes.end));
        self.segments[index..].rotate_left(1);
        self.uses += 1;
        // Any segment may hold the rest.
        *searched_uses = 0;
        end.min(bytes.end)
    }

    /// Keeps `bytes`, in the segment that they continue or else in the least recently used.
    pub fn insert(&mut self, bytes: Range<u64>) {
        let continued = self.segments.iter().rposition(|old| (old.bytes.start..=old.bytes.end).contains(&bytes.start));
        let new = Segment { bytes: bytes.clone(), next_offset: bytes.end, streak: 0 };
        let mut kept = continued.map_or(new, |index| self.segments.remove(index));
        kept.bytes.end = kept.bytes.end.max(bytes.end);
        kept.bytes.start = kept.bytes.end - length(&kept.bytes).min(self.segment_bytes);
        if self.segments.len() == self.max_segments {
            self.segments.remove(0);
        }
        self.segments.push(kept);
        self.uses += 1;
    }

    pub fn clear(&mut self) {
        self.segments.clear();
        self.read_ahead = None;
    }

    /// The head has just read `bytes`, and goes on until their segment is full or `stretch` ends.
    pub fn start_read_ahead(&mut self, bytes: &Range<u64>, stretch: Stretch, now: Time, chain: Chain) {
        let limit = self.limit_after(bytes).min(stretch.end);
        self.segments.last_mut().into_iter().for_each(|segment| segment.note_read(bytes.clone()));
        self.read_ahead = Some(ReadAhead { offset: bytes.end, time: now, limit, stretch, chain });
    }

    /// Whether the head, left alone, will have read more by `time`.
    pub fn grows_before(&self, time: Time) -> bool {
        self.read_ahead.as_ref().is_some_and(|ahead| ahead.reads_before(time))
    }

    pub fn stop_read_ahead(&mut self) {
        self.read_ahead = None;
    }

    /// Takes in what the head has read ahead by `time`. Returns where the head then is, and the bytes with their chain.
    pub fn catch_up(&mut self, mechanics: &Mechanics, time: Time) -> Option<(Place, u64, Chain)> {
        let ahead = self.read_ahead.as_mut().filter(|ahead| ahead.reads_before(time))?;
        let address = ahead.stretch.address_of(ahead.offset);
        let from = mechanics.place(address);
        let passed_bytes = mechanics.offset_after(from, time - ahead.time).saturating_sub(address);
        let bytes = ahead.offset..ahead.offset + passed_bytes.min(ahead.limit - ahead.offset);
        let (head, chain) = (mechanics.place(address + length(&bytes)), ahead.chain);
        ahead.time += mechanics.transfer_time(from, head);
        ahead.offset = bytes.end;
        self.insert(bytes.clone());
        Some((head, length(&bytes), chain))
    }

    /// The host has taken `bytes` from the cache. If they came from the read-ahead, that has room to go further.
    pub fn make_room_after(&mut self, mechanics: &Mechanics, bytes: &Range<u64>, time: Time) {
        let stretch_end = self.read_ahead.as_ref().map_or(0, |ahead| ahead.stretch.end);
        let (limit, segment_bytes) = (self.limit_after(bytes).min(stretch_end), self.segment_bytes);
        let is_behind_head =
            |ahead: &&mut ReadAhead| bytes.end <= ahead.offset && ahead.offset - bytes.start <= segment_bytes;
        let Some(ahead) = self.read_ahead.as_mut().filter(is_behind_head).filter(|ahead| ahead.limit < limit) else {
            return;
        };
        if ahead.offset == ahead.limit {
            let head = mechanics.place(ahead.stretch.address_of(ahead.offset));
            ahead.time = time + mechanics.positioning_time(head, head, time);
        }
        ahead.limit = limit;
    }

    fn limit_after(&self, bytes: &Range<u64>) -> u64 {
        let kept_bytes = length(bytes).min(self.segment_bytes / 2);
        (bytes.end + (self.segment_bytes - kept_bytes)).min(self.capacity_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiting_read_finds_a_new_segment_behind_used_ones_and_its_rest_in_an_old_one() {
        let (mut cache, mut searched_uses) = (ReadCache::new(8, 1.0, 1000, 10_000), 0);
        for bytes in [120..150, 500..600, 700..800] {
            cache.insert(bytes);
        }
        assert_eq!(cache.first_missing(&(100..200), &mut searched_uses), 100);
        cache.insert(90..120);
        assert_eq!(cache.first_missing(&(500..550), &mut 0), 550);
        assert_eq!(cache.first_missing(&(700..750), &mut 0), 750);
        assert_eq!(cache.first_missing(&(100..200), &mut searched_uses), 120);
        assert_eq!(cache.first_missing(&(120..200), &mut searched_uses), 150);
    }
}

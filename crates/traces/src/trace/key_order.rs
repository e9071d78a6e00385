//! Gives a trace's keys their places among all 64-bit numbers, in their own order, and finds the rows that it never put.

use rustc_hash::FxHashMap;
use stacksim_core::{Op, Preload, random::mix, spread_key};

use crate::record::{KeyTexts, Record};

/// YCSB's record, for a trace that gives no size at all.
const GUESSED_VALUE_BYTES: u64 = 1000;

/// New keys ascend if this share of them is beyond all that came before.
const ASCENDING_SHARE: f64 = 0.9;

/// What tells a key from those of other volumes.
#[inline]
fn identity(record: &Record) -> u64 {
    if record.volume == 0 { record.key } else { mix(record.key ^ u64::from(record.volume)) }
}

/// A key's first request.
struct First {
    key: u64,
    volume: u32,
    is_read: bool,
    has_size: bool,
}

/// A sum, and how many it is of.
#[derive(Default, Clone, Copy)]
struct Mean(u128, u128);

impl Mean {
    fn add(&mut self, value: u64) {
        *self = Self(self.0 + u128::from(value), self.1 + 1);
    }

    fn get(self) -> Option<u64> {
        self.0.checked_div(self.1).map(|mean| mean as u64)
    }
}

#[derive(Default)]
pub(super) struct KeySurvey {
    /// In the order of the trace.
    firsts: Vec<First>,
    /// By identity.
    places: FxHashMap<u64, u64>,
    key_bytes: Mean,
    read_row_bytes: Mean,
    put_row_bytes: Mean,
    pub has_too_many: bool,
}

impl KeySurvey {
    pub fn add(&mut self, record: &Record) {
        if matches!(record.op, Op::Control(_)) {
            return;
        } else if record.op == Op::Put {
            self.put_row_bytes.add(record.offset + record.length);
        }
        if self.places.contains_key(&identity(record)) {
            return;
        } else if self.firsts.len() == KeyTexts::MAX_KEYS {
            return self.has_too_many = true;
        }
        let (is_read, has_size) =
            (record.op == Op::Get || record.op == Op::Put && record.offset > 0, record.length > 0);
        self.places.insert(identity(record), 0);
        self.firsts.push(First { key: record.key, volume: record.volume, is_read, has_size });
        self.key_bytes.add(record.argument);
        if is_read && has_size {
            self.read_row_bytes.add(record.offset + record.length);
        }
    }

    pub fn finish(mut self, texts: &KeyTexts) -> KeyOrder {
        // Where some gets have a size, one without found nothing.
        let existed = |first: &First| first.is_read && (first.has_size || self.read_row_bytes.get().is_none());
        let mut order = Vec::from_iter(0..self.firsts.len());
        order.sort_by_cached_key(|&index| (self.firsts[index].volume, texts.rank(self.firsts[index].key)));
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &index)| ranks[index] = rank);
        let new_ranks = self.firsts.iter().zip(&ranks).filter(|(first, _)| !existed(first)).map(|entry| *entry.1);
        let (mut new_keys, mut rising_keys, mut highest) = (0.0, 0.0, 0);
        for rank in new_ranks {
            (new_keys, rising_keys, highest) =
                (new_keys + 1.0, rising_keys + f64::from(rank >= highest), highest.max(rank));
        }
        let ascends = new_keys >= 16.0 && rising_keys >= ASCENDING_SHARE * new_keys;

        // Row 0 is no key of the trace. It leaves room for the new keys that come before the first old one.
        let old_rows = self.firsts.iter().filter(|first| existed(first)).count() as u64;
        let (stride, mut tail) = (spread_key(1, old_rows + 1), None);
        let starts_new = order.first().is_some_and(|&index| !existed(&self.firsts[index]));
        for (row, group) in (u64::from(!starts_new)..).zip(order.chunk_by(|_, &next| !existed(&self.firsts[next]))) {
            let is_tail = ascends && row == old_rows;
            let step = if is_tail { 1 } else { stride / (group.len() as u64 + 1) };
            let start = row * stride + if row == 0 { step } else { 0 };
            tail = is_tail.then(|| (row * stride + 1, group.len() as u64));
            for (place, &index) in (0..).zip(group) {
                let First { key, volume, .. } = self.firsts[index];
                self.places.insert(identity(&Record { key, volume, ..Record::default() }), start + place * step);
            }
        }
        let key_bytes = self.key_bytes.get().unwrap_or(0);
        let row_bytes = self.read_row_bytes.get().or(self.put_row_bytes.get());
        let value_bytes = row_bytes.map_or(GUESSED_VALUE_BYTES, |bytes| bytes.saturating_sub(key_bytes));
        let preload = (old_rows > 0).then_some(Preload { rows: old_rows + 1, key_bytes, value_bytes });
        KeyOrder { places: self.places, preload, tail }
    }
}

#[derive(Default)]
pub(crate) struct KeyOrder {
    places: FxHashMap<u64, u64>,
    /// The rows that are read before they are put.
    pub preload: Option<Preload>,
    /// If new keys ascend, the first place beyond the old rows, and how many places from there on are used.
    pub tail: Option<(u64, u64)>,
}

impl KeyOrder {
    #[inline]
    pub fn place_of(&self, record: &Record) -> u64 {
        let identity = identity(record);
        self.places.get(&identity).copied().unwrap_or(identity)
    }
}

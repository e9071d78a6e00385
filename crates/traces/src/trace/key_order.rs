//! Gives a trace's keys their places among all 64-bit numbers, in their own order, and finds the rows that it never put.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stacksim_core::{Argument, Family, Op, Preload, random::mix, spread_key};

use crate::record::{KeyTexts, Record};

/// YCSB's record, for a trace that gives no size at all.
const GUESSED_VALUE_BYTES: u64 = 1000;

/// New keys ascend if this share of them is beyond all that came before.
const ASCENDING_SHARE: f64 = 0.9;

/// Further families are taken together with the last of these.
const MAX_FAMILIES: usize = 1000;

/// What tells a key from those of other volumes and families.
#[inline]
fn identity(record: &Record) -> u64 {
    let space = u64::from(record.volume) | u64::from(record.family().unwrap_or(0)) << u32::BITS;
    if space == 0 { record.key } else { mix(record.key ^ space) }
}

/// A key's first request.
struct First {
    identity: u64,
    key: u64,
    volume: u32,
    family: Option<u32>,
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
    /// By the number of each family.
    put_value_bytes: BTreeMap<u32, Mean>,
    pub has_too_many: bool,
}

impl KeySurvey {
    pub fn add(&mut self, record: &Record) {
        if matches!(record.op, Op::Control(_)) {
            return;
        } else if record.op == Op::Put {
            self.put_row_bytes.add(record.offset + record.length);
        }
        if let Some(family) = record.family() {
            let values = self.put_value_bytes.entry(family).or_default();
            (record.op == Op::Put)
                .then(|| values.add((record.offset + record.length).saturating_sub(record.key_bytes())));
        }
        if self.places.contains_key(&identity(record)) {
            return;
        } else if self.firsts.len() == KeyTexts::MAX_KEYS {
            return self.has_too_many = true;
        }
        let (is_read, has_size) =
            (record.op == Op::Get || record.op == Op::Put && record.offset > 0, record.length > 0);
        self.places.insert(identity(record), 0);
        self.firsts.push(First {
            identity: identity(record),
            key: record.key,
            volume: record.volume,
            family: record.family(),
            is_read,
            has_size,
        });
        self.key_bytes.add(record.key_bytes());
        if is_read && has_size {
            self.read_row_bytes.add(record.offset + record.length);
        }
    }

    pub fn finish(mut self, texts: &KeyTexts) -> KeyOrder {
        // Where some gets have a size, one without found nothing.
        let existed = |first: &First| first.is_read && (first.has_size || self.read_row_bytes.get().is_none());
        let mut order = Vec::from_iter(0..self.firsts.len());
        order.sort_by_cached_key(|&index| {
            let First { family, volume, key, .. } = self.firsts[index];
            (family, volume, texts.rank(key))
        });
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
                self.places.insert(self.firsts[index].identity, start + place * step);
            }
        }
        let key_bytes = self.key_bytes.get().unwrap_or(0);
        let row_bytes = self.read_row_bytes.get().or(self.put_row_bytes.get());
        let value_bytes = row_bytes.map_or(GUESSED_VALUE_BYTES, |bytes| bytes.saturating_sub(key_bytes));
        let preload = (old_rows > 0).then_some(Preload { rows: old_rows + 1, key_bytes, value_bytes });
        let numbers = Vec::from_iter(self.put_value_bytes.keys().copied().take(MAX_FAMILIES));
        let family = |&number: &u32| {
            let mut family = Family::plain(key_bytes, self.put_value_bytes[&number].get().unwrap_or(value_bytes));
            family.name = if number == 0 { "default".into() } else { number.to_string() };
            let start = order.partition_point(|&index| self.firsts[index].family < Some(number));
            let own = &order[start..order.partition_point(|&index| self.firsts[index].family <= Some(number))];
            let [first, last] =
                [own.first(), own.last()].map(|index| Some(self.places[&self.firsts[*index?].identity]));
            family.keys = first.unwrap_or(0)..=last.unwrap_or(0);
            family
        };
        let mut families = Vec::from_iter(numbers.iter().map(family));
        families.extend(numbers.is_empty().then(|| Family::plain(key_bytes, value_bytes)));
        KeyOrder { places: self.places, preload, tail, families, numbers }
    }
}

#[derive(Default)]
pub(crate) struct KeyOrder {
    places: FxHashMap<u64, u64>,
    /// The rows that are read before they are put.
    pub preload: Option<Preload>,
    /// If new keys ascend, the first place beyond the old rows, and how many places from there on are used.
    pub tail: Option<(u64, u64)>,
    pub families: Vec<Family>,
    /// Those that the trace gives its families.
    numbers: Vec<u32>,
}

impl KeyOrder {
    #[inline]
    pub fn place_of(&self, record: &Record) -> u64 {
        let identity = identity(record);
        self.places.get(&identity).copied().unwrap_or(identity)
    }

    #[inline]
    pub fn argument_of(&self, record: &Record) -> Argument {
        let place = |number: u32| self.numbers.partition_point(|&other| other < number).min(MAX_FAMILIES - 1) as u16;
        let key_bytes = record.key_bytes() as u32;
        record.family().map_or(Argument::KeyBytes(key_bytes), |number| Argument::InFamily(key_bytes, place(number)))
    }
}

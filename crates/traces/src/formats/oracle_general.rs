//! libCacheSim's binary traces of objects. Each object is given whole pages of its own, in order of first use.

use rustc_hash::FxHashMap;
use stacksim_core::{Interface, Op, Time};

use super::byte_reader::ByteReader;
use crate::{
    Timing, TraceError,
    record::{Feed, Names, Reading, Record},
};

pub(super) const NAME: &str = "oracle-general";
const RECORD_BYTES: usize = 24;
const PAGE_BYTES: u64 = 4096;
const RECORDS_AT_ONCE: usize = 256;

/// Seconds, id, size, and the number of the object's next request.
fn fields(record: &[u8; RECORD_BYTES]) -> (u32, u64, u32, i64) {
    let at = |start: usize| std::array::from_fn(|index| record[(start + index) % RECORD_BYTES]);
    (
        u64::from_le_bytes(at(0)) as u32,
        u64::from_le_bytes(at(4)),
        u64::from_le_bytes(at(12)) as u32,
        i64::from_le_bytes(at(16)),
    )
}

/// It has no magic number, but text or noise does not give next requests that lie ahead and within reason.
pub(super) fn fits(start: &[u8]) -> bool {
    let records = start.as_chunks::<RECORD_BYTES>().0;
    let is_plausible = |(index, record): (i64, _)| {
        matches!(fields(record).3, -1 | i64::MAX) || (index + 1..1 << 40).contains(&fields(record).3)
    };
    !records.is_empty() && (0..).zip(records).all(is_plausible)
}

pub(super) struct Reader {
    bytes: ByteReader,
    /// By id, the first page and the number of pages.
    places: FxHashMap<u64, (u64, u32)>,
    used_pages: u64,
    has_part_pages: bool,
}

impl Reader {
    pub fn new(bytes: ByteReader) -> Self {
        Self { bytes, places: FxHashMap::default(), used_pages: 0, has_part_pages: false }
    }
}

impl Feed for Reader {
    fn add_next(&mut self, _: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        let before = records.len();
        while records.len() < before + RECORDS_AT_ONCE && self.bytes.begin_record()? {
            let (time_s, id, size, _) = fields(&self.bytes.take()?);
            let (pages, place) = (u64::from(size).div_ceil(PAGE_BYTES), self.places.entry(id).or_default());
            if u64::from(place.1) < pages {
                *place = (self.used_pages, pages as u32);
                self.used_pages += pages;
            }
            self.has_part_pages |= !u64::from(size).is_multiple_of(PAGE_BYTES);
            let record = Record::new(Op::Read, place.0 * PAGE_BYTES, size.into(), Time::from_s(time_s.into()));
            record.check(Interface::Block).map_err(|cause| self.bytes.refuse(cause))?;
            records.push(record);
        }
        Ok(records.len() > before)
    }

    fn reading(&self) -> Reading {
        let always = "oracleGeneral traces have only reads of objects, in whole seconds. Each second's requests arrive at \
                      once, and addresses are made up, so hit rates hold and device latency does not.";
        let rounded = "Objects take whole pages in a cache, and hits are counted by page, so miss ratios differ from \
                       libCacheSim's. A smaller `page` narrows that.";
        let warnings = [always].into_iter().chain(self.has_part_pages.then_some(rounded)).map(String::from).collect();
        Reading { warnings, ..Reading::new(NAME, Interface::Block, Timing::Arrivals) }
    }
}

//! The key-value traces that Meta has published for CacheLib.

use std::ops::RangeInclusive;

use stacksim_core::{Interface, Op, Time};

use super::{
    Format, Head, HeadError, Recognised,
    table::{self, Column, Table, meaning, required, word},
    twitter::with_key,
};
use crate::{
    Timing,
    record::{Names, Record},
    text::{integer, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "cachelib",
    layout: "a header with key, op, size, op_count and key_size, and perhaps op_time",
    recognise,
};

const OPS: &[(&str, Op)] =
    &[("GET", Op::Get), ("GET_LEASE", Op::Get), ("SET", Op::Put), ("SET_LEASE", Op::Put), ("DELETE", Op::Delete)];

/// A row's requests are all held at once.
const MAX_REPEATS: u64 = 1_000_000;

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let timed = table::recognise::<CacheLib<true>, 6>(head);
    timed.or_else(|| {
        Some(table::recognise::<CacheLib<false>, 6>(head)?.map(|found| Recognised { timing: Timing::None, ..found }))
    })
}

#[derive(Default)]
struct CacheLib<const IS_TIMED: bool>;

impl<const IS_TIMED: bool> Table<6> for CacheLib<IS_TIMED> {
    const COLUMNS: [Column; 6] = [
        Column::text(0, &["key"]),
        Column::new(1, &["op"], |cell| meaning(cell, OPS).is_some()),
        Column::number(2, &["size"]),
        Column::number(3, &["opcount"]),
        Column::number(4, &["keysize"]).optional(),
        if IS_TIMED { Column::number(5, &["optime"]) } else { Column::number(5, &[]).optional() },
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = None;
    const INTERFACE: Interface = Interface::KeyValue;
    const HAS_WHOLE_SECONDS: bool = IS_TIMED;

    fn add(&mut self, cells: [&[u8]; 6], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [key, op, size, count, key_size, time] = cells;
        let time = if IS_TIMED { seconds(time, "op_time")? } else { Time::ZERO };
        let key_bytes = if key_size.is_empty() { key.len() as u64 } else { integer(key_size, "key size")? };
        let count = Some(integer(count, "op_count")?).filter(|&count| count <= MAX_REPEATS && key_bytes < 1 << 31);
        let count = count.ok_or(format!("the key size is impossible, or the op_count is over {MAX_REPEATS}"))?;
        let record = Record::new(word(op, OPS, "op")?, 0, integer(size, "size")?, time);
        records.extend(std::iter::repeat_n(with_key(record, required(key, "key")?, key_bytes, names), count as usize));
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        vec![
            "CacheLib's traces are a cache's. Nothing expires in the replay, and a lease is a plain get or put.".into(),
        ]
    }
}

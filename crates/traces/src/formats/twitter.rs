//! The requests to Twitter's cache clusters.

use std::ops::RangeInclusive;

use stacksim_core::{Interface, Op};

use super::{
    Format,
    table::{self, Column, Surplus, Table, meaning, required, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "twitter",
    layout: "timestamp,key,key_size,value_size,client_id,op,ttl",
    recognise: table::recognise::<Twitter, 5>,
};

const OPS: &[(&str, Op)] = &[
    ("get", Op::Get),
    ("gets", Op::Get),
    ("set", Op::Put),
    ("add", Op::Put),
    ("replace", Op::Put),
    ("cas", Op::Put),
    ("append", Op::Put),
    ("prepend", Op::Put),
    ("delete", Op::Delete),
    ("incr", Op::Put),
    ("decr", Op::Put),
];

/// Makes `record`, whose length is that of a value, a request for `key`.
pub(super) fn with_key(record: Record, key: &[u8], key_bytes: u64, names: &mut Names) -> Record {
    let has_value = record.op == Op::Put || record.op == Op::Get && record.length > 0;
    let length = if has_value { record.length.saturating_add(key_bytes) } else { 0 };
    Record { key: names.keys.hash(key), argument: key_bytes, length, ..record }
}

#[derive(Default)]
struct Twitter;

impl Table<5> for Twitter {
    const COLUMNS: [Column; 5] = [
        Column::number(0, &["timestamp", "timestamps", "time"]),
        Column::text(1, &["key", "anonymizedkey"]),
        Column::number(2, &["keysize"]),
        Column::number(3, &["valuesize"]),
        Column::new(5, &["op", "operation"], |cell| meaning(cell, OPS).is_some()),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(7..=7);
    const SURPLUS: Surplus = Surplus::PartOf(1);
    const INTERFACE: Interface = Interface::KeyValue;
    const HAS_WHOLE_SECONDS: bool = true;

    #[inline]
    fn add(&mut self, cells: [&[u8]; 5], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [time, key, key_size, value_size, op] = cells;
        let record =
            Record::new(word(op, OPS, "op")?, 0, integer(value_size, "value size")?, seconds(time, "timestamp")?);
        // The key is anonymised, so its own length says nothing.
        let key_bytes = u16::try_from(integer(key_size, "key size")?).map_err(|_| "the key size is impossible")?;
        records.push(with_key(record, required(key, "key")?, key_bytes.into(), names));
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warning = "Twitter's traces are a cache's. Nothing expires in the replay, and every add, replace, cas, append, \
                       prepend, incr and decr is a put of the row's value size, whether or not it succeeded.";
        vec![warning.into()]
    }
}

//! Meta's traces of Tectonic storage nodes, as CacheLib publishes them and as the Baleen study does.

use std::ops::RangeInclusive;

use stacksim_core::{Interface, Op};

use super::{
    Format,
    file_tree::file_record,
    table::{self, Column, Sample, Table, UNIX_TIMES_FROM, meaning, required, word},
};
use crate::{
    record::{Names, Record},
    text::{integer, seconds},
};

pub(super) const TECTONIC: Format = Format {
    name: "tectonic",
    layout: "a header with op_time, block_id, io_size, io_offset and op_name",
    recognise: |head| {
        table::recognise_if::<Chunks<false>, 7>(head, |rows| {
            rows.is_empty() || rows.iter().any(|row| !is_code(&row[4]))
        })
    },
};
pub(super) const NAMED_BALEEN: Format = Format {
    name: "baleen",
    layout: "block_id io_offset io_size op_time op_name ...",
    recognise: table::recognise::<Chunks<true>, 7>,
};
pub(super) const BALEEN: Format =
    Format { recognise: |head| table::recognise_if::<Chunks<true>, 7>(head, is_likely_baleen), ..NAMED_BALEEN };

const NAMES: &[(&str, Op)] = &[("getChunkData", Op::Read), ("putChunk", Op::Write)];
const CODES: &[(&str, Op)] =
    &[("1", Op::Read), ("2", Op::Read), ("3", Op::Write), ("4", Op::Write), ("5", Op::Read), ("6", Op::Write)];
/// Bounds the memory that one row can ask for.
const MAX_OP_COUNT: u64 = 100_000;

fn is_code(cell: &[u8]) -> bool {
    meaning(cell, CODES).is_some()
}

/// Five numbers could be many things, unless the fourth is a Unix time.
fn is_likely_baleen(rows: &Sample<7>) -> bool {
    let is_unix_time = |row: &&[Vec<u8>; 7]| seconds(&row[3], "time").is_ok_and(|time| time >= UNIX_TIMES_FROM);
    !rows.is_empty() && 2 * rows.iter().filter(is_unix_time).count() >= rows.len()
}

#[derive(Default)]
struct Chunks<const IS_BALEEN: bool> {
    path: Vec<u8>,
}

impl<const IS_BALEEN: bool> Table<7> for Chunks<IS_BALEEN> {
    const COLUMNS: [Column; 7] = [
        Column::text(0, &["blockid"]),
        Column::number(1, &["iooffset"]),
        Column::number(2, &["iosize"]),
        Column::number(3, &["optime"]),
        Column::new(4, &["opname"], |cell| !IS_BALEEN || is_code(cell)),
        Column::text(7, &["rsshardid"]).optional(),
        Column::number(8, &["opcount"]).optional(),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = if IS_BALEEN { Some(5..=11) } else { None };
    const INTERFACE: Interface = Interface::File;
    const HAS_WHOLE_SECONDS: bool = true;

    fn add(&mut self, cells: [&[u8]; 7], _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [block, offset, size, time, name, shard, count] = cells;
        // What follows the dot is the kind of block.
        let name = name.split(|&byte| byte == b'.').next().unwrap_or(name);
        let op = word(name, if IS_BALEEN { CODES } else { NAMES }, "op_name")?;
        self.path.clear();
        self.path.extend(required(block, "block_id")?);
        // The shards of a block are different data. Baleen's oldest files have no counts, and a user in that column.
        if !(shard.is_empty() || IS_BALEEN && count.is_empty()) {
            self.path.extend(b".".iter().chain(shard));
        }
        let count = if count.is_empty() { 1 } else { integer(count, "op_count")? };
        if count > MAX_OP_COUNT {
            return Err(format!(
                "the op_count {count} is impossible: a row stands for at most {MAX_OP_COUNT} requests"
            ));
        }
        let (offset, length) = (integer(offset, "io_offset")?, integer(size, "io_size")?);
        let record = file_record(op, &self.path, offset, length, seconds(time, "op_time")?);
        records.extend(std::iter::repeat_n(record, count as usize));
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warning = "Tectonic's traces record no syncs or deletes, and are mostly a sample of the blocks of many hosts. \
                       All were replayed on the one stack: scale cache sizes by the sampling rate.";
        vec![warning.into()]
    }
}

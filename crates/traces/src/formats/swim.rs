//! SWIM's MapReduce jobs, as the HDFS reads and writes that they make.

use std::ops::RangeInclusive;

use stacksim_core::{Interface, Op, Time};

use super::{
    Format,
    file_tree::file_record,
    table::{self, Column, Surplus, Table, required},
};
use crate::{
    record::{MAX_FILE_REQUEST, Names, Record},
    text::{column_name, integer, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "swim",
    layout: "job submit_s gap_s input_bytes shuffle_bytes output_bytes",
    recognise: table::recognise::<Swim, 5>,
};

const MAX_JOB_BYTES: u64 = 1_000_000_000_000_000;

/// One request, or several if it would be too large.
fn transfers(op: Op, path: &[u8], bytes: u64, time: Time) -> impl Iterator<Item = Record> {
    let offsets = (0..bytes).step_by(MAX_FILE_REQUEST.0 as usize);
    offsets.map(move |offset| file_record(op, path, offset, MAX_FILE_REQUEST.0.min(bytes - offset), time))
}

#[derive(Default)]
struct Swim;

impl Table<5> for Swim {
    const COLUMNS: [Column; 5] = [
        Column::new(0, &["job", "jobid", "newuniquejobid"], |cell| {
            cell.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(b"job"))
        }),
        Column::number(1, &["submits", "submittimeseconds"]),
        Column::number(3, &["inputbytes", "mapinputbytes"]),
        Column::number(5, &["outputbytes", "reduceoutputbytes"]),
        Column::text(6, &["inputpath", "path"]).optional(),
    ];
    const WIDTHS: Option<RangeInclusive<usize>> = Some(6..=6);
    const SURPLUS: Surplus = Surplus::ExtraFields;
    const INTERFACE: Interface = Interface::File;

    fn add(&mut self, cells: [&[u8]; 5], _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let [job, submit, input, output, input_path] = cells;
        let name = column_name(job);
        if ["total", "totals", "grandtotal", "subtotal", "sum"].contains(&name.as_str()) {
            return Ok(());
        }
        let (job, time) = (required(job, "job")?, seconds(submit, "submit time")?);
        let (input_bytes, output_bytes) = (integer(input, "input size")?, integer(output, "output size")?);
        if input_bytes.max(output_bytes) > MAX_JOB_BYTES {
            return Err("no job has read or written a petabyte".into());
        } else if input_bytes > 0 {
            // A path is one name here, since one job's input may be a directory that holds another's.
            let name = if input_path.is_empty() { job } else { input_path };
            let path: Vec<_> = b"/input/"
                .iter()
                .copied()
                .chain(name.iter().map(|&byte| if byte == b'/' { b'|' } else { byte }))
                .collect();
            records.extend(transfers(Op::Read, &path, input_bytes, time));
        }
        if output_bytes > 0 {
            let path = [b"/output/", job].concat();
            records.push(file_record(Op::Create, &path, 0, 0, time));
            records.extend(transfers(Op::Write, &path, output_bytes, time));
            records.push(file_record(Op::Close, &path, 0, 0, time));
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warning = "SWIM gives only each job's totals. A job reads its input and writes its output in one request each, \
                       both when it is submitted, so latencies are those of whole files. Shuffles are not replayed.";
        vec![warning.into()]
    }
}

//! SWIM's MapReduce jobs, as the HDFS reads and writes that they make.

use std::ops::RangeInclusive;

use stacksim_core::{Interface, Op};

use super::{
    Format,
    file_tree::file_record,
    table::{self, Column, Surplus, Table, required},
};
use crate::{
    record::{Names, Record},
    text::{integer, seconds},
};

pub(super) const FORMAT: Format = Format {
    name: "swim",
    layout: "job submit_s gap_s input_bytes shuffle_bytes output_bytes",
    recognise: table::recognise::<Swim, 5>,
};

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
        if job.eq_ignore_ascii_case(b"total") || job.eq_ignore_ascii_case(b"sum") {
            return Err("it is a row of totals, and not a job".into());
        }
        let (job, time) = (required(job, "job")?, seconds(submit, "submit time")?);
        let (input_bytes, output_bytes) = (integer(input, "input size")?, integer(output, "output size")?);
        if input_bytes > 0 {
            // A path is one name here, since one job's input may be a directory that holds another's.
            let name = if input_path.is_empty() { job } else { input_path };
            let path: Vec<_> = b"/input/"
                .iter()
                .copied()
                .chain(name.iter().map(|&byte| if byte == b'/' { b'|' } else { byte }))
                .collect();
            records.push(file_record(Op::Read, &path, 0, input_bytes, time));
        }
        if output_bytes > 0 {
            let (path, steps) =
                ([b"/output/", job].concat(), [(Op::Create, 0), (Op::Write, output_bytes), (Op::Close, 0)]);
            records.extend(steps.map(|(op, length)| file_record(op, &path, 0, length, time)));
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let warning = "SWIM gives only each job's totals. A job reads its input and writes its output in one request each, \
                       both when it is submitted, so latencies are those of whole files. Shuffles are not replayed.";
        vec![warning.into()]
    }
}

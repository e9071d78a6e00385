//! fio's I/O logs, versions 2 and 3. Each file in a log is a volume.

use stacksim_core::{Interface, Op, Time};

use super::{
    Format, Head, HeadError, Parser, Recognised,
    table::{required, word},
};
use crate::{
    Timing,
    record::{Names, Record},
    text::{Row, Splitter, integer, is_number, quote, scaled},
};

pub(super) const FORMAT: Format = Format {
    name: "fio",
    layout: "`fio version 2 iolog` or 3, then [microseconds] file action [offset length]",
    recognise,
};

#[derive(Clone, Copy)]
enum Action {
    Transfer(Op),
    Sync,
    Wait,
    Nothing,
}

const ACTIONS: &[(&str, Action)] = &[
    ("read", Action::Transfer(Op::Read)),
    ("write", Action::Transfer(Op::Write)),
    ("trim", Action::Transfer(Op::Discard)),
    ("sync", Action::Sync),
    ("datasync", Action::Sync),
    ("wait", Action::Wait),
    ("sync_file_range", Action::Nothing),
    ("add", Action::Nothing),
    ("open", Action::Nothing),
    ("close", Action::Nothing),
];

struct Fio {
    splitter: Splitter,
    has_times: bool,
    /// Each run's clock starts from zero, so it is put after the run before.
    run_start: Time,
    latest: Time,
    runs: u64,
    has_waits: bool,
}

/// The version that a version line states.
fn version(row: Row<'_>) -> Option<&[u8]> {
    let is = |index, word: &[u8]| row.cell(index).eq_ignore_ascii_case(word);
    (is(0, b"fio") && is(1, b"version") && is(3, b"iolog")).then(|| row.cell(2))
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let mut splitter = Splitter::of_words();
    let (first_line, version) =
        head.content().find_map(|(index, line)| Some((index, version(splitter.split(line).ok()?)?.to_vec())))?;
    let timing = match &version[..] {
        b"2" => Timing::None,
        b"3" => Timing::Arrivals,
        _ => return Some(Err((first_line, format!("fio's log version {} is not 2 or 3", quote(&version))))),
    };
    let has_times = timing == Timing::Arrivals;
    let fio = Fio { splitter, has_times, run_start: Time::ZERO, latest: Time::ZERO, runs: 0, has_waits: false };
    Some(Ok(Recognised::new(fio, Interface::Block, timing, first_line)))
}

impl Parser for Fio {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let row = self.splitter.split(line)?;
        if let Some(version) = version(row) {
            if version != if self.has_times { b"3" } else { b"2" } {
                return Err("the log changes its version: give each run as a file of its own".into());
            }
            (self.run_start, self.runs) = (self.latest, self.runs + 1);
            return Ok(());
        }
        // A file's name may hold blanks, so the action is found from the end.
        let numbers = (0..row.width()).rev().take(2).take_while(|&index| is_number(row.cell(index))).count();
        let place = row.width().saturating_sub(numbers + 1);
        let action = word(row.cell(place), ACTIONS, "action")?;
        let file = required(row.joined(usize::from(self.has_times)..place), "file")?;
        let time = self.run_start + Time::from_ns(if self.has_times { scaled(row.cell(0), 1000, "time")? } else { 0 });
        let record = match action {
            Action::Transfer(op) => Some(Record::new(
                op,
                integer(row.cell(place + 1), "offset")?,
                integer(row.cell(place + 2), "length")?,
                time,
            )),
            // Its offset is left over from the request before.
            Action::Sync => Some(Record::new(Op::Flush, 0, 0, time)),
            Action::Wait | Action::Nothing => None,
        };
        if let Some(record) = record {
            records.push(Record { volume: names.volumes.number(file)?, ..record });
        }
        self.has_waits |= matches!(action, Action::Wait);
        self.latest = self.latest.max(time);
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = vec![
            "A fio log does not say how many requests were outstanding, or whether they were direct. Each of its files was \
             replayed as a volume, with no file system, and each sync as a flush."
                .to_owned(),
        ];
        warnings.extend(self.has_waits.then(|| "The log's `wait` lines were not replayed.".into()));
        warnings.extend(
            (self.runs > 1)
                .then(|| format!("The log holds {} runs, which were replayed one after another.", self.runs)),
        );
        warnings
    }
}

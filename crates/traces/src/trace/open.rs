//! Finds the kind of each file of a trace, and opens it as a feed.

use super::{file_set::FileSet, text_feed::TextFeed};
use crate::{
    TraceError,
    formats::{Choice, binary::Binary, blktrace, hadoop},
    input::Input,
    record::{Feed, Malformed, Names},
};

pub(super) type Feeds = Vec<(Input, Box<dyn Feed>)>;

impl FileSet {
    pub(super) fn open(&self, names: &mut Names, warnings: &mut Vec<String>) -> Result<Feeds, TraceError> {
        let mut inputs = Vec::new();
        for path in &self.paths {
            inputs.extend(Input::all_in(path, warnings)?);
        }
        let mut as_hadoop_logs =
            || Ok(vec![(inputs[0].clone(), hadoop::open(&inputs, Malformed::new(self.skips_malformed), names)?)]);
        match self.format {
            Choice::HadoopLogs => as_hadoop_logs(),
            // A log is known only loosely, by a date and a level, so the stricter formats go first.
            Choice::Detect => self
                .open_each(&inputs, warnings)
                .or_else(|error| if inputs.iter().any(hadoop::is_log) { as_hadoop_logs() } else { Err(error) }),
            _ => self.open_each(&inputs, warnings),
        }
    }

    fn open_each(&self, inputs: &[Input], warnings: &mut Vec<String>) -> Result<Feeds, TraceError> {
        let starts =
            inputs.iter().map(|input| input.open().map(|opened| opened.0).map_err(|error| input.unreadable(error)));
        let starts = starts.collect::<Result<Vec<_>, _>>()?;
        let binary_of = |start: &[u8]| match self.format {
            Choice::Binary(binary) => Some(binary),
            Choice::Detect => Binary::detect(start),
            _ => None,
        };
        let per_cpu: Vec<_> = inputs
            .iter()
            .zip(&starts)
            .filter(|(_, start)| binary_of(start) == Some(Binary::Blktrace))
            .map(|entry| entry.0)
            .collect();
        let action = blktrace::choose_action(&per_cpu, self.events, warnings);
        // A processor that did no I/O leaves an empty file.
        let wanted = inputs
            .iter()
            .zip(&starts)
            .filter(|(_, start)| per_cpu.is_empty() || !start.is_empty() || starts.iter().all(Vec::is_empty));
        let feed = |(input, start): (&Input, &Vec<u8>)| {
            let feed = match binary_of(start) {
                Some(binary) => binary.open(input, action)?,
                None => Box::new(TextFeed::open(input, self)?),
            };
            Ok((input.clone(), feed))
        };
        wanted.map(feed).collect()
    }
}

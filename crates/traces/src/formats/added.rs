//! Formats of one request to a line, which other crates add.

use std::sync::{Mutex, PoisonError};

use stacksim_core::{Interface, Op, Time};

use super::{Format, Head, HeadError, Parser, Recognised};
use crate::{
    Timing,
    record::{Names, Record},
};

/// A text format of blocks, or of keys and values. Compression, archives, sorting and errors' line numbers come with it.
pub trait LineFormat: Default + 'static {
    /// What `format` calls it.
    const NAME: &'static str;
    /// What its lines look like, for messages.
    const LAYOUT: &'static str;
    /// Whether its rows have a `key`.
    const HAS_KEYS: bool;
    /// What their times mean.
    const TIMING: Timing;

    /// A line's request, or nothing for a line such as a header. An error says what is wrong with the line.
    fn parse<'a>(&mut self, line: &'a str) -> Result<Option<Row<'a>>, String>;
}

/// One request of a [`LineFormat`].
pub struct Row<'a> {
    /// Its time, as [`LineFormat::TIMING`] says.
    pub time: Time,
    /// A read, write, discard or flush; or with keys a get, put, scan or delete.
    pub op: Op,
    /// Its first byte on the device, or 0.
    pub offset: u64,
    /// Its bytes.
    pub length: u64,
    /// Its key, or nothing.
    pub key: &'a str,
}

struct Lines<F>(F);

impl<F: LineFormat> Parser for Lines<F> {
    fn parse(&mut self, line: &[u8], names: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let line = String::from_utf8_lossy(line);
        let Some(Row { time, op, offset, length, key }) = self.0.parse(&line)? else { return Ok(()) };
        let ops = if F::HAS_KEYS {
            [Op::Get, Op::Put, Op::Scan, Op::Delete]
        } else {
            [Op::Read, Op::Write, Op::Discard, Op::Flush]
        };
        if !ops.contains(&op) {
            return Err(format!("{op:?} is none of {ops:?}"));
        }
        let (key, argument) = if F::HAS_KEYS { (names.keys.hash(key.as_bytes()), key.len() as u64) } else { (0, 0) };
        records.push(Record { key, argument, ..Record::new(op, offset, length, time) });
        Ok(())
    }
}

fn recognise<F: LineFormat>(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let mut trial = F::default();
    let first_line = head.first_of_most(|line| trial.parse(&String::from_utf8_lossy(line)).is_ok())?;
    let interface = if F::HAS_KEYS { Interface::KeyValue } else { Interface::Block };
    Some(Ok(Recognised::new(Lines(F::default()), interface, F::TIMING, first_line)))
}

static ADDED: Mutex<Vec<&'static Format>> = Mutex::new(Vec::new());

/// Lets every trace of this process be of a format. It is tried before the built-in ones.
pub fn add_format<F: LineFormat>() {
    let format = Box::leak(Box::new(Format { name: F::NAME, layout: F::LAYOUT, recognise: recognise::<F> }));
    ADDED.lock().unwrap_or_else(PoisonError::into_inner).push(format);
}

/// The formats that are read line by line.
pub(crate) fn formats() -> Vec<&'static Format> {
    ADDED.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().chain(super::BUILT_IN).collect()
}

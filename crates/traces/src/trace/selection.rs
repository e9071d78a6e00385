//! One pass over the part of a trace that a scenario asks for: a volume, a window of time, a number of requests.

use stacksim_core::{Op, Time};

use super::{
    Record, TraceError, TraceKeys,
    merge::{FileSet, Merged},
};
use crate::source::Timing;

pub(super) struct Selection<'a> {
    pub merged: Merged,
    keys: &'a TraceKeys,
    has_arrivals: bool,
    /// The time of the trace's first request.
    origin: Option<Time>,
    left: u64,
}

impl<'a> Selection<'a> {
    pub fn open(files: &FileSet, keys: &'a TraceKeys) -> Result<Self, TraceError> {
        let merged = Merged::open(files)?;
        let has_arrivals = merged.files[0].timing == Timing::Arrivals;
        Ok(Self { merged, keys, has_arrivals, origin: None, left: keys.limit.unwrap_or(u64::MAX) })
    }

    /// The next request, with its arrival counted from the window's start.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record>, TraceError> {
        while self.left > 0
            && let Some(mut record) = self.merged.next_record()?
        {
            if self.has_arrivals {
                let time = record.time - *self.origin.get_or_insert(record.time);
                if self.keys.end.is_some_and(|end| time >= end) {
                    break;
                }
                if time < self.keys.start {
                    continue;
                }
                record.time = time - self.keys.start;
            }
            let volume = &self.merged.names.volumes.names()[record.volume as usize];
            let is_for_all = volume.is_empty() && matches!(record.op, Op::Control(_) | Op::Flush);
            if self.keys.volume.as_ref().is_none_or(|wanted| is_for_all || wanted.0.eq_ignore_ascii_case(volume)) {
                self.left -= 1;
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

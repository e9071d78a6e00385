//! The part of a trace that a scenario asks for: a volume, a window of time, a number of requests.

use stacksim_core::{Interface, Op, Time};

use super::{Names, Record, TraceError};
use crate::source::Timing;

/// What is known of how a trace was read.
#[derive(Clone)]
pub(super) struct Reading {
    pub format: String,
    pub interface: Interface,
    pub timing: Timing,
    pub non_io_lines: u64,
    pub warnings: Vec<String>,
}

/// A trace's requests in order, from its files or from a decoded copy.
pub(super) trait Records {
    /// The next request, and the names that its numbers stand for.
    fn next_record(&mut self) -> Result<Option<(&Record, &Names)>, TraceError>;

    /// Both are complete once the last record has been read.
    fn reading(&self) -> Reading;
    fn names(&self) -> &Names;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Selection {
    pub volume: Option<String>,
    pub start: Time,
    pub end: Option<Time>,
    pub limit: Option<u64>,
}

impl Selection {
    /// Calls `visit` with each chosen request.
    #[inline]
    pub fn for_each(
        &self,
        records: &mut impl Records,
        mut visit: impl FnMut(&Record, &Names) -> Result<(), TraceError>,
    ) -> Result<(), TraceError> {
        let has_arrivals = records.reading().timing == Timing::Arrivals;
        let (mut origin, mut left) = (None, self.limit.unwrap_or(u64::MAX));
        while left > 0
            && let Some((record, names)) = records.next_record()?
        {
            let time = if has_arrivals { record.time - *origin.get_or_insert(record.time) } else { Time::MAX };
            if has_arrivals && self.end.is_some_and(|end| time >= end) {
                break;
            }
            let is_chosen_volume = self.volume.as_ref().is_none_or(|wanted| {
                let volume = &names.volumes.names()[record.volume as usize];
                wanted.eq_ignore_ascii_case(volume)
                    || volume.is_empty() && matches!(record.op, Op::Control(_) | Op::Flush)
            });
            if time >= self.start && is_chosen_volume {
                left -= 1;
                visit(record, names)?;
            }
        }
        Ok(())
    }
}

//! The part of a trace that a scenario asks for: volumes, a window of time, a number of requests.

use stacksim_core::{Op, Time};

use crate::{
    Timing, TraceError,
    record::{Names, Reading, Record},
};

/// A trace's requests in order, from its files or from a decoded copy.
pub(crate) trait Records {
    /// The next one or more requests, and the names that their numbers stand for.
    fn next_records(&mut self) -> Result<Option<(&[Record], &Names)>, TraceError>;

    /// Both are complete once the last record has been read.
    fn reading(&self) -> Reading;
    fn names(&self) -> &Names;

    /// By a record's `file`.
    fn file_names(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Selection {
    /// Empty for all.
    pub volumes: Vec<String>,
    pub start: Time,
    pub end: Option<Time>,
    pub limit: Option<u64>,
}

impl Selection {
    /// Calls `visit` with the chosen requests, some at a time.
    #[inline]
    pub fn for_each(
        &self,
        records: &mut impl Records,
        mut visit: impl FnMut(&[Record], &Names) -> Result<(), TraceError>,
    ) -> Result<(), TraceError> {
        let has_arrivals = records.reading().timing == Timing::Arrivals;
        let (mut origin, mut left) = (None, self.limit.unwrap_or(u64::MAX));
        let mut is_chosen = Vec::new();
        let is_whole = *self == Self::default();
        while left > 0
            && let Some((batch, names)) = records.next_records()?
        {
            if is_whole {
                visit(batch, names)?;
                continue;
            }
            for name in &names.volumes.names()[is_chosen.len()..] {
                is_chosen.push(
                    self.volumes.is_empty() || self.volumes.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)),
                );
            }
            for record in batch {
                let time = if has_arrivals { record.time - *origin.get_or_insert(record.time) } else { Time::MAX };
                if left == 0 || has_arrivals && self.end.is_some_and(|end| time >= end) {
                    return Ok(());
                }
                let is_chosen_volume = is_chosen[record.volume as usize]
                    || record.volume == 0 && matches!(record.op, Op::Control(_) | Op::Flush);
                if time >= self.start && is_chosen_volume {
                    left -= 1;
                    visit(std::slice::from_ref(record), names)?;
                }
            }
        }
        Ok(())
    }
}

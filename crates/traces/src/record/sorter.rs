//! Sorts any number of records by time, as sorted runs in a spool that are then merged.

use std::{cmp::Reverse, collections::BinaryHeap};

use stacksim_core::Time;

use super::{
    Record,
    spool::{Spool, SpoolReader},
};
use crate::TraceError;

/// A run takes 20 MiB while it is sorted, and 64 KiB while it is merged.
const RUN_RECORDS: usize = 1 << 18;

/// Records of equal time keep their order.
#[derive(Default)]
pub(crate) struct Sorter {
    unsorted: Vec<Record>,
    spool: Spool,
    runs: Vec<Run>,
}

struct Run {
    reader: SpoolReader,
    unread: usize,
    front: Record,
}

pub(crate) struct Sorted {
    spool: Spool,
    runs: Vec<Run>,
    /// The runs that have a front, by its time.
    waiting: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Sorter {
    pub fn push(&mut self, record: Record) -> Result<(), TraceError> {
        self.unsorted.push(record);
        if self.unsorted.len() < RUN_RECORDS { Ok(()) } else { self.write_run() }
    }

    fn write_run(&mut self) -> Result<(), TraceError> {
        self.unsorted.sort_by_key(|record| record.time);
        let reader = self.spool.start_run().map_err(TraceError::in_temporary_folder)?;
        self.runs.push(Run { reader, unread: self.unsorted.len(), front: Record::default() });
        self.unsorted.drain(..).try_for_each(|record| self.spool.push(&record)).map_err(TraceError::in_temporary_folder)
    }

    pub fn finish(mut self) -> Result<Sorted, TraceError> {
        if !self.unsorted.is_empty() {
            self.write_run()?;
        }
        let mut sorted = Sorted { spool: self.spool, runs: self.runs, waiting: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|index| sorted.advance(index))?;
        Ok(sorted)
    }
}

impl Sorted {
    pub fn next_record(&mut self) -> Result<Option<Record>, TraceError> {
        let Some(Reverse((_, index))) = self.waiting.pop() else { return Ok(None) };
        let record = std::mem::take(&mut self.runs[index].front);
        self.advance(index)?;
        Ok(Some(record))
    }

    fn advance(&mut self, index: usize) -> Result<(), TraceError> {
        let run = &mut self.runs[index];
        if run.unread > 0 {
            run.unread -= 1;
            run.front = run.reader.next_record(&self.spool).map_err(TraceError::in_temporary_folder)?.clone();
            self.waiting.push(Reverse((run.front.time, index)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use stacksim_core::{Op, random::mix};

    use super::*;

    #[test]
    fn several_runs_merge_as_a_stable_sort_would() {
        let record = |index: u64| Record::new(Op::Read, index, index % 3, Time::from_ns(mix(index) % 1000));
        let mut records: Vec<_> = (0..2 * RUN_RECORDS as u64 + 5).map(record).collect();
        let mut sorter = Sorter::default();
        records.iter().for_each(|record| sorter.push(record.clone()).unwrap());
        let mut sorted = sorter.finish().unwrap();
        records.sort_by_key(|record| record.time);
        assert!(std::iter::from_fn(|| sorted.next_record().unwrap()).eq(records));
    }
}

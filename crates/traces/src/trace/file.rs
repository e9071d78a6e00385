//! Puts one file's requests in order of time.

use crate::{
    Timing, TraceError,
    formats::spreading::Spreader,
    input::Input,
    record::{Feed, Names, Reading, Record, Sorted, Sorter},
};

/// A request may stand this many requests later in its file than its time says.
const ORDER_WINDOW: usize = 4096;

pub(super) struct TraceFile {
    pub input: Input,
    pub feed: Box<dyn Feed>,
    pub has_arrivals: bool,
    /// Its place among the trace's files.
    index: u32,
    /// In order of time. Those before `next` have been given.
    records: Vec<Record>,
    next: usize,
    /// Those before this are far enough from the end that no later line may go before them.
    settled: usize,
}

impl TraceFile {
    pub fn new(index: u32, input: Input, feed: Box<dyn Feed>) -> Self {
        Self {
            input,
            has_arrivals: feed.reading().timing == Timing::Arrivals,
            feed,
            index,
            records: Vec::new(),
            next: 0,
            settled: 0,
        }
    }

    /// Reads it all, and sorts it in the temporary folder.
    pub fn sort(&mut self, names: &mut Names) -> Result<(), TraceError> {
        let (mut sorter, mut records) = (Sorter::default(), Vec::new());
        let (spreader, mut has_more) = (self.feed.stop_spreading().then(Spreader::default), true);
        while has_more {
            has_more = self.feed.add_next(names, &mut records)?;
            records.drain(..).try_for_each(|record| sorter.push(record))?;
        }
        self.feed = Box::new(SortedFeed {
            records: sorter.finish()?,
            spreader,
            reading: self.feed.reading(),
            may_be_empty: self.feed.may_be_empty(),
        });
        Ok(())
    }

    /// Makes [`TraceFile::front`] the next request, if there is one.
    #[inline]
    pub fn fill(&mut self, names: &mut Names) -> Result<(), TraceError> {
        if self.next < self.settled { Ok(()) } else { self.read_batch(names) }
    }

    #[inline]
    pub fn front(&self) -> Option<&Record> {
        self.records.get(self.next)
    }

    /// Gives [`TraceFile::front`], or if the file `is_alone` all the requests that need no more reading.
    #[inline]
    pub fn take(&mut self, is_alone: bool) -> &[Record] {
        let end = if is_alone { self.settled } else { self.settled.min(self.next + 1) };
        &self.records[std::mem::replace(&mut self.next, end)..end]
    }

    fn read_batch(&mut self, names: &mut Names) -> Result<(), TraceError> {
        self.records.drain(..std::mem::take(&mut self.next));
        let window = if self.has_arrivals && !self.feed.is_sorted() { ORDER_WINDOW } else { 0 };
        while self.records.len() < 4 * window + 2 {
            let first_new = self.records.len();
            if !self.feed.add_next(names, &mut self.records)? {
                self.settled = self.records.len();
                return Ok(());
            }
            if self.index > 0 {
                self.records[first_new..].iter_mut().for_each(|record| record.file = self.index);
            }
            if self.has_arrivals && !self.records[first_new.saturating_sub(1)..].is_sorted_by_key(|record| record.time)
            {
                for index in first_new.max(1)..self.records.len() {
                    if self.records[index - 1].time > self.records[index].time {
                        self.move_back(index)?;
                    }
                }
            }
        }
        self.settled = self.records.len() - window - 1;
        Ok(())
    }

    fn move_back(&mut self, index: usize) -> Result<(), TraceError> {
        let Record { time, line, .. } = self.records[index];
        let place = self.records[..index].partition_point(|earlier| earlier.time <= time);
        if index - place > ORDER_WINDOW || self.feed.is_sorted() {
            let cause = format!(
                "a request's time belongs more than {ORDER_WINDOW} requests earlier. Sort the file with `sort = true` in \
                 [workload], or --sort; or, if it is several recordings joined, give them as separate files"
            );
            return Err(TraceError::new(&self.input, Some(line).filter(|&line| line > 0), cause));
        }
        self.records[place..=index].rotate_right(1);
        Ok(())
    }
}

struct SortedFeed {
    records: Sorted,
    spreader: Option<Spreader>,
    reading: Reading,
    may_be_empty: bool,
}

impl Feed for SortedFeed {
    fn add_next(&mut self, _: &mut Names, records: &mut Vec<Record>) -> Result<bool, TraceError> {
        let first_new = records.len();
        records.extend(self.records.next_record()?);
        let has_record = records.len() > first_new;
        match &mut self.spreader {
            Some(spreader) if has_record => {
                spreader.take_over(records, first_new, self.reading.interface).map_err(TraceError)?
            }
            Some(spreader) => spreader.finish(records),
            None => {}
        }
        Ok(records.len() > first_new || has_record)
    }

    fn reading(&self) -> Reading {
        let mut reading = self.reading.clone();
        reading.warnings.extend(self.spreader.as_ref().and_then(Spreader::warning));
        reading
    }

    fn may_be_empty(&self) -> bool {
        self.may_be_empty
    }
}

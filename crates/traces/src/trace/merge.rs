//! Reads several trace files as one.

use std::{cmp::Reverse, collections::BinaryHeap};

use stacksim_core::Time;

use super::{Records, file::TraceFile, file_set::FileSet};
use crate::{
    TraceError,
    record::{Names, Reading, Record},
};

/// Each file may have the same to say, in its own figures.
const MAX_WARNINGS: usize = 30;

/// Files with arrival times are merged by them. Others follow one another.
pub(crate) struct Merged {
    files: Vec<TraceFile>,
    names: Names,
    warnings: Vec<String>,
    /// The file whose request was given last, or will be first.
    current: usize,
    /// The other files that have requests left, by the rank of their next.
    waiting: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Merged {
    pub fn open(set: &FileSet) -> Result<Self, TraceError> {
        let (mut names, mut warnings, mut waiting) = (Names::default(), Vec::new(), BinaryHeap::new());
        let mut files: Vec<_> = (0..)
            .zip(set.open(&mut names, &mut warnings)?)
            .map(|(index, (input, feed))| TraceFile::new(index, input, feed))
            .collect();
        let kind = |file: &TraceFile| Some(file.feed.reading()).map(|reading| (reading.interface, reading.timing));
        if let Some(odd) = files.iter().find(|file| kind(file) != kind(&files[0])) {
            return Err(odd
                .input
                .refuse(format!("its kind of requests or times differs from that of {}", files[0].input.display())));
        }
        let count = files.len();
        for (index, file) in files.iter_mut().enumerate() {
            if set.sorts && file.has_arrivals {
                file.sort(&mut names)?;
            }
            match rank(file, &mut names)? {
                Some(rank) => waiting.push(Reverse((rank, index))),
                None if file.feed.may_be_empty() && (index + 1 < count || !waiting.is_empty()) => {}
                None => return Err(file.input.refuse("it holds no requests")),
            }
        }
        let current = waiting.pop().map_or(0, |Reverse((_, index))| index);
        Ok(Self { files, names, warnings, current, waiting })
    }
}

impl Records for Merged {
    fn reading(&self) -> Reading {
        let all: Vec<_> = self.files.iter().map(|file| file.feed.reading()).collect();
        let mut warnings =
            distinct(self.warnings.iter().chain(all.iter().flat_map(|reading| &reading.warnings)).cloned());
        if warnings.len() > MAX_WARNINGS {
            let left_out = warnings.drain(MAX_WARNINGS..).count();
            warnings.push(format!("The files have {left_out} more warnings. `trace info` on each one shows its own."));
        }
        Reading {
            format: distinct(all.iter().map(|reading| reading.format.as_str())).join("+"),
            non_io_lines: all.iter().map(|reading| reading.non_io_lines).sum(),
            skipped_lines: all.iter().map(|reading| reading.skipped_lines).sum(),
            events: all.iter().find_map(|reading| reading.events.clone()),
            warnings,
            ..all[0].clone()
        }
    }

    fn file_names(&self) -> Vec<String> {
        self.files.iter().map(|file| super::text_feed::file_name(&file.input).into()).collect()
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn next_records(&mut self) -> Result<Option<(&[Record], &Names)>, TraceError> {
        let head = rank(&mut self.files[self.current], &mut self.names)?.map(|rank| (rank, self.current));
        if let Some(&Reverse(rival)) = self.waiting.peek().filter(|rival| head.is_none_or(|head| rival.0 < head)) {
            self.waiting.pop();
            self.waiting.extend(head.map(Reverse));
            self.current = rival.1;
        }
        let batch = self.files[self.current].take(self.waiting.is_empty());
        Ok((!batch.is_empty()).then_some((batch, &self.names)))
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        kept.extend((!kept.contains(&item)).then_some(item));
        kept
    })
}

#[inline]
fn rank(file: &mut TraceFile, names: &mut Names) -> Result<Option<Time>, TraceError> {
    file.fill(names)?;
    Ok(file.front().map(|record| if file.has_arrivals { record.time } else { Time::ZERO }))
}

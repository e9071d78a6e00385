//! Reads several trace files as one.

use std::{cmp::Reverse, collections::BinaryHeap, path::PathBuf};

use stacksim_core::Time;

use super::{Names, Record, TraceError, file::TraceFile};
use crate::{
    formats::{Events, Format},
    source::Timing,
};

/// The files of a trace, and how to read them.
pub(super) struct FileSet {
    pub paths: Vec<PathBuf>,
    pub format: Option<&'static Format>,
    pub events: Events,
}

/// Files with arrival times are merged by them. Others follow one another.
pub(super) struct Merged {
    pub files: Vec<TraceFile>,
    pub names: Names,
    /// The rank of each file's next request, and the file.
    heads: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Merged {
    pub fn open(set: &FileSet) -> Result<Self, TraceError> {
        let files = (0..).zip(&set.paths).map(|(index, path)| TraceFile::open(path, index, set.format, set.events));
        let mut merged =
            Self { files: files.collect::<Result<_, _>>()?, names: Names::default(), heads: BinaryHeap::new() };
        let (first, kind) = (&set.paths[0], (merged.files[0].interface, merged.files[0].timing));
        for (index, file) in merged.files.iter_mut().enumerate() {
            let path = file.path.clone();
            let refuse = |cause: String| TraceError { path, line: None, cause };
            if (file.interface, file.timing) != kind {
                return Err(refuse(format!("its kind of requests or times differs from that of {}", first.display())));
            }
            let rank = rank(file, &mut merged.names)?.ok_or_else(|| refuse("it holds no requests".into()))?;
            merged.heads.push(Reverse((rank, index)));
        }
        Ok(merged)
    }

    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record>, TraceError> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let file = &mut self.files[head.0.1];
        let record = file.take();
        match rank(file, &mut self.names)? {
            Some(rank) => head.0.0 = rank,
            None => _ = std::collections::binary_heap::PeekMut::pop(head),
        }
        Ok(record)
    }
}

#[inline]
fn rank(file: &mut TraceFile, names: &mut Names) -> Result<Option<Time>, TraceError> {
    Ok(file.peek(names)?.map(|time| if file.timing == Timing::Arrivals { time } else { Time::ZERO }))
}

//! Reads several trace files as one.

use std::{cmp::Reverse, collections::BinaryHeap, path::PathBuf};

use stacksim_core::Time;

use super::{
    Names, Record, TraceError,
    file::TraceFile,
    selection::{Reading, Records},
};
use crate::{
    formats::{Choice, Events, hadoop},
    source::Timing,
};

/// The files of a trace, and how to read them.
#[derive(Debug)]
pub(super) struct FileSet {
    pub paths: Vec<PathBuf>,
    pub format: Choice,
    pub events: Events,
}

/// Files with arrival times are merged by them. Others follow one another.
pub(super) struct Merged {
    files: Vec<TraceFile>,
    names: Names,
    /// The file whose request was given last, or will be first.
    current: usize,
    has_given: bool,
    /// The other files that have requests left, by the rank of their next.
    waiting: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Merged {
    pub fn open(set: &FileSet) -> Result<Self, TraceError> {
        let (mut names, mut waiting) = (Names::default(), BinaryHeap::new());
        let open_each = |format| -> Result<Vec<_>, _> {
            (0..).zip(&set.paths).map(|(index, path)| TraceFile::open(path, index, format, set.events)).collect()
        };
        let mut files = match set.format {
            Choice::LineByLine(format) => open_each(Some(format))?,
            // A log is known only loosely, by a date and a level, so the stricter formats go first.
            Choice::Detect => match open_each(None) {
                Err(_) if set.paths.iter().any(|path| hadoop::is_log(path)) => {
                    vec![TraceFile::of_hadoop_logs(&set.paths, &mut names)?]
                }
                files => files?,
            },
            Choice::HadoopLogs => vec![TraceFile::of_hadoop_logs(&set.paths, &mut names)?],
        };
        let (first, kind) = (&set.paths[0], (files[0].interface, files[0].timing));
        for (index, file) in files.iter_mut().enumerate() {
            let path = file.path.clone();
            let refuse = |cause: String| TraceError::new(&path, None, cause);
            if (file.interface, file.timing) != kind {
                return Err(refuse(format!("its kind of requests or times differs from that of {}", first.display())));
            }
            waiting
                .push(Reverse((rank(file, &mut names)?.ok_or_else(|| refuse("it holds no requests".into()))?, index)));
        }
        let current = waiting.pop().map_or(0, |Reverse((_, index))| index);
        Ok(Self { files, names, current, has_given: false, waiting })
    }
}

impl Records for Merged {
    fn reading(&self) -> Reading {
        let files = &self.files;
        Reading {
            format: distinct(files.iter().map(|file| file.format)).join("+"),
            interface: files[0].interface,
            timing: files[0].timing,
            non_io_lines: files.iter().map(|file| file.non_io_lines).sum(),
            warnings: distinct(files.iter().flat_map(|file| file.warnings.iter().cloned())),
        }
    }

    fn names(&self) -> &Names {
        &self.names
    }

    #[inline]
    fn next_record(&mut self) -> Result<Option<(&Record, &Names)>, TraceError> {
        if std::mem::replace(&mut self.has_given, true) {
            self.files[self.current].advance();
        }
        let head = rank(&mut self.files[self.current], &mut self.names)?.map(|rank| (rank, self.current));
        if let Some(&Reverse(rival)) = self.waiting.peek().filter(|rival| head.is_none_or(|head| rival.0 < head)) {
            self.waiting.pop();
            self.waiting.extend(head.map(Reverse));
            self.current = rival.1;
        }
        Ok(self.files[self.current].front().map(|record| (&*record, &self.names)))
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
    let has_arrivals = file.timing == Timing::Arrivals;
    Ok(file.front().map(|record| if has_arrivals { record.time } else { Time::ZERO }))
}

//! What the RegionServers' logs say: which store files flushes and compactions made, and when compactions ran.

use rustc_hash::{FxHashMap, FxHashSet};
use stacksim_core::Time;

use super::{
    hbase_paths::{is_generated_name, last_part},
    line::{self, between},
};

/// Allows for the clocks of two machines, and for logs that give whole seconds.
const CLOCK_SLACK: Time = Time::from_s(1);

/// What stands before and after a flush's path, in one version or another.
const FLUSH_PATHS: [(&str, &str, &str); 4] = [
    ("Flushed", " to=", " "),
    ("Flushed", " into tmp file ", " "),
    ("Renaming flushed file", " at ", " "),
    (", entries=", "Added ", ","),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Maker {
    Flush,
    Compaction,
}

#[derive(Default)]
pub(super) struct StoreHistory {
    /// By the file's name, which is random and outlasts its moves.
    makers: FxHashMap<Box<str>, Maker>,
    /// The names of the files that compactions read. Versions before 2.0 do not list them.
    inputs: FxHashSet<Box<str>>,
    /// By region: when a compaction began (false) or ended (true).
    marks: FxHashMap<Box<str>, Vec<(Time, bool)>>,
    /// By region: the periods in which it was being compacted, in order and apart.
    periods: FxHashMap<Box<str>, Vec<(Time, Time)>>,
}

impl StoreHistory {
    /// Takes any line, and keeps what it says.
    pub fn read(&mut self, text: &str) -> Result<(), String> {
        if let Some((_, rest)) = text.split_once("Starting compaction of ") {
            let listed = rest.strip_prefix('[').and_then(|rest| rest.split_once("] into"));
            self.inputs.extend(listed.iter().flat_map(|(list, _)| list.split(", ")).map(|path| last_part(path).into()));
            if let Some(directory) = between(rest, "tmpdir=", "/.tmp") {
                self.marks.entry(last_part(directory).into()).or_default().push((line::time(text)?, false));
            }
        } else if let Some((_, rest)) = text.split_once("compaction of ").filter(|_| text.contains("Completed ")) {
            let Some((store, outputs)) = rest.rsplit_once(" into ").or_else(|| rest.split_once("new file=")) else {
                return Ok(());
            };
            let names = outputs.split(", ").filter_map(|output| last_part(output).split(['(', ';', ' ']).next());
            self.makers.extend(names.filter(|&name| name != "total").map(|name| (name.into(), Maker::Compaction)));
            if let Some(region) = store.rsplit(['.', ' ', ',', '/']).find(|part| is_generated_name(part)) {
                self.marks.entry(region.into()).or_default().push((line::time(text)?, true));
            }
        } else {
            for (_, before, after) in FLUSH_PATHS.iter().filter(|(mark, ..)| text.contains(mark)) {
                let path = text.split_once(before).and_then(|(_, rest)| rest.split(after).next());
                self.makers.extend(path.map(|path| (last_part(path).into(), Maker::Flush)));
            }
        }
        Ok(())
    }

    /// Pairs each end with the latest start, once all lines are read. A compaction that failed has no end.
    pub fn finish(&mut self) {
        for (region, mut marks) in std::mem::take(&mut self.marks) {
            marks.sort_unstable();
            let (mut starts, mut periods) = (Vec::new(), Vec::<(Time, Time)>::new());
            for (index, &(time, is_end)) in marks.iter().enumerate() {
                if !is_end {
                    starts.push(line::minus(time, CLOCK_SLACK));
                } else if let Some(mut start) = starts.pop().or((index == 0).then_some(Time::ZERO)) {
                    while let Some(overlapping) = periods.pop_if(|earlier| earlier.1 >= start) {
                        start = start.min(overlapping.0);
                    }
                    periods.push((start, time + CLOCK_SLACK));
                }
            }
            if let Some(&(start, false)) = marks.last() {
                periods.push((start, Time::MAX));
            }
            self.periods.insert(region, periods);
        }
    }

    pub fn maker(&self, name: &str) -> Option<Maker> {
        self.makers.get(name).copied()
    }

    pub fn may_be_input(&self, name: &str) -> bool {
        self.inputs.is_empty() || self.inputs.contains(name)
    }

    pub fn is_compacting(&self, region: &str, time: Time) -> bool {
        let periods = self.periods.get(region).map_or(&[][..], Vec::as_slice);
        periods.get(periods.partition_point(|period| period.1 < time)).is_some_and(|period| period.0 <= time)
    }
}

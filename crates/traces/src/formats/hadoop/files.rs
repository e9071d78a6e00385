//! Follows the namespace through the NameNode's two logs, to learn each file's blocks, moves and lifetime.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use stacksim_core::Time;

use super::{blocks::push_tightly, hbase_paths::last_part, warnings::Gaps};

/// Steps are at least this far apart, so that they keep their order and a file's I/O fits between them.
const TICK: Time = Time::from_ns(2);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Change {
    Create(Box<str>),
    Append(Box<str>),
    Mkdir(Box<str>),
    Delete(Box<str>),
    /// Unless `is_exact`, a directory at `to` takes the object in.
    Rename {
        from: Box<str>,
        to: Box<str>,
        is_exact: bool,
    },
    Allocate(Box<str>, i64),
    Complete(Box<str>),
}

#[derive(Default)]
pub(super) struct File {
    /// Its first.
    pub path: Box<str>,
    pub born: Time,
    pub moves: Vec<(Time, Box<str>)>,
    pub deleted: Option<Time>,
    pub blocks: Vec<i64>,
    is_closed: bool,
}

impl File {
    /// A file for a block whose path is unknown.
    pub fn of_block(id: i64) -> Self {
        Self { path: format!("/.blocks/blk_{id}").into(), blocks: vec![id], ..Self::default() }
    }

    /// The nearest time at which it exists. The DataNodes' clocks are not the NameNode's, and reads are logged late.
    pub fn within_life(&self, time: Time) -> Time {
        self.deleted.map_or(time, |deleted| time.min(deleted - Time::from_ns(1))).max(self.born)
    }
}

#[derive(Default)]
struct Tree {
    files: Vec<File>,
    /// A file's index, or `None` for a directory.
    entries: BTreeMap<Box<str>, Option<usize>>,
    now: Time,
    unknown_appends: u64,
}

pub(super) fn follow(mut changes: Vec<(Time, Change)>, gaps: &mut Gaps) -> Vec<File> {
    // Within one tick of the logs' clock, a file is created before it gets a block.
    changes.sort_by_key(|(time, change)| (*time, matches!(change, Change::Allocate(..) | Change::Complete(_))));
    let mut tree = Tree::default();
    // Logs may overlap, and the NameNode's own log often repeats the audit log.
    let (mut seen_at, mut seen) = (Time::ZERO, FxHashSet::default());
    for (time, change) in changes {
        if std::mem::replace(&mut seen_at, time) != time {
            seen.clear();
        }
        if seen.insert(change.clone()) {
            tree.now = tree.now.max(time);
            tree.apply(change);
        }
    }
    gaps.unknown_appends = tree.unknown_appends;
    tree.files
}

impl Tree {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Create(path) => _ = self.create(path),
            Change::Append(path) => match self.file(&path) {
                Some(index) => self.files[index].is_closed = false,
                None => self.unknown_appends += 1,
            },
            Change::Complete(path) => self.file(&path).into_iter().for_each(|index| self.files[index].is_closed = true),
            Change::Mkdir(path) => _ = self.entries.entry(path).or_insert(None),
            Change::Delete(path) => self.delete(&path),
            Change::Rename { from, to, is_exact } => self.rename(&from, to, is_exact),
            Change::Allocate(path, block) => {
                let open = self.file(&path).filter(|&index| !self.files[index].is_closed);
                let index = open.unwrap_or_else(|| self.create(path));
                self.files[index].blocks.push(block);
            }
        }
    }

    fn tick(&mut self) -> Time {
        self.now += TICK;
        self.now - TICK
    }

    fn file(&self, path: &str) -> Option<usize> {
        self.entries.get(path).copied().flatten()
    }

    fn create(&mut self, path: Box<str>) -> usize {
        self.delete(&path);
        let born = self.tick();
        self.entries.insert(path.clone(), Some(self.files.len()));
        self.files.push(File { path, born, ..File::default() });
        self.files.len() - 1
    }

    fn below(&self, path: &str) -> impl Iterator<Item = &str> {
        // `0` is the character after `/`.
        let range = Box::<str>::from(format!("{path}/"))..Box::from(format!("{path}0"));
        self.entries.range(range).map(|(path, _)| &**path)
    }

    /// Removes what is at or below `path`.
    fn take(&mut self, path: &str) -> Vec<(Box<str>, Option<usize>)> {
        let paths: Vec<String> = self.below(path).chain([path]).map(str::to_owned).collect();
        paths.iter().filter_map(|path| self.entries.remove_entry(path.as_str())).collect()
    }

    fn delete(&mut self, path: &str) {
        for index in self.take(path).into_iter().filter_map(|(_, index)| index) {
            self.files[index].deleted = Some(self.tick());
        }
    }

    fn rename(&mut self, from: &str, mut to: Box<str>, is_exact: bool) {
        if !is_exact && (self.entries.get(&to) == Some(&None) || self.below(&to).next().is_some()) {
            to = format!("{to}/{}", last_part(from)).into();
        }
        let moved = self.take(from);
        self.delete(&to);
        for (path, index) in moved {
            let path: Box<str> = format!("{to}{}", &path[from.len()..]).into();
            if let Some(index) = index {
                let time = self.tick();
                push_tightly(&mut self.files[index].moves, (time, path.clone()));
            }
            self.entries.insert(path, index);
        }
    }
}

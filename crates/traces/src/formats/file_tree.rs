//! Makes the requests of logs of file system calls, which leave unsaid what is in a directory and where a file ends.

use std::collections::BTreeMap;

use stacksim_core::{Op, Time};

use crate::record::{Paths, Record};

pub(super) fn file_record(op: Op, path: &[u8], offset: u64, length: u64, time: Time) -> Record {
    let paths = Some(Box::new(Paths { path: path.into(), to: Box::default() }));
    Record { paths, ..Record::new(op, offset, length, time) }
}

/// Where `path` is after a rename, if that has moved it.
pub(super) fn renamed(path: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    path.strip_prefix(from).filter(|rest| matches!(rest, [] | [b'/', ..])).map(|rest| [to, rest].concat())
}

#[derive(Default)]
struct Entry {
    is_directory: bool,
    size_bytes: u64,
}

/// The paths that the log has used and not deleted.
#[derive(Default)]
pub(super) struct FileTree {
    entries: BTreeMap<Vec<u8>, Entry>,
    /// The time of the call whose requests are being added.
    pub now: Time,
    /// They wait here until the whole line has proved good.
    pub added: Vec<Record>,
}

impl FileTree {
    /// Adds a request that has no range. Deletes and renames have methods of their own.
    pub fn add(&mut self, op: Op, path: &[u8]) {
        match op {
            Op::Create => *self.entry(path) = Entry::default(),
            Op::Mkdir | Op::List => self.entry(path).is_directory = true,
            // A file may be closed after it has been deleted.
            Op::Close if !self.entries.contains_key(path) => return,
            _ => _ = self.entry(path),
        }
        self.added.push(file_record(op, path, 0, 0, self.now));
    }

    pub fn transfer(&mut self, op: Op, path: &[u8], offset: u64, length: u64) {
        if length > 0 {
            let entry = self.entry(path);
            entry.size_bytes = entry.size_bytes.max(offset.saturating_add(length));
            self.added.push(file_record(op, path, offset, length, self.now));
        }
    }

    /// Adds a request that changes which blocks a file has, and moves no data.
    pub fn resize(&mut self, op: Op, path: &[u8], offset: u64, length: u64) {
        self.entry(path);
        self.added.push(file_record(op, path, offset, length, self.now));
    }

    /// As far as the log has shown it.
    pub fn size_bytes(&self, path: &[u8]) -> u64 {
        self.entries.get(path).map_or(0, |entry| entry.size_bytes)
    }

    pub fn set_size(&mut self, path: &[u8], size_bytes: u64) {
        self.entry(path).size_bytes = size_bytes;
    }

    /// Deletes a file, or a directory with all that is in it.
    pub fn delete(&mut self, path: &[u8]) {
        let inside = self.take(path).into_iter().rev().map(|(inner, _)| inner).filter(|inner| inner != path);
        self.added.extend(inside.chain([path.to_vec()]).map(|path| file_record(Op::Delete, &path, 0, 0, self.now)));
    }

    /// Where HDFS's plain rename puts `from`: a directory at `to` takes it in.
    pub fn hdfs_destination(&self, from: &[u8], to: &[u8]) -> Vec<u8> {
        let name = from.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let is_directory = to.is_empty() || self.entries.get(to).is_some_and(|entry| entry.is_directory);
        if is_directory && from != to { [to, b"/", name].concat() } else { to.to_vec() }
    }

    pub fn rename(&mut self, from: &[u8], to: &[u8]) {
        let moved = self.take(from);
        *self.entry(to) = Entry::default();
        self.entries.extend(moved.into_iter().filter_map(|(path, entry)| Some((renamed(&path, from, to)?, entry))));
        let paths = Some(Box::new(Paths { path: from.into(), to: to.into() }));
        self.added.push(Record { paths, ..Record::new(Op::Rename, 0, 0, self.now) });
    }

    fn entry(&mut self, path: &[u8]) -> &mut Entry {
        if !self.entries.contains_key(path) {
            for end in memchr::memrchr_iter(b'/', path).filter(|&end| end > 0) {
                if std::mem::replace(&mut self.entries.entry(path[..end].into()).or_default().is_directory, true) {
                    break;
                }
            }
        }
        self.entries.entry(path.into()).or_default()
    }

    /// Removes what is at or below `path`, and gives each directory before what is in it.
    fn take(&mut self, path: &[u8]) -> Vec<(Vec<u8>, Entry)> {
        // `0` is the character after `/`.
        let below = self.entries.range([path, b"/"].concat()..[path, b"0"].concat()).map(|(inner, _)| inner.clone());
        let paths: Vec<_> = [path.to_vec()].into_iter().chain(below).collect();
        paths.iter().filter_map(|path| self.entries.remove_entry(path)).collect()
    }
}

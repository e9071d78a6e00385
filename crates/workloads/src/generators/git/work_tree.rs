//! A checked-out tree, and the file operations that change or read it.

use std::collections::BTreeMap;

use stacksim_core::{Object, ObjectId, Objects, Op};

use super::history::Pull;
use crate::generators::file_steps::Steps;

/// Linux's read-ahead.
const IO_BYTES: u64 = 128 << 10;

pub(super) struct WorkTree {
    top: &'static str,
    /// By the parts of its path, which is the order of a walk, each object and a file's size.
    entries: BTreeMap<Vec<String>, (ObjectId, Option<u64>)>,
}

impl WorkTree {
    pub fn new(top: &'static str) -> Self {
        Self { top, entries: BTreeMap::new() }
    }

    pub fn files(&self) -> impl Iterator<Item = (String, u64)> {
        self.entries.iter().filter_map(|(parts, entry)| Some((parts[1..].join("/"), entry.1?)))
    }

    /// As git does, it removes each file that changes and writes a new one.
    pub fn apply(&mut self, objects: &mut Objects, steps: &mut Steps, pull: Pull) {
        let parts = |path: &str| Vec::from_iter([self.top].into_iter().chain(path.split('/')).map(String::from));
        let changes = BTreeMap::from_iter(pull.into_iter().map(|(path, bytes)| (parts(&path), bytes)));
        for (path, _) in changes.iter().filter(|change| change.1.is_none()) {
            for depth in (1..=path.len()).rev() {
                self.remove_if_childless(steps, &path[..depth]);
            }
        }
        for (path, bytes) in changes.iter().filter_map(|(path, &bytes)| Some((path, bytes?))) {
            self.remove_if_childless(steps, path);
            let mut parent = ObjectId::ROOT;
            for depth in 1..path.len() {
                let make = || {
                    let directory = objects.add(Object::directory(parent, path[depth - 1].as_str()));
                    steps.push(Op::Mkdir, directory);
                    (directory, None)
                };
                parent = self.entries.entry(path[..depth].to_vec()).or_insert_with(make).0;
            }
            let file = objects.add(Object::file(parent, path[path.len() - 1].as_str()));
            steps.whole_file(Op::Write, file, bytes, IO_BYTES);
            self.entries.insert(path.clone(), (file, Some(bytes)));
        }
    }

    fn remove_if_childless(&mut self, steps: &mut Steps, path: &[String]) {
        let has_children = self.entries.range(path.to_vec()..).nth(1).is_some_and(|next| next.0.starts_with(path));
        if !has_children && let Some((id, _)) = self.entries.remove(path) {
            steps.push(Op::Delete, id);
        }
    }

    /// What `grep -r` does, in order of name.
    pub fn scan(&self, steps: &mut Steps, activity: String) {
        steps.activity = Some(activity);
        for &(id, bytes) in self.entries.values() {
            match bytes {
                Some(bytes) => steps.whole_file(Op::Read, id, bytes, IO_BYTES),
                None => steps.push(Op::List, id),
            }
        }
    }
}

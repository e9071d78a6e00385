//! Turns a file trace's paths into objects.

use rustc_hash::FxHashMap;
use stacksim_core::{Argument, Object, ObjectId, Objects, Op, Request};

use crate::record::Paths;

/// What the survey learns about the files that existed before the trace, in order of their first use.
#[derive(Default, Clone)]
pub(super) struct PriorFiles {
    /// As far as each is read beyond what the trace has written to it.
    bytes: Vec<u64>,
}

impl PriorFiles {
    pub fn sizes(&self) -> &[u64] {
        &self.bytes
    }
}

#[derive(Clone, Copy)]
struct Entry {
    id: ObjectId,
    /// Its index in [`PriorFiles`], until it is emptied.
    prior: Option<usize>,
    written_bytes: u64,
    children: u64,
}

type Name = (ObjectId, Box<[u8]>);

pub(super) struct Namespace {
    entries: FxHashMap<Name, Entry>,
    /// The name of each directory, so that its count of children can be found.
    directories: FxHashMap<ObjectId, Name>,
    pub prior: PriorFiles,
    /// The objects of those that have been used so far.
    pub prior_ids: Vec<ObjectId>,
    /// The objects that an earlier pass over the trace has made of them.
    pub inherited: Vec<Option<ObjectId>>,
}

impl Namespace {
    /// `prior` is empty in the survey, and what the survey found in a replay.
    pub fn new(prior: PriorFiles) -> Self {
        Self {
            entries: FxHashMap::default(),
            directories: FxHashMap::default(),
            prior,
            prior_ids: Vec::new(),
            inherited: Vec::new(),
        }
    }

    /// Each object that still has a name, and how far the trace has written it without emptying it.
    pub fn survivors(&self) -> FxHashMap<ObjectId, u64> {
        self.entries.values().map(|entry| (entry.id, entry.prior.map_or(0, |_| entry.written_bytes))).collect()
    }

    /// Points `request` at the object that `paths` name, and changes the namespace as its op says.
    /// `volume`, unless empty, is a directory above every path.
    pub fn resolve(&mut self, objects: &mut Objects, volume: &str, paths: &Paths, request: &mut Request) {
        let Some(name) = self.name(objects, volume, &paths.path) else {
            let can_be_root = matches!(request.op, Op::List | Op::Stat | Op::Fsync | Op::Close);
            return *request = request.on(if can_be_root { ObjectId::ROOT } else { ObjectId::MISSING });
        };
        let target = match request.op {
            Op::Create => Some(self.create(objects, name)),
            Op::Delete => self.delete(&name),
            Op::Close => self.entries.get(&name).map(|entry| entry.id),
            Op::Mkdir | Op::List => Some(self.directory(objects, name, request.op == Op::List)),
            Op::Rename => self.name(objects, volume, &paths.to).and_then(|to| self.rename(objects, name, to, request)),
            Op::Clone => self.name(objects, volume, &paths.to).map(|to| {
                request.argument = Argument::Source(self.file(objects, name, request));
                self.create(objects, to)
            }),
            _ => Some(self.file(objects, name, request)),
        };
        *request = request.on(target.unwrap_or(ObjectId::MISSING));
    }

    /// The directory and last part of a path; none for the root. Directories not seen yet existed before the trace.
    fn name(&mut self, objects: &mut Objects, volume: &str, path: &[u8]) -> Option<Name> {
        let mut parts = Vec::new();
        for part in [volume.as_bytes()].into_iter().chain(path.split(|&byte| byte == b'/')) {
            match part {
                b"" | b"." => {}
                b".." => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        let last = parts.pop()?;
        let parent =
            parts.into_iter().fold(ObjectId::ROOT, |parent, part| self.directory(objects, (parent, part.into()), true));
        Some((parent, last.into()))
    }

    fn directory(&mut self, objects: &mut Objects, name: Name, existed: bool) -> ObjectId {
        let id = self.entries.get(&name).map(|entry| entry.id).unwrap_or_else(|| {
            let directory = Object::directory(name.0, String::from_utf8_lossy(&name.1));
            self.add(name.clone(), objects.add(if existed { directory.pre_existing(0) } else { directory }), None)
        });
        // What was only looked at so far may have been taken for a file.
        self.directories.entry(id).or_insert_with(|| {
            objects.get_mut(id).into_iter().for_each(|object| object.is_directory = true);
            name
        });
        id
    }

    fn create(&mut self, objects: &mut Objects, name: Name) -> ObjectId {
        if let Some(entry) = self.entries.get_mut(&name) {
            entry.prior = None;
            return entry.id;
        }
        let id = objects.add(Object::file(name.0, String::from_utf8_lossy(&name.1)));
        self.add(name, id, None)
    }

    /// A file that `request` uses. One not seen yet existed before the trace.
    fn file(&mut self, objects: &mut Objects, name: Name, request: &Request) -> ObjectId {
        if !self.entries.contains_key(&name) {
            let prior = self.prior_ids.len();
            self.prior.bytes.resize(self.prior.bytes.len().max(prior + 1), 0);
            let id = self.inherited.get(prior).copied().flatten().unwrap_or_else(|| {
                objects
                    .add(Object::file(name.0, String::from_utf8_lossy(&name.1)).pre_existing(self.prior.bytes[prior]))
            });
            self.prior_ids.push(id);
            self.add(name.clone(), id, Some(prior));
        }
        let Some(entry) = self.entries.get_mut(&name) else { return ObjectId::MISSING };
        match (request.op, entry.prior) {
            (Op::Read, Some(prior)) if request.end() > entry.written_bytes => {
                self.prior.bytes[prior] = self.prior.bytes[prior].max(request.end());
            }
            (Op::Write, prior) => {
                if let Some(prior) = prior.filter(|_| entry.written_bytes == 0) {
                    // The first write appends or overwrites; it does not leave a hole.
                    self.prior.bytes[prior] = self.prior.bytes[prior].max(request.offset);
                }
                entry.written_bytes = entry.written_bytes.max(request.end());
            }
            _ => {}
        }
        entry.id
    }

    /// A directory that is not empty stays.
    fn delete(&mut self, name: &Name) -> Option<ObjectId> {
        self.entries.get(name).filter(|entry| entry.children == 0)?;
        self.unlink(name).map(|entry| entry.id)
    }

    fn rename(&mut self, objects: &mut Objects, from: Name, to: Name, request: &mut Request) -> Option<ObjectId> {
        let id = self.file(objects, from.clone(), request);
        let mut ancestors = std::iter::successors(Some(to.0), |parent| self.directories.get(parent).map(|name| name.0));
        if ancestors.any(|ancestor| ancestor == id) {
            return None;
        }
        if from != to && self.entries.contains_key(&to) {
            request.argument = Argument::Replaces(self.delete(&to)?);
        }
        let was_directory = self.directories.contains_key(&id);
        let entry = self.unlink(&from)?;
        if let Some(object) = objects.get_mut(id) {
            (object.parent, object.name) = (to.0, String::from_utf8_lossy(&to.1).into());
        }
        self.directories.extend(was_directory.then(|| (id, to.clone())));
        self.count_child(to.0, 1);
        self.entries.insert(to, entry);
        Some(id)
    }

    fn add(&mut self, name: Name, id: ObjectId, prior: Option<usize>) -> ObjectId {
        self.count_child(name.0, 1);
        self.entries.insert(name, Entry { id, prior, written_bytes: 0, children: 0 });
        id
    }

    fn unlink(&mut self, name: &Name) -> Option<Entry> {
        let entry = self.entries.remove(name)?;
        self.directories.remove(&entry.id);
        self.count_child(name.0, -1);
        Some(entry)
    }

    fn count_child(&mut self, parent: ObjectId, change: i64) {
        if let Some(entry) = self.directories.get(&parent).and_then(|name| self.entries.get_mut(name)) {
            entry.children = entry.children.saturating_add_signed(change);
        }
    }
}

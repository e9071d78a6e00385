//! Which server holds each path. Each has an equal stretch of the paths that are known, in order.

use std::{collections::BTreeSet, rc::Rc};

use rustc_hash::FxHashMap;
use stacksim_core::{ObjectId, Objects, Op, Request};

use crate::shared::path_key;

/// The stretches are evened out when the changes could make up this part of one.
const CHANGES_ONE_IN: usize = 16;

struct Name {
    path: Rc<str>,
    is_written: bool,
}

pub(super) struct Partition {
    servers: usize,
    names: FxHashMap<ObjectId, Name>,
    paths: BTreeSet<Rc<str>>,
    /// The first path of each server but the first.
    firsts: Vec<Rc<str>>,
    changes: usize,
}

impl Partition {
    pub fn new(servers: usize) -> Self {
        Self { servers, names: FxHashMap::default(), paths: BTreeSet::new(), firsts: Vec::new(), changes: 0 }
    }

    /// Whether a file has been written since it was last closed.
    pub fn is_written(&self, id: ObjectId) -> bool {
        self.names.get(&id).is_some_and(|name| name.is_written)
    }

    /// Takes note of a request, and returns the server of its target.
    pub fn serve(&mut self, objects: &Objects, request: &Request) -> usize {
        if request.op == Op::Rename {
            [request.object()].into_iter().chain(request.removed_object()).for_each(|id| self.forget(id));
        }
        let name = self.names.entry(request.object()).or_insert_with(|| {
            let path: Rc<str> = path_key(objects, request.object()).into();
            self.paths.insert(path.clone());
            self.changes += 1;
            Name { path, is_written: false }
        });
        name.is_written = matches!(request.op, Op::Create | Op::Write) || name.is_written && request.op != Op::Close;
        let server = self.firsts.partition_point(|first| *first <= name.path);
        if request.op == Op::Delete {
            self.forget(request.object());
        }
        if self.servers > 1 && self.changes * CHANGES_ONE_IN * self.servers > self.paths.len() {
            let each = self.paths.len().div_ceil(self.servers).max(1);
            (self.firsts, self.changes) = (self.paths.iter().step_by(each).skip(1).cloned().collect(), 0);
        }
        server
    }

    fn forget(&mut self, id: ObjectId) {
        self.changes += usize::from(self.names.remove(&id).is_some_and(|name| self.paths.remove(&name.path)));
    }
}

//! The ext4-lazy article's microbenchmarks: making, walking and removing a tree of directories or of small files.

use std::ops::Range;

use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Object, ObjectId, Objects, Op,
    config::{ConfigError, require, require_within},
    random::{self, Stream},
};

use super::file_steps::{Benchmark, BenchmarkKeys, Steps};

/// What is done to the tree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Task {
    #[default]
    Make,
    /// `ls -lR`: lists a directory, looks at all that it holds, and goes down in order of name.
    List,
    /// `find`: lists every directory.
    Find,
    /// `tar`: looks at everything, and reads every file.
    Archive,
    /// `rm -r`.
    Remove,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Order {
    #[default]
    DepthFirst,
    BreadthFirst,
    Random,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Tree {
    /// The directories of a tree without files. Left out it is 800,000, as in the ext4-lazy article.
    directories: Option<u32>,
    /// The files, which are the leaves of their tree. Left out it is 600,000, as in the article.
    files: Option<u32>,
    /// The size of each file. Left out it is 4 KiB, as in the article.
    file_size: Option<Bytes>,
    /// The levels below the top directory, each wider by the same factor. Left out it is 10, or 20 with files.
    levels: Option<u32>,
    /// The order in which the tree is made. The article does not say.
    order: Order,
    #[serde(skip)]
    task: Task,
}

impl Tree {
    pub fn resolve_for(&mut self, task: Task, has_files: bool) -> Result<(), ConfigError> {
        self.task = task;
        if has_files {
            require(self.directories.is_none(), "directories", "follows from `files` and `levels` in a tree of files")?;
            require_within("files", *self.files.get_or_insert(600_000), 1..=20_000_000)?;
            require_within("file_size", *self.file_size.get_or_insert(Bytes::kib(4)), Bytes(0)..=Bytes::gib(1))?;
        } else {
            require(self.files.is_none(), "files", "this benchmark has only `directories`")?;
            require(self.file_size.is_none(), "file_size", "this benchmark has only `directories`")?;
            require_within("directories", *self.directories.get_or_insert(800_000), 1..=20_000_000)?;
        }
        require_within("levels", *self.levels.get_or_insert(if has_files { 20 } else { 10 }), 1..=100)
    }

    fn shape(&self) -> Shape {
        let levels = self.levels.unwrap_or(1);
        let widths = |leaves: u32| {
            (0..=levels).map(move |level| f64::from(leaves).powf(f64::from(level) / f64::from(levels)).round() as u32)
        };
        let mut widths: Vec<_> = match (self.files, self.directories.unwrap_or(1)) {
            (Some(files), _) => widths(files).collect(),
            (None, total) => {
                let (mut low, mut high) = (1, total);
                while low < high {
                    let middle = low.midpoint(high);
                    (low, high) = if widths(middle).map(u64::from).sum::<u64>() < total.into() {
                        (middle + 1, high)
                    } else {
                        (low, middle)
                    };
                }
                // The last levels give up what is too much.
                widths(low)
                    .scan(total, |left, width| Some(std::mem::replace(left, left.saturating_sub(width)).min(width)))
                    .collect()
            }
        };
        widths.retain(|&width| width > 0);
        let starts = [0].into_iter().chain(widths.into_iter().scan(0, |sum, width| {
            *sum += width;
            Some(*sum)
        }));
        Shape { starts: starts.collect(), files: self.files.unwrap_or(0) }
    }
}

/// The nodes are numbered level by level, and each level's are spread evenly over the level above.
struct Shape {
    /// Each level's first node, then the number of nodes.
    starts: Vec<u32>,
    files: u32,
}

impl Shape {
    fn nodes(&self) -> u32 {
        self.starts[self.starts.len() - 1]
    }

    fn is_file(&self, node: u32) -> bool {
        node >= self.nodes() - self.files
    }

    fn level(&self, level: usize) -> Range<u64> {
        let start = |level: usize| u64::from(self.starts.get(level).copied().unwrap_or(self.nodes()));
        start(level)..start(level + 1)
    }

    fn level_of(&self, node: u32) -> usize {
        self.starts.partition_point(|&start| start <= node) - 1
    }

    fn children(&self, node: u32) -> Range<u32> {
        let (own, below) = (self.level(self.level_of(node)), self.level(self.level_of(node) + 1));
        let first = |node: u64| {
            (below.start + ((node - own.start) * (below.end - below.start)).div_ceil(own.end - own.start)) as u32
        };
        first(node.into())..first(u64::from(node) + 1)
    }

    fn parent(&self, node: u32) -> Option<u32> {
        let (own, above) = (self.level(self.level_of(node)), self.level(self.level_of(node).checked_sub(1)?));
        Some((above.start + (u64::from(node) - own.start) * (above.end - above.start) / (own.end - own.start)) as u32)
    }
}

impl BenchmarkKeys for Tree {
    fn request_count(&self) -> Option<u64> {
        let shape = self.shape();
        let (files, directories) = (u64::from(shape.files), u64::from(shape.nodes() - shape.files));
        let (for_directory, for_file) = match self.task {
            Task::Make => (1, 3),
            Task::List => (2, 1),
            Task::Find => (2, 0),
            Task::Archive => (2, 3),
            Task::Remove => (3, 1),
        };
        Some(self.preparation() + for_directory * directories + for_file * files + 1)
    }

    fn preparation(&self) -> u64 {
        let shape = self.shape();
        if self.task == Task::Make { 0 } else { u64::from(shape.nodes()) + 2 * u64::from(shape.files) + 3 }
    }

    fn begin(&self, seed: u64) -> impl Benchmark {
        let (shape, mut random) = (self.shape(), random::stream(seed, "workload/tree"));
        let mut to_make: Vec<_> = (0..if self.order == Order::DepthFirst { 1 } else { shape.nodes() }).rev().collect();
        if self.order == Order::Random {
            to_make.shuffle(&mut random);
        }
        let objects = vec![ObjectId::MISSING; shape.nodes() as usize];
        Walk { keys: self, shape, objects, to_make, to_visit: None, random }
    }
}

enum Visit {
    Enter(u32),
    Leave(u32),
}

struct Walk<'a> {
    keys: &'a Tree,
    shape: Shape,
    objects: Vec<ObjectId>,
    /// Both are stacks.
    to_make: Vec<u32>,
    to_visit: Option<Vec<Visit>>,
    random: Stream,
}

impl Walk<'_> {
    fn file_bytes(&self) -> u64 {
        self.keys.file_size.map_or(0, |size| size.0)
    }

    /// Makes a node, after those of its ancestors that are missing.
    fn make(&mut self, node: u32, objects: &mut Objects, steps: &mut Steps) -> ObjectId {
        if self.objects[node as usize] == ObjectId::MISSING {
            let parent = self.shape.parent(node).map_or(ObjectId::ROOT, |parent| self.make(parent, objects, steps));
            let (name, is_file) = (format!("{node:08}"), self.shape.is_file(node));
            let id = objects.add(if is_file { Object::file(parent, name) } else { Object::directory(parent, name) });
            steps.push(if is_file { Op::Create } else { Op::Mkdir }, id);
            if is_file {
                steps.transfer(Op::Write, id, 0, self.file_bytes());
                steps.push(Op::Close, id);
            }
            self.objects[node as usize] = id;
        }
        self.objects[node as usize]
    }

    fn enter(&mut self, node: u32, steps: &mut Steps) {
        let (id, task) = (self.objects[node as usize], self.keys.task);
        if self.shape.is_file(node) {
            if task == Task::Archive {
                steps.push(Op::Stat, id);
                steps.transfer(Op::Read, id, 0, self.file_bytes());
                steps.push(Op::Close, id);
            } else if task == Task::Remove {
                steps.push(Op::Delete, id);
            }
            return;
        }
        if task != Task::List || node == 0 {
            steps.push(Op::Stat, id);
        }
        steps.push(Op::List, id);
        let mut children: Vec<_> = self.shape.children(node).collect();
        if task == Task::List {
            children.iter().for_each(|&child| steps.push(Op::Stat, self.objects[child as usize]));
        } else {
            // A directory gives its names in the order of their hashes.
            children.shuffle(&mut self.random);
        }
        let leave = (task == Task::Remove).then_some(Visit::Leave(node));
        self.to_visit
            .get_or_insert_default()
            .extend(leave.into_iter().chain(children.into_iter().rev().map(Visit::Enter)));
    }
}

impl Benchmark for Walk<'_> {
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        if let Some(node) = self.to_make.pop() {
            self.make(node, objects, steps);
            if self.keys.order == Order::DepthFirst {
                self.to_make.extend(self.shape.children(node).rev());
            }
            return true;
        }
        match self.to_visit.as_mut().map(Vec::pop) {
            None if self.keys.task != Task::Make => {
                steps.start_cold();
                self.to_visit = Some(vec![Visit::Enter(0)]);
            }
            Some(Some(Visit::Enter(node))) => self.enter(node, steps),
            Some(Some(Visit::Leave(node))) => steps.push(Op::Delete, self.objects[node as usize]),
            _ => return false,
        }
        true
    }
}

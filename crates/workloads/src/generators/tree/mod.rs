//! The ext4-lazy article's microbenchmarks: making, walking and removing a tree of directories or of small files.

mod nodes;

use std::sync::OnceLock;

use nodes::Nodes;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Shape {
    Filebench,
    Even,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Order {
    DepthFirst,
    BreadthFirst,
    Random,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Tree {
    /// The directories of a tree without files. Filebench counts only the leaves. Left out it is 800,000, as in the
    /// ext4-lazy article.
    directories: Option<u32>,
    /// The files, which are the leaves of their tree. Left out it is 600,000, as in the article.
    files: Option<u32>,
    /// The size of each file. Left out it is 4 KiB, as in the article.
    file_size: Option<Bytes>,
    /// The levels below the top directory. Left out it is 10, or 20 with files.
    levels: Option<u32>,
    /// `filebench` draws each directory's width and depth at random, and makes the leaves last. `even` makes each level
    /// wider by the same factor. Left out it is `filebench`, or `even` if you set `order`.
    shape: Option<Shape>,
    /// The order in which the tree is made. Left out it is `depth-first`.
    order: Option<Order>,
    #[serde(skip)]
    task: Task,
    #[serde(skip)]
    nodes: OnceLock<Nodes>,
}

impl Tree {
    pub fn resolve_for(&mut self, task: Task, has_files: bool) -> Result<(), ConfigError> {
        self.task = task;
        self.shape.get_or_insert(if self.order.is_some() { Shape::Even } else { Shape::Filebench });
        self.order.get_or_insert(Order::DepthFirst);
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

    fn nodes(&self) -> &Nodes {
        let (levels, count) = (self.levels.unwrap_or(1), self.files.or(self.directories).unwrap_or(1));
        self.nodes.get_or_init(|| match self.shape {
            Some(Shape::Even) => Nodes::even(count, levels, self.files.is_some()),
            _ => Nodes::as_filebench(count, levels),
        })
    }

    /// How many directories there are, and how many files.
    fn counts(&self) -> [u64; 2] {
        let files = u64::from(self.files.unwrap_or(0));
        [u64::from(self.nodes().count()) - files, files]
    }

    /// The nodes in the order of making. One that comes before its parent brings that with it.
    fn making_order(&self, nodes: &Nodes, random: &mut Stream) -> Vec<u32> {
        let mut order = match self.order {
            Some(Order::BreadthFirst) => nodes.breadth_first(),
            _ => nodes.depth_first(),
        };
        let mut first_shuffled = 0;
        if self.shape == Some(Shape::Filebench) {
            order.sort_by_key(|&node| nodes.is_leaf(node));
            first_shuffled = order.partition_point(|&node| !nodes.is_leaf(node));
        }
        if self.order == Some(Order::Random) {
            order[first_shuffled..].shuffle(random);
        }
        order
    }
}

impl BenchmarkKeys for Tree {
    fn request_count(&self) -> Option<u64> {
        let [directories, files] = self.counts();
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
        if self.task == Task::Make {
            return 0;
        }
        let [directories, files] = self.counts();
        directories + 3 * files + 3
    }

    fn begin(&self, seed: u64) -> impl Benchmark {
        let (nodes, mut random) = (self.nodes(), random::stream(seed, "workload/tree"));
        let to_make = self.making_order(nodes, &mut random).into_iter();
        let objects = vec![ObjectId::MISSING; nodes.count() as usize];
        Walk { keys: self, nodes, objects, to_make, to_visit: None, random }
    }
}

enum Visit {
    Enter(u32),
    Leave(u32),
}

struct Walk<'a> {
    keys: &'a Tree,
    nodes: &'a Nodes,
    objects: Vec<ObjectId>,
    to_make: std::vec::IntoIter<u32>,
    /// A stack.
    to_visit: Option<Vec<Visit>>,
    random: Stream,
}

impl Walk<'_> {
    fn file_bytes(&self) -> u64 {
        self.keys.file_size.map_or(0, |size| size.0)
    }

    fn is_file(&self, node: u32) -> bool {
        self.keys.files.is_some() && self.nodes.is_leaf(node)
    }

    /// Makes a node, after those of its ancestors that are missing.
    fn make(&mut self, node: u32, objects: &mut Objects, steps: &mut Steps) -> ObjectId {
        if self.objects[node as usize] == ObjectId::MISSING {
            let parent = self.nodes.parent(node).map_or(ObjectId::ROOT, |parent| self.make(parent, objects, steps));
            let (name, is_file) = (format!("{node:08}"), self.is_file(node));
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
        if self.is_file(node) {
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
        let mut children: Vec<_> = self.nodes.children(node).into();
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
        if let Some(node) = self.to_make.next() {
            self.make(node, objects, steps);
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

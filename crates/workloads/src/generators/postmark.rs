//! A file server, as the PostMark benchmark imitates one.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Control, Object, ObjectId, Objects, Op,
    config::{ConfigError, require_within},
    random::{self, Stream},
};

use super::{
    Generator,
    file_steps::{Benchmark, BenchmarkKeys, Steps},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Postmark {
    /// The files that it starts with. Every default is the ext4-lazy article's.
    files: u32,
    /// The directories, all in the root, that files are made in at random.
    directories: u32,
    /// Each reads or appends to one file, and then creates or deletes one.
    transactions: u64,
    /// The smallest file.
    min_file_size: Bytes,
    /// The largest file.
    max_file_size: Bytes,
    /// The largest read or write.
    io_size: Bytes,
}

impl Default for Postmark {
    fn default() -> Self {
        Self {
            files: 10_000,
            directories: 25_000,
            transactions: 100_000,
            min_file_size: Bytes(512),
            max_file_size: Bytes::mib(1),
            io_size: Bytes::mib(1),
        }
    }
}

impl Generator for Postmark {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("files", self.files, 1..=20_000_000)?;
        require_within("directories", self.directories, 1..=20_000_000)?;
        require_within("max_file_size", self.max_file_size, Bytes(1)..=Bytes::gib(64))?;
        require_within("min_file_size", self.min_file_size, Bytes(0)..=self.max_file_size)?;
        require_within("io_size", self.io_size, Bytes(self.max_file_size.0.div_ceil(1 << 20))..=Bytes::gib(1))
    }
}

impl BenchmarkKeys for Postmark {
    fn begin(&self, seed: u64) -> impl Benchmark {
        let (directories, files, random) = (Vec::new(), Vec::new(), random::stream(seed, "workload/postmark"));
        Server { keys: self, directories, files, turns: 0, files_made: 0, random }
    }

    /// PostMark does not time the making of its directories.
    fn preparation(&self) -> u64 {
        self.directories.into()
    }
}

struct Server<'a> {
    keys: &'a Postmark,
    directories: Vec<ObjectId>,
    /// Each with its size.
    files: Vec<(ObjectId, u64)>,
    turns: u64,
    files_made: u64,
    random: Stream,
}

impl Server<'_> {
    fn pick(&mut self, count: usize) -> usize {
        self.random.random_range(0..count as u64) as usize
    }

    fn transfer_and_close(&self, steps: &mut Steps, op: Op, file: ObjectId, start: u64, end: u64) {
        steps.stream(op, file, start..end, self.keys.io_size.0);
        steps.push(Op::Close, file);
    }

    fn create(&mut self, objects: &mut Objects, steps: &mut Steps) {
        self.files_made += 1;
        let directory = self.pick(self.directories.len());
        let file = objects.add(Object::file(self.directories[directory], self.files_made.to_string()));
        let bytes = self.random.random_range(self.keys.min_file_size.0..=self.keys.max_file_size.0);
        self.files.push((file, bytes));
        steps.push(Op::Create, file);
        self.transfer_and_close(steps, Op::Write, file, 0, bytes);
    }

    fn transact(&mut self, objects: &mut Objects, steps: &mut Steps) {
        let index = self.pick(self.files.len());
        let ((file, bytes), max_bytes) = (self.files[index], self.keys.max_file_size.0);
        if self.random.random() {
            self.transfer_and_close(steps, Op::Read, file, 0, bytes);
        } else if bytes < max_bytes {
            self.files[index].1 = self.random.random_range(bytes + 1..=max_bytes);
            self.transfer_and_close(steps, Op::Write, file, bytes, self.files[index].1);
        }
        if self.random.random() || self.files.len() == 1 {
            self.create(objects, steps);
        } else {
            let index = self.pick(self.files.len());
            steps.push(Op::Delete, self.files.swap_remove(index).0);
        }
    }
}

impl Benchmark for Server<'_> {
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        let (directories, files) = (u64::from(self.keys.directories), u64::from(self.keys.files));
        self.turns += 1;
        if self.turns <= directories {
            self.directories.push(objects.add(Object::directory(ObjectId::ROOT, format!("s{}", self.turns - 1))));
            steps.push(Op::Mkdir, self.directories[self.directories.len() - 1]);
        } else if self.turns <= directories + files {
            self.create(objects, steps);
            if self.turns == directories + files {
                steps.control(Control::Sync);
            }
        } else if self.turns - directories - files <= self.keys.transactions {
            self.transact(objects, steps);
        } else {
            return false;
        }
        true
    }
}

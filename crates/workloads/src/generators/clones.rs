//! The clone benchmark of "How to Not Copy Files" (Zhan et al., 2020).

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Argument, Bytes, Control, Object, ObjectId, Objects, Op,
    config::{ConfigError, require, require_within},
    random::{self, Stream},
};

use super::{
    Generator,
    file_steps::{Benchmark, BenchmarkKeys, Steps},
};

const ALIGNMENT_BYTES: u64 = 4096;
const MAX_SCAN_REQUESTS: u64 = 10_000_000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Clones {
    /// Each clones the last tree, writes to every file of the clone, and reads it cold. Defaults are the article's.
    rounds: u32,
    /// The directories of the tree.
    directories: u32,
    /// The files in each.
    files_per_directory: u32,
    /// The size of each file.
    file_size: Bytes,
    /// The size of each round's write to a file.
    write_size: Bytes,
    /// The size of the reads. The default is Linux's read-ahead.
    read_size: Bytes,
}

impl Default for Clones {
    fn default() -> Self {
        Self {
            rounds: 8,
            directories: 8,
            files_per_directory: 8,
            file_size: Bytes::mib(4),
            write_size: Bytes(16),
            read_size: Bytes::kib(128),
        }
    }
}

impl Clones {
    fn files(&self) -> u64 {
        u64::from(self.directories) * u64::from(self.files_per_directory)
    }

    fn requests_per_file(&self) -> u64 {
        2 + self.file_size.0.div_ceil(self.read_size.0)
    }
}

impl Generator for Clones {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("rounds", self.rounds, 0..=80)?;
        require_within("directories", self.directories, 1..=1000)?;
        require_within("files_per_directory", self.files_per_directory, 1..=1000)?;
        require_within("file_size", self.file_size, Bytes(1)..=Bytes::gib(1024))?;
        require_within("write_size", self.write_size, Bytes(1)..=self.file_size)?;
        require_within("read_size", self.read_size, Bytes(1)..=Bytes::gib(1))?;
        let message = format!("makes a scan of more than {MAX_SCAN_REQUESTS} requests");
        require(self.requests_per_file() <= MAX_SCAN_REQUESTS / self.files(), "read_size", message)
    }
}

impl BenchmarkKeys for Clones {
    fn begin(&self, seed: u64) -> impl Benchmark {
        let random = random::stream(seed, "workload/clones");
        Rounds { keys: self, round: 0, phase: Phase::Clone, directories: Vec::new(), files: Vec::new(), random }
    }

    fn preparation(&self) -> u64 {
        1 + u64::from(self.directories) + self.files() * self.requests_per_file() + 3
    }
}

#[derive(Clone, Copy)]
enum Phase {
    Clone,
    Write,
    Cool,
    Scan,
}

/// Round 0 writes the first tree and scans it.
struct Rounds<'a> {
    keys: &'a Clones,
    round: u32,
    phase: Phase,
    /// Those of the last tree.
    directories: Vec<ObjectId>,
    files: Vec<ObjectId>,
    random: Stream,
}

impl Rounds<'_> {
    fn make_tree(&mut self, objects: &mut Objects, steps: &mut Steps) {
        let top = objects.add(Object::directory(ObjectId::ROOT, format!("tree{:02}", self.round)));
        steps.push(Op::Mkdir, top);
        let mut sources = std::mem::take(&mut self.files).into_iter();
        self.directories.clear();
        for directory in 0..self.keys.directories {
            let directory = objects.add(Object::directory(top, format!("{directory:03}")));
            steps.push(Op::Mkdir, directory);
            self.directories.push(directory);
            for file in 0..self.keys.files_per_directory {
                let file = objects.add(Object::file(directory, format!("{file:03}")));
                self.files.push(file);
                let Some(source) = sources.next() else {
                    steps.whole_file(Op::Write, file, self.keys.file_size.0, self.keys.read_size.0);
                    continue;
                };
                steps.push(Op::Clone, file);
                steps.requests.back_mut().into_iter().for_each(|clone| clone.argument = Argument::Source(source));
            }
        }
    }
}

impl Benchmark for Rounds<'_> {
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        let (keys, round) = (self.keys, self.round);
        let (activity, next) = match self.phase {
            _ if round > keys.rounds => return false,
            Phase::Clone if round == 0 => {
                self.make_tree(objects, steps);
                steps.start_cold();
                (None, Phase::Scan)
            }
            Phase::Clone => {
                self.make_tree(objects, steps);
                steps.control(Control::Sync);
                (Some("clone"), Phase::Write)
            }
            Phase::Write => {
                for &file in &self.files {
                    let block = self.random.random_range(0..=(keys.file_size.0 - keys.write_size.0) / ALIGNMENT_BYTES);
                    steps.transfer(Op::Write, file, block * ALIGNMENT_BYTES, keys.write_size.0);
                }
                steps.control(Control::Sync);
                (Some("write"), Phase::Cool)
            }
            Phase::Cool => {
                steps.control(Control::DropCaches);
                (None, Phase::Scan)
            }
            Phase::Scan => {
                for (&directory, files) in
                    self.directories.iter().zip(self.files.chunks(keys.files_per_directory as usize))
                {
                    steps.push(Op::List, directory);
                    files.iter().for_each(|&file| steps.whole_file(Op::Read, file, keys.file_size.0, keys.read_size.0));
                }
                self.round += 1;
                (Some("scan"), Phase::Clone)
            }
        };
        (steps.activity, self.phase) = (activity.map(|name| format!("{name}-{round}")), next);
        true
    }
}

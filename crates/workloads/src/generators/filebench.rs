//! Filebench's four standard workloads.

use rand::RngExt;
use rand_distr::Gamma;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Control, Object, ObjectId, Objects, Op,
    config::{ConfigError, require, require_within},
    random::{self, Stream},
};

use super::file_steps::{Benchmark, BenchmarkKeys, Steps};

/// The shape of Filebench's distribution of file sizes.
const SIZE_GAMMA: f64 = 1.5;
const MAX_REQUESTS_PER_FILE: u64 = 1 << 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Personality {
    #[default]
    FileServer,
    WebProxy,
    WebServer,
    Varmail,
}

impl Personality {
    /// What one loop does to each of its files.
    fn flow(self) -> &'static [&'static [Op]] {
        use Op::{Close, Create, Delete, Fsync, Read, Stat, Write};
        const READ: &[Op] = &[Stat, Read, Close];
        match self {
            Self::FileServer => &[&[Create, Write, Close], &[Stat, Write, Close], READ, &[Delete], &[Stat]],
            Self::WebProxy => &[&[Delete], &[Create, Write, Close], READ, READ, READ, READ, READ],
            Self::WebServer => &[READ; 10],
            Self::Varmail => &[&[Delete], &[Create, Write, Fsync, Close], &[Stat, Read, Write, Fsync, Close], READ],
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Filebench {
    /// The names in the file set, of which 80% exist at the start, or all for `webserver`. Every default is that of the
    /// NOVA article's small data sets.
    files: u32,
    /// The mean size of a file. Left out, it is 128 KiB for `fileserver`, 64 KiB for `webserver` and else 32 KiB.
    file_size: Option<Bytes>,
    /// Whether all files have that size. Otherwise their sizes have a gamma distribution.
    equal_sizes: bool,
    /// The largest read. Left out, it is 16 KiB for `fileserver` and else 1 MiB.
    read_size: Option<Bytes>,
    /// The largest write or append. Left out, it is 8 KiB for `webserver` and else 16 KiB.
    write_size: Option<Bytes>,
    /// The entries of a directory. Left out it is 20, but `webproxy` and `varmail` have one directory.
    directory_width: Option<u32>,
    /// The threads, whose requests take turns.
    threads: u32,
    /// How often, over all threads, the workload's operations are gone through. The default is an estimate.
    loops: u64,
    #[serde(skip)]
    personality: Personality,
}

impl Default for Filebench {
    fn default() -> Self {
        Self {
            files: 100_000,
            file_size: None,
            equal_sizes: false,
            read_size: None,
            write_size: None,
            directory_width: None,
            threads: 50,
            loops: 100_000,
            personality: Personality::default(),
        }
    }
}

fn bytes(size: Option<Bytes>) -> u64 {
    size.map_or(1, |size| size.0)
}

impl Filebench {
    pub fn resolve_for(&mut self, personality: Personality) -> Result<(), ConfigError> {
        self.personality = personality;
        let (file_kib, read_kib, write_kib, width) = match personality {
            Personality::FileServer => (128, 16, 16, 20),
            Personality::WebServer => (64, 1024, 8, 20),
            Personality::WebProxy | Personality::Varmail => (32, 1024, 16, self.files.max(2)),
        };
        require_within("files", self.files, 2..=20_000_000)?;
        require_within("threads", self.threads, 1..=65_536)?;
        // At worst each thread holds a loop's files, which leave out the fifth of the names that are unused.
        let held = personality.flow().iter().filter(|ops| ops[0] != Op::Create).count() as u64;
        let files_per_thread = if personality == Personality::WebServer { held } else { (5 * held).div_ceil(4).max(5) };
        let needed = u64::from(self.threads).min(self.loops) * files_per_thread;
        let message = format!("{} threads need at least {needed}, as no two use one file at once", self.threads);
        require(u64::from(self.files) >= needed, "files", message)?;
        require_within("directory_width", *self.directory_width.get_or_insert(width), 2..=20_000_000)?;
        let file_size = *self.file_size.get_or_insert(Bytes::kib(file_kib));
        require_within("file_size", file_size, Bytes(1)..=Bytes::gib(16))?;
        for (key, size, kib) in
            [("read_size", &mut self.read_size, read_kib), ("write_size", &mut self.write_size, write_kib)]
        {
            let size = *size.get_or_insert(Bytes::kib(kib));
            require_within(key, size, Bytes(1)..=Bytes::gib(1))?;
            let message = format!("cuts a file of {file_size} into more than {MAX_REQUESTS_PER_FILE} requests");
            require(file_size.0 / size.0 <= MAX_REQUESTS_PER_FILE, key, message)?;
        }
        Ok(())
    }

    fn initial_files(&self) -> u32 {
        if self.personality == Personality::WebServer { self.files } else { self.files - self.files / 5 }
    }

    fn width(&self) -> u32 {
        self.directory_width.unwrap_or(2)
    }

    fn directories(&self) -> u32 {
        self.files.div_ceil(self.width())
    }

    /// It belongs to the name, whatever the seed.
    fn size_of(&self, name: u32) -> u64 {
        let mean = bytes(self.file_size);
        match Gamma::new(SIZE_GAMMA, mean as f64 / SIZE_GAMMA) {
            Ok(sizes) if !self.equal_sizes => random::stream(name.into(), "").sample(sizes) as u64,
            _ => mean,
        }
    }
}

impl BenchmarkKeys for Filebench {
    fn begin(&self, seed: u64) -> impl Benchmark {
        let threads = (0..self.threads).map(|_| Thread::default()).collect();
        let unused_names = (self.initial_files()..self.files).collect();
        let set = FileSet {
            keys: self,
            directories: Vec::new(),
            idle: Vec::new(),
            unused_names,
            log: None,
            random: random::stream(seed, "workload/filebench"),
        };
        Threads { set, threads, is_prepared: false, loops_left: self.loops }
    }

    fn preparation(&self) -> u64 {
        let requests = |name: u32| 2 + self.size_of(name).div_ceil(bytes(self.write_size));
        u64::from(self.directories()) + (0..self.initial_files()).map(requests).sum::<u64>() + 1
    }

    fn threads(&self) -> u32 {
        self.threads
    }
}

#[derive(Clone, Copy)]
struct File {
    name: u32,
    id: ObjectId,
    bytes: u64,
}

/// No other thread touches what one has used in its present loop.
#[derive(Default)]
struct Thread {
    steps: Steps,
    files: Vec<File>,
    freed_names: Vec<u32>,
}

struct FileSet<'a> {
    keys: &'a Filebench,
    directories: Vec<ObjectId>,
    idle: Vec<File>,
    unused_names: Vec<u32>,
    log: Option<File>,
    random: Stream,
}

fn take_any<T>(items: &mut Vec<T>, random: &mut Stream) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(random.random_range(0..items.len() as u64) as usize))
}

impl FileSet<'_> {
    fn add(&self, objects: &mut Objects, name: u32) -> File {
        let directory = self.directories[(name / self.keys.width()) as usize];
        File { name, id: objects.add(Object::file(directory, format!("{name:08}"))), bytes: 0 }
    }

    fn fill(&self, file: &mut File, steps: &mut Steps) {
        file.bytes = self.keys.size_of(file.name);
        steps.stream(Op::Write, file.id, 0..file.bytes, bytes(self.keys.write_size));
    }

    fn append(&mut self, file: &mut File, steps: &mut Steps) {
        let length = self.random.random_range(1..=bytes(self.keys.write_size));
        steps.transfer(Op::Write, file.id, file.bytes, length);
        file.bytes += length;
    }

    /// Creates or opens a file, as the first of `ops` says, and does the rest to it. A `Write` is an append, but the
    /// file server fills the files that it creates.
    fn use_file(&mut self, objects: &mut Objects, thread: &mut Thread, ops: &[Op]) {
        let file = match ops[0] {
            Op::Create => take_any(&mut self.unused_names, &mut self.random).map(|name| self.add(objects, name)),
            _ => take_any(&mut self.idle, &mut self.random),
        };
        let (Some(mut file), steps) = (file, &mut thread.steps) else { return };
        let fills = self.keys.personality == Personality::FileServer && ops[0] == Op::Create;
        for &op in ops {
            match op {
                Op::Write if fills => self.fill(&mut file, steps),
                Op::Write => self.append(&mut file, steps),
                Op::Read => steps.stream(op, file.id, 0..file.bytes, bytes(self.keys.read_size)),
                _ => steps.push(op, file.id),
            }
        }
        if ops[0] == Op::Delete { thread.freed_names.push(file.name) } else { thread.files.push(file) }
    }

    fn plan_loop(&mut self, objects: &mut Objects, thread: &mut Thread) {
        self.idle.append(&mut thread.files);
        self.unused_names.append(&mut thread.freed_names);
        self.keys.personality.flow().iter().for_each(|ops| self.use_file(objects, thread, ops));
        if self.keys.personality == Personality::WebServer {
            let new_log =
                || File { name: 0, id: objects.add(Object::file(ObjectId::ROOT, "log").pre_existing(0)), bytes: 0 };
            let mut log = self.log.unwrap_or_else(new_log);
            self.append(&mut log, &mut thread.steps);
            self.log = Some(log);
        }
    }

    /// Makes the next directory or file. Returns false if all exist.
    fn prepare(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        let (directory, name) = (self.directories.len(), self.idle.len() as u32);
        if directory < self.keys.directories() as usize {
            let above = directory.checked_sub(1).map(|before| self.directories[before / self.keys.width() as usize]);
            self.directories
                .push(objects.add(Object::directory(above.unwrap_or(ObjectId::ROOT), format!("d{directory:07}"))));
            steps.push(Op::Mkdir, self.directories[directory]);
        } else if name < self.keys.initial_files() {
            let file = File { bytes: self.keys.size_of(name), ..self.add(objects, name) };
            steps.whole_file(Op::Write, file.id, file.bytes, bytes(self.keys.write_size));
            self.idle.push(file);
        } else {
            steps.control(Control::Sync);
            return false;
        }
        true
    }
}

struct Threads<'a> {
    set: FileSet<'a>,
    threads: Vec<Thread>,
    is_prepared: bool,
    loops_left: u64,
}

impl Benchmark for Threads<'_> {
    /// Filebench stops its clock with the threads. Without any loops, the sync is all that there is to measure.
    fn ends_with_sync(&self) -> bool {
        self.set.keys.loops == 0
    }

    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        if !self.is_prepared {
            self.is_prepared = !self.set.prepare(objects, steps);
            return true;
        }
        for thread in &mut self.threads {
            if thread.steps.requests.is_empty() && self.loops_left > 0 {
                self.loops_left -= 1;
                self.set.plan_loop(objects, thread);
            }
            steps.requests.extend(thread.steps.requests.pop_front());
        }
        !steps.requests.is_empty() || self.loops_left > 0
    }
}

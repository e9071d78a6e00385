//! Small writes that are each made durable, as a database's log or a mail server makes them.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Control, Flags, Object, ObjectId, Objects, Op,
    config::{ConfigError, require_within},
    random::{self, Stream},
};

use super::{
    Generator,
    file_steps::{Benchmark, BenchmarkKeys, Steps},
};

const FILLING_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct SyncedWrites {
    /// Whether each write goes to the end of one file, to a random place in it, or to a new file.
    kind: Kind,
    /// What follows each write.
    sync: SyncCall,
    /// How many there are.
    writes: u64,
    /// The size of each.
    size: Bytes,
    /// With `overwrite`, the size of the file, which is written first and unmeasured.
    file_size: Bytes,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Append,
    Overwrite,
    Create,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum SyncCall {
    Fsync,
    Fdatasync,
}

impl Default for SyncedWrites {
    fn default() -> Self {
        Self { kind: Kind::Append, sync: SyncCall::Fsync, writes: 2000, size: Bytes::kib(4), file_size: Bytes::mib(8) }
    }
}

impl Generator for SyncedWrites {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("writes", self.writes, 1..=100_000_000)?;
        require_within("size", self.size, Bytes(1)..=Bytes::gib(1))?;
        let least = if self.kind == Kind::Overwrite { self.size } else { Bytes(0) };
        require_within("file_size", self.file_size, least..=Bytes::gib(1024))
    }
}

impl BenchmarkKeys for SyncedWrites {
    fn begin(&self, seed: u64) -> impl Benchmark {
        Writer { keys: self, file: None, done: 0, random: random::stream(seed, "workload/synced-writes") }
    }

    fn preparation(&self) -> u64 {
        if self.kind == Kind::Overwrite { self.file_size.0.div_ceil(FILLING_BYTES) + 3 } else { 0 }
    }
}

struct Writer<'a> {
    keys: &'a SyncedWrites,
    file: Option<ObjectId>,
    done: u64,
    random: Stream,
}

impl Writer<'_> {
    fn create(&self, objects: &mut Objects, steps: &mut Steps) -> ObjectId {
        let digits = self.keys.writes.to_string().len();
        let file = objects.add(Object::file(ObjectId::ROOT, format!("f{:0digits$}", self.done)));
        steps.push(Op::Create, file);
        if self.keys.kind == Kind::Overwrite {
            steps.stream(Op::Write, file, 0..self.keys.file_size.0, FILLING_BYTES);
            steps.control(Control::Sync);
            steps.control(Control::Settle);
        }
        file
    }
}

impl Benchmark for Writer<'_> {
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool {
        let keys = self.keys;
        if self.done == keys.writes {
            return false;
        }
        let file = self.file.filter(|_| keys.kind != Kind::Create).unwrap_or_else(|| self.create(objects, steps));
        let place = match keys.kind {
            Kind::Append => self.done,
            Kind::Overwrite => self.random.random_range(0..keys.file_size.0 / keys.size.0),
            Kind::Create => 0,
        };
        steps.transfer(Op::Write, file, place * keys.size.0, keys.size.0);
        steps.push(Op::Fsync, file);
        if let (Some(sync), SyncCall::Fdatasync) = (steps.requests.back_mut(), keys.sync) {
            sync.flags = Flags::DATA_ONLY;
        }
        if keys.kind == Kind::Create {
            steps.push(Op::Close, file);
        }
        (self.file, self.done) = (Some(file), self.done + 1);
        true
    }
}

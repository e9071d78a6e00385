//! The MANIFEST, which makes each change to the set of files durable.

use stacksim_core::{Cause, Chain, Context, Flags, Object, ObjectId, Op, Port, Request};

use super::Topic;
use crate::shared::{JobId, Scripts, Step};

/// manifest_preallocation_size
const PREALLOCATED_BYTES: f64 = (4 << 20) as f64;
/// What a record takes, and each file that it adds. Estimates for keys of about 24 bytes.
const RECORD_BYTES: u64 = 40;
const FILE_BYTES: u64 = 130;
/// The small files that a new database writes and syncs, each under another name first.
const FIRST_FILES: [(&str, u64); 3] = [("IDENTITY", 36), ("CURRENT", 16), ("OPTIONS", 8000)];

pub(super) struct Manifest {
    pub scripts: Scripts,
    port: Port,
    cause: Cause,
    directory: ObjectId,
    file: ObjectId,
    bytes: u64,
    last_job: JobId,
    /// A miniature makes this many times as many changes as the real store, and so records only some.
    divisor: f64,
    unrecorded_share: f64,
}

impl Manifest {
    pub fn new(port: Port, cause: Cause, divisor: f64) -> Self {
        let (scripts, none) = (Scripts::new(|job| Topic::Script(job).tag()), ObjectId::MISSING);
        Self {
            scripts,
            port,
            cause,
            directory: none,
            file: none,
            bytes: 0,
            last_job: 0,
            divisor,
            unrecorded_share: 0.0,
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.scripts.is_running(self.last_job)
    }

    /// Sends a request about `bytes` of a file from `offset` on, and waits for it.
    fn step(&self, op: Op, file: ObjectId, [offset, bytes]: [u64; 2], chain: Chain) -> [Step; 2] {
        let flags = if op == Op::Fsync && file != self.directory { Flags::DATA_ONLY } else { Flags::NONE };
        [Step::Send(self.port, Request::new(op, offset, bytes, chain).on(file).with(flags)), Step::Join]
    }

    pub fn open(&mut self, ctx: &mut Context<'_>, directory: ObjectId, is_new: bool) {
        let chain = ctx.because(ctx.own_chain(), self.cause);
        (self.directory, self.file) = (directory, ctx.objects().add(Object::file(directory, "MANIFEST")));
        let mut steps =
            vec![(Op::Create, self.file, 0), (Op::Allocate, self.file, (PREALLOCATED_BYTES / self.divisor) as u64)];
        if is_new {
            self.bytes = RECORD_BYTES;
            steps.extend([(Op::Write, self.file, RECORD_BYTES), (Op::Fsync, self.file, 0)]);
            for (name, bytes) in FIRST_FILES {
                let file = ctx.objects().add(Object::file(directory, name));
                let ops = [Op::Create, Op::Write, Op::Fsync, Op::Close, Op::Rename];
                steps.extend(ops.map(|op| (op, file, if op == Op::Write { bytes } else { 0 })));
                steps.push((Op::Fsync, directory, 0));
            }
        }
        let mut script = self.scripts.blank();
        script.steps.extend(steps.into_iter().flat_map(|(op, file, bytes)| self.step(op, file, [0, bytes], chain)));
        self.last_job = script.job;
        self.scripts.start(ctx, None, script);
    }

    /// Records a change that stands for `weight` real ones, and has made `new_files`. `then` hears when that is done.
    pub fn record(&mut self, ctx: &mut Context<'_>, weight: u64, new_files: u64, then: Option<Topic>) {
        let chain = ctx.because(ctx.own_chain(), self.cause);
        let owner = then.map(|topic| ctx.step(Request::new(Op::Fsync, 0, 0, chain), topic.reply()));
        self.unrecorded_share += weight as f64 / self.divisor;
        if self.unrecorded_share >= 1.0 {
            let (mut script, bytes) = (self.scripts.blank(), RECORD_BYTES + FILE_BYTES * new_files.max(1));
            script.steps.extend(
                (new_files > 0).then(|| self.step(Op::Fsync, self.directory, [0; 2], chain)).into_iter().flatten(),
            );
            script.steps.push(Step::After(std::mem::replace(&mut self.last_job, script.job)));
            script.steps.extend(self.step(Op::Write, self.file, [self.bytes, bytes], chain));
            script.steps.extend(self.step(Op::Fsync, self.file, [0; 2], chain));
            (self.bytes, self.unrecorded_share) = (self.bytes + bytes, self.unrecorded_share.fract());
            self.scripts.start(ctx, owner, script);
        }
        owner.inspect(|&owner| ctx.complete(owner));
    }
}

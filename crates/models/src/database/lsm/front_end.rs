//! What every database does with a client's request and with a completion, whatever its files look like.

use stacksim_core::{Cause, Completion, Context, Flags, ObjectId, Op, Port, Request, RequestId, Time, config::Site};

use super::{
    BlockReads, Blocks, Calls, Causes, Channel, EFFORT_PER_CELL, LiveFiles, WriteAheadLog, run::MIN_SAMPLE_KEYS,
};
use crate::shared::JobId;

stacksim_core::tags! {
    pub(crate) enum Topic {
        /// A request of this server's log.
        Log(usize),
        /// The block that this read waits for.
        Block(usize),
        /// The same, from the bucket cache.
        Bucket(usize),
        /// A write to this server's bucket cache, or a sync of it.
        BucketFill(usize),
        /// The making of a directory, or the deletion of a file.
        Namespace,
        Flush(usize),
        Compaction(usize),
        /// The change that this flush or compaction makes has been recorded.
        Install(usize),
        /// What this server has put off may go on.
        Resume(usize),
        Upkeep,
        /// A stopped server has been noticed, or its logs have been replayed.
        Outage,
        Script(JobId),
    }
}

pub(crate) struct FrontEnd {
    pub port: Port,
    pub causes: Causes,
    pub live_files: LiveFiles,
    pub reads: BlockReads,
    calls: Calls,
    read_flags: Flags,
    tracked_keys: u64,
    uncounted_keys: u64,
}

impl FrontEnd {
    pub fn new(site: &mut Site<'_>, calls: Calls, read_flags: Flags, file_retention: Time, tracked_keys: u64) -> Self {
        Self {
            port: site.children()[0].0,
            causes: Causes::new(site),
            live_files: LiveFiles::new(file_retention),
            reads: BlockReads::new(calls.block_cost()),
            calls,
            read_flags,
            tracked_keys,
            uncounted_keys: 0,
        }
    }

    /// For work that a server starts by itself, now.
    pub fn channel(&self, ctx: &mut Context<'_>, server: usize, cause: Cause, flags: Flags, topic: Topic) -> Channel {
        Channel { port: self.port, origin: server as u16, chain: ctx.because(ctx.own_chain(), cause), flags, topic }
    }

    /// For making directories and deleting files.
    pub fn namespace_channel(&self, ctx: &mut Context<'_>, server: usize) -> Channel {
        self.channel(ctx, server, self.causes.compaction, Flags::NONE, Topic::Namespace)
    }

    /// One user of a sorted file is done with it.
    pub fn release(&mut self, ctx: &mut Context<'_>, server: usize, file: ObjectId) {
        if self.live_files.release(file) {
            let channel = self.namespace_channel(ctx, server);
            self.live_files.archive.add(ctx, file, channel);
        }
    }
}

/// A layer hands its requests to [`Database::serve`], and its completions to [`Database::dispatch`].
pub(crate) trait Database {
    /// Without columns, a client changes a part of a row by reading the row and writing all of it.
    const HAS_COLUMNS: bool;

    fn front(&mut self) -> &mut FrontEnd;

    /// The server that takes a request. Without one, the database has kept the request or has refused it.
    fn receive(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) -> Option<usize>;

    fn add_blocks_of_get(&mut self, ctx: &Context<'_>, get: &Request, blocks: &mut Blocks);

    fn add_blocks_of_scan(&self, ctx: &Context<'_>, scan: &Request, blocks: &mut Blocks);

    /// Adds a put or delete to the client call that is arriving.
    fn mutate(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request);

    /// Applies those, or has them wait.
    fn apply_call(&mut self, ctx: &mut Context<'_>);

    fn log(&mut self, server: usize) -> Option<&mut WriteAheadLog>;

    /// Takes the completions of flushes, compactions and whatever else is its own.
    fn continue_work(&mut self, ctx: &mut Context<'_>, topic: Topic, completion: &Completion);

    /// The size of each memtable's and file's sample of keys.
    fn sample_sizes(&self) -> impl Iterator<Item = usize>;

    fn thin_samples(&mut self, limit: usize);

    #[inline]
    fn serve(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if let Some(server) = self.receive(ctx, id, &request) {
            let reads_first = !Self::HAS_COLUMNS && request.op == Op::Put && request.offset > 0;
            self.front().calls.add(ctx, id, &request, server as u16, reads_first);
            match request.op {
                Op::Put | Op::Delete if !reads_first => self.mutate(ctx, id, &request),
                Op::Get | Op::Put | Op::Scan => self.read(ctx, id, &request),
                _ => ctx.complete(id),
            }
        }
        if !request.flags.contains(Flags::BATCH_CONTINUES) {
            self.end_call(ctx);
        }
    }

    #[inline]
    fn end_call(&mut self, ctx: &mut Context<'_>) {
        self.front().calls.end(ctx);
        self.apply_call(ctx);
    }

    fn read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let mut blocks = self.front().reads.spare_lists.pop().unwrap_or_default();
        match request.op {
            Op::Scan => self.add_blocks_of_scan(ctx, request, &mut blocks),
            _ => self.add_blocks_of_get(ctx, request, &mut blocks),
        }
        let put = (request.op == Op::Put).then(|| {
            let mut whole_row = *request;
            (whole_row.offset, whole_row.length) = (0, request.end());
            whole_row
        });
        let front = self.front();
        let chain = ctx.because(request.chain, front.causes.get);
        let channel = Channel { port: front.port, origin: 0, chain, flags: front.read_flags, topic: Topic::Block(0) };
        front.reads.start(ctx, (id, put), channel, blocks, &mut front.live_files);
        self.end_reads(ctx);
    }

    fn end_reads(&mut self, ctx: &mut Context<'_>) {
        let front = self.front();
        let mut ended = std::mem::take(&mut front.reads.ended);
        ended.drain(..).for_each(|(server, file)| front.release(ctx, server, file));
        front.reads.ended = ended;
        for (id, put) in std::mem::take(&mut front.reads.due_puts) {
            self.mutate(ctx, id, &put);
            self.apply_call(ctx);
        }
    }

    #[inline]
    fn dispatch(&mut self, ctx: &mut Context<'_>, completion: &Completion) {
        match Topic::of(completion.tag) {
            Topic::Log(server) => self.log(server).into_iter().for_each(|log| log.on_completion(ctx, completion)),
            Topic::Block(read) => {
                self.front().reads.receive(ctx, read, completion.status);
                self.end_reads(ctx);
            }
            Topic::Bucket(read) => {
                self.front().reads.receive_from_bucket(ctx, read, completion.status);
                self.end_reads(ctx);
            }
            Topic::BucketFill(server) => {
                self.front().reads.buckets.iter_mut().for_each(|all| all.0[server].on_fill_step(ctx, completion))
            }
            Topic::Namespace if completion.request.op == Op::Delete => {
                ctx.objects().remove(completion.request.object())
            }
            Topic::Namespace => {}
            topic => self.continue_work(ctx, topic, completion),
        }
    }

    /// Keeps the simulator's own memory bounded. It thins the largest samples first, so that small and new files,
    /// where hot keys are, stay exact the longest.
    #[inline]
    fn note_new_cells(&mut self, ctx: &mut Context<'_>, cells: usize) {
        ctx.record_effort(EFFORT_PER_CELL * cells as u64);
        let front = self.front();
        let limit = front.tracked_keys;
        front.uncounted_keys += cells as u64;
        if front.uncounted_keys < limit / 8 {
            return;
        }
        front.uncounted_keys = 0;
        while self.sample_sizes().sum::<usize>() as u64 > limit
            && let Some(largest) = self.sample_sizes().max().filter(|&keys| keys > 2 * MIN_SAMPLE_KEYS)
        {
            self.thin_samples(largest * 3 / 4);
        }
    }
}

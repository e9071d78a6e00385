//! A server's machine stops: its regions go offline, its logs are replayed, and the other servers take the regions on.

use stacksim_core::{Chain, Class, Completion, Context, Flags, ObjectId, Op, Request, RequestId, Status, Time};

use super::{Cluster, Topic, writes::Mutation};
use crate::{
    database::lsm::Database,
    shared::{Scripts, Step},
};

/// hbase.regionserver.wal.max.splitters
const SPLITTERS_PER_SERVER: usize = 2;
/// hbase.regionserver.executor.openregion.threads
const OPENERS_PER_SERVER: usize = 3;

#[derive(PartialEq, Eq)]
enum Stage {
    /// Also before the master has noticed.
    Replaying,
    Replayed,
    Flushing,
}

pub(super) struct Outage {
    began: Time,
    stage: Stage,
    stopped_servers: Vec<usize>,
    /// Each region, and the server that is to open it.
    moves: Vec<(usize, usize)>,
    scripts: Scripts,
    edit_files: Vec<ObjectId>,
    /// The requests for those regions, each with the time of its arrival, and the writes that had stalled there.
    held: Vec<(RequestId, Request, Time)>,
    stalled: Vec<Vec<Mutation>>,
}

impl Outage {
    /// What is held of a client's call is sent again as one call.
    pub fn end_call(&mut self) {
        self.held.last_mut().into_iter().for_each(|last| last.1.flags = last.1.flags.without(Flags::BATCH_CONTINUES));
    }
}

/// Deals lists of steps out to `threads`, which run side by side.
fn shared_among(threads: usize, lists: impl Iterator<Item = Vec<Step>>) -> Step {
    let mut branches = Vec::from_iter((0..threads).map(|_| Vec::new()));
    lists.enumerate().for_each(|(index, steps)| branches[index % threads].extend(steps));
    Step::Together(branches)
}

impl Cluster {
    pub(super) fn stop_servers(&mut self, ctx: &mut Context<'_>, node: u16) {
        let nodes = self.config.cluster_nodes.map_or(self.servers.len(), |nodes| nodes as usize);
        let stopped_servers = Vec::from_iter((usize::from(node)..self.servers.len()).step_by(nodes));
        let (mut regions, mut stalled) = (Vec::new(), Vec::new());
        for &index in &stopped_servers {
            let server = &mut self.servers[index];
            server.has_stopped = true;
            regions.extend(&server.regions);
            stalled.extend(server.stalled.drain(..));
            self.front.reads.evict_files(index, |_| true);
        }
        regions.iter().for_each(|&region: &usize| self.regions[region].is_offline = true);
        let flushes = self.flushes.iter_mut().map(|(_, flush)| (flush.store.0, &mut flush.job));
        let compactions = self.compactions.iter_mut().map(|(_, compaction)| (compaction.store.0, &mut compaction.job));
        flushes.chain(compactions).filter(|job| self.regions[job.0].is_offline).for_each(|job| job.1.abandon(ctx));
        let moves = Vec::from_iter(regions.into_iter().zip(self.live_servers().cycle()));
        if moves.is_empty() {
            return stalled.iter().flatten().for_each(|write| ctx.complete_with(write.id, Status::IoError));
        }
        ctx.set_timer(ctx.now() + self.config.session_timeout, Topic::Outage.tag());
        self.outage = Some(Outage {
            began: ctx.now(),
            stage: Stage::Replaying,
            stopped_servers,
            moves,
            scripts: Scripts::new(|job| Topic::Script(job).tag()),
            edit_files: Vec::new(),
            held: Vec::new(),
            stalled,
        });
    }

    /// Without an outage that will end, no server is left.
    #[cold]
    pub(super) fn hold_for_outage(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        match &mut self.outage {
            Some(outage) => outage.held.push((id, *request, ctx.now())),
            None => ctx.complete_with(id, Status::IoError),
        }
    }

    /// The steps in which `server` reads or writes a whole file, and goes through its edits.
    fn pass_over(&self, op: Op, (file, bytes): (ObjectId, u64), server: usize, chain: Chain) -> [Step; 2] {
        let mut request = Request::new(op, 0, bytes, chain).on(file);
        request.origin = server as u16;
        let cpu = self.config.merge_rate.time_for(if op == Op::Read { bytes } else { 0 });
        [Step::Walk(self.front.port, request, self.config.stream_request_size.0), Step::Compute(request.origin, cpu)]
    }

    /// All the logs are read, and each region's unflushed edits are written to a file, which its new server reads.
    pub(super) fn replay_logs(&mut self, ctx: &mut Context<'_>) {
        let Some(mut outage) = self.outage.take() else { return };
        let (chain, servers) = (ctx.because(ctx.own_chain(), self.recovery_cause), self.live_servers().count());
        let mut edits = Vec::new();
        for &(index, server) in &outage.moves {
            let (bytes, region) = (self.regions[index].logged_bytes(), &mut self.regions[index]);
            edits.extend((bytes > 0).then(|| ((region.add_object(ctx, Class::Log, None), bytes), server)));
        }
        let command =
            |op: Op, file: ObjectId| [Step::Send(self.front.port, Request::new(op, 0, 0, chain).on(file)), Step::Join];
        let logs = outage.stopped_servers.iter().flat_map(|&server| self.servers[server].log.files());
        let splits = logs
            .zip(self.live_servers().cycle())
            .map(|(log, server)| self.pass_over(Op::Read, log, server, chain).into());
        let writes = edits.iter().map(|&(file, server)| {
            let steps = command(Op::Create, file.0).into_iter().chain(self.pass_over(Op::Write, file, server, chain));
            steps.chain(command(Op::Close, file.0)).collect()
        });
        let replays = edits.iter().map(|&(file, server)| {
            self.pass_over(Op::Read, file, server, chain).into_iter().chain(command(Op::Delete, file.0)).collect()
        });
        let mut script = outage.scripts.blank();
        script.steps = vec![
            shared_among(servers * SPLITTERS_PER_SERVER, splits),
            shared_among(servers * SPLITTERS_PER_SERVER, writes),
            shared_among(servers * OPENERS_PER_SERVER, replays),
        ];
        let step = ctx.step(Request::new(Op::Read, 0, 0, chain), Topic::Outage.reply());
        outage.scripts.start(ctx, Some(step), script);
        ctx.complete(step);
        outage.edit_files = edits.iter().map(|edits| edits.0.0).collect();
        self.outage = Some(outage);
    }

    pub(super) fn continue_replay(&mut self, ctx: &mut Context<'_>, topic: Topic, completion: &Completion) {
        let Some(outage) = &mut self.outage else { return };
        if let Topic::Script(job) = topic {
            return outage.scripts.on_completion(ctx, job, completion);
        }
        outage.edit_files.drain(..).for_each(|file| ctx.objects().remove(file));
        outage.stage = Stage::Replayed;
    }

    pub(super) fn advance_outage(&mut self, ctx: &mut Context<'_>) {
        let Some(mut outage) = self.outage.take() else { return };
        let is_idle = |&server: &usize| {
            let server = &self.servers[server];
            server.running_flushes + server.busy_small_threads + server.busy_large_threads == 0
        };
        if outage.stage == Stage::Replayed && outage.stopped_servers.iter().all(is_idle) {
            outage.stage = Stage::Flushing;
            self.move_regions(ctx, &outage);
        }
        if outage.stage == Stage::Flushing && outage.moves.iter().all(|moved| self.regions[moved.0].heap_bytes() == 0) {
            self.end_outage(ctx, outage);
        } else {
            self.outage = Some(outage);
        }
    }

    /// A region flushes what has been replayed before it opens.
    fn move_regions(&mut self, ctx: &mut Context<'_>, outage: &Outage) {
        for &index in &outage.stopped_servers {
            let server = &mut self.servers[index];
            (server.regions, server.flush_queue, server.compaction_queue) = Default::default();
            (server.first_edits, server.heap_bytes) = Default::default();
            server.log.roll_if_older_than(ctx, Time::ZERO);
            server.log.keep_from(ctx, None);
        }
        for &(index, server) in &outage.moves {
            let region = &mut self.regions[index];
            (region.server, region.is_flush_queued) = (server, false);
            region.stores.iter_mut().for_each(|store| store.is_compaction_queued = false);
            self.servers[server].regions.push(index);
            self.servers[server].heap_bytes += region.heap_bytes();
            self.queue_flush(index, |_| true);
            self.queue_compactions(index);
        }
        (0..self.servers.len()).for_each(|server| self.resume(ctx, server));
    }

    fn end_outage(&mut self, ctx: &mut Context<'_>, mut outage: Outage) {
        let span = ctx.now() - outage.began;
        self.counts.outage = Some((span, outage.moves.len() as u64));
        outage.moves.iter().for_each(|moved| self.regions[moved.0].is_offline = false);
        outage.moves.iter().for_each(|moved| self.consider_split(ctx, moved.0));
        (0..self.servers.len()).for_each(|server| self.resume(ctx, server));
        for writes in &mut outage.stalled {
            writes.iter().for_each(|write| ctx.note_outage(write.id, span));
            self.admit(ctx, writes);
        }
        outage.end_call();
        for (id, request, since) in outage.held {
            ctx.note_outage(id, ctx.now() - since);
            self.serve(ctx, id, request);
        }
    }
}

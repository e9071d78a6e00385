//! Takes a client's requests, and answers them.

use stacksim_core::{
    Argument, Completion, Context, Control, Findings, Layer, ObjectId, Op, Reply, Request, RequestId, Time,
    config::{ConfigError, Site},
};

use super::{
    Hdfs, Topic,
    namenode::NameNode,
    recovery::Recovery,
    transfers::{Owner, PIECE_BYTES, Transfers},
};
use crate::shared::Barriers;

pub(super) struct HdfsLayer {
    names: NameNode,
    transfers: Transfers,
    recovery: Recovery,
    /// Syncs, which wait for all earlier writes.
    after_writes: Barriers<RequestId>,
    settling: Option<RequestId>,
    are_stripes_finished: bool,
    overwrites: u64,
    stopped_node: Option<u16>,
}

impl HdfsLayer {
    pub fn new(config: &Hdfs, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        Ok(Self {
            names: NameNode::new(config, site)?,
            transfers: Transfers::new(config, site),
            recovery: Recovery::new(config, site),
            after_writes: Barriers::default(),
            settling: None,
            are_stripes_finished: false,
            overwrites: 0,
            stopped_node: None,
        })
    }

    /// A call to the NameNode, or to all of a block's nodes, and back.
    fn after_round_trip(&self, ctx: &Context<'_>) -> Time {
        ctx.now() + ctx.link_latency() * 2
    }

    /// The owner of a job that `id` waits for. The job must be started.
    fn client(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) -> Owner {
        ctx.hold(id);
        let is_write = request.op != Op::Read;
        let epochs =
            is_write.then(|| [self.names.file(ctx, request).after_writes.begin_work(), self.after_writes.begin_work()]);
        Owner::Client { id, epochs }
    }

    fn transfer(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if request.op == Op::Write {
            if (1..=PIECE_BYTES).contains(&request.length)
                && let Some(block) = self.names.append(&request)
            {
                if let Some(rest) = self.transfers.append(ctx, &mut self.names, id, request, block) {
                    let owner = self.client(ctx, id, &request);
                    self.transfers.go_on(ctx, &mut self.names, owner, rest);
                }
                return;
            }
            let file = self.names.file(ctx, &request);
            self.overwrites += u64::from(request.offset < file.bytes && request.length > 0);
            file.bytes = file.bytes.max(request.end());
        }
        let owner = self.client(ctx, id, &request);
        self.transfers.start(ctx, &mut self.names, owner, request);
    }

    /// Serves a request whose file has no earlier write under way.
    fn serve_in_turn(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        let (file, chain) = (request.object(), request.chain);
        match request.op {
            Op::Fsync | Op::WriteBack => {
                for (_, index) in self.names.file(ctx, &request).blocks.clone().into_iter().rev() {
                    let block = &mut self.names.blocks[index];
                    if !std::mem::take(&mut block.needs_sync) {
                        break;
                    }
                    block.live_nodes().for_each(|node| {
                        self.names.datanodes.tell(ctx, node, block, request.op, chain, Reply::PartOf(id))
                    });
                }
            }
            Op::Close => {
                if let Some(&(_, last)) = self.names.file(ctx, &request).blocks.last() {
                    if self.names.blocks[last].lacks_parity() {
                        let owner = self.client(ctx, id, &request);
                        self.transfers.finish_stripe(ctx, &mut self.names, owner, request, last);
                    }
                    self.names.seal(ctx, last, chain);
                }
            }
            _ => {
                self.names.empty_file(ctx, file, chain);
                if request.op == Op::Delete
                    && self.names.files.get(&file).is_some_and(|file| file.after_writes.is_idle())
                {
                    self.names.files.remove(&file);
                }
            }
        }
        ctx.hold_until(id, self.after_round_trip(ctx));
        ctx.release(id, Default::default());
    }

    fn wait_for_writes(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        ctx.hold(id);
        self.names.file(ctx, &request).after_writes.wait((id, request));
        self.serve_ready(ctx, &request);
    }

    fn serve_ready(&mut self, ctx: &mut Context<'_>, about: &Request) {
        while let Some((id, request)) =
            self.names.files.get_mut(&about.object()).and_then(|file| file.after_writes.pop_ready())
        {
            self.serve_in_turn(ctx, id, request);
        }
    }

    /// HDFS has no clones, so the client reads the source and writes a copy.
    fn copy(&mut self, ctx: &mut Context<'_>, id: RequestId, mut request: Request) {
        let mut read = request.on(request.source());
        (read.op, read.offset, read.argument) = (Op::Read, 0, Argument::None);
        read.length = self.names.file(ctx, &read).bytes;
        self.transfer(ctx, id, read);
        self.names.file(ctx, &request);
        self.names.empty_file(ctx, request.object(), request.chain);
        (request.op, request.offset, request.length, request.argument) = (Op::Write, 0, read.length, Argument::None);
        self.transfer(ctx, id, request);
        request.op = Op::Close;
        self.wait_for_writes(ctx, id, request);
    }

    /// Answers the jobs that have ended, and whatever waited for them.
    #[inline]
    fn advance(&mut self, ctx: &mut Context<'_>) {
        let is_waited_for = self.after_writes.first_waiter().is_some() || self.settling.is_some();
        if !self.transfers.ended.is_empty() || is_waited_for {
            self.answer(ctx);
        } else {
            self.recovery.arm(ctx, &self.names);
        }
    }

    fn answer(&mut self, ctx: &mut Context<'_>) {
        while let Some(job) = self.transfers.ended.pop() {
            let Owner::Client { id, epochs } = job.owner else {
                self.recovery.on_copied(ctx, &mut self.names, &job);
                continue;
            };
            ctx.release(id, job.status);
            if let Some([in_file, in_all]) = epochs {
                self.after_writes.end_work(in_all);
                let after_writes = &mut self.names.file(ctx, &job.request).after_writes;
                after_writes.end_work(in_file);
                if after_writes.first_waiter().is_some() {
                    self.serve_ready(ctx, &job.request);
                }
            }
        }
        while let Some(sync) = self.after_writes.pop_ready() {
            ctx.complete(sync);
        }
        self.recovery.arm(ctx, &self.names);
        if let Some(id) = self.settling.filter(|_| self.transfers.are_idle()) {
            self.finish_open_stripes(ctx, id);
        }
        if let Some(id) = self.settling.take_if(|_| self.transfers.are_idle() && self.recovery.is_idle(&self.names)) {
            ctx.complete(id);
        }
    }

    /// A trace may never close a file, and a cache above may write after the close.
    fn finish_open_stripes(&mut self, ctx: &mut Context<'_>, id: RequestId) {
        if std::mem::replace(&mut self.are_stripes_finished, true) {
            return;
        }
        let close = Request::new(Op::Close, 0, 0, ctx.own_chain());
        let open = self.names.blocks.iter().filter(|(_, block)| block.lacks_parity());
        for block in Vec::from_iter(open.map(|(index, _)| index)) {
            ctx.hold(id);
            self.transfers.finish_stripe(ctx, &mut self.names, Owner::Client { id, epochs: None }, close, block);
            self.names.seal(ctx, block, close.chain);
        }
    }
}

impl Layer for HdfsLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, mut request: Request) {
        let nodes = self.names.is_alive.len() as u16;
        if request.origin >= nodes {
            request.origin %= nodes;
        }
        // The clients of a machine that has stopped go on from the next.
        if Some(request.origin) == self.stopped_node {
            request.origin = (request.origin + 1) % nodes;
        }
        match request.op {
            Op::Read | Op::Write => self.transfer(ctx, id, request),
            Op::Create | Op::Fsync | Op::WriteBack | Op::Close | Op::Delete => self.wait_for_writes(ctx, id, request),
            Op::Clone => self.copy(ctx, id, request),
            _ => match request.removed_object() {
                Some(replaced) => {
                    self.wait_for_writes(ctx, id, Request::new(Op::Delete, 0, 0, request.chain).on(replaced))
                }
                None => ctx.hold_until(id, self.after_round_trip(ctx)),
            },
        }
        ctx.complete(id);
        self.advance(ctx);
    }

    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, origin: u16) {
        self.names.occupy(ctx, file, origin % self.names.is_alive.len() as u16);
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        match Topic::of(completion.tag) {
            Topic::Piece(piece) => self.transfers.end_piece(ctx, &mut self.names, piece),
            Topic::PartFailed(piece) => self.transfers.on_failed_part(ctx, &mut self.names, piece, completion),
            Topic::Deleted(entry) => self.names.datanodes.on_deleted(ctx, entry),
            Topic::Checked(block) => self.recovery.on_checked(ctx, &mut self.names, block, completion),
            Topic::Failure | Topic::RecoveryRound => {}
        }
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        match Topic::of(tag) {
            Topic::Failure => self.recovery.on_fail_at(ctx, &mut self.names),
            _ => self.recovery.hand_out_work(ctx, &mut self.names, &mut self.transfers),
        }
        self.advance(ctx);
    }

    fn on_machine_failure(&mut self, ctx: &mut Context<'_>, node: u16) {
        self.stopped_node = Some(node);
        self.recovery.lose_node(ctx, &mut self.names, node);
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        match control {
            Control::Sync => self.after_writes.wait(id),
            Control::DropCaches => ctx.complete(id),
            Control::Settle => (self.settling, self.are_stripes_finished) = (Some(id), false),
        }
        self.advance(ctx);
    }

    fn end_workload(&mut self, _: Time) {
        self.recovery.cancel_failure();
        self.transfers.has_workload_ended = true;
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("blocks_awaiting_recovery", self.names.damaged.len() as f64);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("network_bytes", self.transfers.network_bytes);
        findings.add("cross_rack_bytes", self.transfers.cross_rack_bytes);
        findings.add("remote_read_bytes", self.transfers.remote_read_bytes);
        findings.add("degraded_read_bytes", self.transfers.degraded_read_bytes);
        self.recovery.report(findings, &self.names);
        if self.overwrites > 0 {
            findings.warn(format!(
                "{} was asked to overwrite data, which real HDFS refuses. It wrote in place, so this is not a workload \
                 that HDFS could run as it is.",
                findings.layer
            ));
        }
    }

    fn audit(&self) -> Result<(), String> {
        for (_, block) in &self.names.blocks {
            let mut nodes: Vec<_> = block.live_nodes().collect();
            nodes.sort_unstable();
            if nodes.windows(2).any(|pair| pair[0] == pair[1]) {
                return Err(format!("a block has two units on one node: {nodes:?}"));
            }
        }
        Ok(())
    }
}

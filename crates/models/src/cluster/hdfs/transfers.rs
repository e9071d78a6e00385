//! Moves data between clients and blocks.
//!
//! A job is one read, write or recovery. It is cut into pieces that each lie in one block, a window of which are under
//! way at once. A piece is a step whose parts are the nodes' own reads or writes. Those are sent at once, and the time
//! on the network and on the nodes' cores is added when they have ended. An append that all its nodes take at once, as
//! most of a log's are, needs no job.

use std::ops::Range;

use rand::RngExt;
use slab::Slab;
use stacksim_core::{
    Cause, Chain, Completion, Context, CpuCost, Flags, Op, Peer, Port, Reply, Request, RequestId, Status, Time,
    config::Site,
};

use super::{Hdfs, Topic, block::Nodes, namenode::NameNode};
use crate::shared::{Epoch, length, overlap};

/// A client has up to 80 packets of 64 KiB unacknowledged (dfs.client.write.max-packets-in-flight).
pub(super) const PIECE_BYTES: u64 = 1 << 20;
const WINDOW_PIECES: u32 = 5;

/// Once no client's request can wait behind them, the copies of this many blocks are made in larger pieces.
const MANY_BLOCKS: usize = 10_000;
const BULK_PIECE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// A write has its epochs among its file's writes, and among all.
    Client { id: RequestId, epochs: Option<[Epoch; 2]> },
    /// The job's range is that of the lost unit, and its origin the node that gets the new one.
    Recovery { block: usize, unit: usize, source: u16 },
}

pub(super) struct Job {
    pub owner: Owner,
    /// Its range shrinks as pieces are cut from it.
    pub request: Request,
    pub status: Status,
    pieces: u32,
}

struct Piece {
    job: usize,
    block: usize,
    /// Of the block; for a recovery or for parity alone, of the unit.
    bytes: Range<u64>,
    op: Op,
    has_failed_part: bool,
}

/// A piece whose parts are being gathered.
pub(super) struct Sending {
    /// The request that waits for the parts that nodes serve at once, if they may.
    caller: Option<RequestId>,
    block: usize,
    request: Request,
    /// When the last answer would reach the origin, if the nodes' stacks took no time.
    answered_at: Time,
}

/// A node's requests to its own stack, for data and then for checksums, and its processor time.
struct Share {
    parts: [Request; 2],
    has_checksums: bool,
    cpu: Time,
}

pub(super) struct Transfers {
    /// Jobs that have ended, for the layer to answer.
    pub ended: Vec<Job>,
    pub has_workload_ended: bool,
    pub network_bytes: u64,
    pub cross_rack_bytes: u64,
    pub remote_read_bytes: u64,
    pub degraded_read_bytes: u64,
    jobs: Slab<Job>,
    pieces: Slab<Piece>,
    /// Those of the piece in hand that have yet to be sent.
    parts: Vec<(Port, Request)>,
    racks: u16,
    cpu: CpuCost,
    /// Whether requests reach their origin from a client outside the cluster.
    has_outside_client: bool,
    replica_cause: Cause,
    parity_cause: Cause,
    degraded_cause: Cause,
}

impl Transfers {
    pub fn new(config: &Hdfs, site: &mut Site<'_>) -> Self {
        Self {
            ended: Vec::new(),
            has_workload_ended: false,
            network_bytes: 0,
            cross_rack_bytes: 0,
            remote_read_bytes: 0,
            degraded_read_bytes: 0,
            jobs: Slab::new(),
            pieces: Slab::new(),
            parts: Vec::new(),
            racks: config.racks as u16,
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            has_outside_client: site.is_top() && !config.has_local_clients,
            replica_cause: site.cause("replica"),
            parity_cause: site.cause("parity"),
            degraded_cause: site.cause("degraded-read"),
        }
    }

    pub fn are_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn start(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, owner: Owner, request: Request) {
        let job = self.jobs.insert(Job { owner, request, status: Status::Ok, pieces: 0 });
        self.cut_pieces(ctx, names, job);
    }

    /// Writes an append of one piece. Unless its nodes took all of it at once, it is returned for [`Transfers::go_on`].
    #[inline]
    pub fn append(
        &mut self,
        ctx: &mut Context<'_>,
        names: &mut NameNode,
        id: RequestId,
        write: Request,
        block: usize,
    ) -> Option<Sending> {
        let (start, now) = (names.blocks[block].start, ctx.now());
        let mut sending = Sending { caller: Some(id), block, request: write, answered_at: now };
        let client_trip = self.client_trip(ctx, &write, write.length);
        self.write_copies(ctx, names, &mut sending, write.offset - start..write.end() - start);
        sending.answered_at += client_trip;
        if !self.parts.is_empty() {
            return Some(sending);
        }
        ctx.delay(id, sending.answered_at - now);
        None
    }

    pub fn go_on(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, owner: Owner, mut append: Sending) {
        append.request.length = 0;
        let job = self.jobs.insert(Job { owner, request: append.request, status: Status::Ok, pieces: 0 });
        let piece = self.add_piece(names, job, append.block, 0..0, Op::Write);
        self.send_parts(ctx, piece, &append);
    }

    /// The time for an outside client to reach its node, and for the answer.
    #[inline]
    fn client_trip(&self, ctx: &mut Context<'_>, request: &Request, bytes: u64) -> Time {
        if !self.has_outside_client {
            return Time::ZERO;
        }
        let sizes = if request.op == Op::Write { [bytes, 0] } else { [0, bytes] };
        ctx.exchange([Peer::Client, Peer::Node(request.origin)], sizes)
    }

    /// Starts a job that writes the parity of a block's last, incomplete stripe.
    pub fn finish_stripe(
        &mut self,
        ctx: &mut Context<'_>,
        names: &mut NameNode,
        owner: Owner,
        mut close: Request,
        block: usize,
    ) {
        (close.op, close.length) = (Op::Write, 0);
        let job = self.jobs.insert(Job { owner, request: close, status: Status::Ok, pieces: 0 });
        let bytes = names.blocks[block].unfinished_parity().unwrap_or_default();
        let piece = self.add_piece(names, job, block, bytes.clone(), Op::Write);
        self.send(ctx, piece, |this, ctx, sending| this.write_parity(ctx, names, sending, bytes));
    }

    fn cut_pieces(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, job: usize) {
        while self.jobs[job].request.length > 0 && self.jobs[job].pieces < WINDOW_PIECES {
            let Job { owner, request, .. } = self.jobs[job];
            let (block, start, limit) = match owner {
                Owner::Recovery { block, .. } => (Some(block), 0, u64::MAX),
                Owner::Client { .. } => {
                    let (block, limit) = names.block_for(ctx, &request);
                    let (start, striping) =
                        block.map_or((0, None), |block| (names.blocks[block].start, names.blocks[block].striping));
                    let cell_end = striping
                        .map(|striping| start + (request.offset - start + 1).next_multiple_of(striping.cell_bytes));
                    (block, start, limit.min(cell_end.unwrap_or(u64::MAX)))
                }
            };
            let is_bulk =
                matches!(owner, Owner::Recovery { .. }) && self.has_workload_ended && names.damaged.len() > MANY_BLOCKS;
            let piece_bytes = if is_bulk { BULK_PIECE_BYTES } else { PIECE_BYTES };
            let end =
                request.end().min(limit).min(if block.is_some() { request.offset + piece_bytes } else { u64::MAX });
            let rest = &mut self.jobs[job].request;
            (rest.offset, rest.length) = (end, request.end() - end);
            let Some(block) = block else { continue };
            let piece = self.add_piece(names, job, block, request.offset - start..end - start, request.op);
            self.send(ctx, piece, |this, ctx, sending| {
                let bytes = request.offset - start..end - start;
                let is_client = matches!(owner, Owner::Client { .. });
                let client_trip = if is_client { this.client_trip(ctx, &request, length(&bytes)) } else { Time::ZERO };
                if request.op == Op::Write {
                    this.write(ctx, names, sending, bytes)
                } else {
                    this.read(ctx, names, sending, piece)
                }
                sending.answered_at += client_trip;
            });
        }
        if self.jobs[job].pieces == 0 {
            self.ended.push(self.jobs.remove(job));
        }
    }

    fn add_piece(&mut self, names: &mut NameNode, job: usize, block: usize, bytes: Range<u64>, op: Op) -> usize {
        names.blocks[block].users += 1;
        self.jobs[job].pieces += 1;
        self.pieces.insert(Piece { job, block, bytes, op, has_failed_part: false })
    }

    /// Carries out a piece as a step, to which `add_parts` gives its parts.
    #[inline]
    fn send(
        &mut self,
        ctx: &mut Context<'_>,
        piece: usize,
        add_parts: impl FnOnce(&mut Self, &mut Context<'_>, &mut Sending),
    ) {
        let Piece { job, block, op, .. } = self.pieces[piece];
        let mut request = self.jobs[job].request;
        request.op = op;
        let mut sending = Sending { caller: None, block, request, answered_at: ctx.now() };
        add_parts(self, ctx, &mut sending);
        self.send_parts(ctx, piece, &sending);
    }

    fn send_parts(&mut self, ctx: &mut Context<'_>, piece: usize, sending: &Sending) {
        let step = ctx.step(sending.request, Topic::Piece(piece).reply());
        let reply = Reply::Watched(step, Topic::PartFailed(piece).tag());
        self.parts.drain(..).for_each(|(port, part)| ctx.send(port, part, reply));
        ctx.delay(step, sending.answered_at - ctx.now());
        ctx.complete(step);
    }

    /// What a node does for `bytes` of its unit.
    #[inline(always)]
    fn share(
        &self,
        ctx: &mut Context<'_>,
        names: &NameNode,
        sending: &Sending,
        bytes: &Range<u64>,
        chain: Chain,
    ) -> Share {
        let (block, Request { op, flags, .. }) = (&names.blocks[sending.block], sending.request);
        let data = Request::new(op, bytes.start, length(bytes), chain).with(flags).on(block.data_file);
        let checksums = names.datanodes.checksums_of(ctx, block, &data);
        Share {
            parts: [data, checksums.unwrap_or(data)],
            has_checksums: checksums.is_some(),
            cpu: self.cpu.of(data.length),
        }
    }

    /// Has `node` read or write `bytes` of its unit. `trip` is the time on the network, there and back.
    fn add_part(
        &mut self,
        ctx: &mut Context<'_>,
        names: &NameNode,
        sending: &mut Sending,
        (node, trip): (u16, Time),
        bytes: &Range<u64>,
        chain: Chain,
    ) {
        let share = self.share(ctx, names, sending, bytes, chain);
        self.hand_over(ctx, names, sending, (node, trip), &share);
    }

    #[inline(always)]
    fn hand_over(
        &mut self,
        ctx: &mut Context<'_>,
        names: &NameNode,
        sending: &mut Sending,
        (node, trip): (u16, Time),
        share: &Share,
    ) {
        let (port, work) = (names.datanodes.ports[usize::from(node)], (node, share.cpu));
        let parts = &share.parts[..1 + usize::from(share.has_checksums)];
        let (end, unsent) = match sending.caller.filter(|_| self.parts.is_empty()) {
            Some(caller) => ctx.compute_and_call(work, port, parts, caller),
            None => (ctx.compute(node, work.1), parts),
        };
        sending.answered_at = sending.answered_at.max(end + trip);
        if !unsent.is_empty() {
            self.parts.extend(unsent.iter().map(|&part| (port, part)));
        }
    }

    /// Sends bytes that will all have reached `from` by `available`. Returns when they will all have reached `to`, and
    /// the time for a short message the other way.
    #[inline(always)]
    fn carry(
        &mut self,
        ctx: &mut Context<'_>,
        [from, to]: [u16; 2],
        bytes: u64,
        available: Time,
        chain: Chain,
    ) -> [Time; 2] {
        if from == to {
            return [available, Time::ZERO];
        }
        if ctx.counts(chain) {
            self.network_bytes += bytes;
            self.cross_rack_bytes += if self.racks > 1 && from % self.racks != to % self.racks { bytes } else { 0 };
        }
        [ctx.transfer([Peer::Node(from), Peer::Node(to)], bytes, available), ctx.link_latency()]
    }

    fn write(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, sending: &mut Sending, bytes: Range<u64>) {
        let block = &mut names.blocks[sending.block];
        let Some(striping) = block.striping else { return self.write_copies(ctx, names, sending, bytes) };
        block.note_write(bytes.end);
        let (unit, offset) = striping.locate(bytes.start);
        let cell_end = offset + length(&bytes);
        self.write_unit(ctx, names, sending, unit, offset..cell_end, sending.request.chain);
        if bytes.end.is_multiple_of(striping.stripe_bytes()) {
            self.write_parity(ctx, names, sending, cell_end - striping.cell_bytes..cell_end);
        }
    }

    fn write_copies(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, sending: &mut Sending, bytes: Range<u64>) {
        let Request { origin, flags, chain, .. } = sending.request;
        names.blocks[sending.block].note_write(bytes.end);
        let is_made_in_place = names.keeps_groups && flags.contains(Flags::REWRITE);
        let (wire_bytes, now) = (names.datanodes.wire_bytes(&bytes), ctx.now());
        let (mut sender, mut available, mut way_back) = (origin, now, Time::ZERO);
        let (mut share, replica) =
            (self.share(ctx, names, sending, &bytes, chain), ctx.because(chain, self.replica_cause));
        for node in names.blocks[sending.block].live_nodes() {
            if is_made_in_place || flags.contains(Flags::FAN_OUT) {
                (sender, available, way_back) = (if is_made_in_place { node } else { origin }, now, Time::ZERO);
            }
            let [arrival, hop_back] = self.carry(ctx, [sender, node], wire_bytes, available, chain);
            (sender, available, way_back) = (node, arrival, way_back + hop_back);
            self.hand_over(ctx, names, sending, (node, arrival - now + way_back), &share);
            share.parts[0].chain = replica;
        }
    }

    fn write_parity(&mut self, ctx: &mut Context<'_>, names: &NameNode, sending: &mut Sending, bytes: Range<u64>) {
        let (block, chain) = (&names.blocks[sending.block], ctx.because(sending.request.chain, self.parity_cause));
        (block.needed_units()..block.units.len())
            .for_each(|unit| self.write_unit(ctx, names, sending, unit, bytes.clone(), chain));
    }

    /// A client sends each unit of a striped block its cells directly.
    fn write_unit(
        &mut self,
        ctx: &mut Context<'_>,
        names: &NameNode,
        sending: &mut Sending,
        unit: usize,
        bytes: Range<u64>,
        chain: Chain,
    ) {
        let unit = names.blocks[sending.block].units[unit];
        if !unit.is_lost {
            let trip = self.round_trip(ctx, names, [sending.request.origin, unit.node], &bytes, chain);
            self.add_part(ctx, names, sending, (unit.node, trip), &bytes, chain);
        }
    }

    /// The time for data one way and a short message the other.
    fn round_trip(
        &mut self,
        ctx: &mut Context<'_>,
        names: &NameNode,
        nodes: [u16; 2],
        bytes: &Range<u64>,
        chain: Chain,
    ) -> Time {
        let [arrival, way_back] = self.carry(ctx, nodes, names.datanodes.wire_bytes(bytes), ctx.now(), chain);
        arrival - ctx.now() + way_back
    }

    fn read(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, sending: &mut Sending, piece: usize) {
        let (index, mut bytes, request) = (sending.block, self.pieces[piece].bytes.clone(), sending.request);
        let source = match self.jobs[self.pieces[piece].job].owner {
            Owner::Recovery { source, .. } => Some(source),
            Owner::Client { .. } => None,
        };
        let (block, mut chain) = (&names.blocks[sending.block], request.chain);
        if !block.is_readable() {
            return;
        }
        let mut read_from = |this: &mut Self,
                             ctx: &mut Context<'_>,
                             names: &NameNode,
                             [node, reader]: [u16; 2],
                             bytes: &Range<u64>,
                             chain| {
            let trip = this.round_trip(ctx, names, [node, reader], bytes, chain);
            this.add_part(ctx, names, sending, (node, trip), bytes, chain);
            this.remote_read_bytes +=
                if node != reader && source.is_none() && ctx.counts(chain) { length(bytes) } else { 0 };
        };
        let Some(striping) = block.striping else {
            let is_local_compaction = names.keeps_groups && request.flags.contains(Flags::REWRITE);
            let region = is_local_compaction.then(|| ctx.objects().get(request.object()).and_then(|file| file.group));
            for reader in region.map_or_else(
                || Nodes::from_slice(&[request.origin]),
                |region| names.group_nodes(region, request.origin),
            ) {
                let preferred = source.or_else(|| names.recorded_nodes(&request).first().copied());
                let node = self.nearest_replica(names, index, reader, preferred);
                read_from(self, ctx, names, [node, reader], &bytes, chain);
                chain = ctx.because(chain, self.replica_cause);
            }
            return;
        };
        let mut units = 0..block.units.len();
        if source.is_none() {
            let (unit, offset) = striping.locate(bytes.start);
            bytes = offset..offset + length(&bytes);
            if block.units[unit].is_lost {
                self.degraded_read_bytes += if ctx.counts(chain) { length(&bytes) } else { 0 };
                chain = ctx.because(chain, self.degraded_cause);
            } else {
                units = unit..unit + 1;
            }
        }
        for unit in units.filter(|&unit| !block.units[unit].is_lost).take(block.needed_units()) {
            let held = overlap(&bytes, &(0..block.unit_bytes(unit)));
            if !held.is_empty() {
                read_from(self, ctx, names, [block.units[unit].node, request.origin], &held, chain);
            }
        }
    }

    /// `preferred` if it has a copy; else the reader's own node, one in its rack, or any.
    fn nearest_replica(&self, names: &mut NameNode, index: usize, reader: u16, preferred: Option<u16>) -> u16 {
        let (block, racks) = (&mut names.blocks[index], self.racks);
        if let Some(node) =
            preferred.filter(|&node| block.is_pre_existing && block.units.iter().all(|unit| unit.node != node))
        {
            // The recording shows a copy where the others were only guessed.
            block.units.push(super::block::Unit { node, is_lost: false });
        }
        let distance = |node: u16| [Some(node) != preferred, node != reader, node % racks != reader % racks];
        let least = block.live_nodes().map(distance).min();
        let nearest: Nodes = block.live_nodes().filter(|&node| Some(distance(node)) == least).collect();
        nearest[if nearest.len() > 1 { names.random.random_range(0..nearest.len() as u32) as usize } else { 0 }]
    }

    pub fn on_failed_part(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, piece: usize, part: Completion) {
        let (piece, is_corrupt) = (&mut self.pieces[piece], part.status == Status::Corrupt);
        let is_checked = names.datanodes.has_checksums || part.request.flags.contains(Flags::OWN_CHECKSUMS);
        let job = &mut self.jobs[piece.job];
        if part.status == Status::IoError || is_corrupt && is_checked {
            piece.has_failed_part = true;
            let node = names.datanodes.ports.iter().position(|&port| Some(port) == part.port);
            node.inspect(|&node| names.lose(ctx, piece.block, node as u16));
        } else if is_corrupt && matches!(job.owner, Owner::Client { .. }) {
            job.status = job.status.max(Status::Corrupt);
        }
    }

    pub fn end_piece(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, index: usize) {
        let piece = &mut self.pieces[index];
        let job = &mut self.jobs[piece.job];
        let is_recovery = matches!(job.owner, Owner::Recovery { .. });
        if let Owner::Client { id, .. } = job.owner {
            ctx.note_wait(id);
        }
        if piece.op == Op::Read && std::mem::take(&mut piece.has_failed_part) {
            return self.send(ctx, index, |this, ctx, sending| this.read(ctx, names, sending, index));
        }
        if !names.blocks[piece.block].is_readable() || is_recovery && piece.has_failed_part {
            job.status = Status::IoError;
        }
        let Request { origin, chain, .. } = job.request;
        if is_recovery && piece.op == Op::Read && job.status == Status::Ok {
            piece.op = Op::Write;
            let bytes = piece.bytes.clone();
            return self.send(ctx, index, |this, ctx, sending| {
                this.add_part(ctx, names, sending, (origin, Time::ZERO), &bytes, chain)
            });
        }
        job.pieces -= 1;
        let Piece { job, block, .. } = self.pieces.remove(index);
        names.release(ctx, block, chain);
        self.cut_pieces(ctx, names, job);
    }
}

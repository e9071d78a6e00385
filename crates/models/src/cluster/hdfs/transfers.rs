//! Moves data between clients and blocks.
//!
//! A job is one read, write or recovery. It is cut into pieces that each lie in one block, a window of which are under
//! way at once. A piece has a leg for each node that reads or writes it.

use std::ops::Range;

use rand::RngExt;
use slab::Slab;
use stacksim_core::{
    Cause, Chain, Completion, Context, Flags, Op, Reply, Request, RequestId, Status, Time, config::Site,
};

use super::{Hdfs, block::Nodes, namenode::NameNode, network::Network};
use crate::shared::{Epoch, length, overlap};

/// A client has up to 80 packets of 64 KiB unacknowledged (dfs.client.write.max-packets-in-flight).
const PIECE_BYTES: u64 = 1 << 20;
const WINDOW_PIECES: u32 = 5;

/// Once no client's request can wait behind them, the copies of this many blocks are made in larger pieces.
const MANY_BLOCKS: usize = 10_000;
const BULK_PIECE_BYTES: u64 = 32 << 20;

/// What a timer of this module is for. The rest of its tag is the entry's index.
pub(super) const LEG_ARRIVES: u64 = 0;
pub(super) const PIECE_ARRIVES: u64 = 1 << 32;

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
    /// When the last answer so far will have reached its origin.
    pub answered_at: Time,
    pieces: u32,
}

struct Piece {
    job: usize,
    block: usize,
    /// Of the block; for a recovery or for parity alone, of the unit.
    bytes: Range<u64>,
    op: Op,
    legs: u32,
    has_failed_leg: bool,
    answered_at: Time,
}

struct Leg {
    piece: usize,
    node: u16,
    request: Request,
    /// For a read, where the data goes.
    reader: u16,
    /// For a write, the time that the acknowledgement takes.
    answer_delay: Time,
    outstanding: u32,
    has_failed: bool,
}

pub(super) struct Transfers {
    pub network: Network,
    /// Jobs that have ended, for the layer to answer.
    pub ended: Vec<Job>,
    pub has_workload_ended: bool,
    pub remote_read_bytes: u64,
    pub degraded_read_bytes: u64,
    jobs: Slab<Job>,
    pieces: Slab<Piece>,
    legs: Slab<Leg>,
    replica_cause: Cause,
    parity_cause: Cause,
    degraded_cause: Cause,
}

impl Transfers {
    pub fn new(config: &Hdfs, site: &mut Site<'_>) -> Self {
        Self {
            network: Network::new(config),
            ended: Vec::new(),
            has_workload_ended: false,
            remote_read_bytes: 0,
            degraded_read_bytes: 0,
            jobs: Slab::new(),
            pieces: Slab::new(),
            legs: Slab::new(),
            replica_cause: site.cause("replica"),
            parity_cause: site.cause("parity"),
            degraded_cause: site.cause("degraded-read"),
        }
    }

    pub fn are_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn start(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, owner: Owner, request: Request) {
        let job = self.jobs.insert(Job { owner, request, status: Status::Ok, answered_at: ctx.now(), pieces: 0 });
        self.cut_pieces(ctx, names, job);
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
        let job =
            self.jobs.insert(Job { owner, request: close, status: Status::Ok, answered_at: ctx.now(), pieces: 0 });
        let bytes = names.blocks[block].unfinished_parity().unwrap_or_default();
        let piece = self.add_piece(names, job, block, bytes.clone(), Op::Write);
        self.write_parity(ctx, names, piece, bytes);
        self.end_setup(ctx, names, piece);
    }

    fn cut_pieces(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, job: usize) {
        // The job counts as a piece itself, so that pieces which end at once do not end it.
        self.jobs[job].pieces += 1;
        while self.jobs[job].request.length > 0 && self.jobs[job].pieces <= WINDOW_PIECES {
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
            if request.op == Op::Write {
                self.write(ctx, names, piece)
            } else {
                self.read(ctx, names, piece)
            }
            self.end_setup(ctx, names, piece);
        }
        self.jobs[job].pieces -= 1;
        if self.jobs[job].pieces == 0 {
            self.ended.push(self.jobs.remove(job));
        }
    }

    /// The piece counts as a leg itself until its legs have been added.
    fn add_piece(&mut self, names: &mut NameNode, job: usize, block: usize, bytes: Range<u64>, op: Op) -> usize {
        names.blocks[block].users += 1;
        self.jobs[job].pieces += 1;
        self.pieces.insert(Piece { job, block, bytes, op, legs: 1, has_failed_leg: false, answered_at: Time::ZERO })
    }

    /// A piece that got no legs ends by a timer, since its caller is still at work on its job.
    fn end_setup(&mut self, ctx: &mut Context<'_>, names: &NameNode, index: usize) {
        let piece = &mut self.pieces[index];
        piece.legs -= 1;
        if piece.legs == 0 {
            if !names.blocks[piece.block].is_readable() {
                self.jobs[piece.job].status = Status::IoError;
            }
            ctx.set_timer(ctx.now(), PIECE_ARRIVES + index as u64);
        }
    }

    fn write(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, piece: usize) {
        let (index, bytes, request) =
            (self.pieces[piece].block, self.pieces[piece].bytes.clone(), self.jobs[self.pieces[piece].job].request);
        let block = &mut names.blocks[index];
        (block.bytes, block.needs_sync) = (block.bytes.max(bytes.end), true);
        block.is_open = !block.is_recovering;
        if let Some(striping) = block.striping {
            let (unit, offset) = striping.locate(bytes.start);
            self.write_unit(ctx, names, piece, unit, offset..offset + length(&bytes), request.chain);
            if bytes.end.is_multiple_of(striping.stripe_bytes()) {
                let cell_end = offset + length(&bytes);
                self.write_parity(ctx, names, piece, cell_end - striping.cell_bytes..cell_end);
            }
            return;
        }
        let is_made_in_place = names.keeps_groups && request.flags.contains(Flags::REWRITE);
        let (wire_bytes, mut chain) = (names.datanodes.wire_bytes(&bytes), request.chain);
        let (mut sender, mut available, mut answer_delay) = (request.origin, ctx.now(), Time::ZERO);
        for node in names.blocks[index].live_nodes() {
            if is_made_in_place || request.flags.contains(Flags::FAN_OUT) {
                (sender, available, answer_delay) =
                    (if is_made_in_place { node } else { request.origin }, ctx.now(), Time::ZERO);
            }
            available = self.network.carry(ctx, [sender, node], wire_bytes, available, chain);
            answer_delay += self.network.delay(std::mem::replace(&mut sender, node), node);
            let leg = self.add_leg(piece, node, node, bytes.clone(), chain, answer_delay);
            self.send_at(ctx, names, leg, available);
            chain = ctx.because(chain, self.replica_cause);
        }
    }

    fn write_parity(&mut self, ctx: &mut Context<'_>, names: &NameNode, piece: usize, bytes: Range<u64>) {
        let block = &names.blocks[self.pieces[piece].block];
        let chain = ctx.because(self.jobs[self.pieces[piece].job].request.chain, self.parity_cause);
        (block.needed_units()..block.units.len())
            .for_each(|unit| self.write_unit(ctx, names, piece, unit, bytes.clone(), chain));
    }

    /// A client sends each unit of a striped block its cells directly.
    fn write_unit(
        &mut self,
        ctx: &mut Context<'_>,
        names: &NameNode,
        piece: usize,
        unit: usize,
        bytes: Range<u64>,
        chain: Chain,
    ) {
        let (unit, client) =
            (names.blocks[self.pieces[piece].block].units[unit], self.jobs[self.pieces[piece].job].request.origin);
        if !unit.is_lost {
            let arrival =
                self.network.carry(ctx, [client, unit.node], names.datanodes.wire_bytes(&bytes), ctx.now(), chain);
            let leg = self.add_leg(piece, unit.node, unit.node, bytes, chain, self.network.delay(client, unit.node));
            self.send_at(ctx, names, leg, arrival);
        }
    }

    fn read(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, piece: usize) {
        let (index, mut bytes) = (self.pieces[piece].block, self.pieces[piece].bytes.clone());
        let Job { owner, request, .. } = self.jobs[self.pieces[piece].job];
        let (block, mut chain) = (&names.blocks[index], request.chain);
        if !block.is_readable() {
            return;
        }
        let Some(striping) = block.striping else {
            let is_local_compaction = names.keeps_groups && request.flags.contains(Flags::REWRITE);
            let region = is_local_compaction.then(|| ctx.objects().get(request.object()).and_then(|file| file.group));
            for reader in region.map_or_else(
                || Nodes::from_slice(&[request.origin]),
                |region| names.group_nodes(region, request.origin),
            ) {
                let source = match owner {
                    Owner::Recovery { source, .. } => Some(source),
                    Owner::Client { .. } => names.recorded_nodes(&request).first().copied(),
                };
                let node = self.nearest_replica(names, index, reader, source);
                let leg = self.add_leg(piece, node, reader, bytes.clone(), chain, Time::ZERO);
                self.send_at(ctx, names, leg, ctx.now());
                chain = ctx.because(chain, self.replica_cause);
            }
            return;
        };
        let mut units = 0..block.units.len();
        if let Owner::Client { .. } = owner {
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
                let leg = self.add_leg(piece, block.units[unit].node, request.origin, held, chain, Time::ZERO);
                self.send_at(ctx, names, leg, ctx.now());
            }
        }
    }

    /// `preferred` if it has a copy; else the reader's own node, one in its rack, or any.
    fn nearest_replica(&self, names: &mut NameNode, index: usize, reader: u16, preferred: Option<u16>) -> u16 {
        let (block, racks) = (&mut names.blocks[index], self.network.racks);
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

    fn add_leg(
        &mut self,
        piece: usize,
        node: u16,
        reader: u16,
        bytes: Range<u64>,
        chain: Chain,
        answer_delay: Time,
    ) -> usize {
        self.pieces[piece].legs += 1;
        let flags = self.jobs[self.pieces[piece].job].request.flags;
        let request = Request::new(self.pieces[piece].op, bytes.start, length(&bytes), chain).with(flags);
        self.legs.insert(Leg { piece, node, request, reader, answer_delay, outstanding: 0, has_failed: false })
    }

    fn send_at(&mut self, ctx: &mut Context<'_>, names: &NameNode, index: usize, time: Time) {
        if time > ctx.now() {
            return ctx.set_timer(time, LEG_ARRIVES + index as u64);
        }
        let leg = &mut self.legs[index];
        let block = &names.blocks[self.pieces[leg.piece].block];
        leg.outstanding = names.datanodes.transfer(ctx, leg.node, block, leg.request, Reply::Tag(index as u64));
    }

    pub fn on_timer(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, tag: u64) {
        match tag.checked_sub(PIECE_ARRIVES) {
            Some(piece) => self.after_arrival(ctx, names, piece as usize),
            None => self.send_at(ctx, names, tag as usize, ctx.now()),
        }
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, completion: Completion) {
        let leg = &mut self.legs[completion.tag as usize];
        let is_corrupt = completion.status == Status::Corrupt;
        let is_checked = names.datanodes.has_checksums || leg.request.flags.contains(Flags::OWN_CHECKSUMS);
        leg.has_failed |= completion.status == Status::IoError || is_corrupt && is_checked;
        let job = &mut self.jobs[self.pieces[leg.piece].job];
        if is_corrupt && !leg.has_failed && matches!(job.owner, Owner::Client { .. }) {
            job.status = job.status.max(Status::Corrupt);
        }
        leg.outstanding -= 1;
        if leg.outstanding > 0 {
            return;
        }
        let Leg { piece: index, node, request, reader, answer_delay, has_failed, .. } =
            self.legs.remove(completion.tag as usize);
        let (piece, mut answered_at) = (&mut self.pieces[index], ctx.now() + answer_delay);
        if has_failed {
            piece.has_failed_leg = true;
            names.lose(ctx, piece.block, node);
        } else if request.op == Op::Read && node != reader {
            // The trip of the request to the node is added here, which saves an event.
            let wire_bytes = names.datanodes.wire_bytes(&(request.offset..request.end()));
            answered_at =
                self.network.carry(ctx, [node, reader], wire_bytes, ctx.now(), request.chain) + self.network.latency;
            let is_clients = matches!(self.jobs[piece.job].owner, Owner::Client { .. });
            self.remote_read_bytes += if is_clients && ctx.counts(request.chain) { request.length } else { 0 };
        }
        piece.answered_at = piece.answered_at.max(answered_at);
        if let (1, Owner::Client { id, .. }) = (piece.legs, self.jobs[piece.job].owner) {
            ctx.note_wait(id);
        }
        if self.end_leg(ctx, names, index) {
            self.after_arrival(ctx, names, index);
        }
    }

    /// Returns whether that was the piece's last, and it has nothing to wait for.
    fn end_leg(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, index: usize) -> bool {
        let piece = &mut self.pieces[index];
        piece.legs -= 1;
        if piece.legs > 0 {
            return false;
        }
        if piece.op == Op::Read && std::mem::take(&mut piece.has_failed_leg) {
            piece.legs = 1;
            self.read(ctx, names, index);
            return self.end_leg(ctx, names, index);
        }
        let job = &mut self.jobs[piece.job];
        job.answered_at = job.answered_at.max(piece.answered_at);
        if !names.blocks[piece.block].is_readable() {
            job.status = Status::IoError;
        }
        // Only what comes next needs an event.
        let has_more = job.request.length > 0 || matches!(job.owner, Owner::Recovery { .. });
        let waits = has_more && piece.answered_at > ctx.now();
        if waits {
            ctx.set_timer(piece.answered_at, PIECE_ARRIVES + index as u64);
        }
        !waits
    }

    fn after_arrival(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, index: usize) {
        let piece = &mut self.pieces[index];
        let Job { owner, request, status, .. } = self.jobs[piece.job];
        if let (Owner::Recovery { .. }, Op::Read, Status::Ok) = (owner, piece.op, status) {
            piece.op = Op::Write;
            let bytes = piece.bytes.clone();
            let leg = self.add_leg(index, request.origin, request.origin, bytes, request.chain, Time::ZERO);
            return self.send_at(ctx, names, leg, ctx.now());
        }
        let Piece { job, block, has_failed_leg, .. } = self.pieces.remove(index);
        if has_failed_leg && matches!(owner, Owner::Recovery { .. }) {
            self.jobs[job].status = Status::IoError;
        }
        names.release(ctx, block, request.chain);
        self.jobs[job].pieces -= 1;
        self.cut_pieces(ctx, names, job);
    }
}

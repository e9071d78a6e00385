//! A failure at a set time, and the copying that makes up for it.

use stacksim_core::{
    Cause, Chain, Completion, Context, Findings, Flags, Op, Reply, Request, Status, Time, config::Site,
};

use super::{
    Hdfs, Topic,
    block::{Nodes, Unit},
    namenode::NameNode,
    transfers::{Job, Owner, Transfers},
};

/// A node can be alive and yet fail every write or read, and the run must end even so. These are beyond one copy for each
/// of a block's units. An estimate.
const MAX_EXTRA_COPIES: usize = 10;

pub(super) struct Recovery {
    fail_at: Option<Time>,
    fail_node: u16,
    /// The disk that fails, and how many its node has.
    fail_disk: Option<(u32, u32)>,
    idle_bytes: u64,
    dead_after: Time,
    interval: Time,
    blocks_per_node: usize,
    max_streams: u32,
    cause: Cause,
    /// By node, the blocks that it is copying.
    streams: Vec<u32>,
    is_failure_set: bool,
    is_failure_cancelled: bool,
    is_round_set: bool,
    failed_at: Option<Time>,
    /// When the NameNode learns of the failure.
    noticed_at: Time,
    /// The blocks that the node has yet to check after one of its disks failed.
    unchecked: u64,
    last_recovered_at: Time,
    recovered_bytes: u64,
    /// Blocks for which no working node was left.
    stranded_blocks: u64,
}

impl Recovery {
    pub fn new(config: &Hdfs, site: &mut Site<'_>) -> Self {
        Self {
            fail_at: config.fail_at,
            fail_node: config.fail_node as u16,
            fail_disk: config.fail_disk.map(|disk| (disk, site.children()[0].1.disks.max(1))),
            idle_bytes: config.idle_data.0,
            dead_after: config.dead_after,
            interval: config.recovery_interval,
            blocks_per_node: config.recovery_blocks as usize,
            max_streams: config.recovery_streams,
            cause: site.cause("recovery"),
            streams: vec![0; config.node_count().into()],
            is_failure_set: false,
            is_failure_cancelled: false,
            is_round_set: false,
            failed_at: None,
            noticed_at: Time::ZERO,
            unchecked: 0,
            last_recovered_at: Time::ZERO,
            recovered_bytes: 0,
            stranded_blocks: 0,
        }
    }

    pub fn is_idle(&self, names: &NameNode) -> bool {
        names.damaged.is_empty() && self.unchecked == 0
    }

    /// Sets the timers that are called for.
    #[inline]
    pub fn arm(&mut self, ctx: &mut Context<'_>, names: &NameNode) {
        if let Some((time, start)) = self.fail_at.filter(|_| !self.is_failure_set).zip(ctx.start()) {
            self.is_failure_set = true;
            ctx.set_timer(start + time, Topic::Failure.tag());
        }
        if !names.damaged.is_empty() && !std::mem::replace(&mut self.is_round_set, true) {
            ctx.set_timer((ctx.now() + self.interval).max(self.noticed_at), Topic::RecoveryRound.tag());
        }
    }

    /// A failure after the workload's end would only lengthen the settling.
    pub fn cancel_failure(&mut self) {
        self.is_failure_cancelled = true;
    }

    pub fn on_fail_at(&mut self, ctx: &mut Context<'_>, names: &mut NameNode) {
        match self.fail_disk {
            _ if self.is_failure_cancelled => {}
            None => self.lose_node(ctx, names, self.fail_node),
            // A node's only disk takes the node with it, which it reports at once.
            Some((_, 1)) => {
                self.lose_node(ctx, names, self.fail_node);
                self.noticed_at = ctx.now();
            }
            Some((disk, disks)) => self.lose_disk(ctx, names, disk, disks),
        }
    }

    /// Returns the blocks that `node` holds.
    fn begin_failure(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, node: u16, idle_bytes: u64) -> Vec<usize> {
        self.failed_at.get_or_insert(ctx.now());
        self.last_recovered_at = ctx.now();
        names.add_unused_blocks(ctx);
        let held = names.blocks.iter().filter(|(_, block)| block.live_nodes().any(|holder| holder == node));
        let held = held.map(|(index, _)| index).collect();
        names.lose_idle_data(ctx, node, idle_bytes);
        held
    }

    pub fn lose_node(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, node: u16) {
        if names.is_alive.get(usize::from(node)) != Some(&true) {
            return;
        }
        let held = self.begin_failure(ctx, names, node, self.idle_bytes);
        self.noticed_at = ctx.now() + self.dead_after;
        ctx.fail(names.datanodes.ports[usize::from(node)]);
        names.is_alive[usize::from(node)] = false;
        held.into_iter().for_each(|block| names.lose(ctx, block, node));
    }

    /// Only the layers below know which files lay on that disk, so the DataNode looks at each.
    fn lose_disk(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, disk: u32, disks: u32) {
        let (port, chain) = (names.datanodes.ports[usize::from(self.fail_node)], ctx.because(Chain::USER, self.cause));
        for block in self.begin_failure(ctx, names, self.fail_node, self.idle_bytes / u64::from(disks)) {
            self.unchecked += 1;
            names.blocks[block].users += 1;
            let check = Request::new(Op::Stat, 0, 0, chain).on(names.blocks[block].data_file);
            ctx.send(port, check.with(Flags::BACKGROUND), Topic::Checked(block).reply());
        }
        ctx.fail_disk(port, disk);
    }

    pub fn on_checked(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, block: usize, check: Completion) {
        self.unchecked -= 1;
        if check.status == Status::IoError {
            names.lose(ctx, block, self.fail_node);
        }
        names.release(ctx, block, check.request.chain);
    }

    pub fn hand_out_work(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, transfers: &mut Transfers) {
        self.is_round_set = false;
        let chain = ctx.because(ctx.own_chain(), self.cause);
        let quota = self.blocks_per_node * names.is_alive.iter().filter(|&&is_alive| is_alive).count();
        for _ in 0..quota.min(names.damaged.len()) {
            let Some(index) = names.damaged.pop_front() else { break };
            let block = &names.blocks[index];
            let (holders, is_striped): (Nodes, _) = (block.live_nodes().collect(), block.striping.is_some());
            let Some(unit) = block.first_lost_unit().filter(|_| !block.is_deleted && block.is_readable()) else {
                names.blocks[index].is_recovering = false;
                names.release(ctx, index, chain);
                continue;
            };
            let is_hopeless = usize::from(block.tried_copies) >= block.units.len() + MAX_EXTRA_COPIES;
            let nodes = names.add_nodes(holders.clone(), holders.len() + 1, holders[0], is_striped);
            let Some(&target) = nodes.get(holders.len()).filter(|_| !is_hopeless) else {
                // It stays marked as recovering, so that it is not tried again.
                self.stranded_blocks += 1;
                names.release(ctx, index, chain);
                continue;
            };
            // A copy is the source's work. A lost stripe is computed by the node that gets it.
            let least_busy = holders.iter().copied().min_by_key(|&node| self.streams[usize::from(node)]);
            let source = least_busy.filter(|_| !is_striped).unwrap_or(target);
            if self.streams[usize::from(source)] >= self.max_streams {
                names.damaged.push_back(index);
                continue;
            }
            self.streams[usize::from(source)] += 1;
            names.datanodes.tell(ctx, target, &names.blocks[index], Op::Create, chain, Reply::Ignore);
            let mut copy =
                Request::new(Op::Read, 0, names.blocks[index].unit_bytes(unit), chain).with(Flags::BACKGROUND);
            copy.origin = target;
            transfers.start(ctx, names, Owner::Recovery { block: index, unit, source }, copy);
        }
    }

    pub fn on_copied(&mut self, ctx: &mut Context<'_>, names: &mut NameNode, job: &Job) {
        let Owner::Recovery { block: index, unit, source } = job.owner else { return };
        let (block, target) = (&mut names.blocks[index], job.request.origin);
        self.streams[usize::from(source)] -= 1;
        if job.status == Status::Ok {
            block.units[unit] = Unit { node: target, is_lost: false };
            self.recovered_bytes += block.unit_bytes(unit);
            self.last_recovered_at = ctx.now();
            names.datanodes.tell(ctx, target, block, Op::Close, job.request.chain, Reply::Ignore);
        }
        block.tried_copies = if block.first_lost_unit().is_some() { block.tried_copies + 1 } else { 0 };
        block.is_recovering = false;
        names.release(ctx, index, job.request.chain);
    }

    pub fn report(&self, findings: &mut Findings<'_>, names: &NameNode) {
        let layer = findings.layer;
        let has_failure = self.fail_at.or(self.failed_at).is_some();
        if has_failure || self.recovered_bytes + names.lost_blocks + self.stranded_blocks > 0 {
            findings.add_held("recovered_bytes", self.recovered_bytes);
            findings.add_held_shrunk("lost_blocks", names.lost_blocks, findings.miniature.file_divisor);
            findings.add_held_shrunk("unrecovered_blocks", self.stranded_blocks, findings.miniature.file_divisor);
        }
        if !has_failure {
            return;
        }
        let Some(failed_at) = self.failed_at else {
            return findings.warn(format!(
                "The workload ended before `fail_at` of {layer}, so nothing failed. Set an earlier time."
            ));
        };
        findings.largest(
            "recovery_s",
            (self.stranded_blocks == 0).then(|| findings.at_full_size((self.last_recovered_at - failed_at).s())),
        );
        if names.lost_blocks > 0 {
            findings.warn(format!(
                "The failure in {layer} destroyed {} blocks for good. Keep more replicas.",
                names.lost_blocks
            ));
        }
        if self.stranded_blocks > 0 {
            findings.warn(format!(
                "{layer} had no working node left for a new copy of {} blocks. Raise `nodes`.",
                self.stranded_blocks
            ));
        }
        if self.idle_bytes == 0 {
            findings.warn(format!(
                "{layer} recovered only the files that the workload had used, so a real cluster takes longer. \
                 Set `idle_data` to what else a node holds."
            ));
        }
    }
}

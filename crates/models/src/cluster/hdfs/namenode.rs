//! Which blocks make up each file, and which nodes hold each block.

use std::collections::VecDeque;

use rand::RngExt;
use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{
    Chain, Class, Context, Flags, Object, ObjectId, Op, Reply, Request, RequestId,
    config::{ConfigError, Site},
    random::Stream,
};

use super::{
    Hdfs, Placement, Recorded, StoragePolicy, Wanted,
    block::{Block, Nodes, Striping, Unit},
    datanodes::DataNodes,
};
use crate::shared::Barriers;

pub(super) struct File {
    /// Where each begins, and its index, in order. Those of data from before the run are added when they are first used.
    pub blocks: Vec<(u64, usize)>,
    pub bytes: u64,
    initial_bytes: u64,
    first_user: u16,
    /// Requests that wait for the file's earlier writes.
    pub after_writes: Barriers<(RequestId, Request)>,
}

/// What local compaction keeps on the same nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Region(u32),
    Client(u16),
}

pub(super) struct NameNode {
    pub files: FxHashMap<ObjectId, File>,
    pub blocks: Slab<Block>,
    pub datanodes: DataNodes,
    pub is_alive: Vec<bool>,
    /// Blocks that have lost a unit, in the order of their loss.
    pub damaged: VecDeque<usize>,
    pub lost_blocks: u64,
    pub random: Stream,
    pub keeps_groups: bool,
    groups: FxHashMap<Group, Nodes>,
    placement: Box<dyn Placement>,
    striping: Option<Striping>,
    log_storage_policy: StoragePolicy,
    recorded: Recorded,
    replicas: usize,
    block_bytes: u64,
    racks: u16,
}

impl NameNode {
    pub fn new(config: &Hdfs, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        let striping = |data: u32| Striping {
            data_units: data.into(),
            parity_units: config.ec_parity.into(),
            cell_bytes: config.ec_cell.0,
        };
        Ok(Self {
            files: FxHashMap::default(),
            blocks: Slab::new(),
            datanodes: DataNodes::new(config, site),
            is_alive: vec![true; config.node_count().into()],
            damaged: VecDeque::new(),
            lost_blocks: 0,
            random: site.random_stream(),
            keeps_groups: config.local_compaction,
            groups: FxHashMap::default(),
            placement: site.policy("placement", &config.placement, ())?,
            striping: config.ec_data.map(striping),
            log_storage_policy: config.log_storage_policy,
            recorded: config.recorded,
            replicas: config.replicas.unwrap_or(1) as usize,
            block_bytes: config.block_size.0,
            racks: config.racks as u16,
        })
    }

    #[inline]
    pub fn file(&mut self, ctx: &mut Context<'_>, request: &Request) -> &mut File {
        self.files.entry(request.object()).or_insert_with(|| {
            let bytes = ctx.objects().get(request.object()).and_then(|file| file.initial_bytes).unwrap_or(0);
            File {
                blocks: Vec::new(),
                bytes,
                initial_bytes: bytes,
                first_user: request.origin,
                after_writes: Barriers::default(),
            }
        })
    }

    /// The nodes that served a request where it was recorded, if this cluster is that one.
    #[inline]
    pub fn recorded_nodes(&self, request: &Request) -> Nodes {
        let applies =
            |node: &u16| self.recorded != Recorded::Nothing && self.is_alive.get(usize::from(*node)) == Some(&true);
        request.nodes().filter(applies).collect()
    }

    /// The block that holds the first byte of a read or write, and the offset at which that block must end.
    /// A write gets a new block if it needs one. A read of a hole gets none, and the offset at which the hole ends.
    pub fn block_for(&mut self, ctx: &mut Context<'_>, request: &Request) -> (Option<usize>, u64) {
        let (Some(file), offset) = (self.files.get(&request.object()), request.offset) else {
            self.file(ctx, request);
            return self.block_for(ctx, request);
        };
        let place = file.blocks.partition_point(|&(start, _)| start <= offset);
        let next_start = file.blocks.get(place).map_or(u64::MAX, |&(start, _)| start);
        let before = place.checked_sub(1).map(|place| file.blocks[place].1);
        let mut free_from = 0;
        if let Some((index, block)) = before.map(|index| (index, &self.blocks[index])) {
            let (end, limit) =
                (block.start + block.bytes, (block.start + self.capacity(block.striping)).min(next_start));
            if offset < end && request.op == Op::Read {
                return (Some(index), end);
            }
            if request.op == Op::Write && (offset < end || offset < limit && self.takes_appends(block, request)) {
                return (Some(index), limit);
            }
            free_from = end;
        }
        let object = ctx.objects().get(request.object()).cloned().unwrap_or_else(|| Object::file(ObjectId::ROOT, ""));
        let striping = self.striping.filter(|_| object.class != Class::Log);
        let capacity = self.capacity(striping);
        let start = (offset / capacity * capacity).max(free_from);
        let initial_bytes = Some(file.initial_bytes.saturating_sub(start).min(capacity)).filter(|&bytes| bytes > 0);
        if initial_bytes.is_none() && request.op == Op::Read {
            return (None, next_start);
        }
        let nodes = self.place(&object, request, striping);
        if nodes.len() < striping.map_or(1, |striping| (striping.data_units + striping.parity_units) as usize) {
            ctx.abort(format!("only {} nodes are left to take a block. Raise `nodes`", nodes.len()));
            return (None, u64::MAX);
        }
        before.into_iter().for_each(|block| self.seal(ctx, block, request.chain));
        let index = self.add_block(ctx, &object, (start, initial_bytes), &nodes, striping);
        self.file(ctx, request).blocks.insert(place, (start, index));
        if initial_bytes.is_some() {
            return self.block_for(ctx, request);
        }
        for (place, &node) in nodes.iter().enumerate() {
            let flags = if place > 0 && self.log_storage_policy == StoragePolicy::OneSsd {
                Flags::ON_DISK
            } else {
                Flags::NONE
            };
            self.datanodes.send(
                ctx,
                node,
                &self.blocks[index],
                Request::new(Op::Create, 0, 0, request.chain).with(flags),
                Reply::Ignore,
            );
        }
        (Some(index), (start + capacity).min(next_start))
    }

    /// Lets a file reach to the end of a write that carries on its last, replicated block. Returns that block.
    #[inline]
    pub fn append(&mut self, write: &Request) -> Option<usize> {
        let file = self.files.get_mut(&write.object()).filter(|file| file.bytes == write.offset)?;
        let &(start, index) = file.blocks.last()?;
        let block = &self.blocks[index];
        let fits = start + block.bytes == write.offset && block.bytes + write.length <= self.block_bytes;
        let is_plain = block.is_open && block.striping.is_none() && block.first_lost_unit().is_none();
        (fits && is_plain && write.nodes().next().is_none()).then(|| {
            file.bytes = write.end();
            index
        })
    }

    fn capacity(&self, striping: Option<Striping>) -> u64 {
        self.block_bytes * striping.map_or(1, |striping| striping.data_units)
    }

    /// A writer that has lost a replica goes on in a new block, as does one whose recorded nodes have changed.
    fn takes_appends(&self, block: &Block, write: &Request) -> bool {
        let is_on_recorded_nodes = write.nodes().next().is_none()
            || self.recorded_nodes(write).iter().zip(&block.units).all(|(&node, unit)| node == unit.node);
        block.striping.is_some() && !block.is_recovering || is_on_recorded_nodes && block.first_lost_unit().is_none()
    }

    fn place(&mut self, file: &Object, request: &Request, striping: Option<Striping>) -> Nodes {
        if let Some(striping) = striping {
            return self.add_nodes(
                Nodes::new(),
                (striping.data_units + striping.parity_units) as usize,
                request.origin,
                true,
            );
        }
        if self.keeps_groups && file.class != Class::Log {
            return self.group_nodes(file.group, request.origin);
        }
        let recorded = self.recorded_nodes(request);
        let keeps_count =
            self.recorded == Recorded::NodesAndCount && request.op == Op::Write && request.nodes().next().is_some();
        let count = if keeps_count { request.nodes().count() } else { self.replicas };
        self.add_nodes(recorded.into_iter().take(count).collect(), count, request.origin, false)
    }

    /// The nodes that hold, and compact, the files of a region, or else of a client.
    pub fn group_nodes(&mut self, region: Option<u32>, client: u16) -> Nodes {
        let group = region.map_or(Group::Client(client), Group::Region);
        let known =
            self.groups.get(&group).into_iter().flatten().copied().filter(|&node| self.is_alive[usize::from(node)]);
        let nodes = self.add_nodes(known.collect(), self.replicas, client, false);
        self.groups.insert(group, nodes.clone());
        nodes
    }

    /// Extends `nodes` to `count`, or as far as there are live nodes.
    pub fn add_nodes(&mut self, mut nodes: Nodes, count: usize, writer: u16, is_striped: bool) -> Nodes {
        while nodes.len() < count {
            let wanted = Wanted {
                holders: &nodes,
                writer: Some(writer),
                is_striped,
                is_alive: &self.is_alive,
                racks: self.racks,
            };
            let Some(node) = self.placement.choose(&wanted, &mut self.random) else { break };
            nodes.push(node);
        }
        nodes
    }

    fn add_block(
        &mut self,
        ctx: &mut Context<'_>,
        file: &Object,
        (start, initial_bytes): (u64, Option<u64>),
        nodes: &[u16],
        striping: Option<Striping>,
    ) -> usize {
        let mut block = Block {
            start,
            bytes: initial_bytes.unwrap_or(0),
            striping,
            units: nodes.iter().map(|&node| Unit { node, is_lost: false }).collect(),
            data_file: ObjectId::MISSING,
            checksum_file: None,
            users: 0,
            is_pre_existing: initial_bytes.is_some(),
            is_open: false,
            needs_close: false,
            needs_sync: false,
            is_deleted: false,
            is_recovering: false,
            tried_copies: 0,
        };
        (block.data_file, block.checksum_file) =
            self.datanodes.add_files(ctx, file, initial_bytes.map(|_| block.unit_bytes(0)));
        self.blocks.insert(block)
    }

    /// Adds the blocks that files from before the run have, and that nothing has used yet.
    pub fn add_unused_blocks(&mut self, ctx: &mut Context<'_>) {
        let mut files: Vec<_> = self.files.iter().map(|(&id, file)| (id, file.first_user)).collect();
        files.sort_unstable();
        files.into_iter().for_each(|(id, origin)| self.add_initial_blocks(ctx, id, origin));
    }

    fn add_initial_blocks(&mut self, ctx: &mut Context<'_>, id: ObjectId, origin: u16) {
        let mut read = Request::new(Op::Read, 0, 1, Chain::USER).on(id);
        read.origin = origin;
        while read.offset < self.file(ctx, &read).initial_bytes {
            read.offset = self.block_for(ctx, &read).1;
        }
    }

    /// Places the blocks of a file from before the run, and has each take its room on its nodes.
    pub fn occupy(&mut self, ctx: &mut Context<'_>, id: ObjectId, origin: u16) {
        self.add_initial_blocks(ctx, id, origin);
        for block in self.files[&id].blocks.iter().map(|&(_, index)| &self.blocks[index]) {
            for port in block.live_nodes().map(|node| self.datanodes.ports[usize::from(node)]) {
                [block.data_file].into_iter().chain(block.checksum_file).for_each(|file| ctx.occupy(port, file, 0));
            }
        }
    }

    /// Adds whole blocks that belong to no file of the workload, and of which `node` has lost `bytes`.
    pub fn lose_idle_data(&mut self, ctx: &mut Context<'_>, node: u16, bytes: u64) {
        let (file, striping) = (Object::file(ObjectId::ROOT, ""), self.striping);
        let count = striping.map_or(self.replicas, |striping| (striping.data_units + striping.parity_units) as usize);
        for _ in 0..bytes.div_ceil(self.block_bytes) {
            let mut nodes = self.add_nodes(Nodes::from_slice(&[node]), count, node, striping.is_some());
            let turn = self.random.random_range(0..nodes.len() as u32);
            nodes.rotate_left(turn as usize);
            let index = self.add_block(ctx, &file, (0, Some(self.capacity(striping))), &nodes, striping);
            self.lose(ctx, index, node);
        }
    }

    /// Its writer has finished with a block.
    pub fn seal(&mut self, ctx: &mut Context<'_>, index: usize, chain: Chain) {
        let block = &mut self.blocks[index];
        block.needs_close |= std::mem::take(&mut block.is_open);
        self.tidy(ctx, index, chain);
    }

    pub fn empty_file(&mut self, ctx: &mut Context<'_>, id: ObjectId, chain: Chain) {
        let Some(file) = self.files.get_mut(&id) else { return };
        (file.bytes, file.initial_bytes) = (0, 0);
        for (_, index) in std::mem::take(&mut file.blocks) {
            self.blocks[index].is_deleted = true;
            self.tidy(ctx, index, chain);
        }
    }

    /// A transfer has finished with a block.
    #[inline]
    pub fn release(&mut self, ctx: &mut Context<'_>, index: usize, chain: Chain) {
        self.blocks[index].users -= 1;
        self.tidy(ctx, index, chain);
    }

    /// A node's unit of a block is gone.
    pub fn lose(&mut self, ctx: &mut Context<'_>, index: usize, node: u16) {
        let block = &mut self.blocks[index];
        let was_readable = block.is_readable();
        if block.lose(node) {
            self.lost_blocks += u64::from(was_readable && !block.is_readable() && !block.is_deleted);
            if block.striping.is_none() {
                block.needs_close |= std::mem::take(&mut block.is_open);
            }
            self.tidy(ctx, index, Chain::USER);
        }
    }

    /// Does whatever a block's state calls for: recovery, closing or deletion.
    #[inline]
    pub fn tidy(&mut self, ctx: &mut Context<'_>, index: usize, chain: Chain) {
        let block = &mut self.blocks[index];
        if !block.is_open
            && !block.is_recovering
            && !block.is_deleted
            && block.first_lost_unit().is_some()
            && block.is_readable()
        {
            block.is_recovering = true;
            block.users += 1;
            self.damaged.push_back(index);
        }
        if block.users == 0 && block.is_deleted {
            self.datanodes.delete(ctx, &self.blocks.remove(index), chain);
        } else if block.users == 0 && std::mem::take(&mut block.needs_close) {
            block.live_nodes().for_each(|node| self.datanodes.tell(ctx, node, block, Op::Close, chain, Reply::Ignore));
        }
    }
}

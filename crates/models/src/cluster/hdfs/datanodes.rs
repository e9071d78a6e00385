//! The local files of blocks: what each operation on a block asks of a node's own stack.

use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{Cause, Chain, Context, Flags, Object, ObjectId, Op, Port, Reply, Request, config::Site};

use super::{Hdfs, Topic, block::Block};
use crate::shared::{Unit, length};

const CHECKSUM_HEADER_BYTES: u64 = 7;
const CHECKSUM_BYTES: u64 = 4;
/// dfs.bytes-per-checksum.
const CHECKSUMMED_CHUNK: Unit = Unit::new(512);

/// A DataNode keeps this many consecutive blocks in a directory, and has this many directories.
const BLOCKS_PER_DIRECTORY: u64 = 256;
const DIRECTORIES: u64 = 1024;

pub(super) struct DataNodes {
    pub ports: Vec<Port>,
    pub has_checksums: bool,
    checksum_cause: Cause,
    blocks_made: u64,
    directories: FxHashMap<u64, ObjectId>,
    /// The files being deleted, each with the nodes that have yet to answer.
    deleting: Slab<(ObjectId, usize)>,
}

impl DataNodes {
    pub fn new(config: &Hdfs, site: &mut Site<'_>) -> Self {
        Self {
            ports: site.children().iter().map(|child| child.0).collect(),
            has_checksums: config.checksums,
            checksum_cause: site.cause("checksum"),
            blocks_made: 0,
            directories: FxHashMap::default(),
            deleting: Slab::new(),
        }
    }

    /// Adds the objects for a new block of `file`. `initial_bytes` is the size of its local files, if they exist already.
    pub fn add_files(
        &mut self,
        ctx: &mut Context<'_>,
        file: &Object,
        initial_bytes: Option<u64>,
    ) -> (ObjectId, Option<ObjectId>) {
        let (objects, number) = (ctx.objects(), self.blocks_made);
        self.blocks_made += 1;
        let directory =
            *self.directories.entry(number / BLOCKS_PER_DIRECTORY % DIRECTORIES).or_insert_with_key(|directory| {
                objects.add(Object::directory(ObjectId::ROOT, format!("subdir{directory}")).pre_existing(0))
            });
        let mut data = file.derive(directory, format!("blk_{}", (1 << 30) + number));
        let mut checksums = file.derive(directory, format!("{}_1001.meta", data.name));
        (data.initial_bytes, checksums.initial_bytes) =
            (initial_bytes, initial_bytes.map(|bytes| checksum_range(&(0..bytes)).end));
        let data = objects.add(data);
        checksums.companion = Some(data);
        (data, self.has_checksums.then(|| objects.add(checksums)))
    }

    /// What a range of a block takes on the network, where its checksums go with it.
    #[inline]
    pub fn wire_bytes(&self, bytes: &Range<u64>) -> u64 {
        length(bytes)
            + if self.has_checksums {
                CHECKSUM_BYTES * length(&CHECKSUMMED_CHUNK.touched(bytes.start, length(bytes)))
            } else {
                0
            }
    }

    /// What goes to a unit's checksum file along with a read or write of its data.
    #[inline(always)]
    pub fn checksums_of(&self, ctx: &mut Context<'_>, block: &Block, data: &Request) -> Option<Request> {
        let file = block.checksum_file.filter(|_| !data.flags.contains(Flags::OWN_CHECKSUMS))?;
        let (bytes, chain) = (checksum_range(&(data.offset..data.end())), ctx.because(data.chain, self.checksum_cause));
        Some(
            Request::new(data.op, bytes.start, length(&bytes), chain)
                .on(file)
                .with(data.flags.without(Flags::DROP_BEHIND | Flags::DIRECT)),
        )
    }

    /// Sends an op without data for both local files of a unit.
    pub fn tell(&self, ctx: &mut Context<'_>, node: u16, block: &Block, op: Op, chain: Chain, reply: Reply) {
        self.send(ctx, node, block, Request::new(op, 0, 0, chain), reply);
    }

    pub fn send(&self, ctx: &mut Context<'_>, node: u16, block: &Block, request: Request, reply: Reply) {
        for file in [block.data_file].into_iter().chain(block.checksum_file) {
            ctx.send(self.ports[usize::from(node)], request.on(file), reply);
        }
    }

    /// Deletes a block everywhere. The completions must be handed to [`DataNodes::on_deleted`].
    pub fn delete(&mut self, ctx: &mut Context<'_>, block: &Block, chain: Chain) {
        for file in [block.data_file].into_iter().chain(block.checksum_file) {
            let entry = self.deleting.insert((file, block.live_nodes().count() + 1));
            for node in block.live_nodes() {
                ctx.send(
                    self.ports[usize::from(node)],
                    Request::new(Op::Delete, 0, 0, chain).on(file),
                    Topic::Deleted(entry).reply(),
                );
            }
            self.on_deleted(ctx, entry);
        }
    }

    pub fn on_deleted(&mut self, ctx: &mut Context<'_>, entry: usize) {
        self.deleting[entry].1 -= 1;
        if self.deleting[entry].1 == 0 {
            ctx.objects().remove(self.deleting.remove(entry).0);
        }
    }
}

/// The part of the checksum file for a range of a block. The header goes with the first byte.
#[inline]
fn checksum_range(bytes: &Range<u64>) -> Range<u64> {
    let chunks = CHECKSUMMED_CHUNK.touched(bytes.start, length(bytes));
    let offset = |chunk: u64| CHECKSUM_HEADER_BYTES + CHECKSUM_BYTES * chunk;
    (if bytes.start == 0 { 0 } else { offset(chunks.start) })..offset(chunks.end)
}

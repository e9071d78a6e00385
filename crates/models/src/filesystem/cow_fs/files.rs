//! The files of a copy-on-write file system, and what each operation copies.

use std::ops::Range;

use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{
    Abort, Cause, Chain, Context, Control, CpuCost, Findings, Flags, ObjectId, Op, Request, Time, config::Site,
};

use super::{
    CowFs,
    metadata::{Metadata, Node},
    sharing::Sharing,
};
use crate::{
    filesystem::directory_locks::DirectoryLocks,
    filesystem::{
        extents::Extents,
        space::{Space, UNLIMITED_SIZE},
    },
    shared::{Planner, Script, Step, length},
};

/// What an extent takes in a node. An estimate.
const EXTENT_BYTES: u64 = 80;

#[derive(Default)]
struct File {
    extents: Extents,
    /// The most nodes that its extents have needed.
    extent_nodes: u64,
}

pub(super) struct Files {
    space: Space,
    sharing: Sharing,
    metadata: Metadata,
    files: Slab<File>,
    numbers: FxHashMap<ObjectId, usize>,
    copy_blocks: u64,
    is_in_place: bool,
    node_bytes: u64,
    inodes_per_node: usize,
    cpu: CpuCost,
    locks: DirectoryLocks,
    copy_cause: Cause,
}

impl Files {
    pub fn new(config: &CowFs, site: &mut Site<'_>) -> Self {
        Self {
            space: Space::new(site, config.block, UNLIMITED_SIZE),
            sharing: Sharing::default(),
            metadata: Metadata::new(config, site),
            files: Slab::new(),
            numbers: FxHashMap::default(),
            copy_blocks: config.copy_size.map_or(1, |size| size.0 / config.block.0),
            is_in_place: config.in_place,
            node_bytes: config.node_size.0,
            inodes_per_node: (config.node_size.0 / config.inode_size.0) as usize,
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            locks: DirectoryLocks::default(),
            copy_cause: site.cause("copy"),
        }
    }

    /// Finds an inode, and its node. One from before the run gets its blocks now.
    fn place(&mut self, ctx: &mut Context<'_>, id: ObjectId) -> Result<(usize, Node), Abort> {
        let is_known = self.numbers.contains_key(&id);
        let number = *self.numbers.entry(id).or_insert_with(|| self.files.insert(File::default()));
        let node = Node::Inodes(number / self.inodes_per_node);
        if let Some(bytes) = ctx.objects().get(id).and_then(|file| file.initial_bytes).filter(|_| !is_known) {
            self.metadata.lay_out(&mut self.space, node)?;
            self.files[number].extents.insert_all(0, &self.space.allocate(self.space.block.touched(0, bytes).end)?);
        }
        Ok((number, node))
    }

    /// Reads an inode.
    fn open(&mut self, ctx: &mut Context<'_>, id: ObjectId, chain: Chain, script: &mut Script) -> Result<usize, Abort> {
        let (number, node) = self.place(ctx, id)?;
        self.metadata.read(ctx, &self.space, node, chain, script);
        Ok(number)
    }

    fn change(&mut self, now: Time, number: usize) {
        self.metadata.change(now, Node::Inodes(number / self.inodes_per_node));
    }

    /// The node that lists a block of a file. Extents that would fill less than half of one stand with their inode.
    fn extent_node(&mut self, number: usize, block: u64) -> Option<Node> {
        let file = &mut self.files[number];
        let nodes = (file.extents.count() * EXTENT_BYTES + self.node_bytes / 2) / self.node_bytes;
        file.extent_nodes = file.extent_nodes.max(nodes);
        let share = block as f64 / file.extents.end().max(block + 1) as f64;
        (nodes > 0).then_some(Node::Extents(number, (share * nodes as f64) as u64))
    }

    fn transfer(&self, op: Op, number: usize, blocks: Range<u64>, chain: Chain, script: &mut Script) {
        script
            .steps
            .extend(self.files[number].extents.locate(blocks).map(|blocks| self.space.send(op, &blocks, chain)));
    }

    fn write(&mut self, number: usize, write: &Request, copy_chain: Chain, script: &mut Script) -> Result<(), Abort> {
        let (extents, block) = (&self.files[number].extents, self.space.block);
        let (touched, covered) = (block.touched(write.offset, write.length), block.covered(write.offset, write.length));
        let around =
            touched.start / self.copy_blocks * self.copy_blocks..touched.end.next_multiple_of(self.copy_blocks);
        let is_copied = match self.is_in_place {
            true => extents.locate(around.clone()).any(|blocks| self.sharing.is_shared(&blocks)),
            false => extents.locate(touched.clone()).next().is_some(),
        };
        let mut fresh = RangeSet::from_iter([touched.clone()]);
        let (head, tail) = (around.start..touched.start, touched.end..around.end);
        if is_copied {
            fresh.extend(extents.allocated(around.clone()));
            let kept = if covered.is_empty() {
                [around.clone(), 0..0]
            } else {
                [around.start..covered.start, covered.end..around.end]
            };
            kept.into_iter().for_each(|blocks| self.transfer(Op::Read, number, blocks, copy_chain, script));
            script.steps.push(Step::Join);
        } else {
            extents.allocated(touched.clone()).for_each(|blocks| fresh.remove(blocks));
        }
        for blocks in fresh {
            let pieces = self.space.allocate(length(&blocks))?;
            let extents = &mut self.files[number].extents;
            extents.locate(blocks.clone()).for_each(|old| self.sharing.remove_user(&old, &mut self.space));
            extents.insert_all(blocks.start, &pieces);
        }
        let [head, tail] = if is_copied { [head, tail] } else { [0..0, 0..0] };
        for (blocks, chain) in [(head, copy_chain), (touched, write.chain), (tail, copy_chain)] {
            self.transfer(Op::Write, number, blocks, chain, script);
        }
        Ok(())
    }

    fn empty(&mut self, number: usize) {
        let file = std::mem::take(&mut self.files[number]);
        file.extents.locate(0..u64::MAX).for_each(|blocks| self.sharing.remove_user(&blocks, &mut self.space));
        (0..file.extent_nodes).for_each(|part| self.metadata.remove(&mut self.space, Node::Extents(number, part)));
    }

    fn share(&mut self, now: Time, source: usize, clone: usize) {
        let extents = self.files[source].extents.clone();
        extents.locate(0..u64::MAX).for_each(|blocks| self.sharing.add_user(&blocks));
        self.empty(clone);
        self.files[clone].extents = extents;
        self.extent_node(clone, 0);
        (0..self.files[clone].extent_nodes).for_each(|part| self.metadata.change(now, Node::Extents(clone, part)));
    }
}

impl Planner for Files {
    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) -> Result<(), Abort> {
        self.place(ctx, file).map(drop)
    }

    fn request(&mut self, ctx: &mut Context<'_>, request: &Request, script: &mut Script) -> Result<(), Abort> {
        let (now, chain, blocks) = (ctx.now(), request.chain, self.space.block.touched(request.offset, request.length));
        script.steps.extend(self.locks.steps(ctx, request, self.cpu.of(request.moved_bytes())));
        let number = self.open(ctx, request.object(), chain, script)?;
        if matches!(request.op, Op::Read | Op::Write)
            && let Some(node) = self.extent_node(number, blocks.start)
        {
            self.metadata.read(ctx, &self.space, node, chain, script);
            (request.op == Op::Write).then(|| self.metadata.change(now, node));
        }
        match request.op {
            Op::Read => self.transfer(Op::Read, number, blocks, chain, script),
            Op::Write if !blocks.is_empty() => {
                self.write(number, request, ctx.because(chain, self.copy_cause), script)?;
                self.change(now, number);
            }
            Op::Create | Op::Mkdir | Op::Clone | Op::Delete | Op::Rename => {
                let parent = ctx.objects().get(request.object()).map_or(ObjectId::ROOT, |object| object.parent);
                for changed in [number, self.open(ctx, parent, chain, script)?] {
                    self.change(now, changed);
                }
                if request.op == Op::Clone {
                    let source = self.open(ctx, request.source(), chain, script)?;
                    self.share(now, source, number);
                } else if request.op == Op::Create {
                    self.empty(number);
                }
            }
            _ => {}
        }
        if let Some(removed) = request.removed_object().and_then(|removed| self.numbers.remove(&removed)) {
            self.empty(removed);
            self.files.remove(removed);
        }
        if request.op == Op::Fsync || request.op == Op::Write && request.flags.contains(Flags::FUA) {
            self.metadata.commit(ctx, &mut self.space, script)?;
        }
        Ok(())
    }

    fn control(&mut self, ctx: &mut Context<'_>, control: Control, script: &mut Script) -> Result<(), Abort> {
        if control == Control::DropCaches {
            self.metadata.drop_clean_nodes();
            return Ok(());
        }
        self.upkeep(ctx, script)
    }

    fn upkeep_due(&self) -> Option<Time> {
        self.metadata.commit_at
    }

    fn upkeep(&mut self, ctx: &mut Context<'_>, script: &mut Script) -> Result<(), Abort> {
        self.metadata.commit(ctx, &mut self.space, script)
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.space.report(findings);
        findings.add("commits", self.metadata.commits);
        findings.add_held("extents", self.files.iter().map(|(_, file)| file.extents.count()).sum());
    }

    fn audit(&self) -> Result<(), String> {
        let data = self.sharing.audit(self.files.iter().flat_map(|(_, file)| file.extents.locate(0..u64::MAX)))?;
        self.space.audit(data.into_iter().chain(self.metadata.held_blocks()))
    }
}

//! The files and directories, and what each operation on them changes.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacksim_core::{
    Abort, Bytes, Cause, Chain, Context, Control, CpuCost, Findings, Flags, ObjectId, Objects, Op, Request, Time,
    config::Site, random::mix,
};

use super::{
    BLOCK, Xfs,
    directory::{Directory, Entry, FORK_BYTES},
    groups::Groups,
    log::Buffer,
};
use crate::{
    filesystem::directory_locks::DirectoryLocks,
    filesystem::extents::Extents,
    shared::{Planner, Script, Step, length, overlap},
};

const EXTENT_BYTES: u64 = 16;
/// A growing file of 64 KiB or more is given as much again, up to 8 GiB, and at most this share of the free space.
const SPECULATING_BLOCKS: Range<u64> = 16..1 << 21;
const FREE_PER_SPECULATED: u64 = 64;
/// A file from before the run lies anywhere, and not near its inode, from this many blocks on. An estimate.
const SCATTERED_BLOCKS: u64 = 2048;

#[derive(Default)]
struct Inode {
    number: u64,
    parent: Option<(ObjectId, Entry)>,
    directory: Option<Box<Directory>>,
    extents: Extents,
    /// It stands for the list of its extents, once the inode has no room for that.
    extent_block: Option<Buffer>,
    bytes: u64,
    /// Its blocks from here on are only set aside, and those from `kept_blocks` on only until it is closed.
    written_blocks: u64,
    kept_blocks: u64,
    is_closed: bool,
}

impl Inode {
    fn change(&self, groups: &mut Groups, changes_data: bool) {
        let extent_bytes = (self.extents.count() + u64::from(self.written_blocks < self.extents.end())) * EXTENT_BYTES;
        let fork_bytes = self.directory.as_ref().map_or(extent_bytes, |directory| directory.fork_bytes());
        groups.log.change_inode(self.number, if changes_data { fork_bytes.min(FORK_BYTES) } else { 0 }, changes_data);
        if let Some(buffer) = self.extent_block.filter(|_| changes_data) {
            groups.log.change(buffer, extent_bytes % buffer.bytes..extent_bytes % buffer.bytes + EXTENT_BYTES);
        }
    }

    /// Gives it those of `blocks` that it lacks, with `extra` more after the last. Returns whether it lacked any.
    fn allocate(&mut self, groups: &mut Groups, blocks: &Range<u64>, extra: u64, goal: u64) -> Result<bool, Abort> {
        let mut has_grown = false;
        while let Some(gap) = self.extents.first_gap(blocks) {
            let extra = if gap.end >= self.extents.end() { extra } else { 0 };
            let goal = self.extents.continuation(gap.start).unwrap_or(goal);
            self.extents.insert_all(gap.start, &groups.allocate(goal, length(&gap) + extra)?);
            has_grown = true;
        }
        if self.extent_block.is_none() && self.extents.count() * EXTENT_BYTES > FORK_BYTES {
            self.extent_block = Some(groups.allocate_buffer(goal)?);
        }
        self.kept_blocks = self.kept_blocks.max(blocks.end);
        Ok(has_grown)
    }

    fn cut_from(&mut self, groups: &mut Groups, first: u64) {
        self.extents.locate(first..u64::MAX).for_each(|blocks| groups.free(blocks));
        self.extents.truncate(first);
        (self.written_blocks, self.kept_blocks) = (self.written_blocks.min(first), self.kept_blocks.min(first));
        self.change(groups, true);
    }

    fn give_up_speculation(&mut self, groups: &mut Groups) {
        if self.kept_blocks < self.extents.end() {
            self.cut_from(groups, self.kept_blocks);
        }
    }

    fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.directory.iter().flat_map(|directory| directory.buffers()).chain(self.extent_block)
    }
}

pub(super) struct Files {
    groups: Groups,
    inodes: FxHashMap<ObjectId, Inode>,
    /// The reads and writes of data that the operation in hand makes.
    data: Vec<(Op, Range<u64>)>,
    discards: bool,
    cpu: CpuCost,
    locks: DirectoryLocks,
    copy_cause: Cause,
}

fn parent_of(objects: &Objects, id: ObjectId) -> ObjectId {
    objects
        .get(id)
        .map(|object| object.parent)
        .filter(|&parent| objects.get(parent).is_some())
        .unwrap_or(ObjectId::ROOT)
}

impl Files {
    /// `sizes` are those of the file system and of its log.
    pub fn new(config: &Xfs, sizes: [Bytes; 2], site: &mut Site<'_>) -> Self {
        Self {
            groups: Groups::new(config, sizes, site),
            inodes: FxHashMap::default(),
            data: Vec::new(),
            discards: config.discard,
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            locks: DirectoryLocks::default(),
            copy_cause: site.cause("copy"),
        }
    }

    fn inode(&mut self, id: ObjectId) -> (&mut Inode, &mut Groups) {
        (self.inodes.get_mut(&id).expect("it has been opened"), &mut self.groups)
    }

    /// Gives something that this file system has not made, and its ancestors, their places without any I/O.
    fn lay_out(&mut self, objects: &Objects, id: ObjectId) -> Result<(), Abort> {
        let ancestry =
            std::iter::successors(Some(id), |&step| (step != ObjectId::ROOT).then(|| parent_of(objects, step)));
        let unknown = Vec::from_iter(ancestry.take_while(|step| !self.inodes.contains_key(step)));
        let was_silent = std::mem::replace(&mut self.groups.log.is_silent, true);
        for step in unknown.into_iter().rev() {
            self.make(objects, step)?;
            let bytes = objects.get(step).and_then(|object| object.initial_bytes).unwrap_or(0);
            let (blocks, (inode, groups)) = (BLOCK.touched(0, bytes), self.inode(step));
            let goal = if blocks.end >= SCATTERED_BLOCKS {
                mix(step.into()) % groups.space.blocks
            } else {
                BLOCK.index(inode.number)
            };
            inode.allocate(groups, &blocks, 0, goal)?;
            (inode.bytes, inode.written_blocks) = (bytes, blocks.end);
        }
        self.groups.log.is_silent = was_silent;
        Ok(())
    }

    fn make(&mut self, objects: &Objects, id: ObjectId) -> Result<(), Abort> {
        let parent = (id != ObjectId::ROOT).then(|| self.link(objects, id)).transpose()?;
        let is_directory = objects.get(id).is_some_and(|object| object.is_directory);
        let number =
            self.groups.allocate_inode(parent.map_or(0, |parent| self.inodes[&parent.0].number), is_directory)?;
        let inode = Inode { number, parent, directory: is_directory.then(Box::default), ..Inode::default() };
        inode.change(&mut self.groups, true);
        self.inodes.insert(id, inode);
        Ok(())
    }

    /// Enters an object's name in its directory.
    fn link(&mut self, objects: &Objects, id: ObjectId) -> Result<(ObjectId, Entry), Abort> {
        let (parent, entry) = (parent_of(objects, id), Entry::new(objects.get(id).map_or("", |object| &object.name)));
        self.open(objects, parent)?;
        let (inode, groups) = self.inode(parent);
        let entry = inode.directory.get_or_insert_default().add(groups, entry, BLOCK.index(inode.number))?;
        inode.change(groups, true);
        Ok((parent, entry))
    }

    fn unlink(&mut self, (parent, entry): (ObjectId, Entry)) {
        if let Some(inode) = self.inodes.get_mut(&parent) {
            inode.directory.iter_mut().for_each(|directory| directory.remove(&mut self.groups, entry));
            inode.change(&mut self.groups, true);
        }
    }

    /// Needs an inode.
    fn open(&mut self, objects: &Objects, id: ObjectId) -> Result<(), Abort> {
        if !self.inodes.contains_key(&id) {
            self.lay_out(objects, id)?;
        }
        let (inode, groups) = self.inode(id);
        groups.log.read(Buffer::of_inode(inode.number));
        Ok(())
    }

    /// Needs the blocks that its directory finds it by.
    fn look_up(&mut self, id: ObjectId) {
        let Some((parent, entry)) = self.inodes[&id].parent else { return };
        let directory = self.inodes.get(&parent).and_then(|parent| parent.directory.as_ref());
        directory
            .into_iter()
            .flat_map(|directory| directory.path_to(entry))
            .for_each(|buffer| self.groups.log.read(buffer));
    }

    fn remove(&mut self, id: ObjectId) {
        let Some(mut inode) = (id != ObjectId::ROOT).then(|| self.inodes.remove(&id)).flatten() else { return };
        inode.parent.into_iter().for_each(|link| self.unlink(link));
        inode.cut_from(&mut self.groups, 0);
        inode.buffers().for_each(|buffer| self.groups.free_buffer(buffer));
        self.groups.free_inode(inode.number);
    }

    fn transfer(&mut self, op: Op, id: ObjectId, blocks: Range<u64>) {
        self.data.extend(self.inodes[&id].extents.locate(blocks).map(|blocks| (op, blocks)));
    }

    fn write(&mut self, id: ObjectId, bytes: Range<u64>) -> Result<(), Abort> {
        let blocks = BLOCK.touched(bytes.start, length(&bytes));
        if length(&blocks) >= self.groups.space.free_blocks {
            self.inodes.values_mut().for_each(|inode| inode.give_up_speculation(&mut self.groups));
        }
        let (inode, groups) = self.inode(id);
        let spare_blocks = groups.space.free_blocks.saturating_sub(length(&blocks)) / FREE_PER_SPECULATED;
        let is_growing = !inode.is_closed && blocks.end >= SPECULATING_BLOCKS.start;
        let extra = if is_growing { blocks.end.min(SPECULATING_BLOCKS.end).min(spare_blocks) } else { 0 };
        let has_grown = inode.allocate(groups, &blocks, extra, BLOCK.index(inode.number))?;
        let (written_blocks, changes_data) =
            (inode.written_blocks, has_grown || bytes.end > inode.bytes || blocks.end > inode.written_blocks);
        (inode.bytes, inode.written_blocks) = (inode.bytes.max(bytes.end), written_blocks.max(blocks.end));
        inode.change(groups, changes_data);
        // Blocks that are written for the first time end differently, so they go in a request of their own.
        [0..written_blocks, written_blocks..u64::MAX]
            .iter()
            .for_each(|part| self.transfer(Op::Write, id, overlap(&blocks, part)));
        Ok(())
    }

    /// The rest of the last block is zeroed, so that is written again.
    fn truncate(&mut self, id: ObjectId, bytes: u64) {
        let (inode, groups) = self.inode(id);
        inode.cut_from(groups, bytes.div_ceil(BLOCK.bytes()));
        let last = BLOCK.index(bytes)..inode.written_blocks.max(BLOCK.index(bytes));
        if bytes <= std::mem::replace(&mut inode.bytes, bytes) {
            self.transfer(Op::Write, id, last);
        }
    }

    fn apply(&mut self, objects: &Objects, request: &Request) -> Result<(), Abort> {
        let (id, blocks) = (request.object(), BLOCK.touched(request.offset, request.length));
        let is_new = matches!(request.op, Op::Create | Op::Mkdir | Op::Clone)
            && !self.inodes.contains_key(&id)
            && objects.get(id).is_some_and(|object| object.initial_bytes.is_none());
        if is_new {
            self.make(objects, id)?
        } else {
            self.open(objects, id)?
        }
        let (inode, groups) = self.inode(id);
        match request.op {
            Op::Read => {
                inode.extent_block.inspect(|&buffer| groups.log.read(buffer));
                let written = overlap(&blocks, &(0..inode.written_blocks));
                self.transfer(Op::Read, id, written);
            }
            Op::Write if !blocks.is_empty() => self.write(id, request.offset..request.end())?,
            Op::Touch => inode.change(groups, false),
            // A program that is refused the room goes on without it.
            Op::Allocate if length(&blocks) <= groups.space.free_blocks / 2 => {
                inode.allocate(groups, &blocks, 0, BLOCK.index(inode.number))?;
                inode.change(groups, true);
            }
            Op::Truncate => self.truncate(id, request.end()),
            Op::Create | Op::Clone if !is_new => {
                inode.is_closed = false;
                self.truncate(id, 0);
            }
            Op::Close => {
                inode.is_closed = true;
                inode.give_up_speculation(groups);
            }
            Op::List => {
                inode.directory.iter().flat_map(|own| own.entry_blocks()).for_each(|buffer| groups.log.read(buffer))
            }
            Op::Stat => self.look_up(id),
            Op::Rename => {
                inode.change(groups, false);
                inode.parent.take().into_iter().for_each(|link| self.unlink(link));
                self.inode(id).0.parent = Some(self.link(objects, id)?);
            }
            _ => {}
        }
        if request.op == Op::Clone {
            self.open(objects, request.source())?;
            let Inode { bytes, written_blocks, .. } = self.inodes[&request.source()];
            self.transfer(Op::Read, request.source(), 0..written_blocks);
            self.write(id, 0..bytes)?;
        }
        request.removed_object().into_iter().for_each(|removed| self.remove(removed));
        Ok(())
    }

    fn send_data(&mut self, chain: Chain, flags: Flags, script: &mut Script) {
        let space = &self.groups.space;
        let requests = self.data.drain(..).map(|(op, blocks)| space.request(op, &blocks, chain).with(flags));
        script.steps.extend(requests.map(|request| Step::Send(space.port, request)));
        let freed = self.groups.freed.drain(..).filter(|_| self.discards);
        script.steps.extend(freed.map(|blocks| space.send(Op::Discard, &blocks, chain)));
    }
}

impl Planner for Files {
    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) -> Result<(), Abort> {
        self.lay_out(ctx.objects(), file)
    }

    fn request(&mut self, ctx: &mut Context<'_>, request: &Request, script: &mut Script) -> Result<(), Abort> {
        // The write that a touch tells of is paid for when it arrives.
        if request.op != Op::Touch {
            script.steps.extend(self.locks.steps(ctx, request, self.cpu.of(request.moved_bytes())));
        }
        self.apply(ctx.objects(), request)?;
        self.groups.log.fetch(ctx, request.chain, script);
        let chain = if request.op == Op::Clone { ctx.because(request.chain, self.copy_cause) } else { request.chain };
        self.send_data(chain, request.flags, script);
        if request.op == Op::Fsync || request.op == Op::Write && request.flags.contains(Flags::FUA) {
            self.groups.log.sync(ctx, self.inodes[&request.object()].number, request, script);
        }
        Ok(())
    }

    fn control(&mut self, ctx: &mut Context<'_>, control: Control, script: &mut Script) -> Result<(), Abort> {
        match control {
            Control::DropCaches => self.groups.log.drop_clean_buffers(),
            Control::Sync => self.groups.log.force(ctx, ctx.own_chain(), script),
            Control::Settle => self.groups.log.push(ctx, script),
        }
        Ok(())
    }

    fn upkeep_due(&self) -> Option<Time> {
        self.groups.log.due()
    }

    fn upkeep(&mut self, ctx: &mut Context<'_>, script: &mut Script) -> Result<(), Abort> {
        self.groups.log.push(ctx, script);
        Ok(())
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.groups.space.report(findings);
        findings.add("log_forces", self.groups.log.forces);
        findings.add_held("extents", self.inodes.values().map(|inode| inode.extents.count()).sum());
    }

    fn audit(&self) -> Result<(), String> {
        let held = self.inodes.values().flat_map(|inode| {
            inode
                .extents
                .locate(0..u64::MAX)
                .chain(inode.buffers().map(|buffer| BLOCK.touched(buffer.offset, buffer.bytes)))
        });
        self.groups.space.audit(held.chain(self.groups.own_blocks()))
    }
}

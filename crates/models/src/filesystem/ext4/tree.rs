//! The files and directories, and the blocks that each operation on them touches.

use std::ops::Range;

use rand::RngExt;
use rustc_hash::FxHashMap;
use stacksim_core::{
    Bytes, ObjectId, Objects, Op, Request, Time,
    random::{Stream, mix},
};

use super::{
    Atime, DataMode, Ext4,
    blocks::Blocks,
    directory::{Directory, Entry},
    effects::Effects,
    file::File,
    geometry::{BLOCK, FLEX_BLOCKS, GROUP_BLOCKS, Geometry, SUPERBLOCK},
    inodes::{Inodes, ROOT_INODE, Wanted},
};

/// A file from before the run lies anywhere, and not near its directory, from this many blocks on. An estimate.
const SCATTERED_BLOCKS: u64 = 2048;

/// Why an operation cannot be done.
#[derive(Debug, Clone, Copy)]
pub(super) enum Refusal {
    Missing,
    NoBlocks,
    NoInodes,
}

enum Body {
    Directory(Directory),
    File(Box<File>),
}

pub(super) struct Inode {
    number: u64,
    parent: ObjectId,
    entry: Entry,
    /// The value of [`Tree::epoch`] when its name was last looked up.
    looked_up: u32,
    /// When its access time was set, unless it has changed since.
    accessed: Option<Time>,
    /// The last transaction that changed it.
    pub transaction: Option<u64>,
    /// The last that changed what reading its data needs.
    pub data_transaction: Option<u64>,
    /// How far it has been written.
    bytes: u64,
    body: Body,
}

impl Inode {
    pub fn is_directory(&self) -> bool {
        matches!(self.body, Body::Directory(_))
    }
}

pub(super) struct Tree {
    pub blocks: Blocks,
    pub nodes: FxHashMap<ObjectId, Inode>,
    /// It rises whenever the cached names are dropped.
    pub epoch: u32,
    inodes: Inodes,
    geometry: Geometry,
    updates_atime: bool,
    journals_data: bool,
    random: Stream,
    hash_seed: u64,
}

impl Tree {
    pub fn new(config: &Ext4, geometry: &Geometry, mut random: Stream) -> Self {
        Self {
            blocks: Blocks::new(geometry, config.initial_fill),
            nodes: FxHashMap::default(),
            epoch: 1,
            inodes: Inodes::new(geometry, config.directories_per_flex_group.into()),
            geometry: geometry.clone(),
            updates_atime: config.atime == Atime::Relatime,
            journals_data: config.data == DataMode::Journal,
            hash_seed: random.random(),
            random,
        }
    }

    pub fn size(&self) -> Bytes {
        Bytes(self.geometry.blocks * BLOCK.bytes())
    }

    pub fn apply(&mut self, objects: &Objects, request: &Request, now: Time) -> Result<Effects, Refusal> {
        let (mut planned, id) = (Effects::default(), request.object());
        let (effects, blocks) = (&mut planned, BLOCK.touched(request.offset, request.length));
        let is_made = matches!(request.op, Op::Create | Op::Mkdir | Op::Clone);
        let is_new = is_made
            && !self.nodes.contains_key(&id)
            && objects.get(id).is_some_and(|object| object.initial_bytes.is_none());
        if is_new {
            self.make(effects, objects, id)?
        } else {
            self.open(effects, objects, id)?
        }
        match request.op {
            Op::Create if !is_new => self.empty(effects, id),
            Op::Write => {
                self.write(effects, id, blocks)?;
                let node = self.node(id);
                let old_bytes = node.bytes.max(objects.get(id).and_then(|file| file.initial_bytes).unwrap_or(0));
                node.bytes = old_bytes.max(request.end());
                effects.changes_data_map = effects.has_allocated_data || request.end() > old_bytes;
            }
            Op::Allocate => self.set_aside(effects, id, &blocks),
            Op::Truncate => self.truncate(effects, id, request.end()),
            Op::Touch => self.change(effects, id),
            Op::Read | Op::List => self.read(effects, id, blocks, now),
            Op::Close => {
                if let Some(Inode { body: Body::File(file), .. }) = self.nodes.get_mut(&id) {
                    file.close(&mut self.blocks);
                }
            }
            Op::Delete => self.delete(effects, id),
            Op::Rename => self.rename(effects, objects, request)?,
            Op::Clone => self.copy(effects, objects, request)?,
            _ => {}
        }
        Ok(planned)
    }

    fn node(&mut self, id: ObjectId) -> &mut Inode {
        self.nodes.get_mut(&id).expect("it has been opened")
    }

    /// Reads an inode, and the way to it as far as its names are not cached.
    fn open(&mut self, effects: &mut Effects, objects: &Objects, id: ObjectId) -> Result<(), Refusal> {
        if let Some(node) = self.nodes.get(&id).filter(|node| node.looked_up == self.epoch) {
            self.inodes.read(effects, node.number);
            return Ok(());
        }
        self.lay_out(objects, id)?;
        let (mut path, epoch) = (vec![id], self.epoch);
        while let Some(node) =
            path.last().filter(|&&step| step != ObjectId::ROOT).and_then(|step| self.nodes.get_mut(step))
            && std::mem::replace(&mut node.looked_up, epoch) != epoch
        {
            path.push(node.parent);
        }
        let mut parent = None;
        for step in path.into_iter().rev() {
            let Some(&Inode { number, entry, .. }) = self.nodes.get(&step) else { continue };
            parent
                .replace(step)
                .and_then(|parent| self.directory(parent))
                .into_iter()
                .for_each(|parent| parent.look_up(effects, entry));
            self.inodes.read(effects, number);
        }
        Ok(())
    }

    fn directory(&mut self, id: ObjectId) -> Option<&mut Directory> {
        match &mut self.nodes.get_mut(&id)?.body {
            Body::Directory(directory) => Some(directory),
            Body::File(_) => None,
        }
    }

    /// Gives something that this file system has not made, and its ancestors, their places without any I/O.
    pub fn lay_out(&mut self, objects: &Objects, id: ObjectId) -> Result<(), Refusal> {
        if self.nodes.contains_key(&id) {
            return Ok(());
        }
        // No name that is looked up on the way counts as cached.
        let epoch = std::mem::take(&mut self.epoch);
        let outcome = self.make_unknown(objects, id);
        self.epoch = epoch;
        outcome
    }

    fn make_unknown(&mut self, objects: &Objects, id: ObjectId) -> Result<(), Refusal> {
        let unrecorded = &mut Effects::default();
        if self.nodes.is_empty() {
            let body = Body::Directory(self.new_directory(unrecorded, ROOT_INODE)?);
            self.insert(ObjectId::ROOT, ROOT_INODE, ObjectId::ROOT, Entry::default(), body);
        }
        let ancestry = std::iter::successors(Some(id), |&step| Some(Self::parent_of(objects, step)));
        let unknown: Vec<_> = ancestry.take_while(|step| !self.nodes.contains_key(step)).collect();
        for step in unknown.into_iter().rev() {
            self.make(unrecorded, objects, step)?;
            let wanted = BLOCK.touched(0, objects.get(step).and_then(|object| object.initial_bytes).unwrap_or(0));
            let anywhere = (wanted.end >= SCATTERED_BLOCKS).then(|| self.random.random_range(0..self.geometry.blocks));
            self.allocate(unrecorded, step, &wanted, anywhere)?;
            if let Some(Inode { body: Body::File(file), .. }) = self.nodes.get_mut(&step) {
                file.give_up_reservation(&mut self.blocks);
            }
        }
        Ok(())
    }

    fn parent_of(objects: &Objects, id: ObjectId) -> ObjectId {
        objects
            .get(id)
            .map(|object| object.parent)
            .filter(|&parent| objects.get(parent).is_some())
            .unwrap_or(ObjectId::ROOT)
    }

    fn insert(&mut self, id: ObjectId, number: u64, parent: ObjectId, entry: Entry, body: Body) {
        self.nodes.insert(
            id,
            Inode {
                number,
                parent,
                entry,
                looked_up: self.epoch,
                accessed: None,
                transaction: None,
                data_transaction: None,
                bytes: 0,
                body,
            },
        );
    }

    /// Directories go at the start of their flex group.
    fn new_directory(&mut self, effects: &mut Effects, number: u64) -> Result<Directory, Refusal> {
        let flex = self.geometry.flex_of_inode(number);
        Ok(Directory::new(self.blocks.allocate_one(effects, flex * FLEX_BLOCKS).ok_or(Refusal::NoBlocks)?, flex))
    }

    /// Opens the directory that `id` belongs in, and enters its name there.
    fn link(&mut self, effects: &mut Effects, objects: &Objects, id: ObjectId) -> Result<(ObjectId, Entry), Refusal> {
        let (entry, parent) =
            (Entry::new(&objects.get(id).ok_or(Refusal::Missing)?.name), Self::parent_of(objects, id));
        self.lay_out(objects, parent)?;
        if !self.node(parent).is_directory() {
            // A trace had only looked at it so far, and it was taken for a file.
            self.delete(&mut Effects::default(), parent);
            objects.get(parent).filter(|parent| parent.is_directory).ok_or(Refusal::Missing)?;
        }
        self.open(effects, objects, parent)?;
        if let Some(Inode { body: Body::Directory(directory), .. }) = self.nodes.get_mut(&parent) {
            directory.add(effects, entry, &mut self.blocks).ok_or(Refusal::NoBlocks)?;
        }
        self.change(effects, parent);
        Ok((parent, entry))
    }

    fn unlink(&mut self, effects: &mut Effects, parent: ObjectId, entry: Entry) {
        if let Some(directory) = self.directory(parent) {
            directory.remove(effects, entry);
            self.change(effects, parent);
        }
    }

    fn change(&mut self, effects: &mut Effects, id: ObjectId) {
        let node = self.node(id);
        node.accessed = None;
        let number = node.number;
        self.inodes.modify(effects, number);
    }

    fn make(&mut self, effects: &mut Effects, objects: &Objects, id: ObjectId) -> Result<(), Refusal> {
        let (parent, entry) = self.link(effects, objects, id)?;
        let wanted = match objects.get(id).is_some_and(|object| object.is_directory) {
            true if parent == ObjectId::ROOT => Wanted::TopDirectory(mix(self.hash_seed ^ u64::from(entry.hash))),
            true => Wanted::Directory,
            false => Wanted::File,
        };
        let home_flex = self.geometry.flex_of_inode(self.nodes[&parent].number);
        let last_flex = self.directory(parent).map_or(home_flex, |parent| parent.last_flex);
        let number =
            self.inodes.allocate(effects, wanted, [home_flex, last_flex], &self.blocks).ok_or(Refusal::NoInodes)?;
        let flex = self.geometry.flex_of_inode(number);
        self.directory(parent).into_iter().for_each(|parent| parent.last_flex = flex);
        let body = match wanted {
            Wanted::File => Body::File(Box::default()),
            _ => Body::Directory(self.new_directory(effects, number)?),
        };
        self.insert(id, number, parent, entry, body);
        Ok(())
    }

    /// Without a `goal`, files go after the first group of their flex group.
    fn allocate(
        &mut self,
        effects: &mut Effects,
        id: ObjectId,
        wanted: &Range<u64>,
        goal: Option<u64>,
    ) -> Result<(), Refusal> {
        for _ in 0..2 {
            let Some(Inode { body: Body::File(file), number, .. }) = self.nodes.get_mut(&id) else { return Ok(()) };
            let goal = goal.unwrap_or(self.geometry.flex_of_inode(*number) * FLEX_BLOCKS + GROUP_BLOCKS);
            if file
                .allocate(effects, wanted, if goal < self.geometry.blocks { goal } else { 0 }, &mut self.blocks)
                .is_some()
            {
                return Ok(());
            }
            for node in self.nodes.values_mut() {
                if let Body::File(file) = &mut node.body {
                    file.give_up_reservation(&mut self.blocks);
                }
            }
        }
        Err(Refusal::NoBlocks)
    }

    fn write(&mut self, effects: &mut Effects, id: ObjectId, blocks: Range<u64>) -> Result<(), Refusal> {
        self.allocate(effects, id, &blocks, None)?;
        if let Body::File(file) = &mut self.node(id).body {
            if !blocks.is_empty() && file.unwritten.overlaps(&blocks) {
                file.unwritten.remove(blocks.clone());
                effects.has_allocated_data = true;
            }
            file.transfer(effects, Op::Write, blocks);
        }
        self.change(effects, id);
        Ok(())
    }

    /// A program that is refused the room goes on without it.
    fn set_aside(&mut self, effects: &mut Effects, id: ObjectId, blocks: &Range<u64>) {
        let free_count = self.blocks.free_count;
        let Body::File(file) = &mut self.node(id).body else { return };
        if blocks.end - blocks.start <= free_count / 2 {
            file.gaps(blocks).into_iter().for_each(|gap| file.unwritten.insert(gap));
            _ = self.allocate(effects, id, blocks, None);
            self.change(effects, id);
        }
    }

    /// The rest of the last block is zeroed, so that is written again.
    fn truncate(&mut self, effects: &mut Effects, id: ObjectId, bytes: u64) {
        effects.dirtied.push(SUPERBLOCK);
        self.change(effects, id);
        let Some(Inode { body: Body::File(file), bytes: size, .. }) = self.nodes.get_mut(&id) else { return };
        let (whole, end) = (BLOCK.index(bytes), bytes.div_ceil(BLOCK.bytes()));
        file.truncate(effects, end, &mut self.blocks, self.journals_data);
        if bytes <= std::mem::replace(size, bytes) && !file.unwritten.contains(&whole) {
            file.transfer(effects, Op::Write, whole..end);
        }
    }

    fn read(&mut self, effects: &mut Effects, id: ObjectId, blocks: Range<u64>, now: Time) {
        let node = self.nodes.get_mut(&id).expect("it has been opened");
        match &node.body {
            Body::File(file) => file.transfer(effects, Op::Read, blocks),
            Body::Directory(directory) => directory.blocks().for_each(|block| effects.read(block)),
        }
        if self.updates_atime && node.accessed.is_none_or(|accessed| now - accessed >= Time::DAY) {
            node.accessed = Some(now);
            self.inodes.modify(effects, node.number);
        }
    }

    /// While its blocks are freed, an inode is on the superblock's list of orphans.
    fn empty(&mut self, effects: &mut Effects, id: ObjectId) {
        effects.dirtied.push(SUPERBLOCK);
        self.change(effects, id);
        if let Some(Inode { body: Body::File(file), .. }) = self.nodes.get_mut(&id) {
            file.empty(effects, &mut self.blocks, self.journals_data);
        }
    }

    fn delete(&mut self, effects: &mut Effects, id: ObjectId) {
        self.empty(effects, id);
        let Some(node) = (id != ObjectId::ROOT).then(|| self.nodes.remove(&id)).flatten() else { return };
        self.unlink(effects, node.parent, node.entry);
        if let Body::Directory(directory) = &node.body {
            for block in directory.blocks() {
                effects.read(block);
                self.blocks.free(effects, block..block + 1, true);
            }
        }
        self.inodes.free(effects, node.number, node.is_directory());
    }

    fn rename(&mut self, effects: &mut Effects, objects: &Objects, request: &Request) -> Result<(), Refusal> {
        if let Some(replaced) = request.removed_object() {
            self.open(effects, objects, replaced)?;
            self.delete(effects, replaced);
        }
        let (parent, entry) = self.link(effects, objects, request.object())?;
        let node = self.node(request.object());
        let (old_parent, old_entry) =
            (std::mem::replace(&mut node.parent, parent), std::mem::replace(&mut node.entry, entry));
        self.unlink(effects, old_parent, old_entry);
        self.change(effects, request.object());
        if let Some(moved) = self.directory(request.object()).filter(|_| parent != old_parent) {
            // Its entry `..` changes.
            moved.blocks().take(1).for_each(|block| effects.modify(block));
        }
        Ok(())
    }

    /// ext4 shares no blocks, so a clone is a copy.
    fn copy(&mut self, effects: &mut Effects, objects: &Objects, request: &Request) -> Result<(), Refusal> {
        let source = request.source();
        self.open(effects, objects, source)?;
        let Body::File(file) = &self.node(source).body else { return Ok(()) };
        let blocks = 0..file.end_block();
        file.transfer(effects, Op::Read, blocks.clone());
        self.empty(effects, request.object());
        self.write(effects, request.object(), blocks)
    }

    pub fn audit(&self) -> Result<(), String> {
        self.blocks.audit(self.nodes.values().flat_map(|node| match &node.body {
            Body::File(file) => file.held_blocks().collect::<Vec<_>>(),
            Body::Directory(directory) => directory.blocks().map(|block| block..block + 1).collect(),
        }))
    }
}

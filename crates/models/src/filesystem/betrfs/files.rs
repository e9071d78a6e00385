//! Files as keys of the two trees, their clones, and the log.

use std::{ops::Range, rc::Rc};

use rangemap::{RangeMap, RangeSet};
use rustc_hash::FxHashMap;
use stacksim_core::{
    Abort, Cause, Chain, Context, Control, CpuCost, Findings, Flags, ObjectId, Objects, Op, Request, Share, Time,
    config::Site,
};

use super::{
    BetrFs,
    images::{BLOCK_BYTES, Image, Images},
    tree::{Key, Message, Tree},
};
use crate::{
    filesystem::directory_locks::DirectoryLocks,
    shared::{Planner, Script, Unit, length, overlap, path_key},
};

/// Neighbouring blocks of a file are followed as one key.
const CHUNK: Unit = Unit::new(64 << 10);
/// A message's header and lifted key. An estimate.
const HEADER_BYTES: u64 = 48;
/// Linux's `struct stat`.
const ATTRIBUTE_BYTES: u64 = 144;
/// A change that does not fit in the log is made durable by a checkpoint. An estimate.
const MAX_LOG_BLOCKS: u64 = 16_384;

struct File {
    /// Of its data. A rename leaves it as it is.
    name: Rc<str>,
    attributes: Key,
    /// The bytes that lie under its own keys.
    own: RangeSet<u64>,
    /// The bytes that lie in the nodes of its source, or from before the run.
    shared: RangeMap<u64, Image>,
}

impl File {
    fn keys(&self, chunks: Range<u64>) -> Range<Key> {
        (self.name.clone(), chunks.start)..(self.name.clone(), chunks.end)
    }

    fn own_bytes(&self, bytes: &Range<u64>) -> u64 {
        self.own.overlapping(bytes).map(|own| length(&overlap(own, bytes))).sum()
    }
}

/// A directory's entries stand together.
fn attribute_key(objects: &Objects, id: ObjectId) -> Key {
    let (parent, name) = objects.get(id).map_or((ObjectId::ROOT, ""), |object| (object.parent, &object.name));
    (format!("{}\0{name}", path_key(objects, parent)).into(), id.into())
}

pub(super) struct Files {
    images: Images,
    data: Tree,
    attributes: Tree,
    files: FxHashMap<ObjectId, File>,
    /// What has been written since the last checkpoint.
    log: Vec<Range<u64>>,
    unlogged_bytes: u64,
    checkpoint_at: Option<Time>,
    checkpoint_interval: Time,
    node_bytes: u64,
    abundant_share: Share,
    cpu: CpuCost,
    locks: DirectoryLocks,
    node_cause: Cause,
    log_cause: Cause,
    checkpoints: u64,
}

impl Files {
    pub fn new(config: &BetrFs, site: &mut Site<'_>) -> Self {
        let mut images = Images::new(site, config.cache_size);
        Self {
            data: Tree::new(config, &mut images),
            attributes: Tree::new(config, &mut images),
            images,
            files: FxHashMap::default(),
            log: Vec::new(),
            unlogged_bytes: 0,
            checkpoint_at: None,
            checkpoint_interval: config.checkpoint_interval,
            node_bytes: config.node_size.0,
            abundant_share: config.abundant_share,
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            locks: DirectoryLocks::default(),
            node_cause: site.cause("node"),
            log_cause: site.cause("log"),
            checkpoints: 0,
        }
    }

    /// Takes a file out of the table. One from before the run gets its nodes now.
    fn take(&mut self, objects: &Objects, id: ObjectId) -> Result<File, Abort> {
        if let Some(file) = self.files.remove(&id) {
            return Ok(file);
        }
        let (bytes, mut shared) = (objects.get(id).and_then(|file| file.initial_bytes).unwrap_or(0), RangeMap::new());
        for start in (0..bytes).step_by(self.node_bytes as usize) {
            let piece = start..bytes.min(start + self.node_bytes);
            shared.insert(piece.clone(), self.images.stored(length(&piece))?);
        }
        let name = format!("{}\0{}", path_key(objects, id), u64::from(id)).into();
        Ok(File { name, attributes: attribute_key(objects, id), own: RangeSet::new(), shared })
    }

    fn set_attributes(&mut self, file: &File, exists: bool) -> Result<(), Abort> {
        let stored_bytes = if exists { HEADER_BYTES + ATTRIBUTE_BYTES } else { 0 };
        let message = Message { bytes: stored_bytes.max(HEADER_BYTES), stored_bytes };
        self.unlogged_bytes += message.bytes;
        self.attributes.put(&mut self.images, file.attributes.clone(), message)
    }

    fn put(&mut self, file: &mut File, bytes: Range<u64>) -> Result<(), Abort> {
        file.own.insert(bytes.clone());
        for chunk in CHUNK.touched(bytes.start, length(&bytes)) {
            let all = chunk * CHUNK.bytes()..(chunk + 1) * CHUNK.bytes();
            let with_headers = |bytes: u64| bytes + HEADER_BYTES * bytes.div_ceil(BLOCK_BYTES);
            let [bytes, stored_bytes] = [length(&overlap(&bytes, &all)), file.own_bytes(&all)].map(with_headers);
            self.unlogged_bytes += bytes;
            self.data.put(&mut self.images, (file.name.clone(), chunk), Message { bytes, stored_bytes })?;
        }
        Ok(())
    }

    /// A write needs no read. Once much of a shared node has been written, the rest of it is copied.
    fn write(&mut self, file: &mut File, bytes: Range<u64>) -> Result<(), Abort> {
        self.put(file, bytes.clone())?;
        for (piece, image) in
            Vec::from_iter(file.shared.overlapping(&bytes).map(|(piece, image)| (piece.clone(), image.clone())))
        {
            if file.own_bytes(&piece) >= self.abundant_share.of(length(&piece)) {
                let rest = Vec::from_iter(file.own.gaps(&piece));
                rest.first().inspect(|_| self.images.load(&image));
                rest.into_iter().try_for_each(|gap| self.put(file, gap))?;
                file.shared.remove(piece);
            }
        }
        self.set_attributes(file, true)
    }

    fn read(&mut self, file: &File, bytes: Range<u64>) {
        self.data.read(&mut self.images, &file.keys(CHUNK.touched(bytes.start, length(&bytes))));
        for (piece, image) in file.shared.overlapping(&bytes) {
            if file.own.gaps(&overlap(piece, &bytes)).next().is_some() {
                self.images.load(image);
            }
        }
    }

    /// One message removes all of a file's keys, though here it is followed key by key.
    fn empty(&mut self, file: &mut File) -> Result<(), Abort> {
        file.shared.clear();
        let own = std::mem::take(&mut file.own);
        let chunks = RangeSet::from_iter(own.iter().map(|bytes| CHUNK.touched(bytes.start, length(bytes))));
        let mut header = Some(HEADER_BYTES);
        chunks.into_iter().flatten().try_for_each(|chunk| {
            let message = Message { bytes: header.take().unwrap_or(0), stored_bytes: 0 };
            self.data.put(&mut self.images, (file.name.clone(), chunk), message)
        })
    }

    /// The source's messages go down to its leaves, which are then shared. Less than a block of them stays pinned above.
    fn share(&mut self, source: &File) -> RangeMap<u64, Image> {
        let (keys, mut shared) = (source.keys(0..u64::MAX), source.shared.clone());
        if source.shared.is_empty() || source.own_bytes(&(0..u64::MAX)) >= BLOCK_BYTES {
            self.data.push_down(&mut self.images, &keys);
            for (chunks, image) in self.data.leaves(&keys) {
                let bytes = chunks.start * CHUNK.bytes()..chunks.end * CHUNK.bytes();
                let own = source.own.overlapping(&bytes).map(|own| overlap(own, &bytes));
                own.for_each(|own| shared.insert(own, image.clone()));
            }
        }
        shared
    }

    fn apply(&mut self, objects: &Objects, request: &Request, file: &mut File) -> Result<(), Abort> {
        let bytes = request.offset..request.end();
        match request.op {
            Op::Read if request.length > 0 => self.read(file, bytes),
            Op::Write if request.length > 0 => self.write(file, bytes)?,
            Op::Stat => {
                let (name, number) = file.attributes.clone();
                self.attributes.read(&mut self.images, &((name.clone(), number)..(name, number + 1)));
            }
            Op::List => {
                let [first, end] = ["\0", "\x01"].map(|end| ((path_key(objects, request.object()) + end).into(), 0));
                self.attributes.read(&mut self.images, &(first..end));
            }
            Op::Create | Op::Mkdir | Op::Clone => {
                self.empty(file)?;
                if request.op == Op::Clone && request.source() != request.object() {
                    let source = self.take(objects, request.source())?;
                    file.shared = self.share(&source);
                    self.files.insert(request.source(), source);
                }
                self.set_attributes(file, true)?;
            }
            Op::Rename => {
                self.set_attributes(file, false)?;
                file.attributes = attribute_key(objects, request.object());
                self.set_attributes(file, true)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes the changes to the log, unless their nodes are no larger.
    fn make_durable(&mut self, ctx: &mut Context<'_>, script: &mut Script) -> Result<(), Abort> {
        let blocks = self.unlogged_bytes.div_ceil(BLOCK_BYTES);
        let logged_blocks: u64 = self.log.iter().map(length).sum();
        if self.unlogged_bytes >= self.images.dirty_bytes || logged_blocks + blocks > MAX_LOG_BLOCKS {
            return self.checkpoint(ctx, script);
        }
        let (space, chain) = (&mut self.images.space, ctx.because(self.images.read_chain, self.log_cause));
        let pieces = space.allocate(blocks)?;
        self.images.steps.extend(pieces.iter().map(|blocks| space.send(Op::Write, blocks, chain)));
        self.images.steps.extend((blocks > 0).then(|| space.flush(chain)).into_iter().flatten());
        pieces.into_iter().for_each(|piece| crate::shared::push_merged(&mut self.log, piece));
        (self.unlogged_bytes, script.follows_all) = (0, true);
        Ok(())
    }

    fn checkpoint(&mut self, ctx: &mut Context<'_>, script: &mut Script) -> Result<(), Abort> {
        script.follows_all = true;
        if self.checkpoint_at.take().is_some() {
            self.images.write_all()?;
            let flush = self.images.space.flush(self.images.write_chain);
            self.images.steps.extend(flush);
            self.log.drain(..).for_each(|blocks| self.images.space.give_back(blocks));
            self.unlogged_bytes = 0;
            self.checkpoints += u64::from(ctx.is_measuring());
        }
        Ok(())
    }

    /// Has `work` plan its I/O for `script`.
    fn planning(
        &mut self,
        ctx: &mut Context<'_>,
        chain: Option<Chain>,
        script: &mut Script,
        work: impl FnOnce(&mut Self, &mut Context<'_>, &mut Script) -> Result<(), Abort>,
    ) -> Result<(), Abort> {
        // A node holds the data of many requests, so its write belongs to none.
        let own_chain = ctx.own_chain();
        (self.images.job, self.images.read_chain) = (script.job, chain.unwrap_or(own_chain));
        self.images.write_chain = ctx.because(own_chain, self.node_cause);
        work(self, ctx, script)?;
        script.steps.append(&mut self.images.steps);
        Ok(())
    }
}

impl Planner for Files {
    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) -> Result<(), Abort> {
        let placed = self.take(ctx.objects(), file)?;
        self.files.insert(file, placed);
        Ok(())
    }

    fn request(&mut self, ctx: &mut Context<'_>, request: &Request, script: &mut Script) -> Result<(), Abort> {
        if request.op == Op::Write && request.length > self.images.space.size().0 {
            return Err(self.images.space.full());
        }
        script.steps.extend(self.locks.steps(ctx, request, self.cpu.of(request.moved_bytes())));
        self.planning(ctx, Some(request.chain), script, |files, ctx, script| {
            let mut file = files.take(ctx.objects(), request.object())?;
            files.apply(ctx.objects(), request, &mut file)?;
            files.files.insert(request.object(), file);
            if let Some(mut removed) = request.removed_object().and_then(|removed| files.files.remove(&removed)) {
                files.empty(&mut removed)?;
                files.set_attributes(&removed, false)?;
            }
            files.images.tidy()?;
            if files.unlogged_bytes > 0 {
                files.checkpoint_at.get_or_insert(ctx.now() + files.checkpoint_interval);
            }
            let is_durable = request.op == Op::Fsync || request.op == Op::Write && request.flags.contains(Flags::FUA);
            if is_durable { files.make_durable(ctx, script) } else { Ok(()) }
        })
    }

    fn control(&mut self, ctx: &mut Context<'_>, control: Control, script: &mut Script) -> Result<(), Abort> {
        match control {
            Control::Sync => self.planning(ctx, None, script, Self::make_durable)?,
            Control::Settle => self.upkeep(ctx, script)?,
            Control::DropCaches => self.images.drop_clean(),
        }
        Ok(())
    }

    fn upkeep_due(&self) -> Option<Time> {
        self.checkpoint_at
    }

    fn upkeep(&mut self, ctx: &mut Context<'_>, script: &mut Script) -> Result<(), Abort> {
        self.planning(ctx, None, script, Self::checkpoint)
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.images.space.report(findings);
        findings.add("checkpoints", self.checkpoints);
        findings.largest("tree_height", self.data.height() as f64);
    }

    fn audit(&self) -> Result<(), String> {
        self.images.space.audit(self.images.held_blocks().chain(self.log.iter().cloned()))
    }
}

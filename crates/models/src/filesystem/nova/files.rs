//! NOVA's inodes, and what each operation does to their logs.

use std::{cell::Cell, ops::Range, rc::Rc};

use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{
    Abort, Chain, Context, Control, CpuCost, Findings, ObjectId, Objects, Op, Request, Time, config::Site,
};

use super::{
    Nova, Remount,
    log::Log,
    memory::{ENTRY_BYTES, Memory, PAGE, POINTER_BYTES, Reason},
};
use crate::{
    filesystem::directory_locks::locked_by,
    filesystem::extents::Extents,
    shared::{JobId, Planner, Script, Step, length, overlap},
};

const INODE_BYTES: u64 = 128;
/// The address of a pointer and its value.
const JOURNAL_RECORD_BYTES: u64 = 16;
/// The first and last page of a range that is free.
const FREE_RANGE_BYTES: u64 = 16;

#[derive(Default)]
struct Inode {
    log: Log,
    extents: Extents,
    /// For each page of data, the entry of the log that describes it.
    writers: RangeMap<u64, usize>,
    /// Its directory, and its entry in that one's log.
    name: Option<(ObjectId, usize)>,
    /// The last change, which holds its lock.
    last_change: JobId,
    is_indexed: bool,
}

pub(super) struct Files {
    memory: Memory,
    inodes: Slab<Inode>,
    numbers: FxHashMap<ObjectId, usize>,
    /// The page of the journals, then those of the inode table.
    table_pages: Vec<u64>,
    cpu: CpuCost,
    remount: Remount,
    cpus: usize,
    rebuild_time: Time,
    has_workload_ended: bool,
    /// When mounting began and ended.
    mount: [Rc<Cell<Time>>; 2],
}

impl Files {
    pub fn new(config: &Nova, site: &mut Site<'_>) -> Self {
        let memory = Memory::new(site);
        Self {
            rebuild_time: config.rebuild_rate.time_for(memory.space.size().0),
            memory,
            inodes: Slab::new(),
            numbers: FxHashMap::default(),
            table_pages: Vec::new(),
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            remount: config.remount,
            cpus: config.cpus as usize,
            has_workload_ended: false,
            mount: Default::default(),
        }
    }

    fn address(&self, number: usize) -> u64 {
        let offset = PAGE.bytes() + number as u64 * INODE_BYTES;
        self.table_pages[PAGE.index(offset) as usize] * PAGE.bytes() + offset % PAGE.bytes()
    }

    fn add_inode(&mut self, id: ObjectId) -> Result<usize, Abort> {
        let number = self.inodes.insert(Inode { is_indexed: true, ..Inode::default() });
        while self.table_pages.len() as u64 <= 1 + PAGE.index(number as u64 * INODE_BYTES) {
            self.table_pages.push(self.memory.space.allocate_one()?);
        }
        self.numbers.insert(id, number);
        Ok(number)
    }

    /// Finds an inode, and rebuilds its index in DRAM if that is gone. One from before the run gets its pages now.
    fn open(&mut self, objects: &Objects, id: ObjectId) -> Result<usize, Abort> {
        let Some(&number) = self.numbers.get(&id) else {
            let (number, steps) = (self.add_inode(id)?, self.memory.steps.len());
            self.write(number, 0..objects.get(id).and_then(|file| file.initial_bytes).unwrap_or(0), Chain::USER)?;
            self.memory.steps.truncate(steps);
            return Ok(number);
        };
        self.memory.steps.push(Step::After(self.inodes[number].last_change));
        if !std::mem::replace(&mut self.inodes[number].is_indexed, true) {
            self.scan(number, Reason::Metadata);
        }
        Ok(number)
    }

    fn scan(&mut self, number: usize, reason: Reason) {
        self.memory.scan(self.address(number), 1, reason);
        self.inodes[number].log.scan(&mut self.memory, reason);
    }

    fn read(&mut self, number: usize, bytes: Range<u64>, chain: Chain) {
        let (extents, pages) = (&self.inodes[number].extents, PAGE.touched(bytes.start, length(&bytes)));
        for (in_file, on_device) in extents.allocated(pages.clone()).zip(extents.locate(pages)) {
            let wanted = overlap(&bytes, &(in_file.start * PAGE.bytes()..in_file.end * PAGE.bytes()));
            let offset = on_device.start * PAGE.bytes() + wanted.start % PAGE.bytes();
            self.memory.transfer(Op::Read, offset, length(&wanted), chain);
        }
    }

    /// Writes whole new pages, with the old data around `bytes`, and an entry for each piece of them.
    fn write(&mut self, number: usize, bytes: Range<u64>, chain: Chain) -> Result<(), Abort> {
        let pages = PAGE.touched(bytes.start, length(&bytes));
        if pages.is_empty() {
            return Ok(());
        }
        for around in [pages.start * PAGE.bytes()..bytes.start, bytes.end..pages.end * PAGE.bytes()] {
            self.read(number, around, self.memory.chain(Reason::Copy));
        }
        self.memory.fence();
        let pieces = self.memory.space.allocate(length(&pages))?;
        self.release(number, pages.clone());
        let (inode, mut first) = (&mut self.inodes[number], pages.start);
        inode.extents.insert_all(first, &pieces);
        for piece in pieces {
            self.memory.transfer(Op::Write, piece.start * PAGE.bytes(), length(&piece) * PAGE.bytes(), chain);
            inode.writers.insert(first..first + length(&piece), inode.log.append(&mut self.memory, length(&piece))?);
            first += length(&piece);
        }
        Ok(())
    }

    /// Frees a file's old pages, which are about to be replaced or dropped.
    fn release(&mut self, number: usize, pages: Range<u64>) {
        let inode = &mut self.inodes[number];
        inode.extents.locate(pages.clone()).for_each(|old| self.memory.space.give_back(old));
        for (written, &entry) in inode.writers.overlapping(&pages) {
            inode.log.release(entry, length(&overlap(written, &pages)));
        }
        inode.writers.remove(pages);
    }

    fn truncate(&mut self, number: usize) -> Result<(), Abort> {
        self.release(number, 0..u64::MAX);
        self.inodes[number].extents.truncate(0);
        self.inodes[number].log.append(&mut self.memory, 0).map(drop)
    }

    /// Logs an object's name in its directory, and returns that directory.
    fn link(&mut self, objects: &Objects, id: ObjectId) -> Result<usize, Abort> {
        let parent = objects.get(id).map_or(ObjectId::ROOT, |object| object.parent);
        let directory = self.open(objects, parent)?;
        let entry = self.inodes[directory].log.append(&mut self.memory, 1)?;
        self.inodes[self.numbers[&id]].name = Some((parent, entry));
        Ok(directory)
    }

    /// Logs the removal of an inode's name, and returns its directory if that is still there.
    fn unlink(&mut self, objects: &Objects, number: usize, id: ObjectId) -> Result<Option<usize>, Abort> {
        let name = self.inodes[number].name.take().filter(|name| self.numbers.contains_key(&name.0));
        let from_before = objects.get(id).filter(|object| object.initial_bytes.is_some()).map(|object| object.parent);
        let Some(parent) = name.map(|name| name.0).or(from_before) else { return Ok(None) };
        let directory = self.open(objects, parent)?;
        let log = &mut self.inodes[directory].log;
        name.inspect(|&(_, entry)| log.release(entry, 1));
        log.append(&mut self.memory, 0).map(|_| Some(directory))
    }

    /// Moves the tails of the logs that have changed: one with a single store, and several through the journal.
    fn commit(&mut self, changed: &[usize], job: JobId) {
        let journal = self.table_pages[0] * PAGE.bytes();
        if changed.len() > 1 {
            self.memory.store(journal + ENTRY_BYTES, changed.len() as u64 * JOURNAL_RECORD_BYTES, Reason::Journal);
            self.memory.fence();
            self.memory.store(journal, POINTER_BYTES, Reason::Journal);
        }
        self.memory.fence();
        for &number in changed {
            self.memory.store(self.address(number), POINTER_BYTES, Reason::Metadata);
            self.inodes[number].last_change = job;
        }
        if changed.len() > 1 {
            self.memory.fence();
            self.memory.store(journal, POINTER_BYTES, Reason::Journal);
        }
    }

    /// Returns the inodes that it has changed.
    fn apply(&mut self, objects: &Objects, request: &Request) -> Result<Vec<usize>, Abort> {
        let (id, bytes) = (request.object(), request.offset..request.end());
        let is_new = matches!(request.op, Op::Create | Op::Mkdir | Op::Clone) && !self.numbers.contains_key(&id);
        let number = if is_new { self.add_inode(id)? } else { self.open(objects, id)? };
        let mut changed = vec![number];
        if is_new {
            self.memory.store(self.address(number), INODE_BYTES, Reason::Metadata);
            changed.push(self.link(objects, id)?);
        } else if matches!(request.op, Op::Create | Op::Clone) {
            self.truncate(number)?;
        }
        match request.op {
            Op::Create | Op::Mkdir => {}
            Op::Write => self.write(number, bytes, request.chain)?,
            Op::Clone => {
                let (source, chain) = (self.open(objects, request.source())?, self.memory.chain(Reason::Copy));
                let all = 0..self.inodes[source].extents.end() * PAGE.bytes();
                self.read(source, all.clone(), chain);
                self.write(number, all, chain)?;
            }
            Op::Delete => changed.extend(self.unlink(objects, number, id)?),
            Op::Rename => {
                changed.extend(self.unlink(objects, number, id)?);
                changed.push(self.link(objects, id)?);
                if let Some(replaced) = request.removed_object() {
                    let number = self.open(objects, replaced)?;
                    self.unlink(objects, number, replaced)?;
                    changed.push(number);
                }
            }
            _ => {
                self.read(number, if request.op == Op::Read { bytes } else { 0..0 }, request.chain);
                changed.clear();
            }
        }
        changed.dedup();
        Ok(changed)
    }

    fn mount_again(&mut self, steps: &mut Vec<Step>) {
        let mut threads = Vec::from_iter((0..self.cpus).map(|_| Vec::new()));
        if self.remount == Remount::Crash {
            for number in Vec::from_iter(self.inodes.iter().map(|inode| inode.0)) {
                self.scan(number, Reason::Mount);
                threads[number % self.cpus].append(&mut self.memory.steps);
            }
        } else {
            // The unmount saves the free lists, where no file lies.
            let place = self.memory.space.free.iter().max_by_key(|free| length(free)).cloned().unwrap_or_default();
            let bytes = (self.memory.space.free.len() as u64 * FREE_RANGE_BYTES).min(length(&place) * PAGE.bytes());
            self.memory.store(place.start * PAGE.bytes(), bytes, Reason::Mount);
            steps.append(&mut self.memory.steps);
            self.memory.scan(place.start * PAGE.bytes(), bytes.div_ceil(ENTRY_BYTES), Reason::Mount);
            threads[0].append(&mut self.memory.steps);
        }
        let rebuild = Step::Wait(if self.remount == Remount::Crash { self.rebuild_time } else { Time::ZERO });
        let [began, ended] = self.mount.clone().map(Step::Mark);
        steps.extend([began, Step::Together(threads), rebuild, ended]);
    }
}

impl Planner for Files {
    fn occupy(&mut self, ctx: &mut Context<'_>, file: ObjectId, _: u16) -> Result<(), Abort> {
        if !self.numbers.contains_key(&file) {
            self.memory.begin(ctx, Chain::USER);
            self.open(ctx.objects(), file)?;
        }
        Ok(())
    }

    fn request(&mut self, ctx: &mut Context<'_>, request: &Request, script: &mut Script) -> Result<(), Abort> {
        self.memory.begin(ctx, request.chain);
        let directory = locked_by(ctx.objects(), request).and_then(|directory| self.numbers.get(&directory));
        self.memory.steps.extend(directory.map(|&number| Step::After(self.inodes[number].last_change)));
        self.memory.steps.push(Step::Compute(request.origin, self.cpu.of(request.moved_bytes())));
        let changed = self.apply(ctx.objects(), request)?;
        self.commit(&changed, script.job);
        if let Some(number) = request.removed_object().and_then(|removed| self.numbers.remove(&removed)) {
            self.release(number, 0..u64::MAX);
            self.inodes.remove(number).log.pages().for_each(|page| self.memory.space.give_back(page));
        }
        script.steps = std::mem::take(&mut self.memory.steps);
        Ok(())
    }

    fn control(&mut self, ctx: &mut Context<'_>, control: Control, script: &mut Script) -> Result<(), Abort> {
        if control == Control::DropCaches {
            self.inodes.iter_mut().for_each(|(_, inode)| inode.is_indexed = false);
        } else if control == Control::Settle && self.has_workload_ended && self.remount != Remount::None {
            self.memory.begin(ctx, Chain::USER);
            self.mount_again(&mut script.steps);
        }
        Ok(())
    }

    fn end_workload(&mut self) {
        self.has_workload_ended = true;
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.memory.space.report(findings);
        findings.add_held("log_pages", self.inodes.iter().map(|(_, inode)| inode.log.pages().count() as u64).sum());
        findings.add("fast_cleaned_pages", self.memory.fast_cleaned_pages);
        findings.add("thoroughly_cleaned_pages", self.memory.thoroughly_cleaned_pages);
        let mount_time = self.mount[1].get() - self.mount[0].get();
        findings.largest("mount_s", (self.remount != Remount::None).then(|| mount_time.s()));
    }

    fn audit(&self) -> Result<(), String> {
        let held = self.inodes.iter().flat_map(|(_, inode)| inode.extents.locate(0..u64::MAX).chain(inode.log.pages()));
        self.memory.space.audit(held.chain(self.table_pages.iter().map(|&page| page..page + 1)))
    }
}

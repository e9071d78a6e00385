//! The dies and channels: which operation each die does next, and how long that takes.

mod batch;
mod programs;
mod suspending;

use std::collections::VecDeque;

use batch::Batch;
use stacksim_core::{Cause, Chain, Context, Link, Op, Time, config::Site, random::Stream};

use super::{
    Ssd, Suspend,
    buffer::WriteBuffer,
    ftl::Ftl,
    geometry::{Geometry, Location},
    mapping_cache::MappingCache,
    plane::Content,
    slc::{Cached, SlcCache},
    wear::HostPages,
};

/// Reads go before programs and erases, but only this many in a row. An estimate.
const MAX_READS_IN_A_ROW: u32 = 16;

const CODE_WORD_BYTES: u64 = 4096;

/// What a die's operation does for the controller.
#[derive(Debug, Clone, Copy)]
pub(super) enum Task {
    /// Reads `bytes` of a page for this entry of the controller's reads.
    HostRead { read: usize, bytes: u64 },
    /// Reads the old data of this entry of the buffer.
    FillRead(usize),
    /// Programs this entry of the buffer.
    Program(usize),
    /// Reads the map, to find a page that is then read as in `HostRead`.
    MapRead { read: usize, bytes: u64, page: u64, chain: Chain },
    /// Reads a page of the SLC cache.
    FoldRead(Cached),
    /// Reads pages that are to be moved, or a page of the map that is to be changed.
    Upkeep { pages: u64 },
}

const ONE_PAGE_OF_UPKEEP: Task = Task::Upkeep { pages: 1 };

#[derive(Clone, Copy)]
struct Read {
    task: Task,
    sense_time: Time,
    /// The block and the place in it of a flash page that holds several pages.
    flash_page: Option<(u32, u64)>,
}

#[derive(Default)]
struct PlaneQueue {
    reads: VecDeque<Read>,
    /// The next page of its victim, once that has been read and waits to be programmed.
    to_move: Option<Content>,
    /// The block and the flash page that were last sensed for a move.
    sensed: Option<(u32, u64)>,
}

#[derive(Default)]
struct Die {
    is_busy: bool,
    tasks: Vec<Task>,
    /// When its last read will have crossed the channel.
    ready_at: Time,
    reads_in_a_row: u32,
    /// The plane that takes the next host page.
    next_plane: usize,
    /// When its operation ends. A timer for another time is that of an operation that was suspended.
    busy_until: Time,
    suspends_left: u32,
    /// When the pulses of its program or erase began, or went on.
    pulses_from: Time,
    batch: Batch,
    /// What is left of the suspended operation, and its tasks.
    suspended: Option<(Time, Vec<Task>)>,
    /// Blocks that have been freed, and whose erases have yet to take their time.
    owed_erases: u64,
}

pub(super) struct Dies {
    pub ftl: Ftl,
    /// Entries of the buffer that are ready to program. Whichever die is free takes them.
    pub to_program: VecDeque<usize>,
    /// Pages of the SLC cache that have been read.
    pub to_fold: VecDeque<Cached>,
    /// The chains of dirty pages that have left the mapping cache.
    map_programs: VecDeque<Chain>,
    pub slc: SlcCache,
    pub mapping_cache: Option<MappingCache>,
    pub slc_pages: u64,
    pub suspends: u64,
    pub erases: u64,
    pub host_pages: HostPages,
    geometry: Geometry,
    dies: Vec<Die>,
    planes: Vec<PlaneQueue>,
    channels: Vec<Link>,
    /// Idle dies that have been given reads.
    woken: Vec<usize>,
    idle_dies: usize,
    next_die: usize,
    /// The pages in the dies' batches.
    gathered_pages: u64,
    /// Whether something waits for those, so that they must be programmed however few they are.
    is_draining: bool,
    read_time: Time,
    read_spread: f64,
    program_time: Time,
    erase_time: Time,
    erased_share: f64,
    /// The part of a real block that the last few small ones add up to.
    erase_credit: f64,
    slc_program_time: Time,
    suspend: Suspend,
    suspend_time: Time,
    pulse_time: Time,
    pulses: Stream,
    max_suspends: u32,
    fold_cause: Cause,
    map_cause: Cause,
    gc_cause: Cause,
    wear_cause: Cause,
    partial_page_cause: Cause,
    /// Moves belong to the phase of the host's writes that force them.
    is_warm_up: bool,
}

impl Dies {
    pub fn new(config: &Ssd, geometry: Geometry, ftl: Ftl, site: &mut Site<'_>) -> Self {
        Self {
            ftl,
            to_program: VecDeque::new(),
            to_fold: VecDeque::new(),
            map_programs: VecDeque::new(),
            slc: SlcCache::new(config.slc_cache.0 / geometry.page_bytes),
            mapping_cache: config
                .mapping_cache
                .filter(|_| config.zone_size.is_none())
                .map(|size| MappingCache::new(size.0, geometry.page_bytes)),
            slc_pages: 0,
            suspends: 0,
            erases: 0,
            host_pages: HostPages::default(),
            geometry,
            dies: (0..geometry.dies).map(|_| Die::default()).collect(),
            planes: (0..geometry.planes).map(|_| PlaneQueue::default()).collect(),
            channels: vec![Link::new(config.channel_rate); geometry.channels as usize],
            woken: Vec::new(),
            idle_dies: geometry.dies as usize,
            next_die: 0,
            gathered_pages: 0,
            is_draining: false,
            read_time: config.read_time,
            read_spread: if config.cell_bits > 1 { config.read_spread.get() } else { 0.0 },
            program_time: config.program_time,
            erase_time: config.erase_time,
            erased_share: config.erased_share,
            erase_credit: 0.0,
            slc_program_time: config.slc_program_time,
            suspend: config.suspend,
            suspend_time: config.suspend_time,
            pulse_time: config.pulse_time,
            pulses: site.random_stream(),
            max_suspends: config.max_suspends,
            fold_cause: site.cause("slc-folding"),
            map_cause: site.cause("mapping"),
            gc_cause: site.cause("gc"),
            wear_cause: site.cause("wear-leveling"),
            partial_page_cause: site.cause("partial-page"),
            is_warm_up: false,
        }
    }

    pub fn are_idle(&self) -> bool {
        self.idle_dies == self.dies.len()
    }

    #[inline]
    pub fn has_pages_to_place(&self) -> bool {
        !self.to_program.is_empty() || !self.to_fold.is_empty()
    }

    /// Queues a read of a logical page, unless it holds no data.
    #[inline]
    pub fn read(&mut self, ctx: &mut Context<'_>, page: u64, mut chain: Chain, task: Task) -> bool {
        let pages_per_sense = self.geometry.pages_per_sense;
        let in_main_flash =
            |at: Location| (at.plane, (pages_per_sense > 1).then(|| (at.block, u64::from(at.page) / pages_per_sense)));
        let place =
            self.slc.plane_of(page).map(|plane| (plane, None)).or_else(|| self.ftl.locate(page).map(in_main_flash));
        let Some((plane, flash_page)) = place else { return false };
        if let Task::FillRead(_) = task {
            chain = ctx.because(chain, self.partial_page_cause);
        }
        self.queue_read(ctx, plane, chain, Read { task, sense_time: self.sense_time(page), flash_page });
        true
    }

    /// A cell's pages take unequal times. Pages that were written in a row lie side by side, on pages of one kind.
    #[inline]
    fn sense_time(&self, page: u64) -> Time {
        if self.read_spread == 0.0 {
            return self.read_time;
        }
        let Geometry { pages_per_sense, planes_per_die, cell_bits, .. } = self.geometry;
        let kind = page / (pages_per_sense * planes_per_die) % cell_bits;
        let from_mean = 2.0 * kind as f64 / (cell_bits - 1) as f64 - 1.0;
        Time::from_s_f64(self.read_time.s() * (1.0 + self.read_spread * from_mean))
    }

    #[inline]
    fn queue_read(&mut self, ctx: &mut Context<'_>, plane: usize, chain: Chain, read: Read) {
        ctx.record_media(Op::Read, &[(chain, self.geometry.page_bytes)]);
        self.planes[plane].reads.push_back(read);
        let index = plane / self.geometry.planes_per_die as usize;
        if matches!(read.task, Task::HostRead { .. } | Task::MapRead { .. }) {
            self.suspend(ctx, index);
        }
        if !self.dies[index].is_busy && self.woken.last() != Some(&index) {
            self.woken.push(index);
        }
    }

    /// Uses a page's entry in the map. If that is not in memory, queues `task` to read it, and returns false.
    #[inline]
    pub fn look_up(&mut self, ctx: &mut Context<'_>, page: u64, chain: Chain, changes_it: bool, task: Task) -> bool {
        let Some(miss) = self.mapping_cache.as_mut().and_then(|cache| cache.look_up(page, changes_it)) else {
            return true;
        };
        let chain = ctx.because(chain, self.map_cause);
        self.map_programs.extend(miss.evicts_dirty_page.then_some(chain));
        self.queue_read(
            ctx,
            (miss.map_page % self.geometry.planes) as usize,
            chain,
            Read { task, sense_time: self.read_time, flash_page: None },
        );
        false
    }

    /// Reads enough pages of the SLC cache to keep every plane programming.
    pub fn fold(&mut self, ctx: &mut Context<'_>) {
        while self.slc.folding_pages < self.geometry.least_buffer_pages()
            && let Some((cached, plane)) = self.slc.begin_folding()
        {
            let chain = ctx.because(cached.content.chain(), self.fold_cause);
            self.queue_read(
                ctx,
                plane,
                chain,
                Read { task: Task::FoldRead(cached), sense_time: self.read_time, flash_page: None },
            );
        }
    }

    /// Has the dies erase, in turn, as many blocks as `bytes` fill.
    pub fn erase_zones(&mut self, bytes: u64) {
        let own_blocks = bytes.div_ceil(self.geometry.page_bytes * self.geometry.pages_per_block);
        self.erase_credit += own_blocks as f64 * self.erased_share;
        let (blocks, dies) = (self.erase_credit as u64, self.geometry.dies);
        self.erase_credit -= blocks as f64;
        for turn in 0..blocks.min(dies) {
            self.next_die = (self.next_die + 1) % self.dies.len();
            self.dies[self.next_die].owed_erases += (blocks - turn).div_ceil(dies);
            self.woken.push(self.next_die);
        }
    }

    /// Ends a die's operation. Adds each of its tasks to `done`, with the time that its data is off the channel.
    #[inline]
    pub fn finish(&mut self, index: usize, now: Time, done: &mut Vec<(Task, Time)>) {
        let (die, channel) = (&mut self.dies[index], &mut self.channels[index % self.geometry.channels as usize]);
        if !die.is_busy || die.busy_until != now {
            return;
        }
        for task in die.tasks.drain(..) {
            die.ready_at = match task {
                Task::Program(_) => now,
                Task::Upkeep { pages } => channel.carry(now, pages * self.geometry.page_bytes),
                // Today's controllers fetch only the code words that they need.
                Task::HostRead { bytes, .. } if self.geometry.cell_bits > 1 => {
                    channel.carry(now, bytes.next_multiple_of(CODE_WORD_BYTES).min(self.geometry.page_bytes))
                }
                _ => channel.carry(now, self.geometry.page_bytes),
            };
            done.push((task, die.ready_at));
        }
        die.is_busy = false;
        self.idle_dies += 1;
        self.woken.push(index);
    }

    /// Gives work to every idle die that has some. A die's timer has its index as the tag.
    #[inline]
    pub fn dispatch(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer, is_draining: bool) {
        self.is_draining = is_draining;
        if is_draining && self.gathered_pages > 0 {
            let waiting = self.dies.iter().enumerate().filter(|(_, die)| die.batch.pages > 0 && !die.is_busy);
            self.woken.extend(waiting.map(|(index, _)| index));
        }
        self.start_woken(ctx, buffer);
        for _ in 0..self.dies.len() {
            if self.idle_dies == 0 || !self.has_pages_to_place() && self.map_programs.is_empty() {
                break;
            }
            self.start(ctx, buffer, self.next_die);
            let die = &self.dies[self.next_die];
            if die.batch.pages > 0 && !die.is_busy && !self.has_pages_to_place() {
                // It keeps its turn until its batch is full.
                break;
            }
            self.next_die = (self.next_die + 1) % self.dies.len();
        }
        self.start_woken(ctx, buffer);
    }

    /// Starting one may wake another, for the map.
    #[inline]
    fn start_woken(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer) {
        let mut next = 0;
        while let Some(&die) = self.woken.get(next) {
            self.start(ctx, buffer, die);
            next += 1;
        }
        self.woken.clear();
    }

    fn start(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer, index: usize) {
        if self.dies[index].is_busy {
            return;
        }
        let start = self.dies[index].ready_at.max(ctx.now());
        let prefers_reads = self.dies[index].reads_in_a_row < MAX_READS_IN_A_ROW;
        let read_end = if prefers_reads { self.start_reads(index, start) } else { None };
        if read_end.is_none() && (self.resume(ctx, index, start) || prefers_reads && !self.may_have_writes(index)) {
            return;
        }
        let end = read_end
            .or_else(|| self.start_writes(ctx, buffer, index, start))
            .or_else(|| if prefers_reads { None } else { self.start_reads(index, start) });
        if let Some(end) = end {
            // The time to suspend was counted with the suspended operation.
            let counted_from = if self.dies[index].suspended.is_some() { start } else { ctx.now() };
            self.occupy(ctx, index, end, end - counted_from);
        }
    }

    /// Whether a die can have anything to program, move or erase.
    #[inline]
    fn may_have_writes(&self, index: usize) -> bool {
        let is_collecting = |plane: usize| {
            let blocks = &self.ftl.planes[plane];
            blocks.has_collected || blocks.needs_collection()
        };
        self.has_pages_to_place()
            || !self.map_programs.is_empty()
            || self.dies[index].owed_erases + self.dies[index].batch.pages > 0
            || self.planes_of(index).any(is_collecting)
    }

    #[inline]
    fn occupy(&mut self, ctx: &mut Context<'_>, index: usize, end: Time, uncounted: Time) {
        (self.dies[index].is_busy, self.dies[index].busy_until) = (true, end);
        self.idle_dies -= 1;
        ctx.record_busy(uncounted);
        ctx.set_timer(end, super::Timer::Die(index).tag());
    }

    #[inline]
    fn planes_of(&self, die: usize) -> std::ops::Range<usize> {
        let count = self.geometry.planes_per_die as usize;
        die * count..(die + 1) * count
    }

    #[inline]
    fn start_reads(&mut self, index: usize, start: Time) -> Option<Time> {
        let planes = self.planes_of(index);
        let (die, mut slowest) = (&mut self.dies[index], Time::ZERO);
        for plane in &mut self.planes[planes] {
            let Some(first) = plane.reads.pop_front() else { continue };
            die.tasks.push(first.task);
            slowest = slowest.max(first.sense_time);
            // One sensing serves all that wait for the same flash page.
            while let Some(next) =
                plane.reads.pop_front_if(|next| next.flash_page.is_some() && next.flash_page == first.flash_page)
            {
                die.tasks.push(next.task);
            }
        }
        die.reads_in_a_row = if die.tasks.is_empty() { 0 } else { die.reads_in_a_row.saturating_add(1) };
        if die.suspended.is_none() {
            die.suspends_left = 0;
        }
        (!die.tasks.is_empty()).then(|| start + slowest)
    }

    /// Erases, moves and programs, in that order.
    #[inline]
    fn start_writes(
        &mut self,
        ctx: &mut Context<'_>,
        buffer: &mut WriteBuffer,
        index: usize,
        start: Time,
    ) -> Option<Time> {
        (self.dies[index].reads_in_a_row, self.dies[index].suspends_left) = (0, 0);
        if self.geometry.pages_per_program() > 1 {
            return self.start_batch(ctx, buffer, index, start);
        }
        self.free_victims(index);
        if self.dies[index].owed_erases > 0 {
            return Some(self.start_erases(index, start));
        }
        let (pages, _) = self.pick_moves(ctx, index);
        if pages > 0 {
            self.dies[index].tasks.push(Task::Upkeep { pages });
            return Some(start + self.read_time);
        }
        let (pages, uses_slc) = self.fill_planes(ctx, buffer, index, self.geometry.planes_per_die);
        (pages > 0).then(|| self.start_program(index, start, pages, uses_slc))
    }

    fn start_erases(&mut self, index: usize, start: Time) -> Time {
        let die = &mut self.dies[index];
        let blocks = die.owed_erases.min(self.geometry.planes_per_die);
        (die.owed_erases, die.pulses_from) = (die.owed_erases - blocks, start);
        die.suspends_left = if self.suspend == Suspend::None { 0 } else { self.max_suspends };
        self.erases += blocks * u64::from(!self.is_warm_up);
        start + self.erase_time
    }

    /// Frees the victims that have been emptied, up to one real block in each plane.
    #[inline]
    fn free_victims(&mut self, index: usize) {
        for plane in self.planes_of(index) {
            self.ftl.begin_collection(plane);
            while self.ftl.planes[plane].has_empty_victim() {
                self.ftl.planes[plane].erase_victim();
                (self.planes[plane].to_move, self.planes[plane].sensed) = (None, None);
                self.erase_credit += self.erased_share;
                if self.erase_credit >= 1.0 {
                    self.erase_credit -= 1.0;
                    self.dies[index].owed_erases += 1;
                    break;
                }
                self.ftl.begin_collection(plane);
            }
        }
    }

    /// Finds the next page to move in each plane that collects. Returns their number, and the flash pages to sense.
    #[inline]
    fn pick_moves(&mut self, ctx: &mut Context<'_>, index: usize) -> (u64, u64) {
        let (mut pages, mut senses) = (0, 0);
        for plane in self.planes_of(index) {
            if self.planes[plane].to_move.is_none()
                && self.ftl.planes[plane].needs_collection()
                && let Some(content) = self.ftl.next_to_move(plane)
            {
                self.record_move(ctx, Op::Read, plane, content.chain());
                let victim = self.ftl.planes[plane].victim;
                let sensed = victim.map(|at| (at.block, u64::from(at.next_page) / self.geometry.pages_per_sense));
                senses += u64::from(std::mem::replace(&mut self.planes[plane].sensed, sensed) != sensed);
                self.planes[plane].to_move = Some(content);
                pages += 1;
            }
        }
        (pages, senses)
    }
}

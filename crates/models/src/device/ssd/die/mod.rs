//! The dies and channels: which operation each die does next, and how long that takes.

mod programs;

use std::collections::VecDeque;

use stacksim_core::{Cause, Chain, Context, Link, Op, Time, config::Site};

use super::{
    Ssd, Suspend,
    buffer::WriteBuffer,
    ftl::Ftl,
    geometry::Geometry,
    mapping_cache::MappingCache,
    plane::Content,
    slc::{Cached, SlcCache},
    streams::Streams,
    wear::HostPages,
};

/// Reads go before programs and erases, but only this many in a row. An estimate.
const MAX_READS_IN_A_ROW: u32 = 16;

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
    /// Reads a page that is to be moved, or a page of the map that is to be changed.
    Upkeep,
}

#[derive(Default)]
struct PlaneQueue {
    reads: VecDeque<Task>,
    /// The next page of its victim, once that has been read and waits to be programmed.
    to_move: Option<Content>,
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
    /// What is left of the suspended operation, and its tasks.
    suspended: Option<(Time, Vec<Task>)>,
    /// The blocks of zones that have been reset.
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
    streams: Streams,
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
    read_time: Time,
    program_time: Time,
    erase_time: Time,
    erased_share: f64,
    /// The part of a real block that the last few small ones add up to.
    erase_credit: f64,
    slc_program_time: Time,
    suspend: Suspend,
    suspend_time: Time,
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
            streams: Streams::new(config.streams),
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
            read_time: config.read_time,
            program_time: config.program_time,
            erase_time: config.erase_time,
            erased_share: config.erased_share,
            erase_credit: 0.0,
            slc_program_time: config.slc_program_time,
            suspend: config.suspend,
            suspend_time: config.suspend_time,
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
        let Some(plane) = self.slc.plane_of(page).or_else(|| Some(self.ftl.locate(page)?.plane)) else { return false };
        if let Task::FillRead(_) = task {
            chain = ctx.because(chain, self.partial_page_cause);
        }
        self.queue_read(ctx, plane, chain, task);
        true
    }

    #[inline]
    fn queue_read(&mut self, ctx: &mut Context<'_>, plane: usize, chain: Chain, task: Task) {
        ctx.record_media(Op::Read, &[(chain, self.geometry.page_bytes)]);
        self.planes[plane].reads.push_back(task);
        let index = plane / self.geometry.planes_per_die as usize;
        if matches!(task, Task::HostRead { .. } | Task::MapRead { .. }) {
            self.suspend(ctx, index);
        }
        if !self.dies[index].is_busy && self.woken.last() != Some(&index) {
            self.woken.push(index);
        }
    }

    /// Interrupts a die's program or erase, if that is allowed and saves time.
    #[inline]
    fn suspend(&mut self, ctx: &mut Context<'_>, index: usize) {
        let (die, stopped_at) = (&mut self.dies[index], ctx.now() + self.suspend_time);
        if die.suspends_left > 0 && die.is_busy && die.suspended.is_none() && stopped_at < die.busy_until {
            die.suspended = Some((die.busy_until - stopped_at, std::mem::take(&mut die.tasks)));
            (die.suspends_left, die.ready_at, die.is_busy) = (die.suspends_left - 1, stopped_at, false);
            self.idle_dies += 1;
            self.suspends += u64::from(ctx.is_measuring());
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
        self.queue_read(ctx, (miss.map_page % self.geometry.planes) as usize, chain, task);
        false
    }

    /// Reads enough pages of the SLC cache to keep every plane programming.
    pub fn fold(&mut self, ctx: &mut Context<'_>) {
        while self.slc.folding_pages < 2 * self.geometry.planes
            && let Some((cached, plane)) = self.slc.begin_folding()
        {
            let chain = ctx.because(cached.content.chain(), self.fold_cause);
            self.queue_read(ctx, plane, chain, Task::FoldRead(cached));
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
    pub fn dispatch(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer) {
        self.start_woken(ctx, buffer);
        for _ in 0..self.dies.len() {
            if self.idle_dies == 0 || !self.has_pages_to_place() && self.map_programs.is_empty() {
                break;
            }
            self.start(ctx, buffer, self.next_die);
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
        if read_end.is_none()
            && let Some((rest, tasks)) = self.dies[index].suspended.take()
        {
            (self.dies[index].tasks, self.dies[index].reads_in_a_row) = (tasks, 0);
            return self.occupy(ctx, index, start + rest, Time::ZERO);
        }
        if read_end.is_none() && prefers_reads && !self.may_have_writes(index) {
            return;
        }
        let end = read_end
            .or_else(|| self.start_erases(index, start))
            .or_else(|| self.start_move_reads(ctx, index, start))
            .or_else(|| self.start_programs(ctx, buffer, index, start))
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
            || self.dies[index].owed_erases > 0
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
        let die = &mut self.dies[index];
        die.tasks.extend(self.planes[planes].iter_mut().filter_map(|plane| plane.reads.pop_front()));
        die.reads_in_a_row = if die.tasks.is_empty() { 0 } else { die.reads_in_a_row.saturating_add(1) };
        if die.suspended.is_none() {
            die.suspends_left = 0;
        }
        (!die.tasks.is_empty()).then(|| start + self.read_time)
    }

    #[inline]
    fn start_erases(&mut self, index: usize, start: Time) -> Option<Time> {
        let owed = self.dies[index].owed_erases.min(self.geometry.planes_per_die);
        self.dies[index].owed_erases -= owed;
        self.erases += owed * u64::from(!self.is_warm_up);
        let mut end = (owed > 0).then(|| start + self.erase_time);
        for plane in self.planes_of(index) {
            self.ftl.begin_collection(plane);
            while self.ftl.planes[plane].has_empty_victim() {
                self.ftl.planes[plane].erase_victim();
                self.planes[plane].to_move = None;
                self.erase_credit += self.erased_share;
                if self.erase_credit >= 1.0 {
                    self.erase_credit -= 1.0;
                    self.erases += u64::from(!self.is_warm_up);
                    end = Some(start + self.erase_time);
                    break;
                }
                self.ftl.begin_collection(plane);
            }
        }
        self.dies[index].suspends_left =
            if end.is_some() && self.suspend != Suspend::None { self.max_suspends } else { 0 };
        end
    }

    #[inline]
    fn start_move_reads(&mut self, ctx: &mut Context<'_>, index: usize, start: Time) -> Option<Time> {
        for plane in self.planes_of(index) {
            if self.planes[plane].to_move.is_none()
                && self.ftl.planes[plane].needs_collection()
                && let Some(content) = self.ftl.next_to_move(plane)
            {
                self.record_move(ctx, Op::Read, plane, content.chain());
                self.planes[plane].to_move = Some(content);
                self.dies[index].tasks.push(Task::Upkeep);
            }
        }
        (!self.dies[index].tasks.is_empty()).then(|| start + self.read_time)
    }
}

//! The dies and channels: which operation each die does next, and how long that takes.

use std::collections::VecDeque;

use stacksim_core::{Cause, Chain, Context, Op, Time, config::Site};

use super::{Ssd, buffer::WriteBuffer, ftl::Ftl, geometry::Geometry, plane::Content, wear::HostPages};
use crate::shared::Link;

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
    /// Reads a page that is to be moved.
    MoveRead,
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
}

pub(super) struct Dies {
    pub ftl: Ftl,
    /// Entries of the buffer that are ready to program. Whichever die is free takes them.
    pub to_program: VecDeque<usize>,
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
            gc_cause: site.cause("gc"),
            wear_cause: site.cause("wear-leveling"),
            partial_page_cause: site.cause("partial-page"),
            is_warm_up: false,
        }
    }

    pub fn are_idle(&self) -> bool {
        self.idle_dies == self.dies.len()
    }

    /// Queues a read of a logical page, unless it holds no data.
    #[inline]
    pub fn read(&mut self, ctx: &mut Context<'_>, page: u64, mut chain: Chain, task: Task) -> bool {
        let Some(location) = self.ftl.locate(page) else { return false };
        if let Task::FillRead(_) = task {
            chain = ctx.because(chain, self.partial_page_cause);
        }
        ctx.record_media(Op::Read, &[(chain, self.geometry.page_bytes)]);
        self.planes[location.plane].reads.push_back(task);
        let die = location.plane / self.geometry.planes_per_die as usize;
        if !self.dies[die].is_busy && self.woken.last() != Some(&die) {
            self.woken.push(die);
        }
        true
    }

    /// Ends a die's operation. Adds each of its tasks to `done`, with the time that its data is off the channel.
    #[inline]
    pub fn finish(&mut self, index: usize, now: Time, done: &mut Vec<(Task, Time)>) {
        let (die, channel) = (&mut self.dies[index], &mut self.channels[index % self.geometry.channels as usize]);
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
        for woken in 0..self.woken.len() {
            self.start(ctx, buffer, self.woken[woken]);
        }
        self.woken.clear();
        for _ in 0..self.dies.len() {
            if self.to_program.is_empty() || self.idle_dies == 0 {
                break;
            }
            self.start(ctx, buffer, self.next_die);
            self.next_die = (self.next_die + 1) % self.dies.len();
        }
    }

    fn start(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer, index: usize) {
        if self.dies[index].is_busy {
            return;
        }
        let start = self.dies[index].ready_at.max(ctx.now());
        let prefers_reads = self.dies[index].reads_in_a_row < MAX_READS_IN_A_ROW;
        let end = (if prefers_reads { self.start_reads(index, start) } else { None })
            .or_else(|| self.start_erases(index, start))
            .or_else(|| self.start_move_reads(ctx, index, start))
            .or_else(|| self.start_programs(ctx, buffer, index, start))
            .or_else(|| if prefers_reads { None } else { self.start_reads(index, start) });
        if let Some(end) = end {
            self.dies[index].is_busy = true;
            self.idle_dies -= 1;
            ctx.record_busy(end - ctx.now());
            ctx.set_timer(end, index as u64);
        }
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
        (!die.tasks.is_empty()).then(|| start + self.read_time)
    }

    #[inline]
    fn start_erases(&mut self, index: usize, start: Time) -> Option<Time> {
        let mut end = None;
        for plane in self.planes_of(index) {
            self.ftl.begin_collection(plane);
            if self.ftl.planes[plane].has_empty_victim() {
                self.ftl.planes[plane].erase_victim();
                self.planes[plane].to_move = None;
                self.erases += u64::from(!self.is_warm_up);
                end = Some(start + self.erase_time);
            }
        }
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
                self.dies[index].tasks.push(Task::MoveRead);
            }
        }
        (!self.dies[index].tasks.is_empty()).then(|| start + self.read_time)
    }

    fn start_programs(
        &mut self,
        ctx: &mut Context<'_>,
        buffer: &mut WriteBuffer,
        index: usize,
        start: Time,
    ) -> Option<Time> {
        let (planes, first, mut pages) = (self.planes_of(index), self.dies[index].next_plane, 0);
        for place in (first..planes.len()).chain(0..first) {
            let plane = planes.start + place;
            if let Some(content) = self.planes[plane].to_move.take() {
                if self.ftl.move_page(plane, content) {
                    self.record_move(ctx, Op::Write, plane, content.chain());
                }
                pages += 1;
            } else if !self.to_program.is_empty()
                && self.ftl.planes[plane].takes_host_pages()
                && let Some(entry) = self.to_program.pop_front()
            {
                self.program_host_page(ctx, buffer, plane, entry);
                self.dies[index].tasks.push(Task::Program(entry));
                self.dies[index].next_plane = (place + 1) % planes.len();
                pages += 1;
            }
        }
        self.dies[index].reads_in_a_row = 0;
        let channel = &mut self.channels[index % self.geometry.channels as usize];
        (pages > 0).then(|| channel.carry(start, pages * self.geometry.page_bytes) + self.program_time)
    }

    fn program_host_page(&mut self, ctx: &mut Context<'_>, buffer: &mut WriteBuffer, plane: usize, entry: usize) {
        let (page, page_bytes) = (&mut buffer.pages[entry], self.geometry.page_bytes);
        page.is_programming = true;
        if page.is_discarded {
            return;
        }
        self.is_warm_up = page.chain.is_warm_up();
        if ctx.counts(page.chain) {
            self.host_pages.all += 1;
            self.host_pages.before_collection += u64::from(self.ftl.planes[plane].has_initial_spare());
        }
        self.ftl.write(plane, page.page, page.chain);
        if page.written == u64::MAX {
            return ctx.record_media(Op::Write, &[(page.chain, page_bytes)]);
        }
        let host_bytes = u64::from(page.written.count_ones()) * page_bytes / 64;
        let rest = ctx.because(page.chain, self.partial_page_cause);
        ctx.record_media(Op::Write, &[(page.chain, host_bytes), (rest, page_bytes - host_bytes)]);
    }

    #[inline]
    fn record_move(&self, ctx: &mut Context<'_>, op: Op, plane: usize, chain: Chain) {
        let is_for_wear = self.ftl.planes[plane].victim.is_some_and(|victim| victim.is_for_wear);
        let chain =
            ctx.because(chain.in_phase(self.is_warm_up), if is_for_wear { self.wear_cause } else { self.gc_cause });
        ctx.record_media(op, &[(chain, self.geometry.page_bytes)]);
    }
}

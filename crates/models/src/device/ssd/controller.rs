//! An SSD's host side: cuts requests into pages, and completes them.

use std::{collections::VecDeque, ops::Range};

use slab::Slab;
use stacksim_core::{
    Chain, Context, Control, Findings, Flags, Layer, Link, Op, Request, RequestId, Status, Time,
    config::{ConfigError, Site},
};

use super::{
    Ssd, Timer,
    buffer::WriteBuffer,
    commands::{CommandLimit, MapSaves},
    die::{Dies, Task},
    ftl::Ftl,
    geometry::Geometry,
    wear::Endurance,
};
use crate::{
    device::zones::WritePointers,
    shared::{Unit, length, overlap},
};

/// The page reads queued for each plane, on average, before further reads wait outside.
const QUEUED_READS_PER_PLANE: u64 = 64;

const PREFETCHED_PAGES: usize = 16;

/// A request, and the pages of it that have yet to be taken in.
struct Incoming {
    id: RequestId,
    request: Request,
    pages: Range<u64>,
}

struct HostRead {
    id: RequestId,
    pages_left: u64,
    /// When the pages so far will have reached the host.
    delivered_at: Time,
}

pub(super) struct Controller {
    dies: Dies,
    buffer: WriteBuffer,
    /// Each with its entry in `reads`.
    incoming_reads: VecDeque<(Incoming, usize)>,
    /// Everything else, in order.
    incoming_writes: VecDeque<Incoming>,
    reads: Slab<HostRead>,
    free_read_places: u64,
    to_host: Link,
    from_host: Link,
    received_at: Time,
    done: Vec<(Task, Time)>,
    upcoming_pages: Vec<u64>,
    settling: Option<RequestId>,
    is_hold_timer_set: bool,
    zones: Option<WritePointers>,
    command_limit: CommandLimit,
    map_saves: MapSaves,
    /// The buffered pages whose writes wait for flash.
    awaited_pages: u64,
    /// When the host last had a command in the drive.
    last_active: Time,
    slc_idle_delay: Time,
    is_idle_timer_set: bool,
    page_bytes: u64,
    overhead: Time,
    has_buffer: bool,
    is_buffer_safe: bool,
    endurance: Endurance,
    shrunk_keys: Vec<String>,
}

impl Controller {
    pub fn new(
        config: &Ssd,
        geometry: Geometry,
        placer: super::Placer,
        site: &mut Site<'_>,
    ) -> Result<Self, ConfigError> {
        let buffer_pages = config.buffer().0 / geometry.page_bytes;
        // Without a buffer, the entries stand for pages that the controller fetches from the host as dies come free.
        let entries = if buffer_pages > 0 { buffer_pages } else { geometry.least_buffer_pages() };
        Ok(Self {
            dies: Dies::new(config, geometry, Ftl::new(config, geometry, placer, site)?, site),
            buffer: WriteBuffer::new(entries as usize, config.buffer_hold),
            incoming_reads: VecDeque::new(),
            incoming_writes: VecDeque::new(),
            reads: Slab::new(),
            free_read_places: QUEUED_READS_PER_PLANE * geometry.planes,
            to_host: Link::new(config.bus_rate),
            from_host: Link::new(config.bus_rate),
            received_at: Time::ZERO,
            done: Vec::new(),
            upcoming_pages: Vec::new(),
            settling: None,
            is_hold_timer_set: false,
            zones: config.zone_size.map(|size| WritePointers::new(size, 0, config.max_open_zones)),
            command_limit: CommandLimit::new(config),
            map_saves: MapSaves::new(config),
            awaited_pages: 0,
            last_active: Time::ZERO,
            slc_idle_delay: config.slc_idle_delay,
            is_idle_timer_set: false,
            page_bytes: geometry.page_bytes,
            overhead: config.overhead,
            has_buffer: buffer_pages > 0,
            is_buffer_safe: config.power_loss_protection,
            endurance: config.endurance.unwrap_or_else(|| Endurance::new(config, &Geometry::new(config))),
            shrunk_keys: config.shrunk_keys.clone(),
        })
    }

    fn advance(&mut self, ctx: &mut Context<'_>) {
        self.take_in_reads(ctx);
        self.take_in_writes(ctx);
        if let (Some(due), false) = (self.buffer.release_until(ctx.now()), self.is_hold_timer_set) {
            ctx.set_timer(due, Timer::Hold.tag());
            self.is_hold_timer_set = true;
        }
        while let Some(entry) = self.buffer.released.pop_front() {
            let page = &self.buffer.pages[entry];
            if page.written == u64::MAX || !self.dies.read(ctx, page.page, page.chain, Task::FillRead(entry)) {
                self.dies.to_program.push_back(entry);
            }
        }
        if self.dies.slc.used_pages() > 0 {
            self.fold_if_idle(ctx);
        }
        let is_awaited = self.awaited_pages > 0 || self.buffer.flushes.first_waiter().is_some();
        self.dies.dispatch(ctx, &mut self.buffer, is_awaited || self.settling.is_some());
        if self.dies.are_idle() && !self.incoming_writes.is_empty() {
            // The buffer is too small for any die to gather a whole program.
            self.dies.dispatch(ctx, &mut self.buffer, true);
        }
        if self.dies.are_idle() && self.dies.has_pages_to_place() {
            ctx.abort("garbage collection cannot reclaim any space: raise `spare`, or lower `streams` or `gc_reserve`");
        }
        while let Some(flush) = self.buffer.flushes.pop_ready() {
            ctx.complete_at(flush, self.map_saves.saved_at(ctx.now()) + self.overhead);
        }
        if let Some(id) = self.settling.take_if(|_| self.dies.are_idle() && self.buffer.pages.is_empty()) {
            ctx.complete(id);
        }
    }

    fn fold_if_idle(&mut self, ctx: &mut Context<'_>) {
        if !self.incoming_writes.is_empty() || !self.reads.is_empty() {
            self.last_active = ctx.now();
        }
        let idle_from = self.last_active + self.slc_idle_delay;
        if self.settling.is_some() || idle_from <= ctx.now() {
            self.dies.fold(ctx);
        } else if !std::mem::replace(&mut self.is_idle_timer_set, true) {
            ctx.set_timer(idle_from, Timer::Idle.tag());
        }
    }

    /// The bytes of a page that a request touches, counted from the page's start.
    #[inline]
    fn part_of(&self, page: u64, request: &Request) -> Range<u64> {
        let start = page * self.page_bytes;
        let bytes = overlap(&(start..start + self.page_bytes), &(request.offset..request.end()));
        bytes.start - start..bytes.end - start
    }

    fn take_in_reads(&mut self, ctx: &mut Context<'_>) {
        while self.free_read_places > 0
            && let Some((incoming, read)) = self.incoming_reads.front_mut()
        {
            let (request, read) = (incoming.request, *read);
            let Some(page) = incoming.pages.next() else {
                self.incoming_reads.pop_front();
                continue;
            };
            let bytes = length(&self.part_of(page, &request));
            let chain = request.chain;
            if !self.buffer.holds_whole(page)
                && (!self.dies.look_up(ctx, page, chain, false, Task::MapRead { read, bytes, page, chain })
                    || self.dies.read(ctx, page, chain, Task::HostRead { read, bytes }))
            {
                self.free_read_places -= 1;
            } else {
                self.deliver(ctx, read, bytes, ctx.now());
            }
        }
    }

    /// Sends the host one page of a read, which is in the controller at `available`.
    #[inline]
    fn deliver(&mut self, ctx: &mut Context<'_>, index: usize, bytes: u64, available: Time) {
        let delivered_at = self.to_host.carry(ctx.now(), bytes).max(available + self.to_host.time_for(bytes));
        let read = &mut self.reads[index];
        read.delivered_at = read.delivered_at.max(delivered_at);
        read.pages_left -= 1;
        if read.pages_left == 0 {
            ctx.complete_at(read.id, read.delivered_at + self.overhead);
            self.reads.remove(index);
        }
    }

    fn take_in_writes(&mut self, ctx: &mut Context<'_>) {
        while let Some(mut incoming) = self.incoming_writes.pop_front() {
            let Incoming { id, request, .. } = incoming;
            match request.op {
                Op::Write if !self.take_in_pages(ctx, &mut incoming) => {
                    return self.incoming_writes.push_front(incoming);
                }
                Op::Write => ctx.complete_at(id, self.received_at.max(ctx.now()) + self.overhead),
                Op::Control(Control::Settle) => {
                    self.buffer.release_until(Time::MAX);
                    self.settling = Some(id);
                }
                Op::Flush | Op::Control(_) if !self.is_buffer_safe => {
                    self.buffer.release_until(Time::MAX);
                    self.buffer.flushes.wait(id);
                }
                Op::Discard if self.zones.is_none() => {
                    let pages = Unit::new(self.page_bytes).covered(request.offset, request.length);
                    self.buffer.discard(&pages);
                    self.dies.slc.discard(&pages);
                    if let Err(reason) = self.dies.ftl.discard(pages) {
                        return ctx.abort(reason);
                    }
                    ctx.complete_at(id, ctx.now() + self.overhead);
                }
                _ => ctx.complete_at(id, ctx.now() + self.overhead),
            }
        }
    }

    /// Moves as many of a write's pages into the buffer as fit. Returns whether that was all of them.
    fn take_in_pages(&mut self, ctx: &mut Context<'_>, write: &mut Incoming) -> bool {
        let must_reach_flash = !self.has_buffer || write.request.flags.contains(Flags::FUA) && !self.is_buffer_safe;
        let waiter = must_reach_flash.then_some(write.id);
        while !write.pages.is_empty() {
            let part = self.part_of(write.pages.start, &write.request);
            let bits = Unit::new(self.page_bytes / 64).touched(part.start, length(&part));
            let written = u64::MAX >> (64 - length(&bits)) << bits.start;
            if !self.buffer.add(write.pages.start, written, write.request.chain, waiter, ctx.now()) {
                return false;
            }
            waiter.inspect(|&waiter| ctx.hold(waiter));
            self.awaited_pages += u64::from(must_reach_flash);
            self.received_at = self.from_host.carry(ctx.now(), length(&part));
            write.pages.start += 1;
        }
        true
    }

    fn finish_operation(&mut self, ctx: &mut Context<'_>, die: usize) {
        let mut done = std::mem::take(&mut self.done);
        self.dies.finish(die, ctx.now(), &mut done);
        for (task, available) in done.drain(..) {
            match task {
                Task::MapRead { read, bytes, page, chain }
                    if self.dies.read(ctx, page, chain, Task::HostRead { read, bytes }) => {}
                Task::HostRead { read, bytes } | Task::MapRead { read, bytes, .. } => {
                    self.free_read_places += 1;
                    self.deliver(ctx, read, bytes, available);
                }
                Task::FillRead(entry) => self.dies.to_program.push_back(entry),
                Task::Program(entry) => {
                    self.map_saves.has_changes = true;
                    if let Some(waiter) = self.buffer.remove(entry).waiter {
                        self.awaited_pages -= 1;
                        let safe_at = self.map_saves.saved_at(ctx.now());
                        // The command's decoding and this page's trip from the host came before the program.
                        ctx.hold_until(waiter, safe_at + self.overhead + self.from_host.time_for(self.page_bytes));
                        ctx.release(waiter, Status::Ok);
                    }
                }
                Task::FoldRead(cached) => self.dies.to_fold.push_back(cached),
                Task::Upkeep { .. } => {}
            }
        }
        self.done = done;
    }
}

impl Layer for Controller {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if let Some(zones) = &mut self.zones {
            self.dies.erase_zones(zones.follow(ctx, &request));
        }
        self.last_active = ctx.now();
        let end = self.command_limit.end_of(request.op, ctx.now() + self.overhead);
        if end > ctx.now() + self.overhead {
            ctx.hold_until(id, end);
        }
        let incoming =
            Incoming { id, request, pages: Unit::new(self.page_bytes).touched(request.offset, request.length) };
        if request.op == Op::Read && request.length > 0 {
            let read = self.reads.insert(HostRead { id, pages_left: length(&incoming.pages), delivered_at: ctx.now() });
            self.incoming_reads.push_back((incoming, read));
        } else {
            self.incoming_writes.push_back(incoming);
        }
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        match Timer::of(tag) {
            Timer::Hold => self.is_hold_timer_set = false,
            Timer::Idle => self.is_idle_timer_set = false,
            Timer::Die(die) => self.finish_operation(ctx, die),
        }
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        match control {
            Control::DropCaches => ctx.complete(id),
            _ => self.on_request(ctx, id, Request::new(Op::Control(control), 0, 0, Chain::USER)),
        }
    }

    fn prefetch(&mut self, upcoming: &Request) {
        self.upcoming_pages.push(Unit::new(self.page_bytes).index(upcoming.offset));
        if self.upcoming_pages.len() == PREFETCHED_PAGES {
            self.dies.ftl.prefetch(&self.upcoming_pages);
            self.upcoming_pages.clear();
        }
    }

    fn begin_measuring(&mut self) {
        self.dies.erases = 0;
        self.dies.mapping_cache.iter_mut().for_each(|cache| (cache.hits, cache.misses) = (0, 0));
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        if self.dies.slc.capacity_pages > 0 {
            record("slc_used_share", self.dies.slc.used_pages() as f64 / self.dies.slc.capacity_pages as f64);
        }
    }

    fn turnovers(&self, _: Time, record: &mut dyn FnMut(&'static str, f64)) {
        if self.zones.is_none() {
            record("spare", self.dies.ftl.turnovers());
            self.dies.ftl.planes[0].rounds().into_iter().for_each(|rounds| record("flash", rounds));
        }
        if self.dies.slc.capacity_pages > 0 {
            record("SLC cache", self.dies.slc.turnovers());
        }
    }

    fn report(&self, findings: &mut Findings<'_>) {
        let planes = &self.dies.ftl.planes;
        self.endurance.report(
            findings,
            self.zones.is_some() || planes.iter().any(|plane| plane.has_collected),
            self.dies.host_pages,
        );
        if !self.shrunk_keys.is_empty() {
            findings.warn(format!(
                "{} is too small for the default geometry and was given {}, which changes its speed and write \
                 amplification. To compare capacities, set `pages_per_block`, `channels`, `dies_per_channel` and `planes`.",
                findings.layer,
                self.shrunk_keys.join(", ")
            ));
        }
        findings.add("erases", self.dies.erases);
        let most_erases = planes.iter().map(|plane| f64::from(plane.most_erases)).reduce(f64::max);
        findings.largest("max_block_erases", most_erases.filter(|_| self.zones.is_none()));
        self.dies.ftl.placer.report(findings, self.page_bytes);
        findings.add("suspends", self.dies.suspends);
        findings.add("slc_write_bytes", self.dies.slc_pages * self.page_bytes);
        if let Some(cache) = &self.dies.mapping_cache {
            findings.add("mapping_hits", cache.hits);
            findings.add("mapping_misses", cache.misses);
        }
        self.zones.iter().for_each(|zones| zones.report(findings));
        let slc_pages = self.dies.slc_pages;
        if slc_pages > 0 && slc_pages < self.dies.slc.capacity_pages && findings.is_closed_loop {
            let layer = findings.layer;
            findings.warn_of_short_run(format!(
                "{layer} wrote less than its SLC cache holds, so its speed is that of a burst."
            ));
        }
    }

    fn audit(&self) -> Result<(), String> {
        self.dies.ftl.audit()
    }
}

//! A disk's controller: takes commands, and serves what it can from the buffer.

mod jobs;

use std::{collections::VecDeque, ops::Range};

use stacksim_core::{
    Bytes, Cause, Chain, Context, Control, Findings, Flags, Layer, Link, Op, Request, RequestId, Time, config::Site,
};

use super::{
    Arm, Hdd, Recording, ReorderBy, Route, Urgency,
    mechanics::{Mechanics, Place},
    read_cache::ReadCache,
    write_buffer::{Flush, WriteBuffer},
};
use crate::{
    device::zones::WritePointers,
    shared::{Epoch, length},
};

const SECTOR_BYTES: u64 = 512;

const JOB_TIMER: u64 = 0;
const IDLE_TIMER: u64 = 1;

/// A read or write that its host waits for and that needs the arm.
struct Command {
    id: RequestId,
    request: Request,
    /// The part that is not in the buffer, and where it begins.
    bytes: Range<u64>,
    place: Place,
    route: Route,
    ready: Time,
    /// See [`ReadCache::first_missing`].
    searched_uses: u64,
}

/// A write that waits for room in the buffer, or a flush behind one.
#[derive(Clone, Copy)]
struct Blocked {
    id: RequestId,
    request: Request,
    route: Route,
    decoded: Time,
}

enum Job {
    Command {
        command: Command,
        transfer: Time,
    },
    Destage {
        bytes: u64,
        epoch: Epoch,
    },
    /// The head reads on while the next read is decoded, and may pass over its data meanwhile.
    ReadAhead,
    /// Writes `logged_commands` and `logged_runs`.
    LogEntry,
    Cleaning(Urgency),
}

#[derive(Clone, Copy)]
enum Choice {
    Command(usize),
    Run(usize),
}

pub(super) struct Drive<R> {
    arm: Arm,
    recording: R,
    zones: Option<WritePointers>,
    cache: ReadCache,
    buffer: WriteBuffer,
    bus: Link,
    /// Commands beyond the queue's depth.
    outside: VecDeque<(RequestId, Request)>,
    blocked: VecDeque<Blocked>,
    /// Oldest first.
    commands: Vec<Command>,
    job: Option<Job>,
    logged_commands: Vec<Command>,
    logged_runs: Vec<(u64, Epoch)>,
    /// Orders to settle that wait for nothing but cleaning.
    settles: Vec<RequestId>,
    /// When the host last sent a command or had the arm.
    last_active: Time,
    is_idle_timer_set: bool,
    /// The end of the last step of forced cleaning, while reads that waited through it may be left.
    reads_owed_from: Option<Time>,
    controller_free_at: Time,
    overhead: Time,
    max_wait: Time,
    reorder_by: ReorderBy,
    rated_workload: Option<Bytes>,
    queue_depth: usize,
    reads_ahead: bool,
    /// If it reads on arrival, what has passed the head before the read in hand.
    passed: Option<[Range<u64>; 2]>,
    buffers_writes: bool,
    read_ahead_cause: Cause,
    buffer_read_hits: u64,
    flushes: u64,
}

impl<R: Recording> Drive<R> {
    pub fn new(config: &Hdd, site: &mut Site<'_>, mechanics: Mechanics, recording: R) -> Self {
        Self {
            arm: Arm::new(mechanics),
            recording,
            zones: config
                .zone_size
                .map(|size| WritePointers::new(size, config.conventional_zones, config.max_open_zones)),
            cache: ReadCache::new(
                config.buffer_segments as usize,
                config.held_share,
                config.segment_bytes(),
                config.capacity.0,
            ),
            buffer: WriteBuffer::new(
                config.buffer_size.0,
                config.write_segments.unwrap_or(config.buffer_segments) as usize,
            ),
            bus: Link::new(config.bus_rate),
            outside: VecDeque::new(),
            blocked: VecDeque::new(),
            commands: Vec::new(),
            job: None,
            logged_commands: Vec::new(),
            logged_runs: Vec::new(),
            settles: Vec::new(),
            last_active: Time::ZERO,
            is_idle_timer_set: false,
            reads_owed_from: None,
            controller_free_at: Time::ZERO,
            overhead: config.overhead,
            max_wait: config.max_wait,
            reorder_by: config.reorder_by,
            rated_workload: config.rated_workload,
            queue_depth: config.queue_depth as usize,
            reads_ahead: config.read_ahead,
            passed: config.read_on_arrival.then(Default::default),
            buffers_writes: config.write_back,
            read_ahead_cause: site.cause("read-ahead"),
            buffer_read_hits: 0,
            flushes: 0,
        }
    }

    fn advance(&mut self, ctx: &mut Context<'_>) {
        self.unblock(ctx);
        let in_service = usize::from(matches!(self.job, Some(Job::Command { .. }))) + self.logged_commands.len();
        while self.commands.len() + self.blocked.len() + in_service < self.queue_depth
            && let Some((id, request)) = self.outside.pop_front()
        {
            self.accept(ctx, id, request);
            self.unblock(ctx);
        }
        if self.job.is_some() {
            return;
        }
        ctx.record_effort((self.commands.len() + self.buffer.runs.len()) as u64 / 4);
        let choice = self.choose_owed_read(ctx.now()).or_else(|| self.choose(ctx.now()));
        if self.is_held_back(choice) {
            self.job = Some(self.start_cleaning(ctx, Urgency::Forced(Route::Log)));
            return;
        }
        let Some(choice) = choice else { return self.use_idle_time(ctx) };
        match self.next_look_at_cache(choice, ctx.now()) {
            Some(time) => {
                self.job = Some(Job::ReadAhead);
                ctx.set_timer(time, JOB_TIMER);
            }
            None => self.start(ctx, choice),
        }
    }

    /// Whether a write waits for cleaning to earn its place. The buffer then fills first, to make one large log entry.
    fn is_held_back(&self, choice: Option<Choice>) -> bool {
        let is_waiting = |write: &Blocked| {
            write.route == Route::Log
                && self.buffer.has_room_for(&(write.request.offset..write.request.end()), write.route)
        };
        let can_wait = |choice| match choice {
            Choice::Run(index) => {
                self.buffer.runs[index].route == Route::Log && self.buffer.flushes.first_waiter().is_none()
            }
            Choice::Command(_) => false,
        };
        self.blocked.front().is_some_and(is_waiting) && choice.is_none_or(can_wait)
    }

    fn use_idle_time(&mut self, ctx: &mut Context<'_>) {
        let Some(delay) = self.recording.idle_delay_to_clean() else {
            return self.settles.drain(..).for_each(|settle| ctx.complete(settle));
        };
        if !self.settles.is_empty() {
            self.job = Some(self.start_cleaning(ctx, Urgency::Settling));
        } else if ctx.now() >= self.last_active + delay {
            self.job = Some(self.start_cleaning(ctx, Urgency::Idle));
        } else if !std::mem::replace(&mut self.is_idle_timer_set, true) {
            ctx.set_timer(self.last_active + delay, IDLE_TIMER);
        }
    }

    /// When to choose again, if `choice` is a read that the read-ahead may serve by the time that it is decoded.
    fn next_look_at_cache(&self, choice: Choice, now: Time) -> Option<Time> {
        let Choice::Command(index) = choice else { return None };
        let Command { request, ready, .. } = self.commands[index];
        if request.op != Op::Read || ready <= now || !self.cache.grows_before(ready) {
            return None;
        }
        self.commands.iter().map(|command| command.ready).filter(|&ready| ready > now).min()
    }

    fn accept(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if request.op == Op::Control(Control::Settle) {
            return self.blocked.push_back(Blocked { id, request, route: Route::InPlace, decoded: ctx.now() });
        }
        self.last_active = ctx.now();
        self.controller_free_at = self.controller_free_at.max(ctx.now()) + self.overhead;
        let (decoded, bytes) = (self.controller_free_at, request.offset..request.end());
        let is_buffered =
            self.buffers_writes && !request.flags.contains(Flags::FUA) && self.buffer.could_ever_hold(request.length);
        let is_write = request.op == Op::Write && !bytes.is_empty();
        let route = if is_write { self.recording.route(ctx.now(), &request) } else { Route::InPlace };
        match request.op {
            Op::Read if !bytes.is_empty() => self.accept_read(ctx, id, request, decoded),
            Op::Write if is_write && !is_buffered => {
                // The platter takes the data as it comes off the bus, and cannot finish before the bus does.
                let place = self.home(bytes.start);
                let transfer = self.arm.mechanics.transfer_time(place, self.home(bytes.end));
                let ready = self.bus.carry(decoded, request.length) - self.overlap(request.length, transfer);
                self.commands.push(Command { id, request, bytes, place, route, ready, searched_uses: 0 });
            }
            Op::Write if is_write => self.blocked.push_back(Blocked { id, request, route, decoded }),
            Op::Flush | Op::Control(_) => self.blocked.push_back(Blocked { id, request, route, decoded }),
            _ => ctx.complete_at(id, decoded),
        }
    }

    fn accept_read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request, decoded: Time) {
        // Only with nothing else to do is the head sure to read on until this command is decoded.
        let is_idle = self.job.is_none() && self.commands.is_empty();
        self.catch_up_read_ahead(ctx, if is_idle { decoded } else { ctx.now() });
        let (bytes, place) = (request.offset..request.end(), self.whereabouts(request.offset));
        let mut read = Command { id, request, bytes, place, route: Route::InPlace, ready: decoded, searched_uses: 0 };
        if !self.serve_from_buffer(ctx, &mut read) {
            self.commands.push(read);
        }
    }

    /// The arm's last job may have brought in what queued reads wait for.
    fn serve_queued_reads(&mut self, ctx: &mut Context<'_>) {
        if self.commands.is_empty() {
            return;
        }
        let mut commands = std::mem::take(&mut self.commands);
        commands.retain_mut(|command| command.request.op != Op::Read || !self.serve_from_buffer(ctx, command));
        self.commands = commands;
    }

    /// Takes from the front of a read what the buffer holds. If that is all of it, completes it and returns true.
    fn serve_from_buffer(&mut self, ctx: &mut Context<'_>, read: &mut Command) -> bool {
        let first_missing = if self.buffer.holds(&read.bytes) {
            read.bytes.end
        } else {
            self.cache.first_missing(&read.bytes, &mut read.searched_uses)
        };
        if first_missing == read.bytes.end {
            let (request, start) = (read.request, read.ready.max(ctx.now()));
            self.buffer_read_hits += u64::from(ctx.counts(request.chain));
            self.cache.make_room_after(&self.arm.mechanics, &(request.offset..request.end()), start);
            ctx.complete_at(read.id, self.bus.carry(start, request.length));
            return true;
        }
        if first_missing > read.bytes.start {
            (read.bytes.start, read.place) = (first_missing, self.whereabouts(first_missing));
        }
        false
    }

    /// Where a write in place puts the byte at `offset`.
    fn home(&self, offset: u64) -> Place {
        self.arm.mechanics.place(self.recording.home_address(offset))
    }

    /// Where a read finds it.
    fn whereabouts(&self, offset: u64) -> Place {
        self.arm.mechanics.place(self.recording.locate(offset).address)
    }

    /// How much of a command's time on the bus passes during its `transfer` to or from the platter.
    fn overlap(&self, bytes: u64, transfer: Time) -> Time {
        self.bus.time_for(bytes.saturating_sub(SECTOR_BYTES)).min(transfer)
    }

    fn unblock(&mut self, ctx: &mut Context<'_>) {
        while let Some(&Blocked { id, request, route, decoded }) = self.blocked.front() {
            let bytes = request.offset..request.end();
            if request.op != Op::Write {
                let is_settle = request.op == Op::Control(Control::Settle);
                self.flushes += u64::from(!is_settle);
                ctx.hold_until(id, decoded);
                self.buffer.flushes.wait(Flush { id, decoded, is_settle });
            } else if self.buffer.has_room_for(&bytes, route)
                && (route == Route::InPlace || self.buffer.would_join(&bytes, route) || self.recording.admit_to_log())
            {
                let received = self.bus.carry(decoded.max(ctx.now()), request.length);
                self.buffer.add(bytes.clone(), route, self.home(bytes.start), received, request.chain);
                self.cache.insert(bytes);
                ctx.complete_at(id, received);
            } else {
                break;
            }
            self.blocked.pop_front();
        }
        while let Some(flush) = self.buffer.flushes.pop_ready() {
            if flush.is_settle {
                self.recording.end_streams();
            }
            if flush.is_settle && self.recording.idle_delay_to_clean().is_some() {
                self.settles.push(flush.id);
            } else {
                ctx.complete(flush.id);
            }
        }
    }

    fn end_command(&mut self, ctx: &mut Context<'_>, Command { id, request, bytes, .. }: Command, transfer: Time) {
        self.cache.insert(bytes);
        if request.op == Op::Write {
            return ctx.complete(id);
        }
        // The data began to cross the bus while the platter was still being read, if the bus was free by then.
        let earliest = ctx.now() - self.overlap(request.length, transfer);
        ctx.complete_at(id, self.bus.carry(earliest, request.length));
        if self.reads_ahead {
            let stretch = self.recording.locate(request.end() - 1);
            self.cache.start_read_ahead(&(request.offset..request.end()), stretch, ctx.now(), request.chain);
        }
        for bytes in self.passed.iter_mut().flat_map(std::mem::take).filter(|bytes| !bytes.is_empty()) {
            let chain = ctx.because(request.chain, self.read_ahead_cause);
            ctx.record_media(Op::Read, &[(chain, length(&bytes))]);
            self.cache.insert(bytes);
        }
    }
}

impl<R: Recording> Layer for Drive<R> {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if let Some(zones) = &mut self.zones {
            zones.follow(ctx, &request);
        }
        self.outside.push_back((id, request));
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, tag: u64) {
        if tag == IDLE_TIMER {
            self.is_idle_timer_set = false;
            return self.advance(ctx);
        }
        match self.job.take() {
            Some(Job::Command { command, transfer }) => self.end_command(ctx, command, transfer),
            Some(Job::Destage { bytes, epoch }) => self.buffer.retire(bytes, epoch),
            Some(Job::ReadAhead) => self.catch_up_read_ahead(ctx, ctx.now()),
            Some(Job::LogEntry) => self.end_log_entry(ctx),
            Some(Job::Cleaning(urgency)) => {
                self.recording.end_cleaning(ctx.now());
                self.reads_owed_from = matches!(urgency, Urgency::Forced(_)).then_some(ctx.now());
            }
            None => {}
        }
        self.serve_queued_reads(ctx);
        self.advance(ctx);
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::DropCaches {
            self.catch_up_read_ahead(ctx, ctx.now());
            self.cache.clear();
            return ctx.complete(id);
        }
        self.on_request(ctx, id, Request::new(Op::Control(control), 0, 0, Chain::USER));
    }

    fn end_workload(&mut self, now: Time) {
        self.recording.begin_settling(now);
    }

    fn begin_measuring(&mut self) {
        (self.buffer_read_hits, self.flushes) = (0, 0);
        self.recording.begin_measuring();
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        self.recording.gauges(record);
    }

    fn turnovers(&self, _: Time, record: &mut dyn FnMut(&'static str, f64)) {
        self.recording.turnovers(record);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("buffer_read_hits", self.buffer_read_hits);
        findings.add("flushes", self.flushes);
        self.zones.iter().for_each(|zones| zones.report(findings));
        self.recording.report(findings);
        if let Some(rated) = self.rated_workload.filter(|_| findings.elapsed > Time::ZERO) {
            let bytes = findings.incoming.read_bytes as f64 + findings.incoming.write_bytes as f64;
            let share = bytes * Time::YEAR.s() / findings.elapsed.s() / rated.0 as f64;
            findings.largest("rated_workload_share", share);
            if share > 1.0 && !findings.is_closed_loop {
                let layer = findings.layer;
                let sentence = format!(
                    "{layer} moves {share:.1} times the {rated} a year that its maker rates it for, so expect it to \
                     fail more often. Spread the load over more disks."
                );
                findings.warn_of_worst("workload", share, sentence);
            }
        }
    }

    fn audit(&self) -> Result<(), String> {
        self.buffer.audit().and_then(|()| self.recording.audit())
    }
}

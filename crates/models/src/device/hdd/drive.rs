//! A disk's controller: takes commands, serves what it can from the buffer, and chooses the arm's next job.

use std::{collections::VecDeque, ops::Range};

use stacksim_core::{
    Cause, Chain, Context, Control, Findings, Flags, Layer, Op, Request, RequestId, Time, config::Site,
};

use super::{
    Arm, Hdd, Recording, Route, Urgency,
    mechanics::{Mechanics, Place},
    read_cache::ReadCache,
    write_buffer::{Flush, WriteBuffer},
};
use crate::shared::{Epoch, Link, length};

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
    /// The end of the last forced cleaning, while reads that waited through it may be left.
    reads_owed_from: Option<Time>,
    controller_free_at: Time,
    overhead: Time,
    max_wait: Time,
    queue_depth: usize,
    reads_ahead: bool,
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
            cache: ReadCache::new(config.buffer_segments as usize, config.segment_bytes(), config.capacity.0),
            buffer: WriteBuffer::new(config.buffer_size.0, config.buffer_segments as usize),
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
            queue_depth: config.queue_depth as usize,
            reads_ahead: config.read_ahead,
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
        let Some(choice) = self.choose_owed_read(ctx.now()).or_else(|| self.choose(ctx.now())) else {
            return self.use_idle_time(ctx);
        };
        match self.next_look_at_cache(choice, ctx.now()) {
            Some(time) => {
                self.job = Some(Job::ReadAhead);
                ctx.set_timer(time, JOB_TIMER);
            }
            None => self.start(ctx, choice),
        }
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
                self.commands.push(Command { id, request, bytes, place, route, ready });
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
        let mut read = Command { id, request, bytes, place, route: Route::InPlace, ready: decoded };
        if !self.serve_from_buffer(ctx, &mut read) {
            self.commands.push(read);
        }
    }

    /// The arm's last job may have brought in what queued reads wait for.
    fn serve_queued_reads(&mut self, ctx: &mut Context<'_>) {
        let mut commands = std::mem::take(&mut self.commands);
        commands.retain_mut(|command| command.request.op != Op::Read || !self.serve_from_buffer(ctx, command));
        self.commands = commands;
    }

    /// Takes from the front of a read what the buffer holds. If that is all of it, completes it and returns true.
    fn serve_from_buffer(&mut self, ctx: &mut Context<'_>, read: &mut Command) -> bool {
        let first_missing =
            if self.buffer.holds(&read.bytes) { read.bytes.end } else { self.cache.first_missing(&read.bytes) };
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
            } else if self.buffer.has_room_for(&bytes, route) {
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

    /// Reads need no room, so those that waited through one forced cleaning go before the next.
    fn choose_owed_read(&mut self, now: Time) -> Option<Choice> {
        let cleaned = self.reads_owed_from?;
        let reads = self.commands.iter().enumerate();
        let owed = reads.filter(|(_, command)| command.request.op == Op::Read && command.ready <= cleaned);
        let nearest = owed.min_by_key(|(_, read)| self.arm.arrival_at(read.place, now));
        self.reads_owed_from = nearest.map(|_| cleaned);
        nearest.map(|(index, _)| Choice::Command(index))
    }

    /// Whatever has waited too long goes first, and otherwise whatever the head can reach soonest. Buffered writes
    /// give way to commands, unless something waits for them.
    fn choose(&self, now: Time) -> Option<Choice> {
        let flush_since = self.buffer.flushes.first_waiter().map(|flush| flush.decoded);
        let blocked_since = self.blocked.front().map(|write| write.decoded);
        let buffer_wanted_since = flush_since.into_iter().chain(blocked_since).min();
        let overdue_since =
            |since: Option<Time>| since.filter(|&since| now - since >= self.max_wait).unwrap_or(Time::MAX);
        let (command_overdue, buffer_overdue) =
            (overdue_since(self.commands.first().map(|command| command.ready)), overdue_since(buffer_wanted_since));
        if command_overdue < buffer_overdue {
            return Some(Choice::Command(0));
        }
        let commands = self.commands.iter().enumerate().filter(|_| buffer_overdue == Time::MAX);
        let runs = if self.commands.is_empty() || buffer_wanted_since.is_some() { &self.buffer.runs[..] } else { &[] };
        let runs = runs
            .iter()
            .enumerate()
            .filter(|(_, run)| flush_since.is_none() || self.buffer.flushes.is_awaited(run.epoch));
        let log_head = self.recording.log_address().map(|address| self.arm.mechanics.place(address));
        let target = |route, place| log_head.filter(|_| route == Route::Log).unwrap_or(place);
        let candidates = commands
            .map(|(index, command)| (Choice::Command(index), target(command.route, command.place), command.ready))
            .chain(runs.map(|(index, run)| (Choice::Run(index), target(run.route, run.place), run.ready)));
        candidates
            .min_by_key(|&(_, place, ready)| self.arm.arrival_at(place, ready.max(now)))
            .map(|candidate| candidate.0)
    }

    fn start(&mut self, ctx: &mut Context<'_>, choice: Choice) {
        let (op, bytes, route, ready) = match choice {
            Choice::Command(index) => {
                let command = &self.commands[index];
                (command.request.op, command.bytes.clone(), command.route, command.ready)
            }
            Choice::Run(index) => {
                let run = &self.buffer.runs[index];
                (Op::Write, run.bytes.clone(), run.route, run.ready)
            }
        };
        if op == Op::Write && !self.recording.has_room_for(&bytes, route) {
            self.job = Some(self.start_cleaning(ctx, Urgency::Forced(route)));
            return;
        }
        self.take_arm(ctx, ready.max(ctx.now()));
        self.job = Some(match (route, choice) {
            (Route::Log, _) => self.write_log_entry(ctx, choice),
            (Route::InPlace, Choice::Command(index)) => {
                let command = self.commands.remove(index);
                ctx.record_media(op, &[(command.request.chain, length(&bytes))]);
                let transfer = if op == Op::Read { self.read(bytes) } else { self.write_in_place(ctx.now(), bytes) };
                Job::Command { command, transfer }
            }
            (Route::InPlace, Choice::Run(index)) => {
                let run = self.buffer.runs.remove(index);
                ctx.record_media(op, &run.parts);
                self.write_in_place(ctx.now(), bytes);
                Job::Destage { bytes: length(&run.bytes), epoch: run.epoch }
            }
        });
        self.last_active = self.arm.free_at();
        self.book_arm(ctx);
    }

    /// Follows `bytes` wherever they lie. Returns the time over the data.
    fn read(&mut self, mut bytes: Range<u64>) -> Time {
        let mut transfer = Time::ZERO;
        while !bytes.is_empty() {
            let stretch = self.recording.locate(bytes.start);
            bytes.start = stretch.end.min(bytes.end);
            transfer += self.arm.sweep(stretch.address..stretch.address_of(bytes.start));
        }
        transfer
    }

    /// Returns the time over the data.
    fn write_in_place(&mut self, now: Time, bytes: Range<u64>) -> Time {
        self.recording.write_in_place(now, &bytes);
        self.arm.sweep(self.recording.home_address(bytes.start)..self.recording.home_address(bytes.end))
    }

    /// Logs `first`, and with it every other write for the log that fits and is there when the head arrives.
    fn write_log_entry(&mut self, ctx: &mut Context<'_>, first: Choice) -> Job {
        let log_head = self.arm.mechanics.place(self.recording.log_address().expect("a write was routed to the log"));
        let arrival = self.arm.arrival_at(log_head, self.arm.free_at());
        self.log(ctx, first);
        let can_join = |route, ready| route == Route::Log && ready <= arrival;
        while let Some(index) = self.commands.iter().position(|command| can_join(command.route, command.ready))
            && self.recording.has_room_for(&self.commands[index].bytes, Route::Log)
        {
            self.log(ctx, Choice::Command(index));
        }
        while let Some(index) = self.buffer.runs.iter().position(|run| can_join(run.route, run.ready))
            && self.recording.has_room_for(&self.buffer.runs[index].bytes, Route::Log)
        {
            self.log(ctx, Choice::Run(index));
        }
        self.recording.write_entry(ctx, &mut self.arm);
        Job::LogEntry
    }

    fn log(&mut self, ctx: &mut Context<'_>, write: Choice) {
        match write {
            Choice::Command(index) => {
                let command = self.commands.remove(index);
                self.recording.add_to_entry(ctx, &command.bytes, &[(command.request.chain, length(&command.bytes))]);
                self.logged_commands.push(command);
            }
            Choice::Run(index) => {
                let run = self.buffer.runs.remove(index);
                self.recording.add_to_entry(ctx, &run.bytes, &run.parts);
                self.logged_runs.push((length(&run.bytes), run.epoch));
            }
        }
    }

    fn end_log_entry(&mut self, ctx: &mut Context<'_>) {
        for command in self.logged_commands.drain(..) {
            self.cache.insert(command.bytes);
            ctx.complete(command.id);
        }
        self.logged_runs.drain(..).for_each(|(bytes, epoch)| self.buffer.retire(bytes, epoch));
    }

    fn start_cleaning(&mut self, ctx: &mut Context<'_>, urgency: Urgency) -> Job {
        self.take_arm(ctx, ctx.now());
        self.recording.start_cleaning(ctx, &mut self.arm, urgency);
        self.book_arm(ctx);
        Job::Cleaning(urgency)
    }

    /// Takes the arm from the read-ahead, for a job that begins at `start`.
    fn take_arm(&mut self, ctx: &mut Context<'_>, start: Time) {
        self.catch_up_read_ahead(ctx, start);
        self.cache.stop_read_ahead();
        self.arm.begin_job(start);
    }

    /// Counts the moves that the arm has been given, and sets a timer for their end.
    fn book_arm(&mut self, ctx: &mut Context<'_>) {
        ctx.record_busy(self.arm.job_time());
        ctx.set_timer(self.arm.free_at(), JOB_TIMER);
    }

    fn catch_up_read_ahead(&mut self, ctx: &mut Context<'_>, time: Time) {
        if let Some((head, bytes, chain)) = self.cache.catch_up(&self.arm.mechanics, time) {
            self.arm.head = head;
            let chain = ctx.because(chain, self.read_ahead_cause);
            ctx.record_media(Op::Read, &[(chain, bytes)]);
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
    }
}

impl<R: Recording> Layer for Drive<R> {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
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

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("buffer_read_hits", self.buffer_read_hits);
        findings.add("flushes", self.flushes);
        self.recording.report(findings);
    }

    fn audit(&self) -> Result<(), String> {
        self.buffer.audit().and_then(|()| self.recording.audit())
    }
}

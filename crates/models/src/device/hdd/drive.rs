//! A disk's controller: takes commands, serves what it can from the buffer, and chooses the arm's next job.

use std::{collections::VecDeque, ops::Range};

use stacksim_core::{
    Cause, Chain, Context, Control, Findings, Flags, Layer, Op, Request, RequestId, Time, config::Site,
};

use super::{
    Hdd,
    mechanics::{Mechanics, Place},
    read_cache::ReadCache,
    write_buffer::WriteBuffer,
};
use crate::shared::{Epoch, Link, length};

const SECTOR_BYTES: u64 = 512;

/// A read or write that its host waits for and that needs the arm.
struct Command {
    id: RequestId,
    request: Request,
    /// The part that is not in the buffer, and where it begins.
    bytes: Range<u64>,
    place: Place,
    ready: Time,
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
}

#[derive(Clone, Copy)]
enum Choice {
    Command(usize),
    Run(usize),
}

pub(super) struct Drive {
    mechanics: Mechanics,
    cache: ReadCache,
    buffer: WriteBuffer,
    bus: Link,
    /// Commands beyond the queue's depth.
    outside: VecDeque<(RequestId, Request)>,
    /// Writes that wait for room in the buffer, and the flushes behind them, each with when it was decoded.
    blocked: VecDeque<(RequestId, Request, Time)>,
    /// Oldest first.
    commands: Vec<Command>,
    job: Option<Job>,
    head: Place,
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

impl Drive {
    pub fn new(config: &Hdd, site: &mut Site<'_>) -> Self {
        Self {
            mechanics: Mechanics::new(config),
            cache: ReadCache::new(config.buffer_segments as usize, config.segment_bytes(), config.capacity.0),
            buffer: WriteBuffer::new(config.buffer_size.0, config.buffer_segments as usize),
            bus: Link::new(config.bus_rate),
            outside: VecDeque::new(),
            blocked: VecDeque::new(),
            commands: Vec::new(),
            job: None,
            head: Place::default(),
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
        let in_service = usize::from(matches!(self.job, Some(Job::Command { .. })));
        while self.commands.len() + self.blocked.len() + in_service < self.queue_depth
            && let Some((id, request)) = self.outside.pop_front()
        {
            self.accept(ctx, id, request);
            self.unblock(ctx);
        }
        if self.job.is_none()
            && let Some(choice) = self.choose(ctx.now())
        {
            match self.next_look_at_cache(choice, ctx.now()) {
                Some(time) => {
                    self.job = Some(Job::ReadAhead);
                    ctx.set_timer(time, 0);
                }
                None => self.start(ctx, choice),
            }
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
            return self.blocked.push_back((id, request, ctx.now()));
        }
        self.controller_free_at = self.controller_free_at.max(ctx.now()) + self.overhead;
        let (decoded, bytes) = (self.controller_free_at, request.offset..request.end());
        let is_buffered =
            self.buffers_writes && !request.flags.contains(Flags::FUA) && self.buffer.could_ever_hold(request.length);
        match request.op {
            Op::Read if !bytes.is_empty() => self.accept_read(ctx, id, request, decoded),
            Op::Write if !bytes.is_empty() && !is_buffered => {
                // The platter takes the data as it comes off the bus, and cannot finish before the bus does.
                let place = self.mechanics.place(bytes.start);
                let transfer = self.mechanics.transfer_time(place, self.mechanics.place(bytes.end));
                let ready = self.bus.carry(decoded, request.length) - self.overlap(request.length, transfer);
                self.commands.push(Command { id, request, bytes, place, ready });
            }
            Op::Write if !bytes.is_empty() => self.blocked.push_back((id, request, decoded)),
            Op::Flush | Op::Control(_) => self.blocked.push_back((id, request, decoded)),
            _ => ctx.complete_at(id, decoded),
        }
    }

    fn accept_read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request, decoded: Time) {
        // Only with nothing else to do is the head sure to read on until this command is decoded.
        let is_idle = self.job.is_none() && self.commands.is_empty();
        self.catch_up_read_ahead(ctx, if is_idle { decoded } else { ctx.now() });
        let (bytes, place) = (request.offset..request.end(), self.mechanics.place(request.offset));
        let mut read = Command { id, request, bytes, place, ready: decoded };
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
            self.cache.make_room_after(&self.mechanics, &(request.offset..request.end()), start);
            ctx.complete_at(read.id, self.bus.carry(start, request.length));
            return true;
        }
        if first_missing > read.bytes.start {
            (read.bytes.start, read.place) = (first_missing, self.mechanics.place(first_missing));
        }
        false
    }

    /// How much of a command's time on the bus passes during its `transfer` to or from the platter.
    fn overlap(&self, bytes: u64, transfer: Time) -> Time {
        self.bus.time_for(bytes.saturating_sub(SECTOR_BYTES)).min(transfer)
    }

    fn unblock(&mut self, ctx: &mut Context<'_>) {
        while let Some(&(id, request, decoded)) = self.blocked.front() {
            let bytes = request.offset..request.end();
            if request.op != Op::Write {
                self.flushes += u64::from(request.op != Op::Control(Control::Settle));
                ctx.hold_until(id, decoded);
                self.buffer.flushes.wait((id, decoded));
            } else if self.buffer.has_room_for(&bytes) {
                let received = self.bus.carry(decoded.max(ctx.now()), request.length);
                self.buffer.add(bytes.clone(), self.mechanics.place(bytes.start), received, request.chain);
                self.cache.insert(bytes);
                ctx.complete_at(id, received);
            } else {
                break;
            }
            self.blocked.pop_front();
        }
        while let Some((flush, _)) = self.buffer.flushes.pop_ready() {
            ctx.complete(flush);
        }
    }

    /// Whatever has waited too long goes first, and otherwise whatever the head can reach soonest. Buffered writes
    /// give way to commands, unless something waits for them.
    fn choose(&self, now: Time) -> Option<Choice> {
        let flush_since = self.buffer.flushes.first_waiter().map(|flush| flush.1);
        let blocked_since = self.blocked.front().map(|write| write.2);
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
        let candidates = commands
            .map(|(index, command)| (Choice::Command(index), command.place, command.ready))
            .chain(runs.map(|(index, run)| (Choice::Run(index), run.place, run.ready)));
        candidates.min_by_key(|&(_, place, ready)| self.arrival_at(place, ready.max(now))).map(|candidate| candidate.0)
    }

    fn arrival_at(&self, place: Place, start: Time) -> Time {
        start + self.mechanics.positioning_time(self.head, place, start)
    }

    fn start(&mut self, ctx: &mut Context<'_>, choice: Choice) {
        self.job = Some(match choice {
            Choice::Command(index) => {
                let command = self.commands.remove(index);
                ctx.record_media(command.request.op, &[(command.request.chain, length(&command.bytes))]);
                let transfer = self.move_arm(ctx, command.place, command.bytes.end, command.ready);
                Job::Command { command, transfer }
            }
            Choice::Run(index) => {
                let run = self.buffer.runs.remove(index);
                ctx.record_media(Op::Write, &run.parts);
                self.move_arm(ctx, run.place, run.bytes.end, run.ready);
                Job::Destage { bytes: length(&run.bytes), epoch: run.epoch }
            }
        });
    }

    /// Sends the head over the bytes from `place` to `end`, and sets a timer for then. Returns the time over the data.
    fn move_arm(&mut self, ctx: &mut Context<'_>, place: Place, end: u64, ready: Time) -> Time {
        let start = ready.max(ctx.now());
        self.catch_up_read_ahead(ctx, start);
        self.cache.stop_read_ahead();
        let arrival = self.arrival_at(place, start);
        self.head = self.mechanics.place(end);
        let transfer = self.mechanics.transfer_time(place, self.head);
        ctx.record_busy(arrival + transfer - start);
        ctx.set_timer(arrival + transfer, 0);
        transfer
    }

    fn catch_up_read_ahead(&mut self, ctx: &mut Context<'_>, time: Time) {
        if let Some((head, bytes, chain)) = self.cache.catch_up(&self.mechanics, time) {
            self.head = head;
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
            self.cache.start_read_ahead(&(request.offset..request.end()), ctx.now(), request.chain);
        }
    }
}

impl Layer for Drive {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.outside.push_back((id, request));
        self.advance(ctx);
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        match self.job.take() {
            Some(Job::Command { command, transfer }) => self.end_command(ctx, command, transfer),
            Some(Job::Destage { bytes, epoch }) => self.buffer.retire(bytes, epoch),
            Some(Job::ReadAhead) => self.catch_up_read_ahead(ctx, ctx.now()),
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

    fn begin_measuring(&mut self) {
        (self.buffer_read_hits, self.flushes) = (0, 0);
    }

    fn report(&self, findings: &mut Findings<'_>) {
        findings.add("buffer_read_hits", self.buffer_read_hits);
        findings.add("flushes", self.flushes);
    }

    fn audit(&self) -> Result<(), String> {
        self.buffer.audit()
    }
}

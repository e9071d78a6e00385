//! Chooses the arm's next job, and starts it.

use std::ops::Range;

use stacksim_core::{Context, Op, Time};

use super::{Choice, Drive, JOB_TIMER, Job, Recording, ReorderBy, Route, Urgency};
use crate::shared::length;

impl<R: Recording> Drive<R> {
    /// Reads need no room, so those that waited through one step of forced cleaning go before the next.
    pub(super) fn choose_owed_read(&mut self, now: Time) -> Option<Choice> {
        let cleaned = self.reads_owed_from?;
        let reads = self.commands.iter().enumerate();
        let owed = reads.filter(|(_, command)| command.request.op == Op::Read && command.ready <= cleaned);
        let nearest = owed.min_by_key(|(_, read)| self.arm.arrival_at(read.place, now));
        self.reads_owed_from = nearest.map(|_| cleaned);
        nearest.map(|(index, _)| Choice::Command(index))
    }

    /// Whatever has waited too long goes first, and otherwise whatever the head can reach soonest. Buffered writes
    /// give way to commands, unless something waits for them.
    #[inline]
    pub(super) fn choose(&self, now: Time) -> Option<Choice> {
        match (self.commands.len(), self.buffer.runs.len()) {
            (0, 0) => None,
            (1, 0) if self.blocked.is_empty() && self.buffer.flushes.first_waiter().is_none() => {
                Some(Choice::Command(0))
            }
            _ => self.choose_among_several(now),
        }
    }

    fn choose_among_several(&self, now: Time) -> Option<Choice> {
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
            .min_by_key(|&(_, place, ready)| match self.reorder_by {
                ReorderBy::Rotation => self.arm.arrival_at(place, ready.max(now)),
                ReorderBy::Seek => ready.max(now) + self.arm.mechanics.seek_time(self.arm.head, place),
            })
            .map(|candidate| candidate.0)
    }

    pub(super) fn start(&mut self, ctx: &mut Context<'_>, choice: Choice) {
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
        let is_unbuffered_entry = route == Route::Log && matches!(choice, Choice::Command(_));
        if op == Op::Write
            && (!self.recording.has_room_for(&bytes, route) || is_unbuffered_entry && !self.recording.admit_to_log())
        {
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
        if self.passed.is_some() {
            self.passed = Some(self.passing_before(bytes.start));
        }
        let mut transfer = Time::ZERO;
        while !bytes.is_empty() {
            let stretch = self.recording.locate(bytes.start);
            bytes.start = stretch.end.min(bytes.end);
            transfer += self.arm.sweep(stretch.address..stretch.address_of(bytes.start));
        }
        transfer
    }

    /// The host's data that passes the head before it reaches `offset`. Only data that lies in a row with that counts.
    fn passing_before(&self, offset: u64) -> [Range<u64>; 2] {
        let (arm, address) = (&self.arm, self.recording.locate(offset).address);
        arm.mechanics.passing_before(arm.head, arm.mechanics.place(address), arm.free_at()).map(|addresses| {
            let [start, end] = [addresses.start, addresses.end].map(|at| (at + offset).saturating_sub(address));
            let stretch = self.recording.locate(start);
            if stretch.address == addresses.start { start..end.min(stretch.end) } else { start..start }
        })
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
            && self.recording.admit_to_log()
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

    pub(super) fn end_log_entry(&mut self, ctx: &mut Context<'_>) {
        for command in self.logged_commands.drain(..) {
            self.cache.insert(command.bytes);
            ctx.complete(command.id);
        }
        self.logged_runs.drain(..).for_each(|(bytes, epoch)| self.buffer.retire(bytes, epoch));
    }

    pub(super) fn start_cleaning(&mut self, ctx: &mut Context<'_>, urgency: Urgency) -> Job {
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

    pub(super) fn catch_up_read_ahead(&mut self, ctx: &mut Context<'_>, time: Time) {
        if let Some((head, bytes, chain)) = self.cache.catch_up(&self.arm.mechanics, time) {
            self.arm.head = head;
            let chain = ctx.because(chain, self.read_ahead_cause);
            ctx.record_media(Op::Read, &[(chain, bytes)]);
        }
    }
}

//! A write-ahead log: a series of files, each kept until its edits have been flushed.

use std::collections::VecDeque;

use stacksim_core::{Chain, Class, Completion, Context, Object, ObjectId, Op, RequestId, Status, Time};

use super::{Archive, Channel};

#[derive(Debug, Clone, Copy)]
pub(crate) struct LogSettings {
    pub directory: ObjectId,
    pub roll_bytes: u64,
    pub syncs_in_flight: usize,
    /// Whether each write is followed by an fsync.
    pub is_durable: bool,
    /// How long a file is kept once its edits have been flushed.
    pub retention: Time,
    /// The room that is set aside for each file.
    pub preallocated_bytes: u64,
    /// What is done to a file that is full: a close, or an op that comes before that.
    pub ending: Op,
}

struct LogFile {
    number: u64,
    object: ObjectId,
    bytes: u64,
    begun: Time,
    unfinished_groups: u32,
    stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Creating,
    Open,
    Closing,
    Closed,
}

/// Entries that go out in one write.
struct Group {
    file: ObjectId,
    offset: u64,
    bytes: u64,
    chain: Chain,
    waiters: Vec<RequestId>,
    is_written: bool,
}

impl Group {
    #[inline]
    fn write(&self, ctx: &mut Context<'_>, channel: Channel) {
        Channel { chain: self.chain, ..channel }.transfer(
            ctx,
            Op::Write,
            self.file,
            self.offset..self.offset + self.bytes,
        );
    }
}

pub(crate) struct WriteAheadLog {
    pub archive: Archive,
    settings: LogSettings,
    channel: Channel,
    /// Oldest first.
    files: VecDeque<LogFile>,
    /// The file that takes the next entry. It is made only then.
    current_number: u64,
    oldest_needed: u64,
    /// Of all its files.
    pub live_bytes: u64,
    waiting: VecDeque<Group>,
    in_flight: VecDeque<Group>,
    spare_lists: Vec<Vec<RequestId>>,
}

impl WriteAheadLog {
    pub fn new(settings: LogSettings, channel: Channel) -> Self {
        Self {
            archive: Archive::new(settings.retention),
            settings,
            channel,
            files: VecDeque::new(),
            current_number: 0,
            oldest_needed: 0,
            live_bytes: 0,
            waiting: VecDeque::new(),
            in_flight: VecDeque::new(),
            spare_lists: Vec::new(),
        }
    }

    pub fn current_number(&self) -> u64 {
        self.current_number
    }

    /// Each file that has not been archived, with its size.
    pub fn files(&self) -> impl Iterator<Item = (ObjectId, u64)> {
        self.files.iter().map(|file| (file.object, file.bytes))
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// Adds an entry to the current file, and completes `waiters` once it is synced.
    pub fn append(
        &mut self,
        ctx: &mut Context<'_>,
        chain: Chain,
        bytes: u64,
        waiters: impl Iterator<Item = RequestId>,
    ) {
        self.channel.chain = self.channel.chain.in_phase(chain.is_warm_up());
        if self.current().is_none() {
            self.create(ctx);
        }
        let file = self.files.back_mut().expect("there is a current file");
        let goes_now = self.waiting.is_empty()
            && self.in_flight.len() < self.settings.syncs_in_flight
            && file.stage == Stage::Open;
        let groups = if goes_now { &mut self.in_flight } else { &mut self.waiting };
        if goes_now || !groups.back().is_some_and(|group| group.file == file.object && group.chain == chain) {
            let waiters = self.spare_lists.pop().unwrap_or_default();
            groups.push_back(Group {
                file: file.object,
                offset: file.bytes,
                bytes: 0,
                chain,
                waiters,
                is_written: false,
            });
            file.unfinished_groups += 1;
        }
        let group = groups.back_mut().expect("there is a group to join");
        group.waiters.extend(waiters);
        group.bytes += bytes;
        file.bytes += bytes;
        self.live_bytes += bytes;
        if file.bytes >= self.settings.roll_bytes {
            self.current_number += 1;
        }
        if goes_now {
            group.write(ctx, self.channel);
        }
    }

    pub fn roll_if_older_than(&mut self, ctx: &mut Context<'_>, age: Time) {
        if self.current().is_some_and(|file| ctx.now() - file.begun >= age) {
            self.current_number += 1;
            self.retire_files(ctx);
        }
    }

    /// Says which is the oldest file with edits that are not flushed, if any has them.
    pub fn keep_from(&mut self, ctx: &mut Context<'_>, number: Option<u64>) {
        self.oldest_needed = number.unwrap_or(self.current_number);
        self.retire_files(ctx);
    }

    pub fn on_completion(&mut self, ctx: &mut Context<'_>, completion: &Completion) {
        let object = completion.request.object();
        match completion.request.op {
            // If the create has failed, so will the writes, and their clients hear of it.
            Op::Create if self.settings.preallocated_bytes > 0 => {
                self.channel.command_up_to(ctx, Op::Allocate, object, self.settings.preallocated_bytes)
            }
            Op::Create | Op::Allocate => self.file_mut(object).stage = Stage::Open,
            Op::Fsync | Op::WriteBack if self.file_mut(object).stage == Stage::Closing => {
                self.channel.command(ctx, Op::Close, object)
            }
            Op::Close => self.file_mut(object).stage = Stage::Closed,
            Op::Delete => ctx.objects().remove(object),
            _ => self.end_step(ctx, completion),
        }
        if !self.waiting.is_empty() {
            self.send_waiting(ctx);
        }
        // Most completions are of the current file's writes, and free nothing.
        if self.current().is_none_or(|file| file.object != object) {
            self.retire_files(ctx);
        }
    }

    fn end_step(&mut self, ctx: &mut Context<'_>, completion: &Completion) {
        let Completion { request, status, .. } = *completion;
        let is_its_group = |group: &Group| {
            group.file == request.object()
                && if request.op == Op::Write { group.offset == request.offset } else { group.is_written }
        };
        let index = self.in_flight.iter().position(is_its_group).expect("each write and fsync has its group");
        if request.op == Op::Write && self.settings.is_durable && status == Status::Ok {
            let group = &mut self.in_flight[index];
            group.is_written = true;
            group.waiters.iter().for_each(|&id| ctx.note_wait(id));
            return Channel { chain: group.chain, ..self.channel }.command(ctx, Op::Fsync, group.file);
        }
        let group = if index == 0 { self.in_flight.pop_front() } else { self.in_flight.remove(index) };
        let mut group = group.expect("it has just been found");
        group.waiters.drain(..).for_each(|id| ctx.complete_with(id, status));
        self.spare_lists.push(group.waiters);
        self.file_mut(group.file).unfinished_groups -= 1;
        if status != Status::Ok && self.current().is_some_and(|file| file.object == group.file) {
            self.current_number += 1;
        }
    }

    fn current(&self) -> Option<&LogFile> {
        self.files.back().filter(|file| file.number == self.current_number)
    }

    fn file_mut(&mut self, object: ObjectId) -> &mut LogFile {
        self.files.iter_mut().rfind(|file| file.object == object).expect("a file in use is kept")
    }

    fn create(&mut self, ctx: &mut Context<'_>) {
        let (number, begun) = (self.current_number, ctx.now());
        let mut file = Object::file(self.settings.directory, format!("wal.{number}"));
        file.class = Class::Log;
        let object = ctx.objects().add(file);
        self.channel.command(ctx, Op::Create, object);
        self.files.push_back(LogFile { number, object, bytes: 0, begun, unfinished_groups: 0, stage: Stage::Creating });
    }

    fn send_waiting(&mut self, ctx: &mut Context<'_>) {
        while self.in_flight.len() < self.settings.syncs_in_flight
            && let Some(file) = self.waiting.front().map(|group| group.file)
            && self.file_mut(file).stage == Stage::Open
            && let Some(group) = self.waiting.pop_front()
        {
            group.write(ctx, self.channel);
            self.in_flight.push_back(group);
        }
    }

    fn retire_files(&mut self, ctx: &mut Context<'_>) {
        for file in &mut self.files {
            if file.stage == Stage::Open && file.number < self.current_number && file.unfinished_groups == 0 {
                file.stage = Stage::Closing;
                self.channel.command(ctx, self.settings.ending, file.object);
            }
        }
        while let Some(file) = self.files.front()
            && file.stage == Stage::Closed
            && file.number < self.oldest_needed
        {
            self.archive.add(ctx, file.object, self.channel);
            self.live_bytes -= file.bytes;
            self.files.pop_front();
        }
    }
}

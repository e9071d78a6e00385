//! A flush or a compaction: creates a file, reads and merges the inputs while writing it, and closes it.

use std::ops::Range;

use stacksim_core::{Bandwidth, Completion, Context, Flags, ObjectId, Op, Request, Status, Time};

use super::Channel;
use crate::shared::{Transfer, length};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Streaming {
    pub piece_bytes: u64,
    /// The most reads in flight, and the most writes.
    pub window: u32,
    /// The room that is set aside for the output at the start.
    pub preallocated_bytes: u64,
    /// Marks for the writes alone, and for the reads alone.
    pub write_flags: Flags,
    pub read_flags: Flags,
    /// What is done to the output once it is written, before it is closed.
    pub ending: &'static [Op],
}

impl Streaming {
    pub const fn plain(piece_bytes: u64, window: u32) -> Self {
        Self {
            piece_bytes,
            window,
            preallocated_bytes: 0,
            write_flags: Flags::NONE,
            read_flags: Flags::NONE,
            ending: &[],
        }
    }
}

/// The processor time to merge `input_bytes` into `output_bytes`, both as they are stored.
pub(crate) fn merge_time(
    [input_bytes, output_bytes]: [u64; 2],
    compression_ratio: f64,
    [merge_rate, compression_rate]: [Bandwidth; 2],
) -> Time {
    let compressed_bytes = if compression_ratio > 1.0 { output_bytes } else { 0 };
    let span = merge_rate.time_for(input_bytes) + compression_rate.time_for(compressed_bytes);
    Time::from_s_f64(span.s() * compression_ratio)
}

pub(crate) struct Job {
    channel: Channel,
    streaming: Streaming,
    inputs: Vec<(ObjectId, Transfer)>,
    output: ObjectId,
    writes: Transfer,
    /// The processor time for all of the output, which one thread makes piece by piece.
    cpu: Time,
    merges: Transfer,
    reads_in_flight: u32,
    writes_in_flight: u32,
    is_open: bool,
    status: Status,
    /// A throttle sets this, and raises it step by step.
    pub allowed_bytes: u64,
}

impl Job {
    pub fn start(
        ctx: &mut Context<'_>,
        channel: Channel,
        streaming: Streaming,
        inputs: impl IntoIterator<Item = (ObjectId, Range<u64>)>,
        (output, output_bytes): (ObjectId, u64),
        cpu: Time,
    ) -> Self {
        channel.command(ctx, Op::Create, output);
        let transfer = |bytes| Transfer::new(bytes, streaming.piece_bytes, streaming.window);
        Self {
            channel,
            streaming,
            inputs: inputs.into_iter().map(|(file, bytes)| (file, transfer(bytes))).collect(),
            output,
            writes: transfer(0..output_bytes),
            cpu,
            merges: Transfer::new(0..output_bytes, streaming.piece_bytes, 1),
            reads_in_flight: 0,
            writes_in_flight: 0,
            is_open: false,
            status: Status::Ok,
            allowed_bytes: u64::MAX,
        }
    }

    /// Returns how the job ended, if it has.
    pub fn on_completion(&mut self, ctx: &mut Context<'_>, completion: &Completion) -> Option<Status> {
        let Completion { request, status, .. } = *completion;
        self.status = self.status.max(status);
        match request.op {
            _ if completion.port.is_none() => self.merges.end_piece(request.length, status),
            Op::Create if self.streaming.preallocated_bytes > 0 => {
                self.channel.command_up_to(ctx, Op::Allocate, self.output, self.streaming.preallocated_bytes)
            }
            Op::Create | Op::Allocate => self.is_open = true,
            Op::Read => {
                let input = self.inputs.iter_mut().find(|input| input.0 == request.object());
                input.expect("only inputs are read").1.end_piece(request.length, status);
                self.reads_in_flight -= 1;
            }
            Op::Write => {
                self.writes.end_piece(request.length, status);
                self.writes_in_flight -= 1;
            }
            Op::Close => return Some(self.status),
            _ => self.go_on_ending(ctx),
        }
        self.advance(ctx);
        None
    }

    fn go_on_ending(&mut self, ctx: &mut Context<'_>) {
        let op = self.streaming.ending.split_off_first().copied().unwrap_or(Op::Close);
        let bytes = if op == Op::Truncate { self.writes.total_bytes() } else { 0 };
        self.channel.command_up_to(ctx, op, self.output, bytes);
    }

    pub fn next_write_bytes(&self) -> u64 {
        self.streaming.piece_bytes.min(self.writes.total_bytes() - self.writes.sent_bytes())
    }

    /// Whether it has more to write, and has sent all that `allowed_bytes` lets it.
    pub fn is_held_back(&self) -> bool {
        self.status == Status::Ok && self.writes.has_unsent() && self.writes.sent_bytes() >= self.allowed_bytes
    }

    /// It ends as a failure, once what it has sent is back.
    pub fn abandon(&mut self, ctx: &mut Context<'_>) {
        self.status = Status::IoError;
        self.advance(ctx);
    }

    pub fn sent_bytes(&self) -> u64 {
        self.writes.sent_bytes()
    }

    pub fn advance(&mut self, ctx: &mut Context<'_>) {
        if !self.is_open {
            return;
        }
        if self.status == Status::Ok {
            self.read(ctx);
            self.write(ctx);
            self.merge(ctx);
        }
        let is_over = self.status != Status::Ok || self.writes.outcome().is_some();
        let is_merging = self.merges.sent_bytes() > self.merges.done_bytes();
        if is_over && !is_merging && self.reads_in_flight + self.writes_in_flight == 0 {
            self.is_open = false;
            self.go_on_ending(ctx);
        }
    }

    /// The output that this much of the inputs makes.
    fn output_from(&self, input_bytes: fn(&Transfer) -> u64) -> u64 {
        let sum =
            |bytes: fn(&Transfer) -> u64| self.inputs.iter().map(|input| u128::from(bytes(&input.1))).sum::<u128>();
        let total_bytes = self.writes.total_bytes();
        let made = (u128::from(total_bytes) * sum(input_bytes)).checked_div(sum(Transfer::total_bytes));
        made.map_or(total_bytes, |bytes| bytes as u64)
    }

    /// A merge goes through all its inputs at the same pace, and only a little ahead of its output.
    fn read(&mut self, ctx: &mut Context<'_>) {
        let lead_bytes = 2 * u64::from(self.streaming.window) * self.streaming.piece_bytes;
        while self.reads_in_flight < self.streaming.window
            && self.output_from(Transfer::sent_bytes) < self.writes.done_bytes() + lead_bytes
        {
            let progress = |reads: &Transfer| reads.sent_bytes() as f64 / reads.total_bytes() as f64;
            let unread = self.inputs.iter_mut().filter(|input| input.1.has_unsent());
            let Some((file, reads)) = unread.min_by(|a, b| progress(&a.1).total_cmp(&progress(&b.1))) else { return };
            let Some(piece) = reads.next_piece() else { return };
            Channel { flags: self.channel.flags | self.streaming.read_flags, ..self.channel }.transfer(
                ctx,
                Op::Read,
                *file,
                piece,
            );
            self.reads_in_flight += 1;
        }
    }

    /// The thread makes the next piece once it has sent the last.
    fn merge(&mut self, ctx: &mut Context<'_>) {
        if self.merges.sent_bytes() == self.writes.sent_bytes()
            && let Some(piece) = self.merges.next_piece_within(self.output_from(Transfer::done_bytes))
        {
            let about = Request::new(Op::Write, piece.start, length(&piece), self.channel.chain);
            let (step, share) =
                (ctx.step(about, self.channel.topic.reply()), about.length as f64 / self.merges.total_bytes() as f64);
            ctx.compute_for(step, self.channel.origin, Time::from_s_f64(self.cpu.s() * share));
            ctx.complete(step);
        }
    }

    fn write(&mut self, ctx: &mut Context<'_>) {
        while !self.is_held_back()
            && let Some(piece) = self.writes.next_piece_within(self.merges.done_bytes())
        {
            Channel { flags: self.channel.flags | self.streaming.write_flags, ..self.channel }.transfer(
                ctx,
                Op::Write,
                self.output,
                piece,
            );
            self.writes_in_flight += 1;
        }
    }
}

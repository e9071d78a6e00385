//! Fills a spare with what a failed disk held, from its first byte to its last.

use std::collections::VecDeque;

use stacksim_core::{Cause, Completion, Context, Flags, Link, Op, Port, Request, Status, Time};

use super::{Raid, Topic, layout::Layout};

pub(super) struct Rebuild {
    pub disk: usize,
    pub spare: Port,
    /// The spare serves the bytes before this.
    pub written_bytes: u64,
    read_bytes: u64,
    /// The reads left of each piece from `written_bytes` on.
    reading: VecDeque<usize>,
    writes_in_flight: usize,
    cause: Cause,
    piece_bytes: u64,
    window: usize,
    throttle: Link,
    next_allowed: Time,
    is_timer_set: bool,
    pub began: Time,
    pub ended: Option<Time>,
    pub is_abandoned: bool,
}

impl Rebuild {
    pub fn new(config: &Raid, disk: usize, spare: Port, cause: Cause, now: Time) -> Self {
        Self {
            disk,
            spare,
            written_bytes: 0,
            read_bytes: 0,
            reading: VecDeque::new(),
            writes_in_flight: 0,
            cause,
            piece_bytes: config.rebuild_request.0,
            window: config.rebuild_window as usize,
            throttle: Link::new(config.rebuild_rate),
            next_allowed: now,
            is_timer_set: false,
            began: now,
            ended: None,
            is_abandoned: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.ended.is_none() && !self.is_abandoned
    }

    pub fn advance(&mut self, ctx: &mut Context<'_>, layout: &Layout, ports: &[Port]) {
        if !self.is_running() {
            return;
        }
        let (piece_bytes, end) = (self.piece_bytes, layout.disk_bytes);
        let chain = ctx.because(ctx.own_chain(), self.cause);
        let piece =
            |op, offset: u64| Request::new(op, offset, piece_bytes.min(end - offset), chain).with(Flags::BACKGROUND);
        while self.reading.front() == Some(&0) {
            let write = piece(Op::Write, self.written_bytes);
            ctx.send(self.spare, write, Topic::Rebuild.reply());
            self.reading.pop_front();
            (self.written_bytes, self.writes_in_flight) = (write.end(), self.writes_in_flight + 1);
        }
        while self.read_bytes < end && self.reading.len() + self.writes_in_flight < self.window {
            if self.next_allowed > ctx.now() {
                if !std::mem::replace(&mut self.is_timer_set, true) {
                    ctx.set_timer(self.next_allowed, Topic::Rebuild.tag());
                }
                break;
            }
            let ((disks, needed), read) = (layout.sources_of(self.disk), piece(Op::Read, self.read_bytes));
            let sources: Vec<_> = ports[disks].iter().filter(|&&port| !ctx.has_failed(port)).take(needed).collect();
            if sources.len() < needed {
                self.is_abandoned = true;
                return;
            }
            sources.into_iter().for_each(|&port| ctx.send(port, read, Topic::Rebuild.reply()));
            self.reading.push_back(needed);
            (self.read_bytes, self.next_allowed) = (read.end(), self.throttle.carry(ctx.now(), read.length));
        }
        self.ended = (self.written_bytes == end && self.writes_in_flight == 0).then_some(ctx.now());
    }

    /// Takes note of a completion, or else of its timer. [`Rebuild::advance`] must follow.
    pub fn note(&mut self, completion: Option<Completion>) {
        self.is_abandoned |= completion.is_some_and(|completion| completion.status != Status::Ok);
        match completion.map(|completion| completion.request) {
            None => self.is_timer_set = false,
            Some(read) if read.op == Op::Read => {
                self.reading[((read.offset - self.written_bytes) / self.piece_bytes) as usize] -= 1
            }
            Some(_) => self.writes_in_flight -= 1,
        }
    }
}

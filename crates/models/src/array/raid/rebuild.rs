//! Fills a spare with what a failed disk held, from its first byte to its last.

use std::collections::VecDeque;

use stacksim_core::{Chain, Completion, Context, Flags, Op, Port, Reply, Request, Status, Time};

use super::{
    Raid,
    layer::{Array, REBUILD_TAG},
};
use crate::shared::Link;

pub(super) struct Rebuild {
    pub disk: usize,
    pub spare: Port,
    /// The spare serves the bytes before this.
    pub written_bytes: u64,
    read_bytes: u64,
    /// The reads left of each piece from `written_bytes` on.
    reading: VecDeque<usize>,
    writes_in_flight: usize,
    throttle: Link,
    next_allowed: Time,
    is_timer_set: bool,
    pub began: Time,
    pub ended: Option<Time>,
    pub is_abandoned: bool,
}

impl Rebuild {
    pub fn new(config: &Raid, disk: usize, spare: Port, now: Time) -> Self {
        Self {
            disk,
            spare,
            written_bytes: 0,
            read_bytes: 0,
            reading: VecDeque::new(),
            writes_in_flight: 0,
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
}

impl Array {
    pub fn advance_rebuild(&mut self, ctx: &mut Context<'_>) {
        let Some(rebuild) = self.rebuild.as_mut().filter(|rebuild| rebuild.is_running()) else { return };
        let (piece_bytes, end) = (self.config.rebuild_request.0, self.layout.disk_bytes);
        let chain = ctx.because(Chain::USER.in_phase(!ctx.is_measuring()), self.causes.rebuild);
        let piece =
            |op, offset: u64| Request::new(op, offset, piece_bytes.min(end - offset), chain).with(Flags::BACKGROUND);
        while rebuild.reading.front() == Some(&0) {
            let write = piece(Op::Write, rebuild.written_bytes);
            ctx.send(rebuild.spare, write, Reply::Tag(REBUILD_TAG));
            rebuild.reading.pop_front();
            (rebuild.written_bytes, rebuild.writes_in_flight) = (write.end(), rebuild.writes_in_flight + 1);
        }
        while rebuild.read_bytes < end
            && rebuild.reading.len() + rebuild.writes_in_flight < self.config.rebuild_window as usize
        {
            if rebuild.next_allowed > ctx.now() {
                if !std::mem::replace(&mut rebuild.is_timer_set, true) {
                    ctx.set_timer(rebuild.next_allowed, REBUILD_TAG);
                }
                break;
            }
            let ((disks, needed), read) = (self.layout.sources_of(rebuild.disk), piece(Op::Read, rebuild.read_bytes));
            let sources: Vec<_> =
                self.ports[disks].iter().filter(|&&port| !ctx.has_failed(port)).take(needed).collect();
            if sources.len() < needed {
                rebuild.is_abandoned = true;
                return;
            }
            sources.into_iter().for_each(|&port| ctx.send(port, read, Reply::Tag(REBUILD_TAG)));
            rebuild.reading.push_back(needed);
            (rebuild.read_bytes, rebuild.next_allowed) = (read.end(), rebuild.throttle.carry(ctx.now(), read.length));
        }
        rebuild.ended = (rebuild.written_bytes == end && rebuild.writes_in_flight == 0).then_some(ctx.now());
    }

    pub fn continue_rebuild(&mut self, ctx: &mut Context<'_>, completion: Option<Completion>) {
        let Some(rebuild) = &mut self.rebuild else { return };
        rebuild.is_abandoned |= completion.is_some_and(|completion| completion.status != Status::Ok);
        match completion.map(|completion| completion.request) {
            None => rebuild.is_timer_set = false,
            Some(read) if read.op == Op::Read => {
                rebuild.reading[((read.offset - rebuild.written_bytes) / self.config.rebuild_request.0) as usize] -= 1
            }
            Some(_) => rebuild.writes_in_flight -= 1,
        }
        self.advance_rebuild(ctx);
    }
}

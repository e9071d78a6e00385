//! Sends dirty pages down, and makes writers and flushes wait for that.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use stacksim_core::{
    Cause, Class, Completion, Context, Flags, Op, Reply, Request, RequestId, Status, Time, config::Site,
};

use super::{Cache, Topic, dirty::DirtyPages, file_ends::FileEnds, lower::Lower, throttle::Throttle};
use crate::shared::{Epoch, length};

/// What it costs the simulator to list a run of dirty pages, and to take it off the list.
const EFFORT_PER_WRITE: u64 = 6;

/// The most writes outstanding, however many the devices below would take.
const MAX_WINDOW: u64 = 1024;

/// What to do once a file's writes are done.
pub(super) enum Then {
    Forward(RequestId, Request),
    /// Counts a file off for this entry of `controls`.
    CountOff(usize),
}

pub(super) struct WriteBack {
    pub dirty: DirtyPages<Then>,
    throttle: Throttle,
    cause: Cause,
    /// Requests that wait behind a stalled writer, since none may overtake a write to its file.
    stalled: VecDeque<(RequestId, Request)>,
    /// The writer whose pages took the cache past its limit.
    over_limit: Option<RequestId>,
    /// Controls that wait, each with the number of files that it waits for.
    controls: slab::Slab<(RequestId, usize)>,
    free_window: u64,
    /// The files whose clone or rename waits for another file's pages. Nothing later may overtake that.
    held_files: Vec<u64>,
    /// The files of which a write has failed since their last fsync, which is to say so.
    failures: FxHashMap<u64, Status>,
    expire: Time,
    check_every: Time,
    max_write_bytes: u64,
    is_timer_set: bool,
    has_been_dirty: bool,
    written_pages: u64,
    file_haste: f64,
    file_ends: Option<FileEnds>,
    pub stalls: u64,
    pub pauses: u64,
}

fn has_two_files(request: &Request) -> bool {
    matches!(request.op, Op::Clone | Op::Rename)
}

impl WriteBack {
    pub fn new(config: &Cache, site: &mut Site<'_>) -> Self {
        let [background_pages, limit_pages] =
            [config.dirty_background, config.dirty_limit].map(|own| own.of(config.pages()));
        Self {
            dirty: DirtyPages::new(config, background_pages, limit_pages),
            throttle: Throttle::new(background_pages, limit_pages, site.long_run().unwrap_or_default().life_divisor),
            cause: site.cause("write-back"),
            stalled: VecDeque::new(),
            over_limit: None,
            controls: slab::Slab::new(),
            free_window: site.children()[0].1.queue_depth.clamp(1, MAX_WINDOW),
            held_files: Vec::new(),
            failures: FxHashMap::default(),
            expire: config.dirty_expire,
            check_every: config.dirty_check,
            max_write_bytes: config.max_write.0.max(config.page.0),
            is_timer_set: false,
            has_been_dirty: false,
            written_pages: 0,
            file_haste: config.file_haste,
            file_ends: FileEnds::if_shrunk(site, config.page.0),
            stalls: 0,
            pauses: 0,
        }
    }

    /// Whether a request would have nothing to wait behind.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.stalled.is_empty() && self.over_limit.is_none() && self.held_files.is_empty()
    }

    #[inline]
    pub fn has_room_for(&self, pages: u64) -> bool {
        self.dirty.unwritten_pages() + pages <= self.throttle.free_pages
    }

    /// Takes anything but a read.
    pub fn accept(&mut self, ctx: &mut Context<'_>, lower: &Lower, id: RequestId, request: Request) {
        if self.is_open() {
            self.apply(ctx, lower, id, request);
        } else {
            self.stalled.push_back((id, request));
        }
        self.advance(ctx, lower);
        self.stalls += u64::from(request.op == Op::Write && self.over_limit.is_some());
    }

    pub fn on_written(&mut self, ctx: &mut Context<'_>, lower: &Lower, epoch: Epoch, completion: Completion) {
        let request = completion.request;
        ctx.note_unreported(&request, completion.status);
        if completion.status != Status::Ok {
            self.failures.insert(request.target, completion.status);
        }
        self.free_window += 1;
        let pages = length(&lower.pages_touched(&request));
        self.throttle.end_write(ctx.now(), pages);
        let ready = self.dirty.end_write(request.target, pages, epoch);
        for then in ready {
            self.resume(ctx, lower, then);
        }
        self.advance(ctx, lower);
    }

    pub fn on_timer(&mut self, ctx: &mut Context<'_>, lower: &Lower) {
        self.is_timer_set = false;
        self.dirty.expire_until(ctx.now() - self.expire);
        self.advance(ctx, lower);
    }

    /// Lets through whatever may go on, and sends the writes that are called for.
    #[inline]
    pub fn advance(&mut self, ctx: &mut Context<'_>, lower: &Lower) {
        if !(self.is_timer_set && self.stalled.is_empty() && self.over_limit.is_none() && self.dirty.is_resting()) {
            self.advance_all(ctx, lower);
        }
    }

    fn advance_all(&mut self, ctx: &mut Context<'_>, lower: &Lower) {
        loop {
            if let Some(writer) = self.over_limit.take_if(|_| self.dirty.unwritten_pages() <= self.dirty.limit_pages) {
                ctx.complete(writer);
            }
            let Some((id, request)) = self.stalled.front().copied().filter(|_| self.over_limit.is_none()) else {
                break;
            };
            let is_held = |&file: &u64| file == request.target || Some(file.into()) == request.other_object();
            if self.held_files.iter().any(is_held) {
                break;
            }
            self.stalled.pop_front();
            self.apply(ctx, lower, id, request);
        }
        while self.free_window > 0
            && let Some(write) = self.dirty.next_write(ctx.now(), self.over_limit.is_some())
        {
            (self.free_window, self.written_pages) = (self.free_window - 1, self.written_pages + length(&write.pages));
            let mut request =
                lower.request(Op::Write, write.object, &write.pages, ctx.because(write.chain, self.cause));
            if let Some(ends) = self.file_ends.as_mut().filter(|_| !lower.is_device()) {
                ends.round(ctx, &mut request, write.is_urgent);
                self.dirty.leave_unwritten(length(&write.pages) - length(&lower.pages_touched(&request)));
            }
            let flags = if write.is_urgent { Flags::NONE } else { Flags::BACKGROUND };
            ctx.send(lower.port, request.with(flags), Topic::WriteBack(write.epoch).reply());
            self.throttle.begin_write(ctx.now());
            ctx.record_effort(EFFORT_PER_WRITE);
        }
        if !self.is_timer_set
            && let Some(oldest) = self.dirty.oldest()
        {
            let due = (oldest + self.expire).max(ctx.now() + Time::from_ns(1));
            ctx.set_timer(self.check_every * due.ns().div_ceil(self.check_every.ns()), 0);
            (self.is_timer_set, self.has_been_dirty) = (true, true);
        }
    }

    fn apply(&mut self, ctx: &mut Context<'_>, lower: &Lower, id: RequestId, request: Request) {
        let file = request.target;
        let written_first = match request.op {
            Op::Write if request.flags.without(Flags::FUA | Flags::DIRECT) == request.flags => {
                let before = self.dirty.unwritten_pages();
                self.dirty.add(file, lower.pages_touched(&request), request.chain, ctx.now());
                let after = self.dirty.unwritten_pages();
                if let Some(end) = self.throttle.pause_end(ctx.now(), request.chain, after - before, after) {
                    ctx.hold_until(id, end);
                    self.pauses += 1;
                }
                self.over_limit = Some(id);
                return;
            }
            Op::Control(_) => return self.write_everything(ctx, lower, id),
            Op::Write if request.flags.contains(Flags::DIRECT) && request.length > self.max_write_bytes => {
                self.dirty.remove(file, lower.pages_covered(&request));
                for offset in (request.offset..request.end()).step_by(self.max_write_bytes as usize) {
                    let mut piece = request;
                    (piece.offset, piece.length) = (offset, self.max_write_bytes.min(request.end() - offset));
                    ctx.send(lower.port, piece, Reply::PartOf(id));
                }
                return ctx.complete(id);
            }
            Op::Write | Op::Discard => {
                self.dirty.remove(file, lower.pages_covered(&request));
                None
            }
            Op::Truncate => {
                self.dirty.remove(file, request.end().div_ceil(lower.page.bytes())..u64::MAX);
                None
            }
            Op::Create => {
                self.dirty.remove(file, 0..u64::MAX);
                Some(file)
            }
            Op::Delete | Op::Rename => request.removed_object().map(u64::from).inspect(|&removed| {
                let written_pages = self.pages_written_at_full_size(ctx, removed);
                self.dirty.remove(removed, written_pages..u64::MAX);
            }),
            Op::Clone => {
                self.dirty.remove(file, 0..u64::MAX);
                Some(request.source().into())
            }
            Op::Flush | Op::Fsync | Op::WriteBack => Some(file),
            _ => None,
        };
        match written_first {
            Some(file) => {
                self.held_files.extend(has_two_files(&request).then_some(request.target));
                self.write_then(ctx, lower, file, Then::Forward(id, request));
            }
            None => ctx.forward(lower.port, id, request),
        }
    }

    /// What is still written of a file once it is deleted goes in whole pages, so its end is rounded while that is known.
    pub fn round_end_before_delete(&mut self, lower: &Lower, file: u64) {
        let Some(ends) = &mut self.file_ends else { return };
        let (bytes, page_bytes) = (lower.size_bytes(file), lower.page.bytes());
        if !ends.goes_up(bytes % page_bytes, page_bytes) {
            self.dirty.remove(file, lower.page.index(bytes)..u64::MAX);
        }
    }

    /// A miniature deletes files too soon for them to expire. This is how far one would have been written by now.
    fn pages_written_at_full_size(&self, ctx: &mut Context<'_>, file: u64) -> u64 {
        let Some((since, pages)) = self.dirty.age_and_span(file).filter(|_| self.file_haste > 1.0) else { return 0 };
        let cycles = (ctx.now() - since).s() * self.file_haste / (self.expire.s() + self.check_every.s() / 2.0);
        let is_log = ctx.objects().get(file.into()).is_some_and(|object| object.class == Class::Log);
        match cycles < 1.0 {
            true => 0,
            false if is_log => pages.start + (length(&pages) as f64 * cycles.floor() / cycles) as u64,
            false => pages.end,
        }
    }

    /// How often dirty data has had time to expire, or has been written for lack of room.
    pub fn turnovers(&self, now: Time) -> f64 {
        let expiries = if self.has_been_dirty { now.s() / (self.expire + self.check_every).s() } else { 0.0 };
        expiries.max(self.written_pages as f64 / self.dirty.limit_pages.max(1) as f64)
    }

    fn write_everything(&mut self, ctx: &mut Context<'_>, lower: &Lower, id: RequestId) {
        let files = self.dirty.objects();
        let control = self.controls.insert((id, files.len() + 1));
        for file in files {
            self.write_then(ctx, lower, file, Then::CountOff(control));
        }
        self.resume(ctx, lower, Then::CountOff(control));
    }

    fn write_then(&mut self, ctx: &mut Context<'_>, lower: &Lower, file: u64, then: Then) {
        if let Some(then) = self.dirty.write_and_wait(file, then) {
            self.resume(ctx, lower, then);
        }
    }

    fn resume(&mut self, ctx: &mut Context<'_>, lower: &Lower, then: Then) {
        match then {
            Then::Forward(id, request) => {
                self.held_files.retain(|&file| !has_two_files(&request) || file != request.target);
                let is_sync = matches!(request.op, Op::Fsync | Op::Flush);
                if let Some(status) = is_sync.then(|| self.failures.remove(&request.target)).flatten() {
                    ctx.note_status(id, status);
                }
                ctx.forward(lower.port, id, request);
            }
            Then::CountOff(control) => {
                self.controls[control].1 -= 1;
                if self.controls[control].1 == 0 {
                    ctx.complete(self.controls.remove(control).0);
                }
            }
        }
    }
}

//! Gathers writes that follow one another into whole stripes, as md does by delaying those that would have to read.
//!
//! A write waits only while an earlier one of its run is under way, so a lone writer never does.

use std::{collections::VecDeque, ops::Range};

use rustc_hash::FxHashMap;
use slab::Slab;
use stacksim_core::{Context, Request, RequestId, Status, Time};

use super::{Array, Topic};
use crate::shared::overlap;

struct Run {
    /// Its range is what is being held back.
    request: Request,
    /// Each with its bytes, in order.
    held: VecDeque<(RequestId, Range<u64>)>,
    /// Its updates that are under way, and the timers that are to end it.
    users: usize,
}

#[derive(Default)]
pub(super) struct Runs {
    all: Slab<Run>,
    by_end: FxHashMap<u64, usize>,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

impl Array {
    pub(super) fn gather(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if request.length == 0 {
            return;
        }
        let Runs { all, by_end } = &mut self.runs;
        // Writes of different chains stay apart, so that every byte keeps its cause.
        let is_alike =
            |&index: &usize| (all[index].request.chain, all[index].request.flags) == (request.chain, request.flags);
        let continued = by_end.remove(&request.offset).filter(is_alike);
        let index = continued.unwrap_or_else(|| all.insert(Run { request, held: VecDeque::new(), users: 0 }));
        by_end.insert(request.end(), index);
        let run = &mut all[index];
        run.request.length = request.end() - run.request.offset;
        run.held.push_back((id, request.offset..request.end()));
        ctx.hold(id);
        let whole_stripes_end = request.end() - request.end() % self.layout.stripe_bytes();
        self.send_held(ctx, index, if continued.is_some() { whole_stripes_end } else { request.end() });
    }

    /// Makes updates of what a run holds before `end`.
    fn send_held(&mut self, ctx: &mut Context<'_>, index: usize, end: u64) {
        let (request, stripe_bytes) = (self.runs.all[index].request, self.layout.stripe_bytes());
        if end <= request.offset {
            return;
        }
        for band in self.layout.bands(request.offset..end) {
            let stripe = overlap(&(band.stripe * stripe_bytes..(band.stripe + 1) * stripe_bytes), &(0..end));
            let run = &mut self.runs.all[index];
            let waiters =
                run.held.iter().filter(|part| !overlap(&part.1, &stripe).is_empty()).map(|part| part.0).collect();
            run.users += 1;
            self.queue_update(ctx, waiters, &request, band, index);
        }
        let run = &mut self.runs.all[index];
        (run.request.offset, run.request.length) = (end, request.end() - end);
        while let Some((id, _)) = run.held.pop_front_if(|part| part.1.end <= end) {
            ctx.release(id, Status::Ok);
        }
    }

    /// The writer's next requests come at this same instant, and may yet complete the stripe that is held.
    pub(super) fn end_update_of_run(&mut self, ctx: &mut Context<'_>, index: usize) {
        match &self.runs.all[index] {
            Run { users: 1, held, .. } if !held.is_empty() => {
                ctx.set_timer(ctx.now() + Time::from_ns(1), Topic::Run(index).tag())
            }
            _ => self.end_run_if_idle(ctx, index),
        }
    }

    /// One of its users has ended.
    pub(super) fn end_run_if_idle(&mut self, ctx: &mut Context<'_>, index: usize) {
        let run = &mut self.runs.all[index];
        run.users -= 1;
        let end = run.request.end();
        if run.users > 0 {
            return;
        } else if !run.held.is_empty() {
            return self.send_held(ctx, index, end);
        }
        self.runs.all.remove(index);
        if self.runs.by_end.get(&end) == Some(&index) {
            self.runs.by_end.remove(&end);
        }
    }
}

//! Looks each request's pages up, and fetches those that it needs.

use std::ops::Range;

use stacksim_core::{
    Arrival, Cause, Chain, Completion, Context, Control, Findings, Layer, Op, Reply, Request, RequestId, Status, Time,
    config::{ConfigError, Site},
};

use super::{
    Cache, WritePolicy,
    directory::{PREFETCH_PAGES, Span},
    fetches::Fetches,
    lower::Lower,
    tier::Tier,
    write_back::WriteBack,
};
use crate::shared::length;

#[derive(Default)]
struct Counts {
    read_hits: u64,
    read_misses: u64,
    write_hits: u64,
    write_misses: u64,
}

pub(super) struct CacheLayer {
    lower: Lower,
    dram: Tier,
    fetches: Fetches,
    write_back: Option<WriteBack>,
    keeps_writes: bool,
    fill: Cause,
    counts: Counts,
    filled_at: Option<Time>,
    /// Scratch space for the request in hand.
    missed: Vec<Range<u64>>,
    evicted: Vec<Span>,
}

impl CacheLayer {
    pub fn new(config: &Cache, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        Ok(Self {
            lower: Lower::new(site, config.page.0),
            dram: Tier::new(site.policy("policy", &config.policy, config.pages())?, config.pages()),
            fetches: Fetches::default(),
            write_back: (config.write == WritePolicy::Back && config.pages() > 0).then(|| WriteBack::new(config, site)),
            keeps_writes: config.write != WritePolicy::Around,
            fill: site.cause("fill"),
            counts: Counts::default(),
            filled_at: None,
            missed: Vec::new(),
            evicted: Vec::new(),
        })
    }

    #[inline]
    fn read(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let pages = self.lower.pages_touched(request);
        self.lower.extend(ctx, request);
        let misses = self.access(ctx, request.target, pages.clone());
        self.count(request, length(&pages) - misses, misses);
        for index in 0..self.missed.len() {
            self.fetch(ctx, request, self.missed[index].clone());
        }
        self.fetches.join(ctx, id, request.target, &pages);
        ctx.complete(id);
    }

    fn keep_written_pages(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let pages = self.lower.pages_touched(request);
        let old_bytes = self.lower.extend(ctx, request);
        let misses = self.access(ctx, request.target, pages.clone());
        self.count(request, length(&pages) - misses, misses);
        // A page that the write covers in part needs the old data around it.
        let has_old_head = (pages.start * self.lower.page.bytes()) < request.offset.min(old_bytes);
        let has_old_tail = request.end() < (pages.end * self.lower.page.bytes()).min(old_bytes);
        let head = (has_old_head && !pages.is_empty()).then_some(pages.start);
        let tail = (has_old_tail && !pages.is_empty()).then(|| pages.end - 1).filter(|&tail| head != Some(tail));
        for page in head.into_iter().chain(tail) {
            if self.missed.iter().any(|missed| missed.contains(&page)) {
                self.fetch(ctx, request, page..page + 1);
            }
            self.fetches.join(ctx, id, request.target, &(page..page + 1));
        }
    }

    /// Uses `pages` in ascending order. Lists those that were not held in `missed`, and returns their number.
    #[inline]
    fn access(&mut self, ctx: &mut Context<'_>, object: u64, pages: Range<u64>) -> u64 {
        self.missed.clear();
        for mut span in Span::cover(object, pages) {
            while span.mask != 0 {
                let run = self.dram.first_run(span);
                span.mask &= !run.span.mask;
                self.dram.access(run, &mut self.evicted);
                if !run.is_held {
                    run.span.runs().for_each(|pages| push_merged(&mut self.missed, pages));
                    self.write_evicted(ctx);
                }
            }
        }
        if self.filled_at.is_none() && self.dram.held_pages == self.dram.capacity_pages {
            self.filled_at = Some(ctx.now());
        }
        self.missed.iter().map(length).sum()
    }

    #[inline]
    fn write_evicted(&mut self, ctx: &mut Context<'_>) {
        if let Some(write_back) = self.write_back.as_mut().filter(|write_back| write_back.dirty.has_dirty_pages()) {
            for span in &self.evicted {
                span.runs().for_each(|pages| write_back.dirty.write_now(span.key.object, pages));
            }
            write_back.advance(ctx, &self.lower);
        }
        self.evicted.clear();
    }

    /// Reads those of `pages` that are not on their way already.
    #[inline]
    fn fetch(&mut self, ctx: &mut Context<'_>, wanted_by: &Request, mut pages: Range<u64>) {
        while let Some(gap) = self.fetches.begin(wanted_by.target, &mut pages) {
            let mut fill =
                self.lower.request(Op::Read, wanted_by.target, &gap, ctx.because(wanted_by.chain, self.fill));
            fill.origin = wanted_by.origin;
            ctx.send(self.lower.port, fill, Reply::Tag(0));
        }
    }

    #[inline]
    fn count(&mut self, request: &Request, hits: u64, misses: u64) {
        if request.chain.is_warm_up() {
            return;
        }
        if request.op == Op::Read {
            self.counts.read_hits += hits;
            self.counts.read_misses += misses;
        } else {
            self.counts.write_hits += hits;
            self.counts.write_misses += misses;
        }
    }

    fn drop_file(&mut self, object: u64) {
        self.dram.remove_range(object, 0..self.lower.size_bytes(object).div_ceil(self.lower.page.bytes()));
    }

    /// Brings the cached pages in line with a request that is about to go down.
    fn apply(&mut self, ctx: &mut Context<'_>, id: RequestId, request: &Request) {
        let object = request.target;
        match request.op {
            Op::Write if self.keeps_writes => self.keep_written_pages(ctx, id, request),
            Op::Write => {
                self.lower.extend(ctx, request);
                let pages = self.lower.pages_touched(request);
                let hits = self.dram.remove_range(object, pages.clone());
                self.count(request, hits, length(&pages) - hits);
            }
            Op::Discard => _ = self.dram.remove_range(object, self.lower.pages_covered(request)),
            Op::Delete | Op::Rename => {
                if let Some(removed) = request.removed_object() {
                    self.drop_file(removed.into());
                    self.lower.forget(removed.into());
                }
            }
            Op::Create => {
                self.drop_file(object);
                self.lower.set_size(object, 0);
            }
            Op::Clone => {
                self.drop_file(object);
                let source_bytes =
                    self.lower.extend(ctx, &Request::new(Op::Read, 0, 0, Chain::USER).on(request.argument.into()));
                self.lower.set_size(object, source_bytes);
            }
            _ => {}
        }
    }
}

#[inline]
fn push_merged(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

impl Layer for CacheLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.dram.capacity_pages == 0 {
            if matches!(request.op, Op::Read | Op::Write) {
                self.count(&request, 0, length(&self.lower.pages_touched(&request)));
            }
            return ctx.forward(self.lower.port, id, request);
        }
        if request.op == Op::Read {
            return self.read(ctx, id, &request);
        }
        self.apply(ctx, id, &request);
        match &mut self.write_back {
            Some(write_back) => write_back.accept(ctx, &self.lower, id, request),
            None => ctx.forward(self.lower.port, id, request),
        }
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let request = completion.request;
        if let (Op::Write, Some(write_back)) = (request.op, &mut self.write_back) {
            return write_back.on_written(ctx, &self.lower, completion);
        }
        let pages = self.lower.pages_touched(&request);
        self.fetches.end(ctx, request.target, pages.end, completion.status);
        if completion.status != Status::Ok {
            self.dram.remove_range(request.target, pages);
        }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        if let Some(write_back) = &mut self.write_back {
            write_back.on_timer(ctx, &self.lower);
        }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::DropCaches {
            for span in self.dram.spans() {
                self.dram.remove(self.write_back.as_ref().map_or(span, |write_back| write_back.dirty.clean_part(span)));
            }
        } else if let Some(write_back) = &mut self.write_back {
            return write_back.accept(ctx, &self.lower, id, Request::new(Op::Control(control), 0, 0, Chain::USER));
        }
        ctx.complete(id);
    }

    fn prefetch(&self, upcoming: &[Arrival]) {
        for batch in upcoming.as_chunks::<PREFETCH_PAGES>().0 {
            self.dram.prefetch(&std::array::from_fn(|index| self.lower.page.index(batch[index].request.offset)));
        }
    }

    fn begin_measuring(&mut self) {
        self.counts = Counts::default();
        if let Some(write_back) = &mut self.write_back {
            write_back.stalls = 0;
        }
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        let share = |pages: u64| pages as f64 / self.dram.capacity_pages.max(1) as f64;
        record("fill_share", share(self.dram.held_pages));
        if let Some(write_back) = &self.write_back {
            record("dirty_share", share(write_back.dirty.unwritten_pages()));
        }
    }

    fn report(&self, findings: &mut Findings<'_>) {
        let counts = &self.counts;
        findings.add("hits", counts.read_hits + counts.write_hits);
        findings.add("misses", counts.read_misses + counts.write_misses);
        findings.add("dram_read_hits", counts.read_hits);
        findings.add("read_misses", counts.read_misses);
        findings.add("write_stalls", self.write_back.as_ref().map_or(0, |write_back| write_back.stalls));
        findings.largest("filled_at_s", self.filled_at.map_or(f64::INFINITY, Time::s));
        let was_full =
            self.filled_at.is_some_and(|filled_at| findings.had_warm_up && filled_at <= findings.measured_from);
        if !was_full && self.dram.capacity_pages > 0 {
            let advice = match self.filled_at {
                Some(_) => "Set `workload.warmup` to more than its `filled_at_s`.",
                None => "It never filled, so a larger one would do no better; a longer workload may change that.",
            };
            findings.warn(format!(
                "{} had not filled when measuring began, so its hit rate includes a cold start. {advice}",
                findings.layer
            ));
        }
    }

    fn audit(&self) -> Result<(), String> {
        self.dram.audit()?;
        self.write_back.as_ref().map_or(Ok(()), |write_back| write_back.dirty.audit())
    }
}

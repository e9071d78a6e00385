//! The cache as a layer: its state, and which part of it each input goes to.

mod flash_writes;
mod prefetch;
mod reads;
mod stats;
mod tiers;
mod writes;

use std::ops::Range;

use stacksim_core::{
    Cause, Chain, Completion, Context, Control, CpuCost, Findings, Flags, Layer, Op, Request, RequestId, Status, Time,
    config::{ConfigError, Site},
};
use stats::Counts;

use super::{
    Cache, FlashWrite, Foresight, TierSetup, Topic, WritePolicy,
    directory::Span,
    fetches::Fetches,
    flash::Flash,
    flash_write_back::FlashWriteBack,
    lower::Lower,
    streams::Streams,
    tier::{Gone, Tier},
    write_back::WriteBack,
};
use crate::shared::length;

/// What an append needs comes first. A large cluster has too many caches for the processor to keep more of each at hand.
#[repr(C, align(64))]
pub(super) struct CacheLayer {
    cpu: CpuCost,
    writes: Counts,
    /// The pages inserted so far, by which tails grow old. None is fresh while a request waits, as no write may pass that.
    tails_clock: u64,
    lower: Lower,
    dram: Tier,
    flash: Option<Flash>,
    fetches: Fetches,
    streams: Option<Streams>,
    write_back: Option<WriteBack>,
    flash_write_back: Option<FlashWriteBack>,
    foresight: Option<Foresight>,
    keeps_writes: bool,
    keeps_deleted: bool,
    fill_cause: Cause,
    prefetch_cause: Cause,
    reads: Counts,
    filled_at: Option<Time>,
    /// Scratch space for the request in hand.
    missed: Vec<Range<u64>>,
    evicted: Vec<Gone>,
    is_barred: bool,
}

impl CacheLayer {
    pub fn new(config: &Cache, site: &mut Site<'_>) -> Result<Self, ConfigError> {
        let foresight = Foresight::default();
        let flash = Flash::new(config, site, foresight.clone())?;
        let policy = site.policy(
            "policy",
            &config.policy,
            TierSetup { capacity_pages: config.pages(), foresight: foresight.clone() },
        )?;
        // Reading further ahead than half the cache would evict pages before their use.
        let all_pages = config.pages() + flash.as_ref().map_or(0, |flash| flash.tier.capacity_pages);
        let ahead_pages = config.read_ahead.unwrap_or_default().0.div_ceil(config.page.0).min(all_pages / 2);
        let journals_data = site.children()[0].1.journals_data;
        Ok(Self {
            lower: Lower::new(site, config.page.0),
            dram: Tier::new(policy, config.pages()),
            flash_write_back: (config.flash_write == FlashWrite::Back && flash.is_some())
                .then(|| FlashWriteBack::new(site)),
            foresight: foresight.if_wanted(site),
            flash,
            fetches: Fetches::default(),
            streams: (ahead_pages > 0).then(|| Streams::new(ahead_pages)),
            write_back: (config.write == Some(WritePolicy::Back) && config.pages() > 0 && !journals_data)
                .then(|| WriteBack::new(config, site)),
            keeps_writes: config.write != Some(WritePolicy::Around),
            keeps_deleted: config.keeps_deleted,
            cpu: CpuCost::new(config.cpu_time, config.cpu_rate),
            fill_cause: site.cause("fill"),
            prefetch_cause: site.cause("prefetch"),
            reads: Counts::default(),
            writes: Counts::default(),
            tails_clock: 0,
            filled_at: None,
            missed: Vec::new(),
            evicted: Vec::new(),
            is_barred: false,
        })
    }

    fn is_absent(&self) -> bool {
        self.dram.capacity_pages == 0 && self.flash.is_none()
    }

    #[inline(always)]
    fn serve(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if self.is_absent() {
            if matches!(request.op, Op::Read | Op::Write) {
                let pages = length(&self.lower.pages_touched(&request));
                self.count(&request, Counts { all: pages, flash_hits: 0, misses: pages });
            }
            return ctx.forward(self.lower.port, id, request);
        }
        if request.flags.contains(Flags::DIRECT) && !self.lower.is_device() && self.flash_write_back.is_none() {
            return self.pass_by(ctx, id, request);
        } else if matches!(request.op, Op::Read | Op::Write) {
            ctx.compute_for(id, request.origin, self.cpu.of(request.length));
        }
        match request.op {
            _ if self.flash_write_back.is_some() => self.serve_with_flash_write_back(ctx, id, request),
            Op::Read => self.read(ctx, id, &request),
            _ => self.change(ctx, id, request),
        }
    }

    fn obey(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::DropCaches {
            if let Some(flash) = &mut self.flash {
                flash.drop_clean_pages();
            }
            self.lower.objects().into_iter().for_each(|object| self.list_appended_pages(ctx, object));
            for span in self.dram.spans() {
                self.dram.remove(self.write_back.as_ref().map_or(span, |write_back| write_back.dirty.clean_part(span)));
            }
        } else if let Some(write_back) = &mut self.write_back {
            return write_back.accept(ctx, &self.lower, id, Request::new(Op::Control(control), 0, 0, Chain::USER));
        } else if let (Control::Settle, Some(write_back), Some(flash)) =
            (control, &mut self.flash_write_back, &mut self.flash)
        {
            return write_back.settle(ctx, flash, id);
        }
        ctx.complete(id);
    }
}

impl Layer for CacheLayer {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.serve(ctx, id, request);
        self.review_tails();
    }

    fn serve_at_once(&mut self, ctx: &mut Context<'_>, request: &Request) -> Option<Time> {
        let is_served =
            if request.op == Op::Read { self.read_at_once(request) } else { self.write_at_once(ctx, request) };
        is_served.then(|| self.cpu.of(request.length))
    }

    fn on_completion(&mut self, ctx: &mut Context<'_>, completion: Completion) {
        let request = completion.request;
        match (Topic::of(completion.tag), &mut self.flash, &mut self.write_back, &mut self.flash_write_back) {
            (Topic::FlashWrite, Some(flash), ..) => flash.on_written(request.length),
            (Topic::WriteBack(epoch), _, Some(write_back), _) => {
                write_back.on_written(ctx, &self.lower, epoch, completion)
            }
            (Topic::Copy(copy), Some(flash), _, Some(copies)) => {
                copies.on_completion(ctx, flash, &self.lower, copy, completion)
            }
            _ => {
                let pages = self.lower.pages_touched(&request);
                self.fetches.end(ctx, request.target, pages.end, completion.status);
                if completion.status != Status::Ok {
                    self.drop_pages(request.target, pages);
                }
            }
        }
        self.review_tails();
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        if let Some(write_back) = &mut self.write_back {
            write_back.on_timer(ctx, &self.lower);
        }
        self.review_tails();
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        self.obey(ctx, id, control);
        self.review_tails();
    }

    fn prefetch(&mut self, upcoming: &Request) {
        self.dram.look_ahead(self.lower.page.index(upcoming.offset));
    }

    fn begin_measuring(&mut self) {
        (self.reads, self.writes) = Default::default();
        if let Some(flash) = &mut self.flash {
            (flash.admitted_bytes, flash.rejected_bytes) = (0, 0);
        }
        if let Some(write_back) = &mut self.write_back {
            (write_back.stalls, write_back.pauses) = (0, 0);
        }
    }

    fn gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        self.record_gauges(record);
    }

    fn turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        record("memory", self.dram.turnovers());
        self.flash.iter().for_each(|flash| record("flash", flash.tier.turnovers()));
        self.write_back.iter().for_each(|write_back| record("dirty data", write_back.turnovers(now)));
    }

    fn report(&self, findings: &mut Findings<'_>) {
        self.report_stats(findings);
    }

    fn audit(&self) -> Result<(), String> {
        self.dram.audit()?;
        self.flash.as_ref().map_or(Ok(()), Flash::audit)?;
        self.write_back.as_ref().map_or(Ok(()), |write_back| write_back.dirty.audit())
    }
}

//! What a cache reports.

use stacksim_core::{Findings, Op, Request};

use super::CacheLayer;

/// Page accesses of one kind.
#[derive(Default, Clone, Copy)]
pub(super) struct Counts {
    pub all: u64,
    pub flash_hits: u64,
    pub misses: u64,
}

impl CacheLayer {
    #[inline]
    pub(super) fn count(&mut self, request: &Request, counts: Counts) {
        if !request.chain.is_warm_up() {
            let total = if request.op == Op::Read { &mut self.reads } else { &mut self.writes };
            total.all += counts.all;
            total.flash_hits += counts.flash_hits;
            total.misses += counts.misses;
        }
    }

    pub(super) fn record_gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("fill_share", self.dram.fill_share());
        if let Some(flash) = &self.flash {
            record("flash_fill_share", flash.tier.fill_share());
            if self.flash_write_back.is_some() {
                record("flash_dirty_share", flash.dirty.unwritten_pages() as f64 / flash.tier.capacity_pages as f64);
            }
        }
        if let Some(write_back) = &self.write_back {
            record("dirty_share", write_back.dirty.unwritten_pages() as f64 / self.dram.capacity_pages as f64);
        }
    }

    pub(super) fn report_stats(&self, findings: &mut Findings<'_>) {
        let (reads, writes) = (self.reads, self.writes);
        findings.add("hits", reads.all + writes.all - reads.misses - writes.misses);
        findings.add("misses", reads.misses + writes.misses);
        findings.add("dram_read_hits", reads.all - reads.flash_hits - reads.misses);
        findings.add("flash_read_hits", reads.flash_hits);
        findings.add("read_misses", reads.misses);
        findings.add("flash_admitted_bytes", self.flash.as_ref().map_or(0, |flash| flash.admitted_bytes));
        findings.add("flash_rejected_bytes", self.flash.as_ref().map_or(0, |flash| flash.rejected_bytes));
        self.flash_write_back
            .iter()
            .for_each(|write_back| findings.add("flash_bypassed_writes", write_back.bypassed_writes));
        self.foresight.iter().for_each(|foresight| foresight.report(findings));
        findings.add("write_pauses", self.write_back.as_ref().map_or(0, |write_back| write_back.pauses));
        findings.add("write_stalls", self.write_back.as_ref().map_or(0, |write_back| write_back.stalls));
        findings.largest("filled_at_s", self.filled_at.map_or(f64::INFINITY, |time| findings.at_full_size(time.s())));
        let was_full =
            self.filled_at.is_some_and(|filled_at| findings.had_warm_up && filled_at <= findings.measured_from);
        if !was_full && !self.is_absent() {
            let consequence = match (self.filled_at, findings.had_warm_up) {
                (Some(_), _) => "so its hit rate includes a cold start.",
                (None, true) => {
                    "and it never did. Either the workload's data fits in it, or the run is too short to tell."
                }
                // What is admitted can depend on the tier's size.
                (None, false) if self.flash.as_ref().is_some_and(|flash| flash.rejected_bytes > 0) => {
                    "so its hit rate includes a cold start. Its flash admitted too little to fill."
                }
                (None, false) => {
                    "so its hit rate includes a cold start. It never filled, so a larger one would do no better; a \
                     longer workload may change that."
                }
            };
            findings
                .warn_of_short_run(format!("{} had not filled when measuring began, {consequence}", findings.layer));
        }
    }
}

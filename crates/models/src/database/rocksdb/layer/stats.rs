//! What the layer reports.

use stacksim_core::{Findings, Time};

use super::{Family, Store};
use crate::database::{
    lsm::{Database, Keeping, Run},
    rocksdb::{
        CompactionStyle,
        format::{Layout, OldRows},
    },
};

#[derive(Default)]
pub(super) struct Counts {
    pub flushes: u64,
    pub flushes_for_logs: u64,
    pub compactions: u64,
    pub trivial_moves: u64,
    pub dropped_files: u64,
    pub stalled_writes: u64,
    pub stall: Time,
    pub gets: u64,
    pub blocks_for_gets: u64,
    pub peak_store_bytes: u64,
}

impl Family {
    /// What it would take once compacted whole, and with no garbage in its blob files.
    fn live_bytes(&self) -> f64 {
        let tables = Vec::from_iter(self.tree.tables());
        let runs = Vec::from_iter(tables.iter().map(|table| &table.run));
        let live = Run::merge(&runs, Keeping { drops_tombstones: true, ..Keeping::NEWEST });
        let Some(oldest) = tables.first().filter(|_| live.totals().cells > 0) else { return 0.0 };
        let blob_bytes = OldRows::of(&self.config).blob_bytes() * live.totals().cells;
        (Layout::new(&self.config, &live, oldest.layout.compression_ratio).file_bytes + blob_bytes) as f64
    }

    fn has_unreached_rows(&self) -> bool {
        self.config.compaction_style != CompactionStyle::Fifo
            && self.put_bytes > 0.0
            && self.config.rows.preloaded_count() > 0
            && !self.tree.tables().any(|table| table.flushes.0 == 0 && table.flushes.1 > 0)
    }
}

impl Store {
    fn total(&self, figure: impl Fn(&Family) -> u64) -> u64 {
        self.families.iter().map(figure).sum()
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.total(Family::stored_bytes)
    }

    pub(super) fn record_gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        record("store_bytes", self.stored_bytes() as f64);
        record("level0_files", self.total(|family| family.tree.levels[0].len() as u64) as f64);
        record("pending_compaction_bytes", self.total(|own| own.style.pending_bytes(&own.config, &own.tree)) as f64);
        record("running_compactions", self.total(|family| family.tree.claims.len() as u64) as f64);
    }

    /// A family counts for as much as is put in it.
    pub(super) fn record_turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        let put_bytes: f64 = self.families.iter().map(|family| family.put_bytes).sum();
        let levels: f64 = self.families.iter().map(|family| family.put_bytes * family.level_turnovers(now)).sum();
        record("levels", levels / put_bytes.max(1.0));
        if self.families.iter().any(|family| family.config.enable_blob_files) {
            let stored_bytes = self.total(|family| family.blobs.stored_bytes).max(1);
            record("blob files", self.total(|family| family.blobs.written_bytes) as f64 / stored_bytes as f64);
        }
    }

    pub(super) fn report_stats(&self, findings: &mut Findings<'_>) {
        let (counts, store_bytes, divisor) = (&self.counts, self.stored_bytes(), self.config.divisor);
        for (name, count) in [
            ("flushes", counts.flushes),
            ("flushes_for_logs", counts.flushes_for_logs),
            ("compactions", counts.compactions),
            ("trivial_moves", counts.trivial_moves),
            ("dropped_files", counts.dropped_files),
        ] {
            findings.add_shrunk(name, count, divisor);
        }
        findings.add("stalled_writes", counts.stalled_writes);
        findings.add("block_cache_hits", self.front.reads.hits);
        findings.add("block_cache_misses", self.front.reads.misses);
        let files =
            |own: &Family| own.tree.tables().map(|table| table.weight).sum::<u64>() + own.blobs.files.len() as u64;
        findings.add_held_shrunk("store_files", self.total(files), divisor);
        findings.add_held("store_bytes", store_bytes);
        for family in self.families.iter().filter(|_| self.families.len() > 1) {
            findings.add_held(&format!("store_bytes_of_{}", family.config.rows.name()), family.stored_bytes());
        }
        if self.families.iter().any(|family| family.config.enable_blob_files) {
            findings.add_held("blob_bytes", self.total(|family| family.blobs.stored_bytes));
        }
        findings.add_held("peak_store_bytes", counts.peak_store_bytes.max(store_bytes));
        findings.largest_total("stall_s", counts.stall);
        findings.largest(
            "read_amplification",
            (counts.gets > 0).then(|| counts.blocks_for_gets as f64 / counts.gets as f64),
        );
        let live_bytes: f64 = self.families.iter().map(Family::live_bytes).sum();
        findings.largest("space_amplification", (live_bytes > 0.0).then(|| store_bytes as f64 / live_bytes));
        for family in &self.families {
            findings
                .largest("used_levels", family.tree.levels.iter().filter(|tables| !tables.is_empty()).count() as f64);
        }
        self.report_warnings(findings);
    }

    fn report_warnings(&self, findings: &mut Findings<'_>) {
        let (layer, has_writes) = (findings.layer, findings.incoming.writes > 0);
        if has_writes
            && self.counts.compactions + self.counts.trivial_moves == 0
            && self.families.iter().any(|family| family.config.compaction_style != CompactionStyle::Fifo)
        {
            findings.warn_of_short_run(format!(
                "{layer} ran no compaction, so it wrote less for each put than it would in steady use."
            ));
        } else if has_writes && self.families.iter().any(Family::has_unreached_rows) {
            findings.warn_of_short_run(format!(
                "No compaction of {layer} reached its preloaded rows, so it wrote less for each put than it would in steady use."
            ));
        }
        let mut tables = self.families.iter().flat_map(|family| family.tree.tables());
        if tables.any(|table| table.run.sampling_interval() > 1) && self.sample_sizes().all(|keys| keys < 200) {
            findings.warn(format!(
                "{layer} followed fewer than 200 keys of each file, so its files' sizes are rough: raise `tracked_keys`"
            ));
        }
    }
}

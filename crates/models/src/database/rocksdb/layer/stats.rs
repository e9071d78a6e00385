//! What the layer reports.

use stacksim_core::{Findings, Time};

use super::Store;
use crate::database::lsm::Database;
use crate::database::{
    lsm::Run,
    rocksdb::{CompactionStyle, format::Layout},
};

#[derive(Default)]
pub(super) struct Counts {
    pub flushes: u64,
    pub compactions: u64,
    pub trivial_moves: u64,
    pub dropped_files: u64,
    pub stalled_writes: u64,
    pub stall: Time,
    pub gets: u64,
    pub blocks_for_gets: u64,
    pub peak_store_bytes: u64,
}

impl Store {
    pub(super) fn report_stats(&self, findings: &mut Findings<'_>) {
        let (counts, store_bytes, divisor) = (&self.counts, self.tree.bytes(), self.config.divisor);
        for (name, count) in [
            ("flushes", counts.flushes),
            ("compactions", counts.compactions),
            ("trivial_moves", counts.trivial_moves),
            ("dropped_files", counts.dropped_files),
        ] {
            findings.add_shrunk(name, count, divisor);
        }
        findings.add("stalled_writes", counts.stalled_writes);
        findings.add("block_cache_hits", self.front.reads.hits);
        findings.add("block_cache_misses", self.front.reads.misses);
        findings.add_held_shrunk("store_files", self.tree.tables().map(|table| table.weight).sum(), divisor);
        findings.add_held("store_bytes", store_bytes);
        findings.add_held("peak_store_bytes", counts.peak_store_bytes.max(store_bytes));
        let live = Run::merge(&Vec::from_iter(self.tree.tables().map(|table| &table.run)), true).totals();
        findings.largest("stall_s", findings.total_s(counts.stall));
        findings.largest(
            "read_amplification",
            (counts.gets > 0).then(|| counts.blocks_for_gets as f64 / counts.gets as f64),
        );
        findings.largest(
            "space_amplification",
            (live.cells > 0).then(|| store_bytes as f64 / Layout::new(&self.config, live).file_bytes as f64),
        );
        findings.largest("used_levels", self.tree.levels.iter().filter(|tables| !tables.is_empty()).count() as f64);

        let (layer, has_writes) = (findings.layer, findings.incoming.writes > 0);
        if has_writes
            && counts.compactions + counts.trivial_moves == 0
            && self.config.compaction_style != CompactionStyle::Fifo
        {
            findings.warn_of_short_run(format!(
                "{layer} ran no compaction, so it wrote less for each put than it would in steady use."
            ));
        } else if has_writes && self.config.preload.is_some() && !self.has_reached_preloaded_rows() {
            findings.warn_of_short_run(format!(
                "No compaction of {layer} reached its preloaded rows, so it wrote less for each put than it would in steady use."
            ));
        }
        if self.tree.tables().any(|table| table.run.sampling_interval() > 1)
            && self.sample_sizes().all(|keys| keys < 200)
        {
            findings.warn(format!(
                "{layer} followed fewer than 200 keys of each file, so its files' sizes are rough: raise `tracked_keys`"
            ));
        }
    }

    fn has_reached_preloaded_rows(&self) -> bool {
        self.config.compaction_style == CompactionStyle::Fifo
            || self.tree.tables().any(|table| table.flushes.0 == 0 && table.flushes.1 > 0)
    }
}

//! What the layer reports.

use stacksim_core::{Findings, Time};

use super::Cluster;
use crate::database::{hbase::region::Region, lsm::Database};

/// In a smaller sample, a file's size has a standard error of over 3%.
const TRUSTED_SAMPLE_KEYS: usize = 1000;

#[derive(Default)]
pub(super) struct Counts {
    pub flushes: u64,
    pub flushes_for_memory: u64,
    pub flushes_for_logs: u64,
    pub flushes_for_age: u64,
    pub delayed_flushes: u64,
    pub failed_flushes: u64,
    pub compactions: u64,
    pub major_compactions: u64,
    pub failed_compactions: u64,
    pub expired_files: u64,
    pub splits: u64,
    pub stalled_writes: u64,
    pub stall: Time,
    pub bloom_false_positives: u64,
    pub peak_store_files: usize,
    /// How long the regions of a server that stopped were offline, and how many they were.
    pub outage: Option<(Time, u64)>,
}

impl Cluster {
    fn levels(&self) -> [(&'static str, u64); 6] {
        [
            ("regions", self.regions.len() as u64),
            ("store_files", self.stores().map(|store| store.files.len() as u64).sum()),
            ("store_bytes", self.regions.iter().map(Region::store_bytes).sum()),
            ("memstore_bytes", self.servers.iter().map(|server| server.heap_bytes).sum()),
            ("wal_files", self.servers.iter().map(|server| server.log.file_count() as u64).sum()),
            ("block_cache_bytes", self.front.reads.caches.iter().map(|cache| cache.held_bytes()).sum()),
        ]
    }

    /// How often the stores have been compacted whole, or have had time to be or to expire. Their start counts as once,
    /// and a family for as much as it holds.
    pub(super) fn record_turnovers(&self, now: Time, record: &mut dyn FnMut(&'static str, f64)) {
        let [mut turnovers, mut all_bytes] = [0.0; 2];
        for (family, own) in self.families.iter().enumerate() {
            let stores = || self.regions.iter().map(|region| &region.stores[family]);
            let rewrites: f64 = stores().map(|store| store.rewrites.count(store.bytes())).sum();
            let period = Some(own.config.major_compaction_period).filter(|&period| period > Time::ZERO);
            let periods = period.into_iter().chain(own.config.ttl).min().map_or(0.0, |period| now.s() / period.s());
            let bytes = stores().map(|store| store.bytes() + store.memstore.heap_bytes).sum::<u64>() as f64;
            (turnovers, all_bytes) =
                (turnovers + bytes * periods.max(rewrites / self.regions.len() as f64), all_bytes + bytes);
        }
        let has_writes = self.regions.iter().any(|region| region.sequence_id > 0);
        record("table", if has_writes { 1.0 + turnovers / all_bytes.max(1.0) } else { 0.0 });
        // The first rows are gone for good once a major compaction has followed their TTL, and that counts as twice.
        let gone_after = self.families.iter().filter_map(|own| {
            let (ttl, period) = (own.config.ttl?, own.config.major_compaction_period);
            Some(ttl + if period > Time::ZERO { period.min(ttl) } else { ttl })
        });
        gone_after.max().inspect(|time| record("expiring data", 2.0 * now.s() / time.s()));

        // A file's blocks leave the caches with it. So they are as warm as they will get once every file is new.
        let stores = self.regions.iter().flat_map(|region| &region.stores);
        let rewrites = stores.map(|store| store.rewrites.count(store.bytes())).reduce(f64::min);
        let least = rewrites.filter(|&rewrites| rewrites >= 1.0).map_or(0.0, |rewrites| 1.0 + rewrites);
        self.front.reads.turnovers(&mut |name, own| record(name, own.max(least)));
    }

    pub(super) fn record_gauges(&self, record: &mut dyn FnMut(&'static str, f64)) {
        self.levels().into_iter().for_each(|(name, level)| record(name, level as f64));
        record("running_compactions", self.compactions.len() as f64);
        record("stalled_servers", self.servers.iter().filter(|server| !server.stalled.is_empty()).count() as f64);
    }

    pub(super) fn report_stats(&self, findings: &mut Findings<'_>) {
        let counts = &self.counts;
        let file_divisor = self.config.file_divisor;
        for (name, count) in [
            ("flushes", counts.flushes),
            ("flushes_for_memory", counts.flushes_for_memory),
            ("flushes_for_logs", counts.flushes_for_logs),
            ("flushes_for_age", counts.flushes_for_age),
            ("delayed_flushes", counts.delayed_flushes),
            ("compactions", counts.compactions),
            ("major_compactions", counts.major_compactions),
            ("expired_files", counts.expired_files),
            ("splits", counts.splits),
        ] {
            findings.add_shrunk(name, count, file_divisor);
        }
        findings.add("stalled_writes", counts.stalled_writes);
        findings.add("block_cache_hits", self.front.reads.hits);
        findings.add("block_cache_misses", self.front.reads.misses);
        if let Some((buckets, _)) = &self.front.reads.buckets {
            findings.add("bucket_cache_hits", self.front.reads.bucket_hits);
            findings.add_held("bucket_cache_bytes", buckets.iter().map(|cache| cache.held_bytes()).sum());
        }
        for (family, own) in self.families.iter().enumerate().filter(|_| self.families.len() > 1) {
            let bytes = self.regions.iter().map(|region| region.stores[family].bytes()).sum();
            findings.add_held(&format!("store_bytes_of_{}", own.config.rows.name()), bytes);
        }
        findings.add("bloom_false_positives", counts.bloom_false_positives);
        findings.add_unscaled("tracked_keys", self.sample_sizes().sum::<usize>() as u64);
        for (name, level) in self.levels() {
            findings.add_held_shrunk(name, level, if name.ends_with("_bytes") { 1.0 } else { file_divisor });
        }
        if let Some((span, regions)) = counts.outage {
            findings.largest("outage_s", findings.at_full_size(span.s()));
            findings.add_held_shrunk("moved_regions", regions, file_divisor);
        }
        findings.largest_total("stall_s", counts.stall);
        let files = self.stores().map(|store| store.files.len()).fold(counts.peak_store_files, usize::max);
        findings.largest("peak_store_files", files as f64);
    }

    pub(super) fn report_warnings(&self, findings: &mut Findings<'_>) {
        let (layer, config, counts) = (findings.layer, &self.config, &self.counts);
        let has_writes = findings.incoming.writes > 0;
        if has_writes && counts.compactions + counts.expired_files == 0 {
            let missing = if counts.flushes == 0 { "flush or compaction" } else { "compaction" };
            findings.warn_of_short_run(format!(
                "{layer} ran no {missing}, so it wrote less for each put than it would in steady use."
            ));
        }
        let skips_majors = counts.major_compactions == 0 && config.major_compaction_period > findings.elapsed;
        if has_writes && config.has_preloaded_rows() && skips_majors {
            findings.warn_of_short_run(format!(
                "{layer} would rewrite its preloaded rows every {}, which this run is too short to show.",
                config.major_compaction_period
            ));
        }
        if self.regions.len() < self.servers.len() {
            findings
                .warn(format!("{layer} has fewer regions than servers, so some servers did nothing: raise `regions`"));
        }
        if counts.failed_flushes + counts.failed_compactions > 0 {
            findings.warn(format!(
                "{} flushes and {} compactions of {layer} failed. A real server would stop and have its log \
                 replayed. Here the cells of a failed flush are lost, so later figures are too low",
                counts.failed_flushes, counts.failed_compactions
            ));
        }
        let largest_sample = self.sample_sizes().max().unwrap_or(0);
        let mut files = self.regions.iter().flat_map(Region::files);
        if files.any(|file| file.run.sampling_interval() > 1) && largest_sample < TRUSTED_SAMPLE_KEYS {
            findings.warn(format!(
                "{layer} followed fewer than {TRUSTED_SAMPLE_KEYS} keys of each file, so the sizes of files with \
                 overwrites may be several percent off: raise `tracked_keys`"
            ));
        }
    }
}

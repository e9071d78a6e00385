//! Says what a set of logs cannot show.

use stacksim_core::Bytes;

pub(super) const NO_TRANSFERS: &str = "the logs have no I/O lines (`op: HDFS_WRITE` or `op: HDFS_READ`), and only those \
    give sizes. Add the DataNodes' logs, recorded with the logger \
    `org.apache.hadoop.hdfs.server.datanode.DataNode.clienttrace` (the ClientTrace) at DEBUG";

#[derive(Default)]
pub(super) struct Gaps {
    pub has_reads: bool,
    pub has_name_node_log: bool,
    pub has_audit_log: bool,
    pub has_coarse_times: bool,
    pub short_circuits: u64,
    pub without_duration: u64,
    pub without_offset: u64,
    pub repeated_reads: u64,
    pub reads_beyond_end: u64,
    pub unfinished_blocks: u64,
    pub blocks_without_path: u64,
    pub short_pipelines: u64,
    pub long_pipelines: u64,
    pub clock_disagreements: u64,
    pub unfollowed_changes: u64,
    pub unknown_appends: u64,
    pub unexplained_store_bytes: u64,
}

impl Gaps {
    pub fn warnings(&self) -> Vec<String> {
        let short_circuits = match self.short_circuits {
            0 => "Hadoop's logs cannot show short-circuit reads, in which a client reads a local block by itself. \
                  These logs set up no such reads, but any that were set up before they begin would be missing."
                .into(),
            count => format!(
                "READS ARE MISSING: blocks were handed out for short-circuit reads {count} times, and what clients \
                 then read is in no log. Under HBase that is most reads, so do not trust read traffic, hit rates or \
                 latency. Record with `dfs.client.read.shortcircuit` set to false."
            ),
        };
        let mut warnings = vec![short_circuits];
        warnings.extend(self.about_missing_logs().map(str::to_owned));
        warnings.extend(
            self.counted().filter(|entry| entry.0 > 0).map(|(count, what, so)| format!("{what}: {count}. {so}")),
        );
        warnings.extend((self.unexplained_store_bytes > 0).then(|| {
            format!(
                "No RegionServer log says what wrote {} of store files, so their activity is `flush-or-compaction` \
                 and their compactions' reads have none. Add the log of every RegionServer, and the Master's.",
                Bytes(self.unexplained_store_bytes)
            )
        }));
        warnings
    }

    fn about_missing_logs(&self) -> impl Iterator<Item = &'static str> {
        let sentences = [
            (
                true,
                "Hadoop's logs cannot show hflushes or hsyncs. Each block is replayed as even packets over its \
                 duration, so a WAL's many small writes, its bursts and their cost at the disks are understated.",
            ),
            (
                true,
                "A write is logged when its block is finished, so blocks still open at the logs' end, such as each \
                 live WAL's last, are missing. So are re-replication and balancing.",
            ),
            (
                !self.has_reads,
                "The logs have no reads, which DataNodes log only at DEBUG and not at INFO. Set the logger \
                 `org.apache.hadoop.hdfs.server.datanode.DataNode.clienttrace` to DEBUG.",
            ),
            (
                !self.has_name_node_log,
                "Without the NameNode log's `BLOCK* allocate` lines, each block is a file of its own, with no \
                 activity, and is never deleted. The audit and RegionServer logs help only together with it.",
            ),
            (
                self.has_coarse_times,
                "The NameNode's logs give whole seconds, so a file that was written and moved within one may miss its \
                 move and its delete. Put `%d{ISO8601}` in their layout.",
            ),
            (
                !self.has_audit_log,
                "Without the audit log there are no renames or deletes, so dead data stays in caches and on disks.",
            ),
        ];
        sentences.into_iter().filter_map(|(applies, sentence)| applies.then_some(sentence))
    }

    /// A count, what it counts, and what follows from it.
    fn counted(&self) -> impl Iterator<Item = (u64, &'static str, &'static str)> {
        [
            (
                self.unfinished_blocks,
                "Blocks that were begun and that no DataNode's log finishes",
                "They were still open, were abandoned, or went to DataNodes whose logs are missing. Their writes are \
                 not replayed.",
            ),
            (
                if self.has_name_node_log { self.blocks_without_path } else { 0 },
                "Blocks that the logs tie to no file",
                "Each is a file of its own, with no activity, and is never deleted. Older NameNode logs would name them.",
            ),
            (
                self.short_pipelines,
                "Blocks that seem to lack replicas",
                "Only the logged copies are written, so nodes and traffic may be understated. Give the log of every \
                 DataNode, for the same period.",
            ),
            (self.long_pipelines, "Blocks with more than four replicas", "Only their first four are written."),
            (
                self.clock_disagreements,
                "Blocks whose write begins over a minute from their allocation",
                "The logs' clocks or time zones disagree, so the timing and the reads' activities are wrong. Bring \
                 the logs to one zone.",
            ),
            (self.without_duration, "Transfers with no believable duration", "Each is replayed at once, at its end."),
            (
                self.without_offset,
                "Reads with no offset",
                "Each is replayed from its block's start, which overstates hit rates.",
            ),
            (self.repeated_reads, "Reads that stand in more than one log", "Each is replayed once."),
            (
                self.reads_beyond_end,
                "Reads beyond the logged end of their block",
                "They are left out, as is the append that they must have followed.",
            ),
            (
                self.unknown_appends,
                "Appends to files older than the logs",
                "Each is logged with its last block's whole length, so writes are overstated by up to a block each.",
            ),
            (self.unfollowed_changes, "Truncations and concatenations", "They are not replayed."),
        ]
        .into_iter()
    }
}

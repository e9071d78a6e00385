//! Every number in the workload, and where it comes from.
//!
//! "Published" is in Harter et al., "Analysis of HDFS under HBase: A Facebook Messages Case Study", or follows from it
//! by arithmetic. "Fitted" was chosen to meet the published figures named. "Estimate" rests on no figure.

use stacksim_core::Time;

/// Published: 8.3 days.
pub const TRACED_TIME: Time = Time::from_s(717_120);
/// Published.
pub const TRACED_NODES: u16 = 9;

/// One machine's rate, from what all moved in the whole trace.
const fn node_bytes_per_s(traced_tb: f64) -> f64 {
    traced_tb * 1e12 / TRACED_NODES as f64 / (TRACED_TIME.ns() as f64 / 1e9)
}

/// Published.
pub const GET_BYTES_PER_S: f64 = node_bytes_per_s(46.5);
/// Published.
pub const LOG_BYTES_PER_S: f64 = node_bytes_per_s(5.4);
/// Published.
pub const FLUSH_BYTES_PER_S: f64 = node_bytes_per_s(0.47);
/// Published.
pub const COMPACTION_WRITE_BYTES_PER_S: f64 = node_bytes_per_s(9.1);
/// Published: 120 TB in three replicas.
pub const NODE_STORED_BYTES: f64 = 120e12 / 3.0 / TRACED_NODES as f64;

/// Fitted, with [`RUN_SIGMA`], to the median and 80th percentile of read runs. Runs are log-normal.
pub const RUN_MEDIAN_BYTES: f64 = 97e3;
pub const RUN_SIGMA: f64 = 0.42;

/// Fitted, with [`POPULARITY_TAIL`], to the hits within 30 minutes and two hours and to the data that gets touch.
/// A machine's hottest `x` bytes receive `1 - (1 + x / POPULARITY_SCALE_BYTES) ^ -POPULARITY_TAIL` of its gets.
pub const POPULARITY_SCALE_BYTES: f64 = 33e9;
pub const POPULARITY_TAIL: f64 = 2.3;
/// Fitted to the 5.7 ms of a get with 60 GB of flash: how long a mailbox keeps its place in the order of popularity.
/// The shorter that is, the more of the data that gets touch comes from the change of places, and the less from the tail.
pub const POPULARITY_LIFE: Time = Time::from_s(3 * 86_400);

/// Fitted to the 19.8 ms of a get without flash. A user's action is this many gets at once, all to one mailbox.
/// Appends are taken to come in bursts of the same size.
pub const BURST_REQUESTS: u64 = 10;

/// Fitted, with [`FLUSH_SIGMA`], to the median and 90th percentile of created files. Flushes are log-normal.
pub const FLUSH_MEDIAN_BYTES: f64 = 420e3;
pub const FLUSH_SIGMA: f64 = 1.29;

/// Fitted to the disks' 64% of writes. Beside 35 TB of reads that is 62.2 TB, 17.3 more than the files received.
/// Rounding out to blocks adds 4 KiB to the average append, so 4.2 billion of them carried the logs' 3 × 5.4 TB.
pub const APPEND_MEAN_BYTES: u64 = 3840;

/// Estimate. It makes a region's main file about 430 MB: large files must be rare, yet carry nearly all compaction.
pub const RUNS_PER_REGION: u64 = 4096;
/// Estimate: HBase's default for the fewest files that a compaction takes.
pub const FLUSHES_PER_MERGE: usize = 3;
/// Estimate. Logs of 64 MiB would be too many for nine files in ten to be small.
pub const LOG_ROLL_BYTES: u64 = 256 << 20;
/// Estimate: HBase's long-standing default for the most logs of a server.
pub const LOGS_KEPT: usize = 32;
/// Estimate: the size of a flush's or compaction's requests.
pub const STREAM_REQUEST_BYTES: u64 = 1 << 20;
/// Estimate: the gap between a stream's requests, which makes about 20 MB/s.
pub const STREAM_GAP: Time = Time::from_ms(50);
/// Estimate: the wait before a new file is read, and again before an old one is deleted. Arrivals cannot wait for
/// completions, so this is what lets requests in flight end.
pub const HANDOVER: Time = Time::from_s(10);

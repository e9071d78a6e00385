//! Trace files, from a `[workload]` table to the requests that it gives.

mod analysis;
mod file_benchmarks;
mod formats;
mod hadoop;
mod harness;
mod reading;
mod shaping;
mod writing;

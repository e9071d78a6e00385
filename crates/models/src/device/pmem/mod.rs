//! Persistent memory on the memory bus, such as Intel's Optane DIMMs.

mod dimm;
mod threads;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Shape, Time,
    config::{Built, ConfigError, IdleKeys, Model, Site, require, require_within},
};

const LINE_BYTES: u64 = 64;

/// Interleaved DIMMs of persistent memory, each with a small buffer that combines cache lines into the media's blocks.
/// Every outstanding request is a thread. The defaults are those of the Optane article (Yang et al., 2020).
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Pmem {
    /// The bytes that all its DIMMs hold.
    capacity: Bytes,
    /// The DIMMs.
    dimms: u32,
    /// The addresses that lie on one DIMM before the next one's begin.
    interleave: Bytes,
    /// What the media reads or writes at once.
    block: Bytes,
    /// Each DIMM's buffer.
    buffer: Bytes,
    /// The rate at which one DIMM's media is read.
    read_rate: Bandwidth,
    /// The rate at which it is written.
    write_rate: Bandwidth,
    /// The rate of each DIMM's channel. The default, that of DDR4-2666, is an estimate.
    channel_rate: Bandwidth,
    /// The time of a read that hits the buffer. The default is an estimate.
    read_latency: Time,
    /// What a miss adds to that, besides its transfer. The default is fitted to the gap between random and sequential reads.
    media_latency: Time,
    /// The time until a store is in the controller's queue, where it is safe. The default is an estimate.
    write_latency: Time,
    /// The cache lines that a thread has under way. Its stores leave them in any order. The default is an estimate.
    lines_in_flight: u32,
    /// Whether the threads run on the other socket.
    remote: bool,
    /// What that adds to each access. The default is fitted to the latencies that Yang et al. measured.
    remote_latency: Time,
    /// The rate of the link between the sockets. The default, one UPI link's, is an estimate.
    remote_rate: Bandwidth,
}

impl Default for Pmem {
    fn default() -> Self {
        Self {
            capacity: Bytes::gb(6 * 256),
            dimms: 6,
            interleave: Bytes::kib(4),
            block: Bytes(256),
            buffer: Bytes::kib(16),
            read_rate: Bandwidth::mb_per_s(6600),
            write_rate: Bandwidth::mb_per_s(2300),
            channel_rate: Bandwidth::mb_per_s(21_300),
            read_latency: Time::from_ns(120),
            media_latency: Time::from_ns(140),
            write_latency: Time::from_ns(90),
            lines_in_flight: 10,
            remote: false,
            remote_latency: Time::from_ns(120),
            remote_rate: Bandwidth::mb_per_s(20_800),
        }
    }
}

impl Model for Pmem {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["capacity"];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("dimms", self.dimms, 1..=1024)?;
        require_within("block", self.block, Bytes(LINE_BYTES)..=Bytes(64 * LINE_BYTES))?;
        require(self.block.0.is_power_of_two(), "block", "must be a power of two")?;
        for (key, size) in [("interleave", self.interleave), ("buffer", self.buffer)] {
            require_within(key, size, self.block..=Bytes::gib(1024))?;
            require(
                size.0.is_multiple_of(self.block.0),
                key,
                format!("must be a multiple of `block` ({})", self.block),
            )?;
        }
        require_within("lines_in_flight", self.lines_in_flight, 1..=1024)
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.capacity.0)
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![IdleKeys::when(!self.remote, "`remote` is false", &["remote_latency", "remote_rate"])]
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        super::require_capacity(self.capacity)?;
        let (capacity_bytes, lanes) = (Some(self.capacity.0), self.dimms.into());
        let shape = Shape { capacity_bytes, lanes, queue_depth: threads::MAX_THREADS as u64, ..Shape::default() };
        Ok(Built::new(threads::Threads::new(self, site), shape))
    }
}

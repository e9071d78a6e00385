//! A block volume that is rented from a cloud.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Context, Demand, Interface, Layer, Link, Miniature, Op, Request, RequestId, Shape, Shrinking,
    Time,
    config::{Built, ConfigError, Model, Site, require_within},
};

use crate::shared::Unit;

/// A cloud's block volume, which has a fixed latency up to its caps on operations and throughput. The default caps
/// are those that come with Amazon's gp3, and the latencies are estimates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CloudVolume {
    /// The bytes that it holds.
    capacity: Bytes,
    /// The most operations in a second.
    iops: f64,
    /// Where the cap follows the size: the operations a second for each GiB, up to `iops`.
    iops_per_gib: Option<f64>,
    /// The most bytes in a second, reads and writes together.
    throughput: Bandwidth,
    /// Where the cap follows the size: the throughput for each TiB, up to `throughput`.
    throughput_per_tib: Option<Bandwidth>,
    /// The most that counts as one operation. Requests that continue one another share it.
    operation_size: Bytes,
    /// The time for a read below the caps.
    read_latency: Time,
    /// The time for a write, which is then durable, so that a flush takes none.
    write_latency: Time,
}

impl Default for CloudVolume {
    fn default() -> Self {
        Self {
            capacity: Bytes::gib(1024),
            iops: 3000.0,
            iops_per_gib: None,
            throughput: Bandwidth::mb_per_s(131),
            throughput_per_tib: None,
            operation_size: Bytes::kib(256),
            read_latency: Time::from_us(600),
            write_latency: Time::from_us(900),
        }
    }
}

impl Model for CloudVolume {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("iops", self.iops, 1.0..=1e9)?;
        require_within("iops_per_gib", self.iops_per_gib.unwrap_or(1.0), 1e-6..=1e9)?;
        require_within("operation_size", self.operation_size, Bytes(512)..=Bytes::gib(1))
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.capacity.0)
    }

    /// It keeps the caps of its full size.
    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        (self.iops, self.throughput) = self.caps();
        (self.iops_per_gib, self.throughput_per_tib, self.capacity) = (None, None, miniature.size(self.capacity));
        Shrinking::Done
    }

    fn build(&self, _: &mut Site<'_>) -> Result<Built, ConfigError> {
        super::require_capacity(self.capacity)?;
        let (iops, throughput) = self.caps();
        let volume = Volume {
            bytes: Link::new(throughput),
            operations_free_at: Time::ZERO,
            operation_time: Time::from_s_f64(1.0 / iops),
            operation: Unit::new(self.operation_size.0),
            run: None,
            read_latency: self.read_latency,
            write_latency: self.write_latency,
        };
        let shape = Shape { capacity_bytes: Some(self.capacity.0), lanes: 1, queue_depth: 256, ..Shape::default() };
        Ok(Built::new(volume, shape))
    }
}

impl CloudVolume {
    fn caps(&self) -> (f64, Bandwidth) {
        let gib = self.capacity.0.max(1) as f64 / Bytes::gib(1).0 as f64;
        let by_size = self.throughput_per_tib.map(|rate| rate.times(gib / 1024.0));
        (
            self.iops_per_gib.map_or(self.iops, |iops| (iops * gib).clamp(1.0, self.iops)),
            by_size.filter(|&rate| rate < self.throughput).unwrap_or(self.throughput),
        )
    }
}

struct Volume {
    bytes: Link,
    operations_free_at: Time,
    operation_time: Time,
    operation: Unit,
    /// The direction, start and end of the last requests that continued one another.
    run: Option<(Op, u64, u64)>,
    read_latency: Time,
    write_latency: Time,
}

impl Layer for Volume {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if !matches!(request.op, Op::Read | Op::Write) {
            return ctx.complete(id);
        }
        let continued = self.run.filter(|&(op, _, end)| (op, end) == (request.op, request.offset));
        let first = continued.map_or(request.offset, |run| run.1);
        self.run = Some((request.op, first, request.end()));
        let operations = |end: u64| self.operation.touched(0, end - first).end;
        let counted = self.operation_time * (operations(request.end()) - operations(request.offset));

        // A request starts once both caps have made up for those before it.
        let transfer = self.bytes.time_for(request.length);
        let start = (self.bytes.occupy(ctx.now(), transfer) - transfer).max(self.operations_free_at);
        self.operations_free_at = self.operations_free_at.max(ctx.now()) + counted;
        ctx.record_busy(counted.max(transfer));
        ctx.record_media(request.op, &[(request.chain, request.length)]);
        ctx.complete_at(id, start + if request.op == Op::Read { self.read_latency } else { self.write_latency });
    }
}

//! The disk of textbooks and of many studies: one seek time and one rate.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Context, Control, Interface, Layer, Op, Request, RequestId, Shape, Time,
    config::{Built, ConfigError, Model, Site},
};

/// Linux's nr_requests.
const QUEUE_DEPTH: u64 = 256;

/// A disk with one seek time, one rate and an elevator, and with no rotation or buffer. The defaults are those of the
/// HDFS-under-HBase study. To choose real hardware, use `hdd`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SimpleDisk {
    /// The bytes that it holds. The default is an estimate.
    capacity: Bytes,
    /// The time to reach another place, unless reading the gap would take less.
    seek: Time,
    /// The rate of transfers.
    rate: Bandwidth,
}

impl Default for SimpleDisk {
    fn default() -> Self {
        Self { capacity: Bytes::gb(2000), seek: Time::from_ms(10), rate: Bandwidth::mb_per_s(100) }
    }
}

impl Model for SimpleDisk {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["capacity"];

    fn gives(_: Interface) -> Option<Interface> {
        None
    }

    fn priced_bytes(&self) -> Option<u64> {
        Some(self.capacity.0)
    }

    fn build(&self, _: &mut Site<'_>) -> Result<Built, ConfigError> {
        super::require_capacity(self.capacity)?;
        let disk = Elevator {
            seek: self.seek,
            rate: self.rate,
            queue: BTreeMap::new(),
            arrivals: 0,
            last: (0, 0),
            head: 0,
            in_service: None,
            controls: Vec::new(),
        };
        Ok(Built::new(
            disk,
            Shape { capacity_bytes: Some(self.capacity.0), lanes: 1, queue_depth: QUEUE_DEPTH, ..Shape::default() },
        ))
    }
}

struct Elevator {
    seek: Time,
    rate: Bandwidth,
    /// By offset, then by arrival.
    queue: BTreeMap<(u64, u64), (RequestId, Request)>,
    arrivals: u64,
    last: (u64, u64),
    head: u64,
    in_service: Option<RequestId>,
    controls: Vec<RequestId>,
}

impl Elevator {
    #[inline]
    fn serve(&mut self, ctx: &mut Context<'_>, key: (u64, u64), id: RequestId, request: &Request) {
        let time =
            self.seek.min(self.rate.time_for(self.head.abs_diff(request.offset))) + self.rate.time_for(request.length);
        (self.last, self.head, self.in_service) = (key, request.end(), Some(id));
        ctx.record_media(request.op, &[(request.chain, request.length)]);
        ctx.record_busy(time);
        ctx.set_timer(ctx.now() + time, 0);
    }
}

impl Layer for Elevator {
    fn on_request(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        self.arrivals += 1;
        let key = (request.offset, self.arrivals);
        match request.op {
            Op::Read | Op::Write if self.in_service.is_none() => self.serve(ctx, key, id, &request),
            Op::Read | Op::Write => _ = self.queue.insert(key, (id, request)),
            _ => ctx.complete(id),
        }
    }

    fn on_timer(&mut self, ctx: &mut Context<'_>, _: u64) {
        self.in_service.take().into_iter().for_each(|id| ctx.complete(id));
        if self.queue.is_empty() {
            return self.controls.drain(..).for_each(|id| ctx.complete(id));
        }
        let next = self.queue.range(self.last..).next().or(self.queue.first_key_value()).map(|entry| *entry.0);
        if let Some((key, (id, request))) = next.and_then(|key| self.queue.remove_entry(&key)) {
            self.serve(ctx, key, id, &request);
        }
    }

    fn on_control(&mut self, ctx: &mut Context<'_>, id: RequestId, control: Control) {
        if control == Control::Settle && self.in_service.is_some() { self.controls.push(id) } else { ctx.complete(id) }
    }
}

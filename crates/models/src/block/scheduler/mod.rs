//! A block scheduler: merges requests, and chooses which goes to the device next.

mod deadline;
mod foreground_first;
mod layer;
mod none;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Demand, Interface, Request, Shape, Time,
    config::{Built, ConfigError, Model, PolicyChoice, PolicyFamily, Registry, Site, require_within},
};

/// A request in a scheduler's queue, as it was before any later merges.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Waiting {
    /// What it asks for.
    pub request: Request,
    /// When it came.
    pub since: Time,
    entry: usize,
}

/// Orders the reads, writes and discards of one queue.
pub trait Scheduling {
    /// One more waits.
    fn add(&mut self, waiting: Waiting);

    /// The one to send now, unless none waits.
    fn next(&mut self, now: Time) -> Option<Waiting>;
}

impl PolicyFamily for dyn Scheduling {
    const NAME: &'static str = "scheduling policy";
    type Setup = ();
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_model::<Scheduler>("scheduler");
    registry.add_policy::<dyn Scheduling, none::NoneKeys>("none");
    registry.add_policy::<dyn Scheduling, deadline::DeadlineKeys>("deadline");
    registry.add_policy::<dyn Scheduling, foreground_first::ForegroundFirstKeys>("foreground-first");
}

/// Linux's block layer: merges neighbouring requests, and orders those that the device has no room for yet.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Scheduler {
    /// Which request goes next.
    policy: PolicyChoice<dyn Scheduling>,
    /// The most requests at the device. Left out, it is as many as the device takes.
    queue_depth: Option<u32>,
    /// The most requests that it chooses among; the others wait in order (Linux's nr_requests).
    queue_size: u32,
    /// The largest request that merging makes; 0 merges nothing (Linux's max_sectors_kb).
    max_request: Bytes,
    /// How long a request is held for a neighbour to follow, as Linux holds one caller's batch. The default is an estimate.
    plug: Time,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            policy: PolicyChoice::named("deadline"),
            queue_depth: None,
            queue_size: 256,
            max_request: Bytes::kib(1280),
            plug: Time::from_us(10),
        }
    }
}

impl Model for Scheduler {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("queue_depth", self.queue_depth.unwrap_or(1), 1..=1 << 20)?;
        require_within("queue_size", self.queue_size, 1..=1 << 20)?;
        require_within("plug", self.plug, Time::ZERO..=Time::from_s(10))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let below = site.children()[0].1;
        let depth = self.queue_depth.map_or(below.queue_depth.max(1), u64::from);
        let shape = Shape { queue_depth: depth.saturating_add(self.queue_size.into()), ..below.passed_through() };
        Ok(Built::new(layer::Queue::new(self, depth, site)?, shape))
    }
}

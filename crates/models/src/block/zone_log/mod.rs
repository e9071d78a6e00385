//! A translation layer on the host, which lets any stack run on a zoned device.

mod layer;
mod map;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Demand, Interface, Shape, Share,
    config::{Built, ConfigError, Model, PolicyChoice, Site, require, require_within},
};

use crate::device::ssd::{Placement, Placer, VictimChoice};

/// Makes a zoned device look like any other: writes go to a log of zones, which are cleaned as they empty. The defaults
/// are estimates.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ZoneLog {
    /// The share of the device that the layer above cannot address.
    spare: Share,
    /// Which writes share zones. With `fdp`, the handles are hints of how long data lives.
    placement: PolicyChoice<dyn Placement>,
    /// Which zone is cleaned next.
    gc: PolicyChoice<dyn VictimChoice>,
    /// Cleaning runs while fewer zones than this are empty, and one more for each stream beyond two.
    reserve_zones: u32,
    /// The largest read or write of cleaning.
    cleaning_request: Bytes,
    /// How many of those are under way at once.
    cleaning_window: u32,
    /// Whether every address holds data at the start, written once in order.
    starts_full: bool,
}

impl Default for ZoneLog {
    fn default() -> Self {
        Self {
            spare: Share::new(0.1),
            placement: PolicyChoice::named("gc-apart"),
            gc: PolicyChoice::named("greedy"),
            reserve_zones: 3,
            cleaning_request: Bytes::mib(1),
            cleaning_window: 16,
            starts_full: true,
        }
    }
}

impl Model for ZoneLog {
    const TAKES: &'static [Interface] = &[Interface::Block];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, _: &Demand) -> Result<(), ConfigError> {
        require_within("reserve_zones", self.reserve_zones, 2..=1 << 20)?;
        require_within("cleaning_window", self.cleaning_window, 1..=4096)?;
        require_within("cleaning_request", self.cleaning_request, Bytes::kib(4)..=Bytes::gib(1))
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let below = site.children()[0].1;
        let not_zoned = || ConfigError::new("model", "needs a zoned device below it: give that a `zone_size`");
        let (zone_bytes, device_bytes) = below.zone_bytes.zip(below.capacity_bytes).ok_or_else(not_zoned)?;
        let zones = device_bytes / zone_bytes;
        require(zones <= 10_000_000, "model", "takes at most 10 million zones: raise the device's `zone_size`")?;
        let (placer, policy) = (
            Placer::new(&self.placement, 1, site)?,
            site.policy("gc", &self.gc, (zone_bytes / map::PAGE_BYTES) as u32 + 1)?,
        );
        let (spare_zones, needed) = (
            (zones as f64 * self.spare.get()).round() as u64,
            u64::from(self.reserve_zones) + 2 * u64::from(placer.streams.max(2)) - 1,
        );
        let message =
            format!("leaves {spare_zones} of {zones} zones spare; cleaning needs {needed}, and the data one more");
        require((needed..zones).contains(&spare_zones), "spare", message)?;
        let map = map::ZoneMap::new(
            zone_bytes,
            zones,
            if self.starts_full { zones - spare_zones } else { 0 },
            placer.streams,
        );
        let shape = Shape {
            capacity_bytes: Some((zones - spare_zones) * zone_bytes),
            zone_bytes: None,
            ..below.passed_through()
        };
        Ok(Built::new(layer::Translator::new(self, map, placer, policy, site), shape))
    }
}

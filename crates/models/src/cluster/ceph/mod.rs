//! Ceph's block volumes on RADOS, and the journal of each of its storage daemons.

mod filestore;
mod placement;
mod volume;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bandwidth, Bytes, Demand, Interface, Miniature, Nodes, Shape, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, Registry, Site, require, require_within},
};

use crate::shared::Scripted;

/// Ceph warns of an OSD that is fuller than this (mon_osd_nearfull_ratio).
const USABLE_SHARE: f64 = 0.85;
/// With fewer objects, a miniature would load its OSDs unevenly.
const MIN_SHRUNK_OBJECTS_PER_OSD: u64 = 16;

pub(super) fn register(registry: &mut Registry) {
    registry.add_model::<Ceph>("ceph");
    registry.add_model::<filestore::FileStore>("filestore");
}

/// A block volume, striped over replicated objects that are placed by hashing. What stands below it runs once for each
/// OSD, and begins with `filestore` for Ceph's journal. Defaults are Ceph's.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Ceph {
    /// The machines. The default is an estimate.
    nodes: u32,
    /// The storage daemons on each machine. An object's copies lie on different machines.
    osds_per_node: u32,
    /// The copies of each object.
    replicas: u32,
    /// The size of an object.
    object_size: Bytes,
    /// The groups that objects are hashed to, each of which lies on its own choice of OSDs.
    placement_groups: u32,
    /// The size of the volume. Left out, it fills the OSDs to 85%, or is 1 TiB if they have no limit.
    size: Option<Bytes>,
    /// Makes the volume a row of thin clones of one image of this size. The first write to an object copies it.
    image_size: Option<Bytes>,
    /// The processor time of each request at each OSD. The default is an estimate.
    op_time: Time,
    /// What one core of an OSD receives or sends, with checksums. The default is the estimate of `hdfs`.
    cpu_rate: Bandwidth,
    /// The rate of each machine's link, and of the client's, in each direction. Left out, it is that of `[machine]`.
    link_rate: Option<Bandwidth>,
    /// The time for a message from one machine to another. Left out, it is that of `[machine]`.
    link_latency: Option<Time>,
    /// How long requests wait for an OSD that has stopped, before its copies are left out (osd_heartbeat_grace).
    heartbeat_grace: Time,
    /// When a deep scrub of the whole volume begins, counted from the start of the run, or in the long run of measuring. Left out, none does.
    scrub_at: Option<Time>,
    /// The size of a scrub's reads (osd_deep_scrub_stride).
    scrub_stride: Bytes,
    /// The pause after each round of objects, one for each OSD (osd_scrub_sleep).
    scrub_sleep: Time,
    #[serde(skip)]
    has_machine_failure: bool,
}

impl Default for Ceph {
    fn default() -> Self {
        Self {
            nodes: 3,
            osds_per_node: 1,
            replicas: 3,
            object_size: Bytes::mib(4),
            placement_groups: 128,
            size: None,
            image_size: None,
            op_time: Time::from_us(500),
            cpu_rate: Bandwidth::mb_per_s(1000),
            link_rate: None,
            link_latency: None,
            heartbeat_grace: Time::from_s(20),
            scrub_at: None,
            scrub_stride: Bytes::kib(512),
            scrub_sleep: Time::ZERO,
            has_machine_failure: false,
        }
    }
}

impl Model for Ceph {
    const TAKES: &'static [Interface] = &[Interface::Block];
    const SCALED_KEYS: &'static [&'static str] = &["size"];

    fn gives(_: Interface) -> Option<Interface> {
        Some(Interface::File)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        self.has_machine_failure = demand.machine.fail_at.is_some();
        require_within("op_time", self.op_time, Time::ZERO..=Time::DAY)?;
        require_within("heartbeat_grace", self.heartbeat_grace, Time::ZERO..=Time::DAY)?;
        require_within("nodes", self.nodes, 1..=10_000)?;
        require_within("osds_per_node", self.osds_per_node, 1..=100)?;
        require_within("replicas", self.replicas, 1..=16)?;
        let message = format!("{} replicas do not fit on {} nodes: raise `nodes`", self.replicas, self.nodes);
        require(self.replicas <= self.nodes, "replicas", message)?;
        require_within("object_size", self.object_size, Bytes::kib(4)..=Bytes::gib(1))?;
        require_within("placement_groups", self.placement_groups, 1..=1 << 20)?;
        require_within("scrub_stride", self.scrub_stride, Bytes::kib(4)..=Bytes::gib(1))?;
        require_within("size", self.size.unwrap_or(self.object_size), self.object_size..=Bytes(1 << 60))?;
        let is_whole = self.image_size.is_none_or(|size| size.0 > 0 && size.0.is_multiple_of(self.object_size.0));
        require(is_whole, "image_size", format!("must be a multiple of `object_size` ({})", self.object_size))
    }

    fn demand_below(&self, _: &Demand) -> Demand {
        Demand::new(Interface::File)
    }

    fn nodes(&self) -> Option<Nodes> {
        let mut nodes = Nodes::new(self.nodes, self.heartbeat_grace).linked(self.link_rate, self.link_latency);
        nodes.has_client = true;
        Some(nodes)
    }

    fn usable_share(&self) -> f64 {
        f64::from(self.replicas).recip()
    }

    fn fan_out(&self) -> u32 {
        self.nodes * self.osds_per_node
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![IdleKeys::when(self.scrub_at.is_none(), "it has no `scrub_at`", &["scrub_stride", "scrub_sleep"])]
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        let whole_objects = |size| Bytes(miniature.size(size).0.next_multiple_of(self.object_size.0));
        (self.size, self.image_size) = (self.size.map(|size| miniature.size(size)), self.image_size.map(whole_objects));
        self.scrub_at = self.scrub_at.map(|time| miniature.period(time));
        self.heartbeat_grace = miniature.period(self.heartbeat_grace);
        let least_bytes = MIN_SHRUNK_OBJECTS_PER_OSD * self.object_size.0 * u64::from(self.fan_out());
        Shrinking::done_if(miniature.data_bytes.is_none_or(|bytes| bytes >= least_bytes), miniature)
    }

    fn event_time(&self) -> Option<Time> {
        self.scrub_at
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (osd, osds) = (site.children()[0].1, u64::from(self.fan_out()));
        let usable = osd.capacity_bytes.map(|bytes| Bytes(bytes.saturating_mul(osds) / u64::from(self.replicas)));
        let fitting = usable.map_or(Bytes::gib(1024), |usable| Bytes((usable.0 as f64 * USABLE_SHARE) as u64));
        let size = self.size.unwrap_or(fitting);
        // Clones are thin, so they may promise more than there is.
        if let Some(usable) = usable.filter(|_| self.image_size.is_none()) {
            require(
                size <= usable,
                "size",
                format!("{size} exceeds the {usable} that the OSDs hold of replicated data"),
            )?;
        }
        let queue_depth = osd.queue_depth.saturating_mul(osds);
        let volume = volume::Volume::new(self, site, size, usable);
        let layer = Scripted::retrying(volume, self.has_machine_failure.then_some(self.heartbeat_grace));
        Ok(Built::new(layer, Shape { capacity_bytes: Some(size.0), queue_depth, ..Shape::default() }))
    }
}

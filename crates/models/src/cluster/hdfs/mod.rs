//! The Hadoop Distributed File System.

mod block;
mod datanodes;
mod layer;
mod namenode;
mod placement;
mod recovery;
mod transfers;

pub use placement::{Placement, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    AlikeNodes, Bandwidth, Bytes, Demand, Interface, Miniature, Nodes, Shape, Shrinking, Time,
    config::{Built, ConfigError, IdleKeys, Model, PolicyChoice, Registry, Site, require, require_within},
};

stacksim_core::tags! {
    enum Topic {
        /// The step of this piece has ended.
        Piece(usize),
        /// One node's part in this piece has failed.
        PartFailed(usize),
        Deleted(usize),
        /// A DataNode has looked whether it still has this block.
        Checked(usize),
        Failure,
        RecoveryRound,
    }
}

const DEFAULT_REPLICAS: u32 = 3;
const MIN_BLOCK: Bytes = Bytes::kib(4);

pub(super) fn register(registry: &mut Registry) {
    registry.add_model::<Hdfs>("hdfs");
    placement::register(registry);
}

/// Files as replicated or erasure-coded blocks on a cluster's nodes. What stands below it runs once on each node.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Hdfs {
    /// The DataNodes. Left out, as many as the workload has, and at least 3.
    nodes: Option<u32>,
    /// The copies of each block (dfs.replication). Left out it is 3, or as recorded in Hadoop's logs.
    replicas: Option<u32>,
    /// The racks, among which the nodes are dealt out in turn.
    racks: u32,
    /// The size of a block (dfs.blocksize).
    block_size: Bytes,
    /// Which nodes get a block.
    placement: PolicyChoice<dyn Placement>,
    /// Whether each block has a file of checksums beside it.
    checksums: bool,
    /// The rate of each node's network link, in each direction. Left out, it is that of `[machine]`.
    link_rate: Option<Bandwidth>,
    /// The time for a message from one node to another. Left out, it is that of `[machine]`.
    link_latency: Option<Time>,
    /// A DataNode's processor time for each read or write, besides its bytes. The default is an estimate.
    cpu_time: Time,
    /// What one core of a DataNode receives or sends, with checksums. The default is an estimate from CRC32's 2.7 GB/s and two copies.
    cpu_rate: Bandwidth,
    /// The rate of each rack's link to the others, in each direction. Unlimited if left out.
    rack_link_rate: Option<Bandwidth>,
    /// Whether each replica compacts its own copies. A region's files, or else a client's, are then kept on the same nodes.
    local_compaction: bool,
    /// Which replicas of a log go to the `logs` device of `volumes`, if it has one: all, or only the first
    /// (hbase.wal.storage.policy).
    log_storage_policy: StoragePolicy,
    /// The data cells of a Reed-Solomon stripe, such as 6. Left out, files are replicated. Logs always are.
    ec_data: Option<u32>,
    /// The parity cells of a stripe.
    ec_parity: u32,
    /// The size of a cell. The default is that of HDFS's built-in policies.
    ec_cell: Bytes,
    /// When a DataNode or one of its disks fails while its machine goes on, counted from the start of the run, or in the long run of measuring. Left out, nothing fails.
    fail_at: Option<Time>,
    /// The node that fails, or whose disk does, counted from 0.
    fail_node: u32,
    /// The disk that fails, counted from 0. Left out, the whole DataNode does.
    fail_disk: Option<u32>,
    /// The data on each node that the workload never touches, and that a failure must also recover.
    idle_data: Bytes,
    /// How long a silent node is waited for. The default follows from HDFS's heartbeat settings.
    dead_after: Time,
    /// How often the NameNode hands out recovery work (dfs.namenode.redundancy.interval.seconds).
    recovery_interval: Time,
    /// The blocks handed out each time, for each live node (dfs.namenode.replication.work.multiplier.per.iteration).
    recovery_blocks: u32,
    /// The blocks that one node copies at once (dfs.namenode.replication.max-streams).
    recovery_streams: u32,
    #[serde(skip)]
    recorded: Recorded,
    #[serde(skip)]
    has_machine_failure: bool,
    /// Whether the workload names the nodes that its requests come from.
    #[serde(skip)]
    has_local_clients: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum StoragePolicy {
    AllSsd,
    OneSsd,
}

/// How much of the placement in a recorded trace still applies to the cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Recorded {
    #[default]
    Nothing,
    Nodes,
    NodesAndCount,
}

impl Default for Hdfs {
    fn default() -> Self {
        Self {
            nodes: None,
            replicas: None,
            racks: 1,
            block_size: Bytes::mib(128),
            placement: PolicyChoice::named("rack-aware"),
            checksums: true,
            link_rate: None,
            link_latency: None,
            cpu_time: Time::from_us(20),
            cpu_rate: Bandwidth::mb_per_s(1000),
            rack_link_rate: None,
            local_compaction: false,
            log_storage_policy: StoragePolicy::AllSsd,
            ec_data: None,
            ec_parity: 3,
            ec_cell: Bytes::mib(1),
            fail_at: None,
            fail_node: 0,
            fail_disk: None,
            idle_data: Bytes(0),
            dead_after: Time::from_s(630),
            recovery_interval: Time::from_s(3),
            recovery_blocks: 2,
            recovery_streams: 2,
            recorded: Recorded::default(),
            has_machine_failure: false,
            has_local_clients: false,
        }
    }
}

impl Hdfs {
    fn node_count(&self) -> u16 {
        self.nodes.unwrap_or(1) as u16
    }

    fn has_failure(&self) -> bool {
        self.fail_at.is_some() || self.has_machine_failure
    }

    fn check_erasure_coding(&self, nodes: u32) -> Result<(), ConfigError> {
        let Some(data) = self.ec_data else { return Ok(()) };
        require_within("ec_data", data, 1..=64)?;
        require_within("ec_parity", self.ec_parity, 1..=64)?;
        let cells = data + self.ec_parity;
        require(
            cells <= nodes,
            "ec_data",
            format!("a stripe of {cells} cells needs {cells} nodes, and there are {nodes}: raise `nodes`"),
        )?;
        require_within("ec_cell", self.ec_cell, Bytes(512)..=self.block_size)?;
        require(
            self.block_size.0.is_multiple_of(self.ec_cell.0),
            "ec_cell",
            format!("must divide `block_size` ({})", self.block_size),
        )?;
        require(
            !self.local_compaction,
            "local_compaction",
            "needs whole copies of each file, which erasure coding does not keep",
        )
    }
}

impl Model for Hdfs {
    const TAKES: &'static [Interface] = &[Interface::File];
    const SCALED_KEYS: &'static [&'static str] = &["idle_data"];

    fn gives(taken: Interface) -> Option<Interface> {
        Some(taken)
    }

    fn resolve(&mut self, demand: &Demand) -> Result<(), ConfigError> {
        (self.has_machine_failure, self.has_local_clients) = (demand.machine.fail_at.is_some(), demand.nodes > 1);
        let workload_nodes = demand.nodes.max(DEFAULT_REPLICAS);
        let nodes = *self.nodes.get_or_insert(workload_nodes);
        let is_same_cluster = (demand.nodes..=workload_nodes).contains(&nodes) && !self.local_compaction;
        self.recorded = match self.replicas {
            _ if !is_same_cluster => Recorded::Nothing,
            Some(_) => Recorded::Nodes,
            None => Recorded::NodesAndCount,
        };
        let replicas = *self.replicas.get_or_insert(DEFAULT_REPLICAS);
        require_within("nodes", nodes, 1..=u16::MAX.into())?;
        require_within("replicas", replicas, 1..=512)?;
        require(
            replicas <= nodes,
            "replicas",
            format!("{replicas} replicas do not fit on {nodes} nodes: raise `nodes` or lower `replicas`"),
        )?;
        require_within("racks", self.racks, 1..=nodes)?;
        require_within("block_size", self.block_size, MIN_BLOCK..=Bytes::gib(1024))?;
        require_within("fail_node", self.fail_node, 0..=nodes - 1)?;
        require(
            self.fail_at.is_some() || self.fail_disk.is_none(),
            "fail_disk",
            "needs `fail_at`, the time at which it fails",
        )?;
        require(self.idle_data.0 / self.block_size.0 <= 10_000_000, "idle_data", "is more than ten million blocks")?;
        require(self.recovery_interval >= Time::from_ms(1), "recovery_interval", "must be at least 1 ms")?;
        require_within("recovery_blocks", self.recovery_blocks, 1..=100_000)?;
        require_within("recovery_streams", self.recovery_streams, 1..=100_000)?;
        self.check_erasure_coding(nodes)
    }

    fn demand_below(&self, demand: &Demand) -> Demand {
        let mut below = Demand::new(Interface::File);
        below.stored_bytes = (demand.stored_bytes as f64 / self.usable_share()).round() as u64;
        below
    }

    fn nodes(&self) -> Option<Nodes> {
        let mut nodes = Nodes::new(self.nodes?, self.dead_after).linked(self.link_rate, self.link_latency);
        (nodes.racks, nodes.hosts_servers) = (self.rack_link_rate.map(|rate| (self.racks, rate)), true);
        Some(nodes)
    }

    fn usable_share(&self) -> f64 {
        match self.ec_data {
            Some(data) => f64::from(data) / f64::from(data + self.ec_parity),
            None => f64::from(self.replicas.unwrap_or(1)).recip(),
        }
    }

    fn fan_out(&self) -> u32 {
        self.node_count().into()
    }

    fn idle_keys(&self) -> Vec<IdleKeys> {
        vec![
            IdleKeys::when(self.fail_at.is_none(), "it has no `fail_at`", &["fail_node"]),
            IdleKeys::when(!self.has_failure(), "it has no `fail_at`", &["idle_data", "dead_after"]),
            IdleKeys::when(
                self.fail_disk.is_some() && !self.has_machine_failure,
                "a DataNode reports a failed disk at once",
                &["dead_after"],
            ),
            IdleKeys::when(self.ec_data.is_none(), "it has no `ec_data`", &["ec_parity", "ec_cell"]),
            IdleKeys::when(self.racks == 1, "it has one rack", &["rack_link_rate"]),
        ]
    }

    fn shrink(&mut self, _: &Demand, miniature: &mut Miniature) -> Shrinking {
        self.nodes = self.nodes.map(|nodes| miniature.machines(nodes));
        self.rack_link_rate = self.rack_link_rate.map(|rate| rate.times(miniature.machine_share));
        self.ec_cell = Bytes(self.ec_cell.divided(miniature.file_divisor).0.next_multiple_of(4096)).min(self.ec_cell);
        let cell_bytes = if self.ec_data.is_some() { self.ec_cell.0 } else { 1 };
        self.block_size = Bytes(self.block_size.divided(miniature.file_divisor).0.next_multiple_of(cell_bytes));
        self.recovery_interval = self.recovery_interval.divided(miniature.file_divisor);
        self.idle_data = miniature.size(self.idle_data);
        self.fail_at = self.fail_at.map(|time| miniature.period(time));
        self.dead_after = miniature.period(self.dead_after);
        Shrinking::done_if(self.block_size >= MIN_BLOCK, miniature)
    }

    /// One more than a block needs leaves placement a choice. A failure is not alike on all.
    fn alike_nodes(&self) -> Option<AlikeNodes> {
        let width = self.ec_data.map_or(0, |data| data + self.ec_parity).max(self.replicas?);
        let fewest = (width + 1).next_multiple_of(self.racks).max(2 * self.racks);
        self.fail_at.is_none().then_some(AlikeNodes { count: self.nodes?, fewest })
    }

    fn event_time(&self) -> Option<Time> {
        self.fail_at.map(|time| time + if self.fail_disk.is_some() { Time::ZERO } else { self.dead_after })
    }

    fn build(&self, site: &mut Site<'_>) -> Result<Built, ConfigError> {
        let (node, nodes) = (site.children()[0].1, u64::from(self.node_count()));
        require_within("fail_disk", self.fail_disk.unwrap_or(0), 0..=node.disks.max(1) - 1)?;
        let room = Bytes(node.capacity_bytes.filter(|_| self.has_failure()).unwrap_or(u64::MAX));
        require(self.idle_data <= room, "idle_data", format!("is more than the {room} that a node holds"))?;
        let shape = Shape {
            capacity_bytes: None,
            lanes: nodes,
            queue_depth: node.queue_depth.saturating_mul(nodes),
            ..Shape::default()
        };
        Ok(Built::new(layer::HdfsLayer::new(self, site)?, shape))
    }
}

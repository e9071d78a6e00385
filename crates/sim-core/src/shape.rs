//! The size and parallelism of a layer instance.

use crate::Time;

/// What a layer instance shows to the one above, and to the ledger.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    /// The bytes that it can address, if there is a limit.
    pub capacity_bytes: Option<u64>,
    /// How many things it can be busy with at once (arms, dies), or 0 if it never calls
    /// [`Context::record_busy`](crate::Context::record_busy).
    pub lanes: u64,
    /// How many requests the devices at or below it take on at once. Requests beyond that are a backlog.
    pub queue_depth: u64,
    /// How many disks at or below it can [fail](crate::Context::fail_disk) on their own; 0 if it can only fail whole.
    pub disks: u32,
    /// The size of its zones, if it has any. Each must be written in order, and is reset by a discard that covers it.
    pub zone_bytes: Option<u64>,
    /// The size of the stripes that it spreads its addresses in, if it does.
    pub stripe_bytes: Option<u64>,
    /// If it journals its files' times, how often it commits when nothing is synced. It must then hear of the writes
    /// that a cache above it holds back.
    pub commit_interval: Option<Time>,
    /// Whether it journals each write as that is made, so that a cache above it holds none back.
    pub journals_data: bool,
}

impl Shape {
    /// The shape of a layer that changes no address and has no lanes of its own, above a child of this shape.
    pub fn passed_through(self) -> Self {
        Self { lanes: 0, ..self }
    }
}

//! What drives a stack.

use std::ops::RangeInclusive;

use crate::{Bytes, Chains, Interface, Machine, Objects, Request, Share, SizeMix, Time};

/// A stream of requests. The kernel may ask again after its end.
pub trait Workload {
    /// The next request, or `None` at the end. An error is a complete sentence about bad input.
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String>;

    /// Adds the next `count` requests to `arrivals`, or as many as are left. A fast source can build them in place.
    fn add_arrivals(
        &mut self,
        objects: &mut Objects,
        chains: &mut Chains,
        count: usize,
        arrivals: &mut Vec<Arrival>,
    ) -> Result<(), String> {
        for _ in 0..count {
            let Some(arrival) = self.next_arrival(objects, chains)? else { break };
            arrivals.push(arrival);
        }
        Ok(())
    }
}

/// A request and its timing.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    /// The request.
    pub request: Request,
    /// In a timed or paced replay, when it arrives; never before the one before.
    /// In a think-time replay, the pause after it completes.
    pub time: Time,
}

/// When requests are issued.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// On schedule, whatever the stack does.
    Timed,
    /// With the schedule's gaps, but the rest slides later while `depth` calls are outstanding.
    Paced {
        /// The most calls outstanding.
        depth: u32,
    },
    /// By `depth` clients, each of which pauses after a completion.
    Think {
        /// The number of clients.
        depth: u32,
    },
    /// With `depth` calls always outstanding.
    Closed {
        /// The calls outstanding.
        depth: u32,
    },
}

/// The start of a workload that is simulated but left out of every figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WarmUp {
    /// This many requests.
    Requests(u64),
    /// The requests that arrive before this time.
    Until(Time),
}

/// What a layer is told about its workload before the run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Demand {
    /// What the workload gives.
    pub interface: Interface,
    /// How many nodes it comes from.
    pub nodes: u32,
    /// The keys that a store holds before the run.
    pub preload: Option<Preload>,
    /// The column families of its rows, if it says anything about them.
    pub families: Vec<Family>,
    /// The share of its data that is simulated. See [`Model::SCALED_KEYS`](crate::config::Model::SCALED_KEYS).
    pub sample: Share,
    /// The distinct bytes that it reads and writes, if a layer has asked.
    pub footprint_bytes: Option<u64>,
    /// The files that the layers above keep in one instance of this layer before the run.
    pub stored_bytes: u64,
    /// The nodes of the cluster in the stack, if it has one.
    pub cluster_nodes: Option<u32>,
    /// The machines that it runs on.
    pub machine: Machine,
}

/// Rows that exist before the run. Their keys are [`spread_key`] of each index below `rows`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Preload {
    /// How many there are.
    pub rows: u64,
    /// The length of each one's key.
    pub key_bytes: u64,
    /// The length of each one's value.
    pub value_bytes: u64,
}

/// The rows of one column family.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Family {
    /// It is empty if the workload names none, and a number if a trace has only that.
    pub name: String,
    /// The columns that a row has in it.
    pub columns: u32,
    /// The usual length of a key.
    pub key_bytes: u64,
    /// The lengths of one column's values.
    pub value_sizes: SizeMix,
    /// Takes the place of [`Preload::rows`], if the family has keys of its own.
    pub rows: Option<u64>,
    /// Only the preloaded rows among these keys are the family's.
    pub keys: RangeInclusive<u64>,
    /// Whether the workload keeps putting the same rows.
    pub is_overwritten: bool,
}

impl Family {
    /// One without a name, whose rows have a single column of one size.
    pub fn plain(key_bytes: u64, value_bytes: u64) -> Self {
        let (name, value_sizes) = (String::new(), SizeMix::fixed(Bytes(value_bytes)));
        Self { name, columns: 1, key_bytes, value_sizes, rows: None, keys: 0..=u64::MAX, is_overwritten: false }
    }
}

/// The key of the row at `index` of `rows`. The keys are in order, and evenly spread over all 64-bit numbers.
pub fn spread_key(index: u64, rows: u64) -> u64 {
    index * (u64::MAX / rows)
}

impl Demand {
    /// A workload from one node.
    pub fn new(interface: Interface) -> Self {
        Self {
            interface,
            nodes: 1,
            preload: None,
            families: Vec::new(),
            sample: Share::new(1.0),
            footprint_bytes: None,
            stored_bytes: 0,
            cluster_nodes: None,
            machine: Machine::default(),
        }
    }
}

impl Workload for std::vec::IntoIter<Arrival> {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        Ok(self.next())
    }
}

//! Facebook Messages as HDFS sees it: a stand-in, built from published statistics, for traces that we do not have.

mod agenda;
mod cluster;
mod figures;
mod log;
mod rows;
mod store;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Demand, Interface, Time, Workload,
    config::{ConfigError, Keys, require_within, to_keys},
};

use super::Generator;
use crate::source::{Source, Timing};

/// A machine's files take about 7 MB of the simulator's memory.
const MAX_NODES: u16 = 256;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Messages {
    /// How long requests arrive, warm-up included. The default is the length of the study's traces.
    duration: Time,
    /// The machines, each of which has the load of one in the study. The default is the study's.
    nodes: u16,
    /// Whether puts are logged. Without logs there are a quarter as many requests, and those are unchanged.
    logging: bool,
    /// The share of each machine's regions, and of its load, that is made.
    #[serde(skip)]
    share: f64,
}

impl Default for Messages {
    fn default() -> Self {
        Self { duration: figures::TRACED_TIME, nodes: figures::TRACED_NODES, logging: true, share: 1.0 }
    }
}

impl Generator for Messages {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("duration", self.duration, Time::from_s(1)..=Time::DAY * 365)?;
        require_within("nodes", self.nodes, 1..=MAX_NODES)
    }
}

impl Source for Messages {
    fn demand(&self) -> Demand {
        let mut demand = Demand::new(Interface::File);
        demand.nodes = self.nodes.into();
        demand
    }

    fn timing(&self) -> Timing {
        Timing::Arrivals
    }

    fn requests(&self) -> Option<u64> {
        None
    }

    fn take_sample(&mut self, share: f64) -> bool {
        self.share = share;
        true
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(cluster::Requests::new(self, seed))
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }

    fn warnings(&self) -> Vec<String> {
        let warning = "`messages` is not a trace: it is fitted to the statistics published for Facebook Messages in 2014, \
                       and has no daily peaks. Check a decision against your own cluster's logs.";
        vec![warning.into()]
    }
}

//! Facebook Messages as HDFS sees it: a substitute, built from published statistics, for traces that we do not have.

mod agenda;
mod cluster;
mod figures;
mod log;
mod rows;
mod store;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Demand, Interface, Miniature, Pace, Time, Workload,
    config::{ConfigError, Keys, require_within, to_keys},
    long_run::{Nature, Ongoing, Setting, Sizes},
};
use stacksim_traces::Timing;

use super::Generator;
use crate::source::Source;

/// A machine's files take about 7 MB of the simulator's memory.
const MAX_NODES: u16 = 256;

/// A miniature keeps this much data on each machine, which makes regions enough for its compactions not to wait.
const MIN_NODE_STORED_BYTES: f64 = 1e9;

/// One compaction of a real file would empty a miniature's caches. So once there are this many times fewer regions,
/// files shrink too, but not so far that flushes become much smaller than gets.
const FEWER_REGIONS_FIRST: f64 = 8.0;
const MOST_FILE_DIVISOR: u64 = 16;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Messages {
    /// The shortest time that a long run measures: left out, a day. With a `warmup` of your own it is the whole time, that
    /// included: left out, the 8.3 days of the study's traces.
    duration: Option<Time>,
    /// The machines, each of which has the load of one in the study. The default is the study's.
    nodes: u16,
    /// Whether puts are logged. Without logs there are a quarter as many requests, and those are unchanged.
    logging: bool,
    /// The share of each machine's regions that is made, and that of its load.
    #[serde(skip)]
    data_share: f64,
    #[serde(skip)]
    load_share: f64,
    /// How many times smaller its files are: a power of two.
    #[serde(skip)]
    file_divisor: u64,
}

impl Default for Messages {
    fn default() -> Self {
        Self {
            duration: None,
            nodes: figures::TRACED_NODES,
            logging: true,
            data_share: 1.0,
            load_share: 1.0,
            file_divisor: 1,
        }
    }
}

impl Generator for Messages {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("duration", self.whole_time(), Time::from_s(1)..=Time::DAY * 365)?;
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
        (self.data_share, self.load_share) = (share, share);
        true
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(cluster::Requests::new(self.clone(), seed))
    }

    fn ongoing(&self) -> Option<&dyn Ongoing> {
        Some(self)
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

impl Messages {
    fn whole_time(&self) -> Time {
        self.duration.unwrap_or(figures::TRACED_TIME)
    }

    fn shrunk(&self, miniature: &Miniature) -> Self {
        let nodes = miniature.machines(self.nodes.into()) as u16;
        let file_divisor = 1 << ((miniature.divisor / FEWER_REGIONS_FIRST) as u64).clamp(1, MOST_FILE_DIVISOR).ilog2();
        Self { duration: Some(Time::MAX), nodes, data_share: miniature.divisor.recip(), file_divisor, ..self.clone() }
    }
}

/// A miniature has less data under the same load.
impl Ongoing for Messages {
    fn nature(&self, stack: &Sizes, _: Time) -> Nature {
        let is_divisible = stack.machines == Some(self.nodes.into());
        Nature { least_time: self.duration.unwrap_or(Time::DAY), is_divisible, ..Nature::steady(Pace::Timed, 0) }
    }

    fn shrink(&self, miniature: &mut Miniature, _: &Sizes) -> Option<Demand> {
        let shrunk = self.shrunk(miniature);
        (miniature.life_divisor, miniature.file_divisor) = (1.0, shrunk.file_divisor as f64);
        miniature.file_bytes = Some(figures::LOG_ROLL_BYTES);
        (figures::NODE_STORED_BYTES / miniature.divisor >= MIN_NODE_STORED_BYTES).then(|| shrunk.demand())
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        Box::new(cluster::Requests::new(self.shrunk(&setting.miniature), seed))
    }
}

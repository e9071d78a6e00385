//! A generator that reads a volume once, from start to end.

use stacksim_core::{
    Arrival, Bytes, Chain, Demand, Interface, Op, Request, Time, Workload,
    config::{ConfigError, Keys, require_within, to_keys},
};
use stacksim_traces::Timing;
use stacksim_workloads::{Generator, Source};

const READ_BYTES: u64 = 1 << 20;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Backup {
    /// The size of the volume.
    span: Bytes,
}

impl Generator for Backup {
    fn resolve(&mut self) -> Result<(), ConfigError> {
        require_within("span", self.span, Bytes(READ_BYTES)..=Bytes::gib(1024))
    }
}

impl Source for Backup {
    fn demand(&self) -> Demand {
        Demand::new(Interface::Block)
    }

    fn timing(&self) -> Timing {
        Timing::None
    }

    fn requests(&self) -> Option<u64> {
        Some(self.span.0 / READ_BYTES)
    }

    fn start(&self, _seed: u64) -> Box<dyn Workload + '_> {
        let read = |index| Request::new(Op::Read, index * READ_BYTES, READ_BYTES, Chain::USER);
        let arrivals = (0..self.span.0 / READ_BYTES).map(|index| Arrival { request: read(index), time: Time::ZERO });
        Box::new(Vec::from_iter(arrivals).into_iter())
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }
}

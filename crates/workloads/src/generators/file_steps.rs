//! What the generators of file benchmarks share: they make a few requests at a time, for a closed loop.

use std::{collections::VecDeque, ops::Range};

use serde::Serialize;
use stacksim_core::{
    Arrival, Chain, Chains, Control, Demand, Interface, ObjectId, Objects, Op, Request, Time, Workload,
    config::{Keys, to_keys},
};
use stacksim_traces::Timing;

use crate::source::Source;

#[derive(Default)]
pub(super) struct Steps {
    pub requests: VecDeque<Request>,
    /// That of all the requests of one [`Benchmark::advance`], if they have one.
    pub activity: Option<String>,
}

impl Steps {
    pub fn push(&mut self, op: Op, object: ObjectId) {
        self.transfer(op, object, 0, 0);
    }

    pub fn transfer(&mut self, op: Op, object: ObjectId, offset: u64, length: u64) {
        self.requests.push_back(Request::new(op, offset, length, Chain::USER).on(object));
    }

    /// Reads or writes `bytes` in requests of at most `io_bytes`.
    pub fn stream(&mut self, op: Op, file: ObjectId, bytes: Range<u64>, io_bytes: u64) {
        let end = bytes.end;
        bytes.step_by(io_bytes as usize).for_each(|offset| self.transfer(op, file, offset, io_bytes.min(end - offset)));
    }

    /// Opens a file, or for a write creates it, streams `bytes` from its start and closes it.
    pub fn whole_file(&mut self, op: Op, file: ObjectId, bytes: u64, io_bytes: u64) {
        self.push(if op == Op::Write { Op::Create } else { Op::Stat }, file);
        self.stream(op, file, 0..bytes, io_bytes);
        self.push(Op::Close, file);
    }

    pub fn control(&mut self, control: Control) {
        self.push(Op::Control(control), ObjectId::ROOT);
    }

    /// What unmounting and mounting again does.
    pub fn start_cold(&mut self) {
        [Control::Sync, Control::Settle, Control::DropCaches].into_iter().for_each(|control| self.control(control));
    }
}

pub(super) trait Benchmark {
    /// Whether its time includes a sync after its last request.
    fn ends_with_sync(&self) -> bool {
        true
    }

    /// Adds the next requests, if there are any. Returns false once it has ended.
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool;
}

/// The keys of a benchmark. Its other methods are those of [`Source`].
pub(super) trait BenchmarkKeys: Serialize + Send + Sync {
    fn begin(&self, seed: u64) -> impl Benchmark;

    fn request_count(&self) -> Option<u64> {
        None
    }

    fn preparation(&self) -> u64 {
        0
    }

    fn threads(&self) -> u32 {
        1
    }

    fn input_digest(&self) -> u128 {
        0
    }
}

impl<K: BenchmarkKeys> Source for K {
    fn demand(&self) -> Demand {
        Demand::new(Interface::File)
    }

    fn timing(&self) -> Timing {
        Timing::None
    }

    fn requests(&self) -> Option<u64> {
        self.request_count()
    }

    fn preparing_requests(&self) -> u64 {
        self.preparation()
    }

    fn clients(&self) -> u32 {
        self.threads()
    }

    fn start(&self, seed: u64) -> Box<dyn Workload + '_> {
        Box::new(Run { benchmark: Some(self.begin(seed)), steps: Steps::default(), chain: Chain::USER })
    }

    fn keys(&self) -> Keys {
        to_keys(self)
    }

    fn digest(&self) -> u128 {
        self.input_digest()
    }
}

/// A benchmark, and any sync that ends it.
struct Run<B> {
    benchmark: Option<B>,
    steps: Steps,
    chain: Chain,
}

impl<B: Benchmark> Workload for Run<B> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        while self.steps.requests.is_empty()
            && let Some(benchmark) = &mut self.benchmark
        {
            if !benchmark.advance(objects, &mut self.steps) {
                if benchmark.ends_with_sync() {
                    self.steps.control(Control::Sync);
                }
                self.benchmark = None;
            }
            self.chain = self.steps.activity.take().map_or(Chain::USER, |name| chains.activity(&name));
        }
        Ok(self.steps.requests.pop_front().map(|mut request| {
            request.chain = self.chain;
            Arrival { request, time: Time::ZERO }
        }))
    }
}

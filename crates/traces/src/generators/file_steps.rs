//! What the generators of file benchmarks share: they make a few requests at a time, for one closed-loop client.

use std::collections::VecDeque;

use stacksim_core::{Arrival, Chain, Chains, Control, ObjectId, Objects, Op, Request, Time, Workload};

#[derive(Default)]
pub(super) struct Steps(VecDeque<Request>);

impl Steps {
    pub fn push(&mut self, op: Op, object: ObjectId) {
        self.transfer(op, object, 0, 0);
    }

    pub fn transfer(&mut self, op: Op, object: ObjectId, offset: u64, length: u64) {
        self.0.push_back(Request::new(op, offset, length, Chain::USER).on(object));
    }

    pub fn control(&mut self, control: Control) {
        self.push(Op::Control(control), ObjectId::ROOT);
    }
}

pub(super) trait Benchmark {
    /// Adds the next requests, if there are any. Returns false once it has ended.
    fn advance(&mut self, objects: &mut Objects, steps: &mut Steps) -> bool;
}

/// A benchmark, and the sync that ends it.
pub(super) struct Run<B> {
    benchmark: Option<B>,
    steps: Steps,
}

impl<B> Run<B> {
    pub fn new(benchmark: B) -> Self {
        Self { benchmark: Some(benchmark), steps: Steps::default() }
    }
}

impl<B: Benchmark> Workload for Run<B> {
    fn next_arrival(&mut self, objects: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        while self.steps.0.is_empty()
            && let Some(benchmark) = &mut self.benchmark
        {
            if !benchmark.advance(objects, &mut self.steps) {
                self.benchmark = None;
                self.steps.control(Control::Sync);
            }
        }
        Ok(self.steps.0.pop_front().map(|request| Arrival { request, time: Time::ZERO }))
    }
}

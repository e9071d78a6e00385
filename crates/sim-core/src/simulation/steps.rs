//! A run in steps, whose caller decides as it goes when the warm-up ends and when the workload does.

use std::collections::BTreeMap;

use super::{RunError, Simulation, Source};
use crate::{
    Outcome, Pace, Scale, Time, WarmUp, Workload,
    config::Notes,
    ledger::{Distribution, LatencyTable, Totals},
};

/// A figure of each layer, as the mean over its instances, by layer and name.
pub(crate) type Levels = BTreeMap<(usize, &'static str), f64>;

/// Between steps, the clock stands at the time of the next request.
pub(crate) struct Steps<'p> {
    simulation: Simulation<'p>,
    source: Source,
    workload: Box<dyn Workload + 'p>,
    /// The ledger's work before it was cleared.
    warm_up_work: u64,
}

impl<'p> Simulation<'p> {
    pub(crate) fn in_steps(mut self, mut workload: Box<dyn Workload + 'p>, pace: Pace) -> Result<Steps<'p>, RunError> {
        let mut source = self.source(pace, WarmUp::Requests(0));
        self.engine.ledger.watch(self.plan.is_uneventful);
        self.read_next(&mut source, workload.as_mut())?;
        self.await_next(&mut source)?;
        Ok(Steps { simulation: self, source, workload, warm_up_work: 0 })
    }

    pub(crate) fn has_slow_state(&self) -> bool {
        let mut has_any = false;
        self.layers.iter().for_each(|layer| layer.turnovers(Time::ZERO, &mut |_, _| has_any = true));
        has_any
    }

    /// What the layers that must know the future will have noted once this has run. It is empty if there are none.
    pub(crate) fn take_notes(&mut self) -> Notes {
        std::mem::take(&mut self.blank_notes)
    }
}

impl Steps<'_> {
    pub fn issue(&mut self, requests: u64) -> Result<(), RunError> {
        let Self { simulation, source, workload, .. } = self;
        for _ in 0..requests {
            if !source.has_next() {
                return Err(RunError::NothingMeasured { requests: source.issued, elapsed: simulation.engine.now });
            }
            simulation.issue(source)?;
            simulation.read_next(source, workload.as_mut())?;
            simulation.await_next(source)?;
        }
        Ok(())
    }

    pub fn issued(&self) -> u64 {
        self.source.issued
    }

    pub fn completed(&self) -> u64 {
        self.source.issued - self.source.outstanding
    }

    pub fn now(&self) -> Time {
        self.simulation.engine.now
    }

    pub fn work(&self) -> u64 {
        let engine = &self.simulation.engine;
        self.warm_up_work + engine.ledger.work() + engine.events.inserted() + engine.own_work
    }

    pub fn totals(&self) -> Totals {
        self.simulation.engine.ledger.totals(self.now())
    }

    pub fn has_growing_backlog(&self) -> bool {
        self.source.troughs.keeps_growing()
    }

    pub fn gauges(&self) -> Levels {
        self.levels(|layer, record| layer.gauges(record))
    }

    pub fn turnovers(&self) -> Levels {
        self.levels(|layer, record| layer.turnovers(self.now(), record))
    }

    fn levels(&self, read: impl Fn(&dyn crate::Layer, &mut dyn FnMut(&'static str, f64))) -> Levels {
        let mut sums = BTreeMap::<_, (f64, f64)>::new();
        for (layer, wiring) in self.simulation.layers.iter().zip(&self.simulation.engine.wiring) {
            read(layer.as_ref(), &mut |name, level| {
                let (sum, count) = sums.entry((wiring.layer as usize, name)).or_default();
                (*sum, *count) = (*sum + level, *count + 1.0);
            });
        }
        sums.into_iter().map(|(key, (sum, count))| (key, sum / count)).collect()
    }

    /// With `by_issue`, the requests that count are those issued from now on. Otherwise they are those that complete.
    pub fn begin_measuring(&mut self, by_issue: bool) {
        let engine = &mut self.simulation.engine;
        self.warm_up_work += engine.ledger.work();
        engine.ledger.clear();
        if by_issue {
            engine.flights.disown();
        }
        self.simulation.begin_measuring(&mut self.source);
        self.simulation.schedule_failure(self.now());
    }

    /// Has the workload's latencies go into `table` from now on, and leaves the last one there.
    pub fn swap_latencies(&mut self, table: &mut LatencyTable) {
        std::mem::swap(self.simulation.engine.ledger.workload_latencies(), table);
    }

    pub fn distributions(&self, table: &LatencyTable) -> BTreeMap<String, Distribution> {
        table.pooled(&self.simulation.engine.chains).by_path()
    }

    /// Issues no more, and waits for the requests that are outstanding.
    pub fn end_workload(&mut self) -> Result<(), RunError> {
        while !self.source.cut_short() {
            self.issue(1)?;
        }
        self.stop_counting();
        self.simulation.await_completions(&mut self.source)
    }

    pub fn stop_counting(&mut self) {
        let engine = &mut self.simulation.engine;
        engine.ledger.note_issue(engine.now);
        engine.ledger.end_workload(engine.now, engine.hardware.take_busy());
        engine.ledger.stop_counting();
    }

    /// Lets background work end, such as a rebuild.
    pub fn settle(&mut self) -> Result<(), RunError> {
        self.simulation.settle(&mut self.source)
    }

    pub fn into_outcome(self, scale: Scale) -> Outcome {
        let is_saturated = self.has_growing_backlog();
        self.simulation.into_outcome(&self.source, is_saturated, scale)
    }
}

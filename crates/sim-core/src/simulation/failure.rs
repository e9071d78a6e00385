//! Stops a machine, and all that runs on it.

use super::Simulation;
use crate::{
    Status, Time,
    kernel::{Action, Listener, Stage},
};

impl Simulation<'_> {
    /// `start` is the moment that the scenario's times count from.
    pub(super) fn schedule_failure(&mut self, start: Time) {
        self.plan.machine.fail_at.inspect(|&time| self.engine.events.push(start + time, Action::Fail));
    }

    /// A failure after the workload's end would only lengthen the settling.
    #[cold]
    pub(super) fn stop_machine(&mut self) {
        let (engine, machine) = (&mut self.engine, self.plan.machine.fail_machine);
        if engine.ledger.has_workload_ended() {
            return;
        }
        self.has_stopped_machine = true;
        for wiring in engine.wiring.iter_mut().filter(|own| (own.place.first, own.place.nodes) == (machine, 1)) {
            (wiring.has_stopped, wiring.has_failed, wiring.usual_end) = (true, true, 0);
            wiring.settles.clear();
        }
        self.end_stopped_requests();
        for instance in 0..self.layers.len() as u32 {
            let wiring = &self.engine.wiring[instance as usize];
            if let Some(node) = wiring.place.node_on(machine).filter(|_| !wiring.has_stopped) {
                let (layer, mut ctx) = self.layer(instance);
                layer.on_machine_failure(&mut ctx, node);
            }
        }
    }

    /// A layer that has stopped is never called again, so the kernel ends its requests and drops what it waits for.
    fn end_stopped_requests(&mut self) {
        let engine = &mut self.engine;
        let has_stopped = |instance: u32| engine.wiring[instance as usize].has_stopped;
        let slots = engine.flights.slots();
        for &slot in &slots {
            let waiter = match engine.flights[slot].listener {
                Listener::Layer { instance, .. } => instance,
                Listener::Whole(whole) | Listener::Watched { whole, .. } => engine.flights[whole].instance,
                Listener::Workload { .. } | Listener::Nobody => continue,
            };
            if has_stopped(waiter) {
                engine.flights[slot].listener = Listener::Nobody;
            }
        }
        engine.events.retain(|action| match action {
            Action::Timer { instance, .. } => !has_stopped(instance),
            Action::Release { slot } => !has_stopped(engine.flights[slot].instance),
            _ => true,
        });
        for slot in slots {
            let flight = &mut engine.flights[slot];
            if engine.wiring[flight.instance as usize].has_stopped && flight.holds > 0 {
                (flight.holds, flight.stage, flight.cpu) = (1, Stage::PassedOn, Time::ZERO);
                engine.release(slot, Status::IoError);
            }
        }
    }
}

//! A planned workload that goes on for ever.

use stacksim_core::{
    Demand, Miniature, Time, Workload,
    long_run::{Nature, Ongoing, Setting, Sizes},
};

use super::WorkloadPlan;

/// Lays the keys that every workload takes over its source.
pub(super) struct Endless<'a> {
    pub plan: &'a WorkloadPlan,
    pub source: &'a dyn Ongoing,
}

impl<'a> Endless<'a> {
    pub fn requests(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + 'a> {
        self.plan.sped_up(self.source.start(seed, setting))
    }
}

impl Ongoing for Endless<'_> {
    fn nature(&self, stack: &Sizes, service_life: Time) -> Nature {
        let speed = self.plan.common.speed.unwrap_or(1.0);
        let own = self.source.nature(stack, service_life.divided(speed.recip()));
        Nature { pace: self.plan.pace, rhythm: self.plan.rhythm(), least_time: own.least_time.divided(speed), ..own }
    }

    fn shrink(&self, miniature: &mut Miniature, stack: &Sizes) -> Option<Demand> {
        self.source.shrink(miniature, stack)
    }

    fn start(&self, seed: u64, setting: &Setting) -> Box<dyn Workload + '_> {
        self.requests(seed, setting)
    }
}

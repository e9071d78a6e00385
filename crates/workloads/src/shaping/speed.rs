//! Divides the gaps between requests.

use stacksim_core::{Arrival, Chains, Objects, Time, Workload};

pub(crate) struct SpedUp<'a> {
    pub inner: Box<dyn Workload + 'a>,
    pub speed: f64,
}

impl Workload for SpedUp<'_> {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        let arrival = self.inner.next_arrival(objects, chains)?;
        Ok(arrival.map(|arrival| Arrival { time: Time::from_ns_f64(arrival.time.ns() as f64 / self.speed), ..arrival }))
    }
}

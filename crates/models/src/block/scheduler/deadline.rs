//! The rules and defaults of Linux's mq-deadline: batches in order of address, reads first, and a limit on waiting.

use std::collections::{BTreeMap, BTreeSet};

use stacksim_core::{
    Op, Time,
    config::{ConfigError, Policy},
};

use super::{Scheduling, Waiting};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct DeadlineKeys {
    read_expire: Time,
    write_expire: Time,
    fifo_batch: u32,
    writes_starved: u32,
}

impl Default for DeadlineKeys {
    fn default() -> Self {
        Self { read_expire: Time::from_ms(500), write_expire: Time::from_s(5), fifo_batch: 16, writes_starved: 2 }
    }
}

impl Policy<dyn Scheduling> for DeadlineKeys {
    fn build(self, (): ()) -> Result<Box<dyn Scheduling>, ConfigError> {
        Ok(Box::new(Deadline {
            keys: self,
            queues: Default::default(),
            arrivals: 0,
            last: (READS, 0),
            batched: 0,
            starved: 0,
        }))
    }
}

const READS: usize = 0;
const WRITES: usize = 1;

#[derive(Default)]
struct Direction {
    by_arrival: BTreeMap<u64, Waiting>,
    /// Each with its arrival.
    by_offset: BTreeSet<(u64, u64)>,
}

struct Deadline {
    keys: DeadlineKeys,
    queues: [Direction; 2],
    arrivals: u64,
    /// The direction and offset of the last request sent.
    last: (usize, u64),
    batched: u32,
    starved: u32,
}

impl Deadline {
    fn next_in_sweep(&self, direction: usize) -> Option<u64> {
        let ahead = self.queues[direction].by_offset.range((self.last.1, 0)..).next();
        ahead.filter(|_| direction == self.last.0).map(|entry| entry.1)
    }

    fn begin_batch(&mut self, now: Time) -> Option<(usize, u64)> {
        let [has_reads, has_writes] = [READS, WRITES].map(|direction| !self.queues[direction].by_arrival.is_empty());
        let takes_reads = has_reads && (!has_writes || self.starved < self.keys.writes_starved);
        (self.starved, self.batched) = (if takes_reads { self.starved + u32::from(has_writes) } else { 0 }, 0);
        let (direction, expire) =
            if takes_reads { (READS, self.keys.read_expire) } else { (WRITES, self.keys.write_expire) };
        let (&oldest, waiting) = self.queues[direction].by_arrival.first_key_value()?;
        Some((direction, self.next_in_sweep(direction).filter(|_| now - waiting.since < expire).unwrap_or(oldest)))
    }
}

impl Scheduling for Deadline {
    fn add(&mut self, waiting: Waiting) {
        let queue = &mut self.queues[if waiting.request.op == Op::Read { READS } else { WRITES }];
        self.arrivals += 1;
        queue.by_arrival.insert(self.arrivals, waiting);
        queue.by_offset.insert((waiting.request.offset, self.arrivals));
    }

    fn next(&mut self, now: Time) -> Option<Waiting> {
        let in_batch = self.next_in_sweep(self.last.0).filter(|_| self.batched < self.keys.fifo_batch);
        let (direction, arrival) = in_batch.map(|arrival| (self.last.0, arrival)).or_else(|| self.begin_batch(now))?;
        let waiting = self.queues[direction].by_arrival.remove(&arrival)?;
        self.queues[direction].by_offset.remove(&(waiting.request.offset, arrival));
        (self.last, self.batched) = ((direction, waiting.request.offset), self.batched + 1);
        Some(waiting)
    }
}

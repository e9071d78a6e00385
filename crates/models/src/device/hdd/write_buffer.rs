//! Writes that a disk has acknowledged and not yet put on the platter.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use stacksim_core::{Chain, RequestId, Time};

use super::{Route, mechanics::Place};
use crate::shared::{Barriers, Epoch, length, overlap};

/// Neighbouring writes that go to the platter as one.
pub(super) struct DirtyRun {
    pub bytes: Range<u64>,
    pub route: Route,
    pub place: Place,
    /// When its data will have crossed the bus.
    pub ready: Time,
    pub parts: SmallVec<[(Chain, u64); 2]>,
    pub epoch: Epoch,
}

/// A command that waits for the writes buffered before it.
pub(super) struct Flush {
    pub id: RequestId,
    pub decoded: Time,
    pub is_settle: bool,
}

pub(super) struct WriteBuffer {
    /// Runs that wait for the arm, oldest first.
    pub runs: Vec<DirtyRun>,
    pub flushes: Barriers<Flush>,
    /// These two count the run being written, too.
    held_bytes: u64,
    held_runs: usize,
    capacity_bytes: u64,
    max_runs: usize,
}

impl WriteBuffer {
    pub fn new(capacity_bytes: u64, max_runs: usize) -> Self {
        Self { runs: Vec::new(), flushes: Barriers::default(), held_bytes: 0, held_runs: 0, capacity_bytes, max_runs }
    }

    pub fn could_ever_hold(&self, bytes: u64) -> bool {
        bytes <= self.capacity_bytes
    }

    pub fn has_room_for(&self, bytes: &Range<u64>, route: Route) -> bool {
        self.held_bytes + length(bytes) <= self.capacity_bytes
            && (self.held_runs < self.max_runs || self.neighbour(bytes, route).is_some())
    }

    pub fn would_join(&self, bytes: &Range<u64>, route: Route) -> bool {
        self.neighbour(bytes, route).is_some()
    }

    pub fn holds(&self, bytes: &Range<u64>) -> bool {
        self.runs.iter().any(|run| run.bytes.start <= bytes.start && bytes.end <= run.bytes.end)
    }

    /// The run that `bytes` can join: one that they lie in, or extend on its route within the size of a segment.
    fn neighbour(&self, bytes: &Range<u64>, route: Route) -> Option<usize> {
        let segment_bytes = self.capacity_bytes / self.max_runs as u64;
        self.runs.iter().rposition(|run| {
            (run.bytes.start..=run.bytes.end).contains(&bytes.start)
                && (bytes.end <= run.bytes.end || route == run.route && bytes.end <= run.bytes.start + segment_bytes)
        })
    }

    pub fn add(&mut self, bytes: Range<u64>, route: Route, place: Place, ready: Time, chain: Chain) {
        let Some(run) = self.neighbour(&bytes, route).map(|index| &mut self.runs[index]) else {
            let (parts, epoch) = (smallvec![(chain, length(&bytes))], self.flushes.begin_work());
            self.held_bytes += length(&bytes);
            self.held_runs += 1;
            return self.runs.push(DirtyRun { bytes, route, place, ready, parts, epoch });
        };
        let new_bytes = length(&bytes) - length(&overlap(&bytes, &run.bytes));
        self.held_bytes += new_bytes;
        run.bytes.end += new_bytes;
        run.ready = ready;
        match run.parts.iter_mut().find(|part| part.0 == chain) {
            Some(part) => part.1 += new_bytes,
            None => run.parts.push((chain, new_bytes)),
        }
    }

    /// Frees the room of a run that was taken from `runs` and is now on the platter.
    pub fn retire(&mut self, bytes: u64, epoch: Epoch) {
        self.held_bytes -= bytes;
        self.held_runs -= 1;
        self.flushes.end_work(epoch);
    }

    pub fn audit(&self) -> Result<(), String> {
        let fits = self.held_bytes <= self.capacity_bytes && self.held_runs <= self.max_runs;
        if fits {
            Ok(())
        } else {
            Err(format!("the write buffer holds {} bytes in {} runs", self.held_bytes, self.held_runs))
        }
    }
}

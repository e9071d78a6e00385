//! Each fitted key is set by the one job that depends on it most. The other jobs test the result.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use stacksim_core::{
    Bytes,
    config::{Keys, Registry},
};

use super::{Job, State, disk, job::Simulated, ssd};
use crate::{Error, solve::Search};

/// Faster random reads than this come from no spinning disk, nor faster streams.
const MAX_DISK_IOPS: f64 = 1000.0;
const MAX_DISK_MB_PER_S: f64 = 350.0;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Device {
    Hdd,
    Ssd,
}

impl Device {
    pub fn name(self) -> &'static str {
        if self == Self::Hdd { "hdd" } else { "ssd" }
    }

    /// Random reads tell best. A disk's cache can make its writes look like an SSD's, and flushes can do the reverse.
    pub fn suggested_by(jobs: &[Job]) -> Option<Self> {
        let fastest = |is_random: bool, speed: fn(&Job) -> f64| {
            let reads = jobs.iter().filter(|job| job.read_share > 0.0 && job.is_random == is_random && !job.is_paced);
            reads.map(speed).reduce(f64::max)
        };
        let by_iops = fastest(true, |job| job.iops).map(|iops| iops < MAX_DISK_IOPS);
        let is_disk = by_iops.or(fastest(false, Job::mb_per_s).map(|rate| rate < MAX_DISK_MB_PER_S))?;
        Some(if is_disk { Self::Hdd } else { Self::Ssd })
    }
}

/// Which of a job's figures a key is fitted to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    Rate,
    ReadTail,
}

/// One free parameter.
pub(super) struct Knob<'a> {
    pub job: usize,
    pub aim: Aim,
    /// The values at which the device is slowest and fastest.
    pub bounds: [f64; 2],
    pub start: f64,
    /// The keys that it sets, the first of which names it.
    pub keys: &'a dyn Fn(f64) -> Vec<(&'static str, Value)>,
}

#[derive(Clone)]
pub(crate) struct Fit<'a> {
    registry: &'a Registry,
    pub(super) jobs: &'a [Job],
    pub device: Device,
    pub keys: Keys,
    /// Each fitted key, and the job that set it.
    pub fitted: IndexMap<&'static str, usize>,
    pub estimates: IndexSet<&'static str>,
}

pub(super) fn us(value: f64) -> Value {
    format!("{value:.1} us").into()
}

pub(super) fn mb_per_s(value: f64) -> Value {
    format!("{value:.1} MB/s").into()
}

impl<'a> Fit<'a> {
    /// `known` are the keys that need no fitting.
    pub fn new(registry: &'a Registry, jobs: &'a [Job], device: Device, known: Keys) -> Result<Self, Error> {
        let mut fit = Self { registry, jobs, device, keys: known, fitted: IndexMap::new(), estimates: IndexSet::new() };
        fit.estimate("capacity", "1 TB");
        if device == Device::Hdd { disk::fit(&mut fit) } else { ssd::fit(&mut fit) }?;
        fit.estimates.retain(|key| !fit.fitted.contains_key(key));
        Ok(fit)
    }

    pub fn simulate(&self, job: usize) -> Result<Simulated, Error> {
        self.jobs[job].simulate(self.registry, self.device, &self.keys)
    }

    /// The model's rate for a job, as a multiple of the real one.
    pub(super) fn speed(&self, job: usize) -> Result<f64, Error> {
        Ok(self.simulate(job)?.iops / self.jobs[job].iops)
    }

    /// Gives a key a usual value, unless it has one.
    pub(super) fn estimate(&mut self, key: &'static str, value: impl Into<Value>) {
        if !self.keys.contains_key(key) {
            self.keys.insert(key.into(), value.into());
            self.estimates.insert(key);
        }
    }

    pub(super) fn choose(&mut self, key: &'static str, value: impl Into<Value>, job: usize) {
        self.keys.insert(key.into(), value.into());
        self.fitted.insert(key, job);
    }

    pub(super) fn size(&self, key: &str) -> Option<f64> {
        Some(serde_json::from_value::<Bytes>(self.keys.get(key)?.clone()).ok()?.0 as f64)
    }

    /// The unpaced jobs of plain reads or writes: the smallest requests first if they are random and else the largest,
    /// and among those from the shallowest queue to the deepest.
    pub(super) fn plain_jobs(&self, is_read: bool, is_random: bool, state: State) -> Vec<usize> {
        let is_wanted = |job: &Job| {
            let is_plain = !job.is_paced && job.flush_every.is_none() && job.read_share == f64::from(u8::from(is_read));
            is_plain && job.is_random == is_random && job.state == state
        };
        let mut found = Vec::from_iter((0..self.jobs.len()).filter(|&index| is_wanted(&self.jobs[index])));
        let sizes = found.iter().map(|&index| self.jobs[index].request_bytes);
        let size = if is_random { sizes.min() } else { sizes.max() };
        found.retain(|&index| Some(self.jobs[index].request_bytes) == size);
        found.sort_by_key(|&index| self.jobs[index].depth);
        found
    }

    /// Returns the value that it is left at.
    pub(super) fn turn(&mut self, knob: Knob<'_>) -> Result<f64, Error> {
        let (job, is_slow) = (&self.jobs[knob.job], self.jobs[knob.job].state == State::Steady);
        let set = |keys: &mut Keys, value: f64| {
            keys.extend((knob.keys)(value).into_iter().map(|(key, value)| (key.into(), value)))
        };
        let (tolerance, most_runs) = if is_slow || knob.aim == Aim::ReadTail { (0.015, 6) } else { (0.004, 9) };
        let value = Search { bounds: knob.bounds, start: knob.start, tolerance, most_runs }.run(|value| {
            set(&mut self.keys, value);
            match knob.aim {
                Aim::Rate => self.speed(knob.job),
                Aim::ReadTail => {
                    Ok(job.read_p99_s.zip(self.simulate(knob.job)?.read_p99_s).map_or(1.0, |(real, own)| real / own))
                }
            }
        })?;
        set(&mut self.keys, value);
        self.fitted.insert((knob.keys)(value)[0].0, knob.job);
        Ok(value)
    }
}

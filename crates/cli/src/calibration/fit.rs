//! Each fitted key is set by the one job that depends on it most. The other jobs test the result.

use std::path::Path;

use stacksim_core::{Bytes, config::Registry};
use toml::{Table, Value};

use super::Measurement;
use crate::{Error, Scenario};

/// Keys affect each other's jobs a little, so all are fitted more than once.
const ROUNDS: usize = 2;
const HALVINGS: usize = 11;
/// Faster random reads than this come from no spinning disk.
const MAX_DISK_IOPS: f64 = 1000.0;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Device {
    Hdd,
    Ssd,
}

impl Device {
    pub fn name(self) -> &'static str {
        if self == Self::Hdd { "hdd" } else { "ssd" }
    }
}

/// One free parameter.
struct Knob {
    job: usize,
    /// The values at which the device is slowest and fastest.
    bounds: (f64, f64),
    /// The keys that it sets, the first of which names it.
    keys: fn(f64) -> Vec<(&'static str, Value)>,
}

pub(crate) struct Fit<'a> {
    registry: &'a Registry,
    jobs: &'a [Measurement],
    span: Bytes,
    pub device: Device,
    pub keys: Table,
    /// Each fitted key, and the job that set it.
    pub fitted: Vec<(&'static str, usize)>,
}

fn us(value: f64) -> Value {
    format!("{value:.1} us").into()
}

fn mb_per_s(value: f64) -> Value {
    format!("{value:.1} MB/s").into()
}

impl<'a> Fit<'a> {
    /// `span` is how much of the device the jobs used.
    pub fn new(
        registry: &'a Registry,
        jobs: &'a [Measurement],
        device: Option<Device>,
        keys: Table,
        span: Bytes,
    ) -> Result<Self, Error> {
        let job = |is_read: bool, is_random: bool, is_deep: bool| {
            let alike =
                (0..jobs.len()).filter(|&index| (jobs[index].is_read, jobs[index].is_random) == (is_read, is_random));
            alike
                .min_by_key(|&index| if is_deep { u64::MAX - jobs[index].depth } else { jobs[index].depth })
                .ok_or_else(|| {
                    let (pattern, direction) =
                        (if is_random { "random" } else { "sequential" }, if is_read { "reads" } else { "writes" });
                    Error::Input(format!(
                        "no job has {pattern} {direction}: run the job file of `stacksim calibrate --job`"
                    ))
                })
        };
        let (one_read, stream_read) = (job(true, true, false)?, job(true, false, true)?);
        let device = device.unwrap_or(if jobs[one_read].iops < MAX_DISK_IOPS { Device::Hdd } else { Device::Ssd });
        let rate = |job: usize| jobs[job].iops * jobs[job].request_bytes as f64 / 1e6;
        let knobs = if device == Device::Hdd {
            vec![
                Knob {
                    job: stream_read,
                    bounds: (1.0, 2000.0),
                    keys: |rate| vec![("rate_outer", mb_per_s(rate)), ("rate_inner", mb_per_s(rate / 2.0))],
                },
                Knob {
                    job: one_read,
                    bounds: (50_000.0, 1000.0),
                    keys: |seek| {
                        vec![("seek_avg", us(seek)), ("seek_min", us(seek / 12.0)), ("seek_max", us(seek * 2.0))]
                    },
                },
            ]
        } else {
            let (stream_write, many_reads) = (job(false, false, true)?, job(true, true, true)?);
            let most_iops = jobs[many_reads].iops;
            vec![
                Knob {
                    job: stream_read,
                    bounds: (rate(stream_read) / 1.1, rate(stream_read) * 2.0),
                    keys: |rate| {
                        vec![("bus_rate", mb_per_s(rate)), ("channel_rate", mb_per_s((rate / 4.0).max(1200.0)))]
                    },
                },
                Knob { job: stream_write, bounds: (50_000.0, 10.0), keys: |time| vec![("program_time", us(time))] },
                Knob {
                    job: job(false, true, false)?,
                    bounds: (1e6 / jobs[one_read].iops, 1.0),
                    keys: |time| vec![("overhead", us(time))],
                },
                Knob {
                    job: one_read,
                    bounds: (1e6 / jobs[one_read].iops, 1.0),
                    keys: |time| vec![("read_time", us(time))],
                },
                Knob {
                    job: many_reads,
                    bounds: (most_iops / 1.1, most_iops * 2.0),
                    keys: |iops| vec![("max_iops", (iops.round() as i64).into())],
                },
            ]
        };
        let fitted = knobs.iter().map(|knob| ((knob.keys)(1.0)[0].0, knob.job)).collect();
        let mut fit = Self { registry, jobs, span, device, keys, fitted };
        (0..ROUNDS).flat_map(|_| &knobs).try_for_each(|knob| fit.turn(knob))?;
        if let (Device::Hdd, Ok(one_write)) = (device, job(false, true, false)) {
            fit.choose_write_cache(one_write)?;
        }
        Ok(fit)
    }

    fn turn(&mut self, knob: &Knob) -> Result<(), Error> {
        let (mut slow, mut fast) = knob.bounds;
        for _ in 0..HALVINGS {
            let middle = (slow * fast).sqrt();
            self.keys.extend((knob.keys)(middle).into_iter().map(|(key, value)| (key.into(), value)));
            *(if self.simulated_iops(knob.job)? < self.jobs[knob.job].iops { &mut slow } else { &mut fast }) = middle;
        }
        Ok(())
    }

    fn choose_write_cache(&mut self, job: usize) -> Result<(), Error> {
        let mut errors = [0.0; 2];
        for (error, is_on) in errors.iter_mut().zip([false, true]) {
            self.keys.insert("write_back".into(), is_on.into());
            *error = (self.simulated_iops(job)? / self.jobs[job].iops).ln().abs();
        }
        self.keys.insert("write_back".into(), (errors[1] < errors[0]).into());
        self.fitted.push(("write_back", job));
        Ok(())
    }

    pub fn simulated_iops(&self, job: usize) -> Result<f64, Error> {
        let Measurement { is_read, is_random, request_bytes, depth, .. } = self.jobs[job];
        // Enough to fill the write buffer first, and then to make the last requests' wait count for little.
        let buffered = if is_read {
            0
        } else if self.device == Device::Hdd && is_random {
            500
        } else {
            (if self.device == Device::Hdd { 160 << 20 } else { 32 << 20 }) / request_bytes
        };
        let (measured, warm_up) = ((100 * depth).max(2000), buffered + depth);
        let text = format!(
            "stack = ['{name}']\nlayers.{name} = {}\n[workload]\ngenerator = 'synthetic'\nrequests = {}\nwarmup = {warm_up}\nsize = {request_bytes}\nspan = {}\n\
             depth = {depth}\nread_share = {}\npattern = '{}'",
            Value::Table(self.keys.clone()),
            measured + warm_up,
            self.span.0,
            u8::from(is_read),
            if is_random { "uniform" } else { "sequential" },
            name = self.device.name(),
        );
        let result =
            crate::run(self.registry, &Scenario::parse(&text, Path::new("the fitted device"))?, &mut |_, _| {})?;
        Ok(measured as f64 / result.outcome.elapsed_s)
    }
}

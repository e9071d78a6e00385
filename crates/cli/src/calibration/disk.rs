//! Fits a hard disk.

use super::{
    State,
    fit::{Aim, Fit, Knob, mb_per_s, us},
};
use crate::Error;

/// Disks' shortest and longest seeks are about these multiples of their mean, and their inner rate of their outer.
const SHORTEST_SEEK: f64 = 1.0 / 12.0;
const LONGEST_SEEK: f64 = 2.0;
const INNER_RATE: f64 = 0.48;

const USUAL_SEEK_US: f64 = 8000.0;

pub(super) fn fit(fit: &mut Fit<'_>) -> Result<(), Error> {
    // The rate has grown with about the cube root of the capacity, to 285 MB/s at 20 TB.
    let usual_mb_per_s = 285.0 * (fit.size("capacity").unwrap_or(1e12) / 20e12).cbrt().min(1.0);
    fit.estimate("rpm", 7200);
    fit.estimate("rate_outer", mb_per_s(usual_mb_per_s));
    fit.estimate("rate_inner", mb_per_s(usual_mb_per_s * INNER_RATE));
    seeks(USUAL_SEEK_US, SHORTEST_SEEK).into_iter().for_each(|(key, value)| fit.estimate(key, value));
    fit.estimate("reorder_by", "rotation");
    fit.estimate("write_back", true);
    fit.estimate("buffer_size", "128 MiB");
    fit.estimate("write_segments", 64);
    fit.estimate("idle_power", "5.5 W");
    fit.estimate("active_power", "9.5 W");

    let streams = [true, false].map(|is_read| fit.plain_jobs(is_read, false, State::Fresh).pop());
    if let Some(job) = streams[0].or(streams[1]) {
        let keys = &|rate| vec![("rate_outer", mb_per_s(rate)), ("rate_inner", mb_per_s(rate * INNER_RATE))];
        let start = fit.jobs[job].mb_per_s();
        // A queue of large requests hides every overhead, and so shows the rate of the platter itself.
        if fit.jobs[job].depth >= 8 && fit.jobs[job].request_bytes >= 128 << 10 {
            keys(start).into_iter().for_each(|(key, value)| fit.choose(key, value, job));
        } else {
            fit.turn(Knob { job, aim: Aim::Rate, bounds: [5.0, 2000.0], start, keys })?;
        }
    }
    fit_seeks(fit)?;
    fit_write_cache(fit)
}

fn seeks(mean_us: f64, shortest: f64) -> Vec<(&'static str, serde_json::Value)> {
    vec![("seek_avg", us(mean_us)), ("seek_min", us(mean_us * shortest)), ("seek_max", us(mean_us * LONGEST_SEEK))]
}

/// The shallowest reads give the mean seek. What a queue gains depends on the shortest one, and on the firmware.
fn fit_seeks(fit: &mut Fit<'_>) -> Result<(), Error> {
    let reads = fit.plain_jobs(true, true, State::Fresh);
    let (Some(&shallow), Some(&deep)) = (reads.first(), reads.last()) else { return Ok(()) };
    let keys = &|mean_us| seeks(mean_us, SHORTEST_SEEK);
    let knob = Knob { job: shallow, aim: Aim::Rate, bounds: [50_000.0, 1000.0], start: USUAL_SEEK_US, keys };
    let mean_us = fit.turn(knob)?;
    if fit.jobs[deep].depth < 4 * fit.jobs[shallow].depth {
        return Ok(());
    }
    let mut best: Option<(f64, Fit<'_>)> = None;
    for order in ["rotation", "seek"] {
        let mut trial = fit.clone();
        trial.choose("reorder_by", order, deep);
        let (bounds, keys) = ([0.6 * mean_us, 0.02 * mean_us], &|shortest_us| vec![("seek_min", us(shortest_us))]);
        trial.turn(Knob { job: deep, aim: Aim::Rate, bounds, start: SHORTEST_SEEK * mean_us, keys })?;
        let error = reads.iter().map(|&job| Ok(trial.speed(job)?.ln().abs())).sum::<Result<f64, Error>>()?;
        best = best.filter(|best| best.0 <= error).or(Some((error, trial)));
    }
    best.into_iter().for_each(|best| *fit = best.1);
    Ok(())
}

/// A disk sorts as many writes as its cache holds apart, however few the host has queued.
fn fit_write_cache(fit: &mut Fit<'_>) -> Result<(), Error> {
    let writes = fit.plain_jobs(false, true, State::Fresh);
    let Some(&job) = writes.first() else { return Ok(()) };
    let error = |fit: &Fit<'_>| writes.iter().map(|&job| Ok(fit.speed(job)?.ln().abs())).sum::<Result<f64, Error>>();
    let mut uncached = fit.clone();
    uncached.choose("write_back", false, job);
    uncached.estimates.shift_remove("write_segments");
    uncached.keys.shift_remove("write_segments");
    fit.choose("write_back", true, job);
    let keys = &|segments: f64| vec![("write_segments", (segments.round() as u64).into())];
    fit.turn(Knob { job, aim: Aim::Rate, bounds: [1.0, 2048.0], start: 64.0, keys })?;
    // A cache of very few writes is as slow as none, which is the likelier cause.
    if error(&uncached)? <= error(fit)? + 0.03 * writes.len() as f64 {
        *fit = uncached;
    }
    Ok(())
}

//! `stacksim calibrate`.

use std::path::PathBuf;

use stacksim_core::{Bytes, config::Registry};

use super::{print_warnings, spinner};
use crate::{
    Error,
    calibration::{Device, Fit, read_measurements, span_of},
    files,
    report::{
        document::{Body, Document},
        text,
    },
};

const JOB_FILE: &str = include_str!("../../templates/calibrate.fio");
const TOLERATED_ERROR: f64 = 0.25;

/// Makes a preset for your own disk or SSD from fio's measurements of it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacksim calibrate --job > calibrate.fio\n  \
    fio --filename=/dev/SCRATCH --output-format=json --output=fio.json calibrate.fio   # overwrites that device\n  \
    stacksim calibrate fio.json --capacity 2TB --out mine.toml")]
pub(super) struct Calibrate {
    /// fio's JSON output.
    #[arg(value_name = "FILE", required_unless_present = "job")]
    measurements: Option<PathBuf>,
    /// Prints the job file for fio, and does nothing else.
    #[arg(long, conflicts_with = "measurements")]
    job: bool,
    /// The device's size, which fio does not record. Left out it is 1 TB.
    #[arg(long, value_name = "SIZE")]
    capacity: Option<Bytes>,
    /// How much of it fio used, as when it ran on a file. Left out, it is the jobs' `size`, or else all.
    #[arg(long, value_name = "SIZE")]
    span: Option<Bytes>,
    /// Left out, it follows from the speed of random reads.
    #[arg(long)]
    model: Option<Device>,
    /// A disk's revolutions a minute. Left out it is 7200.
    #[arg(long)]
    rpm: Option<u32>,
    /// The preset to write.
    #[arg(long, value_name = "FILE", default_value = "device.toml")]
    out: PathBuf,
    /// Replaces that file if it exists.
    #[arg(long)]
    force: bool,
}

impl Calibrate {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let Some(path) = &self.measurements else { return files::print(JOB_FILE) };
        if self.out.extension().is_none_or(|extension| extension != "toml") {
            return Err(Error::Input(format!("--out {}: a preset's name must end in .toml", self.out.display())));
        }
        files::refuse_existing(&self.out, self.force)?;
        let (jobs, capacity, progress) =
            (read_measurements(path)?, self.capacity.unwrap_or(Bytes::gb(1000)), spinner("fitting"));
        let given = [("capacity".into(), format!("{} B", capacity.0).into())]
            .into_iter()
            .chain(self.rpm.map(|rpm| ("rpm".into(), i64::from(rpm).into())));
        let span = self.span.map_or_else(|| span_of(&jobs, capacity, path), Ok)?;
        let fit = Fit::new(registry, &jobs, self.model, given.collect(), span)?;
        let (mut rows, mut warnings) = (Vec::new(), Vec::new());
        for (index, job) in jobs.iter().enumerate() {
            let iops = fit.simulated_iops(index)?;
            let (error, key) = (iops / job.iops - 1.0, fit.fitted.iter().find(|fitted| fitted.1 == index));
            let role = key.map_or("predicted".into(), |(key, _)| format!("fitted: {key}"));
            rows.push(vec![
                job.name.clone(),
                role,
                text::count(job.iops.round() as u64),
                text::count(iops.round() as u64),
                format!("{:+.1}%", 100.0 * error),
            ]);
            warnings.extend((error.abs() > TOLERATED_ERROR).then(|| {
                format!("The model is {:+.0}% off on {}. Do not trust it for such a load.", 100.0 * error, job.name)
            }));
        }
        drop(progress);
        warnings.extend(self.capacity.is_none().then(|| "The capacity was taken to be 1 TB. Give --capacity.".into()));
        warnings.extend((fit.device == Device::Hdd && self.span.is_none() && span == capacity).then(|| {
            "fio was taken to have sought across the whole disk. If it ran on a file or a partition, give --span."
                .into()
        }));
        let unmeasured: &[&str] = if fit.device == Device::Hdd {
            &["rpm", "rate_inner", "seek_min", "seek_max", "buffer_size"]
        } else {
            &["spare", "pe_cycles", "slc_cache", "erase_time", "power_loss_protection"]
        };
        let estimates = unmeasured
            .iter()
            .filter(|&&key| key != "rpm" || self.rpm.is_none())
            .chain(self.capacity.is_none().then_some(&"capacity"));
        let (model, estimates, keys) = (fit.device.name(), Vec::from_iter(estimates.copied()), fit.keys.clone());
        let source = format!(
            "Fitted to fio's measurements: {}.",
            Vec::from_iter(fit.fitted.iter().map(|fitted| fitted.0)).join(", ")
        );
        let preset = toml::toml! {
            model = model
            summary = "A device of your own"
            source = source
            estimates = estimates
            keys = keys
        };
        files::write_whole(&self.out, preset.to_string().as_bytes())?;
        let table = Body::table(&["job", "role", "measured", "simulated", "error"], 2, rows);
        let document = Document::new([("Requests a second", table)]);
        files::print(&format!(
            "{}\nWrote {out}. Use it in a layer's table: preset = \"{out}\"\n",
            document.text(),
            out = self.out.display()
        ))?;
        print_warnings(&warnings);
        Ok(())
    }
}

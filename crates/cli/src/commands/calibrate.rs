//! `stacksim calibrate`.

use std::path::{Path, PathBuf};

use stacksim_core::{
    Bytes,
    config::{Keys, Preset, Registry},
};

use super::{print_warnings, spinner};
use crate::{
    Error,
    calibration::{Datasheet, Device, FioJobs, Fit, Job, State},
    files,
    report::{
        document::{Body, Document},
        text,
    },
    sweep::quantity::exact_size,
};

const JOB_FILE: &str = include_str!("../../templates/calibrate.fio");
const TOLERATED_ERROR: f64 = 0.25;

/// Makes a preset for a disk or an SSD, from its datasheet or from fio's measurements of it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stacksim calibrate --datasheet datasheet.toml --out mine.toml\n\n  \
    stacksim calibrate --job > calibrate.fio\n  \
    fio --filename=/dev/SCRATCH --output-format=json --output=fio.json calibrate.fio   # overwrites that device\n  \
    stacksim calibrate fio.json --capacity 2TB --out mine.toml\n\n\
    `stacksim models datasheet` lists the figures that a datasheet can give.")]
pub(super) struct Calibrate {
    /// fio's JSON output, of any jobs on the one device.
    #[arg(value_name = "FILE", required_unless_present_any = ["job", "datasheet"])]
    measurements: Vec<PathBuf>,
    /// A TOML file of the maker's figures, in place of measurements.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["measurements", "capacity", "span", "rpm", "steady"])]
    datasheet: Option<PathBuf>,
    /// Prints the job file for fio, and does nothing else.
    #[arg(long, conflicts_with_all = ["measurements", "datasheet"])]
    job: bool,
    /// The device's size, which fio does not record. Left out it is 1 TB.
    #[arg(long, value_name = "SIZE")]
    capacity: Option<Bytes>,
    /// How much of it fio used, as when it ran on a file. Left out, it is each job's `size`, or else all.
    #[arg(long, value_name = "SIZE")]
    span: Option<Bytes>,
    /// Says that the SSD had been overwritten at random until its speed stopped falling. Its spare is then fitted too.
    #[arg(long)]
    steady: bool,
    /// Left out, it follows from the speed of reads.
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
        if self.job {
            return files::print(JOB_FILE);
        } else if self.out.extension().is_none_or(|extension| extension != "toml") {
            return Err(Error::Input(format!("--out {}: a preset's name must end in .toml", self.out.display())));
        }
        files::refuse_existing(&self.out, self.force)?;
        match &self.datasheet {
            Some(path) => self.fit_datasheet(registry, path),
            None => self.fit_measurements(registry),
        }
    }

    fn device(&self, evident: Option<Device>, jobs: &[Job]) -> Result<Device, Error> {
        let unknown =
            || Error::Input("writes alone do not tell a disk from an SSD: give --model hdd or --model ssd".into());
        self.model.or(evident).or(Device::suggested_by(jobs)).ok_or_else(unknown)
    }

    fn fit_datasheet(&self, registry: &Registry, path: &Path) -> Result<(), Error> {
        let ((sheet, mut preset), progress) = (Datasheet::load(path)?, spinner("fitting"));
        let device = self.device(sheet.device(), &sheet.jobs(Device::Ssd))?;
        let (jobs, (known, estimates)) = (sheet.jobs(device), sheet.keys(device));
        let mut fit = Fit::new(registry, &jobs, device, known)?;
        let (table, mut warnings) = comparison(&fit, &jobs)?;
        drop(progress);
        let unused = ["read_latency", "write_latency"].into_iter().filter(|&key| preset.datasheet.contains_key(key));
        warnings.extend(unused.filter(|_| device == Device::Hdd).map(|key| {
            format!("`{key}` was not used. A disk's latency follows from its `rpm` and `random_read_iops`.")
        }));
        fit.estimates.extend(estimates.into_iter().chain(preset.price_date.is_some().then_some("price")));
        preset.model = sheet.add_recording(&mut fit).into();
        self.finish(preset, fit, table, &warnings)
    }

    fn fit_measurements(&self, registry: &Registry) -> Result<(), Error> {
        let (capacity, mut read, progress) =
            (self.capacity.unwrap_or(Bytes::gb(1000)), FioJobs::default(), spinner("fitting"));
        self.measurements.iter().try_for_each(|path| read.add_file(path, capacity))?;
        let FioJobs { mut jobs, skipped } = read;
        if jobs.is_empty() {
            return Err(Error::Input(skipped.join("\n")));
        }
        let device = self.device(self.rpm.map(|_| Device::Hdd), &jobs)?;
        for job in &mut jobs {
            job.span_bytes = self.span.map(|span| span.min(capacity).0).or(job.span_bytes);
            let collects = device == Device::Ssd && job.is_random && job.read_share < 1.0 && job.depth > 4;
            job.state = if self.steady && collects { State::Steady } else { State::Fresh };
        }
        let mut known = Keys::from_iter(self.capacity.map(|size| ("capacity".into(), exact_size(size.0).into())));
        known.extend(self.rpm.map(|rpm| ("rpm".into(), rpm.into())));
        let fit = Fit::new(registry, &jobs, device, known)?;
        let (table, mut warnings) = comparison(&fit, &jobs)?;
        drop(progress);
        warnings.extend(skipped.iter().map(|cause| format!("Left out: {cause}.")));
        warnings.extend(self.capacity.is_none().then(|| "The capacity was taken to be 1 TB. Give --capacity.".into()));
        let seeks_all = device == Device::Hdd && self.span.is_none() && jobs.iter().all(|job| job.span_bytes.is_none());
        warnings.extend(seeks_all.then(|| {
            "fio was taken to have sought across the whole disk. If it ran on a file or a partition, give --span."
                .into()
        }));
        let mut preset = Preset::default();
        (preset.model, preset.source) = (device.name().into(), "Fitted to fio's measurements.".into());
        self.finish(preset, fit, table, &warnings)
    }

    fn finish(&self, mut preset: Preset, fit: Fit<'_>, table: Body, warnings: &[String]) -> Result<(), Error> {
        if preset.summary.is_empty() {
            preset.summary = "A device of your own".into();
        }
        preset.fitted = fit.fitted.into_keys().map(String::from).collect();
        (preset.estimates, preset.keys) = (fit.estimates.into_iter().map(String::from).collect(), fit.keys);
        let text =
            toml::to_string(&preset).map_err(|error| Error::Failed(format!("cannot write the preset: {error}")))?;
        files::write_whole(&self.out, text.as_bytes())?;
        let lists = [("fitted", &preset.fitted), ("estimates", &preset.estimates)];
        let keys = Body::List(lists.map(|(name, keys)| (name.into(), keys.join(", "))).into());
        let (document, out) = (Document::new([("Requests a second", table), ("Keys", keys)]), self.out.display());
        files::print(&format!("{}\nWrote {out}. Use it in a layer's table: preset = \"{out}\"\n", document.text()))?;
        print_warnings(warnings);
        Ok(())
    }
}

/// Each job's real and simulated figures, and a warning for each that the model misses.
fn comparison(fit: &Fit<'_>, jobs: &[Job]) -> Result<(Body, Vec<String>), Error> {
    let (mut rows, mut warnings) = (Vec::new(), Vec::new());
    let has_tails = jobs.iter().any(|job| job.read_p99_s.is_some());
    for (index, job) in jobs.iter().enumerate() {
        let simulated = fit.simulate(index)?;
        let error_percent = 100.0 * (simulated.iops / job.iops - 1.0);
        let keys = Vec::from_iter(fit.fitted.iter().filter(|fitted| *fitted.1 == index).map(|fitted| *fitted.0));
        let role = if keys.is_empty() { "predicted".into() } else { format!("fitted: {}", keys.join(", ")) };
        let mut row = vec![job.name.clone(), role, job.depth.to_string()];
        row.extend([job.iops, simulated.iops].map(|iops| text::count(iops.round() as u64)));
        row.push(format!("{error_percent:+.1}%"));
        let tails = [job.read_p99_s, job.read_p99_s.and(simulated.read_p99_s)];
        rows.push(row.into_iter().chain(tails.into_iter().filter(|_| has_tails).map(text::duration)).collect());
        warnings.extend((error_percent.abs() > 100.0 * TOLERATED_ERROR).then(|| {
            let name = &job.name;
            format!(
                "The model is {error_percent:+.0}% off on {name} at depth {}. Do not trust it for such a load.",
                job.depth
            )
        }));
    }
    let header = ["job", "role", "depth", "real", "simulated", "error", "real read p99", "simulated"];
    Ok((Body::table(&header[..if has_tails { 8 } else { 6 }], 2, rows), warnings))
}

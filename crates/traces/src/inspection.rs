//! What can be done with trace files without a stack.

use std::path::{Path, PathBuf};

use stacksim_core::{
    Interface,
    config::{ConfigError, Keys, parse_keys, require},
};

use crate::{
    FittedProfile, MissRatioCurve, TraceInfo, TraceProfile, WorkloadError, WriteError,
    analysis::{Fitter, Profiler, Reuse},
    record::Record,
    trace::{Merged, Records, Survey, TraceKeys},
    write::Target,
};

/// A curve is exact up to this many distinct pages, which take about 1 GB.
const MAX_CURVE_PAGES: usize = 14_000_000;

/// Chance moves a count of fewer by more than 3%.
const MIN_SAMPLED_PAGES: f64 = 1000.0;

/// Trace files, and the part of them that is wanted.
pub struct TraceFiles(TraceKeys);

impl TraceFiles {
    /// `table` has a trace's keys of `[workload]`. Paths are relative to the working directory.
    pub fn new(table: &Keys) -> Result<Self, ConfigError> {
        parse_keys(table, &[]).map(Self)
    }

    fn open(&self) -> Result<Merged, WorkloadError> {
        Ok(Merged::open(&self.0.files("".as_ref())?)?)
    }

    fn survey(
        &self,
        mut records: Merged,
        keeps_records: bool,
        observe: impl FnMut(&Record, u64),
    ) -> Result<Survey, WorkloadError> {
        let survey = Survey::observed(&mut records, &self.0.selection(), keeps_records, observe)?;
        self.0.check_against(&survey)?;
        Ok(survey)
    }

    /// Checks every line, and counts the requests.
    pub fn count(&self) -> Result<TraceInfo, WorkloadError> {
        Ok(self.survey(self.open()?, false, |_, _| {})?.info)
    }

    /// What they hold.
    pub fn profile(&self) -> Result<TraceProfile, WorkloadError> {
        let records = self.open()?;
        let mut profiler = Profiler::new(records.reading().interface);
        let survey = self.survey(records, false, |record, object| profiler.add(record, object))?;
        Ok(profiler.finish(survey))
    }

    /// A profile that plays like them, and what may mislead about it.
    pub fn fit(&self) -> Result<(FittedProfile, Vec<String>), WorkloadError> {
        let (records, mut fitter) = (self.open()?, Fitter::default());
        let interface = records.reading().interface;
        let message =
            format!("it holds {interface}, and only block traces can be fitted. A scenario can replay it as it is");
        require(interface == Interface::Block, "trace", message)?;
        let mut survey = self.survey(records, true, |record, object| fitter.add(record, object))?;
        let (profile, discards) = (fitter.finish(&survey.info, survey.recurrence()?.decay), survey.info.discards);
        require(profile.requests > 0, "trace", "it holds no read and no write")?;
        survey
            .reading
            .warnings
            .extend((discards > 0).then(|| format!("The profile leaves out the trace's {discards} discards.")));
        Ok((profile, survey.reading.warnings))
    }

    /// The curve at `sizes_bytes`, or without any at sizes of its own choice; and what may mislead about the trace.
    pub fn miss_ratio_curve(
        &self,
        page_bytes: u64,
        sample: f64,
        sizes_bytes: &[u64],
    ) -> Result<(MissRatioCurve, Vec<String>), WorkloadError> {
        require(page_bytes > 0, "page", "must be above zero")?;
        require(sample > 0.0, "sample", "must be above zero")?;
        let (records, mut reuse) = (self.open()?, Reuse::new(page_bytes, MAX_CURVE_PAGES, sample, sizes_bytes));
        let is_keyed = records.reading().interface == Interface::KeyValue;
        let mut survey = self.survey(records, false, |record, object| {
            if record.op.is_read() || record.op.is_write() {
                reuse.add(object, record.offset, if is_keyed { 1 } else { record.length }, record.op.is_write());
            }
        })?;
        survey.reading.warnings.extend(
            is_keyed.then(|| {
                "Every key counts as one page, whatever its size. Set --page to the mean size of a row.".into()
            }),
        );
        let curve = reuse.curve(sizes_bytes.is_empty());
        require(curve.accesses > 0, "trace", "it reads and writes nothing")?;
        let sampled_pages = (curve.footprint_bytes as f64 / page_bytes as f64 * curve.sample).round();
        require(sampled_pages > 0.0, "sample", "keeps none of the trace's pages: raise it")?;
        survey.reading.warnings.extend((curve.sample < 1.0 && sampled_pages < MIN_SAMPLED_PAGES).then(|| {
            format!("The sample has only {sampled_pages} pages, so the curve may be far off. Raise --sample.")
        }));
        Ok((curve, survey.reading.warnings))
    }

    /// Writes them as one native trace, or one for each volume. Returns the files, and what may mislead about the trace.
    pub fn convert(&self, out: &Path, splits_volumes: bool) -> Result<(Vec<PathBuf>, Vec<String>), WriteError> {
        let inputs = self.0.files("".as_ref()).map_err(WorkloadError::from)?.paths;
        let (target, survey) = (Target::new(out, &inputs)?, self.survey(self.open()?, true, |_, _| {})?);
        let written = if splits_volumes && !survey.used_volumes.is_empty() {
            target.write_by_volume(&survey)
        } else {
            target.write_whole(&survey)
        };
        Ok((written?, survey.reading.warnings))
    }
}

//! `latencies.csv`, which is written as the requests finish.

use std::{
    any::Any,
    io,
    path::{Path, PathBuf},
};

use stacksim_core::{LatencyLog, LatencySink, Request, Status, Time};
use tempfile::NamedTempFile;

use crate::Error;

pub(crate) const FILE: &str = "latencies.csv";
pub(crate) const HEADER: [&str; 8] =
    ["time_s", "op", "activity", "key", "offset_bytes", "size_bytes", "status", "latency_s"];

/// Its file has no name of its own until it is kept.
pub(crate) struct LatencyFile {
    path: PathBuf,
    writer: Option<io::Result<csv::Writer<NamedTempFile>>>,
}

impl LatencyFile {
    pub fn log(folder: &Path) -> LatencyLog {
        LatencyLog::new(Self { path: folder.join(FILE), writer: None })
    }

    fn take_writer(&mut self) -> io::Result<csv::Writer<NamedTempFile>> {
        self.writer.take().unwrap_or_else(|| {
            let mut writer = csv::Writer::from_writer(stacksim_traces::temporary_beside(&self.path)?);
            writer.write_record(HEADER)?;
            Ok(writer)
        })
    }

    pub fn keep(log: &LatencyLog) -> Result<(), Error> {
        let mut sink = log.lock();
        let Some(own) = (&mut *sink as &mut dyn Any).downcast_mut::<Self>() else { return Ok(()) };
        let file = own.take_writer().and_then(|writer| writer.into_inner().map_err(csv::IntoInnerError::into_error));
        let kept = file.and_then(|file| stacksim_traces::put_in_place(file, &own.path));
        kept.map_err(|error| Error::Failed(format!("cannot write {}: {error}", own.path.display())))
    }
}

impl LatencySink for LatencyFile {
    fn record(&mut self, arrival: Time, request: &Request, activity: &str, status: Status, latency: Time) {
        self.writer = Some(self.take_writer().and_then(|mut writer| {
            let (op, activity) = (format!("{:?}", request.op).to_lowercase(), super::csv::text_cell(activity));
            writer.serialize((
                arrival.s(),
                op,
                activity,
                request.target,
                request.offset,
                request.length,
                status,
                latency.s(),
            ))?;
            Ok(writer)
        }));
    }
}

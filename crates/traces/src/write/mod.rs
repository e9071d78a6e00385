//! Writes traces in the native forms. A file appears whole or not at all.

mod generated;
mod text;

use std::{
    fs::File,
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

pub use generated::save;
use stacksim_core::{Interface, Op};
use tempfile::NamedTempFile;

use crate::{TraceError, formats::sstrace, record::Record, trace::Survey};

/// So many files are open at once when a trace is split.
const VOLUMES_AT_ONCE: usize = 128;

/// Why a trace was not written.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// What it was to be made from is wrong.
    #[error(transparent)]
    Input(#[from] crate::WorkloadError),
    /// The file could not be written.
    #[error("cannot write {0}: {1}")]
    Output(PathBuf, io::Error),
}

impl From<TraceError> for WriteError {
    fn from(error: TraceError) -> Self {
        Self::Input(error.into())
    }
}

type Out = BufWriter<NamedTempFile>;

enum Writer {
    Text(Box<text::Writer<Out>>),
    Binary(sstrace::Writer<Out>),
}

pub(crate) struct Target<'a> {
    path: &'a Path,
    is_binary: bool,
    /// The files that are being read, by their canonical paths.
    inputs: Vec<PathBuf>,
}

impl<'a> Target<'a> {
    /// Tries the folder, so that a long read is not lost at its end.
    pub fn new(path: &'a Path, inputs: &[PathBuf]) -> Result<Self, TraceError> {
        let is = |wanted: &str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
        if !is("csv") && !is("sstrace") {
            return Err(TraceError::new(
                path,
                None,
                "the name must end in .csv, for text, or .sstrace, for the binary form".into(),
            ));
        }
        temporary_beside(path).map_err(|error| TraceError::new(path, None, format!("cannot be written: {error}")))?;
        let inputs = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
        Ok(Self { path, is_binary: is("sstrace"), inputs })
    }

    fn refuse_input(&self, path: &Path) -> Result<(), TraceError> {
        if path.canonicalize().is_ok_and(|path| self.inputs.contains(&path)) {
            return Err(TraceError::new(path, None, "it is being read, and would be lost: write to another".into()));
        }
        Ok(())
    }

    pub fn write_whole(&self, survey: &Survey) -> Result<Vec<PathBuf>, WriteError> {
        self.refuse_input(self.path)?;
        self.write(survey, &[(self.path.into(), None)]).map(|()| vec![self.path.into()])
    }

    /// `name.csv` becomes `name-VOLUME.csv`.
    pub fn write_by_volume(&self, survey: &Survey) -> Result<Vec<PathBuf>, WriteError> {
        let mut taken = rustc_hash::FxHashSet::default();
        let mut path_of = |volume: u32| {
            let name = survey.names.volumes.names()[volume as usize]
                .replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_");
            let mut name: String = if name.is_empty() { "unnamed".into() } else { name.chars().take(50).collect() };
            while !taken.insert(name.to_lowercase()) {
                name = format!("{name}-{volume}");
            }
            let [stem, extension] =
                [self.path.file_stem(), self.path.extension()].map(|part| part.unwrap_or_default().to_string_lossy());
            self.path.with_file_name(format!("{stem}-{name}.{extension}"))
        };
        let parts: Vec<_> = survey.used_volumes.iter().map(|&volume| (path_of(volume), Some(volume))).collect();
        parts.iter().try_for_each(|part| self.refuse_input(&part.0))?;
        parts.chunks(VOLUMES_AT_ONCE).try_for_each(|parts| self.write(survey, parts))?;
        Ok(parts.into_iter().map(|part| part.0).collect())
    }

    /// Each file takes one volume, or all. `parts` is in order of volume.
    fn write(&self, survey: &Survey, parts: &[(PathBuf, Option<u32>)]) -> Result<(), WriteError> {
        let failed = |error| WriteError::Output(parts[0].0.clone(), error);
        let columns = if self.is_binary { Vec::new() } else { text::columns(survey)? };
        let begin = |path: &Path| {
            let out = BufWriter::with_capacity(1 << 16, temporary_beside(path)?);
            Ok(match self.is_binary {
                true => Writer::Binary(sstrace::Writer::new(out, &survey.reading, &survey.names)?),
                false => Writer::Text(Box::new(text::Writer::new(out, &columns)?)),
            })
        };
        let (mut writers, mut records) = (
            parts.iter().map(|part| begin(&part.0)).collect::<io::Result<Vec<_>>>().map_err(failed)?,
            survey.records(),
        );
        while let Some(record) = records.next_record()? {
            let is_for_all =
                parts[0].1.is_none() || record.volume == 0 && matches!(record.op, Op::Control(_) | Op::Flush);
            let chosen = match parts.binary_search_by_key(&Some(record.volume), |part| part.1) {
                _ if is_for_all => 0..parts.len(),
                Ok(index) => index..index + 1,
                Err(_) => 0..0,
            };
            let placed = (survey.reading.interface == Interface::KeyValue)
                .then(|| Record { key: survey.key_order.place_of(record), ..record.clone() });
            let record = placed.as_ref().unwrap_or(record);
            writers[chosen].iter_mut().try_for_each(|writer| writer.push(record, survey)).map_err(failed)?;
        }
        writers.into_iter().zip(parts).try_for_each(|(writer, part)| writer.finish(&part.0)).map_err(failed)
    }
}

impl Writer {
    fn push(&mut self, record: &Record, survey: &Survey) -> io::Result<()> {
        match self {
            Self::Text(writer) => writer.push(record, survey),
            Self::Binary(writer) => writer.push(record),
        }
    }

    fn finish(self, path: &Path) -> io::Result<()> {
        let out = match self {
            Self::Text(writer) => writer.finish()?,
            Self::Binary(writer) => writer.finish()?,
        };
        put_in_place(out.into_inner()?, path)
    }
}

/// A file to be given to [`put_in_place`]. It is made like any other, so that it has the usual permissions.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

/// Replaces `path` with `file` in one step.
pub fn put_in_place(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

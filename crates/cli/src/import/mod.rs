//! Makes a scenario from a template and a real system's files: its settings, and its records of what it did.

mod describe;
mod draft;
mod drive_twin;
mod hadoop;
mod hadoop_devices;
mod hbase_twin;
mod iostat;
mod jmx;
mod popularity;
mod rocksdb;
mod rocksdb_files;
mod rocksdb_log;
mod rocksdb_twin;
mod site_file;
mod smartctl;
mod twin;

use std::path::{Path, PathBuf};

pub(crate) use draft::Draft;
use draft::{Basis, Carried};
use stacksim_core::config::Registry;

use crate::{Error, files, sweep::quantity::exact_size};

const GUESS: &str = "a guess, not from your files";

/// They take keys as a layer does.
const WORKLOAD: &str = "workload";
const MACHINE: &str = "machine";

/// A file shows its kind within this much. A LOG that has been rotated lists its options first.
const HEAD_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Site,
    Description,
    RocksdbOptions,
    RocksdbLog,
    Jmx,
    Iostat,
    Smartctl,
}

impl Kind {
    fn of(path: &Path) -> Result<Self, Error> {
        if path.is_dir() {
            return Err(Error::Input(format!("{}: it is a folder. Name its files, as in {0}/*", path.display())));
        }
        let head = files::read_start(path, HEAD_BYTES)?;
        let has = |words: &[&str]| words.iter().any(|word| head.contains(word));
        Ok(match () {
            () if head.trim_start().starts_with('<') => Self::Site,
            () if rocksdb_files::is_options_file(&head) => Self::RocksdbOptions,
            () if has(&[" Options.", "EVENT_LOG_v1"]) => Self::RocksdbLog,
            () if has(&["\"beans\""]) => Self::Jmx,
            () if has(&["{NAME =>"]) => Self::Description,
            () if has(&["smartctl", "START OF INFORMATION SECTION"]) => Self::Smartctl,
            () if head.split(['\n', '\r']).any(iostat::is_header) => Self::Iostat,
            () => {
                let kinds = "a Hadoop configuration file, a table's description, a JMX dump, RocksDB's OPTIONS or LOG, \
                             or the output of `iostat -x` or `smartctl`";
                return Err(Error::Input(format!("{}:1: it is none of these: {kinds}", path.display())));
            }
        })
    }
}

/// A system's files, each of a known kind.
pub(crate) struct Files(Vec<(Kind, PathBuf)>);

impl Files {
    pub fn new(paths: &[PathBuf]) -> Result<Self, Error> {
        let distinct = indexmap::IndexSet::<_>::from_iter(paths);
        distinct.into_iter().map(|path| Ok((Kind::of(path)?, path.clone()))).collect::<Result<_, _>>().map(Self)
    }

    fn of(&self, kinds: &[Kind]) -> Vec<PathBuf> {
        self.0.iter().filter(|file| kinds.contains(&file.0)).map(|file| file.1.clone()).collect()
    }

    /// The template that suits them.
    pub fn template(&self) -> &'static str {
        if !self.of(&[Kind::RocksdbOptions, Kind::RocksdbLog]).is_empty() {
            "rocksdb"
        } else if !self.0.is_empty() && self.of(&[Kind::Iostat, Kind::Smartctl]).len() == self.0.len() {
            "drive"
        } else {
            "hbase"
        }
    }

    pub fn carry_over(&self, registry: &Registry, draft: &mut Draft) -> Result<(), Error> {
        draft.is_import = !self.0.is_empty();
        hadoop::carry_over(&self.of(&[Kind::Site]), draft)?;
        describe::carry_over(&self.of(&[Kind::Description]), draft)?;
        rocksdb::carry_over(&self.of(&[Kind::RocksdbOptions, Kind::RocksdbLog]), draft)?;
        rocksdb_twin::infer(&self.of(&[Kind::RocksdbLog]), draft)?;
        hbase_twin::infer(&self.of(&[Kind::Jmx]), draft)?;
        drive_twin::infer(&self.of(&[Kind::Iostat]), &self.of(&[Kind::Smartctl]), registry, draft)
    }
}

/// Bytes, or a number with a binary suffix, as in `128m`.
pub(crate) fn size(text: &str) -> Option<u64> {
    let power = text
        .chars()
        .next_back()
        .and_then(|suffix| "kmgtpe".find(suffix.to_ascii_lowercase()))
        .map_or(0, |index| index + 1);
    text[..text.len() - power.min(1)].trim().parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

fn size_value(bytes: u64) -> toml::Value {
    exact_size(bytes).into()
}

/// To four digits, which is more than any record bears.
fn rounded(number: f64) -> toml::Value {
    let number: f64 = format!("{number:.3e}").parse().unwrap_or(number);
    if number.fract() == 0.0 && number.abs() < 9e15 { (number as i64).into() } else { number.into() }
}

fn whole(number: f64) -> toml::Value {
    (number.round() as i64).into()
}

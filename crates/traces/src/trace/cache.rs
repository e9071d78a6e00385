//! Lets many runs share the decoding of a trace.

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::{TraceKeys, file_set::FileSet, merge::Merged, selection::Selection, survey::Survey};
use crate::TraceError;

type Cells<T> = Mutex<FxHashMap<String, Arc<OnceLock<Result<T, TraceError>>>>>;

/// The lock is not held while a cell is filled, so different traces are decoded side by side.
fn cell_of<T>(cells: &Cells<T>, key: String) -> Arc<OnceLock<Result<T, TraceError>>> {
    Arc::clone(cells.lock().expect("nothing panics with the lock held").entry(key).or_default())
}

/// The traces that have been decoded. They stay in the temporary folder until this is dropped.
#[derive(Default)]
pub struct TraceCache {
    keeps_whole_traces: bool,
    entries: Cells<Arc<Survey>>,
    footprints: Cells<u64>,
}

impl TraceCache {
    /// A cache for runs that choose different parts of one trace: all of it is decoded, and each part taken from that.
    pub fn of_whole_traces() -> Self {
        Self { keeps_whole_traces: true, ..Self::default() }
    }

    pub(super) fn survey(&self, files: &FileSet, keys: &TraceKeys) -> Result<Arc<Survey>, TraceError> {
        let decode =
            |selection: &Selection| self.once(files, selection, || Survey::of(&mut Merged::open(files)?, selection));
        let (selection, all) = (keys.selection(), Selection::default());
        if !self.keeps_whole_traces || selection == all {
            return decode(&selection);
        }
        let whole = decode(&all)?;
        self.once(files, &selection, || Survey::of(&mut whole.records(), &selection))
    }

    /// Measures the footprint of the workload that `key` describes, unless that has been done.
    pub(crate) fn footprint_bytes(
        &self,
        key: String,
        measure: impl FnOnce() -> Result<u64, TraceError>,
    ) -> Result<u64, TraceError> {
        cell_of(&self.footprints, key).get_or_init(measure).clone()
    }

    fn once(
        &self,
        files: &FileSet,
        selection: &Selection,
        make: impl FnOnce() -> Result<Survey, TraceError>,
    ) -> Result<Arc<Survey>, TraceError> {
        cell_of(&self.entries, format!("{files:?} {selection:?}")).get_or_init(|| make().map(Arc::new)).clone()
    }
}

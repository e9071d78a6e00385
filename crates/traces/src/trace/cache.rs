//! Lets many runs share the decoding of a trace.

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::{
    TraceError, TraceKeys,
    merge::{FileSet, Merged},
    selection::Selection,
    survey::Survey,
};

type Entry = Arc<OnceLock<Result<Arc<Survey>, TraceError>>>;

/// The traces that have been decoded. They stay in the temporary folder until this is dropped.
#[derive(Default)]
pub struct TraceCache {
    keeps_whole_traces: bool,
    entries: Mutex<FxHashMap<String, Entry>>,
}

impl TraceCache {
    /// A cache for runs that choose different parts of one trace: all of it is decoded, and each part taken from that.
    pub fn of_whole_traces() -> Self {
        Self { keeps_whole_traces: true, ..Self::default() }
    }

    pub(super) fn survey(&self, files: &FileSet, keys: &TraceKeys) -> Result<Arc<Survey>, TraceError> {
        let decode = |selection: &Selection| {
            self.once(files, selection, || Survey::of(&mut Merged::open(files)?, selection, true))
        };
        let (selection, all) = (keys.selection(), Selection::default());
        if !self.keeps_whole_traces || selection == all {
            return decode(&selection);
        }
        let whole = decode(&all)?;
        self.once(files, &selection, || Survey::of(&mut whole.records(), &selection, true))
    }

    fn once(
        &self,
        files: &FileSet,
        selection: &Selection,
        make: impl FnOnce() -> Result<Survey, TraceError>,
    ) -> Result<Arc<Survey>, TraceError> {
        let key = format!("{files:?} {selection:?}");
        let entry = Arc::clone(self.entries.lock().expect("nothing panics with the lock held").entry(key).or_default());
        entry.get_or_init(|| make().map(Arc::new)).clone()
    }
}

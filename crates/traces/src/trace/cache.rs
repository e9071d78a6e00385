//! Lets many runs share the decoding of a trace.

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use stacksim_core::{Arrival, Chains, Objects, Workload};

use super::{TraceKeys, file_set::FileSet, merge::Merged, selection::Selection, survey::Survey};
use crate::{
    TraceError,
    analysis::{DEFAULT_PAGE_BYTES, Reuse},
};

/// The footprint is exact up to this many pages, and within about 0.1% beyond.
const MAX_FOOTPRINT_PAGES: usize = 1 << 21;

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

    /// The distinct bytes that a workload reads and writes. It is measured once for each `key`.
    pub fn footprint_bytes(&self, key: String, mut workload: Box<dyn Workload + '_>) -> Result<u64, TraceError> {
        let measure = || {
            let mut reuse = Reuse::new(DEFAULT_PAGE_BYTES, MAX_FOOTPRINT_PAGES, 1.0, &[0]);
            let (mut objects, mut chains) = (Objects::default(), Chains::default());
            while let Some(Arrival { request, .. }) =
                workload.next_arrival(&mut objects, &mut chains).map_err(TraceError)?
            {
                reuse.add(request.target, request.offset, request.moved_bytes(), false);
                request.removed_object().into_iter().for_each(|removed| objects.remove(removed));
            }
            Ok(reuse.footprint_bytes())
        };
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

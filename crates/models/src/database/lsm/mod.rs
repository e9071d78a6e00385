//! The parts of a log-structured merge tree. They know no database's file format or settings.

mod archive;
mod block_cache;
mod block_reads;
mod calls;
mod causes;
mod cells;
mod choice;
mod families;
mod files;
mod front_end;
mod job;
mod keeping;
mod log;
mod memtable;
mod preloaded;
mod rewrites;
mod run;
mod search;

pub(super) use archive::Archive;
pub(super) use block_cache::{Block, BlockCache, BlockKind, BucketCache, Freeing};
pub(super) use block_reads::{BlockReads, Blocks};
pub(super) use calls::{Calls, call_and_answer_bytes};
pub(super) use causes::Causes;
pub(super) use cells::{Cell, Kind, MAX_STAMP, Totals, chance};
pub(super) use choice::register;
pub use choice::{CompactionChoice, CompactionLimits, DatedFile};
pub(super) use families::{FamilyKey, Rows, family_keys, of_each_family};
pub(super) use files::{Channel, LiveFiles};
pub(super) use front_end::{Database, FrontEnd, Topic};
pub(super) use job::{Job, Streaming, merge_time};
pub(super) use keeping::{Keeping, Stamps};
pub(super) use log::{LogSettings, WriteAheadLog};
pub(super) use memtable::Memtable;
pub(super) use preloaded::Preloaded;
pub(super) use rewrites::Rewrites;
pub(super) use run::{Run, end_of_scan};

/// The simulator's effort to put a cell into a memtable and to sort it later, and the cells that it merges for one unit.
const EFFORT_PER_CELL: u64 = 2;
pub(super) const MERGED_CELLS_PER_EFFORT: u64 = 3;

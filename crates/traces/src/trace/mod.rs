//! From trace files to requests: each file is read, the files are merged, and a part is chosen and replayed.

mod cache;
mod continuation;
mod file;
mod file_set;
mod key_order;
mod keys;
mod merge;
mod namespace;
mod new_data;
mod open;
mod playable;
mod recurrence;
mod replay;
mod sectors;
mod selection;
mod survey;
mod text_feed;

pub use cache::TraceCache;
pub(crate) use keys::TraceKeys;
pub(crate) use merge::Merged;
pub use new_data::NewData;
pub use playable::{Capacity, Trace};
pub(crate) use selection::{Records, Selection};
pub(crate) use survey::Survey;

//! The reasons for which a database reads and writes files.

use stacksim_core::{Cause, config::Site};

pub(crate) struct Causes {
    pub wal: Cause,
    pub flush: Cause,
    pub compaction: Cause,
    pub get: Cause,
}

impl Causes {
    pub fn new(site: &mut Site<'_>) -> Self {
        let [wal, flush, compaction, get] = ["wal", "flush", "compaction", "get"].map(|name| site.cause(name));
        Self { wal, flush, compaction, get }
    }
}

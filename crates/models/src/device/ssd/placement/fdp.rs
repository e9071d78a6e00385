//! The host names a handle for each kind of write, as with NVMe's Flexible Data Placement or with lifetime hints.

use std::collections::BTreeMap;

use stacksim_core::config::{ConfigError, Policy, require};

use super::{Placement, Write};

const MAX_HANDLE: u8 = 63;

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct Fdp {
    /// The handle of each activity or cause, as in `{ wal = 1, flush = 2 }`. The lowest layer's decides, and others have 0.
    #[schemars(extend("x-unit" = "table"))]
    handles: BTreeMap<String, u8>,
    /// Whether collection keeps the handles apart too, which FDP calls persistent isolation.
    isolated: bool,
}

impl Policy<dyn Placement> for Fdp {
    fn build(self, _: u8) -> Result<Box<dyn Placement>, ConfigError> {
        require(!self.handles.is_empty(), "handles", "must give some causes a handle, as in { wal = 1, flush = 2 }")?;
        require(
            self.handles.values().all(|&handle| handle <= MAX_HANDLE),
            "handles",
            format!("are numbered up to {MAX_HANDLE}"),
        )?;
        let count = self.handles.values().max().map_or(1, |last| last + 1);
        Ok(Box::new(Handles { count, keys: self }))
    }
}

struct Handles {
    keys: Fdp,
    count: u8,
}

impl Placement for Handles {
    fn streams(&self) -> u8 {
        self.count + if self.keys.isolated { self.count } else { 1 }
    }

    fn handle(&mut self, causes: &[String]) -> u8 {
        causes.iter().rev().find_map(|cause| self.keys.handles.get(cause)).copied().unwrap_or(0)
    }

    fn place(&mut self, write: Write) -> u8 {
        match write.moved_from {
            None => write.handle,
            Some(_) => self.count + if self.keys.isolated { write.handle } else { 0 },
        }
    }
}

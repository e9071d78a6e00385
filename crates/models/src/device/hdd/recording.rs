//! What differs between kinds of disk: where the host's data lies on the platters, and what upkeep that needs.
//!
//! An *offset* is the host's name for a byte. An *address* counts bytes along the platters from the outer edge.

use std::ops::Range;

use stacksim_core::{Chain, Context, Findings, Request, Time};

use super::Arm;

/// Where a write goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    InPlace,
    Log,
}

/// Why a disk cleans.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// The host may want the arm back at any time.
    Idle,
    /// A write on this route has no room, or is being held back.
    Forced(Route),
    Settling,
}

/// The offsets from `start` to `end`, which lie in a row from `address`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stretch {
    pub start: u64,
    pub end: u64,
    pub address: u64,
}

impl Stretch {
    pub fn address_of(&self, offset: u64) -> u64 {
        self.address + (offset - self.start)
    }
}

/// The provided methods describe a disk that writes everything in place, and so has no log and never cleans.
pub(crate) trait Recording {
    /// Where a write in place puts the byte at `offset`.
    fn home_address(&self, offset: u64) -> u64 {
        offset
    }

    /// Where the data from `offset` on is now.
    fn locate(&self, offset: u64) -> Stretch {
        Stretch { start: offset, end: u64::MAX, address: offset }
    }

    /// Hears of every write once, in the host's order.
    fn route(&mut self, _now: Time, _write: &Request) -> Route {
        Route::InPlace
    }

    /// Whether `bytes` can be written now; in the log, as part of the entry being gathered. If they cannot and no
    /// entry is being gathered, cleaning makes room.
    fn has_room_for(&self, _bytes: &Range<u64>, _route: Route) -> bool {
        true
    }

    /// Whether one more write for the log may be taken from the host. If not, cleaning earns it its place.
    fn admit_to_log(&mut self) -> bool {
        true
    }

    fn write_in_place(&mut self, _now: Time, _bytes: &Range<u64>) {}

    /// Where the log's next entry begins.
    fn log_address(&self) -> Option<u64> {
        None
    }

    /// Adds `bytes`, which are shared among `parts`, to the entry being gathered.
    fn add_to_entry(&mut self, _ctx: &mut Context<'_>, _bytes: &Range<u64>, _parts: &[(Chain, u64)]) {}

    /// Gives the arm the moves that write the gathered entry.
    fn write_entry(&mut self, _ctx: &mut Context<'_>, _arm: &mut Arm) {}

    /// How long the disk must be idle before it cleans, if it has anything to clean.
    fn idle_delay_to_clean(&self) -> Option<Time> {
        None
    }

    /// Gives the arm the moves of some cleaning.
    fn start_cleaning(&mut self, _ctx: &mut Context<'_>, _arm: &mut Arm, _urgency: Urgency) {}

    /// The arm has made those moves.
    fn end_cleaning(&mut self, _now: Time) {}

    /// The workload has ended. Writes may still come from the layers above.
    fn begin_settling(&mut self, _now: Time) {}

    /// The last write is on the platter.
    fn end_streams(&mut self) {}

    fn begin_measuring(&mut self) {}

    fn gauges(&self, _record: &mut dyn FnMut(&'static str, f64)) {}

    fn turnovers(&self, _record: &mut dyn FnMut(&'static str, f64)) {}

    fn report(&self, _findings: &mut Findings<'_>) {}

    fn audit(&self) -> Result<(), String> {
        Ok(())
    }
}

pub(super) struct Conventional;

impl Recording for Conventional {}

//! Which of a key's cells a flush or a compaction keeps.

use stacksim_core::Time;

use super::{Cell, Kind, MAX_STAMP, Preloaded, Totals};

/// A time to live is this many ticks at least.
const TICKS_PER_LIFE: f64 = 1024.0;

/// Gives cells the time of their writing, in ticks that wrap around.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamps {
    tick: Time,
    life: Option<Time>,
}

impl Stamps {
    pub fn new(life: Option<Time>, longest_tick: Time) -> Self {
        let tick = life.map_or(longest_tick, |life| life.divided(TICKS_PER_LIFE).min(longest_tick));
        // A life must fit many times into the ticks' range.
        let least = life.unwrap_or_default().divided(f64::from(MAX_STAMP / 16));
        Self { tick: tick.max(least).max(Time::from_ns(1)), life }
    }

    #[inline]
    pub fn of(&self, time: Time) -> u32 {
        (time.ns() / self.tick.ns()) as u32 & MAX_STAMP
    }

    pub fn written_at(&self, cell: &Cell, now: Time) -> Time {
        now - self.tick * u64::from(self.of(now).wrapping_sub(cell.stamp()) & MAX_STAMP)
    }

    pub fn expiry(&self, now: Time) -> Option<Expiry> {
        let life = self.life.filter(|&life| now > life)?;
        Some(Expiry { now: self.of(now), life_ticks: (life.ns() / self.tick.ns()) as u32 })
    }
}

/// A time at which preloaded rows have expired, and other cells may have.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Expiry {
    now: u32,
    life_ticks: u32,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Keeping {
    pub versions: u32,
    /// Otherwise a tombstone stays only if it is its key's newest cell.
    pub keeps_every_tombstone: bool,
    pub drops_tombstones: bool,
    pub expiry: Option<Expiry>,
}

impl Keeping {
    /// Only the newest cell of each key.
    pub const NEWEST: Self = Self { versions: 1, keeps_every_tombstone: false, drops_tombstones: false, expiry: None };
}

/// Is offered cells in order of key, and each key's from the newest on.
pub(super) struct Sieve {
    keeping: Keeping,
    pub kept: Vec<Cell>,
    key: Option<u64>,
    versions_left: u32,
    /// Whether the last version that is kept is a patch, which takes in the row that it changes.
    has_open_patch: bool,
}

impl Sieve {
    pub fn new(keeping: Keeping, most_cells: usize) -> Self {
        Self { keeping, kept: Vec::with_capacity(most_cells), key: None, versions_left: 0, has_open_patch: false }
    }

    /// Returns what the cell adds to those that are kept.
    #[inline]
    pub fn offer(&mut self, cell: Cell) -> Totals {
        let is_newest = self.key.replace(cell.key) != Some(cell.key);
        if is_newest {
            (self.versions_left, self.has_open_patch) = (self.keeping.versions, false);
        }
        let is_gone = cell.kind == Kind::Gap
            || self.keeping.expiry.is_some_and(|at| at.now.wrapping_sub(cell.stamp()) & MAX_STAMP > at.life_ticks);
        if is_gone || cell.kind == Kind::Tombstone {
            (self.versions_left, self.has_open_patch) = (0, false);
            if is_gone || self.keeping.drops_tombstones || !(is_newest || self.keeping.keeps_every_tombstone) {
                return Totals::default();
            }
        } else if self.versions_left > 0 {
            self.versions_left -= 1;
            self.has_open_patch = self.versions_left == 0 && cell.kind == Kind::Patch;
        } else {
            return self.absorb(cell);
        }
        self.kept.push(cell);
        Totals::of(&cell)
    }

    #[inline]
    fn absorb(&mut self, older: Cell) -> Totals {
        let Some(patch) = self.kept.last_mut().filter(|_| self.has_open_patch) else { return Totals::default() };
        let added_bytes = older.bytes.saturating_sub(patch.bytes);
        (patch.bytes, patch.kind) = (patch.bytes + added_bytes, older.kind);
        self.has_open_patch = older.kind == Kind::Patch;
        Totals { cells: 0, bytes: added_bytes.into() }
    }

    /// A key's cells have all been offered, and take the place of its preloaded row. Unless that has been replaced
    /// before, its versions are the oldest.
    #[inline]
    pub fn end_over(&mut self, key: u64, rows: &Preloaded, was_replaced: bool) -> Totals {
        let is_empty = self.kept.last().is_none_or(|last| last.key != key);
        let wants_older = !was_replaced && (self.versions_left > 0 || self.has_open_patch);
        if !(is_empty || wants_older) || !rows.holds(key) {
            return Totals::default();
        } else if is_empty {
            self.kept.push(Cell::new(key, 0, Kind::Gap, 0));
            return Totals::default();
        }
        (0..rows.versions).fold(Totals::default(), |sum, _| sum + self.offer(rows.cell(key)))
    }
}

//! How often a set of files has been merged into one, as a smooth count.

/// Until a cycle has been seen, one is taken to be half over when flushes have brought this many times the store.
const GUESSED_HALF_CYCLE: f64 = 2.0;

#[derive(Default, Clone, Copy)]
pub(crate) struct Rewrites {
    whole: u64,
    /// Since the last, and between the last two.
    flushed_bytes: u64,
    cycle_bytes: u64,
}

impl Rewrites {
    pub fn note_flush(&mut self, bytes: u64) {
        self.flushed_bytes += bytes;
    }

    pub fn note_rewrite(&mut self) {
        (self.whole, self.cycle_bytes) = (self.whole + 1, std::mem::take(&mut self.flushed_bytes));
    }

    /// With the part of a cycle that has passed, so that measuring can end at the point where it began.
    pub fn count(&self, store_bytes: u64) -> f64 {
        let flushed_bytes = self.flushed_bytes as f64;
        let part = match self.cycle_bytes {
            0 => flushed_bytes / (flushed_bytes + GUESSED_HALF_CYCLE * store_bytes.max(1) as f64),
            cycle_bytes => (flushed_bytes / cycle_bytes as f64).min(1.0),
        };
        self.whole as f64 + part
    }
}

//! Keeps a miniature's many small files from each being padded to a whole block.

use rand::RngExt;
use stacksim_core::{Class, Context, Request, config::Site, random::Stream};

/// What a file system rounds a file up to.
const BLOCK_BYTES: u64 = 4096;

/// Only one end in `file_divisor` stands for a real one, and is padded. The others are moved up or down to a block's edge, by chance,
/// so that as many bytes are written on average.
pub(super) struct FileEnds {
    file_divisor: f64,
    random: Stream,
}

impl FileEnds {
    pub fn if_shrunk(site: &Site<'_>, page_bytes: u64) -> Option<Self> {
        let file_divisor = site.long_run()?.file_divisor;
        (file_divisor > 1.0 && page_bytes.is_multiple_of(BLOCK_BYTES))
            .then(|| Self { file_divisor, random: site.random_stream() })
    }

    pub fn round(&mut self, ctx: &mut Context<'_>, write: &mut Request, is_synced: bool) {
        let part_bytes = write.end() % BLOCK_BYTES;
        let Some(file) = ctx.objects().get(write.object()).filter(|_| part_bytes > 0) else { return };
        // A log is synced as often as the real one. A file of data that had no block would cost its readers nothing.
        let is_real = is_synced && file.class == Class::Log || write.end() < BLOCK_BYTES && file.companion.is_none();
        if !is_real {
            write.length =
                write.length - part_bytes + if self.goes_up(part_bytes, BLOCK_BYTES) { BLOCK_BYTES } else { 0 };
        }
    }

    /// Whether an end that is `part_bytes` into a unit takes all of it, or else none.
    pub fn goes_up(&mut self, part_bytes: u64, unit_bytes: u64) -> bool {
        self.random.random_bool(self.file_divisor.recip()) || self.random.random_range(0..unit_bytes) < part_bytes
    }
}

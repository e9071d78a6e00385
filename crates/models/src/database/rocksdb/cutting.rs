//! Where a compaction ends one output file and begins the next.

use super::{RocksDb, format::Layout, tree::Table};
use crate::database::lsm::Run;

/// `below` are the tables that the output will lie over.
pub(super) fn cut(
    config: &RocksDb,
    merged: Run,
    (target_bytes, compression_ratio): (u64, f64),
    below: &[Table],
) -> Vec<Run> {
    if target_bytes == u64::MAX {
        return vec![merged];
    }
    let (layout, cells) = (Layout::new(config, &merged, compression_ratio), merged.totals().cells.max(1));
    // A file is seen to be full only when a block ends, which is when the next has its first cell.
    let whole_blocks = |bytes: u64| match config.divisor > 1.0 {
        true => bytes as f64,
        false => (bytes.next_multiple_of(layout.stored_block_bytes()) + layout.data_bytes / cells) as f64,
    };
    let total_bytes = layout.data_bytes as f64;
    let aligns = config.level_compaction_dynamic_file_size && !below.is_empty();
    let largest_share = whole_blocks(target_bytes << u32::from(aligns)) / total_bytes;
    let target_bytes = target_bytes as f64;
    // The first key of each table below and the first after it, each with the bytes that a file takes on there.
    let edges = below
        .iter()
        .flat_map(|table| [(*table.keys().start(), table.bytes()), (table.keys().end().saturating_add(1), 0)]);
    let edges: Vec<_> = edges.map(|(key, bytes)| (key, merged.share_below(key), bytes)).collect();
    let (mut files, mut start, last) = (Vec::new(), *merged.keys().start(), *merged.keys().end());
    loop {
        let start_share = merged.share_below(start);
        let full = Some(merged.key_after(start_share + largest_share))
            .filter(|&key| key > start && merged.share_below(key) >= start_share + largest_share);
        let passed = edges.partition_point(|edge| edge.1 <= start_share);
        let (mut crossed, mut overlap_bytes) = (0, edges[..passed].last().map_or(0, |edge| edge.2));
        // Edges with no key between them are crossed in one step.
        let mut steps = edges[passed..]
            .chunk_by(|a, b| a.1 == b.1)
            .take_while(|step| step[0].1 < 1.0 && full.is_none_or(|full| step[0].0 < full));
        let at_edge = steps.find(|step| {
            let (bytes, new_bytes) =
                ((step[0].1 - start_share) * total_bytes, step.iter().map(|edge| edge.2).sum::<u64>());
            (crossed, overlap_bytes) = (crossed + step.len(), overlap_bytes + new_bytes);
            let skips_a_table =
                step.len() >= 2 + usize::from(step[step.len() - 1].2 > 0) && new_bytes as f64 > target_bytes / 8.0;
            let is_large_enough = bytes >= target_bytes * (0.5 + 0.05 * crossed.min(8) as f64);
            overlap_bytes as f64 + bytes > config.max_compaction_bytes() as f64
                || aligns && (skips_a_table || is_large_enough)
        });
        let next = at_edge.map(|step| step[0].0).or(full);
        // Each of a miniature's rows stands for many, which reach to the ends of the file's range.
        let file = merged.within(&(start..=next.map_or(last, |next| next - 1)));
        files.extend(file.map(|file| if config.divisor > 1.0 { file } else { file.tightened() }));
        match next {
            Some(next) => start = next,
            None => return files,
        }
    }
}

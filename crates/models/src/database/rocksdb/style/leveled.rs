//! Each level has a target size. The one that is furthest over it gives a file to the next.

use super::{Action, Output, Pick, RocksDb, Style, Tree};
use crate::database::rocksdb::{
    priority::{CompactionPriority, TableFile},
    tree::{Table, bytes_of, keys_of},
};

/// With dynamic sizes, a level that is over its target goes before any that is not, however its score is then lowered.
const OVER_TARGET_SCALE: f64 = 10.0;
const MIN_FILES_WITHIN_LEVEL_0: usize = 4;
const MAX_FILES_IN_A_MOVE: usize = 4;

pub(super) struct Leveled(pub Box<dyn CompactionPriority>);

/// The tree, and how large its levels should be.
struct Shape<'a> {
    config: &'a RocksDb,
    tree: &'a Tree,
    bytes: Vec<f64>,
    /// Where level 0's files go. The levels between are empty.
    base_level: usize,
    target_bytes: Vec<f64>,
    /// A store that has shrunk needs no levels before this one, and drains them.
    first_needed_level: usize,
}

impl<'a> Shape<'a> {
    fn new(config: &'a RocksDb, tree: &'a Tree) -> Self {
        let bytes: Vec<_> = tree.level_bytes.iter().map(|&bytes| bytes as f64).collect();
        let (base, multiplier, last) =
            (config.max_bytes_for_level_base.0 as f64, config.max_bytes_for_level_multiplier, bytes.len() - 1);
        let (mut base_level, mut base_bytes, mut first_needed_level) = (1, base, 0);
        if config.level_compaction_dynamic_level_bytes {
            base_level = (1..last).find(|&level| bytes[level] > 0.0).unwrap_or(last);
            let share_of =
                |level: usize| bytes[1..].iter().copied().fold(0.0, f64::max) / multiplier.powi((last - level) as i32);
            first_needed_level = (base_level..last).find(|&level| share_of(level) > base / multiplier).unwrap_or(last);
            base_bytes = share_of(base_level);
            while base_level > 1 && base_bytes > base {
                (base_level, base_bytes) = (base_level - 1, base_bytes / multiplier);
            }
            base_bytes = base_bytes.clamp(base / multiplier, base);
        }
        let target_bytes =
            (0..=last).map(|level| base.max(base_bytes * multiplier.powi(level as i32 - base_level as i32))).collect();
        Self { config, tree, bytes, base_level, target_bytes, first_needed_level }
    }

    /// The levels that need compacting, most urgent first.
    fn levels_by_score(&self) -> Vec<usize> {
        let (is_dynamic, base) =
            (self.config.level_compaction_dynamic_level_bytes, self.config.max_bytes_for_level_base.0 as f64);
        let free = |level: usize| self.tree.levels[level].iter().filter(|table| !table.is_compacting);
        let mut coming_bytes = self.tree.free_bytes[0] as f64;
        let mut score = free(0).count() as f64 / f64::from(self.config.level0_file_num_compaction_trigger);
        if is_dynamic {
            let base_bytes = self.bytes[self.base_level].max(self.target_bytes[self.base_level]);
            score = score.max(if coming_bytes >= base { 1.01 } else { 0.0 }).max(coming_bytes / base_bytes);
            score *= if score > 1.0 { OVER_TARGET_SCALE } else { 1.0 };
        } else {
            score = score.max(coming_bytes / base);
        }
        let mut scores = vec![(score, 0)];
        for level in self.base_level..self.bytes.len() - 1 {
            let (bytes, target) = (self.tree.free_bytes[level] as f64, self.target_bytes[level]);
            let is_over = is_dynamic && bytes >= target;
            let mut score = if is_over { OVER_TARGET_SCALE * bytes / (target + coming_bytes) } else { bytes / target };
            let is_needed = level >= self.first_needed_level;
            if !is_needed && bytes > 0.0 {
                score = score.max(OVER_TARGET_SCALE * (1.0 + 0.001 * (self.first_needed_level - level) as f64));
            }
            scores.push((score, level));
            coming_bytes += (self.bytes[level] - if is_needed { target } else { 0.0 }).max(0.0);
        }
        scores.retain(|score| score.0 >= 1.0);
        scores.sort_by(|a, b| b.0.total_cmp(&a.0));
        scores.into_iter().map(|score| score.1).collect()
    }

    fn output(&self, level: usize) -> Output {
        let (config, steps) = (self.config, level.saturating_sub(self.base_level));
        let growth = u64::from(config.target_file_size_multiplier).saturating_pow(steps as u32);
        let rank = if level == 0 { 0 } else { steps + 1 };
        Output {
            level,
            file_bytes: if level == 0 { u64::MAX } else { config.target_file_size_base.0.saturating_mul(growth) },
            compression_ratio: config.compression_ratio_at(rank, level >= self.tree.deepest_level()),
        }
    }

    fn level_below(&self, level: usize) -> usize {
        if level == 0 { self.base_level } else { level + 1 }
    }

    /// The first usually serves, so the rest are put in order only if it does not.
    fn by_priority(&self, level: usize, priority: &dyn CompactionPriority) -> impl Iterator<Item = usize> {
        let tables = &self.tree.levels[level];
        let rank = |(index, table): (usize, &Table)| {
            let file = TableFile {
                level,
                bytes: table.bytes(),
                compensated_bytes: table.compensated_bytes,
                overlap_ratio: if level > 0 {
                    self.tree.overlap_ratios[level][index]
                } else {
                    self.tree.overlap_ratio(table, self.base_level)
                },
                oldest_flush: table.flushes.0,
                newest_flush: table.flushes.1,
                keys: table.keys().into_inner().into(),
            };
            (priority.rank(&file), index)
        };
        let mut ranks = Vec::from_iter(tables.iter().enumerate().map(rank));
        let first = ranks.iter().copied().min_by(|a, b| a.0.total_cmp(&b.0));
        let rest = std::iter::once_with(move || {
            ranks.sort_by(|a, b| a.0.total_cmp(&b.0));
            ranks.into_iter().skip(1)
        });
        first.into_iter().chain(rest.flatten()).map(|ranked| ranked.1).filter(|&index| !tables[index].is_compacting)
    }

    /// A table of level 0, and all that overlap it or each other.
    fn with_overlapping(&self, first: usize) -> Vec<usize> {
        let (tables, mut chosen) = (&self.tree.levels[0], vec![first]);
        loop {
            let keys = keys_of(chosen.iter().map(|&index| &tables[index]));
            let wider: Vec<_> = (0..tables.len()).filter(|&index| tables[index].overlaps(&keys)).collect();
            if std::mem::replace(&mut chosen, wider).len() == chosen.len() {
                return chosen;
            }
        }
    }

    fn can_move(&self, table: &Table, into: usize) -> bool {
        let keys = table.keys();
        let further_bytes = bytes_of(
            self.tree.levels.get(into + 1).map_or(&[][..], |further| &further[self.tree.overlapping(into + 1, &keys)]),
        );
        !table.is_compacting
            && table.layout.compression_ratio == self.output(into).compression_ratio
            && self.tree.overlapping(into, &keys).is_empty()
            && !self.tree.is_claimed(into, &keys)
            && table.bytes() + further_bytes <= self.config.max_compaction_bytes()
    }

    /// The oldest tables of level 0, as long as each lies beside the others and over nothing.
    fn move_from_level_0(&self) -> Option<Pick> {
        let tables = &self.tree.levels[0];
        let fits = |count: &usize| {
            !tables[count - 1].overlaps(&keys_of(&tables[..count - 1]))
                && self.can_move(&tables[count - 1], self.base_level)
                && self.tree.overlapping(self.base_level, &keys_of(&tables[..*count])).is_empty()
        };
        let count = (1..=tables.len()).take_while(fits).last().filter(|_| self.bytes[self.base_level] > 0.0)?;
        Some(Pick::of_level(0, 0..count, Action::Move(self.base_level)))
    }

    fn starting_from(&self, level: usize, first: usize) -> Option<Pick> {
        let (tree, into) = (self.tree, self.level_below(level));
        let tables = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|&index| &tree.levels[level][index]));
        let mut chosen = if level == 0 { self.with_overlapping(first) } else { vec![first] };
        let with = tree.overlapping(into, &keys_of(tables(&chosen)));
        let lower = &tree.levels[into][with.clone()];
        let keys = keys_of(tables(&chosen).into_iter().chain(lower));
        if tables(&chosen).into_iter().chain(lower).any(|table| table.is_compacting) || tree.is_claimed(into, &keys) {
            return None;
        }
        if let [only] = chosen[..]
            && self.can_move(&tree.levels[level][only], into)
        {
            let following =
                (only + 1..tree.levels[level].len()).take(if level == 0 { 0 } else { MAX_FILES_IN_A_MOVE - 1 });
            chosen.extend(following.take_while(|&last| {
                tree.overlapping(into, &keys_of(&tree.levels[level][only..=last])).is_empty()
                    && self.can_move(&tree.levels[level][last], into)
            }));
            return Some(Pick::of_level(level, chosen, Action::Move(into)));
        }
        // More of this level comes along if that touches nothing more below.
        if level > 0 && !lower.is_empty() {
            let touched = tree.overlapping(level, &keys);
            let inside = touched.clone().filter(|&index| {
                index == first
                    || keys_of([&tree.levels[level][index]].into_iter().chain(lower).chain(tables(&chosen))) == keys
            });
            let is_free = |wider: &Vec<usize>| {
                let all = || tables(wider).into_iter().chain(lower);
                tree.overlapping(into, &keys_of(tables(wider))) == with
                    && !tree.is_claimed(into, &keys_of(all()))
                    && all().all(|table| !table.is_compacting)
                    && bytes_of(all()) < self.config.max_compaction_bytes()
            };
            chosen = [touched.collect(), inside.collect()].into_iter().find(is_free).unwrap_or(chosen);
        }
        let tables = with.map(|index| (into, index)).chain(chosen.into_iter().map(|index| (level, index)));
        Some(Pick { tables: tables.collect(), action: Action::Merge(self.output(into)) })
    }

    /// Level 0 is merged with itself while it is too small to be worth rewriting the base level for.
    fn within_small_level_0(&self) -> Option<Pick> {
        let tables = &self.tree.levels[0];
        let free = tables.iter().rev().take_while(|table| !table.is_compacting).count();
        let bytes: u64 = tables.iter().map(|table| table.compensated_bytes).sum();
        let is_small =
            self.bytes[self.base_level] > 2.0 * self.config.max_bytes_for_level_multiplier.max(10.0) * bytes as f64;
        (is_small && free >= self.config.level0_file_num_compaction_trigger.max(2) as usize)
            .then(|| Pick::of_level(0, tables.len() - free..tables.len(), Action::Merge(self.output(0))))
    }

    /// While level 0 cannot go down, merging its newest files holds off a stall.
    fn within_level_0(&self) -> Option<Pick> {
        let tables = &self.tree.levels[0];
        let free = tables.iter().rev().take_while(|table| !table.is_compacting).count();
        let bytes = |count: usize| bytes_of(&tables[tables.len() - count..]);
        let is_worthwhile = |&count: &usize| {
            bytes(count) <= self.config.max_compaction_bytes()
                && (count == 2 || bytes(count) / (count as u64 - 1) <= bytes(count - 1) / (count as u64 - 2))
        };
        let count = (2..=free).take_while(is_worthwhile).last().filter(|&count| count >= MIN_FILES_WITHIN_LEVEL_0)?;
        (tables.len() >= self.config.level0_file_num_compaction_trigger as usize + 2)
            .then(|| Pick::of_level(0, tables.len() - count..tables.len(), Action::Merge(self.output(0))))
    }
}

impl Style for Leveled {
    fn pick(&self, config: &RocksDb, tree: &Tree) -> Option<Pick> {
        let (shape, mut is_level_0_blocked) = (Shape::new(config, tree), false);
        shape.levels_by_score().into_iter().find_map(|level| {
            let from_best =
                || shape.by_priority(level, self.0.as_ref()).find_map(|first| shape.starting_from(level, first));
            if level > 0 {
                // Emptying the base level would keep level 0 waiting longer.
                return if is_level_0_blocked && level == shape.base_level { None } else { from_best() };
            }
            is_level_0_blocked = true;
            let is_free = tree.levels[0].iter().all(|table| !table.is_compacting);
            let moved = is_free.then(|| shape.move_from_level_0()).flatten();
            let merged = || shape.within_small_level_0().or_else(|| is_free.then(from_best)?);
            moved.or_else(merged).or_else(|| shape.within_level_0())
        })
    }

    /// A file that cannot or need not go down is rewritten where it lies.
    fn pick_aged(
        &self,
        config: &RocksDb,
        tree: &Tree,
        (level, index): (usize, usize),
        is_rewrite: bool,
    ) -> Option<Pick> {
        let (shape, is_last) = (Shape::new(config, tree), level + 1 == tree.levels.len());
        if is_last || is_rewrite && level > 0 && !config.level_compaction_dynamic_level_bytes {
            let is_free = is_rewrite && !tree.is_claimed(level, &tree.levels[level][index].keys());
            return is_free.then(|| Pick::of_level(level, [index], Action::Merge(shape.output(level))));
        }
        let is_free = level > 0 || tree.levels[0].iter().all(|table| !table.is_compacting);
        is_free.then(|| shape.starting_from(level, index))?
    }

    fn pending_bytes(&self, config: &RocksDb, tree: &Tree) -> u64 {
        let Shape { bytes, base_level, target_bytes, .. } = Shape::new(config, tree);
        let is_due = tree.levels[0].len() >= config.level0_file_num_compaction_trigger as usize
            || bytes[0] >= config.max_bytes_for_level_base.0 as f64;
        let (mut pending, mut coming) = if is_due { (bytes[0] + bytes[base_level], bytes[0]) } else { (0.0, 0.0) };
        for level in base_level..bytes.len() - 1 {
            let size = bytes[level] + coming;
            coming = (size - target_bytes[level]).max(0.0);
            pending +=
                if coming > 0.0 && bytes[level + 1] > 0.0 { coming * (bytes[level + 1] / size + 1.0) } else { 0.0 };
        }
        pending as u64
    }
}

//! What exists when the database opens: its directory, its log, and the rows from before the run.

use stacksim_core::{Class, Context, Flags, Object, ObjectId, Op, Time};

use super::{Store, Topic};
use crate::database::{
    lsm::{LogSettings, Run, WriteAheadLog, chance},
    rocksdb::{
        RocksDb,
        cutting::cut,
        format::{Layout, OldRows},
        tree::Table,
    },
};

/// RocksDB sets this many times a file's likely size aside for it.
pub(super) const PREALLOCATED_SHARE: f64 = 1.1;

impl Store {
    pub(super) fn open(&mut self, ctx: &mut Context<'_>) {
        let directory =
            *self.directory.insert(ctx.objects().add(Object::directory(ObjectId::ROOT, "rocksdb").pre_existing(0)));
        let (config, memtables) = (&self.config, self.families.iter().map(|family| family.config.write_buffer_size.0));
        let memtable_bytes = memtables.max().unwrap_or(0) as f64 / config.divisor;
        let settings = LogSettings {
            directory,
            roll_bytes: u64::MAX,
            syncs_in_flight: 1,
            is_durable: config.sync,
            retention: Time::ZERO,
            preallocated_bytes: ((PREALLOCATED_SHARE * memtable_bytes) as u64).min(self.max_log_bytes),
            // No family's flush may be durable before the other families' earlier writes are.
            ending: match self.families.len() {
                1 => Op::Close,
                _ if config.divisor > 1.0 => Op::WriteBack,
                _ => Op::Fsync,
            },
        };
        let channel = self.front.channel(ctx, 0, self.front.causes.wal, Flags::NONE, Topic::Log(0));
        self.log = (!config.disable_wal).then(|| WriteAheadLog::new(settings, channel));
        (0..self.families.len()).for_each(|index| self.preload(ctx, index));
        self.manifest.open(ctx, directory, !self.is_long_run && self.files_made == 0);
    }

    /// Preloaded rows lie in the last level, as if they had been ingested. After long use they lie in the first that
    /// holds them, unless the levels are sized from the last one up.
    fn preloaded_level(&self, config: &RocksDb, last: usize, bytes: u64) -> usize {
        let has_grown = self.is_long_run && config.is_leveled() && !config.level_compaction_dynamic_level_bytes;
        if has_grown { config.levels_for(bytes).min(last) } else { last }
    }

    fn preload(&mut self, ctx: &mut Context<'_>, index: usize) {
        let config = &self.families[index].config.clone();
        let old = OldRows::of(config);
        let Some(all) = config.rows.preloaded(old.cell_bytes, 1).map(Run::preloaded) else { return };
        let (ratio, last) = (old.compression_ratio(config), self.families[index].tree.levels.len() - 1);
        let bytes = Layout::new(config, &all, ratio).file_bytes;
        let (level, weight) = (self.preloaded_level(config, last, bytes), config.files_in_one(bytes));
        let file_bytes = match level {
            0 => u64::MAX,
            _ if config.has_doubled_files => weight * config.target_file_size_base.0,
            _ => config.target_file_size_base.0,
        };
        for run in cut(config, all, (file_bytes, ratio), &[]).into_iter().filter(|run| run.totals().cells > 0) {
            let mut table = self.families[index].new_table(ctx.now(), ObjectId::MISSING, run, ratio);
            // After long use, files come due one after another.
            if let (true, Some(period)) = (self.is_long_run && config.is_leveled(), config.age_limits()[1]) {
                table.rewrite_due = Time::from_s_f64(period.s() * chance(*table.keys().start(), 1));
            }
            let object = self.add_file(ctx, "sst", Class::Data, Some(table.bytes()));
            self.families[index].tree.insert(level, Table { object, weight, ..table });
        }
        let mut blobs = std::mem::take(&mut self.families[index].blobs);
        let tables = self.families[index].tree.levels[level].len() as u64;
        blobs.preload(config, tables, |bytes| self.add_file(ctx, "blob", Class::Data, Some(bytes)));
        self.families[index].blobs = blobs;
    }
}
